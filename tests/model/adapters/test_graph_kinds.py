"""Each kind of pgmpy graph is read rightly, or refused, wherever a graph is taken."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from pgmpy.base import ADMG, DAG, MAG, PDAG, UndirectedGraph
from pgmpy.base._base import _CoreGraph
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.models import DiscreteMarkovNetwork, FactorGraph

import pgm_discrim as pgd
from tests import oracle
from tests.random_cases import binary, random_rows, rngs

ROWS = random_rows(np.random.default_rng(0), binary("abcC"), 200)
X = ROWS[list("abc")]
y = ROWS["C"]
F = pgd.DiscriminationFunction(binary("abc"), {("a",): [0, 1]})
FROM_CLASS = [("C", "a"), ("C", "b"), ("C", "c")]
COLLIDER = [("C", "b"), ("a", "b"), ("c", "b")]


def pairs(edges):
    return set(map(frozenset, edges))


def fitted(structure):
    return pgd.FixedDiscriminationClassifier("generative", structure, 0).fit(X, y)


def both_graphs(model):
    return [pairs(pgd.moral_graph(model, "C").edges), pairs(fitted(model).model_.graph.edges)]


def markov_network():
    rng = np.random.default_rng(0)
    network = DiscreteMarkovNetwork([*FROM_CLASS, ("a", "b"), ("b", "c")])
    network.add_factors(*(DiscreteFactor(list(scope), [2] * 3, rng.random(8)) for scope in ("Cab", "Cbc")))
    return network


def v_structures(arrows, skeleton):
    return {(a, b, c) for (a, c), (b, d) in product(arrows, arrows) if c == d and a < b and {a, b} not in skeleton}


@pytest.mark.parametrize(
    "pdag",
    [PDAG(FROM_CLASS, [("a", "b"), ("b", "c")]), DAG([*FROM_CLASS, ("a", "b"), ("b", "c")]).to_pdag()],
    ids=["arrows from the class", "no arrows"],
)
def test_a_pdag_s_undirected_edges_marry_nobody(pdag):
    assert both_graphs(pdag) == [pairs(["ab", "bc"])] * 2
    dag = DAG([*FROM_CLASS, ("a", "b"), ("b", "c")])
    assert_allclose(fitted(pdag).predict_proba(X), fitted(dag).predict_proba(X))


@given(rngs)
def test_a_pdag_has_the_moral_graph_of_every_dag_in_its_class_or_is_refused(rng):
    edges = [tuple(rng.permutation(pair).tolist()) for pair in combinations(range(5), 2) if rng.random() < 0.6]
    n_arrows = rng.integers(len(edges) + 1)
    arrows = edges[:n_arrows]
    lines = edges[n_arrows:]
    skeleton = pairs(edges)
    pdag = PDAG(arrows, lines)
    pdag.add_nodes_from([*range(5), "C"])
    members = []
    for directed in product(*((line, line[::-1]) for line in lines)):
        dag = nx.DiGraph([*arrows, *directed])
        if nx.is_directed_acyclic_graph(dag) and v_structures(dag.edges, skeleton) == v_structures(arrows, skeleton):
            members.append(dag)
    if not members:
        with pytest.raises(pgd.InputError, match="stands for no DAG"):
            pgd.moral_graph(pdag, "C")
    for dag in members:
        graph = pgd.moral_graph(pdag, "C")
        assert pairs(graph.edges) == pairs(nx.moral_graph(dag).edges)
        assert pairs((a, b) for a, b, moral in graph.edges(data="moral") if not moral) == skeleton


@pytest.mark.parametrize(
    "graph",
    [
        MAG([(a, b, "-", ">") for a, b in COLLIDER]),
        MAG([(b, a, ">", "-") for a, b in COLLIDER]),
        ADMG(COLLIDER),
        _CoreGraph([(a, b, "->") for a, b in COLLIDER]),
        _CoreGraph([(b, a, "<-") for a, b in COLLIDER]),
        PDAG(COLLIDER),
    ],
    ids=lambda graph: type(graph).__name__,
)
def test_plain_arrows_are_a_dag_in_any_kind_of_graph(graph):
    assert both_graphs(graph) == [pairs(["ab", "bc", "ac"])] * 2


@pytest.mark.parametrize(
    "graph",
    [
        MAG([("C", "b", "-", ">"), ("a", "b", "-", ">"), ("b", "c", ">", ">")]),
        ADMG([("C", "b"), ("a", "b")], [("b", "c")]),
        *(_CoreGraph([("C", "b", "->"), ("a", "b", "->"), ("b", "c", kind)]) for kind in ("<>", "o>", "--")),
    ],
    ids=lambda graph: type(graph).__name__,
)
def test_other_edges_are_refused(graph):
    for use in (lambda: pgd.moral_graph(graph, "C"), lambda: fitted(graph)):
        with pytest.raises(pgd.InputTypeError, match=f"{type(graph).__name__} can be read only if"):
            use()


def test_a_factor_graph_s_factors_are_not_variables():
    network = markov_network()
    named = network.to_factor_graph()
    linked = FactorGraph()
    linked.add_edges_from((name, factor) for factor in network.factors for name in factor.variables)
    assert both_graphs(linked) == [pairs(["ab", "bc"])] * 2  # The edges are enough.
    linked.add_factors(*network.factors)
    expected = oracle.Joint.of_factors(network.factors).posteriors("C", X[:20])
    for graph in (named, linked, network.to_junction_tree()):
        assert both_graphs(graph) == [pairs(["ab", "bc"])] * 2
        assert set(pgd.moral_graph(graph, "C")) == set("abc")
        assert {text.get_text() for text in pgd.plot.graph(graph, "C").texts} == set("abcC")
    for graph in (named, linked):
        assert_allclose(pgd.MarkovClassifier.from_pgmpy(graph, "C").predict_proba(X[:20]), expected)
    with pytest.raises(pgd.InputError, match="variable or a factor"):
        pgd.moral_graph(FactorGraph(named.edges), "C")


def test_a_saved_estimator_s_structure_fits_the_same_graph_again(tmp_path):
    arrows = _CoreGraph([(a, b, "->") for a, b in COLLIDER])
    for structure in (PDAG(FROM_CLASS, [("a", "b"), ("b", "c")]), arrows, markov_network().to_factor_graph()):
        estimator = fitted(structure)
        pgd.save(estimator, tmp_path / "model.json")
        assert_allclose(pgd.load(tmp_path / "model.json").fit(X, y).predict_proba(X), estimator.predict_proba(X))


USES = {
    "check_markov": lambda graph: pgd.check_markov(F, graph),
    "factorize": lambda graph: pgd.factorize(F, graph),
    "dimension": lambda graph: pgd.dimension(graph, 2),
    "represent": lambda graph: pgd.represent(X, X["a"], graph),
    "from_callable": lambda graph: pgd.from_callable(lambda rows: rows["a"], binary("abc"), graph=graph),
    "fit": lambda graph: pgd.fit_fixed_discrimination(F, pd.DataFrame(ROWS), graph=graph),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_an_argument_for_undirected_edges_takes_nothing_else(use):
    arrows = COLLIDER[1:]
    for graph in (
        *([] if use is USES["fit"] else [DAG(arrows)]),  # A fit moralises a DAG.
        PDAG(arrows),
        ADMG(arrows),
        MAG([(a, b, "-", ">") for a, b in arrows]),
        _CoreGraph([(a, b, "->") for a, b in arrows]),
        markov_network().to_factor_graph(),
        markov_network().to_junction_tree(),
    ):
        with pytest.raises(pgd.InputTypeError, match=f"{type(graph).__name__}.*moral_graph"):
            use(graph)


def test_pgmpy_s_undirected_graphs_are_plain_graphs():
    for kind in (UndirectedGraph, DiscreteMarkovNetwork):
        assert pgd.dimension(kind(COLLIDER[1:]), 2) == 6  # A constant, three variables and two edges.
    with pytest.raises(pgd.InputTypeError, match="moral_graph"):
        pgd.plot.graph(MAG([("a", "b", "-", ">")]))
