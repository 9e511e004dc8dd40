"""``simplify`` and ``compare``, against whole tables."""

from itertools import combinations
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy.linalg import orth
from scipy.optimize import minimize
from scipy.special import log_softmax, rel_entr, softmax

import pgm_discrim as pgd
from pgm_discrim.audit.compare import decision_proof
from pgm_discrim.audit.structure import graph_growth
from pgm_discrim.support.budget import UNLIMITED
from tests import oracle
from tests.random_cases import (
    binary,
    network,
    random_bayesian,
    random_function,
    random_rows,
    random_states,
    ring,
    rngs,
    votes,
)

pytestmark = pytest.mark.filterwarnings("ignore::pgm_discrim.ImpossibleRowsWarning")


def scores_of(f):
    """Shaped (rows, classes), for a finite f."""
    odds = f.to_array().reshape(len(oracle.space(f.state_names)), -1)
    return np.column_stack([np.zeros(len(odds)), odds]) if len(f.classes) == 2 else odds


def joint_of(model):
    return oracle.Joint.of_model(model).p.reshape(-1, len(model.classes))


def divergence(p, scores):
    return rel_entr(p, p.sum(axis=1, keepdims=True) * softmax(scores, axis=1)).sum()


def least_divergence(p, states, edges):
    """By a general optimiser, on the whole table."""
    graph = nx.empty_graph(states)
    graph.add_edges_from(edges)
    basis = orth(oracle.design(states, list(nx.find_cliques(graph))))

    def loss(x):
        logs = log_softmax(basis @ x.reshape(-1, p.shape[1]), axis=1)
        return -(p * logs).sum(), (basis.T @ (p.sum(axis=1, keepdims=True) * np.exp(logs) - p)).ravel()

    best = minimize(loss, np.zeros(basis.shape[1] * p.shape[1]), jac=True, method="BFGS", options={"gtol": 1e-9}).x
    return divergence(p, basis @ best.reshape(-1, p.shape[1]))


def random_model(rng):
    if rng.random() < 0.5:
        net, states = random_bayesian(rng, zeros=rng.choice([0, 0.3]))
        return pgd.MarkovClassifier.from_pgmpy(net, "y", predictors=list(states)[:-1])
    f = random_function(rng, states=random_states(rng, 4, fewest=2), count=4)
    return pgd.MarkovClassifier(f, {("x0", "x3"): rng.normal(size=[len(f.state_names[v]) for v in ("x0", "x3")])})


@settings(max_examples=30)
@given(rngs)
def test_simplify_reaches_the_optimum_on_a_graph(rng):
    model = random_model(rng)
    f, p = model.discrimination, joint_of(model)
    edges = [pair for pair in combinations(f.variables, 2) if rng.random() < 0.4]
    simple = pgd.simplify(model, edges)
    if simple is f:
        assert least_divergence(p, f.state_names, edges) < 1e-5
    else:
        assert pgd.check_markov(simple, edges)
        assert divergence(p, scores_of(simple)) <= 1.001 * least_divergence(p, f.state_names, edges) + 1e-6
    assert pgd.simplify(model, model.graph) is f
    assert pgd.simplify(model, max_edges=len(model.graph.edges)) is f


@pytest.mark.parametrize("greedy", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_simplify_finds_the_best_graph_with_so_many_edges(seed, greedy):
    rng = np.random.default_rng(seed)
    f = random_function(rng, 2, binary("abcd"), count=7, largest=2 + seed % 2)
    model = pgd.MarkovClassifier(f, {("a", "c"): rng.normal(size=(2, 2))})
    p, pairs = joint_of(model), list(combinations("abcd", 2))
    for n in (1, 2):
        with mock.patch.object(graph_growth, "_MOST_GRAPHS", 0 if greedy else 500):
            simple = pgd.simplify(model, max_edges=n)
        assert len(simple.interaction_graph().edges) <= n
        best = min(least_divergence(p, f.state_names, edges) for edges in combinations(pairs, n))
        assert divergence(p, scores_of(simple)) <= 1.02 * best + 1e-7


def test_an_xor_of_three_is_found_although_no_pair_helps():
    parity = np.indices([2] * 3).sum(axis=0) % 2 * 4.0 - 2
    f = pgd.DiscriminationFunction(binary(range(8)), {(0, 1, 2): parity, (3, 4): [[0, 0], [0, 0.3]]})
    assert set(pgd.simplify(pgd.MarkovClassifier(f), max_edges=3).interaction_graph().edges) == {(0, 1), (0, 2), (1, 2)}


def test_a_search_that_runs_out_of_time_says_so_and_still_fits():
    model = pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung", smoothing=0.01)
    with pytest.warns(pgd.PgmDiscrimWarning, match="0 of at most 0 edges chosen"):
        cut_short = pgd.simplify(model, max_edges=0, time_limit=0)
    assert pgd.compare(model, cut_short).divergence == pytest.approx(pgd.compare(model, pgd.simplify(model)).divergence)


def test_simplify_on_data():
    rng = np.random.default_rng(0)
    f = random_function(rng, 3, random_states(rng, 4, fewest=2), count=5)
    rows, grid = random_rows(rng, f.state_names, 300), oracle.space(f.state_names)
    counts = np.array([(rows == row).all(axis=1).sum() for _, row in grid.iterrows()])
    p = counts[:, None] / 300 * softmax(scores_of(f), axis=1)
    assert divergence(p, scores_of(pgd.simplify(f, data=rows))) == pytest.approx(
        least_divergence(p, f.state_names, []), rel=1e-3
    )
    gappy = rows.mask(rng.random(rows.shape) < 0.2)
    assert pgd.simplify(pgd.MarkovClassifier(f), data=gappy).terms.keys() == {(name,) for name in f.variables}
    for options, message in [
        ({}, "data="),
        ({"data": gappy}, "complete rows"),
        ({"data": rows, "max_edges": -1}, "at least 0"),
    ]:
        with pytest.raises(pgd.InputError, match=message):
            pgd.simplify(f, **options)


def test_an_f_too_dense_to_fit_points_to_simplify_which_makes_it_fit():
    rng = np.random.default_rng(0)
    terms = {pair: 0.2 * rng.normal(size=(2, 2)) for pair in combinations(range(30), 2)}
    f, rows = pgd.DiscriminationFunction(binary(range(30)), terms), random_rows(rng, binary(range(30)), 300)
    with pytest.raises(pgd.TooLargeError, match="simplify"):
        pgd.fit_fixed_discrimination(f, rows)
    with pytest.raises(pgd.NotMarkovError, match="simplify"):
        pgd.fit_fixed_discrimination(f, rows, [])
    simple = pgd.simplify(f, max_edges=20, data=rows)
    assert len(pgd.fit_fixed_discrimination(simple, rows).graph.edges) == 20
    assert pgd.compare(f, simple, rows).divergence < 0.7 * pgd.compare(f, pgd.simplify(f, data=rows), rows).divergence


def test_naive_bayes_keeps_most_of_hepar2_s_decisions():
    model = pgd.MarkovClassifier.from_pgmpy(network("hepar2"), "PBC")
    comparison = pgd.compare(model, pgd.simplify(model))
    assert comparison.agreement == pytest.approx(0.975, abs=0.004)
    # scikit-learn's LogisticRegression, on the posteriors of 60,000 rows, loses 0.0212 on as many new ones.
    assert comparison.divergence == pytest.approx(0.0212, abs=0.001)
    assert 0 < comparison.standard_error < 0.001
    assert comparison.same_decisions is False


def shuffled(f, rng):
    """The same function with its variables, states and classes in another order."""
    orders = {name: rng.permutation(len(f.state_names[name])) for name in rng.permutation(f.variables).tolist()}
    states = {name: [f.state_names[name][k] for k in order] for name, order in orders.items()}
    terms = {scope: values[np.ix_(*(orders[name] for name in scope))] for scope, values in f.terms.items()}
    if len(f.classes) == 2:
        return -pgd.DiscriminationFunction(states, terms, f.intercept, classes=f.classes[::-1])
    return pgd.DiscriminationFunction(states, terms, f.intercept, classes=f.classes)


@given(rngs)
def test_compare_matches_the_whole_table(rng):
    model = random_model(rng)
    f, p = model.discrimination, joint_of(model)
    other = random_function(rng, len(f.classes), f.state_names)
    comparison, rows = pgd.compare(model, shuffled(other, rng)), oracle.space(f.state_names)
    differ = p.argmax(axis=1) != scores_of(other).argmax(axis=1)
    assert comparison.agreement == pytest.approx(1 - p[differ].sum())
    assert comparison.divergence == pytest.approx(divergence(p, scores_of(other)))
    assert comparison.standard_error == 0
    table = comparison.disagreements
    assert table["share"].sum() == pytest.approx(p[differ].sum())
    assert table["share"].is_monotonic_decreasing
    if len(table) and table.shape[1] > 3:
        assert (model.predict(table) == table["decision_a"]).all()
        assert (other.predict(table) == table["decision_b"]).all()
    for entry in comparison.where:
        has = (rows[entry["variable"]] == entry["state"]).to_numpy()
        both = p[has & differ].sum()
        assert (entry["rate"], entry["share"]) == pytest.approx((both / p[has].sum(), both / p[differ].sum()))
    first_decisions = pd.Series(f.predict(rows))
    assert comparison.same_decisions is not bool(
        (first_decisions.notna() & (first_decisions != other.predict(rows))).any()
    )


@pytest.mark.parametrize("route", ["listing", "bounds and programme", "programme"])
@settings(max_examples=40)
@given(rngs)
def test_each_proof_equals_brute_force(route, rng):
    states, n = random_states(rng, 5, fewest=2), rng.choice([2, 3])
    a = random_function(rng, n, states, count=4)
    b = rng.choice([1, 2.5]) * a + rng.choice([0, 0.003, 0.3]) * random_function(rng, n, states)
    if rng.random() < 0.5:
        zeros = {("x0", "x1"): np.where(rng.random((len(states["x0"]), len(states["x1"]), n)) < 0.3, -np.inf, 0.0)}
        ruling = pgd.DiscriminationFunction(
            states, {k: v[..., 1] if n == 2 else v for k, v in zeros.items()}, classes=a.classes
        )
        a, b = (a + ruling if rng.random() < 0.8 else a), (b + ruling if rng.random() < 0.8 else b)
    rows, limits = oracle.space(states), {"_BLOCK": 2**14} if route == "listing" else {"_MOST_LISTED": 0, "_BLOCK": 1}
    first_decisions, second_decisions = pd.Series(a.predict(rows)), pd.Series(b.predict(rows))
    with mock.patch.multiple(decision_proof, **limits), pytest.MonkeyPatch.context() as patch:
        if route == "programme":
            patch.setattr(decision_proof.DecisionProof, "_bounds", lambda *_: np.ones(n))
        row = decision_proof.DecisionProof(a.coded, b.coded, UNLIMITED).witness()
    assert (row is not None) == (first_decisions.notna() & (first_decisions != second_decisions)).any()
    if row is not None:
        named = a.coded.predictors.row(row[:-1])
        assert a.predict(named)[0] not in (None, b.predict(named)[0])


def test_a_programme_on_which_the_presolve_breaks_down_is_solved_without_it():
    test_each_proof_equals_brute_force.hypothesis.inner_test("programme", np.random.default_rng(999))


def test_one_row_in_2_to_the_60_is_found_and_a_refit_with_zeros_is_proved_the_same():
    f = pgd.DiscriminationFunction(binary(range(60)), {(i,): [-1.0 - i / 100, 0] for i in range(60)})
    assert pgd.compare(f - 0.5, f + 0.5).witness == dict.fromkeys(range(60), 1)
    assert pgd.compare(f - 0.5, f - 0.25).same_decisions
    net = pgd.example_network("win95pts")
    before = pgd.MarkovClassifier.from_pgmpy(net, "PrtMem")
    net.fit(before.sample(100, seed=0), estimator=pgd.FixedDiscriminationEstimator("PrtMem"))
    comparison = pgd.compare(before, net, before.sample(50, seed=1), target="PrtMem")
    assert (comparison.same_decisions, comparison.agreement) == (True, 1)


def test_running_out_of_time_is_undecided():
    f, _ = ring(100, np.random.default_rng(0))
    comparison = pgd.compare(f, 2 * f, dict.fromkeys(range(100), 0), time_limit=0)
    assert (comparison.same_decisions, comparison.witness) == (None, None)
    assert "undecided: the search reached its limit" in str(comparison)
    assert pgd.compare(f, 2 * f, dict.fromkeys(range(100), 0)).same_decisions


def test_estimators_are_compared_on_rows_with_gaps():
    x, y = votes()
    x = x.iloc[:, 2:7].set_axis([f"m{i}" for i in range(len(x))])
    tan = pgd.FixedDiscriminationClassifier(estimator="generative", random_state=0).fit(x, y.to_numpy())
    aode = pgd.FixedDiscriminationClassifier(estimator="generative", structure="aode").fit(x.iloc[:, 1:], y.to_numpy())
    comparison, differ = pgd.compare(tan, aode, x), tan.predict(x) != aode.predict(x)
    assert comparison.agreement == pytest.approx(1 - differ.mean())
    assert comparison.divergence == pytest.approx(
        rel_entr(tan.predict_proba(x), aode.predict_proba(x)).sum(axis=1).mean()
    )
    assert set(comparison.disagreements.index) == set(x[differ].drop_duplicates().index)
    assert comparison.to_dict()["disagreements"][0]["share"] == comparison.disagreements["share"].max()
    with pytest.warns(pgd.PgmDiscrimWarning, match=f"{x.isna().any(axis=1).sum()} rows lack some of its variables"):
        assert pgd.compare(tan, tan.model_.discrimination, x).agreement == 1
    assert pgd.compare(aode, aode).same_decisions is None


def test_differences_between_two_models_are_named():
    f = pgd.DiscriminationFunction({"a": [0, 1]}, {("a",): [-1, 1]}, classes=("n", "y"))
    for other, message in [
        (
            pgd.DiscriminationFunction({"a": [0, 1, 2]}, {}, classes=("n", "y")),
            "other states or bins for 'a'",
        ),
        (pgd.DiscriminationFunction({"a": [0, 1]}, {}, classes=("n", "m")), "classes are 'n', 'm' in the second"),
        (
            pgd.DiscriminationFunction({"b": [0, 1]}, {("b",): [0, 1]}, classes=("n", "y")),
            "needs 'b', which the model lacks",
        ),
    ]:
        with pytest.raises(pgd.InputError, match=message):
            pgd.compare(pgd.MarkovClassifier(f), other)
