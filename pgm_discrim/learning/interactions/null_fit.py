"""A multinomial logistic regression on a graph's cliques, as the null hypothesis of a test."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import combinations, combinations_with_replacement, product
from typing import Any

import numpy as np

from pgm_discrim.core.graphs import Graph, cliques
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Floats, Scope, logsumexp
from pgm_discrim.support.clock import check_deadline
from pgm_discrim.support.limits import require_memory
from pgm_discrim.theory.capacity import dimension_of

_PRIOR_SCALE = 2.0
"""Where the classes are nearly separable, each coefficient has a Cauchy prior of this scale.

A ridge would shrink a decisive predictor so much that its interactions made up for it, and seemed real.
"""
_NO_RIDGE = 1e-9  # Keeps the plain fit's Hessian invertible where columns repeat.
_MOST_STEPS = 50
_SIMULATIONS, _FEWEST_SIMULATIONS = 999, 199
_SIMULATED_CELLS = 2**24  # Rows times classes times simulations. A long table gets fewer simulations.
TILTS = 400  # Directions of importance sampling for one far tail.
_FEWEST_BLOCK_ROWS, _KEPT_BLOCKS = 2048, 8
BLOCK_CELLS = 2**22
"""The most numbers in an array over one block of rows. Sums run block by block, so memory does not grow with rows."""


class LabelCounts:
    """Complete, labelled rows, as the distinct values of the predictors with the count of each class at each.

    States are recoded by how common they are, and classes that no row has are dropped.
    """

    def __init__(self, rows: WeightedRows) -> None:
        codes, counts = rows.class_counts()
        self.counts: Floats = counts[np.argsort(-counts.sum(axis=1), kind="stable")[: counts.any(axis=1).sum()]]
        self.totals, self.sizes = self.counts.sum(axis=0), []
        for column in codes:
            weights = np.bincount(np.maximum(column, 0), self.totals, 1)
            column[:] = np.argsort(np.argsort(-weights, kind="stable"))[np.maximum(column, 0)]
            self.sizes.append(max(1, int((weights > 0).sum())))
        self.codes = codes

    def width(self, varied: Scope, free: Scope = ()) -> int:
        """The number of ``indicators``."""
        return math.prod(self.sizes[i] - 1 for i in varied) * math.prod(self.sizes[i] for i in free)

    def indicators(self, rows: slice, varied: Scope, free: Scope = ()) -> Any:
        """Shaped (cells, rows): a line for each cell in which no ``varied`` variable has its commonest state."""
        codes = self.codes[:, rows]
        cell, inside = np.zeros(codes.shape[1], dtype=np.intp), np.ones(codes.shape[1], dtype=bool)
        for i in varied:
            cell, inside = cell * (self.sizes[i] - 1) + codes[i] - 1, inside & (codes[i] > 0)
        for i in free:
            cell = cell * self.sizes[i] + codes[i]
        return np.where(inside, cell, -1) == np.arange(self.width(varied, free))[:, None]


class NullFit:
    """The most likely f in F_G, by Newton's method. Vectors over classes leave out the commonest.

    Unless ``penalised`` it is the plain maximum; but if that nearly separates the classes, it is penalised after all.

    Attributes
    ----------
    blocks
        The table's rows, as slices.
    n_lines
        The number of Möbius coefficients that some row has, which are the lines of the ``design``.
    probabilities
        Shaped (classes, rows), the commonest class included.
    value
        The log-likelihood, less the penalty.
    """

    def __init__(self, table: LabelCounts, graph: Graph, deadline: float, penalised: bool = False) -> None:
        self.table, self._deadline, scopes = table, deadline, cliques(graph)
        self.n_odds, d = len(table.counts) - 1, dimension_of(scopes, table.sizes)
        step = max(_FEWEST_BLOCK_ROWS, BLOCK_CELLS // max(d, TILTS * len(table.counts)))
        self.blocks = [slice(start, start + step) for start in range(0, len(table.totals), step)]
        size = 40 * (d * self.n_odds) ** 2 + 8 * d * min(step, len(table.totals)) * (2 + self.n_odds)
        what = f"A logistic regression with {d * self.n_odds:,} coefficients"
        require_memory(size, what, "Use fewer columns, fewer states or a sparser graph")
        varying = [tuple(i for i in scope if table.sizes[i] > 1) for scope in scopes]
        self._subsets = sorted({(), *(s for own in varying for n in range(len(own) + 1) for s in combinations(own, n))})
        self._used = np.any([self._indicators(rows).any(axis=1) for rows in self.blocks], axis=0)
        self.n_lines = int(self._used.sum())
        self._kept: dict[int, Floats] = {}
        self.is_penalised = penalised
        if not self._maximize():
            self.is_penalised = True
            self._maximize()

    def _indicators(self, rows: slice) -> Any:
        return np.vstack([self.table.indicators(rows, subset) for subset in self._subsets])

    def design(self, rows: slice) -> Floats:
        """One block's indicators, shaped (``n_lines``, rows). The first few blocks are kept."""
        found = self._kept.get(rows.start)
        if found is None:
            found = self._indicators(rows)[self._used].astype(np.float64)
            if (len(self._kept) + 1) * found.size <= 2 * BLOCK_CELLS:
                self._kept[rows.start] = found
        return found

    def weights(self, k: int, m: int, rows: slice) -> Floats:
        """Each row's covariance of its counts of two classes."""
        chances = self.probabilities[1:, rows]
        return np.asarray(self.table.totals[rows] * chances[k] * ((k == m) - chances[m]))

    @property
    def residuals(self) -> Floats:
        return np.asarray((self.table.counts - self.table.totals * self.probabilities)[1:])

    def _at(self, coefficients: Floats) -> tuple[float, Floats]:
        scores = np.zeros(self.table.counts.shape)
        for rows in self.blocks:
            scores[1:, rows] = coefficients.reshape(self.n_odds, -1) @ self.design(rows)
        scores -= logsumexp(scores, axis=0)
        prior = (
            self._has_prior @ np.log1p((coefficients / _PRIOR_SCALE) ** 2)
            + _NO_RIDGE * (coefficients @ coefficients) / 2
        )
        return float(np.vdot(self.table.counts, scores) - prior), np.exp(scores)

    def _maximize(self) -> bool:
        """Fit, unless the plain maximum turns out to leave less doubt about the labels than it has coefficients."""
        from scipy.linalg import cho_solve, cholesky

        d, classes = self.n_lines, range(self.n_odds)
        self._has_prior = np.tile(np.where(np.arange(d), float(self.is_penalised), 0.0), self.n_odds)
        coefficients = np.zeros(d * self.n_odds)
        self.value, self.probabilities = self._at(coefficients)
        for _ in range(_MOST_STEPS):
            check_deadline(self._deadline)
            self._penalty = _NO_RIDGE + 2 * self._has_prior / (_PRIOR_SCALE**2 + coefficients**2)  # As a ridge.
            parts, gradient, residuals = (
                np.zeros((self.n_odds, self.n_odds, d, d)),
                -self._penalty * coefficients,
                self.residuals,
            )
            for rows in self.blocks:
                design = self.design(rows)
                gradient += (residuals[:, rows] @ design.T).ravel()
                for k, m in combinations_with_replacement(classes, 2):
                    parts[k, m] = parts[m, k] = parts[k, m] + (design * self.weights(k, m, rows)) @ design.T
            hessian = parts.transpose(0, 2, 1, 3).reshape(len(gradient), -1)
            self.factor = cholesky(hessian + np.diag(self._penalty + 1e-13 * hessian.diagonal()), lower=True)
            step = cho_solve((self.factor, True), gradient)
            if gradient @ step < (1e-4 if self.is_penalised else 1e-12):
                break
            for _ in range(30):
                value, probabilities = self._at(coefficients + step)
                if value >= self.value - 1e-12 * abs(self.value):
                    coefficients, self.value, self.probabilities = coefficients + step, value, probabilities
                    break
                step /= 2
            doubt = float(self.table.totals @ (1 - (self.probabilities**2).sum(axis=0)))
            if not self.is_penalised and doubt < len(coefficients) / 2:
                return False
        return True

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
        inside: Any = 0.0
        for rows in self.blocks:
            lines = lines_of(rows)
            gram = gram + lines @ lines.transpose(0, 2, 1)
            inside = inside + (lines.reshape(-1, lines.shape[-1]) @ self.design(rows).T).reshape(*lines.shape[:2], -1)
        inside = inside @ self._whitening
        sizes, axes = np.linalg.eigh(gram - inside @ inside.transpose(0, 2, 1))
        kept = (axes * (sizes > 1e-6)[:, None]).transpose(0, 2, 1)
        return lambda rows: kept @ lines_of(rows)

    @cached_property
    def _whitening(self) -> Floats:
        """The combinations of the design's lines that are an orthonormal basis of their span."""
        sizes, axes = np.linalg.eigh(sum(self.design(rows) @ self.design(rows).T for rows in self.blocks))
        kept = sizes > 1e-11 * sizes.max()
        return np.asarray(axes[:, kept] / np.sqrt(sizes[kept]))

    @cached_property
    def inflation(self) -> float:
        """About how many times too large a score statistic comes out, because the fit is surer than the truth.

        A fitted p(1 − p) falls short by the factor 1 − h, where h is the observation's leverage. This averages that.
        """
        whitened = self.inverse_factor.reshape(len(self.factor), self.n_odds, -1).transpose(1, 0, 2)
        leverage, classes = np.zeros(len(self.table.totals)), range(self.n_odds)
        for k, m in product(classes, classes):
            covariance = whitened[k].T @ whitened[m]
            for rows in self.blocks:
                leverage[rows] += self.weights(k, m, rows) * (covariance @ self.design(rows) * self.design(rows)).sum(
                    axis=0
                )
        doubt = 1 - (self.probabilities**2).sum(axis=0)
        mean = float(doubt @ leverage / (self.n_odds * (doubt @ self.table.totals)))
        return 1 / (1 - min(mean, 0.9))

    def simulated_residuals(self, rng: np.random.Generator) -> Callable[[slice], Any]:
        """For a block, shaped (classes, rows, simulations): the residuals of labels drawn from the fit, after a refit.

        The refit is one step of Newton's method, which is all that the statistic sees of it to first order. A block's
        labels are drawn again from its own seed whenever they are needed.
        """
        from scipy.linalg import cho_solve

        n = int(np.clip(_SIMULATED_CELLS // self.probabilities.size, _FEWEST_SIMULATIONS, _SIMULATIONS))
        starts = {}

        def noise(rows: slice, source: np.random.Generator) -> Floats:
            totals, chances = self.table.totals[rows], self.probabilities[:, rows, None]
            counts = drawn_counts(source, totals[:, None], np.broadcast_to(chances, (*chances.shape[:2], n)))
            return np.asarray(counts[1:] - totals[:, None] * chances[1:])

        gradients = np.zeros((len(self.factor), n))
        for rows in self.blocks:
            starts[rows.start] = copy.deepcopy(rng)
            last = noise(rows, rng)
            gradients += (self.design(rows) @ last).reshape(-1, n)
        gradients += np.sqrt(self._penalty)[:, None] * rng.normal(size=gradients.shape)
        steps = cho_solve((self.factor, True), gradients).reshape(self.n_odds, -1, n)

        @lru_cache(_KEPT_BLOCKS)
        def residuals(start: int, stop: int) -> Any:
            rows = slice(start, stop)
            found = last.copy() if rows == self.blocks[-1] else noise(rows, copy.deepcopy(starts[start]))
            shifts = self.design(rows).T @ steps
            for k, m in product(range(self.n_odds), repeat=2):
                found[k] -= self.weights(k, m, rows)[:, None] * shifts[m]
            return found.astype(np.float32)

        return lambda rows: residuals(rows.start, rows.stop)


def drawn_counts(rng: np.random.Generator, totals: Floats, probabilities: Floats) -> Floats:
    """Multinomial counts, with the classes along the first axis."""
    if totals.max() == 1:
        below = probabilities.cumsum(axis=0) > rng.random(probabilities.shape[1:])
        return np.diff(below, axis=0, prepend=False).astype(np.float64)
    counts = rng.multinomial(np.round(totals).astype(np.intp), np.moveaxis(probabilities, 0, -1))
    return np.moveaxis(counts, -1, 0).astype(np.float64)
