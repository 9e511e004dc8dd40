"""Anderson's method, which guesses where a slow iteration such as EM is heading."""

from __future__ import annotations

from collections import deque

import numpy as np

from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Floats

_HISTORY = 10  # The latest steps that a guess is made from.
_BYTES_PER_STEP = 96  # Per number, for each of those steps and its copies. A long vector keeps fewer steps.


class Extrapolation:
    """Remembers the latest steps of an iteration on vectors of this ``size``."""

    def __init__(self, size: int) -> None:
        length = int(np.clip(limits.current.memory // (_BYTES_PER_STEP * max(1, size)), 2, _HISTORY))
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=length)

    def jump(self, start: Floats, end: Floats, scale: Floats | float = 1.0) -> Floats | None:
        """Record a step, and give what to add to its ``end``, or None after the first. ``scale`` weighs the entries."""
        self._history.append((end, end - start))
        if len(self._history) < 2:
            return None
        ends, steps = (np.diff(np.array(part), axis=0) for part in zip(*self._history, strict=True))
        return np.asarray(-np.linalg.lstsq((steps * scale).T, self._history[-1][1] * scale, rcond=1e-8)[0] @ ends)

    def forget(self) -> None:
        """Keep the last step only, after a guess that did not help."""
        self._history = deque([self._history[-1]], maxlen=self._history.maxlen)
