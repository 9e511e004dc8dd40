"""Solving one case's plan within a time limit."""

from __future__ import annotations

import math
from typing import NamedTuple

from pgm_discrim.core.decisions import warn_of_impossible
from pgm_discrim.diagnosis.planning.exact import ExactPlan
from pgm_discrim.diagnosis.planning.expected_cost import expected_cost
from pgm_discrim.diagnosis.planning.policy import Policy
from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import clock

# Shares of the time limit, which leave the rest for the steps that cannot be interrupted.
_SOLVING_SHARE = 0.8  # After this, a plan over all tests is given up.
_SAMPLING_SHARE = 0.9  # After this, no more paths are drawn for the expected cost.


class SolvedPlan(NamedTuple):
    """The start of a case's plan, and what the whole plan costs.

    Attributes
    ----------
    findings
        The case that it starts from.
    first
        The exact plan over all tests, or over the most promising ones; or None if the case is impossible.
    seconds
        The budget for a plan over all tests in a later row. It is 0 where that did not fit at the start.
    """

    findings: Evidence
    first: ExactPlan | None
    expected_cost: float
    standard_error: float
    seconds: float

    @property
    def is_optimal(self) -> bool:
        return self.first is not None and self.first.is_whole


def solve(problem: Problem, seconds: float, seed: int) -> SolvedPlan:
    """The plan from the problem's own case on."""
    problem.roles.require_all_costs(problem.domain)
    start = clock.now()
    first = Policy(problem, seconds).plan_at(problem.row, deadline=start + _SOLVING_SHARE * seconds)
    if first is None:
        warn_of_impossible(1, "It has no plan")
        return SolvedPlan(problem.findings, None, expected_cost=math.nan, standard_error=math.nan, seconds=0.0)
    if first.is_whole:
        return SolvedPlan(problem.findings, first, first.expected_cost, standard_error=0.0, seconds=seconds)

    step_by_step = Policy(problem, seconds=0.0)
    estimate = expected_cost(step_by_step, first, seconds, start + _SAMPLING_SHARE * seconds, seed)
    return SolvedPlan(problem.findings, first, estimate.cost, estimate.error, seconds=0.0)
