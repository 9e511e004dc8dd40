"""Shapley values of a row's observed cells, where the value of a coalition S is P(class | the cells in S)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pgm_discrim.errors import NonPositiveError
from pgm_discrim.model.case_query import CaseQuery
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, Ints, Mask, logsumexp
from pgm_discrim.support.wording import smoothing_advice

MOST_EXACT = 14
"""Up to this many cells, all their subsets are scored: 16,384 of them, in some tens of milliseconds."""

_FIRST_PAIRS = 64  # Pairs of opposite orders before the error is first estimated. Fewer would miss rare large moves.
_FEWEST_PAIRS = 4  # The same when the work is rationed.
_MOST_PAIRS = 2**16
_MANY, _SPARSE = 100, 0.25  # Of so many cells, the subsets with under this share of the variables are scored apart.
_BLOCK_CELLS = 2**22  # Codes of the subsets that are scored at once.


@dataclass(frozen=True)
class CoalitionValue:
    """The value of a coalition: the posterior of ``positive`` against the ``negatives``, on some scale."""

    positive: int
    negatives: list[int]
    scale: str

    def __call__(self, scores: Floats) -> Floats:
        """From class scores. It is NaN where both sides are ruled out."""
        with np.errstate(invalid="ignore"):
            odds = scores[self.positive] - logsumexp(scores[self.negatives], axis=0)
            if self.scale == "probability":
                return np.asarray(np.exp(-np.logaddexp(0.0, -odds)))
        if np.isinf(odds).any():
            raise NonPositiveError(
                "Some cells rule a class out, so their log-odds are infinite and cannot be shared. Use "
                f'scale="probability". {smoothing_advice()}'
            )
        return np.asarray(odds)


class Shapley:
    """Shares each row's move from the prior among its findings, certain or not.

    Parameters
    ----------
    seconds
        A ration of work for each sampled row, as guessed by ``CaseInference.nanoseconds``. It outranks ``tol``.
    """

    def __init__(self, query: CaseQuery, payoff: CoalitionValue, tol: float, seed: int, seconds: float) -> None:
        self._inference, self._payoff = query.inference, payoff
        self.base = float(payoff(query.scorer.class_scores(Evidence.blank(len(query.domain))))[0])
        """The value of the empty coalition."""
        self._tol, self._seed, self._seconds = tol, seed, seconds
        self._linked = np.array(sorted(query.inference.linked), dtype=np.intp)

    def of_row(self, row: Evidence, whole: float) -> tuple[Floats, float]:
        """A value per predictor, and their largest standard error. ``whole`` is the value of all its cells."""
        cells, values = self._linked[row.has_finding[self._linked, 0]], np.zeros(self._inference.domain.n_predictors)
        if len(cells) < 2:
            values[cells] = whole - self.base
            return values, 0.0
        most = _MOST_PAIRS
        if self._seconds < math.inf:
            rng = np.random.default_rng(self._seed)
            trial = rng.random((len(cells), 32)) < np.linspace(0, 1, 32)
            n_subsets = 1e9 * self._seconds / self._inference.nanoseconds(self._rows(row, cells, trial))
            most = int(np.clip(n_subsets / (2 * len(cells)), _FEWEST_PAIRS, most))
        if len(cells) <= MOST_EXACT and 2 ** len(cells) <= 2 * len(cells) * most:
            values[cells] = self._exact(row, cells, whole)
            return values, 0.0
        payoffs, rng = partial(self._payoffs, row, cells), np.random.default_rng(self._seed)
        values[cells], error = by_permutations(payoffs, len(cells), (self.base, whole), rng, self._tol, most)
        return values, error

    def _rows(self, row: Evidence, cells: Ints, kept: Mask) -> Evidence:
        """A row for each column of ``kept``, which says which of the cells it has."""
        findings = np.zeros((len(row.codes), kept.shape[1]), dtype=bool)
        findings[cells] = kept
        return row.keeping(findings)

    def _payoffs(self, row: Evidence, cells: Ints, kept: Mask) -> Floats:
        """The value of each subset. The smallest go together, since another method may suit rows so sparse."""
        order, payoffs = np.argsort(kept.sum(axis=0), kind="stable"), np.empty(kept.shape[1])
        sparse = np.count_nonzero(kept.sum(axis=0) < _SPARSE * len(row.codes)) if len(cells) > _MANY else 0
        for band in np.split(order, [sparse]):
            for start in range(0, len(band), step := max(1, _BLOCK_CELLS // len(row.codes))):
                subsets = self._rows(row, cells, kept[:, (block := band[start : start + step])])
                payoffs[block] = self._payoff(self._inference.subset_scores(subsets, self._seconds < math.inf))
        return payoffs

    def _exact(self, row: Evidence, cells: Ints, whole: float) -> Floats:
        n = len(cells)
        kept = (np.arange(2**n) >> np.arange(n)[:, None]) & 1 > 0
        payoffs = np.concatenate([[self.base], self._payoffs(row, cells, kept[:, 1:-1]), [whole]])
        # The chance that just these cells come before a given other one, in a random order.
        chances = np.array([1 / (n * math.comb(n - 1, size)) for size in range(n)] + [0.0])[kept.sum(axis=0)]
        pairs = ((payoffs.reshape(-1, 2, 2**j), chances.reshape(-1, 2, 2**j)) for j in range(n))
        return np.array([((payoff[:, 1] - payoff[:, 0]) * chance[:, 0]).sum() for payoff, chance in pairs])


def by_permutations(
    payoffs_of: Callable[[Mask], Floats],
    n: int,
    ends: tuple[float, float],
    rng: np.random.Generator,
    tol: float,
    most: int = _MOST_PAIRS,
) -> tuple[Floats, float]:
    """Antithetic permutation sampling: each cell's mean contribution over random orders and their reverses.

    ``ends`` are the values of none of the n cells and of all. The second result is the largest standard error.
    """
    count, wanted, mean, squares = 0, min(_FIRST_PAIRS, most), np.zeros(n), np.zeros(n)
    while count < wanted:
        size = min(wanted - count, max(1, _BLOCK_CELLS // (2 * n * n)))
        places = rng.permuted(np.tile(np.arange(n), (size, 1)), axis=1)
        places = np.vstack([places, n - 1 - places])
        kept = (places.T[:, :, None] < np.arange(1, n)).reshape(n, -1)
        payoffs = payoffs_of(kept).reshape(2 * size, n - 1)
        moves = np.take_along_axis(np.diff(payoffs, prepend=ends[0], append=ends[1]), places, axis=1)
        moves = (moves[:size] + moves[size:]) / 2
        before, count = mean, count + size
        mean = before + (moves - before).sum(axis=0) / count
        squares += ((moves - before) * (moves - mean)).sum(axis=0)
        if count == wanted and (variance := float(squares.max()) / (count - 1)) > count * tol**2:
            wanted = min(most, 4 * count, math.ceil(1.2 * variance / tol**2))
    return mean, math.sqrt(abs(variance) / count)
