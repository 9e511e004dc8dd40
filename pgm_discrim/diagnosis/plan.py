"""``Plan``: which test to order next, and when to stop."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

from pgm_discrim.core.decisions import warn_of_impossible
from pgm_discrim.diagnosis.facts import DiagnosisFacts, gather
from pgm_discrim.diagnosis.model import DiagnosisModel
from pgm_discrim.diagnosis.planning.exact import ExactPlan
from pgm_discrim.diagnosis.planning.expected_cost import expected_cost
from pgm_discrim.diagnosis.planning.policy import Policy
from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.rows.likelihoods import Likelihoods
from pgm_discrim.support import clock
from pgm_discrim.support.arrays import Codes
from pgm_discrim.support.progress import counting_rows
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible

_SOLVING_SHARE, _SAMPLING_SHARE = 0.8, 0.9  # Of the time limit, after which an exact plan and the drawn paths give up.


@public
class Plan:
    """The result of ``Diagnosis.plan``: which test to order after each result, and when to stop and decide.

    Attributes
    ----------
    expected_cost
        The tests' costs plus the errors', from the plan's first row on. NaN if that row is impossible.
    standard_error
        That of ``expected_cost``, which is 0.0 only if that is exact. The cheapest of all plans never costs more than
        the two together.
    optimal
        Whether it is proved that no plan is cheaper.
    """

    expected_cost: float
    standard_error: float
    optimal: bool
    _coded: DiagnosisModel
    _likelihoods: Likelihoods
    _first: ExactPlan | None
    _seconds: float

    @classmethod
    def solved(cls, coded: DiagnosisModel, problem: Problem, row: Codes, seconds: float, seed: int) -> Plan:
        """Internal: the plan from an encoded row on."""
        problem.roles.require_all_costs(problem.domain)
        start, cost, error = clock.now(), math.nan, math.nan
        first = Policy(problem, seconds).plan_at(row, (), start + _SOLVING_SHARE * seconds)
        if first is None:
            warn_of_impossible(1, "It has no plan")
        elif first.is_whole:
            cost, error = first.expected_cost, 0.0
        else:
            cost, error = expected_cost(Policy(problem, 0.0), first, seconds, start + _SAMPLING_SHARE * seconds, seed)
        plan = cls()
        plan.expected_cost, plan.standard_error, plan.optimal = cost, error, first is not None and first.is_whole
        vars(plan).update(_coded=coded, _likelihoods=problem.likelihoods, _first=first, _seconds=seconds * plan.optimal)
        return plan

    def facts(self, problem: Problem, rows: Rows, row: Codes, seed: int) -> DiagnosisFacts:
        """Internal: the report's facts, for the plan's first row."""
        summary = {"expected_cost": self.expected_cost, "standard_error": self.standard_error, "optimal": self.optimal}
        return gather(Policy(problem, self._seconds), self._first, summary, rows, row, seed)

    @interruptible
    def next_test(self, row: Any = None, *, on_unknown: OnUnknown = "error") -> Hashable | None:
        """The test to order now.

        Parameters
        ----------
        row
            All the findings so far, those that the plan began with too: a dict, a Series or a DataFrame of one row. It
            need not be one that the plan leads to.
        on_unknown
            As in ``MarkovClassifier.predict_proba``.

        Returns
        -------
        node or None
            None means that it is time to decide, or with a warning that the row is impossible.
        """
        codes, _, problem = self._coded.row(row, on_unknown, self._likelihoods)
        with counting_rows():
            step = Policy(problem, self._seconds).step(codes, self._first)[0]
        warn_of_impossible(int(math.isnan(step.value)), "It has no next test")
        return None if step.test is None else problem.domain.variables[step.test]

    def __repr__(self) -> str:
        error = "" if self.optimal else f" ± {self.standard_error:.2g}"
        return f"Plan(expected_cost={self.expected_cost:.4g}{error}, optimal={self.optimal})"
