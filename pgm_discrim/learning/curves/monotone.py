"""The ``monotone`` option, checked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.support.arguments import require_choice
from pgm_discrim.support.wording import listing, option, suggestion

_DIRECTIONS = {"increasing": 1, "decreasing": -1}


def read_monotone(monotone: Any, table: EncodedTable) -> dict[int, int]:
    """For each column's position, 1 if the second class's log-odds must rise with it, and -1 if they must fall."""
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping):
        raise InputTypeError(f'monotone must be {{column: "increasing" or "decreasing"}}; got {monotone!r}.')
    domain = table.rows.domain
    if monotone and domain.n_classes > 2:
        raise InputError(
            f"{option('monotone')} is about the risk of one of two classes, and there are {listing(domain.classes)}. "
            "Merge them into two, or leave it out."
        )

    sign = 1 if domain.class_in_view(None) == 1 else -1
    directions = {}
    for name, direction in monotone.items():
        require_choice(f"The direction of {name!r}", direction, _DIRECTIONS)
        if name not in table.columns:
            raise InputError(
                f"{option('monotone')} names {name!r}, which is not a column. {suggestion(name, table.columns)}"
            )
        if name in table.dropped:
            continue
        i = domain.positions[name]
        if not table.rows.ordered[i]:
            raise InputError(
                f"{option('monotone')} names {name!r}, whose values {listing(domain.states[i])} are no numbers, and so "
                "have no order. Write them as numbers, or leave it out."
            )
        directions[i] = sign * _DIRECTIONS[direction]
    return directions
