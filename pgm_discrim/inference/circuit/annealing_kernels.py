"""Compiled simulated annealing on a ``ContractionTree``. ``bits`` has each node's indices as a bit set."""

from __future__ import annotations

import math

from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.jit.kernel import lean_kernel, step, trailing_zeros, without_lowest
from pgm_discrim.support.splitmix import uniform_of

_TERMS_PER_NODE = 3.0  # Storing one cell of a result takes about as long as adding so many terms to it.
_TOO_LARGE = 1e4  # The same for a result that would not fit.


@step
def _cells(word: int, place: int, sizes: Floats) -> float:
    cells = 1.0
    while word:
        cells *= sizes[64 * place + trailing_zeros(word)]
        word = without_lowest(word)
    return cells


@step
def _storing(cells: float, bits: Ints, a: int, b: int, sizes: Floats, most_cells: int) -> float:
    """The cost of storing the product of a and b. The last index is the row, which takes no room in a tensor."""
    row = len(sizes) - 1
    by_row = (bits[a, row >> 6] | bits[b, row >> 6]) >> (row & 63) & 1
    return cells * (_TOO_LARGE if cells > most_cells * (sizes[row] if by_row else 1.0) else _TERMS_PER_NODE)


@step
def _cost(bits: Ints, a: int, b: int, c: int, top: int, sizes: Floats, most_cells: int) -> float:
    """The cost of multiplying a by b, and that by c to get ``top``, without that of storing ``top``."""
    first, kept, second = 1.0, 1.0, 1.0
    for w in range(bits.shape[1]):
        both = bits[a, w] | bits[b, w]
        between = both & (bits[c, w] | bits[top, w])
        kept *= _cells(between, w, sizes)
        first *= _cells(both & ~between, w, sizes)
        second *= _cells(bits[c, w] & ~between, w, sizes)
    return kept * (first + second) + _storing(kept, bits, a, b, sizes, most_cells)


@lean_kernel
def anneal(children: Ints, bits: Ints, sizes: Floats, most_cells: int, beta: float, sweeps: int, seed: int) -> float:
    """At each node, propose to turn (a · b) · c into (a · c) · b, ``sweeps`` times over. Gives the tree's cost."""
    first, key = (len(children) + 1) // 2, seed << 40
    for _ in range(sweeps):
        for top in range(first, len(children)):
            key += 2
            choice = int(4 * uniform_of(key))
            side, turn = choice & 1, choice >> 1
            side = side if children[top, side] >= first else 1 - side
            inner, c = children[top, side], children[top, 1 - side]
            if inner < first:
                continue
            a, b = children[inner, turn], children[inner, 1 - turn]
            ratio = _cost(bits, a, c, b, top, sizes, most_cells) / _cost(bits, a, b, c, top, sizes, most_cells)
            if ratio <= 1.0 or uniform_of(key + 1) < math.exp(-beta * math.log(ratio)):
                children[inner, 1 - turn], children[top, 1 - side] = c, b
                for w in range(bits.shape[1]):
                    bits[inner, w] = (bits[a, w] | bits[c, w]) & (bits[b, w] | bits[top, w])
    total = 0.0
    for top in range(first, len(children)):
        terms, kept = 1.0, 1.0
        for w in range(bits.shape[1]):
            terms *= _cells(bits[children[top, 0], w] | bits[children[top, 1], w], w, sizes)
            kept *= _cells(bits[top, w], w, sizes)
        total += terms + _storing(kept, bits, children[top, 0], children[top, 1], sizes, most_cells)
    return total
