"""The largest fall in log-odds along one variable's ordered states, over all complete rows, by one max-sum pass."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.coded_function import ROUNDING, CodedFunction
from pgm_discrim.core.table import Table
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import spelling
from pgm_discrim.support.arrays import Codes, Floats, Mask

_STEPS_AT_ONCE = 256  # Pairs of states in one max-sum pass. A round figure that bounds memory.


class Fall(NamedTuple):
    """A fall of the log-odds against the class ``rival``, from the state ``start`` to ``end``, in a ``context``."""

    drop: float
    start: int
    end: int
    rival: int
    context: dict[int, int]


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


class Falls:
    """Falls of the log-odds of ``positive`` against any of the ``rivals``.

    The first difference Δ_i f is a sum of the terms that hold i. The other terms matter only by their zeros: where
    they rule either class out, the log-odds are infinite or undefined whatever i is, and cannot fall.
    """

    def __init__(self, function: CodedFunction, positive: int, rivals: Sequence[int]) -> None:
        self._function = function
        self._positive = positive
        self._rivals = list(rivals)
        self._certain = 16 * function.finite_size + 16  # Stands for an infinite fall: more than all finite ones.
        self._tolerance = max(function.precision, ROUNDING * function.finite_size)

    @cached_property
    def _constraints(self) -> list[Table]:
        """For each table with zeros, 0 where it allows both classes and -inf elsewhere, with an axis for the rival."""
        constraints = []
        for table in self._function.tables:
            allows_both = np.isfinite(table.values[..., [self._positive]] + table.values[..., self._rivals])
            if not allows_both.all():
                constraints.append(table.holding(np.where(allows_both, 0.0, -np.inf)))
        return constraints

    def largest(self, i: int, order: Sequence[int]) -> Fall | None:
        """The largest fall over one step along the ``order`` of variable i's states, or None if there is none.

        A step may pass over states that zeros rule out.
        """
        tables = [table for table in self._function.tables if i in table.scope]
        if not tables:
            return None
        adjacent_steps = list(pairwise(order))
        fall = self._largest_over(i, tables, adjacent_steps)
        if fall is None and any(table.values.min() == -np.inf for table in tables):
            longer_steps = sorted(set(combinations(order, 2)).difference(adjacent_steps))
            return self._largest_over(i, tables, longer_steps)
        return fall

    def _largest_over(self, i: int, tables: list[Table], steps: list[tuple[int, int]]) -> Fall | None:
        """The largest fall over any of the ``steps``, each a pair of i's states. ``tables`` are those that hold i."""
        falls = []
        for start in range(0, len(steps), _STEPS_AT_ONCE):
            fall = self._largest_in_one_pass(i, tables, steps[start : start + _STEPS_AT_ONCE])
            if fall is not None:
                falls.append(fall)
        return max(falls, key=lambda fall: fall.drop, default=None)

    def _largest_in_one_pass(self, i: int, tables: list[Table], steps: list[tuple[int, int]]) -> Fall | None:
        """The largest fall over a few steps.

        The step takes the place of i, and the rival that of the class, so that one pass maximises over those too.
        """
        terms = self._fall_terms(i, tables, steps)

        # The pass has a space of its own: the terms' variables, then the rival, and last a class that plays no part.
        variables = sorted({j for term in terms for j in term.scope})
        places = {j: place for place, j in enumerate(variables)}
        rival_place = len(variables)
        sizes = [len(steps) if j == i else self._function.domain.sizes[j] for j in variables]
        sizes.append(len(self._rivals))
        placed_terms = []
        for term in terms:
            scope = (*(places[j] for j in term.scope), rival_place)
            placed_terms.append(Table(scope, term.values[..., None]))

        states, drop = _maximum(placed_terms, sizes)
        if drop <= self._tolerance:
            return None
        if drop > self._certain / 2:
            drop = np.inf
        start, end = steps[int(states[places[i]])]
        context = {j: int(states[places[j]]) for j in variables if j != i}
        return Fall(drop, start, end, self._rivals[states[rival_place]], context)

    def _fall_terms(self, i: int, tables: list[Table], steps: list[tuple[int, int]]) -> list[Table]:
        """Terms whose sum is the fall in log-odds. The axis of i is over the steps, and the last over the rivals."""
        starts = [start for start, _ in steps]
        ends = [end for _, end in steps]
        terms = [table for table in self._constraints if i not in table.scope]
        for table in tables:
            axis = table.scope.index(i)
            before = table.values.take(starts, axis)
            after = table.values.take(ends, axis)
            # The log-odds before less those after, with the parts grouped by their sign.
            added = before[..., [self._positive]] + after[..., self._rivals]
            subtracted = before[..., self._rivals] + after[..., [self._positive]]
            terms.append(table.holding(added - np.maximum(subtracted, -self._certain)))
        return terms

    def zeros_in(self, codes: Codes) -> Floats:
        """How many tables rule out each class in each complete row, shaped (classes, rows)."""
        is_zero = np.isinf(self._function.flat).astype(np.float64)
        return self._function.layout.gather(is_zero, codes)

    def breaking(self, i: int, order: Sequence[int], codes: Codes, zeros: Floats) -> Mask:
        """In which complete rows, with the other cells as they are, the log-odds fall somewhere along the order.

        ``zeros`` is ``zeros_in(codes)``, which the caller works out once for all variables.
        """
        tables = [table for table in self._function.tables if i in table.scope]
        other_zeros = zeros - sum(np.isinf(_values_at(table, codes)).T for table in tables)
        rows = np.flatnonzero(other_zeros[self._positive] == 0)
        allows_rival = other_zeros[self._rivals][:, rows].T == 0  # Shaped (rows, rivals), as are the next two.
        highest_so_far = np.full(allows_rival.shape, -np.inf)
        has_fallen = np.zeros(allows_rival.shape, dtype=bool)

        varied = codes[:, rows]
        for state in order:
            varied[i] = state
            scores = np.asarray(sum(_values_at(table, varied) for table in tables))
            with np.errstate(invalid="ignore"):
                log_odds = scores[:, [self._positive]] - scores[:, self._rivals]
            has_fallen |= log_odds < highest_so_far - self._tolerance
            highest_so_far = np.fmax(highest_so_far, log_odds)

        is_breaking = np.zeros(codes.shape[1], dtype=bool)
        is_breaking[rows] = (has_fallen & allows_rival).any(axis=1)
        return is_breaking


def _values_at(table: Table, codes: Codes) -> Floats:
    """A table's values in complete rows, shaped (rows, classes)."""
    return np.asarray(table.values[tuple(codes[list(table.scope)])])


def _maximum(terms: list[Table], sizes: list[int]) -> tuple[Codes, float]:
    """The states that maximise a sum of terms over variables of these sizes, and that sum; or 0 if none is allowed."""
    variables = StateSpace.of({j: range(size) for j, size in enumerate(sizes)})
    domain = Domain.join(variables, None, (0, 1))
    states = Distribution(CodedFunction(domain, ()), terms).best(Evidence.blank(len(domain)))[:, 0]
    if states.min() < 0:
        return states, 0.0
    return states, sum(float(term.values[(*states[list(term.scope)], 0)]) for term in terms)
