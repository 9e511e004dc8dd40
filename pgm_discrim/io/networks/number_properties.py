"""The property in which a network file keeps the distributions of a node's number."""

from __future__ import annotations

import json
from collections.abc import Hashable

from pgm_discrim.errors import InputError
from pgm_discrim.io.models.json_values import parse, require_shallow
from pgm_discrim.io.models.writer import number_fields
from pgm_discrim.model.number_columns import has_columns_for
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.intervals import intervals_of
from pgm_discrim.rows.number_terms import NumberTerm

NUMBER_PROPERTY = "within_bins"
_HEX_PREFIX = "hex"


def number_json(node: Hashable, term: NumberTerm) -> str:
    """The property's value in XML: a term as saved models have it."""
    return json.dumps(number_fields(node, term), allow_nan=False)


def number_word(node: Hashable, term: NumberTerm) -> str:
    """The same JSON as one word of hexadecimal digits. In BIF and NET, other readers trip over quotes and braces."""
    return _HEX_PREFIX + number_json(node, term).encode().hex()


def read_number(text: str, node: Hashable, space: StateSpace) -> NumberTerm:
    """The term in a node's property, in either form. Raises ``ValueError`` or ``TypeError`` if it does not fit."""
    import msgspec

    from pgm_discrim.io.models.numbers import SavedNumber

    if text.startswith(_HEX_PREFIX):
        text = bytes.fromhex(text.removeprefix(_HEX_PREFIX)).decode()
    require_shallow(text, "it")
    try:
        _, term = msgspec.convert(parse(text), SavedNumber).build()
    except (msgspec.ValidationError, OverflowError) as error:
        raise InputError(str(error)) from None

    are_distinct = len({node, *term.parents}) == 1 + len(term.parents)
    if not are_distinct or not has_columns_for(term, space):
        raise InputError("they are for other parents, or other states of them")
    bins = intervals_of(space.states[space.positions[node]])
    if sorted(bins) != list(range(len(term.bin_logs))):
        raise InputError("they are for other bins")
    return term
