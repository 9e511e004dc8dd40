"""Telling a column that only names or dates its rows from one that says something about them."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable

import numpy as np

from pgm_discrim.support.arrays import Floats

_ID_WORDS = {"id", "mrn", "uid", "uuid"}  # A name that ends in one of these is an identifier's.
# Alone, or before "no" or "number", these name a row.
_ROW_WORDS = {"patient", "subject", "case", "record", "row", "line", "index", "ticket", "serial", "unnamed"}
_NUMBER_WORDS = {"no", "nr", "num", "number", "0"}  # The last is pandas's, in "Unnamed: 0".
# A column whose name has no other words than these tells who someone is, however often each person recurs.
_PERSON_WORDS = {"patient", "person", "subject", "customer", "client", "participant", "member", "passenger", "employee"}
_NAME_WORDS = {
    "name",
    "names",
    "surname",
    "firstname",
    "lastname",
    "fullname",
    "email",
    "mrn",
    "ssn",
    "address",
    "phone",
}
# These say nothing either way about whether a column names people.
_QUALIFIERS = {"first", "last", "full", "given", "family", "id", "no", "nr", "number"}
_DATE_WORDS = {"date", "timestamp", "datetime", "year", "month", "day"}

_FEW_VALUES = 10  # A column of up to so many values is a category, however short the table.
_ROWS_PER_CATEGORY = 5  # If a column has fewer rows than this per value, its values tell people apart and teach little.
_MIN_UNIQUE_SHARE = 0.9  # A round figure: the share of a column's different values that must occur just once.
_FEWEST_ROW_NUMBERS = 30  # Fewer measurements may all differ, and lie close together, by chance.
_WIDEST_SPREAD = 3  # Row numbers may skip, as in a subset of a table, but span at most so many times their count.


def _words(name: Hashable) -> list[str]:
    """The words of a name such as "PassengerId" or "patient_no.", in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.findall(r"[^\W_]+", spaced.casefold())


def is_named_like_id(name: Hashable) -> bool:
    """Whether a column's name is like "id", "user_id", "PassengerId", "patient" or "case no"."""
    words = _words(name)
    if not words:
        return False
    if words[-1] in _ID_WORDS:
        return True
    return set(words) <= _ROW_WORDS | _NUMBER_WORDS and not set(words).isdisjoint(_ROW_WORDS)


def is_named_like_person(name: Hashable) -> bool:
    """Whether a column's name is like "Name", "patient", "patient_id" or "last name"; unlike "drug name"."""
    words = set(_words(name)) - _QUALIFIERS
    return bool(words) and words <= _PERSON_WORDS | _NAME_WORDS


def is_named_like_date(name: Hashable) -> bool:
    """Whether a column's name is like "date" or "visit_year"."""
    return not _DATE_WORDS.isdisjoint(_words(name))


def identifies_rows(n_values: int, n_rows: float) -> bool:
    """Whether text with so many different values is names, record numbers or free text, and not a category."""
    return n_values > _FEW_VALUES and n_rows < _ROWS_PER_CATEGORY * n_values


def are_mostly_unique(copies: Collection[float]) -> bool:
    """Whether many values occur just once, as names do beside a filler such as "anonymous" that most rows have."""
    n_unique = sum(count <= 1 for count in copies)
    return n_unique > 2 * _FEW_VALUES and n_unique >= _MIN_UNIQUE_SHARE * len(copies)


def are_row_numbers(values: Floats, copies: Floats) -> bool:
    """Whether a column's different numbers, in order, are many, whole, close together and each used once."""
    if len(values) < _FEWEST_ROW_NUMBERS or copies.max() > 1:
        return False
    are_whole = (values == np.round(values)).all()
    return bool(are_whole and values[-1] - values[0] <= _WIDEST_SPREAD * len(values))
