"""Choosing the few tests to plan over, when there are too many to plan over all."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pgm_discrim.diagnosis.planning.problem import Lookahead, Outlook, Problem
from pgm_discrim.support.arrays import Codes, Floats, Ints

_MOST_BRANCHES = 24  # The combinations of the chosen tests' results in which further tests are weighed.


def promising_tests(
    problem: Problem, row: Codes, lookahead: Lookahead, now: Outlook, fits: Callable[[list[int]], bool], n_rows: int
) -> list[int]:
    """Places in ``lookahead.tests``: the best two steps, and then forward selection for as long as the plan ``fits``.

    ``now`` is the row's own outlook, and ``n_rows`` about how many more may be worked out.
    """
    costs = np.array([problem.roles.costs[i] for i in lookahead.tests])
    chosen: list[int] = []
    for t in _best_two_steps(problem, row, lookahead, now, costs, n_rows // 2):
        chosen += [t] * (t not in chosen and (not chosen or fits([*chosen, t])))
    codes, mass, outlook, turn = row[:, None], np.ones(1), now, 0
    most = int(np.clip(n_rows // 12, 1, _MOST_BRANCHES))
    while left := [t for t in range(len(costs)) if t not in chosen and (not chosen or fits([*chosen, t]))]:
        gains = _gains(outlook) * mass[:, None]
        net = (gains - mass[:, None] * costs).clip(0).sum(axis=0)
        ratio = gains.sum(axis=0) / (costs + problem.tie)
        score = ratio if turn % 2 or not net[left].any() else net
        chosen.append(t := left[int(score[left].argmax())])
        turn += 1
        if n_rows < 12:
            continue
        chances = mass[:, None] * outlook.chances[t]
        order = np.argsort(-(chances * outlook.risk[:, None]).ravel(), kind="stable")[:most]
        sources, states = np.divmod(order[chances.ravel()[order] > 0], chances.shape[1])
        if len(sources):
            codes, mass = codes[:, sources], chances[sources, states]
            codes[lookahead.tests[t]] = states
            outlook = lookahead(codes)
    return chosen


def _gains(outlook: Outlook) -> Floats:
    """What each test is worth: its saving, or the risk times the share of the entropy that it removes."""
    return np.maximum(outlook.saving, (outlook.risk / (outlook.entropy + 1e-300))[:, None] * outlook.information)


def _best_two_steps(
    problem: Problem, row: Codes, lookahead: Lookahead, now: Outlook, costs: Floats, n_rows: int
) -> list[int]:
    """The tests of the cheapest plan that has at most two steps, in order, as far as so many rows can tell."""
    order: Ints = np.argsort(costs - _gains(now)[0], kind="stable")
    firsts = order[np.cumsum([np.count_nonzero(now.chances[t]) for t in order]) <= n_rows]
    if not len(firsts):
        best = int((now.saving[0] - costs).argmax())
        return [best] * bool(now.saving[0, best] > costs[best])
    branches = [(t, state) for t in firsts.tolist() for state in np.flatnonzero(now.chances[t][0]).tolist()]
    owners, states = np.array(branches).T
    codes, mass = row[:, None].repeat(len(owners), axis=1), np.array([now.chances[t][0, x] for t, x in branches])
    codes[np.array(lookahead.tests)[owners], np.arange(len(owners))] = states
    net = lookahead(codes).saving - costs
    totals = now.saving[0] - costs + np.bincount(owners, mass * net.max(axis=1).clip(0), len(costs))
    if totals[best := int(totals.argmax())] <= 0:
        return []
    own = np.flatnonzero((owners == best) & (net.max(axis=1) > 0))
    return [best, *net[own[np.argsort(-mass[own] * net[own].max(axis=1), kind="stable")]].argmax(axis=1).tolist()]
