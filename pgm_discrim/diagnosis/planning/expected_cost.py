"""The expected cost of a plan that is made a few tests at a time, with an error that can be relied on.

Paths drawn from the model would miss a rare and costly branch, and their variance would not show that. So the policy's
tree is expanded exactly where most cost is at stake, and only what lies below that frontier is sampled. A frontier row
is valued by the small plan that led to it, in which the rare branches are counted already. The sample only estimates
how much planning again saves on that value. It is importance sampling, stratified by the frontier's rows.
"""

from __future__ import annotations

import contextlib
import heapq
import math
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from pgm_discrim.diagnosis.planning.exact import ExactPlan
from pgm_discrim.diagnosis.planning.policy import SHARE_OF_TIME, Policy
from pgm_discrim.support.arrays import Codes
from pgm_discrim.support.budget import Budget

# The share of the work that goes to expanding the tree. On hepar2 a smaller share gave smaller errors, and on
# pathfinder a larger one.
_EXPANDING_SHARE = 0.4
_RELATIVE_ERROR = 0.003  # An error of this share of the cost is not worth more work.
_ROUNDING = 1e-12  # An error under this share of the cost is only what rounding leaves of none.
_MOST_PATHS = 4000
_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples are spread evenly from 0 to 1, however many are taken.


class Estimate(NamedTuple):
    """A plan's expected cost and its error, which is 0 only if the cost is exact."""

    cost: float
    error: float


@dataclass
class _Node:
    """A row that the policy may reach, with the cost from there on of the plan that is in force."""

    row: Codes
    planned_cost: float
    expansion: _Expansion | None = None


class _Expansion(NamedTuple):
    """What the policy does in a row: the cost that is then known exactly, and the open rows with their chances."""

    exact_cost: float
    children: list[_Node]
    chances: list[float]

    @property
    def stakes(self) -> list[float]:
        """Each child's part in the cost that is still open."""
        return [chance * child.planned_cost for child, chance in zip(self.children, self.chances, strict=True)]


def expected_cost(policy: Policy, first: ExactPlan, seconds: float, budget: Budget, seed: int) -> Estimate:
    """The cost of following ``first`` for one test, and planning again after each result.

    The error is the sample's standard error, or if it is more, the distance up to the cost of a plan that is known
    exactly. So the cheapest of all plans never costs more than the estimate plus its error.
    """
    work = SHARE_OF_TIME * 1e9 * seconds
    tree = _PolicyTree(policy, first)
    expanding = budget.share(_EXPANDING_SHARE)
    while tree.frontier and policy.spent < _EXPANDING_SHARE * work and not expanding.is_spent:
        tree.expand_largest_stake()
    if not tree.frontier:
        return Estimate(tree.exact_cost, 0.0)

    stakes = np.cumsum([-entry[0] for entry in tree.frontier])
    rng = np.random.default_rng(seed)
    start = rng.random()
    ratios: list[float] = []
    estimate = _estimate(tree.exact_cost, float(stakes[-1]), ratios)
    with contextlib.suppress(TimeoutError):
        while len(ratios) < _MOST_PATHS and policy.spent < work and estimate.error > _RELATIVE_ERROR * estimate.cost:
            level = (start + _GOLDEN * len(ratios)) % 1
            *_, node = tree.frontier[int(np.searchsorted(stakes, level * stakes[-1]))]
            ratios.append(tree.drawn_cost(node, rng, budget) / node.planned_cost)
            estimate = _estimate(tree.exact_cost, float(stakes[-1]), ratios)
    error = max(estimate.error, tree.least_known_cost - estimate.cost)
    return Estimate(estimate.cost, error if error > _ROUNDING * estimate.cost else 0.0)


def _estimate(exact_cost: float, stake: float, ratios: list[float]) -> Estimate:
    """The estimate from the drawn paths' costs, each given as a share of that path's planned cost.

    With no path, the plans' own costs are taken. The variance counts one more path that costs nothing, since a few
    paths that agree do not show that all would.
    """
    mean = float(np.mean(ratios)) if ratios else 1.0
    squares = float(np.square(np.array(ratios) - mean).sum()) + mean**2
    return Estimate(exact_cost + stake * mean, stake * math.sqrt(squares) / max(len(ratios), 2))


class _PolicyTree:
    """The top of a policy's tree.

    Attributes
    ----------
    frontier
        A heap of the rows that are not expanded, each as (−its stake, its turn, its probability, the row's node).
    exact_cost
        The expected cost of the tests above the frontier, and of the branches that end there.
    least_known_cost
        The least cost so far of following the policy to the frontier, and from there the plans in force to their ends.
    """

    def __init__(self, policy: Policy, first: ExactPlan) -> None:
        self._policy = policy
        self._turns = count()
        self._stake = 0.0
        self.frontier: list[tuple[float, int, float, _Node]] = []
        self.exact_cost = 0.0
        self.least_known_cost = math.inf
        self._add(self._following(first), 1.0)

    def expand_largest_stake(self) -> None:
        _, _, probability, node = heapq.heappop(self.frontier)
        self._stake -= probability * node.planned_cost
        self._add(self._expanded(node), probability)

    def _add(self, expansion: _Expansion, probability: float) -> None:
        self.exact_cost += probability * expansion.exact_cost
        for child, chance in zip(expansion.children, expansion.chances, strict=True):
            stake = probability * chance * child.planned_cost
            heapq.heappush(self.frontier, (-stake, next(self._turns), probability * chance, child))
            self._stake += stake
        self.least_known_cost = min(self.least_known_cost, self.exact_cost + self._stake)

    def drawn_cost(self, node: _Node, rng: np.random.Generator, budget: Budget) -> float:
        """An unbiased estimate of the policy's cost from a row on, by one path that takes each result by its stake."""
        cost = 0.0
        weight = 1.0
        while True:
            budget.spend(0)
            expansion = self._expanded(node)
            cost += weight * expansion.exact_cost
            if not expansion.children:
                return cost
            stakes = np.cumsum(expansion.stakes)
            node = expansion.children[int(np.searchsorted(stakes, rng.random() * stakes[-1]))]
            weight *= stakes[-1] / node.planned_cost

    def _expanded(self, node: _Node) -> _Expansion:
        if node.expansion is None:
            plan = self._policy.plan_at(node.row)
            # A row may be so unlikely that rounding alone let it in.
            node.expansion = _Expansion(0.0, [], []) if plan is None else self._following(plan)
        return node.expansion

    def _following(self, plan: ExactPlan) -> _Expansion:
        """The first step of a plan. A plan that no other test could improve is followed to its end."""
        step = plan.step(plan.row)
        if plan.is_whole or step.test is None:
            return _Expansion(plan.expected_cost, [], [])
        children = []
        chances = []
        for state, chance, planned_cost in zip(step.states, step.chances, step.values, strict=True):
            if planned_cost > 0:
                row = plan.row.copy()
                row[step.test] = state
                children.append(_Node(row, float(planned_cost)))
                chances.append(float(chance))
        return _Expansion(self._policy.problem.roles.costs[step.test], children, chances)
