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
from pgm_discrim.support.arrays import Codes, Floats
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
    is_listed = np.isin(bins, order)
    stretches = bins if has_steps(steps, domain.variables[i]) else np.zeros_like(bins)
    numbers = _ends_of_runs(log_odds, numbers[is_listed], stretches[is_listed], f.precision)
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


def _ends_of_runs(log_odds: Curve, numbers: Floats, stretches: Codes, precision: float) -> Floats:
    """The numbers without those inside a run, along which the curve goes one way and the tables stay as they are.

    Two numbers are in one of the ``stretches`` only if the tables are the same for both.
    """
    values = log_odds(numbers)
    changes = np.diff(values, axis=0)
    is_noise = np.abs(changes) <= ROUNDING * np.abs(values[1:])
    directions = np.where(is_noise, 0.0, np.sign(changes))
    is_cut = np.diff(stretches) != 0

    # A step from one float to the next, with no jump, says nothing about where a run ends.
    is_next_float = numbers[1:] == np.nextafter(numbers[:-1], np.inf)
    is_still = is_next_float & (is_noise | (np.abs(changes) <= precision)).all(axis=1)
    moves = np.flatnonzero(is_cut | ~is_still)
    turns_after = (np.diff(directions[moves], axis=0) != 0).any(axis=1) | is_cut[moves[1:]] | is_cut[moves[:-1]]
    starts = moves[np.append(True, turns_after)] if len(moves) else moves
    ends = moves[np.append(turns_after, True)] + 1 if len(moves) else moves
    return np.asarray(numbers[np.unique([0, *starts, *ends])])
