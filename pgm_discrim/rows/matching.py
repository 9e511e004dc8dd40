"""Matching a cell to a state: exactly, by spelling, by meaning, or by the interval that holds its number."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.rows.bands import band_of, bands_of
from pgm_discrim.rows.intervals import intervals_of
from pgm_discrim.rows.likelihoods import Likelihood
from pgm_discrim.rows.polarity import is_normal_word, truth_of
from pgm_discrim.rows.quantities import Quantity, quantity_of
from pgm_discrim.rows.spelling import (
    MISSING,
    MISSING_TEXTS,
    UNKNOWN,
    GapSpellings,
    has_versions,
    identifier,
    is_missing,
    spelling,
    tidy,
)
from pgm_discrim.support.arrays import Codes, Floats

MISSING_MARKERS = (-1.0, -9.0, -99.0, -999.0, -9999.0)
"""Numbers that often stand for a missing value. From -99 on, they are seldom anything else."""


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
    never_negative
        Whether the variable is a number that was never negative in training.

    Attributes
    ----------
    intervals
        The interval of numbers that each state is or spells, by position.
    has_bands, unit
        Whether those are bands such as "18-29", and any unit that they spell.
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
        never_negative: bool = False,
    ) -> None:
        self._upcast = upcast
        self.states = states
        self.counts = counts
        self._gaps = gaps or GapSpellings(())
        self._never_negative = never_negative
        self._n_values = len(states) - informative
        self._exact = {state: i for i, state in enumerate(states)}
        self.intervals = intervals_of(states)
        bands = {} if self.intervals else bands_of(states)
        self.intervals |= {i: band.interval for i, band in bands.items()}
        self.has_bands = bool(bands)
        self.unit = next((band.unit for band in bands.values() if band.unit), "")
        self._edges: dict[Any, tuple[Floats, Codes, Codes]] = {}
        self.binned = len(self.intervals) == len(states) - informative
        self.missing = len(states) - 1 if informative else MISSING

    @cached_property
    def _spelled(self) -> dict[Decimal | str, list[int]]:
        found: dict[Decimal | str, list[int]] = {}
        for i, state in enumerate(self.states):
            found.setdefault(spelling(state), []).append(i)
        # Booleans stand for 0 and 1 only where the variable has no other states.
        if set(found) <= {"false", "true", Decimal(0), Decimal(1)}:
            for word, digit in (("false", Decimal(0)), ("true", Decimal(1))):
                found.setdefault(word, found.get(digit, []))
                found.setdefault(digit, found[word])
        return found

    @cached_property
    def _has_versions(self) -> bool:
        return has_versions(self.states)

    @cached_property
    def truths(self) -> dict[bool, int]:
        """The positions of the states that mean yes and no, if the variable has just those two."""
        if self._n_values != 2:
            return {}
        first, second = map(truth_of, self.states[:2])
        return {} if first is None or second is None or first == second else {first: 0, second: 1}

    @cached_property
    def normal_state(self) -> int | None:
        """The position of a state such as "absent", beside which the text "None" has two readings."""
        return next(
            (i for i, state in enumerate(self.states) if isinstance(state, str) and is_normal_word(state)), None
        )

    @cached_property
    def spans(self) -> dict[int, Any]:
        """The numbers that each state stands for: its interval, or itself if all the states are numbers."""
        if self.intervals:
            return self.intervals
        keys = [spelling(state) for state in self.states[: self._n_values]]
        if self._has_versions or not all(isinstance(key, Decimal) for key in keys):
            return {}
        return {i: Quantity(float(key)).interval for i, key in enumerate(keys)}

    @cached_property
    def is_partition(self) -> bool:
        """Whether every state has numbers of its own. Otherwise a limit cannot tell which several states it allows."""
        spans = sorted(self.spans.values(), key=lambda span: (span.left, span.right))
        return len(spans) == self._n_values and all(low.right <= high.left for low, high in pairwise(spans))

    @cached_property
    def takes_numbers(self) -> bool:
        """Whether the states are numbers or intervals, so that a cell may have a unit or be a limit."""
        return bool(self.spans)

    @cached_property
    def suspect_markers(self) -> tuple[float, ...]:
        """The ``MISSING_MARKERS`` that are refused, since they cannot well be real values of this variable."""
        markers: tuple[float, ...] = MISSING_MARKERS
        if not self._never_negative:
            # A network does not know its variables' ranges, but its cuts show whether a negative number is likely.
            ends = [end for span in self.intervals.values() for end in (span.left, span.right) if math.isfinite(end)]
            is_spelled = isinstance(self.states[0], str)
            markers = MISSING_MARKERS[2:] if is_spelled and ends and min(ends) > 0 else ()
        return tuple(marker for marker in markers if marker not in self._gaps)

    def code(self, value: Any) -> int:
        """The position of the state that a cell means, ``missing`` for a missing value, or else ``UNKNOWN``."""
        code = self.named(value)
        if code == UNKNOWN and not isinstance(value, Likelihood):
            if self.truths and (truth := truth_of(value)) is not None:
                return self.truths[truth]
            spanned = self.spanned(value)
            return spanned[0] if len(spanned) == 1 else UNKNOWN
        may_be_a_state = code == self.missing and isinstance(value, str) and value.strip() == "None"
        return UNKNOWN if may_be_a_state and self.normal_state is not None and value not in self._gaps else code

    def spanned(self, value: Any) -> list[int]:
        """The states that a cell such as "12 mg", "<5" or "18 - 29" may be in. Only a limit or a band has several."""
        if not isinstance(value, str) or not self.takes_numbers:
            return []
        quantity = quantity_of(value)
        if quantity is not None and not quantity.relation:
            code = self.named(repr(quantity.number))
            return [] if code == UNKNOWN else [code]
        if quantity is not None:
            allowed = quantity.interval
        elif (band := band_of(value)) is not None:
            allowed = band.interval
        else:
            return []
        same = [i for i, span in self.spans.items() if span == allowed]
        if same:
            return same
        met = [i for i, span in self.spans.items() if span.overlaps(allowed)]
        if self.is_partition or (len(met) == 1 and allowed in self.spans[met[0]]):
            return met
        return []

    def at_limit(self, value: Any) -> int:
        """For a limit that spans several states, the one next to the limit itself; and otherwise ``UNKNOWN``."""
        quantity = quantity_of(value)
        spanned = self.spanned(value)
        if quantity is None or not spanned:
            return UNKNOWN
        nearest = max if quantity.relation.startswith("<") else min
        return nearest(spanned, key=lambda i: self.spans[i].left)

    def codes_of(self, cells: Sequence[Any], quantities: Sequence[Quantity | None]) -> Codes:
        """``code`` for many cells whose quantities are known. Their plain numbers are binned all at once."""
        codes = np.full(len(cells), UNKNOWN, dtype=np.int16)
        if self.binned and not self._gaps.has_text_with_digits:
            numbers = [math.nan if own is None or own.relation else own.number for own in quantities]
            codes = np.where(np.isnan(numbers), codes, self.bin(np.array(numbers, dtype=np.float64)))
        for k, cell in enumerate(cells):
            if codes[k] == UNKNOWN or isinstance(cell, np.floating):  # Single precision has rules of its own.
                codes[k] = self.code(cell)
        return codes

    def named(self, value: Any) -> int:
        """``code`` for a name that a program gives: only a state's own spellings match, and numbers in its interval."""
        if isinstance(value, Likelihood):
            return UNKNOWN
        if value in self._gaps:
            return self.missing
        try:
            exact = self._exact.get(value)
        except TypeError:
            return self.missing if value is pd.NA else UNKNOWN
        if exact is not None and isinstance(value, bool | np.bool_) == isinstance(self.states[exact], bool):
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
            fits = [] if number in self.suspect_markers else fits
        elif not fits and self.intervals and (given := intervals_of([value])):
            fits = [i for i, interval in self.intervals.items() if interval == given[0]]
        if not fits and isinstance(key, str) and text and (text == "-" or text not in MISSING_TEXTS):
            word = identifier(text)  # A file may have renamed the state. With a second of that name, it is unclear.
            fits = [self._exact[word]] if word in self._exact and f"{word}_2" not in self._exact else []
        if len(fits) == 1:
            return fits[0]
        return self.missing if not fits and text in MISSING_TEXTS else UNKNOWN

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

        An export cannot tell a float32 that was widened, in which 1.4 comes as 1.39999998. So that number is an end
        too, with the code of 1.4.
        """
        ends, at_end, between = self._bin_edges(np.float64)
        if not self._upcast:
            twins = np.array([_as_typed(end, np.float32) for end in ends.tolist()])
            is_new = ~np.isin(twins, ends)
            places = np.searchsorted(ends, twins[is_new])
            at_end = np.insert(at_end, places, at_end[is_new])
            between = np.insert(between, places, between[places])
            ends = np.insert(ends, places, twins[is_new])
        return ends.tolist(), np.column_stack([between, at_end]).ravel().tolist()

    @property
    def missing_numbers(self) -> list[float]:
        """The numbers that mark a missing value, also as they are when widened from single precision."""
        return sorted({form for number in self._gaps.numbers for form in stored_forms(number)})

    def _bin_edges(self, kind: Any) -> tuple[Floats, Codes, Codes]:
        """The intervals' ends in order, the code of each, and the code of the numbers between it and the one before."""
        if kind not in self._edges:
            spans = {i: (_as_typed(own.left, kind), _as_typed(own.right, kind)) for i, own in self.intervals.items()}
            markers = [_as_typed(marker, kind) for marker in self.suspect_markers]
            ends = np.unique([-math.inf, *(end for span in spans.values() for end in span), *markers, math.inf])
            codes, hits = np.zeros((2, 2 * len(ends)), dtype=np.int16)  # Place 2e is below end e, and 2e + 1 is at it.
            for i, (left, right) in spans.items():
                first, last = 2 * np.searchsorted(ends, [left, right]) + 1
                first += not (self.intervals[i].closed_left or left == -math.inf)
                last += self.intervals[i].closed_right or right == math.inf
                codes[first:last] = i
                hits[first:last] += 1
            codes[hits != 1] = UNKNOWN
            codes[2 * np.searchsorted(ends, markers) + 1] = UNKNOWN
            self._edges[kind] = (ends, codes[1::2], codes[::2])
        return self._edges[kind]

    @cached_property
    def _scale(self) -> list[tuple[Decimal, int]]:
        return sorted((key, i) for i, key in enumerate(map(spelling, self.states)) if isinstance(key, Decimal))

    def nearest(self, value: Any) -> int:
        """The state whose number is closest to ``value``, the lower of two; ``UNKNOWN`` if it is not a number."""
        key = spelling(value)
        if not isinstance(key, Decimal) and (quantity := quantity_of(value)) is not None:
            key = Decimal(quantity.number)
        if not isinstance(key, Decimal) or not self._scale or key in self.suspect_markers:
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
