"""From a predictor's input to each row's *slot*: 0 for an unknown value, 1 for a missing one, and its states from 2 on.

A slot is a code less ``UNKNOWN``, so that it can index a table.
"""

from __future__ import annotations

import numpy as np

from pgm_discrim.exports.onnx.graph import DOUBLE, FLOAT, INT64, Graph
from pgm_discrim.exports.parts import has_numeric_input, spellings
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.matching import Matcher
from pgm_discrim.rows.spelling import MISSING, UNKNOWN

_MISSING_SLOT = np.int64(MISSING - UNKNOWN)
_FEW_STATES = 32  # Up to so many states, one look-up in a square table replaces four operators.


def indicators(graph: Graph, slots: str, n_states: int, n_other_axes: int = 0) -> str:
    """Whether each row allows each state, as 1 or 0. An unknown value allows none.

    The tensor is shaped (states, rows), with ``n_other_axes`` of length 1 between those.
    """
    state_slots = np.arange(n_states).reshape(-1, *[1] * n_other_axes, 1) - UNKNOWN
    if n_states <= _FEW_STATES:
        all_slots = np.arange(n_states - UNKNOWN)
        by_slot = (all_slots == state_slots) | (all_slots == _MISSING_SLOT)
        return graph("Gather", by_slot.astype(float), slots, axis=1 + n_other_axes)
    is_allowed = graph("Or", graph("Equal", slots, state_slots), graph("Equal", slots, _MISSING_SLOT))
    return graph("Cast", is_allowed, to=DOUBLE)


def evidence_slots(graph: Graph, domain: Domain, i: int, name: str) -> str:
    """Each row's slot for one predictor, whose input is ``name``."""
    if has_numeric_input(domain, i):
        return _slots_of_numbers(graph, domain.matchers[i], name)

    codes = spellings(domain, i)
    texts = np.array(list(codes), dtype=object)
    slot_of_text = np.array(list(codes.values()), np.float32) - UNKNOWN
    # A row matches at most one text, so the product picks that text's slot, or else gives 0.
    matches = graph("Cast", graph("Equal", name, texts[:, None]), to=FLOAT)
    return graph("Cast", graph("MatMul", slot_of_text, matches), to=INT64)


def _slots_of_numbers(graph: Graph, matcher: Matcher, name: str) -> str:
    """The slots of a binned predictor, whose input is ``name``."""
    edges, codes = matcher.bin_edges()
    edge_column = np.array(edges)[:, None]
    # A number counts 2 for each edge below it and 1 for an edge that it equals, which is how the codes are laid out.
    is_above = graph("Cast", graph("Greater", name, edge_column), to=INT64)
    is_at_or_above = graph("Cast", graph("GreaterOrEqual", name, edge_column), to=INT64)
    position = graph("ReduceSum", graph("Add", is_above, is_at_or_above), [0], keepdims=0)
    slots = graph("Gather", np.array(codes) - UNKNOWN, position)

    is_missing = graph("IsNaN", name)
    for number in matcher.missing_numbers:
        is_missing = graph("Or", is_missing, graph("Equal", name, number))
    return graph("Where", is_missing, matcher.missing - UNKNOWN, slots)
