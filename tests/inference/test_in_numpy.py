"""NumPy in place of the kernel that eliminates row by row, as right after installing."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim.inference.by_row import elimination
from pgm_discrim.inference.by_row.in_numpy import stand_ins
from pgm_discrim.inference.choice import MethodChoice
from pgm_discrim.inference.circuit.method import Circuits
from pgm_discrim.inference.protocol import SCORE, Query
from pgm_discrim.rows.evidence import Evidence
from tests.inference.test_row_elimination import blanked, tangled
from tests.random_cases import bayesian, cpd, network, rngs

from_pgmpy = pgd.MarkovClassifier.from_pgmpy
pytestmark = pytest.mark.filterwarnings("ignore::pgm_discrim.ImpossibleRowsWarning")


@pytest.fixture(autouse=True)
def _only_elimination(monkeypatch):
    monkeypatch.setattr(MethodChoice, "tree_within", lambda *_: None)
    monkeypatch.setattr(Circuits, "quicker_than", lambda *_: None)


def in_numpy(call):
    """The call's result while NumPy stands in, and how many rows each use of it left to the kernel."""
    n_left = []

    def counted(*arguments):
        rows = stand_ins.answer_in_numpy(*arguments)
        n_left.append(len(rows))
        return rows

    class Uncompiled:
        avoided = stand_ins._KERNEL.avoided
        is_worth_avoiding = staticmethod(lambda _: True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stand_ins, "_KERNEL", Uncompiled)
        patch.setattr(stand_ins, "_MANY_ROWS", 2)
        patch.setattr(elimination, "answer_in_numpy", counted)
        return call(), n_left


@settings(max_examples=25)
@given(rngs)
def test_posteriors_are_those_of_the_joint_table(rng):
    model, joint = tangled(rng)
    rows = model.sample(40, rng).drop(columns="y").astype(object)
    rows = rows.mask(rng.random(rows.shape) < rng.choice([0, 0.5, 1], rows.shape[1]))
    rows.iloc[:, :9] = blanked(rows.iloc[:, :9], rng.choice([0, 0.5]), rng)
    posteriors, n_left = in_numpy(lambda: model.predict_proba(rows))
    assert_allclose(posteriors, joint.posteriors("y", rows), atol=1e-13)
    assert not any(n_left)


@settings(max_examples=15)
@given(rngs)
def test_uncertain_and_impossible_rows_get_the_kernel_s_posteriors(rng):
    model, _ = tangled(rng)
    cells = rng.choice(np.array([0, 1, None, None, "0|1"], dtype=object), (40, 12))
    rows = pd.DataFrame(cells, columns=[*"abcdefghijkl"])
    posteriors, n_left = in_numpy(lambda: model.predict_proba(rows))
    assert_allclose(posteriors, model.predict_proba(rows), atol=1e-13)
    assert n_left


def test_a_chain_of_1200_missing_values():
    states = {name: [0, 1] for name in range(1201)}
    step = np.array([[0.9999, 0.0002], [0.0001, 0.9998]])
    tables = [cpd(states, 0, [], [0.5, 0.5]), *(cpd(states, i + 1, [i], step) for i in range(1200))]
    rows = pd.DataFrame({1200: [0, 1]})
    posteriors, n_left = in_numpy(lambda: from_pgmpy(bayesian(tables), 0).predict_proba(rows))
    likelihoods = np.linalg.matrix_power(step, 1200)
    assert_allclose(posteriors, likelihoods / likelihoods.sum(axis=1, keepdims=True))
    assert n_left == [0]


@pytest.mark.parametrize(("name", "target", "n_findings"), [("pathfinder", "Fault", 20), ("hepar2", "Cirrhosis", 69)])
def test_barren_nodes_with_rounded_sums_are_dropped_row_by_row(name, target, n_findings):
    model = from_pgmpy(network(name), target)
    row = model.sample(1, seed=0).drop(columns=target).sample(n_findings, axis=1, random_state=0)
    explain = partial(pgd.explain, model, row, positive=model.predict(row).item(), tol=0.02)
    values, n_left = in_numpy(explain)
    assert_allclose(values, explain(), rtol=0, atol=1e-13)
    assert set(n_left) == {0}


@settings(max_examples=25)
@given(rngs)
def test_draws_are_the_kernel_s(rng):
    model, _ = tangled(rng)
    row = blanked(model.sample(1, rng).astype(object), 0.7, rng).assign(y=None)
    copies = row.iloc[[0] * 200]
    draws, n_left = in_numpy(lambda: model.impute(copies, method="sample", seed=0))
    assert draws.equals(model.impute(copies, method="sample", seed=0))
    assert n_left == [0]


def test_draws_of_different_rows_are_left_to_the_kernel():
    model, _ = tangled(np.random.default_rng(0))
    rows = blanked(model.sample(20, 0).astype(object), 0.5)
    draws, n_left = in_numpy(lambda: model.impute(rows, method="sample", seed=0))
    assert draws.equals(model.impute(rows, method="sample", seed=0))
    assert all(n_left)


@pytest.mark.parametrize("tiny", [1e-200, 1e-320])
def test_rows_that_underflow_are_left_to_the_kernel(tiny):
    """Only the last state of x explains a and b, and then barely."""
    states = {"y": [0, 1], "x": [0, 1], "a": [0, 1], "b": [0, 1], "c": [0, 1]}
    rare = [[1, 1], [0, tiny]]
    tables = [
        cpd(states, "y", [], [0.5, 0.5]),
        cpd(states, "x", ["y"], [[0.8, 0.4], [0.2, 0.6]]),
        cpd(states, "c", ["y"], [[0.5, 0.5], [0.5, 0.5]]),
        cpd(states, "a", ["x"], rare),
        cpd(states, "b", ["x"], rare),
    ]
    rows = pd.DataFrame({"a": [1, 0], "b": [1, 0]})
    posteriors, n_left = in_numpy(lambda: from_pgmpy(bayesian(tables), "y").predict_proba(rows))
    assert_allclose(posteriors, [[0.25, 0.75], [0.5, 0.5]])
    assert n_left == [2]


def test_messages_past_the_memory_limit_are_left_to_the_kernel():
    model = from_pgmpy(network("pathfinder"), "Fault")
    rows = blanked(model.sample(300, seed=0).drop(columns="Fault"), 0.5)
    expected = model.predict_proba(rows)
    with pgd.set_limits(memory=2**22):
        posteriors, n_left = in_numpy(lambda: model.predict_proba(rows))
    assert_allclose(posteriors, expected, atol=1e-13)
    assert n_left == [300]


def test_the_findings_of_a_variable_with_many_states_count_against_the_memory_limit():
    """A vector for each of 3,000 different findings would take 72 MB."""
    rng = np.random.default_rng(0)
    states = {"y": [0, 1], "x": list(range(3000)), "z": [0, 1]}
    given_y = rng.dirichlet(np.ones(3000), 2).T
    given_x = rng.dirichlet([1, 1], 3000).T
    tables = [cpd(states, "y", [], [0.5, 0.5]), cpd(states, "x", ["y"], given_y), cpd(states, "z", ["x"], given_x)]
    model = from_pgmpy(bayesian(tables), "y")
    rows = pd.DataFrame({"x": [*range(3000), *[None] * 3000], "z": 0})
    query = Query(SCORE, seed=model.coded.domain.target, keep=model.coded.domain.target)
    evidence = Evidence(model.coded.rows(rows).codes())
    answer = partial(model.coded.class_methods.by_row.answer, query, evidence)
    expected = answer().scores
    with pgd.set_limits(memory=2**23):
        tracemalloc.start()
        result, n_left = in_numpy(answer)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 2**23
    assert_allclose(result.scores, expected)
    assert n_left == [6000]
