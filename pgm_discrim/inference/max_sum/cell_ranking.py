"""A guess at how much each observed cell helps a decision, by which a reason's cells are tried for dropping."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.support.arrays import Codes, Floats, Ints

_MAX_MARGIN = 10.0  # Nats at which a margin is capped, so that ruling a class out is not an infinite help.


class CellRanking:
    """A state helps by how much observing it lowers the rivals' best and mean margins, table by table.

    A *slice* is the cells of one table in which one of its variables has one state. All slices lie end to end, so
    that a decision costs a few array operations however many tables there are.
    """

    def __init__(self, function: CodedFunction) -> None:
        sizes = function.domain.sizes
        n_classes = function.domain.n_classes
        tables = [table for table in function.tables if table.scope]
        self._variables = np.array(function.layout.variables, dtype=np.intp)
        self._first_state = np.cumsum([0, *sizes])
        flat_tables = [table.values.reshape(-1, n_classes) for table in tables]
        self._potentials = np.vstack(flat_tables) if tables else np.zeros((0, n_classes))

        slices: list[Ints] = []
        slice_states: list[int] = []
        axis_sizes = []
        first_cell = 0
        for table, flat_table in zip(tables, flat_tables, strict=True):
            cells = np.arange(first_cell, first_cell + len(flat_table)).reshape(table.values.shape[:-1])
            first_cell += len(flat_table)
            for axis, i in enumerate(table.scope):
                slices.extend(np.moveaxis(cells, axis, 0).reshape(sizes[i], -1))
                slice_states.extend(range(self._first_state[i], self._first_state[i + 1]))
                axis_sizes.append(sizes[i])

        self._slice_cells = np.concatenate(slices) if slices else np.zeros(0, dtype=np.intp)
        self._slice_lengths = np.array([len(cells) for cells in slices])
        self._slice_states = np.array(slice_states)
        self._axis_sizes = np.array(axis_sizes)

    def least_helpful_first(self, margins_of: Callable[[Floats], Floats], codes: Codes) -> Ints:
        """f's variables in order for each row, shaped (rows, variables).

        ``margins_of`` turns potentials into the rivals' margins.
        """
        if not len(self._slice_cells):
            return np.zeros((codes.shape[1], 0), dtype=np.intp)
        help_by_state = self._help_by_state(margins_of(self._potentials))
        row_states = self._first_state[self._variables] + np.maximum(codes[self._variables], 0).T
        order = np.argsort(help_by_state[row_states], axis=1, kind="stable")
        return np.ascontiguousarray(self._variables[order])

    def _help_by_state(self, margins: Floats) -> Floats:
        """How much each state of each variable lowers these margins, which are shaped (cells, rivals)."""
        lengths = self._slice_lengths
        slice_starts = np.cumsum(lengths) - lengths
        axis_starts = np.cumsum(self._axis_sizes) - self._axis_sizes

        help_by_slice = np.zeros(len(lengths))
        for rival_margins in np.clip(margins, -_MAX_MARGIN, _MAX_MARGIN).T:
            sliced = rival_margins[self._slice_cells]
            best = np.maximum.reduceat(sliced, slice_starts)
            mean = np.add.reduceat(sliced, slice_starts) / lengths
            for summary in (best, mean):
                highest_on_axis = np.maximum.reduceat(summary, axis_starts).repeat(self._axis_sizes)
                help_by_slice += highest_on_axis - summary
        return np.asarray(np.bincount(self._slice_states, help_by_slice, self._first_state[-1]))
