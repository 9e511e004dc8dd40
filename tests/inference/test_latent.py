"""Hidden nodes that cannot be summed out stay in the model's tables."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pgmpy.inference import VariableElimination

import pgm_discrim as pgd
from tests.random_cases import bayesian, cpd

HIDDEN = [f"h{k}" for k in range(8)]
SEEN = [f"x{k}" for k in range(40)]
ROW = {"x0": "a", "x7": "b", "x21": "a", "x39": "b"}


@cache
def network():
    """Eight hidden nodes in a chain under the class, each with five findings."""
    rng = np.random.default_rng(0)
    states = {name: ["a", "b"] for name in ("y", *HIDDEN, *SEEN)}
    parents = {"y": [], "h0": ["y"]} | {h: ["y", HIDDEN[k]] for k, h in enumerate(HIDDEN[1:])}
    parents |= {name: [HIDDEN[k % 8]] for k, name in enumerate(SEEN)}
    tables = [cpd(states, name, above, rng.dirichlet([1, 1], 2 ** len(above)).T) for name, above in parents.items()]
    return bayesian(tables, HIDDEN)


def models():
    return (pgd.MarkovClassifier.from_pgmpy(network(), "y", predictors=names) for names in (None, [*SEEN, *HIDDEN]))


def test_predictions_agree_with_pgmpy():
    model, whole = models()
    assert (list(model.hidden), repr(model).split("; ")[1]) == (HIDDEN, "40 predictors, 0 edges, 8 hidden nodes)")
    rows = model.sample(20, 0)
    assert list(rows) == [*SEEN, "y"]
    rows = rows.drop(columns="y").mask(np.random.default_rng(0).random((20, 40)) < np.linspace(0, 0.9, 20)[:, None])
    expected = [
        VariableElimination(network()).query(["y"], row.dropna().to_dict()).values for _, row in rows.iterrows()
    ]
    assert_allclose(model.predict_proba(rows), expected, atol=1e-12)
    with pytest.raises(pgd.InputError, match="values for 'h0', which is latent"):
        model.predict_proba(rows.assign(h0="a"))
    assert_allclose(model.log_probability(rows), whole.log_probability(rows))
    assert model.impute(rows).equals(whole.impute(rows)[SEEN])
    assert_allclose(model.marginal("h3", ROW).values, whole.marginal("h3", ROW).values)
    assert_allclose(model.with_prevalence({"a": 0.1, "b": 0.9}).predict_proba({}), [[0.1, 0.9]])


def test_cases_and_diagnosis():
    _, whole = models()
    row = ROW | {"x5": pgd.Likelihood({"a": 3, "b": 1})}
    for ask in (pgd.explain, pgd.value_of_information):
        assert_allclose(ask(network(), row, target="y"), ask(whole, row)[SEEN], atol=1e-12)
    for asked, tolerance in ((SEEN[:6], 1e-12), (SEEN, 0.03)):
        ours, theirs = (
            pgd.same_decision_probability(subject, row, asked, target="y") for subject in (network(), whole)
        )
        assert ours.item() == pytest.approx(theirs.item(), abs=tolerance)
    report = pgd.case_report(network(), row, target="y").to_dict()
    assert report["next_tests"]
    assert [note.split(" could")[0] for note in report["notes"]] == ["The reason", "The smallest change"]
    d = pgd.Diagnosis(network(), ["y", "h2"])
    assert list(d.tests) == SEEN
    assert_allclose(d.predict_proba(ROW)["h2"].iloc[0], whole.marginal("h2", ROW).values)


def test_it_saves_pickles_and_exports(tmp_path):
    model, _ = models()
    pgd.save(model, tmp_path / "m.json")
    exported = model.to_bayesian_network()
    assert set(exported.latents) == set(HIDDEN)
    for back in (
        pgd.load(tmp_path / "m.json"),
        pickle.loads(pickle.dumps(model)),
        pgd.MarkovClassifier.from_pgmpy(exported, "y"),
    ):
        assert back.hidden.keys() == model.hidden.keys()
        assert_allclose(back.predict_proba(ROW), model.predict_proba(ROW))


@pytest.mark.parametrize(
    "call", [lambda model: model.discrimination, pgd.analyze, lambda model: pgd.sufficient_reason(model, ROW)]
)
def test_what_needs_f_is_refused_with_advice_that_works(call):
    model, whole = models()
    with pytest.raises(pgd.TooLargeError, match="among its predictors="):
        call(model)
    assert call(whole) is not None
