"""``Curve``: some functions of one number, as piecewise polynomials. They can be saved and exported without code."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pgm_discrim.support.arrays import Floats

LARGEST_NUMBER = 1e30
"""A larger number, or an infinity, counts as this. Its tenth power is finite, so curves never add up to NaN."""

_LEAST_GAP = 1e-250  # Between two knots, so that a slope times the largest number is finite.


@dataclass(frozen=True, eq=False)
class Curve:
    """Several piecewise polynomials on the same knots, such as one for each class. Each is a *column*.

    Attributes
    ----------
    knots
        Rising numbers, one more than there are pieces. A piece holds its left knot. The first and the last piece go on
        beyond the knots.
    coefficients
        Shaped (powers, pieces, columns), with the highest power first, as in SciPy's ``PPoly``. A piece is a polynomial
        in the distance from its left knot.
    """

    knots: Floats
    coefficients: Floats

    @staticmethod
    def line(slopes: Floats) -> Curve:
        """Lines through the origin, with a slope for each column."""
        return Curve(np.array([0.0, 1.0]), np.array([[slopes], [np.zeros_like(slopes)]]))

    @staticmethod
    def through(points: Floats, values: Floats) -> Curve:
        """Lines between rising ``points``, which are flat beyond them. ``values`` is shaped (points, columns)."""
        flat = np.zeros((1, values.shape[1]))
        slopes = np.vstack([flat, np.diff(values, axis=0) / np.diff(points)[:, None], flat])
        starts = np.vstack([values[:1], values])
        margin = 1 + np.abs(points).max()  # Any width serves the outer pieces, if rounding cannot lose it.
        return Curve(np.array([points[0] - margin, *points, points[-1] + margin]), np.array([slopes, starts]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Curve, (self.knots, self.coefficients)

    @cached_property
    def _polynomials(self) -> Any:
        from scipy.interpolate import PPoly

        return PPoly(self.coefficients, self.knots)

    def __call__(self, numbers: Floats) -> Floats:
        """The values, shaped (numbers, columns). NaN gives NaN."""
        values: Floats = self._polynomials(np.minimum(np.maximum(numbers, -LARGEST_NUMBER), LARGEST_NUMBER))
        return values

    def mixed(self, weights: Floats) -> Curve:
        """Weighted sums of the columns. ``weights`` is shaped (columns, new columns)."""
        return Curve(self.knots, self.coefficients @ weights)

    def __mul__(self, factor: float) -> Curve:
        return Curve(self.knots, factor * self.coefficients)

    def __add__(self, other: Curve) -> Curve:
        knots = np.union1d(self.knots, other.knots)
        n_powers = max(len(self.coefficients), len(other.coefficients))
        return Curve(knots, self._taylor(knots[:-1], n_powers) + other._taylor(knots[:-1], n_powers))

    def _taylor(self, starts: Floats, n_powers: int) -> Floats:
        """The coefficients of pieces that begin at ``starts``, and hold none of this curve's knots inside them."""
        powers = reversed(range(n_powers))
        return np.array([self._polynomials(starts, nu=power) / math.factorial(power) for power in powers])

    def turning_points(self, low: float, high: float) -> Floats:
        """Rising numbers from ``low`` to ``high``, between each two of which every column is monotone.

        So each column is least and greatest at one of them. They are the ends, the knots, and where a slope is zero.
        """
        from scipy.interpolate import PPoly

        points: list[Sequence[float] | Floats] = [[low, high], self.knots[1:-1]]
        if len(self.coefficients) > 2:
            slopes = self._polynomials.derivative()
            points += [PPoly(slopes.c[..., k], slopes.x).roots(discontinuity=False) for k in range(slopes.c.shape[-1])]
        candidates = np.concatenate(points)
        return np.unique(candidates[(candidates >= low) & (candidates <= high)])


def suit_a_curve(values: Floats) -> bool:
    """Whether some different numbers, in order, are neither so large nor so close together that slopes overflow."""
    finite = values[np.isfinite(values)]
    is_moderate = len(finite) > 1 and np.abs(finite).max() <= LARGEST_NUMBER
    return bool(is_moderate and np.diff(finite).min() >= _LEAST_GAP)
