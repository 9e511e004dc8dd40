"""Which tables a question can do without, judged by their scopes (Shachter, *Bayes-Ball*, 1998)."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

Variable = TypeVar("Variable", bound=Hashable)


class Linked(NamedTuple):
    """The numbers of some tables, and the unobserved variables through which they were reached."""

    tables: set[int]
    variables: set[int]


def holders_of(scopes: Iterable[Iterable[Variable]]) -> dict[Variable, set[int]]:
    """For each variable, the numbers of the scopes that hold it."""
    holders: dict[Variable, set[int]] = {}
    for t, scope in enumerate(scopes):
        for variable in scope:
            holders.setdefault(variable, set()).add(t)
    return holders


def linked(
    scopes: Sequence[Sequence[int]],
    holders: Mapping[int, Iterable[int]],
    first_tables: Iterable[int],
    unobserved: Container[int],
    dropped: Container[int] = (),
) -> Linked:
    """The tables that a chain of unobserved variables joins to ``first_tables``. The others cannot affect those.

    ``holders`` has the numbers of the tables that hold each variable. No chain passes through the ``dropped`` ones.
    """
    reached = Linked(set(first_tables), set())
    waiting = list(reached.tables)
    while waiting:
        for variable in scopes[waiting.pop()]:
            if variable in unobserved and variable not in reached.variables:
                reached.variables.add(variable)
                new_tables = [t for t in holders[variable] if t not in reached.tables and t not in dropped]
                reached.tables.update(new_tables)
                waiting += new_tables
    return reached


def barren_tables(scopes: Sequence[Sequence[Variable]], sums_out: Callable[[int, Variable], bool]) -> set[int]:
    """The numbers of the tables that leave only a constant when variables are summed out, leaves first.

    In a Bayesian network these are the CPDs of the *barren* nodes: unobserved ones whose descendants all are too.
    ``sums_out(t, variable)`` says whether the variable is to be summed out, and table t's sum over it is constant.
    """
    holders = holders_of(scopes)
    barren = set()
    waiting = list(holders)
    while waiting:
        variable = waiting.pop()
        if len(holders[variable]) != 1:
            continue
        (t,) = holders[variable]
        if sums_out(t, variable):
            barren.add(t)
            for other in scopes[t]:
                holders[other].discard(t)
            waiting += scopes[t]
    return barren
