"""The likeliest part of a plan, as a tree of plain data and in words."""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import pandas as pd

from pgm_discrim.diagnosis.planning.exact import ExactPlan, Step
from pgm_discrim.diagnosis.planning.policy import Policy
from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.diagnosis.roles import is_normal
from pgm_discrim.render.one_row import in_words, percent
from pgm_discrim.render.sections import names
from pgm_discrim.support.arrays import Codes, largest_first
from pgm_discrim.support.wording import counted

_MOST_BRANCHES = 16  # The tree follows the plan, likeliest row first, until it has about this many branches.
_MOST_RESULTS = 6  # Only this many results of one test, the likeliest, get a branch.
_MOST_BINS = 64  # A number with more bins is not searched for cut-offs.


def decisions_in(problem: Problem, row: Codes) -> list[dict[str, Any]]:
    """What to decide on each fault if no more tests are done, and its expected error cost."""
    decision_codes, risks = problem.decisions(problem.posteriors(row[:, None], rounded=True).states)
    return [
        {
            "fault": problem.domain.variables[fault.variable],
            "decision": fault.decisions[code],
            "expected_cost": float(risk),
            "normal": is_normal(problem.roles, problem.domain, fault, fault.decisions[code]),
        }
        for fault, code, risk in zip(problem.roles.faults, decision_codes[:, 0], risks[:, 0], strict=True)
    ]


class _Outcome(NamedTuple):
    """A node of the tree, with its row and the policy's step there."""

    node: dict[str, Any]
    row: Codes
    step: Step
    plan: ExactPlan | None


def plan_tree(policy: Policy, first: ExactPlan, row: Codes) -> dict[str, Any]:
    """The likeliest part of the plan. A node that tests, and has no ``branches``, goes on beyond that part."""
    root = _branch_at(policy, row, first)
    turns = count()
    waiting = [(-1.0, next(turns), root)]  # A heap: the likeliest first, and of equals the earliest.
    n_branches = 0
    while waiting and n_branches < _MOST_BRANCHES:
        minus_probability, _, parent = heapq.heappop(waiting)
        if parent.step.test is None:
            continue
        children, n_left_out = _children(policy, parent)
        parent.node["branches"] = [child.node for child in children]
        parent.node["other_results"] = n_left_out
        n_branches += len(children)
        for child in children:
            heapq.heappush(waiting, (minus_probability * child.node["probability"], next(turns), child))
    return root.node


def _branch_at(policy: Policy, row: Codes, plan: ExactPlan | None) -> _Outcome:
    problem = policy.problem
    step, plan = policy.step(row, plan)
    if step.test is None:
        return _Outcome({"test": None, "decisions": decisions_in(problem, row)}, row, step, plan)
    node = {"test": problem.domain.variables[step.test], "cost": problem.roles.costs[step.test], "branches": []}
    return _Outcome(node, row, step, plan)


def _children(policy: Policy, parent: _Outcome) -> tuple[list[_Outcome], int]:
    """The branches of a test's likeliest results, and how many results are left out."""
    step = parent.step
    assert step.test is not None
    states = policy.problem.domain.states[step.test]

    def after(k: int) -> _Outcome:
        row = parent.row.copy()
        row[step.test] = step.states[k]
        child = _branch_at(policy, row, parent.plan)
        result = {"state": states[step.states[k]], "probability": float(step.chances[k])}
        return child._replace(node=result | child.node)

    n_results = len(step.states)
    if n_results <= _MOST_BINS and isinstance(states[0], pd.Interval):
        joined = _joined_at_cut_offs([after(k) for k in range(n_results)])
        shown = _likeliest([child.node["probability"] for child in joined])
        return [joined[k] for k in shown], len(joined) - len(shown)
    shown = _likeliest(step.chances.tolist())
    return [after(k) for k in shown], n_results - len(shown)


def _likeliest(chances: list[float]) -> list[int]:
    """The places of the results that get a branch, in order."""
    return sorted(largest_first(chances)[:_MOST_RESULTS].tolist())


def _joined_at_cut_offs(branches: list[_Outcome]) -> list[_Outcome]:
    """The branches of a number's bins, with neighbours that end in the same decisions as one wider bin."""
    joined = branches[:1]
    for branch in branches[1:]:
        if _end_alike(joined[-1].node, branch.node):
            joined[-1] = joined[-1]._replace(node=_joined(joined[-1].node, branch.node))
        else:
            joined.append(branch)
    return joined


def _end_alike(lower: dict[str, Any], upper: dict[str, Any]) -> bool:
    """Whether two nodes are of bins that touch, and both make the same decisions."""
    if not all(node["test"] is None and isinstance(node["state"], pd.Interval) for node in (lower, upper)):
        return False
    pairs = zip(lower["decisions"], upper["decisions"], strict=True)
    return lower["state"].right == upper["state"].left and all(a["decision"] == b["decision"] for a, b in pairs)


def _joined(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """One node for two that ``_end_alike``."""
    probability = lower["probability"] + upper["probability"]
    decisions = []
    for below, above in zip(lower["decisions"], upper["decisions"], strict=True):
        cost = lower["probability"] * below["expected_cost"] + upper["probability"] * above["expected_cost"]
        decisions.append(below | {"expected_cost": cost / probability})
    state = pd.Interval(lower["state"].left, upper["state"].right, lower["state"].closed)
    return {"state": state, "probability": probability, "test": None, "decisions": decisions}


def tree_in_words(
    node: dict[str, Any], labels: Mapping[Hashable, str], depth: int = 0, result: str = ""
) -> Iterator[tuple[int, str, str]]:
    """The lines of ``Section.tree`` for a node and all below it. ``result`` is the branch that leads to it."""
    if node["test"] is None:
        yield depth, result, f"decide {decisions_in_words(node['decisions'], labels)}"
        return
    action = f"test {labels.get(node['test'], node['test'])}, {price_in_words(node['cost'])}"
    if not node["branches"]:
        action += ", and go on"
    yield depth, result, action

    for branch in node["branches"]:
        branch_result = f"{in_words(branch['state'])} ({percent(branch['probability'])})"
        yield from tree_in_words(branch, labels, depth + 1, branch_result)
    if node.get("other_results"):
        yield depth + 1, counted(node["other_results"], "less likely result"), "not shown"


def decisions_in_words(decisions: list[dict[str, Any]], labels: Mapping[Hashable, str]) -> str:
    """The decisions that find a fault. Those for a normal state are only summed up."""
    faults = [
        f"{labels.get(entry['fault'], entry['fault'])} = {in_words(entry['decision'])}"
        for entry in decisions
        if not entry["normal"]
    ]
    if not faults:
        return "no fault"
    if len(faults) < len(decisions):
        return f"{names(faults)}, and no other fault"
    return names(faults)


def cost_in_words(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 1000 else f"{amount:.4g}"


def price_in_words(cost: float) -> str:
    return f"at a cost of {cost_in_words(cost)}" if cost else "at no cost"
