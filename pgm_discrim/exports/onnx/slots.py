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


def indicators(graph: Graph, slots: str, n_states: int) -> str:
    """Whether each row allows each state, as 1 or 0, shaped (states, rows). An unknown value allows none."""
    state_slots = np.arange(n_states)[:, None] - UNKNOWN
    is_allowed = graph("Or", graph("Equal", slots, state_slots), graph("Equal", slots, np.int64(MISSING - UNKNOWN)))
    return graph("Cast", is_allowed, to=DOUBLE)


def evidence_slots(graph: Graph, domain: Domain, i: int, name: str) -> str:
    """Each row's slot for one predictor, whose input is ``name``."""
    column = graph("Unsqueeze", name, [0])
    if has_numeric_input(domain, i):
        return _slots_of_numbers(graph, domain.matchers[i], name, column)

    codes = spellings(domain, i)
    texts = np.array(list(codes), dtype=object)
    slot_of_text = np.array(list(codes.values()), np.float32) - UNKNOWN
    # A row matches at most one text, so the product picks that text's slot, or else gives 0.
    matches = graph("Cast", graph("Equal", column, texts[:, None]), to=FLOAT)
    return graph("Cast", graph("MatMul", slot_of_text, matches), to=INT64)


def _slots_of_numbers(graph: Graph, matcher: Matcher, name: str, column: str) -> str:
    """The slots of a binned predictor, whose input is ``name``, shaped (rows,), and ``column``, shaped (1, rows)."""
    edges, codes = matcher.bin_edges()
    edge_column = np.array(edges)[:, None]
    # A number counts 2 for each edge below it and 1 for an edge that it equals, which is how the codes are laid out.
    is_above = graph("Cast", graph("Greater", column, edge_column), to=INT64)
    is_at_or_above = graph("Cast", graph("GreaterOrEqual", column, edge_column), to=INT64)
    position = graph("ReduceSum", graph("Add", is_above, is_at_or_above), [0], keepdims=0)
    slots = graph("Gather", np.array(codes) - UNKNOWN, position)

    is_missing = graph("IsNaN", name)
    for number in matcher.missing_numbers:
        is_missing = graph("Or", is_missing, graph("Equal", name, number))
    return graph("Where", is_missing, matcher.missing - UNKNOWN, slots)
