"""Drawing the missing values of training rows, for the learners that need every cell."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Ints

_IMPUTED_ROWS = (
    2000  # Rows with missing values are drawn repeatedly until there are about this many, to average out the luck.
)
_MOST_COPIES = 5  # The most draws that this gives one row.
_LUCK = 2.0  # A χ² of up to this many times its degrees of freedom is put down to luck.


def doubtful_columns(rows: WeightedRows) -> dict[int, float]:
    """For each column that is mostly missing in these labelled rows, the share of its draws that should be shuffled.

    Draws repeat whatever the few observed cells happen to say of the class, and a learner would take each for more
    evidence. So they are shuffled as far as luck explains that, and the more so the more missing values there are.
    """
    doubts = {}
    for i, share in enumerate((rows.predictor_codes == MISSING) @ rows.weights / rows.weights.sum()):
        if share > 0.5 and (counts := rows.counts((i,))).any():
            counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
            expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
            luck = _LUCK * np.prod(np.subtract(counts.shape, 1)) + 1e-9
            doubts[i] = float((2 * share - 1) * luck / max(luck, ((counts - expected) ** 2 / expected).sum()))
    return doubts


def filled_copies(
    rows: WeightedRows, model: Distribution, rng: np.random.Generator, doubts: Mapping[int, float]
) -> tuple[WeightedRows, Ints]:
    """The rows imputed from the model, a few times each; and the position of each copy's own row.

    ``doubts`` come from ``doubtful_columns``.
    """
    gaps = ~rows.complete
    fewest = np.clip(_IMPUTED_ROWS // max(1, gaps.sum()), 1, _MOST_COPIES)
    copies = np.where(gaps, np.clip(np.ceil(rows.weights), fewest, 100), 1).astype(int)
    origins = np.repeat(np.arange(len(rows)), copies)
    codes = model.draw(Evidence(rows.codes.take(origins, axis=1)), rng)
    for i, doubt in doubts.items():
        shuffled = np.flatnonzero((rows.codes[i, origins] < 0) & (rng.random(len(origins)) < doubt))
        codes[i, shuffled] = codes[i, rng.permutation(shuffled)]
    return WeightedRows(rows.domain, codes, (rows.weights / copies)[origins]), origins
