"""Lines and sheets that hold no cases: totals, units, a second header, and notes."""

import pandas as pd
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal

import pgm_discrim as pgd
from pgm_discrim.io.tables import delimited
from tests.random_cases import DATA

CLINIC = DATA / "clinic"


def read(tmp_path, lines):
    (path := tmp_path / "rows.csv").write_text("\n".join(lines), encoding="utf-8")
    return pgd.read_table(path)


@pytest.mark.parametrize("block_cells", [1, 10**6])
@pytest.mark.parametrize(("name", "place"), [("total_row", -1), ("total_row_unnamed", -1), ("units_row", 1)])
def test_the_line_is_skipped_and_named(name, place, block_cells, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", block_cells)
    lines = (CLINIC / f"{name}.csv").read_text().splitlines()
    with pytest.warns(pgd.PgmDiscrimWarning, match=f"skipped line {place % len(lines) + 1},"):
        table = pgd.read_table(CLINIC / f"{name}.csv")
    del lines[place]
    assert_frame_equal(table, read(tmp_path, lines))


@pytest.mark.parametrize(
    "lines",
    [
        ["id,fever", "1,no", "2,yes", "3,no"],
        ["dose,fever", "1,no", "1,yes", "1,no", "3,no"],
        ["kind,size", "Total,4", "Partial,3", "Total,9"],
        ["operation,ill", "Partial,no", "Total,yes"],
        ["unit,ill", "mg,no", "kg,yes", "mg,no"],
        ["smoke,dysp", "Y,unknown", "N,yes"],
        ["sex,state", "M,FL", "F,TX"],
        ["crp,age", "-,-", "3,-", "4,50"],
        ["a,b", "0,0", "0,0", "0,0", "0,0"],
    ],
)
def test_a_case_that_only_resembles_such_a_line_is_kept(lines, tmp_path):
    assert len(read(tmp_path, lines)) == len(lines) - 1


def test_dashes_for_columns_without_a_unit(tmp_path):
    with pytest.warns(pgd.PgmDiscrimWarning, match="skipped line 2"):
        assert read(tmp_path, ["id,crp,age", ",-,-", "1,3,40", "2,4,50"])["age"].tolist() == [40, 50]


def test_a_header_of_two_rows():
    with pytest.warns(pgd.PgmDiscrimWarning, match="line 2 was taken for the header"):
        table = pgd.read_table(CLINIC / "two_row_header.csv")
    assert table.to_dict("list") == {"id": [1, 2], "crp": [3, 60], "fever": ["no", "yes"], "ill": ["no", "yes"]}


def test_a_workbook_with_notes_and_totals(tmp_path):
    table = pd.DataFrame({"id": ["a", "b", "c"], "crp": [3, 60, 9]})
    with pd.ExcelWriter(path := tmp_path / "ward.xlsx") as book:
        pd.DataFrame({"column": ["crp"], "meaning": ["mg/L"]}).to_excel(book, sheet_name="Read me", index=False)
        pd.concat([table, pd.DataFrame({"id": ["Total"], "crp": [72]})]).to_excel(book, sheet_name="Ward", index=False)
    with pytest.warns(pgd.PgmDiscrimWarning, match="skipped row 5"):
        assert pgd.read_table(path).to_dict("list") == table.to_dict("list")


SPLIT_HEADER = ["ID,Age,Signs,,CRP", ",,Fever,Rash,", "1,30,Y,N,4", "2,50,N,Y,60", "3,70,Y,Y,20"]


@pytest.mark.parametrize("n_titles", [0, 2])
@pytest.mark.parametrize("named_row", [None, 1, 2])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_names_that_two_rows_share(suffix, named_row, n_titles, tmp_path):
    lines = ["Ward 7,,,,", ",,,,"][:n_titles] + SPLIT_HEADER
    (path := tmp_path / f"ward{suffix}").write_text("\n".join(lines))
    if suffix == ".xlsx":
        with xlsxwriter.Workbook(path, {"strings_to_numbers": True}) as book:
            sheet = book.add_worksheet()
            for column, name in ((0, "ID"), (1, "Age"), (4, "CRP")):
                sheet.merge_range(n_titles, column, n_titles + 1, column, name)
            sheet.merge_range(n_titles, 2, n_titles, 3, "Signs")
            for row, line in enumerate(lines):
                sheet.write_row(row, 0, line.split(","))
    table = pgd.read_table(path, header_line=named_row and named_row + n_titles)
    assert_frame_equal(table, read(tmp_path, ["ID,Age,Fever,Rash,CRP", *SPLIT_HEADER[2:]]))


CASES = ["id,age,crp", *(f"P{k},{20 + k},{k * k}" for k in range(1, 30))]


@pytest.mark.parametrize(
    "summary",
    [
        ["Mean,35,295", "SD,8.5,262"],
        ["Total,1015,8555", "Mean,35,295", "Min,21,1", "Max,49,841"],
        ["Min,21,1", "Max,49,841"],
        ["Total,1015,8555", ",,", "n.d. = not done,,"],
    ],
)
def test_several_lines_of_summary(summary, tmp_path):
    with pytest.warns(pgd.PgmDiscrimWarning) as caught:
        assert_frame_equal(read(tmp_path, CASES + summary), read(tmp_path, CASES))
    assert any("skipped line 31," in str(warning.message) for warning in caught)


def test_patients_who_resemble_a_header_or_a_statistic(tmp_path):
    table = read(tmp_path, [CASES[0], "P0,pending,clotted", *CASES[1:], "Max,45,12"])
    assert (list(table), len(table)) == (["id", "age", "crp"], 31)
