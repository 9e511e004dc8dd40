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
    plain_graph: Graph = nx.Graph()
    if isinstance(graph, nx.Graph):
        plain_graph.add_nodes_from(list(graph))
        edges = list(graph.edges())
    elif isinstance(graph, Iterable) and not isinstance(graph, str):
        edges = list(graph)
    else:
        raise InputTypeError(f"A graph is a networkx.Graph or a list of edges; got {graph!r}.")

    for edge in edges:
        if isinstance(edge, str) or not hasattr(edge, "__len__") or len(edge) != 2:
            raise InputError(f"An edge is a pair of predictors; got {edge!r}.")
        first, second = edge
        if first == second:
            raise InputError(f"The graph joins {first!r} to itself. Remove that edge.")
        plain_graph.add_edge(first, second)
    return plain_graph


def _require_plain_edges(graph: object) -> None:
    """Refuse a graph unless its nodes are variables and its edges are undirected.

    That goes by type, since some of pgmpy's graphs keep arrows or factors in an undirected networkx graph.
    """
    advice = "Use pgm_discrim.moral_graph(model, target)."
    if is_pgmpy(graph, "FactorGraph", "ClusterGraph"):
        raise InputTypeError(f"The nodes of a {type(graph).__name__} are not all single variables. {advice}")

    is_pgmpy_graph = isinstance(graph, nx.Graph) and bool(class_names(graph, "pgmpy"))
    hides_arrows = is_pgmpy_graph and not is_pgmpy(graph, "UndirectedGraph")
    if hides_arrows or isinstance(graph, nx.DiGraph) or "BayesNet" in class_names(graph, "pyagrum"):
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
    named: Graph = nx.Graph()
    named.add_nodes_from(domain.names(graph))
    named.add_edges_from(domain.names(edge) for edge in graph.edges)  # type: ignore[misc]
    return named


def is_complete(graph: Graph, scope: Scope) -> bool:
    """Whether the graph joins every two variables of the scope."""
    return all(graph.has_edge(a, b) for a, b in combinations(scope, 2))


def cliques(graph: Graph) -> list[Scope]:
    """The maximal cliques, sorted. An isolated node is a clique by itself."""
    listed = list(islice(_cliques(graph), MAX_CLIQUES + 1))
    if len(listed) > MAX_CLIQUES:
        raise TooLargeError(
            f"The graph has more than {MAX_CLIQUES:,} cliques. "
            "Use a sparser graph, as from simplify(f, max_edges=10, data=rows)."
        )
    return sorted(listed)


def _cliques(graph: Graph) -> Iterator[Scope]:
    # networkx takes time quadratic in the nodes; an edge in no triangle is a clique without a search.
    """The maximal cliques, in any order.

    networkx takes time quadratic in the nodes, so it gets only the edges that lie in a triangle. Any other edge is a
    clique without a search.
    """
    neighbours = {node: set(graph[node]) for node in graph}
    for node in graph:
        if not neighbours[node]:
            yield (node,)

    triangles: Graph = nx.Graph()
    for a, b in graph.edges:
        if neighbours[a].isdisjoint(neighbours[b]):
            yield (min(a, b), max(a, b))
        else:
            triangles.add_edge(a, b)
    for clique in nx.find_cliques(triangles):
        yield tuple(sorted(clique))


def maximal(scopes: Iterable[Scope]) -> list[Scope]:
    """The scopes that lie inside no other, each sorted."""
    distinct_scopes = {tuple(sorted(scope)) for scope in scopes if scope}
    longest_first = sorted(distinct_scopes, key=lambda scope: (-len(scope), scope))

    kept: list[Scope] = []
    holders: dict[int, set[int]] = {}  # For each variable, the numbers of the kept scopes that hold it.
    for scope in longest_first:
        containing = set.intersection(*(holders.setdefault(i, set()) for i in scope))
        if not containing:
            for i in scope:
                holders[i].add(len(kept))
            kept.append(scope)
    return sorted(kept)
