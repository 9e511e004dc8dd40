"""Small tables of log-potentials, the working type of the whole package."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgm_discrim.core.pruning import holders_of
from pgm_discrim.errors import InputError, InputTypeError, NonPositiveError
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.support.arguments import as_floats
from pgm_discrim.support.arrays import Floats, Scope, add_into
from pgm_discrim.support.wording import smoothing_advice


@dataclass(frozen=True, eq=False)
class Table:
    """Log-potentials with an axis per variable of ``scope``, then a class axis.

    The length of the class axis is the table's *depth*. It is the number of classes, or 1 in a table without the class.
    Entries are finite or -inf. ``origin`` names the user's table in messages.
    """

    scope: Scope
    values: Floats
    origin: str = ""

    @property
    def has_class(self) -> bool:
        """Whether the values have an entry per class."""
        return bool(self.values.shape[-1] > 1)

    @property
    def has_zeros(self) -> bool:
        """Whether some cell is impossible."""
        return bool(self.values.min() == -np.inf)

    def holding(self, values: Floats) -> Table:
        """A table with the same scope and origin, and these values."""
        return Table(self.scope, values, self.origin)

    def over(self, scope: Sequence[int]) -> Floats:
        """The values arranged to broadcast against a table over ``scope``, which contains this one's."""
        return self.values if scope == self.scope else np.asarray(arranged(self.values, self.scope, scope))

    def at(self, fixed: Mapping[int, int]) -> Table:
        """The table over the remaining variables, once those in ``fixed``, ``{variable: code}``, are held there."""
        index = tuple(fixed.get(i, slice(None)) for i in self.scope)
        return Table(tuple(i for i in self.scope if i not in fixed), self.values[index], self.origin)

    def without_idle_variables(self) -> Table:
        """The same function, over just those variables whose state makes a difference to it."""
        idle = [i for axis, i in enumerate(self.scope) if _is_constant_along(self.values, axis)]
        return self.at(dict.fromkeys(idle, 0)) if idle else self


def _is_constant_along(values: Floats, axis: int) -> bool:
    slices = values.swapaxes(0, axis)
    if slices[0].flat[0] != slices[-1].flat[0]:  # Two cells settle most axes, without a pass over the table.
        return False
    return all(np.array_equal(one_slice, slices[0]) for one_slice in slices[1:])


def has_zeros_without_class(tables: Iterable[Table]) -> bool:
    """Whether a table without the class has a zero, which may or may not bear on the class in a given row."""
    return any(table.has_zeros for table in tables if not table.has_class)


def arranged(values: Any, axes: Sequence[Hashable], scope: Sequence[Hashable]) -> Any:
    """A view of ``values``, whose leading axes belong to the variables ``axes``, that broadcasts over ``scope``.

    Those axes are put in the order of ``scope``, and each variable that they lack gets an axis of length 1. Any
    further axes stay last.
    """
    order = [axes.index(i) for i in scope if i in axes]
    moved = values.transpose(*order, *range(len(axes), values.ndim))
    return moved[tuple(slice(None) if i in axes else None for i in scope)]


def total(tables: Iterable[Table], scope: Scope, domain: StateSpace, depth: int, way_out: str) -> Floats:
    """The sum of the tables as one array, with an axis per variable of ``scope``, then a class axis.

    ``depth`` is the length of the class axis. ``way_out`` is the advice that the error gives if the array is too large.
    """
    domain.require_table(scope, depth, way_out)
    values = np.zeros((*domain.shape(scope), depth))
    add_into(values, [table.over(scope) for table in tables])
    return values


def added_into(
    tables: Iterable[Table], scopes: Sequence[Scope], domain: StateSpace, depth: int, way_out: str
) -> list[Table]:
    """One table per scope, with the same sum: each given table is added into the first scope that contains it.

    Each sum's class axis has the length ``depth``, or is longer if that of one of its parts is. ``way_out`` is the
    advice that the error gives if the sums are too large.
    """
    domain.require_tables(scopes, depth, way_out)
    holders = holders_of(scopes)
    members: list[list[Table]] = [[] for _ in scopes]
    for table in tables:
        containing = set.intersection(*(holders[i] for i in table.scope)) if table.scope else {0}
        members[min(containing)].append(table)

    sums = []
    for scope, summands in zip(scopes, members, strict=True):
        sum_depth = max([depth, *(table.values.shape[-1] for table in summands)])
        sums.append(Table(scope, total(summands, scope, domain, sum_depth, way_out)))
    return sums


def merged(tables: Iterable[Table]) -> list[Table]:
    """Add up the tables that have the same set of variables. Each sum keeps the first such table's order of axes."""
    sums: dict[frozenset[int], Table] = {}
    for table in tables:
        key = frozenset(table.scope)
        first = sums.get(key)
        sums[key] = table if first is None else first.holding(first.values + table.over(first.scope))
    return list(sums.values())


def read_terms(terms: Any, domain: StateSpace, name: str, tail: tuple[int, ...] = ()) -> list[tuple[Scope, Floats]]:
    """A user's ``{(variable, ...): array}``, checked, as a list of (scope, array).

    Each array must have an axis per variable, then axes of shape ``tail``. Messages call the argument ``name``.
    """
    if not isinstance(terms, Mapping):
        raise InputTypeError(f"{name} must be {{(variable, ...): array}}; got {type(terms).__name__}.")
    checked_terms = []
    for key, array_like in terms.items():
        if isinstance(key, frozenset):
            raise InputTypeError(f"The keys of {name} give the order of axes: use a tuple, not {key!r}.")
        values = as_floats(array_like, f"the term {key!r}")
        # A tuple may list variables or be one; where it could be both, the axes tell.
        lists_variables = isinstance(key, tuple) and values.ndim - len(tail) == len(key) and all(map(domain.has, key))
        scope = domain.scope(list(key) if lists_variables else key)
        expected = domain.shape(scope) + tail
        if values.shape != expected:
            raise InputError(
                f"The term {key!r} must have shape {expected}, an axis per variable in that order"
                f"{' and one for the classes' if tail else ''}; got {values.shape}."
            )
        if np.isnan(values).any():
            raise InputError(f"The term {key!r} holds NaN. Replace it with a number.")
        checked_terms.append((scope, values))
    return checked_terms


def require_positive(tables: Iterable[Table], domain: StateSpace, classes: Sequence[Hashable], task: str) -> None:
    """Raise NonPositiveError, naming the table and cell, at the first zero potential, which is stored as -inf."""
    for table in tables:
        if table.values.min() != -np.inf:
            continue
        *cell, class_code = map(int, np.unravel_index(table.values.argmin(), table.values.shape))
        where = [f"{domain.variables[i]}={domain.states[i][code]!r}" for i, code in zip(table.scope, cell, strict=True)]
        if table.has_class:
            where.append(f"class {classes[class_code]!r}")

        name = table.origin or f"the term {domain.names(table.scope)!r}"
        advice = smoothing_advice()
        if not table.origin:
            advice += " Replace the infinite log-odds of a function that you wrote."
        raise NonPositiveError(
            f"{task} needs a strictly positive model, but {name} is zero at {', '.join(where)}. {advice}"
        )


def joint_scope(table: Table, domain: Domain) -> Scope:
    """The table's scope, with the class added if the table depends on it."""
    return (*table.scope, domain.target) if table.has_class else table.scope
