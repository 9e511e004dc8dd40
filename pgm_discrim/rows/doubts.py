"""Cells that have two readings. They are refused with both, also where an unknown value would count as missing."""

from __future__ import annotations

from typing import Any

from pgm_discrim.rows.matching import Matcher
from pgm_discrim.rows.quantities import quantity_of, two_readings
from pgm_discrim.rows.spelling import tidy
from pgm_discrim.support.wording import listing, option


def doubt_about(value: Any, matcher: Matcher) -> str | None:
    """For a value that matches no state: its readings and the way out, or None if it is simply unknown."""
    states = matcher.states
    text = tidy(value) if isinstance(value, str) else None
    if text in ("None", "none") and matcher.normal_state is not None:
        return (
            f"That may be the state {states[matcher.normal_state]!r}, or a missing value. Write that state, or leave "
            "the cell empty."
        )

    quantity = quantity_of(value)
    is_number = quantity is not None and not quantity.relation
    if matcher.truths and not matcher.takes_numbers and (is_number or text == "+"):
        return (
            f"Its states are {listing(states[k] for k in matcher.truths.values())}, and in a column with such a value "
            "either may be meant. Write them out, or as Y and N, or as 1 and 0."
        )
    if not matcher.takes_numbers:
        return None

    readings = two_readings(value)
    if readings:
        return f"That is either {readings}. Write it without the comma, or read the file with {option('decimal')}."
    if quantity is None or not is_number:
        return None
    if quantity.number in matcher.suspect_markers:
        return (
            "That may be a code for a missing value, or a real number where all others are positive. If it is a code, "
            f"leave the cell empty, or declare it in {option('missing_values')} when you fit or read the table."
        )
    return _doubt_between_bands(quantity.number, matcher)


def _doubt_between_bands(number: float, matcher: Matcher) -> str | None:
    """The two readings of a number that lies in several states' intervals, or in the space between two; or None."""
    intervals = matcher.intervals
    holding = [k for k, interval in intervals.items() if number in interval]
    if len(holding) > 1:
        return f"It lies in each of {listing(str(matcher.states[k]) for k in holding)}. Write the one that is meant."

    below = [k for k, interval in intervals.items() if interval.right <= number]
    above = [k for k, interval in intervals.items() if interval.left >= number]
    if not below or not above:
        return None
    lower = matcher.states[max(below, key=lambda k: intervals[k].right)]
    upper = matcher.states[min(above, key=lambda k: intervals[k].left)]
    return f"It lies between {str(lower)!r} and {str(upper)!r}. Write the one that is meant."
