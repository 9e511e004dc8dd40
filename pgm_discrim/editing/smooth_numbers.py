"""A smooth distribution of a number in each column of its CPD, learnt from a study.

The distributions are tilts of one: p(x | column) ∝ q(x) · exp(curve_column(x)). The curves are then the logistic
regression of the column on the number, and q needs no model, since it cancels in every posterior (Anderson,
*Multivariate Logistic Compounds*, 1979). Each curve is lines between knots, with a jump where the rows demand one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgm_discrim.learning.raw_table.columns import usual_bins
from pgm_discrim.rows.bins import quantile_cuts, round_cut
from pgm_discrim.rows.curves import Curve
from pgm_discrim.support.arrays import Floats, Ints, log, logsumexp

# The priors' standard deviations, in log-odds. They were chosen by held-out log-loss on columns of public tables.
_TREND_SPREAD = 4.0  # Of a steady rise over the whole range, in the number or in its rank.
_BEND_SPREAD = 3.0  # Of a random walk over the whole range, around those trends.
_JUMP_SPREAD = 3.0
_LEAST_JUMP_GAIN = 5.0  # In nats. The best of many places gains about 3 by chance.
_MOST_JUMPS = 2  # Enough for both ends of a normal range.
_PSEUDO_ROWS = 1.0  # Each column gets so many rows that are spread as all rows are, so that no ratio is infinite.
_RARE_ROWS = 10.0  # A column with fewer rows than this has little say in where the cuts fall.
_MOST_POINTS = 1000  # The regression pools neighbouring numbers, down to about so many.


class SmoothNumber(NamedTuple):
    """A number's ``cuts``, its bins' ``masses`` shaped (bins, columns), and the two parts of its ``CurveTerm``."""

    cuts: list[float]
    masses: Floats
    curve: Curve
    bin_logs: Floats


class _Regression(NamedTuple):
    """A fitted curve, and its log-likelihood less the penalty."""

    curve: Curve
    objective: float


def smooth_number(values: Floats, counts: Floats, cuts: list[float] | None = None) -> SmoothNumber:
    """Fit rising, distinct ``values``, which have ``counts`` shaped (values, columns). ``cuts`` are any that are set.

    Such cuts must leave some of the values in every bin.
    """
    overall = counts.sum(axis=1) / counts.sum()
    column_sizes = counts.sum(axis=0)
    balanced = counts @ (1 / (column_sizes + _RARE_ROWS))  # So that the ill get their bins, however few they are.
    knot_weights = (overall + balanced / balanced.sum()) / 2
    bends = quantile_cuts(values, knot_weights, 2 * usual_bins(counts.sum()))
    counts = counts + _PSEUDO_ROWS * overall[:, None]

    curve, jumps = _curve_with_jumps(values, counts, knot_weights, bends)
    if cuts is None:
        cuts = _one_in_each_gap([*(round_cut(values[k], values[k + 1]) for k in jumps), *bends], values)

    logits = curve(values)
    log_q = log(overall) - logsumexp(logits)
    bins = np.searchsorted(cuts, values, side="right")
    starts = np.searchsorted(bins, np.arange(len(cuts) + 1))
    log_joint = np.logaddexp.reduceat(log_q[:, None] + logits, starts)
    masses = np.exp(log_joint - logsumexp(log_joint, axis=0))
    return SmoothNumber(cuts, masses, curve, log_joint - np.logaddexp.reduceat(log_q, starts)[:, None])


def _one_in_each_gap(cuts: list[float], values: Floats) -> list[float]:
    """The cuts in order, less those that follow another between the same two values."""
    _, firsts = np.unique(np.searchsorted(values, cuts), return_index=True)
    return [cuts[k] for k in firsts]


def _curve_with_jumps(values: Floats, counts: Floats, weights: Floats, bends: list[float]) -> tuple[Curve, list[int]]:
    """The curve, and the places of the values after which it jumps."""
    starts = _pool_starts(weights)
    pooled_counts = np.add.reduceat(counts, starts)
    points = np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts)
    knots = np.unique([values[0], *bends, values[-1]])

    jumps: list[int] = []
    best = _regression(points, pooled_counts, knots, np.zeros((0, 2)))
    for _ in range(_MOST_JUMPS):
        jump = int(starts[_likeliest_jump(best.curve(points), pooled_counts) + 1]) - 1
        spans = np.array([values[k : k + 2] for k in (*jumps, jump)])
        trial = _regression(points, pooled_counts, knots, spans)
        if trial.objective < best.objective + _LEAST_JUMP_GAIN:
            break
        best = trial
        jumps.append(jump)
    return best.curve, jumps


def _pool_starts(weights: Floats) -> Ints:
    """Where each run of values begins, for runs of about equal weight. ``weights`` sum to 1."""
    if len(weights) <= _MOST_POINTS:
        return np.arange(len(weights))
    pools = np.floor(np.cumsum(weights) * _MOST_POINTS)
    return np.flatnonzero(np.diff(pools, prepend=-1))


def _likeliest_jump(logits: Floats, counts: Floats) -> int:
    """The point after which the residuals turn most sharply, which is where their running sum is furthest from 0."""
    expected = counts.sum(axis=1, keepdims=True) * np.exp(logits - logsumexp(logits)[:, None])
    running_sums = np.cumsum(counts - expected, axis=0)[:-1]
    return int((running_sums**2 / counts.sum(axis=0)).sum(axis=1).argmax())


def _features(numbers: Floats, knots: Floats, jumps: Floats) -> Floats:
    """Functions of the numbers, each scaled so that its coefficient has a standard normal prior.

    ``jumps`` has the two numbers between which each jump rises, shaped (jumps, 2).
    """
    ramps = np.clip((numbers[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
    steps = np.clip((numbers[:, None] - jumps[:, 0]) / (jumps[:, 1] - jumps[:, 0]), 0, 1)
    trends = np.column_stack([ramps.mean(axis=1), (numbers - knots[0]) / np.ptp(knots)])
    return np.hstack([_TREND_SPREAD * trends, _BEND_SPREAD / np.sqrt(ramps.shape[1]) * ramps, _JUMP_SPREAD * steps])


def _regression(points: Floats, counts: Floats, knots: Floats, jumps: Floats) -> _Regression:
    """The most probable curves for the ``counts`` at the ``points``."""
    from scipy.optimize import minimize

    totals = counts.sum(axis=1, keepdims=True)
    features = _features(points, knots, jumps)
    centre = np.average(features, axis=0, weights=totals[:, 0])
    design = np.column_stack([np.ones(len(points)), features - centre])
    penalties = np.diag([0.0, *np.ones(len(centre))])  # The intercepts are free.

    # The search is in coordinates in which a bound on the Hessian is the identity, so it takes few steps.
    basis = np.linalg.inv(np.linalg.cholesky(design.T @ (totals * design) / counts.shape[1] + penalties)).T

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        coefficients = basis @ flat.reshape(len(basis), -1)
        logits = design @ coefficients
        log_shares = logits - logsumexp(logits)[:, None]
        shrinkage = penalties @ coefficients
        loss = (coefficients * shrinkage).sum() / 2 - (counts * log_shares).sum()
        gradient = design.T @ (totals * np.exp(log_shares) - counts) + shrinkage
        return float(loss), (basis.T @ gradient).ravel()

    result = minimize(loss_and_gradient, np.zeros(len(basis) * counts.shape[1]), jac=True, method="L-BFGS-B")
    coefficients = basis @ result.x.reshape(len(basis), -1)
    corners = np.union1d(knots, jumps)
    heights = coefficients[0] + (_features(corners, knots, jumps) - centre) @ coefficients[1:]
    return _Regression(Curve.through(corners, heights), -float(result.fun))
