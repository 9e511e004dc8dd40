"""The values along which a variable's monotonicity is checked: its ordered states, or the raw numbers that matter."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.coded_function import ROUNDING, CodedFunction
from pgm_discrim.core.curve_terms import curves_of, has_steps, without_curves
from pgm_discrim.errors import UndecidedError
from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.measurements import training_range
from pgm_discrim.rows.spelling import spelling
from pgm_discrim.support.arrays import Codes, Floats, Mask
from pgm_discrim.theory.number_points import critical_numbers, cuts_of, in_bins, number_families

_LEAST_REACH = 1e-3  # The share of a walk's width by which it must pass its last turn, for the slope there to show.


class Walk(NamedTuple):
    """Some values of one variable, in order.

    Attributes
    ----------
    codes
        The state of each, which for a raw number is its bin.
    numbers, log_factors
        For a variable with a curve: the raw numbers, and what each adds to its bin, shaped (numbers, classes).
    is_exhaustive
        Whether the numbers stand for all those between them, and are not the user's own choice.
    """

    codes: Sequence[int]
    numbers: Floats | None = None
    log_factors: Floats | None = None
    is_exhaustive: bool = False

    @staticmethod
    def through(domain: Domain, i: int, numbers: Floats) -> Walk:
        """The walk through some raw numbers of a variable that has a curve. They must lie in its bins."""
        bins = domain.matchers[i].bin(numbers).astype(np.intp)
        return Walk(bins.tolist(), numbers, curves_of(domain)[domain.variables[i]].log_factors(numbers, bins))

    def backward(self) -> Walk:
        if self.numbers is None or self.log_factors is None:
            return Walk(self.codes[::-1])
        return Walk(self.codes[::-1], self.numbers[::-1], self.log_factors[::-1], self.is_exhaustive)


def numeric_order(space: StateSpace, i: int) -> list[int] | None:
    """A variable's states by size, if they are numbers or intervals. One for a missing value is left out."""
    matcher = space.matchers[i]
    if matcher.binned:
        intervals = matcher.intervals
        return sorted(intervals, key=lambda k: (intervals[k].left, intervals[k].right))
    n_states = space.sizes[i] - space.informative[i]
    spellings = map(spelling, space.states[i][:n_states])
    numbers = [number for number in spellings if isinstance(number, Decimal)]
    if len(numbers) < n_states:
        return None
    return sorted(range(n_states), key=lambda k: numbers[k])


def has_curve(domain: Domain, i: int) -> bool:
    return domain.variables[i] in curves_of(domain)


def require_no_density(f: CodedFunction, i: int) -> None:
    """Raise ``UndecidedError`` if a variable's effect on the log-odds depends on some number's densities."""
    for number, family in number_families(f).items():
        if i in family and not has_curve(f.domain, number):
            raise UndecidedError(
                f"The effect of {f.domain.variables[i]!r} depends on the densities of {f.domain.variables[number]!r}, "
                "and monotonicity is proved only for tables and curves. Leave it out of the order, and look at "
                "predict_proba on a grid of those numbers."
            )


def rising_walk(f: CodedFunction, i: int, order: Sequence[int], positive: int, rivals: Sequence[int]) -> Walk:
    """The walk up a variable's states, which ``order`` has from the least to the greatest.

    With a curve, it goes through numbers of those bins. Between each two of them, the log-odds of ``positive`` against
    each rival move one way only, or they jump at a cut. So they fall somewhere only if they fall over one step.
    """
    domain = f.domain
    if not has_curve(domain, i):
        return Walk(order)
    steps, curves = without_curves(f)
    classes = np.eye(domain.n_classes)
    log_odds = curves[domain.variables[i]].mixed(classes[:, [positive]] - classes[:, list(rivals)])

    turns = critical_numbers(log_odds, cuts_of(domain, i))[1:-1]
    numbers = in_bins(domain, i, _with_outer_numbers(domain, i, turns))
    bins = domain.matchers[i].bin(numbers)
    stretches = bins if has_steps(steps, domain.variables[i]) else np.zeros_like(bins)
    is_listed = np.isin(bins, order)
    numbers = numbers[is_listed]
    stretches = stretches[is_listed]
    is_needed = _are_needed(log_odds, numbers, stretches, f.precision)
    numbers = _ends_of_runs(log_odds, numbers[is_needed], stretches[is_needed])
    return Walk.through(domain, i, numbers)._replace(is_exhaustive=True)


def _with_outer_numbers(domain: Domain, i: int, turns: Floats) -> Floats:
    """The numbers with one more on each side, beyond which the curve goes on the same way.

    Those are the ends of the training range, where that reaches far enough.
    """
    extent = training_range(domain, i)
    low, high = (0.0, 1.0) if extent is None else (extent.low, extent.high)
    if len(turns):
        width = max(turns[-1] - turns[0], high - low, _LEAST_REACH * np.abs(turns).max())
        if low > turns[0] - _LEAST_REACH * width:
            low = turns[0] - width
        if high < turns[-1] + _LEAST_REACH * width:
            high = turns[-1] + width
    return np.array([low, *turns, high])


def _are_needed(log_odds: Curve, numbers: Floats, stretches: Codes, precision: float) -> Mask:
    """Which numbers to keep. Of two adjacent floats with no jump between them, only the shorter to write is."""
    is_adjacent = (numbers[1:] == np.nextafter(numbers[:-1], np.inf)) & (np.diff(stretches) == 0)
    is_level = ~_directions(log_odds(numbers), precision).any(axis=1)
    lengths = np.array([len(repr(number)) for number in numbers.tolist()])
    pairs = np.flatnonzero(is_adjacent & is_level)
    is_needed = np.ones(len(numbers), dtype=bool)
    is_needed[np.where(lengths[pairs] > lengths[pairs + 1], pairs, pairs + 1)] = False
    return is_needed


def _ends_of_runs(log_odds: Curve, numbers: Floats, stretches: Codes) -> Floats:
    """The numbers without those inside a run, along which the curve goes one way and the tables stay as they are.

    Two numbers are in one of the ``stretches`` only if the tables are the same for both.
    """
    is_cut = np.diff(stretches) != 0
    is_end = np.ones(len(numbers), dtype=bool)
    is_end[1:-1] = np.diff(_directions(log_odds(numbers)), axis=0).any(axis=1) | is_cut[1:] | is_cut[:-1]
    return np.asarray(numbers[is_end])


def _directions(values: Floats, precision: float = 0.0) -> Floats:
    """The sign of each column's change from one row to the next. It is 0 within rounding, or within ``precision``."""
    changes = np.diff(values, axis=0)
    is_noise = np.abs(changes) <= np.maximum(ROUNDING * np.abs(values[1:]), precision)
    return np.where(is_noise, 0.0, np.sign(changes))
