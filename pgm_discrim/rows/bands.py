"""States and cells that are bands of numbers, such as <18, 18-29 and 65+."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from pgm_discrim.rows.quantities import NO_UNITS, UNIT, normal_form, quantity_of, unit_key

# In a band, a comma before three digits groups thousands, as in 10,000-19,999.
_END = r"-?(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+(?:[.,][0-9]+)?)"
_UNIT = rf"(?: ?(?P<unit>{UNIT}))?"
BETWEEN = re.compile(rf"(?:between |from )?(?P<low>{_END}) ?(?:[-–—]|to|and) ?(?P<high>{_END}){_UNIT}")
_RENAMED_BETWEEN = re.compile(r"x?(?P<low>[0-9]+)_(?P<high>[0-9]+)")  # As BIF and XDSL have 18-29.


class _OneEndedForm(NamedTuple):
    """A way to write a band with one end: its pattern, whether that is the low end, and whether the band holds it."""

    pattern: re.Pattern[str]
    is_low: bool
    is_held: bool


# The spellings with an underscore are those of network files.
ONE_END = [
    _OneEndedForm(
        re.compile(rf"(?:<|lt_|under |below |less than )\s?(?P<end>{_END}){_UNIT}"), is_low=False, is_held=False
    ),
    _OneEndedForm(re.compile(rf"(?:<=|≤|le_|up to )\s?(?P<end>{_END}){_UNIT}"), is_low=False, is_held=True),
    _OneEndedForm(
        re.compile(rf"(?P<end>{_END}){_UNIT} (?:or less|or fewer|and under|and below)"), is_low=False, is_held=True
    ),
    _OneEndedForm(
        re.compile(rf"(?:>|gt_|over |above |more than |greater than )\s?(?P<end>{_END}){_UNIT}"),
        is_low=True,
        is_held=False,
    ),
    _OneEndedForm(re.compile(rf"(?:>=|≥|ge_|at least )\s?(?P<end>{_END}){_UNIT}"), is_low=True, is_held=True),
    _OneEndedForm(re.compile(rf"x?(?P<end>{_END})(?: ?\+|_plus){_UNIT}"), is_low=True, is_held=True),
    _OneEndedForm(
        re.compile(rf"(?P<end>{_END}){_UNIT} (?:or more|or older|and over|and above)"), is_low=True, is_held=True
    ),
]


class Band(NamedTuple):
    """The numbers that a text stands for, and their unit or ""."""

    interval: Any
    unit: str


def band_of(text: str) -> Band | None:
    """The band that a text spells, or None. One between two numbers holds both."""
    text = normal_form(text)
    match = BETWEEN.fullmatch(text) or _RENAMED_BETWEEN.fullmatch(text)
    if match:
        low = _end(match["low"])
        high = _end(match["high"])
        return _with_unit(pd.Interval(low, high, "both"), match) if low < high else None

    for pattern, is_low, is_held in ONE_END:
        match = pattern.fullmatch(text)
        if match is None:
            continue
        end = _end(match["end"])
        if is_low:
            return _with_unit(pd.Interval(end, math.inf, "left" if is_held else "neither"), match)
        return _with_unit(pd.Interval(-math.inf, end, "right" if is_held else "neither"), match)
    return None


def _end(text: str) -> float:
    """The number at one end of a band. A comma in it either groups thousands or is the decimal mark."""
    has_thousands = re.fullmatch(r"-?[1-9][0-9]{0,2}(?:,[0-9]{3})+", text)
    return float(text.replace(",", "" if has_thousands else "."))


def _with_unit(interval: Any, match: re.Match[str]) -> Band | None:
    """The band with the unit that the match found; or None if that is no unit, as the k of "10-20k" is not."""
    unit = match.groupdict().get("unit") or ""
    return None if unit in NO_UNITS else Band(interval, unit_key(unit))


def _follow_on(bands: Iterable[Band]) -> bool:
    """Whether there are several bands, and each starts where the one before ends or at the next whole number."""
    intervals = sorted((band.interval for band in bands), key=lambda interval: interval.left)
    steps = [upper.left - lower.right for lower, upper in itertools.pairwise(intervals)]
    return bool(steps) and all(step in (0, 1) for step in steps)


def bands_of(states: Sequence[Hashable]) -> dict[int, Band]:
    """The band that each state spells, by position. Beside bands, a number is one of its own, as in 0, 1, 2+."""
    bands = {}
    for i, state in enumerate(states):
        band = band_of(state) if isinstance(state, str) else None
        if band is not None:
            bands[i] = band
    if not bands:
        return {}
    if any(_RENAMED_BETWEEN.fullmatch(str(state)) for state in states) and not _follow_on(bands.values()):
        return {}  # A file has 1.5 and 2.5 as 1_5 and 2_5 too.

    for i, state in enumerate(states):
        quantity = None if i in bands else quantity_of(state)
        if quantity is not None:
            bands[i] = Band(quantity.interval, quantity.unit)
    return bands
