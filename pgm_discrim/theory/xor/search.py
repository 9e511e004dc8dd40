"""Deciding whether a binary function's decisions contain an XOR among given variables (Definition 6).

A *box* is a choice of two states for each variable of the XOR, and its *corners* are the combinations of those
states. A corner is even if an even number of variables take their first state, and odd otherwise. A *context* is a
state for each other predictor. The box is an XOR in a context if f is positive at the even corners and not positive
at the odd ones. No corner may be a row that rules both classes out.

A zero enters the search as a finite amount that outweighs all the rest, which keeps every sign. Corollary 1 then holds
as it is.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple, TypeAlias

import numpy as np

from pgm_discrim.core.decisions import log_odds
from pgm_discrim.core.factorization import essential
from pgm_discrim.core.function import DiscriminationFunction, function_over
from pgm_discrim.core.lookup import grid
from pgm_discrim.core.table import Table, total
from pgm_discrim.errors import UndecidedError
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, Scope
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.wording import listing, option
from pgm_discrim.theory.number_points import number_families
from pgm_discrim.theory.state_choice import SolverFailed
from pgm_discrim.theory.xor.boxes import BoxProblem
from pgm_discrim.theory.xor.branching import Branching

Box: TypeAlias = tuple[tuple[int, int], ...]
"""For each variable, the state that flips the decision and the state at the positive corner."""

MAX_ENUMERATED = 2**20
"""The most rows, over the variables that affect f, that ``method="auto"`` enumerates: 8 MiB of values."""
_TRIED_CELLS = 2**13
"""About how many values of f are computed in random contexts, before the exact search starts."""
_SCREENED_CELLS = 2**17
"""The most cells in the table that screens boxes. Past that, every box is searched."""
_PAIRED_CELLS = 2**15
"""About how many values are compared in one array operation, while states are paired off."""
_FEW_BOXES = 200
"""Up to this many boxes are quicker to search than to screen."""
_NODES_BY_RESTART = (*(2**k for k in range(11, 20)), 2**22)
"""The nodes that branch and bound may visit for one box at each restart, before integer programming takes over."""

# Counted work: of a few calls of NumPy, of listing a box, of taking up a table, of one variable of one row or table,
# and of comparing one value. Adding a table to a cell counts as a nanosecond.
_CALL_NANOSECONDS = 60_000.0
_BOX_NANOSECONDS = 5_000.0
_PAIR_NANOSECONDS = 20_000.0  # Following up one pair of states that survives.
_TABLE_NANOSECONDS = 20_000.0
_LOOKUP_NANOSECONDS = 0.5
_PAIRING_NANOSECONDS = 10.0
_PASSES_OVER_SUM = 5

_LATTICE_STEP = 2**-10
"""If all of f's entries are multiples of this, such as integers, their sums are exact and need no slack."""
_LATTICE_RANGE = 2**36
"""The entries must also be under this many steps, which leaves 17 of a float's 53 bits for adding them up."""
_SUM_ROUNDING = 1e-12
"""The rounding allowed for in a sum of terms, as a share of the largest size that the sum could have."""
_WAY_OUT = 'Use method="auto"'
"""The advice when a table of f's values would pass the memory limit."""


@dataclass(frozen=True)
class XorAnswer:
    """An XOR's box and a whole row that gives its context, or no box; and the route that decided it."""

    box: Box | None
    row: tuple[int, ...]
    route: str


class XorSearch:
    """Answers XOR questions about one binary function, ``f``.

    ``supports`` lists the largest sets of variables that interact in f. Any XOR lies within one of them.

    The search is on f's tables. If f has curves or densities, or its states stand for only some numbers of an
    ``original`` that has, then finding no XOR proves nothing: only the supports can rule one out.
    """

    def __init__(self, f: DiscriminationFunction, original: DiscriminationFunction | None = None) -> None:
        self.f = f
        self._number_families = number_families((original or f).coded)
        self._domain = f.coded.predictors
        f.coded.scores(np.zeros((len(f.variables), 1), dtype=np.int16))  # Compiling must not spend a question's time.

        # Each table of zeros has 1 where a class is ruled out, and 0 elsewhere.
        self._zeros = [table.holding((table.values == -np.inf) * 1.0) for table in f.coded.tables if table.has_zeros]
        self._finite_f = _with_finite_zeros(f) if self._zeros else f

        # These terms hold the log-odds alone, on a last axis of length 1.
        essential_tables = essential(self._finite_f).coded.tables
        self._tables = [table.holding(table.values[..., 1:] - table.values[..., :1]) for table in essential_tables]
        self._table_supports = [table.scope for table in self._tables if table.scope]
        self.supports = [*self._table_supports, *self._number_families.values()]
        self._active_variables = sorted({i for table in (*self._tables, *self._zeros) for i in table.scope})

        self._row_nanoseconds = _LOOKUP_NANOSECONDS * (len(f.variables) + sum(map(len, f.coded.layout.scopes)))

        # The slack is how far the essential terms may be from f, through rounding and interactions under the tolerance.
        # The least margin is the smallest positive value that f can take, where that is known.
        if _is_on_lattice(self._finite_f):
            self._slack = 0.0
            self._least_margin = _LATTICE_STEP
        else:
            largest_sum = sum(float(np.abs(table.values).max()) for table in self._tables)
            self._slack = _SUM_ROUNDING * largest_sum + self._finite_f.coded.tolerance(None)
            self._least_margin = 0.0

    @cached_property
    def _branching(self) -> Branching:
        return Branching(self._tables, self._zeros, self._domain.sizes, self._least_margin, self._slack)

    def allows(self, scope: Scope) -> bool:
        """Whether the variables share a term, as those of an XOR must."""
        return any(set(scope) <= set(support) for support in self.supports)

    def decide(self, scope: Scope, method: str, budget: Budget) -> XorAnswer:
        """The answer for some variables, or UndecidedError if the budget, the solver or raw numbers leave it open."""
        answer = self._decide_on_tables(scope, method, budget)
        if answer.box is None and self._number_families and self.allows(scope):
            names = self._domain.names(scope)
            raise UndecidedError(
                f"No XOR among {listing(names)} was found at the values of "
                f"{listing(self._domain.names(self._number_families))} that were tried, but other numbers may give "
                "one. More time will not help. For a proof on chosen numbers, make them the states of a function with "
                "from_callable.",
                {"variables": names, "allowed_by_graph": True, "raw_numbers": True},
            )
        return answer

    def _decide_on_tables(self, scope: Scope, method: str, budget: Budget) -> XorAnswer:
        if not any(set(scope) <= set(support) for support in self._table_supports):
            return XorAnswer(None, (), "graph")
        try:
            return self._decide_by(method, scope, budget)
        except TimeoutError:
            names = self._domain.names(scope)
            raise UndecidedError(
                f"No XOR among {listing(names)} was found or ruled out within the time limit. They do interact, "
                f"so the graph allows one. Allow more time with {option('time_limit')}.",
                {"variables": names, "allowed_by_graph": True},
            ) from None
        except SolverFailed as failure:
            names = self._domain.names(scope)
            raise UndecidedError(
                f"No XOR among {listing(names)} was found or ruled out, because the solver failed: {failure} More "
                f"time will not help. If the rows fit in memory, use {option('method', 'enumerate')}.",
                {"variables": names, "allowed_by_graph": True, "solver_failure": str(failure)},
            ) from None

    def boxes_at(self, scope: Scope, rows: Codes, budget: Budget) -> Iterator[tuple[Box, list[int]]]:
        """Each box that is an XOR in the context of some of these complete rows, with those rows' numbers."""
        shape = self._domain.shape(scope)
        cells = grid(shape)
        n_rows = rows.shape[1]
        budget.spend(_CALL_NANOSECONDS + cells.shape[1] * n_rows * self._row_nanoseconds)
        varied_rows = np.tile(rows, cells.shape[1])  # Each row, with the scope at each of its cells.
        varied_rows[list(scope)] = cells.repeat(n_rows, axis=1)
        values = log_odds(self.f.coded.scores(varied_rows).T).reshape(*shape, n_rows)
        return _possible_boxes(values, 0.0, 0.0, budget)

    def verified(self, scope: Scope, box: Box, row: Codes, route: str) -> XorAnswer | None:
        """The answer with this box, if f itself makes it an XOR in the context of ``row``; and otherwise None."""
        sides = grid([2] * len(scope))
        corners = np.repeat(row[:, None], sides.shape[1], axis=1)
        corners[list(scope)] = np.take_along_axis(np.array(box), sides, axis=1)
        negative, positive = self.f.coded.scores(corners)

        is_even = (1 - sides).sum(axis=0) % 2 == 0
        has_right_sign = (positive > negative) == is_even
        is_possible = np.maximum(positive, negative) > -np.inf
        if not (has_right_sign & is_possible).all():
            return None
        return XorAnswer(box, tuple(row.tolist()), route)

    def _decide_by(self, method: str, scope: Scope, budget: Budget) -> XorAnswer:
        """The answer by the user's ``method``. It may raise TimeoutError or SolverFailed."""
        budget.spend(_CALL_NANOSECONDS)
        is_auto = method == "auto"
        if method == "enumerate" or (is_auto and self._domain.cells(self._active_variables) <= MAX_ENUMERATED):
            return self._enumerate(scope, budget)
        if is_auto:
            return self._try_contexts(scope, budget) or self._by_bounds(scope, budget)
        return self._by_milp(scope, list(self._all_boxes(scope, budget)), budget)

    def _tabulated(self, tables: Sequence[Table], scope: Scope, context: Scope) -> Floats:
        """The sum of the tables, with an axis per variable of ``scope`` and a last axis over all contexts."""
        values = total(tables, (*scope, *context), self._domain, 1, _WAY_OUT)
        return values.reshape(*self._domain.shape(scope), -1)

    def _tabulating_nanoseconds(self, tables: Sequence[Table], scope: Scope) -> float:
        """The counted work of adding some tables up over a scope, and of one more pass over the sum."""
        return len(tables) * _TABLE_NANOSECONDS + (len(tables) + _PASSES_OVER_SUM) * self._domain.cells(scope)

    def _row(self, context: Scope, cell: int) -> Codes:
        """A whole row with the ``context`` variables at their cell of that number, and the others at code 0."""
        row = np.zeros(len(self._domain), dtype=np.int16)
        row[list(context)] = grid(self._domain.shape(context), cell, cell + 1)[:, 0]
        return row

    def _enumerate(self, scope: Scope, budget: Budget) -> XorAnswer:
        """Decide by tabulating f in every context."""
        context = tuple(i for i in self._active_variables if i not in scope)
        budget.spend(self._tabulating_nanoseconds([*self._tables, *self._zeros], (*scope, *context)))
        values = self._tabulated(self._tables, scope, context)
        if self._zeros:
            ruled_out = total(self._zeros, (*scope, *context), self._domain, 2, _WAY_OUT)
            is_impossible = ruled_out.all(axis=-1).reshape(values.shape)
            values[is_impossible] = np.nan

        for box, cells in _possible_boxes(values, -self._slack, self._slack, budget):
            for cell in cells:
                budget.spend(_CALL_NANOSECONDS)
                answer = self.verified(scope, box, self._row(context, cell), "enumeration")
                if answer is not None:
                    return answer
        return XorAnswer(None, (), "enumeration")

    def _try_contexts(self, scope: Scope, budget: Budget) -> XorAnswer | None:
        """Look for an XOR in a sample of random contexts. This is quick, but None proves nothing."""
        n_rows = max(1, _TRIED_CELLS // self._domain.cells(scope))
        rows = np.zeros((len(self._domain), n_rows), dtype=np.int16)
        sizes = np.array(self._domain.shape(self._active_variables))[:, None]
        rows[self._active_variables] = np.random.default_rng(0).integers(sizes, size=(len(sizes), n_rows))

        for box, row_numbers in self.boxes_at(scope, rows, budget):
            answer = self.verified(scope, box, rows[:, row_numbers[0]], "sampling")
            if answer is not None:
                return answer
        return None

    def _by_bounds(self, scope: Scope, budget: Budget) -> XorAnswer:
        """Decide by screening the boxes, and then by branch and bound with restarts that may visit ever more nodes.

        Only the boxes that are still open after that go to the integer programme.
        """
        n_boxes = 2 * math.prod(math.comb(size, 2) for size in self._domain.shape(scope))
        are_few = n_boxes <= _FEW_BOXES
        open_boxes = list(self._all_boxes(scope, budget) if are_few else self._screened_boxes(scope, budget))

        for restart, most_nodes in enumerate(_NODES_BY_RESTART):
            if restart == 1 and are_few and open_boxes:  # Screening sees exact ties, which the loosened bounds cannot.
                open_boxes = list(self._screened_boxes(scope, budget))
            if not open_boxes:
                break

            boxes = open_boxes
            open_boxes = []
            box_array = np.array(boxes, dtype=np.intp)
            for number, row in self._branching.candidates(scope, box_array, most_nodes, budget, restart):
                if row is None:
                    open_boxes.append(boxes[number])
                    continue
                answer = self.verified(scope, boxes[number], row, "bounds")
                if answer is not None:
                    return answer
        return self._by_milp(scope, open_boxes, budget)

    def _by_milp(self, scope: Scope, boxes: list[Box], budget: Budget) -> XorAnswer:
        """Decide by searching each box's contexts with integer programming. All other boxes are ruled out already."""
        failures = []
        for box in boxes:
            budget.spend(_TABLE_NANOSECONDS * len(self._tables) * 2 ** len(scope))
            problem = BoxProblem(
                self._tables, self._zeros, self._domain.sizes, scope, box, self._least_margin, self._slack
            )
            try:
                for row in problem.by_milp(budget):
                    answer = self.verified(scope, box, row, "milp")
                    if answer is not None:
                        return answer
            except SolverFailed as failure:  # Another box may still hold an XOR, but none can now be ruled out.
                failures.append(failure)

        if failures:
            raise failures[0]
        return XorAnswer(None, (), "milp" if boxes else "bounds")

    def _all_boxes(self, scope: Scope, budget: Budget) -> Iterator[Box]:
        """Each choice of two states for each variable, with each of the two ways to place the positive corners."""
        pairs_by_variable = [combinations(range(size), 2) for size in self._domain.shape(scope)]
        for first_pair, *other_pairs in product(*pairs_by_variable):
            budget.spend(_BOX_NANOSECONDS)
            yield (first_pair, *other_pairs)
            yield (first_pair[::-1], *other_pairs)

    def _screened_boxes(self, scope: Scope, budget: Budget) -> Iterator[Box]:
        """The boxes that pass screening, or all of them if the screening table would be too large.

        Screening tabulates the terms that hold a variable of the XOR. The other terms add the same amount to every
        corner, so a box is dropped if no amount within their range makes it an XOR.
        """
        near_terms = [table for table in self._tables if not set(scope).isdisjoint(table.scope)]
        context = tuple(sorted({i for table in near_terms for i in table.scope} - set(scope)))
        if self._domain.cells((*scope, *context)) > _SCREENED_CELLS:
            yield from self._all_boxes(scope, budget)
            return

        far_values = [table.values for table in self._tables if table not in near_terms]
        lowest_shift = sum(values.min() for values in far_values) - self._slack
        highest_shift = sum(values.max() for values in far_values) + self._slack
        budget.spend(self._tabulating_nanoseconds(near_terms, (*scope, *context)))
        near_values = self._tabulated(near_terms, scope, context)
        for box, _ in _possible_boxes(near_values, lowest_shift, highest_shift, budget):
            yield box


def _with_finite_zeros(f: DiscriminationFunction) -> DiscriminationFunction:
    """The function with each -inf raised to a negative power of two that still outweighs all the finite terms."""
    certain = 2.0 ** np.ceil(np.log2(4 * f.coded.finite_size + 1))
    floored = (table.holding(np.maximum(table.values, -certain)) for table in f.coded.tables)
    return function_over(f.coded.domain, floored, f.coded.precision)


def _is_on_lattice(f: DiscriminationFunction) -> bool:
    """Whether sums of f's entries are exact in floating point, so that a tie can be told from a small margin."""
    steps = f.coded.flat / _LATTICE_STEP
    return bool((steps == np.round(steps)).all() and np.abs(steps).max(initial=0.0) < _LATTICE_RANGE)


class _Extremes(NamedTuple):
    """The least and the greatest value of f at the even corners and at the odd corners of a partly chosen box.

    Each array has an axis for each variable whose states are yet to be chosen, and a last axis over contexts.
    """

    least_even: Floats
    most_even: Floats
    least_odd: Floats
    most_odd: Floats

    def paired(self, flipping: Ints, keeping: Ints) -> _Extremes:
        """The extremes with each of these pairs of states for the next variable. The first axis is over the pairs.

        A corner changes its parity at the ``flipping`` state, and not at the ``keeping`` one.
        """
        return _Extremes(
            np.minimum(self.least_even[keeping], self.least_odd[flipping]),
            np.maximum(self.most_even[keeping], self.most_odd[flipping]),
            np.minimum(self.least_odd[keeping], self.least_even[flipping]),
            np.maximum(self.most_odd[keeping], self.most_even[flipping]),
        )


def _possible_boxes(
    values: Floats, lowest_shift: float, highest_shift: float, budget: Budget
) -> Iterator[tuple[Box, list[int]]]:
    """Each box that may be an XOR, with the indices of the contexts in which it may.

    ``values`` has an axis per variable of the XOR and a last axis over contexts. A box is kept if adding some amount
    from ``lowest_shift`` to ``highest_shift`` to all its corners makes it an XOR. Two states are chosen for one
    variable at a time. Every face of an XOR is an XOR too, so contexts that fail are dropped early.
    """

    def separable(least: Floats, most: Floats) -> Mask:
        """Whether some shift makes ``least``, the lowest positive corner, positive and leaves ``most`` not so."""
        return np.asarray((least > most) & (least + highest_shift > 0) & (most + lowest_shift <= 0))

    def completions(box: Box, extremes: _Extremes, contexts: Ints) -> Iterator[tuple[Box, list[int]]]:
        """Extend a partly chosen ``box`` by each pair of the next variable's states, and so on to the last variable."""
        first_states, second_states = np.triu_indices(len(extremes.least_even), 1)
        pairs_at_once = max(1, _PAIRED_CELLS // extremes.least_even[0].size)
        for start in range(0, len(first_states), pairs_at_once):
            flipping = first_states[start : start + pairs_at_once]
            budget.spend(_CALL_NANOSECONDS + _PAIRING_NANOSECONDS * len(flipping) * extremes.least_even[0].size)
            keeping = second_states[start : start + pairs_at_once]
            paired = extremes.paired(flipping, keeping)
            even_positive = separable(paired.least_even, paired.most_odd)
            odd_positive = separable(paired.least_odd, paired.most_even)

            # ``alive`` is shaped (pairs, contexts).
            is_last_variable = even_positive.ndim == 2
            if is_last_variable:
                alive = even_positive | odd_positive
            else:  # The next variable must be able to reverse the face.
                reversible = even_positive.any(axis=1) & odd_positive.any(axis=1)
                alive = np.asarray(reversible.reshape(len(flipping), -1, len(contexts)).any(axis=1))

            for p in np.flatnonzero(alive.any(axis=1)).tolist():
                budget.count(_PAIR_NANOSECONDS)
                pair = int(flipping[p]), int(keeping[p])
                if not is_last_variable:
                    surviving = _Extremes(*[extreme[p][..., alive[p]] for extreme in paired])
                    yield from completions((*box, pair), surviving, contexts[alive[p]])
                    continue
                for states, hits in ((pair, even_positive[p]), (pair[::-1], odd_positive[p])):
                    if hits.any():
                        yield (*box, states), contexts[hits].tolist()

    by_cell = values.reshape(-1, values.shape[-1])
    contexts = np.flatnonzero(separable(np.fmax.reduce(by_cell), np.fmin.reduce(by_cell)))
    if not len(contexts):
        return iter(())

    # A box of no variables has one even corner, and no odd one.
    values = values[..., contexts]
    extremes = _Extremes(values, values, np.broadcast_to(np.inf, values.shape), np.broadcast_to(-np.inf, values.shape))
    return completions((), extremes, contexts)
