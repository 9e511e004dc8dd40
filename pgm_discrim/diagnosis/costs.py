"""What tests and errors cost, from a user's arguments: prices as they are typed, and losses by true state."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, InputTypeError, UnknownStateError
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.quantities import quantity_of, two_readings
from pgm_discrim.rows.spelling import MISSING_TEXTS, is_missing, plain
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.limits import BYTES_PER_ENTRY, require_memory
from pgm_discrim.support.wording import listing, option


def has_prices(tests: Any) -> bool:
    """Whether the user's ``tests`` is ``{test: price}`` or such a Series, and no list of tests."""
    if isinstance(tests, pd.Series):
        return tests.dtype.kind in "iuf" or not pd.api.types.is_integer_dtype(tests.index)
    return isinstance(tests, Mapping)


def read_prices(cells: Mapping[Hashable, Any]) -> dict[Hashable, float]:
    """Each test's price as a number. All must be in one currency."""
    prices = {}
    example_by_unit = {}
    for test, cell in cells.items():
        _require_readable(test, cell)
        price = cell
        quantity = quantity_of(cell) if isinstance(cell, str) else None
        if quantity is not None and not quantity.relation:
            example_by_unit[quantity.unit] = cell
            price = quantity.number
        prices[test] = require_number(f"The cost of {test!r}", plain(price))

    example_by_unit.pop("", None)  # A bare number goes with any currency.
    if len(example_by_unit) > 1:
        raise InputError(
            f"The costs are in different units, as in {listing(example_by_unit.values())}. Convert them to one."
        )
    return prices


def _require_readable(test: Hashable, cell: Any) -> None:
    """Refuse a price that is missing, or whose comma could be read in two ways."""
    if is_missing(cell) or (isinstance(cell, str) and cell.strip() in MISSING_TEXTS):
        raise InputError(f"The test {test!r} has no cost. Give it one, which is 0 if it is free.")
    readings = two_readings(cell)
    if readings:
        raise InputError(
            f"The cost of {test!r}, {cell!r}, is either {readings}. Write it without the comma, or name the "
            f"decimal mark with {option('decimal')}."
        )


def errors_by_fault(errors: Any, faults: list[int], domain: Domain) -> dict[int, Any]:
    """Each fault's entry in the user's ``errors``, for ``decisions_and_losses`` to read.

    Without any costs, every error counts 1, which gives the most probable states.
    """
    if errors is None:
        return dict.fromkeys(faults, 1.0)
    if isinstance(errors, Real):
        return dict.fromkeys(faults, errors)
    if isinstance(errors, pd.DataFrame) and len(faults) == 1:
        return {faults[0]: errors}
    if isinstance(errors, pd.Series):
        errors = errors.to_dict()
    if not isinstance(errors, Mapping):
        raise InputTypeError(f"errors must be a number, or {{fault: its costs}}; got {type(errors).__name__}.")

    names = domain.names(faults)
    unknown = [name for name in errors if name not in names]
    if unknown:
        # A lone fault's costs may be given by state, without its name around them.
        if len(faults) == 1 and all(domain.matchers[faults[0]].code(key) >= 0 for key in errors):
            return {faults[0]: errors}
        raise InputError(
            f"errors names {listing(unknown)}, which is none of the faults: {listing(names)}. Write "
            f"it as {{{names[0]!r}: {{{domain.states[faults[0]][0]!r}: cost}}}}."
        )
    lacking = [name for name in names if name not in errors]
    if lacking:
        raise InputError(
            f"{option('errors')} does not say what an error on {listing(lacking)} costs. Give every fault its cost."
        )
    return {i: errors[domain.variables[i]] for i in faults}


def decisions_and_losses(entry: Any, fault: int, domain: Domain) -> tuple[tuple[Hashable, ...], Floats]:
    """One fault's decisions, and the cost of each under each true state, shaped (states, decisions)."""
    if isinstance(entry, pd.DataFrame):
        return _from_table(entry, fault, domain)
    name = domain.variables[fault]
    states = domain.states[fault]
    require_memory(
        BYTES_PER_ENTRY * len(states) ** 2,
        f"The cost of each decision on the {len(states):,} states of {name!r}",
        "Merge some with change_states",
    )
    is_wrong = 1 - np.eye(len(states))
    if not isinstance(entry, Mapping | pd.Series):
        return states, _checked_cost(entry, name) * is_wrong

    codes = _state_codes(entry, fault, domain)
    costs = np.array([_checked_cost(cost, name) for _, cost in entry.items()])
    lacking = [state for k, state in enumerate(states) if k not in codes]
    if lacking:
        raise InputError(
            f"{option('errors')} does not say what an error costs if {name!r} is truly {listing(lacking)}. A decision "
            "weighs a miss against a false alarm, so give every state its cost."
        )
    return states, costs[np.argsort(codes), None] * is_wrong


def _from_table(table: pd.DataFrame, fault: int, domain: Domain) -> tuple[tuple[Hashable, ...], Floats]:
    """A fault's decisions and losses, from a table with a row for each true state and a column for each decision."""
    name = domain.variables[fault]
    states = domain.states[fault]
    codes = _state_codes(table, fault, domain)
    if len(codes) < len(states) or not table.shape[1] or table.columns.has_duplicates:
        raise InputError(
            f"The table of error costs for {name!r} needs a line for each of {listing(states)}, and a column for "
            f"each decision; got the lines {listing(table.index)} and the columns {listing(table.columns) or 'none'}."
        )
    losses = np.array([[_checked_cost(cost, name) for cost in line] for line in table.to_numpy(dtype=object)])
    return tuple(table.columns.tolist()), losses[np.argsort(codes)]


def _checked_cost(cost: Any, fault_name: Hashable) -> float:
    return require_number(f"The cost of an error on {fault_name!r}", plain(cost))


def _state_codes(entry: Any, fault: int, domain: Domain) -> list[int]:
    """The true states that an entry names, in its order."""
    name = domain.variables[fault]
    keys = list(entry if isinstance(entry, Mapping) else entry.index)
    codes = [domain.matchers[fault].code(key) for key in keys]
    unknown = [key for key, code in zip(keys, codes, strict=True) if code < 0]
    if unknown:
        advice = " A table has a line per true state, so transpose it." if isinstance(entry, pd.DataFrame) else ""
        raise UnknownStateError(
            f"The error costs of {name!r} name {listing(unknown)}, but its states are "
            f"{listing(domain.states[fault])}.{advice}"
        )
    if len(set(codes)) < len(codes):
        raise InputError(f"The error costs of {name!r} name a state twice. Name each once.")
    return codes
