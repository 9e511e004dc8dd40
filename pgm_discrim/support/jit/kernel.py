"""The decorators for kernels: loops that numba compiles, and that run as plain Python while that is quicker.

Compiling takes seconds, which is longer than a small network needs for all its answers. So a kernel that can estimate
its steps is interpreted until that has cost about as much as compiling would, unless the disk has its machine
code already. There is one source for both. A kernel that has been interpreted for a noticeable time is compiled by
another process meanwhile, so that later calls and later programs find it on the disk.

Such a kernel must not rely on a float's division by zero or on ``math.log(0)``, which Python refuses, and must widen a
code before it multiplies it, since NumPy's int16 overflows.
"""

from __future__ import annotations

import ctypes
import importlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, update_wrapper
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

from pgm_discrim.support import clock

F = TypeVar("F", bound=Callable[..., Any])

_COMPILER = "pgm_discrim.support.jit.compiler"  # Imported only when needed, since it imports numba.
_POINTERS = "pgm_discrim.support.jit.pointers"
_VECTORS = "pgm_discrim.support.jit.vectors"
_STEP_SECONDS = 1e-6  # One interpreted pass through an inner loop, on numbers or on short arrays.
# The longest call that is interpreted, as a share of the time to compile. A longer call shows heavy use, which will
# repay compiling.
_LONGEST_CALL = 0.15
# The share of the time to compile that is spent interpreting before another process starts to compile.
_NOTICEABLE = 0.1
_WORD_MASK = 2**64 - 1  # Cuts a Python integer down to a machine word.

# For each marked function, the name of its decorator, which selects the compiler's options.
_kinds: dict[Any, str] = {}
# For each helper that has another form in compiled code, a function that gives that form.
_compiled_forms: dict[Any, Callable[[], Any]] = {}


class Kernel:
    """A function that is compiled once it is worth it. It then releases the GIL.

    Parameters
    ----------
    kind
        ``"kernel"`` or ``"lean_kernel"``.
    steps
        A function of the kernel's arguments that says about how many steps it takes when interpreted. A kernel without
        one is never interpreted.
    compile_seconds
        About how long compiling takes.
    """

    def __init__(
        self, function: Callable[..., Any], kind: str, steps: Callable[..., float] | None, compile_seconds: float
    ) -> None:
        update_wrapper(self, function)
        _kinds[function] = kind
        self.function = function
        self.compiled: Any = None
        self._steps = steps
        self._compile_seconds = compile_seconds
        self._seconds_left = compile_seconds  # The time that may still be spent interpreting it.
        self._looked_on_disk = False
        self._is_sent_for = False  # Whether another process was asked to compile it.

    def __call__(self, *arguments: Any) -> Any:
        if self.compiled is None:
            if self._steps is not None and self.is_worth_avoiding(_STEP_SECONDS * self._steps(*arguments)):
                return self._interpret(arguments)
            self.compiled = _compiled(self.function)
        return self.compiled(*arguments)

    def is_worth_avoiding(self, seconds: float) -> bool:
        """Whether a call that would take so long without machine code is done sooner that way."""
        if self.compiled is not None:
            return False
        if not self._looked_on_disk:
            self._looked_on_disk = True
            if importlib.import_module(_COMPILER).is_cached(_compiled(self.function)):
                self._seconds_left = 0.0
        return seconds < min(self._seconds_left, _LONGEST_CALL * self._compile_seconds)

    def _interpret(self, arguments: tuple[Any, ...]) -> Any:
        """Run the function as plain Python."""
        if not self._is_sent_for and self._seconds_left < (1 - _NOTICEABLE) * self._compile_seconds:
            self._is_sent_for = True
            compiler = importlib.import_module(_COMPILER)
            compiler.compile_elsewhere(
                self.function, _compiled(self.function), arguments, then=self._look_on_disk_again
            )

        with self.avoided(), np.errstate(all="ignore"):
            return self.function(*arguments)

    @contextmanager
    def avoided(self) -> Iterator[None]:
        """Count the time of some work that machine code would have spared. Time limits do not count it."""
        start = time.monotonic()
        try:
            yield
        finally:
            seconds = time.monotonic() - start
            self._seconds_left -= seconds
            clock.interpreting.duration += seconds

    def _look_on_disk_again(self) -> None:
        self._looked_on_disk = False

    def compile_for(self, signature: Any) -> None:
        """Compile the function for arguments of these numba types, and keep its machine code on the disk."""
        _compiled(self.function).compile(signature)


@cache
def _compiled(function: Any) -> Any:
    """What stands for a marked function in compiled code: a copy that sees the compiled forms of those it calls."""
    if function in _compiled_forms:
        return _compiled_forms[function]()

    namespace = dict(function.__globals__)
    for name in function.__code__.co_names:
        callee = namespace.get(name)
        if isinstance(callee, Kernel):
            callee = callee.function
        if isinstance(callee, FunctionType) and (callee in _kinds or callee in _compiled_forms):
            namespace[name] = _compiled(callee)

    copy = FunctionType(function.__code__, namespace)
    return importlib.import_module(_COMPILER).dispatcher(copy, _kinds[function], function)


def kernel(function: F) -> F:
    """Mark a function that is compiled on its first call."""
    return cast(F, Kernel(function, "kernel", None, 0.0))


def lean_kernel(function: F) -> F:
    """Mark a kernel that allocates nothing, so that numba need not count references, which dominates small loops."""
    return cast(F, Kernel(function, "lean_kernel", None, 0.0))


def interpretable(steps: Callable[..., float], compile_seconds: float = 2.0, lean: bool = False) -> Callable[[F], F]:
    """Mark a kernel that runs as plain Python until compiling it is the cheaper way.

    ``steps`` estimates, from the kernel's arguments, how many steps it takes when interpreted. ``compile_seconds`` is
    about how long compiling takes. A ``lean`` kernel allocates nothing, and is compiled as a ``lean_kernel``.
    """

    def decorate(function: F) -> F:
        return cast(F, Kernel(function, "lean_kernel" if lean else "kernel", steps, compile_seconds))

    return decorate


def as_kernel(function: Any) -> Kernel:
    """The ``Kernel`` that a decorator has made of a function, whose own type it keeps for the type checker."""
    return cast(Kernel, function)


def is_compiled(function: Any) -> bool:
    """Whether a kernel has gone over to machine code."""
    return function.compiled is not None


def inlined(function: F) -> F:
    """Mark a helper that is compiled into the kernels that call it, and never on its own.

    A ``step`` is optimised together with all that it calls. So for a helper above many others, this saves compiling.
    """
    _kinds[function] = "inlined"
    return function


def step(function: F) -> F:
    """Mark a helper of a ``lean_kernel``. It gets no wrapper for Python, which spares compiling one."""
    _kinds[function] = "step"
    return function


def compiled_as(get_compiled_form: Callable[[], Any]) -> Callable[[F], F]:
    """Mark a plain-Python helper that compiled code replaces with the result of ``get_compiled_form()``."""

    def mark(function: F) -> F:
        _compiled_forms[function] = get_compiled_form
        return function

    return mark


@compiled_as(lambda: range)
def lanes(width: int) -> Any:
    """``range(width)``, for a loop whose passes are independent. Interpreted, it is one slice, which NumPy runs."""
    return (slice(width),)


@step
def _either(test: Any, then: Any, otherwise: Any) -> Any:
    return then if test else otherwise


@compiled_as(lambda: _compiled(_either))
def where(test: Any, then: Any, otherwise: Any) -> Any:
    """``then if test else otherwise``, in a loop over ``lanes``."""
    return np.where(test, then, otherwise)


@step
def _add_to_one(sums: Any, place: Any, value: Any) -> None:
    sums[place] += value


@compiled_as(lambda: _compiled(_add_to_one))
def add_at(sums: Any, place: Any, value: Any) -> None:
    """``sums[place] += value`` in a loop over ``lanes``, some of which may have the same place."""
    np.add.at(sums, place, value)


@compiled_as(lambda: importlib.import_module(_COMPILER).trailing_zeros)
def trailing_zeros(bits: int) -> int:
    """The place of the lowest bit that is set."""
    return (bits & -bits).bit_length() - 1


@compiled_as(lambda: importlib.import_module(_VECTORS).count_ones)
def count_ones(bits: int) -> int:
    """The number of bits that are set in a word of 64."""
    return (bits & _WORD_MASK).bit_count()


@step
def _without_lowest(bits: int) -> int:
    return bits & (bits - 1)


@compiled_as(lambda: _compiled(_without_lowest))
def without_lowest(bits: int) -> int:
    """A word of 64 bits, with the lowest that is set cleared."""
    return bits & (bits - 1) & _WORD_MASK


@compiled_as(lambda: importlib.import_module(_POINTERS).as_pointers)
def as_pointers(arrays: Any) -> Any:
    """A named tuple of contiguous arrays as one of pointers to their items. The arrays must outlive it."""
    pointers = []
    for array in arrays:
        c_array_type = _c_type(array.dtype) * len(array)
        pointers.append(c_array_type.from_buffer(array))
    return type(arrays)(*pointers)


@cache
def _c_type(dtype: np.dtype[Any]) -> type[ctypes.Structure]:
    return cast("type[ctypes.Structure]", np.ctypeslib.as_ctypes_type(dtype))
