"""The compiled loops behind ``Layout.gather`` and ``Layout.scatter``.

Three arrays describe the tables. Table t begins at cell ``offsets[t]`` of the flat array, and its axes are
``axes[starts[t]:starts[t + 1]]``, each a pair (variable, stride).
"""

from __future__ import annotations

import numpy as np

from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.jit.kernel import add_at, inlined, interpretable, lanes

_LANES = 1024
"""How many rows are handled together, table by table. Their cell indices take 8 KiB, which fits a CPU's cache."""


def _steps(starts: Ints, axes: Ints, layers: Floats, n_rows: int) -> float:
    return (len(axes) + len(starts) * len(layers)) * (3 + n_rows / 200)


@inlined
def _locate(axes: Ints, first: int, last: int, offset: int, codes: Codes, row: int, cells: Ints) -> None:
    """Fill ``cells`` with the flat index that each row, from ``row`` on, selects in one table."""
    cells[:] = offset
    for axis in range(first, last):
        column = codes[axes[axis, 0], row : row + len(cells)]
        stride = axes[axis, 1]
        for r in lanes(len(cells)):
            cells[r] += stride * np.intp(column[r])


@interpretable(lambda starts, axes, _, values, __, start, stop, *___: _steps(starts, axes, values, stop - start), 1.0)
def gather(
    starts: Ints, axes: Ints, offsets: Ints, values: Floats, codes: Codes, start: int, stop: int, out: Floats
) -> None:
    """out[k, row] += values[k, cell of the row], for every table."""
    buffer = np.empty(_LANES, dtype=np.intp)
    for row in range(start, stop, _LANES):
        cells = buffer[: min(_LANES, stop - row)]
        for t in range(len(starts) - 1):
            _locate(axes, starts[t], starts[t + 1], offsets[t], codes, row, cells)
            for k in range(len(values)):
                source, sums = values[k], out[k, row : row + len(cells)]
                for r in lanes(len(cells)):
                    sums[r] += source[np.uintp(cells[r])]


@interpretable(lambda starts, axes, _, weights, codes, __: _steps(starts, axes, weights, codes.shape[1]), 1.0)
def scatter(starts: Ints, axes: Ints, offsets: Ints, weights: Floats, codes: Codes, out: Floats) -> None:
    """out[k, cell of the row] += weights[k, row], for every table."""
    buffer = np.empty(_LANES, dtype=np.intp)
    for row in range(0, codes.shape[1], _LANES):
        cells = buffer[: min(_LANES, codes.shape[1] - row)]
        for t in range(len(starts) - 1):
            _locate(axes, starts[t], starts[t + 1], offsets[t], codes, row, cells)
            for k in range(0, len(weights) - 1, 2):  # Two at once, since rows in succession often wait on one cell.
                first, second = weights[k, row : row + len(cells)], weights[k + 1, row : row + len(cells)]
                sums, other_sums = out[k], out[k + 1]
                for r in lanes(len(cells)):
                    add_at(sums, np.uintp(cells[r]), first[r])
                    add_at(other_sums, np.uintp(cells[r]), second[r])
            if len(weights) % 2:
                first, sums = weights[-1, row : row + len(cells)], out[-1]
                for r in lanes(len(cells)):
                    add_at(sums, np.uintp(cells[r]), first[r])
