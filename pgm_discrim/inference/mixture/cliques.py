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
        Clique b's axes are ``axes[first_axis[b]:first_axis[b + 1]]``. The ``AXIS_`` constants name the columns.
    children
        Clique b's children are ``children[first_child[b]:first_child[b + 1]]``.
    first_cell
        Where each clique's cells start in ``g`` and in ``f``.
    g
        The exponentials of g's tables, shaped (cells, components). Each clique's are scaled to peak at 1.
    f
        The exponentials of f's tables, shaped (cells, classes), and scaled in the same way.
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
    strides
        For each axis, its stride in its clique's message, or 0 if the message lacks that axis.
    walk_row
        For each axis whose value is missing, its row of ``walk``.
    message_starts
        Where each clique's message starts in ``messages``.
    message_lengths
        How many numbers each clique's message has.
    cursors
        During the walk over one clique's cells, the current place in each link.
    walk
        The state of the walk over one clique's cells, with a row for each missing value of the clique. The ``WALK_``
        constants name the columns.
    peaks
        For each lane, the largest value of the message that is being rescaled.
    products
        For each lane, the part of its weight so far that is held as a plain product.
    logs
        For each lane, the logarithm of the rest of its weight so far.
    messages
        The messages that go up the tree, end to end.
    mass
        The probability of each cell of each message, laid out as ``messages`` is.
    sums
        The probability of each state given each class, as a vector of partial sums.
    """

    strides: Ints
    walk_row: Ints
    message_starts: Ints
    message_lengths: Ints
    cursors: Ints
    walk: Ints
    peaks: Floats
    products: Floats
    logs: Floats
    messages: Floats
    mass: Floats
    sums: Floats
