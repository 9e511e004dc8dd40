"""Which predictors of a raw table lie on a scale of numbers, and where their states stand on it."""

from __future__ import annotations

import math
from decimal import Decimal

import numpy as np

from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.spelling import spelling
from pgm_discrim.support.arrays import Floats

_TINY = np.finfo(float).tiny  # The least that is divided by, so that values which are all equal give zeros.


def levels(space: StateSpace, i: int) -> Floats | None:
    """The number that each state of a binned or counted variable stands for; None for categories.

    A state for a missing value has none.
    """
    name = space.variables[i]
    if name in space.reading.medians:
        return np.array(space.reading.medians[name])
    if not space.matchers[i].is_count:
        return None

    n_values = space.sizes[i] - space.informative[i]
    keys = [spelling(state) for state in space.states[i][:n_values]]
    if all(isinstance(key, Decimal) and math.isfinite(key) for key in keys):
        return np.array(keys, dtype=np.float64)
    return None


def scaled_levels(space: StateSpace) -> list[Floats | None]:
    """Each variable's ``levels``, if it has more than two. With two, a scale says no more than categories do."""
    return [levels(space, i) if size - space.informative[i] > 2 else None for i, size in enumerate(space.sizes)]


def standardised(values: Floats, shares: Floats) -> Floats:
    """One value per state, moved and stretched to mean 0 and variance 1 when the states have these shares."""
    scaled = values / max(float(np.abs(values).max()), _TINY)  # Squares of 1e200 would overflow.
    centered = scaled - shares @ scaled
    deviation = math.sqrt(shares @ centered**2)
    return np.asarray(centered / max(deviation, _TINY))


def standard_ranks(shares: Floats) -> Floats:
    """The middle rank of each state, with mean 0 and variance 1 when the states have these shares."""
    return standardised(np.cumsum(shares) - shares / 2, shares)
