"""Choosing the penalties of a regression with curves, and which interactions it keeps, on held-out rows."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.curves.regression import Penalties, Regression
from pgm_discrim.learning.curves.terms import Term
from pgm_discrim.learning.learners.folds import FoldedRows
from pgm_discrim.learning.learners.training_set import PAIR_PENALTY
from pgm_discrim.support.arrays import Floats, Scope, logsumexp, softmax
from pgm_discrim.support.progress import report_step

# Where the search starts, and the setting when the rows are too few to validate.
_START = Penalties(main=1.6, bend=6.0)
_PENALTY_STEP = 4.0  # Neighbouring penalties differ by this factor, enough to be told apart on held-out rows.
_MOST_STEPS = 5  # From the start, in either direction.
_STEP_COST = 0.3  # Nats charged for each step from the start, so that noise alone does not lead away.
_FOLD_TOL = 1e-4  # L-BFGS stops when a step lowers the loss by a smaller share: on the folds, and in the last fit.
_FINAL_TOL = 1e-7
_SCREENING_SCORE = 3.0  # The standard deviations by which an interaction must stand out in the residuals to be tried.
_CLEAR_SCORE = 2.0  # The standard errors by which interactions with numbers must lower the held-out loss to be kept.
_CLEAR_SHARE = 0.02  # And the share of the loss that they must save, since they bring steps back.


class Selected(NamedTuple):
    """The learnt f, its penalties, and the scopes of the interactions that it has."""

    function: CodedFunction
    penalties: Penalties
    interactions: list[Scope]


class _Trial(NamedTuple):
    """A regression on the folds. ``losses`` has each row's held-out loss, times its weight."""

    regression: Regression
    penalties: Penalties
    coefficients: Floats
    losses: Floats

    @property
    def score(self) -> float:
        steps = sum(
            abs(math.log(now / first, _PENALTY_STEP)) for now, first in zip(self.penalties, _START, strict=True)
        )
        return float(self.losses.sum()) + _STEP_COST * steps


def selected(
    main: list[Term], interactions: Sequence[Term], numbers: Collection[int], folds: FoldedRows, all_rows: WeightedRows
) -> Selected:
    """f on the ``main`` terms, and on those ``interactions`` that help. Those with ``numbers`` must help clearly.

    The choices are made on the rows of the ``folds``. f is then fitted to ``all_rows``, which begin with those.
    """
    terms: Sequence[Term] = main
    penalties = _START
    start = None
    if folds.held.any():
        best = _tuned(_tried(Regression(main, folds.rows), _START, None, folds), folds)
        without_numbers = [term for term in interactions if set(term.scope).isdisjoint(numbers)]
        if without_numbers:
            best = min(best, _widened(best, without_numbers, folds), key=lambda trial: trial.score)

        with_numbers = _promising([term for term in interactions if set(term.scope) & set(numbers)], best, folds)
        if with_numbers:
            wider = _widened(best, with_numbers, folds)
            if _is_clearly_better(wider, best, folds):
                best = _tuned(wider, folds)
        terms = best.regression.terms
        penalties = best.penalties
        start = best.coefficients.mean(axis=-1, keepdims=True)

    report_step("learning f")
    regression = Regression(terms, all_rows)
    coefficients = regression.fit(np.ones((1, len(all_rows))), penalties, start, _FINAL_TOL)
    kept = [term.scope for term in regression.terms if len(term.scope) > 1]
    return Selected(regression.function(coefficients), penalties, kept)


def _tried(regression: Regression, penalties: Penalties, start: Floats | None, folds: FoldedRows) -> _Trial:
    report_step("tuning f")
    coefficients = regression.fit(1 - folds.held, penalties, start, _FOLD_TOL)
    scores = regression.scores(coefficients)
    rows = folds.rows
    losses = logsumexp(scores, axis=0) - scores[rows.labels, :, np.arange(len(rows))].T
    return _Trial(regression, penalties, coefficients, (losses * folds.held).sum(axis=0) * rows.weights)


def _widened(trial: _Trial, terms: list[Term], folds: FoldedRows) -> _Trial:
    regression = Regression([*trial.regression.terms, *terms], folds.rows)
    return _tried(regression, trial.penalties, trial.coefficients, folds)


def _tuned(best: _Trial, folds: FoldedRows) -> _Trial:
    """The best penalties by coordinate descent: both together, and then each by itself."""
    for direction in ((1, 1), (0, 1), (1, 0)):
        for sign in (1, -1):
            before = best
            for _ in range(_MOST_STEPS):
                factors = _PENALTY_STEP ** (sign * np.array(direction))
                trial = _tried(
                    best.regression, Penalties(*(factors * best.penalties).tolist()), best.coefficients, folds
                )
                if trial.score >= best.score:
                    break
                best = trial
            if best is not before:
                break
    return best


def _promising(terms: list[Term], trial: _Trial, folds: FoldedRows) -> list[Term]:
    """The tables in whose cells the held-out residuals add up to more than chance would give, by a score test."""
    rows = folds.rows
    posteriors = softmax(trial.regression.scores(trial.coefficients))
    held_weights = folds.held * rows.weights
    is_label = rows.labels == np.arange(rows.n_classes)[:, None]
    residuals = ((is_label[:, None] - posteriors) * held_weights).sum(axis=1).T
    variances = ((is_label[:, None] - posteriors) ** 2 * held_weights).sum(axis=1).T

    promising = []
    for term in terms:
        rows_by_cell = term.rows[: len(rows)].T
        cell_variances = rows_by_cell @ variances
        damped = cell_variances + PAIR_PENALTY * trial.penalties.main
        statistic = ((rows_by_cell @ residuals) ** 2 / damped).sum()
        shares = cell_variances / damped  # What each cell adds to the statistic by chance.
        spread = math.sqrt(2 * (shares**2).sum() * rows.n_classes / (rows.n_classes - 1))
        if statistic > shares.sum() + _SCREENING_SCORE * spread:
            promising.append(term)
    return promising


def _is_clearly_better(wider: _Trial, narrower: _Trial, folds: FoldedRows) -> bool:
    gains = narrower.losses - wider.losses
    standard_error = math.sqrt((gains**2 / np.maximum(folds.rows.weights, 1.0)).sum())
    return bool(gains.sum() > max(_CLEAR_SCORE * standard_error, _CLEAR_SHARE * narrower.losses.sum()))
