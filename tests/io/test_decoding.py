import io
import re
import warnings

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import pgm_discrim as pgd
from pgm_discrim.io.decoding import text_lines
from pgm_discrim.io.files import SAMPLE_BYTES, decoded
from tests.random_cases import DATA

printable = st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff"))


def read(data):
    """The text, and how many warnings named a code page and the option."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        text = decoded(data, "rows.csv")
    return text, sum(bool(re.search("rows.csv is not Unicode.*encoding=", str(w.message))) for w in caught)


@settings(max_examples=300)
@given(printable)
@example("Ã©¤§¶±")
def test_utf_8_is_never_taken_for_anything_else(text):
    assert read(text.encode()) == (text, 0)


@pytest.mark.parametrize(
    ("encoding", "header", "rows"),
    [
        ("cp1252", "fièvre,coût", "élevée,£5\nlégère,12 €"),
        ("cp1252", "Größe,crp", "groß,5 µg/L\nklein,37 °C"),
        ("cp1251", "жар,ill", "да,болен\nнет,здоров"),  # noqa: RUF001
        ("cp1253", "πυρετός,ill", "ναι,άρρωστος\nόχι,υγιής"),  # noqa: RUF001
        ("gbk", "发烧,ill", "是,生病\n否,健康"),
        ("cp932", "発熱,診断", "はい,病気\nいいえ,健康"),
        ("cp949", "발열,진단", "예,질병\n아니오,건강"),
    ],
)
def test_a_code_page_is_worked_out_and_named(encoding, header, rows):
    text = f"{header}\n" + f"{rows}\n" * 20
    assert read(text.encode(encoding)) == (text, 1)


def test_a_clinic_s_cyrillic_file():
    with pytest.warns(pgd.PgmDiscrimWarning, match="cp1251"):
        assert set(pgd.read_table(DATA / "clinic" / "cp1251.csv")["ill"]) == {"болен", "здоров"}


@pytest.mark.parametrize("encoding", ["utf_8_sig", "utf_16", "utf_32"])
@given(printable)
def test_a_mark_settles_the_encoding(encoding, text):
    assert read(text.encode(encoding)) == (text, 0)


@pytest.mark.parametrize("encoding", ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"])
@pytest.mark.parametrize("text", ["a,b\n1,2\n", "b \x1bяa\n", "name;town\nZoë;東京\n"])
def test_wide_text_needs_no_mark(encoding, text):
    assert read(text.encode(encoding)) == (text, 0)


@pytest.mark.parametrize("encoding", ["utf_8", "utf_8_sig", "utf_16", "utf_16_le", "utf_16_be"])
def test_the_sample_may_end_inside_a_character(encoding):
    for shift in range(4):
        text = "a" * (SAMPLE_BYTES // 4 + shift) + "😀" * (SAMPLE_BYTES // 4) + "\n"
        assert read(text.encode(encoding)) == (text, 0)


def test_a_file_in_two_encodings_is_refused():
    start = "Zoë,x\n" * SAMPLE_BYTES
    with pytest.raises(pgd.FileError, match="not readable as text"):
        decoded(start.encode() + "à,é\n".encode("cp1252"), "rows.csv")


def test_lines_come_before_the_stream_is_read_to_its_end():
    stream = io.BytesIO(data := b"a,b\n" * SAMPLE_BYTES)
    lines = text_lines(stream, "rows.csv")
    assert (next(lines), stream.tell() < len(data) / 3) == ("a,b\n", True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"name,age\nAnn,\x0041\n", "line 2.*binary"),
        (b"name,town\r\n\x00Ann,York\r\n\n", "line 2.*binary"),
        (bytes(range(1, 200)), "binary"),
        (b"\0" * 64, "binary"),
    ],
)
def test_binary_bytes_are_refused(tmp_path, data, message):
    (path := tmp_path / "rows.csv").write_bytes(data)
    with pytest.raises(pgd.FileError, match=message):
        pgd.read_table(path)


def test_a_stray_windows_byte_or_another_code_page_gets_the_warning_and_the_option_settles_it():
    assert read("Zoë,caf".encode() + b"\xe9\n")[1] == 1
    for encoding, text in (("cp1250", "Żary,x\n"), ("gbk", "热,x\n")):
        assert read(text.encode(encoding))[1] == 1
        assert decoded(text.encode(encoding), "rows.csv", encoding) == text
