"""Inference whose cost depends on each row's own missing values, and not on the size of the whole junction tree."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from threading import Event
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.decisions import winners
from pgm_discrim.core.table import Table
from pgm_discrim.inference.by_row.folded_leaves import FoldedLeaves
from pgm_discrim.inference.by_row.in_numpy.stand_ins import answer_in_numpy, may_stand_in
from pgm_discrim.inference.by_row.query_kernels import answer_rows
from pgm_discrim.inference.by_row.table_forms import with_busiest_axes_last, without_idle_arcs
from pgm_discrim.inference.by_row.workspace import (
    CELL_BYTES,
    NO_ROOM,
    UNDERFLOW,
    USUAL_ROOM,
    Answers,
    FlatTables,
    Workspace,
    usual_room,
)
from pgm_discrim.inference.potentials import ROWS_WITH_TABLES, StateWeights, with_joint_tables
from pgm_discrim.inference.protocol import (
    BEST,
    COUNTS,
    DRAW,
    DROP_EXACT,
    DROP_ROUNDED,
    ESTIMATE,
    MARGINALS,
    MODES,
    SCORE,
    Answer,
    Query,
    first_modes,
    row_seeds,
)
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import RowTooLargeError
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Ints, softmax
from pgm_discrim.support.jit.kernel import is_compiled
from pgm_discrim.support.limits import over_the_limit
from pgm_discrim.support.progress import current_bar
from pgm_discrim.support.threads import split_rows
from pgm_discrim.support.wording import counted

_CELL_NANOSECONDS = 1.5  # One cell of ``RowElimination.cost``, as measured on pgmpy's networks.
_PLAIN_CELLS = 100_000  # A row's cells beyond so many are mostly in large buckets, which take vector arithmetic.
_VECTOR_CELL_NANOSECONDS = 0.6  # One of those cells on the way up: 0.4 on barley, and 0.9 with binary variables.
_WORK_PER_TABLE = 100  # A low guess of a row's multiply-adds per table, to decide whether to start threads.
# The kernel returns after some milliseconds of work, so that Ctrl-C is seen and it can go over to machine code.
_CELLS_PER_CALL = 10**7
_CELLS_PER_INTERPRETED_CALL = 50_000
_CLAIMS_PER_THREAD = 16  # Enough that the threads end together, and few enough that calling the kernel costs nothing.


class _Findings(NamedTuple):
    """Some rows' evidence, as the kernel takes it."""

    codes: Codes
    weights: StateWeights


class RowElimination:
    """Variable elimination (Zhang and Poole, 1994), planned anew for each row on the tables that it needs."""

    def __init__(self, tables: Sequence[Table], domain: Domain, *, class_only: bool = False) -> None:
        """With ``class_only`` it will be asked for nothing but the class's scores, and prepares more for those."""
        self._folded = FoldedLeaves(without_idle_arcs(tables), domain) if class_only else None
        if self._folded:
            tables = with_busiest_axes_last(self._folded.tables)
            domain = self._folded.domain
        self._tables = tables
        self._domain = domain
        self._flat = FlatTables(tables, domain)
        self._new_cells: Floats | None = None
        # Workspaces that no thread is using, by whether they are in logs and by their room.
        self._idle: dict[tuple[bool, int], list[Workspace]] = {}

    def set_cells(self, logs: Floats) -> None:
        """Give the tables new values, with the same zeros and constant sums. Only queries in logs may follow."""
        self._new_cells = logs
        self._flat.set_logs(logs)
        for (in_logs, _), workspaces in self._idle.items():
            if in_logs:
                for workspace in workspaces:
                    workspace.values[: len(logs)] = logs

    def cost(self, query: Query, evidence: Evidence) -> Floats:
        """About how many cells each row would visit."""
        answers = self._blank_answers(query, evidence.codes)
        findings = _Findings(evidence.codes, StateWeights.of(evidence, query.keep))
        self._run(query._replace(task=ESTIMATE), findings, np.arange(len(evidence)), answers, usual_room())
        return answers.cost

    def nanoseconds(self, query: Query, evidence: Evidence) -> float:
        cells = self.cost(query, evidence)
        has_vectors = query.task in (SCORE, DRAW) and not query.logs
        plain_cells = np.minimum(cells, _PLAIN_CELLS) if has_vectors else cells
        return float(np.mean(_CELL_NANOSECONDS * plain_cells + _VECTOR_CELL_NANOSECONDS * (cells - plain_cells)))

    def answer(
        self,
        query: Query,
        evidence: Evidence,
        rng: np.random.Generator | Ints | None = None,
        weights: Floats | None = None,
    ) -> Answer:
        """Answer for each row, or raise ``RowTooLargeError`` for the first whose messages would not fit in memory.

        Rows are tried in a small workspace first, and in probabilities. The few that need more room or logarithms
        are done again.
        """
        if evidence.potentials and evidence.joint_potentials:
            return self._answer_with_joint_potentials(query, evidence, rng, weights)
        n_rows = len(evidence)
        findings = _Findings(evidence.codes, StateWeights.of(evidence, query.keep))
        answers = self._blank_answers(query, evidence.codes, rng)
        if weights is not None:
            answers = answers._replace(counts=np.zeros(self._flat.n_cells), weights=np.array(weights))
        elif query.task == MARGINALS:
            answers = answers._replace(marginals=np.zeros((sum(self._domain.sizes), n_rows)))

        # The kernel reads modes off the marginals, and maximises only in logs.
        kernel_task = MARGINALS if query.task == MODES else query.task
        kernel_query = query._replace(task=kernel_task, logs=query.logs or query.task == BEST)
        rows = np.arange(n_rows)
        if may_stand_in(kernel_query, evidence.codes):
            rows = answer_in_numpy(self._flat, kernel_query, self._recoded(evidence.codes), findings.weights, answers)
            current_bar().advance(n_rows - len(rows))
        try:
            self._run_with_enough_room(kernel_query, findings, rows, answers)
            near_underflow = np.flatnonzero(answers.status == UNDERFLOW)
            self._run_with_enough_room(kernel_query._replace(logs=True), findings, near_underflow, answers)
        except RowTooLargeError:
            if query.task != MODES:
                raise
            self._fill_modes_one_by_one(evidence, answers.filled)

        scores = answers.scores + findings.weights.log_scale if evidence.potentials else answers.scores
        return Answer(scores, answers.filled, answers.marginals, answers.counts)

    def _fill_modes_one_by_one(self, evidence: Evidence, filled: Codes) -> None:
        """Find the modes by one query per variable, which needs less room since it may drop the other barren nodes."""
        for i, is_missing in enumerate(evidence.codes < 0):
            scores = self.answer(Query(SCORE, keep=i, dropping=DROP_EXACT), evidence.where(is_missing)).scores
            filled[i, is_missing] = np.where(winners(scores) < 0, MISSING, first_modes(softmax(scores)))

    def _answer_with_joint_potentials(
        self, query: Query, evidence: Evidence, rng: np.random.Generator | Ints | None, weights: Floats | None
    ) -> Answer:
        """The kernel weighs single variables only, so the other potentials join the tables, for some rows at a time."""
        model_tables = [self._with_class_moved(table) for table in self._present_tables()]
        seeds = None if rng is None else row_seeds(rng, len(evidence))

        def answer_block(
            rows: Ints, tables: Sequence[Table], domain: Domain, query: Query, evidence: Evidence
        ) -> Answer:
            block_seeds = None if seeds is None else seeds[rows]
            block_weights = None if weights is None else weights[rows]
            return RowElimination([*model_tables, *tables], domain).answer(query, evidence, block_seeds, block_weights)

        blocks = []
        for start in range(0, len(evidence), ROWS_WITH_TABLES):
            rows = np.arange(start, min(start + ROWS_WITH_TABLES, len(evidence)))
            blocks.append(with_joint_tables(partial(answer_block, rows), self._domain, query, evidence.take(rows)))
        scores, filled, marginals, counts = zip(*blocks, strict=True)
        return Answer(np.hstack(scores), np.hstack(filled), np.hstack(marginals), np.sum(counts, axis=0))

    def _with_class_moved(self, table: Table) -> Table:
        """A table for the domain that has one more predictor. A CPD has the class in its scope, which then moves on."""
        target = self._domain.target
        if target not in table.scope:
            return table
        return Table(tuple(i + 1 if i == target else i for i in table.scope), table.values, table.origin)

    def _present_tables(self) -> Sequence[Table]:
        """The tables, with the values that ``set_cells`` last gave them."""
        if self._new_cells is None:
            return self._tables
        ends = np.cumsum([table.values.size for table in self._tables])
        pieces = zip(self._tables, np.split(self._new_cells, ends[:-1]), strict=True)
        return [table.holding(cells.reshape(table.values.shape)) for table, cells in pieces]

    def _run_with_enough_room(self, query: Query, findings: _Findings, rows: Ints, answers: Answers) -> None:
        """Run the kernel on some rows with the usual room, and again with more for those that need it."""
        if not len(rows):
            return
        max_room = limits.current.memory // CELL_BYTES
        self._run(query, findings, rows, answers, usual_room())

        cramped = rows[answers.status[rows] == NO_ROOM]
        too_large = cramped[answers.room[cramped] > max_room]
        within_memory = cramped[answers.room[cramped] <= max_room]
        if len(too_large):
            if query.dropping != DROP_EXACT:
                first = too_large[0]
                raise self._too_large_error(findings.codes[:, first], int(answers.room[first]))
            answers.best_try[too_large] = -1  # Their graphs will be others.
            self._run_with_enough_room(query._replace(dropping=DROP_ROUNDED), findings, too_large, answers)
        if len(within_memory):
            shares = _dealt_by_cost(within_memory, answers.cost[within_memory])
            self._run(query, findings, shares, answers, int(answers.room[within_memory].max()))

    def _too_large_error(self, row: Codes, room: int) -> RowTooLargeError:
        """The error for a row whose messages would have ``room`` cells."""
        n_gaps = int((self._domain.predictor_codes(row) < 0).sum())
        subject = f"Summing out the row's {counted(n_gaps, 'missing value')}, which many cycles join,"
        error = RowTooLargeError(over_the_limit(CELL_BYTES * room, subject, "Observe more of its cells"))
        error.codes = row
        return error

    def _blank_answers(self, query: Query, codes: Codes, rng: np.random.Generator | Ints | None = None) -> Answers:
        """The arrays for the kernel to write into. Every row starts as impossible."""
        n_rows = codes.shape[1]
        n_scores = self._domain.sizes[query.keep] if query.keep >= 0 else 1
        return Answers(
            status=np.zeros(n_rows, dtype=np.intp),
            cost=np.zeros(n_rows),
            room=np.zeros(n_rows),
            best_try=np.full(n_rows, -1, dtype=np.intp),
            scores=np.full((n_scores, n_rows), -np.inf),
            filled=np.array(codes[:0] if query.task in (SCORE, COUNTS) else codes, order="C"),
            marginals=np.zeros((0, n_rows)),
            counts=np.zeros(0),
            weights=np.zeros(0),
            seeds=np.zeros(n_rows, dtype=np.intp) if rng is None else row_seeds(rng, n_rows),
        )

    def _recoded(self, codes: Codes) -> Codes:
        """The rows as the kernel takes them."""
        return np.ascontiguousarray(self._folded.recode(codes) if self._folded else codes)

    def _run(self, query: Query, findings: _Findings, rows: Ints, answers: Answers, room: int) -> None:
        """One pass of the kernel over some rows, with this much room in each thread's workspace."""
        codes = self._recoded(findings.codes)
        is_large = room > USUAL_ROOM
        idle = [] if is_large else self._idle.setdefault((query.logs, room), [])  # Large workspaces are not kept.
        busy: list[Workspace] = []
        bar = current_bar()
        cancelled = Event()

        def cancel() -> None:
            cancelled.set()
            for workspace in busy:
                workspace.progress["stop"] = 1

        def answer_in(workspace: Workspace, share: Ints) -> None:
            while len(share) and not cancelled.is_set():
                is_quick = is_compiled(answer_rows)
                workspace.progress["cells_per_call"] = _CELLS_PER_CALL if is_quick else _CELLS_PER_INTERPRETED_CALL
                n_done = answer_rows(workspace, query, codes, findings.weights, share, answers)
                statuses = answers.status[share[:n_done]]
                bar.advance(int((statuses < UNDERFLOW).sum()))  # The other rows will come through again.
                share = share[n_done:]

        # Large rows differ much in their times, so each thread claims more of them whenever it is free. Counts get
        # fixed shares, since their sums must be rounded alike in every run.
        has_claims = is_large and query.task != COUNTS
        claims = iter(np.array_split(rows, _CLAIMS_PER_THREAD * limits.current.threads) if has_claims else ())

        def task(start: int, stop: int) -> None:
            try:
                workspace = idle.pop()
            except IndexError:
                workspace = self._flat.workspace(query.logs, room)
            workspace.progress["last_row"] = -1
            busy.append(workspace)
            for share in claims if has_claims else [rows[start:stop]]:
                answer_in(workspace, share)

        work_per_row = room if is_large else _WORK_PER_TABLE * len(self._tables)
        most_threads = limits.current.memory // (CELL_BYTES * room + 1)
        split_rows(task, len(rows), work_per_row, cancel=cancel, most_threads=most_threads, aside=is_large)

        if query.task == COUNTS:
            for workspace in busy:
                answers.counts[:] += workspace.counts
                workspace.counts[:] = 0.0
        idle += busy


def _dealt_by_cost(rows: Ints, costs: Floats) -> Ints:
    """The rows, in an order in which equal shares of them take the threads about equally long.

    Each share ends with its cheapest rows.
    """
    by_cost = rows[np.argsort(-costs, kind="stable")]
    n_threads = limits.current.threads
    return np.concatenate([by_cost[turn::n_threads] for turn in range(n_threads)])
