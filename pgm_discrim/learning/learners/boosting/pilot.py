"""A first, quick boosting with no limit on its paths, which shows what columns, cuts and pairs matter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgm_discrim.core.forests import joined
from pgm_discrim.learning.learners.boosting.boosted_trees import boosted_folds
from pgm_discrim.learning.learners.folds import FoldedRows
from pgm_discrim.support.arrays import Floats, Scope

_GROWTH = (10, 0.2, 3.0, 5.0, 0.5, False)  # The fields of ``Growth``: small trees and long steps.
_TREES = 150


@dataclass(frozen=True)
class PilotModel:
    """The gains in log-loss that the pilot model's splits made.

    Attributes
    ----------
    usefulness
        Each predictor's gain over the mean one, plus a little so that none is zero.
    cuts
        For each predictor, the gain of cutting after each state but the last. It means something only on a scale.
    pairs
        ``{(i, j): gain}`` with i < j, for splits on one of the two below a split on the other.
    loss
        The log-loss that was left, summed over the held-out rows.
    """

    usefulness: Floats
    cuts: list[Floats]
    pairs: dict[tuple[int, int], float]
    loss: float


def loss_within(folds: FoldedRows, cliques: Sequence[Scope], rng: np.random.Generator) -> float:
    """``PilotModel.loss``, had the paths been confined to these cliques."""
    return boosted_folds(folds, cliques, _GROWTH, _TREES, rng)[1]


def fit_pilot(folds: FoldedRows, rng: np.random.Generator) -> PilotModel:
    """Boost on complete rows, and add up the gains."""
    parts, loss = boosted_folds(folds, None, _GROWTH, _TREES, rng)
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
    return PilotModel(totals / totals.mean() + 0.05, cuts, dict(pairs), loss)
