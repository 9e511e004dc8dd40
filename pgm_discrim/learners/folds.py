"""Splitting labelled rows for cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learners.training_set import TrainingSet

_SMALL_TABLE = 1500  # Fewer rows than this get five folds, and more get three, which cost less.
_ENOUGH_ROWS = 3000  # Held-out rows past which more folds add little.


@dataclass(frozen=True)
class Fold:
    """Rows to train on, and the rows held out from them."""

    training: TrainingSet
    held_out: WeightedRows


def make_folds(
    rows: WeightedRows, divisible: bool, prepare: Callable[[WeightedRows], TrainingSet], rng: np.random.Generator
) -> list[Fold]:
    """The ``splits`` of the rows, with each training part prepared."""
    return [Fold(prepare(training), held_out) for training, held_out in splits(rows, divisible, rng)]


def splits(rows: WeightedRows, divisible: bool, rng: np.random.Generator) -> list[tuple[WeightedRows, WeightedRows]]:
    """Stratified (training, held out) pairs, or none if the rows are too few. Observations are dealt out in turn.

    If weights are ``divisible``, a row of weight 3 is three observations. Otherwise each row is one, and is never
    on both sides of a fold.
    """
    copies = rows.weights if divisible else np.ones(len(rows))
    total = copies.sum()
    n_folds = 5 if total < _SMALL_TABLE else 3
    order = np.lexsort((rng.random(len(rows)), rows.labels))
    edges = np.concatenate([[0.0], np.cumsum(copies[order])])
    folds = []
    for k in range(n_folds if total >= 2 * n_folds else 0):
        held = np.empty(len(rows))
        held[order] = np.diff(edges // n_folds + np.clip(edges % n_folds - k, 0, 1))
        parts = [replace(rows, weights=n * (rows.weights / copies)).where(n > 1e-9) for n in (copies - held, held)]
        folds.append((parts[0].merged(), parts[1].merged()))
        if len(folds) * total / n_folds >= _ENOUGH_ROWS:
            break
    return folds
