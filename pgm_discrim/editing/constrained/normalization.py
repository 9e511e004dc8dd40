"""Making columns sum to 1 without changing f, by moving each one's sum to an earlier CPD; and its derivatives."""

from __future__ import annotations

import numpy as np

from pgm_discrim.core.lookup import cell_positions
from pgm_discrim.editing.constrained.invariant_moves import KeptFunction
from pgm_discrim.editing.constrained.kernels import ColumnRanges, normalize, pull_back, push_forward
from pgm_discrim.support.arrays import Floats, Ints


def columns_of(starts: Ints, n_cells: int) -> ColumnRanges:
    """Columns that follow one another from these cells on, and give their sums to none."""
    edges = np.append(starts, n_cells).astype(np.uint32)
    return ColumnRanges(edges[:-1], edges[1:], np.zeros_like(edges), edges[:0])


class Normalizer:
    """Divides each tied CPD by its sums and multiplies its home by them, from the last CPD to the first.

    Afterwards only the ``unsolved`` CPDs can have columns that do not sum to 1. Its vectors hold only the
    ``cells`` given, which are positions in the whole network's.
    """

    def __init__(self, kept: KeptFunction, cells: Ints) -> None:
        place = np.full(kept.cpds.layout.size, -1)
        place[cells] = np.arange(len(cells))
        tables = sorted(set(kept.tied).difference(kept.unsolved), reverse=True)
        parts = [np.zeros(0, dtype=np.intp)] * 4, *(_columns(kept, t, place) for t in tables)
        first, stop, n_links, receivers = (np.concatenate(own) for own in zip(*parts, strict=True))
        links = np.append(0, n_links.cumsum())
        self._columns = ColumnRanges(*(own.astype(np.uint32) for own in (first, stop, links, receivers)))

    def __call__(self, logs: Floats) -> Floats:
        """The normalised logarithms. ``logs`` is consumed."""
        normalize(self._columns, logs)
        return logs

    def change(self, change: Floats, probabilities: Floats) -> Floats:
        """To first order, what normalising makes of a change in the logarithms. ``change`` is consumed."""
        push_forward(self._columns, change, probabilities)
        return change

    def slope(self, slope: Floats, probabilities: Floats) -> Floats:
        """The transpose of ``change``: from a gradient after normalising to that before it. ``slope`` is consumed."""
        pull_back(self._columns, slope, probabilities)
        return slope


def _columns(kept: KeptFunction, t: int, place: Ints) -> list[Ints]:
    """One CPD's columns: where each starts and stops, how many cells of its home get its sum, and those cells.

    ``place`` says where each of the network's cells stands in the vectors, with -1 for those left out.
    """
    layout, receivers, givers = kept.cpds.layout, np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp)
    own = place[layout.offsets[t] : layout.offsets[t + 1]].reshape(-1, layout.shapes[t][-1])
    stop, sizes = own.max(axis=1) + 1, (own >= 0).sum(axis=1)
    if (home := kept.homes.get(t)) is not None:
        givers = cell_positions(layout.scopes[t][:-1], layout.shapes[t][:-1], layout.scopes[home], layout.shapes[home])
        receivers = place[layout.offsets[home] : layout.offsets[home + 1]]
        used = (receivers >= 0) & (sizes[givers] > 0)
        receivers, givers = receivers[used][np.argsort(givers[used], kind="stable")], givers[used]
    return [*(part[sizes > 0] for part in (stop - sizes, stop, np.bincount(givers, minlength=len(own)))), receivers]
