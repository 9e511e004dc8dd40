"""The expressions of a raw number's term in SQL."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from pgm_discrim.exports.formulas import Support
from pgm_discrim.exports.parts import RULED_OUT
from pgm_discrim.exports.raw_terms import RawTerm
from pgm_discrim.exports.sql_syntax import float_literal, joined
from pgm_discrim.rows.curves import LARGEST_NUMBER, Curve
from pgm_discrim.rows.number_terms import LOST_PEAK
from pgm_discrim.support.arrays import Floats, Ints, Scope

_BRANCHES = 16  # Of one CASE in the search for a piece. SQLite's parser has no room for the depth of a binary search.
_TINY = 1e-300  # A curve takes a smaller number as 0, since PostgreSQL raises an error where a product underflows.


def number_expression(column: str, term: RawTerm) -> str:
    """A cell's number, brought within ``LARGEST_NUMBER`` of zero; or 0 if it has none.

    The databases put NaN and text above all numbers, so a large number is known by its negative.
    """
    largest = float_literal(LARGEST_NUMBER)
    tiny = float_literal(_TINY)
    is_curve = term.has_mass is None
    flushed = f"WHEN +{column} BETWEEN -{tiny} AND {tiny} THEN 0 " if is_curve else ""
    return (
        f"CASE {flushed}WHEN +{column} <= -{largest} THEN -{largest} WHEN +{column} < {largest} THEN "
        f"CAST({column} AS DOUBLE PRECISION) WHEN -{column} <= -{largest} THEN {largest} ELSE 0 END"
    )


def working_columns(terms: list[RawTerm]) -> list[list[str]]:
    """The columns that densities need, in stages that each read the one before. A column is "expression AS name".

    They start from a variable's code ``x<variable>`` and number ``n<variable>``. They are the number's positions, its
    log-densities, and whether it counts as its bin alone.
    """
    densities = [term for term in terms if term.has_mass is not None]
    stages = [
        [column for term in densities for column in _position_columns(term)],
        [column for term in densities for column in _density_columns(term)],
        [f"CASE WHEN {_is_bin_alone(term)} THEN 1 ELSE 0 END AS b{term.variable}" for term in densities],
    ]
    return [columns for columns in stages if columns]


def term_score(term: RawTerm, k: int, has_missing_state: bool) -> str:
    """What a term adds to the score of class ``k``, or "" for nothing. A curve's offsets are left out."""
    i = term.variable
    score = _by_parents(term, term.scope[:-1], term.columns[..., k])
    if term.has_mass is not None:
        return f"CASE WHEN b{i} = 0 THEN {score} ELSE 0 END"
    if score and has_missing_state:
        return f"CASE WHEN x{i} < {len(term.offsets)} THEN {score} ELSE 0 END"
    return score


def _by_parents(term: RawTerm, parents: Scope, columns: Ints) -> str:
    """Nested CASEs that choose one of a term's ``columns`` by the states of some parents."""
    if parents:
        return _by_code(parents[0], {code: _by_parents(term, parents[1:], rest) for code, rest in enumerate(columns)})
    i = term.variable
    column = int(columns)
    if term.has_mass is None:
        curve = term.formulas[0].curve
        return _curve(curve, column, f"n{i}") if curve.coefficients[..., column].any() else ""
    bins = np.flatnonzero(term.has_mass[:, column]).tolist()
    return _by_code(i, {code: f"d{i}_{column} - {float_literal(term.offsets[code, column])}" for code in bins})


def _by_code(variable: int, expressions: dict[int, str]) -> str:
    """The expression for a variable's code, which is zero if it is "" or absent."""
    branches = " ".join(f"WHEN {code} THEN {expression}" for code, expression in expressions.items() if expression)
    return f"CASE x{variable} {branches} ELSE 0 END" if branches else "0"


def _is_inside(number: str, support: Support) -> str:
    return f"{number} > {float_literal(support.low)} AND {number} < {float_literal(support.high)}"


def _position_name(term: RawTerm, support: Support) -> str:
    """The working column that has the number's position within a support."""
    is_bounded = support.has_low or support.has_high
    return f"n{term.variable}_{term.supports.index(support)}" if is_bounded else f"n{term.variable}"


def _position_columns(term: RawTerm) -> Iterator[str]:
    """The number's position within each support that has a bound."""
    number = f"n{term.variable}"
    for support in term.supports:
        from_low = f"LN({number} - {float_literal(support.low)})" if support.has_low else ""
        from_high = f" - LN({float_literal(support.high)} - {number})" if support.has_high else ""
        if from_low or from_high:
            name = _position_name(term, support)
            yield f"CASE WHEN {_is_inside(number, support)} THEN {from_low}{from_high} END AS {name}"


def _density_columns(term: RawTerm) -> Iterator[str]:
    """Each column's log-density, which is ruled out if the number's bin has no mass there."""
    assert term.has_mass is not None
    i = term.variable
    ruled_out = float_literal(RULED_OUT)
    for column, (curve, support, at_ends) in enumerate(term.formulas):
        assert support is not None
        empty_bins = ", ".join(map(str, np.flatnonzero(~term.has_mass[:, column])))
        branches = [f"WHEN x{i} IN ({empty_bins}) THEN {ruled_out}"] if empty_bins else []
        branches.append(f"WHEN {_is_inside(f'n{i}', support)} THEN {_curve(curve, 0, _position_name(term, support))}")
        for end, value in zip(support, at_ends, strict=True):
            if value > -math.inf:
                branches.append(f"WHEN n{i} = {float_literal(end)} THEN {float_literal(value)}")
        yield f"CASE {' '.join(branches)} ELSE {ruled_out} END AS d{i}_{column}"


def _is_bin_alone(term: RawTerm) -> str:
    """The condition that a number's densities cannot be compared."""
    i = term.variable
    densities = [f"d{i}_{column}" for column in range(len(term.formulas))]
    any_is_infinite = joined([f"{density} >= {float_literal(LARGEST_NUMBER)}" for density in densities], " OR ")
    all_are_lost = joined([f"{density} < {float_literal(LOST_PEAK)}" for density in densities], " AND ")
    spans = [f"n{i} BETWEEN {float_literal(low)} AND {float_literal(high)}" for low, high in term.supports]
    return f"{any_is_infinite} OR ({all_are_lost} AND ({joined(spans, ' OR ')}))"


def _curve(curve: Curve, column: int, number: str) -> str:
    """One column of a curve, as a search among its pieces."""

    def among(pieces: range) -> str:
        if len(pieces) == 1:
            return _polynomial(curve.coefficients[:, pieces[0], column], curve.knots[pieces[0]], number)
        group_size = math.ceil(len(pieces) / _BRANCHES)
        *groups, last_group = (pieces[start : start + group_size] for start in range(0, len(pieces), group_size))
        branches = [f"WHEN {number} < {float_literal(curve.knots[group.stop])} THEN {among(group)}" for group in groups]
        return f"CASE {' '.join(branches)} ELSE {among(last_group)} END"

    return among(range(len(curve.knots) - 1))


def _polynomial(coefficients: Floats, start: float, number: str) -> str:
    """A polynomial in the number's distance from ``start`` by Horner's rule, without its terms that are zero."""
    distance = f"({number} - {float_literal(start)})" if start else number
    highest, *lower = np.trim_zeros(coefficients, "f").tolist() or [0.0]
    expression = float_literal(highest)
    for coefficient in lower:
        expression = f"{expression} * {distance}"
        if coefficient:
            expression = f"({expression} + {float_literal(coefficient)})"
    return expression
