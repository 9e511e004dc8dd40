"""Numbers as people type them in a cell: 12.5 mg/dL, 12,5 %, $30, <5 and ≥ 1000."""

from __future__ import annotations

import math
import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

# The exported page uses these patterns too, so they keep to the syntax that Python and JavaScript share.
NUMERAL = r"(?:[0-9]{1,3}(?:[., '][0-9]{3})+(?:[.,][0-9]+)?|[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[+-]?[0-9]{1,3})?"
"""Digits, perhaps in groups of thousands, with a point or a comma as the decimal mark, and perhaps an exponent."""

UNIT = r"(?:[x×*] ?)?10[\^*][0-9]+/[a-zμ]+|[%‰$€£¥]|[/°]?[a-zμ][a-zμ0-9%/^*.·]*(?: hg)?"
"""A power of ten per volume such as x10^9/l, a sign such as % or €, or letters such as mg/dl and mm hg."""

QUANTITY = rf"(<=|>=|[<>≤≥])? ?([+-]?)([$€£¥]?) ?({NUMERAL})( ?)({UNIT})?"
"""A whole cell. Its groups are the relation, the sign, a currency in front, the numeral, a space, and the unit."""

AMBIGUOUS_NUMERAL = r"[1-9][0-9]{0,2},[0-9]{3}"
"""A numeral such as 1,250, which is either 1.25 or 1250."""

NO_UNITS = ("st", "nd", "rd", "th", "am", "pm", "k", "thousand", "million", "mio", "billion", "bn")
"""Endings of ordinals and times, and words that multiply the number."""

ATTACHED_LETTERS = "gmlhsy"
"""The only letters that are a unit straight after a whole number. Others make a code, such as stage 2b."""

UNIT_SYNONYMS = {
    **dict.fromkeys(["y", "yr", "yo"], "year"),
    **dict.fromkeys(["mo", "mth"], "month"),
    **dict.fromkeys(["h", "hr"], "hour"),
    **dict.fromkeys(["sec", "second"], "s"),
    "wk": "week",
    "d": "day",
    "minute": "min",
    "percent": "%",
}
"""The one spelling of each unit that has several."""

UNITS_ATTRIBUTE = "units"
"""The key in a DataFrame's ``attrs`` under which ``read_table`` keeps a row of units, by column."""

_QUANTITY = re.compile(QUANTITY)
_AMBIGUOUS_NUMERAL = re.compile(AMBIGUOUS_NUMERAL)
_RELATIONS = {None: "", "≤": "<=", "≥": ">="}
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
# The words that count as a unit even without a number in front, as in a header.
_COMMON_UNITS = {
    *("year", "month", "week", "day", "hour", "min", "s", "ms"),
    *("kg", "g", "mg", "ug", "lb", "m", "cm", "mm", "in", "l", "dl", "ml", "fl", "pg", "mmol"),
    *("mmhg", "kpa", "bpm", "iu", "u", "kcal", "usd", "eur", "gbp", "chf"),
}


class Quantity(NamedTuple):
    """A number, and its unit or "". With a ``relation`` such as "<" it is a limit, beyond which the true value lies."""

    number: float
    relation: str = ""
    unit: str = ""

    @property
    def interval(self) -> pd.Interval[float]:
        """The values that it allows."""
        if self.relation.startswith("<"):
            return pd.Interval(-math.inf, self.number, "right" if self.relation == "<=" else "neither")
        if self.relation.startswith(">"):
            return pd.Interval(self.number, math.inf, "left" if self.relation == ">=" else "neither")
        return pd.Interval(self.number, self.number, "both")


def normal_form(text: str) -> str:
    """The text in lower case, with one form for each digit, sign and space. A superscript becomes a power."""
    if not text.isascii():
        text = _SUPERSCRIPTS.sub(r"^\g<0>", text)
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")  # noqa: RUF001
    return " ".join(text.lower().split())


def quantity_of(cell: Any) -> Quantity | None:
    """The quantity that a cell is or spells; or None if it is none, or has two readings."""
    if not isinstance(cell, str):
        if isinstance(cell, bool) or not isinstance(cell, int | float | np.integer | np.floating):
            return None
        return Quantity(float(str(cell)) if isinstance(cell, np.floating) else float(cell))
    parts = split_quantity(cell)
    if parts is None:
        return None
    relation, sign, numeral, unit = parts
    number = _number_of(numeral)
    if number is None:
        return None
    return Quantity(-number if sign == "-" else number, relation, unit)


def split_quantity(text: str) -> tuple[str, str, str, str] | None:
    """The relation, the sign, the numeral and the unit of some text, or None if it is no quantity."""
    match = _QUANTITY.fullmatch(normal_form(text))
    if match is None:
        return None
    relation, sign, currency, numeral, space, unit = match.groups()
    if unit is not None:
        is_attached_letter = len(unit) == 1 and unit.isalpha() and not space
        is_code = is_attached_letter and numeral.isdigit() and unit not in ATTACHED_LETTERS
        if currency or is_code or unit in NO_UNITS:
            return None
    return _RELATIONS.get(relation, relation), sign, numeral, unit_key(unit or currency)


def _number_of(numeral: str) -> float | None:
    """The number that a numeral spells, or None if it has two readings.

    A lone point is the decimal mark, and so is the later of a point and a comma. Other marks group thousands.
    """
    try:
        return float(numeral)
    except ValueError:
        if _AMBIGUOUS_NUMERAL.fullmatch(numeral):
            return None

    digits = numeral.replace(" ", "").replace("'", "")
    last_mark = max(digits.rfind("."), digits.rfind(","))
    if last_mark < 0 or digits.count(digits[last_mark]) > 1:
        return float(re.sub("[.,]", "", digits))
    integer_part = re.sub("[.,]", "", digits[:last_mark])
    return float(f"{integer_part}.{digits[last_mark + 1 :]}")


def two_readings(cell: Any) -> str | None:
    """For a quantity such as "1,250 mg", its two readings in words; and otherwise None."""
    parts = split_quantity(cell) if isinstance(cell, str) else None
    if parts is None:
        return None
    _, _, numeral, _ = parts
    if not _AMBIGUOUS_NUMERAL.fullmatch(numeral):
        return None
    as_decimal = float(numeral.replace(",", "."))
    as_thousands = numeral.replace(",", "")
    return f"{as_decimal:g} or {as_thousands}"


@lru_cache(256)
def unit_key(unit: str) -> str:
    """One spelling for a unit in ``normal_form``, so that "μg/l" is "ug/l" and "years" is "year"."""
    key = re.sub(r"[ .]|^[x×*](?= ?10)", "", unit)  # Without spaces, points, and the x of x10^9/l.
    key = key.replace("μ", "u").replace("mcg", "ug")
    if key.isalpha() and len(key) > 2:  # In a shorter unit, such as ms, an s is no plural.
        key = key.removesuffix("s")
    return UNIT_SYNONYMS.get(key, key)


def is_unit(text: str) -> bool:
    """Whether some text that stands alone, as in a header, is plainly a unit. That goes for "yes/no" too."""
    text = normal_form(text)
    if text == "0/1":
        return True
    if not re.fullmatch(UNIT, text):
        return False
    return not text.isalnum() or unit_key(text) in _COMMON_UNITS


def name_and_unit(name: Any) -> tuple[Any, str]:
    """A name such as "CRP (mg/L)" or "CRP, mg/L" without its unit, and that unit; or the name itself, and ""."""
    if not isinstance(name, str):
        return name, ""
    match = re.fullmatch(r"(.*\S)\s*[(\[]([^()\[\]]+)[)\]]\s*", name) or re.fullmatch(r"(.*\S), (\S+)", name)
    if match is None or not is_unit(match[2]):
        return name, ""
    return match[1], unit_key(normal_form(match[2]))


def row_of_units(table: pd.DataFrame) -> dict[Any, str]:
    """The unit that the table's file had under each column's name, if it had any."""
    units = table.attrs.get(UNITS_ATTRIBUTE)
    if not isinstance(units, dict):
        return {}
    return {name: unit_key(normal_form(str(unit))) for name, unit in units.items()}
