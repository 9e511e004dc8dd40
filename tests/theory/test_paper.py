"""Sections 2 to 4 of *Markov Property in Generative Classifiers*, in the paper's order."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from tests import oracle
from tests.random_cases import (
    bayesian,
    binary,
    cpd,
    random_function,
    random_rows,
    random_states,
    random_terms,
    rngs,
    table_1,
)

CYCLE = [(1, 2), (2, 3), (3, 4), (4, 1)]


def same(a, b):
    assert_allclose(a.to_array(), b.to_array() if hasattr(b, "to_array") else b, atol=1e-11)


def is_zero(f):
    return np.abs(f.to_array()).max() < 1e-10


def subset(rng, f):
    return [name for name in f.variables if rng.random() < 0.5]


def center(rng, f):
    return {name: states[rng.integers(len(states))] for name, states in f.state_names.items()}


def on_cycle(rng):
    return pgd.DiscriminationFunction(binary([1, 2, 3, 4]), {edge: rng.normal(size=(2, 2)) for edge in CYCLE})


@given(rngs)
def test_definitions_1_and_2_the_decision_is_the_sign_of_the_log_odds(rng):
    model = pgd.MarkovClassifier(f := random_function(rng, 2), random_terms(rng, f.state_names))
    p, rows = oracle.Joint.of_model(model).p, oracle.space(f.state_names)
    assert_allclose(np.log(p[..., 1] / p[..., 0]).ravel(), f(rows), atol=1e-10)
    assert f.predict(rows).tolist() == model.predict(rows).tolist() == [f.classes[k] for k in p.argmax(-1).ravel()]


@given(rngs)
def test_definition_3_first_differences_with_any_centre(rng):
    f = random_function(rng)
    a, at = subset(rng, f), center(rng, f)
    codes = [states.index(at[name]) for name, states in f.state_names.items()]
    same(f.difference(a, at), oracle.difference(f.to_array(), [f.variables.index(name) for name in a], codes))


def test_example_1_and_table_1():
    second = table_1().difference(2, {2: 1}).difference(1, {1: 0})
    assert second.to_array().tolist() == [[0, 0, 0], [0, -16, -10]]


@given(rngs)
def test_lemma_1_the_centre_does_not_matter(rng):
    f = random_function(rng, 2)
    a, b, zero, one = subset(rng, f), subset(rng, f), center(rng, f), center(rng, f)
    moved = oracle.space(f.state_names).assign(**{name: zero[name] for name in a})
    assert_allclose(
        (f.difference(a, one) - f.difference(a, zero)).to_array().ravel(), f.difference(a, one)(moved), atol=1e-11
    )
    assert is_zero(f.difference(a, zero)) == is_zero(f.difference(a, one))
    assert is_zero(f.difference(a, zero).difference(b, zero)) == is_zero(f.difference(a, one).difference(b, one))


@given(rngs)
def test_lemma_2_with_its_misprint_corrected(rng):
    f = random_function(rng, 2)
    g, a = random_function(rng, 2, f.state_names), subset(rng, f)
    axes = tuple(map(f.variables.index, a))
    assert is_zero(f.difference(a)) == (np.ptp(f.to_array(), axis=axes).max() < 1e-10)
    assert np.ptp((f - f.difference(a)).to_array(), axis=axes).max() < 1e-10
    same((2 * f - 3 * g).difference(a), 2 * f.difference(a) - 3 * g.difference(a))


@given(rngs)
def test_lemma_3_second_differences(rng):
    f = random_function(rng, 2)
    a, b = subset(rng, f), subset(rng, f)
    second = f.difference(a).difference(b)
    same(second, f.difference(a) + f.difference(b) - f.difference({*a, *b}))
    same(f.difference(a).difference(a), f.difference(a))
    basis = oracle.design(f.state_names, [rest for s in (a, b) if (rest := [v for v in f.variables if v not in s])])
    values = f.to_array().ravel()
    assert is_zero(second) == np.allclose(basis @ np.linalg.lstsq(basis, values)[0], values, atol=1e-8)


@given(rngs)
def test_lemma_4_a_difference_free_of_its_variables_is_zero(rng):
    f = random_function(rng, 2)
    a = subset(rng, f)
    first = f.difference(a)
    assert is_zero(first) == (np.ptp(first.to_array(), axis=tuple(map(f.variables.index, a))).max() < 1e-10)


@given(rngs)
def test_remark_1_and_lemma_5_against_the_toric_equation(rng):
    f = random_function(rng, 2, random_states(rng, 4, fewest=2), largest=2)
    a, b = ["x0"], ["x1", "x2"]

    def toric(model):
        p = oracle.Joint.of_model(model).p
        return np.allclose(p * p[:1, :1, :1], p[:1] * p[:, :1, :1], rtol=1e-9, atol=0)

    assert pgd.check_independence(f, a, b).holds == toric(pgd.MarkovClassifier(f))
    model = pgd.MarkovClassifier(f, random_terms(rng, f.state_names, count=2))
    assert pgd.check_independence(model, a, b).holds == toric(model)


def test_lemma_5_constant_with_its_misprint_corrected():
    row = pd.DataFrame({1: [0], 2: [1], "C": [1]})
    k = pgd.MarkovClassifier(table_1()).log_probability(row).iloc[0] - (-1 / 2)
    assert np.exp(-k) == pytest.approx(62.98, abs=0.005)


def test_definition_4_is_about_the_model_and_not_its_function():
    f = on_cycle(np.random.default_rng(0))
    crossed = pgd.MarkovClassifier(f, {(1, 3): [[0, 0], [0, 2.0]]})
    assert pgd.check_markov(pgd.MarkovClassifier(f), CYCLE).subject == "model"
    assert pgd.check_markov(pgd.MarkovClassifier(f), CYCLE)
    assert pgd.check_markov(crossed.discrimination, CYCLE).subject == "function"
    assert pgd.check_markov(crossed.discrimination, CYCLE)
    (violation,) = pgd.check_markov(crossed, CYCLE).violations
    assert (violation.variables, violation.value) == ((1, 3), pytest.approx(2))


@given(rngs)
def test_theorem_1_and_definition_5_three_statements_agree(rng):
    f = random_function(rng, 2)
    graph = nx.empty_graph(f.variables)
    graph.add_edges_from(pair for pair in combinations(f.variables, 2) if rng.random() < 0.7)
    basis, values = oracle.design(f.state_names, nx.find_cliques(graph)), f.to_array().ravel()
    is_sum = np.allclose(basis @ np.linalg.lstsq(basis, values)[0], values, atol=1e-8)
    assert pgd.check_markov(f, graph).holds == pgd.check_markov(pgd.MarkovClassifier(f), graph).holds == is_sum
    if is_sum:
        same(split := pgd.factorize(f, graph), f)
        assert set(map(frozenset, split.terms)) == set(map(frozenset, nx.find_cliques(graph)))
    else:
        with pytest.raises(pgd.NotMarkovError) as caught:
            pgd.factorize(f, graph)
        assert not graph.has_edge(*caught.value.variables)


@given(rngs)
def test_theorem_1_mobius_formula(rng):
    f = random_function(rng, 2, random_states(rng, 3))
    at, array = center(rng, f), f.to_array()
    codes = [states.index(at[name]) for name, states in f.state_names.items()]
    terms = pgd.mobius_terms(f, at)
    for inside in product((False, True), repeat=3):
        expected = np.zeros_like(array)
        for kept in product(*((False, True) if i else (False,) for i in inside)):
            v = array[tuple(slice(None) if k else slice(c, c + 1) for k, c in zip(kept, codes, strict=True))]
            expected += (-1) ** (sum(inside) - sum(kept)) * v
        scope = tuple(name for name, i in zip(f.variables, inside, strict=True) if i)
        assert (scope in terms) == (not scope or np.abs(expected).max() > 1e-9)
        assert_allclose(
            oracle.dense(f.state_names, {scope: terms[scope]} if scope in terms else {}), expected, atol=1e-10
        )


@given(rngs)
def test_equation_5(rng):
    f = random_function(rng)
    g = random_terms(rng, f.state_names)
    expected = oracle.Joint.of_equation_5(f, g)
    logs = pgd.MarkovClassifier(f, g).log_probability(oracle.space(expected.state_names))
    assert_allclose(logs, np.log(expected.p).ravel(), atol=1e-10)


@given(rngs)
def test_definition_6_and_corollary_1_xors_need_a_clique(rng):
    f = on_cycle(rng)
    for size in (2, 3):
        for scope in combinations(f.variables, size):
            exists = oracle.has_xor(f.to_array(), [name - 1 for name in scope])
            assert (pgd.find_xor(f, scope) is not None) == exists
            assert not exists or scope in CYCLE or scope[::-1] in CYCLE


def test_corollary_1_has_no_converse():
    rows = oracle.space(binary([1, 2, 3, 4]))
    labels = np.where((rows[1] & rows[2]) | (rows[3] & rows[4]), 1, -1)
    assert not any(oracle.has_xor(labels.reshape(2, 2, 2, 2), pair) for pair in combinations(range(4), 2))
    assert not pgd.represent(rows, labels, [])


def test_corollary_2_and_example_2():
    assert [pgd.dimension(CYCLE[:n], 2) for n in (2, 3, 4)] == [6, 8, 9]
    assert pgd.decision_bound(CYCLE, 2) == 45638
    assert pgd.count_decisions(CYCLE, 2) == 22730


def test_section_3_5_a_ban_with_a_v_structure():
    rng, states = np.random.default_rng(0), binary("abcy")
    families = {"y": "", "a": "y", "b": "y", "c": "aby"}
    ban = bayesian([cpd(states, v, p, rng.dirichlet([1, 1], 2 ** len(p)).T) for v, p in families.items()])
    f, graph = pgd.from_pgmpy(ban, "y"), pgd.moral_graph(ban, "y")
    assert set(f.terms) == {("a",), ("b",), ("a", "b", "c")}
    assert nx.get_edge_attributes(graph, "moral") == {("a", "b"): True, ("a", "c"): False, ("b", "c"): False}
    assert pgd.check_markov(f, graph)
    assert pgd.check_markov(f, [("a", "c"), ("b", "c")]).violations[0].variables == ("a", "b")


@pytest.mark.parametrize("method", ["ipf", "auto"])
def test_definition_7_and_equation_9_the_maximum_may_lie_on_the_boundary(method):
    rng = np.random.default_rng(1)
    f, rows = on_cycle(rng), random_rows(rng, binary([1, 2, 3, 4]), 200)
    rows = rows[(rows[1] == 0) | (rows[2] == 0)]
    model = pgd.fit_fixed_discrimination(f, rows, CYCLE, method=method)
    assert model.marginal([1, 2]).values[1, 1] == 0
    for a, b in CYCLE:
        assert_allclose(model.marginal([a, b]).values, pd.crosstab(rows[a], rows[b], normalize=True), atol=1e-8)
    everything = oracle.space(f.state_names)
    assert_allclose(model.predict_proba(everything)[1], 1 / (1 + np.exp(-f(everything))), atol=1e-12)


@pytest.mark.parametrize("sweeps", [1, 2])
def test_section_4_1_and_equation_10_ipf_is_t_a_clique_by_clique(sweeps):
    rng = np.random.default_rng(2)
    f, rows = on_cycle(rng), random_rows(rng, binary([1, 2, 3, 4]), 200)
    expected = oracle.Joint.of_equation_5(f, {})
    for a, b in sorted(map(sorted, CYCLE)) * sweeps:
        ratio = pd.crosstab(rows[a], rows[b], normalize=True).to_numpy() / expected.marginal([a, b])
        expected.p = expected.p * oracle.dense(f.state_names, {(a, b): ratio})[..., None]
    with pytest.warns(pgd.ConvergenceWarning, match="did not converge"):
        model = pgd.fit_fixed_discrimination(f, rows, CYCLE, method="ipf", max_iter=sweeps)
    assert (model.report.converged, model.report.n_iter) == (False, sweeps)
    assert_allclose(p := oracle.Joint.of_model(model).p, expected.p, atol=1e-13)
    assert_allclose(np.log(p[..., 1] / p[..., 0]), f.to_array(), atol=1e-11)


def test_section_4_2_a_logistic_regression_made_generative():
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    votes = pgd.load_votes()
    X, y = votes.dropna().drop(columns="Class"), votes.dropna()["Class"]
    regression = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, y)
    model = pgd.fit_fixed_discrimination(pgd.from_sklearn(regression, target="Class"), votes)
    assert_allclose(model.predict_proba(X), regression.predict_proba(X), atol=1e-12)
    assert (model.predict(votes) == votes["Class"]).mean() > 0.95
