"""Choosing the regularisation of f by cross-validation."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.learning.learners.softmax_regression import calibrating_scale, log_loss
from pgm_discrim.learning.learners.training_set import USUAL_BACK_OFF, Fit, Fold, Setting
from pgm_discrim.support.progress import report_step

GRIDS: Mapping[str, Sequence[float]] = {
    "penalty": (0.03, 0.1, 0.4, 1.6, 6.0, 25.0, 100.0, 1000.0),
    "shrinkage": (0.0, 0.25, 0.5, 0.75, 1.0),
    "back_off": (1.0, USUAL_BACK_OFF, 100.0, math.inf),
}
"""The values tried for each field of ``Setting``. Neighbours differ enough to be told apart on held-out rows."""
START = Setting(penalty=1.6, shrinkage=0.25, back_off=USUAL_BACK_OFF)
"""Where the search starts, and the setting when the rows are too few to validate."""

# These four were chosen by held-out log-loss on the benchmark's tables and on others of 100 to 3,000 rows.
_FEW_ROWS = 1000  # With fewer held-out rows, every neighbour of the best setting is tried too.
_MOST_AVERAGED = 12  # The most settings in the average. Each costs one more fit on all rows.
_TEMPERATURE = 6.0  # A setting that loses this many nats in all gets 1/e of the best one's weight.
_STEP_PENALTY = 1.5  # Nats charged per squared step from the start, so that noise alone does not lead away.


@dataclass(frozen=True)
class SettingAverage:
    """A weighted sum of a learner's functions at several settings. It is again a sum of the same terms."""

    weights: Mapping[Setting, float]

    def __call__(self, learn: Callable[[Setting], DiscriminationFunction]) -> DiscriminationFunction:
        first, *others = (weight * learn(setting) for setting, weight in self.weights.items())
        return sum(others, first)

    def best(self) -> SettingAverage:
        """The first setting alone, which validation liked best, at the same overall scale."""
        return SettingAverage({next(iter(self.weights)): sum(self.weights.values())})


def choose_settings(
    learner: Fit, folds: Sequence[Fold], start: Setting, free: Sequence[str], *, margins: bool
) -> tuple[SettingAverage, list[DiscriminationFunction]]:
    """Walk the grids downhill, one at a time, in the held-out log-loss; then average the best settings.

    On a few hundred rows the best setting is mostly luck. So each step from the start costs a little, and
    settings within a few nats of the best are averaged. With ``margins`` each function is first scaled into
    log-odds. Also returns the average's function on each fold.
    """
    complete = [fold.training.completed(fold.held_out) for fold in folds]
    fitted: dict[Setting, list[DiscriminationFunction]] = {}
    scales: dict[Setting, float] = {}

    @cache
    def loss(setting: Setting) -> float:
        report_step("tuning f")
        fitted[setting] = [learner(fold.training, setting) for fold in folds]
        scores = [f.coded.scores(rows.codes) for f, rows in zip(fitted[setting], complete, strict=True)]
        scales[setting] = calibrating_scale(scores, complete) if margins else 1.0
        held_out = sum(log_loss(scales[setting] * s, rows) for s, rows in zip(scores, complete, strict=True))
        steps = math.log(setting.penalty / start.penalty, 4) ** 2 + (3 * (setting.shrinkage - start.shrinkage)) ** 2
        return held_out + _STEP_PENALTY * steps

    best, before = start, None
    while best != before:
        before = best
        for name in free:
            best = _descend(loss, best, name)
    loss(best)
    if sum(rows.weights.sum() for rows in complete) < _FEW_ROWS:  # Fits are cheap, and the walk is least sure.
        for values in product(*(_around(GRIDS[name], getattr(best, name)) for name in free)):
            loss(replace(best, **dict(zip(free, values, strict=True))))
    ranked = sorted(fitted, key=loss)[:_MOST_AVERAGED]
    shares = np.exp([(loss(ranked[0]) - loss(setting)) / _TEMPERATURE for setting in ranked])
    shares = np.where(shares > 0.1, shares, 0.0)
    mixture = SettingAverage({s: scales[s] * float(w / shares.sum()) for s, w in zip(ranked, shares, strict=True) if w})
    return mixture, [mixture({s: fitted[s][k] for s in ranked}.__getitem__) for k in range(len(folds))]


def _around(grid: Sequence[float], value: float) -> Sequence[float]:
    """The value and its two neighbours in the grid."""
    return grid[max(0, grid.index(value) - 1) : grid.index(value) + 2]


def _descend(loss: Callable[[Setting], float], best: Setting, name: str) -> Setting:
    """Step along one grid, in the first direction that helps, for as long as the loss falls."""
    grid = GRIDS[name]
    for step in (1, -1):
        position, start = grid.index(getattr(best, name)), best
        while 0 <= (position := position + step) < len(grid):
            trial = replace(best, **{name: grid[position]})
            if loss(trial) >= loss(best):
                break
            best = trial
        if best != start:
            break
    return best
