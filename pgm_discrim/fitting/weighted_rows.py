"""Encoded training rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction, function_over
from pgm_discrim.core.lookup import distinct
from pgm_discrim.core.table import Table
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.scales import scaled_levels
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, Scope

_UNSEEN_WEIGHT = 0.5
"""The weight that ``shares`` adds to every state, so that one that no row has keeps a positive share."""


@dataclass(frozen=True)
class WeightedRows:
    """Rows of codes for every variable of ``domain``, the class included, each with a weight.

    ``codes`` is shaped (variables, rows), and ``weights`` (rows,).
    """

    domain: Domain
    codes: Codes
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def n_predictors(self) -> int:
        return self.domain.n_predictors

    @property
    def n_classes(self) -> int:
        return self.domain.n_classes

    @property
    def labels(self) -> Codes:
        return self.domain.labels(self.codes)

    @property
    def predictor_codes(self) -> Codes:
        return self.domain.predictor_codes(self.codes)

    @property
    def complete(self) -> Mask:
        """Which rows have every variable, the class included."""
        return np.asarray(self.codes.min(axis=0) >= 0)

    @property
    def ordered(self) -> Mask:
        """Which predictors are numbers on a scale."""
        return np.array([levels is not None for levels in scaled_levels(self.domain.predictors)], dtype=bool)

    def taken(self, positions: Ints) -> WeightedRows:
        """The rows at these positions, which may repeat."""
        return WeightedRows(self.domain, self.codes.take(positions, axis=1), self.weights[positions])

    def where(self, rows: Mask) -> WeightedRows:
        """The rows at which the mask is true."""
        return WeightedRows(self.domain, self.codes.compress(rows, axis=1), self.weights[rows])

    def joined(self, other: WeightedRows) -> WeightedRows:
        """These rows, followed by the other's."""
        codes = np.hstack([self.codes, other.codes])
        weights = np.concatenate([self.weights, other.weights])
        return WeightedRows(self.domain, codes, weights)

    def spread(self, n: int, offset: float) -> Ints:
        """The positions of ``n`` rows, by systematic resampling with an ``offset`` from 0 to 1."""
        cumulative_weights = np.cumsum(self.weights)
        marks = (np.arange(n) + offset) / n * cumulative_weights[-1]
        return np.asarray(np.searchsorted(cumulative_weights[:-1], marks))

    def shares(self, variable: int) -> Floats:
        """Each state's share of the weight of the rows, which must all have that variable. No share is zero."""
        counts = np.bincount(self.codes[variable], self.weights, self.domain.sizes[variable]) + _UNSEEN_WEIGHT
        return np.asarray(counts / counts.sum())

    def labelled(self) -> WeightedRows:
        """The rows that have a label."""
        return self.where(self.labels >= 0)

    def merged(self) -> WeightedRows:
        """Each different row once, in a fixed order, with the summed weight of its copies."""
        codes, copies = distinct(self.codes)
        weights = np.bincount(copies, self.weights, codes.shape[1]).astype(np.float64)
        return WeightedRows(self.domain, codes, weights)

    @property
    def n_incomplete(self) -> int:
        """The number of rows that lack a predictor, whatever their weights."""
        return int(self.domain.has_gaps(self.codes).sum())

    @property
    def n_labelled(self) -> int:
        """The number of rows that have a label, whatever their weights."""
        return int((self.labels >= 0).sum())

    def class_counts(self) -> tuple[Codes, Floats]:
        """The different rows of the predictors, and each class's weight at them, shaped (classes, those rows)."""
        codes, copies = distinct(self.predictor_codes)
        counts = [np.bincount(copies, class_weights, codes.shape[1]) for class_weights in self.by_class]
        return codes, np.array(counts, dtype=np.float64)

    @cached_property
    def by_class(self) -> Floats:
        """Each row's weight under its label and zero under the others, shaped (classes, rows)."""
        has_label = self.labels == np.arange(self.n_classes)[:, None]
        return np.asarray(has_label * self.weights)

    def counts(self, scope: Scope) -> Floats:
        """The weight in each cell of ``scope`` and the class, over the rows that have them all."""
        codes = self.codes[[*scope, self.domain.target]]
        has_all = codes.min(axis=0) >= 0
        shape = (*self.domain.shape(scope), self.n_classes)
        cells = np.ravel_multi_index(tuple(codes[:, has_all]), shape)
        counts = np.bincount(cells, self.weights[has_all], int(np.prod(shape)))
        return counts.reshape(shape).astype(np.float64)

    def function(self, tables: list[Table]) -> DiscriminationFunction:
        """The function of these tables, over the rows' variables and classes."""
        return function_over(self.domain, tables)
