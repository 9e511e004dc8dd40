"""A compiled search for an elimination order of one row's missing values. ``Workspace`` describes the arrays."""

from __future__ import annotations

import numpy as np

from pgm_discrim.inference.by_row.workspace import WIDEST, Workspace
from pgm_discrim.support.jit.kernel import step, trailing_zeros, without_lowest
from pgm_discrim.support.splitmix import uniform_of

_CELLS_PER_NODE = 4000.0  # Another order is tried while the best costs more than this per node and try so far.
_MOST_TRIES = 24
_HOPELESS = 1e18  # The cost of an order with a message wider than ``WIDEST``, and the rank of a node that has one.


@step
def plan(w: Workspace, keep: int, thorough: bool) -> None:
    """Set ``order`` to the cheapest order found, with its ``cost`` in cells and the ``room`` for its messages.

    The first try always takes the missing value with the smallest message. With ``thorough``, a costly row gets more
    tries, which take the missing value that joins the fewest neighbours, and break near ties at random.
    """
    progress, n = w.progress[0], 0
    for g in range(progress.n_gaps):
        if w.variables[w.gaps[g]].n_live > 1:
            w.variables[w.gaps[g]].slot, w.nodes[n] = n, w.gaps[g]
            n += 1
    kept = w.variables[keep].slot if keep >= 0 and w.variables[keep].n_live > 1 else -1
    progress.n_order, progress.cost = n - (kept >= 0), np.inf
    for attempt in range(_MOST_TRIES if thorough else 1):
        if attempt and progress.cost < _CELLS_PER_NODE * (n + 1) * attempt:
            return
        _connect(w, n)
        cost, room = _greedy(w, n, kept, attempt)
        if cost < progress.cost:
            progress.cost, progress.room = cost, room
            for t in range(progress.n_order):
                w.order[t] = w.trial[t]


@step
def _connect(w: Workspace, n: int) -> None:
    """Join each two nodes that share a factor."""
    words = (n + 63) >> 6
    for place in range(n * words):
        w.adjacency[place] = 0
    for f in range(w.progress[0].n_active):
        factor = w.factors[w.active[f]]
        for a in range(factor.start + 1, factor.stop):
            u = w.variables[w.axes[a].variable].slot
            for b in range(factor.start, a):
                v = w.variables[w.axes[b].variable].slot
                w.adjacency[u * words + (v >> 6)] |= 1 << (v & 63)
                w.adjacency[v * words + (u >> 6)] |= 1 << (u & 63)


@step
def _rank(w: Workspace, u: int, words: int, attempt: int) -> float:
    """How bad it is to eliminate a node now: the size of its message, and after the first try the edges it adds."""
    size, fill, degree = 0.0, 0.0, 0
    for word in range(words):
        near = w.adjacency[u * words + word]
        while near:
            v = (word << 6) + trailing_zeros(near)
            near = without_lowest(near)
            n_live = w.variables[w.nodes[v]].n_live
            size += w.bits[n_live]
            degree += 1
            if degree > WIDEST:
                return _HOPELESS
            for other in range(word + 1 if attempt else 0):
                apart = w.adjacency[u * words + other] & ~w.adjacency[v * words + other]
                while apart:
                    x = (other << 6) + trailing_zeros(apart)
                    apart = without_lowest(apart)
                    if x < v:
                        fill += n_live * w.variables[w.nodes[x]].n_live if attempt % 2 else 1
    if attempt > 2:
        fill *= 1.0 + uniform_of(attempt * 1_000_003 + u)
    return 1000.0 * fill + size


@step
def _greedy(w: Workspace, n: int, kept: int, attempt: int) -> tuple[float, float]:
    """Fill ``trial`` by always taking the node of lowest rank. Gives the cells of its cliques and of its messages."""
    words = (n + 63) >> 6
    stale = n * words  # After the graph comes one more bit set: the nodes whose rank is out of date.
    for word in range(words):
        w.adjacency[stale + word] = -1 if word < n >> 6 else (1 << (n & 63)) - 1
    if kept >= 0:
        w.ranks[kept] = np.inf
    cost, room = 0.0, 0.0
    for t in range(n - (kept >= 0)):
        for word in range(words):
            nodes, w.adjacency[stale + word] = w.adjacency[stale + word], 0
            while nodes:
                v = (word << 6) + trailing_zeros(nodes)
                nodes = without_lowest(nodes)
                if v != kept:
                    w.ranks[v] = _rank(w, v, words, attempt)
        u, lowest = 0, np.inf
        for v in range(n):
            if w.ranks[v] < lowest:
                u, lowest = v, w.ranks[v]
        if lowest >= _HOPELESS or cost >= w.progress[0].cost:
            return _HOPELESS, _HOPELESS
        w.ranks[u], w.trial[t], cells = np.inf, w.nodes[u], 1.0
        for word in range(words):
            near = w.adjacency[u * words + word]
            w.adjacency[stale + word] |= near
            while near:
                v = (word << 6) + trailing_zeros(near)
                near = without_lowest(near)
                cells *= w.variables[w.nodes[v]].n_live
                _inherit(w, u, v, words, stale if attempt else -1)
        w.adjacency[stale + (u >> 6)] &= ~(1 << (u & 63))
        cost += cells * w.variables[w.nodes[u]].n_live
        room += cells
    return cost, room


@step
def _inherit(w: Workspace, u: int, v: int, words: int, stale: int) -> None:
    """Join v to the other neighbours of u, which is being eliminated. Nodes beside a new edge become ``stale``."""
    for word in range(words if stale >= 0 else 0):
        fresh = w.adjacency[u * words + word] & ~w.adjacency[v * words + word]
        while fresh:
            x = (word << 6) + trailing_zeros(fresh)
            fresh = without_lowest(fresh)
            for other in range(words if x != v else 0):
                w.adjacency[stale + other] |= w.adjacency[v * words + other] & w.adjacency[x * words + other]
    for word in range(words):
        w.adjacency[v * words + word] |= w.adjacency[u * words + word]
    w.adjacency[v * words + (v >> 6)] &= ~(1 << (v & 63))
    w.adjacency[v * words + (u >> 6)] &= ~(1 << (u & 63))
