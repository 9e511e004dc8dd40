"""Writing imputed states into a copy of the user's table, leaving its observed cells as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_discrim.core.decisions import warn_of_impossible
from pgm_discrim.errors import InputError
from pgm_discrim.rows.domain import Domain, name_index
from pgm_discrim.rows.encoding import Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.intervals import number_inside
from pgm_discrim.support.arrays import Codes, Floats, Mask


def fill_gaps(
    rows: Rows, fill: Callable[[Evidence], Codes], as_numbers: bool, show_progress: bool | None
) -> pd.DataFrame:
    """A copy of the table whose missing cells hold the states that ``fill`` gives for them."""
    data = rows.frame
    domain = rows.domain

    def before_and_after(evidence: Evidence) -> Codes:
        return np.stack([evidence.codes, fill(evidence)])

    observed, filled = rows.map(before_and_after, show_progress, "refuse")
    gaps = observed < 0
    # Every predictor gets a column. The class has one only if the table had it.
    imputed = [i for i in range(len(domain)) if i in rows.places or i != domain.target]
    is_impossible = (filled < 0)[imputed].any(axis=0)
    warn_of_impossible(int(is_impossible.sum()), "Their missing values stay empty")

    columns = [data.iloc[:, j].reset_index(drop=True) for j in range(data.shape[1])]
    for i, j in rows.places.items():
        if gaps[i].any():
            was_filled = gaps[i] & (filled[i] >= 0)
            columns[j] = with_states(columns[j], was_filled, filled[i], domain, i, as_numbers)

    added = [i for i in imputed if i not in rows.places]
    columns += [_new_column(filled[i], domain, i, as_numbers) for i in added]
    names = data.columns.append(name_index(domain.names(added))) if added else data.columns
    return pd.DataFrame(dict(enumerate(columns))).set_axis(data.index).set_axis(names, axis=1)


def _new_column(codes: Codes, domain: Domain, position: int, as_numbers: bool) -> pd.Series[Any]:
    """The column of a variable that the table lacked."""
    if as_numbers and domain.matchers[position].binned:
        numbers = np.append(_bin_numbers(domain, position), np.nan)  # The last is for the code of a missing value, -1.
        return pd.Series(numbers[codes])
    return pd.Series(domain.column(position, codes))


def with_states(
    column: pd.Series[Any], gaps: Mask, codes: Codes, domain: Domain, position: int, as_numbers: bool
) -> pd.Series[Any]:
    """The column with the states of ``codes`` in the cells of ``gaps``, spelled as the column spells them."""
    matcher = domain.matchers[position]
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)

    spellings = name_index(domain.states[position]).to_numpy(dtype=object, copy=True)
    if matcher.binned and as_numbers:
        spellings = _bin_numbers(domain, position).astype(object)
    elif not matcher.binned:
        is_kept = ~gaps & (codes >= 0)
        values_in_use = column.cat.categories if is_categorical else pd.unique(column.to_numpy(dtype=object)[is_kept])
        for value in values_in_use:
            code = matcher.code(value)
            if code >= 0:
                spellings[code] = value

    return with_cells(column, gaps, spellings[codes[gaps]])


def with_cells(column: pd.Series[Any], gaps: Mask, values: NDArray[Any]) -> pd.Series[Any]:
    """The column with ``values`` in the cells of ``gaps``, one for each. It keeps its type if that can hold them."""
    cells = column.to_numpy(dtype=object, copy=True)
    cells[gaps] = values
    filled = pd.Series(cells, dtype=object)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return _as_type_if_lossless(filled, column.dtype, gaps)

    categories = set(column.cat.categories)
    new_categories = name_index([state for state in pd.unique(cells[gaps]) if state not in categories])
    dtype = column.cat.add_categories(new_categories).dtype if len(new_categories) else column.dtype
    return filled.astype(dtype)


def _as_type_if_lossless(filled: pd.Series[Any], dtype: Any, gaps: Mask) -> pd.Series[Any]:
    """A column of objects in its original type, if that can hold the values in ``gaps``; or else in one that can."""
    try:
        converted: pd.Series[Any] = filled.astype(dtype)
    except (TypeError, ValueError):
        return filled.infer_objects()
    is_lossless = converted[gaps].tolist() == filled[gaps].tolist()
    return converted if is_lossless else filled.infer_objects()


def _bin_numbers(domain: Domain, position: int) -> Floats:
    """A number inside each bin of a variable: its training median, if known. A missing value's state has NaN."""
    numbers = list(domain.reading.medians.get(domain.variables[position], ()))
    if not numbers:
        intervals = domain.matchers[position].intervals
        if len(intervals) == 1 and domain.variables[position] in domain.reading.numbers:
            raise InputError(
                f"The model has a curve for {domain.variables[position]!r}, but does not know how its numbers are "
                "spread, so it cannot fill one in. Fit it to some rows with fit_fixed_discrimination."
            )
        numbers = [number_inside(intervals[code]) for code in sorted(intervals)]
    if domain.informative[position]:
        numbers.append(np.nan)
    return np.array(numbers)
