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
    return 3 * len(values) + len(columns.receivers)


@inlined
def _log_sum(logs: Floats, first: int, stop: int) -> float:
    if stop - first == 1:
        return float(logs[first])
    peak, total = -np.inf, 0.0
    for c in range(first, stop):
        peak = max(peak, logs[c])
    for c in range(first, stop):
        total += math.exp(logs[c] - peak) if logs[c] != peak else 1.0
    return peak + math.log(total)


@interpretable(_steps, 1.0)
def log_sums(columns: ColumnRanges, logs: Floats) -> Floats:
    """The logarithm of each column's sum."""
    sums = np.empty(len(columns.first))
    for k in range(len(sums)):
        sums[k] = _log_sum(logs, columns.first[k], columns.stop[k])
    return sums


@interpretable(_steps, 1.0)
def normalize(columns: ColumnRanges, logs: Floats) -> None:
    """Move each column's sum to its receivers."""
    first, stop, links, receivers = columns
    for k in range(len(first)):
        total = _log_sum(logs, first[k], stop[k])
        for c in range(first[k], stop[k]):
            logs[c] -= total
        for link in range(links[k], links[k + 1]):
            logs[receivers[link]] += total


@interpretable(_steps, 1.0)
def push_forward(columns: ColumnRanges, change: Floats, probabilities: Floats) -> None:
    """The derivative of ``normalize``, applied to a change."""
    first, stop, links, receivers = columns
    for k in range(len(first)):
        mean = 0.0
        for c in range(first[k], stop[k]):
            mean += change[c] * probabilities[c]
        for c in range(first[k], stop[k]):
            change[c] -= mean
        for link in range(links[k], links[k + 1]):
            change[receivers[link]] += mean


@interpretable(_steps, 1.0)
def pull_back(columns: ColumnRanges, slope: Floats, probabilities: Floats) -> None:
    """The transpose of ``push_forward``."""
    first, stop, links, receivers = columns
    for k in range(len(first) - 1, -1, -1):
        total = 0.0
        for c in range(first[k], stop[k]):
            total += slope[c]
        for link in range(links[k], links[k + 1]):
            total -= slope[receivers[link]]
        for c in range(first[k], stop[k]):
            slope[c] -= total * probabilities[c]
