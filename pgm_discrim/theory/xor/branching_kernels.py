"""Compiled branch and bound for the contexts in which a box is an XOR. ``MiniBuckets`` describes the arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.jit.kernel import lean_kernel, step

FINISHED, PAUSED, CANDIDATE, GAVE_UP = range(4)  # Why the search returned.
TERM, ZEROS, MESSAGE = range(3)  # What an input of a mini-bucket is.
_WORK_PER_CALL = 2**23  # Some milliseconds, between two looks at the clock.


class MiniBuckets(NamedTuple):
    """Upper bounds on each face's margin, for any first part of a context.

    Attributes
    ----------
    sizes
        The number of states of the context variable at each depth.
    buckets
        For each mini-bucket, deepest first, and then one to end the last: its depth, whether the box changes it, its
        first axis, first input, first line of ``bounds``, and the first line there of its message.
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
    sides, halves, needed
        Each corner's side for each variable, and last whether it is even. For each face past the corners, its two
        halves. The least margin that each face needs.
    bounds
        Shaped (lines, faces).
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
    """Where the search stands.

    ``counters`` has the box, the depth or -1 before a box starts, and the nodes that the box has visited. ``rooms``,
    shaped (depths, states, faces), says by how much the best completion clears each face, and ``least`` is its least
    over the faces, or -inf once that state is tried. ``digits`` and ``offsets`` are working space.
    """

    counters: Ints
    states: Ints
    rooms: Floats
    least: Floats
    digits: Ints
    offsets: Ints


@step
def _fill(m: MiniBuckets, b: int, box: Ints, path: Path) -> None:
    """Work out a mini-bucket's bounds for a box, and its message."""
    first_axis, n_axes, bounds = m.buckets[b, 2], m.buckets[b + 1, 2] - m.buckets[b, 2], m.bounds
    first, n_cells, n_corners = m.buckets[b, 4], m.buckets[b, 5] - m.buckets[b, 4], len(m.sides)
    for line in range(first, first + n_cells):
        for face in range(n_corners):
            bounds[line, face] = 0.0
    for messages in range(2):
        for own in range(m.buckets[b, 3], m.buckets[b + 1, 3]):
            kind, at, stride = m.inputs[own, 0], m.inputs[own, 1], m.inputs[own, 2]
            if (kind == MESSAGE) != messages:
                continue
            for corner in range(0 if messages else n_corners):
                path.offsets[corner] = 0
                for v in range(len(box)):
                    path.offsets[corner] += m.strides[stride + n_axes + v] * box[v, m.sides[corner, v]]
            for line in range(first, first + n_cells):
                for face in range(bounds.shape[1] if messages else 0):
                    bounds[line, face] += bounds[at, face]
                for corner in range(0 if messages else n_corners):
                    value, even = m.values[at + path.offsets[corner]], m.sides[corner, len(box)]
                    if kind == TERM:
                        bounds[line, corner] += value if even else -value
                    elif int(value) >> even & 1:
                        bounds[line, corner] = -np.inf
                for a in range(n_axes - 1, -1, -1):
                    move = 1 if path.digits[a] + 1 < m.sizes[m.axes[first_axis + a]] else -path.digits[a]
                    path.digits[a] += move
                    at += move * m.strides[stride + a]
                    if move > 0:
                        break
        for line in range(first, first if messages else first + n_cells):
            for face in range(len(m.halves)):
                bounds[line, n_corners + face] = (bounds[line, m.halves[face, 0]] + bounds[line, m.halves[face, 1]]) / 2
            for face in range(bounds.shape[1] if len(m.halves) and bounds[line, -1] == -np.inf else 0):
                bounds[line, face] = -np.inf
    size = m.sizes[m.buckets[b, 0]] if n_axes else 1
    for entry in range(n_cells // size):
        for face in range(bounds.shape[1]):
            best = -np.inf
            for state in range(size):
                best = max(best, bounds[first + entry * size + state, face])
            bounds[first + n_cells + entry, face] = best


@step
def _expand(m: MiniBuckets, depth: int, room: Floats, path: Path) -> int:
    """The room that each state of the variable at this depth leaves. Gives the work done."""
    size, rooms, bounds = m.sizes[depth], path.rooms[depth], m.bounds
    for state in range(size):
        for face in range(len(room)):
            rooms[state, face] = room[face]
    stop = m.at_depth[depth - 1]
    for b in range(m.at_depth[depth], stop):
        entry = 0
        for a in range(m.buckets[b, 2], m.buckets[b + 1, 2] - 1):
            entry = entry * m.sizes[m.axes[a]] + path.states[m.axes[a]]
        message = bounds[m.buckets[b, 5] + entry]
        for state in range(size):
            own, sums = bounds[m.buckets[b, 4] + entry * size + state], rooms[state]
            for face in range(len(room)):
                sums[face] += own[face] - message[face]
    for state in range(size):
        least = np.inf
        for face in range(len(room)):
            least = min(least, rooms[state, face])
        path.least[depth, state] = least
    return int(size * len(room) * (2 + stop - m.at_depth[depth]))


@lean_kernel
def branch(m: MiniBuckets, boxes: Ints, most_nodes: int, path: Path) -> int:
    """Go on with the depth-first search of each box, shaped (variables, 2), until there is something to report."""
    work, counters, n_depths = 0, path.counters, len(m.sizes)
    while counters[0] < len(boxes):
        depth = counters[1]
        if work > _WORK_PER_CALL:
            return PAUSED
        if depth < 0:
            for b in range(len(m.buckets) - 1):
                if m.buckets[b, 1] or not counters[0]:
                    _fill(m, b, boxes[counters[0]], path)
                    work += 4 * (m.buckets[b, 5] - m.buckets[b, 4]) * len(m.needed)
            room, stands = path.rooms[n_depths, 0], True
            for face in range(len(room)):
                room[face] = m.bounds[-1, face] - m.needed[face]
                stands &= room[face] >= 0.0
            if not stands:
                counters[0] += 1
                continue
            counters[1], counters[2] = 0, 0
            _expand(m, 0, room, path)
            continue
        best = 0
        for state in range(m.sizes[depth]):
            best = state if path.least[depth, state] > path.least[depth, best] else best
        if not path.least[depth, best] >= 0.0:
            counters[0], counters[1] = counters[0] + (depth == 0), depth - 1
            continue
        path.states[depth], path.least[depth, best] = best, -np.inf
        counters[2] += 1
        if counters[2] > most_nodes:
            counters[0], counters[1] = counters[0] + 1, -1
            return GAVE_UP
        if depth == n_depths - 1:
            return CANDIDATE
        counters[1] = depth + 1
        work += 20 + _expand(m, depth + 1, path.rooms[depth, best], path)
    return FINISHED
