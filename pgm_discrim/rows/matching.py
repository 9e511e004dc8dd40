"""Matching a value to one state: exactly, by spelling, or by the interval that holds it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.rows.intervals import intervals_of
from pgm_discrim.rows.likelihoods import Likelihood
from pgm_discrim.rows.spelling import (
    BLANKS,
    MISSING,
    MISSING_WORDS,
    UNKNOWN,
    GapSpellings,
    has_versions,
    identifier,
    is_missing,
    spelling,
    tidy,
)
from pgm_discrim.support.arrays import Codes, Floats


class Matcher:
    """Finds the position of a value among one variable's states.

    Parameters
    ----------
    gaps
        Values that mark a missing value, before any state is tried.
    counts
        Whether the states are numbers on a scale, so that ``nearest`` makes sense.
    upcast
        As in ``Reading``.
    informative
        Whether the last state stands for a missing value.

    Attributes
    ----------
    intervals
        The interval of numbers that each state is or spells, by position.
    binned
        Whether every state is such an interval, but for one that stands for a missing value.
    missing
        The code of a missing value.
    """

    def __init__(
        self,
        states: Sequence[Hashable],
        gaps: GapSpellings | None = None,
        counts: bool = False,
        upcast: bool = False,
        informative: bool = False,
    ) -> None:
        self._upcast = upcast
        self._states, self._gaps, self.counts = states, gaps or GapSpellings(()), counts
        self._exact = {state: i for i, state in enumerate(states)}
        self.intervals = intervals_of(states)
        self._edges: dict[Any, tuple[Floats, Codes, Codes]] = {}
        self.binned = len(self.intervals) == len(states) - informative
        self.missing = len(states) - 1 if informative else MISSING

    @cached_property
    def _spelled(self) -> dict[Decimal | str, list[int]]:
        found: dict[Decimal | str, list[int]] = {}
        for i, state in enumerate(self._states):
            found.setdefault(spelling(state), []).append(i)
        # Booleans stand for 0 and 1 only where the variable has no other states.
        if set(found) <= {"false", "true", Decimal(0), Decimal(1)}:
            for word, digit in (("false", Decimal(0)), ("true", Decimal(1))):
                found.setdefault(word, found.get(digit, []))
                found.setdefault(digit, found[word])
        return found

    @cached_property
    def _has_versions(self) -> bool:
        return has_versions(self._states)

    def code(self, value: Any) -> int:
        """The position of the state that ``value`` means, ``missing`` for a missing value, or else ``UNKNOWN``."""
        if isinstance(value, Likelihood):
            return UNKNOWN
        if value in self._gaps:
            return self.missing
        try:
            exact = self._exact.get(value)
        except TypeError:
            return self.missing if value is pd.NA else UNKNOWN
        if exact is not None and isinstance(value, bool | np.bool_) == isinstance(self._states[exact], bool):
            return exact
        if is_missing(value):
            return self.missing
        text = tidy(value) if isinstance(value, str) else None
        if text is not None and text in self._exact:
            return self._exact[text]
        key = spelling(value)
        if text is not None and isinstance(key, Decimal) and self._has_versions:
            return UNKNOWN  # Version 3.20 is not 3.2.
        fits = self._spelled.get(key, [])
        if not fits and isinstance(value, bool | np.bool_) and self.binned:
            key = Decimal(int(value))  # Boosted trees split booleans as numbers.
        if not fits and isinstance(key, Decimal):
            number = float(value if self._upcast and isinstance(value, np.floating) else key)
            fits = [i for i, interval in self.intervals.items() if _holds(interval, number)]
        elif not fits and self.intervals and (given := intervals_of([value])):
            fits = [i for i, interval in self.intervals.items() if interval == given[0]]
        if not fits and isinstance(key, str) and text and text not in BLANKS + MISSING_WORDS:
            word = identifier(text)  # A file may have renamed the state. With a second of that name, it is unclear.
            fits = [self._exact[word]] if word in self._exact and f"{word}_2" not in self._exact else []
        if len(fits) == 1:
            return fits[0]
        return self.missing if not fits and text in BLANKS + MISSING_WORDS else UNKNOWN

    def bin(self, values: Floats) -> Codes:
        """``code`` for an array of numbers, when every state is an interval."""
        ends, at_end, between = self._bin_edges(np.float64 if self._upcast else values.dtype.type)
        place = np.searchsorted(ends, values).clip(max=len(ends) - 1)  # The last end is infinite, and NaN sorts after.
        codes: Codes = np.where(ends[place] == values, at_end[place], between[place])
        with np.errstate(over="ignore"):
            codes[np.isnan(values) | np.isin(values, np.array(self._gaps.numbers, dtype=values.dtype))] = self.missing
        return codes

    def bin_edges(self) -> tuple[list[float], list[int]]:
        """The intervals' ends from -inf to inf; and for each, the codes of the numbers just below and at it.

        They are for an export, which cannot tell a float32 that was widened. There 1.4 comes as 1.39999998. So that
        number is an end too, with the code of 1.4.
        """
        ends, at_end, between = self._bin_edges(np.float64)
        if not self._upcast:
            widened = np.array([_as_typed(end, np.float32) for end in ends.tolist()])
            is_new = ~np.isin(widened, ends)
            places = np.searchsorted(ends, widened[is_new])
            at_end = np.insert(at_end, places, at_end[is_new])
            between = np.insert(between, places, between[places])
            ends = np.insert(ends, places, widened[is_new])
        return ends.tolist(), np.column_stack([between, at_end]).ravel().tolist()

    @property
    def missing_numbers(self) -> list[float]:
        """The numbers that mark a missing value, also as they are when widened from single precision."""
        return sorted({form for number in self._gaps.numbers for form in stored_forms(number)})

    def _bin_edges(self, kind: Any) -> tuple[Floats, Codes, Codes]:
        """The intervals' ends in order, the code of each, and the code of the numbers between it and the one before."""
        if kind not in self._edges:
            spans = {i: (_as_typed(own.left, kind), _as_typed(own.right, kind)) for i, own in self.intervals.items()}
            ends = np.unique([-math.inf, *(end for span in spans.values() for end in span), math.inf])
            codes, hits = np.zeros((2, 2 * len(ends)), dtype=np.int16)  # Place 2e is below end e, and 2e + 1 is at it.
            for i, (left, right) in spans.items():
                first, last = 2 * np.searchsorted(ends, [left, right]) + 1
                first += not (self.intervals[i].closed_left or left == -math.inf)
                last += self.intervals[i].closed_right or right == math.inf
                codes[first:last] = i
                hits[first:last] += 1
            codes[hits != 1] = UNKNOWN
            self._edges[kind] = (ends, codes[1::2], codes[::2])
        return self._edges[kind]

    @cached_property
    def _scale(self) -> list[tuple[Decimal, int]]:
        return sorted((key, i) for i, key in enumerate(map(spelling, self._states)) if isinstance(key, Decimal))

    def nearest(self, value: Any) -> int:
        """The state whose number is closest to ``value``, the lower of two; ``UNKNOWN`` if it is not a number."""
        key = spelling(value)
        if not isinstance(key, Decimal) or not self._scale:
            return UNKNOWN
        key = min(max(key, self._scale[0][0]), self._scale[-1][0])
        return min(self._scale, key=lambda state: 0 if state[0] == key else abs(state[0] - key))[1]


def stored_forms(number: float) -> list[float]:
    """A number, and what a column of single precision holds for it if that differs."""
    return list(dict.fromkeys([number, _as_typed(number, np.float32)]))


def _as_typed(end: float, kind: Any) -> float:
    """An end as numbers of this type hold it, if one of them is written that way, as 0.1 is in single precision.

    An end with more digits, such as a tree's threshold, stays where it is.
    """
    with np.errstate(over="ignore"):
        rounded = kind(end)
    return float(rounded) if float(str(rounded)) == end else float(end)


def _holds(interval: Any, values: Any) -> Any:
    """Which of the numbers lie in the interval. One with an infinite end holds that infinity."""
    left, right = float(interval.left), float(interval.right)
    above = values >= left if interval.closed_left or left == -math.inf else values > left
    return above & (values <= right if interval.closed_right or right == math.inf else values < right)
