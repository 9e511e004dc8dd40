"""The classes' shares in another population, in which each class has the same distribution of the predictors."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.core.decisions import given_labels
from pgm_discrim.errors import ConvergenceWarning, InputError, InputTypeError, warn
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Codes, Floats, softmax

_SUM_TOLERANCE = 1e-6  # How far from 1 given shares may sum.
_STEP_TOLERANCE = 1e-11  # EM has settled once a step moves no share by more than this.
_MAX_ROUNDS = 2000  # A round figure that bounds the time where EM does not settle.
_TINY_SHARE = 1e-300  # Added to each starting share, since EM never leaves a share of zero.
_MAX_SHRINKAGE = 10  # An extrapolated share is at least plain EM's divided by this, so that it stays positive.


def given_shares(prevalence: Any, domain: Domain) -> Floats:
    """A user's ``{class: share}``, in the order of the classes."""
    # A DataFrame has ``items`` too, but they are its columns. It was most likely meant as ``data=``.
    is_table = hasattr(prevalence, "columns")
    if is_table or not hasattr(prevalence, "items"):
        example = dict.fromkeys(domain.classes[:2], 0.5)
        raise InputTypeError(f"prevalence must be {{class: share}}, such as {example!r}. Pass a table as data=.")
    shares = np.zeros(domain.n_classes)
    for label, share in prevalence.items():
        shares[domain.code(domain.target, label)] += require_number(f"The share of {label!r}", share, 0.0, 1.0)
    if abs(shares.sum() - 1) > _SUM_TOLERANCE:
        advice = "Give every class its share" if len(prevalence) < len(shares) else "Divide them by their sum"
        raise InputError(f"The shares sum to {shares.sum():.7g}, not to 1. {advice}.")
    return np.asarray(shares / shares.sum())


def estimated_shares(scores: Floats, labels: Codes, weights: Floats, log_prior: Floats) -> Floats:
    """The most likely shares, by the EM of Saerens, Latinne and Decaestecker (2002), sped up by SQUAREM.

    ``scores`` are each row's class scores under ``log_prior``. No row may rule out every class. A row's label counts
    where it has one, and its scores are then not used.
    """
    is_possible = log_prior > -np.inf
    with np.errstate(invalid="ignore"):
        log_ratios = np.where(is_possible[:, None], scores - log_prior[:, None], -np.inf)
    # A labelled row's scores are set to 0, so that ``given_labels`` leaves it a likelihood of 1 at its label alone.
    log_ratios = np.where(labels < 0, log_ratios, 0.0)
    likelihoods = softmax(given_labels(log_ratios, labels))  # Shaped (classes, rows), each row up to a factor.
    weights = weights / weights.sum()

    def em_step(shares: Floats) -> Floats:
        row_likelihoods = shares @ likelihoods
        return np.asarray(shares * (likelihoods @ (weights / row_likelihoods)))

    def log_likelihood(shares: Floats) -> float:
        return float(weights @ np.log(shares @ likelihoods))

    shares = em_step(np.where(is_possible, np.exp(log_prior) + _TINY_SHARE, _TINY_SHARE))
    for _ in range(_MAX_ROUNDS):
        after_one = em_step(shares)
        after_two = em_step(after_one)
        change = after_one - shares
        curvature = after_two - 2 * after_one + shares
        if np.abs(change).max() <= _STEP_TOLERANCE or not curvature.any():
            return after_two

        # SQUAREM extrapolates along the two steps. Its result is kept only if it beats them.
        step_length = np.linalg.norm(change) / np.linalg.norm(curvature)
        extrapolated = shares + 2 * step_length * change + step_length**2 * curvature
        extrapolated = np.maximum(extrapolated, after_two / _MAX_SHRINKAGE)
        after_jump = em_step(extrapolated / extrapolated.sum())
        shares = max(after_two, after_jump, key=log_likelihood)

    warn(
        "The rows say so little of the classes' shares that EM did not settle. Give labels, or the shares.",
        ConvergenceWarning,
    )
    return shares
