"""Anderson's method, which guesses where a slow iteration such as EM is heading."""

from __future__ import annotations

from collections import deque

import numpy as np

from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Floats

_MAX_HISTORY = 10
"""How many of the latest steps a guess is made from, if memory allows."""
_MIN_HISTORY = 2
"""The fewest steps that give a guess."""
_BYTES_PER_STEP = 96
"""The memory for each number of each remembered step, with its copies. So a long vector keeps fewer steps."""
_RCOND = 1e-8
"""The least-squares fit ignores singular values below this share of the largest, since steps may be nearly parallel."""


class Extrapolation:
    """Remembers the latest steps of an iteration on vectors of this ``size``."""

    def __init__(self, size: int) -> None:
        affordable_steps = limits.current.memory // (_BYTES_PER_STEP * max(1, size))
        length = int(np.clip(affordable_steps, _MIN_HISTORY, _MAX_HISTORY))
        self._ends: deque[Floats] = deque(maxlen=length)
        self._steps: deque[Floats] = deque(maxlen=length)

    def jump(self, start: Floats, end: Floats, scale: Floats | float = 1.0) -> Floats | None:
        """Record a step, and give what to add to its ``end``, or None if it is the first.

        The latest step is fitted by a combination of the changes between successive steps, with its entries weighed by
        ``scale``. Undoing that combination of the changes between their ends should leave the smallest next step.
        """
        self._ends.append(end)
        self._steps.append(end - start)
        if len(self._steps) < _MIN_HISTORY:
            return None
        end_changes = np.diff(np.array(self._ends), axis=0)
        step_changes = np.diff(np.array(self._steps), axis=0)
        coefficients = np.linalg.lstsq((step_changes * scale).T, self._steps[-1] * scale, rcond=_RCOND)[0]
        return np.asarray(-coefficients @ end_changes)

    def forget(self) -> None:
        """Keep the last step only, after a guess that did not help."""
        while len(self._steps) > 1:
            self._ends.popleft()
            self._steps.popleft()
