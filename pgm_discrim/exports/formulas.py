"""A log-density as a formula that every format can work out: a piecewise polynomial, and logarithms."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.errors import InputError
from pgm_discrim.rows.curve_fitting import curve_of
from pgm_discrim.rows.curves import LARGEST_NUMBER, Curve
from pgm_discrim.rows.number_terms import Density
from pgm_discrim.support.arrays import Floats

_TOLERANCE = 1e-8  # In the log-density. A gamma distribution then takes some dozens of pieces.
_TAIL_MASSES = np.array([1e-12, 1e-6, 1e-2, 0.5])  # Pieces meet at these quantiles of each tail, so no peak is missed.
_FURTHER_SHARES = np.linspace(0, 1, 17)  # Steps past the outermost quantile, in its distance from the median.
_LEAST_LOG_DENSITY = -300.0  # Those steps end here, before SciPy's densities underflow.
_GAP_SHARE = 1e-6  # Nearer to a bound than this share of its size, a number's rounding would pass the tolerance.
_LEAST_GAP = 1e-200  # How near to a bound of zero a density is followed.
_MOST_GAP_SHARE = 1e-3  # Of the interquartile range, for a narrow distribution that is far from zero.
_SLOPE_STEP = 1e-3  # The slope at an end is taken over this share of the way to the median.


class Support(NamedTuple):
    """The numbers that a density allows. Where it has no bound, the end is at ``LARGEST_NUMBER`` or its negative.

    A density is steep near a bound, and smooth in the logarithm of the distance to it. So its curve is one of the
    number's *position*: ln(number − low) − ln(high − number), with a term for each bound, or the number if it has none.
    """

    low: float
    high: float

    @property
    def has_low(self) -> bool:
        return self.low > -LARGEST_NUMBER

    @property
    def has_high(self) -> bool:
        return self.high < LARGEST_NUMBER

    def positions(self, numbers: Floats) -> Floats:
        """The positions of numbers that lie between the ends."""
        if not self.has_low and not self.has_high:
            return numbers
        from_low = np.log(numbers - self.low) if self.has_low else 0.0
        from_high = np.log(self.high - numbers) if self.has_high else 0.0
        return np.asarray(from_low - from_high)

    def numbers(self, positions: Floats) -> Floats:
        """The numbers at some positions."""
        if self.has_low and self.has_high:
            near_low = self.low + (self.high - self.low) / (1 + np.exp(-positions))
            near_high = self.high - (self.high - self.low) / (1 + np.exp(positions))
            return np.asarray(np.where(positions < 0, near_low, near_high))
        if self.has_low:
            return np.asarray(self.low + np.exp(positions))
        return np.asarray(self.high - np.exp(-positions)) if self.has_high else positions


class Formula(NamedTuple):
    """Some columns of a number's term. The number is first brought within ``LARGEST_NUMBER`` of zero.

    Without a ``support`` they are the curve at the number. With one there is a single column: the curve at the number's
    position between the ends, ``at_ends`` at the low and the high end, and minus infinity beyond them.
    """

    curve: Curve
    support: Support | None = None
    at_ends: tuple[float, float] = (-math.inf, -math.inf)


def formula_of(density: Density, name: Hashable) -> Formula:
    """The logarithm of one of the densities of the variable ``name``. It is exact for a normal or a lognormal."""
    distribution = density.frozen()
    support = Support(*np.clip(distribution.support(), -LARGEST_NUMBER, LARGEST_NUMBER).tolist())
    if density.family == "norm":
        return Formula(_normal(distribution.mean(), distribution.std()), support)
    if density.family == "lognorm":
        log_median = math.log(density.parameters.get("scale", 1.0))
        of_logarithm = _normal(log_median, density.parameters["s"])
        minus_position = Curve(of_logarithm.knots, np.array([[[-1.0]], [[-log_median]]]))
        return Formula(of_logarithm + minus_position, support)

    with np.errstate(all="ignore"):
        curve = _followed(distribution, support)
        at_ends = np.where([support.has_low, support.has_high], distribution.logpdf(support), -np.inf)
    if curve is None:
        raise InputError(
            f"The {density.family} density of {name!r}, with {density.parameters}, cannot be written as polynomials: "
            "it is zero or infinite inside its range, or too rough. Give that finding another distribution."
        )
    at_low, at_high = np.nan_to_num(at_ends, nan=-np.inf, neginf=-np.inf, posinf=LARGEST_NUMBER).tolist()
    return Formula(curve, support, (at_low, at_high))


def _normal(mean: float, deviation: float) -> Curve:
    """A normal log-density, as one piece that begins at its mean."""
    peak = -math.log(deviation * math.sqrt(2 * math.pi))
    coefficients = np.array([-0.5 / deviation**2, 0.0, peak])
    return Curve(np.array([mean, mean + 1 + abs(mean)]), coefficients[:, None, None])


def _followed(distribution: Any, support: Support) -> Curve | None:
    """The log-density by position, over all but 1e-12 of each tail at the least. Beyond that it goes on straight."""

    def log_density(positions: Floats) -> Floats:
        return np.asarray(distribution.logpdf(support.numbers(positions)))

    limits = _usable_numbers(distribution, support)
    quantiles = np.concatenate([distribution.ppf(_TAIL_MASSES), distribution.isf(_TAIL_MASSES[-2::-1])])
    knots = support.positions(np.clip(quantiles, *limits))
    if not np.isfinite(knots).all():
        return None
    median = knots[len(_TAIL_MASSES) - 1]

    def furthest(outermost: float) -> float:
        steps = np.clip(outermost + (outermost - median) * _FURTHER_SHARES, *support.positions(limits))
        n_steps = np.cumprod(log_density(steps[1:]) > _LEAST_LOG_DENSITY).sum()
        return float(steps[n_steps])

    ends = np.array([furthest(knots[0]), furthest(knots[-1])])
    inward = _SLOPE_STEP * (median - ends)
    low_slope, high_slope = (log_density(ends + inward) - log_density(ends)) / inward

    def continued(positions: Floats) -> Floats:
        within = np.clip(positions, *ends)
        slopes = np.where(positions < within, low_slope, high_slope)
        return np.asarray(log_density(within) + slopes * (positions - within))[:, None]

    return curve_of(continued, ends[0], ends[1], _TOLERANCE, knots)


def _usable_numbers(distribution: Any, support: Support) -> Floats:
    """The least and the greatest number whose distance from a bound is not lost to rounding."""
    ends = np.array(support)
    interquartile_range = distribution.ppf(0.75) - distribution.ppf(0.25)
    gaps = np.clip(_GAP_SHARE * np.abs(ends), _LEAST_GAP, _MOST_GAP_SHARE * interquartile_range)
    return np.asarray(ends + [1, -1] * gaps)
