"""A ridge logistic regression on tables and curves, fitted on every fold at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.curve_terms import with_curves
from pgm_discrim.core.table import Table
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.curves.terms import Term
from pgm_discrim.learning.learners.softmax_regression import ridge, softmax_regression
from pgm_discrim.learning.learners.training_set import PAIR_PENALTY
from pgm_discrim.rows.curves import Curve
from pgm_discrim.support.arrays import Floats

_CONSTANT_PENALTY = 0.01  # Leaves the intercept almost free, yet finite when a fold lacks a class.
_ROW_CURVATURE = 0.05  # A guess at a row's p(1 − p). It only scales L-BFGS's variables.
_MAX_ITERATIONS = 300


class Penalties(NamedTuple):
    """The ridge penalties on a table of one variable or a curve's line, and on each of a curve's ramps."""

    main: float
    bend: float


class Regression:
    """Some terms on complete labelled rows, which may be only the first of those that the terms were made for.

    Coefficients are shaped (coefficients, free classes, folds). With two classes only the second's score is free.
    """

    def __init__(self, terms: Sequence[Term], rows: WeightedRows) -> None:
        from scipy import sparse

        self.terms = terms
        self._rows = rows
        self._n_free = 1 if rows.n_classes == 2 else rows.n_classes
        self._by_value = sparse.hstack([term.rows for term in terms], format="csr")[: len(rows)]
        self._basis = sparse.block_diag([term.basis for term in terms], format="csr")
        self._kinds = np.array([kind for term in terms for kind in term.kinds])
        self._is_bounded = np.repeat([term.is_monotone for term in terms], [len(term.kinds) for term in terms])
        self._squares = self._basis.power(2).T @ (self._by_value.T @ rows.weights)  # About each feature's weighted sum.

    def scores(self, coefficients: Floats) -> Floats:
        """Shaped (classes, folds, rows)."""
        values = self._basis @ coefficients.reshape(len(coefficients), -1)
        free_scores = (self._by_value @ values).T.reshape(*coefficients.shape[1:], -1)
        if self._n_free == 1:
            return np.concatenate([np.zeros_like(free_scores), free_scores])
        return np.ascontiguousarray(free_scores)

    def _transposed(self, residuals: Floats) -> Floats:
        free_residuals = residuals[-self._n_free :]
        by_value = self._by_value.T @ free_residuals.reshape(-1, residuals.shape[-1]).T
        return np.asarray(self._basis.T @ by_value).reshape(-1, *free_residuals.shape[:2])

    def fit(self, shares: Floats, penalties: Penalties, start: Floats | None, tol: float) -> Floats:
        """The coefficients for each fold. ``shares``, shaped (folds, rows), is the part of each row that it trains on.

        ``start`` may be from a regression on only the first of these terms.
        """
        by_kind = {"constant": _CONSTANT_PENALTY, "interaction": PAIR_PENALTY * penalties.main, **penalties._asdict()}
        weights = np.select([self._kinds == kind for kind in by_kind], list(by_kind.values()))
        scale = (weights + _ROW_CURVATURE * self._squares)[:, None, None] ** -0.5

        first = np.zeros((len(weights), self._n_free, len(shares)))
        if start is not None:
            first[: len(start)] = start
        bounds = None
        if self._is_bounded.any():
            from scipy.optimize import Bounds

            least = np.where(self._is_bounded, 0.0, -np.inf)
            bounds = Bounds(np.broadcast_to(least[:, None, None], first.shape).ravel(), np.inf)

        coefficients, _ = softmax_regression(
            design=self.scores,
            transpose=self._transposed,
            offset=np.zeros(1),
            labels=self._rows.by_class[:, None] * shares,
            weights=self._rows.weights * shares,
            penalty=ridge(weights[:, None, None]),
            start=first,
            scale=scale,
            bounds=bounds,
            maxiter=_MAX_ITERATIONS,
            ftol=tol,
        )
        return coefficients

    def function(self, coefficients: Floats) -> CodedFunction:
        """f, from the coefficients of one fold. Each curve's variable keeps the rows' bins."""
        domain = self._rows.domain
        free_values = self._basis @ coefficients[..., 0]
        values = np.hstack([np.zeros_like(free_values), free_values]) if self._n_free == 1 else free_values
        ends = np.cumsum([term.basis.shape[0] for term in self.terms])

        tables = []
        curves = {}
        for term, term_values in zip(self.terms, np.split(values, ends[:-1]), strict=True):
            if term.knots is None:
                tables.append(Table(term.scope, term_values.reshape(*domain.shape(term.scope), -1)))
            else:
                curves[domain.variables[term.scope[0]]] = Curve.through(term.knots, term_values)
        return with_curves(CodedFunction(domain, tuple(tables)), curves)
