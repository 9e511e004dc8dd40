"""A ``LogLinear`` whose one free table covers all predictors, as a function with every pair of them needs.

A junction tree would hold that table several times over, with an index for each cell.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property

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
    """The free cells are the possible rows, so p(x) is exp(free + ln Σ_c exp(fixed)), normalised."""

    saturated = True

    def __init__(self, domain: Domain, tables: Iterable[Table] = ()) -> None:
        scope = tuple(range(domain.n_predictors))
        way_out = "Use fewer variables or states, or fewer edges, as from simplify(f, max_edges=10, data=rows)"
        what = f"A clique of {amount(domain.cells(scope))} cells over {listing(domain.names(scope))}"
        require_memory(domain.cells(scope) * (_BYTES_PER_CELL + _BYTES_PER_CLASS * domain.n_classes), what, way_out)
        self.domain, self.layout = domain, Layout([scope], domain.sizes)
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
        return DenseCalibration(self.domain, free, *self._fixed)


class DenseCalibration:
    """The ``Calibration`` of a ``DenseLogLinear``. An incomplete row is summed over the cells that complete it."""

    def __init__(self, domain: Domain, free: Floats, fixed: Floats, summed: Floats) -> None:
        self.domain, self.temperature = domain, 1.0
        self._arrays = (np.array(domain.predictors.sizes, dtype=np.intp), free, fixed)
        weights = free + summed
        peak = float(weights.max())
        weights -= peak
        whole = float(np.exp(weights, out=weights).sum())
        weights /= whole
        self.log_z, self.marginals = peak + math.log(whole), weights

    def curvature(self, direction: Floats) -> Floats:
        return np.asarray(self.marginals * (direction - self.marginals @ direction))

    def log_joint(self, codes: Codes) -> Floats:
        return sum_completions(*self._arrays, np.ascontiguousarray(codes)) - self.log_z

    def expect(self, codes: Codes, weights: Floats) -> tuple[Floats, Floats]:
        log_joint = self.log_joint(codes)
        scores = given_labels(log_joint, self.domain.labels(codes))
        arrays = map(np.ascontiguousarray, (codes, log_joint + self.log_z, np.nan_to_num(softmax(scores)) * weights))
        return logsumexp(scores, axis=0), share_among_completions(*self._arrays, *arrays)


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
