"""Working out a row's largest messages in tiles that fit the processor's cache. ``Workspace`` describes the arrays.

A few variables are in nearly all the large messages. A *tile* is one state of each of them. The buckets whose messages
have them all run once for each tile, so no cell is worked out twice. This is *slicing*, as in Gray and Kourtis's
"Hyper-optimized tensor network contraction".

A message that the next such bucket takes in is ``PASSING``: it only ever holds one tile. The others are ``GATHERED``:
they collect their tiles one after another, and are whole after the last.
"""

from __future__ import annotations

from typing import Any

from pgm_discrim.inference.by_row.run_kernels import message_at, set_strides
from pgm_discrim.inference.by_row.slicing_kernels import advance
from pgm_discrim.inference.by_row.workspace import GATHERED, PASSING, WHOLE, Workspace
from pgm_discrim.support.jit.kernel import step

_LEAST_TILED_CELLS = 2**21  # A row whose messages have fewer cells in all gains nothing.
_MOST_PRODUCTS = 3.0  # With more products than this for each cell of the messages, memory is not what limits the speed.
_TILE_CELLS = 2**17  # Variables are chosen until the largest message has no more cells than this in a tile.
_LEAST_COVER = 0.5  # The tiled messages must have this share of all the messages' cells.


@step
def _has_axis(work: Workspace, message: Any, i: int) -> bool:
    for a in range(message.first_axis, message.stop_axis):  # noqa: SIM110
        if work.axes[a].variable == i:
            return True
    return False


@step
def _best_variable(work: Workspace, keep: int) -> tuple[int, float]:
    """The variable that most cells of the tiled messages have, of those not yet chosen; and those cells."""
    n_order = work.progress[0].n_order
    for t in range(n_order):
        work.variables[work.order[t]].trial_exposure = 0.0
    best = -1
    most_cells = 0.0
    for t in range(n_order):
        message = message_at(work, t)
        if message.tiling == WHOLE:
            continue
        for a in range(message.first_axis + work.progress[0].n_tile_axes, message.stop_axis):
            variable = work.variables[work.axes[a].variable]
            variable.trial_exposure += message.size
            if variable.trial_exposure > most_cells and work.axes[a].variable != keep:
                best = work.axes[a].variable
                most_cells = variable.trial_exposure
    return best, most_cells


@step
def _add_tile_axis(work: Workspace, i: int) -> int:
    """Make variable i the first axis of each message that has it. Gives the largest message that is still tiled."""
    progress = work.progress[0]
    progress.n_tile_axes += 1
    progress.n_tiles *= work.variables[i].n_live
    progress.stop_tiled = min(progress.stop_tiled, work.variables[i].turn)

    largest = 0
    for t in range(progress.n_order):
        message = message_at(work, t)
        if not _has_axis(work, message, i):
            message.tiling = WHOLE
            continue
        for a in range(message.stop_axis - 1, message.first_axis, -1):
            if work.axes[a].variable == i:
                work.axes[a].variable = work.axes[a - 1].variable
                work.axes[a - 1].variable = i
        set_strides(work, message)
        if message.tiling != WHOLE:
            largest = max(largest, message.size)
    return largest


@step
def _put_tiled_last(work: Workspace) -> None:
    """Of the turns before ``stop_tiled``, give the last to the tiled buckets. No other bucket there needs them."""
    progress = work.progress[0]
    tiled = work.trial  # The order of elimination is settled, so that list is free.
    n_tiled = 0
    for t in range(progress.stop_tiled):
        if message_at(work, t).tiling == WHOLE:
            work.order[t - n_tiled] = work.order[t]
        else:
            tiled[n_tiled] = work.order[t]
            n_tiled += 1
    progress.first_tiled = progress.stop_tiled - n_tiled
    for k in range(n_tiled):
        work.order[progress.first_tiled + k] = tiled[k]
    for t in range(progress.stop_tiled):
        work.variables[work.order[t]].turn = t


@step
def clear_tiles(work: Workspace) -> None:
    """Start a row with one tile, in which every message is whole."""
    progress = work.progress[0]
    progress.n_tiles = 1
    progress.n_tile_axes = 0
    progress.tile = 0
    progress.first_tiled = progress.n_order
    progress.stop_tiled = progress.n_order


@step
def plan_tiles(work: Workspace, keep: int) -> None:
    """Choose the tiles, if the messages are large, and reorder the buckets for them. No message has its room yet."""
    progress = work.progress[0]
    if progress.room < _LEAST_TILED_CELLS or progress.cost > _MOST_PRODUCTS * progress.room:
        return

    largest = 0
    for t in range(progress.n_order):
        message_at(work, t).tiling = PASSING
        largest = max(largest, message_at(work, t).size)
    while largest > _TILE_CELLS * progress.n_tiles:
        i, n_cells = _best_variable(work, keep)
        if n_cells < _LEAST_COVER * progress.room:
            break
        largest = _add_tile_axis(work, i)
    if progress.n_tiles == 1:
        for t in range(progress.n_order):
            message_at(work, t).tiling = WHOLE
        return

    _put_tiled_last(work)
    progress.first_tile_axis = message_at(work, progress.first_tiled).first_axis
    for t in range(progress.first_tiled, progress.stop_tiled):
        message = message_at(work, t)
        if work.variables[message.taker].turn >= progress.stop_tiled:
            message.tiling = GATHERED
        message.first_axis += progress.n_tile_axes
        message.size //= progress.n_tiles


@step
def start_tile(work: Workspace) -> None:
    """Mark the tile's variables as having no place among a message's axes."""
    progress = work.progress[0]
    for a in range(progress.first_tile_axis, progress.first_tile_axis + progress.n_tile_axes):
        work.variables[work.axes[a].variable].place = -1


@step
def gather_tile(work: Workspace, message: Any) -> None:
    """Move a ``GATHERED`` message on to the room of its next tile. After the last, make it whole."""
    progress = work.progress[0]
    message.base += message.size
    if progress.tile == progress.n_tiles - 1:
        message.first_axis -= progress.n_tile_axes
        set_strides(work, message)
        message.base -= message.size
        message.tiling = WHOLE


@step
def next_turn(work: Workspace, t: int) -> int:
    """The turn that follows t. After the last tiled bucket, that is the first again, until no tile is left."""
    progress = work.progress[0]
    tile_axes = progress.first_tile_axis
    if t + 1 == progress.stop_tiled and advance(work, tile_axes, tile_axes + progress.n_tile_axes):
        progress.tile += 1
        return int(progress.first_tiled)
    return t + 1
