"""What bounds a search: counted work, or the clock.

Work is counted by estimates, in the nanoseconds that it takes on the machine of the benchmarks. The estimates follow
from sizes alone, so a counted search stops at the same point on every machine, however busy that is.
"""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass

from pgm_discrim.support import clock
from pgm_discrim.support.arguments import require_number

cancelled: set[int] = set()
"""The threads, by identifier, in which every budget is used up."""


@dataclass
class _Counter:
    """The work that a budget and all its parts have counted."""

    seconds: float = 0.0


@dataclass(frozen=True)
class Budget:
    """How far a search may go. A part of a budget draws on the whole.

    It runs out at the reading ``_end`` of its counter, or without a counter, of the clock.
    """

    _end: float
    _counter: _Counter | None = None

    @classmethod
    def timed(cls, seconds: float) -> Budget:
        """So many seconds on the clock, from now."""
        return cls(clock.now() + seconds)

    @classmethod
    def counted(cls, seconds: float) -> Budget:
        """The work that is estimated to take so many seconds."""
        return cls(seconds, _Counter())

    @property
    def is_counted(self) -> bool:
        return self._counter is not None

    @property
    def is_unlimited(self) -> bool:
        return self._end == math.inf

    @property
    def seconds_left(self) -> float:
        if cancelled and threading.get_ident() in cancelled:
            return 0.0
        return max(0.0, self._end - self._now())

    @property
    def is_spent(self) -> bool:
        return not self.seconds_left

    def _now(self) -> float:
        return clock.now() if self._counter is None else self._counter.seconds

    def spend(self, nanoseconds: float) -> None:
        """Count some work that is about to be done. Raises ``TimeoutError`` if nothing was left for it."""
        if self.is_spent:
            raise TimeoutError
        self.count(nanoseconds)

    def count(self, nanoseconds: float) -> None:
        """Count some work that is done in any case."""
        if self._counter is not None:
            self._counter.seconds += nanoseconds / 1e9

    def at_most(self, seconds: float) -> Budget:
        """A part that runs out so many seconds from now, if the whole has not before."""
        return Budget(min(self._end, self._now() + seconds), self._counter)

    def share(self, share: float) -> Budget:
        """A part that runs out after this share of what is left."""
        return self.at_most(share * self.seconds_left)

    def for_another_thread(self) -> Budget:
        """As much again, for work that goes on at the same time."""
        return Budget.counted(self.seconds_left) if self.is_counted else self


UNLIMITED = Budget(math.inf)
"""A budget that runs out only in a thread that is cancelled."""


def report_budget(time_limit: float | None, usual_seconds: float) -> Budget:
    """The user's ``time_limit`` on the clock; or without one, counted work that takes about ``usual_seconds``."""
    if time_limit is None:
        return Budget.counted(usual_seconds)
    return Budget.timed(require_number("time_limit", time_limit))
