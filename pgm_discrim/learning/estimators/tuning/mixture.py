"""Choosing the mixture's components and noise, by how well missing values in held-out rows are summed out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.estimators.tuning.smoothing import BLANKED_SHARES, blanked
from pgm_discrim.learning.learners.softmax_regression import row_losses
from pgm_discrim.learning.mixtures.mixture_fit import MixtureFitter, MixtureSetting
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats

USUAL_NOISE = 1.0
_NOISES = (2.0, 0.4)  # Tried in turn, until one does better than the usual.
_FEWER = 3  # Each step divides the number of components by this.
_BLANKED_ROWS = 600  # At each share, over all folds.
_ENOUGH_ROWS, _MOST_FOLDS = 500, 3  # Folds are used until they hold out that many rows.
_SURE = 1.0  # Another noise must gain this many standard errors, so that luck alone seldom decides.


def n_folds_to_use(held_out: Sequence[float]) -> int:
    """How many folds validation needs, given the weight that each holds out."""
    return min(
        int(np.searchsorted(np.cumsum(held_out), _ENOUGH_ROWS)) + 1, _MOST_FOLDS, int(np.count_nonzero(held_out))
    )


def tuned_setting(
    fitters: Sequence[MixtureFitter],
    held_out: Sequence[WeightedRows],
    most_components: int,
    may_have_fewer: bool,
    rng: np.random.Generator,
) -> MixtureSetting:
    """Start from the most components. Take fewer while that does no harm, and then try more noise or less."""
    best = MixtureSetting(most_components, USUAL_NOISE)
    if not fitters:
        return best
    tests = [
        [blanked(rows, share, _BLANKED_ROWS // len(held_out), rng) for share in BLANKED_SHARES] for rows in held_out
    ]

    @cache
    def losses(setting: MixtureSetting) -> Floats:
        """Each blanked row's log-loss, shaped (shares, rows)."""
        models = (fitter.fit(setting, rough=True)[0] for fitter in fitters)
        return np.hstack(
            [
                [row_losses(model.class_scores(Evidence(rows.codes)), rows) for rows in own]
                for model, own in zip(models, tests, strict=True)
            ]
        )

    def gain(trial: MixtureSetting) -> float:
        """The trial's relative gain over the best so far, in standard errors."""
        gains = ((losses(best) - losses(trial)) / (losses(best).mean(axis=1, keepdims=True) + 1e-3)).sum(axis=0)
        return float(gains.mean() * np.sqrt(len(gains)) / (gains.std() + 1e-12))

    n_classes = held_out[0].n_classes
    while may_have_fewer and best.n_components > 1:
        fewer = max(n_classes, best.n_components // _FEWER) if best.n_components > n_classes else 1
        if gain(trial := replace(best, n_components=fewer)) < 0:
            break
        best = trial
    return next((trial for noise in _NOISES if gain(trial := replace(best, noise=noise)) > _SURE), best)
