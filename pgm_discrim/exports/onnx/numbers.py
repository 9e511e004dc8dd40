"""The ONNX nodes that work out a raw number's term."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.exports.formulas import Formula, Support
from pgm_discrim.exports.onnx.graph import INT64, Graph
from pgm_discrim.exports.parts import RULED_OUT
from pgm_discrim.exports.raw_terms import RawTerm
from pgm_discrim.rows.curves import LARGEST_NUMBER, Curve
from pgm_discrim.rows.number_terms import LEAST_PEAK, LOST_PEAK
from pgm_discrim.rows.spelling import UNKNOWN


def term_logs(graph: Graph, term: RawTerm, name: str, slots: str, n_states: int) -> str:
    """The term's table for each row, in logarithms. ``name`` is the number's input, and ``slots`` has its slots."""

    def at_bin(by_bin: NDArray[Any]) -> str:
        """Each row's entries of a table shaped (bins, columns), which are zero if the row has no bin."""
        by_slot = np.zeros((n_states - UNKNOWN, by_bin.shape[1]), by_bin.dtype)
        by_slot[np.arange(len(by_bin)) - UNKNOWN] = by_bin
        return graph("Gather", by_slot.T, slots, axis=1)

    has_number = at_bin(np.ones((len(term.offsets), 1), dtype=bool))
    numbers = graph("Where", graph("Squeeze", has_number, [0]), name, 0.0)
    numbers = graph("Clip", numbers, -LARGEST_NUMBER, LARGEST_NUMBER)
    values = graph("Concat", *(_formula_values(graph, formula, numbers) for formula in term.formulas), axis=0)
    counts = has_number
    if term.has_mass is not None:
        has_mass = at_bin(term.has_mass)
        peaks = graph("ReduceMax", graph("Where", has_mass, values, RULED_OUT), [0], keepdims=0)
        counts = graph("And", has_mass, _are_comparable(graph, term, numbers, peaks))
        shortfalls = graph("Min", graph("Sub", graph("Max", peaks, LOST_PEAK), LEAST_PEAK), 0.0)
        values = graph("Sub", values, shortfalls)

    logs = graph("Where", counts, graph("Sub", values, at_bin(term.offsets)), 0.0)
    return graph("Gather", logs, term.columns.astype(np.int64))


def _are_comparable(graph: Graph, term: RawTerm, numbers: str, peaks: str) -> str:
    """Whether each number's densities can be compared. ``peaks`` has the largest of their logarithms."""
    lows, highs = np.array(term.supports).T[..., None]
    is_outside = graph("Or", graph("Less", numbers, lows), graph("Greater", numbers, highs))
    is_outside_all = graph("ReduceMin", graph("Cast", is_outside, to=INT64), [0], keepdims=0)
    is_not_lost = graph("Or", graph("GreaterOrEqual", peaks, LOST_PEAK), graph("Equal", is_outside_all, np.int64(1)))
    return graph("And", is_not_lost, graph("Less", peaks, LARGEST_NUMBER))


def _formula_values(graph: Graph, formula: Formula, numbers: str) -> str:
    """A formula at some numbers, shaped (columns, rows)."""
    support = formula.support
    if support is None:
        return _curve_values(graph, formula.curve, numbers)

    values = _curve_values(graph, formula.curve, _positions(graph, support, numbers))
    is_inside = graph("And", graph("Greater", numbers, support.low), graph("Less", numbers, support.high))
    values = graph("Where", is_inside, values, RULED_OUT)
    for end, value in zip(support, formula.at_ends, strict=True):
        if value > -np.inf:
            values = graph("Where", graph("Equal", numbers, end), value, values)
    return values


def _positions(graph: Graph, support: Support, numbers: str) -> str:
    """The numbers' positions, which are not finite for those that are not between the ends."""
    if not support.has_low and not support.has_high:
        return numbers
    from_low = graph("Log", graph("Sub", numbers, support.low)) if support.has_low else 0.0
    from_high = graph("Log", graph("Sub", support.high, numbers)) if support.has_high else 0.0
    return graph("Sub", from_low, from_high)


def _curve_values(graph: Graph, curve: Curve, numbers: str) -> str:
    """A curve at some numbers by Horner's rule, shaped (columns, rows); or (columns, 1) if it is constant."""
    pieces = _pieces(graph, curve, numbers)
    distances = graph("Sub", numbers, graph("Gather", curve.knots, pieces))
    values, *lower_powers = (graph("Gather", by_piece.T, pieces, axis=1) for by_piece in curve.coefficients)
    for coefficients in lower_powers:
        values = graph("Add", graph("Mul", values, distances), coefficients)
    return values


def _pieces(graph: Graph, curve: Curve, numbers: str) -> str:
    """The piece that holds each number, by binary search. For a curve of one piece it is shaped (1,)."""
    starts = curve.knots[:-1]
    n_halvings = (len(starts) - 1).bit_length()
    # No comparison with NaN holds, so the search never goes past the last piece.
    padded_starts = graph("Identity", np.append(starts, np.full(2**n_halvings - len(starts), np.nan)))
    pieces = graph("Identity", np.zeros(1, dtype=np.int64))
    for halving in reversed(range(n_halvings)):
        further = graph("Add", pieces, np.int64(2**halving))
        is_reached = graph("GreaterOrEqual", numbers, graph("Gather", padded_starts, further))
        pieces = graph("Where", is_reached, further, pieces)
    return pieces
