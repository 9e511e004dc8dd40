"""The prices of tests, as numbers or as they are typed: $12.50 or 12,50 €."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from pgm_discrim.errors import InputError
from pgm_discrim.rows.quantities import quantity_of, two_readings
from pgm_discrim.rows.spelling import MISSING_TEXTS, is_missing, plain
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.wording import listing, option


def has_prices(tests: Any) -> bool:
    """Whether the user's ``tests`` is ``{test: price}`` or such a Series, and no list of tests."""
    if isinstance(tests, pd.Series):
        return tests.dtype.kind in "iuf" or not pd.api.types.is_integer_dtype(tests.index)
    return isinstance(tests, Mapping)


def read_prices(cells: Mapping[Hashable, Any]) -> dict[Hashable, float]:
    """Each test's price as a number. All must be in one currency."""
    prices = {}
    currencies = {}
    for test, cell in cells.items():
        if is_missing(cell) or (isinstance(cell, str) and cell.strip() in MISSING_TEXTS):
            raise InputError(f"The test {test!r} has no cost. Give it one, which is 0 if it is free.")
        if readings := two_readings(cell):
            raise InputError(
                f"The cost of {test!r}, {cell!r}, is either {readings}. Write it without the comma, or name the "
                f"decimal mark with {option('decimal')}."
            )
        quantity = quantity_of(cell) if isinstance(cell, str) else None
        if quantity is not None and not quantity.relation:
            currencies[quantity.unit] = cell
            cell = quantity.number
        prices[test] = require_number(f"The cost of {test!r}", plain(cell))
    currencies.pop("", None)
    if len(currencies) > 1:
        raise InputError(
            f"The costs are in different units, as in {listing(currencies.values())}. Convert them to one."
        )
    return prices
