"""Linear and integer programmes on SciPy's HiGHS. Every call goes through here, so that its status is read one way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pgm_discrim.support.arrays import Floats

_COST_RANGE = 1e6
"""The most that a scaled cost may be. HiGHS's tolerances are near 1e-6, so it still sees 1e-12 of the largest cost."""

# SciPy's status codes.
_OPTIMAL = 0
_LIMIT_REACHED = 1
_INFEASIBLE = 2


@dataclass(frozen=True)
class Solution:
    """How a programme ended.

    Attributes
    ----------
    status
        ``"optimal"`` and ``"infeasible"`` are proofs. ``"stopped"`` means that the time ran out. ``"failed"`` means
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
    if not is_optimal and result.status != _LIMIT_REACHED:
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
    cost: Floats, constraints: Sequence[tuple[Any, Any, Any]], *, integral: Any, bounds: Any, time_limit: float
) -> Solution:
    """Minimise cost @ x, to a proved optimum or the time limit.

    Each constraint is (matrix, lower, upper). ``integral`` marks the unknowns that must be integers, and ``bounds``
    is (lower, upper) for x. HiGHS's tolerances are absolute: it takes tiny costs for zero and huge ones for infinity.
    So it is given the cost in units of its smallest entry, as far as ``_COST_RANGE`` allows.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    sizes = np.abs(cost[cost != 0])
    unit = float(max(sizes.min(), sizes.max() / _COST_RANGE)) if len(sizes) else 1.0
    result = milp(
        cost / unit,
        constraints=[LinearConstraint(*constraint) for constraint in constraints],
        integrality=np.asarray(integral, dtype=int),
        bounds=Bounds(*bounds),
        options={"time_limit": time_limit, "mip_rel_gap": 0.0},
    )
    return _solution(result, unit)
