"""Pieces of error messages and warnings."""

from __future__ import annotations

import difflib
import math
import shlex
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager

KEEP_ANY = "To keep the estimator as it is and answer rows with missing values, use MarginalizingClassifier"
"""The way out of every conversion that is refused."""

_IN_FULL_BELOW = 10**12  # From here on, ``amount`` writes a count with an exponent.

_flags: dict[str, str] = {}  # Each option's flag, while the command line is running.


def listing(names: Iterable[object], most: int = 8) -> str:
    """The reprs of the first few names, and how many more there are."""
    items = list(names)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as '1 row' or '2 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def closest(name: object, candidates: Iterable[Hashable], cutoff: float = 0.6) -> list[Hashable]:
    """A list of the one candidate most like ``name``, or an empty list if none is as similar as ``cutoff`` (0 to 1)."""
    by_spelling = {str(candidate).casefold(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(str(name).casefold(), by_spelling, n=1, cutoff=cutoff)
    return [by_spelling[text] for text in matches]


def suggestion(name: object, candidates: Iterable[Hashable]) -> str:
    """A sentence that offers the closest candidate, or lists them."""
    options = list(candidates)
    near = closest(name, options)
    return f"Did you mean {near[0]!r}?" if near else f"Choose from {listing(options) or 'nothing'}."


def amount(number: int) -> str:
    """A count for a message: in full below 10^12, and otherwise like '1.2e34', even past the range of a float."""
    if number < _IN_FULL_BELOW:
        return f"{number:,}"
    exponent = math.log10(number)
    return f"{10 ** (exponent % 1):.1f}e{int(exponent)}"


def option(name: str, text: str | int | None = None) -> str:
    """An option as a message should spell it: ``name=`` or ``name="text"``, or its flag on the command line."""
    if text is None:
        value = ""
    elif isinstance(text, str):
        value = f'"{text}"'
    else:
        value = str(text)

    if name in _flags:
        return f"{_flags[name]} {value}".rstrip()
    if name == "memory_limit":
        return "set_limits(memory=...)"
    return f"{name}={value}"


def dropping(column: Hashable) -> str:
    """How to leave a column out, as the end of a sentence."""
    return f"pass {_flags['ignore']} {shlex.quote(str(column))}" if "ignore" in _flags else "drop it"


def smoothing_advice() -> str:
    """How to get a model without zeros, as a sentence."""
    if "smoothing" in _flags:
        return "For a network file, add --smoothing 1e-6; for a fit, raise --equivalent-sample-size."
    return (
        "Remove the zeros: use MarkovClassifier.from_pgmpy(network, target=..., smoothing=1e-6), or call from_pgmpy, "
        "Diagnosis or from_sklearn with smoothing=, or fit with equivalent_sample_size=."
    )


@contextmanager
def options_as_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Inside the block, ``option`` gives the flags of ``{option: flag}`` in place of Python's keywords."""
    outer = dict(_flags)
    _flags.update(flags)
    try:
        yield
    finally:
        _flags.clear()
        _flags.update(outer)
