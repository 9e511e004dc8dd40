"""Where in ``values`` each of a row's messages has its cells. ``Workspace`` describes the arrays."""

from __future__ import annotations

from typing import Any

from pgm_discrim.inference.by_row.run_kernels import message_at
from pgm_discrim.inference.by_row.workspace import GATHERED, WHOLE, Workspace
from pgm_discrim.inference.protocol import MARGINALS, SCORE
from pgm_discrim.support.jit.kernel import step
from pgm_discrim.support.jit.wide import WIDE

_REUSED_CELLS = 2**12  # A message of so many cells may take over the room of an earlier one.


@step
def _last_turn_needed(work: Workspace, message: Any) -> int:
    """The turn after which a message's room is free. What the tiled buckets take in, they need for every tile."""
    progress = work.progress[0]
    turn = work.variables[message.taker].turn
    if message.tiling == WHOLE and progress.first_tiled <= turn < progress.stop_tiled:
        return int(progress.stop_tiled - 1)
    return int(turn)


@step
def _smallest_free_room(work: Workspace, t: int, n_cells: int) -> int:
    """The turn of the earlier message whose room the t-th may take over; or -1."""
    first_turn = work.progress[0].first_tiled if message_at(work, t).tiling == GATHERED else t
    donor = -1
    for earlier_turn in range(t):
        earlier = message_at(work, earlier_turn)
        if earlier.capacity >= n_cells and _last_turn_needed(work, earlier) < first_turn:
            is_smaller = donor < 0 or earlier.capacity <= message_at(work, donor).capacity
            donor = earlier_turn if is_smaller else donor
    return donor


@step
def allot_rooms(work: Workspace, base: int, task: int) -> None:
    """Give each message its room in ``values``, from ``base`` on.

    Scores need no pass back, so there a large message takes over the smallest room that an earlier one has left. Memory
    that was used a moment ago is the quickest to write.
    """
    progress = work.progress[0]
    for t in range(progress.n_order):
        message = message_at(work, t)
        n_cells = message.size * progress.n_tiles if message.tiling == GATHERED else message.size
        if task != SCORE or (n_cells < _REUSED_CELLS and message.tiling == WHOLE):
            message.base = base
            base += 2 * n_cells if task >= MARGINALS else n_cells
            continue

        donor_turn = _smallest_free_room(work, t, n_cells)
        if donor_turn >= 0:
            donor = message_at(work, donor_turn)
            message.base = donor.base
            message.capacity = donor.capacity
            donor.capacity = 0
        else:
            message.base = base + (progress.first_panel - base) % WIDE  # Like the panels, on a cache line.
            message.capacity = n_cells
            base = message.base + n_cells + WIDE  # A vector may reach past the message.
