"""The integer programme that looks for a context in which one box is an XOR."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgm_discrim.core.arrays import Codes, Scope
from pgm_discrim.core.limits import require_memory
from pgm_discrim.core.lookup import Layout, cell_positions, grid
from pgm_discrim.core.programs import solve_milp
from pgm_discrim.core.table import Table

_SOLVER_SLACK = 1e-6  # Above HiGHS's feasibility tolerance, on values scaled to at most 1.
_INFEASIBLE = 2


class ContextProgram:
    """One binary variable per state of each context variable, and one weight per cell of each term.

    A term's weights must sum to its variables' binaries, so they pick the context's cell. f at each corner
    is then linear in them. The constraints are loosened by the solver's tolerance, so that infeasibility is a
    proof; a context that passes only through that slack fails the caller's check, and is cut off.
    ``least_lead`` is the smallest positive value that f can take, where that is known.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        sizes: Sequence[int],
        scope: Scope,
        box: Sequence[tuple[int, int]],
        least_lead: float,
        slack: float,
    ) -> None:
        from scipy import sparse

        self._n_variables = len(sizes)
        rests = [tuple(i for i in table.scope if i not in scope) for table in tables]
        self._context = sorted({i for rest in rests for i in rest})
        self._layout = layout = Layout([*((i,) for i in self._context), *rests], sizes)
        self._n_binaries = int(layout.offsets[len(self._context)])
        require_memory(200 * layout.size * 2 ** len(scope), "The XOR's integer programme", "Ask about fewer variables")
        sides = grid([2] * len(scope)).T
        corners = np.zeros((len(sides), layout.size))
        for corner, side in zip(corners, sides, strict=True):
            fixed = {i: pair[s] for i, pair, s in zip(scope, box, side, strict=True)}
            corner[self._n_binaries :] = np.concatenate([table.at(fixed).values.ravel() for table in tables])
        scale = max(float(np.abs(corners).max()), 1e-300)
        room = _SOLVER_SLACK + slack / scale
        even = (1 - sides).sum(axis=1) % 2 == 0
        lower, upper = np.where(even, least_lead / scale - room, -np.inf), np.where(even, np.inf, room)
        one_each = sparse.block_diag([np.ones((1, count)) for count in np.diff(layout.offsets)])
        self._constraints: list[tuple[Any, Any, Any]] = [(corners / scale, lower, upper), (one_each, 1, 1)]
        if self._context:
            self._constraints.append((self._agreement(sizes), 0, 0))

    def _agreement(self, sizes: Sequence[int]) -> Any:
        """For each term, variable and state: the term's weights with that state, less the state's binary."""
        from scipy import sparse

        layout = self._layout
        first = dict(zip(self._context, layout.offsets, strict=False))
        rows, columns, values, count = [], [], [], 0
        for rest, shape, offset in list(zip(layout.scopes, layout.shapes, layout.offsets, strict=False))[len(first) :]:
            for i in rest:
                states, own = cell_positions((i,), (sizes[i],), rest, shape), np.arange(sizes[i])
                rows += [count + states, count + own]
                columns += [offset + np.arange(len(states)), first[i] + own]
                values += [np.ones(len(states)), -np.ones(sizes[i])]
                count += sizes[i]
        index = (np.concatenate(rows), np.concatenate(columns))
        return sparse.csr_array((np.concatenate(values), index), shape=(count, layout.size))

    def next_context(self, deadline: float) -> Codes | None:
        """A whole row whose context may serve, other than those given before; None once there is none."""
        left = deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        size = self._layout.size
        result = solve_milp(
            np.zeros(size), self._constraints, integral=np.arange(size) < self._n_binaries, bounds=(0, 1), time_limit=left
        )
        if result.status == _INFEASIBLE:
            return None
        if result.x is None:
            raise TimeoutError
        row, cut = np.zeros(self._n_variables, dtype=np.int16), np.zeros((1, size))
        for i, place in zip(self._context, self._layout.slices(), strict=False):
            row[i] = result.x[place].argmax()
            cut[0, place.start + int(row[i])] = 1
        self._constraints.append((cut, -np.inf, len(self._context) - 1))
        return row
