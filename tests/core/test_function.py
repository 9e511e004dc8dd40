import pickle
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim import DiscriminationFunction as Function
from tests import oracle
from tests.random_cases import binary, random_function, random_states, random_terms, ring, rngs, table_1


@given(rngs)
def test_values_are_the_sum_of_the_terms(rng):
    states = random_states(rng)
    terms = random_terms(rng, states)
    f = Function(states, terms, 0.5)
    expected = oracle.dense(states, terms) + 0.5
    assert_allclose(f.to_array(), expected, atol=1e-12)
    assert_allclose(f(oracle.space(states)), expected.ravel(), atol=1e-12)
    assert_allclose(oracle.dense(states, f.terms) + f.intercept, expected, atol=1e-12)


@given(rngs)
def test_more_classes_are_log_odds_against_the_first(rng):
    f = random_function(rng, 4)
    array = f.to_array()
    assert not array[..., 0].any()
    assert_allclose(oracle.dense(f.state_names, f.terms, (4,)) + f.intercept, array, atol=1e-12)
    assert_allclose(f.contrast("d", "b").to_array(), array[..., 3] - array[..., 1], atol=1e-12)
    assert f.contrast("d", "b").classes == ("b", "d")


def test_sums_match_variables_states_and_classes_by_name():
    f = Function({"a": ["x", "y"]}, {("a",): [1, 2]}, classes=["no", "yes"])
    g = Function({"b": [0, 1], "a": ["y", "x"]}, {("b", "a"): [[10, 20], [30, 40]]}, 1, classes=["yes", "no"])
    assert (f + g).to_array().tolist() == [[-20, -40], [-9, -29]]
    assert (np.float64(2) * f - f / 2 + 1).to_array().tolist() == [2.5, 4]
    with pytest.raises(pgd.InputError, match="states of 'a'"):
        f + Function({"a": ["x", "z"]}, {}, classes=f.classes)


def test_a_tie_goes_to_the_earlier_class():
    f = Function({"a": [0, 1, 2]}, {("a",): [0, 1e-300, -1]}, classes=("z", "a"))
    rows = pd.DataFrame({"a": [0, 1, 2]})
    assert f.predict(rows).tolist() == ["z", "a", "z"]


def test_only_columns_with_terms_are_needed_and_they_must_be_complete():
    f = Function(binary("ab"), {("a",): [1, 2]})
    assert f(pd.DataFrame({"a": [1], "b": ["nonsense"]})).tolist() == [2]
    with pytest.raises(pgd.InputError, match=r"'a'.*MarkovClassifier"):
        f(pd.DataFrame({"a": [1, None]}))


def test_the_target_avoids_the_predictors_and_the_repr_names_the_classes():
    f = Function(binary(["C", "C_"]), {}, classes=("no", "yes"))
    assert f.target == "C__"
    assert "positive='yes', negative='no'" in repr(f)


def test_nothing_shares_or_changes_the_arguments():
    values = np.array([1.0, 2.0])
    states = binary("a")
    f = Function(states, {("a",): values})
    values[0] = 9
    states["a"][0] = 9
    f.state_names["a"][0] = 9
    with pytest.raises(ValueError, match="read-only"):
        f.terms["a",][0] = 9
    assert pickle.loads(pickle.dumps(f))(pd.DataFrame({"a": [0]})).tolist() == [1]


def test_a_tuple_may_be_a_variable():
    f = Function(binary(["a", "b", ("a", "b")]), {("a", "b"): [[0, 1], [2, 3]], (("a", "b"),): [0, 10]})
    assert f(oracle.space(f.state_names)).tolist() == [0, 10, 1, 11, 2, 12, 3, 13]
    assert f.difference(("a", "b")).to_array().ravel().tolist() == [0, 10] * 4


@pytest.mark.parametrize(
    ("states", "terms", "options", "message"),
    [
        ({"a": [0, 0]}, {}, {}, "twice"),
        ({"a": []}, {}, {}, "from 1 to"),
        ({"a": "xy"}, {}, {}, "ordered list"),
        ({"a": [0, None]}, {}, {}, "missing cell"),
        (binary("a"), {("a",): [1, 2, 3]}, {}, r"shape \(2,\).*got \(3,\)"),
        (binary("a"), {("b",): [1, 2]}, {}, "'b' is not a known variable"),
        (binary("a"), {("a", "a"): np.eye(2)}, {}, "twice"),
        (binary("a"), {("a",): [1, np.nan]}, {}, "NaN"),
        (binary("a"), {("a",): ["x", "y"]}, {}, "real numbers"),
        (binary("a"), {("a",): [1, 2]}, {"classes": [1, 2, 3]}, "one for the classes"),
        (binary("a"), {}, {"classes": [1]}, "two classes"),
        (binary("a"), {}, {"target": "a"}, "also a predictor"),
    ],
)
def test_bad_definitions_are_named(states, terms, options, message):
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        Function(states, terms, **options)


def test_tables_that_cancel_leave_no_edge():
    rng = np.random.default_rng(0)
    states = binary("abcd")
    shared = rng.normal(size=(2, 2, 1))
    terms = {("a", "b", "c"): shared + rng.normal(size=(1, 2, 2)), ("a", "b", "d"): np.repeat(-shared, 2, axis=2)}
    f = Function(states, terms)
    assert list(f.interaction_graph().edges) == [("b", "c")]
    assert list(pgd.factorize(f).terms) == [("a",), ("b", "c"), ("d",)]
    model = pgd.fit_fixed_discrimination(f, oracle.space(states))
    assert list(model.graph.edges) == [("b", "c")]
    assert_allclose(model.discrimination.to_array(), f.to_array(), atol=1e-12)


def test_the_tolerance_hides_rounding_and_not_small_interactions():
    big = np.add.outer([0.1, 1e6 / 3], [0.7, 1e6 / 7])
    assert not Function(binary("ab"), {("a", "b"): big}).interaction_graph().edges
    f = Function(binary("abcd"), {("a", "b"): big, ("c", "d"): [[0, 0], [0, 1e-6]]})
    assert list(f.interaction_graph().edges) == [("c", "d")]
    assert not f.interaction_graph(tol=1e-3).edges


@given(rngs)
def test_every_interacting_pair_has_a_witness_that_checks_by_hand(rng):
    f = random_function(rng)
    center = {name: states[-1] for name, states in f.state_names.items()}
    check = pgd.check_markov(f, [], center=center)

    array = f.to_array()
    first_states = [0] * 9
    expected = set()
    for (i, a), (j, b) in combinations(enumerate(f.variables), 2):
        second_difference = oracle.difference(oracle.difference(array, [i], first_states), [j], first_states)
        if np.abs(second_difference).max() > 1e-9:
            expected.add((a, b))
    assert {v.variables for v in check.violations} == expected == set(f.interaction_graph().edges)
    sizes = [abs(v.value) for v in check.violations]
    assert sizes == sorted(sizes, reverse=True)
    for v in check.violations:
        i, j = ({name: v.center[name]} for name in v.variables)
        values = f.contrast(v.label, f.classes[0])(pd.DataFrame([v.at, v.at | i, v.at | j, v.at | i | j]))
        assert values @ [1, -1, -1, 1] == pytest.approx(v.value)
        assert v.center == center


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([(1, 3)], "3 is not a known"),
        ([(1, "C")], "holds the class"),
        (nx.DiGraph([(1, 2)]), "moral_graph"),
        ([(1, 1)], "itself"),
        ([1, 2], "pair"),
    ],
)
def test_bad_graphs_are_named(graph, message):
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        pgd.check_markov(table_1(), graph)


def test_independence_needs_disjoint_sets():
    with pytest.raises(pgd.InputError, match="disjoint"):
        pgd.check_independence(table_1(), [1], [1, 2])


def test_a_ring_of_500_is_checked_factorised_and_fitted():
    rng = np.random.default_rng(0)
    f, edges = ring(500, rng)
    rows = pd.DataFrame(rng.integers(2, size=(400, 500)))
    assert pgd.check_markov(f, edges)
    assert [v.variables for v in pgd.check_markov(f, edges[1:]).violations] == [(0, 1)]
    assert_allclose(pgd.factorize(f, edges)(rows), f(rows), atol=1e-9)
    model = pgd.fit_fixed_discrimination(f, rows, edges)
    assert_allclose(model.marginal([499, 0]).values, pd.crosstab(rows[499], rows[0], normalize=True), atol=1e-8)
    with pytest.raises(pgd.TooLargeError, match=r"3.3e150 cells over 0, 1, .*Work with f.terms"):
        f.to_array()
