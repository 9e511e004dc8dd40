"""Choosing the edges that bring a function closest to f."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from pgm_discrim.audit.structure.projection import LARGE_CLIQUE, Projected, Projection
from pgm_discrim.core.graphs import Graph, cliques
from pgm_discrim.support.arrays import Scope

_MOST_GRAPHS, _FEW_CELLS = 500, 4096  # All graphs are tried if they are so few, and the rows times the classes too.
_FINALISTS = 3  # A careful step fits this many of the most promising additions, and keeps the best.
_LARGEST_GROUP = (
    4  # An interaction of up to so many variables is offered whole, since its pairs alone may gain nothing.
)
_MOST_GROUPS = 2000
_ONE_BY_ONE, _GROWTH = 12, 1.3  # Past so many edges, each step multiplies their number by this.
_NO_LOSS = 1e-9

_Edges = frozenset[Scope]


class GraphGrowth:
    """Adds edges from among the ``allowed`` ones, the most useful first. A ``careful`` search fits more of them.

    ``latest`` is the last function on the path, for when the projection's deadline cuts a search short.
    """

    def __init__(self, projection: Projection, allowed: Collection[Scope], careful: bool) -> None:
        self._projection, self._allowed, self._careful = projection, frozenset(allowed), careful
        self.latest: Projected | None = None
        scopes = (sorted(scope) for scope in projection.f.layout.scopes if len(scope) > 2)
        groups = {s for scope in scopes for n in range(3, _LARGEST_GROUP + 1) for s in combinations(scope, n)}
        fitting = sorted((s for s in groups if self._allowed.issuperset(combinations(s, 2))), key=lambda s: (len(s), s))
        self._groups = [*sorted(allowed), *fitting[:_MOST_GROUPS]]

    def path(self, most_edges: int) -> Iterator[Projected]:
        """Ever closer functions, from no edges up to ``most_edges``, or until nothing is lost."""
        current: Projected | None = self._projection.onto(self._projection.graph([]))
        while current is not None:
            self.latest = current
            yield current
            n = current.graph.number_of_edges()
            wanted = 1 if n < _ONE_BY_ONE else math.ceil(n * (_GROWTH - 1))
            current = self._grown(current, wanted, most_edges - n) if current.nats > _NO_LOSS else None

    def best(self, most_edges: int) -> Projected:
        """The best graph, if there are few. Otherwise the path's end, with each edge offered a replacement."""
        projection, n_edges = self._projection, min(most_edges, len(self._allowed))
        cheap = len(projection.rows) * projection.f.domain.n_classes <= _FEW_CELLS
        if cheap and math.comb(len(self._allowed), n_edges) <= _MOST_GRAPHS:
            fits = (projection.onto(projection.graph(edges)) for edges in combinations(sorted(self._allowed), n_edges))
            finalists = sorted(fits, key=lambda fit: fit.nats)[:_FINALISTS]
            return min((projection.onto(fit.graph, fit, precise=True) for fit in finalists), key=lambda fit: fit.nats)
        *_, current = self.path(most_edges)
        for edge in sorted(_edges(current.graph)) if n_edges <= _ONE_BY_ONE else ():
            without = projection.onto(projection.graph(_edges(current.graph) - {edge}))
            other = self._grown(without, 1, 1)
            if other is not None and other.nats < current.nats and not other.graph.has_edge(*edge):
                current = other
        return current

    def _grown(self, current: Projected, wanted: int, room: int) -> Projected | None:
        """The function after adding about ``wanted`` edges and at most ``room``, or None if none can be added."""
        ranked, present = self._ranked(current, room), _edges(current.graph)
        if not ranked:
            return None
        options = ranked[: _FINALISTS if self._careful else 1]
        if wanted > 1:
            added: _Edges = frozenset()
            for edges in ranked:
                added = added | edges if len(added) < wanted and len(added | edges) <= room else added
            options = [added]
        fits = [
            (self._projection.onto(self._projection.graph(present | edges), current), len(edges)) for edges in options
        ]
        return max(fits, key=lambda fit: (current.nats - fit[0].nats) / fit[1])[0]

    def _ranked(self, current: Projected, room: int) -> Sequence[_Edges]:
        """The sets of edges that could be added, by their promise per edge, with the cliques that they close."""
        graph, present, domain = current.graph, _edges(current.graph), self._projection.f.domain
        offers: list[tuple[_Edges, Scope]] = []
        for group in self._groups:
            missing = frozenset(combinations(group, 2)) - present
            if 0 < len(missing) <= room:
                common = set.intersection(*(set(graph[i]) for i in group)) if len(group) == 2 else set()
                closed = (
                    [(*group, *clique) for clique in cliques(graph.subgraph(common))] if 0 < len(common) < 8 else []
                )
                offers += [(missing, s) for s in (group, *closed) if len(s) == 2 or domain.cells(s) <= LARGE_CLIQUE]
        promise: dict[_Edges, float] = {}
        gains = self._projection.gains(current, [scope for _, scope in offers]) if offers else ()
        for (edges, _), gain in zip(offers, gains, strict=True):
            promise[edges] = max(promise.get(edges, 0.0), float(gain) / len(edges))
        return sorted(promise, key=lambda edges: -promise[edges])


def _edges(graph: Graph) -> _Edges:
    return frozenset(tuple(sorted(edge)) for edge in graph.edges)
