"""Array types, checked conversion of numbers, and sums in log space."""

from __future__ import annotations

import math
import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.int16]
"""State positions, shaped (variables, rows), with -1 for a missing cell."""
Scope: TypeAlias = tuple[int, ...]
"""Positions of variables in a domain."""
Seed: TypeAlias = int | np.random.Generator | None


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


def log(values: Floats) -> Floats:
    """The logarithm, with -inf for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def logsumexp(values: Floats, axis: int | tuple[int, ...] = -1) -> Floats:
    """ln Σ exp(values). SciPy's version costs ten times as much on the small arrays used here."""
    peak = values.max(axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    return np.asarray(log(np.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis))


def softmax(scores: Floats, axis: int = 0) -> Floats:
    """Probabilities from log-weights; NaN where every weight is zero."""
    with np.errstate(invalid="ignore"):
        weights: Floats = np.exp(scores - scores.max(axis=axis, keepdims=True))
    weights /= weights.sum(axis=axis, keepdims=True)
    return weights
