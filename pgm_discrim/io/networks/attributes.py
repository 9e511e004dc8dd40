"""Blocks of ``name = value;`` statements, which make up Hugin's and Netica's files."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import islice, pairwise

from pgm_discrim.io.networks.refusals import malformed, shown
from pgm_discrim.io.networks.tokens import STRING, Tokens, unquoted
from pgm_discrim.rows.domain import MAX_STATES

_ITEM = re.compile(rf'{STRING}|[^\s,()"]+')
_FORMULAS = ("model_data", "equation")
"""The attributes whose values may hold an equals sign."""


@dataclass(frozen=True)
class Attribute:
    """The text of a value, and the line on which it starts."""

    text: str
    line: int

    def items(self, limit: int = MAX_STATES) -> list[str]:
        """The words and strings of a list, without quotes. It stops at one more than ``limit``, to show an excess."""
        return [unquoted(match[0]) for match in islice(_ITEM.finditer(self.text), limit + 1)]

    @property
    def word(self) -> str:
        """A value that is one word or string."""
        return "".join(self.items(0))


def read_attribute(tokens: Tokens, name: str, block_line: int) -> Attribute:
    """Read ``= value;`` after the attribute's name, inside the block that began on ``block_line``."""
    if not tokens.accept("="):
        if name in ("node", "discrete", "potential"):
            raise tokens.unclosed_block(block_line)
        raise tokens.unexpected(f"'=' after {shown(name)}")

    start = tokens.at
    line = tokens.line_at(start)
    if name == "states" and tokens.accept("("):  # pyAgrum leaves states such as [1;2[ unquoted.
        tokens.until("){}")
        if not tokens.accept(")"):
            raise malformed(line, "the list of states is never closed")
    tokens.until(";{}" if name in _FORMULAS else ";{}=")
    text = tokens.text[start : tokens.at]
    if not tokens.accept(";") and tokens.peek() != "}":
        raise malformed(line, f"the value of {shown(name)} lacks its semicolon, or a quotation mark")
    return Attribute(text, line)


def interval_states(ends: list[str]) -> list[str]:
    """The intervals between ends, as text. Each holds its left end, unless that is a state of its own.

    The last one also holds its right end.
    """
    intervals = list(pairwise(end.lower().replace("infinity", "inf") for end in ends))
    points = {left for left, right in intervals if left == right}
    states = []
    for number, (left, right) in enumerate(intervals, 1):
        is_point = left == right
        is_last = number == len(intervals)
        opening = "[" if is_point or left not in points else "("
        closing = "]" if is_point or (is_last and "inf" not in right) else ")"
        states.append(f"{opening}{left}, {right}{closing}")
    return states
