"""The rules by which a cell is matched to a state, as the data that the page's ``cells.js`` applies."""

from __future__ import annotations

import math
import re
from typing import Any

from pgm_discrim.exports.parts import spellings
from pgm_discrim.rows import bands, quantities
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.measurements import doubtful_units, training_range, unit_of
from pgm_discrim.rows.polarity import TRUTHS
from pgm_discrim.rows.spelling import MISSING_TEXTS


def cell_rules() -> dict[str, Any]:
    """The patterns and the words that hold for every variable."""
    return {
        "quantity": quantities.QUANTITY,
        "ambiguousNumeral": quantities.AMBIGUOUS_NUMERAL,
        "noUnits": quantities.NO_UNITS,
        "attachedLetters": quantities.ATTACHED_LETTERS,
        "unitSynonyms": list(quantities.UNIT_SYNONYMS.items()),
        "between": _in_javascript(bands.BETWEEN),
        "oneEnd": [(_in_javascript(pattern), is_low, is_held) for pattern, is_low, is_held in bands.ONE_END],
        "missingTexts": sorted(MISSING_TEXTS),
    }


def _in_javascript(pattern: re.Pattern[str]) -> str:
    """A pattern's text with its named groups in JavaScript's syntax."""
    return pattern.pattern.replace("(?P<", "(?<")


def node_rules(domain: Domain, position: int) -> dict[str, Any]:
    """One variable's spellings, the code of its missing value, its state such as "absent", and its numbers."""
    matcher = domain.matchers[position]
    truths = {word: matcher.truths[truth] for word, truth in TRUTHS.items() if matcher.truths}
    truths |= {f"{int(truth)}.0": code for truth, code in matcher.truths.items()}
    return {
        "spellings": list((truths | spellings(domain, position)).items()),
        "blank": matcher.missing,
        "normal": matcher.normal_state,
        "numbers": _numbers(domain, position) if matcher.takes_numbers else None,
    }


def _numbers(domain: Domain, position: int) -> dict[str, Any]:
    """How a variable that takes numbers reads them: its states' spans, its unit, and the values that are in doubt."""
    matcher = domain.matchers[position]
    trained = training_range(domain, position)
    return {
        "spans": [{"state": state, **_span(interval)} for state, interval in matcher.spans.items()],
        "isPartition": matcher.is_partition,
        "hasIntervals": bool(matcher.intervals),
        "hasTerm": position != domain.target and domain.variables[position] in domain.reading.numbers,
        "missing": list(filter(math.isfinite, matcher.missing_numbers)),
        "suspectMarkers": matcher.suspect_markers,
        "unit": unit_of(domain, position),
        "doubtfulUnits": doubtful_units(domain, position),
        "range": None
        if trained is None
        else {"farBelow": trained.far_below, "farAbove": trained.far_above, "words": str(trained)},
    }


def _span(interval: Any) -> dict[str, Any]:
    """An interval as a span of ``cells.js``. An infinite end is None, since JSON has no infinity."""
    has_low = math.isfinite(interval.left)
    has_high = math.isfinite(interval.right)
    return {
        "low": float(interval.left) if has_low else None,
        "high": float(interval.right) if has_high else None,
        "holdsLow": has_low and interval.closed_left,
        "holdsHigh": has_high and interval.closed_right,
    }
