"""Drawing the missing values of training rows, for the learners that need every cell."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Ints

_IMPUTED_ROWS = 2000  # Incomplete rows are drawn repeatedly until there are about this many, to average out the luck.
_MAX_REPEATS = 5  # The most draws that this gives one row.
_MAX_COPIES = 100  # A heavy row gets a draw for each unit of its weight, up to this round figure.
_MOSTLY_MISSING = 0.5  # Only a column that lacks a larger share of its cells has any draws shuffled.
_LUCK = 2.0  # A χ² of up to this many times its degrees of freedom is put down to luck.
_TINY = 1e-9  # Prevents 0/0 where a χ² has no degrees of freedom.


def shuffled_shares(rows: WeightedRows) -> dict[int, float]:
    """For each column that is mostly missing in these labelled rows, the share of its draws that should be shuffled.

    Draws repeat whatever the few observed cells happen to say of the class, and a learner would take each for more
    evidence. So they are shuffled as far as luck explains that, and the more so the more missing values there are.
    """
    missing_shares = (rows.predictor_codes == MISSING) @ rows.weights / rows.weights.sum()
    shares = {}
    for i in np.flatnonzero(missing_shares > _MOSTLY_MISSING).tolist():
        counts = rows.counts((i,))
        if not counts.any():
            continue
        counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        chi_squared = ((counts - expected) ** 2 / expected).sum()
        degrees_of_freedom = np.prod(np.subtract(counts.shape, 1))
        lucky_chi_squared = _LUCK * degrees_of_freedom + _TINY

        excess_missing = 2 * missing_shares[i] - 1  # From 0 if half the cells are missing, to 1 if all are.
        shares[i] = float(excess_missing * lucky_chi_squared / max(lucky_chi_squared, chi_squared))
    return shares


def filled_copies(
    rows: WeightedRows, model: Distribution, rng: np.random.Generator, shares_to_shuffle: Mapping[int, float]
) -> tuple[WeightedRows, Ints]:
    """The rows imputed from the model, a few times each; and the position of the row that each copy came from.

    ``shares_to_shuffle`` has, for some columns, the share of their draws that are then shuffled among the rows.
    """
    is_incomplete = ~rows.complete
    min_copies = np.clip(_IMPUTED_ROWS // max(1, is_incomplete.sum()), 1, _MAX_REPEATS)
    n_copies = np.where(is_incomplete, np.clip(np.ceil(rows.weights), min_copies, _MAX_COPIES), 1).astype(int)
    origins = np.repeat(np.arange(len(rows)), n_copies)

    codes = model.draw(Evidence(rows.codes.take(origins, axis=1)), rng)
    for i, share in shares_to_shuffle.items():
        was_drawn = rows.codes[i, origins] < 0
        shuffled = np.flatnonzero(was_drawn & (rng.random(len(origins)) < share))
        codes[i, shuffled] = codes[i, rng.permutation(shuffled)]
    return WeightedRows(rows.domain, codes, (rows.weights / n_copies)[origins]), origins
