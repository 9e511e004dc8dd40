"""Elimination orders: which triangulation of a graph has the fewest cells.

networkx's triangulations take minutes on a thousand nodes and ignore the number of states, so the
greedy search is done here, where it can give up as soon as it cannot win.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

import networkx as nx

from pgm_discrim.support.arrays import Scope

Step: TypeAlias = tuple[int, Scope]
"""A variable, and its neighbours at the time that it is eliminated."""
_Neighbours: TypeAlias = dict[int, set[int]]

_HOPELESS_CELLS = 2**36  # No memory limit admits a tree this large, so a greedy search that passes it stops.
_HOPELESS_DEGREE = 64  # A variable with more neighbours goes last, which saves counting the edges among them.


def eliminate(
    scopes: Iterable[Scope], sizes: Sequence[int], variables: Collection[int], budget: int = _HOPELESS_CELLS
) -> list[Step]:
    """The cheapest order found for summing ``variables`` out. Other variables of the scopes stay.

    A caller with no use for an order of more than ``budget`` cells gets a poor one sooner.
    """
    near: _Neighbours = {i: set() for i in variables}
    for scope in scopes:
        for i in scope:
            near.setdefault(i, set()).update(j for j in scope if j != i)

    def cells(steps: list[Step]) -> int:
        return sum(sizes[i] * math.prod(sizes[j] for j in rest) for i, rest in steps)

    by_fill = _greedy(near, sizes, variables, lambda fill, size: (fill, size), budget)
    if by_fill is not None and all(near[i].issuperset(rest) for i, rest in by_fill):
        return by_fill  # No edge was added: the graph is chordal.
    found = [steps for steps in (by_fill, _banded(near, variables)) if steps is not None]
    by_size = _greedy(near, sizes, variables, lambda fill, size: (size, fill), min(budget, *map(cells, found)))
    return min(found + ([by_size] if by_size else []), key=cells)


def _greedy(
    neighbours: _Neighbours,
    sizes: Sequence[int],
    variables: Collection[int],
    rank: Callable[[float, float], tuple[float, float]],
    budget: int,
) -> list[Step] | None:
    """Always eliminate the variable of lowest rank; None once the cells pass the budget."""
    near = {i: set(others) for i, others in neighbours.items()}

    def score(i: int) -> tuple[tuple[float, float], int]:
        others = near[i]
        if len(others) > _HOPELESS_DEGREE:
            return (math.inf, math.inf), i
        fill = sum(len(others) - 1 - len(others & near[j]) for j in others)
        return rank(fill, sizes[i] * math.prod(sizes[j] for j in others)), i

    scores = {i: score(i) for i in variables}
    heap = sorted(scores.values())
    steps = []
    while scores:
        entry = heapq.heappop(heap)
        i = entry[1]
        if scores.get(i) != entry:
            continue
        del scores[i]
        others = near.pop(i)
        budget -= sizes[i] * math.prod(sizes[j] for j in others)
        if budget < 0:
            return None
        steps.append((i, tuple(sorted(others))))
        changed = set(others)
        for j in others:
            near[j].remove(i)
        for j in others:
            for k in others - near[j] - {j}:
                changed |= near[j] & near[k]
            near[j] |= others - {j}
        for j in changed:
            if j in scores and scores[j] != (fresh := score(j)):
                scores[j] = fresh
                heapq.heappush(heap, fresh)
    return steps


def _banded(neighbours: _Neighbours, variables: Collection[int]) -> list[Step]:
    """The reverse Cuthill–McKee order, which sweeps across grids where greedy orders get boxed in."""
    graph: nx.Graph[int] = nx.empty_graph(sorted(variables))
    graph.add_edges_from((i, j) for i in sorted(variables) for j in sorted(neighbours[i]) if j in graph)
    order = list(nx.utils.reverse_cuthill_mckee_ordering(graph))
    turn = {i: t for t, i in enumerate(order)}
    inherited: _Neighbours = {i: set() for i in order}
    steps = []
    for t, i in enumerate(order):
        rest = {j for j in neighbours[i] | inherited.pop(i) if turn.get(j, math.inf) > t}
        steps.append((i, tuple(sorted(rest))))
        later = [turn[j] for j in rest if j in turn]
        if later:
            inherited[order[min(later)]] |= rest
    return steps


def first_bucket(scope: Iterable[int], turns: Mapping[int, int]) -> int:
    """Where bucket elimination files a table: at the earliest turn of its variables, or at -1 if none is eliminated."""
    return min((turns[i] for i in scope if i in turns), default=-1)
