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
from pgm_discrim.support.arrays import Floats, Scope, softmax

_CONSTANT_PENALTY = 0.01  # Leaves the intercept almost free, yet finite when a fold lacks a class.
_LEAST_SQUARE = 1e-12  # A floor under a squared log-probability, by which a penalty is divided.
_EXTRA_CURVATURE = 0.01  # Added to each row's p(1 − p) in the preconditioner, since that may start near zero.
_MAX_ITERATIONS = 300  # Of L-BFGS.
_LOSS_TOL = 1e-5  # L-BFGS stops when a step lowers the loss by a smaller share than this.
_SVM_TOL = 1e-2  # The ``tol`` of LinearSVC.


def generative(training: TrainingSet, setting: Setting) -> DiscriminationFunction:
    """The log-odds of the generative estimate."""
    return training.rows.function(training.generative(setting.back_off))


def logistic(training: TrainingSet, setting: Setting) -> DiscriminationFunction:
    """Logistic loss, with a ridge penalty on the distance from a multiple of the generative log-odds."""
    cells = training.term_cells(edges=setting.back_off < math.inf)
    penalty = cells.layout.per_cell([_term_penalty(scope, setting) for scope in cells.layout.scopes])
    center = setting.shrinkage * generative(training, setting)
    return _regression(training.complete, center, cells, penalty[None])


def _term_penalty(scope: Scope, setting: Setting) -> float:
    if not scope:
        return _CONSTANT_PENALTY
    if len(scope) == 1:
        return setting.penalty
    return PAIR_PENALTY * setting.penalty


def weighted(training: TrainingSet, setting: Setting) -> DiscriminationFunction:
    """One weight on each generative log-probability, fitted by logistic loss (Zaidi et al., 2017).

    The weights are penalised for leaving ``shrinkage``. That is a ridge penalty on the terms themselves,
    divided by the square of each log-probability.
    """
    f = generative(training, setting)
    penalty = setting.penalty / np.maximum(f.coded.flat**2, _LEAST_SQUARE)
    cells = TermCells(f.coded.layout, training.complete.codes)
    return _regression(training.complete, setting.shrinkage * f, cells, penalty)


def _regression(
    rows: WeightedRows, center: DiscriminationFunction, cells: TermCells, penalty: Floats
) -> DiscriminationFunction:
    """``center`` plus the terms of ``cells`` that minimise the log-loss and ``penalty`` times half their squares."""
    offset = center.coded.scores(rows.codes)
    penalty = penalty[:, cells.used]

    posteriors = softmax(offset)
    row_curvatures = rows.weights * (posteriors * (1 - posteriors) + _EXTRA_CURVATURE)
    scale = 1 / np.sqrt(penalty + cells.scatter(row_curvatures).mean(axis=0))

    terms, _ = cells.fit(offset, rows.by_class, rows.weights, penalty, scale, maxiter=_MAX_ITERATIONS, ftol=_LOSS_TOL)
    return rows.function(merged([*center.coded.tables, *terms]))


def hinge(training: TrainingSet, setting: Setting) -> DiscriminationFunction:
    """A linear SVM on the terms' cells, one class against the rest. Its scale is that of a margin."""
    from scipy.sparse import diags_array
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    rows = training.complete
    layout = training.terms(edges=np.isfinite(setting.back_off))

    # The SVM has one penalty for all features, so the larger terms are penalised harder by shrinking theirs.
    feature_sizes = layout.per_cell([PAIR_PENALTY**-0.5 if len(scope) > 1 else 1.0 for scope in layout.scopes])
    design = (layout.design(rows.codes) @ diags_array(feature_sizes)).tocsr()
    design.indices = design.indices.astype(np.int32)
    design.indptr = design.indptr.astype(np.int32)

    svm = LinearSVC(loss="hinge", C=1 / setting.penalty, fit_intercept=False, tol=_SVM_TOL, random_state=training.seed)
    values = np.zeros((rows.n_classes, layout.size))
    first_class = 1 if rows.n_classes == 2 else 0  # Two classes need only one SVM.
    for k in range(first_class, rows.n_classes):
        in_class = rows.labels == k
        if in_class.all() or not in_class.any():  # There is nothing to separate, so the constant term decides.
            values[k, 0] = 1.0 if in_class.any() else -1.0
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Validation judges the result as it is.
            svm.fit(design, in_class, sample_weight=rows.weights)
        values[k] = svm.coef_[0] * feature_sizes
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

    def tune(self, all_rows: TrainingSet, folds: Sequence[Fold], task: Task) -> Tuned:
        average, fold_functions = self.search(folds, task)

        def learn(training: TrainingSet) -> Learnt:
            return Learnt(average.function(partial(self.fit, training)))

        may_blend = self.discriminative and not task.fixed  # A blend would undo a setting that was fixed.
        return Tuned(learn, fold_functions, may_blend=may_blend, settings=self.described(average))

    def search(self, folds: Sequence[Fold], task: Task) -> tuple[SettingAverage, list[DiscriminationFunction]]:
        """The settings to fit at, with their weights, and the resulting f on each fold."""
        start = replace(START, **task.fixed)
        if not folds:
            return SettingAverage({start: 1.0}), []
        free_fields = [name for name in self.settings if name not in task.fixed]
        average, fold_functions = choose_settings(self.fit, folds, start, free_fields, margins=self.gives_margins)
        if task.n_models > 1:  # An average of models needs no average of settings inside each.
            average = average.best_alone()
        return average, fold_functions

    def described(self, average: SettingAverage) -> list[dict[str, float]]:
        """Each setting of the average as ``selection_`` shows it: its weight, and the fields that ``fit`` reads."""
        return [
            {"weight": weight} | {name: getattr(setting, name) for name in self.settings}
            for setting, weight in average.weights.items()
        ]
