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
LEAST_SCALE = 1e-300
"""The least number that values are divided by when they are scaled to at most 1, so that all zeros stay zeros."""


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

        self._variables = variables
        self._sizes = sizes

        # The binaries are laid out first, as the cells of an all-zero table on each variable.
        binaries = [Table((i,), np.zeros((sizes[i], 1))) for i in variables]
        layout = Layout((table.scope for table in (*binaries, *terms)), sizes)
        self._layout = layout
        self.values = layout.pack([*binaries, *terms], depth)
        self._is_binary = np.arange(layout.size) < layout.offsets[len(binaries)]

        # Each constraint is a matrix, and the least and the greatest value of its product with the unknowns.
        table_sums: Any = sparse.block_diag([np.ones((1, n_cells)) for n_cells in np.diff(layout.offsets)])
        self._constraints: list[tuple[Any, Any, Any]] = [(table_sums, 1, 1)]
        if binaries:
            self._constraints.append((self._agreement_matrix(), 0, 0))

    def solutions(
        self, matrix: Floats, least: Any, deadline: float, cost: Floats | None = None, upper: Any = 1
    ) -> Iterator[Ints]:
        """Each choice of states with ``matrix @ unknowns >= least``, the cheapest first if there is a ``cost``.

        A no-good cut excludes each one once it is yielded, so running out proves that there are no more. ``upper``
        bounds the unknowns. It raises TimeoutError at the deadline, and SolverFailed if HiGHS breaks down.
        """
        n_variables = len(self._variables)
        constraints = [(matrix, least, np.inf), *self._constraints]
        objective = np.zeros(self._layout.size) if cost is None else cost

        while (seconds := deadline - clock.now()) > 0:
            solution = solve_milp(
                objective, constraints, integral=self._is_binary, bounds=(0, upper), time_limit=seconds
            )
            if solution.status == "infeasible":
                return
            if solution.status == "failed":
                raise SolverFailed(solution.message.strip())
            if solution.x is None or (cost is not None and solution.status != "optimal"):
                break

            binary_slices = self._layout.slices()[:n_variables]
            states = np.array([solution.x[binaries].argmax() for binaries in binary_slices], dtype=np.intp)
            yield states
            constraints.append((self.indicator(states), -np.inf, n_variables - 1))
        raise TimeoutError

    def indicator(self, states: Any) -> Floats:
        """A matrix of one line, whose product with the unknowns counts the variables that have these states."""
        line = np.zeros((1, self._layout.size))
        line[0, self._layout.offsets[: len(self._variables)] + states] = 1
        return line

    def _agreement_matrix(self) -> Any:
        """The sparse matrix A of the constraints A x = 0 that tie each term's weights to the binary unknowns.

        It has a row for each term, variable and state: the weights of the term's cells with that state, minus the
        state's binary.
        """
        from scipy import sparse

        layout = self._layout
        first_binary = dict(zip(self._variables, layout.offsets, strict=False))
        rows = []
        columns = []
        entries = []
        n_rows = 0
        for term in range(len(first_binary), len(layout.scopes)):
            for i in layout.scopes[term]:
                states = np.arange(self._sizes[i])
                cell_states = cell_positions((i,), states.shape, layout.scopes[term], layout.shapes[term])
                rows += [n_rows + cell_states, n_rows + states]
                columns += [layout.offsets[term] + np.arange(len(cell_states)), first_binary[i] + states]
                entries += [np.ones(len(cell_states)), -np.ones(len(states))]
                n_rows += len(states)

        index = (np.concatenate(rows), np.concatenate(columns))
        return sparse.csr_array((np.concatenate(entries), index), shape=(n_rows, layout.size))
