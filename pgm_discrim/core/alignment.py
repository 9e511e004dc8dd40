"""Carrying tables from one classifier's variables to another's, by name."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pgm_discrim.core.table import Table
from pgm_discrim.errors import InputError
from pgm_discrim.rows.domain import STATES_LISTED, Domain
from pgm_discrim.support.wording import listing, suggestion


def aligned(tables: Iterable[Table], source: Domain, domain: Domain, names: tuple[str, str]) -> list[Table]:
    """Tables over ``source`` as tables over ``domain``, which must have their variables, states and classes.

    The class variable may have another name. ``names`` are what messages call the two sides.
    """
    class_order = state_order(source, source.target, domain, domain.target, names)
    state_orders = {}
    moved_tables = []
    for table in tables:
        for i in table.scope:
            name = source.variables[i]
            if not domain.predictors.has(name):
                raise InputError(
                    f"{name!r} is a predictor of {names[0]}, but not of {names[1]}. Add it there, or rename it. "
                    + suggestion(name, domain.predictors.variables)
                )
            if i not in state_orders:
                state_orders[i] = state_order(source, i, domain, domain.positions[name], names)

        axis_orders = [state_orders[i] for i in table.scope]
        axis_orders.append(class_order if table.has_class else [0])
        scope = domain.scope(list(source.names(table.scope)))
        moved_tables.append(Table(scope, table.values[np.ix_(*axis_orders)], table.origin))
    return moved_tables


def state_order(source: Domain, i: int, domain: Domain, j: int, names: tuple[str, str]) -> list[int]:
    """For each state of variable j in ``domain``, its code as variable i of ``source``. Spellings may differ."""
    codes = [source.matchers[i].named(state) for state in domain.states[j]]
    if sorted(codes) != list(range(source.sizes[i])):
        if source.matchers[i].binned and domain.matchers[j].binned:
            raise InputError(
                f"{source.variables[i]!r} has other bins in {names[0]} than in {names[1]}: "
                f"{listing(map(str, source.states[i]))} against {listing(map(str, domain.states[j]))}. Fit both "
                "with the same bins={column: cut points}."
            )
        what = "classes" if i == source.target else f"states of {source.variables[i]!r}"
        raise InputError(
            f"The {what} are {listing(source.states[i], STATES_LISTED)} in {names[0]}, but "
            f"{listing(domain.states[j], STATES_LISTED)} in {names[1]}. Give both the same ones."
        )
    return codes
