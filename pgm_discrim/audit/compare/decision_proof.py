"""Whether two functions over one domain decide alike on every complete row: a proof, or a row where they differ.

A row on which the first rules every class out does not count.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import winners
from pgm_discrim.core.lookup import grid
from pgm_discrim.core.table import Table, merged
from pgm_discrim.errors import TooLargeError, UndecidedError
from pgm_discrim.inference import sum_out, tree_cells
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Mask
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.limits import require_memory
from pgm_discrim.theory.state_choice import SOLVER_SLACK, SolverFailed, StateChoice

_MOST_LISTED = 2**22
"""Every row is tried if the rows times the classes are at most this many. Beyond it, listing costs too much time."""
_BLOCK = 2**14
"""How many rows are tried at once, and how many random ones precede the exact search. It trades memory for speed."""
_BYTES_PER_UNKNOWN = 1000
"""A round allowance for the solver's memory, for each unknown of the integer programme."""
_BYTES_PER_COEFFICIENT = 24
"""What each class adds to that allowance: the room of three floats."""
_CLEAR_MARGIN = 10 * SOLVER_SLACK
"""A margin well beyond the solver's slack, so that a row which reaches it is no mere tie."""
_TINY = 1e-300
"""A floor under a divisor, so that a constraint whose coefficients are all zero stays so."""
# Counted work: of one cell of a row for one class, and in a bound, of one table and one cell of the tree.
_LOOKUP_NANOSECONDS = 3.0
_TABLE_NANOSECONDS = 150_000.0
_CELL_NANOSECONDS = 20.0
_WAY_OUT = "Compare simpler functions"


class DecisionProof:
    """The search for a row on which two functions decide differently.

    Its methods raise TimeoutError once the budget is spent, and ``UndecidedError`` if the solver fails.
    """

    def __init__(self, a: CodedFunction, b: CodedFunction, budget: Budget) -> None:
        self._first = a
        self._second = b
        self._domain = a.domain
        self._budget = budget
        self._variables = sorted({*a.layout.variables, *b.layout.variables})
        self._tie = max(a.precision, b.precision)

    def witness(self) -> Codes | None:
        """A row on which the decisions differ, or None if there is proof that none exists."""
        shape = self._domain.shape(self._variables)
        n_rows = self._domain.cells(self._variables)
        if n_rows * self._domain.n_classes <= _MOST_LISTED:
            blocks = (grid(shape, start, min(start + _BLOCK, n_rows)) for start in range(0, n_rows, _BLOCK))
            return self._differing_row(blocks)

        rng = np.random.default_rng(0)
        drawn = rng.integers(np.array(shape)[:, None], size=(len(shape), _BLOCK)).astype(np.int16)
        row = self._differing_row([drawn])
        if row is not None:
            return row

        rows = self._rows(drawn)
        ratios = dict.fromkeys([1.0, closest_ratio(self._first.scores(rows), self._second.scores(rows))])
        for k in range(self._domain.n_classes):
            for rival in self._open_rivals(k, ratios):
                row = self._differing_row(self._candidates(k, rival))
                if row is not None:
                    return row
        return None

    def _rows(self, states: Codes) -> Codes:
        """Whole rows from the states of the functions' variables. Every other variable has its first state."""
        rows = np.zeros((len(self._domain), states.shape[1]), dtype=np.int16)
        rows[self._variables] = states
        return rows

    def _differing_row(self, blocks: Iterable[Codes]) -> Codes | None:
        """The first row of the blocks on which the functions themselves decide differently, if there is one."""
        for states in blocks:
            self._budget.spend(_LOOKUP_NANOSECONDS * states.size * self._domain.n_classes)
            rows = self._rows(states)
            differs = decide_differently(self._first.scores(rows), self._second.scores(rows))
            if differs.any():
                return rows[:, differs.argmax()]
        return None

    def is_bounded(self, ratio: float) -> bool:
        """Whether the second function less ``ratio`` times the first is too small to change any decision."""
        return not any(self._open_rivals(k, [ratio]) for k in range(self._domain.n_classes))

    def _open_rivals(self, k: int, ratios: Iterable[float]) -> list[int]:
        """The classes that no bound stops from winning in the second function, where the first chooses class k."""
        is_open = np.ones(self._domain.n_classes, dtype=bool)
        for ratio in ratios:
            if not is_open.any():
                break
            with contextlib.suppress(TooLargeError):
                is_open &= self._bounds(k, ratio) > self._tie
        rivals: list[int] = np.flatnonzero(is_open).tolist()
        return rivals

    @cached_property
    def _bound_nanoseconds(self) -> float:
        """The counted work of one pass for ``_bounds``. One that would not fit in memory is refused at once."""
        scopes = [*self._first.layout.scopes, *self._second.layout.scopes]
        n_cells = tree_cells(scopes, self._domain)
        fits_in_memory = limits.BYTES_PER_ENTRY * n_cells <= limits.current.memory
        return _TABLE_NANOSECONDS * len(scopes) + (_CELL_NANOSECONDS * n_cells if fits_in_memory else 0.0)

    def _bounds(self, k: int, ratio: float) -> Floats:
        """For each class, a bound on its margin over k in the second function, on the rows where the first chooses k.

        There its margin in the first is at most zero, so it is at most the largest value of the second margin less
        ``ratio`` times the first. That takes one pass, and is exact if the functions are proportional. The bound for
        k itself is positive if the second function may rule k out.
        """
        self._budget.spend(self._bound_nanoseconds)
        # This stands for an infinite margin. Each finite margin is a difference of two scores, so it outweighs them.
        certain = 4 * (ratio * self._first.finite_size + self._second.finite_size) + 1

        def margin_table(table: Table, factor: float, is_excluded: Mask, is_unbounded: Mask) -> Table:
            finite = _finite_part(table)
            margins = factor * (finite - finite[..., k : k + 1]) + np.where(is_unbounded, certain, 0.0)
            return table.holding(np.where(is_excluded, -np.inf, margins))

        tables = []
        for table in self._first.tables:
            is_zero = table.values == -np.inf
            tables.append(margin_table(table, -ratio, is_excluded=is_zero[..., k : k + 1], is_unbounded=is_zero))
        for table in self._second.tables:
            is_zero = table.values == -np.inf
            rival_is_zero = is_zero & (np.arange(is_zero.shape[-1]) != k)
            tables.append(margin_table(table, 1.0, is_excluded=rival_is_zero, is_unbounded=is_zero[..., k : k + 1]))
        maxima = sum_out(merged(tables), self._variables, self._domain, _WAY_OUT, largest=True)
        return np.asarray(sum((table.values for table in maxima), np.zeros(self._domain.n_classes)))

    def _candidates(self, k: int, rival: int) -> Iterator[Codes]:
        """Rows where the first function may choose class k, while in the second ``rival`` beats it.

        If ``rival`` is k itself, they are rows where the second function rules k out. They come from an integer
        programme, and run out only on a proof.
        """
        n_classes = self._domain.n_classes
        terms = self._constraint_terms(k, rival)
        n_unknowns = sum(self._domain.cells(term.scope) for term in terms)
        n_bytes = (_BYTES_PER_UNKNOWN + _BYTES_PER_COEFFICIENT * n_classes) * n_unknowns
        require_memory(n_bytes, "The search for a differing row", _WAY_OUT)

        choice = StateChoice(terms, self._variables, self._domain.sizes, n_classes + 1)
        largest = np.abs(choice.values).max(axis=1, keepdims=True)
        coefficients = choice.values / np.maximum(largest, _TINY)
        for margin in (_CLEAR_MARGIN, -SOLVER_SLACK):  # Clear differences come first, since near-ties may be many.
            lower_bounds = np.full(n_classes + 1, margin)
            lower_bounds[k] = -SOLVER_SLACK
            if rival == k:
                lower_bounds[-1] = 0.5  # This constraint counts zeros, and there must be at least one.
            try:
                for states in choice.solutions(coefficients, lower_bounds, self._budget):
                    yield states.astype(np.int16)[:, None]
            except SolverFailed as failure:
                raise UndecidedError(f"The solver failed: {failure}") from None

    def _constraint_terms(self, k: int, rival: int) -> list[Table]:
        """The integer programme's constraints as tables, whose last axis has one place per class and one more.

        Another class's place holds k's margin over it in the first function. The place of k is negative at a zero
        that the row must avoid. The last holds the rival's margin over k in the second function; or, if the rival is
        k itself, it counts the second function's zeros for k.
        """
        n_constraints = self._domain.n_classes + 1
        certain = 2 * self._first.finite_size + 1  # This stands for an infinite margin: more than any finite one.
        terms = []
        for table in self._first.tables:
            is_zero = table.values == -np.inf
            finite = _finite_part(table)
            constraints = np.zeros((*is_zero.shape[:-1], n_constraints))
            constraints[..., :-1] = finite[..., k : k + 1] - finite + np.where(is_zero, certain, 0.0)
            constraints[..., k] = np.where(is_zero[..., k], -1.0, 0.0)
            terms.append(Table(table.scope, constraints))
        for table in self._second.tables:
            is_zero = table.values == -np.inf
            constraints = np.zeros((*is_zero.shape[:-1], n_constraints))
            if rival == k:
                constraints[..., -1] = is_zero[..., k]
            else:
                finite = _finite_part(table)
                constraints[..., k] = np.where(is_zero[..., k] | is_zero[..., rival], -1.0, 0.0)
                constraints[..., -1] = finite[..., rival] - finite[..., k]
            terms.append(Table(table.scope, constraints))
        return merged(terms)


def closest_ratio(first_scores: Floats, second_scores: Floats) -> float:
    """The multiple of the first scores that is most like the second, by least squares."""
    with np.errstate(invalid="ignore"):
        first_odds = np.diff(first_scores, axis=0).ravel()
        second_odds = np.diff(second_scores, axis=0).ravel()
    both_finite = np.isfinite(first_odds) & np.isfinite(second_odds)
    first_odds = first_odds[both_finite]
    second_odds = second_odds[both_finite]
    if not first_odds.any():
        return 1.0
    return max(float(first_odds @ second_odds / (first_odds @ first_odds)), 0.0)


def decide_differently(first_scores: Floats, second_scores: Floats) -> Mask:
    """For each row, whether the first scores allow some class and the second scores lead to another decision."""
    first_decisions = winners(first_scores)
    return np.asarray((first_decisions != winners(second_scores)) & (first_decisions >= 0))


def _finite_part(table: Table) -> Floats:
    """The table's logarithms, with 0 in place of each that is -inf."""
    return np.where(table.values > -np.inf, table.values, 0.0)
