"""Which cells of a training table are missing."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.rows.spelling import BLANKS, DASHES, MISSING_WORDS, GapSpellings, is_missing, listed_gaps
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask
from pgm_discrim.support.frames import distinct_values

_DEFAULT_MISSING = tuple(word for word in BLANKS + MISSING_WORDS if word != "None")  # That is more often a category.


def factorized(column: pd.Series[Any]) -> tuple[Ints, Any]:
    """Each row's position among the column's different values, and those values. NaN and None have position -1.

    Values that cannot be hashed count as their text.
    """
    try:
        return distinct_values(column, column.name)
    except TypeError:
        return distinct_values(column.map(str, na_action="ignore"), column.name)


def weight_of_each(picks: Ints | Codes, weights: Floats, n_values: int) -> Floats:
    """The total weight of each value, given each row's position among the values. A row at -1 counts for none."""
    return np.asarray(np.bincount(picks + 1, weights, n_values + 1)[1:], dtype=np.float64)


def training_gaps(missing_values: Collection[Any] | None, values: Collection[Any] = ()) -> GapSpellings:
    """What counts as missing in training, beside NaN and None. A dash does not, in a column whose ``values`` have +."""
    if missing_values is not None:
        return GapSpellings(["", *listed_gaps(missing_values)])
    has_plus = any(isinstance(value, str) and value.strip() == "+" for value in values)
    return GapSpellings(word for word in _DEFAULT_MISSING if not (has_plus and word in DASHES))


def missing_cells(column: pd.Series[Any], missing_values: Collection[Any] | None, states: Collection[Any] = ()) -> Mask:
    """Which cells of a column are missing, in any spelling but that of one of the ``states``."""
    if column.dtype.name == "float64":
        numbers = column.to_numpy()
        return np.asarray(np.isnan(numbers) | np.isin(numbers, training_gaps(missing_values).numbers))
    picks, values = factorized(column)
    gaps = training_gaps(missing_values, values)
    are_missing = [is_missing(value) or (value in gaps and value not in states) for value in values]
    return np.array([*are_missing, True])[picks]  # A pick of -1 takes the last entry.
