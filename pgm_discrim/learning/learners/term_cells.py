"""f's terms on one set of complete rows, arranged for a solver that scores and counts them many times."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table
from pgm_discrim.learning.learners.softmax_regression import ridge, softmax_regression
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.clock import check_deadline

_DEEP = 8  # From so many classes on, a sparse matrix is quicker in any case, since it adds all classes at once.


class TermCells:
    """``Layout.gather`` and ``Layout.scatter`` for fixed rows, with values only for the cells in ``used``.

    Small terms are merged, so that a row needs fewer look-ups. Terms with more cells than the rows could fill go
    through a sparse matrix, which leaves the empty cells out. Past the ``deadline``, ``gather`` raises TimeoutError.
    """

    def __init__(self, layout: Layout, codes: Codes, deadline: float = math.inf, depth: int = 1) -> None:
        self.layout, self._codes, self._deadline = layout, codes, deadline
        self.used: Ints | slice = slice(None)
        self._merged: Layout | None = None
        self._spread: Any
        if depth >= _DEEP or layout.size > codes.shape[1] * len(layout.scopes):
            design = layout.design(codes)
            self.used = np.unique(design.indices).astype(np.intp)
            self._spread = design[:, self.used]
        else:
            self._merged, self._spread = layout.grouped(int(np.clip(codes.shape[1] // 8, 16, 256)))
        self._collect = self._spread.T.tocsr()

    def fit(
        self, offset: Floats, labels: Floats, weights: Floats, penalty: Floats | float, scale: Floats, **options: Any
    ) -> tuple[list[Table], float]:
        """The terms of a ridge ``softmax_regression`` from zero, and its loss. A cell with no row stays at zero."""
        start, found = np.zeros((len(labels), scale.shape[-1])), np.zeros((len(labels), self.layout.size))
        found[:, self.used], loss = softmax_regression(
            self.gather, self.scatter, offset, labels, weights, ridge(penalty), start, scale, **options
        )
        return self.layout.unpack(found), loss

    def gather(self, values: Floats) -> Floats:
        """From (depth, used cells) to (depth, rows)."""
        check_deadline(self._deadline)
        spread = (self._spread @ values.T).T
        return np.ascontiguousarray(spread) if self._merged is None else self._merged.gather(spread, self._codes)

    def scatter(self, weights: Floats) -> Floats:
        """From (depth, rows) to (depth, used cells)."""
        counts = weights if self._merged is None else self._merged.scatter(weights, self._codes)
        return np.asarray(self._collect @ counts.T).T
