"""The arrays that ``ComponentTree`` hands to its kernel."""

from __future__ import annotations

from typing import NamedTuple

from pgm_discrim.support.arrays import Floats, Ints

# The columns of ``Cliques.axes``.
AXIS_VARIABLE = 0
AXIS_SIZE = 1  # The variable's number of states.
AXIS_STRIDE = 2  # Its stride in the clique's tables.
AXIS_IN_PARENT = 3  # The parent's axis for the same variable, or -1.

# The columns of ``Work.walk``.
WALK_SIZE = 0  # The missing value's number of states.
WALK_STATE = 1  # Its current state.
WALK_STRIDE = 2  # Its stride in the clique's tables.
WALK_LINKS = 3  # From this column on, its stride in each linked message.


class Cliques(NamedTuple):
    """A junction tree of maximal cliques, children first, as flat arrays.

    Attributes
    ----------
    axes
        Clique b's are ``axes[first_axis[b]:first_axis[b + 1]]``. The ``AXIS_`` constants name the columns.
    children
        Those of clique b are ``children[first_child[b]:first_child[b + 1]]``.
    g, f
        The exponentials of the tables, shaped (cells, components) and (cells, classes). Clique b's start at
        ``first_cell[b]``, and peak at 1.
    scales
        For each lane, which is class * components + component, the logarithm of what its tables were divided by.
    """

    first_axis: Ints
    axes: Ints
    first_child: Ints
    children: Ints
    first_cell: Ints
    g: Floats
    f: Floats
    scales: Floats


class Work(NamedTuple):
    """One thread's working space.

    A clique's *links* are the messages that its cells touch: first its own, and then those that its children send.

    Attributes
    ----------
    strides, gap_of
        For each axis: its stride in its clique's message, or 0; and its place among the clique's missing values.
    begins, lengths
        Where each clique's message starts in ``messages``, and how many numbers it has.
    cursors
        During the walk over one clique's cells, the current place in each link.
    walk
        For that walk, a line for each missing value of the clique. The ``WALK_`` constants name the columns.
    peaks, products, logs
        For each lane: a message's largest value, and the lane's weight so far as a product and as a logarithm.
    messages, mass
        The messages that go up, and the probabilities of their cells.
    sums
        The probability of each state given each class, as a vector of partial sums.
    """

    strides: Ints
    gap_of: Ints
    begins: Ints
    lengths: Ints
    cursors: Ints
    walk: Ints
    peaks: Floats
    products: Floats
    logs: Floats
    messages: Floats
    mass: Floats
    sums: Floats
