"""The Möbius split of Theorem 1, done table by table.

It writes f as a sum of terms g_A, one per set A of variables, each zero wherever one of its variables is at its
centre (reference) state.

Differencing a table along each axis leaves one *coefficient* per cell. The cell's variables that are off the centre
form a set A, and the coefficient is a value of g_A. Tables that overlap hold parts of the same g_A, and may cancel,
so each coefficient is moved to the first table that can hold it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, compress
from typing import Any

import numpy as np

from pgm_discrim.core.graphs import maximal
from pgm_discrim.core.table import Table
from pgm_discrim.support.arrays import Floats, Mask, Scope


def _along_axes(table: Table, center: Sequence[int], sign: float) -> Floats:
    """Along each axis in turn, add ``sign`` times the centre's slice to the other slices.

    A sign of −1 turns values into coefficients, and +1 turns them back.
    """
    values = table.values.copy()
    for axis, i in enumerate(table.scope):
        view = np.moveaxis(values, axis, 0)
        center_slice = view[center[i]].copy()
        view += sign * center_slice
        view[center[i]] = center_slice
    return values


def coefficients(tables: Iterable[Table], center: Sequence[int], *, repeated: bool = False) -> list[Table]:
    """The Möbius coefficients of the tables' sum: a table for the constant, then one for each table given.

    Scopes come back sorted. Each coefficient stands in the first table that can hold it, and is zero in the others.

    With ``repeated``, the tables are not summands but slices of one function, each with the other variables at the
    centre, and the first has the empty scope. A coefficient that several of them share is then counted once.
    """
    return gathered(tables, lambda table: _along_axes(table, center, -1.0), center, repeated)


def placed(
    tables: Iterable[Table], scopes: Sequence[Scope], sizes: Sequence[int], depth: int, center: Sequence[int]
) -> tuple[list[Table], list[Table]]:
    """Rewrite the sum of some tables on other scopes, with ``depth`` values in each cell. The result is two lists.

    The first list has a constant and a table of values for each scope. The second has the tables of the coefficients
    that fit no scope.
    """
    # Tables of zeros come first, so that they become the holders of every coefficient that they can hold.
    zeros = [Table(scope, np.zeros((*(sizes[i] for i in scope), depth))) for scope in scopes]
    coefficient_tables = coefficients([*zeros, *tables], center)
    n_placed = 1 + len(scopes)
    on_scopes = [summed(table, center) for table in coefficient_tables[:n_placed]]
    return on_scopes, coefficient_tables[n_placed:]


def gathered(
    tables: Iterable[Table], transform: Callable[[Table], Floats], center: Sequence[int], repeated: bool = False
) -> list[Table]:
    """The coefficients of the tables' sum in any product basis: a table for the constant, then one for each table.

    ``transform`` gives one table's coefficients. Along the axis of variable i, index ``center[i]`` must belong to the
    basis function that is constant. A coefficient that several tables share is moved to the first of them. With
    ``repeated``, they hold copies of it, and the later copies are dropped.
    """
    summands = list(tables)
    depth = max((table.values.shape[-1] for table in summands), default=1)
    holders = [Table((), np.zeros(depth))]
    first_holder: dict[int, int] = {}
    pair_holders: dict[tuple[int, int], list[int]] = {}

    for table in summands:
        scope = tuple(sorted(table.scope))
        values = table.over(scope)
        values = np.broadcast_to(values, (*values.shape[:-1], depth))
        new_table = Table(scope, transform(Table(scope, values)))

        # A shared coefficient is the constant, or belongs to one variable, or to a set that has some pair.
        pairs = list(combinations(scope, 2))
        earlier = {0}
        earlier.update(first_holder[i] for i in scope if i in first_holder)
        earlier.update(t for pair in pairs for t in pair_holders.get(pair, ()))
        are_copies = repeated and len(holders) > 1
        _hand_over(new_table, [holders[t] for t in sorted(earlier)], center, are_copies)

        for i in scope:
            first_holder.setdefault(i, len(holders))
        for pair in pairs:
            pair_holders.setdefault(pair, []).append(len(holders))
        holders.append(new_table)
    return holders


def _hand_over(table: Table, earlier_tables: Iterable[Table], center: Sequence[int], are_copies: bool) -> None:
    """Move each of a table's coefficients to the first earlier table that can hold it, in place.

    If they ``are_copies`` of what the earlier tables hold already, they are only set to zero.
    """
    variables = frozenset(table.scope)
    cleared = set()
    for holder in earlier_tables:
        shared = variables.intersection(holder.scope)
        if shared in cleared:
            continue
        cleared.add(shared)
        face = _face(table.scope, shared, center)
        if not are_copies:
            holder.values[_face(holder.scope, shared, center)] += table.values[face]
        table.values[face] = 0.0


def _face(scope: Scope, free: frozenset[int], center: Sequence[int]) -> tuple[Any, ...]:
    """The index that keeps the axes of the ``free`` variables, and holds the rest of the scope at the centre."""
    return tuple(slice(None) if i in free else center[i] for i in scope)


def summed(table: Table, center: Sequence[int]) -> Table:
    """Turn a table of Möbius coefficients back into a table of values."""
    return table.holding(_along_axes(table, center, 1.0))


def by_subset(table: Table, cells: Any, center: Sequence[int], combine: np.ufunc) -> Any:
    """Reduce ``cells``, an array with an entry per coefficient of the table, to one entry per subset A of its scope.

    ``combine``, such as ``np.add``, joins the entries that belong to g_A. Each variable's axis ends with length 2,
    where index 1 means that the variable is in A.
    """
    for axis, i in enumerate(table.scope):
        off_center = combine.reduce(np.delete(cells, center[i], axis), axis=axis)
        cells = np.stack([cells.take(center[i], axis), off_center], axis)
    return np.asarray(cells)


def _supports(table: Table, center: Sequence[int], tol: float) -> Mask:
    """Whether g_A exceeds ``tol`` in size anywhere, for each subset A of the scope of a table of coefficients.

    The result has an axis of length 2 for each variable, where index 1 means that the variable is in A.
    """
    is_large = (np.abs(table.values) > tol).any(axis=-1)
    return np.asarray(by_subset(table, is_large, center, np.logical_or))


def largest_supports(tables: Iterable[Table], n_variables: int, tol: float) -> list[Scope]:
    """The largest sets A whose g_A is not zero. They do not depend on the centre."""
    center = [0] * n_variables
    supports = []
    for table in coefficients(tables, center):
        # Mark every subset of a non-zero term's set.
        is_marked = _supports(table, center, tol)
        for axis in range(is_marked.ndim):
            view = np.moveaxis(is_marked, axis, 0)
            view[0] |= view[1]

        # Keep the marked sets that no variable can extend.
        is_largest = is_marked.copy()
        for axis in range(is_marked.ndim):
            can_be_extended = np.moveaxis(is_marked, axis, 0)[1]
            np.moveaxis(is_largest, axis, 0)[0] &= ~can_be_extended
        supports += [tuple(compress(table.scope, subset)) for subset in np.argwhere(is_largest)]
    return maximal(supports)


def pieces(tables: Iterable[Table], center: Sequence[int], tol: float) -> Iterator[Table]:
    """From tables of coefficients, each g_A that exceeds ``tol`` in size somewhere, as its own table over A."""
    for table in tables:
        for subset in np.argwhere(_supports(table, center, tol)):
            left_out = {i: center[i] for i, is_in_subset in zip(table.scope, subset, strict=True) if not is_in_subset}
            piece = table.at(left_out)
            values = piece.values.copy()
            for axis, i in enumerate(piece.scope):
                np.moveaxis(values, axis, 0)[center[i]] = 0.0
            yield piece.holding(values)


def interacting_pairs(tables: Iterable[Table], n_variables: int, tol: float) -> list[Scope]:
    """The pairs (i, j), with i < j, whose second difference is not zero."""
    center = [0] * n_variables
    pairs: set[Scope] = set()
    joint_tables = [table for table in tables if len(table.scope) > 1]
    for table in coefficients(joint_tables, center):
        is_nonzero = _supports(table, center, tol)
        for a, b in combinations(range(len(table.scope)), 2):
            sets_with_both: list[Any] = [slice(None)] * is_nonzero.ndim
            sets_with_both[a] = 1
            sets_with_both[b] = 1
            if is_nonzero[tuple(sets_with_both)].any():
                pairs.add((table.scope[a], table.scope[b]))
    return sorted(pairs)


def differenced(tables: Iterable[Table], fixed: dict[int, int]) -> list[Table]:
    """Tables that sum to Δ_A of the given tables' sum (Definition 3). ``fixed`` maps A's variables to their centres.

    A table with no variable of A has a difference of zero, and is left out.
    """
    return [
        table.holding(table.values - table.at(fixed).over(table.scope))
        for table in tables
        if not fixed.keys().isdisjoint(table.scope)
    ]
