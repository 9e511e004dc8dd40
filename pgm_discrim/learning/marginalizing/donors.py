"""Choosing the values that fill a column's missing cells, so that the model holds no one's record."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.learning.raw_table.gaps import factorized
from pgm_discrim.rows.quantities import quantity_of
from pgm_discrim.support.arrays import Codes, Floats, Ints

_MAX_QUANTILES = 256  # The most quantiles of one bin. More would not change a mean over some draws.
_ROWS_PER_QUANTILE = 5  # Each quantile stands for at least this many rows, unless its bin has fewer.
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def donors_by_state(
    column: pd.Series[Any], codes: Codes, weights: Floats, is_binned: bool
) -> tuple[pd.Series[Any], Ints]:
    """Some quantiles of each bin, or one spelling of each other state; and where each state's values start."""
    rows = np.flatnonzero((codes >= 0) & (weights > 0))
    if not len(rows):
        return column.iloc[:0].reset_index(drop=True), np.zeros(1, dtype=np.intp)
    ranks = _ranks(column.iloc[rows]) if is_binned else np.zeros(len(rows))
    rows = rows[np.lexsort((ranks, codes[rows]))]

    state_ends = np.cumsum(np.bincount(codes[rows]))
    donor_rows_by_state = []
    for state_rows in np.split(rows, state_ends[:-1]):
        n_quantiles = int(np.clip(len(state_rows) // _ROWS_PER_QUANTILE, 1, _MAX_QUANTILES)) if is_binned else 1
        donor_rows_by_state.append(_quantile_rows(state_rows, weights, n_quantiles))

    donors = column.take(np.concatenate(donor_rows_by_state)).reset_index(drop=True)
    if is_binned and isinstance(donors.dtype, pd.CategoricalDtype):
        donors = donors.cat.remove_unused_categories()
    return donors, np.cumsum([0, *map(len, donor_rows_by_state)])


def _quantile_rows(rows: Ints, weights: Floats, n_quantiles: int) -> Ints:
    """The rows at evenly spaced weighted quantiles, among rows that are in order."""
    if not len(rows):
        return rows
    cumulative_weights = np.cumsum(weights[rows])
    levels = (np.arange(n_quantiles) + 0.5) / n_quantiles * cumulative_weights[-1]
    return np.asarray(rows[np.searchsorted(cumulative_weights[:-1], levels)])


def _ranks(cells: pd.Series[Any]) -> Any:
    """Numbers that put some numbers or dates in order, also if they are written as text."""
    if cells.dtype.kind in "iufM":
        return cells.rank().to_numpy(dtype=np.float64, na_value=np.inf)
    value_indices, values = factorized(cells)
    keys = [_number_or_text(value) for value in values]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return np.append(np.argsort(order), len(order))[value_indices]  # A missing cell ranks last.


def _number_or_text(value: Any) -> tuple[bool, Any]:
    """A sort key that puts quantities first, by their numbers, and then other values by their text."""
    quantity = quantity_of(value)
    is_text = quantity is None
    sort_value = str(value) if quantity is None else quantity.number
    return is_text, sort_value


def holds_dates(cells: pd.Series[Any]) -> bool:
    """Whether some filled cells are all dates, as timestamps or as ISO text."""
    if cells.dtype.kind == "M":
        return True
    _, values = factorized(cells)
    return all(_ISO_DATE.match(str(value)) for value in values)


def placeholder(cells: pd.Series[Any]) -> pd.Series[Any]:
    """One value of an identifier's type that identifies no one: the mean of numbers, and otherwise empty text."""
    if cells.dtype.kind in "iuf":
        return pd.Series([round(float(cells.mean()))], name=cells.name).astype(cells.dtype)
    is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    return pd.Series([""], name=cells.name, dtype="category" if is_categorical else cells.dtype)
