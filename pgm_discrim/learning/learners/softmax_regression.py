"""Softmax (multinomial logistic) regression on any linear design, and the log-loss that it minimises."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Floats, logsumexp

Penalty = Callable[[Floats], tuple[float, Floats]]
"""From coefficients to a penalty's value and gradient."""


def ridge(weight: Floats | float) -> Penalty:
    """Half the sum of ``weight`` times each squared coefficient."""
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

    def loss(scaled: Floats) -> tuple[float, Floats]:
        values = scaled.reshape(start.shape) * scale
        scores = design(values)
        scores += offset
        scores -= scores.max(axis=0)
        residuals = np.exp(scores)
        sums = residuals.sum(axis=0)
        residuals *= weights / sums
        residuals -= labels
        cost, gradient = penalty(values)
        value = np.vdot(weights, np.log(sums)) - np.vdot(labels, scores) + constant + cost
        return float(value), ((transpose(residuals) + gradient) * scale).ravel()

    result = minimize(loss, (start / scale).ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=options)  # type: ignore[call-overload]
    return result.x.reshape(start.shape) * scale, float(result.fun)


def row_losses(scores: Floats, rows: WeightedRows) -> Floats:
    """Each labelled row's −ln p(label), for scores shaped (classes, rows)."""
    return np.asarray(logsumexp(scores, axis=0) - scores[rows.labels, np.arange(len(rows))])


def log_loss(scores: Floats, rows: WeightedRows) -> float:
    """Σ weight · −ln p(label), for scores shaped (classes, rows)."""
    return float((rows.weights * logsumexp(scores, axis=0)).sum() - (rows.by_class * scores).sum())


def calibrating_scale(scores: list[Floats], rows: list[WeightedRows]) -> float:
    """The factor that best turns margins into log-odds. A small penalty keeps it finite on separable rows."""
    from scipy.optimize import minimize_scalar

    def loss(exponent: float) -> float:
        scale = math.exp(exponent)
        return sum(log_loss(scale * s, part) for s, part in zip(scores, rows, strict=True)) + 0.05 * scale**2

    return math.exp(minimize_scalar(loss, bounds=(-8, 4), method="bounded").x)
