"""Arithmetic on ``WIDE`` numbers at a time, for kernels that hold bare pointers and may be interpreted.

Interpreted, a vector is a NumPy array. Compiled, it is held in registers, as ``vectors.py`` defines. ``+`` and ``*``
work on both. Nothing checks bounds.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from pgm_discrim.support.jit.kernel import compiled_as

WIDE = 16
"""The floats in a wide vector. They fill two registers of 512 bits, or four of 256."""


def _intrinsic(name: str) -> Callable[[], Any]:
    """A function that gets a compiled form from ``vectors.py``, which imports numba."""
    return lambda: getattr(importlib.import_module("pgm_discrim.support.jit.vectors"), name)


@compiled_as(_intrinsic("load_wide"))
def load(items: Any, index: int) -> Any:
    """The floats from an index on."""
    return np.array(items[index : index + WIDE])


@compiled_as(_intrinsic("store"))
def store(items: Any, index: int, vector: Any) -> None:
    """Write a vector from an index on."""
    items[index : index + WIDE] = vector


@compiled_as(_intrinsic("prefetch_wide"))
def prefetch(items: Any, index: int) -> None:
    """Ask for a vector to be brought into the processor's cache. It may lie outside the array."""


@compiled_as(_intrinsic("repeated_wide"))
def repeated(number: float) -> Any:
    """One float in every place."""
    return np.full(WIDE, number)


@compiled_as(_intrinsic("larger"))
def larger(left: Any, right: Any) -> Any:
    """In each place, the larger of the two numbers."""
    return np.maximum(left, right)


@compiled_as(_intrinsic("least_positive"))
def least_positive(least: Any, vector: Any) -> Any:
    """In each place, the vector's number if that is positive and under ``least``'s, and otherwise ``least``'s."""
    return np.where((vector > 0) & (vector < least), vector, least)
