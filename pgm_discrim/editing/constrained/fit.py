"""The fixed-discrimination fit on a network's own DAG."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pgm_discrim.editing.constrained.invariant_moves import KeptFunction
from pgm_discrim.editing.constrained.search_space import TiedCells
from pgm_discrim.editing.constrained.solver import TiedTables
from pgm_discrim.editing.em import Effort, Fitted, NetworkRows, counting_step, run_em, weighted_sum
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.progress import report_step

_SETTLED, _NEGLIGIBLE = 2e4, 1e4  # Times ``tol``, the shares of the gain so far that end the rounds, and one climb.
_FEWEST_ROUNDS = 5


def fit_keeping_function(
    kept: KeptFunction, logs: Floats, rows: NetworkRows, prior: Floats, effort: Effort
) -> tuple[Fitted, int]:
    """The most likely CPDs with the same f, and how many of the moves that keep f had to be given up.

    The free CPDs are fitted first, and every later step raises the likelihood. So the result is never worse than
    refitting those alone. ``prior`` holds the pseudo-counts.
    """
    cpds, logs = kept.cpds, logs.copy()
    prior, at_top = np.where(logs > -np.inf, prior, 0.0), True
    free_step = counting_step(cpds, ~cpds.cells([*kept.tied, *kept.frozen]), prior)
    if not kept.tied:
        return run_em(rows, prior, logs, free_step, effort), 0
    solver = TiedTables(space := TiedCells(kept, logs), rows.has_gaps)
    logs[space.cells] = space.settled(logs[space.cells])
    weight = rows.weight + max(float(prior[cells].sum()) for cells in cpds.layout.slices())

    def whole_step(logs: Floats, counts: Floats) -> Floats:
        nonlocal at_top
        logs = free_step(logs, counts)
        logs[space.cells], at_top = solver.maximize(logs[space.cells], counts[space.cells] / weight)
        return logs

    first = run_em(rows, prior, logs, free_step, effort)
    start, gained, n_relaxed = first.logs, None, 0
    if rows.has_gaps and kept.unsolved:
        start, gained, n_relaxed = _relaxed_em(rows, prior, start, free_step, solver, weight, effort)
    last = run_em(rows, prior, start, whole_step, effort, gained)
    converged = last.converged if rows.has_gaps else at_top
    return Fitted(last.logs, converged, first.n_iter * rows.has_gaps + n_relaxed + last.n_iter), space.n_held


def _relaxed_em(
    rows: NetworkRows,
    prior: Floats,
    start: Floats,
    free_step: Callable[[Floats, Floats], Floats],
    solver: TiedTables,
    weight: float,
    effort: Effort,
) -> tuple[Floats, float, int]:
    """EM whose rounds are the stages of one augmented Lagrangian, so that only the last must make the columns exact.

    Gives valid CPDs that are no worse than ``start``, their gain, and the number of rounds.
    """
    space, logs, point = solver.space, start, start[solver.space.cells]
    values = []
    while True:
        value, counts = rows.expect(logs)
        values.append(value + weighted_sum(prior, logs))
        report_step(f"round {len(values)}, log-likelihood {values[-1]:,.2f}")
        gained, logs = values[-1] - values[0], free_step(logs, counts + prior)
        solver.least_gain = max(solver.least_gain, _NEGLIGIBLE * effort.tol * gained / weight)
        least = effort.tol * max(_SETTLED * gained, weight)
        if len(values) > effort.max_iter or (len(values) > _FEWEST_ROUNDS and abs(values[-1] - values[-3]) <= least):
            break
        point = solver.relaxed(point, (counts + prior)[space.cells] / weight)
        logs[space.cells] = point - space.errors(point)[space.column]
    logs[space.cells] = point = solver.tightened(point, (counts + prior)[space.cells] / weight)[0]
    if space.is_valid(point) and (gained := rows.expect(logs)[0] + weighted_sum(prior, logs) - values[0]) >= 0:
        return logs, gained, len(values) - 1
    solver.restart()
    return start, 0.0, len(values) - 1
