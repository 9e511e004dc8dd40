"""``Plan``: which test to order next, and when to stop."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from pgm_discrim.core.decisions import warn_of_impossible
from pgm_discrim.diagnosis.model import DiagnosisModel
from pgm_discrim.diagnosis.plan_tree import plan_tree, tree_in_words
from pgm_discrim.diagnosis.planning.policy import Policy
from pgm_discrim.diagnosis.planning.solution import SolvedPlan
from pgm_discrim.render.output import tree_lines
from pgm_discrim.render.sections import Section
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import CLASS, Evidence, NumberOf
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, log
from pgm_discrim.support.progress import counting_rows
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible

_FIRST_UNCERTAIN_CODE = -3  # Release 0.3.0 gave the k-th uncertain finding of a row this code minus k.


@public
class Plan:
    """The result of ``Diagnosis.plan``: which test to order after each result, and when to stop and decide.

    It prints as a tree of its likeliest branches.

    Parameters
    ----------
    diagnosis, solution
        What ``Diagnosis.plan`` worked out. Get a plan from there.

    Attributes
    ----------
    expected_cost
        The tests' costs plus the errors', from the plan's first row on. NaN if that row is impossible.
    standard_error
        That of ``expected_cost``, which is 0.0 only if that is exact. The cheapest of all plans never costs more than
        the two together.
    optimal
        Whether it is proved that no plan is cheaper. Where tests have curves or densities, this and the cost are about
        plans that see only the bins of their results.
    """

    def __init__(self, diagnosis: DiagnosisModel, solution: SolvedPlan) -> None:
        self.expected_cost = solution.expected_cost
        self.standard_error = solution.standard_error
        self.optimal = solution.is_optimal
        self._coded = diagnosis
        self._findings = solution.findings
        self._first = solution.first
        self._seconds = solution.seconds

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle. Those of release 0.3.0 have the first row's uncertain findings packed into its codes."""
        likelihoods = state.pop("_likelihoods", None)
        vars(self).update(state)
        if likelihoods is None:
            return
        self._findings = Evidence.blank(len(self._coded.domain))
        if self._first is not None:
            self._findings = _unpacked(self._first.row, likelihoods.weights, self._coded.domain)
            self._first = replace(self._first, row=self._findings.codes[:, 0])

    @interruptible
    def next_test(self, row: Any = None, *, on_unknown: OnUnknown = "error") -> Hashable | None:
        """The test to order now.

        Parameters
        ----------
        row
            All the findings so far, those that the plan began with too: a dict, a Series or a DataFrame of one row. It
            need not be one that the plan leads to. A raw number counts exactly, so the plan is made anew after one.
        on_unknown
            As in ``MarkovClassifier.predict_proba``.

        Returns
        -------
        node or None
            None means that it is time to decide, or with a warning that the row is impossible.
        """
        problem, _ = self._coded.case(row, on_unknown)
        first_plan = self._first if _keeps_potentials(self._findings, problem.findings) else None
        with counting_rows():
            step, _ = Policy(problem, self._seconds).step(problem.row, first_plan)
        if math.isnan(step.value):
            warn_of_impossible(1, "It has no next test")
        return None if step.test is None else problem.domain.variables[step.test]

    def __repr__(self) -> str:
        error = f" ± {self.standard_error:.2g}" if self.standard_error > 0 else ""
        heading = f"Plan(expected_cost={self.expected_cost:.4g}{error}, optimal={self.optimal})"
        if self._first is None:
            return heading
        problem = self._coded.problem.given(self._findings)
        with counting_rows():
            tree = plan_tree(Policy(problem, self._seconds), self._first, problem.row)
        lines = list(tree_in_words(tree, problem.roles.labels))
        return "\n".join([heading, *tree_lines(Section(heading, [], tree=lines))])


def _keeps_potentials(start: Evidence, later: Evidence) -> bool:
    """Whether a later row has the same uncertain findings and raw numbers as a plan's first row, so the plan applies.

    An uncertain finding may also have given way to a certain one.
    """
    for variable in start.potentials.keys() | later.potentials.keys():
        before = start.potentials.get(variable)
        now = later.potentials.get(variable)
        is_now_certain = now is None and not isinstance(variable, NumberOf) and later.codes[variable, 0] != MISSING
        if is_now_certain:
            continue
        if before is None or now is None:
            return False
        if not np.array_equal(before.logs[before.choices], now.logs[now.choices]):
            return False
    return True


def _unpacked(row: Codes, weights: list[tuple[float, ...]], domain: Domain) -> Evidence:
    """A row of release 0.3.0, whose lowest codes point into a list of uncertain findings' ``weights``."""
    findings = Evidence(np.maximum(row, MISSING)[:, None])
    for position in np.flatnonzero(row <= _FIRST_UNCERTAIN_CODE).tolist():
        logs = log(np.array(weights[_FIRST_UNCERTAIN_CODE - row[position]]))
        findings = findings.times(CLASS if position == domain.target else position, logs)
    return findings
