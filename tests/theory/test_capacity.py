import math
from itertools import product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from scipy.optimize import linprog

import pgm_discrim as pgd
from tests import oracle
from tests.random_cases import random_states, random_terms, rngs


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        ({"graph": nx.empty_graph(2)}, (3, 14, 14)),
        ({"graph": nx.empty_graph(3)}, (4, 128, 104)),
        ({"graph": nx.empty_graph(4)}, (5, 3882, 1882)),
        ({"graph": nx.path_graph(3)}, (6, 240, 196)),
        ({"scopes": [(0, 1), (1, 2), (0, 2)]}, (7, 254, 254)),
        ({"graph": nx.complete_graph(3)}, (8, 256, 256)),
        ({"graph": nx.cycle_graph(4)}, (9, 45638, 22730)),
        ({"scopes": []}, (1, 2, 2)),
    ],
)
def test_reference_values(space, expected):
    measures = (pgd.dimension, pgd.decision_bound, pgd.count_decisions)
    assert tuple(measure(cardinality=2, **space) for measure in measures) == expected


@given(rngs)
def test_the_dimension_is_the_rank_of_the_design(rng):
    states = random_states(rng)
    sizes, scopes = {name: len(own) for name, own in states.items()}, list(random_terms(rng, states))
    assert pgd.dimension(cardinality=sizes, scopes=scopes) == np.linalg.matrix_rank(oracle.design(states, scopes))
    graph = nx.empty_graph(states)
    graph.add_edges_from(scope[:2] for scope in scopes if len(scope) > 1)
    rank = np.linalg.matrix_rank(oracle.design(states, nx.find_cliques(graph)))
    assert pgd.dimension(list(graph.edges), sizes) == rank


def test_the_count_equals_one_linear_programme_per_sign_pattern():
    design = oracle.design({"a": range(3), "b": range(3)}, ["a", "b"])
    patterns = (np.array(signs)[:, None] * design for signs in product((-1, 1), repeat=9))
    feasible = sum(linprog(np.zeros(7), rows, -np.ones(9), bounds=(None, None)).status == 0 for rows in patterns)
    assert pgd.count_decisions([], {"a": 3, "b": 3}) == feasible


@pytest.mark.parametrize(("clique", "others"), [(11, 1), (12, 2), (11, 9), (10, 300)])
def test_the_logarithm_of_the_bound_equals_that_of_the_exact_sum(clique, others):
    graph = nx.disjoint_union(nx.complete_graph(clique), nx.empty_graph(others))
    exact = pgd.decision_bound(graph, 2)
    assert pgd.decision_bound(graph, 2, log10=True) == pytest.approx(math.log10(exact), rel=1e-12)


def test_large_spaces_are_measured_or_refused_at_once():
    assert pgd.dimension(nx.complete_graph(80), 3) == 3**80
    assert pgd.dimension(nx.complete_multipartite_graph(*[2] * 12), 2) == 3**12
    assert pgd.decision_bound(nx.complete_graph(80), 2, log10=True) == pytest.approx(2**80 * math.log10(2))
    assert pgd.decision_bound(nx.cycle_graph(3000), 2, log10=True) == pytest.approx(
        6000 * 3000 * math.log10(2), rel=0.01
    )
    with pytest.raises(pgd.TooLargeError, match="log10=True"):
        pgd.decision_bound(nx.cycle_graph(3000), 2)
    with pytest.raises(pgd.TooLargeError, match=r"1,024 rows.*decision_bound"):
        pgd.count_decisions(nx.cycle_graph(10), 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cardinality": 2}, "either a graph or scopes"),
        ({"graph": [], "cardinality": 0}, "at least 1"),
        ({"graph": [["ab"]], "cardinality": 2.5}, "whole number"),
        ({"graph": [("a", "b")], "cardinality": {"a": 2}}, "'b' is not a known"),
        ({"scopes": ["ab"], "cardinality": 2}, "tuple of variables"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        pgd.dimension(**arguments)
