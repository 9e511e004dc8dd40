"""Intervals as text: the names that network files give them, and the spellings of other tools."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?)"
_IN_WORDS = r"(?:minus_)?(?:\d+(?:_\d+)?|inf)"  # A number inside an identifier, as minus_1_5 is -1.5.

# R and pandas write (0,40], Weka '(0-40]' inside layers of quotes, and pyAgrum [0;40[.
_BRACKETED = re.compile(rf"""[\\'"\s]*([\[(\]])\s*({_NUMBER})\s*[,;-]\s*({_NUMBER})\s*([\])\[])[\\'"\s]*""")
# bnlearn's files have an underscore for each of R's parentheses and for its comma, so (0,40] is _0_40].
_UNDERSCORED = re.compile(rf"([\[_])({_NUMBER})_({_NUMBER})([\]_])")
_GENIE = re.compile(r"[^\W\d]*\d+_(?:below_)?(\d+(?:_\d+)*)(?:_up)?")  # Its group is the bin's ends, run together.
_IDENTIFIER = re.compile(rf"(from|above)_({_IN_WORDS})_(to|below)_({_IN_WORDS})")  # From ``interval_identifier``.
_PLAIN_RANGE = re.compile(rf"({_NUMBER}|{_IN_WORDS})_to_({_NUMBER}|{_IN_WORDS})")  # As release 0.1.0 wrote.

# pandas's word for an interval, by whether it holds its left and its right end.
_CLOSED: dict[tuple[bool, bool], Any] = {
    (True, True): "both",
    (True, False): "left",
    (False, True): "right",
    (False, False): "neither",
}


def interval_identifier(interval: Any) -> str:
    """An interval of numbers as a name that every network format allows, and that ``intervals_of`` reads back.

    [-1.5, 3) is ``from_minus_1_5_below_3``, and (0, 40] is ``above_0_to_40``.
    """
    left_word = "from" if interval.closed_left else "above"
    right_word = "to" if interval.closed_right else "below"
    return f"{left_word}_{_in_words(interval.left)}_{right_word}_{_in_words(interval.right)}"


def _in_words(number: Any) -> str:
    """A number as part of an identifier: -1.5 is ``minus_1_5``."""
    digits = np.format_float_positional(float(number), trim="-")
    return digits.replace("-", "minus_").replace(".", "_")


def intervals_of(states: Sequence[Hashable]) -> dict[int, Any]:
    """The ``pd.Interval`` of numbers that each state is or spells, by position. Other states are left out."""
    intervals = _genie_bins(states)
    plain_ranges = {}
    for i, state in enumerate(states):
        if isinstance(state, pd.Interval) and isinstance(state.left, numbers.Real):
            intervals[i] = state
        if not isinstance(state, str):
            continue

        text = state.lower()
        if match := _BRACKETED.fullmatch(text) or _UNDERSCORED.fullmatch(text):
            opening, left, right, closing = match.groups()
            intervals[i] = _interval(left, right, has_left=opening == "[", has_right=closing == "]")
        elif len(states) == 1 and text != "all" and text.strip("\\'\"") == "all":  # Weka's one bin, in its quotes.
            intervals[i] = pd.Interval(-math.inf, math.inf)
        elif match := _IDENTIFIER.fullmatch(text):
            left_word, left, right_word, right = match.groups()
            intervals[i] = _interval(left, right, has_left=left_word == "from", has_right=right_word == "to")
        elif match := _PLAIN_RANGE.fullmatch(text):
            plain_ranges[i] = (match[1], match[2])

    # "1_to_3" does not say which end it holds. Bins that run from -inf to inf were made by this package's
    # estimators, whose bins hold their left end. Other ranges get both ends, so that a number on a shared end fits two
    # states and is not guessed.
    range_ends = {_number(end) for ends in plain_ranges.values() for end in ends}
    cover_all_numbers = {-math.inf, math.inf} <= range_ends
    for i, (left, right) in plain_ranges.items():
        intervals[i] = _interval(left, right, has_left=True, has_right=not cover_all_numbers)
    return {i: interval for i, interval in intervals.items() if interval is not None}


def _genie_bins(states: Sequence[Hashable]) -> dict[int, Any]:
    """The intervals of states named as GeNIe names bins, or an empty dict if they are named otherwise.

    In s1_below_4, s2_4_8_5, s3_8_5_up the cuts are 4 and 8.5. An underscore may be a decimal point, or it may separate
    a bin's two ends. Each bin starts with the end of the one before, which tells the two uses apart.
    """
    if len(states) < 2 or "_below_" not in str(states[0]) or not str(states[-1]).endswith("_up"):
        return {}
    digits_by_bin = []
    for state in states:
        match = _GENIE.fullmatch(str(state))
        if match is None:
            return {}
        digits_by_bin.append(match[1])

    cuts = digits_by_bin[:1]
    for digits in digits_by_bin[1:-1]:
        left_end = f"{cuts[-1]}_"
        if not digits.startswith(left_end):
            return {}
        cuts.append(digits.removeprefix(left_end))
    if digits_by_bin[-1] != cuts[-1] or not all(re.fullmatch(_IN_WORDS, cut) for cut in cuts):
        return {}

    bins = pairwise(["-inf", *cuts, "inf"])
    return {i: _interval(left, right, has_left=True, has_right=False) for i, (left, right) in enumerate(bins)}


def _number(text: str) -> float:
    """The number that some text spells, in the usual way or as ``minus_1_5``."""
    return float(text.replace("minus_", "-").replace("_", "."))


def _interval(left: str, right: str, has_left: bool, has_right: bool) -> Any:
    """The ``pd.Interval`` between two numbers that are given as text, or None if they are in the wrong order."""
    low = _number(left)
    high = _number(right)
    return pd.Interval(low, high, _CLOSED[has_left, has_right]) if low <= high else None


def number_inside(interval: Any) -> float:
    """A number in the interval, which is its middle if both ends are finite.

    With one infinite end, it is the finite end if the interval includes that, and otherwise the number 1 further in. So
    [5, inf) gives 5, and (5, inf) gives 6. With two infinite ends it is 0.
    """
    left = float(interval.left)
    right = float(interval.right)
    if math.isfinite(left) and math.isfinite(right):
        return left / 2 + right / 2
    if math.isfinite(left):
        return left if interval.closed_left else left + max(1.0, math.ulp(left))
    if math.isfinite(right):
        return right if interval.closed_right else right - max(1.0, math.ulp(right))
    return 0.0
