"""Following a plan on recorded cases."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pgm_discrim.diagnosis.planning.exact import ExactPlan
from pgm_discrim.diagnosis.planning.policy import Policy
from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import CLASS, Evidence, NumberOf
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Ints, Mask, first_of_each


class _Branch(NamedTuple):
    """Cases that have had the same findings so far, and so share the next step.

    Attributes
    ----------
    shown
        For each variable, whether the plan has seen the cases' records of it.
    excluded_tests
        The tests that may not be ordered: those asked for already, and those that no case has.
    plan
        The plan in force, if it still holds.
    is_exact
        Whether every plan so far was over all the tests.
    """

    cases: Ints
    shown: Mask
    excluded_tests: frozenset[int]
    tests_done: tuple[int, ...] = ()
    plan: ExactPlan | None = None
    is_exact: bool = True


def follow(
    problem: Problem, recorded: Evidence, known: list[int], seconds: float, advance: Callable[[float], None]
) -> tuple[Evidence, list[tuple[int, ...]]]:
    """The findings that each case has when the plan stops, and the tests that it got, in order.

    The plan starts from the ``known`` variables. A test whose result a case lacks costs nothing, and the best plan
    without it takes over. ``seconds`` is the budget for a plan over all tests.
    """
    n_variables = len(problem.domain)
    has_finding = recorded.has_finding
    shown_at_end = np.zeros(recorded.codes.shape, dtype=bool)
    tests_done: list[tuple[int, ...]] = [()] * len(recorded)

    shown = np.isin(np.arange(n_variables), known)
    unrecorded = frozenset(i for i in problem.roles.costs if not has_finding[i].any())
    _, starts = _showing(problem.domain, recorded, shown[:, None]).distinct()
    waiting = [_Branch(cases, shown, unrecorded) for cases in _groups(starts, np.arange(len(recorded)))]
    while waiting:
        branch = waiting.pop()
        case = problem.given(_showing(problem.domain, recorded.take(branch.cases[:1]), branch.shown[:, None]))
        plan = None if branch.plan is None else branch.plan.covering(case.row, branch.excluded_tests)
        if plan is None:
            plan = Policy(case, seconds if branch.is_exact else 0.0).plan_at(case.row, branch.excluded_tests)
        test = None if plan is None else plan.step(case.row).test
        if plan is None or test is None:
            shown_at_end[:, branch.cases] = branch.shown[:, None]
            for row in branch.cases.tolist():
                tests_done[row] = branch.tests_done
            advance(len(branch.cases))
        else:
            waiting += _after_test(branch, test, plan, recorded)
    return _showing(problem.domain, recorded, shown_at_end), tests_done


def _after_test(branch: _Branch, test: int, plan: ExactPlan, recorded: Evidence) -> Iterator[_Branch]:
    """A branch for each result that the cases have for a test."""
    shown = branch.shown.copy()
    shown[test] = True
    codes = recorded.codes[test]
    keys = (CLASS if test == len(shown) - 1 else test, NumberOf(test))
    choices = [recorded.potentials[key].choices for key in keys if key in recorded.potentials]
    _, results = first_of_each(np.array([by_case[branch.cases] for by_case in (codes, *choices)]))
    for cases in _groups(results, branch.cases):
        # The plan foresaw only states, and no uncertain finding or raw number.
        is_unforeseen = any(by_case[cases[0]] > 0 for by_case in choices)
        has_result = is_unforeseen or codes[cases[0]] != MISSING
        tests_done = (*branch.tests_done, test) if has_result else branch.tests_done
        still_holds = plan.is_whole and not is_unforeseen
        yield _Branch(
            cases, shown, branch.excluded_tests | {test}, tests_done, plan if still_holds else None, plan.is_whole
        )


def _showing(domain: Domain, recorded: Evidence, shown: Mask) -> Evidence:
    """The cases with only the ``shown`` findings. A column whose gaps are informative gets its state for a gap."""
    blank = np.array(domain.missing_codes, dtype=np.int16)[:, None]
    return recorded.keeping(shown).with_codes(np.where(shown, recorded.codes, blank))


def _groups(keys: Ints, cases: Ints) -> list[Ints]:
    """The cases of each key that occurs."""
    order = np.argsort(keys, kind="stable")
    _, starts = np.unique(keys[order], return_index=True)
    return np.split(cases[order], starts[1:]) if len(cases) else []
