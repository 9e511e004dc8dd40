"""Choosing the regularisation of f by cross-validation."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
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
_MAX_AVERAGED = 12  # The most settings in the average. Each costs one more fit on all rows.
_TEMPERATURE = 6.0  # A setting that loses this many nats in all gets 1/e of the best one's weight.
_STEP_PENALTY = 1.5  # Nats charged per squared step from the start, so that noise alone does not lead away.

_PENALTY_RATIO_PER_STEP = 4  # About the ratio of two neighbours in the grid of penalties.
_STEPS_PER_SHRINKAGE = 3  # The whole range of the shrinkage, from 0 to 1, is charged as this many steps.
_LEAST_WEIGHT = 0.1  # A setting with no more than this share of the best one's weight is left out of the average.


@dataclass(frozen=True)
class SettingAverage:
    """A weighted sum of a learner's functions at several settings. It is again a sum of the same terms.

    The ``weights`` are in the order of the settings' held-out loss, the best first.
    """

    weights: Mapping[Setting, float]

    def function(self, function_at: Callable[[Setting], DiscriminationFunction]) -> DiscriminationFunction:
        """The weighted sum, given a way to get the function at each setting."""
        first, *others = (weight * function_at(setting) for setting, weight in self.weights.items())
        return sum(others, first)

    @property
    def best_setting(self) -> Setting:
        return next(iter(self.weights))

    def best_alone(self) -> SettingAverage:
        """The best setting with the weight of all, so that the overall scale stays the same."""
        return SettingAverage({self.best_setting: sum(self.weights.values())})


def choose_settings(
    fit: Fit, folds: Sequence[Fold], start: Setting, free_fields: Sequence[str], *, margins: bool
) -> tuple[SettingAverage, list[DiscriminationFunction]]:
    """Search the grids by coordinate descent on the held-out log-loss, and then average the best settings.

    On a few hundred rows the best setting is mostly luck. So each step from the start costs a little, and
    settings within a few nats of the best are averaged. With ``margins`` each function is first scaled into
    log-odds. Also returns the average's function on each fold.
    """
    held_out = [fold.training.completed(fold.held_out) for fold in folds]
    fold_functions: dict[Setting, list[DiscriminationFunction]] = {}
    scales: dict[Setting, float] = {}

    @cache
    def loss(setting: Setting) -> float:
        """The setting's penalised held-out loss. It also records the setting's functions and their scale."""
        report_step("tuning f")
        functions = [fit(fold.training, setting) for fold in folds]
        scores_by_fold = [f.coded.scores(rows.codes) for f, rows in zip(functions, held_out, strict=True)]
        scale = calibrating_scale(scores_by_fold, held_out) if margins else 1.0
        fold_functions[setting] = functions
        scales[setting] = scale
        nats = sum(log_loss(scale * scores, rows) for scores, rows in zip(scores_by_fold, held_out, strict=True))
        return nats + _STEP_PENALTY * _squared_steps(start, setting)

    best = _coordinate_descent(loss, start, free_fields)
    loss(best)  # With no free field, nothing has been fitted yet.
    if sum(rows.weights.sum() for rows in held_out) < _FEW_ROWS:  # Fits are cheap, and the descent is least sure.
        for neighbour in _neighbourhood(best, free_fields):
            loss(neighbour)

    ranked = sorted(fold_functions, key=loss)[:_MAX_AVERAGED]
    average = _average_of(ranked, loss, scales)
    averaged_functions = []
    for fold in range(len(folds)):
        by_setting = {setting: fold_functions[setting][fold] for setting in ranked}
        averaged_functions.append(average.function(by_setting.__getitem__))
    return average, averaged_functions


def _squared_steps(start: Setting, setting: Setting) -> float:
    """The squared distance of a setting from the start, in steps. The back-off does not count."""
    penalty_steps = math.log(setting.penalty / start.penalty, _PENALTY_RATIO_PER_STEP)
    shrinkage_steps = _STEPS_PER_SHRINKAGE * (setting.shrinkage - start.shrinkage)
    return penalty_steps**2 + shrinkage_steps**2


def _average_of(
    ranked: Sequence[Setting], loss: Callable[[Setting], float], scales: Mapping[Setting, float]
) -> SettingAverage:
    """Weigh settings, which come best first, by a softmax of their losses. Each weight includes the setting's scale."""
    shares = np.exp([(loss(ranked[0]) - loss(setting)) / _TEMPERATURE for setting in ranked])
    shares = np.where(shares > _LEAST_WEIGHT, shares, 0.0)
    weights = {}
    for setting, share in zip(ranked, shares, strict=True):
        if share:
            weights[setting] = scales[setting] * float(share / shares.sum())
    return SettingAverage(weights)


def _neighbourhood(setting: Setting, fields: Sequence[str]) -> Iterator[Setting]:
    """Every setting that is at most one step from this one along each of these fields' grids."""
    nearby_values = []
    for name in fields:
        position = GRIDS[name].index(getattr(setting, name))
        nearby_values.append(GRIDS[name][max(0, position - 1) : position + 2])
    for values in product(*nearby_values):
        yield replace(setting, **dict(zip(fields, values, strict=True)))


def _coordinate_descent(loss: Callable[[Setting], float], start: Setting, fields: Sequence[str]) -> Setting:
    """Descend along each field's grid in turn, until a whole round changes nothing."""
    best = start
    while True:
        before = best
        for name in fields:
            best = _descend(loss, best, name)
        if best == before:
            return best


def _descend(loss: Callable[[Setting], float], start: Setting, name: str) -> Setting:
    """Step along one grid, in the first direction that helps, for as long as the loss falls."""
    grid = GRIDS[name]
    best = start
    for step in (1, -1):
        position = grid.index(getattr(start, name)) + step
        while 0 <= position < len(grid):
            trial = replace(best, **{name: grid[position]})
            if loss(trial) >= loss(best):
                break
            best = trial
            position += step
        if best != start:
            break
    return best
