"""Stratified folds of weighted rows, for all cross-validation."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.learning.learners.imputation import filled_copies, shuffled_shares
from pgm_discrim.learning.learners.softmax_regression import log_loss
from pgm_discrim.support.arrays import Floats, Ints

_SMALL_TABLE = 1500  # A table with fewer rows than this gets more folds.
_SMALL_TABLE_FOLDS = 5
_LARGE_TABLE_FOLDS = 3  # Fewer folds cost less.
_ENOUGH_ROWS = 3000  # Held-out rows past which more folds add little to a choice of settings.
_COUNT_DECIMALS = 9  # A fold's counts are rounded to this many decimals, so that whole counts stay whole.


@dataclass(frozen=True)
class FoldedRows:
    """Weighted rows, divided into folds. A table too small to validate has one fold, which holds nothing out.

    Attributes
    ----------
    held
        Shaped (folds, rows): the share of each row's weight that each fold holds out.
    """

    rows: WeightedRows
    held: Floats

    @classmethod
    def of(
        cls,
        rows: WeightedRows,
        divisible: bool,
        rng: np.random.Generator,
        n_folds: int,
        enough_rows: int,
        min_folds: int = 1,
    ) -> FoldedRows:
        """Divide the rows into ``n_folds``, and keep as many as hold out ``enough_rows``, but at least ``min_folds``.

        The rows' copies are dealt to the folds in turn, class by class. Where weights are ``divisible``, a row of
        weight 3 has three copies, which scikit-learn's splitters cannot part. Otherwise each row has one, and is never
        on both sides of a fold. A table is too small if a fold would get fewer than two copies.
        """
        n_copies = rows.weights if divisible else np.ones(len(rows))
        order = np.lexsort((rng.random(len(rows)), rows.labels))
        if n_copies.sum() < 2 * n_folds:
            return cls(rows, np.zeros((1, len(rows))))

        n_needed = int(np.ceil(enough_rows * n_folds / n_copies.sum()))
        kept_folds = np.arange(n_folds)[: max(min_folds, n_needed)]

        # Before each row, every fold has had one copy from each full round, and perhaps one from the round under way.
        n_dealt = np.concatenate([[0.0], np.cumsum(n_copies[order])])
        n_dealt_by_fold = n_dealt // n_folds + np.clip(n_dealt % n_folds - kept_folds[:, None], 0, 1)
        held_copies = np.empty((len(kept_folds), len(rows)))
        held_copies[:, order] = np.diff(n_dealt_by_fold)
        return cls(rows, (held_copies / n_copies).clip(0, 1))

    def __len__(self) -> int:
        return len(self.held)

    def filled(self, model: Distribution, rng: np.random.Generator) -> FoldedRows:
        """The rows with their missing values drawn from the model. The copies of a row stay in its folds."""
        rows, origins = filled_copies(self.rows, model, rng, shuffled_shares(self.rows))
        return FoldedRows(rows, self.held[:, origins])

    def taken(self, positions: Ints) -> FoldedRows:
        """The rows at these positions, in the folds that they had."""
        return FoldedRows(self.rows.taken(positions), self.held[:, positions])

    def training_weights(self, fold: int) -> Floats:
        """The weight of every row in a fold's training set. It is zero for a row that is wholly held out."""
        return np.asarray(self.rows.weights * (1 - self.held[fold]))

    def training(self, fold: int) -> WeightedRows:
        reweighted = replace(self.rows, weights=self.training_weights(fold))
        return reweighted.where(self.held[fold] < 1)

    def held_out(self, fold: int) -> WeightedRows:
        reweighted = replace(self.rows, weights=self.rows.weights * self.held[fold])
        return reweighted.where(self.held[fold] > 0)

    def loss(self, scores_by_fold: list[Floats]) -> float:
        """The log-loss over all held-out rows, given each fold's scores of all rows, shaped (classes, rows)."""
        return sum(
            log_loss(scores[:, self.held[fold] > 0], self.held_out(fold)) for fold, scores in enumerate(scores_by_fold)
        )

    def prior(self) -> Floats:
        """The classes' log-weights with no predictor, about zero on average."""
        log_counts = np.log(self.rows.by_class.sum(axis=1) + 1)
        return np.asarray(log_counts - log_counts.mean())


def folds_for_tuning(rows: WeightedRows, divisible: bool, rng: np.random.Generator) -> FoldedRows:
    """As many folds as choosing settings needs, which for a large table is one."""
    n_rows = rows.weights.sum() if divisible else len(rows)
    n_folds = _SMALL_TABLE_FOLDS if n_rows < _SMALL_TABLE else _LARGE_TABLE_FOLDS
    return FoldedRows.of(rows, divisible, rng, n_folds, _ENOUGH_ROWS)


def splits(rows: WeightedRows, divisible: bool, rng: np.random.Generator) -> list[tuple[WeightedRows, WeightedRows]]:
    """The (training, held out) rows of each fold for choosing settings, or none if the rows are too few."""
    folds = folds_for_tuning(rows, divisible, rng)
    if not folds.held.any():
        return []

    def merged(side: WeightedRows) -> WeightedRows:
        weights = side.weights.round(_COUNT_DECIMALS) if divisible else side.weights
        return replace(side, weights=weights).where(weights > 0).merged()

    return [(merged(folds.training(fold)), merged(folds.held_out(fold))) for fold in range(len(folds))]


def class_scores(free_scores: Floats) -> Floats:
    """Scores with one row per class, from those that a learner fits. With two classes it fits the log-odds alone."""
    if len(free_scores) == 1:
        return np.vstack([-free_scores / 2, free_scores / 2])
    return free_scores
