"""Weka's ARFF files, by liac-arff."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import pandas as pd

from pgm_discrim.errors import FileError
from pgm_discrim.io.tables.delimited import checked_lines
from pgm_discrim.support.libraries import import_extra

# About how many cells a block holds, which bounds the memory that streaming takes.
_BLOCK_CELLS = 2**19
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
    lines = (line.strip() for line in head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").splitlines())
    first = next((line for line in lines if line and not line.startswith(b"%")), b"")
    return bool(re.match(rb"@relation\s", first, re.IGNORECASE))


class ArffTable:
    """An ARFF file, whose rows come from ``blocks``. ``stream`` is as ``opened`` gives it."""

    def __init__(self, stream: IO[bytes], name: str, encoding: str | None) -> None:
        self._name = name
        self._lines = checked_lines(stream, name, encoding)
        self._number, self._line = 0, ""  # The line that the library is reading.
        self._numeric: dict[str, bool] = {}  # For each attribute, in order, whether it is numeric.
        self._in_data = False

    def blocks(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Each block of rows twice, indexed by line number: as the file's text, and with the declared types.

        A nominal attribute is categorical, with its states in their declared order. Strings and dates are text.
        """
        arff = import_extra("arff", "arff", "liac-arff")
        try:
            file = arff.load(self._restated(), return_type=arff.DENSE_GEN)
            kinds = [kind for _, kind in file["attributes"]]
            rows = ((self._number, row) for row in file["data"])
            size = max(16, _BLOCK_CELLS // len(kinds))
            for block in chain([list(islice(rows, size))], iter(lambda: list(islice(rows, size)), [])):
                index = pd.Index([number for number, _ in block], name="line", dtype=int)
                text = pd.DataFrame([row for _, row in block], index, list(self._numeric), dtype=object)
                typed = {name: self._typed(text[name], kind) for name, kind in zip(text, kinds, strict=True)}
                yield text.where(text.notna(), "?"), pd.DataFrame(typed)
        except FileError:
            raise
        except (arff.ArffException, ValueError, csv.Error) as error:
            if not self._in_data:
                cause = "the header does not run from @relation through each @attribute to @data"
            elif re.search(r",\s*\{[^{}]*\}$", self._line):
                cause = "the row has a weight in braces, and weights are not read"
            elif isinstance(error, arff.BadNominalValue):
                cause = "a value is not among its attribute's declared states"
            elif isinstance(error, arff.BadDataFormat):
                cause = f"the row does not have one value for each of the {len(self._numeric)} attributes"
            else:
                cause = "the row is not a list of values between commas, with quotes around any that has a space"
            raise self._fault(cause) from error

    def _fault(self, cause: str) -> FileError:
        return FileError(f"{self._name}, line {self._number}: {cause}. Correct {self._line[:80]!r}.")

    def _restated(self) -> Iterator[str]:
        """The file's lines, with the declarations in the one form that liac-arff reads as Weka does.

        Left alone, it refuses dates and tabs, cuts the fraction off an ``integer``, and takes exponential time over
        a faulty list of states. So every attribute that is not nominal is declared to it as a string.
        """
        for number, line in enumerate(self._lines, 1):
            self._number, self._line = number, line.strip()
            keyword = "" if self._in_data else self._line.lower()
            self._in_data |= keyword.startswith("@data") and bool(self._numeric)
            if keyword.startswith("@attribute"):
                yield self._attribute()
            elif keyword.startswith("@data"):
                yield from ("@data", self._row(self._line[5:].strip()))
            else:
                yield "@relation table" if keyword.startswith("@relation") else self._row(self._line)

    def _row(self, line: str) -> str:
        """A row without its comment, and with single commas between its values. Weka also parts them by white space."""
        if not (self._in_data and _NEEDS_SPLITTING.search(line)):
            return line
        tokens = list(_TOKEN.finditer(line))
        if tokens and tokens[-1]["comment"]:
            line = line[: tokens.pop().start()].rstrip()
        values = [token[0] for token in tokens]
        return ",".join(values) if len(values) == len(self._numeric) and not {"{", "'", '"'} & set(values) else line

    def _attribute(self) -> str:
        """Note the name and the type that the current line declares, and give the declaration for the library."""
        if not (found := _ATTRIBUTE.fullmatch(self._line)):
            raise self._fault(
                "an attribute needs a name, then numeric, string, date or {its, states}, with quotes around any name "
                "that has a space. Relational attributes are not read"
            )
        name = re.sub(r"\\(.)", r"\1", found["name"][1:-1]) if found["name"][0] in "'\"" else found["name"]
        if name in self._numeric:
            raise self._fault(f"the attribute {name!r} is declared twice")
        self._numeric[name] = bool(found["numeric"])
        kind = "{" + ",".join(re.findall(_WORD, found["states"])) + "}" if found["states"] else "string"
        return f"@attribute a{len(self._numeric)} {kind}"

    def _typed(self, column: pd.Series[Any], kind: list[str | None] | str) -> pd.Series[Any]:
        """A column of text and None with its declared type. ``kind`` is a list for a nominal attribute's states."""
        if isinstance(kind, list):
            return column.astype(pd.CategoricalDtype([state for state in dict.fromkeys(kind) if state is not None]))
        if not self._numeric[str(column.name)]:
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
