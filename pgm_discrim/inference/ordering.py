"""Elimination orders: which triangulation of a graph has the fewest cells.

networkx's triangulations take minutes on a thousand nodes and ignore the number of states, so the
greedy search is done here, where it can give up as soon as it cannot win.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import networkx as nx

from pgm_discrim.support.arrays import Scope

Step: TypeAlias = tuple[int, Scope]
"""A variable, and its *separator*: its neighbours at the time that it is eliminated."""
_Neighbours: TypeAlias = dict[int, set[int]]

_HOPELESS_CELLS = 2**36  # No memory limit admits a tree this large, so a greedy search that passes it stops.
_HOPELESS_DEGREE = 64  # A variable with more neighbours goes last, which saves counting the edges among them.


def eliminate(
    scopes: Iterable[Scope], sizes: Sequence[int], variables: Collection[int], budget: int = _HOPELESS_CELLS
) -> list[Step]:
    """The cheapest order found for summing ``variables`` out. Other variables of the scopes stay.

    It tries the greedy min-fill order, the reverse Cuthill–McKee order and the greedy min-size order. A caller with no
    use for an order of more than ``budget`` cells gets a poor one sooner.
    """
    neighbours: _Neighbours = {i: set() for i in variables}
    for scope in scopes:
        for i in scope:
            neighbours.setdefault(i, set()).update(j for j in scope if j != i)

    n_cells = partial(elimination_cells, sizes=sizes)
    candidates = []
    by_fill = _greedy_order(neighbours, sizes, variables, lambda fill, size: (fill, size), budget)
    if by_fill is not None:
        if all(neighbours[i].issuperset(separator) for i, separator in by_fill):
            return by_fill  # No edge was added: the graph is chordal.
        candidates.append(by_fill)

    candidates.append(_banded_order(neighbours, variables))

    cells_to_beat = min(budget, *map(n_cells, candidates))
    by_size = _greedy_order(neighbours, sizes, variables, lambda fill, size: (size, fill), cells_to_beat)
    if by_size:
        candidates.append(by_size)
    return min(candidates, key=n_cells)


def _clique_cells(variable: int, neighbours: Iterable[int], sizes: Sequence[int]) -> int:
    return sizes[variable] * math.prod(sizes[j] for j in neighbours)


def _greedy_order(
    graph: _Neighbours,
    sizes: Sequence[int],
    variables: Collection[int],
    rank: Callable[[float, float], tuple[float, float]],
    budget: int,
) -> list[Step] | None:
    """The order that always eliminates the variable of lowest rank; or None once its cells pass the budget.

    ``rank`` gets a variable's fill, which is twice the edges that eliminating it would add, and its clique's cells.
    """
    neighbours = {i: set(adjacent) for i, adjacent in graph.items()}

    def heap_entry(i: int) -> tuple[tuple[float, float], int]:
        adjacent = neighbours[i]
        if len(adjacent) > _HOPELESS_DEGREE:
            return (math.inf, math.inf), i
        fill = sum(len(adjacent) - 1 - len(adjacent & neighbours[j]) for j in adjacent)
        return rank(fill, _clique_cells(i, adjacent, sizes)), i

    current_entries = {i: heap_entry(i) for i in variables}
    heap = sorted(current_entries.values())
    steps = []
    while current_entries:
        entry = heapq.heappop(heap)
        _, i = entry
        if current_entries.get(i) != entry:
            continue  # The variable is gone, or a newer entry has replaced this one.
        del current_entries[i]

        budget -= _clique_cells(i, neighbours[i], sizes)
        if budget < 0:
            return None
        steps.append((i, tuple(sorted(neighbours[i]))))

        for j in _remove_and_fill_in(neighbours, i):
            if j not in current_entries:
                continue
            new_entry = heap_entry(j)
            if new_entry != current_entries[j]:
                current_entries[j] = new_entry
                heapq.heappush(heap, new_entry)
    return steps


def _remove_and_fill_in(neighbours: _Neighbours, variable: int) -> set[int]:
    """Take a variable out of the graph, and join its neighbours. Gives the variables whose rank may have changed."""
    adjacent = neighbours.pop(variable)
    affected = set(adjacent)
    for j in adjacent:
        neighbours[j].remove(variable)
    for j in adjacent:
        for k in adjacent - neighbours[j] - {j}:
            affected |= neighbours[j] & neighbours[k]
        neighbours[j] |= adjacent - {j}
    return affected


def _banded_order(neighbours: _Neighbours, variables: Collection[int]) -> list[Step]:
    """The reverse Cuthill–McKee order, which sweeps across grids where greedy orders get boxed in."""
    graph: nx.Graph[int] = nx.empty_graph(sorted(variables))
    graph.add_edges_from((i, j) for i in sorted(variables) for j in sorted(neighbours[i]) if j in graph)
    order = list(nx.utils.reverse_cuthill_mckee_ordering(graph))

    turns = {i: t for t, i in enumerate(order)}
    inherited: _Neighbours = {i: set() for i in order}
    steps = []
    for t, i in enumerate(order):
        adjacent = neighbours[i] | inherited.pop(i)
        separator = {j for j in adjacent if turns.get(j, math.inf) > t}
        steps.append((i, tuple(sorted(separator))))
        bucket = first_bucket(separator, turns)
        if bucket >= 0:
            inherited[order[bucket]] |= separator
    return steps


def elimination_turns(steps: Iterable[Step]) -> dict[int, int]:
    """Each eliminated variable's place in the order."""
    return {i: t for t, (i, _) in enumerate(steps)}


def elimination_cells(steps: Iterable[Step], sizes: Sequence[int]) -> int:
    """The number of cells in all the cliques of an elimination."""
    return sum(_clique_cells(i, separator, sizes) for i, separator in steps)


def first_bucket(scope: Iterable[int], turns: Mapping[int, int]) -> int:
    """Where bucket elimination files a table: at the earliest turn of its variables, or at -1 if none is eliminated."""
    return min((turns[i] for i in scope if i in turns), default=-1)
