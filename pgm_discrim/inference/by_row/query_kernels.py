"""The compiled loop that answers one question for each of many rows, by eliminating that row's own missing values."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.inference.by_row.bucket_kernels import eliminate_gaps, fill_gaps_back, spread_back
from pgm_discrim.inference.by_row.ordering_kernels import FIRST_TRY, plan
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
from pgm_discrim.inference.protocol import COUNTS, DRAW, ESTIMATE, MARGINALS, SCORE, TIE, Query
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.jit.kernel import as_pointers, inlined, interpretable, step

_WORTH_NARROWING = 4.0  # Zeros are followed through the factors when the plan costs this many times their cells.
_CELLS_PER_FACTOR = 60.0  # Slicing and planning for one factor takes about as long as eliminating this many cells.

# A guess at the interpreted steps of one row. It decides only when to compile.
_STEPS_PER_TABLE = 10
_STEPS_PER_CELL = 0.5


@step
def _active_cells(work: Workspace) -> float:
    """About what one more look at the active factors costs."""
    cells = 0.0
    for place in range(work.progress[0].n_active):
        factor = work.factors[work.active[place]]
        size = 1.0
        for a in range(factor.first_axis, factor.stop_axis):
            size *= work.variables[work.axes[a].variable].n_live
        cells += size + _CELLS_PER_FACTOR
    return cells


@inlined
def _eliminate_row(work: Workspace, query: Query, codes: Codes, weights: StateWeights, row: int, best_try: Ints) -> int:
    """Slice the tables at one row, plan an order, and eliminate its missing values. Gives how the row ended."""
    progress = work.progress[0]
    progress.cost = 0.0
    progress.room = 0.0
    slice_tables(work, codes, row, query.seed, query.keep, query.logs)
    if (
        len(weights.vector_indices)
        and weigh_uncertain(work, weights.vector_indices, row, weights.logs, query.logs) != DONE
    ):
        return UNDERFLOW
    if query.dropping:
        drop_barren(work, query.keep, query.dropping)

    # The first round is cheap. Only a row whose plan is costly gets the second, which is thorough.
    for thorough in range(2):
        status = drop_unsupported_states(work, query.logs) if thorough else apply_masks(work)
        if status == DONE:
            status = absorb_small_factors(work, query.logs)
        if status != DONE:
            return status
        winning_try = plan(work, query.keep, best_try[row] if thorough else FIRST_TRY)
        if thorough:
            best_try[row] = winning_try
        if progress.cost <= _WORTH_NARROWING * _active_cells(work):
            break

    if query.task >= MARGINALS:
        progress.room *= 2  # Each message is followed by its cells' probabilities.
    if query.task == ESTIMATE or progress.room > progress.n_values - progress.n_cells:
        return NO_ROOM
    return eliminate_gaps(work, query.keep, progress.n_cells, query.task, query.logs)


@step
def _same_findings(codes: Codes, weights: StateWeights, row: int, earlier: int) -> bool:
    """Whether two rows have the same findings."""
    for i in range(len(codes)):
        if codes[i, row] != codes[i, earlier]:
            return False
        if len(weights.vector_indices) and weights.vector_indices[i, row] != weights.vector_indices[i, earlier]:
            return False
    return True


@step
def _write_scores(work: Workspace, query: Query, scores: Floats, row: int) -> None:
    """Write the row's log-probability, for each live state of ``query.keep`` if there is such a variable."""
    log_scale = work.progress[0].log_scale + math.log(work.progress[0].scale)
    if query.keep < 0:
        scores[0, row] = log_scale
        return
    variable = work.variables[query.keep]
    for k in range(variable.n_live):
        state = work.live[variable.first_state + k]
        weight = work.weights[variable.first_state + state]
        scores[state, row] = log_scale + (weight if query.logs else np.log(weight))


@step
def _write_marginals(work: Workspace, answers: Answers, row: int) -> None:
    """Write each missing value's most probable state, and its distribution unless ``answers.marginals`` is empty."""
    for g in range(work.progress[0].n_gaps):
        variable = work.variables[work.gaps[g]]
        first = variable.first_state
        mode = 0
        for state in range(variable.size):
            mode = state if work.marginals[first + state] > (1 + TIE) * work.marginals[first + mode] else mode
            if len(answers.marginals):
                answers.marginals[first + state, row] = work.marginals[first + state]
        answers.filled[work.gaps[g], row] = mode


def _interpreted_steps(
    workspace: Workspace, query: Query, codes: Codes, weights: StateWeights, rows: Ints, _: Answers
) -> float:
    """A guess at the steps that all these rows take when interpreted, from the last row that the workspace has done.

    Draws may share one elimination, so theirs is not counted. A row that needs more than the usual room is never
    interpreted.
    """
    (progress,) = workspace.progress
    if progress["n_values"] - progress["n_cells"] > USUAL_ROOM:
        return math.inf
    eliminates = progress["last_row"] >= 0 and query.task not in (DRAW, ESTIMATE)
    n_cells = progress["cost"] if eliminates else 0.0
    return float(len(rows) * (_STEPS_PER_TABLE * len(workspace.tables) + _STEPS_PER_CELL * n_cells))


@interpretable(_interpreted_steps, compile_seconds=15.0, lean=True)
def answer_rows(
    workspace: Workspace, query: Query, codes: Codes, weights: StateWeights, rows: Ints, answers: Answers
) -> int:
    """Answer the query for the first few of ``rows``, and give how many that was.

    Draws for equal rows in succession share one elimination, that of the row ``progress.last_row``.
    """
    work = as_pointers(workspace)
    progress = work.progress[0]
    cells_spent = 0.0
    for r in range(len(rows)):
        row = rows[r]
        if cells_spent > progress.cells_per_call or progress.stop:
            return r

        may_share = progress.last_row >= 0 and query.task == DRAW
        if not (may_share and _same_findings(codes, weights, row, progress.last_row)):
            progress.status = _eliminate_row(work, query, codes, weights, row, answers.best_try)
            progress.last_row = row
            cells_spent += progress.cost
        cells_spent += _CELLS_PER_FACTOR * progress.n_factors
        answers.status[row] = progress.status
        answers.room[row] = progress.room
        answers.cost[row] = progress.cost + _CELLS_PER_FACTOR * progress.n_factors
        if progress.status != DONE:
            continue

        _write_scores(work, query, answers.scores, row)
        if query.task >= MARGINALS:
            row_weight = answers.weights[row] if query.task == COUNTS else 0.0
            spread_back(work, row_weight, query.logs)
            if query.task == MARGINALS:
                _write_marginals(work, answers, row)
        elif query.task != SCORE:
            fill_gaps_back(work, answers.seeds[row], query.task, query.logs, answers.filled, row)
    return len(rows)
