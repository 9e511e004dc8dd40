"""Carrying a booster's thresholds back through a pipeline's scalers, to the raw numbers at which they fall."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.model.adapters.boosters.booster import Booster
from pgm_discrim.model.adapters.sklearn.scoring import InputLayout
from pgm_discrim.model.adapters.sklearn.tracing import Trace
from pgm_discrim.support.arrays import Floats

_LOWEST, _HIGHEST = -1e30, 2e30  # Thresholds are sought between these. Uneven ends keep the search off zero.


def feature_columns(features: Any) -> list[Any]:
    """A table of features, of any type, as one array per column."""
    if isinstance(features, pd.DataFrame):
        return [column.to_numpy() for _, column in features.items()]
    return list((features.toarray() if hasattr(features, "toarray") else np.asarray(features)).T)


def accepted_values(found: Trace, known: dict[int, list[Any]]) -> dict[int, Any]:
    """One value that the pipeline accepts, for each input that would not take just any number."""
    unbinned = {j: own for j, own in known.items() if own and not isinstance(own[0], pd.Interval)}
    return {j: own[0] for j, own in (unbinned | found.categories).items() if own}


def some_inputs(layout: InputLayout, accepted: dict[int, Any], n: int, numbers: dict[int, Floats]) -> Any:
    """``n`` rows of inputs that hold ``numbers``, and elsewhere the ``accepted`` values or zero."""
    return layout.table({j: [value] * n for j, value in accepted.items()} | numbers, n)


class ThresholdSearch:
    """Bisects over all floats, which is exact whatever scalers come first and however the library rounds.

    ``known`` has the user's states for some inputs.
    """

    def __init__(self, booster: Booster, found: Trace, layout: InputLayout, known: dict[int, list[Any]]) -> None:
        self._booster, self._found, self._layout = booster, found, layout
        self._accepted = accepted_values(found, known)

    def cuts(self, inputs: dict[int, int]) -> dict[int, Floats]:
        """For each input in ``{feature: input}``, the least number that passes each of its features' thresholds."""
        return self._searched(inputs, self._layout)[0] if inputs else {}

    def met_in_single_precision(self, inputs: dict[int, int]) -> bool:
        """Whether every threshold is exactly what the scalers make of some number, working in single precision."""
        layout = copy.copy(self._layout)
        layout.single = set(range(layout.n_inputs)) - self._accepted.keys()
        return self._searched(inputs, layout)[1]

    def _searched(self, inputs: dict[int, int], layout: InputLayout) -> tuple[dict[int, Floats], bool]:
        tests: dict[int, list[tuple[int, float]]] = {}
        for j, i in inputs.items():
            tests.setdefault(i, []).extend((j, threshold) for threshold in self._booster.thresholds[j])
        n, used = max(map(len, tests.values())), sorted(inputs)
        feature, threshold = np.array([np.resize(own, (n, 2)) for own in tests.values()]).transpose(2, 0, 1)

        def scaled(ranks: Any) -> Floats:
            numbers = dict(zip(tests, _ranks(ranks).view(np.float64), strict=True))
            with np.errstate(all="ignore"):
                columns = feature_columns(self._found.transform(some_inputs(layout, self._accepted, n, numbers)))
            values = np.array([columns[j] for j in used], dtype=np.float64)
            return np.asarray(values[np.searchsorted(used, feature), np.arange(n)])

        first, last = _ranks(np.array([_LOWEST, _HIGHEST]))
        low, high = np.full(feature.shape, first), np.full(feature.shape, last)
        while (high - 1 > low).any():
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            below = self._booster.below(scaled(middle), threshold)
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        cuts, inside = _ranks(high).view(np.float64), (low > first) & (high < last)
        met = bool((scaled(high) == threshold)[inside].all())
        return {i: own[kept] for i, own, kept in zip(tests, cuts, inside, strict=True)}, met


def _ranks(values: Any) -> Any:
    """Floats as integers in the same order, with neighbours one apart; or those integers as the floats' bits."""
    bits = values.view(np.int64)
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
