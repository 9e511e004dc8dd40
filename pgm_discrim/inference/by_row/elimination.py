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
from pgm_discrim.inference.by_row.query_kernels import answer_rows
from pgm_discrim.inference.by_row.workspace import NO_ROOM, UNDERFLOW, USUAL_ROOM, Answers, FlatTables, Workspace
from pgm_discrim.inference.potentials import ROWS_WITH_TABLES, StateWeights, with_joint_tables
from pgm_discrim.inference.protocol import (
    BEST,
    COUNTS,
    DROP_EXACT,
    DROP_ROUNDED,
    ESTIMATE,
    MARGINALS,
    MODES,
    SCORE,
    Answer,
    Query,
    row_seeds,
)
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import RowTooLargeError
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.limits import over_the_limit
from pgm_discrim.support.progress import current_bar
from pgm_discrim.support.threads import split_rows
from pgm_discrim.support.wording import counted

_CELL_NANOSECONDS = 1.5  # One cell of ``RowElimination.cost``, as measured on pgmpy's networks.
_WORK_PER_TABLE = 100  # A low guess of a row's multiply-adds per table, to decide whether to start threads.


class _Findings(NamedTuple):
    """Some rows' evidence, as the kernel takes it."""

    codes: Codes
    weights: StateWeights


class RowElimination:
    """Variable elimination (Zhang and Poole, 1994), planned anew for each row on the tables that it needs."""

    def __init__(self, tables: Sequence[Table], domain: Domain, *, class_only: bool = False) -> None:
        """With ``class_only`` it will be asked for nothing but the class's scores, and prepares more for those."""
        self._folded = FoldedLeaves(tables, domain) if class_only else None
        if self._folded:
            tables, domain = self._folded.tables, self._folded.domain
        self._flat, self._domain, self._n_tables = FlatTables(tables, domain), domain, len(tables)
        self._tables = tables
        self._new_cells: Floats | None = None
        self._idle: dict[tuple[bool, int], list[Workspace]] = {}

    def set_cells(self, logs: Floats) -> None:
        """Give the tables new values, with the same zeros and constant sums. Only queries in logs may follow."""
        self._new_cells = logs
        self._flat.set_logs(logs)
        for workspace in (own for (in_logs, _), idle in self._idle.items() if in_logs for own in idle):
            workspace.values[: len(logs)] = logs

    def cost(self, query: Query, evidence: Evidence) -> Floats:
        """About how many cells each row would visit."""
        answers, room = self._blank(query, evidence.codes), min(USUAL_ROOM, limits.current.memory // 8)
        findings = _Findings(evidence.codes, StateWeights.of(evidence, query.keep))
        self._run(query._replace(task=ESTIMATE), findings, np.arange(len(evidence)), answers, room)
        return answers.cost

    def nanoseconds(self, query: Query, evidence: Evidence) -> float:
        return _CELL_NANOSECONDS * float(self.cost(query, evidence).mean())

    def answer(
        self,
        query: Query,
        evidence: Evidence,
        rng: np.random.Generator | Ints | None = None,
        weights: Floats | None = None,
    ) -> Answer:
        """Raises ``RowTooLargeError`` for the first row whose messages would not fit in memory.

        Rows are tried in a small workspace first, and in probabilities. The few that need more room or logarithms
        are done again.
        """
        if evidence.potentials and evidence.joint_potentials:
            return self._answer_with_joint_potentials(query, evidence, rng, weights)
        codes = evidence.codes
        findings = _Findings(codes, StateWeights.of(evidence, query.keep))
        found = self._blank(query, codes, rng)
        if weights is not None:
            found = found._replace(counts=np.zeros(self._flat.n_cells), weights=np.array(weights))
        elif query.task == MARGINALS:
            found = found._replace(marginals=np.zeros((sum(self._domain.sizes), codes.shape[1])))
        first = query._replace(
            task=MARGINALS if query.task == MODES else query.task, logs=query.logs or query.task == BEST
        )
        try:
            self._settle(first, findings, np.arange(codes.shape[1]), found)
            self._settle(first._replace(logs=True), findings, np.flatnonzero(found.status == UNDERFLOW), found)
        except RowTooLargeError:
            if query.task != MODES:
                raise
            for i, missing in enumerate(codes < 0):  # A query about one variable may drop the other barren nodes.
                scores = self.answer(Query(SCORE, keep=i, dropping=DROP_EXACT), evidence.where(missing)).scores
                found.filled[i, missing] = winners(scores)
        scores = found.scores + findings.weights.log_scale if evidence.potentials else found.scores
        return Answer(scores, found.filled, found.marginals, found.counts)

    def _answer_with_joint_potentials(
        self, query: Query, evidence: Evidence, rng: np.random.Generator | Ints | None, weights: Floats | None
    ) -> Answer:
        """The kernel weighs single variables only, so the other potentials join the tables, for some rows at a time."""
        model_tables = self._present_tables()
        seeds = None if rng is None else row_seeds(rng, len(evidence))

        def answer(rows: Ints, tables: Sequence[Table], domain: Domain, query: Query, evidence: Evidence) -> Answer:
            seeds_there = None if seeds is None else seeds[rows]
            weights_there = None if weights is None else weights[rows]
            return RowElimination([*model_tables, *tables], domain).answer(query, evidence, seeds_there, weights_there)

        parts = []
        for start in range(0, len(evidence), ROWS_WITH_TABLES):
            rows = np.arange(start, min(start + ROWS_WITH_TABLES, len(evidence)))
            parts.append(with_joint_tables(partial(answer, rows), self._domain, query, evidence.take(rows)))
        scores, filled, marginals, counts = zip(*parts, strict=True)
        return Answer(np.hstack(scores), np.hstack(filled), np.hstack(marginals), np.sum(counts, axis=0))

    def _present_tables(self) -> Sequence[Table]:
        """The tables, with the values that ``set_cells`` last gave them."""
        if self._new_cells is None:
            return self._tables
        ends = np.cumsum([table.values.size for table in self._tables])
        pieces = zip(self._tables, np.split(self._new_cells, ends[:-1]), strict=True)
        return [table.holding(cells.reshape(table.values.shape)) for table, cells in pieces]

    def _settle(self, query: Query, findings: _Findings, rows: Ints, answers: Answers) -> None:
        if not len(rows):
            return
        most = limits.current.memory // 8
        self._run(query, findings, rows, answers, min(USUAL_ROOM, most))
        rows = rows[answers.status[rows] == NO_ROOM]
        huge, large = rows[answers.room[rows] > most], rows[answers.room[rows] <= most]
        if len(huge) and query.dropping == DROP_EXACT:
            self._settle(query._replace(dropping=DROP_ROUNDED), findings, huge, answers)
        elif len(huge):
            row = findings.codes[:, huge[0]]
            n_gaps = int((self._domain.predictor_codes(row) < 0).sum())
            what = f"Summing out the row's {counted(n_gaps, 'missing value')}, which many cycles join,"
            error = RowTooLargeError(over_the_limit(8 * int(answers.room[huge[0]]), what, "Observe more of its cells"))
            error.codes = row
            raise error
        if len(large):
            self._run(query, findings, large, answers, int(answers.room[large].max()))

    def _blank(self, query: Query, codes: Codes, rng: np.random.Generator | Ints | None = None) -> Answers:
        n = codes.shape[1]
        return Answers(
            status=np.zeros(n, dtype=np.intp),
            cost=np.zeros(n),
            room=np.zeros(n),
            scores=np.full((self._domain.sizes[query.keep] if query.keep >= 0 else 1, n), -np.inf),
            filled=np.array(codes[:0] if query.task in (SCORE, COUNTS) else codes, order="C"),
            marginals=np.zeros((0, n)),
            counts=np.zeros(0),
            weights=np.zeros(0),
            seeds=np.zeros(n, dtype=np.intp) if rng is None else row_seeds(rng, n),
        )

    def _run(self, query: Query, findings: _Findings, rows: Ints, answers: Answers, room: int) -> None:
        """One pass of the kernel over some rows, with this much room in each thread's workspace."""
        codes = np.ascontiguousarray(self._folded.recode(findings.codes) if self._folded else findings.codes)
        large, bar, cancelled = room > USUAL_ROOM, current_bar(), Event()
        idle = [] if large else self._idle.setdefault((query.logs, room), [])
        busy: list[Workspace] = []

        def cancel() -> None:
            cancelled.set()
            for workspace in busy:
                workspace.progress["stop"] = 1

        def task(start: int, stop: int) -> None:
            try:
                workspace = idle.pop()
            except IndexError:
                workspace = self._flat.workspace(query.logs, room)
            workspace.progress["last"] = -1
            busy.append(workspace)
            while start < stop and not cancelled.is_set():
                done = rows[
                    start : start + answer_rows(workspace, query, codes, findings.weights, rows[start:stop], answers)
                ]
                start += len(done)
                bar.advance(int((answers.status[done] < UNDERFLOW).sum()))

        work, most_threads = (
            room if large else _WORK_PER_TABLE * self._n_tables,
            limits.current.memory // (8 * room + 1),
        )
        split_rows(task, len(rows), work, cancel=cancel, most_threads=most_threads, aside=large)
        for workspace in busy if query.task == COUNTS else ():
            answers.counts[:] += workspace.counts
            workspace.counts[:] = 0.0
        idle += busy
