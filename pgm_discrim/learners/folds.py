"""Splitting labelled rows for cross-validation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learners.training_set import TrainingSet
from pgm_discrim.support.arrays import Floats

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
    """Stratified (training, held out) pairs, or none if the rows are too few. ``dealt`` describes ``divisible``."""
    copies = rows.weights if divisible else np.ones(len(rows))
    n_folds = 5 if copies.sum() < _SMALL_TABLE else 3
    folds = []
    for held in dealt(rows, copies, n_folds, rng):
        parts = [replace(rows, weights=n * (rows.weights / copies)).where(n > 1e-9) for n in (copies - held, held)]
        folds.append((parts[0].merged(), parts[1].merged()))
        if len(folds) * copies.sum() / n_folds >= _ENOUGH_ROWS:
            break
    return folds


def dealt(rows: WeightedRows, copies: Floats, n_folds: int, rng: np.random.Generator) -> Iterator[Floats]:
    """How many of each row's ``copies`` each fold holds out. They are dealt in turn, class by class.

    Where weights are divisible, a row of weight 3 has three copies. Otherwise each row has one, and is never on both
    sides of a fold. There are no folds if each would get fewer than two copies.
    """
    order = np.lexsort((rng.random(len(rows)), rows.labels))
    edges = np.concatenate([[0.0], np.cumsum(copies[order])])
    for k in range(n_folds if copies.sum() >= 2 * n_folds else 0):
        held = np.empty(len(rows))
        held[order] = np.diff(edges // n_folds + np.clip(edges % n_folds - k, 0, 1))
        yield held
