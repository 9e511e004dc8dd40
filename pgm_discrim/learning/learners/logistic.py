"""Learning f by conditional likelihood, with a penalty on its terms or on weights of the generative tables."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.table import merged
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.learners.term_cells import TermCells
from pgm_discrim.learning.learners.training_set import PAIR_PENALTY, Setting, TrainingSet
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
