"""Compiled simulated annealing on a ``ContractionTree``.

``bits``, shaped (nodes, words), has the indices that each node's result keeps, as a bit set. ``sizes`` has the size of
each index. The last index is the row, and the others are the variables.
"""

from __future__ import annotations

import math

from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.jit.kernel import lean_kernel, step, trailing_zeros, without_lowest
from pgm_discrim.support.splitmix import uniform_of

WORD_BITS = 64
"""The indices in one word of a bit set."""

_WORD_SHIFT = 6  # A shift by this divides by ``WORD_BITS``.
_BIT_MASK = WORD_BITS - 1  # This mask gives the remainder of that division.
_STORING_COST = 3.0  # Storing one cell of a result takes about as long as adding this many terms to it.
_TOO_LARGE_COST = 1e4  # The cost, in terms, of one cell of a result that would not fit in memory.
_SEED_SHIFT = 40  # The seed goes in the high bits of the random keys, so that two stages share none.


@step
def _cells(indices: int, word: int, sizes: Floats) -> float:
    """The product of the sizes of some indices, which are the bits of word number ``word`` of a bit set."""
    cells = 1.0
    while indices:
        cells *= sizes[WORD_BITS * word + trailing_zeros(indices)]
        indices = without_lowest(indices)
    return cells


@step
def _storing_cost(cells: float, bits: Ints, a: int, b: int, sizes: Floats, max_cells: int) -> float:
    """The cost of storing the product of a and b, which has this many cells. The row takes no room in a tensor."""
    row = len(sizes) - 1
    row_word = bits[a, row >> _WORD_SHIFT] | bits[b, row >> _WORD_SHIFT]
    depends_on_row = (row_word >> (row & _BIT_MASK)) & 1
    limit = max_cells * (sizes[row] if depends_on_row else 1.0)
    return cells * (_TOO_LARGE_COST if cells > limit else _STORING_COST)


@step
def _cost(bits: Ints, a: int, b: int, c: int, top: int, sizes: Floats, max_cells: int) -> float:
    """The cost of multiplying a by b, and that by c to get ``top``, without that of storing ``top``."""
    inner_cells = 1.0  # The cells of the product of a and b.
    summed_cells = 1.0  # The joint states of the indices that this product sums out.
    added_cells = 1.0  # The joint states of the indices that only c brings in.
    for word in range(bits.shape[1]):
        in_a_or_b = bits[a, word] | bits[b, word]
        inner = in_a_or_b & (bits[c, word] | bits[top, word])
        inner_cells *= _cells(inner, word, sizes)
        summed_cells *= _cells(in_a_or_b & ~inner, word, sizes)
        added_cells *= _cells(bits[c, word] & ~inner, word, sizes)
    return inner_cells * (summed_cells + added_cells) + _storing_cost(inner_cells, bits, a, b, sizes, max_cells)


@lean_kernel
def anneal(children: Ints, bits: Ints, sizes: Floats, max_cells: int, beta: float, n_sweeps: int, seed: int) -> float:
    """At each node, propose to turn (a · b) · c into (a · c) · b, ``n_sweeps`` times over. Gives the tree's cost.

    Metropolis's rule on the logarithm of the cost, at the inverse temperature ``beta``, decides each proposal.
    ``children`` and ``bits`` are changed in place.
    """
    first_inner = (len(children) + 1) // 2
    key = seed << _SEED_SHIFT
    for _ in range(n_sweeps):
        for top in range(first_inner, len(children)):
            key += 2  # A move uses two random numbers.
            two_bits = int(4 * uniform_of(key))
            inner_side = two_bits & 1
            a_side = two_bits >> 1
            if children[top, inner_side] < first_inner:
                inner_side = 1 - inner_side
            inner = children[top, inner_side]
            if inner < first_inner:
                continue

            a = children[inner, a_side]
            b = children[inner, 1 - a_side]
            c = children[top, 1 - inner_side]
            ratio = _cost(bits, a, c, b, top, sizes, max_cells) / _cost(bits, a, b, c, top, sizes, max_cells)
            if ratio <= 1.0 or uniform_of(key + 1) < math.exp(-beta * math.log(ratio)):
                children[inner, 1 - a_side] = c
                children[top, 1 - inner_side] = b
                for word in range(bits.shape[1]):
                    bits[inner, word] = (bits[a, word] | bits[c, word]) & (bits[b, word] | bits[top, word])

    total_cost = 0.0
    for top in range(first_inner, len(children)):
        a = children[top, 0]
        b = children[top, 1]
        n_terms = 1.0
        n_cells = 1.0
        for word in range(bits.shape[1]):
            n_terms *= _cells(bits[a, word] | bits[b, word], word, sizes)
            n_cells *= _cells(bits[top, word], word, sizes)
        total_cost += n_terms + _storing_cost(n_cells, bits, a, b, sizes, max_cells)
    return total_cost
