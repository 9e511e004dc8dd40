"""The most likely g for given marginals, on a chordal graph with f fixed.

With one class, multiplying each column of g by target over model would be exact. The sum over classes only bends
that step, so it serves as the preconditioner of L-BFGS, which then needs about ten passes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pgm_discrim.inference import ChordalFamily
from pgm_discrim.support.arrays import Floats

_MEMORY = 3  # Steps that L-BFGS remembers. The curvature changes quickly, so more did worse.
_MOST_STEPS = 100
_USUAL_MOVE, _LONGEST_MOVE = 3.0, 10.0  # In one log-potential: moves are clipped to the first where that still climbs.
_ABSENT_CLASS = 0.02  # The share that the start assumes for every class, beyond its share of the cluster.
_TINY = 1e-200  # A floor for targets, some of which are products of many small shares.


@dataclass(frozen=True)
class Component:
    """``g`` is normalised. ``error`` is the largest gap in a marginal, and ``converged`` says if they are small."""

    g: Floats
    error: float
    converged: bool


def fit_component(family: ChordalFamily, targets: Floats, classes: Floats, tol: float) -> Component:
    """Climb until the tables' marginals are within ``tol`` of the targets, in total variation on average.

    ``classes`` are the shares that the classes should come out near, which give the start.
    """
    targets = np.maximum(targets, _TINY)
    g = np.log(targets / family.per_cell(family.column_sums(targets)) / (family.odds @ (classes + _ABSENT_CLASS)))
    log_z, marginals = family.at(g)
    history: list[tuple[Floats, Floats, float]] = []
    enough = 2 * tol * len(family.layout.scopes)
    for _ in range(_MOST_STEPS):
        gradient = targets - marginals
        if np.abs(gradient).sum() <= enough:
            break
        direction = _direction(family, gradient, (targets + marginals) / 2, history)
        found = _line_search(family, g, log_z, direction, targets, float(gradient @ direction))
        if found is None and not history:
            break
        if found is None:
            history = []
            continue
        move, log_z, after = found
        change, g, marginals = after - marginals, g + move, after
        if (curvature := float(move @ change)) > 0:
            history = [*history, (move, change, curvature)][-_MEMORY:]
    g[: family.layout.offsets[1]] -= log_z
    gaps = np.abs(targets - marginals)
    return Component(g, float(gaps.max()), bool(gaps.sum() <= enough))


def _direction(
    family: ChordalFamily, gradient: Floats, scale: Floats, history: list[tuple[Floats, Floats, float]]
) -> Floats:
    """L-BFGS's two loops, around the inverse curvature of a one-class model whose marginals are ``scale``."""
    rest, factors = gradient.copy(), []
    for move, change, curvature in reversed(history):
        factors.append(move @ rest / curvature)
        rest -= factors[-1] * change
    direction = rest / scale - family.per_cell(family.column_sums(rest) / family.column_sums(scale))
    for (move, change, curvature), factor in zip(history, reversed(factors), strict=True):
        direction += (factor - change @ direction / curvature) * move
    clipped = direction.clip(-_USUAL_MOVE, _USUAL_MOVE)
    return np.asarray(clipped if gradient @ clipped > 0 else direction)


def _line_search(
    family: ChordalFamily, g: Floats, log_z: float, direction: Floats, targets: Floats, slope: float
) -> tuple[Floats, float, Floats] | None:
    """A move along the direction that raises the likelihood, with ln Z and the marginals after it; or None."""
    step, linear = min(1.0, _LONGEST_MOVE / max(float(np.abs(direction).max()), _TINY)), float(targets @ direction)
    for _ in range(20 if slope > 0 else 0):
        new_log_z, marginals = family.at(g + step * direction)
        gain = step * linear - (new_log_z - log_z)
        if 1e-4 * step * slope < gain <= 1.01 * step * slope:  # The objective is concave, so more is an underflow.
            return step * direction, new_log_z, marginals
        step *= float(np.clip(slope * step / (2 * (slope * step - gain)), 0.1, 0.5)) if gain < 0 else 0.5
    return None
