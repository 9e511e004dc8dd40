"""A fingerprint of all that goes into a kernel's machine code, so that no cache outlives a change to any of it.

numba stamps a cached kernel by its own file alone. But the helpers that it calls are compiled into it, and the global
constants that they read are frozen into it, from whichever file they come.
"""

from __future__ import annotations

import hashlib
import inspect
import numbers
import pickle
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

# These set the compiler's options and define the compiled forms of some helpers, so they are in every kernel.
_COMPILER_FILES = [Path(__file__).with_name(f"{name}.py") for name in ("kernel", "compiler", "pointers", "vectors")]
_CONSTANT_TYPES = (numbers.Number, str, tuple, np.ndarray, np.dtype)


def fingerprint(kernel: FunctionType) -> str:
    """A hash of the files of a kernel and of every function that it reaches, and of the constants that they read."""
    files = set(_COMPILER_FILES)
    constants = set()
    reached = {kernel}
    waiting = [kernel]
    while waiting:
        function = waiting.pop()
        files.add(Path(function.__code__.co_filename))
        for name, value in _globals_read_by(function):
            if isinstance(value, _CONSTANT_TYPES):
                constants.add(name.encode() + pickle.dumps(value))
            elif isinstance(value, FunctionType) and value not in reached:
                reached.add(value)
                waiting.append(value)

    parts = [*map(_file_digest, files), *constants]
    return hashlib.sha256(b"".join(sorted(parts))).hexdigest()


def _globals_read_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The global names in a function, with their values. A kernel stands for the function that it wraps."""
    for name in _names_in(function.__code__):
        if name in function.__globals__:
            value = function.__globals__[name]
            yield name, inspect.unwrap(value) if callable(value) else value


def _names_in(code: CodeType) -> Iterator[str]:
    """The names that some code uses, with those of its comprehensions and inner functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _file_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()
