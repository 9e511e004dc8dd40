"""The most likely CPDs among those that keep f.

Every step is made of ``KeptFunction``'s moves, so f is kept exactly throughout. That columns sum to 1 is a constraint,
which most of them meet through the ``Normalizer``. For the rest, Newton's method maximises an augmented Lagrangian with
a growing penalty. The constants were chosen on pgmpy's 24 networks, with shifted data.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgm_discrim.fitting.on_dag.search_space import Solver, TiedCells, shortened
from pgm_discrim.fitting.solvers import conjugate_gradients
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.progress import report_step

# When a search stops. Gains are in nats per row.
_ENOUGH_GAIN = 1e-13  # A step that promises less is the last, since rounding hides what more would do.
_NO_GAIN = 1e-8  # A few steps that together gain less are at the top, if only of a very flat hill.
_STALL_STEPS = 4  # How many steps that is.
_ROUGH_SHARE = 0.02  # A rough search stops at gains that are this share of what it has gained so far.
_ROUGH_STEP_RATIO = 10  # It also stops at one step that promises this many times less than that.
_ERROR_COST_SHARE = 0.01  # A stage ends at a step that promises less than this share of penalty · Σ errors².
_MOST_ATTEMPTS = 4  # Searches from one start.
_MOST_STAGES = 40  # Updates of the multipliers in one search.
_STEPS_PER_STAGE = 25  # Newton's steps between two such updates.
_STEPS_PER_ROUGH_STAGE = 20
_QUICK_REPAIRS = 4  # The steps of a repair that is tried before the errors have vanished.

# The penalty on the columns' errors.
_LOW_PENALTY = 1.0  # A low start finds better maxima.
_HIGH_PENALTY = 1e4  # This start is tried if the low one ends worse than it began.
_RELAXED_PENALTY = 1e5  # The most in a relaxed stage. Past this, the constraints bend so sharply that steps are short.
_MOST_PENALTY = 1e10  # Beyond this, float64 loses the likelihood's curvature beside the penalty's.
_PENALTY_GROWTH = 10  # Its factor after a stage in which the errors fell too little.
_WANTED_ERROR_RATIO = 0.1  # The share of the largest error that a stage may leave without that.
_RELAXED_ERROR_RATIO = 0.5  # The share that a relaxed stage may leave.
_STUCK_ERROR_RATIO = 0.7  # At the highest penalty, a stage that leaves more than this share is the last.

# One of Newton's steps. Its *quality* is its gain, as a share of the gain that the quadratic promised.
_STEP_LENGTHS = (1.0, 0.3, 0.1)  # The shares of the step that are tried in turn, until one gains.
_GOOD_QUALITY = 0.7  # A better step needs no correction, and lowers the damping.
_POOR_QUALITY = 0.25  # A step that is no better raises the damping.
_MOST_CORRECTIONS = 6  # Of one step, for the curvature of the constraints.
_MOST_CG_STEPS = 60  # Of conjugate gradients, to find one step.
_LEAST_FORCING = 1e-6  # The least and the most for the forcing term, which sets how exactly the step is found.
_MOST_FORCING = 1e-2
_FLAT = 0.01  # A direction with less curvature than this share of the preconditioner's counts as having no maximum.
_FLAT_STEP_DAMPING = 0.01  # Such a direction is followed for damping^(−1/2), with the damping taken as at least this.

# Levenberg and Marquardt's damping is a multiple of each cell's count.
_BASE_COUNT = 1e-4  # Added to each count, for the cells that have none.
_FIRST_DAMPING = 0.3
_LEAST_DAMPING = 1e-9
_MOST_DAMPING = 1e8  # Past this, no step helps, however short.
_DAMPING_FALL = 0.2  # Its factor after a good step.
_DAMPING_RISE = 4  # Its factor after a poor step.


class _TriedStep(NamedTuple):
    """The point after a step, the gain in merit that the quadratic promised for it, and the gain that it made."""

    point: Floats
    promised: float
    gain: float


class TiedTables:
    """Climbs Σ counts · point. It keeps its multipliers from call to call, so that later rounds of EM are quick.

    The *merit* is the augmented Lagrangian. A *stage* climbs it by Newton's steps, and then updates the multipliers
    and the penalty. A ``rough`` search stops early, as suits one round of EM. Any search stops at gains under
    ``least_gain``.
    """

    def __init__(self, space: TiedCells, rough: bool) -> None:
        self.space = space
        self.least_gain = _NO_GAIN
        self._negligible_share = _ROUGH_SHARE if rough else 0.0
        self._steps_per_stage = _STEPS_PER_ROUGH_STAGE if rough else _STEPS_PER_STAGE
        self.restart()

    def restart(self, penalty: float = _LOW_PENALTY) -> None:
        """Forget the multipliers and the damping, and begin again at this penalty."""
        self._first_penalty = penalty
        self._penalty = penalty
        self._damping = _FIRST_DAMPING
        self._multipliers = np.zeros(len(self.space.unsolved))

    def maximize(self, start: Floats, counts: Floats) -> tuple[Floats, bool]:
        """From a valid point to one that is no worse, and whether that is a maximum. A CPD's counts sum to about 1.

        A constraint's gradient can be lost to rounding, as where two classes' columns differ in the eighth digit.
        The cells that feed those are held where they started, and the search is run again.
        """
        space = self.space
        start_likelihood = self._likelihood(start, counts)
        for attempt in range(_MOST_ATTEMPTS):
            is_warm = (
                self._multipliers.any()
            )  # Then the start is an earlier round's maximum, and may still be the best.
            point, at_top = self.tightened(start, counts)
            loss = start_likelihood - self._likelihood(point, counts)
            if not space.is_valid(point):
                if attempt < _MOST_ATTEMPTS - 2:
                    space.hold_moves_feeding_errors(point)
                else:  # The last attempt must end at a valid point.
                    space.hold_all_coupled_moves()
                self.restart()
            elif loss <= _ENOUGH_GAIN:
                return point, at_top
            elif loss <= _NO_GAIN or is_warm:
                return start, at_top
            elif self._first_penalty < _HIGH_PENALTY:
                self.restart(_HIGH_PENALTY)
            else:
                break
        return start, False

    def relaxed(self, point: Floats, counts: Floats) -> Floats:
        """The point after one stage at a moderate penalty.

        Its columns only nearly sum to 1, but it takes a tenth of the steps of making them exact.
        """
        error_before = float(np.abs(self.space.errors(point)).max())
        point, _ = self._climb(point, counts, self._likelihood(point, counts))
        errors = self.space.errors(point)
        self._multipliers += self._penalty * errors
        if np.abs(errors).max() > _RELAXED_ERROR_RATIO * error_before > 0:
            self._penalty = min(_RELAXED_PENALTY, _PENALTY_GROWTH * self._penalty)
        return point

    def tightened(self, point: Floats, counts: Floats) -> tuple[Floats, bool]:
        """The point after as many stages as make a repair of its columns cheap, and whether it is a maximum."""
        space = self.space
        start_likelihood = self._likelihood(point, counts)
        error_goal = space.tolerance / 2
        error_before = np.inf
        for _ in range(_MOST_STAGES):
            point, at_top = self._climb(point, counts, start_likelihood)
            errors = space.errors(point)
            merit = self._merit(point, counts)
            largest_error = float(np.abs(errors).max())
            is_stuck = self._penalty >= _MOST_PENALTY and largest_error > _STUCK_ERROR_RATIO * error_before
            if is_stuck or (at_top and largest_error <= error_goal):
                break

            negligible = self._negligible_gain(merit - start_likelihood)
            if at_top and self._penalty * (errors @ errors) <= negligible:
                repaired = space.repaired(point, _QUICK_REPAIRS)
                if space.is_valid(repaired) and merit - self._likelihood(repaired, counts) <= negligible:
                    return repaired, True

            if at_top or largest_error < error_before:
                self._multipliers += self._penalty * errors
            if largest_error > max(_WANTED_ERROR_RATIO * error_before, error_goal):
                self._penalty = min(_MOST_PENALTY, _PENALTY_GROWTH * self._penalty)
            error_before = largest_error
        return space.repaired(point), at_top

    def _negligible_gain(self, gain_so_far: float) -> float:
        """The gain that is too small to work for."""
        return max(self.least_gain, self._negligible_share * gain_so_far)

    def _likelihood(self, point: Floats, counts: Floats) -> float:
        """Σ counts · point, once each column is divided by its sum."""
        return float(counts @ (point - self.space.errors(point)[self.space.column]))

    def _merit(self, point: Floats, counts: Floats) -> float:
        """The augmented Lagrangian: the likelihood, less the multipliers' and the penalty's charge for the errors."""
        errors = self.space.errors(point)
        error_prices = self.space.sums(counts) + self._multipliers + self._penalty / 2 * errors
        return float(counts @ point - error_prices @ errors)

    def _climb(self, point: Floats, counts: Floats, start_likelihood: float) -> tuple[Floats, bool]:
        """The point after one stage's damped Newton steps on the merit, and whether they reached its top.

        They stop when they gain little beside what the errors cost, or beside the gain since ``start_likelihood``.
        """
        gains = []
        for _ in range(self._steps_per_stage):
            report_step("tables with the class")
            quadratic = _Quadratic(self.space, point, counts, self._multipliers, self._penalty, self._damping)
            merit = self._merit(point, counts)
            tried, is_full_step = self._line_search(quadratic, counts, merit)
            has_gained = tried.gain > 0

            # Heavy damping shrinks the promise by about its own factor. A shortened step tells nothing of what is left.
            gain_left = abs(tried.promised) * max(1.0, self._damping) if is_full_step else np.inf
            if gain_left <= _ENOUGH_GAIN:
                return (tried.point if tried.gain > -_ENOUGH_GAIN else point), True
            if has_gained:
                point = tried.point
                gains.append(tried.gain)

            self._adapt_damping(tried.gain / abs(tried.promised) if is_full_step else 0.0)
            if self._damping > _MOST_DAMPING:
                self._damping = _FIRST_DAMPING
                return point, True

            gain_so_far = merit - start_likelihood
            has_stalled = len(gains) >= _STALL_STEPS and sum(gains[-_STALL_STEPS:]) < self._negligible_gain(gain_so_far)
            if has_stalled and self._damping < 1:
                return point, True
            if has_gained and gain_left < self._negligible_share * gain_so_far / _ROUGH_STEP_RATIO:
                return point, True
            if has_gained and gain_left < _ERROR_COST_SHARE * self._penalty * (quadratic.errors @ quadratic.errors):
                return point, True
        return point, False

    def _adapt_damping(self, quality: float) -> None:
        """Lower the damping after a good step and raise it after a poor one, by Levenberg and Marquardt's rule."""
        if quality > _GOOD_QUALITY:
            factor = _DAMPING_FALL
        elif quality > _POOR_QUALITY:
            factor = 1.0
        else:
            factor = _DAMPING_RISE
        self._damping = max(self._damping * factor, _LEAST_DAMPING)

    def _line_search(self, quadratic: _Quadratic, counts: Floats, merit: float) -> tuple[_TriedStep, bool]:
        """Newton's step, shortened until it gains or promises nothing; and whether it kept its full length."""
        step = quadratic.step_to_top()
        for length in _STEP_LENGTHS:
            tried = self._tried(quadratic, length * step, counts, merit)
            if tried.gain > 0 or abs(tried.promised) < _ENOUGH_GAIN:
                break
        return tried, length == 1

    def _tried(self, quadratic: _Quadratic, step: Floats, counts: Floats, merit: float) -> _TriedStep:
        """Take a step from the quadratic's point, which has this ``merit``.

        The constraints bend, so second-order corrections then move it toward the errors that it should have had.
        """
        space = self.space
        promised, forecast_errors = quadratic.forecast(step)
        point = space.moved(quadratic.point, step)
        gain = self._merit(point, counts) - merit

        n_corrections = _MOST_CORRECTIONS if space.unsolved.any() else 0
        for _ in range(n_corrections):
            if gain > _GOOD_QUALITY * promised:
                break
            error_gradient = self._penalty * (space.errors(point) - forecast_errors)
            corrected = space.corrected(point, quadratic.solve, quadratic.probabilities, error_gradient)
            corrected_gain = self._merit(corrected, counts) - merit
            if corrected_gain <= gain:
                break
            point = corrected
            gain = corrected_gain
        return _TriedStep(point, promised, gain)


class _Quadratic:
    """The merit to second order around one point.

    Attributes
    ----------
    point, probabilities, errors
        The point, each cell's share of its column there, and each column's error.
    solve
        An approximate inverse of the damped Hessian, which is the preconditioner.
    """

    def __init__(
        self, space: TiedCells, point: Floats, counts: Floats, multipliers: Floats, penalty: float, damping: float
    ) -> None:
        self.space = space
        self.point = point
        self.probabilities = space.probabilities(point)
        self.errors = space.errors(point)

        column_counts = space.sums(counts)
        expected_counts = (column_counts + multipliers + penalty * self.errors)[space.column] * self.probabilities
        self._gradient = space.normalizer.pull_back(counts - expected_counts, self.probabilities)
        self._cell_curvature = counts - self._gradient  # The constraints can make it negative.
        self._error_curvature = (penalty - space.sums(self._cell_curvature)) * space.unsolved

        self._cell_damping = damping * (counts + column_counts[space.column] * self.probabilities + _BASE_COUNT)
        self._flat_step = max(damping, _FLAT_STEP_DAMPING) ** -0.5
        positive_curvature = np.abs(self._cell_curvature) + self._cell_damping
        self.solve: Solver = space.solver(self.probabilities, positive_curvature, penalty)

    def _changes(self, step: Floats) -> tuple[Floats, Floats]:
        """To first order, what a step adds to the cells and to the errors."""
        cell_change = self.space.normalizer.push_forward(self.space.moves @ step, self.probabilities)
        error_change = self.space.sums(cell_change * self.probabilities) * self.space.unsolved
        return cell_change, error_change

    def forecast(self, step: Floats) -> tuple[float, Floats]:
        """The gain that a step promises, and the errors after it."""
        cell_change, error_change = self._changes(step)
        second_order = self._cell_curvature @ cell_change**2 + self._error_curvature @ error_change**2
        promised = float(self._gradient @ cell_change - second_order / 2)
        return promised, self.errors + error_change

    def step_to_top(self) -> Floats:
        """The step to the damped quadratic's top, by conjugate gradients.

        A direction that has no top is followed for a limited distance.
        """
        space = self.space

        def hessian_times(step: Floats) -> Floats:
            cell_change, error_change = self._changes(step)
            through_errors = (self._error_curvature * error_change)[space.column] * self.probabilities
            product = (self._cell_curvature + self._cell_damping) * cell_change + through_errors
            return np.asarray(space.moves_transposed @ space.normalizer.pull_back(product, self.probabilities))

        def forcing(size: float) -> float:
            return float(np.clip(size, _LEAST_FORCING, _MOST_FORCING))

        gradient = space.moves_transposed @ self._gradient
        step = conjugate_gradients(hessian_times, self.solve, gradient, forcing, _MOST_CG_STEPS, _FLAT, self._flat_step)
        return shortened(step)
