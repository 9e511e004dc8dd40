"""Softmax (multinomial logistic) regression on any linear design, and the log-loss that it minimises."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Floats, logsumexp

_SCALE_PENALTY = 0.05  # Nats charged per square of a margin's scale, which keeps that finite on separable rows.
_LOG_SCALE_BOUNDS = (-8, 4)  # The range in which the logarithm of that scale is sought.

Penalty = Callable[[Floats], tuple[float, Floats]]
"""From coefficients to a penalty's value and gradient."""


def ridge(weight: Floats | float) -> Penalty:
    """The penalty that is half the sum of ``weight`` times each squared coefficient."""
    return lambda values: ((weight * values**2).sum() / 2, weight * values)


def softmax_regression(
    design: Callable[[Floats], Floats],
    transpose: Callable[[Floats], Floats],
    offset: Floats,
    labels: Floats,
    weights: Floats,
    penalty: Penalty,
    start: Floats,
    scale: Floats | float = 1.0,
    *,
    bounds: Any = None,
    constant: float = 0.0,
    **options: Any,
) -> tuple[Floats, float]:
    """The coefficients that minimise the log-loss plus the penalty, and that minimum, by SciPy's L-BFGS-B.

    Parameters
    ----------
    design, transpose, offset
        The linear map from coefficients to a new array of scores, its transpose, and what is added to the scores.
    labels, weights
        Each row's weight under each class, shaped (classes, ..., rows) like the scores; and its sum over the classes.
    start, scale
        The first coefficients, and a diagonal preconditioner: about the Hessian's diagonal to the power −1/2.
    bounds, constant, options
        SciPy's bounds; an amount added to the loss, since ``ftol`` is relative; and SciPy's options.
    """
    from scipy.optimize import minimize

    def loss_and_gradient(preconditioned: Floats) -> tuple[float, Floats]:
        coefficients = preconditioned.reshape(start.shape) * scale

        # These arrays are as long as the rows, so they are updated in place.
        scores = design(coefficients)
        scores += offset
        scores -= scores.max(axis=0)
        residuals = np.exp(scores)
        normalisers = residuals.sum(axis=0)
        residuals *= weights / normalisers
        residuals -= labels

        penalty_value, penalty_gradient = penalty(coefficients)
        loss = np.vdot(weights, np.log(normalisers)) - np.vdot(labels, scores) + constant + penalty_value
        gradient = (transpose(residuals) + penalty_gradient) * scale
        return float(loss), gradient.ravel()

    first = (start / scale).ravel()
    optimum = minimize(loss_and_gradient, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)  # type: ignore[call-overload]
    return optimum.x.reshape(start.shape) * scale, float(optimum.fun)


def row_losses(scores: Floats, rows: WeightedRows) -> Floats:
    """Each labelled row's −ln p(label), for scores shaped (classes, rows)."""
    return np.asarray(logsumexp(scores, axis=0) - scores[rows.labels, np.arange(len(rows))])


def log_loss(scores: Floats, rows: WeightedRows) -> float:
    """Σ weight · −ln p(label), for scores shaped (classes, rows)."""
    return float((rows.weights * logsumexp(scores, axis=0)).sum() - (rows.by_class * scores).sum())


def calibrating_scale(margins_by_fold: list[Floats], rows_by_fold: list[WeightedRows]) -> float:
    """The one factor that best turns margins into log-odds, given the margins of some sets of labelled rows."""
    from scipy.optimize import minimize_scalar

    def loss(log_scale: float) -> float:
        scale = math.exp(log_scale)
        nats = sum(log_loss(scale * margins, rows) for margins, rows in zip(margins_by_fold, rows_by_fold, strict=True))
        return nats + _SCALE_PENALTY * scale**2

    return math.exp(minimize_scalar(loss, bounds=_LOG_SCALE_BOUNDS, method="bounded").x)
