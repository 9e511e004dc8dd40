"""What to test next in any row: by an exact plan if that is within the budget, and otherwise by a receding horizon.

With too many tests, each step solves exactly for the most promising ones, orders the first test of that plan, and
plans again once it has the result. Work is budgeted by estimates, and not by the clock, so a step follows from its row.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection

import numpy as np

from pgm_discrim.diagnosis.planning.exact import ExactPlan, Step, Workload, joint_tables
from pgm_discrim.diagnosis.planning.problem import Lookahead, Problem
from pgm_discrim.diagnosis.planning.selection import promising_tests
from pgm_discrim.errors import TooLargeError
from pgm_discrim.inference import JointTable, linked_to
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.budget import UNLIMITED, Budget
from pgm_discrim.support.wording import counted, option

_SOLVING_NANOSECONDS = 1.2e7  # The budget for one step's exact plan.
_CHOOSING_NANOSECONDS = 2e7  # The budget for choosing that plan's tests.
_STEP_NANOSECONDS = 1e7  # Python's own time in one step.
_STOPPING_NANOSECONDS = 1e6  # Python's own time in a row in which no test can pay.
_WORTH_TABLES = 3e8  # Nanoseconds row by row, past which it pays to plan an elimination for a whole table.
_HOPELESS_SECONDS = 86_400  # No message advises waiting for longer than a day.
SHARE_OF_TIME = 0.6
"""Estimates of work may add up to this share of a time limit, since they can be low."""


class Policy:
    """The steps of a plan. ``seconds`` is the budget for a plan over all tests, or 0 for one step's usual budget.

    A row is refused if just weighing each test once would take over ``step_seconds``.

    Attributes
    ----------
    spent
        The estimated nanoseconds of the plans so far.
    """

    def __init__(self, problem: Problem, seconds: float, step_seconds: float = math.inf) -> None:
        self.problem = problem
        self.spent = 0.0
        self._seconds = seconds
        self._step_seconds = step_seconds
        self._steps_by_row: dict[bytes, Step] = {}

    def step(self, row: Codes, plan: ExactPlan | None) -> tuple[Step, ExactPlan | None]:
        """The step in a row, given the last ``plan`` on the way there; and the plan to pass on.

        The step's value is NaN if the row is impossible.
        """
        if plan is not None and plan.is_whole and plan.covering(row, ()) is not None:
            return plan.step(row), plan
        key = row.tobytes()
        if key in self._steps_by_row:
            return self._steps_by_row[key], None
        plan = self.plan_at(row)
        step = Step(math.nan) if plan is None else plan.step(row)
        self._steps_by_row[key] = step
        return step, plan

    def plan_at(self, row: Codes, excluded_tests: Collection[int] = (), budget: Budget = UNLIMITED) -> ExactPlan | None:
        """An exact plan over all tests that are not excluded, or over some; or None if the row is impossible."""
        problem = self.problem
        probabilities, log_rows = problem.posteriors(row[:, None], rounded=True)
        if log_rows[0] == -np.inf:
            return None
        tests = self._useful_tests(row, excluded_tests, probabilities[:, 0])
        mandatory = problem.mandatory_tests(row, excluded_tests)
        if not mandatory and self._no_test_can_pay(tests, probabilities):
            self.spent += _STOPPING_NANOSECONDS
            return ExactPlan.of(problem, row, {}, is_whole=True)

        lookahead = Lookahead(problem, row, tests)
        self._require_quick_step(lookahead)
        outlook = lookahead(row[:, None])
        results = [np.flatnonzero(chances[0]) for chances in outlook.chances]  # Each test's possible states.
        row_nanoseconds = problem.model.posterior_nanoseconds(problem.faults, problem.evidence(row[:, None]))
        workload = Workload(problem, probabilities[:, 0], row_nanoseconds)
        self.spent += _STEP_NANOSECONDS + lookahead.nanoseconds

        # A test whose result is certain tells nothing, so it is ordered only if it must be.
        candidates = {
            test: states for test, states in zip(tests, results, strict=True) if len(states) > 1 or test in mandatory
        }
        with contextlib.suppress(TimeoutError):
            plan = self._plan_over_all(row, candidates, workload, budget)
            if plan is not None:
                return plan
        if mandatory:
            return ExactPlan.of(problem, row, {mandatory[0]: candidates[mandatory[0]]}, is_whole=False)

        def solving_nanoseconds(chosen: list[int]) -> float:
            return workload.nanoseconds([len(results[t]) for t in chosen])

        def within_budget(chosen: list[int]) -> bool:
            return tests[chosen[-1]] in candidates and solving_nanoseconds(chosen) <= _SOLVING_NANOSECONDS

        n_rows = int(_CHOOSING_NANOSECONDS / lookahead.nanoseconds)
        chosen = promising_tests(problem, row, lookahead, outlook, within_budget, n_rows)
        self.spent += _CHOOSING_NANOSECONDS + solving_nanoseconds(chosen)
        return ExactPlan.of(problem, row, {tests[t]: results[t] for t in sorted(chosen)}, is_whole=False)

    def _require_quick_step(self, lookahead: Lookahead) -> None:
        """Refuse a step that would overrun, before any of its work is done."""
        seconds = lookahead.nanoseconds / 1e9
        if seconds <= self._step_seconds:
            return
        way_out = "Give fewer tests, or more findings"
        if seconds < _HOPELESS_SECONDS:
            way_out += f", or allow about {seconds:,.0f} seconds with {option('time_limit')}"
        raise TooLargeError(
            f"Weighing each of the {counted(len(lookahead.tests), 'test')} even once would overrun the time limit, "
            f"since many cycles join the missing values. {way_out}."
        )

    def _useful_tests(self, row: Codes, excluded_tests: Collection[int], probabilities: Floats) -> list[int]:
        """The open tests that are mandatory, or that are linked to a fault and cost less than an error can."""
        problem = self.problem
        roles = problem.roles
        # No test can save more than the minimax decisions lose in their worst case.
        minimax_loss = sum(
            float(fault.losses[fault_probabilities > 0].max(axis=0).min())
            for fault, fault_probabilities in problem.by_fault(probabilities)
        )
        linked = linked_to(problem.model, problem.faults, row)
        return [
            i
            for i in problem.open_tests(row, excluded_tests)
            if i in roles.mandatory or (i in linked and roles.costs[i] < minimax_loss)
        ]

    def _no_test_can_pay(self, tests: list[int], probabilities: Floats) -> bool:
        """Whether deciding now is expected to cost no more than the cheapest of the tests."""
        if not tests:
            return True
        _, risks = self.problem.decisions(probabilities)
        return bool(risks.sum() <= min(self.problem.roles.costs[i] for i in tests))

    def _plan_over_all(
        self, row: Codes, results: dict[int, Ints], workload: Workload, budget: Budget
    ) -> ExactPlan | None:
        """The plan over all the tests in ``results``, or None if that is over the budget."""
        sizes = [len(states) for states in results.values()]
        allowed = SHARE_OF_TIME * 1e9 * self._seconds
        row_by_row = workload.nanoseconds(sizes)
        tables: list[JointTable] = []
        if row_by_row <= _SOLVING_NANOSECONDS:
            budget = UNLIMITED  # A plan as small as one step's is never cut short.
        elif allowed and _WORTH_TABLES < row_by_row < math.inf:
            tables = joint_tables(self.problem, row, results)
            if workload.nanoseconds(sizes, tables) >= row_by_row:
                tables = []

        nanoseconds = workload.nanoseconds(sizes, tables)
        if nanoseconds > max(allowed, _SOLVING_NANOSECONDS):
            return None
        self.spent += nanoseconds
        return ExactPlan.of(self.problem, row, results, is_whole=True, budget=budget, tables=tables)
