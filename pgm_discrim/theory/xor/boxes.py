"""Finding the contexts in which one box is an XOR, by integer programming.

``search.py`` defines boxes, corners and contexts. The programme yields candidate rows, which the caller checks against
f. The constraints are loosened by the rounding that they may suffer, so running out of candidates proves that there is
no such context.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pgm_discrim.core.lookup import grid
from pgm_discrim.core.table import Table, merged
from pgm_discrim.support.arrays import Codes, Scope
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.limits import require_memory
from pgm_discrim.theory.state_choice import LEAST_SCALE, SOLVER_SLACK, StateChoice

_BYTES_PER_BOUND = 64
"""What the memory check allows for each bound on each cell: eight floats, for working copies."""


class BoxProblem:
    """The search for a context in which ``box``, over the variables of ``scope``, is an XOR.

    ``tables`` sum to f. Each is turned into a term over the context variables alone, with a last axis over the
    box's corners, and is negated at the odd corners. A context is then a solution if the terms' sum is large enough
    at every corner. ``zeros`` mark where each class is ruled out, which the class that a corner needs must not be.

    ``least_margin`` is the smallest positive value that f can take, where that is known, and otherwise 0. ``slack``
    is how far rounding may have moved the tables' sum from f.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        zeros: Sequence[Table],
        sizes: Sequence[int],
        scope: Scope,
        box: Sequence[tuple[int, int]],
        least_margin: float,
        slack: float,
    ) -> None:
        corner_sides = grid([2] * len(scope)).T  # Shaped (corners, variables): 0 for a pair's first state, else 1.
        n_cells = sum(table.values.size for table in (*tables, *zeros))
        n_bytes = _BYTES_PER_BOUND * n_cells * len(corner_sides)
        require_memory(n_bytes, "The search for this XOR", "Ask about fewer variables")

        is_even = (1 - corner_sides).sum(axis=1) % 2 == 0
        corners = [{i: pair[side] for i, pair, side in zip(scope, box, sides, strict=True)} for sides in corner_sides]

        signs = 2.0 * is_even - 1
        terms = []
        for table in tables:
            by_corner = np.concatenate([table.at(corner).values for corner in corners], -1)
            terms.append(table.at(corners[0]).holding(by_corner * signs))

        # An even corner needs the positive class, and an odd one the negative. No other terms can outweigh the penalty.
        penalty = -2 * sum(float(np.abs(table.values).max()) for table in tables) - 1
        for table in zeros:
            ruled_out = [table.at(corner).values[..., int(even)] for corner, even in zip(corners, is_even, strict=True)]
            terms.append(table.at(corners[0]).holding(penalty * np.stack(ruled_out, axis=-1)))

        self._terms = merged(terms)
        self._needed_margins = least_margin * is_even - slack
        self._sizes = sizes
        self._context = sorted({i for term in self._terms for i in term.scope})

    def by_milp(self, budget: Budget) -> Iterator[Codes]:
        """Candidate rows by integer programming. They run out only on a proof; a failure raises SolverFailed."""
        choice = StateChoice(self._terms, self._context, self._sizes, len(self._needed_margins))
        scale = max(float(np.abs(choice.values).max()), float(np.abs(self._needed_margins).max()), LEAST_SCALE)
        least = self._needed_margins / scale - SOLVER_SLACK
        for states in choice.solutions(choice.values / scale, least, budget):
            yield self._row(states)

    def _row(self, states: Any) -> Codes:
        """A whole row with the context variables at these states, and the others at code 0."""
        row = np.zeros(len(self._sizes), dtype=np.int16)
        row[self._context] = states
        return row
