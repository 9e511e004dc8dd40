"""The rows that a component is fitted to: many noisy copies of its cluster's rows.

A clique has more cells than a cluster has rows, so the real rows alone would leave most cells empty.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.lookup import Layout
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Codes, Floats, Ints, softmax

# The next four hold at a noise of 1, averaged over the copies. Halving or doubling them moved the benchmark's mean
# log-loss by under 1%.
_REDRAWN = 0.25  # The share of a copy's categories that come from another row of the cluster.
_REDRAWN_NUMBERS = 0.3  # A number's chance of being redrawn, as a share of a category's.
_SLIDE = 0.6  # How far a copy's numbers slide along the difference of two other rows, which keeps their correlations.
_JITTER = 0.2  # How far each number also moves by itself, in the cluster's standard deviations.

_MIN_CLUSTER_COPIES = 100  # Even the lightest cluster gets this many copies.
_LEAST_AGREEMENT = 1e-6  # Added to each copy's agreement with f, so that none has no weight.


class _Blur(NamedTuple):
    """One way in which the copies' counts are blurred. It is done exactly, so that no cell is empty.

    Attributes
    ----------
    share
        The share of the weight that is blurred in this way.
    redraw_chance
        The chance that a cell is redrawn from its column's margin.
    step_chance
        The chance that a number moves to a nearby bin.
    """

    share: float
    redraw_chance: float
    step_chance: float


_BLURS = (_Blur(0.95, 0.02, 0.05), _Blur(0.05, 0.4, 0.2))
_OUTSIDE_SHARE = 0.05  # The share of a column's margin that follows all rows, and not the cluster's.
_MAX_MATRIX_STATES = 128  # A column with more states is only redrawn, which needs no matrix of states by states.
_REFERENCE_BINS = 8  # With more bins than this, a number's steps are likelier and longer in proportion.
_LEAST_REACH = 0.3  # In bins. It is added to the distance over which a step's chance falls to 1/e.
_MAX_STEP_CHANCE = 0.9  # The most that a number's chance of a step can be, however many bins it has.


def noisy_copies(
    rows: WeightedRows, cluster_of_row: Ints, f: CodedFunction, n_copies: int, noise: float, rng: np.random.Generator
) -> list[WeightedRows]:
    """About ``n_copies`` in all, by cluster. They weigh as much as the real rows, in each cluster and class.

    Noise that carries a copy across f's boundary would shift the classes' shares, so such a copy counts for less.
    """
    copies_by_cluster = []
    for cluster in range(cluster_of_row.max() + 1):
        members = rows.where(cluster_of_row == cluster)
        n_cluster_copies = max(_MIN_CLUSTER_COPIES, round(n_copies * members.weights.sum() / rows.weights.sum()))
        sources = members.spread(n_cluster_copies, rng.random())
        codes = _with_noise(members, sources, noise, rng)

        labels = rows.domain.labels(codes)
        label_probabilities = softmax(f.scores(codes))[labels, np.arange(len(labels))]
        agreement = np.sqrt(label_probabilities) + _LEAST_AGREEMENT
        class_agreement = np.maximum(np.bincount(labels, agreement, rows.n_classes), _LEAST_AGREEMENT)
        class_factors = members.by_class.sum(axis=1) / class_agreement
        copies_by_cluster.append(WeightedRows(rows.domain, codes, agreement * class_factors[labels]))
    return copies_by_cluster


def _with_noise(rows: WeightedRows, sources: Ints, noise: float, rng: np.random.Generator) -> Codes:
    """The codes of the source rows with noise, whose strength varies from copy to copy."""
    codes = rows.codes.take(sources, axis=1)
    n_copies = len(sources)
    is_ordered = rows.ordered
    strengths = rng.uniform(0, 2 * noise, n_copies)

    numeric = np.flatnonzero(is_ordered)
    last_bins = np.array([rows.domain.sizes[i] - 1 - rows.domain.informative[i] for i in numeric], np.int16)
    codes[numeric] = _moved_numbers(codes[numeric], last_bins[:, None], strengths, rng)

    redraw_chances = np.where(is_ordered, _REDRAWN * _REDRAWN_NUMBERS, _REDRAWN)[:, None]
    is_redrawn = rng.random((len(is_ordered), n_copies), np.float32) < redraw_chances * strengths
    column, copy = np.nonzero(is_redrawn)
    donors = sources[rng.integers(n_copies, size=len(copy))]
    codes[column, copy] = rows.codes[column, donors]
    return codes


def _moved_numbers(codes: Codes, last_bins: Codes, strengths: Floats, rng: np.random.Generator) -> Floats:
    """Numeric columns' codes, shaped (columns, copies), after a slide and a jitter that keep their mean and spread.

    A code past its column's last bin stands for a missing value, and stays as it is.
    """
    n_copies = len(strengths)
    bins = codes.astype(np.float32)
    is_number = codes <= last_bins
    n_numbers = is_number.sum(axis=1, keepdims=True, dtype=np.float32).clip(1)
    mean = (bins * is_number).sum(axis=1, keepdims=True) / n_numbers
    centered = (bins - mean) * is_number

    slide = np.minimum(_SLIDE * strengths, 1).astype(np.float32)
    moved = mean + np.sqrt(1 - slide**2) * centered
    differences = centered[:, rng.permutation(n_copies)] - centered[:, rng.permutation(n_copies)]
    moved += slide / np.float32(np.sqrt(2)) * differences

    spread = centered.std(axis=1, keepdims=True)
    moved += spread * rng.standard_normal(moved.shape, np.float32) * (_JITTER * strengths)
    return np.where(is_number, np.rint(moved).clip(0, last_bins), bins)


class CountSmoother:
    """Turns a cluster's copies into positive marginals on a layout's tables, which agree wherever those overlap."""

    def __init__(self, layout: Layout, rows: WeightedRows) -> None:
        domain = rows.domain
        self._layout = layout
        self._overall_shares = [rows.shares(i) for i in range(rows.n_predictors)]
        self._n_bins = [
            domain.sizes[i] - domain.informative[i] if is_ordered else 0 for i, is_ordered in enumerate(rows.ordered)
        ]

    def marginals(self, copies: WeightedRows) -> Floats:
        """The blurred marginals of all the layout's tables, end to end."""
        layout = self._layout
        frequencies = layout.scatter(copies.weights[None] / copies.weights.sum(), copies.codes)[0]
        margins = self._column_margins(copies)

        marginals = np.zeros(layout.size)
        for blur in _BLURS:
            transitions = [
                _transitions(margin, blur, n_bins) for margin, n_bins in zip(margins, self._n_bins, strict=True)
            ]
            for scope, place in zip(layout.scopes, layout.slices(), strict=True):
                table = frequencies[place]
                for i in scope:  # Move the first axis last, and blur it. In the end, all are back in order.
                    table = table.reshape(len(margins[i]), -1).T
                    matrix = transitions[i]
                    if matrix is None:
                        redrawn = np.outer(table.sum(axis=1), margins[i])
                        table = (1 - blur.redraw_chance) * table + blur.redraw_chance * redrawn
                    else:
                        table = table @ matrix
                marginals[place] += blur.share * table.ravel()
        return marginals

    def _column_margins(self, copies: WeightedRows) -> list[Floats]:
        """Each column's distribution in the cluster, mixed with a little of that in all rows."""
        n_rows = copies.weights.sum()
        outside_weight = _OUTSIDE_SHARE + 1 / (n_rows + 1)
        margins = []
        for column, overall_shares in zip(copies.predictor_codes, self._overall_shares, strict=True):
            cluster_shares = np.bincount(column, copies.weights, len(overall_shares)) / n_rows
            margins.append((cluster_shares + outside_weight * overall_shares) / (1 + outside_weight))
        return margins


def _transitions(margin: Floats, blur: _Blur, n_bins: int) -> Floats | None:
    """p(new state | old state) as a matrix; or None for so many states that they are only redrawn, with no matrix.

    The first ``n_bins`` states step to nearby ones that are in use. With more bins the steps are likelier and longer.
    """
    if len(margin) > _MAX_MATRIX_STATES:
        return None
    steps = np.eye(len(margin))
    if n_bins:
        bins = np.arange(n_bins)
        stretch = n_bins / _REFERENCE_BINS
        reach = blur.step_chance * stretch / (1 - blur.step_chance) + _LEAST_REACH
        nearness = np.exp(-np.abs(bins[:, None] - bins) / reach) * np.sqrt(margin[bins])
        nearness[bins, bins] = 0.0

        step_chance = min(blur.step_chance * max(1, stretch), _MAX_STEP_CHANCE)
        moves = step_chance * nearness / nearness.sum(axis=1, keepdims=True)
        steps[:n_bins, :n_bins] = (1 - step_chance) * np.eye(n_bins) + moves
    return np.asarray((1 - blur.redraw_chance) * steps + blur.redraw_chance * margin)
