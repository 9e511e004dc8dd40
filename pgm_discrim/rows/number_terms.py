"""What a raw number says beyond its bin.

Inference is on bins. A model may also know how a number is spread *within* each bin, and how that depends on some
parents. An observed number is then its bin, times a factor on those parents. The factor averages to 1 over the bin, so
a missing number, or a cell that gives only the bin, needs nothing more.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.rows.curves import Curve
from pgm_discrim.support.arrays import Floats, Ints

LEAST_PEAK = -1e4  # A log-density 140 standard deviations out. A lower one would swamp the row's other findings.
LOST_PEAK = -1e15  # Below this, rounding has lost the differences between the columns' log-densities.


@dataclass(frozen=True, eq=False)
class NumberTerm:
    """The logarithm of one number's factor: a function of the number, less what the number's bin already says.

    Attributes
    ----------
    parents, parent_states
        The variables on which the factor depends, and their states. Both go by name, so the term holds in any model
        that has them. A *column* is one state of each parent, with the last parent's changing fastest.
    bin_logs
        Shaped (bins, columns): the part of the function that the model's tables have, which is taken off again.
    """

    parents: tuple[Hashable, ...]
    parent_states: tuple[tuple[Hashable, ...], ...]
    bin_logs: Floats

    def values(self, numbers: Floats) -> Floats:
        """The function at some numbers, shaped (numbers, columns)."""
        raise NotImplementedError

    def log_factors(self, numbers: Floats, bins: Ints) -> Floats:
        """The logarithm of the factor of some numbers that lie in these bins, shaped (numbers, columns)."""
        return self.values(numbers) - self.bin_logs.take(bins, axis=0)


@dataclass(frozen=True, eq=False)
class CurveTerm(NumberTerm):
    """A curve of f. Its one parent is the class, and it has a log-potential for each of the classes.

    In a fitted model, ``bin_logs`` is the logarithm of the mean of exp(curve) over each bin.
    """

    curve: Curve

    def values(self, numbers: Floats) -> Floats:
        return self.curve(numbers)

    def mixed(self, weights: Floats, target: Hashable, classes: tuple[Hashable, ...]) -> CurveTerm:
        """The term for other classes, each a weighted sum of these. ``weights`` is shaped (classes, new classes)."""
        return CurveTerm((target,), (classes,), self.bin_logs @ weights, self.curve.mixed(weights))


class Density(NamedTuple):
    """One of ``scipy.stats``' continuous distributions, as plain data: its name, and its parameters by name."""

    family: str
    parameters: dict[str, float]

    def frozen(self) -> Any:
        from scipy import stats

        return getattr(stats, self.family)(**self.parameters)


@dataclass(frozen=True, eq=False)
class DensityTerm(NumberTerm):
    """A finding's distribution in each column of its CPD. ``bin_logs`` has the logarithms of its bins' masses."""

    densities: tuple[Density, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return DensityTerm, (self.parents, self.parent_states, self.bin_logs, self.densities)

    @cached_property
    def _frozen(self) -> list[Any]:
        return [density.frozen() for density in self.densities]

    def values(self, numbers: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.column_stack([distribution.logpdf(numbers) for distribution in self._frozen])

    def log_factors(self, numbers: Floats, bins: Ints) -> Floats:
        """As for any term. A number whose densities cannot be compared, such as an infinity, counts as its bin."""
        bin_logs = self.bin_logs.take(bins, axis=0)
        has_mass = bin_logs > -np.inf  # Elsewhere the CPD rules the column out, unless it is smoothed.
        values = self.values(numbers)
        values[np.isnan(values) | ~has_mass] = -np.inf
        peaks = values.max(axis=1)

        is_in_support = np.any([(low <= numbers) & (numbers <= high) for low, high in self._supports], axis=0)
        counts_as_bin = (peaks == np.inf) | ((peaks < LOST_PEAK) & is_in_support)
        is_far_out = (peaks < LEAST_PEAK) & (peaks > -np.inf)
        values[is_far_out] = (values[is_far_out] - peaks[is_far_out, None]) + LEAST_PEAK
        return np.subtract(values, bin_logs, out=np.zeros_like(values), where=has_mass & ~counts_as_bin[:, None])

    @cached_property
    def _supports(self) -> list[tuple[float, float]]:
        return [distribution.support() for distribution in self._frozen]
