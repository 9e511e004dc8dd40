"""When NumPy stands in for the kernel: for many rows, while it has no machine code, and if that saves time."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from pgm_discrim.errors import TooLargeError
from pgm_discrim.inference.by_row.in_numpy.draws import fill_copies
from pgm_discrim.inference.by_row.in_numpy.shared_messages import SharedMessages
from pgm_discrim.inference.by_row.query_kernels import answer_rows
from pgm_discrim.inference.by_row.workspace import DONE, Answers, FlatTables, usual_room
from pgm_discrim.inference.potentials import StateWeights
from pgm_discrim.inference.protocol import DRAW, SCORE, Query
from pgm_discrim.support.arrays import Codes, Ints
from pgm_discrim.support.jit.kernel import as_kernel

_MANY_ROWS = 64  # Fewer rows are interpreted about as quickly.
_SECONDS_PER_CODE = 1e-6  # A guess for each of the rows' cells, before there is a plan. Planning takes a fifth of it.
_LEAST_ENTRY = np.finfo(float).tiny  # A table with a smaller positive entry has lost digits as probabilities.

_KERNEL = as_kernel(answer_rows)


def may_stand_in(query: Query, codes: Codes) -> bool:
    """Whether ``answer_in_numpy`` is worth trying on these rows."""
    gives_posteriors = query.task == SCORE and query.seed == query.keep >= 0
    if query.logs or codes.shape[1] < _MANY_ROWS or not (gives_posteriors or query.task == DRAW):
        return False
    return _KERNEL.is_worth_avoiding(_SECONDS_PER_CODE * codes.size)


def answer_in_numpy(tables: FlatTables, query: Query, codes: Codes, weights: StateWeights, answers: Answers) -> Ints:
    """Write the answers for those rows that NumPy can do. Gives the others, which are left to the kernel."""
    if query.task == DRAW:
        is_drawn = _draw_copies(tables, query, codes, weights, answers)
        return np.arange(0 if is_drawn else codes.shape[1])

    with _KERNEL.avoided(), np.errstate(under="raise"), suppress(FloatingPointError, TooLargeError):
        _score(tables, query, codes, weights, answers)
    # A row that seems impossible may contradict only a table that it separates from the class, which does not count.
    return np.flatnonzero(answers.scores.max(axis=0) == -np.inf)


def _score(tables: FlatTables, query: Query, codes: Codes, weights: StateWeights, answers: Answers) -> None:
    """Write the rows' scores, unless that takes too long or loses digits. Past the memory limit it raises."""
    work = tables.workspace(logs=False, room=0)
    if (work.tables["low"] < _LEAST_ENTRY).any():
        return
    plan = SharedMessages(work, query, codes, weights)
    if _KERNEL.is_worth_avoiding(plan.seconds):
        answers.scores[:] = plan.scores()


def _draw_copies(tables: FlatTables, query: Query, codes: Codes, weights: StateWeights, answers: Answers) -> bool:
    """Make the draws, if the rows are copies of one that the interpreted kernel eliminates. Gives whether it did."""
    if not all((cells == cells[:, :1]).all() for cells in (codes, weights.vector_indices)):
        return False
    work = tables.workspace(logs=False, room=usual_room())
    answer_rows(work, query, codes, weights, np.array([0]), answers)
    if answers.status[0] != DONE:
        return False

    with _KERNEL.avoided():
        fill_copies(work, answers.seeds, answers.filled)
    answers.scores[:] = answers.scores[:, :1]
    return True
