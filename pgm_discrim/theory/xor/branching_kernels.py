"""Compiled branch and bound for the contexts in which a box is an XOR. ``MiniBuckets`` describes the arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.jit.kernel import lean_kernel, step

# Why ``branch`` returned.
FINISHED = 0  # Every box has been searched.
PAUSED = 1  # It is time to look at the budget.
CANDIDATE = 2  # The path holds a whole context that passes every bound.
GAVE_UP = 3  # The box before the current one needed too many nodes.

# The kinds of input to a mini-bucket.
TERM = 0  # A term of f.
ZEROS = 1  # A table that marks where each class is ruled out.
MESSAGE = 2  # A deeper mini-bucket, maximised over its last variable.

# The columns of ``MiniBuckets.buckets``.
_BUCKET_DEPTH = 0
_DEPENDS_ON_BOX = 1
_FIRST_AXIS = 2
_FIRST_INPUT = 3
_FIRST_CELL = 4
_FIRST_MESSAGE_CELL = 5

# The entries of ``Path.counters``.
BOX = 0
_DEPTH = 1
_NODES_VISITED = 2
WORK = 3  # The work of the last call.

_WORK_PER_CALL = 2**23
"""The work, in about one operation on one bound, between two looks at the budget. It takes some milliseconds."""
_WORK_PER_FILLED_BOUND = 4
"""A round figure for the work of filling one bound of a mini-bucket."""
_WORK_PER_NODE = 20
"""A round figure for the work of visiting a node, beyond expanding it."""


class MiniBuckets(NamedTuple):
    """Upper bounds on each face's margin, for any first part of a context.

    Attributes
    ----------
    sizes
        The number of states of the context variable at each *depth*, which is its place in the order of the search.
    buckets
        A row for each mini-bucket, deepest first, and one more row that marks where the last ends. The columns are its
        depth, whether the box changes it, its start in ``axes``, its start in ``inputs``, its first cell in ``bounds``,
        and its message's first cell in ``bounds``.
    at_depth
        The first mini-bucket of each depth, and of depth -1, which holds the constants.
    axes
        The depth of each mini-bucket's variables, in order. The last is the one that it maximises over.
    inputs
        Each has its kind, its start in ``values`` or ``bounds``, and its start in ``strides``.
    strides
        An input's stride for each axis of its mini-bucket, and then for each variable of the box.
    values
        The cells of f's terms; and for the tables of zeros, 1 where the first class is ruled out plus 2 for the second.
    sides
        For each corner, its side for each variable, and last whether it is even.
    halves
        For each face that is not a corner, the two faces that make it up.
    needed
        The least margin that each face needs.
    bounds
        Shaped (cells, faces). Each mini-bucket's own cells are followed by those of its message.
    """

    sizes: Ints
    buckets: Ints
    at_depth: Ints
    axes: Ints
    inputs: Ints
    strides: Ints
    values: Floats
    sides: Ints
    halves: Ints
    needed: Floats
    bounds: Floats


class Path(NamedTuple):
    """Where the search stands. A face's *room* is how far its bound exceeds the margin that it needs.

    Attributes
    ----------
    counters
        The number of the current box, the depth or -1 before a box starts, and the nodes that the box has visited.
    states
        The state that is chosen at each depth.
    rooms
        Shaped (depths + 1, states, faces): by how much the best completion clears each face. The last depth holds the
        room before any state is chosen.
    least_rooms
        Shaped (depths + 1, states): the least room over the faces, or -inf once that state is tried.
    digits
        Working space for the state on each axis of a mini-bucket.
    corner_offsets
        Working space for each corner's offset within a term.
    """

    counters: Ints
    states: Ints
    rooms: Floats
    least_rooms: Floats
    digits: Ints
    corner_offsets: Ints


@step
def _fill(plan: MiniBuckets, bucket: int, box: Ints, path: Path) -> None:
    """Work out the bounds and the message of one mini-bucket, for a ``box`` shaped (variables, 2).

    The first pass adds up the terms and zeros at the corners, and averages those for the larger faces. The second adds
    the messages, which already have every face. Both share one walk over the cells, in which a loop that belongs to the
    other pass has an empty range.
    """
    bounds = plan.bounds
    first_axis = plan.buckets[bucket, _FIRST_AXIS]
    n_axes = plan.buckets[bucket + 1, _FIRST_AXIS] - first_axis
    first_cell = plan.buckets[bucket, _FIRST_CELL]
    n_cells = plan.buckets[bucket, _FIRST_MESSAGE_CELL] - first_cell
    n_corners = len(plan.sides)

    for bound_cell in range(first_cell, first_cell + n_cells):
        for face in range(n_corners):
            bounds[bound_cell, face] = 0.0

    for adds_messages in range(2):
        for source in range(plan.buckets[bucket, _FIRST_INPUT], plan.buckets[bucket + 1, _FIRST_INPUT]):
            kind = plan.inputs[source, 0]
            position = plan.inputs[source, 1]
            first_stride = plan.inputs[source, 2]
            if (kind == MESSAGE) != adds_messages:
                continue

            for corner in range(0 if adds_messages else n_corners):
                path.corner_offsets[corner] = 0
                for v in range(len(box)):
                    corner_state = box[v, plan.sides[corner, v]]
                    path.corner_offsets[corner] += plan.strides[first_stride + n_axes + v] * corner_state

            for bound_cell in range(first_cell, first_cell + n_cells):
                for face in range(bounds.shape[1] if adds_messages else 0):
                    bounds[bound_cell, face] += bounds[position, face]
                for corner in range(0 if adds_messages else n_corners):
                    value = plan.values[position + path.corner_offsets[corner]]
                    is_even = plan.sides[corner, len(box)]
                    if kind == TERM:
                        bounds[bound_cell, corner] += value if is_even else -value
                    elif int(value) >> is_even & 1:  # The class that this corner needs is ruled out.
                        bounds[bound_cell, corner] = -np.inf

                # Step to the next cell like an odometer. After the last cell, all digits are 0 again.
                for axis in range(n_axes - 1, -1, -1):
                    has_next = path.digits[axis] + 1 < plan.sizes[plan.axes[first_axis + axis]]
                    move = 1 if has_next else -path.digits[axis]
                    path.digits[axis] += move
                    position += move * plan.strides[first_stride + axis]
                    if move > 0:
                        break

        for bound_cell in range(first_cell, first_cell if adds_messages else first_cell + n_cells):
            for face in range(len(plan.halves)):
                sum_of_halves = bounds[bound_cell, plan.halves[face, 0]] + bounds[bound_cell, plan.halves[face, 1]]
                bounds[bound_cell, n_corners + face] = sum_of_halves / 2
            # The last face is the whole box. If any corner rules the cell out, no face may count on it.
            for face in range(bounds.shape[1] if len(plan.halves) and bounds[bound_cell, -1] == -np.inf else 0):
                bounds[bound_cell, face] = -np.inf

    # The message is the maximum over the last axis.
    n_states = plan.sizes[plan.buckets[bucket, _BUCKET_DEPTH]] if n_axes else 1
    for entry in range(n_cells // n_states):
        for face in range(bounds.shape[1]):
            best = -np.inf
            for state in range(n_states):
                best = max(best, bounds[first_cell + entry * n_states + state, face])
            bounds[first_cell + n_cells + entry, face] = best


@step
def _expand(plan: MiniBuckets, depth: int, room: Floats, path: Path) -> int:
    """Write into ``path`` the room that each state of the variable at this depth leaves, and return the work done.

    ``room`` has each face's room before that variable is fixed. Fixing it replaces each of its mini-buckets' messages
    by the mini-bucket's bound at the state.
    """
    n_states = plan.sizes[depth]
    rooms = path.rooms[depth]
    bounds = plan.bounds
    for state in range(n_states):
        for face in range(len(room)):
            rooms[state, face] = room[face]

    end_bucket = plan.at_depth[depth - 1]
    for bucket in range(plan.at_depth[depth], end_bucket):
        entry = 0
        for axis in range(plan.buckets[bucket, _FIRST_AXIS], plan.buckets[bucket + 1, _FIRST_AXIS] - 1):
            entry = entry * plan.sizes[plan.axes[axis]] + path.states[plan.axes[axis]]
        message = bounds[plan.buckets[bucket, _FIRST_MESSAGE_CELL] + entry]
        for state in range(n_states):
            state_bounds = bounds[plan.buckets[bucket, _FIRST_CELL] + entry * n_states + state]
            state_room = rooms[state]
            for face in range(len(room)):
                state_room[face] += state_bounds[face] - message[face]

    for state in range(n_states):
        least = np.inf
        for face in range(len(room)):
            least = min(least, rooms[state, face])
        path.least_rooms[depth, state] = least
    return int(n_states * len(room) * (2 + end_bucket - plan.at_depth[depth]))


@lean_kernel
def branch(plan: MiniBuckets, boxes: Ints, most_nodes: int, path: Path) -> int:
    """Go on with the depth-first search from where ``path`` stands, until there is something to report.

    ``boxes`` is shaped (boxes, variables, 2), and each may visit ``most_nodes`` nodes. The result is ``FINISHED``,
    ``PAUSED``, ``CANDIDATE`` or ``GAVE_UP``.
    """
    counters = path.counters
    counters[WORK] = 0
    n_depths = len(plan.sizes)
    while counters[BOX] < len(boxes):
        depth = counters[_DEPTH]
        if counters[WORK] > _WORK_PER_CALL:
            return PAUSED

        if depth < 0:  # A box starts. Mini-buckets that no box changes are filled only for the first one.
            for bucket in range(len(plan.buckets) - 1):
                if plan.buckets[bucket, _DEPENDS_ON_BOX] or not counters[BOX]:
                    _fill(plan, bucket, boxes[counters[BOX]], path)
                    n_cells = plan.buckets[bucket, _FIRST_MESSAGE_CELL] - plan.buckets[bucket, _FIRST_CELL]
                    counters[WORK] += _WORK_PER_FILLED_BOUND * n_cells * len(plan.needed)
            room = path.rooms[n_depths, 0]
            is_possible = True
            for face in range(len(room)):
                room[face] = plan.bounds[-1, face] - plan.needed[face]
                is_possible &= room[face] >= 0.0
            if not is_possible:
                counters[BOX] += 1
                continue
            counters[_DEPTH] = 0
            counters[_NODES_VISITED] = 0
            _expand(plan, 0, room, path)
            continue

        best = 0
        for state in range(plan.sizes[depth]):
            best = state if path.least_rooms[depth, state] > path.least_rooms[depth, best] else best
        if not path.least_rooms[depth, best] >= 0.0:  # No state is left. Back up, which from depth 0 ends the box.
            counters[BOX] += depth == 0
            counters[_DEPTH] = depth - 1
            continue

        path.states[depth] = best
        path.least_rooms[depth, best] = -np.inf
        counters[_NODES_VISITED] += 1
        if counters[_NODES_VISITED] > most_nodes:
            counters[BOX] += 1
            counters[_DEPTH] = -1
            return GAVE_UP
        if depth == n_depths - 1:
            return CANDIDATE
        counters[_DEPTH] = depth + 1
        counters[WORK] += _WORK_PER_NODE + _expand(plan, depth + 1, path.rooms[depth, best], path)
    return FINISHED
