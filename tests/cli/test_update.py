"""``pgm-discrim update``, against the functions that it calls."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from tests.cli.test_commands import run
from tests.editing.networks import rows_of, values_of
from tests.random_cases import network


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = rows_of(network("asia"), "lung", 300, rng, missing=0.1)
    rows["level"] = rng.normal(3.0 * (rows["bronc"] == "yes")).round(2)
    rows["n"] = rng.integers(1, 4, len(rows))
    rows.to_csv("cases.csv", sep=";", decimal=",", index=False)
    pgd.write_network(network("asia"), "asia.bif")
    return rows


def assert_written(path, expected):
    for name, values in values_of(pgd.read_network(path)).items():
        assert_allclose(values, values_of(expected)[name], atol=1e-12)


def test_batches_from_files(rows):
    said = run("update", "asia.bif", "cases.csv", "--sample-size", "50", "--weights", "n", "-o", "first.net").stdout
    assert said.startswith("Saved first.net: 300 rows taken in.\nWhat changed from asia.bif to first.net")
    assert "7 CPDs changed: tub, dysp" in said
    assert_written("first.net", first := pgd.update(network("asia"), rows, sample_size=50, sample_weight="n"))
    run("update", "first.net", "cases.csv", "--fading", "0.5", "--keep", "lung", "-o", "second.xdsl")
    assert_written("second.xdsl", pgd.update(first, rows, fading=0.5, keep="lung"))
    run("update", "first.net", "cases.csv", "--node", "smoke", "--node", "bronc", "-o", "third.xmlbif")
    assert_written("third.xmlbif", pgd.update(first, rows, nodes=["smoke", "bronc"]))


def test_a_column_is_added(rows):
    said = run("update", "asia.bif", "cases.csv", "--add", "level", "-o", "wider.xdsl").stdout
    assert "adds 1 arc: bronc → level" in said
    assert "CPD" not in said
    assert "Added level" in said
    assert_written("wider.xdsl", pgd.add_nodes(network("asia"), rows, "level"))
    run("predict", "wider.xdsl", "cases.csv", "--target", "bronc")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("-o new.net", 1, "--sample-size"),
        ("-o new.net --sample-size 5 --node smok", 1, "Did you mean 'smoke'"),
        ("-o new.net --add smoke", 1, "already"),
        ("-o new.net --add levl", 1, "Did you mean 'level'"),
        ("-o new.net --sample-size 5 --fading 0", 2, "--fading"),
        ("-o asia.bif --sample-size 5", 2, "asia.bif"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(arguments, status, words):
    assert words in run("update", "asia.bif", "cases.csv", *arguments.split(), status=status).stderr
    assert not Path("new.net").exists()


def test_flags_that_would_spoil_a_network_warn():
    result = run("update", "asia.bif", "cases.csv", "--add", "level", "--max-iter", "5", "-o", "wider.xmlbif")
    assert "CPD" not in result.stdout
    assert "--max-iter" in result.stderr
    run("update", "asia.bif", "cases.csv", "--sample-size", "50", "-o", "first.net")
    assert "replaces the counts" in run("update", "first.net", "cases.csv", "--sample-size", "50", "-o", "b.net").stderr


def test_compare_lists_what_differs_and_evaluate_cross_validates_a_network_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asia = pgd.example_network("asia")
    rows = pgd.MarkovClassifier.from_pgmpy(asia, "bronc").sample(200, seed=0)
    rows.to_csv("rows.csv", index=False)
    pgd.write_network(asia, "old.bif")
    pgd.write_network(pgd.add_parent(asia, "dysp", "smoke", odds_ratio=3), "new.bif")

    assert "adds 1 arc: smoke → dysp" in run("compare", "old.bif", "new.bif").stdout
    with_labels = run("compare", "old.bif", "new.bif", "--target", "bronc", "--data", "rows.csv").stdout
    assert "adds 1 arc" in with_labels
    assert "On the 200 labelled rows, the log-loss" in with_labels
    assert (
        "cross-validation on 200" in run("evaluate", "old.bif", "rows.csv", "--target", "bronc", "--folds", "2").stdout
    )
