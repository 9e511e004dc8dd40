"""Choosing a state for each variable, as the unknowns of an integer programme in which sums of terms are linear."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pgm_discrim.core.lookup import Layout, cell_positions
from pgm_discrim.core.table import Table
from pgm_discrim.support import clock
from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.linear_programs import solve_milp

SOLVER_SLACK = 1e-6
"""How far to loosen a constraint on values scaled to at most 1: above HiGHS's feasibility tolerance."""


class SolverFailed(Exception):
    """HiGHS rejected an integer programme or broke down on it. The argument is its message."""


class StateChoice:
    """One binary unknown per state of each variable, and one weight per cell of each term.

    A term's weights must sum to its variables' binaries, so they pick the cell of the chosen states.

    Attributes
    ----------
    values
        Shaped (depth, unknowns): its product with the unknowns is the terms' sum at the chosen states.
    """

    def __init__(self, terms: Sequence[Table], variables: Sequence[int], sizes: Sequence[int], depth: int) -> None:
        from scipy import sparse

        self._variables, self._sizes = variables, sizes
        singles = [Table((i,), np.zeros((sizes[i], 1))) for i in variables]
        self._layout = layout = Layout((table.scope for table in (*singles, *terms)), sizes)
        self.values = layout.pack([*singles, *terms], depth)
        self._binary = np.arange(layout.size) < layout.offsets[len(singles)]
        self._constraints: list[tuple[Any, Any, Any]] = [
            (sparse.block_diag([np.ones((1, count)) for count in np.diff(layout.offsets)]), 1, 1),
            *([(self._agreement(layout), 0, 0)] if singles else []),
        ]

    def solutions(
        self, matrix: Floats, least: Any, deadline: float, cost: Floats | None = None, upper: Any = 1
    ) -> Iterator[Ints]:
        """Each choice of states with ``matrix @ unknowns >= least``, the cheapest first if there is a ``cost``.

        A no-good cut excludes each one once it is yielded, so running out proves that there are no more. ``upper``
        bounds the unknowns. It raises TimeoutError at the deadline, and SolverFailed if HiGHS breaks down.
        """
        constraints, n = [(matrix, least, np.inf), *self._constraints], len(self._variables)
        objective = np.zeros(self._layout.size) if cost is None else cost
        while (seconds := deadline - clock.now()) > 0:
            found = solve_milp(objective, constraints, integral=self._binary, bounds=(0, upper), time_limit=seconds)
            if found.status == "infeasible":
                return
            if found.status == "failed":
                raise SolverFailed(found.message.strip())
            if found.x is None or (cost is not None and found.status != "optimal"):
                break
            yield (states := np.array([found.x[place].argmax() for place in self._layout.slices()[:n]], dtype=np.intp))
            constraints.append((self.indicator(states), -np.inf, n - 1))
        raise TimeoutError

    def indicator(self, states: Any) -> Floats:
        """A matrix of one line, whose product with the unknowns counts the variables that have these states."""
        line = np.zeros((1, self._layout.size))
        line[0, self._layout.offsets[: len(self._variables)] + states] = 1
        return line

    def _agreement(self, layout: Layout) -> Any:
        """The sparse matrix A of the constraints A x = 0 that tie each term's weights to the binary unknowns.

        It has a row for each term, variable and state: the weights of the term's cells with that state, minus the
        state's binary.
        """
        from scipy import sparse

        first = dict(zip(self._variables, layout.offsets, strict=False))
        rows, columns, values, count = [], [], [], 0
        for t in range(len(first), len(layout.scopes)):
            for i in layout.scopes[t]:
                own = np.arange(self._sizes[i])
                states = cell_positions((i,), own.shape, layout.scopes[t], layout.shapes[t])
                rows += [count + states, count + own]
                columns += [layout.offsets[t] + np.arange(len(states)), first[i] + own]
                values += [np.ones(len(states)), -np.ones(len(own))]
                count += len(own)
        index = (np.concatenate(rows), np.concatenate(columns))
        return sparse.csr_array((np.concatenate(values), index), shape=(count, layout.size))
