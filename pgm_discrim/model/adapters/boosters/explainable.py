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


class ExplainableTerms:
    """A ``Booster`` for an EBM. On each of its terms' axes, the first bin is for NaN and the last for the unseen.

    A feature has a list of binnings, for terms of one, two, ... features. Each is cut points, or ``{category: bin}``.
    """

    closed_right, precision = False, DOUBLE_TOLERANCE

    def __init__(self, model: Any) -> None:
        self._model = model
        self.categories: dict[int, list[Any] | None] = {}
        self.thresholds: dict[int, Floats] = {}
        self.with_gaps: set[int] = set()
        self.numbered: dict[int, list[int]] = {}
        self.raw_scores: Callable[[Any], Any] | None = None
        for term, weights in zip(model.term_features_, model.bin_weights_, strict=True):
            for axis, j in enumerate(term):
                bins = self._binning(j, term)
                if isinstance(bins, dict):
                    self.categories[j] = list(model.bins_[j][0])
                else:
                    self.thresholds[j] = np.union1d(self.thresholds.get(j, []), bins)
                if weights.take(0, axis=axis).any():
                    self.with_gaps.add(j)

    def _binning(self, j: int, term: Scope) -> Any:
        levels = self._model.bins_[j]
        return levels[min(len(term), len(levels)) - 1]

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
            index = tuple(
                arranged(self._bins(j, term, features[j].values), [features[j].variable], scope) for j in term
            )
            tables.append(Table(scope, scores[index].reshape(*domain.shape(scope), -1)))
        return tables

    def _bins(self, j: int, term: Scope, values: Floats) -> Ints:
        """The term's bin for each value of feature j. A category's value is its code."""
        bins = self._binning(j, term)
        if not isinstance(bins, dict):
            return np.searchsorted(bins, values, side="right") + 1
        by_code = np.array([*(bins.get(category, -1) for category in self.categories[j] or ()), -1], dtype=np.intp)
        return by_code[np.nan_to_num(values, nan=-1).astype(np.intp)]
