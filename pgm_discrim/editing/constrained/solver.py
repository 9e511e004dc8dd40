"""The most likely CPDs among those that keep f.

Every step is made of ``KeptFunction``'s moves, so f is kept exactly throughout. That columns sum to 1 is a constraint,
which most of them meet through the ``Normalizer``. For the rest, Newton's method maximises an augmented Lagrangian with
a growing penalty. The constants were chosen on pgmpy's 24 networks, with shifted data.
"""

from __future__ import annotations

import numpy as np

from pgm_discrim.editing.constrained.search_space import Solver, TiedCells, shortened
from pgm_discrim.fitting.solvers import conjugate_gradients
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.progress import report_step

_ENOUGH_GAIN = 1e-13  # Nats per row. A step that promises less is the last, since rounding hides what more would do.
_NO_GAIN, _STALL = 1e-8, 4  # So many steps that together gain less are at the top, if only of a very flat hill.
_ROUGH = 0.02  # A rough search stops at gains that are this share of what it has gained so far.
_LOW_PENALTY, _HIGH_PENALTY = 1.0, 1e4  # A low start finds better maxima. If it finds a worse one, the high is tried.
_RELAXED_PENALTY = 1e5  # Past this, the constraints bend so sharply that steps are short.
_MOST_PENALTY = 1e10  # Beyond this, float64 loses the likelihood's curvature beside the penalty's.
_MOST_STAGES, _STEPS_PER_STAGE, _STEPS_PER_ROUGH_STAGE, _MOST_CG_STEPS = 40, 25, 20, 60
_FLAT = 0.01  # A direction with less curvature than this share of the preconditioner's counts as having no maximum.
_MOST_CORRECTIONS = 6  # Of one step, for the curvature of the constraints.
_MOST_ATTEMPTS, _QUICK_REPAIRS = 4, 4

# Levenberg and Marquardt's damping is a multiple of each cell's count, plus ``_BASE_COUNT`` for those that have none.
_BASE_COUNT = 1e-4
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 0.3, 1e-9, 1e8


class TiedTables:
    """Climbs Σ counts · point. It keeps its multipliers from call to call, so that later rounds of EM are quick.

    A ``rough`` search stops early, as suits one round of EM. So does any, at gains under ``least_gain``.
    """

    def __init__(self, space: TiedCells, rough: bool) -> None:
        self.space, self._share = space, _ROUGH * rough
        self.least_gain = _NO_GAIN
        self.restart()

    def restart(self, penalty: float = _LOW_PENALTY) -> None:
        self._penalty = self._first_penalty = penalty
        self._damping = _FIRST_DAMPING
        self._multipliers = np.zeros(len(self.space.unsolved))

    def maximize(self, start: Floats, counts: Floats) -> tuple[Floats, bool]:
        """From a valid point to one that is no worse, and whether that is a maximum. A CPD's counts sum to about 1.

        A constraint's gradient can be lost to rounding, as where two classes' columns differ in the eighth digit.
        The cells that feed those are held where they started, and the search is run again.
        """
        space, least = self.space, self._likelihood(start, counts)
        for attempt in range(_MOST_ATTEMPTS):
            warm = self._multipliers.any()  # Then the start is an earlier round's maximum, which may still be the best.
            point, at_top = self.tightened(start, counts)
            loss = least - self._likelihood(point, counts)
            if not space.is_valid(point):
                space.hold(point if attempt < _MOST_ATTEMPTS - 2 else None)
                self.restart()
            elif loss <= _NO_GAIN or warm:
                return point if loss <= _ENOUGH_GAIN else start, at_top
            elif self._first_penalty < _HIGH_PENALTY:
                self.restart(_HIGH_PENALTY)
            else:
                break
        return start, False

    def relaxed(self, point: Floats, counts: Floats) -> Floats:
        """One stage at a moderate penalty. Its columns nearly sum to 1, and it takes a tenth of the steps."""
        before = float(np.abs(self.space.errors(point)).max())
        point, _ = self._climb(point, counts, self._likelihood(point, counts))
        self._multipliers += self._penalty * (errors := self.space.errors(point))
        if np.abs(errors).max() > 0.5 * before > 0:
            self._penalty = min(_RELAXED_PENALTY, 10 * self._penalty)
        return point

    def tightened(self, point: Floats, counts: Floats) -> tuple[Floats, bool]:
        """Until a repair is cheap: climb, update the multipliers, and raise the penalty unless errors fell tenfold."""
        space, before, first = self.space, np.inf, self._likelihood(point, counts)
        for _ in range(_MOST_STAGES):
            point, at_top = self._climb(point, counts, first)
            errors, merit = space.errors(point), self._merit(point, counts)
            size, goal = float(np.abs(errors).max()), space.tolerance / 2
            if (at_top and size <= goal) or (self._penalty >= _MOST_PENALTY and size > 0.7 * before):
                break
            if at_top and self._penalty * (errors @ errors) <= self._negligible(merit - first):
                exact = space.repaired(point, _QUICK_REPAIRS)
                if space.is_valid(exact) and merit - self._likelihood(exact, counts) <= self._negligible(merit - first):
                    return exact, True
            if at_top or size < before:
                self._multipliers += self._penalty * errors
            if size > max(0.1 * before, goal):
                self._penalty = min(_MOST_PENALTY, 10 * self._penalty)
            before = size
        return space.repaired(point), at_top

    def _negligible(self, gained: float) -> float:
        return max(self.least_gain, self._share * gained)

    def _likelihood(self, point: Floats, counts: Floats) -> float:
        return float(counts @ (point - self.space.errors(point)[self.space.column]))

    def _merit(self, point: Floats, counts: Floats) -> float:
        errors = self.space.errors(point)
        return float(
            counts @ point - (self.space.sums(counts) + self._multipliers + self._penalty / 2 * errors) @ errors
        )

    def _climb(self, point: Floats, counts: Floats, first: float) -> tuple[Floats, bool]:
        """Newton's steps on the merit, until they gain little beside what the errors cost, or since ``first``."""
        gains = []
        for _ in range(_STEPS_PER_ROUGH_STAGE if self._share else _STEPS_PER_STAGE):
            report_step("tables with the class")
            local = _Quadratic(self.space, point, counts, self._multipliers, self._penalty, self._damping)
            step, start = local.top(), self._merit(point, counts)
            for share in (1.0, 0.3, 0.1):
                trial, promised, gain = self._tried(local, share * step, counts, start)
                if gain > 0 or abs(promised) < _ENOUGH_GAIN:
                    break
            left = abs(promised) * max(1.0, self._damping) if share == 1 else np.inf
            if gain > 0 or (left <= _ENOUGH_GAIN and gain > -_ENOUGH_GAIN):
                point = trial
            if left <= _ENOUGH_GAIN:
                return point, True
            quality = gain / abs(promised) if share == 1 else 0.0
            self._damping = max(self._damping * (0.2 if quality > 0.7 else 1 if quality > 0.25 else 4), _LEAST_DAMPING)
            if self._damping > _MOST_DAMPING:  # No step helps, however short.
                self._damping = _FIRST_DAMPING
                return point, True
            gains += [gain] * (gain > 0)
            if len(gains) >= _STALL and sum(gains[-_STALL:]) < self._negligible(start - first) and self._damping < 1:
                return point, True
            if gain > 0 and left < self._share * (start - first) / 10:
                return point, True
            if gain > 0 and left < 0.01 * self._penalty * (local.errors @ local.errors):
                return point, True
        return point, False

    def _tried(self, local: _Quadratic, step: Floats, counts: Floats, start: float) -> tuple[Floats, float, float]:
        """The point after a step, corrected toward the errors that it should have had; the gain promised, and made."""
        space = self.space
        promised, errors = local.forecast(step)
        trial = space.moved(local.point, step)
        gain = self._merit(trial, counts) - start
        for _ in range(_MOST_CORRECTIONS * int(space.unsolved.any())):
            if gain > 0.7 * promised:
                break
            error_gradient = self._penalty * (space.errors(trial) - errors)
            other = space.corrected(trial, local.solve, local.probabilities, error_gradient)
            more = self._merit(other, counts) - start
            if more <= gain:
                break
            trial, gain = other, more
        return trial, promised, gain


class _Quadratic:
    """The merit to second order around one point."""

    def __init__(
        self, space: TiedCells, point: Floats, counts: Floats, multipliers: Floats, penalty: float, damping: float
    ) -> None:
        self.space, self.point = space, point
        self.probabilities, self.errors = space.probabilities(point), space.errors(point)
        totals = space.sums(counts)
        expected = (totals + multipliers + penalty * self.errors)[space.column] * self.probabilities
        self._slope = space.normalizer.slope(counts - expected, self.probabilities)
        self._curvature = counts - self._slope  # Per cell. The constraints can make it negative.
        self._penalties = (penalty - space.sums(self._curvature)) * space.unsolved
        self._damping = damping * (counts + totals[space.column] * self.probabilities + _BASE_COUNT)
        self._flat_step = max(damping, 0.01) ** -0.5
        self.solve: Solver = space.solver(self.probabilities, np.abs(self._curvature) + self._damping, penalty)

    def _change(self, step: Floats) -> tuple[Floats, Floats]:
        """To first order, what a step adds to the cells and to the errors."""
        change = self.space.normalizer.change(self.space.moves @ step, self.probabilities)
        return change, self.space.sums(change * self.probabilities) * self.space.unsolved

    def forecast(self, step: Floats) -> tuple[float, Floats]:
        """The gain that a step promises, and the errors after it."""
        cells, errors = self._change(step)
        return float(
            self._slope @ cells - (self._curvature @ cells**2 + self._penalties @ errors**2) / 2
        ), self.errors + errors

    def top(self) -> Floats:
        """The step to the damped quadratic's top, by conjugate gradients. A direction with no top is followed a way."""
        space, back = self.space, self.space.moves_back

        def hessian(step: Floats) -> Floats:
            cells, errors = self._change(step)
            of_errors = (self._penalties * errors)[space.column] * self.probabilities
            product = (self._curvature + self._damping) * cells + of_errors
            return np.asarray(back @ space.normalizer.slope(product, self.probabilities))

        def forcing(size: float) -> float:
            return float(np.clip(size, 1e-6, 1e-2))

        gradient = back @ self._slope
        return shortened(
            conjugate_gradients(hessian, self.solve, gradient, forcing, _MOST_CG_STEPS, _FLAT, self._flat_step)
        )
