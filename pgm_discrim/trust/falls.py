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
from pgm_discrim.rows.spelling import MISSING, spelling
from pgm_discrim.support.arrays import Codes, Floats, Mask

_STEPS_AT_ONCE = 256


class Fall(NamedTuple):
    """A fall of the log-odds against the class ``rival``, from the state ``start`` to ``end``, in a ``context``."""

    drop: float
    start: int
    end: int
    rival: int
    context: dict[int, int]


def numeric_order(space: StateSpace, i: int) -> list[int] | None:
    """A variable's states by size, if they are numbers or intervals. One for a missing value is left out."""
    intervals, states = space.matchers[i].intervals, space.states[i][: space.sizes[i] - space.informative[i]]
    if space.matchers[i].binned:
        return sorted(intervals, key=lambda k: (intervals[k].left, intervals[k].right))
    numbers = [key for key in map(spelling, states) if isinstance(key, Decimal)]
    return sorted(range(len(states)), key=numbers.__getitem__) if len(numbers) == len(states) else None


class Falls:
    """Falls of the log-odds of ``positive`` against any of the ``rivals``.

    The first difference Δ_i f is a sum of the terms that hold i. The other terms matter only by their zeros: where
    they rule either class out, the log-odds are infinite or undefined whatever i is, and cannot fall.
    """

    def __init__(self, function: CodedFunction, positive: int, rivals: Sequence[int]) -> None:
        self._function, self._positive, self._rivals = function, positive, list(rivals)
        self._certain = 16 * function.finite_size + 16  # Stands for an infinite fall: more than all finite ones.
        self._tolerance = max(function.precision, ROUNDING * function.finite_size)

    @cached_property
    def _constraints(self) -> list[Table]:
        """For each table with zeros, 0 where it allows both classes and -inf elsewhere, with an axis for the rival."""
        both = (
            (t, np.isfinite(t.values[..., [self._positive]] + t.values[..., self._rivals]))
            for t in self._function.tables
        )
        return [table.holding(np.where(allowed, 0.0, -np.inf)) for table, allowed in both if not allowed.all()]

    def largest(self, i: int, order: Sequence[int]) -> Fall | None:
        """The largest over one step, or None if there is none. A step may pass over states that zeros rule out."""
        tables = [table for table in self._function.tables if i in table.scope]
        kinds = [list(pairwise(order))]
        if any(table.values.min() == -np.inf for table in tables):
            kinds.append(sorted(set(combinations(order, 2)).difference(kinds[0])))
        for steps in kinds if tables else ():
            parts = (steps[start : start + _STEPS_AT_ONCE] for start in range(0, len(steps), _STEPS_AT_ONCE))
            found = [fall for part in parts if (fall := self._over(i, tables, part)) is not None]
            if found:
                return max(found, key=lambda fall: fall.drop)
        return None

    def _over(self, i: int, tables: list[Table], steps: list[tuple[int, int]]) -> Fall | None:
        """The step takes the place of i, and the rival that of the class, so that one pass maximises over those too."""
        domain, (starts, ends) = self._function.domain, map(list, zip(*steps, strict=True))
        terms = [table for table in self._constraints if i not in table.scope]
        for table in tables:
            before, after = (table.values.take(own, table.scope.index(i)) for own in (starts, ends))
            gained = before[..., [self._positive]] + after[..., self._rivals]
            lost = before[..., self._rivals] + after[..., [self._positive]]
            terms.append(table.holding(gained - np.maximum(lost, -self._certain)))
        places = {j: k for k, j in enumerate(sorted({j for term in terms for j in term.scope}))}
        sizes = [*(len(steps) if j == i else domain.sizes[j] for j in places), len(self._rivals)]
        space = Domain.join(StateSpace.of(dict(enumerate(map(range, sizes)))), None, (0, 1))
        moved = [Table((*map(places.__getitem__, term.scope), len(places)), term.values[..., None]) for term in terms]
        row = Distribution(CodedFunction(space, ()), moved).best(Evidence(np.full((len(space), 1), MISSING, np.int16)))[
            :, 0
        ]
        drop = sum(float(term.values[(*row[list(term.scope)], 0)]) for term in moved) if row.min() >= 0 else 0.0
        if drop <= self._tolerance:
            return None
        context = {j: int(row[k]) for j, k in places.items() if j != i}
        start, end = steps[int(row[places[i]])]
        return Fall(np.inf if drop > self._certain / 2 else drop, start, end, self._rivals[row[-2]], context)

    def zeros_in(self, codes: Codes) -> Floats:
        """How many tables rule out each class in each complete row, for ``breaking``."""
        return self._function.layout.gather(np.isinf(self._function.flat).astype(np.float64), codes)

    def breaking(self, i: int, order: Sequence[int], codes: Codes, zeros: Floats) -> Mask:
        """In which complete rows, with the other cells as they are, the log-odds fall somewhere along the order."""
        tables = [table for table in self._function.tables if i in table.scope]
        zeros = zeros - sum(np.isinf(table.values[tuple(codes[list(table.scope)])]).T for table in tables)
        rows = np.flatnonzero(zeros[self._positive] == 0)
        own, allowed = codes[:, rows], zeros[self._rivals][:, rows].T == 0
        highest, falls = np.full(allowed.shape, -np.inf), np.zeros(allowed.shape, dtype=bool)
        for state in order:
            own[i] = state
            scores = np.asarray(sum(table.values[tuple(own[list(table.scope)])] for table in tables))
            with np.errstate(invalid="ignore"):
                odds = scores[:, [self._positive]] - scores[:, self._rivals]
            falls |= odds < highest - self._tolerance
            highest = np.fmax(highest, odds)
        found = np.zeros(codes.shape[1], dtype=bool)
        found[rows] = (falls & allowed).any(axis=1)
        return found
