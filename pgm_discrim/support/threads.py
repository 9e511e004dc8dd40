"""Sharing a block of rows among threads."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from itertools import pairwise
from typing import Any, TypeVar

from pgm_discrim.support import budget, limits

T = TypeVar("T")


_WORK_PER_THREAD = 1_000_000
"""The least work, in multiply-adds, for which a thread is started. On less, starting it is not worth the time."""

_SECONDS_PER_WAIT = 0.1  # An unlimited wait sleeps through a Ctrl-C that comes just as it starts.


def split_rows(
    task: Callable[[int, int], T],
    n_rows: int,
    work_per_row: int,
    *,
    cancel: Callable[[], None] = lambda: None,
    most_threads: float = math.inf,
    aside: bool = False,
) -> list[T]:
    """Run ``task(start, stop)`` over all rows, on several threads when the work repays them.

    On Ctrl-C or an error, ``cancel`` is called, and must make the tasks end soon. Compiled code cannot see Ctrl-C,
    so a task that stays in it for long should run ``aside``, while this thread only waits.
    """
    n_worth_starting = n_rows * work_per_row // _WORK_PER_THREAD
    n_threads = int(max(1, min(limits.current.threads, most_threads, n_rows, n_worth_starting)))
    if n_threads == 1 and not aside:
        return [task(0, n_rows)]

    shares = list(pairwise(n_rows * i // n_threads for i in range(n_threads + 1)))
    n_shares_here = 0 if aside else 1
    with ThreadPoolExecutor(n_threads - n_shares_here) as pool:
        try:
            futures = [pool.submit(task, start, stop) for start, stop in shares[n_shares_here:]]
            results_here = [task(start, stop) for start, stop in shares[:n_shares_here]]
            return [*results_here, *map(_wait_for, futures)]
        except BaseException:
            cancel()
            raise


@contextmanager
def meanwhile(task: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Run ``task`` on another thread during the block, which gets a function that waits for the result.

    If the block ends first, every ``Budget`` of the task is used up.
    """
    with ThreadPoolExecutor(1) as pool:
        thread = _wait_for(pool.submit(threading.get_ident))
        try:
            future = pool.submit(task)
            yield lambda: _wait_for(future)
        finally:
            budget.cancelled.add(thread)
            # This runs once the task has ended, and clears the mark before a new thread can get the same identifier.
            pool.submit(budget.cancelled.discard, thread)


def _wait_for(future: Future[T]) -> T:
    """A future's result. It waits in short spells, so that Ctrl-C gets through."""
    while not wait([future], _SECONDS_PER_WAIT).done:
        pass
    return future.result()


def one_blas_thread() -> AbstractContextManager[Any]:
    """A block in which BLAS uses one thread. The matrices here are small, so more would only wait on each other."""
    import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, which can be limited only once it is loaded.
    from threadpoolctl import threadpool_limits

    limit: AbstractContextManager[Any] = threadpool_limits(1, "blas")
    return limit
