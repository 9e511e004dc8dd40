"""The arrays in which the kernels eliminate one row's missing values. Each thread has its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.core.table import Table, joint_scope
from pgm_discrim.inference.protocol import DROP_EXACT, DROP_ROUNDED
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Ints, log
from pgm_discrim.support.jit.wide import WIDE

# How a row ended.
DONE = 0  # The row has its answer.
IMPOSSIBLE = 1  # The row has probability zero.
UNDERFLOW = 2  # Probabilities might lose digits, so the row must be done again in logs.
NO_ROOM = 3  # The row's messages do not fit in ``values``.

# How a message is held, as ``tile_kernels.py`` explains.
WHOLE = 0
PASSING = 1
GATHERED = 2

USUAL_ROOM = 2**17
"""Cells for one row's messages at the first try: 1 MB, and a few milliseconds of work."""

CELL_BYTES = 8
"""A cell is a float64."""

WIDEST = 40
"""The most variables in a message. Each has two or more states, so no memory holds a wider one."""
INNER_CELLS = 512
"""A message is worked out in runs of up to this many cells, which stay in the processor's first cache."""

MAX_OPERANDS = 32
"""A bucket with more factors gets shorter runs, and no vector arithmetic."""
PANEL_CELLS = 2**16
"""The cells of all the panels that are held at once, which stay in the processor's second cache."""
MAX_PANELS = 1024
"""The most panels that are held for one operand."""

WORD_BITS = 64
"""The members of a bit set that one int64 holds."""

# A table whose last axis has one of these sizes gets ``masks``. With fewer states, multiplying is as quick.
_MASKED_SIZES = range(8, WORD_BITS + 1)
_EXACT_SUM = 4e-15  # How far float64's own rounding moves the sum of a column of probabilities.
_ROUNDED_SUM = 1e-6  # How far that sum moves when the probabilities are written with seven digits.
_LEAST_SUM = 1e-100  # Columns with a smaller sum never count as having a constant one.
_NEVER_DROPPED = DROP_ROUNDED + 1  # The ``droppable`` of an axis whose sums differ.
_CACHE_LINE_BYTES = 64
_STEPS_PER_BIT = 16  # In planning, the base-2 logarithm of a size is rounded to a multiple of 1 over this number.

VARIABLE = np.dtype(
    [
        ("size", np.intp),  # Its number of states.
        ("first_state", np.intp),  # Where its states start in the arrays over all states.
        ("holders_start", np.intp),  # Its tables are holders[holders_start:holders_stop].
        ("holders_stop", np.intp),
        ("row_stamp", np.intp),  # The stamp of the last row that met it.
        ("n_live", np.intp),  # How many of its states are still possible. They come first in its part of ``live``.
        ("allowed", np.intp),  # The states that the ``masks`` allow, as bits.
        ("degree", np.intp),  # How many of the row's factors hold it.
        ("holder", np.intp),  # The XOR of those factors' numbers. Once only one is left, this is its number.
        ("node", np.intp),  # Its node in the graph that is planned on.
        ("turn", np.intp),  # Its place in the order of elimination.
        ("place", np.intp),  # Its place among the axes of the current message, or -1 if the tile fixes it.
        ("bucket", np.intp),  # The first factor in its bucket, or -1.
        ("message", np.intp),  # The factor that eliminating it gives.
        ("digit", np.intp),  # Which of its live states is current, while cells are counted through.
        ("mark", np.intp),  # The value of ``progress.mark`` when a step last marked it.
        ("low", np.float64),  # A lower bound on its positive weights.
        ("exposure", np.float64),  # The cells of the large messages that have it.
        ("trial_exposure", np.float64),  # The same figure for the order that is being tried.
        ("depth", np.float64),  # A message's axes go by this, from the least.
    ],
    align=True,
)
"""One variable of the model, with its state in the current row."""

AXIS = np.dtype(
    [
        ("variable", np.intp),
        ("stride", np.intp),  # The variable's k-th live state is at stride * live[lookup + k].
        ("lookup", np.intp),
        ("droppable", np.intp),  # The least ``DROP_...`` at which the table's sum along this axis counts as constant.
        ("log_sum", np.float64),  # The logarithm of that constant.
    ],
    align=True,
)
"""One axis of a table, a factor or a message."""

FACTOR = np.dtype(
    [
        ("base", np.intp),  # Where its cells start in ``values``.
        ("first_axis", np.intp),  # Its axes are axes[first_axis:stop_axis].
        ("stop_axis", np.intp),
        ("has_zeros", np.intp),
        ("table", np.intp),  # The table that a row's factor was sliced from.
        ("first_mask", np.intp),  # Where a table's ``masks`` start, or -1 if it has none.
        ("row_stamp", np.intp),  # The stamp of the last row that met a table.
        ("is_kept", np.intp),  # 1, or 0 once it is dropped with a barren node.
        ("size", np.intp),  # A message's number of cells. Other factors have 0.
        ("capacity", np.intp),  # The cells of a large message's room, until a later message takes that over.
        ("taker", np.intp),  # The variable whose bucket or weights take a message in.
        ("tiling", np.intp),  # How a message is held, such as ``WHOLE``.
        ("next", np.intp),  # The next factor in its bucket, or -1.
        ("cursor", np.intp),  # Where it has the current run. In arc consistency, the mark of its last check.
        ("summed_stride", np.intp),  # The ``stride`` and ``lookup`` of its axis for the bucket's own variable.
        ("summed_lookup", np.intp),
        ("low", np.float64),  # Its least positive value.
        ("peak", np.float64),  # A message's largest value, before it is divided.
        # The logarithm of what its values were divided by. A message in probabilities has that divisor itself.
        ("log_scale", np.float64),
    ],
    align=True,
)
"""A table of the model, a table fixed at a row's observed cells, or a message."""

OPERAND = np.dtype(
    [
        ("factor", np.intp),
        ("has_all_states", np.intp),  # Whether the factor has cells for live states only.
        ("is_vector", np.intp),  # Whether the factor has any of the run's axes.
        ("stretch", np.intp),  # For so many cells of the run, its own cells follow each other or are repeated.
        ("is_repeated", np.intp),  # Whether it has one cell for each such stretch.
        ("is_in_place", np.intp),  # Whether it is read without a panel.
        ("n_copied", np.intp),  # If it has panels, about how often one is copied.
        ("outer_axes", np.intp),  # Which of the message's axes before the run it has, as bits.
        ("host", np.intp),  # The operand into whose panels it is multiplied, or -1.
        ("position", np.intp),  # Where it has the current run in ``values``, or else the number of that run's panel.
        ("state_stride", np.intp),  # The step from one state of the bucket's variable to the next.
        ("first_panel", np.intp),  # Where its panels start in ``values``.
        ("panel_cells", np.intp),  # The room that each of them takes.
        ("slot_mask", np.intp),  # A panel is held in the slot whose number is its own, masked by this.
    ],
    align=True,
)
"""A factor of a large bucket, as ``panel_kernels.py`` reads it."""

STREAM = np.dtype([("start", np.intp), ("state_stride", np.intp)], align=True)
"""Where an operand that is a vector has the current run in ``values``."""

PROGRESS = np.dtype(
    [
        # Sizes, which never change. The kernels hold the arrays as bare pointers, which have no length.
        ("n_variables", np.intp),
        ("n_states", np.intp),
        ("n_tables", np.intp),
        ("n_table_axes", np.intp),
        ("n_holders", np.intp),
        ("n_cells", np.intp),
        ("n_values", np.intp),
        ("n_offsets", np.intp),
        ("first_panel", np.intp),  # Where the room for panels starts in ``values``.
        # The lengths of the row's lists.
        ("n_gaps", np.intp),
        ("n_factors", np.intp),
        ("n_axes", np.intp),
        ("n_active", np.intp),
        ("n_barren", np.intp),
        ("n_order", np.intp),
        ("n_operands", np.intp),
        # The row's tiles.
        ("n_tiles", np.intp),
        ("tile", np.intp),  # The number of the current one.
        ("first_tile_axis", np.intp),  # Their variables are those of so many axes from this one on.
        ("n_tile_axes", np.intp),
        ("first_tiled", np.intp),  # The buckets of order[first_tiled:stop_tiled] run once for each tile.
        ("stop_tiled", np.intp),
        # Counters, whose values stamp a table or a variable as seen, so that no flags need clearing.
        ("row_stamp", np.intp),
        ("mark", np.intp),
        ("newly_fixed", np.intp),  # Whether a missing value has just come down to one live state.
        ("last_row", np.intp),  # The last row that was eliminated, or -1.
        ("status", np.intp),  # How that row ended.
        ("cells_per_call", np.intp),  # The kernel returns after about this much work.
        ("stop", np.intp),  # Set from another thread on Ctrl-C.
        ("scale", np.float64),  # The row's probability so far is scale * exp(log_scale).
        ("log_scale", np.float64),
        ("cost", np.float64),  # The cells that the row's plan visits.
        ("room", np.float64),  # The cells that its messages take.
    ],
    align=True,
)
"""The numbers that the kernels keep for the current row."""


class Workspace(NamedTuple):
    """The model's tables as flat arrays, with room for one row's factors and messages.

    Attributes
    ----------
    variables
        A record of ``VARIABLE`` for each variable.
    tables
        A record of ``FACTOR`` for each of the model's tables.
    axes
        Records of ``AXIS``: those of the tables, and then the row's own.
    holders
        Each variable's tables, and last a list of all tables.
    masks
        For tables with zeros: which states of the last axis are positive, as bits, for each cell of the others.
    factors
        The row's tables, fixed at its observed cells, and then its messages.
    active
        A list of the factors that are left to eliminate.
    small
        A list of the factors of one variable that are being absorbed.
    values
        Every table's cells, as probabilities or as logarithms, then the row's messages, and last the panels.
    counts
        For every table's cells, the sum that ``COUNTS`` asks for.
    live
        For each variable, the states that zeros have not ruled out. It ends with 0, 1, 2, ..., by which messages are
        indexed.
    weights
        For each state of each variable, the product of the factors that hold only that variable.
    marginals
        For each state of each variable, its probability given the row.
    gaps
        A list of the variables that the row lacks.
    barren
        A list of the missing variables that were dropped as barren nodes.
    order
        The order of elimination.
    trial
        Another order, while it is being tried.
    adjacency
        The graph on which the order is planned, as a bit set of neighbours for each node.
    ranks
        How bad it would be to eliminate each node next.
    nodes
        Each node's variable.
    log_sizes
        For each number of states n, a multiple of log2(n).
    offsets
        Where each factor of a bucket has the cells of one run of the message.
    term
        The product of those factors over the run.
    operands, streams
        A record of ``OPERAND`` for each factor of a large bucket, and one of ``STREAM`` for each that is a vector.
    strides
        For each operand, ``WIDEST`` numbers: how its ``position`` moves along each axis of the message.
    held_panels
        For each operand, ``MAX_PANELS`` slots: the number of the panel that each holds, or -1.
    state_weights
        The weight of each live state of that bucket's variable.
    progress
        One record of ``PROGRESS``, with the lengths of the lists and the row's running scale.
    """

    variables: Any
    tables: Any
    axes: Any
    holders: Ints
    masks: NDArray[np.int64]
    factors: Any
    active: Ints
    small: Ints
    values: Floats
    counts: Floats
    live: Ints
    weights: Floats
    marginals: Floats
    gaps: Ints
    barren: Ints
    order: Ints
    trial: Ints
    adjacency: NDArray[np.int64]
    ranks: Floats
    nodes: Ints
    log_sizes: Floats
    offsets: Ints
    term: Floats
    operands: Any
    streams: Any
    strides: Ints
    held_panels: Ints
    state_weights: Floats
    progress: Any


class Answers(NamedTuple):
    """The results for a block of rows, which lie along the last axis. Those that the task does not give are empty.

    Attributes
    ----------
    status
        How the row ended, such as ``DONE``.
    cost
        The number of cells that the row's elimination visits.
    room
        The number of cells that the row's messages take.
    best_try
        The try that found the row's order in a thorough search, or -1. A row that comes again makes only that try.
    scores, filled, marginals, counts
        As in ``Answer``.
    seeds
        An input: the seed of each row's draw.
    weights
        An input: each row's weight in ``counts``.
    """

    status: Ints
    cost: Floats
    room: Floats
    best_try: Ints
    scores: Floats
    filled: Codes
    marginals: Floats
    counts: Floats
    seeds: Ints
    weights: Floats


def usual_room() -> int:
    """``USUAL_ROOM``, or what the memory limit allows if that is less."""
    return min(USUAL_ROOM, limits.current.memory // CELL_BYTES)


class FlatTables:
    """A model's tables, laid out once, from which workspaces are made. The class is an ordinary variable."""

    def __init__(self, tables: Sequence[Table], domain: Domain) -> None:
        self._sizes = np.array(domain.sizes, dtype=np.intp)
        first_states = np.cumsum(self._sizes) - self._sizes
        holders: list[list[int]] = [[] for _ in domain.variables]
        table_records = []
        axis_records: list[tuple[Any, ...]] = []
        cells = [np.empty(0)]
        masks = [np.empty(0, dtype=np.int64)]
        self.n_cells = 0
        n_masks = 0

        for t, table in enumerate(tables):
            scope = joint_scope(table, domain)
            peak = float(table.values.max())
            log_scale = peak if peak > -np.inf else 0.0
            logs = table.values.reshape(domain.shape(scope)) - log_scale
            low = math.exp(logs.min(where=logs > -np.inf, initial=0.0))
            has_zeros = bool(logs.min() == -np.inf)

            first_mask = -1
            if has_zeros and scope and logs.shape[-1] in _MASKED_SIZES:
                first_mask = n_masks
                masks.append(_positive_states(logs))
                n_masks += len(masks[-1])

            first_axis = len(axis_records)
            for axis, (droppable, log_sum) in enumerate(_constant_sums(logs)):
                i = scope[axis]
                holders[i].append(t)
                stride = math.prod(logs.shape[axis + 1 :])
                axis_records.append((i, stride, first_states[i], droppable, log_sum))

            table_records.append((self.n_cells, first_axis, len(axis_records), has_zeros, first_mask, low, log_scale))
            cells.append(logs.ravel())
            self.n_cells += logs.size

        self._tables = np.zeros(len(tables), FACTOR)
        self._tables[["base", "first_axis", "stop_axis", "has_zeros", "first_mask", "low", "log_scale"]] = table_records
        self._axes = np.array(axis_records, AXIS)
        self._logs = np.concatenate(cells)
        self._masks = np.concatenate(masks)
        self._variables = _variable_records(self._sizes, first_states, holders)
        self._holders = np.array([*chain.from_iterable(holders), *range(len(tables))], dtype=np.intp)

    def set_logs(self, logs: Floats) -> None:
        """Give later workspaces in logs new values, which must have the same zeros and the same constant sums."""
        self._logs = logs

    def workspace(self, logs: bool, room: int) -> Workspace:
        """A workspace for rows whose messages have up to ``room`` cells in all."""
        n_variables = len(self._variables)
        n_tables = len(self._tables)
        n_states = int(self._sizes.sum())
        max_size = int(self._sizes.max())

        # A vector may reach past a message and past each operand's panels, and the panels start on a cache line.
        n_values = self.n_cells + room
        first_panel = n_values + WIDE * (1 + 2 * n_variables)
        values = np.empty(first_panel + PANEL_CELLS + (MAX_OPERANDS + 1) * WIDE)
        first_panel += -values[first_panel:].ctypes.data % _CACHE_LINE_BYTES // values.itemsize
        values[: self.n_cells] = self._logs if logs else np.exp(self._logs)
        # The tables' axes come first, then those of the row's factors, and then those of one message per variable.
        axes = np.zeros(2 * len(self._axes) + WIDEST * n_variables + 1, AXIS)
        axes[: len(self._axes)] = self._axes
        offsets = np.zeros(MAX_OPERANDS * INNER_CELLS + n_tables + n_variables, dtype=np.intp)
        # Each list has a spare place, since the kernels write an item before they know whether it counts.
        gaps, barren, order, trial, nodes = np.zeros((5, n_variables + 1), dtype=np.intp)
        active, small = np.zeros((2, n_tables + 1), dtype=np.intp)

        progress = np.zeros(1, PROGRESS)
        progress["n_variables"] = n_variables
        progress["n_states"] = n_states
        progress["n_tables"] = n_tables
        progress["n_table_axes"] = len(self._axes)
        progress["n_holders"] = len(self._holders)
        progress["n_cells"] = self.n_cells
        progress["n_values"] = n_values
        progress["first_panel"] = first_panel
        progress["n_offsets"] = len(offsets)
        progress["last_row"] = -1

        return Workspace(
            variables=self._variables.copy(),
            tables=self._tables.copy(),
            axes=axes,
            holders=self._holders,
            masks=self._masks,
            factors=np.zeros(n_tables + n_variables, FACTOR),
            active=active,
            small=small,
            values=values,
            counts=np.zeros(self.n_cells),
            live=np.concatenate([np.zeros(n_states, dtype=np.intp), np.arange(max_size)]),
            weights=np.zeros(n_states),
            marginals=np.zeros(n_states),
            gaps=gaps,
            barren=barren,
            order=order,
            trial=trial,
            adjacency=np.zeros((n_variables + 1) * (n_variables // WORD_BITS + 1), dtype=np.int64),
            ranks=np.zeros(n_variables),
            nodes=nodes,
            log_sizes=np.round(_STEPS_PER_BIT * np.log2(np.maximum(np.arange(max_size + 1), 1))),
            offsets=offsets,
            term=np.zeros(max(INNER_CELLS, max_size + WIDE)),
            operands=np.zeros(MAX_OPERANDS, OPERAND),
            streams=np.zeros(MAX_OPERANDS, STREAM),
            strides=np.zeros(MAX_OPERANDS * WIDEST, dtype=np.intp),
            held_panels=np.empty(MAX_OPERANDS * MAX_PANELS, dtype=np.intp),
            state_weights=np.zeros(max_size + WIDE),
            progress=progress,
        )


def _variable_records(sizes: Ints, first_states: Ints, holders: Sequence[Sequence[int]]) -> Any:
    """The records of ``VARIABLE``, with the fields that are the same for every row filled in."""
    holder_bounds = np.cumsum([0, *map(len, holders)])
    variables = np.zeros(len(sizes), VARIABLE)
    variables["size"] = sizes
    variables["first_state"] = first_states
    variables["holders_start"] = holder_bounds[:-1]
    variables["holders_stop"] = holder_bounds[1:]
    return variables


def _positive_states(logs: Floats) -> NDArray[np.int64]:
    """For each cell of all but a table's last axis, the states of that axis that are not zero, as bits."""
    bits = (logs > -np.inf).astype(np.int64) << np.arange(logs.shape[-1])
    return np.ravel(bits.sum(axis=-1))


def _constant_sums(logs: Floats) -> list[tuple[int, float]]:
    """For each axis of a table, the ``droppable`` and ``log_sum`` of ``AXIS``."""
    values = np.exp(logs)
    return [_constant_sum(values, axis) for axis in range(values.ndim)]


def _constant_sum(values: Floats, axis: int) -> tuple[int, float]:
    """The least ``DROP_...`` at which a table's sums along an axis count as equal, and the logarithm of their mean."""
    # Two columns settle most axes, without a pass over the table.
    columns = np.moveaxis(values, axis, -1)
    first_sum = columns[(0,) * (values.ndim - 1)].sum()
    last_sum = columns[(-1,) * (values.ndim - 1)].sum()
    ends_agree = abs(first_sum - last_sum) < 2 * _ROUNDED_SUM * first_sum
    if not ends_agree or first_sum < _LEAST_SUM:
        return _NEVER_DROPPED, 0.0

    sums = values.sum(axis=axis)
    log_sum = float(log(sums.mean()))
    spread = float(np.ptp(sums)) / 2 / first_sum
    if spread > _ROUNDED_SUM:
        return _NEVER_DROPPED, log_sum
    if spread > _EXACT_SUM:
        return DROP_ROUNDED, log_sum
    return DROP_EXACT, log_sum
