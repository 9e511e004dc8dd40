"""Choosing the edges that bring a function closest to f."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from pgm_discrim.audit.structure.projection import LARGE_CLIQUE, Projected, Projection
from pgm_discrim.core.graphs import Graph, cliques
from pgm_discrim.support.arrays import Scope

# These limits trade the closeness of the chosen graph for the time of the search.
_MOST_GRAPHS = 500
"""Every graph is tried if there are at most this many, and each fit is cheap."""
_FEW_CELLS = 4096
"""A fit is cheap if the rows times the classes are at most this many."""
_FINALISTS = 3
"""A careful step fits this many of the most promising additions, and keeps the best."""
_LARGEST_GROUP = 4
"""An interaction of up to so many variables is offered whole, since its pairs alone may gain nothing."""
_MOST_GROUPS = 2000
"""How many such interactions are offered, the smallest first."""
_MOST_COMMON_NEIGHBOURS = 7
"""An edge is credited with the cliques that it closes only if its ends share at most this many neighbours."""
_ONE_BY_ONE = 12
"""Up to this many edges, they are added one at a time, and each is then offered a replacement."""
_GROWTH = 1.3
"""Past ``_ONE_BY_ONE`` edges, each step multiplies their number by this."""
_NO_LOSS = 1e-9
"""A divergence of at most this many nats counts as none, and ends the search."""

_Edges = frozenset[Scope]


class GraphGrowth:
    """Adds edges from among the ``allowed`` ones, the most useful first. A ``careful`` search fits more of them.

    ``latest`` is the last function on the path, for when the projection's budget cuts a search short.
    """

    def __init__(self, projection: Projection, allowed: Collection[Scope], careful: bool) -> None:
        self._projection = projection
        self._allowed = frozenset(allowed)
        self._careful = careful
        self._groups = [*sorted(allowed), *self._larger_groups()]
        self.latest: Projected | None = None

    def _larger_groups(self) -> list[Scope]:
        """The sets of three or more variables that share a table of f and whose pairs are all allowed."""
        groups: set[Scope] = set()
        for scope in self._projection.f.layout.scopes:
            for size in range(3, _LARGEST_GROUP + 1):
                groups.update(combinations(sorted(scope), size))
        allowed_groups = [group for group in groups if self._allowed.issuperset(combinations(group, 2))]
        allowed_groups.sort(key=lambda group: (len(group), group))
        return allowed_groups[:_MOST_GROUPS]

    def path(self, most_edges: int) -> Iterator[Projected]:
        """Ever closer functions, from no edges up to ``most_edges``, or until nothing is lost."""
        current: Projected | None = self._fit([])
        while current is not None:
            self.latest = current
            yield current
            n_edges = current.graph.number_of_edges()
            n_wanted = 1 if n_edges < _ONE_BY_ONE else math.ceil(n_edges * (_GROWTH - 1))
            current = self._grown(current, n_wanted, most_edges - n_edges) if current.nats > _NO_LOSS else None

    def best(self, most_edges: int) -> Projected:
        """The closest function that the search finds with at most ``most_edges`` edges.

        If there are few graphs, all are tried. Otherwise it is the path's end, with each edge offered a replacement.
        """
        n_edges = min(most_edges, len(self._allowed))
        is_cheap = len(self._projection.rows) * self._projection.f.domain.n_classes <= _FEW_CELLS
        if is_cheap and math.comb(len(self._allowed), n_edges) <= _MOST_GRAPHS:
            return self._best_of_all(n_edges)
        *_, last = self.path(most_edges)
        return self._with_replacements(last) if n_edges <= _ONE_BY_ONE else last

    def _fit(self, edges: Collection[Scope], start: Projected | None = None) -> Projected:
        """A rough fit on the graph with these edges."""
        return self._projection.onto(self._projection.graph(edges), start)

    def _best_of_all(self, n_edges: int) -> Projected:
        """Fit every graph with this many edges roughly, and the best few precisely. Return the closest of those."""
        rough = (self._fit(edges) for edges in combinations(sorted(self._allowed), n_edges))
        finalists = sorted(rough, key=lambda fit: fit.nats)[:_FINALISTS]
        precise = (self._projection.onto(fit.graph, fit, precise=True) for fit in finalists)
        return min(precise, key=lambda fit: fit.nats)

    def _with_replacements(self, current: Projected) -> Projected:
        """Take each edge out in turn, and keep the best other edge in its place if that comes closer to f."""
        for edge in sorted(_edges(current.graph)):
            without_edge = self._fit(_edges(current.graph) - {edge})
            replaced = self._grown(without_edge, n_wanted=1, room=1)
            if replaced is not None and replaced.nats < current.nats and not replaced.graph.has_edge(*edge):
                current = replaced
        return current

    def _grown(self, current: Projected, n_wanted: int, room: int) -> Projected | None:
        """The function after adding about ``n_wanted`` edges and at most ``room``, or None if none can be added."""
        ranked = self._ranked_additions(current, room)
        if not ranked:
            return None
        n_finalists = _FINALISTS if self._careful else 1
        additions = [_batch(ranked, n_wanted, room)] if n_wanted > 1 else ranked[:n_finalists]

        present = _edges(current.graph)
        candidates = []
        for edges in additions:
            grown = self._fit(present | edges, current)
            gain_per_edge = (current.nats - grown.nats) / len(edges)
            candidates.append((gain_per_edge, grown))
        _, best = max(candidates, key=lambda candidate: candidate[0])
        return best

    def _ranked_additions(self, current: Projected, room: int) -> list[_Edges]:
        """The sets of at most ``room`` edges that could be added, the largest estimated gain per edge first."""
        offers = self._offers(current.graph, room)
        if not offers:
            return []
        gains = self._projection.gains(current, [scope for _, scope in offers])
        gain_per_edge: dict[_Edges, float] = {}
        for (edges, _), gain in zip(offers, gains, strict=True):
            gain_per_edge[edges] = max(gain_per_edge.get(edges, 0.0), float(gain) / len(edges))
        return sorted(gain_per_edge, key=lambda edges: -gain_per_edge[edges])

    def _offers(self, graph: Graph, room: int) -> list[tuple[_Edges, Scope]]:
        """Pairs of a set of edges that the graph lacks, and the scope of a term that adding them would allow."""
        domain = self._projection.f.domain
        present = _edges(graph)
        offers: list[tuple[_Edges, Scope]] = []
        for group in self._groups:
            missing = frozenset(combinations(group, 2)) - present
            if not 0 < len(missing) <= room:
                continue
            closed_cliques = _cliques_closed_by(graph, group) if len(group) == 2 else []
            for scope in (group, *closed_cliques):
                if len(scope) == 2 or domain.cells(scope) <= LARGE_CLIQUE:
                    offers.append((missing, scope))
        return offers


def _cliques_closed_by(graph: Graph, edge: Scope) -> list[Scope]:
    """The cliques of three or more variables that a new edge would make, unless they might be too many."""
    i, j = edge
    common_neighbours = set(graph[i]) & set(graph[j])
    if not 0 < len(common_neighbours) <= _MOST_COMMON_NEIGHBOURS:
        return []
    return [(*edge, *clique) for clique in cliques(graph.subgraph(common_neighbours))]


def _batch(ranked: Sequence[_Edges], n_wanted: int, room: int) -> _Edges:
    """The union of the first additions that stay within ``room`` edges, until it has ``n_wanted``."""
    batch: _Edges = frozenset()
    for edges in ranked:
        if len(batch) < n_wanted and len(batch | edges) <= room:
            batch |= edges
    return batch


def _edges(graph: Graph) -> _Edges:
    """The graph's edges, each with its lower end first."""
    return frozenset(tuple(sorted(edge)) for edge in graph.edges)
