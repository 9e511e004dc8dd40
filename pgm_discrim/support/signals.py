"""Ctrl-C and SIGTERM, handled so that neither leaves the process or a folder in a broken state.

Python raises ``KeyboardInterrupt`` in whatever code is running. Inside an import that leaves a package half loaded, and
inside numba, as when it wraps a kernel's result, it can crash the process. So there the signal is sent again a moment
later, until it finds other code. It is also sent again if Python has dropped it, as in a finalizer or a C callback.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # ``signal`` wraps these calls in enums, at 20 µs a public call.
import _thread
import contextlib
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_RETRY_SECONDS = 0.01  # How long a Ctrl-C is put off: a round figure that is too short for a person to notice.

# No interrupt is raised in the files that match this, or in anything that they call.
_UNSAFE_CALLS = re.compile(r"<frozen importlib|[\\/](numba|llvmlite|tqdm|threadpoolctl)[\\/.]")

# No interrupt is raised in these files themselves, but it may be in what they call. The first two have code between a
# setup and its ``try``, and "<string>" is the file of a named tuple's constructor.
_UNSAFE_FILES = ("contextlib.py", "signals.py", "<string>")

_TERMINATING_SIGNALS = ("SIGTERM", "SIGHUP")  # By name, since Windows has no SIGHUP.


class _Interrupts:
    """The SIGINT handler of the outermost public call on the main thread.

    It passes a Ctrl-C on to the handler that it replaced if the running code is safe to interrupt. Otherwise it starts
    a thread that sends the signal again.

    Attributes
    ----------
    outer_handler
        The SIGINT handler that it replaced, which usually raises ``KeyboardInterrupt``. It is None between calls.
    outer_hook
        The ``sys.unraisablehook`` that it replaced.
    entry_frame
        The frame of the public call. The frames outside it are the user's, and are not examined.
    is_pending
        Whether a Ctrl-C has been put off, and has yet to be passed on.
    """

    def __init__(self) -> None:
        self.outer_handler: Callable[..., Any] | None = None
        self.outer_hook: Callable[[Any], Any] = sys.unraisablehook
        self.entry_frame: FrameType | None = None
        self.is_pending = False
        self._was_sent_again = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.outer_handler is not None and self._is_safe(frame):
            self.is_pending = False
            self.outer_handler(number, frame)
        else:
            self._put_off()

    def on_unraisable(self, report: Any) -> None:
        """The ``sys.unraisablehook`` during the call. It retries a ``KeyboardInterrupt`` that Python has dropped."""
        if report.exc_type is KeyboardInterrupt and self.outer_handler is not None:
            self._put_off()
        else:
            self.outer_hook(report)

    def _put_off(self) -> None:
        """Have the signal sent again shortly, unless a thread is already about to send it."""
        if not self.is_pending or self._was_sent_again:
            self.is_pending = True
            self._was_sent_again = False
            _thread.start_new_thread(self._send_again, ())

    def _send_again(self) -> None:
        time.sleep(_RETRY_SECONDS)
        if self.is_pending:
            self._was_sent_again = True
            _thread.interrupt_main()

    def _is_safe(self, frame: FrameType | None) -> bool:
        """Whether an exception may be raised in the frame that the signal interrupted."""
        if frame is None or frame.f_code is deliver_interrupt.__code__:
            return True
        if frame.f_code.co_filename.endswith(_UNSAFE_FILES):
            return False

        while frame is not None and frame is not self.entry_frame:
            if _UNSAFE_CALLS.search(frame.f_code.co_filename):
                return False
            frame = frame.f_back
        return True


_handler = _Interrupts()


def deliver_interrupt() -> None:
    """Mark a place where a Ctrl-C that has been put off may be raised, and wait for it."""
    while _handler.is_pending and _thread.get_ident() == threading.main_thread().ident:
        time.sleep(_RETRY_SECONDS)


def interruptible(function: F) -> F:
    """Make Ctrl-C safe during a public call."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        is_nested = _handler.outer_handler is not None
        if is_nested or _thread.get_ident() != threading.main_thread().ident:  # Only the main thread gets signals.
            return function(*args, **kwargs)
        outer_handler = _signal.getsignal(signal.SIGINT)
        if not callable(outer_handler):  # The signal is ignored, or is handled outside Python.
            return function(*args, **kwargs)

        # The handler goes in first and comes out last. It never raises in this frame, so no step is cut short.
        _signal.signal(signal.SIGINT, _handler)
        _handler.outer_handler = outer_handler
        _handler.entry_frame = sys._getframe()  # noqa: SLF001
        _handler.outer_hook = sys.unraisablehook
        sys.unraisablehook = _handler.on_unraisable
        try:
            return function(*args, **kwargs)
        finally:
            sys.unraisablehook = _handler.outer_hook
            _handler.outer_handler = None
            _handler.entry_frame = None
            _signal.signal(signal.SIGINT, outer_handler)

            if _handler.is_pending:  # The call ended before a Ctrl-C found a safe place.
                _handler.is_pending = False
                outer_handler(signal.SIGINT, None)

    return cast(F, call)


@contextlib.contextmanager
def removed_on_termination(path: Path) -> Iterator[None]:
    """Remove a file if SIGTERM or SIGHUP ends the process inside the block. A handler of the user's is left alone."""

    def remove_and_terminate(number: int, _: Any) -> None:
        path.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    numbers = _unhandled_terminating_signals()
    for number in numbers:
        signal.signal(number, remove_and_terminate)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _unhandled_terminating_signals() -> list[signal.Signals]:
    """Those of SIGTERM and SIGHUP that have their default action. Only the main thread may set handlers for them."""
    if threading.current_thread() is not threading.main_thread():
        return []
    terminating = [number for number in signal.Signals if number.name in _TERMINATING_SIGNALS]
    return [number for number in terminating if signal.getsignal(number) == signal.SIG_DFL]
