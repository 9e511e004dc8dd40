"""Following a plan on recorded cases."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pgm_discrim.core.lookup import distinct
from pgm_discrim.diagnosis.planning.exact import ExactPlan
from pgm_discrim.diagnosis.planning.policy import Policy
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Ints


def follow(
    policy: Policy, starts: Codes, recorded: Codes, advance: Callable[[float], None]
) -> tuple[Codes, list[tuple[int, ...]]]:
    """The rows as they stand when the plan stops, and the tests that each got, in order.

    Cases that have had the same results share each step. A test whose result a case lacks costs nothing, and the best
    plan without it takes over.
    """
    ends = starts.copy()
    done: list[tuple[int, ...]] = [()] * starts.shape[1]
    rows, copies = distinct(starts)
    waiting: list[tuple[Codes, Ints, tuple[int, ...], frozenset[int], ExactPlan | None]]
    never = frozenset(i for i in policy.problem.roles.costs if (recorded[i] == MISSING).all())
    waiting = [(rows[:, k].copy(), cases, (), never, None) for k, cases in _groups(copies, np.arange(len(copies)))]
    stepwise = Policy(policy.problem, 0.0)
    while waiting:
        row, cases, tests, barred, plan = waiting.pop()
        is_exact = plan is None or plan.is_whole
        plan = plan.covering(row, barred) if plan is not None and plan.is_whole else None
        plan = plan or (policy if is_exact else stepwise).plan_at(row, barred)
        if plan is None or (test := plan.step(row).test) is None:
            ends[:, cases] = row[:, None]
            for case in cases.tolist():
                done[case] = tests
            advance(len(cases))
            continue
        for result, own in _groups(recorded[test, cases].astype(np.intp), cases):
            (later := row.copy())[test] = result
            waiting.append((later, own, tests + (test,) * (result != MISSING), barred | {test}, plan))
    return ends, done


def _groups(keys: Ints, cases: Ints) -> list[tuple[int, Ints]]:
    """Each key that occurs, with its cases."""
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return list(zip(values.tolist(), np.split(cases[order], starts[1:]), strict=False))
