"""The adjustable limits on memory and threads."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from pgm_discrim.errors import TooLargeError
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.wording import amount, listing, option

BYTES_PER_ENTRY = 24
"""A table's entry takes 8 bytes, and so does each of two working copies."""

_MIB = 2**20
_GIB = 2**30
_DEFAULT_THREADS = 8  # The most threads used unless ``set_limits`` asks for more.
_MAX_AXES = 62  # The most variables in one table. NumPy allows 64 axes, and the class needs one of the rest.
_MAX_ADVISED_MEMORY = 2**40  # Bytes past which no message advises raising the limit.
_MAX_DECIMALS = 9  # The most that a message shows in order to tell a size from the limit.
_WHOLE_UNITS_FROM = 1000  # From so many MiB or GiB on, a size is shown without decimals.


@dataclass
class _Limits:
    memory: int
    threads: int


def _cores() -> int:
    """The number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


current = _Limits(memory=_GIB, threads=min(_cores(), _DEFAULT_THREADS))


class set_limits:
    """Set the package's limits, from now on or only inside a ``with`` block.

    Parameters
    ----------
    memory
        Bytes that one table or junction tree may take, working copies included. It starts at 1 GiB.
    threads
        Threads that share a large block of rows. It starts at the number of cores, up to 8.

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({i: [0, 1] for i in range(20)}, {})
    >>> with pgd.set_limits(memory=2**20):
    ...     f.to_array()
    Traceback (most recent call last):
    pgm_discrim.errors.TooLargeError: A table of 1,048,576 cells over 0, 1, 2, ...
    """

    def __init__(self, *, memory: float | None = None, threads: int | None = None) -> None:
        self._before = (current.memory, current.threads)
        # Both are checked before either is set, so that an error changes nothing.
        new_memory = current.memory if memory is None else int(require_number("memory", memory, 1))
        new_threads = current.threads if threads is None else require_count("threads", threads, 1)
        current.memory = new_memory
        current.threads = new_threads

    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        current.memory, current.threads = self._before


def _size_in_words(size: int, decimals: int) -> str:
    """A number of bytes in the largest unit that it fills, such as "1.5 GiB"."""
    for unit, scale in (("GiB", _GIB), ("MiB", _MIB)):
        if size >= _WHOLE_UNITS_FROM * scale:
            return f"{amount(size // scale)} {unit}"
        if size >= scale:
            return f"{size / scale:.{decimals}f} {unit}"
    return f"{size:,} bytes"


def _decimals_to_tell_apart(size: int, limit: int) -> int:
    """The fewest decimals at which two sizes read differently, or 1 if they never do."""
    for decimals in range(1, _MAX_DECIMALS + 1):
        if _size_in_words(size, decimals) != _size_in_words(limit, decimals):
            return decimals
    return 1


def over_the_limit(size: int, what: str, way_out: str) -> str:
    """The message for ``size`` bytes that pass the limit. It names ``what``, and advises ``way_out``."""
    decimals = _decimals_to_tell_apart(size, current.memory)
    needed = _size_in_words(size, decimals)
    limit = _size_in_words(current.memory, decimals)
    if size < _MAX_ADVISED_MEMORY:
        way_out += f", or raise the limit with {option('memory_limit')}"
    return f"{what} needs about {needed}, over the limit of {limit}. {way_out}."


def require_memory(size: int, what: str, way_out: str) -> None:
    """Raise TooLargeError, with the message of ``over_the_limit``, if ``size`` bytes pass the limit."""
    if size > current.memory:
        raise TooLargeError(over_the_limit(size, what, way_out))


def require_table(cells: int, depth: int, variables: Iterable[Hashable], way_out: str) -> None:
    """Refuse a table with ``depth`` numbers per cell that, with two working copies, is too large."""
    names = list(variables)
    require_memory(BYTES_PER_ENTRY * cells * depth, f"A table of {amount(cells)} cells over {listing(names)}", way_out)
    if len(names) > _MAX_AXES:
        raise TooLargeError(f"A table over {listing(names)} has more axes than NumPy allows. {way_out}.")
