"""Progress bars: one for a fit, and one for a pass over rows, which the work can move without being handed it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pgm_discrim.errors import InputError
from pgm_discrim.support.libraries import class_names

DELAY_SECONDS = 2.0
"""Work that ends sooner than this shows no bar."""


def new_bar(show: bool | None, **options: Any) -> Any:
    """A tqdm bar on standard error. With ``show=None`` it is drawn in a terminal or a notebook only."""
    from tqdm import tqdm

    if show not in (None, True, False):
        raise InputError(f"show_progress must be True, False or None; got {show!r}.")
    automatic = False if class_names(sys.stderr, "ipykernel") else None  # A notebook's stream is no terminal.
    return tqdm(disable=automatic if show is None else not show, delay=DELAY_SECONDS, leave=False, **options)


class ProgressBar:
    """Counts finished rows, from any thread."""

    def __init__(self, total: int | None, show: bool | None) -> None:
        self._total, self._show, self._lock = total, show, threading.Lock()
        self._done, self._ceiling = 0.0, 0.0
        self._bar: Any = None  # Made at the first report that leaves work to do, so a quick call pays nothing.

    def advance(self, n_rows: float) -> None:
        """Count rows as done, up to the end of the current block."""
        if self._show is False:
            return
        with self._lock:
            self._done = min(self._done + n_rows, self._ceiling)
            if self._bar is not None:
                self._bar.update(int(self._done) - self._bar.n)
            elif self._done != self._total:
                self._bar = new_bar(self._show, total=self._total, initial=int(self._done), unit=" rows")

    @contextmanager
    def block(self, n_rows: int) -> Iterator[None]:
        """The work on the next rows. They all count as done at its end, however many were reported."""
        self._ceiling += n_rows
        yield
        self.advance(n_rows)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


_HIDDEN = ProgressBar(None, False)
_current = ContextVar("progress", default=_HIDDEN)


def current_bar() -> ProgressBar:
    """The bar of the pass that this thread is in. Fetch it before starting other threads."""
    return _current.get()


@contextmanager
def progress_bar(total: int | None, show: bool | None = None) -> Iterator[ProgressBar]:
    """A bar for the rows of this pass, unless it is part of a larger pass that has one."""
    if current_bar() is not _HIDDEN:
        yield current_bar()
        return
    bar = ProgressBar(total, show)
    token = _current.set(bar)
    try:
        yield bar
    finally:
        _current.reset(token)
        bar.close()


@contextmanager
def counting_rows() -> Iterator[Callable[[float], None]]:
    """For work that scores many trial rows per row of the user's: the bar moves only by the function given."""
    bar = current_bar()
    token = _current.set(ProgressBar(None, False))
    try:
        yield bar.advance
    finally:
        _current.reset(token)


_fit_bar: ContextVar[Any] = ContextVar("fit", default=None)


@contextmanager
def fit_bar(show: bool | None) -> Iterator[None]:
    """A bar for a fit, which any stage moves with ``report_step``. A fit inside another moves the outer one."""
    with new_bar(show if _fit_bar.get() is None else False, desc="Fitting", unit=" steps") as bar:
        token = _fit_bar.set(bar if _fit_bar.get() is None else _fit_bar.get())
        try:
            yield
        finally:
            _fit_bar.reset(token)


def report_step(remark: str) -> None:
    """Count one step of the fit that this thread is in, if any."""
    if (bar := _fit_bar.get()) is not None:
        bar.set_postfix_str(remark, refresh=False)
        bar.update()
