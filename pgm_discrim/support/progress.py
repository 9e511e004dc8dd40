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
    if show is not None:
        disable = not show
    elif class_names(sys.stderr, "ipykernel"):
        disable = False  # A notebook's stream is no terminal, but can show a bar.
    else:
        disable = None  # tqdm then draws on a terminal only.
    return tqdm(disable=disable, delay=DELAY_SECONDS, leave=False, **options)


class ProgressBar:
    """Counts finished rows, from any thread."""

    def __init__(self, total: int | None, show: bool | None) -> None:
        self._total = total
        self._show = show
        self._lock = threading.Lock()
        self._done = 0.0
        self._block_end = 0.0
        self._bar: Any = None  # Made at the first report that leaves work to do, so a quick call pays nothing.

    def advance(self, n_rows: float) -> None:
        """Count rows as done, up to the end of the current block."""
        if self._show is False:
            return
        with self._lock:
            self._done = min(self._done + n_rows, self._block_end)
            if self._bar is not None:
                self._bar.update(int(self._done) - self._bar.n)
            elif self._done != self._total:
                self._bar = new_bar(self._show, total=self._total, initial=int(self._done), unit=" rows")

    @contextmanager
    def block(self, n_rows: int) -> Iterator[None]:
        """The work on the next rows. They all count as done at its end, however many were reported."""
        self._block_end += n_rows
        yield
        self.advance(n_rows)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


_HIDDEN = ProgressBar(total=None, show=False)  # The current bar outside any pass over rows.
_current = ContextVar("progress", default=_HIDDEN)
_fit_bar: ContextVar[Any] = ContextVar("fit", default=None)  # The tqdm bar of the outermost fit, if any.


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
    token = _current.set(ProgressBar(total=None, show=False))
    try:
        yield bar.advance
    finally:
        _current.reset(token)


@contextmanager
def fit_bar(show: bool | None) -> Iterator[None]:
    """A bar for a fit, which any stage moves with ``report_step``. A fit inside another moves the outer one."""
    outer_bar = _fit_bar.get()
    is_outermost = outer_bar is None
    with new_bar(show if is_outermost else False, desc="Fitting", unit=" steps") as bar:
        token = _fit_bar.set(bar if is_outermost else outer_bar)
        try:
            yield
        finally:
            _fit_bar.reset(token)


def report_step(remark: str) -> None:
    """Count one step of the fit that this thread is in, if any."""
    bar = _fit_bar.get()
    if bar is not None:
        bar.set_postfix_str(remark, refresh=False)
        bar.update()
