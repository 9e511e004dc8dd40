"""``NumberLine``: the numbers that a variable with a curve or a density may take, and the few that stand for them."""

from __future__ import annotations

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.curve_terms import curves_of
from pgm_discrim.rows.curves import LARGEST_NUMBER, Curve
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence, NumberOf
from pgm_discrim.rows.intervals import number_inside
from pgm_discrim.rows.measurements import training_range
from pgm_discrim.rows.number_terms import DensityTerm
from pgm_discrim.rows.raw_numbers import PlacedTerm, placed_terms
from pgm_discrim.support.arrays import Floats, Ints, log

_GRID_POINTS = 65  # Evenly spread over a range, where no few numbers are known to be the best. That makes 64 steps.
_TAIL = 1e-6  # Without a training range, a density's numbers end where this share of every distribution lies beyond.
_DOUBLINGS = 2.0 ** np.arange(-20, 100)  # Distances from a millionth to ``LARGEST_NUMBER``, for a line without ends.


class NumberStates(NamedTuple):
    """States that stand in for a variable's bins. Each is one of the bins, and what a number in it adds to that.

    Attributes
    ----------
    bins
        The variable's own state for each.
    numbers
        Each one's number, or NaN if it stands for none in particular.
    logs
        Each one's potential, shaped (states, the states of each of the term's parents, classes or 1).
    """

    bins: Ints
    numbers: Floats
    logs: Floats

    def followed_by(self, others: NumberStates) -> NumberStates:
        return NumberStates(
            np.append(self.bins, others.bins),
            np.append(self.numbers, others.numbers),
            np.concatenate([self.logs, others.logs]),
        )


class NumberLine:
    """One variable whose raw number says more than its bin.

    Attributes
    ----------
    scope
        The positions of its term's parents, but for the class.
    bears_on_class
        Whether the class is one of those parents. Otherwise the number adds nothing to a complete row's log-odds.
    curve
        Its curve of f, with a column for each class; or None if it has a density.
    is_whole
        Whether its numbers seem to be whole, as a count's are: the medians of all its bins were, in training.
    low, high
        The training range. Without one, a curve takes all numbers, and a density all but its far tails.
    """

    def __init__(self, domain: Domain, variable: int, placed: PlacedTerm) -> None:
        self._variable = variable
        self._placed = placed
        self._matcher = domain.matchers[variable]
        self._n_bins = len(placed.term.bin_logs)
        self._n_states = domain.sizes[variable]
        self.scope = placed.scope
        medians = domain.reading.medians.get(domain.variables[variable], ())
        self.is_whole = len(medians) > 1 and all(float(median).is_integer() for median in medians)
        self.bears_on_class = placed.columns.shape[-1] > 1
        curve_term = curves_of(domain).get(domain.variables[variable])
        self.curve: Curve | None = None if curve_term is None else curve_term.curve

        known_range = training_range(domain, variable)
        if known_range is not None:
            self.low = known_range.low
            self.high = known_range.high
        elif isinstance(placed.term, DensityTerm):
            distributions = [density.frozen() for density in placed.term.densities]
            self.low = min(float(distribution.ppf(_TAIL)) for distribution in distributions)
            self.high = max(float(distribution.isf(_TAIL)) for distribution in distributions)
        else:
            self.low = -LARGEST_NUMBER
            self.high = LARGEST_NUMBER

    def allows(self, numbers: Floats) -> Floats:
        """Those of the numbers that are in the range and in a bin, in the same order."""
        numbers = numbers[(numbers >= self.low) & (numbers <= self.high)]
        bins = self._matcher.bin(numbers)
        return numbers[(bins >= 0) & (bins < self._n_bins)]

    @cached_property
    def _class_pairs(self) -> Floats:
        """The weights that take one class's column from another's, shaped (classes, pairs)."""
        columns = np.eye(self._placed.columns.shape[-1])
        return np.column_stack([first - second for first, second in combinations(columns, 2)])

    @cached_property
    def _landmarks(self) -> Floats:
        """Numbers between each two of which the bin stays the same, and a curve's log-odds are all monotone."""
        ends = [end for interval in self._matcher.intervals.values() for end in (interval.left, interval.right)]
        points = np.array([*ends, self.low, self.high, 0.0], dtype=np.float64)
        if self.curve is not None:
            points = np.append(points, self.curve.mixed(self._class_pairs).turning_points(self.low, self.high))
        beside = [np.nextafter(points, -np.inf), np.nextafter(points, np.inf)]  # Either side of a jump.
        return self.allows(np.unique([points, *beside]))

    def spread(self, around: float) -> Floats:
        """Rising numbers all over the range. If that has no ends, they thin out with their distance from ``around``."""
        if self.high < LARGEST_NUMBER:
            grid = np.linspace(self.low, self.high, _GRID_POINTS)
        else:
            grid = np.append(around - _DOUBLINGS, around + _DOUBLINGS)
        return np.union1d(self._landmarks, self.allows(grid))

    def nearest_to(self, number: float, code: int) -> float:
        """The point of the range that is nearest to a cell. One whose number is NaN goes by its bin, or else by 0."""
        if np.isnan(number):
            number = number_inside(self._matcher.intervals[code]) if code < self._n_bins else 0.0
        return min(max(number, self.low), self.high)

    def own_state(self, row: Evidence) -> NumberStates:
        """The state for one row's own cell, which must have a code."""
        state = self._without_numbers(row.codes[self._variable].astype(np.intp))
        potential = row.potentials.get(NumberOf(self._variable))
        return state if potential is None else state._replace(logs=potential.logs[potential.choices])

    def states_at(self, numbers: Floats) -> NumberStates:
        """A state for each of some numbers that the line allows, and the variable's state for a missing value."""
        bins = self._matcher.bin(numbers)
        for_missing = self._without_numbers(np.arange(self._n_bins, self._n_states))
        potential = self._placed.potential(numbers, bins)
        if potential is None:
            return for_missing
        logs = potential.logs[1:]
        is_usable = (logs < np.inf).reshape(len(logs), -1).all(axis=1)  # A density may be infinite at its end.
        states = NumberStates(bins[is_usable].astype(np.intp), numbers[is_usable], logs[is_usable])
        return states.followed_by(for_missing)

    @cached_property
    def extremes(self) -> NumberStates:
        """States such that no number favours one class over another more than one of its own bin's states does.

        For a curve they are the numbers at which it does so most. Nothing bounds the ratio of two densities in general,
        so each bin of a density gets a state for each class, which rules the other classes out.
        """
        if self.curve is None:
            n_classes = self._placed.columns.shape[-1]
            states = self._without_numbers(np.arange(self._n_bins).repeat(n_classes))
            only_one_class = np.tile(log(np.eye(n_classes)), (self._n_bins, 1))
            logs = states.logs + np.expand_dims(only_one_class, tuple(range(1, 1 + len(self.scope))))
            return states._replace(logs=logs).followed_by(self._without_numbers(np.arange(self._n_states)))

        bins = self._matcher.bin(self._landmarks)
        log_odds = self.curve(self._landmarks) @ self._class_pairs
        chosen = []
        for code in np.unique(bins):
            places = np.flatnonzero(bins == code)
            chosen += [places[log_odds[places].argmin(axis=0)], places[log_odds[places].argmax(axis=0)]]
        return self.states_at(self._landmarks[np.unique(chosen)])

    def _without_numbers(self, bins: Ints) -> NumberStates:
        return NumberStates(bins, np.full(len(bins), np.nan), np.zeros((len(bins), *self._placed.columns.shape)))

    def put_in(self, rows: Evidence, numbers: Floats) -> Evidence:
        """The rows with one of these numbers in each, in place of what they had. Some must be in a bin."""
        codes = rows.codes.copy()
        codes[self._variable] = self._matcher.bin(numbers)
        potential = self._placed.potential(numbers, codes[self._variable])
        assert potential is not None
        return Evidence(codes, {**rows.potentials, NumberOf(self._variable): potential})


def number_lines(domain: Domain) -> dict[int, NumberLine]:
    """By position, the line of each predictor that has a curve or a density."""
    return {i: NumberLine(domain, i, placed) for i, placed in placed_terms(domain).items()}
