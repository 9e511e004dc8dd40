"""Lines and sheets that hold no cases: totals, units, a second header, and notes."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pgm_discrim as pgd
from pgm_discrim.io.tables import delimited
from tests.cases import DATA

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
        ["crp,age", "-,-", "3,-", "4,50"],
        ["a,b", "0,0", "0,0", "0,0", "0,0"],
    ],
)
def test_a_case_that_only_resembles_such_a_line_is_kept(lines, tmp_path):
    assert len(read(tmp_path, lines)) == len(lines) - 1


def test_dashes_for_columns_without_a_unit(tmp_path):
    with pytest.warns(pgd.PgmDiscrimWarning, match="skipped line 2"):
        assert read(tmp_path, ["id,crp,age", ",-,-", "1,3,40", "2,4,50"])["age"].tolist() == [40, 50]


@pytest.mark.filterwarnings("ignore::pgm_discrim.PgmDiscrimWarning")
def test_a_header_of_two_rows():
    table = pgd.read_table(CLINIC / "two_row_header.csv")
    assert table.to_dict("list") == {"id": [1, 2], "crp": [3, 60], "fever": ["no", "yes"], "ill": ["no", "yes"]}


def test_a_workbook_with_notes_and_totals(tmp_path):
    table = pd.DataFrame({"id": ["a", "b", "c"], "crp": [3, 60, 9]})
    with pd.ExcelWriter(path := tmp_path / "ward.xlsx") as book:
        pd.DataFrame({"column": ["crp"], "meaning": ["mg/L"]}).to_excel(book, sheet_name="Read me", index=False)
        pd.concat([table, pd.DataFrame({"id": ["Total"], "crp": [72]})]).to_excel(book, sheet_name="Ward", index=False)
    with pytest.warns(pgd.PgmDiscrimWarning, match="skipped row 5"):
        assert pgd.read_table(path).to_dict("list") == table.to_dict("list")
