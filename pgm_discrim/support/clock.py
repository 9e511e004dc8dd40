"""The clock that time limits are measured on."""

from __future__ import annotations

import time
from types import SimpleNamespace
from typing import Any

interpreting = SimpleNamespace(duration=0.0, done=True)
"""The time spent running kernels as plain Python. It has the attributes of one of numba's timers."""

compile_timers: list[Any] = [interpreting]
"""The timers that ``now`` subtracts. Once numba is in use, its timer of compiling and loading kernels joins them."""


def now() -> float:
    """Seconds, less those spent getting kernels ready, so that a first call has as long to search as any other."""
    return time.monotonic() - sum(float(timer.duration) for timer in compile_timers if timer.done)
