"""Stratified folds of weighted rows, for all cross-validation."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.learning.learners.imputation import doubtful_columns, filled_copies
from pgm_discrim.learning.learners.softmax_regression import log_loss
from pgm_discrim.support.arrays import Floats, Ints

_SMALL_TABLE = 1500  # With fewer rows than this ``splits`` makes five folds, and otherwise three, which cost less.
_ENOUGH_ROWS = 3000  # Held-out rows past which more folds add little to a choice of settings.


@dataclass(frozen=True)
class FoldedRows:
    """Rows, and ``held``, shaped (folds, rows): the share of each row's weight that each fold holds out.

    A table too small to validate has one fold, which holds nothing out.
    """

    rows: WeightedRows
    held: Floats

    @classmethod
    def of(
        cls, rows: WeightedRows, divisible: bool, rng: np.random.Generator, n_folds: int, enough: int, fewest: int = 1
    ) -> FoldedRows:
        """As many of ``n_folds`` folds as hold out ``enough`` rows in all, and at least ``fewest``.

        The rows' copies go to the folds in turn, class by class. Where weights are ``divisible``, a row of weight 3
        has three copies, which scikit-learn's splitters cannot part. Otherwise each row has one, and is never on both
        sides of a fold. A table is too small if a fold would get fewer than two copies.
        """
        copies = rows.weights if divisible else np.ones(len(rows))
        order = np.lexsort((rng.random(len(rows)), rows.labels))
        if copies.sum() < 2 * n_folds:
            return cls(rows, np.zeros((1, len(rows))))
        edges = np.concatenate([[0.0], np.cumsum(copies[order])])
        used = np.arange(n_folds)[: max(fewest, int(np.ceil(enough * n_folds / copies.sum())))]
        held = np.empty((len(used), len(rows)))
        held[:, order] = np.diff(edges // n_folds + np.clip(edges % n_folds - used[:, None], 0, 1))
        return cls(rows, (held / copies).clip(0, 1))

    def __len__(self) -> int:
        return len(self.held)

    def filled(self, model: Distribution, rng: np.random.Generator) -> FoldedRows:
        """The rows with their missing values drawn from the model. The copies of a row stay in its folds."""
        rows, origins = filled_copies(self.rows, model, rng, doubtful_columns(self.rows))
        return FoldedRows(rows, self.held[:, origins])

    def taken(self, positions: Ints) -> FoldedRows:
        return FoldedRows(self.rows.taken(positions), self.held[:, positions])

    def training_weights(self, fold: int) -> Floats:
        return np.asarray(self.rows.weights * (1 - self.held[fold]))

    def training(self, fold: int) -> WeightedRows:
        return replace(self.rows, weights=self.training_weights(fold)).where(self.held[fold] < 1)

    def held_out(self, fold: int) -> WeightedRows:
        return replace(self.rows, weights=self.rows.weights * self.held[fold]).where(self.held[fold] > 0)

    def loss(self, scores: list[Floats]) -> float:
        """The log-loss over all held-out rows, given each fold's scores of all rows."""
        return sum(log_loss(own[:, self.held[k] > 0], self.held_out(k)) for k, own in enumerate(scores))

    def prior(self) -> Floats:
        """The classes' log-weights with no predictor, about zero on average."""
        logs = np.log(self.rows.by_class.sum(axis=1) + 1)
        return np.asarray(logs - logs.mean())


def splits(rows: WeightedRows, divisible: bool, rng: np.random.Generator) -> list[tuple[WeightedRows, WeightedRows]]:
    """The (training, held out) rows of each fold for choosing settings, or none if the rows are too few."""
    n_rows = rows.weights.sum() if divisible else len(rows)
    folds = FoldedRows.of(rows, divisible, rng, 5 if n_rows < _SMALL_TABLE else 3, _ENOUGH_ROWS)

    def merged(part: WeightedRows) -> WeightedRows:
        weights = part.weights.round(9) if divisible else part.weights  # Whole counts stay whole.
        return replace(part, weights=weights).where(weights > 0).merged()

    return [(merged(folds.training(k)), merged(folds.held_out(k))) for k in range(len(folds)) if folds.held.any()]


def class_scores(free: Floats) -> Floats:
    """Scores with one row per class, from a learner's free ones: with two classes, the log-odds alone."""
    return np.vstack([-free / 2, free / 2]) if len(free) == 1 else free
