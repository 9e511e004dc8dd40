"""The errors of the parsers. Each starts with its line, and ``parse_network`` puts the file's name in front."""

from __future__ import annotations

from pgm_discrim.errors import FileError, TooLargeError
from pgm_discrim.support import limits

MAX_LEVELS = 100
"""How deep brackets or XML elements may nest. A NET table needs a level for each of its at most 62 variables."""
_SHOWN_CHARACTERS = 60
"""How much of a name, or of a piece of the file, a message quotes."""


def shown(text: str) -> str:
    """A piece of the file in quotes, shortened if it is long."""
    text = text.strip()
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")


def malformed(line: int, cause: str, way_out: str = "Correct it, or export the network again") -> FileError:
    """The error for a file that breaks its format's rules, or contradicts itself."""
    return FileError(f"line {line}: {cause}. {way_out}.")


def truncated(line: int) -> FileError:
    """The error for a text that ends in the middle of a block."""
    return malformed(line, "the file ends inside a block, so it is truncated", "Copy or export it again")


def not_a_chance_node(line: int, name: str, kind: str) -> FileError:
    """The error for a node of a kind, such as "decision", that a discrete Bayesian network cannot hold."""
    article = "an" if kind.startswith(tuple("aeio")) else "a"
    cause = f"{shown(name)} is {article} {kind} node, and only discrete chance nodes can be read"
    return malformed(line, cause, "Remove it, or turn it into a discrete chance node with a table")


def left_to_function(line: int, name: str) -> FileError:
    """The error for a table that is given by a formula, which only the tool that wrote it can work out."""
    cause = f"the table of {shown(name)} has rows left to a function, which is not read"
    return malformed(line, cause, "Export the network with every row written out")


def too_deep(line: int) -> FileError:
    """The error for nesting that passes ``MAX_LEVELS``."""
    return malformed(line, f"the nesting passes the limit of {MAX_LEVELS} levels", "Check that it is the right file")


def require_room(size: int, line: int, what: str) -> None:
    """Raise ``TooLargeError`` if ``what``, which takes ``size`` bytes, passes the memory limit."""
    try:
        limits.require_memory(size, what, "Use a smaller network")
    except TooLargeError as error:
        raise TooLargeError(f"line {line}: {error}") from None
