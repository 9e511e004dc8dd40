"""Learning the f that makes the fewest training errors, by integer programming (Section 5)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.lookup import Layout
from pgm_discrim.errors import ConvergenceWarning, warn
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.learners.protocol import Learnt, Task, Tuned
from pgm_discrim.learning.learners.regularised import RegularisedLearner, logistic
from pgm_discrim.learning.learners.softmax_regression import calibrating_scale
from pgm_discrim.learning.learners.training_set import Fold, Setting, TrainingSet
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.linear_programs import Solution, nearest_with_margins, solve_milp
from pgm_discrim.theory.representation import margin_matrix

_WEIGHT_BOUND = 25.0  # The largest entry of a term in the integer programme, in units of the margin.
_LEAST_MARGIN = 0.1  # The lead in log-odds that the final f must give each label that it is meant to get right.
_ROUNDING = 1e-12  # Two shares of errors that are closer than this count as equal.


def minimize_error(training: TrainingSet, setting: Setting, time_limit: float) -> Learnt:
    """The function with the fewest training errors found in the time, and never more than logistic loss makes.

    Many functions make the same errors. The one returned is the nearest to the logistic fit. Its figures are shares of
    the rows: the ``error``; a ``lower_bound`` on that of any function on the structure, with entries of at most 25
    times its margin; and the ``gap`` between the two, which is zero when the minimum was proved.
    """
    rows = training.complete
    layout = training.terms()
    codes, class_counts = rows.class_counts()
    labels, cells = np.nonzero(class_counts)  # The pairs of a label and a distinct row that occur.
    total_weight = float(class_counts.sum())

    def error(f: DiscriminationFunction) -> float:
        decisions = f.coded.scores(codes).argmax(axis=0)
        right_weight = float(class_counts[decisions, np.arange(codes.shape[1])].sum())
        return 1 - right_weight / total_weight

    best = logistic(training, setting)
    # No function does better than giving each distinct row its commonest label.
    lower_bound = 1 - float(class_counts.max(axis=0).sum()) / total_weight
    if error(best) > lower_bound + _ROUNDING:
        is_right, max_right_weight = _most_pairs_right(layout, codes, labels, cells, class_counts, time_limit)
        lower_bound = max(lower_bound, 1 - max_right_weight / total_weight)
        programme_error = 1 - class_counts[labels[is_right], cells[is_right]].sum() / total_weight
        if programme_error < error(best):
            corrected = _nearest_getting_right(best, layout, rows, codes[:, cells[is_right]], labels[is_right])
            if corrected is not None:
                best = min(best, corrected, key=error)

    best_error = error(best)
    lower_bound = min(lower_bound, best_error)
    return Learnt(best, {"error": best_error, "lower_bound": lower_bound, "gap": best_error - lower_bound})


def _nearest_getting_right(
    f: DiscriminationFunction, layout: Layout, rows: WeightedRows, codes: Codes, labels: Ints
) -> DiscriminationFunction | None:
    """The function nearest to f that gives these codes these labels, or None if the solver fails.

    It is then scaled into log-odds on the ``rows``.
    """
    margins = margin_matrix(layout.design(codes), labels, rows.n_classes)
    change = nearest_with_margins(margins, _margin_shortfalls(f.coded.scores(codes), labels))
    _warn_of_failure(change)
    if change.x is None:
        return None
    changed = f + rows.function(layout.unpack(change.x.reshape(rows.n_classes, -1)))
    return changed * calibrating_scale([changed.coded.scores(rows.codes)], [rows])


def _warn_of_failure(solution: Solution) -> None:
    """Warn if the solver broke down. Both programmes here have a solution, so "infeasible" is a failure too."""
    if solution.status in ("failed", "infeasible"):
        warn(
            f"The solver failed while minimising errors, so f is the logistic fit: {solution.message.strip()} "
            "The reported gap says how far it may be from the fewest errors.",
            ConvergenceWarning,
        )


def _margin_shortfalls(scores: Floats, labels: Ints) -> Floats:
    """How far each label's margin over each other class is under ``_LEAST_MARGIN``, in ``margin_matrix``'s order."""
    n_classes = len(scores)
    rows = np.arange(len(labels))
    margins = []
    for shift in range(1, n_classes):
        rivals = (labels + shift) % n_classes
        margins.append(scores[labels, rows] - scores[rivals, rows])
    return _LEAST_MARGIN - np.concatenate(margins)


def _most_pairs_right(
    layout: Layout, codes: Codes, labels: Ints, cells: Ints, class_counts: Floats, time_limit: float
) -> tuple[Mask, float]:
    """Which (row, label) pairs the best function found gets right, and an upper bound on the weight that any does.

    It is a big-M programme. Its variables are f's entries, and then a binary switch for each pair. When set, the switch
    makes that pair's label lead every other class by 1.
    """
    from scipy import sparse

    n_classes = len(class_counts)
    n_pairs = len(labels)
    margins = margin_matrix(layout.design(codes[:, cells]), labels, n_classes)
    margins = margins[:, layout.size :]  # The entries of class 0 are held at zero.
    n_entries = margins.shape[1]

    big_m = 1 + _WEIGHT_BOUND * len(layout.scopes) * min(2, n_classes - 1)
    switches = sparse.vstack([sparse.eye_array(n_pairs)] * (n_classes - 1))
    leads_if_switched = (sparse.hstack([margins, -big_m * switches]), 1 - big_m, np.inf)

    pairs_of_row = sparse.csr_array((np.ones(n_pairs), (cells, np.arange(n_pairs))))
    no_entries = sparse.csr_array((pairs_of_row.shape[0], n_entries))
    one_label_per_row = (sparse.hstack([no_entries, pairs_of_row]), 0, 1)

    costs = np.concatenate([np.zeros(n_entries), -class_counts[labels, cells]])
    lower = np.repeat([-_WEIGHT_BOUND, 0], [n_entries, n_pairs])
    upper = np.repeat([_WEIGHT_BOUND, 1], [n_entries, n_pairs])
    solution = solve_milp(
        costs,
        [leads_if_switched, one_label_per_row],
        integral=np.arange(n_entries + n_pairs) >= n_entries,
        bounds=(lower, upper),
        budget=Budget.timed(time_limit),
    )
    _warn_of_failure(solution)
    is_right = np.zeros(n_pairs, dtype=bool) if solution.x is None else solution.x[n_entries:] > 0.5
    return is_right, -solution.bound


class FewestErrorsLearner:
    """Tunes a logistic fit, then moves it as little as it takes to make the fewest errors."""

    discriminative = True
    follows_structure = True

    def __init__(self, logistic_learner: RegularisedLearner) -> None:
        self._logistic_learner = logistic_learner

    def tune(self, all_rows: TrainingSet, folds: Sequence[Fold], task: Task) -> Tuned:
        average, fold_functions = self._logistic_learner.search(folds, task)
        learn = partial(minimize_error, setting=average.best_setting, time_limit=task.time_limit / task.n_models)
        return Tuned(learn, fold_functions, settings=self._logistic_learner.described(average))
