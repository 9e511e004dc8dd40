"""The largest fall in log-odds along one variable's ordered values, over all complete rows, by one max-sum pass."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.coded_function import ROUNDING, CodedFunction
from pgm_discrim.core.table import Table
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, Mask
from pgm_discrim.theory.number_points import shortenings
from pgm_discrim.trust.walks import Walk

_STEPS_AT_ONCE = 256  # Pairs of states in one max-sum pass. A round figure that bounds memory.
_KEPT_SHARE = 0.999  # The share of a fall that must be left when its numbers are rounded, so that they can be read.


class Fall(NamedTuple):
    """A fall of the log-odds against the class ``rival``, from the state ``start`` to ``end``, in a ``context``.

    For a variable with a curve, it is between two raw ``numbers`` in those states.
    """

    drop: float
    start: int
    end: int
    rival: int
    context: dict[int, int]
    numbers: tuple[float, ...] = ()

    def ends(self, states: Sequence[Hashable]) -> tuple[Hashable, ...]:
        """The values before and after the fall: its raw numbers, or else two of the variable's ``states``."""
        return self.numbers or (states[self.start], states[self.end])


class Falls:
    """Falls of the log-odds of ``positive`` against any of the ``rivals``.

    The first difference Δ_i f is a sum of the terms that hold i, and of its curve. The other terms matter only by their
    zeros: where they rule either class out, the log-odds are infinite or undefined whatever i is, and cannot fall.
    """

    def __init__(self, function: CodedFunction, positive: int, rivals: Sequence[int]) -> None:
        self._function = function
        self._positive = positive
        self._rivals = list(rivals)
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

    def largest(self, i: int, walk: Walk) -> Fall | None:
        """The largest fall over one step of a walk along variable i, or None if there is none.

        A step may pass over states that zeros rule out.
        """
        tables = [table for table in self._function.tables if i in table.scope]
        if not tables:
            return None
        places = range(len(walk.codes))
        adjacent_steps = list(pairwise(places))
        fall = self._largest_over(i, tables, walk, adjacent_steps)
        if fall is None and any(table.has_zeros for table in tables):
            longer_steps = [(start, end) for start, end in combinations(places, 2) if end > start + 1]
            longer_steps.sort(key=lambda step: (walk.codes[step[0]], walk.codes[step[1]]))
            fall = self._largest_over(i, tables, walk, longer_steps)
        if fall is not None and walk.is_exhaustive:
            return self._with_short_numbers(i, fall)
        return fall

    def _with_short_numbers(self, i: int, fall: Fall) -> Fall:
        """Nearly the same fall between numbers of few digits, such as 64.99 in place of the last float under 65."""
        least_drop = max(_KEPT_SHARE * fall.drop, self._tolerance)
        domain = self._function.domain
        for side, code in enumerate((fall.start, fall.end)):
            candidates = np.array([*shortenings(fall.numbers[side])])
            candidates = candidates[domain.matchers[i].bin(candidates) == code]
            log_factors = Walk.through(domain, i, candidates).log_factors
            assert log_factors is not None
            log_odds = log_factors[:, self._positive] - log_factors[:, fall.rival]
            gains = log_odds - log_odds[-1]  # The last candidate is the number itself.
            drops = fall.drop + (-gains if side else gains)

            numbers = list(fall.numbers)
            keeps_order = np.sign(candidates - numbers[1 - side]) == np.sign(numbers[side] - numbers[1 - side])
            best = int(((drops >= least_drop) & (drops <= fall.drop / _KEPT_SHARE) & keeps_order).argmax())
            numbers[side] = float(candidates[best])
            fall = fall._replace(drop=float(drops[best]), numbers=tuple(numbers))
        return fall

    def _largest_over(self, i: int, tables: list[Table], walk: Walk, steps: list[tuple[int, int]]) -> Fall | None:
        """The largest fall over any of the ``steps``, each two places in the walk. ``tables`` are those that hold i."""
        falls = []
        for start in range(0, len(steps), _STEPS_AT_ONCE):
            fall = self._largest_in_one_pass(i, tables, walk, steps[start : start + _STEPS_AT_ONCE])
            if fall is not None:
                falls.append(fall)
        return max(falls, key=lambda fall: fall.drop, default=None)

    def _largest_in_one_pass(
        self, i: int, tables: list[Table], walk: Walk, steps: list[tuple[int, int]]
    ) -> Fall | None:
        """The largest fall over a few steps.

        The step takes the place of i, and the rival that of the class, so that one pass maximises over those too.
        """
        curve_size = 0.0 if walk.log_factors is None else float(np.abs(walk.log_factors).max())
        certain = 16 * (self._function.finite_size + curve_size) + 16  # More than all finite falls together.
        state_steps = [(walk.codes[start], walk.codes[end]) for start, end in steps]
        terms = self._fall_terms(i, tables, state_steps, certain)
        if walk.log_factors is not None:
            terms.append(Table((i,), self._curve_falls(walk.log_factors, steps)))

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
        if drop > certain / 2:
            drop = np.inf
        step = int(states[places[i]])
        start, end = state_steps[step]
        numbers = () if walk.numbers is None else tuple(walk.numbers[list(steps[step])].tolist())
        context = {j: int(states[places[j]]) for j in variables if j != i}
        return Fall(drop, start, end, self._rivals[states[rival_place]], context, numbers)

    def _curve_falls(self, log_factors: Floats, steps: list[tuple[int, int]]) -> Floats:
        """What a walk's raw numbers add to the fall over each step, shaped (steps, rivals)."""
        log_odds = log_factors[:, [self._positive]] - log_factors[:, self._rivals]
        before, after = log_odds[np.transpose(steps)]
        is_noise = np.abs(before - after) <= ROUNDING * np.abs(before)
        return np.where(is_noise, 0.0, before - after)

    def _fall_terms(self, i: int, tables: list[Table], steps: list[tuple[int, int]], certain: float) -> list[Table]:
        """Terms whose sum is the fall in log-odds. The axis of i is over the steps, and the last over the rivals.

        Each step is a pair of states. ``certain`` stands for an infinite fall.
        """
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
            terms.append(table.holding(added - np.maximum(subtracted, -certain)))
        return terms

    def zeros_in(self, codes: Codes) -> Floats:
        """How many tables rule out each class in each complete row, shaped (classes, rows)."""
        is_zero = np.isinf(self._function.flat).astype(np.float64)
        return self._function.layout.gather(is_zero, codes)

    def breaking(self, i: int, walk: Walk, codes: Codes, zeros: Floats) -> Mask:
        """In which complete rows, with the other cells as they are, the log-odds fall somewhere along the walk.

        ``zeros`` is ``zeros_in(codes)``, which the caller works out once for all variables.
        """
        tables = [table for table in self._function.tables if i in table.scope]
        other_zeros = zeros - sum(np.isinf(_values_at(table, codes)).T for table in tables)
        rows = np.flatnonzero(other_zeros[self._positive] == 0)
        allows_rival = other_zeros[self._rivals][:, rows].T == 0  # Shaped (rows, rivals).

        # Rows that agree on the other variables of those tables fall alike, so only one of each is walked.
        neighbours = sorted({j for table in tables for j in table.scope} - {i})
        _, firsts, context_of_row = np.unique(
            codes[neighbours][:, rows], axis=1, return_index=True, return_inverse=True
        )
        varied = codes[:, rows[firsts]]
        highest_so_far = np.full((len(firsts), len(self._rivals)), -np.inf)
        has_fallen = np.zeros(highest_so_far.shape, dtype=bool)
        for place, state in enumerate(walk.codes):
            varied[i] = state
            scores = np.asarray(sum(_values_at(table, varied) for table in tables))
            if walk.log_factors is not None:
                scores = scores + walk.log_factors[place]
            with np.errstate(invalid="ignore"):
                log_odds = scores[:, [self._positive]] - scores[:, self._rivals]
            has_fallen |= log_odds < highest_so_far - self._tolerance
            highest_so_far = np.fmax(highest_so_far, log_odds)

        is_breaking = np.zeros(codes.shape[1], dtype=bool)
        is_breaking[rows] = (has_fallen[context_of_row.ravel()] & allows_rival).any(axis=1)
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
