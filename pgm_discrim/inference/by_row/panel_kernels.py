"""The message of a large bucket, in probabilities, by vector arithmetic. ``Workspace`` describes the arrays.

For one run of the message, each factor of the bucket is an *operand*: a vector for each state of the bucket's variable,
or a single number for each if it has none of the run's axes. A factor that has its cells in that form is read in place.
Any other is first copied into a contiguous *panel*, as in Goto and van de Geijn's "Anatomy of High-Performance Matrix
Multiplication". Panels are kept for the later runs that need them again. If one operand changes only when another does,
it can be that one's *guest*: it is multiplied into its host's panels, and the runs then have one operand less to read.

Vectors go past the end of a run. What they write there is overwritten by the next run, or lies beyond the message.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.inference.by_row.run_kernels import (
    count_factors,
    lay_out_run,
    locate,
    run_length,
    run_start,
    set_strides,
)
from pgm_discrim.inference.by_row.workspace import (
    INNER_CELLS,
    MAX_OPERANDS,
    MAX_PANELS,
    PANEL_CELLS,
    WHOLE,
    WIDEST,
    Workspace,
)
from pgm_discrim.support.jit.kernel import step
from pgm_discrim.support.jit.wide import WIDE, larger, least_positive, load, prefetch, repeated, store

NO_RUN = -1
"""In place of a run's first axis: the bucket is not worth vector arithmetic."""

_LEAST_CELLS = 400  # For a smaller bucket, choosing a run takes longer than it saves.
_AHEAD = 256  # Cells are asked for so far ahead of their use.
_LEAST_RUNS_PER_PANEL = 4  # A host's panel must serve so many runs on average, or its guests would save nothing.
_LEAST_STRETCH = 3  # A shorter stretch is copied cell by cell.
# A larger message keeps its axes in the order of their ``depth``. Two of them then never meet in different orders,
# which would take a cache miss for every cell.
_REARRANGED_CELLS = 2**17

# Nanoseconds, as measured on pgmpy's networks. Only their ratios matter.
_RUN_TIME = 4.0  # Finding one operand for one run.
_PRODUCT_TIME = 0.5  # Multiplying by one wide vector, or by one number.
_PANEL_TIME = 15.0  # Starting a panel.
_STATE_TIME = 2.0  # Starting one state's part of it.
_COPY_TIME = 0.45  # Copying one cell into it.
_VECTOR_COPY_TIME = 1.2  # Copying one wide vector into it.
_PLAIN_TIME = 0.7  # Multiplying by one cell of one factor without vectors.


@step
def _n_vectors(n_cells: int) -> int:
    """The wide vectors that cover so many cells."""
    return (n_cells + WIDE - 1) // WIDE


@step
def _list_operands(work: Workspace, i: int) -> None:
    """Make an operand of each factor of variable i's bucket, with its ``strides`` along the message's axes."""
    variable = work.variables[i]
    message = work.factors[variable.message]
    n_axes = message.stop_axis - message.first_axis
    for place in range(n_axes):
        work.variables[work.axes[message.first_axis + place].variable].place = place

    n_operands = 0
    f = variable.bucket
    while f >= 0:
        factor = work.factors[f]
        operand = work.operands[n_operands]
        operand.factor = f
        operand.has_all_states = 1
        first_stride = n_operands * WIDEST
        for place in range(n_axes):
            work.strides[first_stride + place] = 0
        for a in range(factor.first_axis, factor.stop_axis):
            axis = work.axes[a]
            other = work.variables[axis.variable]
            operand.has_all_states &= (factor.size > 0) | (other.n_live == other.size)
            if axis.variable == i:
                operand.state_stride = axis.stride
            elif other.place >= 0:
                work.strides[first_stride + other.place] = axis.stride
        n_operands += 1
        f = factor.next
    work.progress[0].n_operands = n_operands


@step
def _classify_operands(work: Workspace, variable: Any, run_axis: int) -> float:
    """Work out how each operand is read with this run. Gives about how long the message then takes."""
    message = work.factors[variable.message]
    length = run_length(work, message, run_axis)
    n_runs = message.size / length
    n_vectors = _n_vectors(length)
    time = _PRODUCT_TIME * n_runs * variable.n_live * n_vectors
    for o in range(work.progress[0].n_operands):
        operand = work.operands[o]
        first_stride = o * WIDEST - message.first_axis

        # The run's last axes form a stretch in which the factor's cells either follow each other, or are all one cell.
        is_repeated = work.strides[first_stride + message.stop_axis - 1] == 0
        stretch = 1
        for a in range(message.stop_axis - 1, run_axis - 1, -1):
            stride = work.strides[first_stride + a]
            if stride != (0 if is_repeated else stretch) or (stride and not operand.has_all_states):
                break
            stretch *= work.variables[work.axes[a].variable].n_live
        operand.is_repeated = is_repeated
        operand.stretch = stretch
        operand.is_vector = stretch < length or not is_repeated
        operand.is_in_place = operand.has_all_states and stretch == length

        time += n_runs * (_RUN_TIME + _PRODUCT_TIME * variable.n_live * (n_vectors if operand.is_vector else 1))
        if not operand.is_in_place:
            time += _copying_time(work, variable, o, run_axis)
    return float(time)


@step
def _copying_time(work: Workspace, variable: Any, o: int, run_axis: int) -> float:
    """About how long it takes to copy all the panels of operand o."""
    message = work.factors[variable.message]
    operand = work.operands[o]
    length = run_length(work, message, run_axis) if operand.is_vector else 1
    # Slots come in powers of two, so only half of the operand's room is sure to be used.
    room = PANEL_CELLS / (2 * work.progress[0].n_operands)
    n_different = 1
    n_copied = 1
    for a in range(run_axis - 1, message.first_axis - 1, -1):
        n_live = work.variables[work.axes[a].variable].n_live
        if work.strides[o * WIDEST + a - message.first_axis]:
            n_different *= n_live
            n_copied *= n_live
        elif n_different * variable.n_live * length > room:
            n_copied *= n_live
    operand.n_copied = n_copied

    if operand.is_vector and operand.stretch >= _LEAST_STRETCH:
        time_per_state = _VECTOR_COPY_TIME * length / operand.stretch * _n_vectors(operand.stretch)
    else:
        time_per_state = _COPY_TIME * length
    return float(n_copied * (_PANEL_TIME + variable.n_live * (_STATE_TIME + time_per_state)))


@step
def _quickest_run(work: Workspace, i: int) -> tuple[int, float]:
    """The first axis of the quickest run, with the message's axes as they are, and about how long the message takes."""
    variable = work.variables[i]
    message = work.factors[variable.message]
    _list_operands(work, i)
    best_axis = NO_RUN
    least_time = np.inf
    for run_axis in range(message.stop_axis - 1, message.first_axis - 1, -1):
        length = run_length(work, message, run_axis)
        cells_for_one_panel_each = work.progress[0].n_operands * (variable.n_live + 1) * (length + WIDE)
        if length > INNER_CELLS or cells_for_one_panel_each > PANEL_CELLS:
            break
        time = _classify_operands(work, variable, run_axis)
        if time < least_time:
            best_axis = run_axis
            least_time = time
    return best_axis, least_time


@step
def _end_with_axes_of(work: Workspace, message: Any, factor: Any) -> None:
    """Move the message's axes that a factor has to the end, in the factor's order."""
    for b in range(factor.first_axis, factor.stop_axis):
        moved = work.axes[b].variable
        for a in range(message.first_axis, message.stop_axis - 1):
            if work.axes[a].variable == moved:
                work.axes[a].variable = work.axes[a + 1].variable
                work.axes[a + 1].variable = moved
    set_strides(work, message)


@step
def choose_run(work: Workspace, i: int) -> int:
    """Arrange the axes of variable i's message, and give the first axis of its run; or ``NO_RUN``.

    It tries the order that they have, and that of each factor, which can then be read in place.
    """
    variable = work.variables[i]
    message = work.factors[variable.message]
    n_cells = message.size * variable.n_live
    if n_cells < _LEAST_CELLS:
        return NO_RUN
    n_factors = count_factors(work, variable)
    if not 0 < n_factors <= MAX_OPERANDS:
        return NO_RUN

    best_axis = NO_RUN
    least_time = _PLAIN_TIME * n_factors * n_cells
    best_order = work.trial  # The order of elimination is settled, so that list is free.
    n_axes = message.stop_axis - message.first_axis
    f = variable.bucket
    may_rearrange = message.size <= _REARRANGED_CELLS and message.tiling == WHOLE
    for attempt in range(1 + n_factors if may_rearrange else 1):
        if attempt:
            _end_with_axes_of(work, message, work.factors[f])
            f = work.factors[f].next
        run_axis, time = _quickest_run(work, i)
        if time < least_time:
            best_axis = run_axis
            least_time = time
            for place in range(n_axes):
                best_order[place] = work.axes[message.first_axis + place].variable

    if best_axis != NO_RUN:
        for place in range(n_axes):
            work.axes[message.first_axis + place].variable = best_order[place]
        set_strides(work, message)
    return best_axis


@step
def _choose_hosts(work: Workspace, message: Any, run_axis: int) -> None:
    """Make each operand the guest of another that has all its axes before the run, if there is one that can host."""
    n_operands = work.progress[0].n_operands
    n_runs = message.size // run_length(work, message, run_axis)
    for o in range(n_operands):
        operand = work.operands[o]
        operand.host = -1
        operand.outer_axes = 0
        for place in range(run_axis - message.first_axis):
            operand.outer_axes |= int(work.strides[o * WIDEST + place] != 0) << place

    for h in range(n_operands):
        host = work.operands[h]
        has_panels = host.is_vector and not host.is_in_place
        if not has_panels or host.host >= 0 or host.n_copied * _LEAST_RUNS_PER_PANEL > n_runs:
            continue
        for o in range(n_operands):  # If an earlier host is among the guests, its own guests are too.
            if o != h and not work.operands[o].outer_axes & ~host.outer_axes:
                work.operands[o].host = h


@step
def _allot_panels(work: Workspace, i: int, run_axis: int) -> None:
    """Share the room for panels among the operands that need them, whose ``strides`` then count panels."""
    progress = work.progress[0]
    variable = work.variables[i]
    message = work.factors[variable.message]
    padded_length = WIDE * _n_vectors(run_length(work, message, run_axis))
    room = PANEL_CELLS // progress.n_operands
    next_cell = progress.first_panel
    for o in range(progress.n_operands):
        operand = work.operands[o]
        if operand.is_in_place:
            locate(work, work.factors[operand.factor], i)
            operand.position = work.factors[operand.factor].cursor
            continue

        # Panels come back only when an axis that the operand lacks moves on: those of all the axes after that one.
        n_panels = 1
        n_recurring = 1
        for a in range(run_axis - 1, message.first_axis - 1, -1):
            place = o * WIDEST + a - message.first_axis
            if work.strides[place]:
                work.strides[place] = n_panels
                n_panels *= work.variables[work.axes[a].variable].n_live
            else:
                n_recurring = n_panels

        operand.position = 0
        operand.state_stride = padded_length if operand.is_vector else 1
        operand.first_panel = next_cell
        operand.panel_cells = variable.n_live * padded_length + WIDE if operand.is_vector else variable.n_live
        n_slots = 1
        while n_slots < min(n_recurring, MAX_PANELS) and 2 * n_slots * operand.panel_cells <= room:
            n_slots *= 2
        operand.slot_mask = n_slots - 1
        for slot in range(n_slots):
            work.held_panels[o * MAX_PANELS + slot] = -1
        next_cell += WIDE * _n_vectors(n_slots * operand.panel_cells)


@step
def _copy_run(work: Workspace, o: int, source: int, target: int, length: int) -> None:
    """Copy operand o's cells for one run and one state into a panel."""
    operand = work.operands[o]
    stretch = operand.stretch
    first_offset = o * length
    if not operand.is_vector:
        work.values[target] = work.values[source]
    elif stretch < _LEAST_STRETCH:
        for c in range(length):
            work.values[target + c] = work.values[source + work.offsets[first_offset + c]]
    else:
        is_repeated = operand.is_repeated
        c = 0
        while c < length:
            first = source + work.offsets[first_offset + c]
            for j in range(0, stretch, WIDE):
                cells = repeated(work.values[first]) if is_repeated else load(work.values, first + j)
                store(work.values, target + c + j, cells)
            c += stretch


@step
def _cells_of(work: Workspace, i: int, o: int, length: int) -> tuple[int, bool]:
    """Where operand o has the current run, and whether that is a panel that had to be copied."""
    variable = work.variables[i]
    operand = work.operands[o]
    if operand.is_in_place:
        return int(operand.position), False
    slot = operand.position & operand.slot_mask
    panel = int(operand.first_panel + slot * operand.panel_cells)
    if work.held_panels[o * MAX_PANELS + slot] == operand.position:
        return panel, False

    work.held_panels[o * MAX_PANELS + slot] = operand.position
    factor = work.factors[operand.factor]
    locate(work, factor, i)
    for k in range(variable.n_live):
        if work.state_weights[k] > 0.0:
            _copy_run(work, o, run_start(work, factor, k), panel + k * operand.state_stride, length)
    return panel, True


@step
def _multiply_guests(work: Workspace, i: int, h: int, panel: int, length: int) -> None:
    """Multiply a new panel of operand h by each of its guests."""
    for o in range(work.progress[0].n_operands):
        guest = work.operands[o]
        if guest.host != h:
            continue
        start, _ = _cells_of(work, i, o, length)
        for k in range(work.variables[i].n_live):
            if work.state_weights[k] > 0.0:
                source = start + k * guest.state_stride
                target = panel + k * work.operands[h].state_stride
                for c in range(0, length, WIDE):
                    cells = load(work.values, source + c) if guest.is_vector else repeated(work.values[source])
                    store(work.values, target + c, cells * load(work.values, target + c))


@step
def _find_operands(work: Workspace, i: int, length: int) -> int:
    """List the current run's vectors in ``streams``, and give how many there are.

    ``term`` gets each state's weight, times the operands that are single numbers.
    """
    n_live = work.variables[i].n_live
    for k in range(0, n_live, WIDE):
        store(work.term, k, load(work.state_weights, k))
    n_streams = 0
    for o in range(work.progress[0].n_operands):
        operand = work.operands[o]
        if operand.host >= 0:
            continue
        start, is_new_panel = _cells_of(work, i, o, length)
        if is_new_panel:
            _multiply_guests(work, i, o, start, length)
        state_stride = operand.state_stride
        if operand.is_vector:
            work.streams[n_streams].start = start
            work.streams[n_streams].state_stride = state_stride
            n_streams += 1
        else:
            for k in range(n_live):
                if work.state_weights[k] > 0.0:
                    work.term[k] *= work.values[start + k * state_stride]
    return n_streams


@step
def _sum_products(work: Workspace, n_streams: int, n_live: int, run: int, length: int) -> None:
    """Set one run of the message to the sum, over the states, of ``term`` times all the ``streams``."""
    values = work.values
    first_start = work.streams[0].start
    first_stride = work.streams[0].state_stride
    second_start = work.streams[1].start
    second_stride = work.streams[1].state_stride
    third_start = work.streams[2].start
    third_stride = work.streams[2].state_stride
    for c in range(0, length, WIDE):
        total = repeated(0.0)
        for k in range(n_live):
            if work.term[k] > 0.0:
                product = repeated(work.term[k])
                # Most runs have up to three vectors, which stay out of the innermost loop.
                if n_streams > 1:
                    prefetch(values, second_start + k * second_stride + c + _AHEAD)
                    product = product * load(values, second_start + k * second_stride + c)
                if n_streams > 2:
                    product = product * load(values, third_start + k * third_stride + c)
                for s in range(3, n_streams):
                    product = product * load(values, work.streams[s].start + k * work.streams[s].state_stride + c)
                prefetch(values, first_start + k * first_stride + c + _AHEAD)
                total = total + product * load(values, first_start + k * first_stride + c)
        prefetch(values, run + c + _AHEAD)
        store(values, run + c, total)


@step
def _next_run(work: Workspace, message: Any, run_axis: int) -> None:
    """Move the digits of the axes before the run on by one, and each operand's ``position`` with them."""
    for a in range(run_axis - 1, message.first_axis - 1, -1):
        variable = work.variables[work.axes[a].variable]
        move = 1 if variable.digit + 1 < variable.n_live else -variable.digit
        variable.digit += move
        for o in range(work.progress[0].n_operands):
            work.operands[o].position += move * work.strides[o * WIDEST + a - message.first_axis]
        if move == 1:
            return


@step
def mean_by_panels(work: Workspace, i: int, run_axis: int) -> tuple[float, float]:
    """Set variable i's message to the mean of its bucket's product over the variable's live states.

    A mean, unlike a sum, stays at most 1. Gives the message's largest value, and its least positive one.
    """
    variable = work.variables[i]
    message = work.factors[variable.message]
    length = run_length(work, message, run_axis)
    _list_operands(work, i)
    _classify_operands(work, variable, run_axis)
    _choose_hosts(work, message, run_axis)
    _allot_panels(work, i, run_axis)
    lay_out_run(work, variable, run_axis)
    for k in range(variable.n_live):
        weight = work.weights[variable.first_state + work.live[variable.first_state + k]]
        work.state_weights[k] = weight / variable.n_live

    peaks = repeated(0.0)
    lows = repeated(np.inf)
    unseen = message.base  # The first cell that is not yet in those two.
    stop = message.base + message.size
    for run in range(message.base, stop, length):
        if work.progress[0].stop:
            return 0.0, 0.0
        n_streams = _find_operands(work, i, length)
        _sum_products(work, n_streams, variable.n_live, run, length)
        _next_run(work, message, run_axis)

        known = run + length
        if known == stop:  # Zeros after the last cell change neither extreme.
            store(work.values, stop, repeated(0.0))
            known += WIDE - 1
        while unseen + WIDE <= known:
            cells = load(work.values, unseen)
            peaks = larger(peaks, cells)
            lows = least_positive(lows, cells)
            unseen += WIDE

    store(work.term, 0, peaks)
    store(work.term, WIDE, lows)
    peak = 0.0
    low = np.inf
    for c in range(WIDE):
        peak = max(peak, work.term[c])
        low = min(low, work.term[WIDE + c])
    return peak, low
