"""Choosing the mixture's components and noise, by how well missing values in held-out rows are summed out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.estimators.tuning.smoothing import BLANKED_SHARES, LOSS_FLOOR, blanked
from pgm_discrim.learning.learners.softmax_regression import row_losses
from pgm_discrim.learning.mixtures.mixture_fit import MixtureFitter, MixtureSetting
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats

USUAL_NOISE = 1.0
"""The strength of the noise that smooths each component, unless validation prefers another."""

_OTHER_NOISES = (2.0, 0.4)  # Tried in turn, until one does better than the usual.
_COMPONENT_DIVISOR = 3  # Each step divides the number of components by this.
_BLANKED_ROWS = 600  # At each share, over all folds.
_ENOUGH_ROWS = 500  # Folds are used until they hold out this many rows.
_MAX_FOLDS = 3
_CLEAR_GAIN = 1.0  # Another noise must gain this many standard errors, so that luck alone seldom decides.
_TINY = 1e-12  # Prevents a division by zero where two settings give the same losses.


def n_folds_to_use(held_out_weights: Sequence[float]) -> int:
    """How many folds validation needs, given the weight that each holds out."""
    n_enough = int(np.searchsorted(np.cumsum(held_out_weights), _ENOUGH_ROWS)) + 1
    return min(n_enough, _MAX_FOLDS, int(np.count_nonzero(held_out_weights)))


def tuned_setting(
    fitters: Sequence[MixtureFitter],
    held_out: Sequence[WeightedRows],
    max_components: int,
    may_have_fewer: bool,
    rng: np.random.Generator,
) -> MixtureSetting:
    """Start from the most components. Take fewer while that does no harm, and then try more noise or less.

    ``fitters`` and ``held_out`` have an entry for each fold.
    """
    best = MixtureSetting(max_components, USUAL_NOISE)
    if not fitters:
        return best
    n_blanked = _BLANKED_ROWS // len(held_out)
    test_sets_by_fold = [[blanked(rows, share, n_blanked, rng) for share in BLANKED_SHARES] for rows in held_out]

    @cache
    def losses(setting: MixtureSetting) -> Floats:
        """Each blanked row's log-loss, shaped (shares, rows of all folds)."""
        losses_by_fold = []
        for fitter, test_sets in zip(fitters, test_sets_by_fold, strict=True):
            model, _ = fitter.fit(setting, rough=True)
            losses_by_fold.append([row_losses(model.class_scores(Evidence(rows.codes)), rows) for rows in test_sets])
        return np.hstack(losses_by_fold)

    n_classes = held_out[0].n_classes
    while may_have_fewer and best.n_components > 1:
        trial = replace(best, n_components=_fewer_components(best.n_components, n_classes))
        if _gain(losses(best), losses(trial)) < 0:
            break
        best = trial

    for noise in _OTHER_NOISES:
        trial = replace(best, noise=noise)
        if _gain(losses(best), losses(trial)) > _CLEAR_GAIN:
            return trial
    return best


def _fewer_components(n_components: int, n_classes: int) -> int:
    """The next number of components to try. It stops at one for each class, before it drops to one in all."""
    if n_components > n_classes:
        return max(n_classes, n_components // _COMPONENT_DIVISOR)
    return 1


def _gain(best_losses: Floats, trial_losses: Floats) -> float:
    """A trial's relative gain over the best so far, in standard errors. The losses are shaped (shares, rows)."""
    mean_losses = best_losses.mean(axis=1, keepdims=True) + LOSS_FLOOR
    row_gains = ((best_losses - trial_losses) / mean_losses).sum(axis=0)
    return float(row_gains.mean() * np.sqrt(len(row_gains)) / (row_gains.std() + _TINY))
