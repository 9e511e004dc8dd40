"""The compiled loops behind ``ComponentTree``. ``Cliques`` and ``Work`` describe the arrays.

Throughout, b is a clique, r a row, k a class and h a component. The lane of a pair is k * components + h. A kernel
takes the rows from ``start`` to ``stop``, whose ``codes`` end with the hidden variable and the class.
"""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.inference.mixture.cliques import (
    AXIS_IN_PARENT,
    AXIS_SIZE,
    AXIS_STRIDE,
    AXIS_VARIABLE,
    WALK_LINKS,
    WALK_SIZE,
    WALK_STATE,
    WALK_STRIDE,
    Cliques,
    Work,
)
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.jit.kernel import lean_kernel, step
from pgm_discrim.support.jit.vectors import WIDTH, load, repeated, store
from pgm_discrim.support.splitmix import uniform_of

_FLOOR = 1e-200
"""Every factor is at most 1, so underflow costs at most 1e-308 a term: nothing, to a sum above this."""
_RESCALE_BELOW = 1e-30  # A message with a smaller entry is rescaled.
_UNDER_ONE = 1 - 1e-9  # A draw is scaled by this, so that rounding cannot carry it past the last cell.
_LEAST_PRODUCT = 1e-90  # A running product under this, or over its inverse, moves into the logarithms.


@step
def _next_cell(cell: int, n_gaps: int, n_links: int, walk: Ints, cursors: Ints) -> tuple[int, bool]:
    """Count on like an odometer. Gives the next cell, and False once that is the first again."""
    j = n_gaps - 1
    while j >= 0:
        move = 1 if walk[j, WALK_STATE] + 1 < walk[j, WALK_SIZE] else -walk[j, WALK_STATE]
        walk[j, WALK_STATE] += move
        cell += move * walk[j, WALK_STRIDE]
        for link in range(n_links):
            cursors[link] += move * walk[j, WALK_LINKS + link]
        if move > 0:
            break
        j -= 1
    return cell, j >= 0


@step
def _sum_clique(
    tree: Cliques, cell: int, n_gaps: int, n_links: int, walk: Ints, cursors: Ints, messages: Floats
) -> None:
    """Add each cell of the row's missing values, times the messages that reach it, to the clique's own message.

    The walk starts at ``cell``, and ``_lay_out`` has filled ``walk`` and ``cursors``.
    """
    g = tree.g
    f = tree.f
    n_components = g.shape[1]
    n_classes = f.shape[1]
    while True:
        outgoing = cursors[0]
        first_incoming = cursors[1]
        g_start = cell * n_components
        for k in range(n_classes):
            odds = repeated(f[cell, k])
            lane = k * n_components
            for h in range(0, n_components, WIDTH):
                term = odds * load(g, g_start + h)
                if n_links > 1:  # Most cliques get one message or none, and then need no loop.
                    term = term * load(messages, first_incoming + lane + h)
                    for link in range(2, n_links):
                        term = term * load(messages, cursors[link] + lane + h)
                store(messages, outgoing + lane + h, load(messages, outgoing + lane + h) + term)
        cell, has_more = _next_cell(cell, n_gaps, n_links, walk, cursors)
        if not has_more:
            return


@step
def _rescale(message: Floats, peaks: Floats, products: Floats, logs: Floats) -> bool:
    """Divide each lane of a message by its peak, which joins that lane's weight. False if a digit may be lost.

    A message that goes on to its parent is left alone while all of it is in a safe range.
    """
    n_lanes = len(peaks)
    n_unsafe = 0
    n_lost = 0
    for place in range(len(message)):  # Counting, unlike an early exit, needs no branch.
        n_unsafe += (message[place] < _RESCALE_BELOW) | (message[place] > 1.0)
        n_lost += message[place] < _FLOOR
    if not n_unsafe and len(message) > n_lanes:
        return True

    for lane in range(n_lanes):
        peaks[lane] = message[lane]
    for entry in range(n_lanes, len(message), n_lanes):
        for lane in range(n_lanes):
            peaks[lane] = max(peaks[lane], message[entry + lane])

    for lane in range(n_lanes):
        products[lane] *= peaks[lane]
        if not _LEAST_PRODUCT < products[lane] < 1 / _LEAST_PRODUCT:
            logs[lane] += math.log(products[lane])
            products[lane] = 1.0
        peaks[lane] = 1 / peaks[lane]  # Vectors multiply, but do not divide.
    for entry in range(0, len(message), n_lanes):
        for lane in range(0, n_lanes, WIDTH):
            store(message, entry + lane, load(message, entry + lane) * load(peaks, lane))
    return not n_lost


@step
def _lay_out(tree: Cliques, b: int, codes: Codes, r: int, work: Work) -> tuple[int, int, int, int]:
    """Fill ``walk`` and the children's ``cursors`` for a walk over the missing values of one row in one clique.

    Gives the first cell, the number of missing values, the length of the clique's message, and its number of links.
    """
    strides = work.strides
    walk = work.walk
    n_lanes = len(work.logs)
    cell = tree.first_cell[b]
    n_gaps = 0
    length = n_lanes
    for axis in range(tree.first_axis[b], tree.first_axis[b + 1]):
        i = tree.axes[axis, AXIS_VARIABLE]
        size = tree.axes[axis, AXIS_SIZE]
        stride = tree.axes[axis, AXIS_STRIDE]
        is_in_separator = tree.axes[axis, AXIS_IN_PARENT] >= 0
        strides[axis] = 0
        if codes[i, r] >= 0:
            cell += codes[i, r] * stride
            continue
        if is_in_separator:
            strides[axis] = length
            length *= size
        walk[n_gaps, WALK_SIZE] = size
        walk[n_gaps, WALK_STATE] = 0
        walk[n_gaps, WALK_STRIDE] = stride
        walk[n_gaps, WALK_LINKS] = strides[axis]
        work.walk_row[axis] = n_gaps
        n_gaps += 1

    n_links = 1
    for c in range(tree.first_child[b], tree.first_child[b + 1]):
        child = tree.children[c]
        if work.message_lengths[child] > n_lanes:  # A message of one cell has already joined the lanes' weights.
            for j in range(n_gaps):
                walk[j, WALK_LINKS + n_links] = 0
            for axis in range(tree.first_axis[child], tree.first_axis[child + 1]):
                if strides[axis]:
                    walk[work.walk_row[tree.axes[axis, AXIS_IN_PARENT]], WALK_LINKS + n_links] = strides[axis]
            work.cursors[n_links] = work.message_starts[child]
            n_links += 1
    return cell, n_gaps, length, n_links


@step
def _collect(tree: Cliques, codes: Codes, r: int, work: Work) -> bool:
    """The pass up, which leaves each lane's log-weight in ``logs``. False if the row needs logarithms.

    A message has all lanes for each cell of the missing values in its separator, so a clique whose separator is
    observed sends nothing.
    """
    messages = work.messages
    products = work.products
    logs = work.logs
    for lane in range(len(logs)):
        products[lane] = 1.0
        logs[lane] = tree.scales[lane]

    message_start = 0
    is_exact = True
    for b in range(len(tree.first_cell)):
        cell, n_gaps, length, n_links = _lay_out(tree, b, codes, r, work)
        work.cursors[0] = message_start
        work.message_starts[b] = message_start
        work.message_lengths[b] = length
        for place in range(message_start, message_start + length, WIDTH):
            store(messages, place, repeated(0.0))
        _sum_clique(tree, cell, n_gaps, n_links, work.walk, work.cursors, messages)
        is_exact &= _rescale(messages[message_start : message_start + length], work.peaks, products, logs)
        message_start += length

    for lane in range(len(logs)):
        logs[lane] += math.log(products[lane])
    return is_exact


@step
def _write_scores(work: Work, is_exact: bool, scores: Floats, r: int) -> None:
    """Sum the lanes of each class into its score, and leave each lane's share of its class in ``products``."""
    n_components = len(work.logs) // len(scores)
    for k in range(len(scores)):
        first_lane = k * n_components
        stop_lane = first_lane + n_components
        peak = -np.inf
        for lane in range(first_lane, stop_lane):
            peak = max(peak, work.logs[lane])
        total = 0.0
        for lane in range(first_lane, stop_lane):
            work.products[lane] = math.exp(work.logs[lane] - peak)
            total += work.products[lane]
        for lane in range(first_lane, stop_lane):
            work.products[lane] /= total
        scores[k, r] = peak + math.log(total) if is_exact else np.nan


@lean_kernel
def score_rows(tree: Cliques, codes: Codes, start: int, stop: int, work: Work, scores: Floats) -> None:
    """scores[class, row] = ln Σ over the row's missing values and the components; or NaN if it needs logarithms."""
    for r in range(start, stop):
        is_exact = _collect(tree, codes, r, work)
        _write_scores(work, is_exact, scores, r)


@step
def _draw_clique(tree: Cliques, b: int, k: int, h: int, uniform: float, filled: Codes, r: int, work: Work) -> None:
    """Draw the clique's missing values that are not yet ``filled``, given class k and component h."""
    walk = work.walk
    cursors = work.cursors
    cell = tree.first_cell[b]
    n_gaps = 0
    for axis in range(tree.first_axis[b], tree.first_axis[b + 1]):
        # Every axis is written at the end of the walk, and stays only if it is missing, which needs no branch.
        state = filled[tree.axes[axis, AXIS_VARIABLE], r]
        work.walk_row[axis] = n_gaps
        walk[n_gaps, WALK_SIZE] = tree.axes[axis, AXIS_SIZE]
        walk[n_gaps, WALK_STATE] = 0
        walk[n_gaps, WALK_STRIDE] = tree.axes[axis, AXIS_STRIDE]
        walk[n_gaps, WALK_LINKS] = 0
        cell += max(state, 0) * tree.axes[axis, AXIS_STRIDE]
        n_gaps += state < 0
    if not n_gaps:
        return

    n_links = 1
    for c in range(tree.first_child[b], tree.first_child[b + 1]):
        child = tree.children[c]
        if work.message_lengths[child] > len(work.logs):
            cursors[n_links] = work.message_starts[child] + k * tree.g.shape[1] + h
            for j in range(n_gaps):
                walk[j, WALK_LINKS + n_links] = 0
            for axis in range(tree.first_axis[child], tree.first_axis[child + 1]):
                state = filled[tree.axes[axis, AXIS_VARIABLE], r]
                cursors[n_links] += max(state, 0) * work.strides[axis]
                if work.strides[axis] and state < 0:
                    walk[work.walk_row[tree.axes[axis, AXIS_IN_PARENT]], WALK_LINKS + n_links] = work.strides[axis]
            n_links += 1

    # The first walk adds up a uniform share of the cells' weights. The second walk takes the weights off that sum, and
    # stops at the drawn cell.
    remaining = 0.0
    for multiplier in (uniform * _UNDER_ONE, -1.0):
        has_more = True
        while has_more:
            weight = tree.f[cell, k] * tree.g[cell, h]
            for link in range(1, n_links):
                weight *= work.messages[cursors[link]]
            remaining += multiplier * weight
            if remaining < 0.0:
                break
            cell, has_more = _next_cell(cell, n_gaps, n_links, walk, cursors)

    for axis in range(tree.first_axis[b], tree.first_axis[b + 1]):
        i = tree.axes[axis, AXIS_VARIABLE]
        if filled[i, r] < 0:
            filled[i, r] = walk[work.walk_row[axis], WALK_STATE]


@step
def _repeats_previous_row(codes: Codes, r: int) -> bool:
    """Whether row r has the codes of the row before it, whatever their classes are."""
    is_same = True
    for i in range(len(codes) - 1):
        is_same &= codes[i, r] == codes[i, r - 1]
    return is_same


@step
def _draw_lane(work: Work, first_lane: int, stop_lane: int, uniform: float) -> int:
    """One of these lanes, drawn in proportion to its weight after the pass up. It overwrites ``peaks``."""
    weights = work.peaks
    peak = -np.inf
    for lane in range(first_lane, stop_lane):
        peak = max(peak, work.logs[lane])
    total = 0.0
    for lane in range(first_lane, stop_lane):
        weights[lane] = math.exp(work.logs[lane] - peak)
        total += weights[lane]

    remaining = total * uniform
    drawn = 0
    for lane in range(first_lane, stop_lane):
        drawn = lane if remaining >= 0.0 and weights[lane] > 0.0 else drawn
        remaining -= weights[lane]
    return drawn


@lean_kernel
def draw_rows(
    tree: Cliques, codes: Codes, start: int, stop: int, work: Work, scores: Floats, seeds: Ints, filled: Codes
) -> None:
    """Score each row, and draw its missing values into ``filled``, from its own seed.

    The class and the component are drawn together, and then the cliques from the root down. Equal rows in succession
    share the pass up.
    """
    n_components = tree.g.shape[1]
    is_exact = True
    for r in range(start, stop):
        if r == start or not _repeats_previous_row(codes, r):
            is_exact = _collect(tree, codes, r, work)
            _write_scores(work, is_exact, scores, r)
        else:
            for k in range(len(scores)):
                scores[k, r] = scores[k, r - 1]
        if not is_exact:
            continue

        label = codes[-1, r]
        first_lane = 0 if label < 0 else label * n_components
        stop_lane = len(work.logs) if label < 0 else first_lane + n_components
        lane = _draw_lane(work, first_lane, stop_lane, uniform_of(seeds[r]))
        k = lane // n_components
        h = lane % n_components
        filled[-2, r] = h
        filled[-1, r] = k
        for b in range(len(tree.first_cell) - 1, -1, -1):
            _draw_clique(tree, b, k, h, uniform_of(seeds[r] + 1 + b), filled, r, work)


@step
def _share_clique(
    tree: Cliques, b: int, codes: Codes, r: int, work: Work, mass: Floats, first_states: Ints, sums: Floats
) -> None:
    """Share the ``mass`` of a clique's message among its cells, its children's messages, and its states' ``sums``."""
    cell, n_gaps, length, n_links = _lay_out(tree, b, codes, r, work)
    if not n_gaps:
        return
    walk = work.walk
    cursors = work.cursors
    messages = work.messages
    n_lanes = len(work.logs)
    n_components = tree.g.shape[1]
    n_classes = tree.f.shape[1]
    message_start = work.message_starts[b]
    cursors[0] = message_start

    if length == n_lanes:  # No parent took this message in, so its mass is each lane's share of its class.
        for lane in range(n_lanes):
            mass[message_start + lane] = work.products[lane]
    for place in range(
        message_start, message_start + length, WIDTH
    ):  # The message is summed again, since it may have been rescaled.
        store(messages, place, repeated(0.0))
    _sum_clique(tree, cell, n_gaps, n_links, walk, cursors, messages)
    for place in range(message_start, message_start + length):
        mass[place] /= messages[place]

    has_more = True
    while has_more:
        for k in range(n_classes):
            odds = repeated(tree.f[cell, k])
            lane = k * n_components
            total = repeated(0.0)
            for h in range(0, n_components, WIDTH):
                term = odds * load(tree.g, cell * n_components + h) * load(mass, cursors[0] + lane + h)
                for link in range(1, n_links):
                    term = term * load(messages, cursors[link] + lane + h)
                for link in range(1, n_links):
                    store(mass, cursors[link] + lane + h, load(mass, cursors[link] + lane + h) + term)
                total = total + term

            # Each missing value is counted in the one clique that sums it out.
            for axis in range(tree.first_axis[b], tree.first_axis[b + 1]):
                i = tree.axes[axis, AXIS_VARIABLE]
                if codes[i, r] < 0 and tree.axes[axis, AXIS_IN_PARENT] < 0:
                    state = first_states[i] + walk[work.walk_row[axis], WALK_STATE]
                    place = (state * n_classes + k) * WIDTH
                    store(sums, place, load(sums, place) + total)
        cell, has_more = _next_cell(cell, n_gaps, n_links, walk, cursors)


@lean_kernel
def marginals_by_class(
    tree: Cliques,
    codes: Codes,
    start: int,
    stop: int,
    work: Work,
    scores: Floats,
    first_states: Ints,
    marginals: Floats,
) -> None:
    """Score each row, and write each missing predictor's distribution given the row's class, which it must have.

    Variable i's states start at ``first_states[i]``. Rows in succession that differ only in the class share both
    passes.
    """
    n_classes = tree.f.shape[1]
    last_clique = len(tree.first_cell) - 1
    mass = work.mass
    sums = work.sums
    for r in range(start, stop):
        if r == start or not _repeats_previous_row(codes, r):
            is_exact = _collect(tree, codes, r, work)
            _write_scores(work, is_exact, scores, r)
            for place in range(work.message_starts[last_clique] + work.message_lengths[last_clique]):
                mass[place] = 0.0
            for place in range(len(sums)):
                sums[place] = 0.0
            if is_exact:
                for b in range(last_clique, -1, -1):
                    _share_clique(tree, b, codes, r, work, mass, first_states, sums)
        else:
            for k in range(n_classes):
                scores[k, r] = scores[k, r - 1]

        for state in range(len(sums) // (n_classes * WIDTH)):
            place = (state * n_classes + codes[-1, r]) * WIDTH
            marginals[state, r] = sums[place] + sums[place + 1] + sums[place + 2] + sums[place + 3]
