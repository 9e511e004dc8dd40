"""What to test next in any row: by an exact plan if that fits, and otherwise by a receding horizon.

With too many tests, each step solves exactly for the most promising ones, orders the first test of that plan, and
plans again once it has the result. Work is rationed by estimates, and not by the clock, so a step follows from its row.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection

import numpy as np

from pgm_discrim.diagnosis.planning.exact import ExactPlan, Step, Workload, joint_tables
from pgm_discrim.diagnosis.planning.problem import Lookahead, Problem
from pgm_discrim.diagnosis.planning.selection import promising_tests
from pgm_discrim.inference import linked_to
from pgm_discrim.support.arrays import Codes, Floats, Ints

_SOLVING, _CHOOSING = 1.2e7, 2e7  # Nanoseconds for one step's exact plan, and for choosing its tests.
_STEP_NANOSECONDS = 1e7  # Python's own time in one step.
_WORTH_TABLES = 3e8  # Nanoseconds row by row, past which it pays to plan an elimination for a whole table.
_LOOKING_NANOSECONDS = 1e6  # The same for a row in which no test can pay.
SHARE_OF_TIME = 0.6
"""Estimates of work may add up to this share of a time limit, since they can be low."""


class Policy:
    """The steps of a plan. ``seconds`` is the ration for a plan over all tests, or 0 for one step's usual ration.

    Attributes
    ----------
    spent
        The estimated nanoseconds of the plans so far.
    """

    def __init__(self, problem: Problem, seconds: float) -> None:
        self.problem, self._seconds, self.spent = problem, seconds, 0.0
        self._steps: dict[bytes, Step] = {}

    def plan_at(self, row: Codes, barred: Collection[int] = (), deadline: float = math.inf) -> ExactPlan | None:
        """An exact plan over all tests that are not ``barred``, or over some; or None if the row is impossible."""
        problem = self.problem
        states, log_rows = problem.posteriors(row[:, None], rounded=True)
        if log_rows[0] == -np.inf:
            return None
        tests, costs = self._useful_tests(row, barred, states[:, 0]), problem.roles.costs
        mandatory = problem.mandatory_tests(row, barred)
        if not mandatory and (not tests or problem.decisions(states)[1].sum() <= min(costs[i] for i in tests)):
            self.spent += _LOOKING_NANOSECONDS
            return ExactPlan.of(problem, row, {}, True)
        lookahead = Lookahead(problem, row, tests)
        now = lookahead(row[:, None])
        results = [np.flatnonzero(chances[0]) for chances in now.chances]
        workload = Workload(
            problem, states[:, 0], problem.model.posterior_nanoseconds(problem.faults, problem.evidence(row[:, None]))
        )

        varying = {tests[t]: own for t, own in enumerate(results) if len(own) > 1 or tests[t] in mandatory}
        self.spent += _STEP_NANOSECONDS + lookahead.nanoseconds
        with contextlib.suppress(TimeoutError):
            if (plan := self._over_all(row, varying, workload, deadline)) is not None:
                return plan
        if mandatory:
            return ExactPlan.of(problem, row, {mandatory[0]: varying[mandatory[0]]}, False)

        def fits(chosen: list[int]) -> bool:
            return tests[chosen[-1]] in varying and workload.nanoseconds([len(results[t]) for t in chosen]) <= _SOLVING

        chosen = promising_tests(problem, row, lookahead, now, fits, int(_CHOOSING / lookahead.nanoseconds))
        self.spent += _CHOOSING + workload.nanoseconds([len(results[t]) for t in chosen])
        return ExactPlan.of(problem, row, {tests[t]: results[t] for t in sorted(chosen)}, False)

    def _over_all(self, row: Codes, results: dict[int, Ints], workload: Workload, deadline: float) -> ExactPlan | None:
        """The plan over all these tests, if that is within the ration."""
        sizes, ration = [len(own) for own in results.values()], SHARE_OF_TIME * 1e9 * self._seconds
        tables, cost = [], workload.nanoseconds(sizes)
        if cost <= _SOLVING:
            deadline = math.inf
        elif ration and _WORTH_TABLES < cost < math.inf:
            tables = joint_tables(self.problem, row, results)
            tables = tables if workload.nanoseconds(sizes, tables) < cost else []
        if (cost := workload.nanoseconds(sizes, tables)) > max(ration, _SOLVING):
            return None
        self.spent += cost
        return ExactPlan.of(self.problem, row, results, True, deadline, tables)

    def _useful_tests(self, row: Codes, barred: Collection[int], states: Floats) -> list[int]:
        """The open tests that are mandatory, or that are linked to a fault and cost less than an error can."""
        problem = self.problem
        most = sum(float(fault.losses[own > 0].max(axis=0).min()) for fault, own in problem.by_fault(states))
        linked = linked_to(problem.model, problem.faults, row)
        roles = problem.roles
        return [
            i
            for i in problem.open_tests(row, barred)
            if i in roles.mandatory or (i in linked and roles.costs[i] < most)
        ]

    def step(self, row: Codes, plan: ExactPlan | None) -> tuple[Step, ExactPlan | None]:
        """The step in a row, given the last ``plan`` on the way there; and the plan to pass on. NaN if impossible."""
        if plan is not None and plan.is_whole and plan.covering(row, ()) is not None:
            return plan.step(row), plan
        if (key := row.tobytes()) in self._steps:
            return self._steps[key], None
        plan = self.plan_at(row)
        step = Step(math.nan) if plan is None else plan.step(row)
        self._steps[key] = step
        return step, plan
