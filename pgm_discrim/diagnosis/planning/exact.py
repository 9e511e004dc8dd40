"""The cheapest plan that uses only some given tests, by dynamic programming over every partial row."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.core.lookup import grid
from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.inference import JointTable
from pgm_discrim.support import clock, limits
from pgm_discrim.support.arrays import Codes, Floats, Ints, softmax
from pgm_discrim.support.jit.kernel import interpretable

_BYTES_PER_CELL = 56  # The mass, the cost of deciding, the value and the choice, and working copies.
_CELL_NANOSECONDS, _DECISION_NANOSECONDS = 25.0, 6.0  # For one partial row, and for each decision there.
_CELLS_AT_ONCE = 2**20  # Between two looks at the clock, and in one array over partial rows and decisions.
_FIRST_ROWS, _MOST_ROWS = 64, 2**15  # Rows of results that are scored at once. The number grows while that is quick.
_QUICK_SECONDS = 0.05
_ROUNDING = 1 / 16  # As a share of ``tie``: plans that differ by less have the same tests, in another order.
_LEAST_MASS = 1e-250  # A less likely row may have lost digits to underflow, and gets a plan of its own.


class Step(NamedTuple):
    """What a plan does in one row: its expected cost from there, and the ``test`` to order or None.

    For each of the test's possible results, it has the ``states``' codes, their ``chances``, and the ``values`` then.
    """

    value: float
    test: int | None = None
    states: Ints = np.zeros(0, dtype=np.intp)
    chances: Floats = np.zeros(0)
    values: Floats = np.zeros(0)


class Workload:
    """What solving would take, by the tests' numbers of possible results. ``states`` are the row's posteriors."""

    def __init__(self, problem: Problem, states: Floats, row_nanoseconds: float) -> None:
        self._n_states, self._row = len(states), row_nanoseconds
        self._n_decisions = sum(len(_worthwhile(fault.losses[own > 0])) for fault, own in problem.by_fault(states))

    def nanoseconds(self, sizes: Collection[int], tables: Sequence[JointTable] = ()) -> float:
        """A repeatable guess, by those ``joint_tables`` or else row by row. It is infinite past the memory limit."""
        n_rows, n_cells = math.prod(sizes), math.prod(size + 1 for size in sizes)
        if _BYTES_PER_CELL * n_cells + 24 * self._n_states * n_rows > limits.current.memory:
            return math.inf
        inference = sum(table.nanoseconds for table in tables) if tables else n_rows * self._row
        return inference + n_cells * (_CELL_NANOSECONDS + _DECISION_NANOSECONDS * self._n_decisions)


@dataclass(frozen=True, eq=False)
class ExactPlan:
    """A plan from ``row`` on, as arrays with an axis per test. ``induct`` describes them.

    Attributes
    ----------
    results
        Each test's possible states.
    costs, tie
        Each test's cost, and what is added to it so that, of equally cheap plans, one with fewer tests wins.
    is_whole
        Whether no other test could help, so that no plan at all is cheaper.
    mandatory
        The tests that come before all others, in order.
    """

    row: Codes
    results: dict[int, Ints]
    costs: Floats
    tie: float
    mass: Floats
    risks: Floats
    is_whole: bool
    mandatory: tuple[int, ...] = ()

    @classmethod
    def of(
        cls,
        problem: Problem,
        row: Codes,
        results: Mapping[int, Ints],
        is_whole: bool,
        deadline: float = math.inf,
        tables: Sequence[JointTable] = (),
    ) -> ExactPlan:
        """The plan, solved, from any ``joint_tables``. Raises ``TimeoutError`` at the deadline."""
        joint = _by_tables(tables, deadline) if tables else _by_rows(problem, row, results, deadline)
        shape = tuple(map(len, results.values()))
        mass = _with_sums(next(problem.by_fault(joint))[1].sum(axis=0).reshape(*shape, 1))[..., 0]
        risks, step = np.zeros(mass.shape), max(1, _CELLS_AT_ONCE // mass.size)
        for fault, own in problem.by_fault(joint):
            possible = own.any(axis=1)
            losses, least = fault.losses[possible][:, _worthwhile(fault.losses[possible])], np.full(mass.shape, np.inf)
            for start in range(0, losses.shape[1], step):
                clock.check_deadline(deadline)
                costs = _with_sums((own[possible].T @ losses[:, start : start + step]).reshape(*shape, -1))
                for decision in np.moveaxis(costs, -1, 0) if costs.shape[-1] < 8 else [costs.min(axis=-1)]:
                    np.minimum(least, decision, out=least)
            risks += least
        prices = np.array([problem.roles.costs[i] for i in results])
        plan = cls(row, dict(results), prices, problem.tie, mass, risks, is_whole, problem.roles.mandatory)
        vars(plan)["_solution"] = plan._solved(deadline)
        return plan

    @cached_property
    def _sizes(self) -> Ints:
        return np.array(self.mass.shape, dtype=np.intp) - 1

    @cached_property
    def _strides(self) -> Ints:
        return self.mass.size // np.cumprod(self._sizes + 1)

    @cached_property
    def _solution(self) -> tuple[Floats, NDArray[np.int8]]:
        return self._solved(math.inf)

    def _solved(self, deadline: float) -> tuple[Floats, NDArray[np.int8]]:
        values, choices, mass = self.risks.flatten(), np.full(self.mass.size, -1, dtype=np.int8), self.mass.ravel()
        costs, margin = self.costs + self.tie, _ROUNDING * self.tie
        tests = list(self.results)
        mandatory = [tests.index(i) for i in self.mandatory if i in tests]
        for t in mandatory:
            self._before_test(values, t)[...] = np.inf  # There is no deciding without it.
        for start in range(0, len(values) * bool(self.results), _CELLS_AT_ONCE):
            clock.check_deadline(deadline)
            stop = min(start + _CELLS_AT_ONCE, len(values))
            induct(self._sizes, self._strides, costs, margin, mass, values, choices, start, stop)
        for t in reversed(mandatory):  # A test that must be paid for anyway is never dearer for coming first.
            self._before_test(choices, t)[...] = t
        return values, choices

    def _before_test(self, cells: NDArray[Any], t: int) -> NDArray[Any]:
        """A view of the cells in which the test on axis ``t`` is not done yet."""
        return np.moveaxis(cells.reshape(self.mass.shape), t, 0)[-1:]

    @cached_property
    def expected_cost(self) -> float:
        """The tests' costs and the errors', added up over the plan's tree."""
        cells, total, choices = np.array([self.mass.size - 1]), 0.0, self._solution[1]
        while len(cells):
            total += float(self.risks.ravel()[cells[choices[cells] < 0]].sum())
            cells = cells[choices[cells] >= 0]
            tests = choices[cells]
            total += float(self.costs[tests] @ self.mass.ravel()[cells])
            backs = np.arange(1, self._sizes.max(initial=0) + 1)
            cells = (cells[:, None] - backs * self._strides[tests, None])[backs <= self._sizes[tests, None]]
        return total

    def _place(self, row: Codes) -> tuple[int, ...] | None:
        """The row's cell, if it differs from the plan's own only by results that are possible together."""
        place = self._sizes.tolist()
        for i in np.flatnonzero(row != self.row).tolist():
            if i not in self.results or row[i] not in self.results[i]:
                return None
            place[list(self.results).index(i)] = self.results[i].tolist().index(row[i])
        return tuple(place) if self.mass[tuple(place)] > _LEAST_MASS else None

    def covering(self, row: Codes, barred: Collection[int]) -> ExactPlan | None:
        """The plan for a later row, which does without the ``barred`` tests; or None if the row has left this one."""
        if (place := self._place(row)) is None:
            return None
        if not any(i in barred and row[i] < 0 for i in self.results):
            return self
        kept = [row[i] < 0 and i not in barred for i in self.results]
        index = tuple(slice(None) if own else at for own, at in zip(kept, place, strict=True))
        results = {i: states for (i, states), own in zip(self.results.items(), kept, strict=True) if own}
        mass, risks = (np.array(part[index] / self.mass[place], order="C") for part in (self.mass, self.risks))
        return replace(self, row=row, results=results, costs=self.costs[kept], mass=mass, risks=risks)

    def step(self, row: Codes) -> Step:
        """For a row that the plan covers."""
        (values, choices), mass = self._solution, self.mass.ravel()
        cell = int(np.array(self._place(row), dtype=np.intp) @ self._strides)
        if (t := int(choices[cell])) < 0:
            return Step(float(values[cell] / mass[cell]))
        test, cells = list(self.results)[t], cell - np.arange(self._sizes[t], 0, -1) * self._strides[t]
        states, cells = self.results[test][mass[cells] > 0], cells[mass[cells] > 0]
        return Step(
            float(values[cell] / mass[cell]), test, states, mass[cells] / mass[cell], values[cells] / mass[cells]
        )


def _worthwhile(losses: Floats) -> Ints:
    """The decisions, less those that cost at least as much as the most cautious one under every state."""
    cautious = int(losses.sum(axis=0).argmin())
    return np.flatnonzero((losses < losses[:, [cautious]]).any(axis=0) | (np.arange(losses.shape[1]) == cautious))


def _with_sums(values: Floats) -> Floats:
    """The array, with one more place on each axis but the last, which holds the sum along it."""
    for axis in reversed(range(values.ndim - 1)):
        values = np.concatenate([values, values.sum(axis=axis, keepdims=True)], axis=axis)
    return values


def joint_tables(problem: Problem, row: Codes, results: Mapping[int, Ints]) -> list[JointTable]:
    """For each fault, its table with all the tests. On a large network they can be far quicker than row by row."""
    return [
        JointTable(problem.model, problem.evidence(row[:, None]), {i: np.arange(problem.domain.sizes[i]), **results})
        for i in problem.faults
    ]


def _by_tables(tables: Sequence[JointTable], deadline: float) -> Floats:
    """``_by_rows``, from ``joint_tables``."""
    parts = []
    for table in tables:
        clock.check_deadline(deadline)
        parts.append(softmax((logs := table.logs()).ravel()).reshape(len(logs), -1))
    return np.vstack(parts)


def _by_rows(problem: Problem, row: Codes, results: Mapping[int, Ints], deadline: float) -> Floats:
    """p(a fault's state, all the tests' results | row), shaped (faults' states, combinations of results)."""
    shape, size, start = tuple(map(len, results.values())), _FIRST_ROWS if deadline < math.inf else _MOST_ROWS, 0
    joint, logs = np.empty((sum(problem.domain.shape(problem.faults)), math.prod(shape))), np.zeros(math.prod(shape))
    while start < len(logs):
        clock.check_deadline(deadline)
        part, began = slice(start, min(start + size, len(logs))), clock.now()
        codes = row[:, None].repeat(part.stop - start, axis=1)
        for (i, states), picks in zip(results.items(), grid(shape, start, part.stop), strict=True):
            codes[i] = states[picks]
        joint[:, part], logs[part] = problem.posteriors(codes, rounded=True)
        start, size = part.stop, min(_MOST_ROWS, size * (4 if clock.now() - began < _QUICK_SECONDS else 1))
    weights = np.exp(logs - logs.max())
    return np.asarray(np.nan_to_num(joint, copy=False) * (weights / weights.sum()))


@interpretable(lambda sizes, *given: (given[-1] - given[-2]) * (2 + len(sizes)), 1.0)
def induct(
    sizes: Ints,
    strides: Ints,
    costs: Floats,
    margin: float,
    mass: Floats,
    values: Floats,
    choices: NDArray[np.int8],
    start: int,
    stop: int,
) -> None:
    """Turn the ``values`` of some cells from the cost of deciding there into the least cost of any plan.

    Each test's axis has a place for each of its results, and a last for "not done", so a cell's successors come before
    it. Costs are multiplied by the cell's probability, its ``mass``. ``choices`` gets the best test, or stays at -1.
    The cheaper tests are tried first, and a later one must win by the ``margin``, so that rounding settles no tie.
    """
    digits, order = start // strides % (sizes + 1), np.argsort(costs, kind="mergesort")
    for cell in range(start, stop):
        best = values[cell]
        for t in order:
            if digits[t] == sizes[t] and costs[t] * mass[cell] < best:
                total = costs[t] * mass[cell]
                for back in range(1, sizes[t] + 1):
                    total += values[cell - back * strides[t]]
                if total + margin * mass[cell] < best:
                    best, choices[cell] = total, t
        values[cell] = best
        for t in range(len(sizes) - 1, -1, -1):
            digits[t] = digits[t] + 1 if digits[t] < sizes[t] else 0
            if digits[t]:
                break
