"""A first, quick boosting with no limit on its paths, which shows what columns, cuts and pairs matter."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from pgm_discrim.core.forests import joined
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learners.boosting.boosted_trees import boosted_folds
from pgm_discrim.learners.boosting.folded_rows import FoldedRows
from pgm_discrim.support.arrays import Floats, Ints

_GROWTH = (10, 0.2, 3.0, 5.0, 0.5, False)  # The fields of ``Growth``: small trees and long steps.
_TREES, _FOLDS = 150, 3

# These were chosen by held-out log-loss on the benchmark's tables. Fewer bins lose on smooth classes, and more
# leave no room for interactions.
_BINS_PER_CUBE_ROOT = 2.0  # A column of average use gets this many bins per cube root of the number of rows.
_USE_EXPONENT = 0.3  # How that grows with the column's use.
_FEWEST_BINS, _MOST_BINS = 3, 32
_TRUSTED_ROWS = 1000  # With fewer rows the gains are mostly luck, and bins that follow them overfit.


@dataclass(frozen=True)
class Scouted:
    """The gains in log-loss that the scout's splits made.

    Attributes
    ----------
    usefulness
        Each predictor's gain over the mean one, plus a little so that none is zero.
    cuts
        For each predictor, the gain of cutting after each state but the last. It means something only on a scale.
    pairs
        ``{(i, j): gain}`` with i < j, for splits on one of the two below a split on the other.
    """

    usefulness: Floats
    cuts: list[Floats]
    pairs: dict[tuple[int, int], float]

    def n_bins(self, i: int, n_rows: float) -> int:
        """How many bins a numeric column deserves."""
        wanted = _BINS_PER_CUBE_ROOT * n_rows ** (1 / 3) * self.usefulness[i] ** _USE_EXPONENT
        return int(np.clip(round(wanted), _FEWEST_BINS, _MOST_BINS))

    def merged_states(self, i: int, rows: WeightedRows, n_bins: int) -> Ints:
        """For each state of a numeric column, its place among at most ``n_bins`` wider bins.

        The cuts are quantiles of a mix of the rows and the gains, so bins are narrow where f is steep.
        """
        shares = np.minimum(rows.shares(i), 1 / n_bins)  # A heavy value needs no more than one bin.
        if len(shares) <= n_bins:
            return np.arange(len(shares))
        beside = shares[1:] + shares[:-1]
        trust = 1 / (1 + (_TRUSTED_ROWS / rows.weights.sum()) ** 2)
        mix = np.cumsum(beside / beside.sum() + trust * self.cuts[i] / (self.cuts[i].sum() + 1e-12))
        lasts = np.unique(np.searchsorted(mix / mix[-1], np.arange(1, n_bins) / n_bins))
        return np.searchsorted(lasts, np.arange(len(shares)))


def scout(folds: FoldedRows, rng: np.random.Generator) -> Scouted:
    """Boost on complete rows, and add up the gains."""
    parts = boosted_folds(FoldedRows(folds.rows, folds.held[:_FOLDS]), None, _GROWTH, _TREES, rng)
    forest, gains = joined([part.forest for part in parts]), np.concatenate([part.gains for part in parts])
    sizes = folds.rows.domain.predictors.sizes
    cuts = [np.zeros(size - 1) for size in sizes]
    pairs: Counter[tuple[int, int]] = Counter()
    parent, variable = forest.parent.tolist(), forest.variable.tolist()
    for node in np.flatnonzero(gains).tolist():
        i, start, gain, above = variable[node], forest.start[node], gains[node], parent[node]
        cuts[i][np.count_nonzero(forest.allowed[start : start + sizes[i]]) - 1] += gain
        while parent[above] >= 0:
            if variable[above] != i:
                pairs[min(i, variable[above]), max(i, variable[above])] += gain
            above = parent[above]
    totals = np.array([own.sum() for own in cuts]) + 1e-12
    return Scouted(totals / totals.mean() + 0.05, cuts, dict(pairs))
