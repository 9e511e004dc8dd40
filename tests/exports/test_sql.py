"""Exported queries, run by SQLite and DuckDB; and by PostgreSQL if TEST_POSTGRES holds a connection string."""

import contextlib
import os
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from tests.exports.models import KINDS, blanked, classes_of, kind
from tests.exports.number_models import (
    FAR_OUT,
    IMPOSSIBLE,
    NUMBER_KINDS,
    incomparable,
    laboratory,
    number_kind,
    tolerance,
)
from tests.random_cases import network

TYPES = {"integer": "BIGINT", "floating": "DOUBLE PRECISION", "boolean": "BOOLEAN"}


@pytest.fixture(params=["sqlite", "duckdb", *["postgres"] * ("TEST_POSTGRES" in os.environ)])
def database(request):
    if request.param == "postgres":
        import psycopg

        database = psycopg.connect(os.environ["TEST_POSTGRES"], cursor_factory=psycopg.RawCursor)
    else:
        database = {"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(":memory:")
    with contextlib.closing(database):
        yield database


@pytest.fixture
def run(database, tmp_path):
    """Exports a model, and runs the query on a table of these rows."""
    is_postgres = type(database).__module__.startswith("psycopg")

    def quoted(name):
        return '"' + name.replace('"', '""') + '"'

    def run(model, rows, table="cases", **options):
        rows = rows.copy().assign(line=range(len(rows))).astype(object)
        columns = [f"{quoted(name)} {TYPES.get(pd.api.types.infer_dtype(rows[name]), 'TEXT')}" for name in rows]
        marks = [f"${k + 1}" if is_postgres else "?" for k in range(rows.shape[1])]
        cursor = database.cursor()
        cursor.execute(f"CREATE TEMPORARY TABLE {quoted(table)} ({', '.join(columns)})")
        cells = rows.where(rows.notna(), None).to_numpy().tolist()
        cursor.executemany(f"INSERT INTO {quoted(table)} VALUES ({', '.join(marks)})", cells)
        pgd.export(model, path := tmp_path / "m.sql", table=table, **options)
        cursor.execute(path.read_text(encoding="utf-8") + "ORDER BY line")
        found = pd.DataFrame(cursor.fetchall(), columns=[own[0] for own in cursor.description])
        assert list(found)[: rows.shape[1]] == list(rows)
        return found.iloc[:, rows.shape[1] :]

    return run


@pytest.mark.parametrize("name", KINDS)
def test_the_query_gives_our_probabilities_and_decisions(name, run):
    model, rows = kind(name)
    rows = pd.concat([rows, blanked(rows)], ignore_index=True)
    found, f = run(model, rows), getattr(model, "model_", model).discrimination
    assert list(found) == [*(f"p_{label}" for label in classes_of(model)), "decision"]
    needed = [f.variables[i] for i in f.coded.layout.variables if not f.coded.domain.informative[i]]
    complete = rows[needed].notna().all(axis=1)
    assert complete.any()
    assert found[~complete].isna().all(axis=None)
    assert_allclose(found[complete].iloc[:, :-1].astype(float), model.predict_proba(rows[complete]), atol=1e-9, rtol=0)
    decisions = found["decision"][complete].infer_objects().convert_dtypes()
    assert list(map(str, decisions)) == list(map(str, model.predict(rows[complete])))


@pytest.mark.filterwarnings("ignore:.*far outside the range")
def test_numbers_on_the_edges_of_bins(run):
    model, rows = kind("bins")
    ends = [state.right for state in model.model_.discrimination.state_names["age"] if isinstance(state, pd.Interval)][
        :-1
    ]
    ages = [*ends, *np.nextafter(ends, np.inf), *np.nextafter(ends, -np.inf), -1e300, 1e300]
    rows = rows.iloc[[0] * len(ages)].assign(age=ages, member=True, spent=0.0, children=1)
    assert_allclose(run(model, rows).iloc[:, :2], model.predict_proba(rows), atol=1e-9)


def test_an_unknown_state_or_an_impossible_row_gives_null(run):
    rows = pd.DataFrame({"smoke": ["maybe", "no", "yes"], "tub": ["no", "yes", "no"], "either": ["no", "no", "yes"]})
    found = run(network("asia"), rows, table='my "ward"; --', target="lung")
    assert found[:2].isna().all(axis=None)
    assert found.iloc[2].tolist() == [1, 0, "yes"]


def test_yes_and_no_that_duckdb_reads_as_booleans(tmp_path):
    rows = pd.DataFrame({"smoke": ["yes", "no"], "either": "no", "dysp": "yes"})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    pgd.export(model := pgd.MarkovClassifier.from_pgmpy(network("asia"), "bronc"), tmp_path / "m.sql")
    with duckdb.connect() as database:
        database.read_csv(str(tmp_path / "rows.csv")).create("cases")
        found = database.sql((tmp_path / "m.sql").read_text() + "ORDER BY smoke DESC").df()
    assert_allclose(found[["p_yes", "p_no"]], model.predict_proba(rows))


def test_single_precision_numbers_on_a_cut(run):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"depression": rng.normal(1.5, 1, 400).round(1), "dose": rng.choice([0.1, 0.3], 400)})
    labels = rng.random(400) < 1 / (1 + np.exp(1.5 - rows["depression"] - 5 * rows["dose"]))
    model = pgd.FixedDiscriminationClassifier(structure="naive", bins={"depression": [0.7, 1.4, 2.1]}).fit(rows, labels)
    widened = rows.astype(np.float32).astype(float)
    assert_allclose(run(model, widened).iloc[:, :2].astype(float), model.predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize("engine", [sqlite3, duckdb])
def test_a_collation_that_ignores_case_changes_nothing(engine, tmp_path):
    f = pgd.DiscriminationFunction({"allele": ["a", "A", "b"]}, {("allele",): [-1.0, 1.0, 2.0]})
    pgd.export(f, tmp_path / "m.sql")
    with contextlib.closing(engine.connect(":memory:")) as database:
        database.execute("CREATE TABLE cases (line INTEGER, allele TEXT COLLATE NOCASE)")
        database.execute("INSERT INTO cases VALUES (1, 'a'), (2, 'A'), (3, 'B')")
        found = database.execute((tmp_path / "m.sql").read_text() + "ORDER BY line").fetchall()
    assert_allclose([line[3] for line in found], 1 / (1 + np.exp([1.0, -1.0, -2.0])))


def test_classes_get_columns_of_different_names(run):
    classes = ["é" * 40 + "left", "é" * 40 + "right", "A", "a", "other"]
    f = pgd.DiscriminationFunction({"x": [0, 1]}, {("x",): np.arange(10.0).reshape(2, 5)}, classes=classes)
    names = list(run(f, pd.DataFrame({"x": [0, 1]})))
    assert len({name.encode()[:63].lower() for name in names}) == 6
    assert names[2:] == ["p_A_3", "p_a_4", "p_other", "decision"]


def one_column(states):
    """A function of one column with these states, and the probability of the second class in each."""
    odds = np.arange(1.0, len(states) + 1)
    return pgd.DiscriminationFunction({"Grade": states}, {("Grade",): odds}), 1 / (1 + np.exp(-odds))


@pytest.mark.parametrize("states", [["no", "yes"], ["absent", "present"], [0, 1], ["0", "1"], [False, True]])
@pytest.mark.parametrize("cells", [[False, True], [0, 1], [0.0, 1.0], ["N", "Y"]])
def test_yes_and_no_in_any_type_of_column(states, cells, run):
    f, expected = one_column(states)
    assert_allclose(run(f, pd.DataFrame({"Grade": cells})).iloc[:, 1].astype(float), expected)


@pytest.mark.parametrize("states", [["1", "2.5", "10"], [1.0, 2.5, 10.0]])
def test_decimals_that_are_padded_with_zeros(states, database, tmp_path):
    f, expected = one_column(states)
    pgd.export(f, path := tmp_path / "m.sql")
    database.execute('CREATE TEMPORARY TABLE cases ("Grade" NUMERIC(6, 2))')
    database.execute("INSERT INTO cases VALUES (1), (2.5), (10), (100)")
    *answers, unknown = (line[2] for line in database.execute(path.read_text() + "ORDER BY 1").fetchall())
    assert_allclose(answers, expected)
    assert unknown is None


def test_names_that_were_made_without_quotes(database, tmp_path):
    f, expected = one_column(["low", "high"])
    pgd.export(f, path := tmp_path / "m.sql", table="Cases", lower_case=True)
    database.execute("CREATE TEMPORARY TABLE Cases (Grade TEXT)")
    database.execute("INSERT INTO Cases VALUES ('low')")
    assert database.execute(path.read_text()).fetchone()[2] == pytest.approx(expected[0])


def test_a_table_in_a_schema_of_a_database(tmp_path):
    f, expected = one_column(["low", "high"])
    pgd.export(f, path := tmp_path / "m.sql", table="memory.ward.cases")
    with duckdb.connect() as database:
        database.execute("CREATE SCHEMA ward; CREATE TABLE ward.cases AS SELECT 'high' AS Grade")
        assert database.execute(path.read_text()).fetchone()[2] == pytest.approx(expected[1])


@pytest.mark.filterwarnings(FAR_OUT)
@pytest.mark.parametrize("name", NUMBER_KINDS)
def test_curves_and_densities(name, run):
    model, rows = number_kind(name)
    found = run(model, pd.concat([rows, rows[:2]]))
    assert_allclose(found.iloc[:-2, :-1].astype(float), model.predict_proba(rows), atol=tolerance(name), rtol=0)
    assert found["decision"][:-2].tolist() == list(model.predict(rows))


def test_a_missing_number_or_one_without_density_gives_null(run):
    model, rows = number_kind("laboratory")
    assert run(model, pd.concat([IMPOSSIBLE, rows[:1].assign(days=np.nan)])).isna().all(axis=None)


def test_a_line_is_a_plain_product_of_a_number_of_any_type(database, tmp_path):
    model = number_kind("fitted score")[0]
    pgd.export(model.discrimination, path := tmp_path / "m.sql")
    assert "0.05e0 * n" in path.read_text()
    assert "THEN 2 " not in path.read_text()  # No number is sorted into its bins.
    database.execute("CREATE TEMPORARY TABLE cases (sex TEXT, age INTEGER, crp NUMERIC(6, 2))")
    database.execute("INSERT INTO cases VALUES ('m', 61, 2.5)")
    assert database.execute(path.read_text()).fetchone()[4] == pytest.approx(1 / (1 + np.exp(0.25)))


@pytest.mark.parametrize(("engine", "cell"), [(sqlite3, "'old'"), (duckdb, "'NaN'")])
def test_text_or_nan_is_no_infinity(engine, cell, tmp_path):
    pgd.export(pgd.DiscriminationFunction({}, {}, curves={"age": 0.05}), path := tmp_path / "m.sql")
    with contextlib.closing(engine.connect(":memory:")) as database:
        database.execute("CREATE TABLE cases (age DOUBLE)")
        database.execute(f"INSERT INTO cases VALUES ({cell})")
        assert database.execute(path.read_text()).fetchone()[1:] == (None, None, None)


def test_densities_under_a_hidden_parent_are_refused(tmp_path):
    with pytest.raises(pgd.InputError, match=r"The numbers of '(creatinine|share)' .* 'kidney', which"):
        pgd.export(laboratory(hidden=["kidney"]), tmp_path / "m.sql")


def test_too_many_coefficients_are_refused(tmp_path):
    zigzag = (np.arange(30_000), np.arange(30_000) % 2 + 1)
    with pytest.raises(pgd.TooLargeError, match="would have 60,000 coefficients"):
        pgd.export(pgd.DiscriminationFunction({}, {}, curves={"x": zigzag}), tmp_path / "m.sql")


def test_an_infinity_with_densities_counts_as_its_bin(run):
    rows, expected = incomparable()
    assert_allclose(run(number_kind("laboratory")[0], rows).iloc[:, :2].astype(float), expected, atol=1e-8)
