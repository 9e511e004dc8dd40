"""Learning the f that makes the fewest training errors, by integer programming (Section 5)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.lookup import Layout
from pgm_discrim.errors import ConvergenceWarning, warn
from pgm_discrim.learning.learners.protocol import Learnt, Task, Tuned
from pgm_discrim.learning.learners.regularised import RegularisedLearner, logistic
from pgm_discrim.learning.learners.softmax_regression import calibrating_scale
from pgm_discrim.learning.learners.training_set import Fold, Setting, TrainingSet
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.linear_programs import Solution, nearest_with_margins, solve_milp
from pgm_discrim.theory.representation import margin_matrix

WEIGHT_BOUND = 25.0
"""The largest entry of a term in error minimisation, in units of the margin."""


def minimize_error(training: TrainingSet, setting: Setting, time_limit: float) -> Learnt:
    """The function with the fewest training errors found in the time, and never more than logistic loss makes.

    Many functions make the same errors. The one returned is the nearest to the logistic fit. Its figures are shares of
    the rows: the ``error``; a ``lower_bound`` on that of any function on the structure, with entries of at most 25
    times its margin; and the ``gap`` between the two, which is zero when the minimum was proved.
    """
    rows, layout = training.complete, training.terms()
    codes, class_counts = rows.class_counts()
    labels, cells = np.nonzero(class_counts)
    total = float(class_counts.sum())

    def error(f: DiscriminationFunction) -> float:
        return 1 - float(class_counts[f.coded.scores(codes).argmax(axis=0), np.arange(codes.shape[1])].sum()) / total

    best = logistic(training, setting)
    floor = 1 - float(class_counts.max(axis=0).sum()) / total
    if error(best) > floor + 1e-12:
        won, most = _most_rows_won(layout, codes, labels, cells, class_counts, time_limit)
        floor = max(floor, 1 - most / total)
        if 1 - class_counts[labels[won], cells[won]].sum() / total < error(best):
            margins = margin_matrix(layout.design(codes[:, cells[won]]), labels[won], rows.n_classes)
            change = nearest_with_margins(margins, _needed(best.coded.scores(codes[:, cells[won]]), labels[won]))
            _warn_of_failure(change)
            if change.x is not None:
                found = best + rows.function(layout.unpack(change.x.reshape(rows.n_classes, -1)))
                best = min(best, found * calibrating_scale([found.coded.scores(rows.codes)], [rows]), key=error)
    floor = min(floor, error(best))
    return Learnt(best, {"error": error(best), "lower_bound": floor, "gap": error(best) - floor})


def _warn_of_failure(solution: Solution) -> None:
    """Warn if the solver broke down. Both programmes here have a solution, so "infeasible" is a failure too."""
    if solution.status in ("failed", "infeasible"):
        warn(
            f"The solver failed while minimising errors, so f is the logistic fit: {solution.message.strip()} "
            "The reported gap says how far it may be from the fewest errors.",
            ConvergenceWarning,
        )


def _needed(scores: Floats, labels: Ints) -> Floats:
    """How much each margin of a label over another class must grow to reach 0.1, in the order of ``margin_matrix``."""
    rows = np.arange(len(labels))
    margins = [scores[labels, rows] - scores[(labels + shift) % len(scores), rows] for shift in range(1, len(scores))]
    return 0.1 - np.concatenate(margins)


def _most_rows_won(
    layout: Layout, codes: Codes, labels: Ints, cells: Ints, class_counts: Floats, time_limit: float
) -> tuple[Any, float]:
    """Which (row, label) pairs the best function found gets right, and a bound on their weight.

    Each pair has a binary variable that, when set, makes its label lead every other class by 1.
    """
    from scipy import sparse

    n_classes, n_pairs = len(class_counts), len(labels)
    margins = margin_matrix(layout.design(codes[:, cells]), labels, n_classes)[:, layout.size :]  # Class 0 is at 0.
    slack = 1 + WEIGHT_BOUND * len(layout.scopes) * min(2, n_classes - 1)
    switches = sparse.vstack([sparse.eye_array(n_pairs)] * (n_classes - 1))
    one_label = sparse.csr_array((np.ones(n_pairs), (cells, np.arange(n_pairs))))
    n_weights = margins.shape[1]
    result = solve_milp(
        np.concatenate([np.zeros(n_weights), -class_counts[labels, cells]]),
        [
            (sparse.hstack([margins, -slack * switches]), 1 - slack, np.inf),
            (sparse.hstack([sparse.csr_array((one_label.shape[0], n_weights)), one_label]), 0, 1),
        ],
        integral=np.arange(n_weights + n_pairs) >= n_weights,
        bounds=(
            np.repeat([-WEIGHT_BOUND, 0], [n_weights, n_pairs]),
            np.repeat([WEIGHT_BOUND, 1], [n_weights, n_pairs]),
        ),
        time_limit=time_limit,
    )
    _warn_of_failure(result)
    won = np.zeros(n_pairs, dtype=bool) if result.x is None else result.x[n_weights:] > 0.5
    return won, -result.bound


class FewestErrorsLearner:
    """Tunes a logistic fit, then moves it as little as it takes to make the fewest errors."""

    discriminative = follows_structure = True

    def __init__(self, start: RegularisedLearner) -> None:
        self._start = start

    def tune(self, whole: TrainingSet, folds: Sequence[Fold], task: Task) -> Tuned:
        average, functions = self._start.search(folds, task)
        learn = partial(minimize_error, setting=next(iter(average.weights)), time_limit=task.time_limit / task.n_models)
        return Tuned(learn, functions, settings=self._start.described(average))
