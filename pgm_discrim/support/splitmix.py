"""Numbers that look random and depend only on a key, so that a row's draws do not depend on the other rows.

It is the output of SplitMix64 (Steele, Lea and Flood, *Fast Splittable Pseudorandom Number Generators*, 2014).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.support.jit.kernel import step

# SplitMix64's published constants. So are the shifts in ``mixed_bits``.
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


@step
def mixed_bits(keys: Any) -> Any:
    """64 bits for an ``np.uint64``, or for each of an array of them."""
    bits = keys * _GOLDEN_GAMMA
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    return bits ^ (bits >> np.uint64(31))


@step
def uniform_of(key: Any) -> Any:
    """A number from 0 up to 1 for a key, or for each of an array. It has 53 bits, which is all that a float holds."""
    high_bits = mixed_bits(np.uint64(key)) >> np.uint64(64 - 53)
    return np.float64(high_bits) * 2.0**-53
