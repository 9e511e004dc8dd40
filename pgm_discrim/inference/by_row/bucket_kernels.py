"""Compiled bucket elimination of one row's missing values, and the passes back. ``Workspace`` describes the arrays.

A missing value's bucket lists the factors in which it is the first to be eliminated. Its message is their product,
summed or maximised over the missing value. It is worked out a run of cells at a time, as ``run_kernels.py`` explains.

A bucket is a linked list: ``variable.bucket`` is its first factor, and each factor has the ``next``, or -1.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pgm_discrim.inference.by_row.panel_kernels import NO_RUN, choose_run, mean_by_panels
from pgm_discrim.inference.by_row.room_kernels import allot_rooms
from pgm_discrim.inference.by_row.run_kernels import (
    lay_out_run,
    locate_bucket,
    longest_run,
    run_length,
    run_start,
    set_strides,
)
from pgm_discrim.inference.by_row.slicing_kernels import absorb, advance, rescale
from pgm_discrim.inference.by_row.tile_kernels import clear_tiles, gather_tile, next_turn, plan_tiles, start_tile
from pgm_discrim.inference.by_row.workspace import DONE, GATHERED, IMPOSSIBLE, PASSING, UNDERFLOW, WHOLE, Workspace
from pgm_discrim.inference.protocol import BEST, MARGINALS, SCORE
from pgm_discrim.support.arrays import Codes
from pgm_discrim.support.jit.kernel import inlined, step
from pgm_discrim.support.splitmix import uniform_of

_FLOOR = 1e-290  # A product that is known to stay above this has lost no digit to underflow.
_NO_CHANCE = -1.0  # In place of a uniform number, this asks for the most probable state.
# Dividing a message of this many cells takes a good part of its time. That is spared while its largest value is at
# least ``_LEAST_UNDIVIDED_PEAK``.
_UNDIVIDED_CELLS = 2**11
_LEAST_UNDIVIDED_PEAK = 1e-4


@step
def _file_in_bucket(work: Workspace, f: int) -> None:
    """Put a factor in the bucket of its first variable to be eliminated."""
    factor = work.factors[f]
    earliest = work.axes[factor.first_axis].variable
    for a in range(factor.first_axis + 1, factor.stop_axis):
        if work.variables[work.axes[a].variable].turn < work.variables[earliest].turn:
            earliest = work.axes[a].variable
    factor.taker = earliest
    factor.next = work.variables[earliest].bucket
    work.variables[earliest].bucket = f


@step
def _new_message(work: Workspace, i: int) -> None:
    """Add the factor for variable i's message, and file it if it has several variables. It has no cells yet."""
    progress = work.progress[0]
    variable = work.variables[i]
    message = work.factors[progress.n_factors]
    variable.message = progress.n_factors
    progress.mark += 1
    variable.mark = progress.mark

    # Each other variable of the bucket gets one axis. An insertion sort puts those last that the most
    # large messages have, so that a run finds its cells side by side in as many of them as it can.
    first_axis = progress.n_axes
    stop_axis = first_axis
    f = variable.bucket
    while f >= 0:
        factor = work.factors[f]
        for a in range(factor.first_axis, factor.stop_axis):
            other = work.variables[work.axes[a].variable]
            if other.mark != progress.mark:
                other.mark = progress.mark
                place = stop_axis
                while place > first_axis and work.variables[work.axes[place - 1].variable].depth > other.depth:
                    work.axes[place].variable = work.axes[place - 1].variable
                    place -= 1
                work.axes[place].variable = work.axes[a].variable
                stop_axis += 1
        f = factor.next

    message.capacity = 0
    message.tiling = WHOLE
    message.taker = work.axes[first_axis].variable if stop_axis > first_axis else i
    message.first_axis = first_axis
    message.stop_axis = stop_axis
    set_strides(work, message)
    progress.n_factors += 1
    progress.n_axes = stop_axis
    if stop_axis - first_axis > 1:
        _file_in_bucket(work, variable.message)


@step
def _least_product(work: Workspace, variable: Any) -> float:
    """A lower bound on the positive products in a variable's bucket."""
    low = variable.low
    f = variable.bucket
    while f >= 0:
        low *= work.factors[f].low
        f = work.factors[f].next
    return float(low)


@step
def _multiply_bucket(work: Workspace, f: int, k: int, weight: float, length: int, logs: bool) -> None:
    """Set ``term`` to ``weight`` times the factors from f on, over the current run and at the k-th live state."""
    for c in range(length):
        work.term[c] = weight
    first_offset = 0
    while f >= 0:
        start = run_start(work, work.factors[f], k)
        for c in range(length):
            value = work.values[start + work.offsets[first_offset + c]]
            work.term[c] = work.term[c] + value if logs else work.term[c] * value
        first_offset += length
        f = work.factors[f].next


@step
def _add_state(work: Workspace, f: int, k: int, weight: float, run: int, length: int, task: int, logs: bool) -> None:
    """Add the k-th live state's products to the message's cells from ``run`` on, or for ``BEST`` keep the larger.

    f is the bucket's first factor, and ``weight`` is the state's own.
    """
    second = work.factors[f].next if f >= 0 else -1
    if not logs and f >= 0 and second < 0:  # Most buckets have one factor or two, which need no ``term``.
        start = run_start(work, work.factors[f], k)
        for c in range(length):
            work.values[run + c] += weight * work.values[start + work.offsets[c]]
    elif not logs and f >= 0 and work.factors[second].next < 0:
        start = run_start(work, work.factors[f], k)
        second_start = run_start(work, work.factors[second], k)
        for c in range(length):
            value = work.values[start + work.offsets[c]] * work.values[second_start + work.offsets[length + c]]
            work.values[run + c] += weight * value
    else:
        _multiply_bucket(work, f, k, weight, length, logs)
        for c in range(length):
            place = run + c
            if not logs:
                work.values[place] += work.term[c]
                continue
            high = max(work.values[place], work.term[c])
            low = min(work.values[place], work.term[c])
            work.values[place] = high if task == BEST or low == -np.inf else high + math.log1p(math.exp(low - high))


@step
def _sum_cell_by_cell(work: Workspace, i: int, task: int, logs: bool) -> tuple[float, float]:
    """Work out variable i's message without vectors. Gives its largest value, and its least above zero."""
    variable = work.variables[i]
    message = work.factors[variable.message]
    zero = -np.inf if logs else 0.0
    run_axis = longest_run(work, variable)
    length = run_length(work, message, run_axis)
    lay_out_run(work, variable, run_axis)

    peak = zero
    low = np.inf
    for run in range(message.base, message.base + message.size, length):
        if work.progress[0].stop:
            return zero, zero
        locate_bucket(work, i)
        for c in range(run, run + length):
            work.values[c] = zero
        for k in range(variable.n_live):
            weight = work.weights[variable.first_state + work.live[variable.first_state + k]]
            if weight > zero:
                _add_state(work, variable.bucket, k, weight, run, length, task, logs)
        for c in range(run, run + length):
            value = work.values[c]
            peak = max(peak, value)
            low = min(low, value if value > zero else np.inf)
        advance(work, message.first_axis, run_axis)
    return peak, low


@inlined
def _fill_message(work: Workspace, i: int, task: int, logs: bool) -> bool:
    """Work out variable i's message, or its current tile, with its ``peak`` and ``low``.

    Gives whether the cells are means over the variable's states, and not sums.
    """
    message = work.factors[work.variables[i].message]
    run_axis = NO_RUN if logs else choose_run(work, i)
    if run_axis == NO_RUN:
        peak, low = _sum_cell_by_cell(work, i, task, logs)
    else:
        peak, low = mean_by_panels(work, i, run_axis)

    has_earlier_tiles = message.tiling == GATHERED and work.progress[0].tile > 0
    message.peak = max(peak, message.peak) if has_earlier_tiles else peak
    message.low = min(low, message.low) if has_earlier_tiles else low
    return bool(run_axis != NO_RUN)


@step
def _finish_message(work: Workspace, variable: Any, is_mean: bool, logs: bool) -> int:
    """Scale a variable's whole message to at most 1, and absorb it if it has one variable. Gives a status.

    The message's ``log_scale`` keeps the divisor: as a logarithm if the message is in logs, and otherwise as it is.
    """
    message = work.factors[variable.message]
    if message.peak == (-np.inf if logs else 0.0):
        return IMPOSSIBLE

    stays_undivided = is_mean and message.size >= _UNDIVIDED_CELLS and message.peak >= _LEAST_UNDIVIDED_PEAK
    divisor = 1.0 if stays_undivided else message.peak
    inverse = 1.0 if logs else 1.0 / divisor
    if not stays_undivided:
        for c in range(message.base, message.base + message.size):
            work.values[c] = work.values[c] - divisor if logs else work.values[c] * inverse
    message.low *= inverse
    message.log_scale = divisor * variable.n_live if is_mean else divisor
    rescale(work.progress[0], message.log_scale, logs)
    return absorb(work, message, logs) if message.stop_axis - message.first_axis == 1 else DONE


@inlined
def eliminate_gaps(work: Workspace, keep: int, base: int, task: int, logs: bool) -> int:
    """Eliminate the missing values in ``order``, writing their messages from ``base`` on. Gives a status.

    The row's probability is then its scale, times the weights of ``keep``. For ``MARGINALS`` and the tasks after it,
    each message is followed by as many cells again, for its probabilities.
    """
    progress = work.progress[0]
    for g in range(progress.n_gaps):
        variable = work.variables[work.gaps[g]]
        variable.turn = progress.n_order  # The variables that are not in the order come after all that are.
        if variable.n_live == 1 and work.gaps[g] != keep:
            rescale(progress, work.weights[variable.first_state + work.live[variable.first_state]], logs)
    for t in range(progress.n_order):
        work.variables[work.order[t]].turn = t
    for g in range(progress.n_gaps):
        variable = work.variables[work.gaps[g]]
        variable.depth = variable.exposure + variable.turn
    for place in range(progress.n_active):
        _file_in_bucket(work, work.active[place])

    for t in range(progress.n_order):
        _new_message(work, work.order[t])
    clear_tiles(work)
    if task == SCORE and not logs:
        plan_tiles(work, keep)
    allot_rooms(work, base, task)

    t = 0
    while t < progress.n_order:
        i = work.order[t]
        variable = work.variables[i]
        message = work.factors[variable.message]
        if not logs and _least_product(work, variable) < _FLOOR:
            return UNDERFLOW
        if t == progress.first_tiled:
            start_tile(work)
        is_mean = _fill_message(work, i, task, logs)
        if progress.stop:
            return IMPOSSIBLE  # After Ctrl-C, any status will do that ends the row.

        if message.tiling == GATHERED:
            gather_tile(work, message)
        elif message.tiling == PASSING and is_mean and progress.tile == 0:
            rescale(progress, float(variable.n_live), logs)  # All its tiles stay undivided, so they have one scale.
        if message.tiling == WHOLE:
            status = _finish_message(work, variable, is_mean, logs)
            if status != DONE:
                return status
        if task >= MARGINALS:
            for c in range(message.base + message.size, message.base + 2 * message.size):
                work.values[c] = 0.0
        t = next_turn(work, t)
    return DONE


@step
def _pick(work: Workspace, n_states: int, uniform: float, logs: bool) -> int:
    """An index drawn in proportion to term[:n_states] by a ``uniform`` number; or the largest, for ``_NO_CHANCE``."""
    best = 0
    for k in range(n_states):
        best = k if work.term[k] > work.term[best] else best
    if uniform < 0.0:
        return best

    peak = work.term[best]
    total = 0.0
    for k in range(n_states):
        if logs:
            work.term[k] = math.exp(work.term[k] - peak)
        total += work.term[k]
    remaining = total * uniform
    for k in range(n_states):
        remaining -= work.term[k]
        if remaining < 0.0:
            return k
    return best


@step
def fill_gaps_back(work: Workspace, seed: int, task: int, logs: bool, filled: Codes, row: int) -> None:
    """After ``eliminate_gaps``, choose each variable's state given the later ones: at random, or for ``BEST``."""
    progress = work.progress[0]
    for t in range(progress.n_order - 1, -1, -1):
        i = work.order[t]
        variable = work.variables[i]
        locate_bucket(work, i)
        for k in range(variable.n_live):
            weight = work.weights[variable.first_state + work.live[variable.first_state + k]]
            f = variable.bucket
            while f >= 0:
                value = work.values[run_start(work, work.factors[f], k)]
                weight = weight + value if logs else weight * value
                f = work.factors[f].next
            work.term[k] = weight
        uniform = _NO_CHANCE if task == BEST else uniform_of(seed + i)
        variable.digit = _pick(work, variable.n_live, uniform, logs)

    # A barren node has no live states. It gets state 0 for now, so that it adds nothing to ``column`` below.
    for g in range(progress.n_gaps):
        variable = work.variables[work.gaps[g]]
        filled[work.gaps[g], row] = work.live[variable.first_state + variable.digit] if variable.n_live else 0

    # Barren nodes were dropped children first, so in reverse each one's parents already have their states.
    for b in range(progress.n_barren - 1, -1, -1):
        i = work.barren[b]
        variable = work.variables[i]
        factor = work.factors[variable.holder]
        column = factor.base
        stride = 0
        for a in range(factor.first_axis, factor.stop_axis):
            axis = work.axes[a]
            column += axis.stride * int(filled[axis.variable, row])
            stride = axis.stride if axis.variable == i else stride
        for k in range(variable.size):
            work.term[k] = work.values[column + stride * k]
        filled[i, row] = _pick(work, variable.size, uniform_of(seed + i), logs)


@step
def spread_back(work: Workspace, row_weight: float, logs: bool) -> None:
    """After ``eliminate_gaps``, set ``marginals`` to each missing value's distribution given the row.

    Each bucket shares its message's probabilities among its own cells, and passes their sums on to the messages
    that it took in. Unless ``row_weight`` is zero, the row's tables get that multiple of theirs in ``counts``.
    """
    progress = work.progress[0]
    zero = -np.inf if logs else 0.0
    for g in range(progress.n_gaps):
        variable = work.variables[work.gaps[g]]
        for state in range(variable.size):
            is_certain = variable.n_live == 1 and state == work.live[variable.first_state]
            work.marginals[variable.first_state + state] = is_certain

    for t in range(progress.n_order - 1, -1, -1):
        i = work.order[t]
        variable = work.variables[i]
        message = work.factors[variable.message]
        mass_start = message.base + message.size

        # A message of fewer than two variables was in no bucket, so nothing has given it its probabilities yet.
        if message.stop_axis == message.first_axis:
            work.values[mass_start] = 1.0
        elif message.stop_axis == message.first_axis + 1:
            other = work.variables[work.axes[message.first_axis].variable]
            for k in range(message.size):
                work.values[mass_start + k] = work.marginals[other.first_state + work.live[other.first_state + k]]

        run_axis = longest_run(work, variable)
        length = run_length(work, message, run_axis)
        lay_out_run(work, variable, run_axis)
        for run in range(message.base, mass_start, length):
            if progress.stop:
                return
            locate_bucket(work, i)
            for k in range(variable.n_live):
                place = variable.first_state + work.live[variable.first_state + k]
                if work.weights[place] > zero:
                    _multiply_bucket(work, variable.bucket, k, work.weights[place], length, logs)
                    work.marginals[place] += _share(work, variable.bucket, k, message, run, length, row_weight, logs)
            advance(work, message.first_axis, run_axis)

    if row_weight:
        _count_small_factors(work, row_weight)


@step
def _count_small_factors(work: Workspace, row_weight: float) -> None:
    """Add to ``counts`` for the tables that had fewer than two missing values, and so were in no bucket."""
    for f in range(work.progress[0].n_factors):
        factor = work.factors[f]
        is_message = factor.size > 0
        if is_message or not factor.is_kept:
            continue
        if factor.stop_axis == factor.first_axis:
            work.counts[factor.base] += row_weight
        elif factor.stop_axis == factor.first_axis + 1:
            axis = work.axes[factor.first_axis]
            variable = work.variables[axis.variable]
            for k in range(variable.n_live):
                state = work.live[variable.first_state + k]
                probability = work.marginals[variable.first_state + state]
                work.counts[factor.base + axis.stride * state] += row_weight * probability


@step
def _share(
    work: Workspace, f: int, k: int, message: Any, run: int, length: int, row_weight: float, logs: bool
) -> float:
    """Turn ``term`` into probabilities, add them to those of the factors from f on, and give their sum.

    A message keeps its probabilities right after its cells. A table's go into ``counts``, times ``row_weight``.
    """
    total = 0.0
    for c in range(length):
        entry = work.values[run + c]
        mass = work.values[run + message.size + c]
        if logs:
            share = math.exp(work.term[c] - entry - message.log_scale)
        else:
            share = work.term[c] / np.float64(entry * message.log_scale)  # Python's own floats refuse to divide by 0.
        work.term[c] = mass * share if mass > 0.0 else 0.0
        total += work.term[c]

    first_offset = 0
    while f >= 0:
        factor = work.factors[f]
        if factor.size:
            start = run_start(work, factor, k) + factor.size
            for c in range(length):
                work.values[start + work.offsets[first_offset + c]] += work.term[c]
        elif row_weight:
            start = run_start(work, factor, k)
            for c in range(length):
                work.counts[start + work.offsets[first_offset + c]] += row_weight * work.term[c]
        first_offset += length
        f = factor.next
    return total
