"""Numbers in SQL: literals, and the expressions of a raw number's term."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.exports.formulas import Formula, Support
from pgm_discrim.exports.parts import RULED_OUT
from pgm_discrim.exports.raw_terms import RawTerm
from pgm_discrim.rows.curves import LARGEST_NUMBER, Curve
from pgm_discrim.support.arrays import Floats

_BRANCHES = 16  # Of one CASE in the search for a piece. SQLite's parser has no room for the depth of a binary search.


def float_literal(value: float) -> str:
    """A number in SQL. It always has an exponent, without which DuckDB reads a decimal of limited precision."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def number_expression(column: str) -> str:
    """A cell's number, brought within ``LARGEST_NUMBER`` of zero; or 0 if it has none.

    The databases put NaN and text above all numbers, so a large number is known by its negative.
    """
    largest = float_literal(LARGEST_NUMBER)
    return (
        f"CASE WHEN +{column} <= -{largest} THEN -{largest} WHEN +{column} < {largest} THEN "
        f"CAST({column} AS DOUBLE PRECISION) WHEN -{column} <= -{largest} THEN {largest} ELSE 0 END"
    )


class TermExpressions:
    """A term in SQL, without its offsets. It reads the working column ``n<variable>``, which has the number.

    Attributes
    ----------
    positions
        The further working columns that it reads, each as "expression AS name".
    by_cell
        The expression for each cell of the term's table, or "" for zero.
    """

    def __init__(self, term: RawTerm) -> None:
        self._number = f"n{term.variable}"
        self._position_names: dict[Support, str] = {}
        self.positions: list[str] = []
        by_column = [expression for formula in term.formulas for expression in self._columns(formula)]
        self.by_cell = np.array(by_column, dtype=object)[term.columns]

    def _columns(self, formula: Formula) -> list[str]:
        """The expression of each of a formula's columns."""
        curve = formula.curve
        support = formula.support
        if support is None:
            columns = range(curve.coefficients.shape[-1])
            return [_curve(curve, k, self._number) if curve.coefficients[..., k].any() else "" for k in columns]

        branches = [f"WHEN {self._is_inside(support)} THEN {_curve(curve, 0, self._position(support))}"]
        for end, value in zip(support, formula.at_ends, strict=True):
            if value > -math.inf:
                branches.append(f"WHEN {self._number} = {float_literal(end)} THEN {float_literal(value)}")
        return [f"CASE {' '.join(branches)} ELSE {float_literal(RULED_OUT)} END"]

    def _is_inside(self, support: Support) -> str:
        return f"{self._number} > {float_literal(support.low)} AND {self._number} < {float_literal(support.high)}"

    def _position(self, support: Support) -> str:
        """The working column that has the number's position, which is added if it is new."""
        if not support.has_low and not support.has_high:
            return self._number
        if support not in self._position_names:
            name = self._position_names[support] = f"{self._number}_{len(self.positions)}"
            from_low = f"LN({self._number} - {float_literal(support.low)})" if support.has_low else ""
            from_high = f" - LN({float_literal(support.high)} - {self._number})" if support.has_high else ""
            self.positions.append(f"CASE WHEN {self._is_inside(support)} THEN {from_low}{from_high} END AS {name}")
        return self._position_names[support]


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
