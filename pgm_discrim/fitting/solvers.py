"""Two ways to raise the likelihood toward given clique marginals: the paper's IPF, and Newton's method."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pgm_discrim.fitting.family import Family, Member
from pgm_discrim.support.arrays import Floats

_TINY = 1e-300
"""Stands in for zero in a divisor."""
_MAX_NEWTON_STEPS = 50
"""The most Newton steps toward one set of targets, at one temperature."""

_LONGEST_STEP = 30.0
"""The most that one step may move a log-potential. Longer ones overshoot into flat regions."""
_MAX_HALVINGS = 40
"""How many step lengths a line search tries, each half the last."""
_SUFFICIENT_GAIN = 0.1
"""Armijo's condition: a step must gain this share of what the slope promises."""
_ROUNDING = 1e-14
"""The rounding error of the objective, relative to the size of its terms."""

_MAX_CG_STEPS = 400
"""The most Hessian products for one direction. A direction that is cut short still climbs."""
_LEAST_LOG_GAP = 1e-6
"""A cell whose target is above its marginal by less than this, in logarithms, keeps its own curvature."""
_RIDGE = 1e-12
"""This share of each cell's scale is added to its curvature, since the Hessian alone is singular."""
_LOOSEST_FORCING = 1e-2
"""Conjugate gradients always reduce the residual's squared norm to at most this share."""
_TINY_RESIDUAL = 1e-12
"""A squared norm below this is reduced only to the share ``_TINY_RESIDUAL_FORCING``."""
_TINY_RESIDUAL_FORCING = 1e-6
"""The share to which conjugate gradients reduce a squared norm that is below ``_TINY_RESIDUAL`` already."""

_SHARP_RANGE = 40.0
"""A range of f past which ln Z bends too sharply between classes for Newton's model of it."""
_COOLING = 4.0
"""The temperature falls by this factor between the smoother problems of a warm start."""
_LEAST_WARM_GAIN = 0.1
"""A smoother problem counts as solved once a step gains less than this many nats, times the temperature."""


def ipf_sweep(family: Family, member: Member, targets: Floats) -> Member:
    """Apply T_A of Section 4.1 to each clique in turn. The likelihood never falls."""
    for cells in family.layout.slices():
        g = member.g.copy()
        with np.errstate(divide="ignore"):
            g[cells] += np.log(targets[cells] / np.maximum(member.marginals[cells], _TINY))
        member = family.at(g)
    return member


def newton_step(family: Family, member: Member, targets: Floats) -> Member:
    """One step with a line search, or ``member`` itself if no step helps. Zero targets must be at -inf."""
    if family.saturated:
        trial = ipf_sweep(family, member, targets)
        return trial if trial.error(targets) < member.error(targets) else member
    direction = _newton_direction(family, member, targets)
    return _line_search(family, member, targets, direction)


def _line_search(family: Family, member: Member, targets: Floats, direction: Floats) -> Member:
    """Backtrack along ``direction`` to a member that is better by Armijo's condition, or else give ``member``."""
    gradient = targets - member.marginals
    slope = float((gradient * direction).sum())
    objective = member.objective(targets)
    error = member.error(targets)

    is_free = targets > 0
    g_magnitude = float(np.abs(member.g[is_free]) @ targets[is_free])
    rounding = _ROUNDING * (1 + abs(member.distribution.log_z) + g_magnitude)

    longest_move = float(np.abs(direction).max(initial=0.0))
    step = min(1.0, _LONGEST_STEP / max(longest_move, _TINY))
    for _ in range(_MAX_HALVINGS):
        trial = family.at(member.g + step * direction, member.distribution.temperature)
        gain = trial.objective(targets) - objective
        if gain > max(_SUFFICIENT_GAIN * step * slope, rounding):
            return trial
        # Near the maximum the gain drowns in rounding, and only the residual can tell.
        if gain >= -rounding and trial.error(targets) < error:
            return trial
        step /= 2
    return member


def maximize(family: Family, member: Member, targets: Floats, tol: float) -> Member:
    """Take Newton steps until no marginal is off by more than ``tol``, no step helps, or the steps run out."""
    for _ in range(_MAX_NEWTON_STEPS):
        previous = member
        member = newton_step(family, previous, targets)
        if member is previous or member.error(targets) <= tol:
            break
    return member


def _newton_direction(family: Family, member: Member, targets: Floats) -> Floats:
    """Solve Hessian · direction = gradient by conjugate gradients, more exactly as the fit closes in."""
    # A cell with a zero target is ruled out and never moves. Ones in its place keep the arithmetic finite.
    is_free = targets > 0
    safe_targets = np.where(is_free, targets, 1.0)
    marginals = np.where(is_free, np.maximum(member.marginals, _TINY), 1.0)
    shortfall = safe_targets - marginals

    # A cell far under its target would overshoot. Curvature raised to the logarithmic mean of the two
    # gives it IPF's step, and the correction fades as the gap closes.
    log_gap = np.log(safe_targets / marginals)
    logarithmic_mean = shortfall / np.maximum(log_gap, _LEAST_LOG_GAP)
    scale = np.where(log_gap > _LEAST_LOG_GAP, logarithmic_mean, marginals)
    damping = scale - marginals + _RIDGE * scale

    def forcing(squared_norm: float) -> float:
        per_clique = squared_norm / max(1, len(family.layout.scopes))
        floor = _TINY_RESIDUAL_FORCING if squared_norm < _TINY_RESIDUAL else 0.0
        return max(min(_LOOSEST_FORCING, per_clique), floor)

    return conjugate_gradients(
        hessian=lambda search: member.distribution.curvature(search) + damping * search,
        precondition=lambda residual: residual / scale,
        gradient=np.where(is_free, shortfall, 0.0),
        forcing=forcing,
        max_steps=_MAX_CG_STEPS,
    )


def conjugate_gradients(
    hessian: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    gradient: Floats,
    forcing: Callable[[float], float],
    max_steps: int,
    least_curvature: float = 0.0,
    flat_step: float = 0.0,
) -> Floats:
    """Solve hessian(step) = gradient roughly, for a truncated Newton method (Nocedal and Wright, 2006, Section 7.1).

    It stops once the residual's squared preconditioned norm has fallen by the factor ``forcing(its first value)``. It
    also stops at a direction whose curvature is at most ``least_curvature`` times that norm, and adds ``flat_step``
    times that direction. SciPy's ``cg`` has no such test, which an indefinite Hessian needs.
    """
    step = np.zeros_like(gradient)
    residual = gradient.copy()
    search = precondition(gradient)
    squared_norm = float(np.vdot(residual, search))
    small_enough = max(squared_norm * forcing(squared_norm), 0.0)
    for _ in range(max_steps):
        if squared_norm <= small_enough:
            break
        hessian_product = hessian(search)
        curvature = float(np.vdot(search, hessian_product))
        if curvature <= least_curvature * squared_norm:
            return step + flat_step * search

        length = squared_norm / curvature
        step += length * search
        residual -= length * hessian_product

        preconditioned = precondition(residual)
        previous_squared_norm = squared_norm
        squared_norm = float(np.vdot(residual, preconditioned))
        search = preconditioned + squared_norm / previous_squared_norm * search
    return step


def warm_start(family: Family, member: Member, targets: Floats) -> Member:
    """Approach the maximum through smoother problems, when f separates the classes sharply.

    ln Z is a soft maximum over the classes. With many informative predictors the optimum lies on a narrow,
    curved ridge of it, where Newton's steps stay tiny. Raising the temperature widens the ridge.
    """
    temperature = family.f_range / _SHARP_RANGE
    if temperature <= _COOLING or family.saturated:
        return member
    while temperature > 1:
        member = family.at(member.g, temperature)
        for _ in range(_MAX_NEWTON_STEPS):
            previous = member
            member = newton_step(family, previous, targets)
            gain = member.objective(targets) - previous.objective(targets)
            if gain < _LEAST_WARM_GAIN * temperature:
                break
        temperature /= _COOLING
    return family.at(member.g)
