"""A ``LogLinear`` whose one free table covers all predictors, as a function with every pair of them needs.

A junction tree would hold that table several times over, with an index for each cell.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from pgm_discrim.core.decisions import given_labels
from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table, total
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Codes, Floats, Ints, logsumexp, softmax
from pgm_discrim.support.jit.kernel import inlined, interpretable
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.wording import amount, listing

_BYTES_PER_CLASS = 32  # For each cell and class: the fixed tables' sum, and its working copies.
_BYTES_PER_CELL = 128  # The vectors over all cells that a fit holds at once.


class DenseLogLinear:
    """A ``LogLinear`` with one free cell for each possible row.

    p(x) is proportional to exp(free + ln Σ_c exp(fixed)), where the sum is over the classes.
    """

    saturated = True

    def __init__(self, domain: Domain, tables: Iterable[Table] = ()) -> None:
        scope = tuple(range(domain.n_predictors))
        way_out = "Use fewer variables or states, or fewer edges, as from simplify(f, max_edges=10, data=rows)"
        n_cells = domain.cells(scope)
        subject = f"A clique of {amount(n_cells)} cells over {listing(domain.names(scope))}"
        require_memory(n_cells * (_BYTES_PER_CELL + _BYTES_PER_CLASS * domain.n_classes), subject, way_out)

        self.domain = domain
        self.layout = Layout([scope], domain.sizes)
        self._tables = list(tables)

    @cached_property
    def _fixed(self) -> tuple[Floats, Floats]:
        """The fixed tables' sum, shaped (classes, cells), and its sum over the classes."""
        values = total(self._tables, self.layout.scopes[0], self.domain, self.domain.n_classes, "Use fewer variables")
        by_class = np.ascontiguousarray(values.reshape(-1, self.domain.n_classes).T)
        return by_class, logsumexp(by_class, axis=0)

    def can_hold(self, tables: Iterable[Table]) -> bool:
        return True

    def fixing(self, tables: Iterable[Table]) -> DenseLogLinear:
        return DenseLogLinear(self.domain, tables)

    def at(self, free: Floats, temperature: float = 1.0) -> DenseCalibration:
        fixed, fixed_over_classes = self._fixed
        return DenseCalibration(self.domain, free, fixed, fixed_over_classes)


class DenseCalibration:
    """The ``Calibration`` of a ``DenseLogLinear``. An incomplete row is summed over the cells that complete it."""

    def __init__(self, domain: Domain, free: Floats, fixed: Floats, fixed_over_classes: Floats) -> None:
        self.domain = domain
        self.temperature = 1.0
        self._sizes = np.array(domain.predictors.sizes, dtype=np.intp)
        self._free = free
        self._fixed = fixed

        # A softmax in place, since the table is large.
        weights = free + fixed_over_classes
        peak = float(weights.max())
        weights -= peak
        np.exp(weights, out=weights)
        total_weight = float(weights.sum())
        weights /= total_weight
        self.log_z = peak + math.log(total_weight)
        self.marginals = weights

    def curvature(self, direction: Floats) -> Floats:
        return np.asarray(self.marginals * (direction - self.marginals @ direction))

    def log_joint(self, codes: Codes) -> Floats:
        return sum_completions(self._sizes, self._free, self._fixed, np.ascontiguousarray(codes)) - self.log_z

    def expect(self, codes: Codes, weights: Floats) -> tuple[Floats, Floats]:
        log_joint = self.log_joint(codes)
        scores = given_labels(log_joint, self.domain.labels(codes))
        log_sums = np.ascontiguousarray(log_joint + self.log_z)
        class_weights = np.ascontiguousarray(np.nan_to_num(softmax(scores)) * weights)
        counts = share_among_completions(
            self._sizes, self._free, self._fixed, np.ascontiguousarray(codes), log_sums, class_weights
        )
        return logsumexp(scores, axis=0), counts


@inlined
def _completions(sizes: Ints, codes: Codes, row: int, cells: Ints) -> Ints:
    """The cells that agree with a row's observed predictors, written at the start of ``cells``."""
    cells[0] = 0
    n_cells = 1
    stride = 1
    observed_offset = 0
    for i in range(len(sizes) - 1, -1, -1):
        if codes[i, row] >= 0:
            observed_offset += stride * int(codes[i, row])
        else:
            for c in range(n_cells, n_cells * sizes[i]):
                cells[c] = cells[c - n_cells] + stride
            n_cells *= sizes[i]
        stride *= sizes[i]
    for c in range(n_cells):
        cells[c] += observed_offset
    return cells[:n_cells]


def _interpreted_steps(sizes: Ints, free: Floats, fixed: Floats, codes: Codes, *_: Any) -> int:
    """The steps of an interpreted call, if every row had to visit every cell."""
    return int(fixed.size * codes.shape[1])


@interpretable(_interpreted_steps)
def sum_completions(sizes: Ints, free: Floats, fixed: Floats, codes: Codes) -> Floats:
    """ln Σ exp(free + fixed) over each row's completions, shaped (classes, rows)."""
    log_sums = np.empty((len(fixed), codes.shape[1]))
    buffer = np.empty(len(free), dtype=np.intp)
    for row in range(codes.shape[1]):
        cells = _completions(sizes, codes, row, buffer)
        for k in range(len(fixed)):
            peak = -np.inf
            for cell in cells:
                peak = max(peak, free[cell] + fixed[k, cell])
            weight = 0.0
            for cell in cells:
                weight += math.exp(free[cell] + fixed[k, cell] - peak)
            log_sums[k, row] = peak + math.log(weight) if peak > -np.inf else peak
    return log_sums


@interpretable(_interpreted_steps)
def share_among_completions(
    sizes: Ints, free: Floats, fixed: Floats, codes: Codes, log_sums: Floats, weights: Floats
) -> Floats:
    """Each cell's share of weights[class, row], over all rows and classes. ``sum_completions`` gives ``log_sums``."""
    counts = np.zeros(len(free))
    buffer = np.empty(len(free), dtype=np.intp)
    for row in range(codes.shape[1]):
        cells = _completions(sizes, codes, row, buffer)
        for k in range(len(fixed)):
            if weights[k, row] != 0.0:
                for cell in cells:
                    counts[cell] += weights[k, row] * math.exp(free[cell] + fixed[k, cell] - log_sums[k, row])
    return counts
