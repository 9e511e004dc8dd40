"""A first, quick boosting with no limit on its paths, which shows what columns, cuts and pairs matter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgm_discrim.learning.learners.boosting.boosted_trees import Boosted, boosted_folds
from pgm_discrim.learning.learners.folds import FoldedRows
from pgm_discrim.support.arrays import Floats, Scope

# The fields of ``Growth``: small trees and long steps.
_GROWTH = {"leaves": 10, "rate": 0.2, "ridge": 3.0, "least_weight": 5.0, "column_share": 0.5, "random_cuts": False}
_MAX_TREES = 150
_LEAST_USEFULNESS = 0.05  # Added to every predictor's usefulness, so that none is zero.
_TINY = 1e-12  # Prevents a division by zero where no split gained anything.


@dataclass(frozen=True)
class PilotModel:
    """The gains in log-loss that the pilot model's splits made.

    Attributes
    ----------
    usefulness
        Each predictor's gain divided by the mean one, plus a little so that none is zero.
    cut_gains
        For each predictor, the gain of cutting after each state but the last. It means something only if the states
        are ordered.
    pair_gains
        ``{(i, j): gain}`` with i < j, for splits on one of the two below a split on the other.
    loss
        The log-loss that was left, summed over the held-out rows.
    """

    usefulness: Floats
    cut_gains: list[Floats]
    pair_gains: dict[tuple[int, int], float]
    loss: float


def loss_within(folds: FoldedRows, cliques: Sequence[Scope], rng: np.random.Generator) -> float:
    """The held-out log-loss of a pilot model whose paths are confined to these cliques."""
    _, loss = boosted_folds(folds, cliques, _GROWTH, _MAX_TREES, rng)
    return loss


def fit_pilot(folds: FoldedRows, rng: np.random.Generator) -> PilotModel:
    """Boost on complete rows, and add up the gains."""
    trees_by_fold, loss = boosted_folds(folds, None, _GROWTH, _MAX_TREES, rng)
    trees = Boosted.of_all(trees_by_fold)
    forest = trees.forest
    parent = forest.parent.tolist()
    variable = forest.variable.tolist()

    sizes = folds.rows.domain.predictors.sizes
    cut_gains = [np.zeros(size - 1) for size in sizes]
    pair_gains: Counter[tuple[int, int]] = Counter()
    for left_child in np.flatnonzero(trees.gains).tolist():
        i = variable[left_child]
        gain = trees.gains[left_child]
        start = forest.start[left_child]
        n_states_on_left = np.count_nonzero(forest.allowed[start : start + sizes[i]])
        cut_gains[i][n_states_on_left - 1] += gain

        ancestor = parent[left_child]
        while parent[ancestor] >= 0:
            j = variable[ancestor]
            if j != i:
                pair_gains[min(i, j), max(i, j)] += gain
            ancestor = parent[ancestor]

    total_gains = np.array([gains.sum() for gains in cut_gains]) + _TINY
    usefulness = total_gains / total_gains.mean() + _LEAST_USEFULNESS
    return PilotModel(usefulness, cut_gains, dict(pair_gains), loss)
