"""Many small tables laid end to end, so that complete rows are scored and counted by look-up alone."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pgm_discrim.core.lookup_kernels import gather, scatter
from pgm_discrim.core.table import Table, arranged
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, Scope, first_of_each
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.threads import split_rows

_DESIGN_BYTES = 48
"""What the memory check allows for each entry of a design: 16 bytes for value and index, and two working copies."""


class Layout:
    """The cells of several tables, numbered end to end so that all their values fit in one flat array.

    Flat values are shaped (depth, size), where depth is usually the number of classes. Rows come as codes, shaped
    (variables, rows), and must have no missing value in ``variables``.

    Attributes
    ----------
    scopes, shapes
        Each table's variables, and their numbers of states.
    variables
        The variables that any table holds, sorted.
    offsets
        Where each table starts in the flat array, followed by ``size``.
    size
        The number of cells in all tables.
    """

    def __init__(self, scopes: Iterable[Scope], sizes: Sequence[int]) -> None:
        self.scopes = list(scopes)
        self.shapes = [tuple(sizes[i] for i in scope) for scope in self.scopes]
        self.variables = sorted({i for scope in self.scopes for i in scope})
        self.offsets = np.cumsum([0, *map(math.prod, self.shapes)], dtype=np.intp)
        self.size = int(self.offsets[-1])
        strides = [
            (i, math.prod(shape[axis + 1 :]))
            for scope, shape in zip(self.scopes, self.shapes, strict=True)
            for axis, i in enumerate(scope)
        ]
        starts = np.cumsum([0, *map(len, self.scopes)], dtype=np.intp)
        self._arrays = (starts, np.array(strides, dtype=np.intp).reshape(-1, 2), self.offsets)
        self._positions = np.array(self.variables, dtype=np.intp)

    @cached_property
    def _one_row(self) -> tuple[Ints, Ints, Ints, Ints]:
        """Each axis's variable and stride, and each table's first axis and cell. Each table gets one of stride 0."""
        starts, axes, offsets = self._arrays
        variables, strides = np.insert(axes, starts[1:], 0, axis=0).T.copy()
        return variables, strides, starts[:-1] + np.arange(len(self.scopes)), offsets[:-1]

    def slices(self) -> list[slice]:
        """Each table's range of cells in the flat array."""
        return [slice(start, stop) for start, stop in pairwise(self.offsets.tolist())]

    def per_cell(self, values: Any) -> Floats:
        """One value per scope, repeated for each of its cells."""
        return np.repeat(np.asarray(values, dtype=np.float64), np.diff(self.offsets))

    def pack(self, tables: Iterable[Table], depth: int) -> Floats:
        """The values of one table per scope as a flat array, shaped (depth, size)."""
        flat = np.empty((depth, self.size))
        for place, table in zip(self.slices(), tables, strict=True):
            flat[:, place] = table.values.reshape(-1, table.values.shape[-1]).T
        return flat

    def unpack(self, flat: Floats) -> list[Table]:
        """A flat array as one new table per scope: the inverse of ``pack``."""
        return [
            Table(scope, flat[:, place].T.reshape(*shape, len(flat)).copy())
            for scope, shape, place in zip(self.scopes, self.shapes, self.slices(), strict=True)
        ]

    def is_complete(self, row: Codes) -> bool:
        """``complete``, for one row."""
        return bool(min(row.take(self._positions).tolist(), default=0) >= 0)

    def complete(self, codes: Codes) -> Mask:
        """Which rows have no missing value among ``variables``."""
        if not self.variables:
            return np.ones(codes.shape[1], dtype=bool)
        first, last = self.variables[0], self.variables[-1]
        needed = codes[first : last + 1] if last - first < len(self.variables) else codes[self.variables]
        return np.asarray(needed.min(axis=0) >= 0)

    def gather(self, flat: Floats, codes: Codes) -> Floats:
        """Score the rows: for each, the sum of the entries of ``flat`` that it selects, one per table.

        The result is shaped (depth, rows).
        """
        if codes.shape[1] == 1 and self.scopes:  # NumPy is then quicker. It adds in the kernel's order, so ties agree.
            variables, strides, starts, offsets = self._one_row
            cells = np.add.reduceat(codes.take(variables) * strides, starts) + offsets
            sums: Floats = np.add.accumulate(flat.take(cells, 1), 1)
            return sums[:, -1:]
        flat, codes = np.ascontiguousarray(flat), np.ascontiguousarray(codes)
        out = np.zeros((len(flat), codes.shape[1]))
        split_rows(
            lambda start, stop: gather(*self._arrays, flat, codes, start, stop, out),
            codes.shape[1],
            len(self.scopes) * len(flat) // 2,
        )
        return out

    def scatter(self, weights: Floats, codes: Codes) -> Floats:
        """Count the rows: for each cell, the total weight of the rows that fall in it.

        ``weights`` is shaped (depth, rows) and the result (depth, size). As a linear map, this is the transpose of
        ``gather``.
        """
        out = np.zeros((len(weights), self.size))
        scatter(*self._arrays, np.ascontiguousarray(weights), np.ascontiguousarray(codes), out)
        return out

    def grouped(self, most_cells: int) -> tuple[Layout, Any]:
        """Merge the tables into fewer, larger ones, so that a row needs fewer look-ups.

        A merged table grows to at most ``most_cells`` cells. The result is the new layout, and the sparse matrix,
        shaped (its size, this size), that turns flat values here into flat values there with the same score for
        every row. It pays where the same rows are gathered and scattered many times.
        """
        from scipy.sparse import csr_array

        sizes = {
            i: n
            for scope, shape in zip(self.scopes, self.shapes, strict=True)
            for i, n in zip(scope, shape, strict=True)
        }
        groups: list[set[int]] = [set()]
        near: dict[int, list[int]] = {i: [] for i in sizes}
        homes = {}
        for scope in sorted(self.scopes, key=len, reverse=True):
            # Try the last two groups that each variable joined, and the newest: take the one that grows least.
            options = [*(g for i in scope for g in near[i][-2:]), len(groups) - 1]
            g = min(options, key=lambda g: len(set(scope) - groups[g]))
            if not groups[g].issuperset(scope) and math.prod(sizes[i] for i in groups[g].union(scope)) > most_cells:
                g = len(groups)
                groups.append(set())
            for i in set(scope) - groups[g]:
                near[i].append(g)
            groups[g].update(scope)
            homes[scope] = g
        wide = Layout(
            (tuple(sorted(group)) for group in groups), [sizes.get(i, 1) for i in range(max(sizes, default=0) + 1)]
        )
        rows = [np.arange(wide.offsets[homes[scope]], wide.offsets[homes[scope] + 1]) for scope in self.scopes]
        columns = [
            offset + cell_positions(scope, shape, wide.scopes[homes[scope]], wide.shapes[homes[scope]])
            for scope, shape, offset in zip(self.scopes, self.shapes, self.offsets, strict=False)
        ]
        index = (np.concatenate(rows), np.concatenate(columns))
        return wide, csr_array((np.ones(len(index[0])), index), shape=(wide.size, self.size))

    def design(self, codes: Codes) -> Any:
        """The rows' one-hot design matrix: sparse, shaped (rows, size), with a 1 at the row's cell of each table.

        ``design(codes) @ flat[k]`` equals ``gather(flat, codes)[k]``. Solvers that need the matrix itself use this.
        """
        from scipy.sparse import csr_array

        n_rows, n_tables = codes.shape[1], len(self.scopes)
        require_memory(
            _DESIGN_BYTES * n_rows * n_tables, f"A design of {n_rows:,} rows and {n_tables:,} terms", "Use fewer rows"
        )
        cells = np.empty((n_rows, n_tables), dtype=np.intp)
        for t, (scope, shape) in enumerate(zip(self.scopes, self.shapes, strict=True)):
            cells[:, t] = self.offsets[t] + (np.ravel_multi_index(tuple(codes[list(scope)]), shape) if scope else 0)
        return csr_array((np.ones(cells.size), cells.ravel(), np.arange(n_rows + 1) * n_tables), (n_rows, self.size))


def cell_positions(scope: Scope, shape: Sequence[int], larger: Scope, larger_shape: Sequence[int]) -> Ints:
    """For each cell of a table over ``larger``, the flat index of the matching cell in a table over ``scope``.

    ``scope`` must be a subset of ``larger``.
    """
    positions = np.empty(larger_shape, dtype=np.intp)
    positions[...] = arranged(np.arange(math.prod(shape)).reshape(shape), scope, larger)
    return positions.ravel()


def select(codes: Codes, rows: Mask) -> Codes:
    """The chosen rows, without a copy when that is all of them."""
    return codes if rows.all() else codes.compress(rows, axis=1)


def distinct(codes: Codes) -> tuple[Codes, Ints]:
    """The distinct rows, and for each given row its index among them: ``unique[:, copies]`` restores ``codes``."""
    firsts, copies = first_of_each(codes)
    return codes.take(firsts, axis=1), copies


def grid(shape: Sequence[int], start: int = 0, stop: int | None = None) -> Codes:
    """The cells numbered ``start`` up to ``stop`` of a table of this shape, in C order, as codes: (axes, cells)."""
    flat = np.arange(start, math.prod(shape) if stop is None else stop)
    codes = np.empty((len(shape), len(flat)), dtype=np.int16)
    for axis in reversed(range(len(shape))):
        flat, codes[axis] = np.divmod(flat, shape[axis])
    return codes
