"""The cheapest plan that uses only some given tests, by dynamic programming over every partial row.

A plan's arrays have an axis for each test, with a place for each of its possible results and a last place for "not
done". So each *cell* is a partial row, the last cell is the plan's first row, and a cell's successors come before it.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.core.lookup import grid
from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.diagnosis.roles import Fault
from pgm_discrim.inference import JointTable
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Ints, softmax
from pgm_discrim.support.budget import UNLIMITED, Budget
from pgm_discrim.support.jit.kernel import interpretable

_BYTES_PER_CELL = 56  # Each cell has a mass, a cost of deciding, a value and a choice, and working copies.
_BYTES_PER_PROBABILITY = 24  # For one fault's state with one combination of results: a float, and working copies.
_CELL_NANOSECONDS = 25.0  # The work on one cell.
_DECISION_NANOSECONDS = 6.0  # The further work on each decision in a cell.
# The cells that are solved between two looks at the budget. An array over cells and decisions is kept to this size too.
_CELLS_AT_ONCE = 2**20
_FEW_DECISIONS = 8  # The minimum over fewer decisions than this is taken by a loop, and not along their short axis.

_FIRST_BATCH = 64  # Rows of results that are scored at once to begin with, if the clock sets a limit.
_LARGEST_BATCH = 2**15  # The most rows that are scored at once. A round figure that bounds memory.
_BATCH_GROWTH = 4  # The factor by which a batch grows after a quick one.
_QUICK_SECONDS = 0.05  # A batch is quick if it takes less than this.

_ROUNDING = 1 / 16  # Plans whose costs differ by less than this share of ``tie`` have the same tests, in another order.
_LEAST_MASS = 1e-250  # A less likely row may have lost digits to underflow, and gets a plan of its own.
_DECIDE = -1  # A cell's choice where the plan orders no more tests.


class Step(NamedTuple):
    """What a plan does in one row.

    Attributes
    ----------
    value
        The expected cost from this row on.
    test
        The test to order, or None if it is time to decide.
    states
        The code of each of the test's possible results.
    chances
        The probability of each result.
    values
        The expected cost after each result.
    """

    value: float
    test: int | None = None
    states: Ints = np.zeros(0, dtype=np.intp)
    chances: Floats = np.zeros(0)
    values: Floats = np.zeros(0)


class Workload:
    """What solving a plan in one row would take.

    Parameters
    ----------
    probabilities
        The probabilities of all the faults' states in that row.
    row_nanoseconds
        The time for the faults' posteriors under one combination of results.
    """

    def __init__(self, problem: Problem, probabilities: Floats, row_nanoseconds: float) -> None:
        self._n_states = len(probabilities)
        self._row_nanoseconds = row_nanoseconds
        self._n_decisions = sum(
            len(_worthwhile_decisions(fault.losses[fault_probabilities > 0]))
            for fault, fault_probabilities in problem.by_fault(probabilities)
        )

    def nanoseconds(self, sizes: Collection[int], tables: Sequence[JointTable] = ()) -> float:
        """A repeatable guess at the time for tests with so many possible results. It is infinite past the memory limit.

        Inference is by these ``joint_tables``, or row by row if there are none.
        """
        n_combinations = math.prod(sizes)
        n_cells = math.prod(size + 1 for size in sizes)
        n_bytes = _BYTES_PER_CELL * n_cells + _BYTES_PER_PROBABILITY * self._n_states * n_combinations
        if n_bytes > limits.current.memory:
            return math.inf
        inference = sum(table.nanoseconds for table in tables) if tables else n_combinations * self._row_nanoseconds
        return inference + n_cells * (_CELL_NANOSECONDS + _DECISION_NANOSECONDS * self._n_decisions)


@dataclass(eq=False)
class ExactPlan:
    """A plan from ``row`` on. It is solved when it is first needed, unless ``solve`` was called before.

    Attributes
    ----------
    results
        Each test's possible states, by its variable, in the order of the axes.
    costs
        Each test's cost.
    tie
        What is added to each test's cost so that, of equally cheap plans, one with fewer tests wins.
    mass
        Each cell's probability, given ``row``.
    risks
        The least expected error cost of deciding in each cell, times its mass.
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
    _solution: tuple[Floats, NDArray[np.int8]] | None = field(default=None, init=False, repr=False)

    @classmethod
    def of(
        cls,
        problem: Problem,
        row: Codes,
        results: Mapping[int, Ints],
        is_whole: bool,
        budget: Budget = UNLIMITED,
        tables: Sequence[JointTable] = (),
    ) -> ExactPlan:
        """The solved plan, from these ``joint_tables`` or else row by row. It may raise ``TimeoutError``."""
        joint = _joint_by_tables(tables, budget) if tables else _joint_by_rows(problem, row, results, budget)
        shape = tuple(len(states) for states in results.values())
        _, first_fault_joint = next(problem.by_fault(joint))  # Summing out any one fault leaves the results' chances.
        mass = _with_sums(first_fault_joint.sum(axis=0).reshape(*shape, 1))[..., 0]
        risks = np.zeros(mass.shape)
        for fault, fault_joint in problem.by_fault(joint):
            risks += _risks_of_fault(fault, fault_joint, shape, budget)

        costs = np.array([problem.roles.costs[i] for i in results])
        plan = cls(row, dict(results), costs, problem.tie, mass, risks, is_whole, problem.roles.mandatory)
        plan.solve(budget)
        return plan

    @cached_property
    def _sizes(self) -> Ints:
        """Each test's number of results, which is also the place of "not done" on its axis."""
        return np.array(self.mass.shape, dtype=np.intp) - 1

    @cached_property
    def _strides(self) -> Ints:
        """How far apart two neighbouring places on each axis are among the flat cells."""
        return self.mass.size // np.cumprod(self._sizes + 1)

    def solve(self, budget: Budget = UNLIMITED) -> tuple[Floats, NDArray[np.int8]]:
        """Each flat cell's least cost times its mass, and its choice: the axis of the test to order, or -1 to decide.

        They are worked out once, and kept. Raises ``TimeoutError`` once the budget is spent.
        """
        if self._solution is None:
            self._solution = self._backward_induction(budget)
        return self._solution

    def _backward_induction(self, budget: Budget) -> tuple[Floats, NDArray[np.int8]]:
        mass = self.mass.ravel()
        values = self.risks.flatten()
        choices = np.full(len(mass), _DECIDE, dtype=np.int8)
        if not self.results:
            return values, choices

        tests = list(self.results)
        mandatory_axes = [tests.index(i) for i in self.mandatory if i in tests]
        for axis in mandatory_axes:
            self._before_test(values, axis)[...] = np.inf  # There is no deciding without it.

        costs = self.costs + self.tie
        margin = _ROUNDING * self.tie
        for start in range(0, len(values), _CELLS_AT_ONCE):
            budget.spend(0)
            stop = min(start + _CELLS_AT_ONCE, len(values))
            induct(self._sizes, self._strides, costs, margin, mass, values, choices, start, stop)

        for axis in reversed(mandatory_axes):  # A test that must be paid for anyway is never dearer for coming first.
            self._before_test(choices, axis)[...] = axis
        return values, choices

    def _before_test(self, by_cell: NDArray[Any], axis: int) -> NDArray[Any]:
        """A view of a flat array at the cells in which the test on this axis is not done yet."""
        return np.moveaxis(by_cell.reshape(self.mass.shape), axis, 0)[-1:]

    @cached_property
    def expected_cost(self) -> float:
        """The tests' costs and the errors', added up over the plan's tree, one level at a time."""
        _, choices = self.solve()
        mass = self.mass.ravel()
        risks = self.risks.ravel()
        places_back = np.arange(1, self._sizes.max(initial=0) + 1)  # From "not done" to each result.
        total = 0.0
        cells = np.array([len(mass) - 1])
        while len(cells):
            decides = choices[cells] == _DECIDE
            total += float(risks[cells[decides]].sum())
            testing_cells = cells[~decides]
            axes = choices[testing_cells]
            total += float(self.costs[axes] @ mass[testing_cells])

            successors = testing_cells[:, None] - places_back * self._strides[axes, None]
            is_a_result = places_back <= self._sizes[axes, None]
            cells = successors[is_a_result]
        return total

    def _cell_of(self, row: Codes) -> tuple[int, ...] | None:
        """The row's place on each axis, if it differs from the plan's only by results that are possible together."""
        tests = list(self.results)
        places = self._sizes.tolist()
        for i in np.flatnonzero(row != self.row).tolist():
            if i not in self.results or row[i] not in self.results[i]:
                return None
            places[tests.index(i)] = self.results[i].tolist().index(row[i])
        cell = tuple(places)
        return cell if self.mass[cell] > _LEAST_MASS else None

    def covering(self, row: Codes, excluded_tests: Collection[int]) -> ExactPlan | None:
        """The plan for a later row, which does without the excluded tests; or None if the row has left this plan."""
        cell = self._cell_of(row)
        if cell is None:
            return None
        open_tests = [i for i in self.results if row[i] < 0]
        remaining = {i: self.results[i] for i in open_tests if i not in excluded_tests}
        if len(remaining) == len(open_tests):
            return self

        # The other axes are fixed where the row is: at a result, or for an excluded test at "not done".
        is_kept = [i in remaining for i in self.results]
        index = tuple(slice(None) if kept else place for kept, place in zip(is_kept, cell, strict=True))
        mass = np.array(self.mass[index] / self.mass[cell], order="C")
        risks = np.array(self.risks[index] / self.mass[cell], order="C")
        return replace(self, row=row, results=remaining, costs=self.costs[is_kept], mass=mass, risks=risks)

    def step(self, row: Codes) -> Step:
        """What the plan does in a row that it covers."""
        values, choices = self.solve()
        mass = self.mass.ravel()
        cell = int(np.array(self._cell_of(row), dtype=np.intp) @ self._strides)
        value = float(values[cell] / mass[cell])
        axis = int(choices[cell])
        if axis == _DECIDE:
            return Step(value)

        test = list(self.results)[axis]
        successors = cell - np.arange(self._sizes[axis], 0, -1) * self._strides[axis]
        is_possible = mass[successors] > 0
        successors = successors[is_possible]
        return Step(
            value,
            test,
            states=self.results[test][is_possible],
            chances=mass[successors] / mass[cell],
            values=values[successors] / mass[successors],
        )


def _risks_of_fault(fault: Fault, joint: Floats, shape: tuple[int, ...], budget: Budget) -> Floats:
    """In each cell, the expected cost of the best decision on one fault, times the cell's mass.

    ``joint`` is shaped (the fault's states, combinations of results), and ``shape`` has each test's number of results.
    """
    is_possible = joint.any(axis=1)
    losses = fault.losses[is_possible]
    losses = losses[:, _worthwhile_decisions(losses)]
    risks = np.full([size + 1 for size in shape], np.inf)
    decisions_at_once = max(1, _CELLS_AT_ONCE // risks.size)
    for start in range(0, losses.shape[1], decisions_at_once):
        budget.spend(0)
        some_losses = losses[:, start : start + decisions_at_once]
        costs = _with_sums((joint[is_possible].T @ some_losses).reshape(*shape, -1))
        if costs.shape[-1] < _FEW_DECISIONS:
            for decision_costs in np.moveaxis(costs, -1, 0):
                np.minimum(risks, decision_costs, out=risks)
        else:
            np.minimum(risks, costs.min(axis=-1), out=risks)
    return risks


def _worthwhile_decisions(losses: Floats) -> Ints:
    """The decisions, without any that costs at least as much as the most cautious one under every state."""
    cautious = int(losses.sum(axis=0).argmin())
    is_worthwhile = np.asarray((losses < losses[:, [cautious]]).any(axis=0))
    is_worthwhile[cautious] = True
    return np.flatnonzero(is_worthwhile)


def _with_sums(values: Floats) -> Floats:
    """The array, with one more place on each axis but the last, which holds the sum along it."""
    for axis in reversed(range(values.ndim - 1)):
        values = np.concatenate([values, values.sum(axis=axis, keepdims=True)], axis=axis)
    return values


def joint_tables(problem: Problem, row: Codes, results: Mapping[int, Ints]) -> list[JointTable]:
    """For each fault, its table with all the tests. On a large network they can be far quicker than row by row."""
    tables = []
    for i in problem.faults:
        states = {i: np.arange(problem.domain.sizes[i]), **results}
        tables.append(JointTable(problem.model, problem.evidence(row[:, None]), states))
    return tables


def _joint_by_tables(tables: Sequence[JointTable], budget: Budget) -> Floats:
    """p(a fault's state, all the tests' results | row), from ``joint_tables``, as (faults' states, combinations)."""
    by_fault = []
    for table in tables:
        budget.spend(0)
        logs = table.logs()
        by_fault.append(softmax(logs.ravel()).reshape(len(logs), -1))
    return np.vstack(by_fault)


def _joint_by_rows(problem: Problem, row: Codes, results: Mapping[int, Ints], budget: Budget) -> Floats:
    """p(a fault's state, all the tests' results | row), shaped (faults' states, combinations), by scoring each one."""
    shape = tuple(len(states) for states in results.values())
    n_combinations = math.prod(shape)
    posteriors = np.empty((sum(problem.domain.shape(problem.faults)), n_combinations))
    log_rows = np.zeros(n_combinations)

    batch_size = _LARGEST_BATCH if budget.is_unlimited else _FIRST_BATCH
    start = 0
    while start < n_combinations:
        budget.spend(0)
        seconds_before = budget.seconds_left
        stop = min(start + batch_size, n_combinations)
        codes = row[:, None].repeat(stop - start, axis=1)
        for (test, states), indices in zip(results.items(), grid(shape, start, stop), strict=True):
            codes[test] = states[indices]
        posteriors[:, start:stop], log_rows[start:stop] = problem.posteriors(codes, rounded=True)
        if seconds_before - budget.seconds_left < _QUICK_SECONDS:
            batch_size = min(_LARGEST_BATCH, _BATCH_GROWTH * batch_size)
        start = stop

    weights = np.exp(log_rows - log_rows.max())
    return np.asarray(np.nan_to_num(posteriors, copy=False) * (weights / weights.sum()))


def _induction_steps(sizes: Ints, *arguments: Any) -> float:
    """About how many steps a call of ``induct`` takes as plain Python."""
    *_, start, stop = arguments
    return float((stop - start) * (2 + len(sizes)))


@interpretable(_induction_steps, compile_seconds=1.0)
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
    """Backward induction: turn some cells' ``values`` from the cost of deciding there into the least cost of any plan.

    Parameters
    ----------
    sizes
        Each test's number of results.
    strides
        The stride of each test's axis among the flat cells.
    costs
        Each test's cost.
    margin
        The cheaper tests are tried first, and a later one must win by this much, so that rounding settles no tie.
    mass
        Each cell's probability. The ``values`` are costs multiplied by it.
    choices
        Gets each cell's best test, or stays at -1 where it is best to decide.
    start, stop
        The cells to solve. All those before ``start`` must be solved already.
    """
    places = start // strides % (sizes + 1)  # The cell's place on each axis.
    cheapest_first = np.argsort(costs, kind="mergesort")
    for cell in range(start, stop):
        best = values[cell]
        for t in cheapest_first:
            if places[t] == sizes[t] and costs[t] * mass[cell] < best:  # The test is not done, and could pay.
                total = costs[t] * mass[cell]
                for back in range(1, sizes[t] + 1):
                    total += values[cell - back * strides[t]]
                if total + margin * mass[cell] < best:
                    best = total
                    choices[cell] = t
        values[cell] = best

        # The places count up like an odometer, which spares a division for each axis in each cell.
        for t in range(len(sizes) - 1, -1, -1):
            places[t] = places[t] + 1 if places[t] < sizes[t] else 0
            if places[t]:
                break
