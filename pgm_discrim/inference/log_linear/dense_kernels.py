"""Compiled sums over the cells that complete a row, in one table over all predictors."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.jit.kernel import inlined, interpretable


@inlined
def _completions(sizes: Ints, codes: Codes, row: int, cells: Ints) -> Ints:
    """The cells that agree with a row's observed predictors, written at the start of ``cells``."""
    cells[0], n, stride, base = 0, 1, 1, 0
    for i in range(len(sizes) - 1, -1, -1):
        if codes[i, row] >= 0:
            base += stride * int(codes[i, row])
        else:
            for c in range(n, n * sizes[i]):
                cells[c] = cells[c - n] + stride
            n *= sizes[i]
        stride *= sizes[i]
    for c in range(n):
        cells[c] += base
    return cells[:n]


@interpretable(lambda sizes, free, fixed, codes, *_: fixed.size * codes.shape[1])
def sum_completions(sizes: Ints, free: Floats, fixed: Floats, codes: Codes) -> Floats:
    """ln Σ exp(free + fixed) over each row's completions, shaped (classes, rows)."""
    out, buffer = np.empty((len(fixed), codes.shape[1])), np.empty(len(free), dtype=np.intp)
    for row in range(codes.shape[1]):
        cells = _completions(sizes, codes, row, buffer)
        for k in range(len(fixed)):
            peak, weight = -np.inf, 0.0
            for cell in cells:
                peak = max(peak, free[cell] + fixed[k, cell])
            for cell in cells:
                weight += math.exp(free[cell] + fixed[k, cell] - peak)
            out[k, row] = peak + math.log(weight) if peak > -np.inf else peak
    return out


@interpretable(lambda sizes, free, fixed, codes, *_: fixed.size * codes.shape[1])
def share_among_completions(
    sizes: Ints, free: Floats, fixed: Floats, codes: Codes, sums: Floats, weights: Floats
) -> Floats:
    """Each cell's share of weights[class, row], over all rows and classes. ``sums`` are ``sum_completions``."""
    counts, buffer = np.zeros(len(free)), np.empty(len(free), dtype=np.intp)
    for row in range(codes.shape[1]):
        cells = _completions(sizes, codes, row, buffer)
        for k in range(len(fixed)):
            if weights[k, row] != 0.0:
                for cell in cells:
                    counts[cell] += weights[k, row] * math.exp(free[cell] + fixed[k, cell] - sums[k, row])
    return counts
