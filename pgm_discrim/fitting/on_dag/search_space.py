"""The cells that f ties together, as a space to search: how they move, and how far their columns are from valid."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from pgm_discrim.fitting.on_dag.invariant_moves import KeptFunction
from pgm_discrim.fitting.on_dag.kernels import log_sums
from pgm_discrim.fitting.on_dag.normalization import Normalizer, columns_of
from pgm_discrim.support.arrays import Floats, Mask
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.wording import amount

_VALID_ERROR = 1e-9  # How far from 1 a column may sum, unless the network's own were rounded more coarsely.
_COARSEST_ROUNDING = 1e-6  # How far from 1 a column may sum even then.
_ROUNDING_REPAIR = 1e-2  # The most that a logarithm may move, to make up for that rounding.
_HOLD_MARGIN = 10  # Moves are held if they feed a column whose error is over the tolerance divided by this.
_LONGEST_MOVE = 10.0  # The most that one move may change a logarithm. Longer ones overshoot into flat regions.

# The sparse system that couples the moves.
_BYTES_PER_ENTRY = 100  # For each of its entries, with its working copies and factors.
_NORMALIZED_PENALTY = 10  # A sum that would be normalised is held still by this many times the errors' penalty.
_JITTER = 1e-14  # Its diagonal grows by this share, since some moves cancel each other, which makes it singular.

# Repairs, by Levenberg and Marquardt's method.
_EXACT_ERROR = 1e-12  # Repairs go on until the sums are this close, if they can.
_MOST_REPAIRS = 40  # The steps of one repair, each of which factorises the system.
_CORRECTIONS_PER_REPAIR = 3  # How often one step uses its factors.
_FIRST_RIDGE = 1e-12
_LEAST_RIDGE = 1e-16
_MOST_RIDGE = 1e3  # Past this, the repair gives up.
_RIDGE_FALL = 10  # What the ridge is divided by after a step that lowers the errors.
_RIDGE_RISE = 30  # What it is multiplied by after one that does not.
_SLOW_RATIO = 0.5  # At a valid point, a step that leaves more than this share of the errors is the last.
_STUCK_RATIO = 0.9  # At any point, a step that leaves more than this share is the last, if the ridge is tiny.
_TINY_RIDGE = 1e-13

Solver = Callable[[Floats], Floats]
"""From a gradient in the moves to a step."""


class TiedCells:
    """The positive, reachable cells of the tied CPDs. A *point* is a vector of their logarithms.

    A column's *error* is how far the logarithm of its sum is off. The *coupled* moves are those that can change an
    error, and the *loose* moves are the others.

    Attributes
    ----------
    cells
        Their positions in the whole network's vector.
    column
        Each cell's column.
    unsolved
        Which columns the ``normalizer`` cannot make sum to 1.
    moves, moves_transposed
        A sparse matrix that turns a *step*, an amount for each move, into the change of each cell; and its transpose.
        The coupled moves come first.
    tolerance
        How large a valid point's errors may be.
    n_held
        How many moves have been given up.
    """

    def __init__(self, kept: KeptFunction, logs: Floats) -> None:
        from scipy.sparse import csr_array

        cpds = kept.cpds
        self.cells = np.flatnonzero(kept.reachable(logs) & (logs > -np.inf))
        n_cells = len(self.cells)
        _, starts, self.column = np.unique(cpds.column[self.cells], return_index=True, return_inverse=True)
        self._n_columns = len(starts)
        first_cells = self.cells[starts]
        self.unsolved = cpds.cells(kept.unsolved)[first_cells]
        self._is_feeding = cpds.cells(kept.feeding)[first_cells]

        self._columns = columns_of(starts, n_cells)
        self._unsolved_columns = self._columns._replace(
            first=self._columns.first[self.unsolved], stop=self._columns.stop[self.unsolved]
        )
        self.normalizer = Normalizer(kept, self.cells)
        self._wanted_log_sums = np.zeros(self._n_columns)
        self.tolerance = _VALID_ERROR

        self._coupled = self._moves_of(kept, kept.feeding)
        self._loose = self._moves_of(kept, set(kept.tied) - kept.feeding)
        self.n_held = 0
        summing = csr_array((np.ones(n_cells), (self.column, np.arange(n_cells))))
        self._summing_feeding = summing[self._is_feeding]  # From cells to the sums of the feeding columns.
        self._require_memory_for_system()
        self._order_coupled_moves()
        self._join_moves()

    def _moves_of(self, kept: KeptFunction, tables: Collection[int]) -> Any:
        """The sparse matrix of the moves that these CPDs start, without those that change none of the ``cells``."""
        moves = kept.moves(tables)[self.cells]
        return moves[:, np.flatnonzero(abs(moves).sum(axis=0))]

    def _require_memory_for_system(self) -> None:
        """Raise an error if the sparse system is too large. It has an entry for each two moves that share a column."""
        moves_by_column = (self._summing_feeding @ abs(self._coupled)).tocsr()
        n_moves_in_column = np.diff(moves_by_column.indptr).astype(np.int64)
        n_entries = int((n_moves_in_column**2).sum())
        what = f"Keeping f across the class's V-structures, in a system of {amount(n_entries)} entries,"
        require_memory(_BYTES_PER_ENTRY * n_entries, what, "Give the class's children fewer parents or states")

    def _order_coupled_moves(self) -> None:
        """Put the coupled moves in a minimum-degree order, which keeps the system's factors sparse.

        It is done once, on arbitrary numbers, since finding the order takes longer than factorising.
        """
        if self._coupled.shape[1]:
            n_cells = len(self.cells)
            factors = self._factors(np.full(n_cells, 0.5), np.ones(n_cells), 1.0, "MMD_AT_PLUS_A")
            self._coupled = self._coupled[:, np.argsort(factors.perm_c)]

    def _join_moves(self) -> None:
        from scipy.sparse import hstack

        self.moves = hstack([self._coupled, self._loose], "csr")
        self.moves_transposed = self.moves.T.tocsr()

    def valid_start(self, network_logs: Floats) -> Floats:
        """A valid point from a network's own cells, whose sums may be off 1 by the rounding of a file's digits.

        Where f allows no repair of that, the sums are to stay as they are. This also sets the ``tolerance``.
        """
        rounding = float(np.abs(log_sums(self._columns, network_logs)).max())
        point = self.normalizer(network_logs.copy())
        repaired = self.repaired(point)
        if self.is_valid(repaired) and np.abs(repaired - point).max() <= _ROUNDING_REPAIR:
            point = repaired
        else:
            self._wanted_log_sums = self.errors(point)
        self.tolerance = float(np.clip(rounding, _VALID_ERROR, _COARSEST_ROUNDING))
        return point

    def hold_moves_feeding_errors(self, point: Floats) -> None:
        """Give up the moves that feed the invalid columns of a point, except the transfers."""
        in_invalid_column = (np.abs(self.errors(point)) > self.tolerance / _HOLD_MARGIN)[self.column]
        uniform = self.probabilities(np.zeros(len(point)))
        feeds_error = self.normalizer.pull_back(np.where(in_invalid_column, 1.0, 0.0), uniform) != 0
        is_harmless = abs(self._coupled).T @ feeds_error == 0
        is_transfer = self._coupled.min(axis=0).toarray().ravel() < 0
        self._keep_coupled_moves(is_transfer | is_harmless)

    def hold_all_coupled_moves(self) -> None:
        """Give up all the moves that can make an error."""
        self._keep_coupled_moves(np.zeros(self._coupled.shape[1], dtype=bool))

    def _keep_coupled_moves(self, stays_free: Mask) -> None:
        self._coupled = self._coupled[:, np.flatnonzero(stays_free)]
        self.n_held += int((~stays_free).sum())
        self._join_moves()

    def sums(self, values: Floats) -> Floats:
        """The sum of each column."""
        return np.asarray(np.bincount(self.column, values, self._n_columns), dtype=np.float64)

    def probabilities(self, point: Floats) -> Floats:
        """Each cell's share of its column."""
        return np.asarray(np.exp(point - log_sums(self._columns, point)[self.column]))

    def errors(self, point: Floats) -> Floats:
        """For each column of a normalised point, how far the logarithm of its sum is off."""
        errors = -self._wanted_log_sums
        errors[self.unsolved] += log_sums(self._unsolved_columns, point)
        return errors

    def is_valid(self, point: Floats) -> bool:
        """Whether every error of a normalised point is within the ``tolerance``."""
        return bool(np.abs(self.errors(point)).max() <= self.tolerance)

    def moved(self, point: Floats, step: Floats) -> Floats:
        """The normalised point after a step, which is shortened if it is too long."""
        return self.normalizer(point + self.moves @ shortened(step))

    def corrected(self, point: Floats, solve: Solver, probabilities: Floats, error_gradient: Floats) -> Floats:
        """The point after a step of the coupled moves that lowers a cost with this gradient in the errors."""
        descent = self.moves_transposed @ (-error_gradient[self.column] * probabilities)
        descent[self._coupled.shape[1] :] = 0.0
        return self.moved(point, solve(descent))

    def repaired(self, point: Floats, most_steps: int = _MOST_REPAIRS) -> Floats:
        """A nearby point whose errors are least, by Levenberg and Marquardt's method. It may still not be valid."""
        ridge = _FIRST_RIDGE
        for _ in range(most_steps):
            errors = self.errors(point)
            if np.abs(errors).max() <= _EXACT_ERROR or ridge > _MOST_RIDGE:
                break

            probabilities = self.probabilities(point)
            solve = self.solver(probabilities, np.full(len(point), ridge), 1.0)
            trial = point
            for _ in range(_CORRECTIONS_PER_REPAIR):
                trial = self.corrected(trial, solve, probabilities, self.errors(trial))

            norm_before = float(np.linalg.norm(errors))
            norm_after = float(np.linalg.norm(self.errors(trial)))
            if norm_after < norm_before:
                point = trial
                ridge = max(ridge / _RIDGE_FALL, _LEAST_RIDGE)
            else:
                ridge *= _RIDGE_RISE
            is_good_enough = norm_after > _SLOW_RATIO * norm_before and self.is_valid(point)
            is_stuck = norm_after > _STUCK_RATIO * norm_before and ridge < _TINY_RIDGE
            if is_good_enough or is_stuck:
                break
        return point

    def solver(self, probabilities: Floats, curvature: Floats, penalty: float) -> Solver:
        """From a gradient to about the top of a quadratic, with this ``curvature`` per cell and ``penalty`` per error.

        The coupled moves are solved together, by one sparse factorisation. In it, a sum that would be normalised is
        held still by a larger penalty. The loose moves are solved one by one.
        """
        n_coupled = self._coupled.shape[1]
        loose_curvature = self._loose.T @ curvature
        if not n_coupled:
            return lambda gradient: np.asarray(gradient / loose_curvature)
        factors = self._factors(probabilities, curvature, penalty, "NATURAL")

        def solve(gradient: Floats) -> Floats:
            return np.concatenate([factors.solve(gradient[:n_coupled]), gradient[n_coupled:] / loose_curvature])

        return solve

    def _factors(self, probabilities: Floats, curvature: Floats, penalty: float, ordering: Any) -> Any:
        """SuperLU's factors of the Gauss–Newton matrix of the coupled moves. ``ordering`` is its ``permc_spec``."""
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import splu

        moves = self._coupled
        jacobian = self._summing_feeding @ (diags_array(probabilities) @ moves)
        penalties = np.where(self.unsolved[self._is_feeding], penalty, _NORMALIZED_PENALTY * penalty)
        matrix = moves.T @ (diags_array(curvature) @ moves) + jacobian.T @ (diags_array(penalties) @ jacobian)
        matrix += diags_array(_JITTER * matrix.diagonal())
        # The matrix is positive definite, so it needs no pivoting, which would fill it in.
        options = {"SymmetricMode": True}
        return splu(matrix.tocsc(), ordering, diag_pivot_thresh=0.0, relax=1, panel_size=4, options=options)


def shortened(step: Floats) -> Floats:
    """The step, scaled down if any move in it is too long."""
    longest = float(np.abs(step).max(initial=0.0))
    return step * (_LONGEST_MOVE / max(longest, _LONGEST_MOVE))
