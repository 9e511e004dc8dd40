"""From the published distributions of a number to its bins, their masses, and the term that keeps the rest."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.rows.number_terms import Density
from pgm_discrim.support.arrays import Floats

_TAIL_SHARES = (0.001, 0.005, 0.02)  # Cuts in each tail, where a result is rare and says the most.
_SHARES = np.array([*_TAIL_SHARES, *np.arange(1, 16) / 16, *(1 - share for share in reversed(_TAIL_SHARES))])
"""The quantiles between which a distribution wants its bins. No bin then holds much over an eighth of it."""
_LEAST_MASS = 1e-100  # For a bin that a distribution allows. Its true mass may underflow, which would rule it out.
_END_DIGITS = 12  # The end of a support is loc + scale, and its further digits are rounding.
_MOST_DIGITS = 17  # These tell any two floats apart.


def is_distribution(entry: Any) -> bool:
    """Whether a user's entry is meant as a distribution of numbers."""
    return hasattr(type(entry), "cdf")


def read_density(what: str, entry: Any) -> Density:
    """A user's frozen distribution as plain data. ``what`` names it, as in "the column for lung='yes'"."""
    from scipy import stats

    family: Any = getattr(entry, "dist", None)
    is_from_scipy = type(getattr(stats, str(getattr(family, "name", "")), None)) is type(family)
    if not isinstance(family, stats.rv_continuous) or not is_from_scipy:
        raise InputTypeError(
            f"Give {what} as one of scipy.stats' own continuous distributions with its parameters, such as "
            f"scipy.stats.norm(5, 2); got {type(entry).__name__}. Or give {{state: probability}} for every column."
        )

    shape_names = (family.shapes or "").replace(",", " ").split()
    parameters = dict(zip([*shape_names, "loc", "scale"], entry.args, strict=False)) | entry.kwds
    if any(np.ndim(value) for value in parameters.values()):
        raise InputError(f"In {what}, {family.name} has an array as a parameter. Give one number for each.")
    density = Density(family.name, {name: float(value) for name, value in parameters.items()})
    with np.errstate(all="ignore"):
        is_valid = np.isfinite(entry.median())
    if not is_valid:
        raise InputError(
            f"In {what}, {family.name} does not take the parameters {density.parameters}. Correct them: a scale, for "
            "one, must be above 0."
        )
    return density


def binned(densities: Sequence[Density]) -> tuple[list[Hashable], Floats]:
    """Bins that cover all numbers and suit all the distributions; and their masses, shaped (bins, distributions)."""
    distributions = [density.frozen() for density in densities]
    supports = [_support(distribution) for distribution in distributions]
    cuts = {end for support in supports for end in support if math.isfinite(end)}
    quantiles = [distribution.ppf(_SHARES) for distribution in distributions]
    spans = [span for points in quantiles for span in pairwise(points.tolist()) if -math.inf < span[0] < span[1]]

    # Every span needs a cut. The narrowest choose first, and the others often need no more.
    for low, high in sorted(spans, key=lambda span: span[1] - span[0]):
        if math.isfinite(high) and not any(low <= cut <= high for cut in cuts):
            cuts.add(_roundest(low, high))
    ends = np.array([-math.inf, *sorted(cuts), math.inf])

    masses = [_masses(*column, ends) for column in zip(distributions, supports, strict=True)]
    upper_ends = {high for _, high in supports} - {low for low, _ in supports} - {math.inf}
    return [_interval(low, high, upper_ends) for low, high in pairwise(ends.tolist())], np.column_stack(masses)


def _support(distribution: Any) -> tuple[float, float]:
    low, high = (float(f"{end:.{_END_DIGITS}g}") for end in distribution.support())
    return low, high


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from ``low`` to ``high``."""
    if low <= 0 <= high:
        return 0.0
    middle = (low + high) / 2
    roundings = (float(f"{middle:.{digits}g}") for digits in range(1, _MOST_DIGITS + 1))
    return next(number for number in roundings if low <= number <= high)


def _masses(distribution: Any, support: tuple[float, float], ends: Floats) -> Floats:
    """The mass between each two ends. In the upper tail the cdf is 1 but for rounding, so the survival serves there."""
    with np.errstate(all="ignore"):
        below = np.where(ends <= support[0], 0.0, distribution.cdf(ends))
        above = np.where(ends >= support[1], 0.0, distribution.sf(ends))
    masses = np.where(below[:-1] < 0.5, np.diff(below), -np.diff(above))
    is_allowed = (ends[1:] > support[0]) & (ends[:-1] < support[1])
    return np.where(is_allowed, np.fmax(masses, _LEAST_MASS), 0.0)


def _interval(low: float, high: float, upper_ends: set[float]) -> Hashable:
    """A bin, which holds its left end. But the upper end of a support, such as 100%, belongs to the bin below it."""
    if low in upper_ends:
        return pd.Interval(low, high, "right" if high in upper_ends else "neither")
    return pd.Interval(low, high, "both" if high in upper_ends and math.isfinite(low) else "left")
