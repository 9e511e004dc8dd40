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
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.budget import UNLIMITED, Budget

_USUAL_SECONDS = 10.0  # About how long a plan's work takes without a time limit.
_LONGEST_STEP_SECONDS = 120.0  # Without a time limit, a slower first step is refused.
_ALLOWED_STEP_SECONDS = 1.0  # A quicker first step is made under any time limit.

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


def seconds_of(time_limit: float | None) -> float:
    """The seconds that a plan's work is fitted to."""
    return _USUAL_SECONDS if time_limit is None else require_number("time_limit", time_limit)


def solve(problem: Problem, time_limit: float | None, seed: int) -> SolvedPlan:
    """The plan from the problem's own case on.

    Its work is always chosen by estimates. Only a ``time_limit`` lets the clock stop it too.
    """
    seconds = seconds_of(time_limit)
    problem.roles.require_all_costs(problem.domain)
    whole = UNLIMITED if time_limit is None else Budget.timed(seconds)
    sampling = whole.share(_SAMPLING_SHARE)
    step_seconds = _LONGEST_STEP_SECONDS if time_limit is None else max(seconds, _ALLOWED_STEP_SECONDS)
    first = Policy(problem, seconds, step_seconds).plan_at(problem.row, budget=whole.share(_SOLVING_SHARE))
    if first is None:
        warn_of_impossible(1, "It has no plan")
        return SolvedPlan(problem.findings, None, expected_cost=math.nan, standard_error=math.nan, seconds=0.0)
    if first.is_whole:
        return SolvedPlan(problem.findings, first, first.expected_cost, standard_error=0.0, seconds=seconds)

    step_by_step = Policy(problem, seconds=0.0)
    estimate = expected_cost(step_by_step, first, seconds, sampling, seed)
    return SolvedPlan(problem.findings, first, estimate.cost, estimate.error, seconds=0.0)
