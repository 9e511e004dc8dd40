"""The cells that f ties together, as a space to search: how they move, and how far their columns are from valid."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pgm_discrim.editing.constrained.invariant_moves import KeptFunction
from pgm_discrim.editing.constrained.kernels import log_sums
from pgm_discrim.editing.constrained.normalization import Normalizer, columns_of
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.wording import amount

_VALID = 1e-9  # How far from 1 a column may sum, unless the network's own were rounded more coarsely.
_ROUNDED = 1e-6  # The coarsest rounding that is allowed for so.
_ROUNDING_REPAIR = 1e-2  # The most that a logarithm may move, to make up for that rounding.
_EXACT = 1e-12  # Repairs go on until the sums are this close, if they can.
_LONGEST_MOVE = 10.0  # The most that one move may change a logarithm. Longer ones overshoot into flat regions.
_MOST_REPAIRS = 40
_BYTES_PER_ENTRY = 100  # For each entry of the sparse system, with its working copies and factors.

Solver = Callable[[Floats], Floats]


class TiedCells:
    """The positive, reachable cells of the tied CPDs. A *point* is a vector of their logarithms.

    Attributes
    ----------
    cells
        Their positions in the whole network's vector.
    column
        Each cell's column.
    unsolved
        Which columns the ``normalizer`` cannot make sum to 1.
    moves
        A sparse matrix that turns a *step*, an amount for each move, into the change of each cell.
    moves_back
        Its transpose.
    tolerance
        How far a valid point's sums may be off.
    n_held
        How many moves ``hold`` has taken away.
    """

    def __init__(self, kept: KeptFunction, logs: Floats) -> None:
        from scipy.sparse import csr_array

        self.cells = np.flatnonzero(kept.reachable(logs) & (logs > -np.inf))
        _, self._starts, self.column = np.unique(kept.cpds.column[self.cells], return_index=True, return_inverse=True)
        self.unsolved = kept.cpds.cells(kept.unsolved)[self.cells[self._starts]]
        self._rounding, self._columns = np.zeros(len(self._starts)), columns_of(self._starts, len(self.cells))
        first, stop = self._columns.first[self.unsolved], self._columns.stop[self.unsolved]
        self._unsolved_columns = self._columns._replace(first=first, stop=stop)
        self.normalizer = Normalizer(kept, self.cells)
        parts = [kept.moves(tables)[self.cells] for tables in (kept.feeding, set(kept.tied) - kept.feeding)]
        self._coupled, self._loose = (part[:, np.flatnonzero(abs(part).sum(axis=0))] for part in parts)
        self.tolerance, self.n_held = _VALID, 0
        self._feeding = kept.cpds.cells(kept.feeding)[self.cells[self._starts]]
        n = len(self.cells)
        self._adding = csr_array((np.ones(n), (self.column, np.arange(n))))[self._feeding]
        entries = int((np.diff((self._adding @ abs(self._coupled)).tocsr().indptr).astype(np.int64) ** 2).sum())
        what = f"Keeping f across the class's V-structures, in a system of {amount(entries)} entries,"
        require_memory(_BYTES_PER_ENTRY * entries, what, "Give the class's children fewer parents or states")
        if self._coupled.shape[1]:  # Finding an order that keeps the factors sparse takes longer than factorising.
            order = self._factors(np.full(n, 0.5), np.ones(n), 1.0, "MMD_AT_PLUS_A").perm_c
            self._coupled = self._coupled[:, np.argsort(order)]
        self._join_moves()

    def _join_moves(self) -> None:
        from scipy.sparse import hstack

        self.moves = hstack([self._coupled, self._loose], "csr")
        self.moves_back = self.moves.T.tocsr()

    def settled(self, own: Floats) -> Floats:
        """A valid point from a network's own cells, whose sums may be off 1 by the rounding of a file's digits.

        Where f allows no repair of that, the sums are to stay as they are.
        """
        rounding = float(np.abs(log_sums(self._columns, own)).max())
        point = self.normalizer(own.copy())
        exact = self.repaired(point)
        if self.is_valid(exact) and np.abs(exact - point).max() <= _ROUNDING_REPAIR:
            point = exact
        else:
            self._rounding = self.errors(point)
        self.tolerance = float(np.clip(rounding, _VALID, _ROUNDED))
        return point

    def hold(self, point: Floats | None) -> None:
        """Give up the moves that feed the invalid columns of a point. With None, give up all that can make an error."""
        free = np.zeros(self._coupled.shape[1], dtype=bool)
        if point is not None:
            wrong = (np.abs(self.errors(point)) > self.tolerance / 10)[self.column]
            feeding = self.normalizer.slope(np.where(wrong, 1.0, 0.0), self.probabilities(np.zeros(len(point)))) != 0
            is_transfer = self._coupled.min(axis=0).toarray().ravel() < 0
            free = is_transfer | (abs(self._coupled).T @ feeding == 0)
        self._coupled = self._coupled[:, np.flatnonzero(free)]
        self.n_held += int((~free).sum())
        self._join_moves()

    def sums(self, values: Floats) -> Floats:
        """The sum of each column."""
        return np.asarray(np.bincount(self.column, values, len(self._starts)), dtype=np.float64)

    def probabilities(self, point: Floats) -> Floats:
        return np.asarray(np.exp(point - log_sums(self._columns, point)[self.column]))

    def errors(self, point: Floats) -> Floats:
        """For each column of a normalised point, how far the logarithm of its sum is off."""
        errors = -self._rounding
        errors[self.unsolved] += log_sums(self._unsolved_columns, point)
        return errors

    def is_valid(self, point: Floats) -> bool:
        return bool(np.abs(self.errors(point)).max() <= self.tolerance)

    def moved(self, point: Floats, step: Floats) -> Floats:
        return self.normalizer(point + self.moves @ shortened(step))

    def corrected(self, point: Floats, solve: Solver, probabilities: Floats, error_gradient: Floats) -> Floats:
        """The point after the step that a ``solver`` takes against this gradient in each column's sum."""
        slope = self.moves_back @ (-error_gradient[self.column] * probabilities)
        slope[self._coupled.shape[1] :] = 0.0
        return self.moved(point, solve(slope))

    def repaired(self, point: Floats, most_steps: int = _MOST_REPAIRS) -> Floats:
        """A nearby point whose errors are least, by Levenberg and Marquardt's method. It may still not be valid."""
        ridge = 1e-12
        for _ in range(most_steps):
            errors = self.errors(point)
            if np.abs(errors).max() <= _EXACT or ridge > 1e3:
                break
            trial, probabilities, size = point, self.probabilities(point), float(np.linalg.norm(errors))
            solve = self.solver(probabilities, np.full(len(point), ridge), 1.0)
            for _ in range(3):
                trial = self.corrected(trial, solve, probabilities, self.errors(trial))
            left = float(np.linalg.norm(self.errors(trial)))
            if left < size:
                point, ridge = trial, max(ridge / 10, 1e-16)
            else:
                ridge *= 30
            if (left > 0.5 * size and self.is_valid(point)) or (left > 0.9 * size and ridge < 1e-13):
                break
        return point

    def solver(self, probabilities: Floats, curvature: Floats, penalty: float) -> Solver:
        """From a slope to about the top of a quadratic, with this ``curvature`` per cell and ``penalty`` per error.

        The moves that can change an error are solved together, by one sparse factorisation. In it, a sum that would
        be normalised is held still by a larger penalty. The other moves are solved one by one.
        """
        n, diagonal = self._coupled.shape[1], self._loose.T @ curvature
        if not n:
            return lambda slope: np.asarray(slope / diagonal)
        factors = self._factors(probabilities, curvature, penalty, "NATURAL")
        return lambda slope: np.concatenate([factors.solve(slope[:n]), slope[n:] / diagonal])

    def _factors(self, probabilities: Floats, curvature: Floats, penalty: float, order: Any) -> Any:
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import splu

        moves = self._coupled
        jacobian = self._adding @ (diags_array(probabilities) @ moves)
        penalties = np.where(self.unsolved[self._feeding], penalty, 10 * penalty)
        matrix = moves.T @ (diags_array(curvature) @ moves) + jacobian.T @ (diags_array(penalties) @ jacobian)
        matrix += diags_array(1e-14 * matrix.diagonal())  # Some moves cancel each other.
        # The matrix is positive definite, so it needs no pivoting, which would fill it in.
        return splu(matrix.tocsc(), order, 0.0, relax=1, panel_size=4, options={"SymmetricMode": True})


def shortened(step: Floats) -> Floats:
    """The step, scaled down if any move in it is too long."""
    return step * (_LONGEST_MOVE / max(float(np.abs(step).max(initial=0.0)), _LONGEST_MOVE))
