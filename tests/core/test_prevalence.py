"""``with_prevalence``, against Bayes' rule on the joint table."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import pgm_discrim as pgd
from tests.oracle import Joint
from tests.random_cases import bayesian, cpd, network, random_bayesian, random_mixture, random_rows, rngs, votes


def with_shares(joint, shares):
    axis = list(joint.state_names).index("y")
    p = np.moveaxis(joint.p, axis, -1)
    return Joint(joint.state_names, np.moveaxis(p * shares / p.reshape(-1, len(shares)).sum(axis=0), -1, axis))


def lung():
    return pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung")


@pytest.mark.filterwarnings("ignore:The network gains")
@given(rngs)
def test_the_shifted_posterior_is_bayes_rule(rng):
    if rng.random() < 0.3:
        model, joint = random_mixture(rng, zeros=0.1)
    else:
        net, states = random_bayesian(rng, zeros=0.2)
        model = pgd.MarkovClassifier.from_pgmpy(net, "y")
        joint = Joint.of_factors(net.cpds, states)
    old = joint.marginal(["y"])
    if not old.all():
        return
    shares = rng.dirichlet(np.ones(len(old)))
    shifted = model.with_prevalence(dict(zip(model.classes, shares, strict=True)))
    rows = model.sample(12, rng).drop(columns="y")
    rows = rows.mask(rng.random(rows.shape) < 0.4)
    expected = with_shares(joint, shares).posteriors("y", rows)
    assert_allclose(shifted.predict_proba(rows), expected, atol=1e-10)
    assert_allclose(shifted.predict_proba({}), [shares], atol=1e-12)
    assert_allclose(model.predict_proba({}), [old], atol=1e-12)
    exported = pgd.MarkovClassifier.from_pgmpy(shifted.to_bayesian_network(), "y")
    assert_allclose(exported.predict_proba(rows), expected, atol=1e-9)


@settings(max_examples=10)
@given(rngs)
def test_a_share_of_zero_rules_the_class_out(rng):
    net, states = random_bayesian(rng)
    shares = np.append(0.0, rng.dirichlet(np.ones(len(states["y"]) - 1)))
    shifted = pgd.MarkovClassifier.from_pgmpy(net, "y").with_prevalence(dict(zip("bc", shares[1:], strict=False)))
    rows = random_rows(rng, states, 8, 0.4).drop(columns="y")
    expected = with_shares(Joint.of_factors(net.cpds, states), shares).posteriors("y", rows)
    assert_allclose(shifted.predict_proba(rows), expected, atol=1e-10)


@pytest.mark.parametrize("labelled", [0.0, 0.3, 1.0])
def test_estimated_shares_are_the_most_likely(labelled):
    rng = np.random.default_rng(0)
    model = lung()
    rows = model.with_prevalence({"yes": 0.3, "no": 0.7}).sample(1000, 0)[["smoke", "xray", "dysp", "lung"]]
    rows = rows.mask(rng.random(rows.shape) < [0.2, 0.2, 0.2, 1 - labelled])
    ratios = model.predict_proba(rows).to_numpy() / [0.055, 0.945]
    ratios *= np.column_stack([rows["lung"] != "no", rows["lung"] != "yes"])
    best = minimize_scalar(lambda s: -np.log(ratios @ [s, 1 - s]).sum(), bounds=(0, 1), options={"xatol": 1e-9}).x
    estimate = model.with_prevalence(data=rows).predict_proba({})["yes"][0]
    assert estimate == pytest.approx(best, abs=1e-6)
    assert estimate == pytest.approx(0.3, abs=0.04)


def test_the_result_saves_pickles_and_answers_case_questions(tmp_path):
    shifted = lung().with_prevalence(pd.Series({"yes": 0.3, "no": 0.7}))
    row = {"smoke": "yes", "xray": "yes"}
    pgd.save(shifted, tmp_path / "shifted.json")
    pgd.write_network(shifted, tmp_path / "shifted.xdsl")
    written = pgd.MarkovClassifier.from_pgmpy(pgd.read_network(tmp_path / "shifted.xdsl"), "lung")
    for other in (pgd.load(tmp_path / "shifted.json"), pickle.loads(pickle.dumps(shifted)), written):
        assert_allclose(other.predict_proba(row), shifted.predict_proba(row))
        assert_allclose(*(pgd.value_of_information(model, row)["dysp"] for model in (other, shifted)))
    assert "30.0% before any finding" in " ".join(str(pgd.case_report(shifted, row)).split())


def test_a_fitted_estimator_is_shifted_too():
    X, y = votes()
    fitted = pgd.FixedDiscriminationClassifier(structure="naive", random_state=0).fit(X, y)
    odds = fitted.predict_proba(X) * [0.1, 0.9] / fitted.model_.predict_proba({}).to_numpy()
    shifted = fitted.with_prevalence({"democrat": 0.1, "republican": 0.9})
    assert_allclose(shifted.predict_proba(X), odds / odds.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either prevalence"),
        ({"prevalence": {"yes": 1}, "data": {"lung": "yes"}}, "either prevalence"),
        ({"prevalence": {"yes": 0.3}}, "sum to 0.3, not to 1"),
        ({"prevalence": {"yes": 30, "no": 70}}, "share of 'yes'"),
        ({"prevalence": {"yes": 1.2, "no": -0.2}}, "share of 'yes'"),
        ({"prevalence": {"ill": 0.3, "no": 0.7}}, "'ill'"),
        ({"prevalence": 0.3}, "class: share"),
        ({"prevalence": pd.DataFrame({"lung": ["yes"]})}, "data="),
        ({"data": {"asia": ["yes", "no"]}}, "No row .* bears on the class"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises((pgd.InputError, pgd.InputTypeError), match=words):
        lung().with_prevalence(**options)


def test_a_class_that_the_model_rules_out_can_get_no_share():
    states = {"y": ["a", "b", "c"], "x": [0, 1]}
    net = bayesian([cpd(states, "y", "", [0.5, 0.5, 0]), cpd(states, "x", "y", [[0.1, 0.5, 0.9], [0.9, 0.5, 0.1]])])
    model = pgd.MarkovClassifier.from_pgmpy(net, "y")
    for options in ({"prevalence": {"a": 0.5, "c": 0.5}}, {"data": {"y": ["a", "b", "c"]}}):
        with pytest.raises(pgd.InputError, match="rules out the class 'c'"):
            model.with_prevalence(**options)
    assert_allclose(model.with_prevalence({"a": 0.2, "b": 0.8}).predict_proba({}), [[0.2, 0.8, 0]])
    # Two rows cannot show that b never occurs: it keeps its half of a third row.
    assert_allclose(model.with_prevalence(data={"y": ["a", "a"]}).predict_proba({}), [[2.5 / 3, 0.5 / 3, 0]])
