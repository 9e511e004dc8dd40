"""Choosing the few tests to plan over, when there are too many to plan over all.

Here a test is known by its place in ``lookahead.tests``, and not by its variable.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgm_discrim.diagnosis.planning.problem import Lookahead, Outlook, Problem
from pgm_discrim.support.arrays import Codes, Floats

_MOST_BRANCHES = 24  # The most combinations of the chosen tests' results in which further tests are weighed.
_ROWS_PER_BRANCH = 12  # The beam has one branch for so many rows of the budget, since each chosen test renews it.
_TINY = 1e-300  # Keeps a divisor above zero.


class _ResultBeam(NamedTuple):
    """Some combinations of the chosen tests' results, as rows, with their probabilities and their outlook."""

    codes: Codes
    probabilities: Floats
    outlook: Outlook


def promising_tests(
    problem: Problem,
    row: Codes,
    lookahead: Lookahead,
    outlook: Outlook,
    within_budget: Callable[[list[int]], bool],
    n_rows: int,
) -> list[int]:
    """The tests of the best two steps, and then more by forward selection, while a plan over them is within budget.

    ``outlook`` is the row's own, and ``n_rows`` about how many more outlooks may be worked out.
    """
    costs = np.array([problem.roles.costs[i] for i in lookahead.tests])
    chosen: list[int] = []

    def can_add(test: int) -> bool:
        """The first test is taken whatever the budget."""
        return test not in chosen and (not chosen or within_budget([*chosen, test]))

    for test in _best_two_steps(row, lookahead, outlook, costs, n_rows // 2):
        if can_add(test):
            chosen.append(test)

    beam = _ResultBeam(row[:, None], np.ones(1), outlook)
    beam_width = min(n_rows // _ROWS_PER_BRANCH, _MOST_BRANCHES)
    by_ratio = False  # The two ways to score a test take turns.
    while candidates := [test for test in range(len(costs)) if can_add(test)]:
        gains = _gains(beam.outlook) * beam.probabilities[:, None]
        net_gains = (gains - beam.probabilities[:, None] * costs).clip(0).sum(axis=0)
        gains_per_cost = gains.sum(axis=0) / (costs + problem.tie)
        scores = gains_per_cost if by_ratio or not net_gains[candidates].any() else net_gains
        best = candidates[int(scores[candidates].argmax())]
        chosen.append(best)
        by_ratio = not by_ratio
        if beam_width > 0:
            beam = _after_test(beam, best, lookahead, beam_width)
    return chosen


def _after_test(beam: _ResultBeam, test: int, lookahead: Lookahead, width: int) -> _ResultBeam:
    """The beam's rows with each result of one more test. Only the ``width`` that have most risk at stake are kept."""
    chances = beam.probabilities[:, None] * beam.outlook.chances[test]  # Shaped (rows, results).
    stakes = chances * beam.outlook.risk[:, None]
    largest = np.argsort(-stakes.ravel(), kind="stable")[:width]
    kept = largest[chances.ravel()[largest] > 0]
    if not len(kept):
        return beam
    sources, states = np.divmod(kept, chances.shape[1])
    codes = beam.codes[:, sources]
    codes[lookahead.tests[test]] = states
    return _ResultBeam(codes, chances[sources, states], lookahead(codes))


def _gains(outlook: Outlook) -> Floats:
    """What each test is worth, shaped (rows, tests).

    A test's worth is its saving or, if that is more, the risk times the share of the entropy that the test removes.
    """
    risk_per_nat = outlook.risk / (outlook.entropy + _TINY)
    return np.maximum(outlook.saving, risk_per_nat[:, None] * outlook.information)


def _best_two_steps(row: Codes, lookahead: Lookahead, outlook: Outlook, costs: Floats, n_rows: int) -> list[int]:
    """The tests of the cheapest plan that has at most two steps, as far as so many rows can tell.

    The first test comes first. Then comes the second test of each of its results, the most valuable first.
    """
    net_savings = outlook.saving[0] - costs
    by_promise = np.argsort(costs - _gains(outlook)[0], kind="stable")
    rows_needed = np.cumsum([np.count_nonzero(outlook.chances[test]) for test in by_promise])
    first_tests = by_promise[rows_needed <= n_rows].tolist()
    if not first_tests:
        best = int(net_savings.argmax())
        return [best] if outlook.saving[0, best] > costs[best] else []

    # A branch is a first test with one of its possible results.
    branches = [(test, state) for test in first_tests for state in np.flatnonzero(outlook.chances[test][0]).tolist()]
    branch_tests, branch_states = np.array(branches).T
    branch_chances = np.array([outlook.chances[test][0, state] for test, state in branches])
    codes = row[:, None].repeat(len(branches), axis=1)
    codes[np.array(lookahead.tests)[branch_tests], np.arange(len(branches))] = branch_states

    second_savings = lookahead(codes).saving - costs  # Net of cost, and shaped (branches, tests).
    best_second_savings = second_savings.max(axis=1)
    totals = net_savings + np.bincount(branch_tests, branch_chances * best_second_savings.clip(0), len(costs))
    best = int(totals.argmax())
    if totals[best] <= 0:
        return []

    going_on = np.flatnonzero((branch_tests == best) & (best_second_savings > 0))
    by_value = going_on[np.argsort(-branch_chances[going_on] * best_second_savings[going_on], kind="stable")]
    return [best, *second_savings[by_value].argmax(axis=1).tolist()]
