"""Many small tables laid end to end, so that complete rows are scored and counted by look-up alone."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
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

    Flat values are shaped (depth, size). The *depth* is the number of values in each cell: usually one for each class,
    or 1 for tables without the class. Rows come as codes, shaped (variables, rows), and must have no missing value
    in ``variables``.

    Attributes
    ----------
    scopes
        Each table's variables.
    shapes
        For each table, its variables' numbers of states.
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

        # The arrays that the kernels take, as ``lookup_kernels`` describes them.
        variables_and_strides = []
        for scope, shape in zip(self.scopes, self.shapes, strict=True):
            for axis, variable in enumerate(scope):
                variables_and_strides.append((variable, math.prod(shape[axis + 1 :])))
        axes = np.array(variables_and_strides, dtype=np.intp).reshape(-1, 2)
        starts = np.cumsum([0, *map(len, self.scopes)], dtype=np.intp)
        self._arrays = (starts, axes, self.offsets)
        self._positions = np.array(self.variables, dtype=np.intp)

    @cached_property
    def _one_row(self) -> tuple[Ints, Ints, Ints, Ints]:
        """What NumPy needs to look up one row: each axis's variable and stride, and each table's first axis and cell.

        Each table gets one more axis, of stride 0, since ``np.add.reduceat`` cannot sum an empty range.
        """
        starts, axes, offsets = self._arrays
        padded_axes = np.insert(axes, starts[1:], 0, axis=0)
        variables, strides = padded_axes.T.copy()
        padded_starts = starts[:-1] + np.arange(len(self.scopes))
        return variables, strides, padded_starts, offsets[:-1]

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
        """Whether one row has no missing value among ``variables``."""
        return bool(min(row.take(self._positions).tolist(), default=0) >= 0)

    def complete(self, codes: Codes) -> Mask:
        """Which rows have no missing value among ``variables``."""
        if not self.variables:
            return np.ones(codes.shape[1], dtype=bool)
        first = self.variables[0]
        last = self.variables[-1]
        are_consecutive = last - first < len(self.variables)  # Then a slice will do, which copies nothing.
        needed = codes[first : last + 1] if are_consecutive else codes[self.variables]
        return np.asarray(needed.min(axis=0) >= 0)

    def gather(self, flat: Floats, codes: Codes) -> Floats:
        """Score the rows: for each, the sum of the entries of ``flat`` that it selects, one per table.

        The result is shaped (depth, rows).
        """
        if codes.shape[1] == 1 and self.scopes:  # NumPy is then quicker. It adds in the kernel's order, so ties agree.
            variables, strides, starts, offsets = self._one_row
            cells = np.add.reduceat(codes.take(variables) * strides, starts) + offsets
            running_sums: Floats = np.add.accumulate(flat.take(cells, 1), 1)
            return running_sums[:, -1:]

        flat = np.ascontiguousarray(flat)
        codes = np.ascontiguousarray(codes)
        n_rows = codes.shape[1]
        scores = np.zeros((len(flat), n_rows))
        work_per_row = len(self.scopes) * len(flat) // 2
        split_rows(lambda start, stop: gather(*self._arrays, flat, codes, start, stop, scores), n_rows, work_per_row)
        return scores

    def scatter(self, weights: Floats, codes: Codes) -> Floats:
        """Count the rows: for each cell, the total weight of the rows that fall in it.

        ``weights`` is shaped (depth, rows) and the result (depth, size). As a linear map, this is the transpose of
        ``gather``.
        """
        counts = np.zeros((len(weights), self.size))
        scatter(*self._arrays, np.ascontiguousarray(weights), np.ascontiguousarray(codes), counts)
        return counts

    def grouped(self, max_cells: int) -> tuple[Layout, Any]:
        """Merge the tables into fewer, larger ones, so that a row needs fewer look-ups.

        A merged table grows to at most ``max_cells`` cells. The result is the new layout, and the sparse matrix,
        shaped (its size, this size), that turns flat values here into flat values there with the same score for
        every row. It pays where the same rows are gathered and scattered many times.
        """
        from scipy.sparse import csr_array

        size_of: dict[int, int] = {}
        for scope, shape in zip(self.scopes, self.shapes, strict=True):
            size_of.update(zip(scope, shape, strict=True))
        groups, group_of = _group_scopes(self.scopes, size_of, max_cells)
        sizes = [size_of.get(i, 1) for i in range(max(size_of, default=0) + 1)]
        merged = Layout(groups, sizes)

        # Each cell of a merged table is the sum of one cell from each of its members.
        merged_cells = []
        member_cells = []
        for scope, shape, offset in zip(self.scopes, self.shapes, self.offsets[:-1], strict=True):
            group = group_of[scope]
            merged_cells.append(np.arange(merged.offsets[group], merged.offsets[group + 1]))
            member_cells.append(offset + cell_positions(scope, shape, merged.scopes[group], merged.shapes[group]))
        rows = np.concatenate(merged_cells)
        columns = np.concatenate(member_cells)
        return merged, csr_array((np.ones(len(rows)), (rows, columns)), shape=(merged.size, self.size))

    def design(self, codes: Codes) -> Any:
        """The rows' one-hot design matrix: sparse, shaped (rows, size), with a 1 at the row's cell of each table.

        ``design(codes) @ flat[k]`` equals ``gather(flat, codes)[k]``. Solvers that need the matrix itself use this.
        """
        from scipy.sparse import csr_array

        n_rows = codes.shape[1]
        n_tables = len(self.scopes)
        what = f"A design of {n_rows:,} rows and {n_tables:,} terms"
        require_memory(_DESIGN_BYTES * n_rows * n_tables, what, "Use fewer rows")

        cells = np.empty((n_rows, n_tables), dtype=np.intp)
        for t, (scope, shape) in enumerate(zip(self.scopes, self.shapes, strict=True)):
            cell_in_table = np.ravel_multi_index(tuple(codes[list(scope)]), shape) if scope else 0
            cells[:, t] = self.offsets[t] + cell_in_table
        row_starts = np.arange(n_rows + 1) * n_tables
        return csr_array((np.ones(cells.size), cells.ravel(), row_starts), (n_rows, self.size))


def _group_scopes(
    scopes: Iterable[Scope], size_of: Mapping[int, int], max_cells: int
) -> tuple[list[Scope], dict[Scope, int]]:
    """Pack scopes greedily into groups of at most ``max_cells`` cells, the longest scope first.

    The result is each group's variables, sorted, and the number of each scope's group.
    """
    groups: list[set[int]] = [set()]
    groups_holding: dict[int, list[int]] = {i: [] for i in size_of}
    group_of = {}
    for scope in sorted(scopes, key=len, reverse=True):
        # Try the last two groups that each variable joined, and the newest: take the one that grows least.
        candidates = [group for i in scope for group in groups_holding[i][-2:]]
        candidates.append(len(groups) - 1)
        chosen = min(candidates, key=lambda group: len(set(scope) - groups[group]))

        would_grow = not groups[chosen].issuperset(scope)
        if would_grow and math.prod(size_of[i] for i in groups[chosen].union(scope)) > max_cells:
            chosen = len(groups)
            groups.append(set())

        for i in set(scope) - groups[chosen]:
            groups_holding[i].append(chosen)
        groups[chosen].update(scope)
        group_of[scope] = chosen
    return [tuple(sorted(group)) for group in groups], group_of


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
    cell_numbers = np.arange(start, math.prod(shape) if stop is None else stop)
    codes = np.empty((len(shape), len(cell_numbers)), dtype=np.int16)
    for axis in reversed(range(len(shape))):
        cell_numbers, codes[axis] = np.divmod(cell_numbers, shape[axis])
    return codes
