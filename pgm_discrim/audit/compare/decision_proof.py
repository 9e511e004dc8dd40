"""Whether two functions over one domain decide alike on every complete row: a proof, or a row where they differ.

A row on which the first rules every class out does not count.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import winners
from pgm_discrim.core.lookup import grid
from pgm_discrim.core.table import Table, merged
from pgm_discrim.errors import TooLargeError, UndecidedError
from pgm_discrim.inference import sum_out
from pgm_discrim.support.arrays import Codes, Floats
from pgm_discrim.support.clock import check_deadline
from pgm_discrim.support.limits import require_memory
from pgm_discrim.theory.state_choice import SOLVER_SLACK, SolverFailed, StateChoice

_MOST_LISTED = 2**22  # Rows times classes, up to which every row is tried.
_BLOCK = 2**14  # Rows tried at once, and random rows tried before the exact search.
_BYTES_PER_UNKNOWN = 1000


class DecisionProof:
    """The search. Its methods raise TimeoutError at the deadline, and ``UndecidedError`` if the solver fails."""

    def __init__(self, a: CodedFunction, b: CodedFunction, deadline: float) -> None:
        self._a, self._b, self._domain, self._deadline = a, replace(b), a.domain, deadline
        self._variables = sorted({*a.layout.variables, *b.layout.variables})
        self._tie = max(a.precision, b.precision)

    def witness(self) -> Codes | None:
        """A row on which the decisions differ, or None if there is proof that none exists."""
        shape, n_classes = self._domain.shape(self._variables), self._domain.n_classes
        n_rows = self._domain.cells(self._variables)
        if n_rows * n_classes <= _MOST_LISTED:
            return self._first(grid(shape, start, min(start + _BLOCK, n_rows)) for start in range(0, n_rows, _BLOCK))
        drawn = np.random.default_rng(0).integers(np.array(shape)[:, None], size=(len(shape), _BLOCK)).astype(np.int16)
        if (row := self._first([drawn])) is not None:
            return row
        ratios = dict.fromkeys([1.0, self._ratio(drawn)])
        for k in range(n_classes):
            still_open = np.ones(n_classes, dtype=bool)
            for ratio in ratios:
                with contextlib.suppress(TooLargeError):
                    still_open &= self._bounds(k, ratio) > self._tie if still_open.any() else False
            for rival in np.flatnonzero(still_open).tolist():
                if (row := self._first(self._candidates(k, rival))) is not None:
                    return row
        return None

    def _rows(self, states: Codes) -> Codes:
        rows = np.zeros((len(self._domain), states.shape[1]), dtype=np.int16)
        rows[self._variables] = states
        return rows

    def _first(self, blocks: Iterator[Codes] | list[Codes]) -> Codes | None:
        """The first row on which the functions themselves decide differently."""
        for states in blocks:
            check_deadline(self._deadline)
            rows = self._rows(states)
            ours, theirs = winners(self._a.scores(rows)), winners(self._b.scores(rows))
            if (differ := (ours != theirs) & (ours >= 0)).any():
                return rows[:, differ.argmax()]
        return None

    def _ratio(self, states: Codes) -> float:
        """The multiple of the first function that is most like the second."""
        with np.errstate(invalid="ignore"):
            ours, theirs = (np.diff(f.scores(self._rows(states)), axis=0).ravel() for f in (self._a, self._b))
        ours, theirs = (values[np.isfinite(ours) & np.isfinite(theirs)] for values in (ours, theirs))
        return max(float(ours @ theirs / (ours @ ours)), 0.0) if ours.any() else 1.0

    def _bounds(self, k: int, ratio: float) -> Floats:
        """For each class, a bound on its margin over k in the second function, on the rows where the first chooses k.

        There its margin in the first is at most zero, so it is at most the largest value of the second margin less
        ``ratio`` times the first. That takes one pass, and is exact if the functions are proportional. The bound for
        k itself is positive if the second function may rule k out.
        """
        check_deadline(self._deadline)
        certain, tables = 4 * (ratio * self._a.finite_size + self._b.finite_size) + 1, []
        for f, factor in ((self._a, -ratio), (self._b, 1.0)):
            for table in f.tables:
                zero, finite = table.values == -np.inf, np.where(table.values > -np.inf, table.values, 0.0)
                own = np.broadcast_to(zero[..., k : k + 1], zero.shape)
                excluded, unbounded = (own, zero) if f is self._a else (zero & (np.arange(zero.shape[-1]) != k), own)
                margins = factor * (finite - finite[..., k : k + 1]) + certain * unbounded
                tables.append(table.holding(np.where(excluded, -np.inf, margins)))
        left = sum_out(merged(tables), self._variables, self._domain, "Compare simpler functions", largest=True)
        return np.asarray(sum((table.values for table in left), np.zeros(self._domain.n_classes)))

    def _candidates(self, k: int, rival: int) -> Iterator[Codes]:
        """Rows where the first function may choose k, while in the second ``rival`` beats it, or if that is k, it is 0.

        They come from an integer programme, and run out only on a proof.
        """
        n, terms, certain = self._domain.n_classes, [], 2 * self._a.finite_size + 1
        for f in (self._a, self._b):
            for table in f.tables:
                zero, finite = table.values == -np.inf, np.where(table.values > -np.inf, table.values, 0.0)
                lines = np.zeros((*zero.shape[:-1], n + 1))  # k's margin over each class; no zero; the rival's margin.
                if f is self._a:
                    lines[..., :n] = finite[..., k : k + 1] - finite + certain * zero
                    lines[..., k] = -1.0 * zero[..., k]
                elif rival == k:
                    lines[..., n] = zero[..., k]
                else:
                    lines[..., k], lines[..., n] = (
                        -1.0 * (zero[..., k] | zero[..., rival]),
                        finite[..., rival] - finite[..., k],
                    )
                terms.append(Table(table.scope, lines))
        terms = merged(terms)
        cells = sum(self._domain.cells(term.scope) for term in terms)
        require_memory(
            (_BYTES_PER_UNKNOWN + 24 * n) * cells, "The search for a differing row", "Compare simpler functions"
        )
        choice = StateChoice(terms, self._variables, self._domain.sizes, n + 1)
        values = choice.values / np.maximum(np.abs(choice.values).max(axis=1, keepdims=True), 1e-300)
        for slack in (10 * SOLVER_SLACK, -SOLVER_SLACK):  # Clear differences first, since near-ties may be many.
            least = np.where(np.arange(n + 1) == k, -SOLVER_SLACK, slack)
            least[n] = 0.5 if rival == k else least[n]
            try:
                yield from (
                    states.astype(np.int16)[:, None] for states in choice.solutions(values, least, self._deadline)
                )
            except SolverFailed as failure:
                raise UndecidedError(f"The solver failed: {failure}") from None
