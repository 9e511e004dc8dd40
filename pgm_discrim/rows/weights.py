"""A user's ``sample_weight``, checked; and tables of frequencies, which need one."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError
from pgm_discrim.rows.encoding import Rows
from pgm_discrim.rows.spelling import MOST_CODES, plain
from pgm_discrim.support.arguments import as_floats
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import dropping, option

# The names, in lower case, that a column of counts has in a table of frequencies.
_COUNT_NAME = re.compile(
    r"n|counts?|freq|frequency|total|number|_weight|count of .*"
    r"|(?:(?:n|no|num|number of)[._ ]*)?(?:cases|patients|obs|rows)"
)


def checked_weights(weights: Any, n_rows: int, index: pd.Index[Any] | None = None) -> Floats:
    """One finite weight of at least zero per row. A Series is matched to ``index`` by label."""
    if index is not None and isinstance(weights, pd.Series) and not weights.index.equals(index):
        if not (weights.index.is_unique and index.isin(weights.index).all()):
            raise InputError("sample_weight has another index than the data. Pass sample_weight.to_numpy().")
        weights = weights.reindex(index)
    if np.ma.is_masked(weights):
        weights = weights.astype(float).filled(np.nan)

    values = as_floats(weights, "sample_weight")
    if values.shape != (n_rows,):
        raise InputError(f"sample_weight must have shape ({n_rows},), one per row; got {values.shape}.")
    if not (np.isfinite(values) & (values >= 0)).all():
        raise InputError("sample_weight holds a negative, missing or infinite value. Correct it.")
    return values


def row_weights(weights: Any, frame: pd.DataFrame) -> Floats | None:
    """Each row's weight, from a ``sample_weight`` that is None, one number per row, or the name of a column."""
    if weights is None:
        return None
    if names_column(weights):
        return _weights_in_column(weights, frame)
    return checked_weights(weights, len(frame), frame.index)


def _weights_in_column(name: Any, frame: pd.DataFrame) -> Floats:
    if name not in frame.columns:
        raise InputError(f"sample_weight names the column {name!r}, which the data does not have.")
    column = frame[name]
    weights = _as_numbers(column)
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        row = int(is_valid.argmin())
        raise InputError(
            f"{option('sample_weight')} names the column {name!r}, which holds a negative, missing or infinite "
            f"value, or text: {plain(column.iloc[row])!r} at {frame.index.name or 'row'} "
            f"{plain(frame.index[row])!r}. Correct it."
        )
    return weights


def _as_numbers(column: pd.Series[Any]) -> Floats:
    """A column as floats, with NaN for each cell that is no number."""
    return np.asarray(pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan))


def case_weights(weights: Any, rows: Rows) -> Floats | None:
    """Each row's weight, where rows count as cases. A table of frequencies that comes without weights is refused."""
    if weights is None:
        unused = [j for j in range(rows.frame.shape[1]) if j not in rows.places.values()]
        refuse_frequencies(rows.frame, unused)
    return row_weights(weights, rows.frame)


def refuse_shares(weights: Floats | None) -> None:
    """Refuse weights that sum to 1, where a weight counts cases against those that a network is worth."""
    if weights is not None and np.count_nonzero(weights) > 1 and np.isclose(weights.sum(), 1.0):
        raise InputError(
            f"The weights sum to 1, so all {len(weights):,} rows together would count as one case. A weight counts "
            "cases: multiply them by the number of cases that the rows stand for."
        )


def count_columns(table: pd.DataFrame) -> list[int]:
    """The places of the columns that are named like a count of cases."""
    return [j for j, name in enumerate(table.columns) if _COUNT_NAME.fullmatch(str(name).strip().casefold())]


def _lists_combinations(table: pd.DataFrame) -> bool:
    """Whether no row repeats, and not merely because some column holds measurements."""
    for _, column in table.items():
        if column.dtype.kind == "f" and column[column % 1 > 0].nunique() > MOST_CODES:
            return False
    return table.shape[1] > 0 and not table.astype(str).duplicated().any()


def refuse_frequencies(table: pd.DataFrame, candidates: Iterable[int], way_out: str | None = None) -> None:
    """Refuse a table whose rows all differ, if the column at one of these places holds counts and is named so."""
    for j in sorted(set(candidates).intersection(count_columns(table))):
        name = table.columns[j]
        counts = _as_numbers(table.iloc[:, j])
        are_counts = np.isfinite(counts).all() and (counts >= 0).all() and (counts % 1 == 0).all()
        others = table.drop(columns=[name])
        if are_counts and (counts != 1).any() and _lists_combinations(others):
            way_out = way_out or f"pass {option('sample_weight', str(name))}"
            raise InputError(
                f"This looks like a table of frequencies: its rows all differ, and {name!r} holds counts. Each row "
                f"would count as one case. To count all {int(counts.sum()):,}, {way_out}. "
                f"Otherwise {dropping(name)}."
            )


def weight_columns(weights: object) -> list[Hashable]:
    """A list of the column that ``sample_weight`` names or is, if any."""
    if isinstance(weights, pd.Series):
        return [weights.name]
    return [weights] if weights is not None and names_column(weights) else []


def names_column(weights: object) -> bool:
    """Whether a ``sample_weight`` is a column's name, and not the weights themselves."""
    return isinstance(weights, Hashable) and not pd.api.types.is_list_like(weights)
