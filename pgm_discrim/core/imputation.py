"""Writing imputed states into a copy of the user's table, leaving its observed cells as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.decisions import warn_of_impossible
from pgm_discrim.rows.domain import Domain, name_index
from pgm_discrim.rows.encoding import Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.intervals import number_inside
from pgm_discrim.support.arrays import Codes, Floats, Mask


def fill_gaps(
    rows: Rows, fill: Callable[[Evidence], Codes], as_numbers: bool, show_progress: bool | None
) -> pd.DataFrame:
    """A copy of the table whose missing cells hold the states that ``fill`` gives for them."""
    data, domain = rows.frame, rows.domain
    given, filled = rows.map(lambda evidence: np.stack([evidence.codes, fill(evidence)]), show_progress, "refuse")
    gaps = given < 0
    used = [i for i in range(len(domain)) if i in rows.places or i != domain.target]
    warn_of_impossible(int((filled < 0)[used].any(axis=0).sum()), "Their missing values stay empty")
    columns = [data.iloc[:, j].reset_index(drop=True) for j in range(data.shape[1])]
    added = [i for i in used if i not in rows.places]
    for i, j in rows.places.items():
        if gaps[i].any():
            columns[j] = with_states(columns[j], gaps[i] & (filled[i] >= 0), filled[i], domain, i, as_numbers)
    for i in added:
        if as_numbers and domain.matchers[i].binned:
            columns.append(pd.Series(np.append(_numbers(domain, i), np.nan)[filled[i]]))
        else:
            columns.append(pd.Series(domain.column(i, filled[i])))
    names = data.columns.append(name_index(domain.names(added))) if added else data.columns
    return pd.DataFrame(dict(enumerate(columns))).set_axis(data.index).set_axis(names, axis=1)


def with_states(
    column: pd.Series[Any], gaps: Mask, codes: Codes, domain: Domain, position: int, as_numbers: bool
) -> pd.Series[Any]:
    """The column with the states of ``codes`` in the cells of ``gaps``, spelled as the column spells them."""
    matcher = domain.matchers[position]
    states = name_index(domain.states[position]).to_numpy(dtype=object, copy=True)
    values = column.to_numpy(dtype=object, copy=True)
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if matcher.binned and as_numbers:
        states = _numbers(domain, position).astype(object)
    elif not matcher.binned:
        for value in column.cat.categories if categorical else pd.unique(values[~gaps & (codes >= 0)]):
            if (code := matcher.code(value)) >= 0:
                states[code] = value
    values[gaps] = states[codes[gaps]]
    result = pd.Series(values, dtype=object)
    if categorical:
        known = set(column.cat.categories)
        fresh = name_index([state for state in pd.unique(values[gaps]) if state not in known])
        return result.astype(column.cat.add_categories(fresh).dtype if len(fresh) else column.dtype)
    try:
        converted = result.astype(column.dtype)
    except (TypeError, ValueError):
        return result.infer_objects()
    return converted if converted[gaps].tolist() == result[gaps].tolist() else result.infer_objects()


def _numbers(domain: Domain, position: int) -> Floats:
    """A number inside each bin of a variable."""
    medians = domain.reading.medians.get(domain.variables[position])
    numbers = medians or [number_inside(bin_) for _, bin_ in sorted(domain.matchers[position].intervals.items())]
    return np.array([*numbers, *[np.nan] * domain.informative[position]])
