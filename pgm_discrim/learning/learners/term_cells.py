"""f's terms on one set of complete rows, arranged for a solver that scores and counts them many times."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table
from pgm_discrim.learning.learners.softmax_regression import ridge, softmax_regression
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.budget import UNLIMITED, Budget

_MANY_CLASSES = 8  # From so many on, a sparse matrix is quicker in any case, since it adds all classes at once.

# A table into which small terms are merged may have one cell for this many rows, within the two limits below.
_ROWS_PER_MERGED_CELL = 8
_MIN_MERGED_CELLS = 16
_MAX_MERGED_CELLS = 256

# The counted work of a solver's step: its calls of NumPy; and for one class, a row, a cell and a look-up.
_STEP_NANOSECONDS = 150_000.0
_ROW_NANOSECONDS = 12.0
_CELL_NANOSECONDS = 50.0
_LOOKUP_NANOSECONDS = 1.2


class TermCells:
    """Maps the values of f's terms to the scores of fixed rows, and back, as a solver does at each step.

    Only the cells in ``used`` have values. Small terms are merged, so that a row needs fewer look-ups. Terms with more
    cells than the rows could fill go through a sparse matrix, which leaves the empty cells out.

    Parameters
    ----------
    budget
        Each ``gather`` counts one step of a solver against it, and raises TimeoutError once it is spent.
    depth
        How many values each cell will have: usually one for each class.
    """

    def __init__(self, layout: Layout, codes: Codes, budget: Budget = UNLIMITED, depth: int = 1) -> None:
        self.layout = layout
        self.used: Ints | slice = slice(None)
        self._codes = codes
        self._budget = budget
        self._merged: Layout | None = None
        self._spread: Any  # A sparse matrix from the used cells to the merged tables' cells, or else to the rows.

        n_rows = codes.shape[1]
        if depth >= _MANY_CLASSES or layout.size > n_rows * len(layout.scopes):
            design = layout.design(codes)
            self.used = np.unique(design.indices).astype(np.intp)
            self._spread = design[:, self.used]
        else:
            max_cells = int(np.clip(n_rows // _ROWS_PER_MERGED_CELL, _MIN_MERGED_CELLS, _MAX_MERGED_CELLS))
            self._merged, self._spread = layout.grouped(max_cells)
        self._collect = self._spread.T.tocsr()

        n_lookups = 0 if self._merged is None else n_rows * len(self._merged.scopes)
        per_class = _ROW_NANOSECONDS * n_rows + _CELL_NANOSECONDS * self._spread.shape[1]
        per_class += _LOOKUP_NANOSECONDS * (n_lookups + self._spread.nnz)
        self._step_nanoseconds = _STEP_NANOSECONDS + depth * per_class

    def fit(
        self, offset: Floats, labels: Floats, weights: Floats, penalty: Floats | float, scale: Floats, **options: Any
    ) -> tuple[list[Table], float]:
        """The terms of a ridge ``softmax_regression`` from zero, and its loss. A cell with no row stays at zero."""
        n_classes = len(labels)
        start = np.zeros((n_classes, scale.shape[-1]))
        used_values, loss = softmax_regression(
            self.gather, self.scatter, offset, labels, weights, ridge(penalty), start, scale, **options
        )
        values = np.zeros((n_classes, self.layout.size))
        values[:, self.used] = used_values
        return self.layout.unpack(values), loss

    def gather(self, values: Floats) -> Floats:
        """Each row's sum of the values in its cells: from (depth, used cells) to (depth, rows)."""
        self._budget.spend(self._step_nanoseconds)
        spread = (self._spread @ values.T).T
        if self._merged is None:
            return np.ascontiguousarray(spread)
        return self._merged.gather(spread, self._codes)

    def scatter(self, weights: Floats) -> Floats:
        """Each cell's sum of the weights of its rows: from (depth, rows) to (depth, used cells)."""
        counts = weights if self._merged is None else self._merged.scatter(weights, self._codes)
        return np.asarray(self._collect @ counts.T).T
