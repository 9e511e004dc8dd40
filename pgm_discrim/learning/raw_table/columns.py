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
from pgm_discrim.learning.raw_table.gaps import factorized, training_gaps, weight_of_each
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
from pgm_discrim.rows.likelihoods import Likelihood, uncertain_finding_error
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
_NUMBERS_PER_STRAY = 10  # Text in at most one of so many different values is taken for slips in a column of numbers.
_FEWEST_BINS = 3  # The usual number of bins is at least this, so that an effect can rise and then fall.
_MOST_BINS = 10  # More bins would follow a curve more closely, but leave fewer rows in each cell of a table.

MOST_DOUBTS_NAMED = 8
"""The most groups of doubtful spellings that one warning lists, so that it stays short enough to read."""


def tally_values(column: pd.Series[Any], weights: Floats) -> dict[Any, float]:
    """The weight of each value that occurs, with text tidied. Values of unusual types count as their text."""
    picks, values = factorized(column)
    totals = weight_of_each(picks, weights, len(values))
    if values.dtype.kind == "M":
        values = pd.Index(values)  # Timestamps print shorter than NumPy's dates.
    tally: dict[Any, float] = {}
    for cell, total in zip(values, totals.tolist(), strict=True):
        if isinstance(cell, Likelihood):
            raise uncertain_finding_error(column.name)
        value = float(str(cell)) if isinstance(cell, np.float32 | np.float16) else plain(cell)
        if total > 0 and not is_missing(value):
            if not isinstance(value, int | float | tuple | pd.Interval):
                value = tidy(str(value))
            tally[value] = tally.get(value, 0.0) + total
    return tally


@dataclass(frozen=True)
class _Column:
    """How a usable column is read.

    Attributes
    ----------
    states
        The column's values or bins, in order.
    counts
        Whether the states are themselves numbers on a scale, such as 0, 1 and 2 children.
    medians
        The median of each bin, if the states are bins.
    numbers
        The different numbers and their weights, if the bins were learnt. With them the column can be binned again.
    extent
        The range of the training values, for every column of numbers.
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
    """Choose the states of each usable column, and warn of columns that are left out and of doubtful spellings.

    ``bins`` has the user's cuts for some columns. The ``informative`` columns get a last state that stands for a
    missing value. Without ``may_drop``, columns are left out silently.

    Returns the states, the reason that each other column is left out, and the numbers of each column whose bins were
    learnt.
    """
    gaps = training_gaps(missing_values)
    columns: dict[Hashable, _Column] = {}
    dropped: dict[Hashable, str] = {}
    guessed_words: dict[tuple[str, bool], list[Hashable]] = {}
    for name, cells in table.items():
        tally: dict[Any, float] = {}
        column = None
        if cells.dtype.name == "float64" and name not in bins:  # Floats have no spellings to look at one by one.
            column = _binned(name, _measurements(cells.to_numpy(), weights, gaps), n_bins)
        if column is None:
            tally = tally_values(cells, weights)
            observed = merged_tally(tally, missing_values)
            if name in bins:
                column = _cut_column(name, observed, bins[name])
            else:
                column = _column(name, observed, n_bins, isinstance(cells.dtype, pd.CategoricalDtype))
            if column == "constant" and name in informative:  # The state for a missing value will be its second.
                column = _Column(sorted_states(observed))
        if isinstance(column, str):
            dropped[name] = column
            continue
        if missing_values is None:
            _refuse_doubtful_gaps(name, column)
            for word in _doubtful_words(tally, column.states):
                is_state = word in column.states
                guessed_words.setdefault((word, is_state), []).append(name)
        if name in informative:
            column = replace(column, states=_with_missing_state(column.states))
        columns[name] = column

    if may_drop:
        _warn_of_dropped(dropped)
    _warn_of_lookalikes(columns)
    _warn_of_guessed_words(guessed_words)
    reading = Reading(
        listed_gaps(missing_values),
        tuple(plain(name) for name, column in columns.items() if column.counts),
        {plain(name): column.medians for name, column in columns.items() if column.medians},
        tuple(map(plain, table.columns)) if dropped else (),
        informative=tuple(plain(name) for name in columns if name in informative),
        ranges={plain(name): tuple(column.extent) for name, column in columns.items() if column.extent},
    )
    states = StateSpace.of({name: column.states for name, column in columns.items()}, reading)
    numbers = {plain(name): column.numbers for name, column in columns.items() if column.numbers is not None}
    return states, dropped, numbers


def _doubtful_words(tally: Mapping[Any, float], states: list[Any]) -> list[str]:
    """The column's words that could mean a missing value or a state. Beside +, a dash is plainly a state."""
    return [word for word in MISSING_WORDS if word in tally and not (word in DASHES and word in states)]


def _warn_of_dropped(dropped: Mapping[Hashable, str]) -> None:
    if not dropped:
        return
    reasons = ", ".join(f"{name!r} ({reason})" for name, reason in dropped.items())
    advice = " To keep one as categories, make it categorical." if "identifier-like" in dropped.values() else ""
    warn(f"Left out columns that cannot help: {reasons}.{advice}")


def _warn_of_lookalikes(columns: Mapping[Hashable, _Column]) -> None:
    doubts = []
    for name, column in columns.items():
        doubts += [f"{listing(group)} in {name!r}" for group in lookalikes(column.states)]
    if doubts:
        warn(f"Check these values, which were kept as different states: {'; '.join(doubts[:MOST_DOUBTS_NAMED])}.")


def _warn_of_guessed_words(guessed_words: Mapping[tuple[str, bool], list[Hashable]]) -> None:
    """Say how doubtful words were read. Each key is a word and whether it became a state, and leads to its columns."""
    if not guessed_words:
        return
    choices = "; ".join(
        f"{word!r} as {'a state' if is_state else 'a missing cell'} in {listing(names)}"
        for (word, is_state), names in guessed_words.items()
    )
    warn(f"Read {choices}. To choose, list the spellings of a missing value in {option('missing_values')}.")


def _refuse_doubtful_gaps(name: Hashable, column: _Column) -> None:
    """Refuse a value that may be a missing one or a real one, where the user has not listed the missing ones."""
    way_out = f"Empty those cells, or list every spelling of a missing value in {option('missing_values')}."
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
    """The states, followed by one that stands for a missing value, under a name that none of them has."""
    taken = set(map(spelling, states))
    name = "missing"
    while name in taken:
        name += "_value"
    return [*states, name]


def usual_bins(n_rows: float) -> int:
    """A third of the number of bins that Rice's rule gives, from 3 to 10."""
    third_of_rice = n_rows ** (1 / 3) / 1.5  # Rice's rule is twice the cube root.
    return int(np.clip(round(third_of_rice), _FEWEST_BINS, _MOST_BINS))


def lookalikes(states: Iterable[Any]) -> list[list[Any]]:
    """The groups of states that look like one value in several spellings."""
    alike: dict[Decimal | str, list[Any]] = {}
    for state in states:
        key = spelling(state)
        if isinstance(key, str):
            key = key.strip(".,;:'\" ") or key  # Ignore stray punctuation at the ends.
            key = re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])", " ", key)  # Ignore how two letters are spaced.
        alike.setdefault(key, []).append(state)
    return [group for group in alike.values() if len(group) > 1]


def _column(name: Hashable, tally: dict[Any, float], n_bins: int, categorical: bool) -> _Column | str:
    """How a column is to be read, or why it is left out."""
    spellings = _spellings(tally)
    text = _text_values(spellings)
    n_rows = sum(tally.values())
    seldom_repeats = len(tally) > max(_FEW_VALUES, n_rows / 2)
    is_identifier = _is_identifier(name, tally, categorical)
    # Measurements typed as 1.5 and 2.50 look like versions too, but seldom repeat.
    categorical = categorical or has_codes(tally) or (has_versions(tally) and not seldom_repeats)
    if text and not categorical and len(spellings) > MOST_CODES and _NUMBERS_PER_STRAY * len(text) <= len(spellings):
        raise stray_text(name, text)
    numeric = bool(spellings) and not categorical and not text
    if numeric:
        binned = _binned(name, _numbers(spellings, tally), n_bins)
        if binned is not None:
            return binned
    if len(tally) < 2:
        return "constant" if tally else "empty"
    if len(tally) > MAX_STATES or (is_identifier and (not numeric or is_named_like_id(name))):
        return "identifier-like"
    extent = TrainingRange.of(_numbers(spellings, tally)[0]) if numeric else None
    return _Column(sorted_states(tally), counts=numeric, extent=extent)


def _spellings(tally: Mapping[Any, float]) -> dict[Any, Decimal | str]:
    """The ``spelling`` of each value, which is a Decimal for a number. Words for a missing value are left out."""
    return {value: spelling(value) for value in tally if value not in MISSING_WORDS}


def _text_values(spellings: Mapping[Any, Decimal | str]) -> list[Any]:
    """The values that are not numbers."""
    return [value for value, spelt in spellings.items() if not isinstance(spelt, Decimal)]


def _is_identifier(name: Hashable, tally: Mapping[Any, float], categorical: bool) -> bool:
    """Whether a column's values tell people apart, if they are no measurements."""
    n_rows = sum(tally.values())
    if categorical:  # That is the user's word that they are categories, unless no two rows share one.
        return len(tally) > max(_FEW_VALUES, n_rows - 1)
    names_people = is_named_like_person(name) and len(tally) > _FEW_PEOPLE
    return names_people or identifies_rows(len(tally), n_rows) or are_mostly_unique(tally.values())


def sorted_states(values: Iterable[Any]) -> list[Any]:
    """A column's values in order, with whole floats as integers."""
    states = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    return sorted(states, key=sort_key)


def _binned(name: Hashable, numbers: Numbers, n_bins: int) -> _Column | str | None:
    """A column of numbers in bins; or why it is left out; or None if they are few enough to be states."""
    values, totals = numbers
    whole = bool((values == np.round(values)).all())
    if len(values) <= (MOST_CODES if whole else 2):
        return None
    if whole and _only_name_rows(name, values, totals):
        return "identifier-like"
    cuts = quantile_cuts(values, totals, n_bins)
    medians = bin_medians(values, totals, cuts)
    return _Column(bin_states(cuts), medians=medians, numbers=numbers, extent=TrainingRange.of(values))


def _cut_column(name: Hashable, tally: dict[Any, float], cuts: list[float]) -> _Column | str:
    """A column that the user gave cuts for, which must hold numbers."""
    spellings = _spellings(tally)
    text = _text_values(spellings)
    if text:
        raise InputError(
            f"bins has cuts for {name!r}, which holds {listing(text)}. Correct those cells, list them in "
            f"{option('missing_values')}, or leave that column out of bins."
        )
    values, totals = _numbers(spellings, tally)
    if not len(values):
        return "empty"
    return _Column(bin_states(cuts), medians=bin_medians(values, totals, cuts), extent=TrainingRange.of(values))


def _numbers(spellings: Mapping[Any, Decimal | str], tally: Mapping[Any, float]) -> Numbers:
    """The different finite numbers that a column's values spell, and the weight of each."""
    finite = [value for value, spelt in spellings.items() if np.isfinite(float(spelt))]
    numbers, picks = np.unique([float(spellings[value]) for value in finite], return_inverse=True)
    return numbers, np.bincount(picks, [tally[value] for value in finite]).astype(np.float64)


def _measurements(cells: Floats, weights: Floats, gaps: GapSpellings) -> Numbers:
    """The different finite numbers in a column of floats, and the weight of each. Codes for a gap are left out."""
    usable = np.isfinite(cells) & (weights > 0) & ~np.isin(cells, gaps.numbers)
    numbers, picks = np.unique(cells[usable], return_inverse=True)
    return numbers, np.bincount(picks, weights[usable]).astype(np.float64)


def _only_name_rows(name: Hashable, values: Floats, totals: Floats) -> bool:
    """Whether whole numbers only name their rows: they look like row numbers, or seldom repeat under an ID's name."""
    return are_row_numbers(values, totals) or (is_named_like_id(name) and identifies_rows(len(values), totals.sum()))
