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
from typing import TypeAlias

import numpy as np

from pgm_discrim.core.decisions import log_odds
from pgm_discrim.core.factorization import essential
from pgm_discrim.core.function import DiscriminationFunction, function_over
from pgm_discrim.core.lookup import grid
from pgm_discrim.core.table import Table, total
from pgm_discrim.errors import UndecidedError
from pgm_discrim.support import clock
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, Scope
from pgm_discrim.support.clock import check_deadline
from pgm_discrim.support.wording import listing, option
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
"""So few boxes are quicker to search than to screen."""

_NODES = (*(2**k for k in range(11, 20)), 2**22)
"""The nodes that branch and bound may visit for one box at each restart, before integer programming takes over."""

_LATTICE_STEP = 2**-10
"""If all of f's entries are multiples of this, such as integers, their sums are exact and need no slack."""
_LATTICE_RANGE = 2**36
"""The entries must also be under this many steps, which leaves 17 of a float's 53 bits for adding them up."""
_SUM_ROUNDING = 1e-12
"""The rounding allowed for in a sum of terms, as a share of the largest size that the sum could have."""
_WAY_OUT = 'Use method="auto"'


@dataclass(frozen=True)
class XorAnswer:
    """An XOR's box and a whole row that gives its context, or no box; and the route that decided it."""

    box: Box | None
    row: tuple[int, ...]
    route: str


class XorSearch:
    """Answers XOR questions about one binary function, ``f``.

    ``supports`` lists the largest sets of variables that interact in f. Any XOR lies within one of them.
    """

    def __init__(self, f: DiscriminationFunction) -> None:
        self.f, self._domain = f, f.coded.predictors
        f.coded.scores(np.zeros((len(f.variables), 1), dtype=np.int16))  # Compiling must not spend a question's time.
        self._zeros = [t.holding((t.values == -np.inf) * 1.0) for t in f.coded.tables if t.values.min() == -np.inf]
        certain = 2.0 ** np.ceil(np.log2(4 * f.coded.finite_size + 1))
        floored = (table.holding(np.maximum(table.values, -certain)) for table in f.coded.tables)
        self._finite = function_over(f.coded.domain, floored, f.coded.precision) if self._zeros else f
        self._tables = [t.holding(t.values[..., 1:] - t.values[..., :1]) for t in essential(self._finite).coded.tables]
        self.supports = [table.scope for table in self._tables if table.scope]
        self._active = sorted({i for table in (*self._tables, *self._zeros) for i in table.scope})
        largest = sum(float(np.abs(table.values).max()) for table in self._tables)
        # How far the essential terms may be from f, through rounding and interactions under the tolerance.
        self._slack = 0.0 if self._on_lattice else _SUM_ROUNDING * largest + self._finite.coded.tolerance(None)

    @cached_property
    def _on_lattice(self) -> bool:
        """Whether sums of f's entries are exact in floating point, so that a tie can be told from a small margin."""
        flat = self._finite.coded.flat / _LATTICE_STEP
        return bool((flat == np.round(flat)).all() and np.abs(flat).max(initial=0.0) < _LATTICE_RANGE)

    @cached_property
    def _branching(self) -> Branching:
        return Branching(self._tables, self._zeros, self._domain.sizes, _LATTICE_STEP * self._on_lattice, self._slack)

    def decide(self, scope: Scope, method: str, seconds: float) -> XorAnswer:
        """The answer for one set of variables, or UndecidedError when the time runs out or the solver fails."""
        if not self.allows(scope):
            return XorAnswer(None, (), "graph")
        deadline = clock.now() + seconds
        try:
            check_deadline(deadline)
            if method == "enumerate" or (method == "auto" and self._domain.cells(self._active) <= MAX_ENUMERATED):
                return self._enumerate(scope, deadline)
            tried = self._try_contexts(scope, deadline) if method == "auto" else None
            return tried or self._box_by_box(scope, method == "auto", deadline)
        except TimeoutError:
            names = self._domain.names(scope)
            raise UndecidedError(
                f"No XOR among {listing(names)} was found or ruled out in {seconds:g} seconds. They do interact, "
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

    def _dense(self, tables: Sequence[Table], scope: Scope, context: Scope) -> Floats:
        """The sum of the tables, with an axis per variable of ``scope`` and a last axis over all contexts."""
        values = total(tables, (*scope, *context), self._domain, 1, _WAY_OUT)
        return values.reshape(*self._domain.shape(scope), -1)

    def _row(self, context: Scope, cell: int) -> Codes:
        """A whole row with the ``context`` variables at their cell of that number, and the others at code 0."""
        row = np.zeros(len(self._domain), dtype=np.int16)
        row[list(context)] = grid(self._domain.shape(context), cell, cell + 1)[:, 0]
        return row

    def _enumerate(self, scope: Scope, deadline: float) -> XorAnswer:
        """Decide by tabulating f in every context."""
        context = tuple(i for i in self._active if i not in scope)
        values = self._dense(self._tables, scope, context)
        if self._zeros:
            zeros = total(self._zeros, (*scope, *context), self._domain, 2, _WAY_OUT)
            values[zeros.all(axis=-1).reshape(values.shape)] = np.nan
        for box, cells in _boxes(values, -self._slack, self._slack, deadline):
            for cell in cells:
                check_deadline(deadline)
                if answer := self.verified(scope, box, self._row(context, cell), "enumeration"):
                    return answer
        return XorAnswer(None, (), "enumeration")

    def _try_contexts(self, scope: Scope, deadline: float) -> XorAnswer | None:
        """Look for an XOR in a sample of random contexts. This is quick, but None proves nothing."""
        n = max(1, _TRIED_CELLS // self._domain.cells(scope))
        rows = np.zeros((len(self._domain), n), dtype=np.int16)
        sizes = np.array(self._domain.shape(self._active))[:, None]
        rows[self._active] = np.random.default_rng(0).integers(sizes, size=(len(sizes), n))
        for box, found in self.boxes_at(scope, rows, deadline):
            if answer := self.verified(scope, box, rows[:, found[0]], "sampling"):
                return answer
        return None

    def boxes_at(self, scope: Scope, rows: Codes, deadline: float) -> Iterator[tuple[Box, list[int]]]:
        """Each box that is an XOR in the context of some of these complete rows, with those rows' numbers."""
        cells, n = grid(self._domain.shape(scope)), rows.shape[1]
        corners = np.tile(rows, cells.shape[1])
        corners[list(scope)] = cells.repeat(n, axis=1)
        return _boxes(
            log_odds(self.f.coded.scores(corners).T).reshape(*self._domain.shape(scope), n), 0.0, 0.0, deadline
        )

    def allows(self, scope: Scope) -> bool:
        """Whether the variables share a term, as those of an XOR must."""
        return any(set(scope) <= set(support) for support in self.supports)

    def _box_by_box(self, scope: Scope, shortcuts: bool, deadline: float) -> XorAnswer:
        """Decide by searching each box's contexts with integer programming.

        With ``shortcuts``, boxes are screened and tried by branch and bound first, and only those left open go to
        the integer programme.
        """

        def problem(box: Box) -> BoxProblem:
            return BoxProblem(
                self._tables, self._zeros, self._domain.sizes, scope, box, _LATTICE_STEP * self._on_lattice, self._slack
            )

        def first(box: Box, rows: Iterator[Codes], route: str) -> XorAnswer | None:
            return next(filter(None, (self.verified(scope, box, row, route) for row in rows)), None)

        few = 2 * math.prod(math.comb(size, 2) for size in self._domain.shape(scope)) <= _FEW_BOXES
        hard = list(self._candidates(scope, shortcuts and not few, deadline))
        for restart, nodes in enumerate(_NODES if shortcuts else ()):
            if restart == 1 and few and hard:  # Screening sees exact ties, which the loosened bounds cannot.
                hard = list(self._candidates(scope, True, deadline))
            boxes, hard = hard, []
            found = self._branching.candidates(scope, np.array(boxes, dtype=np.intp), nodes, deadline, restart)
            for number, row in found if boxes else ():
                if row is None:
                    hard.append(boxes[number])
                elif answer := self.verified(scope, boxes[number], row, "bounds"):
                    return answer
        failures = []
        for box in hard:
            check_deadline(deadline)
            try:
                if answer := first(box, problem(box).by_milp(deadline), "milp"):
                    return answer
            except SolverFailed as failure:  # Another box may still hold an XOR, but none can now be ruled out.
                failures.append(failure)
        if failures:
            raise failures[0]
        return XorAnswer(None, (), "milp" if hard else "bounds")

    def _candidates(self, scope: Scope, screen: bool, deadline: float) -> Iterator[Box]:
        """The boxes worth searching: all of them, unless ``screen`` is set and the screening table is small.

        Screening tabulates the terms that hold a variable of the XOR. The other terms add the same amount to every
        corner, so a box is dropped if no amount within their range makes it an XOR.
        """
        near = [table for table in self._tables if not set(scope).isdisjoint(table.scope)]
        context = tuple(sorted({i for table in near for i in table.scope} - set(scope)))
        if screen and self._domain.cells((*scope, *context)) <= _SCREENED_CELLS:
            far = [table.values for table in self._tables if table not in near]
            low, high = sum(v.min() for v in far) - self._slack, sum(v.max() for v in far) + self._slack
            yield from (box for box, _ in _boxes(self._dense(near, scope, context), low, high, deadline))
            return
        for first, *others in product(*(combinations(range(size), 2) for size in self._domain.shape(scope))):
            check_deadline(deadline)
            yield from ((first, *others), (first[::-1], *others))

    def verified(self, scope: Scope, box: Box, row: Codes, route: str) -> XorAnswer | None:
        """The answer, if f itself makes the box an XOR in this context."""
        sides = grid([2] * len(scope))
        corners = np.repeat(row[:, None], sides.shape[1], axis=1)
        corners[list(scope)] = np.take_along_axis(np.array(box), sides, axis=1)
        negative, positive = self.f.coded.scores(corners)
        even = (1 - sides).sum(axis=0) % 2 == 0
        return (
            XorAnswer(box, tuple(row.tolist()), route)
            if (((positive > negative) == even) & (np.maximum(positive, negative) > -np.inf)).all()
            else None
        )


def _boxes(values: Floats, low: float, high: float, deadline: float) -> Iterator[tuple[Box, list[int]]]:
    """Each box that may be an XOR, with the indices of the contexts in which it may.

    ``values`` has an axis per variable of the XOR and a last axis over contexts. A box is kept if adding some
    amount from ``low`` to ``high`` to all its corners makes it an XOR. Two states are chosen for one variable at a
    time. Every face of an XOR is an XOR too, so contexts that fail are dropped early.
    """

    def possible(least: Floats, most: Floats) -> Mask:
        """Whether some shift makes ``least``, the lowest positive corner, positive and leaves ``most`` not so."""
        return np.asarray((least > most) & (least + high > 0) & (most + low <= 0))

    def pair_off(bounds: Sequence[Floats], contexts: Ints, box: Box) -> Iterator[tuple[Box, list[int]]]:
        """Extend ``box`` by each pair of the next variable's states. ``bounds`` are its corners' extremes so far."""
        least_even, most_even, least_odd, most_odd = bounds
        pairs, step = np.triu_indices(len(least_even), 1), max(1, _PAIRED_CELLS // least_even[0].size)
        for start in range(0, len(pairs[0]), step):
            check_deadline(deadline)
            flip, keep = (own[start : start + step] for own in pairs)
            new = (
                np.minimum(least_even[keep], least_odd[flip]),
                np.maximum(most_even[keep], most_odd[flip]),
                np.minimum(least_odd[keep], least_even[flip]),
                np.maximum(most_odd[keep], most_even[flip]),
            )
            as_is, swapped = possible(new[0], new[3]), possible(new[2], new[1])
            if is_last := as_is.ndim == 2:
                alive = as_is | swapped
            else:  # The next variable must be able to reverse the face.
                reversible = as_is.any(axis=1) & swapped.any(axis=1)
                alive = np.asarray(reversible.reshape(len(flip), -1, len(contexts)).any(axis=1))
            for p in np.flatnonzero(alive.any(axis=1)).tolist():
                pair = int(flip[p]), int(keep[p])
                if not is_last:
                    yield from pair_off([part[p][..., alive[p]] for part in new], contexts[alive[p]], (*box, pair))
                    continue
                for states, hits in ((pair, as_is[p]), (pair[::-1], swapped[p])):
                    if hits.any():
                        yield (*box, states), contexts[hits].tolist()

    flat = values.reshape(-1, values.shape[-1])
    contexts = np.flatnonzero(possible(np.fmax.reduce(flat), np.fmin.reduce(flat)))
    values = values[..., contexts]
    nothing = np.broadcast_to(np.inf, values.shape), np.broadcast_to(-np.inf, values.shape)
    return pair_off((values, values, *nothing), contexts, ()) if len(contexts) else iter(())
