"""Graphs over the predictors. Inside the package their nodes are positions in a domain."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations, islice
from typing import TYPE_CHECKING, Any, TypeAlias

import networkx as nx

from pgm_discrim.errors import InputError, InputTypeError, TooLargeError
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arrays import Scope
from pgm_discrim.support.libraries import class_names, is_pgmpy

if TYPE_CHECKING:
    Graph: TypeAlias = nx.Graph[Any]
else:
    Graph = nx.Graph
GraphLike: TypeAlias = Graph | Iterable[Any]

MAX_CLIQUES = 200_000
"""The most maximal cliques that are listed. A graph can have exponentially many, so the listing stops here."""


def as_graph(graph: GraphLike) -> Graph:
    """A user's graph or list of edges as a plain graph, with its own names."""
    _require_plain_edges(graph)
    if isinstance(graph, nx.Graph):
        nodes, edges = list(graph), list(graph.edges())
    elif isinstance(graph, Iterable) and not isinstance(graph, str):
        nodes, edges = [], list(graph)
    else:
        raise InputTypeError(f"A graph is a networkx.Graph or a list of edges; got {graph!r}.")
    result: Graph = nx.Graph()
    result.add_nodes_from(nodes)
    for edge in edges:
        if isinstance(edge, str) or not hasattr(edge, "__len__") or len(edge) != 2:
            raise InputError(f"An edge is a pair of predictors; got {edge!r}.")
        first, second = edge
        if first == second:
            raise InputError(f"The graph joins {first!r} to itself. Remove that edge.")
        result.add_edge(first, second)
    return result


def _require_plain_edges(graph: object) -> None:
    """Refuse a graph unless its nodes are variables and its edges are undirected.

    That goes by type, since some of pgmpy's graphs keep arrows or factors in an undirected networkx graph.
    """
    advice = "Use pgm_discrim.moral_graph(model, target)."
    if is_pgmpy(graph, "FactorGraph", "ClusterGraph"):
        raise InputTypeError(f"The nodes of a {type(graph).__name__} are not all single variables. {advice}")
    marked = isinstance(graph, nx.Graph) and class_names(graph, "pgmpy") and not is_pgmpy(graph, "UndirectedGraph")
    if marked or isinstance(graph, nx.DiGraph) or "BayesNet" in class_names(graph, "pyagrum"):
        raise InputTypeError(
            f"The graph must be undirected, and a {type(graph).__name__} is not: dropping the arrows would lose the "
            f"edges between parents. {advice}"
        )


def read_graph(graph: GraphLike, domain: StateSpace, target: Any = None) -> Graph:
    """A user's graph, with its nodes turned into positions in the domain. A predictor that it omits has no edges."""
    named = as_graph(graph)
    if target is not None and target in named:
        raise InputError(
            f"The graph holds the class {target!r}, which is joined to every predictor already. "
            "Give the edges between predictors only."
        )
    position = {name: domain.position(name) for name in named}
    return graph_of(((position[a], position[b]) for a, b in named.edges), len(domain))


def graph_of(scopes: Iterable[Scope], n_variables: int) -> Graph:
    """The graph on positions 0 to n_variables − 1 that joins every two variables that share a scope."""
    graph: Graph = nx.empty_graph(n_variables)
    graph.add_edges_from(sorted({pair for scope in scopes for pair in combinations(sorted(scope), 2)}))
    return graph


def named_graph(graph: Graph, domain: StateSpace) -> Graph:
    """A graph over positions, with its nodes turned back into the variables' names."""
    result: Graph = nx.Graph()
    result.add_nodes_from(domain.names(graph))
    result.add_edges_from(domain.names(edge) for edge in graph.edges)  # type: ignore[misc]
    return result


def is_complete(graph: Graph, scope: Scope) -> bool:
    """Whether the graph joins every two variables of the scope."""
    return all(graph.has_edge(a, b) for a, b in combinations(scope, 2))


def cliques(graph: Graph) -> list[Scope]:
    """The maximal cliques, sorted. An isolated node is a clique by itself."""
    found = list(islice(_cliques(graph), MAX_CLIQUES + 1))
    if len(found) > MAX_CLIQUES:
        raise TooLargeError(
            f"The graph has more than {MAX_CLIQUES:,} cliques. "
            "Use a sparser graph, as from simplify(f, max_edges=10, data=rows)."
        )
    return sorted(found)


def _cliques(graph: Graph) -> Iterator[Scope]:
    # networkx takes time quadratic in the nodes; an edge in no triangle is a clique without a search.
    near = {node: set(graph[node]) for node in graph}
    rest: Graph = nx.Graph()
    yield from ((node,) for node in graph if not near[node])
    for a, b in graph.edges:
        if near[a].isdisjoint(near[b]):
            yield (min(a, b), max(a, b))
        else:
            rest.add_edge(a, b)
    yield from (tuple(sorted(clique)) for clique in nx.find_cliques(rest))


def maximal(scopes: Iterable[Scope]) -> list[Scope]:
    """The scopes that lie inside no other, each sorted."""
    kept: list[Scope] = []
    holders: dict[int, set[int]] = {}
    for scope in sorted({tuple(sorted(scope)) for scope in scopes if scope}, key=lambda s: (-len(s), s)):
        if not set.intersection(*(holders.setdefault(i, set()) for i in scope)):
            for i in scope:
                holders[i].add(len(kept))
            kept.append(scope)
    return sorted(kept)
