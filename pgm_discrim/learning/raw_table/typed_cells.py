"""A training column as it was typed, made into the clean one: numbers without units, and one spelling of each state."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Hashable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError
from pgm_discrim.learning.raw_table.gaps import factorized, training_gaps
from pgm_discrim.rows.polarity import OPPOSITES, truth_of
from pgm_discrim.rows.quantities import Quantity, name_and_unit, quantity_of, row_of_units, two_readings
from pgm_discrim.rows.spelling import MOST_CODES, has_codes, is_missing, plain, refuse_gaps_by_column, spelling
from pgm_discrim.support.wording import listing, option

_MOST_UNITS = 3  # Numbers with more different endings than this are codes or free text.
_MOST_STRAY_SHARE = 0.1  # Of the different values. With more text than this, a column is not one of numbers.
_SHORTEST_WORD = 3  # In shorter states, such as the genotypes AA, Aa and aa, letter case may matter.


def with_plain_numbers(
    table: pd.DataFrame, missing_values: Collection[Any] | None, binned: Collection[Hashable]
) -> tuple[pd.DataFrame, dict[Hashable, str]]:
    """The table with each column of quantities as floats, and those columns' units. A limit counts as its number.

    The ``binned`` columns are known to hold numbers.
    """
    units = {plain(name): unit for name, unit in row_of_units(table).items() if name in table.columns}
    refuse_gaps_by_column(missing_values)
    gaps = training_gaps(missing_values)
    cleaned = table
    for place, (name, column) in enumerate(table.items()):
        holds_categories = isinstance(column.dtype, pd.CategoricalDtype) and name not in binned
        if column.dtype.kind != "O" or holds_categories:
            continue
        picks, values = factorized(column)
        cells = [value for value in values if not is_missing(value) and value not in gaps]
        quantities = _quantities(name, cells, name in binned)
        if quantities is None:
            continue
        unit = _one_unit(name, quantities)
        if unit:
            units[plain(name)] = unit
        numbers = [quantities[value].number if value in quantities else np.nan for value in values]
        if cleaned is table:
            cleaned = table.copy(deep=False)
        cleaned.isetitem(place, np.array([*numbers, np.nan])[picks])  # A pick of -1 takes the last entry.
    return cleaned, units


def _quantities(name: Hashable, cells: list[Any], is_binned: bool) -> dict[Any, Quantity] | None:
    """Each different cell's quantity; or None if they are plain numbers already, or no measurements."""
    quantities = {}
    unread: list[Any] = []  # Those with an ambiguous comma, such as 1,234, come first.
    most_strays = _MOST_STRAY_SHARE * len(cells)
    for cell in cells:
        quantity = quantity_of(cell)
        if quantity is not None:
            quantities[cell] = quantity
        elif two_readings(cell):
            unread.insert(0, cell)
        else:
            unread.append(cell)
            if len(unread) > most_strays and not two_readings(unread[0]):
                return None

    needs_bins = len(cells) > MOST_CODES or is_binned
    if unread and needs_bins and all(map(two_readings, unread)):
        raise InputError(
            f"The column {name!r} has the value {unread[0]!r}, which is either {two_readings(unread[0])}. Write it "
            f"without the comma, or read the file with {option('decimal')}."
        )
    if has_codes(cells) or all(isinstance(spelling(cell), Decimal) for cell in quantities):
        return None
    if _units_name_categories(quantities.values(), needs_bins):
        return None
    if unread:
        if needs_bins and len(unread) <= most_strays:
            raise stray_text(name, unread)
        return None
    exact = [quantity.number for quantity in quantities.values() if not quantity.relation]
    has_limits = len(exact) < len(quantities)
    if has_limits and not is_binned and _are_categories(exact):
        return None  # Such as 0, 1, 2 and >2, where the last is a state of its own.
    return quantities


def _units_name_categories(quantities: Collection[Quantity], needs_bins: bool) -> bool:
    """Whether several units mark categories, as in "1 day", "1 week" and "1 month", and not mixed measurements."""
    units = {quantity.unit for quantity in quantities} - {""}
    if len(units) <= 1:
        return False
    look_measured = needs_bins or all("/" in unit for unit in units)
    return len(units) > _MOST_UNITS or not look_measured


def _are_categories(numbers: list[float]) -> bool:
    """Whether so few numbers would be states, and not be binned."""
    return len(set(numbers)) <= (MOST_CODES if all(number % 1 == 0 for number in numbers) else 2)


def stray_text(name: Hashable, cells: Collection[Any]) -> InputError:
    """The error for a few cells of text in a column of numbers."""
    return InputError(
        f"The column {name!r} holds numbers, but also {listing(cells)}. Correct those cells, list them in "
        f"{option('missing_values')}, or make the column categorical."
    )


def _one_unit(name: Hashable, quantities: Mapping[Any, Quantity]) -> str:
    """The unit of a column's name and cells, or "" if they show none."""
    # The cells are read backwards, so that the first one with a unit ends as its example.
    examples = {quantity.unit: cell for cell, quantity in reversed(list(quantities.items()))}
    _, unit_in_name = name_and_unit(name)
    examples.setdefault(unit_in_name, name)
    examples.pop("", None)
    if len(examples) > 1:
        raise InputError(
            f"The column {name!r} has numbers in different units, as in {listing(examples.values())}. Convert them to "
            "one."
        )
    return next(iter(examples), "")


def commonest_first(tally: Mapping[Any, float]) -> list[Any]:
    """The values by falling weight. Ties go to the shorter spelling, and then to the alphabet."""
    return sorted(tally, key=lambda value: (-tally[value], len(str(value)), str(value)))


def usual_spellings(tally: Mapping[Any, float]) -> dict[Any, Any]:
    """For each of a column's values, the one spelling that stands for it. ``tally`` has each value's weight.

    Y, yes and 1 are one value in a column that has only such words and their opposites. So are Male, male and MALE.
    """
    ranked = commonest_first(tally)
    truths = {value: truth_of(value) for value in tally}
    if len(tally) > 2 and set(truths.values()) == {True, False}:
        yes, no = _usual_yes_and_no(ranked)
        return {value: yes if truth else no for value, truth in truths.items()}

    alike: dict[Any, list[Any]] = {}
    for value in ranked:
        alike.setdefault(value.casefold() if isinstance(value, str) else value, []).append(value)
    usual = {}
    for group in alike.values():
        is_one_word = _is_one_word(group)
        for value in group:
            usual[value] = group[0] if is_one_word else value
    return usual


def _usual_yes_and_no(ranked: list[Any]) -> tuple[str, str]:
    """The commonest word for yes whose opposite is there too, in the same letter case; or else "yes" and "no"."""
    words = [value for value in ranked if isinstance(value, str) and value.isalpha()]
    if not {"yes", "no"} <= set(words):
        for yes, no in itertools.product(words, words):
            same_case = yes.islower() == no.islower() and yes.isupper() == no.isupper()
            if same_case and OPPOSITES.get(yes.lower()) == no.lower():
                return yes, no
    return "yes", "no"


def _is_one_word(spellings: list[Any]) -> bool:
    """Whether texts that differ only in letter case are one word, in lower case, capitalised or in capitals."""
    word = str(spellings[0])
    if len(word) < _SHORTEST_WORD and truth_of(word) is None:
        return False
    return set(spellings) <= {word.lower(), word.capitalize(), word.title(), word.upper()}


def merged_tally(tally: Mapping[Any, float], missing_values: Collection[Any] | None) -> dict[Any, float]:
    """The weight of each value that is not a missing one, under its ``usual_spellings``."""
    gaps = training_gaps(missing_values, tally)
    observed = {value: weight for value, weight in tally.items() if value not in gaps}
    merged: dict[Any, float] = {}
    for value, usual in usual_spellings(observed).items():
        merged[usual] = merged.get(usual, 0.0) + tally[value]
    return merged
