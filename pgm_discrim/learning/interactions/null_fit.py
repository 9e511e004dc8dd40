"""A multinomial logistic regression on a graph's cliques, as the null hypothesis of a test."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from itertools import combinations, combinations_with_replacement, product
from typing import Any

import numpy as np

from pgm_discrim.core.graphs import Graph, cliques
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Floats, Scope, logsumexp
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.limits import require_memory
from pgm_discrim.theory.capacity import dimension_of

_PRIOR_SCALE = 2.0
"""Where the classes are nearly separable, each coefficient has a Cauchy prior of this scale.

A ridge would shrink a decisive predictor so much that its interactions made up for it, and seemed real.
"""
_NO_RIDGE = 1e-9  # Keeps the plain fit's Hessian invertible where columns repeat.
_RELATIVE_JITTER = 1e-13  # This share is added to the Hessian's diagonal, so that rounding leaves it positive definite.
_MOST_STEPS = 50  # Bounds the time of a fit in which Newton's method does not converge.
_MOST_HALVINGS = 30  # By then a step has shrunk to a billionth, and is given up.
_PLAIN_TOLERANCE = 1e-12  # On the squared Newton decrement. A score test assumes that the null's own gradient is zero.
_PENALISED_TOLERANCE = 1e-4  # Looser, because treating the prior as a ridge converges more slowly.
_ROUNDING = 1e-12  # A step may lower the value by this share, which rounding alone can cause.
_LEAST_NEW_LENGTH = 1e-6  # A combination of lines whose squared length outside the design is smaller adds nothing.
_RANK_TOLERANCE = 1e-11  # An eigenvalue of the design under this share of the largest counts as zero.
_MOST_LEVERAGE = 0.9  # Caps the ``inflation`` at ten, where it would otherwise grow without bound.
_SIMULATIONS = 999  # With the observed statistic that makes 1,000, so p-values come in steps of 0.001.
_FEWEST_SIMULATIONS = 199  # P-values then come in steps of 0.005.
_SIMULATED_CELLS = 2**24  # Rows times classes times simulations. A long table gets fewer simulations.
TILTS = 400  # Directions of importance sampling for one far tail. More would be steadier, and slower.
_FEWEST_BLOCK_ROWS = 2048  # Smaller blocks would save memory, but spend more time outside the matrix products.
_KEPT_BLOCKS = 8  # So many blocks keep their simulated residuals. The others save memory, and are drawn again.

# Counted work: of a step's calls of NumPy, of one term's indicators, of one number in an array, and of one product in a
# product of matrices. Simulating takes as long as several steps with as many columns.
_CALLS_NANOSECONDS = 400_000.0
_SUBSET_NANOSECONDS = 40_000.0
_CELL_NANOSECONDS = 2.0
_PRODUCT_NANOSECONDS = 0.04
_SIMULATION_PASSES = 8

BLOCK_CELLS = 2**22
"""The most numbers in an array over one block of rows. Sums run block by block, so memory does not grow with rows."""


class LabelCounts:
    """Complete, labelled rows, as the distinct values of the predictors with the count of each class at each.

    States are recoded by how common they are, and classes that no row has are dropped.
    """

    def __init__(self, rows: WeightedRows) -> None:
        codes, counts = rows.class_counts()
        n_seen_classes = counts.any(axis=1).sum()
        commonest_classes = np.argsort(-counts.sum(axis=1), kind="stable")
        self.counts: Floats = counts[commonest_classes[:n_seen_classes]]
        self.totals = self.counts.sum(axis=0)
        self.sizes: list[int] = []
        for column in codes:
            states = np.maximum(column, 0)
            state_weights = np.bincount(states, self.totals, 1)
            ranks = np.argsort(np.argsort(-state_weights, kind="stable"))
            column[:] = ranks[states]
            self.sizes.append(max(1, int((state_weights > 0).sum())))
        self.codes = codes

    def width(self, varied: Scope, free: Scope = ()) -> int:
        """The number of lines that ``indicators`` gives for these variables."""
        return math.prod(self.sizes[i] - 1 for i in varied) * math.prod(self.sizes[i] for i in free)

    def indicators(self, rows: slice, varied: Scope, free: Scope = ()) -> Any:
        """Which rows fall in each cell of the ``varied`` and ``free`` variables, shaped (cells, rows).

        Cells in which a ``varied`` variable has its commonest state are left out.
        """
        codes = self.codes[:, rows]
        cell = np.zeros(codes.shape[1], dtype=np.intp)
        has_cell = np.ones(codes.shape[1], dtype=bool)
        for i in varied:
            cell = cell * (self.sizes[i] - 1) + codes[i] - 1
            has_cell &= codes[i] > 0
        for i in free:
            cell = cell * self.sizes[i] + codes[i]
        return np.where(has_cell, cell, -1) == np.arange(self.width(varied, free))[:, None]

    def varying_subsets(self, scopes: Iterable[Scope]) -> list[Scope]:
        """Every subset of any of the scopes in which all variables have several states, in order."""
        subsets: set[Scope] = {()}
        for scope in scopes:
            varying = [i for i in scope if self.sizes[i] > 1]
            for size in range(1, len(varying) + 1):
                subsets.update(combinations(varying, size))
        return sorted(subsets)


class NullFit:
    """The most likely f in F_G, by Newton's method. Vectors over classes leave out the commonest.

    Unless ``penalised`` it is the plain maximum; but if that nearly separates the classes, it is penalised after all.

    Attributes
    ----------
    blocks
        The table's rows, as slices.
    n_odds
        The number of log-odds, which is one less than the number of classes.
    n_lines
        The number of Möbius coefficients that some row has, which are the lines of the ``design``.
    probabilities
        Shaped (classes, rows), the commonest class included.
    value
        The log-likelihood, less the penalty.
    factor
        The lower Cholesky factor of the penalised Hessian, with a line for each coefficient.
    """

    def __init__(self, table: LabelCounts, graph: Graph, budget: Budget, penalised: bool = False) -> None:
        self.table = table
        self._budget = budget
        self.n_odds = len(table.counts) - 1
        scopes = cliques(graph)
        dimension = dimension_of(scopes, table.sizes)
        n_rows = len(table.totals)
        block_rows = max(_FEWEST_BLOCK_ROWS, BLOCK_CELLS // max(dimension, TILTS * len(table.counts)))
        self.blocks = [slice(start, start + block_rows) for start in range(0, n_rows, block_rows)]
        _require_memory_for_fit(dimension, self.n_odds, min(block_rows, n_rows))
        self._subsets = table.varying_subsets(scopes)
        budget.spend(_SUBSET_NANOSECONDS * len(self._subsets) + _CELL_NANOSECONDS * dimension * n_rows)
        self._used = np.any([self._indicators(rows).any(axis=1) for rows in self.blocks], axis=0)
        self.n_lines = int(self._used.sum())
        self._kept_designs: dict[int, Floats] = {}
        self.is_penalised = penalised
        if not self._maximize():
            self.is_penalised = True
            self._maximize()

    def nanoseconds(self, n_columns: int) -> float:
        """The counted work of taking so many columns through the design and the Hessian, as Newton's step does."""
        n_coefficients = self.n_lines * self.n_odds
        n_rows = len(self.table.totals)
        n_products = n_columns * n_coefficients * (n_rows + n_coefficients)
        n_cells = n_rows * self.n_odds * (n_columns + n_coefficients)
        return _CALLS_NANOSECONDS + _PRODUCT_NANOSECONDS * n_products + _CELL_NANOSECONDS * n_cells

    def _indicators(self, rows: slice) -> Any:
        return np.vstack([self.table.indicators(rows, subset) for subset in self._subsets])

    def design(self, rows: slice) -> Floats:
        """One block's indicators, shaped (``n_lines``, rows). The first few blocks are kept."""
        design = self._kept_designs.get(rows.start)
        if design is None:
            design = self._indicators(rows)[self._used].astype(np.float64)
            if (len(self._kept_designs) + 1) * design.size <= 2 * BLOCK_CELLS:
                self._kept_designs[rows.start] = design
        return design

    def weights(self, k: int, m: int, rows: slice) -> Floats:
        """Each row's covariance of its counts of two classes."""
        probabilities = self.probabilities[1:, rows]
        kronecker = 1.0 if k == m else 0.0
        return np.asarray(self.table.totals[rows] * probabilities[k] * (kronecker - probabilities[m]))

    @property
    def residuals(self) -> Floats:
        """The observed counts less the fitted ones, shaped (``n_odds``, rows)."""
        return np.asarray((self.table.counts - self.table.totals * self.probabilities)[1:])

    def _doubt(self) -> Floats:
        """For each row, the chance that two labels drawn from the fit would differ."""
        return np.asarray(1 - (self.probabilities**2).sum(axis=0))

    def _evaluate(self, coefficients: Floats) -> tuple[float, Floats]:
        """The ``value`` and the ``probabilities`` that these coefficients would give."""
        scores = np.zeros(self.table.counts.shape)
        for rows in self.blocks:
            scores[1:, rows] = coefficients.reshape(self.n_odds, -1) @ self.design(rows)
        scores -= logsumexp(scores, axis=0)
        cauchy_penalty = self._has_prior @ np.log1p((coefficients / _PRIOR_SCALE) ** 2)
        ridge_penalty = _NO_RIDGE * (coefficients @ coefficients) / 2
        log_likelihood = np.vdot(self.table.counts, scores)
        return float(log_likelihood - (cauchy_penalty + ridge_penalty)), np.exp(scores)

    def _maximize(self) -> bool:
        """Fit, and return True; or False once a plain fit leaves too little doubt for its number of coefficients."""
        from scipy.linalg import cho_solve, cholesky

        line_has_prior = np.zeros(self.n_lines)
        if self.is_penalised:
            line_has_prior[1:] = 1.0  # The first line is the intercept.
        self._has_prior = np.tile(line_has_prior, self.n_odds)
        tolerance = _PENALISED_TOLERANCE if self.is_penalised else _PLAIN_TOLERANCE
        coefficients = np.zeros(self.n_lines * self.n_odds)
        self.value, self.probabilities = self._evaluate(coefficients)
        for _ in range(_MOST_STEPS):
            self._budget.spend(self.nanoseconds(len(coefficients)))
            # This ridge has the same gradient as the prior at the present coefficients.
            self._ridge = _NO_RIDGE + 2 * self._has_prior / (_PRIOR_SCALE**2 + coefficients**2)
            gradient, hessian = self._derivatives(coefficients)
            diagonal = self._ridge + _RELATIVE_JITTER * hessian.diagonal()
            self.factor = cholesky(hessian + np.diag(diagonal), lower=True)
            step = cho_solve((self.factor, True), gradient)
            if gradient @ step < tolerance:
                break
            coefficients = self._take_step(coefficients, step)
            if not self.is_penalised and self.table.totals @ self._doubt() < len(coefficients) / 2:
                return False
        return True

    def _derivatives(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The gradient of the ``value``, and the Hessian of the negative log-likelihood without the penalty."""
        gradient = -self._ridge * coefficients
        by_classes = np.zeros((self.n_odds, self.n_odds, self.n_lines, self.n_lines))
        residuals = self.residuals
        for rows in self.blocks:
            design = self.design(rows)
            gradient += (residuals[:, rows] @ design.T).ravel()
            for k, m in combinations_with_replacement(range(self.n_odds), 2):
                by_classes[k, m] += (design * self.weights(k, m, rows)) @ design.T
                by_classes[m, k] = by_classes[k, m]
        return gradient, by_classes.transpose(0, 2, 1, 3).reshape(len(gradient), -1)

    def _take_step(self, coefficients: Floats, step: Floats) -> Floats:
        """Halve the step until it does not lower the value, move the fit there, and return the new coefficients."""
        for _ in range(_MOST_HALVINGS):
            moved = coefficients + step
            value, probabilities = self._evaluate(moved)
            if value >= self.value - _ROUNDING * abs(self.value):
                self.value = value
                self.probabilities = probabilities
                return moved
            step = step / 2
        return coefficients

    @cached_property
    def inverse_factor(self) -> Floats:
        """The inverse of the Hessian's Cholesky factor."""
        from scipy.linalg import solve_triangular

        return np.asarray(solve_triangular(self.factor, np.eye(len(self.factor)), lower=True))

    def identifiable(self, lines_of: Callable[[slice], Floats]) -> Callable[[slice], Floats]:
        """Sets of lines, shaped (sets, lines, rows), without their combinations that the design has already.

        The plain fit leaves no information in those. A penalised one does, but only about its own prior.
        """
        if not self.is_penalised:
            return lines_of
        gram: Any = 0.0
        with_design: Any = 0.0
        for rows in self.blocks:
            lines = lines_of(rows)
            gram = gram + lines @ lines.transpose(0, 2, 1)
            products = lines.reshape(-1, lines.shape[-1]) @ self.design(rows).T
            with_design = with_design + products.reshape(*lines.shape[:2], -1)
        projections = with_design @ self._whitening
        new_lengths, axes = np.linalg.eigh(gram - projections @ projections.transpose(0, 2, 1))
        is_new = new_lengths > _LEAST_NEW_LENGTH
        new_axes = np.where(is_new[:, None], axes, 0.0).transpose(0, 2, 1)
        return lambda rows: new_axes @ lines_of(rows)

    @cached_property
    def _whitening(self) -> Floats:
        """The combinations of the design's lines that are an orthonormal basis of their span."""
        gram = sum(self.design(rows) @ self.design(rows).T for rows in self.blocks)
        eigenvalues, axes = np.linalg.eigh(gram)
        in_span = eigenvalues > _RANK_TOLERANCE * eigenvalues.max()
        return np.asarray(axes[:, in_span] / np.sqrt(eigenvalues[in_span]))

    @cached_property
    def inflation(self) -> float:
        """About how many times too large a score statistic comes out, because the fit is surer than the truth.

        A fitted p(1 − p) falls short by the factor 1 − h, where h is the observation's leverage. This averages that.
        """
        whitened = self.inverse_factor.reshape(len(self.factor), self.n_odds, -1).transpose(1, 0, 2)
        leverage = np.zeros(len(self.table.totals))
        for k, m in product(range(self.n_odds), repeat=2):
            covariance = whitened[k].T @ whitened[m]
            for rows in self.blocks:
                design = self.design(rows)
                score_covariances = ((covariance @ design) * design).sum(axis=0)
                leverage[rows] += self.weights(k, m, rows) * score_covariances
        doubt = self._doubt()
        mean_leverage = float(doubt @ leverage / (self.n_odds * (doubt @ self.table.totals)))
        return 1 / (1 - min(mean_leverage, _MOST_LEVERAGE))

    def simulated_residuals(self, rng: np.random.Generator) -> Callable[[slice], Any]:
        """For a block, shaped (classes, rows, simulations): the residuals of labels drawn from the fit, after a refit.

        The refit is one step of Newton's method, which is all that the statistic sees of it to first order. A block's
        labels are drawn again from its own seed whenever they are needed.
        """
        from scipy.linalg import cho_solve

        n_simulations = int(np.clip(_SIMULATED_CELLS // self.probabilities.size, _FEWEST_SIMULATIONS, _SIMULATIONS))
        self._budget.spend(_SIMULATION_PASSES * self.nanoseconds(n_simulations))
        rng_at_block = {}
        gradients = np.zeros((len(self.factor), n_simulations))
        for rows in self.blocks:
            rng_at_block[rows.start] = copy.deepcopy(rng)
            last_drawn = self._drawn_residuals(rows, rng, n_simulations)
            gradients += (self.design(rows) @ last_drawn).reshape(-1, n_simulations)
        gradients += np.sqrt(self._ridge)[:, None] * rng.normal(size=gradients.shape)
        steps = cho_solve((self.factor, True), gradients).reshape(self.n_odds, -1, n_simulations)

        @lru_cache(_KEPT_BLOCKS)
        def after_refit(start: int, stop: int) -> Any:
            rows = slice(start, stop)
            if rows == self.blocks[-1]:
                residuals = last_drawn.copy()
            else:
                residuals = self._drawn_residuals(rows, copy.deepcopy(rng_at_block[start]), n_simulations)
            shifts = self.design(rows).T @ steps
            for k, m in product(range(self.n_odds), repeat=2):
                residuals[k] -= self.weights(k, m, rows)[:, None] * shifts[m]
            return residuals.astype(np.float32)

        return lambda rows: after_refit(rows.start, rows.stop)

    def _drawn_residuals(self, rows: slice, rng: np.random.Generator, n_simulations: int) -> Floats:
        """Counts drawn from the fit less their expectations, shaped (``n_odds``, rows, simulations)."""
        totals = self.table.totals[rows, None]
        probabilities = self.probabilities[:, rows, None]
        repeated = np.broadcast_to(probabilities, (*probabilities.shape[:2], n_simulations))
        counts = drawn_counts(rng, totals, repeated)
        return np.asarray(counts[1:] - totals * probabilities[1:])


def _require_memory_for_fit(dimension: int, n_odds: int, block_rows: int) -> None:
    """Refuse a regression whose Hessian and blocks would pass the memory limit."""
    n_coefficients = dimension * n_odds
    hessian_floats = 5 * n_coefficients**2  # The Hessian, its factor and their working copies.
    block_floats = dimension * block_rows * (2 + n_odds)
    what = f"A logistic regression with {n_coefficients:,} coefficients"
    require_memory(8 * (hessian_floats + block_floats), what, "Use fewer columns, fewer states or a sparser graph")


def drawn_counts(rng: np.random.Generator, totals: Floats, probabilities: Floats) -> Floats:
    """Multinomial counts, with the classes along the first axis."""
    if totals.max() == 1:  # A single label needs only one uniform draw.
        below = probabilities.cumsum(axis=0) > rng.random(probabilities.shape[1:])
        return np.diff(below, axis=0, prepend=False).astype(np.float64)
    counts = rng.multinomial(np.round(totals).astype(np.intp), np.moveaxis(probabilities, 0, -1))
    return np.moveaxis(counts, -1, 0).astype(np.float64)
