"""Choosing states for the columns of a raw table, and leaving out those that cannot help."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, warn
from pgm_discrim.learning.raw_table.gaps import factorized, training_gaps
from pgm_discrim.learning.raw_table.typed_cells import merged_tally, stray_text
from pgm_discrim.rows.bins import bin_medians, quantile_cuts
from pgm_discrim.rows.domain import MAX_STATES, StateSpace, bin_states
from pgm_discrim.rows.identifiers import (
    are_mostly_unique,
    are_row_numbers,
    identifies_rows,
    is_named_like_id,
    is_named_like_person,
)
from pgm_discrim.rows.likelihoods import Likelihood, no_meaning
from pgm_discrim.rows.matching import MISSING_MARKERS
from pgm_discrim.rows.measurements import TrainingRange
from pgm_discrim.rows.polarity import is_normal_word
from pgm_discrim.rows.reading import Reading
from pgm_discrim.rows.spelling import (
    DASHES,
    MISSING_WORDS,
    MOST_CODES,
    GapSpellings,
    has_codes,
    has_versions,
    is_missing,
    listed_gaps,
    plain,
    sort_key,
    spelling,
    tidy,
)
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing, option

Numbers: TypeAlias = tuple[Floats, Floats]
"""A column's different finite numbers in order, and the weight of each."""

_FEW_PEOPLE = 4  # A column named "patient" or "member" with so few values holds kinds, such as yes and no.
_FEW_VALUES = 20  # With more values than this, a column in which few repeat holds measurements or identifiers.


def tally_values(column: pd.Series[Any], weights: Floats) -> dict[Any, float]:
    """The weight of each value that occurs, with text tidied. Values of unusual types count as their text."""
    picks, values = factorized(column)
    tally: dict[Any, float] = {}
    totals = np.bincount(picks + 1, weights, len(values) + 1)[1:]
    if values.dtype.kind == "M":
        values = pd.Index(values)  # Timestamps print shorter than NumPy's dates.
    for value, total in zip(values, totals.tolist(), strict=True):
        if isinstance(value, Likelihood):
            raise no_meaning(column.name)
        value = float(str(value)) if isinstance(value, np.float32 | np.float16) else plain(value)
        if total > 0 and not is_missing(value):
            value = value if isinstance(value, int | float | tuple | pd.Interval) else tidy(str(value))
            tally[value] = tally.get(value, 0.0) + total
    return tally


@dataclass(frozen=True)
class _Column:
    """A usable column's states; whether they are numbers on a scale; and if they are bins, each one's median.

    A column whose bins were learnt also has its different numbers and their weights, so that it can be binned again.
    Every column of numbers has the ``extent`` of those.
    """

    states: list[Any]
    counts: bool = False
    medians: tuple[float, ...] = ()
    numbers: Numbers | None = None
    extent: TrainingRange | None = None


def learn_states(
    table: pd.DataFrame,
    weights: Floats,
    n_bins: int,
    missing_values: Collection[Any] | None,
    bins: Mapping[Hashable, list[float]],
    may_drop: bool = True,
    informative: Collection[Hashable] = (),
) -> tuple[StateSpace, dict[Hashable, str], dict[Hashable, Numbers]]:
    """The states of the usable columns, and the reason that each other column is left out. Warns of both.

    ``bins`` has the user's cuts for some columns. Last come the numbers of the others that were binned. The
    ``informative`` columns get a last state that stands for a missing value.
    """
    gaps = training_gaps(missing_values)
    columns, dropped = {}, {}
    words: dict[tuple[str, bool], list[Hashable]] = {}
    for name, column in table.items():
        tally: dict[Any, float] = {}
        found = None
        if column.dtype.name == "float64" and name not in bins:  # Floats have no spellings to look at one by one.
            found = _binned(name, _measurements(column.to_numpy(), weights, gaps), n_bins)
        if found is None:
            tally = tally_values(column, weights)
            kept = merged_tally(tally, missing_values)
            categorical = isinstance(column.dtype, pd.CategoricalDtype)
            found = _cut_column(name, kept, bins[name]) if name in bins else _column(name, kept, n_bins, categorical)
            found = _Column(sorted_states(kept)) if found == "constant" and name in informative else found
        if isinstance(found, str):
            dropped[name] = found
            continue
        if missing_values is None:
            _refuse_doubtful_gaps(name, found)
        columns[name] = replace(found, states=_with_missing_state(found.states)) if name in informative else found
        for word in MISSING_WORDS if missing_values is None else ():
            if word in tally and not (word in DASHES and word in found.states):  # Beside +, a dash is plainly a state.
                words.setdefault((word, word in found.states), []).append(name)
    if dropped and may_drop:
        reasons = ", ".join(f"{name!r} ({why})" for name, why in dropped.items())
        advice = " To keep one as categories, make it categorical." if "identifier-like" in dropped.values() else ""
        warn(f"Left out columns that cannot help: {reasons}.{advice}")
    doubts = [f"{listing(group)} in {name!r}" for name, found in columns.items() for group in lookalikes(found.states)]
    if doubts:
        warn(f"Check these values, which were kept as different states: {'; '.join(doubts[:8])}.")
    if words:
        choices = "; ".join(
            f"{word!r} as {'a state' if is_state else 'a missing cell'} in {listing(names)}"
            for (word, is_state), names in words.items()
        )
        warn(f"Read {choices}. To choose, list the spellings of a missing value in {option('missing_values')}.")
    reading = Reading(
        listed_gaps(missing_values),
        tuple(plain(name) for name, found in columns.items() if found.counts),
        {plain(name): found.medians for name, found in columns.items() if found.medians},
        tuple(map(plain, table.columns)) if dropped else (),
        informative=tuple(plain(name) for name in columns if name in informative),
        ranges={plain(name): tuple(found.extent) for name, found in columns.items() if found.extent},
    )
    numbers = {plain(name): found.numbers for name, found in columns.items() if found.numbers is not None}
    return StateSpace.of({name: found.states for name, found in columns.items()}, reading), dropped, numbers


def _refuse_doubtful_gaps(name: Hashable, column: _Column) -> None:
    """Refuse a value that may be a missing one or a real one, where the user has not listed the missing ones."""
    way_out = f"Say which, by listing every spelling of a missing value in {option('missing_values')}."
    normal = [state for state in column.states if isinstance(state, str) and state != "None" and is_normal_word(state)]
    if "None" in column.states and normal:
        raise InputError(
            f"The column {name!r} has both 'None' and {normal[0]!r}. The first may mean the second, or a missing "
            f"value. Write it as {normal[0]!r}, or list it in {option('missing_values')}."
        )
    if column.numbers is not None:
        lowest, next_lowest = column.numbers[0][:2]
        if lowest in MISSING_MARKERS[2:] and next_lowest >= 0:
            raise InputError(
                f"The column {name!r} has {lowest:g}, and no other negative number. That may be a code for a missing "
                f"value, or a real one. {way_out}"
            )


def _with_missing_state(states: list[Any]) -> list[Any]:
    name, taken = "missing", set(map(spelling, states))
    while name in taken:
        name += "_value"
    return [*states, name]


def usual_bins(n_rows: float) -> int:
    """A third of the number of bins that Rice's rule gives, from 3 to 10."""
    return int(np.clip(round(n_rows ** (1 / 3) / 1.5), 3, 10))


def lookalikes(states: Iterable[Any]) -> list[list[Any]]:
    """The groups of states that look like one value in several spellings."""
    alike: dict[Decimal | str, list[Any]] = {}
    for state in states:
        key = spelling(state)
        if isinstance(key, str):  # Stray punctuation at its ends, and any spacing between two letters.
            key = re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])", " ", key.strip(".,;:'\" ") or key)
        alike.setdefault(key, []).append(state)
    return [group for group in alike.values() if len(group) > 1]


def _column(name: Hashable, tally: dict[Any, float], n_bins: int, categorical: bool) -> _Column | str:
    """How a column is to be read, or why it is left out."""
    keys = {value: spelling(value) for value in tally if value not in MISSING_WORDS}
    text = [value for value, key in keys.items() if not isinstance(key, Decimal)]
    n_rows = sum(tally.values())
    seldom_repeats = len(tally) > max(_FEW_VALUES, n_rows / 2)
    is_identifier = _is_identifier(name, tally, categorical)
    # Measurements typed as 1.5 and 2.50 look like versions too, but seldom repeat.
    categorical = categorical or has_codes(tally) or (has_versions(tally) and not seldom_repeats)
    if text and not categorical and len(keys) > MOST_CODES and 10 * len(text) <= len(keys):
        raise stray_text(name, text)
    numeric = bool(keys) and not categorical and not text
    if numeric and (binned := _binned(name, _numbers(keys, tally), n_bins)):
        return binned
    if len(tally) < 2:
        return "constant" if tally else "empty"
    if len(tally) > MAX_STATES or (is_identifier and (not numeric or is_named_like_id(name))):
        return "identifier-like"
    extent = TrainingRange.of(_numbers(keys, tally)[0]) if numeric else None
    return _Column(sorted_states(tally), counts=numeric, extent=extent)


def _is_identifier(name: Hashable, tally: Mapping[Any, float], categorical: bool) -> bool:
    """Whether a column's values tell people apart, if they are no measurements."""
    n_rows = sum(tally.values())
    if categorical:  # That is the user's word that they are categories, unless no two rows share one.
        return len(tally) > max(_FEW_VALUES, n_rows - 1)
    names_people = is_named_like_person(name) and len(tally) > _FEW_PEOPLE
    return names_people or identifies_rows(len(tally), n_rows) or are_mostly_unique(tally.values())


def sorted_states(values: Iterable[Any]) -> list[Any]:
    """A column's values in order, with whole floats as integers."""
    return sorted((int(v) if isinstance(v, float) and v.is_integer() else v for v in values), key=sort_key)


def _binned(name: Hashable, numbers: Numbers, n_bins: int) -> _Column | str | None:
    """A column of numbers in bins; or why it is left out; or None if they are few enough to be states."""
    values, totals = numbers
    whole = bool((values == np.round(values)).all())
    if len(values) <= (MOST_CODES if whole else 2):
        return None
    if whole and _numbers_rows(name, values, totals):
        return "identifier-like"
    cuts = quantile_cuts(values, totals, n_bins)
    medians = bin_medians(values, totals, cuts)
    return _Column(bin_states(cuts), medians=medians, numbers=numbers, extent=TrainingRange.of(values))


def _cut_column(name: Hashable, tally: dict[Any, float], cuts: list[float]) -> _Column | str:
    """A column that the user gave cuts for, which must hold numbers."""
    keys = {value: spelling(value) for value in tally if value not in MISSING_WORDS}
    if text := [value for value, key in keys.items() if not isinstance(key, Decimal)]:
        raise InputError(
            f"bins has cuts for {name!r}, which holds {listing(text)}. Correct those cells, list them in "
            f"{option('missing_values')}, or leave that column out of bins."
        )
    values, totals = _numbers(keys, tally)
    if not len(values):
        return "empty"
    return _Column(bin_states(cuts), medians=bin_medians(values, totals, cuts), extent=TrainingRange.of(values))


def _numbers(keys: Mapping[Any, Decimal | str], tally: Mapping[Any, float]) -> Numbers:
    finite = [value for value, key in keys.items() if np.isfinite(float(key))]
    values, copies = np.unique([float(keys[value]) for value in finite], return_inverse=True)
    return values, np.bincount(copies, [tally[value] for value in finite]).astype(np.float64)


def _measurements(cells: Floats, weights: Floats, gaps: GapSpellings) -> Numbers:
    kept = np.isfinite(cells) & (weights > 0) & ~np.isin(cells, gaps.numbers)
    values, copies = np.unique(cells[kept], return_inverse=True)
    return values, np.bincount(copies, weights[kept]).astype(np.float64)


def _numbers_rows(name: Hashable, values: Floats, totals: Floats) -> bool:
    """Whether whole numbers only name their rows: they look like row numbers, or seldom repeat under an ID's name."""
    return are_row_numbers(values, totals) or (is_named_like_id(name) and identifies_rows(len(values), totals.sum()))
