"""Compiled passes over columns of cells, for ``Normalizer`` and ``TiedCells``."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.jit.kernel import inlined, interpretable

Places = NDArray[np.uint32]


class ColumnRanges(NamedTuple):
    """Columns in the order in which they are normalised.

    Column k has the cells from ``first[k]`` up to ``stop[k]``. Its sum goes to the cells
    ``receivers[links[k]:links[k + 1]]``, which lie in later columns or in none.
    """

    first: Places
    stop: Places
    links: Places
    receivers: Places


def _steps(columns: ColumnRanges, values: Floats, *_: Floats) -> float:
    """About how many steps a kernel here takes: three passes over the cells, and one over the receivers."""
    return 3 * len(values) + len(columns.receivers)


@inlined
def _log_sum(logs: Floats, first: int, stop: int) -> float:
    """The logarithm of the sum of ``exp(logs[first:stop])``."""
    if stop - first == 1:
        return float(logs[first])
    peak = -np.inf
    for cell in range(first, stop):
        peak = max(peak, logs[cell])
    total = 0.0
    for cell in range(first, stop):
        total += math.exp(logs[cell] - peak) if logs[cell] != peak else 1.0  # The peak itself needs no exponential.
    return peak + math.log(total)


@interpretable(_steps, 1.0)
def log_sums(columns: ColumnRanges, logs: Floats) -> Floats:
    """The logarithm of each column's sum.

    Unlike ``cpd_layout.log_sums``, it takes columns that are not adjacent, such as the unsolved ones alone.
    """
    sums = np.empty(len(columns.first))
    for k in range(len(sums)):
        sums[k] = _log_sum(logs, columns.first[k], columns.stop[k])
    return sums


@interpretable(_steps, 1.0)
def normalize(columns: ColumnRanges, logs: Floats) -> None:
    """In place and in logarithms, divide each column by its sum, and multiply its receivers by that sum."""
    first, stop, links, receivers = columns
    for k in range(len(first)):
        log_sum = _log_sum(logs, first[k], stop[k])
        for cell in range(first[k], stop[k]):
            logs[cell] -= log_sum
        for link in range(links[k], links[k + 1]):
            logs[receivers[link]] += log_sum


@interpretable(_steps, 1.0)
def push_forward(columns: ColumnRanges, change: Floats, probabilities: Floats) -> None:
    """In place, multiply a ``change`` in the logarithms by the Jacobian of ``normalize``.

    ``probabilities`` has each cell's share of its column, at the point where the derivative is taken.
    """
    first, stop, links, receivers = columns
    for k in range(len(first)):
        mean = 0.0
        for cell in range(first[k], stop[k]):
            mean += change[cell] * probabilities[cell]
        for cell in range(first[k], stop[k]):
            change[cell] -= mean
        for link in range(links[k], links[k + 1]):
            change[receivers[link]] += mean


@interpretable(_steps, 1.0)
def pull_back(columns: ColumnRanges, gradient: Floats, probabilities: Floats) -> None:
    """In place, multiply a ``gradient`` by the transposed Jacobian of ``normalize``, from the last column back.

    ``probabilities`` has each cell's share of its column, at the point where the derivative is taken.
    """
    first, stop, links, receivers = columns
    for k in range(len(first) - 1, -1, -1):
        total = 0.0
        for cell in range(first[k], stop[k]):
            total += gradient[cell]
        for link in range(links[k], links[k + 1]):
            total -= gradient[receivers[link]]
        for cell in range(first[k], stop[k]):
            gradient[cell] -= total * probabilities[cell]
