"""A compiled search for an elimination order of one row's missing values. ``Workspace`` describes the arrays.

The graph has a node for each missing value with several live states. Each node's neighbours are a bit set of
``n_words`` words in ``adjacency``: node v is bit ``v & _BIT_MASK`` of word ``v >> _WORD_SHIFT``.
"""

from __future__ import annotations

import numpy as np

from pgm_discrim.inference.by_row.workspace import WIDEST, Workspace
from pgm_discrim.support.jit.kernel import count_ones, step, trailing_zeros, without_lowest
from pgm_discrim.support.splitmix import uniform_of

FIRST_TRY = 0
"""The number of the quickest try, which looks at the sizes of messages alone."""

_CELLS_PER_NODE = 4000.0  # Another order is tried while the best costs more than this per node and try so far.
_MAX_TRIES = 24  # However costly the row, no more orders than this are tried.
_LAST_PLAIN_TRY = 2  # Tries after this one, counted from 0, multiply each fill by a random factor from 1 to 2.
_EXPOSING_CELLS = 1024  # The layout of a smaller message matters too little to count in ``exposure``.
_KEYS_PER_TRY = 1_000_003  # Sets the random keys of one try's nodes apart from those of the next.
_FILL_WEIGHT = 1000.0  # In a rank, the weight of the added edges against the message's size, which thus breaks ties.
_HOPELESS = 1e18  # The cost of an order with a message wider than ``WIDEST``, and the rank of a node that has one.
_WORD_SHIFT = 6  # A shift by this divides by the 64 bits of a word.
_BIT_MASK = 63  # This mask gives the remainder of that division.


@step
def plan(work: Workspace, keep: int, only_try: int) -> int:
    """Set ``order`` to the cheapest order found, with its ``cost`` in cells and the ``room`` for its messages.

    The first try always takes the missing value with the smallest message. A costly row gets more tries, which take
    the missing value that joins the fewest neighbours, and break near ties at random. Unless ``only_try`` is -1, just
    that one is made. Gives the number of the try that won.
    """
    progress = work.progress[0]
    n_nodes = 0
    for g in range(progress.n_gaps):
        variable = work.variables[work.gaps[g]]
        if variable.n_live > 1:
            variable.node = n_nodes
            work.nodes[n_nodes] = work.gaps[g]
            n_nodes += 1
    kept_node = work.variables[keep].node if keep >= 0 and work.variables[keep].n_live > 1 else -1
    progress.n_order = n_nodes - (kept_node >= 0)
    progress.cost = np.inf

    winning_try = FIRST_TRY
    for attempt in range(max(only_try, FIRST_TRY), only_try + 1 if only_try >= 0 else _MAX_TRIES):
        if progress.cost < _CELLS_PER_NODE * (n_nodes + 1) * attempt:
            break
        _connect(work, n_nodes)
        cost, room = _greedy_order(work, n_nodes, kept_node, attempt)
        if cost < progress.cost:
            winning_try = attempt
            progress.cost = cost
            progress.room = room
            for t in range(progress.n_order):
                work.order[t] = work.trial[t]
            for v in range(n_nodes):
                variable = work.variables[work.nodes[v]]
                variable.exposure = variable.trial_exposure
    return winning_try


@step
def _connect(work: Workspace, n_nodes: int) -> None:
    """Start the graph afresh, with an edge between each two nodes that share a factor."""
    n_words = (n_nodes + _BIT_MASK) >> _WORD_SHIFT
    for place in range(n_nodes * n_words):
        work.adjacency[place] = 0
    for v in range(n_nodes):
        work.variables[work.nodes[v]].trial_exposure = 0.0
    for place in range(work.progress[0].n_active):
        factor = work.factors[work.active[place]]
        for a in range(factor.first_axis + 1, factor.stop_axis):
            u = work.variables[work.axes[a].variable].node
            for b in range(factor.first_axis, a):
                v = work.variables[work.axes[b].variable].node
                work.adjacency[u * n_words + (v >> _WORD_SHIFT)] |= 1 << (v & _BIT_MASK)
                work.adjacency[v * n_words + (u >> _WORD_SHIFT)] |= 1 << (u & _BIT_MASK)


@step
def _rank(work: Workspace, u: int, n_words: int, attempt: int) -> float:
    """How bad it is to eliminate node u now: the size of its message, and after the first try the edges it adds.

    Odd tries weigh each added edge by the summed states of its ends (weighted min-fill), and even ones do not.
    """
    log_size = 0.0
    fill = 0.0
    degree = 0
    for word in range(n_words):
        neighbours = work.adjacency[u * n_words + word]
        while neighbours:
            v = (word << _WORD_SHIFT) + trailing_zeros(neighbours)
            neighbours = without_lowest(neighbours)
            n_live = work.variables[work.nodes[v]].n_live
            log_size += work.log_sizes[n_live]
            degree += 1
            if degree > WIDEST:
                return _HOPELESS
            if not attempt:
                continue
            n_unjoined = -1  # The count takes in v itself.
            for other_word in range(n_words):
                unjoined = work.adjacency[u * n_words + other_word] & ~work.adjacency[v * n_words + other_word]
                n_unjoined += count_ones(unjoined)
            fill += n_unjoined * (n_live if attempt % 2 else 1)
    if attempt > _LAST_PLAIN_TRY:
        fill *= 1.0 + uniform_of(attempt * _KEYS_PER_TRY + u)
    return _FILL_WEIGHT * fill + log_size


@step
def _greedy_order(work: Workspace, n_nodes: int, kept_node: int, attempt: int) -> tuple[float, float]:
    """Fill ``trial`` by always taking the node of lowest rank. Gives the cells of its cliques and of its messages.

    Both are ``_HOPELESS`` if it gives up, as it does once it cannot beat the best order so far.
    """
    n_words = (n_nodes + _BIT_MASK) >> _WORD_SHIFT
    stale = n_nodes * n_words  # After the graph comes one more bit set: the nodes whose rank is out of date.
    for word in range(n_words):
        is_full = word < n_nodes >> _WORD_SHIFT
        work.adjacency[stale + word] = -1 if is_full else (1 << (n_nodes & _BIT_MASK)) - 1
    if kept_node >= 0:
        work.ranks[kept_node] = np.inf

    cost = 0.0
    room = 0.0
    for t in range(n_nodes - (kept_node >= 0)):
        for word in range(n_words):
            stale_nodes = work.adjacency[stale + word]
            work.adjacency[stale + word] = 0
            while stale_nodes:
                v = (word << _WORD_SHIFT) + trailing_zeros(stale_nodes)
                stale_nodes = without_lowest(stale_nodes)
                if v != kept_node:
                    work.ranks[v] = _rank(work, v, n_words, attempt)

        u = 0
        lowest_rank = np.inf
        for v in range(n_nodes):
            if work.ranks[v] < lowest_rank:
                u = v
                lowest_rank = work.ranks[v]
        if lowest_rank >= _HOPELESS or cost >= work.progress[0].cost:
            return _HOPELESS, _HOPELESS

        work.ranks[u] = np.inf
        work.trial[t] = work.nodes[u]
        message_cells = 1.0
        for word in range(n_words):
            neighbours = work.adjacency[u * n_words + word]
            work.adjacency[stale + word] |= neighbours
            while neighbours:
                v = (word << _WORD_SHIFT) + trailing_zeros(neighbours)
                neighbours = without_lowest(neighbours)
                message_cells *= work.variables[work.nodes[v]].n_live
                _inherit_neighbours(work, u, v, n_words, stale if attempt else -1)
        work.adjacency[stale + (u >> _WORD_SHIFT)] &= ~(1 << (u & _BIT_MASK))
        cost += message_cells * work.variables[work.nodes[u]].n_live
        room += message_cells
        if message_cells >= _EXPOSING_CELLS:
            _add_exposure(work, u, n_words, message_cells)
    return cost, room


@step
def _add_exposure(work: Workspace, u: int, n_words: int, message_cells: float) -> None:
    """Count the cells of node u's message for each of its variables."""
    for word in range(n_words):
        neighbours = work.adjacency[u * n_words + word]
        while neighbours:
            v = (word << _WORD_SHIFT) + trailing_zeros(neighbours)
            neighbours = without_lowest(neighbours)
            work.variables[work.nodes[v]].trial_exposure += message_cells


@step
def _inherit_neighbours(work: Workspace, u: int, v: int, n_words: int, stale: int) -> None:
    """Join v to the other neighbours of u, which is being eliminated.

    The nodes beside both ends of a new edge join the bit set that starts at ``stale``, unless that is -1.
    """
    if stale >= 0:
        for word in range(n_words):
            new_neighbours = work.adjacency[u * n_words + word] & ~work.adjacency[v * n_words + word]
            while new_neighbours:
                x = (word << _WORD_SHIFT) + trailing_zeros(new_neighbours)
                new_neighbours = without_lowest(new_neighbours)
                if x == v:
                    continue
                for other_word in range(n_words):
                    beside_both = work.adjacency[v * n_words + other_word] & work.adjacency[x * n_words + other_word]
                    work.adjacency[stale + other_word] |= beside_both

    for word in range(n_words):
        work.adjacency[v * n_words + word] |= work.adjacency[u * n_words + word]
    work.adjacency[v * n_words + (v >> _WORD_SHIFT)] &= ~(1 << (v & _BIT_MASK))
    work.adjacency[v * n_words + (u >> _WORD_SHIFT)] &= ~(1 << (u & _BIT_MASK))
