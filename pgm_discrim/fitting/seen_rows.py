"""Whether a network's CPDs were fitted to some rows. If they were, none of those rows can be held out from them."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import numpy as np

from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Floats, Scope

_LEAST_VARIANCE = 4.0  # A count with this much variance is about normal, by the usual rule of thumb.
_FITTED_VARIANCE = 1 / 3  # The share of chance variation that is left if the rows were two thirds of what a fit saw.
_TEST_LEVEL = 0.001


def checksum(rows: WeightedRows, scope: Scope) -> int:
    """A number that stands for the rows' counts on one CPD's cells, which ``Counts.checksum`` remembers."""
    return zlib.crc32(_counts(rows, scope).astype(np.float32).tobytes())


def were_fitted_to(rows: WeightedRows, cpds: CpdLayout, tables: Sequence[int]) -> bool:
    """Whether the network's CPDs at these places in ``cpds.scopes`` came from the rows, as far as that can be told."""
    in_order = cpds.in_order
    remembered = {t: counts.checksum for t in tables if (counts := in_order[t].counts) and counts.checksum is not None}
    if remembered and all(checksum(rows, cpds.scopes[t]) == number for t, number in remembered.items()):
        return True

    # Training for decisions leaves the CPDs with the class far from the counts, so the others are tested apart.
    with_class = [t for t in tables if cpds.domain.target in cpds.scopes[t]]
    without_class = [t for t in tables if cpds.domain.target not in cpds.scopes[t]]
    return any(_fit_too_well(rows, cpds, group) for group in (with_class, without_class) if group)


def _counts(rows: WeightedRows, scope: Scope) -> Floats:
    """The weight in each cell of a scope, over the rows that have all its variables."""
    codes = rows.codes[list(scope)]
    has_all = codes.min(axis=0) >= 0
    shape = rows.domain.shape(scope)
    cells = np.ravel_multi_index(tuple(codes[:, has_all]), shape)
    return np.bincount(cells, rows.weights[has_all], rows.domain.cells(scope)).reshape(shape).astype(np.float64)


def _fit_too_well(rows: WeightedRows, cpds: CpdLayout, tables: Sequence[int]) -> bool:
    """Whether some CPDs match the rows' counts more closely than even the true ones would.

    This is the lower tail of a chi-squared test, as in Fisher's *Has Mendel's Work Been Rediscovered?* (1936).
    """
    from scipy.special import chdtr

    probability_tables = cpds.views(cpds.probabilities())
    squares_by_table = []
    for t in tables:
        counts = _counts(rows, cpds.scopes[t])
        expected = counts.sum(axis=-1, keepdims=True) * probability_tables[t]
        variances = expected * (1 - probability_tables[t])
        is_normal = variances >= _LEAST_VARIANCE
        squares_by_table.append((counts - expected)[is_normal] ** 2 / variances[is_normal])

    squares = np.concatenate(squares_by_table)
    if not len(squares) or squares.mean() > _FITTED_VARIANCE:
        return False
    # The two cells of a binary column have one score, so each cell counts as half a degree of freedom.
    return bool(chdtr(len(squares) / 2, squares.sum() / 2) < _TEST_LEVEL)
