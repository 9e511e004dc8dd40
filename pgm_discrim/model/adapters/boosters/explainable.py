"""interpret's ``ExplainableBoostingClassifier``, whose terms are tables already."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from pgm_discrim.core.coded_function import DOUBLE_TOLERANCE
from pgm_discrim.core.table import Table, arranged
from pgm_discrim.model.adapters.boosters.booster import FeatureValues
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arrays import Floats, Ints, Mask, Scope

_GAP_BIN = 0
"""The bin for NaN, on each axis of an EBM's terms."""
_UNSEEN_BIN = -1
"""The bin for a category that the EBM was not fitted on."""


class ExplainableTerms:
    """A ``Booster`` for an EBM. On each of its terms' axes, the first bin is for NaN and the last for the unseen.

    A feature has a list of binnings, for terms of one, two, ... features. Each is cut points, or ``{category: bin}``.
    """

    closed_right = False
    precision = DOUBLE_TOLERANCE

    def __init__(self, model: Any) -> None:
        self._model = model
        self.categories: dict[int, list[Any] | None] = {}
        self.thresholds: dict[int, Floats] = {}
        self.with_gaps: set[int] = set()
        self.integer_categories: dict[int, list[int]] = {}
        self.raw_scores: Callable[[Any], Any] | None = None
        for term, weights in zip(model.term_features_, model.bin_weights_, strict=True):
            for axis, j in enumerate(term):
                binning = self._binning(j, term)
                if isinstance(binning, dict):
                    self.categories[j] = list(model.bins_[j][0])
                else:
                    self.thresholds[j] = np.union1d(self.thresholds.get(j, []), binning)
                if weights.take(_GAP_BIN, axis=axis).any():
                    self.with_gaps.add(j)

    def _binning(self, j: int, term: Scope) -> Any:
        """Feature j's binning in this term. Its last binning also serves all larger terms."""
        binnings = self._model.bins_[j]
        return binnings[min(len(term), len(binnings)) - 1]

    def scopes(self) -> Iterable[Scope]:
        return map(tuple, self._model.term_features_)

    def below(self, values: Floats, thresholds: Floats) -> Mask:
        return values < thresholds

    def tables(self, features: Mapping[int, FeatureValues], domain: StateSpace, n_classes: int) -> list[Table]:
        terms = list(self.scopes())
        scopes = [tuple(sorted({features[j].variable for j in term})) for term in terms]
        domain.require_tables(scopes, n_classes, "Fit with a smaller max_bins, such as 128, or with fewer interactions")
        tables = []
        for term, scope, scores in zip(terms, scopes, self._model.term_scores_, strict=True):
            bins_by_axis = []
            for j in term:
                bins = self._bins(j, term, features[j].values)
                bins_by_axis.append(arranged(bins, [features[j].variable], scope))
            values = scores[tuple(bins_by_axis)]
            tables.append(Table(scope, values.reshape(*domain.shape(scope), -1)))
        return tables

    def _bins(self, j: int, term: Scope, values: Floats) -> Ints:
        """The term's bin for each value of feature j. A category's value is its code."""
        binning = self._binning(j, term)
        if not isinstance(binning, dict):
            return np.searchsorted(binning, values, side="right") + 1
        category_bins = [binning.get(category, _UNSEEN_BIN) for category in self.categories[j] or ()]
        bin_by_code = np.array([*category_bins, _UNSEEN_BIN], dtype=np.intp)
        codes = np.nan_to_num(values, nan=-1).astype(np.intp)  # An unknown category is NaN, and takes the last entry.
        return bin_by_code[codes]
