"""What the conversion asks of every boosted model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from pgm_discrim.core.table import Table
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arrays import Floats, Mask


@dataclass(frozen=True)
class FeatureValues:
    """The variable that a feature depends on, and the feature's value at each of that variable's states."""

    variable: int
    values: Floats


class Booster(Protocol):
    """A sum of step functions. Its features are the columns that it is given, by position.

    Attributes
    ----------
    categories
        For each feature that it takes as categories, the categories in the order of their codes, or None if it did not
        keep them.
    thresholds
        For each feature that it compares with numbers, those numbers.
    with_gaps
        The features for which it learnt what to do with a missing value.
    integer_categories
        For each categorical feature that came as whole numbers, and not as a pandas categorical, its codes.
    raw_scores
        A function from its features to its scores, or None if its ``decision_function`` gives the scores.
    closed_right
        Whether a value equal to a threshold goes with the lower ones.
    precision
        The size up to which its own scores may be off by rounding.
    """

    categories: dict[int, list[Any] | None]
    thresholds: dict[int, Floats]
    with_gaps: set[int]
    integer_categories: dict[int, list[int]]
    raw_scores: Callable[[Any], Any] | None
    closed_right: bool
    precision: float

    def scopes(self) -> Iterable[tuple[int, ...]]:
        """The sets of features that its steps depend on."""

    def below(self, values: Floats, thresholds: Floats) -> Mask:
        """Which values are on the lower side of their thresholds, in the library's own arithmetic."""

    def tables(self, features: Mapping[int, FeatureValues], domain: StateSpace, n_classes: int) -> list[Table]:
        """Tables that add up to the scores less a constant, with one value per cell if there are two classes."""


def is_categorical(sample: Any, j: int) -> bool:
    """Whether ``sample`` is a DataFrame whose column j is a categorical."""
    return isinstance(sample, pd.DataFrame) and isinstance(sample.dtypes.iloc[j], pd.CategoricalDtype)
