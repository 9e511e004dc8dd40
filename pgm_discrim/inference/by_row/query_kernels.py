"""The compiled loop that answers one question for each of many rows, by eliminating that row's own missing values."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.inference.by_row.bucket_kernels import eliminate_gaps, fill_gaps_back, spread_back
from pgm_discrim.inference.by_row.ordering_kernels import plan
from pgm_discrim.inference.by_row.slicing_kernels import (
    absorb_small_factors,
    apply_masks,
    drop_barren,
    drop_unsupported_states,
    slice_tables,
    weigh_uncertain,
)
from pgm_discrim.inference.by_row.workspace import DONE, NO_ROOM, UNDERFLOW, USUAL_ROOM, Answers, Workspace
from pgm_discrim.inference.potentials import StateWeights
from pgm_discrim.inference.protocol import COUNTS, DRAW, ESTIMATE, MARGINALS, SCORE, Query
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.jit.kernel import as_pointers, interpretable, step

_WORTH_NARROWING = 4.0  # Zeros are followed through the factors when the plan costs this many times their cells.
_CELLS_PER_FACTOR = 60.0  # Slicing and planning for one factor takes about as long as eliminating this many cells.
_CELLS_PER_CALL = 1e7  # The loop returns after about this much work, some milliseconds, so that Ctrl-C is seen.


@step
def _active_cells(w: Workspace) -> float:
    """About what one more look at the active factors costs."""
    cells = 0.0
    for f in range(w.progress[0].n_active):
        factor, size = w.factors[w.active[f]], 1.0
        for a in range(factor.start, factor.stop):
            size *= w.variables[w.axes[a].variable].n_live
        cells += size + _CELLS_PER_FACTOR
    return cells


@step
def _forward(w: Workspace, query: Query, codes: Codes, weights: StateWeights, row: int) -> int:
    """Slice, plan and eliminate. Gives how the row ended."""
    progress = w.progress[0]
    progress.cost, progress.room = 0.0, 0.0
    slice_tables(w, codes, row, query.seed, query.keep, query.logs)
    if len(weights.lines) and weigh_uncertain(w, weights.lines, row, weights.logs, query.logs) != DONE:
        return UNDERFLOW
    if query.dropping:
        drop_barren(w, query.keep, query.dropping)
    for thorough in range(2):
        status = drop_unsupported_states(w, query.logs) if thorough else apply_masks(w)
        if status == DONE:
            status = absorb_small_factors(w, query.logs)
        if status != DONE:
            return status
        plan(w, query.keep, thorough > 0)
        if progress.cost <= _WORTH_NARROWING * _active_cells(w):
            break
    progress.room *= 2 if query.task >= MARGINALS else 1
    if query.task == ESTIMATE or progress.room > w.progress[0].n_values - progress.n_cells:
        return NO_ROOM
    return eliminate_gaps(w, query.keep, progress.n_cells, query.task, query.logs)


@step
def _repeats(codes: Codes, weights: StateWeights, row: int, earlier: int) -> bool:
    """Whether two rows have the same findings."""
    for i in range(len(codes)):
        if codes[i, row] != codes[i, earlier]:
            return False
        if len(weights.lines) and weights.lines[i, row] != weights.lines[i, earlier]:
            return False
    return True


@step
def _write_scores(w: Workspace, query: Query, out: Floats, row: int) -> None:
    log_scale = w.progress[0].log_scale + math.log(w.progress[0].scale)
    if query.keep < 0:
        out[0, row] = log_scale
        return
    variable = w.variables[query.keep]
    for k in range(variable.n_live):
        state = w.live[variable.first + k]
        weight = w.weights[variable.first + state]
        out[state, row] = log_scale + (weight if query.logs else np.log(weight))


@step
def _write_marginals(w: Workspace, answers: Answers, row: int) -> None:
    for g in range(w.progress[0].n_gaps):
        variable, best = w.variables[w.gaps[g]], 0
        for state in range(variable.size):
            best = state if w.marginals[variable.first + state] > w.marginals[variable.first + best] else best
            if len(answers.marginals):
                answers.marginals[variable.first + state, row] = w.marginals[variable.first + state]
        answers.filled[w.gaps[g], row] = best


def _steps(workspace: Workspace, query: Query, codes: Codes, weights: StateWeights, rows: Ints, _: Answers) -> float:
    """A guess, since the plans are not made yet. A row that needs more than the usual room is never interpreted."""
    n_cells = len(workspace.counts)
    if len(workspace.values) - n_cells > USUAL_ROOM:
        return math.inf
    return len(rows) * (150 * len(workspace.tables) + 2 * n_cells)


@interpretable(_steps, 8.0, lean=True)
def answer_rows(
    workspace: Workspace, query: Query, codes: Codes, weights: StateWeights, rows: Ints, answers: Answers
) -> int:
    """Answer the query for the first few of ``rows``, and give how many that was.

    Draws for equal rows in succession share one elimination, that of the row ``progress.last``.
    """
    w = as_pointers(workspace)
    progress, spent = w.progress[0], 0.0
    for r in range(len(rows)):
        row = rows[r]
        if spent > _CELLS_PER_CALL or progress.stop:
            return r
        if not (progress.last >= 0 and query.task == DRAW and _repeats(codes, weights, row, progress.last)):
            progress.status, progress.last = _forward(w, query, codes, weights, row), row
            spent += min(progress.cost, _CELLS_PER_CALL)
        spent += _CELLS_PER_FACTOR * progress.n_factors
        answers.status[row], answers.room[row] = progress.status, progress.room
        answers.cost[row] = progress.cost + _CELLS_PER_FACTOR * progress.n_factors
        if progress.status != DONE:
            continue
        _write_scores(w, query, answers.scores, row)
        if query.task >= MARGINALS:
            spread_back(w, answers.weights[row] if query.task == COUNTS else 0.0, query.logs)
            if query.task == MARGINALS:
                _write_marginals(w, answers, row)
        elif query.task != SCORE:
            fill_gaps_back(w, answers.seeds[row], query.task, query.logs, answers.filled, row)
    return len(rows)
