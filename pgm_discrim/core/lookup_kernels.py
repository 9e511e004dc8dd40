"""The compiled loops behind ``Layout.gather`` and ``Layout.scatter``.

Three arrays describe the tables. Table t begins at cell ``offsets[t]`` of the flat array, and its axes are
``axes[starts[t]:starts[t + 1]]``, each a pair (variable, stride). The *depth* is the number of values in each cell,
usually one for each class. A *layer* is one of those values in every cell.
"""

from __future__ import annotations

import numpy as np

from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.jit.kernel import add_at, inlined, interpretable, lanes

_LANES = 1024
"""How many rows are handled together, table by table. Their cell indices take 8 KiB, which fits a CPU's cache."""

# Rough costs, which only decide when the kernels are compiled.
_STEPS_PER_LOOP = 3  # Interpreted steps to start one loop over the lanes.
_ROWS_PER_STEP = 200  # The rows that one loop over the lanes gets through in the time of one more step.
_COMPILE_SECONDS = 1.0


def _steps(starts: Ints, axes: Ints, depth: int, n_rows: int) -> float:
    """About how many steps either kernel takes when interpreted. Each axis and each table's layer is one loop."""
    n_lane_loops = len(axes) + len(starts) * depth
    return n_lane_loops * (_STEPS_PER_LOOP + n_rows / _ROWS_PER_STEP)


def _gather_steps(
    starts: Ints, axes: Ints, _: Ints, values: Floats, __: Codes, start: int, stop: int, ___: Floats
) -> float:
    return _steps(starts, axes, len(values), stop - start)


def _scatter_steps(starts: Ints, axes: Ints, _: Ints, weights: Floats, codes: Codes, __: Floats) -> float:
    return _steps(starts, axes, len(weights), codes.shape[1])


@inlined
def _locate(axes: Ints, first: int, last: int, offset: int, codes: Codes, row: int, cells: Ints) -> None:
    """Fill ``cells`` with the flat index that each row, from ``row`` on, selects in one table.

    The table begins at cell ``offset``, and its axes are ``axes[first:last]``.
    """
    cells[:] = offset
    for axis in range(first, last):
        column = codes[axes[axis, 0], row : row + len(cells)]
        stride = axes[axis, 1]
        for r in lanes(len(cells)):
            cells[r] += stride * np.intp(column[r])


@interpretable(_gather_steps, _COMPILE_SECONDS)
def gather(
    starts: Ints, axes: Ints, offsets: Ints, values: Floats, codes: Codes, start: int, stop: int, out: Floats
) -> None:
    """For each row from ``start`` up to ``stop`` and each table, do ``out[k, row] += values[k, the row's cell]``.

    ``values`` is shaped (depth, cells), ``codes`` (variables, rows) and ``out`` (depth, rows).
    """
    buffer = np.empty(_LANES, dtype=np.intp)
    for row in range(start, stop, _LANES):
        cells = buffer[: min(_LANES, stop - row)]
        for t in range(len(starts) - 1):
            _locate(axes, starts[t], starts[t + 1], offsets[t], codes, row, cells)
            for k in range(len(values)):
                layer = values[k]
                sums = out[k, row : row + len(cells)]
                for r in lanes(len(cells)):
                    sums[r] += layer[np.uintp(cells[r])]  # An unsigned index spares numba the test of its sign.


@interpretable(_scatter_steps, _COMPILE_SECONDS)
def scatter(starts: Ints, axes: Ints, offsets: Ints, weights: Floats, codes: Codes, out: Floats) -> None:
    """For each row and each table, do ``out[k, the row's cell] += weights[k, row]``.

    ``weights`` is shaped (depth, rows), ``codes`` (variables, rows) and ``out`` (depth, cells).
    """
    buffer = np.empty(_LANES, dtype=np.intp)
    for row in range(0, codes.shape[1], _LANES):
        cells = buffer[: min(_LANES, codes.shape[1] - row)]
        for t in range(len(starts) - 1):
            _locate(axes, starts[t], starts[t + 1], offsets[t], codes, row, cells)
            # Two layers at once, since rows in succession often wait on one cell.
            for k in range(0, len(weights) - 1, 2):
                layer_weights = weights[k, row : row + len(cells)]
                next_weights = weights[k + 1, row : row + len(cells)]
                sums = out[k]
                next_sums = out[k + 1]
                for r in lanes(len(cells)):
                    add_at(sums, np.uintp(cells[r]), layer_weights[r])
                    add_at(next_sums, np.uintp(cells[r]), next_weights[r])
            if len(weights) % 2:
                layer_weights = weights[-1, row : row + len(cells)]
                sums = out[-1]
                for r in lanes(len(cells)):
                    add_at(sums, np.uintp(cells[r]), layer_weights[r])
