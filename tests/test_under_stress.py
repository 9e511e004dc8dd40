"""Extreme numbers, long tables and awkward columns, each with its right answer."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier

import pgm_discrim as pgd
from pgm_discrim.learning.interactions import null_fit
from tests.cli.test_commands import run
from tests.random_cases import bayesian, cpd, random_bayesian, rngs


def naive(tables):
    states = {"y": ["ill", "well"]} | {name: [0, 1] for name in tables}
    return bayesian([cpd(states, "y", [], [0.5, 0.5]), *(cpd(states, v, "y", own) for v, own in tables.items())])


def words(report):
    return " ".join(str(report).split())


def test_only_a_zero_rules_a_class_out():
    tables = {f"x{i}": [[0.99, 0.01], [0.01, 0.99]] for i in range(170)}
    report = pgd.case_report(naive(tables), dict.fromkeys(tables, 0), target="y", time_limit=0.2)
    assert "ruled out" not in words(report).lower()
    assert "over 99.9%" in words(report)
    assert "well (under 0.1%)" in words(report)
    assert "Every other class is ruled out" in words(
        pgd.case_report(naive({"x": [[1, 0], [0, 1]]}), {"x": 0}, target="y")
    )


@pytest.mark.parametrize(("ill", "well"), [(1e-20, 1e-18), (1e-300, 1e-298)])
def test_a_finding_however_unlikely_can_change_the_decision(ill, well):
    rare = [[1 - ill, 1 - well], [ill, well]]
    network = naive({"a": [[0.8, 0.2], [0.2, 0.8]], "b": rare})
    report = pgd.case_report(network, {"a": 0}, target="y")
    assert "not settled" in words(report)
    assert "over 99.9%" in words(report)
    assert "stands for" not in words(report)
    assert pgd.same_decision_probability(network, {"a": 0}, target="y").item() < 1
    assert pgd.MarkovClassifier.from_pgmpy(network, "y").predict({"a": 0, "b": 1}).item() == "well"


@pytest.mark.filterwarnings("ignore::pgm_discrim.PgmDiscrimWarning")
@settings(max_examples=25)
@given(rngs)
def test_a_tiny_entry_stays_positive_in_a_refit(rng):
    network, _ = random_bayesian(rng)
    for table in network.cpds:
        values = table.values.reshape(len(table.values), -1)
        values[1:][rng.random(values[1:].shape) < 0.4] = rng.choice([1e-151, 1e-200, 1e-280])
        table.values = (values / values.sum(axis=0)).reshape(table.values.shape)
    rows = pgd.MarkovClassifier.from_pgmpy(network, "y").sample(100, rng)
    rows = rows.mask(rng.random(rows.shape) < rng.choice([0, 0.3]))
    for kind in (pgd.FixedDiscriminationEstimator, pgd.ConditionalLikelihoodEstimator):
        assert all(
            table.values.min() > 0 for table in kind("y", equivalent_sample_size=10).fit(network, rows).parameters_
        )


def test_a_tiny_entry_under_a_tiny_parent_is_its_share_of_the_prior():
    states = {"y": [0, 1], "a": [0, 1], "b": [0, 1]}
    tables = [cpd(states, "y", [], [0.5, 0.5]), cpd(states, "a", [], [1, 1e-151])]
    network = bayesian([*tables, cpd(states, "b", "a", [[0.5, 1], [0.5, 1e-200]])])
    rows = pd.DataFrame({"y": [0, 1], "a": 0, "b": [0, 1]})
    fitted = network.fit(rows, estimator=pgd.FixedDiscriminationEstimator("y"))
    assert fitted.get_cpds("b").values[1, 1] == pytest.approx(1e-200, rel=1e-9, abs=0)


def long_table(n):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((n, 22)) < np.append(np.full(20, 0.5), [0.01, 0.002])).add_prefix("x")
    odds = rows["x0"] * 1.0 - rows["x1"] + 0.3 * (rows["x2"] == rows["x3"])
    return rows.assign(y=rng.random(n) < 1 / (1 + np.exp(-odds)))


def test_interaction_tests_need_little_more_memory_for_more_rows():
    peaks = []
    for n in (50_000, 150_000):
        rows = long_table(n)
        tracemalloc.start()
        with pgd.set_limits(memory=2**26):
            tests = pgd.interaction_tests(rows, "y")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert tests.loc[tests["adjusted_p_value"] < 0.01, ["first", "second"]].to_numpy().tolist() == [["x2", "x3"]]
        assert tests["method"].str.startswith("simulated").any()
    assert (peaks[1] - peaks[0]) / 100_000 < 600  # Bytes per row: its codes and a few numbers, but no simulations.


@pytest.mark.parametrize("columns", [slice(2, 8), slice(1, 17)])  # The second fit is penalised.
def test_interaction_tests_are_the_same_in_blocks(columns, monkeypatch):
    votes = pgd.load_votes().dropna()
    rows = votes.drop(columns="Class").iloc[:, columns].assign(Class=votes["Class"])
    whole = pgd.interaction_tests(rows, "Class").set_index(["first", "second"]).sort_index()
    monkeypatch.setattr(null_fit, "BLOCK_CELLS", 1)
    monkeypatch.setattr(null_fit, "_FEWEST_BLOCK_ROWS", 7)
    parts = pgd.interaction_tests(rows, "Class").set_index(["first", "second"]).sort_index()
    assert_allclose(parts[["statistic", "df"]], whole[["statistic", "df"]], rtol=1e-6, atol=1e-8)
    assert_allclose(parts["p_value"], whole["p_value"], atol=0.1)  # Other labels are simulated.


def people():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(list("pqr"), 200) for name in ["ward", "b2", "b10", "a"]})
    X = X.assign(age=rng.normal(50, 10, 200), twin=X["a"])
    y = (X["age"] - 50) / 10 + (X["ward"] == X["a"]) + rng.normal(size=200) > 0
    return X.mask(rng.random(X.shape) < 0.1), y


@pytest.mark.parametrize(
    "make",
    [
        lambda: pgd.FixedDiscriminationClassifier(random_state=0),
        lambda: pgd.FixedDiscriminationClassifier(structure="kdb", random_state=0),
        lambda: pgd.FixedDiscriminationClassifier(structure="aode", random_state=0),
        lambda: pgd.BoostedDiscriminationClassifier(0, max_cells=20_000, n_components=3),
    ],
)
def test_the_order_of_the_columns_changes_no_model(make):
    X, y = people()
    other = X[X.columns[[4, 5, 1, 0, 3, 2]]]
    first, second = make().fit(X, y), make().fit(other, y)
    assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-12)
    assert second.models_[0].discrimination.variables == tuple(other)
    assert_allclose(second.predict_proba(other.to_numpy()), first.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize(("odd", "warned"), [("male.", True), ("'male'", True), ("non_binary", True), ("male-", False)])
def test_near_duplicates_get_the_warning(odd, warned, recwarn):
    X = pd.DataFrame({"sex": ["male", "female", "non binary", odd] * 10})
    pgd.FixedDiscriminationClassifier(random_state=0).fit(X, [0, 1] * 20)
    assert any(re.search("Check these values.*'sex'", str(w.message)) for w in recwarn) == warned


def test_bins_for_a_forest_on_a_column_with_nan(recwarn):
    X, y = people()
    forest = RandomForestClassifier(5, random_state=0).fit(X[["age"]], y)
    f = pgd.from_sklearn(forest, data=X, bins=4)
    rows = X[["age"]].dropna()
    error = np.abs(1 / (1 + np.exp(-f(rows))) - forest.predict_proba(rows)[:, 1]).max()
    assert [str(w.message).partition("largest error is ")[2].split(",")[0] for w in recwarn] == [
        f"{error:.2g} in probability"
    ]


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="It needs a folder that not even root can write")
def test_an_output_that_cannot_be_written_is_found_before_the_data_is_read():
    result = run("fit", "no such file.csv", "--target", "y", "--output", "/proc/model.json", status=1)
    assert "/proc/model.json cannot be written" in result.stderr
