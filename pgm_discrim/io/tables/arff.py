"""Weka's ARFF files, by liac-arff."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import pandas as pd

from pgm_discrim.errors import FileError
from pgm_discrim.io.tables.cells import MIN_BLOCK_ROWS
from pgm_discrim.io.tables.delimited import checked_lines
from pgm_discrim.support.libraries import import_extra

# About how many cells a block holds, which bounds the memory that streaming takes.
_BLOCK_CELLS = 2**19
# How much of a faulty line an error quotes.
_SHOWN_CHARACTERS = 80
# A name or a value: in single quotes, in double quotes, or bare.
_WORD = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\s,{}'"][^\s,{}]*)"""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+(?P<name>{_WORD})(?:\s*\{{[\s,]*(?P<states>{_WORD}(?:[\s,]+{_WORD})*)[\s,]*\}}\s*(?:%.*)?"
    r"|\s+(?:(?P<numeric>numeric|real|integer)|string|date)\b.*)",
    re.IGNORECASE,
)
_TOKEN = re.compile(rf"(?P<comment>%.*)|{_WORD}|[^\s,]")
_NEEDS_SPLITTING = re.compile(r"[\s%]|^,|,$|,,")


def is_arff(head: bytes) -> bool:
    """Whether the first line of a file that is not blank or a comment declares a relation."""
    # Without its NUL bytes and byte-order mark, UTF-16 reads as ASCII does.
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    lines = (line.strip() for line in text.splitlines())
    first = next((line for line in lines if line and not line.startswith(b"%")), b"")
    return bool(re.match(rb"@relation\s", first, re.IGNORECASE))


class ArffTable:
    """An ARFF file, whose rows come from ``blocks``. ``stream`` is as ``opened`` gives it."""

    def __init__(self, stream: IO[bytes], name: str, encoding: str | None) -> None:
        self._name = name
        self._lines = checked_lines(stream, name, encoding)
        # The line that liac-arff is reading, and its number.
        self._line = ""
        self._line_number = 0
        self._is_numeric: dict[str, bool] = {}  # For each attribute, in order, whether it is numeric.
        self._in_data = False

    def blocks(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Each block of rows twice, indexed by line number: as the file's text, and with the declared types.

        A nominal attribute is categorical, with its states in their declared order. Strings and dates are text.
        """
        arff = import_extra("arff", "arff", "liac-arff")
        try:
            file = arff.load(self._restated_lines(), return_type=arff.DENSE_GEN)
            kinds = [kind for _, kind in file["attributes"]]
            rows = ((self._line_number, row) for row in file["data"])
            block_rows = max(MIN_BLOCK_ROWS, _BLOCK_CELLS // len(kinds))
            yield self._frames(list(islice(rows, block_rows)), kinds)  # A file with no rows gives one empty block.
            while block := list(islice(rows, block_rows)):
                yield self._frames(block, kinds)
        except FileError:
            raise
        except (arff.ArffException, ValueError, csv.Error) as error:
            raise self._fault(self._cause_of(error, arff)) from error

    def _frames(self, block: list[tuple[int, Any]], kinds: list[Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Rows, given with their line numbers, as a frame of the file's text and a frame with the declared types."""
        index = pd.Index([number for number, _ in block], name="line", dtype=int)
        text = pd.DataFrame([row for _, row in block], index, list(self._is_numeric), dtype=object)
        typed = {name: self._typed(text[name], kind) for name, kind in zip(text, kinds, strict=True)}
        return text.where(text.notna(), "?"), pd.DataFrame(typed)

    def _cause_of(self, error: Exception, arff: Any) -> str:
        """What is wrong with the current line, given the error that the module ``arff`` raised on it."""
        if not self._in_data:
            return "the header does not run from @relation through each @attribute to @data"
        if re.search(r",\s*\{[^{}]*\}$", self._line):
            return "the row has a weight in braces, and weights are not read"
        if isinstance(error, arff.BadNominalValue):
            return "a value is not among its attribute's declared states"
        if isinstance(error, arff.BadDataFormat):
            return f"the row does not have one value for each of the {len(self._is_numeric)} attributes"
        return "the row is not a list of values between commas, with quotes around any that has a space"

    def _fault(self, cause: str) -> FileError:
        excerpt = self._line[:_SHOWN_CHARACTERS]
        return FileError(f"{self._name}, line {self._line_number}: {cause}. Correct {excerpt!r}.")

    def _restated_lines(self) -> Iterator[str]:
        """The file's lines, with the declarations in the one form that liac-arff reads as Weka does.

        Left alone, it refuses dates and tabs, cuts the fraction off an ``integer``, and takes exponential time over
        a faulty list of states. So every attribute that is not nominal is declared to it as a string.
        """
        for number, line in enumerate(self._lines, 1):
            self._line_number = number
            self._line = line.strip()
            header_line = "" if self._in_data else self._line.lower()
            if header_line.startswith("@attribute"):
                yield self._restated_attribute()
            elif header_line.startswith("@data"):
                self._in_data = bool(self._is_numeric)  # With no attributes, the fault is still the header's.
                yield "@data"
                yield self._restated_row(self._line[len("@data") :].strip())
            elif header_line.startswith("@relation"):
                yield "@relation table"
            else:
                yield self._restated_row(self._line)

    def _restated_row(self, line: str) -> str:
        """A row without its comment, and with single commas between its values. Weka also parts them by white space."""
        if not (self._in_data and _NEEDS_SPLITTING.search(line)):
            return line
        tokens = list(_TOKEN.finditer(line))
        if tokens and tokens[-1]["comment"]:
            line = line[: tokens.pop().start()].rstrip()
        values = [token[0] for token in tokens]
        is_sparse_or_misquoted = not {"{", "'", '"'}.isdisjoint(values)
        if is_sparse_or_misquoted or len(values) != len(self._is_numeric):
            return line
        return ",".join(values)

    def _restated_attribute(self) -> str:
        """Note the name and the type that the current line declares, and give the declaration for the library."""
        declaration = _ATTRIBUTE.fullmatch(self._line)
        if not declaration:
            raise self._fault(
                "an attribute needs a name, then numeric, string, date or {its, states}, with quotes around any name "
                "that has a space. Relational attributes are not read"
            )
        name = declaration["name"]
        if name[0] in "'\"":
            name = re.sub(r"\\(.)", r"\1", name[1:-1])
        if name in self._is_numeric:
            raise self._fault(f"the attribute {name!r} is declared twice")
        self._is_numeric[name] = bool(declaration["numeric"])

        kind = "string"
        if declaration["states"]:
            states = re.findall(_WORD, declaration["states"])
            kind = "{" + ",".join(states) + "}"
        return f"@attribute a{len(self._is_numeric)} {kind}"

    def _typed(self, column: pd.Series[Any], kind: list[str | None] | str) -> pd.Series[Any]:
        """A column of text and None with its declared type. ``kind`` is a list for a nominal attribute's states."""
        if isinstance(kind, list):
            return column.astype(pd.CategoricalDtype([state for state in dict.fromkeys(kind) if state is not None]))
        if not self._is_numeric[str(column.name)]:
            return column.where(column.notna(), float("nan")).infer_objects()

        numbers = {}
        for text in column.dropna().unique():
            try:
                numbers[text] = int(text) if re.fullmatch(r"[+-]?[0-9]{1,18}", text) else float(text)
            except ValueError as error:
                raise FileError(
                    f"{self._name}, line {(column == text).idxmax()}: {text!r} is not a number, but {column.name!r} is "
                    "numeric. Correct it, or write ? for a missing value."
                ) from error
        return pd.Series([numbers.get(text, float("nan")) for text in column], column.index)
