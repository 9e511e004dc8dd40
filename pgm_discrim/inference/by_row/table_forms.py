"""Forms of a model's tables that give the same scores for the class, and that a row eliminates more quickly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pgm_discrim.core.table import Table, has_zeros_without_class


def without_idle_arcs(tables: Sequence[Table]) -> Sequence[Table]:
    """The tables without the variables that make no difference to them, which would only widen the messages.

    If a table without the class has a zero they all stay, since the graph says whether that zero bears on the class.
    """
    if has_zeros_without_class(tables):
        return tables
    return [table.without_idle_variables() for table in tables]


def with_busiest_axes_last(tables: Sequence[Table]) -> list[Table]:
    """The tables, with their axes in the order of how many tables hold each variable.

    A variable in many tables tends to go late, and so to be among a message's last axes. More of a table's cells for
    one run of the message then lie side by side.
    """
    n_holders = Counter(i for table in tables for i in table.scope)
    scopes = [tuple(sorted(table.scope, key=n_holders.__getitem__)) for table in tables]
    return [Table(scope, table.over(scope), table.origin) for scope, table in zip(scopes, tables, strict=True)]
