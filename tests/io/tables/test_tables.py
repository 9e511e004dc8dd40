import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

import pgm_discrim as pgd
from pgm_discrim.io.tables import delimited

CLEAN = pd.DataFrame(
    {
        "name": ["Zoë, Ms.", 'a "b"', "c; d", "e|f", "two\nlines"],
        "age": [41.5, np.nan, 3.25, 1234.5, 7.0],
        "visits": [1, 2, 3, 4, 5],
        "smokes": ["yes", "no", np.nan, "no", "yes"],
    }
)
CSV = CLEAN.to_csv(index=False)


def saved(**options):
    return CLEAN.to_csv(index=False, **options)


def zipped(data, name="rows.csv"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "rows.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return pgd.read_table(path, **options)

    return read


FORMS = {
    "clean": CSV,
    "semicolons": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "pipes": saved(sep="|"),
    "decimal commas": saved(sep=";", decimal=","),
    "quoted decimal commas": saved(decimal=","),
    "thousands": saved(sep=";", decimal=",").replace("1234,5", "1.234,5"),
    "all quoted": saved(quoting=1),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": saved(sep="\t").encode("utf-16"),
    "utf-16 unmarked": CSV.encode("utf-16-be"),
    "windows-1252": CSV.encode("cp1252"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "title": "Patients, 2024\n\n" + CSV,
    "title and decimal commas": "Patients\n" + saved(sep=";", decimal=","),
    "padded title": "Patients,,,\n,,,\n" + CSV,
    "comments": "# from: a, b, c\n# on Monday\n" + CSV,
    "separator hint": "sep=;\n" + saved(sep=";"),
    "empty rows": "\n" + CSV.replace("yes\n", "yes\n\n  \n") + ",,,\n,,,\n",
    "trailing separators": CLEAN.assign(X="", Y="").to_csv(index=False).replace("X,Y", ","),
    "trailing separators on rows": CLEAN.assign(X="").to_csv(index=False).replace(",X", ""),
    "padding": CSV.replace(",yes", ",  yes ").replace("age,", " age ,").replace(",3.25", ", 3.25 "),
    "question marks": saved(na_rep="?"),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zip": zipped(CSV),
    "parquet": CLEAN.to_parquet(),
}


@pytest.mark.filterwarnings("ignore:.*is not Unicode")
@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_equal_the_clean_table(read, form):
    table = read(FORMS[form])
    pd.testing.assert_frame_equal(table.where(table.notna(), np.nan), CLEAN)


@pytest.mark.filterwarnings("ignore:.*is not Unicode")
def test_blocks_join_up_and_late_windows_text_is_read(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 2**14)
    table = read(("a,b\n" + "1,none\n" * 70_000 + "2.5,fièvre élevée\n").encode("cp1252"))
    assert (len(table), table.iloc[-1].tolist(), table["a"].dtype) == (70_001, [2.5, "fièvre élevée"], float)


def test_words_and_codes_stay_text_but_measurements_do_not(read):
    content = "region,code,dose,height,ok\nNA,007,1,1.5,TRUE\nNone,010,None,NA,false\nnull,011,2,1.75,true\n"
    assert read(content).fillna(-1).to_numpy().tolist() == [
        ["NA", "007", 1, 1.5, True],
        ["None", "010", "None", -1, False],
        ["null", "011", 2, 1.75, True],
    ]
    assert read(content, missing_values=["NA"])["region"].isna().tolist() == [True, False, False]


def test_small_and_odd_tables(read):
    assert read("a\nx\ny;z\n").to_dict("list") == {"a": ["x", "y;z"]}
    assert read("a,b\n").shape == (0, 2)
    assert read(",a\n0,x\n1,y\n").columns.tolist() == ["Unnamed: 0", "a"]
    assert read("Title\na,b\nx,y\n").columns.tolist() == ["a", "b"]
    assert read("a;b\n1,5;2,5\n3,5;4,5\n").sum().tolist() == [5, 7]
    assert read("Title\n\n2020,2021\n0,1\n1,0\n").columns.tolist() == ["2020", "2021"]


def test_a_blank_line_among_one_column_s_rows_gets_a_warning(read):
    with pytest.warns(pgd.PgmDiscrimWarning, match="skipped the empty rows on line 4, 5[.]") as caught:
        assert read('a\nx\n""\n\n  \ny\n""\n\n')["a"].isna().tolist() == [False, True, False, True]
    assert len(caught) == 1
    assert read("\na\nx\ny\n\n\n")["a"].tolist() == ["x", "y"]


@pytest.mark.parametrize("sizes", [["a", '"', '5"', "b"], ['"', "a", "b", '"'], ["a", '"5', "b", "c"]])
@pytest.mark.parametrize("first", [True, False])
def test_stray_quotes_between_tabs_are_text(read, sizes, first):
    rows = [[size, i] if first else [i, size] for i, size in enumerate(sizes)]
    with pytest.warns(pgd.PgmDiscrimWarning, match="line [23]: a quote.*Each line was read as a row"):
        assert read("a\tb\n" + "".join(f"{a}\t{b}\n" for a, b in rows)).to_numpy().tolist() == rows


@pytest.mark.parametrize("sep", ",;|")
def test_quotes_that_may_have_swallowed_rows_name_the_line(read, sep):
    with pytest.warns(pgd.PgmDiscrimWarning, match="line 3: a quote.*read as one row"):
        assert read('id,size\n1,a\n2,"\n3,5"\n4,b\n'.replace(",", sep))["id"].tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    "cells",
    [
        ["3.1", "3.10"],
        ["3", "3.2", "3.20", "22.04"],
        [f"{major}.{minor}" for major in (1, 2) for minor in range(25)],
        ["02100", "10115", "2100"],
        ["123456789012345678", "123456789012345679", ""],
    ],
)
def test_codes_that_numbers_would_spoil_stay_text(read, cells):
    assert read("id,code\n" + "".join(f"x,{cell}\n" for cell in cells))["code"].fillna("").tolist() == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["1.50", "2.00", "1e3", "1,234.5"],
        ["1.50", "2.25", "3.10"],
        ["2", "2.0", "10", "100", "1000", "1e3"],
        ["1.5", "1.50", "2.00"],
        ["1.5", "1.50", "-0.3"],
        ["1.5", "1.6", *(f"1.{cm}" for cm in range(45, 99))],
        ["0.1", *(f"0.{cents:02}" for cents in range(1, 99))],
    ],
)
def test_measurements_stay_numbers_however_they_are_padded(read, cells):
    column = read("id\tx\n" + "".join(f"a\t{cell}\n" for cell in cells))["x"]
    assert column.tolist() == [float(cell.replace(",", "")) for cell in cells]


def test_versions_say_nothing_of_the_decimal_mark(read):
    assert read("v;x;y\n3.1;1,5;1,234\n3.10;2,5;2,345\n").iloc[1].tolist() == ["3.10", 2.5, 2.345]


def test_bare_separators_are_a_row_only_where_every_column_has_gaps(read):
    with pytest.warns(pgd.PgmDiscrimWarning, match="skipped the empty rows on line 3"):
        assert read("id,b\n1,\n,\n2,y\n?,\n")["id"].fillna(0).tolist() == [1, 2, 0]
    with pytest.warns(pgd.PgmDiscrimWarning, match="line 3 has only separators"):
        assert read("a,b\nx,\n,\n,y\n").isna().all(axis=1).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("content", "message", "options", "first_row"),
    [
        ("a;b\n1,234;x\n5,678;y\n", "line 2.*decimal=", {"decimal": ","}, [1.234, "x"]),
        ("a;b\n1.234;x\n5.678;y\n", "line 2.*decimal=", {"decimal": ","}, [1234, "x"]),
        ("a,b;c\nx,y;z\n", "line 1.*sep=", {"sep": ";"}, ["x,y", "z"]),
        ("Study, wave 2\na,b,c\nx,y,z\n", "line 2.*header_line=", {"header_line": 2}, ["x", "y", "z"]),
        (b"a,b\n\x81,x\n", "encoding=", {"encoding": "cp850"}, ["ü", "x"]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, message, options, first_row):
    with pytest.raises(pgd.FileError, match=message):
        read(content)
    assert read(content, **options).iloc[0].tolist() == first_row


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff \n\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "binary"),
        (zipped("", "[Content_Types].xml"), "not a workbook"),
        (gzip.compress(CSV.encode())[:-20], "truncated"),
        (CLEAN.to_parquet()[:-20], "truncated"),
        (CSV.encode("utf-16")[:-3], "truncated"),
        ("a,b,c\nx,y,z\nx,y", "line 3: 2 cells.*truncated"),
        ("a,b\nx,y\n\nx,y,z\nx,y\n", "line 4: 3 cells"),
        ("a,b\nx,y,z\nx,y,z\n", "line 2: 3 cells"),
        ("a\nx,y,z\nx,y,z\n", "line 2: 3 cells"),
        ('a,b\nx,y\nx,"y\n', "line 3: a quote"),
        ("a,b, a\n1,2,3\n", "line 1.*'a' more than once"),
    ],
)
def test_bad_files_name_the_file_and_the_place(read, content, message):
    with pytest.raises(pgd.FileError, match=f"rows.csv.*{message}"):
        read(content)


def test_a_missing_file_gets_a_suggestion(tmp_path):
    (tmp_path / "votes.csv").touch()
    with pytest.raises(pgd.FileError, match=r"does not exist. Did you mean .*votes\.csv"):
        pgd.read_table(tmp_path / "vote.csv")
    with pytest.raises(pgd.FileError, match="cannot be read"):
        pgd.read_table(tmp_path)
