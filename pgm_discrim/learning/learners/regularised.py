"""Learning f by conditional likelihood or by hinge loss, with the regularisation chosen by cross-validation."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.table import merged
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.learners.protocol import Learnt, Task, Tuned
from pgm_discrim.learning.learners.settings_search import START, SettingAverage, choose_settings
from pgm_discrim.learning.learners.term_cells import TermCells
from pgm_discrim.learning.learners.training_set import PAIR_PENALTY, Fit, Fold, Setting, TrainingSet
from pgm_discrim.support.arrays import Floats, softmax

_CONSTANT_PENALTY = 0.01  # Leaves the intercept almost free, yet finite when a fold lacks a class.


def generative(training: TrainingSet, setting: Setting) -> DiscriminationFunction:
    """The log-odds of the generative estimate."""
    return training.rows.function(training.generative(setting.back_off))


def logistic(training: TrainingSet, setting: Setting) -> DiscriminationFunction:
    """Logistic loss, with a ridge penalty on the distance from a multiple of the generative log-odds."""
    cells = training.term_cells(edges=setting.back_off < math.inf)
    layout = cells.layout
    by_size = {0: _CONSTANT_PENALTY, 1: setting.penalty}
    penalty = layout.per_cell([by_size.get(len(scope), PAIR_PENALTY * setting.penalty) for scope in layout.scopes])
    return _regression(training.complete, setting.shrinkage * generative(training, setting), cells, penalty[None])


def weighted(training: TrainingSet, setting: Setting) -> DiscriminationFunction:
    """One weight on each generative log-probability, fitted by logistic loss (Zaidi et al., 2017).

    The weights are penalised for leaving ``shrinkage``. That is a ridge penalty on the terms themselves,
    divided by the square of each log-probability.
    """
    f = generative(training, setting)
    penalty = setting.penalty / np.maximum(f.coded.flat**2, 1e-12)
    cells = TermCells(f.coded.layout, training.complete.codes)
    return _regression(training.complete, setting.shrinkage * f, cells, penalty)


def _regression(
    rows: WeightedRows, center: DiscriminationFunction, cells: TermCells, penalty: Floats
) -> DiscriminationFunction:
    """``center`` plus the terms of ``cells`` that minimise the log-loss and ``penalty`` times half their squares."""
    offset, penalty = center.coded.scores(rows.codes), penalty[:, cells.used]
    start = softmax(offset)
    scale = 1 / np.sqrt(penalty + cells.scatter(rows.weights * (start * (1 - start) + 0.01)).mean(axis=0))
    terms, _ = cells.fit(offset, rows.by_class, rows.weights, penalty, scale, maxiter=300, ftol=1e-5)
    return rows.function(merged([*center.coded.tables, *terms]))


def hinge(training: TrainingSet, setting: Setting) -> DiscriminationFunction:
    """A linear SVM on the terms' cells, one class against the rest. Its scale is that of a margin."""
    from scipy.sparse import diags_array
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    rows, layout = training.complete, training.terms(edges=np.isfinite(setting.back_off))
    scale = layout.per_cell([PAIR_PENALTY**-0.5 if len(scope) > 1 else 1.0 for scope in layout.scopes])
    design = (layout.design(rows.codes) @ diags_array(scale)).tocsr()
    design.indices, design.indptr = design.indices.astype(np.int32), design.indptr.astype(np.int32)
    values = np.zeros((rows.n_classes, layout.size))
    machine = LinearSVC(loss="hinge", C=1 / setting.penalty, fit_intercept=False, tol=1e-2, random_state=training.seed)
    for k in range(rows.n_classes == 2, rows.n_classes):
        own = rows.labels == k
        if own.all() or not own.any():
            values[k, 0] = 1.0 if own.any() else -1.0
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Validation judges the result as it is.
            values[k] = machine.fit(design, own, sample_weight=rows.weights).coef_[0] * scale
    return rows.function(layout.unpack(values))


@dataclass(frozen=True)
class RegularisedLearner:
    """A ``Learner`` made from a function that fits f at one ``Setting``.

    Attributes
    ----------
    fit
        That function.
    settings
        The fields of ``Setting`` that it reads.
    gives_margins
        Whether its f has an arbitrary scale, which validation must turn into log-odds.
    """

    fit: Fit
    settings: tuple[str, ...]
    gives_margins: bool = False
    discriminative: bool = True
    follows_structure: bool = True

    def tune(self, whole: TrainingSet, folds: Sequence[Fold], task: Task) -> Tuned:
        average, functions = self.search(folds, task)
        return Tuned(
            lambda training: Learnt(average(partial(self.fit, training))),
            functions,
            may_blend=self.discriminative and not task.fixed,  # A blend would undo a setting that was fixed.
            settings=self.described(average),
        )

    def search(self, folds: Sequence[Fold], task: Task) -> tuple[SettingAverage, list[DiscriminationFunction]]:
        """The settings to fit at, with their weights, and the resulting f on each fold."""
        start = replace(START, **task.fixed)
        if not folds:
            return SettingAverage({start: 1.0}), []
        free = [name for name in self.settings if name not in task.fixed]
        average, functions = choose_settings(self.fit, folds, start, free, margins=self.gives_margins)
        # An average of models needs no average of settings inside each.
        return average.best() if task.n_models > 1 else average, functions

    def described(self, average: SettingAverage) -> list[dict[str, float]]:
        return [
            {"weight": weight} | {name: getattr(setting, name) for name in self.settings}
            for setting, weight in average.weights.items()
        ]
