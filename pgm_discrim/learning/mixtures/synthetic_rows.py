"""The rows that a component is fitted to: many noisy copies of its cluster's rows.

A clique has more cells than a cluster has rows, so the real rows alone would leave most cells empty.
"""

from __future__ import annotations

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.lookup import Layout
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Codes, Floats, Ints, softmax

# At a noise of 1, averaged over the copies. Halving or doubling them moved the benchmark's mean log-loss by under 1%.
_REDRAWN = 0.25  # The share of a copy's categories that come from another row of the cluster.
_REDRAWN_NUMBERS = 0.3  # Numbers are redrawn this much as often.
_SLIDE = 0.6  # How far its numbers slide along the difference of two other rows, which keeps their correlations.
_JITTER = 0.2  # How far each also moves by itself, in the cluster's standard deviations.

_BLURS = ((0.95, 0.02, 0.05), (0.05, 0.4, 0.2))
"""The copies' counts are then blurred exactly, so that no cell is empty. Each entry has a share of the weight, the
chance that a cell is redrawn from its column's margin, and the chance that a number moves to a nearby bin."""
_MATRIX_STATES = 128
_OUTSIDE_SHARE = 0.05  # The share of that margin which follows all rows, and not the cluster's.


def noisy_copies(
    rows: WeightedRows, cluster: Ints, f: CodedFunction, n: int, noise: float, rng: np.random.Generator
) -> list[WeightedRows]:
    """About ``n`` copies in all, by cluster. They weigh as much as the real rows, in each cluster and class.

    Noise that carries a copy across f's boundary would shift the classes' shares, so such a copy counts for less.
    """
    parts = []
    for h in range(cluster.max() + 1):
        own = rows.where(cluster == h)
        sources = own.spread(max(100, round(n * own.weights.sum() / rows.weights.sum())), rng.random())
        codes = _disturbed(own, sources, noise, rng)
        labels = rows.domain.labels(codes)
        agreement = np.sqrt(softmax(f.scores(codes))[labels, np.arange(len(labels))]) + 1e-6
        totals = own.by_class.sum(axis=1) / np.maximum(np.bincount(labels, agreement, rows.n_classes), 1e-6)
        parts.append(WeightedRows(rows.domain, codes, agreement * totals[labels]))
    return parts


def _disturbed(rows: WeightedRows, sources: Ints, noise: float, rng: np.random.Generator) -> Codes:
    """The source rows with noise, whose strength varies from copy to copy. It keeps each number's mean and spread."""
    codes, n, scaled = rows.codes.take(sources, axis=1), len(sources), rows.ordered
    strength = rng.uniform(0, 2 * noise, n)
    numbers = np.flatnonzero(scaled)
    last = np.array([rows.domain.sizes[i] - 1 - rows.domain.informative[i] for i in numbers], np.int16)[:, None]
    real, is_number = codes[numbers].astype(np.float32), codes[numbers] <= last
    mean = (real * is_number).sum(axis=1, keepdims=True) / is_number.sum(axis=1, keepdims=True, dtype="f").clip(1)
    centered = (real - mean) * is_number
    slide = np.minimum(_SLIDE * strength, 1).astype(np.float32)
    moved = mean + np.sqrt(1 - slide**2) * centered
    moved += slide / np.float32(np.sqrt(2)) * (centered[:, rng.permutation(n)] - centered[:, rng.permutation(n)])
    moved += centered.std(axis=1, keepdims=True) * rng.standard_normal(moved.shape, np.float32) * (_JITTER * strength)
    codes[numbers] = np.where(is_number, np.rint(moved).clip(0, last), real)
    chance = np.where(scaled, _REDRAWN * _REDRAWN_NUMBERS, _REDRAWN)[:, None]
    column, copy = np.nonzero(rng.random((len(scaled), n), np.float32) < chance * strength)
    codes[column, copy] = rows.codes[column, sources[rng.integers(n, size=len(copy))]]
    return codes


class CountSmoother:
    """Turns a cluster's copies into positive marginals on a layout's tables, which agree wherever those overlap."""

    def __init__(self, layout: Layout, rows: WeightedRows) -> None:
        self._layout, self._overall = layout, [rows.shares(i) for i in range(rows.n_predictors)]
        domain = rows.domain
        self._on_scale = [(domain.sizes[i] - domain.informative[i]) * bool(own) for i, own in enumerate(rows.ordered)]

    def __call__(self, copies: WeightedRows) -> Floats:
        n_rows = copies.weights.sum()
        counts = self._layout.scatter(copies.weights[None] / n_rows, copies.codes)[0]
        outside = _OUTSIDE_SHARE + 1 / (n_rows + 1)
        margins = [
            (np.bincount(column, copies.weights, len(overall)) / n_rows + outside * overall) / (1 + outside)
            for column, overall in zip(copies.predictor_codes, self._overall, strict=True)
        ]
        result = np.zeros(self._layout.size)
        for share, redrawn, stepped in _BLURS:
            moves = [_moves(own, redrawn, stepped, n) for own, n in zip(margins, self._on_scale, strict=True)]
            for scope, place in zip(self._layout.scopes, self._layout.slices(), strict=True):
                values = counts[place]
                for i in scope:  # Blur the first axis, and move it last.
                    values, move = values.reshape(len(margins[i]), -1).T, moves[i]
                    if move is None:
                        values = (1 - redrawn) * values + redrawn * np.outer(values.sum(axis=1), margins[i])
                    else:
                        values = values @ move
                result[place] += share * values.ravel()
        return result


def _moves(margin: Floats, redrawn: float, stepped: float, n_bins: int) -> Floats | None:
    """p(new state | old state) as a matrix; or None for so many states that they are only redrawn, with no matrix.

    The first ``n_bins`` states step to nearby ones that are in use. With more bins its steps are likelier and longer.
    """
    if len(margin) > _MATRIX_STATES:
        return None
    bins, stretch, moves = np.arange(n_bins), n_bins / 8, np.eye(len(margin))
    if n_bins:
        near = np.exp(-np.abs(bins[:, None] - bins) / (stepped * stretch / (1 - stepped) + 0.3)) * np.sqrt(margin[bins])
        near[bins, bins] = 0.0
        moving = min(stepped * max(1, stretch), 0.9)
        moves[:n_bins, :n_bins] = (1 - moving) * np.eye(n_bins) + moving * near / near.sum(axis=1, keepdims=True)
    return np.asarray((1 - redrawn) * moves + redrawn * margin)
