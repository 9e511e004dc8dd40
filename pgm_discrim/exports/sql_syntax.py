"""Small pieces of SQL, in the form that SQLite, DuckDB and PostgreSQL all take."""

from __future__ import annotations

from collections.abc import Sequence

_LONGEST_CHAIN = 30  # Longer sums are grouped in brackets, since SQLite limits the depth of an expression.


def float_literal(value: float) -> str:
    """A number in SQL. It always has an exponent, without which DuckDB reads a decimal of limited precision."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def joined(operands: Sequence[str], operator: str) -> str:
    """The operands with an associative operator between them, in nested brackets if there are many."""
    if len(operands) > _LONGEST_CHAIN:
        groups = [operands[start : start + _LONGEST_CHAIN] for start in range(0, len(operands), _LONGEST_CHAIN)]
        return joined([f"({joined(group, operator)})" for group in groups], operator)
    return operator.join(operands)
