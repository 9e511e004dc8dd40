"""Workbooks as people save them, written by libraries other than the one that reads them."""

import datetime
import gzip
import io
import re
import sys

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from pandas.testing import assert_frame_equal

import pgm_discrim as pgd

HEADER = ["code", "region", "dose", "visits", "ok"]
ROWS = [["007", "NA", 1.234, 1, True], ["010", "Zoë", None, 0, False], ["123", "None", 2.5, 3, True]]
CLEAN = pd.DataFrame(ROWS, columns=HEADER)


def workbook(*rows, at=(0, 0), then=lambda book, sheet: None):
    """The bytes of an .xlsx file with these rows on the sheet Data, after ``then`` has added to it."""
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as book:
        sheet = book.add_worksheet("Data")
        for i, row in enumerate(rows):
            sheet.write_row(at[0] + i, at[1], row)
        then(book, sheet)
    return buffer.getvalue()


def old_workbook():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for i, row in enumerate([HEADER, *ROWS]):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def open_document():
    CLEAN.to_excel(buffer := io.BytesIO(), engine="odf", index=False)
    return buffer.getvalue()


def other_sheets(book, _):
    book.add_worksheet("Empty")
    (hidden := book.add_worksheet("Lists")).write_column(0, 0, ["a", "b"])
    hidden.hide()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "book").write_bytes(content)
        return pgd.read_table(path, **options)

    return read


FORMS = {
    "clean": workbook(HEADER, *ROWS),
    "xls": old_workbook(),
    "ods": open_document(),
    "gzip": gzip.compress(workbook(HEADER, *ROWS)),
    "titles": workbook(["Patients"], ["Printed", datetime.date(2024, 1, 1)], [], HEADER, *ROWS),
    "merged title": workbook(HEADER, *ROWS, at=(1, 0), then=lambda _, sheet: sheet.merge_range("A1:E1", "Patients")),
    "margins": workbook(HEADER, *ROWS, at=(3, 7), then=lambda _, sheet: sheet.write("A1", "Patients")),
    "empty column": workbook(*([*row[:2], None, *row[2:]] for row in [HEADER, *ROWS])),
    "padding": workbook([f" {name} " for name in HEADER], ["007 ", " NA", *ROWS[0][2:]], *ROWS[1:], [" "]),
    "numbers as text": workbook(HEADER, ["007", "NA", 1.234, "1", "TRUE"], ROWS[1], [123, "None", "2,5", 3, True]),
    "empty and hidden sheets": workbook(HEADER, *ROWS, then=other_sheets),
    "formula": workbook(HEADER, *ROWS, then=lambda _, sheet: sheet.write_formula("C4", "=5/2", None, 2.5)),
    "error": workbook(HEADER, *ROWS, then=lambda _, sheet: sheet.write_formula("C3", "=1/0", None, "#DIV/0!")),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_equal_the_clean_table(read, form):
    assert_frame_equal(read(FORMS[form]), CLEAN)


def test_empty_rows_and_notes_are_skipped_with_their_row_numbers(read):
    with pytest.warns(pgd.PgmDiscrimWarning, match="sheet 'Data': skipped the empty rows on row 3[.]"):
        assert_frame_equal(read(workbook(HEADER, ROWS[0], [], *ROWS[1:])), CLEAN)
    with pytest.warns(pgd.PgmDiscrimWarning, match="skipped row 6, 7 as notes"):
        assert_frame_equal(read(workbook(HEADER, *ROWS, [], ["Source: a survey"], ["* estimated"])), CLEAN)


def test_dates_are_the_text_that_a_csv_file_holds(read):
    day, moment = datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 2, 9, 30)
    assert read(workbook(["day", "when"], [day, day], [day.date(), moment])).to_dict("list") == {
        "day": ["2024-03-01"] * 2,
        "when": ["2024-03-01 00:00:00", "2024-03-02 09:30:00"],
    }


def test_cells_of_mixed_types(read):
    table = read(
        workbook(["v", "flag", 2024, "x"], [3.1, True, 1e300, -999], ["3.10", 7, 2, 5]), missing_values=["-999"]
    )
    assert table.fillna(0).to_dict("list") == {
        "v": ["3.1", "3.10"],
        "flag": ["TRUE", "7"],
        "2024": [1e300, 2],
        "x": [0, 5],
    }


def test_small_tables(read):
    assert read(workbook(HEADER)).shape == (0, 5)
    assert read(workbook(["a"], [1], [2])).to_dict("list") == {"a": [1, 2]}
    assert read(workbook(["Title"], [], ["a"], [1], [2])).to_dict("list") == {"a": [1, 2]}
    with pytest.warns(pgd.PgmDiscrimWarning, match="skipped the empty rows on row 3"):
        assert read(workbook(["a"], [1], [], [2])).to_dict("list") == {"a": [1, 2]}


def test_cells_merged_down_a_column_fill_their_rows(read):
    content = workbook(["a", "b"], [None, 1], [None, 2], ["y", 3], then=lambda _, s: s.merge_range("A2:A3", "x"))
    assert read(content)["a"].tolist() == ["x", "x", "y"]


def test_formulas_without_values_get_a_warning(read):
    with pytest.warns(pgd.PgmDiscrimWarning, match=r"no values under 'b'.*formulas"):
        table = read(workbook(["a", "b"], [1], then=lambda _, sheet: sheet.write_formula("B2", "=A2", None, "")))
    assert np.isnan(table["b"][0])


def test_one_of_several_sheets_must_be_named(read):
    content = workbook(HEADER, *ROWS, then=lambda book, _: book.add_worksheet("2024").write_column(0, 0, ["a", 1]))
    with pytest.raises(pgd.FileError, match=r"several sheets. Choose among 'Data', '2024' with sheet="):
        read(content)
    with pytest.raises(pgd.FileError, match=r"no sheet called 'Dat'. Choose among 'Data', '2024'"):
        read(content, sheet="Dat")
    with pytest.raises(pgd.InputError, match="name of a sheet"):
        read(content, sheet=0)
    with pytest.raises(pgd.FileError, match=r"not a workbook.*sheet="):
        read(b"a,b\n1,2\n", sheet="Data")
    assert_frame_equal(read(content, sheet="data"), CLEAN)
    assert read(content, sheet="2024").to_dict("list") == {"a": [1]}


def test_a_header_on_two_rows(read):
    def merge(_, sheet):
        sheet.merge_range("A1:A2", "id")
        sheet.merge_range("B1:C1", "Pressure")

    content = workbook([], [None, "low", "high"], ["p", 1, 2], ["q", 3, 4], then=merge)
    for options in ({}, {"header_line": 2}):
        assert read(content, **options).to_dict("list") == {"id": ["p", "q"], "low": [1, 3], "high": [2, 4]}
    with pytest.raises(pgd.FileError, match=r"row 1: the header has merged cells.*header_line="):
        read(workbook([], [None, 1, 2], ["q", 3, 4], then=merge))


BAD = {
    "no visible sheet with anything": workbook(),
    "is empty from row 1": workbook([" "]),
    "row 1: the header has 'a' more than once": workbook(["a", "a"], [1, 2]),
    "row 3: 'check' lies beyond the header on row 1": workbook(HEADER, ROWS[0], [*ROWS[1], None, "check"], ROWS[2]),
    "row 2: '1,234' in 'a' may be a decimal": workbook(["a", "b"], ["1,234", 1.5]),
    "truncated": FORMS["clean"][:-100],
    "zip file version": re.sub(rb"(?s)(PK\x01\x02..).", rb"\1R", FORMS["clean"]),
    "damaged": FORMS["xls"][:600],
}


@pytest.mark.parametrize("message", BAD)
def test_bad_workbooks_name_the_cause(read, message):
    with pytest.raises(pgd.FileError, match=f"book.*{message}"):
        read(BAD[message])


def test_the_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(pgd.MissingExtraError, match="'excel' extra"):
        read(FORMS["clean"])
