"""The most likely g for given marginals, on a chordal graph with f fixed.

With one class, multiplying each column of g by target over model would be exact. The sum over classes only bends
that step, so it serves as the preconditioner of L-BFGS, which then needs about ten passes.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgm_discrim.inference import ChordalFamily
from pgm_discrim.support.arrays import Floats

_MEMORY = 3  # Steps that L-BFGS remembers. The curvature changes quickly, so more did worse.
_MAX_STEPS = 100
_USUAL_MOVE = 3.0  # A move in one log-potential is clipped to this, if the direction then still climbs.
_LONGEST_MOVE = 10.0  # No step moves a log-potential further than this.
_ABSENT_CLASS = 0.02  # The share that the start assumes for every class, beyond its share of the cluster.
_TINY = 1e-200  # A floor for targets, some of which are products of many small shares.

# The line search backtracks until a step gains a sensible share of what the slope promises (Armijo's rule).
_MAX_BACKTRACKS = 20
_LEAST_GAIN_SHARE = 1e-4
# The objective is concave, so a gain of more than this share of what the slope promises comes from an underflow.
_MOST_GAIN_SHARE = 1.01
_MIN_SHRINK = 0.1  # Each backtrack multiplies the step by at least this.
_MAX_SHRINK = 0.5  # Each backtrack multiplies the step by at most this.


@dataclass(frozen=True)
class Component:
    """One fitted component of a mixture.

    Attributes
    ----------
    g
        Its tables, end to end. They are normalised.
    error
        The largest difference between a marginal and its target.
    converged
        Whether those differences together came within the tolerance.
    """

    g: Floats
    error: float
    converged: bool


class _PastStep(NamedTuple):
    """A step that L-BFGS remembers: the ``move`` in g, the ``change`` in the marginals, and their inner product."""

    move: Floats
    change: Floats
    curvature: float


class _AcceptedMove(NamedTuple):
    """A move in g, with ln Z and the marginals after it."""

    move: Floats
    log_z: float
    marginals: Floats


def fit_component(family: ChordalFamily, targets: Floats, class_shares: Floats, tol: float) -> Component:
    """Climb until the tables' marginals are within ``tol`` of the targets, in total variation on average.

    ``class_shares`` are the shares that the classes should come out near, which give the start.
    """
    targets = np.maximum(targets, _TINY)
    conditionals = targets / family.per_cell(family.column_sums(targets))
    g = np.log(conditionals / (family.odds @ (class_shares + _ABSENT_CLASS)))
    log_z, marginals = family.at(g)

    allowed_error = 2 * tol * len(family.layout.scopes)  # Total variation is half the sum of absolute differences.
    history: list[_PastStep] = []
    for _ in range(_MAX_STEPS):
        gradient = targets - marginals
        if np.abs(gradient).sum() <= allowed_error:
            break
        direction = _direction(family, gradient, (targets + marginals) / 2, history)
        accepted = _line_search(family, g, log_z, direction, targets, float(gradient @ direction))
        if accepted is None:
            if not history:
                break
            history = []  # Try again along the preconditioned gradient alone.
            continue

        change = accepted.marginals - marginals
        g = g + accepted.move
        log_z = accepted.log_z
        marginals = accepted.marginals
        curvature = float(accepted.move @ change)
        if curvature > 0:
            history = [*history, _PastStep(accepted.move, change, curvature)][-_MEMORY:]

    g[: family.layout.offsets[1]] -= log_z
    errors = np.abs(targets - marginals)
    return Component(g, float(errors.max()), bool(errors.sum() <= allowed_error))


def _direction(family: ChordalFamily, gradient: Floats, marginals: Floats, history: list[_PastStep]) -> Floats:
    """L-BFGS's two-loop recursion, around the inverse curvature of a one-class model with these marginals."""
    remainder = gradient.copy()
    factors = []
    for past in reversed(history):
        factor = past.move @ remainder / past.curvature
        remainder -= factor * past.change
        factors.append(factor)

    direction = remainder / marginals - family.per_cell(family.column_sums(remainder) / family.column_sums(marginals))
    for past, factor in zip(history, reversed(factors), strict=True):
        direction += (factor - past.change @ direction / past.curvature) * past.move

    clipped = direction.clip(-_USUAL_MOVE, _USUAL_MOVE)
    return np.asarray(clipped if gradient @ clipped > 0 else direction)


def _line_search(
    family: ChordalFamily, g: Floats, log_z: float, direction: Floats, targets: Floats, slope: float
) -> _AcceptedMove | None:
    """A move along the direction that raises the likelihood, or None. ``slope`` is the likelihood's along it."""
    if not slope > 0:  # This also catches NaN.
        return None
    step = min(1.0, _LONGEST_MOVE / max(float(np.abs(direction).max()), _TINY))
    target_slope = float(targets @ direction)
    for _ in range(_MAX_BACKTRACKS):
        new_log_z, marginals = family.at(g + step * direction)
        gain = step * target_slope - (new_log_z - log_z)
        if _LEAST_GAIN_SHARE * step * slope < gain <= _MOST_GAIN_SHARE * step * slope:
            return _AcceptedMove(step * direction, new_log_z, marginals)
        if gain < 0:
            parabola_peak = slope * step / (2 * (slope * step - gain))  # As a share of this step.
            step *= float(np.clip(parabola_peak, _MIN_SHRINK, _MAX_SHRINK))
        else:
            step *= _MAX_SHRINK
    return None
