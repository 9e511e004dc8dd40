"""Carrying a booster's thresholds back through a pipeline's scalers, to the raw numbers at which they fall."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm_discrim.model.adapters.boosters.booster import Booster
from pgm_discrim.model.adapters.sklearn.scoring import InputLayout
from pgm_discrim.model.adapters.sklearn.tracing import Trace
from pgm_discrim.support.arrays import Floats

_LOWEST = -1e30
"""The lowest input at which a threshold is sought."""
_HIGHEST = 2e30
"""The highest input at which a threshold is sought. It is not ``-_LOWEST``, which keeps the search off zero."""


class _Crossings(NamedTuple):
    """Where inputs cross their features' thresholds.

    ``cuts`` has, for each input, the least number that passes each threshold. ``are_exact`` says whether the pipeline
    turns each such number into just that threshold.
    """

    cuts: dict[int, Floats]
    are_exact: bool


def feature_columns(features: Any) -> list[Any]:
    """A table of features, of any type, as one array per column."""
    if isinstance(features, pd.DataFrame):
        return [column.to_numpy() for _, column in features.items()]
    matrix = features.toarray() if hasattr(features, "toarray") else np.asarray(features)
    return list(matrix.T)


def accepted_values(trace: Trace, listed_states: dict[int, list[Any]]) -> dict[int, Any]:
    """One value that the pipeline accepts, for each input that would not take just any number."""
    unbinned = {j: states for j, states in listed_states.items() if states and not isinstance(states[0], pd.Interval)}
    return {j: states[0] for j, states in (unbinned | trace.categories).items() if states}


def trial_table(layout: InputLayout, accepted: dict[int, Any], n_rows: int, numbers: dict[int, Floats]) -> Any:
    """A table of inputs that holds the columns in ``numbers``, and elsewhere the ``accepted`` values or zero."""
    constant_columns = {j: [value] * n_rows for j, value in accepted.items()}
    return layout.estimator_input(constant_columns | numbers, n_rows)


class ThresholdSearch:
    """Bisects over all floats, which is exact whatever scalers come first and however the library rounds.

    ``listed_states`` has the user's states for some inputs.
    """

    def __init__(
        self, booster: Booster, trace: Trace, layout: InputLayout, listed_states: dict[int, list[Any]]
    ) -> None:
        self._booster = booster
        self._trace = trace
        self._layout = layout
        self._accepted = accepted_values(trace, listed_states)

    def cuts(self, input_by_feature: dict[int, int]) -> dict[int, Floats]:
        """For the input of each of these features, the least number that passes each of its features' thresholds."""
        if not input_by_feature:
            return {}
        return self._crossings(input_by_feature, self._layout).cuts

    def met_in_single_precision(self, input_by_feature: dict[int, int]) -> bool:
        """Whether every threshold is exactly what the scalers make of some number, working in single precision."""
        layout = copy.copy(self._layout)
        layout.float32_inputs = set(range(layout.n_inputs)) - self._accepted.keys()
        return self._crossings(input_by_feature, layout).are_exact

    def _tests(self, input_by_feature: dict[int, int]) -> tuple[list[int], Floats, Floats]:
        """The different inputs, and the feature and the threshold of each test on them, both shaped (inputs, tests).

        An input with fewer tests than another repeats its own.
        """
        tests_by_input: dict[int, list[tuple[int, float]]] = {}
        for feature, j in input_by_feature.items():
            tests = [(feature, threshold) for threshold in self._booster.thresholds[feature]]
            tests_by_input.setdefault(j, []).extend(tests)
        n_tests = max(map(len, tests_by_input.values()))
        pairs = np.array([np.resize(tests, (n_tests, 2)) for tests in tests_by_input.values()])
        return list(tests_by_input), pairs[..., 0], pairs[..., 1]

    def _crossings(self, input_by_feature: dict[int, int], layout: InputLayout) -> _Crossings:
        """Bisect for all thresholds at once. Row t of each trial table tries test t of every input."""
        inputs, features, thresholds = self._tests(input_by_feature)
        n_tests = thresholds.shape[1]
        used_features = sorted(input_by_feature)
        feature_places = np.searchsorted(used_features, features)

        def tested_values(ranks: Any) -> Floats:
            """What each test compares with its threshold, when its input is the float of this rank."""
            numbers = dict(zip(inputs, _floats_of(ranks), strict=True))
            with np.errstate(all="ignore"):
                X = trial_table(layout, self._accepted, n_tests, numbers)
                columns = feature_columns(self._trace.transform(X))
            values = np.array([columns[feature] for feature in used_features], dtype=np.float64)
            return np.asarray(values[feature_places, np.arange(n_tests)])

        lowest, highest = _ranks_of(np.array([_LOWEST, _HIGHEST]))
        low = np.full(thresholds.shape, lowest)
        high = np.full(thresholds.shape, highest)
        while (high - 1 > low).any():
            middle = (low >> 1) + (high >> 1) + (low & high & 1)  # (low + high) // 2, whose sum could overflow.
            is_below = self._booster.below(tested_values(middle), thresholds)
            low = np.where(is_below, middle, low)
            high = np.where(is_below, high, middle)

        is_crossed = (low > lowest) & (high < highest)
        are_exact = bool((tested_values(high) == thresholds)[is_crossed].all())
        numbers = _floats_of(high)
        cuts = {j: numbers[place][is_crossed[place]] for place, j in enumerate(inputs)}
        return _Crossings(cuts, are_exact)


def _ranks_of(numbers: Floats) -> Any:
    """Floats as int64 *ranks*: integers in the same order, with neighbouring floats one apart."""
    return _mirror_negatives(numbers.view(np.int64))


def _floats_of(ranks: Any) -> Any:
    """The floats that have these ranks."""
    return _mirror_negatives(ranks).view(np.float64)


def _mirror_negatives(bits: Any) -> Any:
    """Convert between a float's sign-and-magnitude bits and two's complement. It is its own inverse."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
