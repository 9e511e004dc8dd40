"""The compiled loop of backward induction over partial rows."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.jit.kernel import interpretable


@interpretable(lambda sizes, *given: (given[-1] - given[-2]) * (2 + len(sizes)), 1.0)
def induct(
    sizes: Ints,
    strides: Ints,
    costs: Floats,
    margin: float,
    mass: Floats,
    values: Floats,
    choices: NDArray[np.int8],
    start: int,
    stop: int,
) -> None:
    """Turn the ``values`` of some cells from the cost of deciding there into the least cost of any plan.

    Each test's axis has a place for each of its results, and a last for "not done", so a cell's successors come before
    it. Costs are multiplied by the cell's probability, its ``mass``. ``choices`` gets the best test, or stays at -1.
    The cheaper tests are tried first, and a later one must win by the ``margin``, so that rounding settles no tie.
    """
    digits, order = start // strides % (sizes + 1), np.argsort(costs, kind="mergesort")
    for cell in range(start, stop):
        best = values[cell]
        for t in order:
            if digits[t] == sizes[t] and costs[t] * mass[cell] < best:
                total = costs[t] * mass[cell]
                for back in range(1, sizes[t] + 1):
                    total += values[cell - back * strides[t]]
                if total + margin * mass[cell] < best:
                    best, choices[cell] = total, t
        values[cell] = best
        for t in range(len(sizes) - 1, -1, -1):
            digits[t] = digits[t] + 1 if digits[t] < sizes[t] else 0
            if digits[t]:
                break
