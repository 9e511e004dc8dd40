"""Checks on users' arguments. Each returns the value, or raises an error that names the argument."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from pgm_discrim.errors import InputError, warn
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing, option


def as_floats(values: object, name: str) -> Floats:
    """A float64 copy of ``values``, or an error that calls them ``name``."""
    try:
        if np.asarray(values).dtype.kind == "c":
            raise TypeError("they are complex")
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Expected real numbers in {name}: {error}.") from error


def require_number(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    """The argument called ``name``, checked to be a finite number from ``low`` to ``high``."""
    if not isinstance(value, numbers.Real) or not math.isfinite(value) or not low <= float(value) <= high:
        bounds = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a finite number {bounds}; got {value!r}.")
    return float(value)


def require_count(name: str, value: Any, low: int = 0) -> int:
    """The argument called ``name``, checked to be a whole number of at least ``low``."""
    if not isinstance(value, numbers.Integral) or int(value) < low:
        raise InputError(f"{name} must be a whole number of at least {low}; got {value!r}.")
    return int(value)


def require_choice(name: str, value: object, options: Iterable[str]) -> None:
    """Raise unless the argument called ``name`` is one of the options."""
    choices = list(options)
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listing(choices)}; got {value!r}.")


def warn_unused(reason: str, **options: bool) -> None:
    """Warn that the options marked true were given but have no effect. ``reason`` follows the word "because"."""
    names = [option(name) for name, is_given in options.items() if is_given]
    if names:
        have = "has" if len(names) == 1 else "have"
        warn(f"{' and '.join(names)} {have} no effect, because {reason}.")
