"""The fixed-discrimination fit on a network's own DAG."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgm_discrim.fitting.em import Effort, Fitted, MStep, NetworkRows, counting_step, run_em, weighted_sum
from pgm_discrim.fitting.on_dag.invariant_moves import KeptFunction
from pgm_discrim.fitting.on_dag.search_space import TiedCells
from pgm_discrim.fitting.on_dag.solver import TiedTables
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.progress import report_step

_SETTLED_SHARE = 2e4  # Times ``tol``: relaxed EM ends when two rounds change its objective by this share of its gain.
_NEGLIGIBLE_SHARE = 1e4  # Times ``tol``: one climb ends when its steps add less than this share of that gain.
_FEWEST_ROUNDS = 5  # Relaxed EM takes this many rounds before it may count as settled.


def fit_keeping_function(
    kept: KeptFunction, start: Floats, rows: NetworkRows, prior: Floats, effort: Effort
) -> tuple[Fitted, int]:
    """The most likely CPDs with the f of the log-CPDs ``start``, and how many moves that keep f had to be given up.

    The free CPDs are fitted first, and every later step raises the likelihood. So the result is never worse than
    refitting those alone. ``prior`` holds the pseudo-counts.
    """
    cpds = kept.cpds
    start = start.copy()
    prior = np.where(start > -np.inf, prior, 0.0)
    free_step = counting_step(cpds, ~cpds.cells([*kept.tied, *kept.frozen]), prior)
    if not kept.tied:
        return run_em(rows, prior, start, free_step, effort), 0

    space = TiedCells(kept, start)
    solver = TiedTables(space, rough=rows.has_gaps)
    start[space.cells] = space.valid_start(start[space.cells])
    table_weight = rows.weight + max(float(prior[cells].sum()) for cells in cpds.layout.slices())
    at_top = True

    def full_step(logs: Floats, counts: Floats) -> Floats:
        nonlocal at_top
        logs = free_step(logs, counts)
        logs[space.cells], at_top = solver.maximize(logs[space.cells], counts[space.cells] / table_weight)
        return logs

    free_fit = run_em(rows, prior, start, free_step, effort)
    logs = free_fit.logs
    n_iter = free_fit.n_iter if rows.has_gaps else 0

    relaxed_gain = None
    if rows.has_gaps and kept.unsolved:
        logs, relaxed_gain, n_relaxed = _relaxed_em(rows, prior, logs, free_step, solver, table_weight, effort)
        n_iter += n_relaxed

    full_fit = run_em(rows, prior, logs, full_step, effort, relaxed_gain)
    converged = full_fit.converged if rows.has_gaps else at_top
    return Fitted(full_fit.logs, converged, n_iter + full_fit.n_iter), space.n_held


class _RelaxedFit(NamedTuple):
    """Valid log-CPDs, what they gained over the start, and the rounds of EM that it took."""

    logs: Floats
    gain: float
    n_rounds: int


def _relaxed_em(
    rows: NetworkRows,
    prior: Floats,
    start: Floats,
    free_step: MStep,
    solver: TiedTables,
    table_weight: float,
    effort: Effort,
) -> _RelaxedFit:
    """EM whose rounds are the stages of one augmented Lagrangian, so that only the last must make the columns exact.

    The result is no worse than ``start``. ``table_weight`` is about what one CPD's counts and pseudo-counts sum to.
    """
    space = solver.space
    logs = start
    point = start[space.cells]
    objectives = []
    while True:
        log_likelihood, counts = rows.expect(logs)
        objectives.append(log_likelihood + weighted_sum(prior, logs))
        report_step(f"round {len(objectives)}, log-likelihood {objectives[-1]:,.2f}")
        logs = free_step(logs, counts + prior)
        tied_counts = (counts + prior)[space.cells] / table_weight

        gain = objectives[-1] - objectives[0]
        solver.least_gain = max(solver.least_gain, _NEGLIGIBLE_SHARE * effort.tol * gain / table_weight)
        least_change = effort.tol * max(_SETTLED_SHARE * gain, table_weight)
        has_settled = len(objectives) > _FEWEST_ROUNDS and abs(objectives[-1] - objectives[-3]) <= least_change
        if has_settled or len(objectives) > effort.max_iter:
            break
        point = solver.relaxed(point, tied_counts)
        logs[space.cells] = point - space.errors(point)[space.column]
    n_rounds = len(objectives) - 1

    point, _ = solver.tightened(point, tied_counts)
    logs[space.cells] = point
    if space.is_valid(point):
        log_likelihood, _ = rows.expect(logs)
        gain = log_likelihood + weighted_sum(prior, logs) - objectives[0]
        if gain >= 0:
            return _RelaxedFit(logs, gain, n_rounds)
    solver.restart()
    return _RelaxedFit(start, 0.0, n_rounds)
