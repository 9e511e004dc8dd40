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
from pgm_discrim.rows.name_rules import BIF, NET, XDSL
from pgm_discrim.rows.polarity import is_normal_word, truth_of
from pgm_discrim.rows.quantities import Quantity, quantity_of
from pgm_discrim.rows.spelling import (
    MISSING,
    MISSING_TEXTS,
    UNKNOWN,
    GapSpellings,
    has_versions,
    is_missing,
    spelling,
    tidy,
)
from pgm_discrim.support.arrays import Codes, Floats

MISSING_MARKERS = (-1.0, -9.0, -99.0, -999.0, -9999.0)
"""Numbers that often stand for a missing value. From -99 on, they are seldom anything else."""

_CLEAR_MARKERS = MISSING_MARKERS[2:]  # The markers from -99 on.


class Matcher:
    """Finds the position of a value among one variable's states.

    Parameters
    ----------
    gaps
        Values that mark a missing value, before any state is tried.
    is_count
        Whether the states are numbers on a scale, so that ``nearest`` makes sense.
    upcast
        Whether a float32 is compared with an interval's ends by its exact value, and not as it is written.
    informative
        Whether the last state stands for a missing value.
    never_negative
        Whether the variable is a number that was never negative in training.

    Attributes
    ----------
    intervals
        The interval of numbers that each state is or spells, by position.
    has_bands
        Whether the intervals were spelled as bands, such as "18-29".
    unit
        The unit that the bands spell, or "".
    binned
        Whether every state is such an interval, but for one that stands for a missing value.
    missing
        The code of a missing value.
    """

    def __init__(
        self,
        states: Sequence[Hashable],
        gaps: GapSpellings | None = None,
        is_count: bool = False,
        upcast: bool = False,
        informative: bool = False,
        never_negative: bool = False,
    ) -> None:
        self.states = states
        self.is_count = is_count
        self.missing = len(states) - 1 if informative else MISSING
        self._upcast = upcast
        self._gaps = gaps or GapSpellings(())
        self._never_negative = never_negative
        self._n_values = len(states) - informative  # The states that do not stand for a missing value.
        self._exact = {state: i for i, state in enumerate(states)}

        self.intervals = intervals_of(states)
        bands = {} if self.intervals else bands_of(states)
        self.intervals |= {i: band.interval for i, band in bands.items()}
        self.has_bands = bool(bands)
        self.unit = next((band.unit for band in bands.values() if band.unit), "")
        self.binned = len(self.intervals) == self._n_values
        self._edges: dict[Any, tuple[Floats, Codes, Codes]] = {}  # The results of ``_bin_edges``, by float type.

    @cached_property
    def _spelled(self) -> dict[Decimal | str, list[int]]:
        """For each ``spelling``, the positions of the states that have it."""
        positions: dict[Decimal | str, list[int]] = {}
        for i, state in enumerate(self.states):
            positions.setdefault(spelling(state), []).append(i)
        # Booleans stand for 0 and 1 only where the variable has no other states.
        if set(positions) <= {"false", "true", Decimal(0), Decimal(1)}:
            for word, digit in (("false", Decimal(0)), ("true", Decimal(1))):
                positions.setdefault(word, positions.get(digit, []))
                positions.setdefault(digit, positions[word])
        return positions

    @cached_property
    def _has_versions(self) -> bool:
        return has_versions(self.states)

    @cached_property
    def truths(self) -> dict[bool, int]:
        """The positions of the states that mean yes and no, if the variable has just those two."""
        if self._n_values != 2:
            return {}
        first, second = map(truth_of, self.states[:2])
        if first is None or second is None or first == second:
            return {}
        return {first: 0, second: 1}

    @cached_property
    def normal_state(self) -> int | None:
        """The position of a state such as "absent", beside which the text "None" has two readings."""
        for i, state in enumerate(self.states):
            if isinstance(state, str) and is_normal_word(state):
                return i
        return None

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
        markers: tuple[float, ...] = ()
        if self._never_negative:
            markers = MISSING_MARKERS
        elif self._spells_positive_cuts():
            # A network does not know its variables' ranges, but its cuts show whether a negative number is likely.
            markers = _CLEAR_MARKERS
        return tuple(marker for marker in markers if marker not in self._gaps)

    def _spells_positive_cuts(self) -> bool:
        """Whether the states are text, as a network's are, and spell intervals whose finite ends are all positive."""
        ends = [end for interval in self.intervals.values() for end in (interval.left, interval.right)]
        cuts = [end for end in ends if math.isfinite(end)]
        return isinstance(self.states[0], str) and bool(cuts) and min(cuts) > 0

    def code(self, value: Any) -> int:
        """The position of the state that a cell means, ``missing`` for a missing value, or else ``UNKNOWN``."""
        code = self.named(value)
        if code == UNKNOWN and not isinstance(value, Likelihood):
            truth = truth_of(value) if self.truths else None
            if truth is not None:
                return self.truths[truth]
            spanned = self.spanned(value)
            return spanned[0] if len(spanned) == 1 else UNKNOWN

        is_the_text_none = code == self.missing and isinstance(value, str) and value.strip() == "None"
        if is_the_text_none and self.normal_state is not None and value not in self._gaps:
            return UNKNOWN  # It may mean a state such as "absent" as well as a missing value.
        return code

    def spanned(self, value: Any) -> list[int]:
        """The states that a cell such as "12 mg", "<5" or "18 - 29" may be in. Only a limit or a band has several."""
        if not isinstance(value, str) or not self.takes_numbers:
            return []
        quantity = quantity_of(value)
        if quantity is not None and not quantity.relation:
            code = self.named(repr(quantity.number))
            return [] if code == UNKNOWN else [code]
        limit_or_band = band_of(value) if quantity is None else quantity
        if limit_or_band is None:
            return []
        allowed = limit_or_band.interval
        equal = [i for i, span in self.spans.items() if span == allowed]
        if equal:
            return equal

        overlapping = [i for i, span in self.spans.items() if span.overlaps(allowed)]
        if self.is_partition or (len(overlapping) == 1 and allowed in self.spans[overlapping[0]]):
            return overlapping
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
        """The code of each of many cells, whose quantities are given. Their plain numbers are binned all at once."""
        codes = np.full(len(cells), UNKNOWN, dtype=np.int16)
        if self.binned and not self._gaps.has_text_with_digits:
            numbers = [
                math.nan if quantity is None or quantity.relation else quantity.number for quantity in quantities
            ]
            codes = np.where(np.isnan(numbers), codes, self.bin(np.array(numbers, dtype=np.float64)))
        for k, cell in enumerate(cells):
            if codes[k] == UNKNOWN or isinstance(cell, np.floating):  # Single precision has rules of its own.
                codes[k] = self.code(cell)
        return codes

    def named(self, value: Any) -> int:
        """The code of a name that a program gives. Only a state's own spellings match, and numbers in its interval.

        Unlike ``code``, it does not read what people type, such as "Y" for "yes" or a number with its unit.
        """
        if isinstance(value, Likelihood):
            return UNKNOWN
        if value in self._gaps:
            return self.missing

        try:
            exact = self._exact.get(value)
        except TypeError:
            return self.missing if value is pd.NA else UNKNOWN
        # True equals 1, but is no exact match for it.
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
        matches = self._spelled.get(key) or self._indirect_matches(value, key, text)
        if len(matches) == 1:
            return matches[0]
        return self.missing if not matches and text in MISSING_TEXTS else UNKNOWN

    def _indirect_matches(self, value: Any, key: Decimal | str, text: str | None) -> list[int]:
        """The states that a value may mean although none has its spelling: by their intervals, or as renamed.

        ``key`` is the value's ``spelling``, and ``text`` is its tidied text if it is a string.
        """
        if isinstance(value, bool | np.bool_) and self.binned:
            key = Decimal(int(value))  # Boosted trees split booleans as numbers.
        if isinstance(key, Decimal):
            number = float(value if self._upcast and isinstance(value, np.floating) else key)
            if number in self.suspect_markers:
                return []
            return [i for i, interval in self.intervals.items() if _holds(interval, number)]

        spelled_intervals = intervals_of([value]) if self.intervals else {}
        if spelled_intervals:
            matches = [i for i, interval in self.intervals.items() if interval == spelled_intervals[0]]
            if matches:
                return matches

        if text and (text == "-" or text not in MISSING_TEXTS):
            for rules in (XDSL, BIF, NET):
                renamed = rules.state(text)  # A file may have renamed the state. With a second so named, it is unclear.
                if renamed in self._exact and f"{renamed}_2" not in self._exact:
                    return [self._exact[renamed]]
        return []

    def bin(self, values: Floats) -> Codes:
        """The code of each of an array of numbers, when every state is an interval."""
        ends, code_at, code_below = self._bin_edges(np.float64 if self._upcast else values.dtype.type)
        # The last end is infinite, and only NaN sorts after it.
        next_end = np.searchsorted(ends, values).clip(max=len(ends) - 1)
        codes: Codes = np.where(ends[next_end] == values, code_at[next_end], code_below[next_end])

        with np.errstate(over="ignore"):
            gap_numbers = np.array(self._gaps.numbers, dtype=values.dtype)
            codes[np.isnan(values) | np.isin(values, gap_numbers)] = self.missing
        return codes

    def bin_edges(self) -> tuple[list[float], list[int]]:
        """The intervals' ends from -inf to inf; and for each, the codes of the numbers just below and at it.

        An export cannot tell a float32 that was widened, in which 1.4 comes as 1.39999998. So that number is an end
        too, with the code of 1.4.
        """
        ends, code_at, code_below = self._bin_edges(np.float64)
        if not self._upcast:
            widened_ends = np.array([_as_typed(end, np.float32) for end in ends.tolist()])
            is_new = ~np.isin(widened_ends, ends)
            places = np.searchsorted(ends, widened_ends[is_new])
            code_at = np.insert(code_at, places, code_at[is_new])
            code_below = np.insert(code_below, places, code_below[places])
            ends = np.insert(ends, places, widened_ends[is_new])
        return ends.tolist(), np.column_stack([code_below, code_at]).ravel().tolist()

    @property
    def missing_numbers(self) -> list[float]:
        """The numbers that mark a missing value, also as they are when widened from single precision."""
        return sorted({form for number in self._gaps.numbers for form in stored_forms(number)})

    def _bin_edges(self, kind: Any) -> tuple[Floats, Codes, Codes]:
        """The intervals' ends in order, the code at each, and the code of the numbers between it and the one before.

        The ends are as floats of the type ``kind`` hold them.
        """
        if kind in self._edges:
            return self._edges[kind]

        typed_ends = {
            i: (_as_typed(span.left, kind), _as_typed(span.right, kind)) for i, span in self.intervals.items()
        }
        markers = [_as_typed(marker, kind) for marker in self.suspect_markers]
        interval_ends = [end for pair in typed_ends.values() for end in pair]
        ends = np.unique([-math.inf, *interval_ends, *markers, math.inf])

        # The ends cut the line into pieces. Piece 2e is the numbers just below end e, and piece 2e + 1 is that end.
        codes = np.zeros(2 * len(ends), dtype=np.int16)
        n_holders = np.zeros(2 * len(ends), dtype=np.int16)
        for i, (left, right) in typed_ends.items():
            start, stop = 2 * np.searchsorted(ends, [left, right]) + 1
            if not self.intervals[i].closed_left and left != -math.inf:
                start += 1
            if self.intervals[i].closed_right or right == math.inf:
                stop += 1
            codes[start:stop] = i
            n_holders[start:stop] += 1
        codes[n_holders != 1] = UNKNOWN
        codes[2 * np.searchsorted(ends, markers) + 1] = UNKNOWN

        self._edges[kind] = (ends, codes[1::2], codes[::2])
        return self._edges[kind]

    @cached_property
    def _scale(self) -> list[tuple[Decimal, int]]:
        """The (number, position) of each state that is a number, in rising order."""
        return sorted((key, i) for i, key in enumerate(map(spelling, self.states)) if isinstance(key, Decimal))

    def nearest(self, value: Any) -> int:
        """The state whose number is closest to ``value``, the lower of two; ``UNKNOWN`` if it is not a number."""
        number = spelling(value)
        if not isinstance(number, Decimal):
            quantity = quantity_of(value)
            if quantity is None:
                return UNKNOWN
            number = Decimal(quantity.number)
        if not self._scale or number in self.suspect_markers:
            return UNKNOWN

        lowest = self._scale[0][0]
        highest = self._scale[-1][0]
        clipped = min(max(number, lowest), highest)
        # An equal state is not subtracted, since Decimal refuses inf − inf.
        _, position = min(self._scale, key=lambda state: 0 if state[0] == clipped else abs(state[0] - clipped))
        return position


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


def _holds(interval: Any, number: float) -> bool:
    """Whether a number lies in the interval. One with an infinite end holds that infinity."""
    left = float(interval.left)
    right = float(interval.right)
    passes_left = number >= left if interval.closed_left or left == -math.inf else number > left
    passes_right = number <= right if interval.closed_right or right == math.inf else number < right
    return passes_left and passes_right
