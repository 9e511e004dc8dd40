"""numba, as ``jit`` uses it. Importing this takes a quarter of a second, so it is put off until a kernel is compiled.

Every use of numba's private modules and options is here, and ``tests/support/test_jit.py`` names any that moves.
"""

from __future__ import annotations

import contextlib
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.cpython.unsafe.numbers import trailing_zeros

from pgm_discrim.support.clock import compile_timers
from pgm_discrim.support.jit.sources import fingerprint
from pgm_discrim.support.signals import deliver_interrupt

__all__ = ["compile_elsewhere", "dispatcher", "is_cached", "trailing_zeros"]


# Only fused multiply-add is allowed: numba's other fast-math flags reorder sums or assume away -inf.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}

# The further options for each of the decorators in ``kernel.py``. ``_nrt`` is numba's counting of references.
_OPTIONS_BY_KIND: dict[str, dict[str, Any]] = {
    "kernel": {},
    "lean_kernel": {"_nrt": False},
    "inlined": {"inline": "always"},
    "step": {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True},
}

# The program of the process that compiles. It finds modules where this one does, and leaves the processor to others.
_COMPILING_PROGRAM = """
import importlib, os, pickle, sys
sys.path[:], module, name = pickle.load(sys.stdin.buffer)
signature = pickle.load(sys.stdin.buffer)
if hasattr(os, "nice"):
    os.nice(10)
getattr(importlib.import_module(module), name).compile_for(signature)
"""


class _BetweenPasses(event.Listener):  # type: ignore[misc]
    """Lets Ctrl-C end a long compilation at the start of a pass, from where numba unwinds as it does for an error."""

    def on_start(self, _: Any) -> None:
        deliver_interrupt()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:run_pass", _BetweenPasses())

# numba holds this lock while it compiles or loads a kernel. Time limits do not count that time.
_compile_timer = event.TimingListener()
compile_timers.append(_compile_timer)
event.register("numba:compiler_lock", _compile_timer)


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """numba's cache of machine code, in which a damaged file or a full disk costs only a compilation.

    It holds for as long as the ``stamp`` stays the same.
    """

    def __init__(self, function: FunctionType, stamp: str) -> None:
        super().__init__(function)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def dispatcher(function: FunctionType, kind: str, source: FunctionType) -> Any:
    """The function as numba compiles it on its first call. A kernel's code is kept on disk, where that is writable.

    ``source`` is the same function as it was written, whose globals are still plain Python.
    """
    compiled = numba.njit(**_OPTIONS, **_OPTIONS_BY_KIND[kind])(function)
    if kind.endswith("kernel"):
        with contextlib.suppress(RuntimeError, OSError):  # No folder is writable, or a source has no file.
            compiled._cache = _ForgivingCache(function, fingerprint(source))  # noqa: SLF001
    return compiled


def is_cached(compiled: Any) -> bool:
    """Whether the disk has machine code for a kernel's present source."""
    try:
        return bool(compiled._cache._cache_file._load_index())  # noqa: SLF001
    except Exception:  # It has no cache, or a damaged one.
        return False


def compile_elsewhere(
    source: FunctionType, compiled: Any, arguments: tuple[Any, ...], then: Callable[[], None]
) -> None:
    """Have another process put a kernel's machine code for such arguments on the disk, and call ``then`` after it.

    Nothing waits for that process, and it may outlast this one. None is started if the disk would not keep the code,
    or if ``sys.executable`` is an application and not Python.
    """
    if not isinstance(compiled._cache, _ForgivingCache) or getattr(sys, "frozen", False):  # noqa: SLF001
        return
    signature = tuple(map(compiled.typeof_pyval, arguments))
    request = pickle.dumps((sys.path, source.__module__, source.__name__)) + pickle.dumps(signature)

    def run() -> None:
        with contextlib.suppress(OSError):  # The kernel is then compiled here, once that is worth it.
            command = [sys.executable, "-I", "-c", _COMPILING_PROGRAM]
            subprocess.run(command, input=request, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
        then()

    threading.Thread(target=run, daemon=True).start()
