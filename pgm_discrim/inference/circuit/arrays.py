"""The arrays of an arithmetic circuit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.support.arrays import Floats, Ints

ONE = 0
"""The node whose value is always 1. The indicators of the observed variables' states come next, and then the sums."""

LANES = 16
"""Rows whose values of one node stay in four vector registers."""

LEAST = 1e-100
"""Three numbers above this multiply without underflow. No weight is smaller, and a smaller value is noticed."""


class Sums(NamedTuple):
    """The nodes. Node v is the sum of weights[t] · left[t] · right[t], for t in range(starts[v], starts[v + 1]).

    A node's weights sum to 1, so its value is at most 1, which it has for a row that observes nothing.

    Attributes
    ----------
    left, right
        Each term's two factors. They are nodes while the circuit is built, and then the slots that hold their values.
    low
        For each node, a lower bound on its positive values.
    slots
        Where each node's value is kept. While the circuit is built, the last term that has it on the left.
    """

    starts: NDArray[np.int32]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    weights: Floats
    low: Floats
    slots: NDArray[np.int32]


class Circuit(NamedTuple):
    """A finished circuit, as the kernel evaluates it.

    Attributes
    ----------
    sums
        The nodes after the indicators, in the order in which they are evaluated.
    inputs
        Shaped (indicators, 2): each indicator's variable and state.
    roots, log_scales
        The classes' weights are exp(``log_scales``) times the values in the slots ``roots``.
    n_slots
        How many values are held at once for each row.
    """

    sums: Sums
    inputs: Ints
    roots: Ints
    log_scales: Floats
    n_slots: int
