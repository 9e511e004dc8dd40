"""Choosing a state for each variable, as the unknowns of an integer programme in which sums of terms are linear."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pgm_discrim.core.lookup import Layout, cell_positions
from pgm_discrim.core.table import Table
from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.linear_programs import solve_milp

SOLVER_SLACK = 1e-6
"""How far to loosen a constraint on values scaled to at most 1: above HiGHS's feasibility tolerance."""
LEAST_SCALE = 1e-300
"""The least number that values are divided by when they are scaled to at most 1, which avoids 0 / 0."""


class SolverFailed(Exception):
    """HiGHS rejected an integer programme or broke down on it. The argument is its message."""


class StateChoice:
    """The unknowns and constraints of an integer programme that chooses one state for each variable.

    Each state of each variable has a *binary* unknown, which is 1 if that state is chosen. Each cell of each term has a
    *selector*, an unknown that need not be declared an integer. The selectors of a term's cells with a given state must
    sum to that state's binary. So the selector of the chosen states' cell is 1, and the others are 0.

    Parameters
    ----------
    n_sums
        How many values each cell of a term has, such as one for each class. Each gives a sum of its own.

    Attributes
    ----------
    values
        A matrix shaped (sums, unknowns). Its product with the unknowns is the terms' sums at the chosen states.
    """

    def __init__(self, terms: Sequence[Table], variables: Sequence[int], sizes: Sequence[int], n_sums: int) -> None:
        from scipy import sparse

        self._variables = variables
        self._sizes = sizes

        # The binaries are laid out first, as the cells of an all-zero table on each variable.
        binaries = [Table((i,), np.zeros((sizes[i], 1))) for i in variables]
        layout = Layout((table.scope for table in (*binaries, *terms)), sizes)
        self._layout = layout
        self.values = layout.pack([*binaries, *terms], n_sums)
        self._is_binary = np.arange(layout.size) < layout.offsets[len(binaries)]

        # Each constraint is a matrix, and the least and the greatest value of its product with the unknowns.
        table_sums: Any = sparse.block_diag([np.ones((1, n_cells)) for n_cells in np.diff(layout.offsets)])
        self._constraints: list[tuple[Any, Any, Any]] = [(table_sums, 1, 1)]
        if binaries:
            self._constraints.append((self._agreement_matrix(), 0, 0))

    def solutions(
        self, matrix: Floats, least: Any, budget: Budget, cost: Floats | None = None, upper: Any = 1
    ) -> Iterator[Ints]:
        """Each choice of states with ``matrix @ unknowns >= least``, the cheapest first if there is a ``cost``.

        A no-good cut excludes each one once it is yielded, so running out proves that there are no more. ``upper``
        bounds the unknowns. It raises TimeoutError once the budget is spent, and SolverFailed if HiGHS breaks down.
        """
        n_variables = len(self._variables)
        constraints = [(matrix, least, np.inf), *self._constraints]
        objective = np.zeros(self._layout.size) if cost is None else cost

        while not budget.is_spent:
            solution = solve_milp(objective, constraints, integral=self._is_binary, bounds=(0, upper), budget=budget)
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
        """A matrix shaped (1, unknowns), whose product with the unknowns counts the variables in these states."""
        matrix = np.zeros((1, self._layout.size))
        matrix[0, self._layout.offsets[: len(self._variables)] + states] = 1
        return matrix

    def _agreement_matrix(self) -> Any:
        """The sparse matrix A of the constraints A x = 0 that tie each term's selectors to the binary unknowns.

        It has a row for each term, variable and state: the selectors of the term's cells with that state, minus the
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
