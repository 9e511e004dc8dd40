"""Linear and integer programmes on SciPy's HiGHS. Every call goes through here, so that its status is read one way."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.budget import Budget

_COST_RANGE = 1e6
"""The most that a scaled cost may be. HiGHS's tolerances are near 1e-6, so it still sees 1e-12 of the largest cost."""

# SciPy's status codes.
_OPTIMAL = 0
_LIMIT_REACHED = 1
_INFEASIBLE = 2
_NODE_LIMIT_MESSAGE = "Solution limit reached"  # SciPy has no code for this.

# The counted work of an integer programme, in nanoseconds for each of its coefficients and unknowns. These fit
# usual programmes. A hard one takes up to ten times as long, mostly at its root, where HiGHS has no count to limit.
_ROOT_NANOSECONDS = 20_000.0
_NODE_NANOSECONDS = 200.0
_CALL_NANOSECONDS = 3e6  # What even the smallest programme takes.
_FIRST_NODES = 128
_NODE_GROWTH = 8


@dataclass(frozen=True)
class Solution:
    """How a programme ended.

    Attributes
    ----------
    status
        ``"optimal"`` and ``"infeasible"`` are proofs. ``"stopped"`` means that the budget ran out. ``"failed"`` means
        that HiGHS rejected the programme or broke down, which says nothing about the problem.
    x
        The best point found, or None.
    bound
        No feasible point costs less. It is −inf where nothing was proved.
    message
        The solver's own account.
    """

    status: Literal["optimal", "infeasible", "stopped", "failed"]
    x: Floats | None
    bound: float
    message: str


def _solution(result: Any, cost_unit: float = 1.0) -> Solution:
    """Read SciPy's result, for a cost that was divided by ``cost_unit``."""
    message = str(result.message)
    # SciPy gives this status both to an infeasible programme and to one that HiGHS rejects as a model error.
    if result.status == _INFEASIBLE and message.startswith("The problem is infeasible"):
        return Solution("infeasible", None, -math.inf, message)
    is_optimal = result.status == _OPTIMAL and result.x is not None
    is_stopped = result.status == _LIMIT_REACHED or _NODE_LIMIT_MESSAGE in message
    if not is_optimal and not is_stopped:
        return Solution("failed", None, -math.inf, message)

    dual_bound = result.get("mip_dual_bound")
    has_bound = dual_bound is not None and math.isfinite(dual_bound)
    bound = cost_unit * float(dual_bound) if has_bound else -math.inf
    return Solution("optimal" if is_optimal else "stopped", result.x, bound, message)


def solve_lp(cost: Floats, *, time_limit: float = math.inf, **programme: Any) -> Solution:
    """Minimise cost @ x over real x. ``programme`` holds the other arguments of ``scipy.optimize.linprog``."""
    from scipy.optimize import linprog

    solution = _solution(linprog(cost, **programme, options={"time_limit": time_limit}))
    # A simplex that was cut short may stand at a point that breaks the constraints.
    x = solution.x if solution.status == "optimal" else None
    return Solution(solution.status, x, -math.inf, solution.message)


def nearest_with_margins(matrix: Any, needed: Floats) -> Solution:
    """The x of least L1 norm with matrix @ x ≥ needed."""
    from scipy import sparse

    # x is written as its positive part less its negative part, whose sum is then the L1 norm.
    n = matrix.shape[1]
    split = solve_lp(np.ones(2 * n), A_ub=sparse.hstack([-matrix, matrix]), b_ub=-needed, bounds=(0, None))
    x = None if split.x is None else split.x[:n] - split.x[n:]
    return Solution(split.status, x, split.bound, split.message)


def solve_milp(
    cost: Floats, constraints: Sequence[tuple[Any, Any, Any]], *, integral: Any, bounds: Any, budget: Budget
) -> Solution:
    """Minimise cost @ x, to a proved optimum or until the budget is spent.

    Each constraint is (matrix, lower, upper). ``integral`` marks the unknowns that must be integers, and ``bounds``
    is (lower, upper) for x. HiGHS's tolerances are absolute: it takes tiny costs for zero and huge ones for infinity.
    So it is given the cost in units of its smallest entry, as far as ``_COST_RANGE`` allows.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    sizes = np.abs(cost[cost != 0])
    unit = float(max(sizes.min(), sizes.max() / _COST_RANGE)) if len(sizes) else 1.0

    def solve(options: Any) -> Solution:
        result = milp(
            cost / unit,
            constraints=[LinearConstraint(*constraint) for constraint in constraints],
            integrality=np.asarray(integral, dtype=int),
            bounds=Bounds(*bounds),
            options=options,
        )
        return _solution(result, unit)

    size = len(cost) + sum(int((matrix != 0).sum()) for matrix, _, _ in constraints)
    solution = Solution("stopped", None, -math.inf, "The programme is too large for the budget.")
    for presolve in (True, False):  # Undoing a presolve can end in "Solve error", on a programme that is easy without.
        for limit in _limits(budget, size):
            solution = solve({"mip_rel_gap": 0.0, "presolve": presolve, **limit})
            if solution.status != "stopped":
                break
        if solution.status != "failed":
            break
    return solution


def _limits(budget: Budget, size: int) -> Iterator[dict[str, float]]:
    """HiGHS's limit for each attempt at a programme with so many coefficients and unknowns.

    Counted work is a limit on its nodes. It does not tell how many a proof took, so each attempt is charged all that it
    was allowed, and the first are allowed few.
    """
    if not budget.is_counted:
        yield {"time_limit": budget.seconds_left}
        return
    root_nanoseconds = _CALL_NANOSECONDS + _ROOT_NANOSECONDS * size
    node_nanoseconds = _NODE_NANOSECONDS * size
    n_tried = 0
    while True:
        n_affordable = (1e9 * budget.seconds_left - root_nanoseconds) // node_nanoseconds
        n_nodes = int(min(max(_FIRST_NODES, _NODE_GROWTH * n_tried), n_affordable))
        if n_nodes <= n_tried:
            return
        budget.count(root_nanoseconds + node_nanoseconds * n_nodes)
        yield {"node_limit": n_nodes}
        n_tried = n_nodes
