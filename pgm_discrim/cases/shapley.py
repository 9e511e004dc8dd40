"""Shapley values of a row's observed cells, where the value of a coalition S is P(class | the cells in S)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pgm_discrim.errors import NonPositiveError
from pgm_discrim.model.case_query import CaseQuery
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, Ints, Mask, logsumexp
from pgm_discrim.support.wording import smoothing_advice

MOST_EXACT = 14
"""Up to this many cells, all their subsets are scored: 16,384 of them, in some tens of milliseconds."""

# Sampling takes the cells in random orders. A "pair" is one order and its reverse.
_FIRST_PAIRS = 64  # Drawn before the error is first estimated. Fewer would miss rare large moves.
_FEWEST_PAIRS = 4  # Drawn however small the time budget is.
_MOST_PAIRS = 2**16  # A round figure, at which sampling stops even if the tolerance is not met.
_MOST_GROWTH = 4  # The sample grows by at most this factor between two estimates of its error.
_OVERSHOOT = 1.2  # The sample aims at this multiple of the size that its estimated variance calls for.

_TRIAL_SUBSETS = 32  # Subsets, from empty to full, from which the time to score one is guessed.
_MANY_CELLS = 100  # In a row with more cells than this, the sparse subsets are scored apart from the others.
_SPARSE_SHARE = 0.25  # A subset is sparse if it has under this share of the variables.
_BLOCK_CELLS = 2**22  # Codes of the subsets that are scored at once. A round figure that bounds memory.


class ShapleyValues(NamedTuple):
    """The Shapley values of some rows.

    Attributes
    ----------
    values
        Shaped (predictors, rows).
    standard_errors
        The largest in each row, which is 0 where the values are exact.
    base_value
        The payoff of the empty coalition, which the values move from.
    """

    values: Floats
    standard_errors: Floats
    base_value: float


@dataclass(frozen=True)
class CoalitionValue:
    """A coalition's payoff: the posterior of ``positive`` against the ``negatives``, as a probability or log-odds."""

    positive: int
    negatives: list[int]
    scale: str

    def __call__(self, scores: Floats) -> Floats:
        """Each row's payoff, from scores shaped (classes, rows). It is NaN where both sides are ruled out."""
        with np.errstate(invalid="ignore"):
            log_odds = scores[self.positive] - logsumexp(scores[self.negatives], axis=0)
            if self.scale == "probability":
                return np.asarray(np.exp(-np.logaddexp(0.0, -log_odds)))
        if np.isinf(log_odds).any():
            raise NonPositiveError(
                "Some cells rule a class out, so their log-odds are infinite and cannot be shared. Use "
                f'scale="probability". {smoothing_advice()}'
            )
        return np.asarray(log_odds)


class Shapley:
    """Shares each row's move from the prior among its findings, certain or not.

    Parameters
    ----------
    seconds
        The budget for each sampled row, as guessed by ``CaseInference.nanoseconds``. It outranks ``tol``.

    Attributes
    ----------
    base_value
        The payoff of the empty coalition.
    """

    def __init__(self, query: CaseQuery, payoff: CoalitionValue, tol: float, seed: int, seconds: float) -> None:
        self._inference = query.inference
        self._payoff = payoff
        self._tol = tol
        self._seed = seed
        self._seconds = seconds
        self._has_budget = seconds < math.inf
        prior_scores = query.scorer.class_scores(Evidence.blank(len(query.domain)))
        self.base_value = float(payoff(prior_scores)[0])
        self._linked = np.array(sorted(query.inference.linked), dtype=np.intp)

    def of_row(self, row: Evidence, full_value: float) -> tuple[Floats, float]:
        """A value per predictor, and their largest standard error. ``full_value`` is the payoff of the whole row."""
        cells = self._linked[row.has_finding[self._linked, 0]]
        n_cells = len(cells)
        values = np.zeros(self._inference.domain.n_predictors)
        if n_cells < 2:
            values[cells] = full_value - self.base_value
            return values, 0.0

        most_pairs = self._affordable_pairs(row, cells)
        n_sampled_subsets = 2 * n_cells * most_pairs
        if n_cells <= MOST_EXACT and 2**n_cells <= n_sampled_subsets:
            values[cells] = self._exact(row, cells, full_value)
            return values, 0.0

        payoffs_of = partial(self._payoffs, row, cells)
        rng = np.random.default_rng(self._seed)
        values[cells], error = by_permutations(
            payoffs_of, n_cells, self.base_value, full_value, rng, self._tol, most_pairs
        )
        return values, error

    def _affordable_pairs(self, row: Evidence, cells: Ints) -> int:
        """How many pairs of opposite orders the time budget allows for this row."""
        if not self._has_budget:
            return _MOST_PAIRS
        rng = np.random.default_rng(self._seed)
        trial_subsets = rng.random((len(cells), _TRIAL_SUBSETS)) < np.linspace(0, 1, _TRIAL_SUBSETS)
        subset_nanoseconds = self._inference.nanoseconds(_subset_rows(row, cells, trial_subsets))
        n_subsets = 1e9 * self._seconds / subset_nanoseconds
        return int(np.clip(n_subsets / (2 * len(cells)), _FEWEST_PAIRS, _MOST_PAIRS))

    def _payoffs(self, row: Evidence, cells: Ints, subsets: Mask) -> Floats:
        """The payoff of each subset of the cells. ``subsets`` is shaped (cells, subsets).

        The smallest subsets are scored together, since another method of inference may suit rows so sparse.
        """
        n_variables = len(row.codes)
        subset_sizes = subsets.sum(axis=0)
        by_size = np.argsort(subset_sizes, kind="stable")
        n_sparse = np.count_nonzero(subset_sizes < _SPARSE_SHARE * n_variables) if len(cells) > _MANY_CELLS else 0

        payoffs = np.empty(subsets.shape[1])
        block_size = max(1, _BLOCK_CELLS // n_variables)
        for band in np.split(by_size, [n_sparse]):
            for start in range(0, len(band), block_size):
                block = band[start : start + block_size]
                subset_rows = _subset_rows(row, cells, subsets[:, block])
                scores = self._inference.subset_scores(subset_rows, one_off=self._has_budget)
                payoffs[block] = self._payoff(scores)
        return payoffs

    def _exact(self, row: Evidence, cells: Ints, full_value: float) -> Floats:
        """The cells' Shapley values, from the payoffs of all their subsets."""
        n_cells = len(cells)
        # Subset number k has cell j if bit j of k is set. So the first is empty, and the last is full.
        subsets = ((np.arange(2**n_cells) >> np.arange(n_cells)[:, None]) & 1) > 0
        inner_payoffs = self._payoffs(row, cells, subsets[:, 1:-1])
        payoffs = np.concatenate([[self.base_value], inner_payoffs, [full_value]])

        # A subset's weight is the chance that just its cells come before a given other one, in a random order.
        weight_by_size = [1 / (n_cells * math.comb(n_cells - 1, size)) for size in range(n_cells)]
        weights = np.array([*weight_by_size, 0.0])[subsets.sum(axis=0)]

        values = np.empty(n_cells)
        for j in range(n_cells):
            by_bit = (-1, 2, 2**j)  # The middle axis says whether the subset has cell j.
            paired_payoffs = payoffs.reshape(by_bit)
            gains = paired_payoffs[:, 1] - paired_payoffs[:, 0]
            values[j] = (gains * weights.reshape(by_bit)[:, 0]).sum()
        return values


def _subset_rows(row: Evidence, cells: Ints, subsets: Mask) -> Evidence:
    """A copy of the row for each subset, with only that subset's findings. ``subsets`` is shaped (cells, subsets)."""
    kept = np.zeros((len(row.codes), subsets.shape[1]), dtype=bool)
    kept[cells] = subsets
    return row.keeping(kept)


def by_permutations(
    payoffs_of: Callable[[Mask], Floats],
    n_cells: int,
    base_value: float,
    full_value: float,
    rng: np.random.Generator,
    tol: float,
    most_pairs: int,
) -> tuple[Floats, float]:
    """Each cell's Shapley value, and the largest standard error, by antithetic permutation sampling.

    A cell's value is its mean contribution over random orders and their reverses. ``payoffs_of`` takes subsets shaped
    (cells, subsets). ``base_value`` and ``full_value`` are the payoffs of no cells and of all.
    """
    pairs_at_once = max(1, _BLOCK_CELLS // (2 * n_cells * n_cells))
    n_drawn = 0
    n_wanted = min(_FIRST_PAIRS, most_pairs)
    mean = np.zeros(n_cells)
    squared_deviations = np.zeros(n_cells)
    while n_drawn < n_wanted:
        n_pairs = min(n_wanted - n_drawn, pairs_at_once)
        ranks = rng.permuted(np.tile(np.arange(n_cells), (n_pairs, 1)), axis=1)
        contributions = _paired_contributions(payoffs_of, ranks, base_value, full_value)

        # Welford's update of a mean and a variance, for a batch at a time.
        n_drawn += n_pairs
        old_mean = mean
        mean = old_mean + (contributions - old_mean).sum(axis=0) / n_drawn
        squared_deviations += ((contributions - old_mean) * (contributions - mean)).sum(axis=0)

        if n_drawn == n_wanted:
            variance = float(squared_deviations.max()) / (n_drawn - 1)
            if variance > n_drawn * tol**2:
                n_wanted = min(most_pairs, _MOST_GROWTH * n_drawn, math.ceil(_OVERSHOOT * variance / tol**2))
    return mean, math.sqrt(abs(variance) / n_drawn)


def _paired_contributions(
    payoffs_of: Callable[[Mask], Floats], ranks: Ints, base_value: float, full_value: float
) -> Floats:
    """What each cell adds to the payoff when its turn comes, averaged over an order and its reverse.

    ``ranks`` has each cell's turn in each order. It and the result are shaped (orders, cells).
    """
    n_pairs, n_cells = ranks.shape
    both_ways = np.vstack([ranks, n_cells - 1 - ranks])
    prefixes = (both_ways.T[:, :, None] < np.arange(1, n_cells)).reshape(n_cells, -1)
    payoffs = payoffs_of(prefixes).reshape(2 * n_pairs, n_cells - 1)
    gains_by_turn = np.diff(payoffs, prepend=base_value, append=full_value)
    gains_by_cell = np.take_along_axis(gains_by_turn, both_ways, axis=1)
    return np.asarray((gains_by_cell[:n_pairs] + gains_by_cell[n_pairs:]) / 2)
