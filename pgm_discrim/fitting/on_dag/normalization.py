"""Making columns sum to 1 without changing f, by moving each one's sum to an earlier CPD; and its derivatives."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgm_discrim.core.lookup import cell_positions
from pgm_discrim.fitting.on_dag.invariant_moves import KeptFunction
from pgm_discrim.fitting.on_dag.kernels import ColumnRanges, Places, normalize, pull_back, push_forward
from pgm_discrim.support.arrays import Floats, Ints


class _TableColumns(NamedTuple):
    """The columns of one CPD that have any cell in the vector.

    Attributes
    ----------
    first, stop
        Where each column starts and stops.
    n_receivers
        How many cells of the CPD's home get each column's sum.
    receivers
        Those cells, column by column.
    """

    first: Ints
    stop: Ints
    n_receivers: Ints
    receivers: Ints


def columns_of(starts: Ints, n_cells: int) -> ColumnRanges:
    """Adjacent columns that start at these cells, and give their sums to no other cell."""
    edges = np.append(starts, n_cells).astype(np.uint32)
    return ColumnRanges(first=edges[:-1], stop=edges[1:], links=np.zeros_like(edges), receivers=edges[:0])


class Normalizer:
    """Divides each tied CPD by its sums and multiplies its home by them, from the last CPD to the first.

    Afterwards only the ``unsolved`` CPDs can have columns that do not sum to 1. Its vectors hold only the
    ``cells`` given, which are positions in the whole network's.
    """

    def __init__(self, kept: KeptFunction, cells: Ints) -> None:
        places = np.full(kept.cpds.layout.size, -1)
        places[cells] = np.arange(len(cells))
        last_to_first = sorted(set(kept.tied).difference(kept.unsolved), reverse=True)
        tables = [_table_columns(kept, t, places) for t in last_to_first]
        n_receivers = _joined([table.n_receivers for table in tables])
        self._columns = ColumnRanges(
            first=_joined([table.first for table in tables]),
            stop=_joined([table.stop for table in tables]),
            links=np.append(0, n_receivers.cumsum(dtype=np.intp)).astype(np.uint32),
            receivers=_joined([table.receivers for table in tables]),
        )

    def __call__(self, logs: Floats) -> Floats:
        """The normalised logarithms. ``logs`` is overwritten."""
        normalize(self._columns, logs)
        return logs

    def push_forward(self, change: Floats, probabilities: Floats) -> Floats:
        """To first order, what normalising makes of a change in the logarithms. ``change`` is overwritten."""
        push_forward(self._columns, change, probabilities)
        return change

    def pull_back(self, gradient: Floats, probabilities: Floats) -> Floats:
        """From a gradient in the normalised logarithms to that in the raw ones. ``gradient`` is overwritten."""
        pull_back(self._columns, gradient, probabilities)
        return gradient


def _joined(arrays: list[Ints]) -> Places:
    """Any number of arrays as one, in the type that the kernels take."""
    return np.concatenate([np.zeros(0, dtype=np.intp), *arrays]).astype(np.uint32)


def _table_columns(kept: KeptFunction, t: int, places: Ints) -> _TableColumns:
    """One CPD's columns. ``places`` has where each of the network's cells stands in the vector, or -1 if left out."""
    layout = kept.cpds.layout
    n_states = layout.shapes[t][-1]
    places_by_column = places[layout.offsets[t] : layout.offsets[t + 1]].reshape(-1, n_states)
    lengths = (places_by_column >= 0).sum(axis=1)
    stop = places_by_column.max(axis=1) + 1
    first = stop - lengths
    has_cells = lengths > 0

    home = kept.homes.get(t)
    if home is None:
        givers = np.zeros(0, dtype=np.intp)
        receivers = np.zeros(0, dtype=np.intp)
    else:
        # Each cell of the home gets the sum of the one column whose parents are in that cell's states.
        givers = cell_positions(layout.scopes[t][:-1], layout.shapes[t][:-1], layout.scopes[home], layout.shapes[home])
        receivers = places[layout.offsets[home] : layout.offsets[home + 1]]
        is_linked = (receivers >= 0) & has_cells[givers]
        givers = givers[is_linked]
        receivers = receivers[is_linked][np.argsort(givers, kind="stable")]
    n_receivers = np.bincount(givers, minlength=len(lengths))
    return _TableColumns(first[has_cells], stop[has_cells], n_receivers[has_cells], receivers)
