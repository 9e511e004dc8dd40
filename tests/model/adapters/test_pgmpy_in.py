import subprocess
import sys
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from pgmpy import models
from pgmpy.inference import VariableElimination

import pgm_discrim as pgd
from tests import oracle
from tests.random_cases import (
    bayesian,
    binary,
    cpd,
    factor,
    markov,
    network,
    random_bayesian,
    random_rows,
    random_states,
    random_terms,
    rngs,
)

from_pgmpy = pgd.MarkovClassifier.from_pgmpy


@given(rngs)
def test_any_dag_with_latent_nodes(rng):
    model, states = random_bayesian(rng)
    model.latents = {name for name in states if name not in ("x0", "y") and rng.random() < 0.4}
    joint = oracle.Joint.of_factors(model.cpds, states)
    f = pgd.from_pgmpy(model, "y")
    assert set(f.variables) == set(states) - model.latents - {"y"}
    p = joint.marginal([*f.variables, "y"])
    odds = np.log(p / p[..., :1])
    assert_allclose(f.to_array(), odds[..., 1] if len(f.classes) == 2 else odds, atol=1e-10)
    whole = from_pgmpy(model, "y")
    assert_allclose(oracle.Joint.of_model(whole).p, p, atol=1e-12)
    assert pgd.check_markov(whole, pgd.moral_graph(model, "y"))
    rows = random_rows(rng, f.state_names, 10, missing=0.4)
    assert_allclose(whole.predict_proba(rows), joint.posteriors("y", rows), atol=1e-12)


@given(rngs)
def test_markov_networks_and_factor_graphs_with_chosen_predictors(rng):
    states = random_states(rng) | {"y": ["a", "b"]}
    terms = random_terms(rng, states) | {(name,): rng.normal(size=len(labels)) for name, labels in states.items()}
    factors = [
        factor({name: rng.permutation(labels).tolist() for name, labels in states.items()}, scope, np.exp(values))
        for scope, values in terms.items()
    ]
    graph = models.FactorGraph()
    graph.add_nodes_from(states)
    graph.add_edges_from([(name, phi) for phi in factors for name in phi.variables])
    graph.add_factors(*factors)
    joint = oracle.Joint.of_factors(factors, states)
    rows = random_rows(rng, states, 8, missing=0.3)[["x1", "x0"]]
    for model in (markov(factors), graph):
        whole = from_pgmpy(model, "y", predictors=["x1", "x0"], positive="b")
        assert whole.discrimination.variables == ("x1", "x0")
        assert_allclose(whole.predict_proba(rows), joint.posteriors("y", rows), atol=1e-12)


def test_a_junction_tree_gives_its_network_s_answers():
    model = network("asia")
    rows = from_pgmpy(model, "bronc").sample(50, 0).drop(columns=["lung", "smoke"])
    tree = model.to_junction_tree()
    assert_allclose(from_pgmpy(tree, "bronc").predict_proba(rows), from_pgmpy(model, "bronc").predict_proba(rows))
    assert pgd.check_markov(pgd.from_pgmpy(tree, "bronc", smoothing=1e-3), pgd.moral_graph(tree, "bronc"))


@pytest.mark.parametrize("name", ["asia", "alarm", "hepar2"])
def test_real_networks_with_every_node_as_the_class(name):
    model = network(name)
    rng = np.random.default_rng(0)
    rows = from_pgmpy(model, next(iter(model))).sample(100, 0)
    codes = {name: np.array([[model.states[name].index(state)] for state in rows[name]]) for name in rows}
    gappy = rows.mask(rng.random(rows.shape) < 0.3)
    elimination = VariableElimination(model)
    for r, target in enumerate(model):
        weights = np.ones((len(rows), len(model.states[target])))
        for table in model.cpds:
            index = [np.arange(weights.shape[1]) if name == target else codes[name] for name in table.variables]
            weights *= table.values[tuple(index)]
        ours = from_pgmpy(model, target)
        assert_allclose(ours.predict_proba(rows), weights / weights.sum(axis=1, keepdims=True), atol=1e-9, rtol=0)
        evidence = gappy.iloc[r].drop(target).dropna().to_dict()
        expected = elimination.query([target], evidence, show_progress=False).values
        assert_allclose(ours.predict_proba(gappy).iloc[r], expected, atol=1e-6, rtol=0)


def test_the_same_factor_twice_counts_twice():
    twice = [factor(binary("ya"), "ya", [[3, 1], [1, 3]]) for _ in range(2)]
    assert from_pgmpy(markov(twice), "y").predict_proba(pd.DataFrame({"a": [1]}))[1].item() == pytest.approx(0.9)


def test_states_are_aligned_by_name():
    first = factor({"y": ["n", "p"], "a": [0, 1]}, "ya", [[9, 1], [1, 9]])
    second = factor({"y": ["p", "n"], "b": [0, 1]}, "yb", [[1, 9], [9, 1]])
    result = from_pgmpy(markov([first, second]), "y").predict_proba(pd.DataFrame({"a": [1], "b": [1]}))
    assert result["p"].item() == pytest.approx(81 / 82)


def test_naive_bayes_is_read_and_long_products_do_not_underflow():
    states = binary(["y", *range(204)])
    chances = [(0.02, 0.01)] * 100 + [(0.01, 0.02)] * 100 + [(0.01, 0.01)] + [(0.01, 0.02)] * 3
    model = models.NaiveBayes(list(range(204)), "y")
    model.add_cpds(
        cpd(states, "y", [], [0.5, 0.5]), *(cpd(states, i, "y", [1 - np.array(p), p]) for i, p in enumerate(chances))
    )
    rows = pd.DataFrame(np.ones((2, 204)))
    rows.loc[1, 200] = np.nan
    assert_allclose(from_pgmpy(model, "y").predict_proba(rows)[1], 8 / 9)


def test_zeros_give_infinities_then_nan_with_one_warning():
    asia = network("asia")
    f = pgd.from_pgmpy(asia, "lung", positive="yes")
    rows = pd.DataFrame({"smoke": "no", "tub": ["no", "no", "yes", "yes"], "either": ["yes", "no", "no", "no"]})
    assert f(rows[:2]).tolist() == [np.inf, -np.inf]
    for predict in (f.predict, from_pgmpy(asia, "lung").predict):
        with pytest.warns(pgd.ImpossibleRowsWarning, match=r"2 rows.*smoothing=.*equivalent_sample_size=") as caught:
            assert list(predict(rows)) == ["yes", "no", None, None]
        assert len(caught) == 1
    for refuse in (
        f.interaction_graph,
        lambda: f.difference("tub"),
        lambda: pgd.factorize(f),
        lambda: pgd.mobius_terms(f),
        lambda: pgd.check_markov(f, []),
        lambda: pgd.fit_fixed_discrimination(f, rows),
        lambda: pgd.MarkovClassifier(f),
    ):
        with pytest.raises(
            pgd.NonPositiveError, match=r"the CPD of 'either' is zero at tub='yes', either='no'.*smoothing="
        ):
            refuse()


def test_a_ruled_out_reference_class_does_not_lose_the_others():
    states = {"y": list("abc"), "x": [0, 1]}
    model = bayesian([cpd(states, "y", [], [0.2, 0.2, 0.6]), cpd(states, "x", "y", [[1, 0.5, 0.5], [0, 0.5, 0.5]])])
    f = pgd.from_pgmpy(model, "y")
    row = pd.DataFrame({"x": [1]})
    assert f(row).tolist() == [[0, np.inf, np.inf]]
    assert f.predict(row).tolist() == ["c"]
    assert f.contrast("c", "b")(row) == pytest.approx(np.log(3))
    with pytest.raises(pgd.InputError, match="both positive= and negative="):
        pgd.from_pgmpy(model, "y", positive="c")


def test_smoothing_mixes_in_the_mean_of_a_column_or_of_a_factor():
    states = binary("yx")
    model = bayesian([cpd(states, "y", [], [0.5, 0.5]), cpd(states, "x", "y", [[1, 0.5], [0, 0.5]])])
    assert_allclose(pgd.from_pgmpy(model, "y", smoothing=0.2).to_array(), np.log([0.5 / 0.9, 0.5 / 0.1]))
    field = markov([factor(states, "yx", [[0, 2], [4, 10]])])
    assert_allclose(pgd.from_pgmpy(field, "y", smoothing=0.5).to_array(), np.log([4 / 2, 7 / 3]))


def test_odd_names_one_state_variables_and_isolated_nodes():
    states = {("t", 1): [(0, 0), (0, 1)], 7: ["only"], "C": [True, False], 0: [1.5, 2.5], "alone": [0, 1]}
    tables = [
        cpd(states, "C", [], [0.3, 0.7]),
        cpd(states, 7, ["C"], [[1, 1]]),
        cpd(states, 0, ["C", 7], [[0.1, 0.6], [0.9, 0.4]]),
        cpd(states, ("t", 1), [0], [[0.2, 0.7], [0.8, 0.3]]),
        cpd(states, "alone", [], [0.5, 0.5]),
    ]
    rows = oracle.space(states)
    joint = oracle.Joint.of_factors(tables, states)
    for target in (0, ("t", 1), "alone"):
        model = from_pgmpy(bayesian(tables), target)
        assert_allclose(model.predict_proba(rows), joint.posteriors(target, rows))
        assert model.predict(model.sample(5, 0)).isin(states[target]).all()
        assert_allclose(oracle.Joint.of_factors(model.to_bayesian_network().cpds, states).p, joint.p)
    with pytest.raises(pgd.InputError, match="one state"):
        pgd.from_pgmpy(bayesian(tables), 7)


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_bad_potentials_name_their_table(value):
    with pytest.raises(pgd.InputError, match="the factor over 'y', 'a' holds"):
        pgd.from_pgmpy(markov([factor(binary("ya"), "ya", [[1, 1], [1, value]])]), "y")


def test_bad_models_are_named():
    unnamed = factor({"y": [0, 1], "a": ["n", "p"]}, "ya", np.ones((2, 2))), factor(binary("a"), "a", [1, 1])
    for model, target, message in (
        (models.DiscreteBayesianNetwork([("y", "a")]), "y", "'y' has no CPD"),
        (models.LinearGaussianBayesianNetwork([("y", "a")]), "y", "LinearGaussianBayesianNetwork"),
        (network("asia"), "lungs", "Did you mean 'lung'"),
        (markov(unnamed), "y", "same state_names"),
        (bayesian([cpd(binary("y"), "y", [], [0.5, 0.9])]), "y", "summing to 1"),
    ):
        with pytest.raises(pgd.PgmDiscrimError, match=message):
            pgd.from_pgmpy(model, target)


def test_summing_out_joins_neighbours_or_is_refused():
    states = binary(["y", "h", *range(40)])
    children = range(40)
    tables = [cpd(states, "y", [], [0.5, 0.5]), cpd(states, "h", "y", [[0.9, 0.2], [0.1, 0.8]])]
    model = bayesian(tables + [cpd(states, i, "h", [[0.9, 0.2], [0.1, 0.8]]) for i in children], latents=["h"])
    graph = pgd.moral_graph(model, "y", predictors=[0, 1])
    assert list(graph.edges(data=True)) == [(0, 1, {"moral": False, "summed_out": True})]
    assert nx.utils.edges_equal(pgd.from_pgmpy(model, "y", predictors=[0, 1]).interaction_graph().edges, graph.edges)
    with pytest.raises(pgd.TooLargeError, match="predictors="):
        pgd.from_pgmpy(model, "y")


def test_single_precision_widens_the_tolerance():
    rng = np.random.default_rng(0)
    phi = factor(binary("yab"), "yab", rng.random((2, 2, 1)) * rng.random((2, 1, 2)))
    phi.values = phi.values.astype(np.float32)
    f = pgd.from_pgmpy(markov([phi]), "y")
    assert f.terms["a", "b"].dtype == np.float64
    assert pgd.check_markov(f, [])
    assert not pgd.check_markov(f, [], tol=1e-9)


def test_the_torch_backend():
    pytest.importorskip("torch")
    from pgmpy import config

    rng = np.random.default_rng(0)
    values = rng.random((2, 2, 1)) * rng.random((2, 1, 2))
    config.set_backend("torch", device="cpu")
    try:
        f = pgd.from_pgmpy(markov([factor(binary("yab"), "yab", values)]), "y")
    finally:
        config.set_backend("numpy")
    assert_allclose(f.to_array(), np.log(values[1] / values[0]), atol=1e-6)
    assert pgd.check_markov(f, [])


def test_no_result_depends_on_the_hash_seed_and_nothing_is_deprecated(monkeypatch):
    script = (
        "import pgm_discrim as pgd; n = pgd.example_network('child'); "
        "m = pgd.MarkovClassifier.from_pgmpy(n, 'Disease', predictors={'Age', 'CO2', 'Sick', 'LVHreport', 'RUQO2'}); "
        "print(m.discrimination.terms, m.sample(9, 0), [f.values.tolist() for f in m.to_factors()], m.graph.edges)"
    )
    outputs = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        outputs.add(subprocess.check_output([sys.executable, "-c", script]))
    assert len(outputs) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert from_pgmpy(network("asia"), "lung").to_markov_network().check_model()
