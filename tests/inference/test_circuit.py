"""The arithmetic circuit, against the joint table and elimination; and when one is built."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.special import softmax

import pgm_discrim as pgd
from pgm_discrim.inference.choice import MethodChoice
from pgm_discrim.inference.circuit.method import CircuitMethod, Circuits
from tests import oracle
from tests.inference.test_row_elimination import blanked, tangled
from tests.random_cases import bayesian, binary, cpd, network, rngs

from_pgmpy = pgd.MarkovClassifier.from_pgmpy
pytestmark = pytest.mark.filterwarnings("ignore::pgm_discrim.ImpossibleRowsWarning")


def recording(patch):
    """A list that gets, for each block that a circuit answers, the share of its rows that it passes on."""
    shares = []
    answer = CircuitMethod.answer

    def recorded(*arguments):
        circuit_answer = answer(*arguments)
        shares.append(np.isnan(circuit_answer.scores[0]).mean())
        return circuit_answer

    patch.setattr(CircuitMethod, "answer", recorded)
    return shares


def always(patch):
    patch.setattr(MethodChoice, "tree_within", lambda *_: None)
    patch.setattr(Circuits, "_is_due", lambda *_: True)
    patch.setattr(CircuitMethod, "nanoseconds", lambda *_: 0.0)
    return recording(patch)


@settings(max_examples=15)
@given(rngs)
def test_posteriors_and_probabilities_on_tangled_networks(rng):
    with pytest.MonkeyPatch.context() as patch:
        passed_on = always(patch)
        model, joint = tangled(rng)
        rows = blanked(model.sample(40, rng).astype(object), 0.4, rng)
        rows[rng.permutation(rows.columns)[: rng.integers(1, 9)]] = None
        rows.iloc[0] = rows.apply(lambda column: column.dropna().max())  # It may have probability zero.
        expected = np.array([joint.weights([], row) for row in oracle.records(rows)])
        assert_allclose(np.exp(model.log_probability(rows)), expected, rtol=1e-10)
        assert_allclose(model.predict_proba(rows[1:]), joint.posteriors("y", rows[1:]), atol=1e-12)
    assert passed_on
    assert max(passed_on) < 0.1


def test_rows_that_would_underflow_are_passed_on(monkeypatch):
    passed_on = always(monkeypatch)
    n = 400
    rng = np.random.default_rng(0)
    states = binary([*range(n), "h", "y"])
    rare = rng.uniform(1e-4, 1.3e-4, (n, 2))
    link = np.array([[0.7, 0.2], [0.3, 0.8]])
    tables = [cpd(states, i, ["h"], [1 - rare[i], rare[i]]) for i in range(n)]
    model = from_pgmpy(bayesian([cpd(states, "y", [], [0.5, 0.5]), cpd(states, "h", ["y"], link), *tables]), "y")
    seen = rng.random((32, n)) < np.linspace(0.01, 1, 32)[:, None]
    expected = softmax(seen @ np.log(rare), axis=1) @ link
    rows = pd.DataFrame(np.where(seen, 1, np.nan))
    assert_allclose(model.predict_proba(rows), expected / expected.sum(axis=1, keepdims=True), rtol=1e-9)
    assert 0 < passed_on[0] < 1


def test_a_column_that_the_circuit_lacks_is_not_ignored(monkeypatch):
    always(monkeypatch)
    model, joint = tangled(np.random.default_rng(1))
    rows = model.sample(40, 0).drop(columns="y")
    for columns in (["a", "b"], ["a", "c", "d"], ["e"], ["a", "b"], list("abcdefghijk")):
        assert_allclose(model.predict_proba(rows[columns]), joint.posteriors("y", rows[columns]), atol=1e-12)


def test_many_rows_of_leaves_get_a_circuit_and_a_case_report_does_not(monkeypatch):
    used = recording(monkeypatch)
    andes = network("andes")
    model = from_pgmpy(andes, "NEED36")
    rows = blanked(model.sample(4000, 0)[[node for node in andes if not andes.out_degree(node)]], 0.3)
    alone = pd.concat(model.predict_proba(rows.iloc[[r]]) for r in range(5))
    pgd.case_report(model, rows.iloc[0], time_limit=0.5)
    assert not used
    assert_allclose(model.predict_proba(rows)[:5], alone, atol=1e-12)
    assert used


def test_a_circuit_that_does_not_fit_is_tried_once(monkeypatch):
    used = always(monkeypatch)
    builds = []
    build = CircuitMethod.__init__
    monkeypatch.setattr(CircuitMethod, "__init__", lambda *arguments: (builds.append(1), build(*arguments))[1])
    model = from_pgmpy(network("andes"), "NEED36")
    rows = blanked(model.sample(40, 0), 0.3)
    with pgd.set_limits(memory=2**20):
        first = model.predict_proba(rows)
        second = model.predict_proba(rows)
    assert (len(builds), used) == (1, [])
    assert_allclose(first, second)
    assert_allclose(first, from_pgmpy(network("andes"), "NEED36").predict_proba(rows), atol=1e-12)
    assert used
