"""When two values are the same but for their type or spelling, and which ones mark a missing value."""

from __future__ import annotations

import contextlib
import numbers
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputTypeError

MISSING = -1  # The code of a missing value.
UNKNOWN = -2  # The code of a value that fits no state, or several. It never leaves the encoder.

BLANKS = ("", "?")
DASHES = ("-", "--", "–", "—")
MISSING_WORDS = (
    *("NA", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NULL", "null", "None"),
    *("unknown", "Unknown", "UNKNOWN", "n.d.", "N.D.", "not done", "Not done", "not known", "Not known", *DASHES),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),  # A spreadsheet's errors.
)
"""Text that means a missing cell, unless the variable has a state spelled that way."""
MISSING_TEXTS = frozenset(BLANKS + MISSING_WORDS)

MOST_CODES = 16
"""Whole numbers with up to this many values are categories, and with more they are measurements."""

NUMBER = re.compile(r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?|inf(?:inity)?)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ t]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:z|[+-]\d\d:?\d\d)?)?")
_CODE = re.compile(r"[+-]?0[0-9]+|[0-9]{16,}")  # Leading zeros, or more digits than a float holds.
# The signs that carry meaning in a state's name, and the words for them in an identifier.
_SIGNS = {"<=": "le_", ">=": "ge_", "≤": "le_", "≥": "ge_", "<": "lt_", ">": "gt_", "+": "_plus_"}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)))


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, ``pd.NA`` or ``pd.NaT``."""
    return pd.isna(value) is True or (isinstance(value, np.floating) and bool(np.isnan(value)))


def plain(value: Any) -> Any:
    """The Python scalar for a NumPy one, so that names print and save alike."""
    return value.item() if isinstance(value, np.bool_ | np.number | np.str_) else value


def spelling(value: object) -> Decimal | str:
    """What is left of a value without its type, letter case and padding. Dates in ISO form get one spelling."""
    text = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    if _DATE.fullmatch(text):
        with contextlib.suppress(ValueError):
            moment = pd.Timestamp(text.upper())
            return (moment if moment.tz is None else moment.tz_convert("UTC")).isoformat()
    return Decimal(text) if NUMBER.fullmatch(text) else text


def tidy(text: str) -> str:
    """The text without padding, and with each accented letter in its one-character form."""
    return unicodedata.normalize("NFC", text).strip()


def with_only(allowed: str, text: str) -> str:
    """Text with only the characters of the class ``allowed``. Signs that carry meaning become words, and the rest _."""
    text = re.sub(r"^-", "minus_", text)
    text = re.sub(r"\+$", "_plus", text)
    text = _SIGN.sub(lambda sign: _SIGNS[sign[0]], text)
    return re.sub(rf"_?[^{allowed}]+_?", "_", text) or "_"


def identifier(text: str) -> str:
    """The text as a letter and then letters, digits and _, which is how ``write_network`` renames it for GeNIe."""
    word = with_only(r"\w", text)
    return word if word[0].isalpha() else f"x{word}"


def has_codes(values: Iterable[Any]) -> bool:
    """Whether some text has the digits of a code, such as the postcode 02100, which no number would keep."""
    return any(isinstance(value, str) and _CODE.fullmatch(value) for value in values)


def has_versions(values: Iterable[Any]) -> bool:
    """Whether some text ends in a zero that seems to matter, as 3.10 does beside 3.9 but not beside 3.90."""
    texts = (value for value in values if isinstance(value, str))
    decimals = {text.partition(".")[2] for text in texts if re.fullmatch(r"[0-9]+\.[0-9]+", text)}
    lengths_differ = len(set(map(len, decimals))) > 1
    return lengths_differ and any(len(digits) > 1 and digits.endswith("0") for digits in decimals)


class GapSpellings:
    """The values that a user lists as meaning a missing value. A number or a date is found however it is written."""

    def __init__(self, values: Iterable[Any]) -> None:
        listed = [value for value in values if not is_missing(value)]
        self._keys = set(map(self._key, listed))
        self.numbers = [float(key) for key in self._keys if isinstance(key, Decimal)]
        self.has_text_with_digits = any(isinstance(key, str) and any(map(str.isdigit, key)) for key in self._keys)

    def __contains__(self, value: object) -> bool:
        return bool(self._keys) and self._key(value) in self._keys

    @staticmethod
    def _key(value: object) -> Decimal | str:
        """The form in which values are compared: a number's or a date's ``spelling``, or a word in its own case."""
        key = spelling(value)
        is_word = isinstance(value, str) and isinstance(key, str) and not _DATE.fullmatch(value.strip().casefold())
        return tidy(str(value)) if is_word else key  # "na" may be a state where "NA" is a missing value.


def sort_key(value: Any) -> tuple[int, Any, str]:
    """Orders names of any types: numbers and intervals by size, then the rest by their text."""
    if isinstance(value, pd.Interval) and isinstance(value.left, numbers.Real):
        return 0, value.left, str(value)
    if isinstance(value, numbers.Real):
        return 0, value, ""
    return 1, 0, str(value)


def refuse_gaps_by_column(missing_values: Any) -> None:
    """Refuse a dict, as pandas takes for ``na_values``. Its keys would be read as the spellings."""
    if isinstance(missing_values, Mapping):
        raise InputTypeError(
            "missing_values is one list for all columns, and takes no dict. For a code that is missing only in some "
            "columns, empty those cells first, as with table.replace({'glucose': 0}, np.nan)."
        )


def listed_gaps(missing_values: Any) -> tuple[Any, ...]:
    """The user's ``missing_values`` as a tuple in a fixed order. It may be None, one value, or several."""
    if missing_values is None or not pd.api.types.is_list_like(missing_values):
        missing_values = [missing_values]
    values = [plain(value) for value in missing_values]
    if not all(isinstance(value, Hashable) for value in values):
        raise InputTypeError(f"missing_values must list single values; got {missing_values!r}.")
    return tuple(sorted({value for value in values if not is_missing(value)}, key=repr))
