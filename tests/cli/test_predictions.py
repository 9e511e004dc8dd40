"""``predict``: kept columns, thresholds, and the same values from every format as ``fit`` read."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyarrow import parquet

import pgm_discrim as pgd
from pgm_discrim.cli.predictions import _as_digits
from pgm_discrim.cli.program import main
from pgm_discrim.io.tables import delimited
from pgm_discrim.io.tables import parquet as parquet_tables
from pgm_discrim.io.tables.reader import TableFormat, table_blocks
from tests.cli.test_commands import probabilities, run
from tests.random_cases import DATA

CHANCE = {"x": 0.1, "y": 0.4, "z": 0.7}
IDS = ["007", "1.50", "1e3", "NA", "?", "", "TRUE", "-2", "-1,5", 'a, "b"', "two\nlines", "Zoë"]
FORMULAS = ["=1+1", "+x", "@a", "-1-1"]


@pytest.fixture(autouse=True)
def _model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(parquet_tables, "_BLOCK_ROWS", 7)
    odds = np.log([p / (1 - p) for p in CHANCE.values()])
    pgd.save(pgd.DiscriminationFunction({"a": list(CHANCE)}, {("a",): odds}, classes=["no", "yes"]), "m.json")


def predicted(*arguments):
    return list(csv.reader(io.StringIO(run("predict", "m.json", *arguments).stdout, newline="")))


def write(table, path):
    if path.endswith(".xlsx"):
        options = {"options": {"strings_to_formulas": False}}
        table.to_excel(path, index=False, engine="xlsxwriter", engine_kwargs=options)
    elif path.endswith(".arff"):
        kinds = {name: "string" if column.dtype.kind in "OU" else "numeric" for name, column in table.items()}
        header = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
        rows = "".join(",".join(map(repr, row)) + "\n" for row in table.to_numpy().tolist())
        Path(path).write_text(f"@relation r\n{header}@data\n{rows}", "utf-8")
    elif path.endswith(".parquet"):
        table.set_index(table.columns[0]).to_parquet(path)
    elif path == "folder":
        Path(path).mkdir()
        for start in range(0, len(table), 9):
            table[start : start + 9].to_parquet(f"{path}/part.{start}.parquet")
    else:
        table.to_csv(path, index=False)


FILES = ["t.csv", "t.xlsx", "t.arff", "t.parquet", "folder"]


@pytest.mark.parametrize("path", FILES)
def test_kept_cells_are_as_in_the_file_and_never_formulas(path):
    table = pd.DataFrame({"id": (IDS + FORMULAS) * 3, "a": list("xyz") * 16, "=n": range(48)})
    write(table, path)
    header, *rows = predicted(path, "--keep", "=n", "--keep", "ID", "--keep", "a", "--keep", "id")
    assert header == ["'=n", "id", "a", "prediction", "no", "yes"]
    ids = (IDS + [f"'{cell}" for cell in FORMULAS]) * 3
    assert [row[:3] for row in rows] == [[str(n), ids[n], "xyz"[n % 3]] for n in range(48)]
    assert_allclose([float(row[-1]) for row in rows], table["a"].map(CHANCE))


def test_kept_rows_stay_joined_across_blocks_and_empty_rows():
    states = np.random.default_rng(0).choice(list(CHANCE), 100)
    lines = [f"{i:03},{a}\n" + ",\n" * (i % 7 == 0) + "\n" * (i % 5 == 0) for i, a in enumerate(states)]
    lines[50] += ",\n" * 40
    Path("t.csv").write_text("Title\n\nid,a\n" + "".join(lines))
    _, *rows = predicted("t.csv", "--keep", "id")
    assert [(row[0], round(float(row[-1]), 9)) for row in rows] == [
        (f"{i:03}", CHANCE[a]) for i, a in enumerate(states)
    ]
    Path("t.csv").write_text("id,a\n")
    assert predicted("t.csv", "--keep", "id") == [["id", "prediction", "no", "yes"]]


def test_kept_predictors_keep_their_spelling():
    pgd.save(pgd.DiscriminationFunction({"a": [1.5, 1000]}, {("a",): [-1, 1]}), "m.json")
    Path("t.csv").write_text("a;b\n1,50;x\n1.000,0;x\n")
    assert [row[:2] for row in predicted("t.csv", "--keep", "a")[1:]] == [["1,50", "-1"], ["1.000,0", "1"]]


def test_kept_parquet_values_are_not_rounded():
    columns = {"id": [2**62 + 1, None], "x": pa.array([0.1, None], pa.float32()), "note": ["a\rb", None]}
    parquet.write_table(pa.table({**columns, "a": ["x", "y"]}), "t.parquet")
    rows = predicted("t.parquet", "--keep", "id", "--keep", "x", "--keep", "note")
    assert [row[:3] for row in rows[1:]] == [[str(2**62 + 1), "0.1", "a\nb"], ["", "", ""]]


@pytest.mark.parametrize(
    ("threshold", "expected"), [("0", "yes yes yes"), ("0.3", "no yes yes"), ("0.5", "no no yes"), ("1", "no no no")]
)
def test_a_threshold_moves_the_labels_and_not_the_probabilities(threshold, expected):
    Path("t.csv").write_text("a\nx\ny\nz\n")
    _, *rows = predicted("t.csv", "--threshold", threshold)
    assert [row[0] for row in rows] == expected.split()
    assert_allclose([float(row[-1]) for row in rows], list(CHANCE.values()))


def test_a_threshold_is_about_the_positive_class_and_says_so():
    Path("t.csv").write_text("a\nx\ny\nz\n")
    result = run("predict", "m.json", "t.csv", "--threshold", "0.7", "--positive", "no")
    assert [line.split(",")[0] for line in result.stdout.split()[1:]] == ["no", "yes", "yes"]
    assert "Predicted C = no where its probability is above 0.7" in result.stderr
    assert "C = yes where" in run("predict", "m.json", "t.csv", "--threshold", "0.7").stderr


def test_no_flag_is_dropped_in_silence():
    Path("t.csv").write_text("a\nx\n")
    assert "--target takes one value" in run("predict", "m.json", "t.csv", "--target", "a", "--target", "C").stderr
    assert "--positive" in run("predict", "m.json", "t.csv", "--positive", "no").stderr
    assert "--sep" in run("analyze", "m.json", "--sep", ";").stderr


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("m.json t.csv --keep idd", 1, "t.csv: --keep names 'idd', which is not a column. Did you mean 'id'?"),
        ("m.json t.csv --keep prediction", 1, "the output has its own column of that name"),
        ("m.json t.csv --keep YES", 1, "the output has its own column of that name"),
        ("m.json t.csv --threshold 1.5", 2, "--threshold"),
        ("m.json t.csv --threshold nan", 1, "--threshold must be a finite number"),
        ("three.json t.csv --threshold 0.5", 1, "Name the one that --threshold is about with --positive"),
        ("m.json t.csv --sheet Data", 1, "Leave out --sheet."),
    ],
)
def test_misused_options_write_nothing(line, status, message):
    pgd.save(pgd.DiscriminationFunction({"a": list(CHANCE)}, {("a",): np.eye(3)}, classes=list("pqr")), "three.json")
    Path("t.csv").write_text("id,a,prediction,yes\n1,x,2,3\n")
    result = run("predict", *line.split(), status=status)
    assert (message in result.stderr, result.stdout) == (True, "")


@pytest.mark.parametrize("path", FILES)
def test_every_format_fits_and_predicts_as_the_table_itself(path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.choice(list("xyz"), 120), "dose": rng.normal(size=120).round(2)})
    table["y"] = np.where(rng.random(120) < table["a"].map(CHANCE) + table["dose"] / 4, "yes", "no")
    write(table, path)
    run("fit", path, "--target", "y", "-o", "m.json", "--structure", "naive")
    expected = pgd.FixedDiscriminationClassifier(structure="naive", random_state=0).fit(
        table[["a", "dose"]], table["y"]
    )
    assert_allclose(probabilities(run("predict", "m.json", path).stdout), expected.predict_proba(table))


def test_both_commands_take_a_sheet():
    table = pd.DataFrame({"a": list("xy") * 20, "y": list("pq") * 20})
    with pd.ExcelWriter("t.xlsx", engine="xlsxwriter") as book:
        table[:1].to_excel(book, sheet_name="Pilot", index=False)
        table.to_excel(book, sheet_name="Data", index=False)
    assert "with --sheet" in run("fit", "t.xlsx", "--target", "y", "-o", "m.json", status=1).stderr
    run("fit", "t.xlsx", "--target", "y", "-o", "m.json", "--sheet", "Data")
    assert [row[0] for row in predicted("t.xlsx", "--sheet", "Data")[1:]] == table["y"].tolist()


@pytest.mark.parametrize(
    ("content", "gaps", "expected"),
    [
        ("x,other\n" + '1.234,"1,5"\n' * 20, None, [1234] * 20),
        ("x;other\n" + "1,234;0,5\n" * 20, None, [1.234] * 20),
        ("x;other\n0,5;a\n" + "1,234;a\n" * 20, None, [0.5] + [1.234] * 20),
        ("x;other\n" + "0,5;a\n-9.9;a\n" * 10, ["-9.9"], [0.5, ""] * 10),
    ],
    ids=["thousands by another column", "decimals by another column", "by an earlier block", "beside a gap"],
)
def test_streamed_numbers_are_those_of_the_whole_file(content, gaps, expected):
    Path("t.csv").write_text(content)
    streamed = pd.concat(rows for _, rows in table_blocks("t.csv", TableFormat(), ["x"], gaps))
    assert (
        streamed["x"].astype(object).fillna("").tolist()
        == pgd.read_table("t.csv", missing_values=gaps)["x"].astype(object).fillna("").tolist()
        == expected
    )


def test_a_late_decimal_comma_stops_the_stream():
    Path("t.csv").write_text("x,other\n" + "1.234,a\n" * 20 + '"1.234,5",a\n')
    with pytest.raises(pgd.FileError, match=r"line 2: '1\.234' in 'x'.*decimal="):
        list(table_blocks("t.csv", TableFormat(), ["x"]))
    assert next(table_blocks("t.csv", TableFormat(decimal=","), ["x"]))[1]["x"].tolist() == [1234] * 16


@pytest.mark.parametrize("path", ["t.csv", "t.xlsx"])
def test_versions_reach_the_model_as_text_in_every_block(path):
    versions = ["3.1"] * 20 + ["3.10"] * 20
    write(pd.DataFrame({"v": versions, "other": 1}), path)
    pgd.save(pgd.DiscriminationFunction({"v": ["3.1", "3.10"]}, {("v",): [-1, 1]}), "m.json")
    assert pgd.read_table(path)["v"].tolist() == versions
    assert [row[0] for row in predicted(path)[1:]] == ["-1"] * 20 + ["1"] * 20


def test_a_gap_in_the_file_s_own_spelling_is_one_in_prediction_too():
    rows = [f"{i},5;{'pq'[i >= 20]}\n" for i in range(40)]
    Path("t.csv").write_text("x;y\n" + "".join(rows) + "-999,0;p\n-999,0;q\n")
    run("fit", "t.csv", "--target", "y", "-o", "m.json", "--missing-values", "-999,0")
    assert_allclose(probabilities(run("predict", "m.json", "t.csv").stdout)[-2:], 0.5, atol=0.05)


@given(st.lists(st.floats(0, 1) | st.just(np.nan) | st.floats(-40, 0).map(np.exp)))
def test_probabilities_are_spelled_as_repr_spells_them(values):
    values = [float(abs(value)) for value in values * 2]
    assert _as_digits(np.array(values)) == ["" if np.isnan(value) else repr(value) for value in values]


@pytest.mark.parametrize("odd", ["9, y ", '9,"y"', "9,", ",", "", "9", "9,y,", "9,Y", "9,?", "9,w", "9,y,surplus"])
@pytest.mark.parametrize("place", [0, 31, 32, 70, 100])
def test_the_quick_ways_through_a_long_file_agree_with_the_careful_one(odd, place, monkeypatch):
    lines = [f"{n:03},{'xyz'[n % 3]}" for n in range(100)]
    Path("rows.csv").write_text("\n".join(["id,a", *lines[:place], odd, *lines[place:]]) + "\n")

    def outcome():
        done = CliRunner().invoke(main, ["predict", "m.json", "rows.csv", "--keep", "id"])
        return done.exit_code, done.stderr, "" if done.exit_code else done.stdout

    monkeypatch.setattr(delimited, "_CODED_ROWS", 2)
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 16)
    quick = outcome()
    monkeypatch.setattr(delimited.TextTable, "_plain_blocks", lambda *_: iter(()))
    assert quick == outcome()
    assert quick[0] or quick[2].count("\n") >= 101


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_the_advice_for_minus_999_works(name):
    ward = str(DATA / "clinic" / "ward.xmlbif")
    rows = pd.DataFrame({"crp": [-999, 60], "fever": ["Y", "N"], "ill": ["Y", "N"]})
    rows.to_csv("rows.csv", index=False)
    rows.to_parquet("rows.parquet")
    assert "--missing-values" in run("predict", ward, name, "--target", "ill", status=1).stderr
    found = probabilities(run("predict", ward, name, "--target", "ill", "--missing-values", "-999").stdout)
    model = pgd.MarkovClassifier.from_pgmpy(pgd.read_network(ward), "ill")
    assert_allclose(found, model.predict_proba(rows.assign(crp=[None, 60])))
    run("update", ward, name, "--sample-size", "50", "--missing-values", "-999", "-o", "new.xmlbif")
