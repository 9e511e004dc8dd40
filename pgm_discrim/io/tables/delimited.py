"""The cells of a CSV or TSV file as text, a block of rows at a time.

pandas' parser makes the columns. It pads short rows silently and knows no line numbers, so the csv module
goes first, to count each row's cells, wherever counting separators would not do.
"""

from __future__ import annotations

import csv
import io
import string
from collections.abc import Iterator, Sequence
from itertools import chain, islice, repeat
from typing import IO, Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import FileError, warn
from pgm_discrim.io.decoding import text_lines
from pgm_discrim.io.tables.cells import column_names, without_empty_rows
from pgm_discrim.io.tables.dialect import records, sampled_rows, sniff
from pgm_discrim.io.tables.header import filled_width, header_cells
from pgm_discrim.support.wording import counted, listing, option

# How many lines are looked at to find the separator and the header.
_SAMPLE_LINES = 200
# About how many cells a block holds, which bounds the memory that streaming takes.
_BLOCK_CELLS = 2**19

_CODED_ROWS = 2**14  # In a shorter block, categories cost more per column than they save.
_BATCH_LINES = 256  # Lines that are checked at once for bytes that are not text.


def checked_lines(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[str]:
    """The lines of a file from ``opened``. Bytes that are not text raise an error with the line's number."""
    return chain.from_iterable(_checked_batches(text_lines(stream, name, encoding), name))


def _checked_batches(lines: Iterator[str], name: str) -> Iterator[list[str]]:
    number, batch = 0, list[str]()
    try:
        while batch.extend(islice(lines, _BATCH_LINES)) or batch:  # type: ignore[func-returns-value]
            if "\0" in "".join(batch):
                number += 1 + next(place for place, line in enumerate(batch) if "\0" in line)
                raise FileError(
                    f"{name}, line {number}: a NUL byte makes this binary, or truncated UTF-16. Export the table again."
                )
            batch[0] = batch[0] if number else batch[0].removeprefix("\ufeff")
            yield batch
            number, batch = number + len(batch), []
    except UnicodeError as error:
        raise FileError(
            f"{name}, after line {number + len(batch)}: the file is binary, truncated or not text ({error}). "
            f"Save it as UTF-8, or name its encoding with {option('encoding')}."
        ) from error


class TextTable:
    """A text table whose header has been read, and whose rows come from ``blocks``.

    ``stream`` is as ``opened`` gives it, and the options are those of ``read_table``.

    Attributes
    ----------
    sep, columns
        The separator, and the names in the header.
    """

    def __init__(
        self, stream: IO[bytes], name: str, sep: str | None, encoding: str | None, header_line: int | None
    ) -> None:
        self._name = name
        lines = checked_lines(stream, name, encoding)
        sample = list(islice(lines, _SAMPLE_LINES + (header_line or 0)))
        if not any(line.strip() for line in sample[(header_line or 1) - 1 :]):
            raise FileError(
                f"{name} is empty from line {header_line or 1} on. Save it again, or check {option('header_line')}."
            )
        dialect = sniff(sample, name, sep, header_line)
        self.sep = dialect.sep
        self._lines = chain(sample[dialect.header_line - 1 :], lines)
        _, header, text = next(self._parsed(self._lines, dialect.header_line))
        self._next_line = dialect.header_line + text.count("\n")
        self._header_line = dialect.header_line
        place = f"{name}, line {dialect.header_line}"
        if dialect.header_line > 1:
            rows = [cells for _, cells in sampled_rows(sample, self.sep, dialect.header_line - 1)]
            if rows[1:2] == [header]:
                header = header_cells(rows, place, is_guess=header_line is None)
        self.columns = column_names(header, place)
        self._skipped: list[int] = []

    def _parsed(self, lines: Iterator[str], number: int) -> Iterator[tuple[int, list[str], str]]:
        """The ``records`` of lines that start at line ``number``, with the csv module's errors given a place."""
        try:
            for record in records(lines, self.sep, number):
                number = record[0] + record[2].count("\n")
                yield record
        except csv.Error as error:
            raise FileError(f"{self._name}, line {number}: {error}. Look for a quote that is not closed.") from error

    def _stray_quotes_checked(self) -> Iterator[tuple[int, list[str], str]]:
        """The records, with a warning where a quoted cell runs over lines that would each be a whole row.

        The quotes may then be text, such as a ditto mark and a sign for inches. Between tabs they are taken for
        text, since such files seldom quote, and their cells hardly ever hold a tab.
        """
        doubtful = []
        for number, cells, text in self._parsed(self._lines, self._next_line):
            if text.find("\n", 0, -1) >= 0:
                lines = [(i, line.split(self.sep)) for i, line in enumerate(text.split("\n"), number) if line.strip()]
                if len(lines) > 1 and all(len(parts) == len(self.columns) for _, parts in lines):
                    doubtful.append(number)
                    if self.sep == "\t":
                        for i, parts in lines:
                            yield i, parts, "\t".join('"' + part.replace('"', '""') + '"' for part in parts) + "\n"
                        continue
            yield number, cells, text
        if doubtful:
            outcome = "Each line was read as a row" if self.sep == "\t" else "They were read as one row"
            warn(
                f"{self._name}, line {listing(doubtful)}: a quote opens a cell that runs over lines which look like "
                f'whole rows. {outcome}. A quote that is part of a cell should be doubled inside quotes, as in "5""".'
            )

    def _rows(self) -> Iterator[tuple[int, str]]:
        """Each data row's line number and text, once its number of cells is checked.

        Blank lines are left out. So are lines of nothing but separators ("bare" ones), if no data follows them.
        In a single column a blank line is a bare one, so among the data it is noted as skipped.
        """
        width = len(self.columns)
        bare: list[int] = []
        for number, cells, text in self._stray_quotes_checked():
            filled = filled_width(cells)
            if not filled and not (width == 1 and '"' in text):  # That is how a single column writes a missing value.
                bare += [number] if len(cells) >= width or width == 1 else []
                continue
            if len(cells) < width or filled > width:
                found = counted(max(filled, min(len(cells), width)), "cell")
                raise FileError(
                    f"{self._name}, line {number}: {found} where the header on line {self._header_line} has {width}. "
                    f"The file is ragged or truncated. Correct that line, or name the separator with "
                    f"{option('sep')} or the header's line with {option('header_line')}."
                )
            if bare:
                if width == 1:
                    self._skipped += bare
                else:
                    yield from ((line, self.sep.join(['""'] * width) + "\n") for line in bare)
                bare.clear()
            yield number, text

    def blocks(self, coded: bool = False) -> Iterator[pd.DataFrame]:
        """The rows as frames of cells, indexed by line number. A header alone gives one empty frame.

        With ``coded``, the columns of long blocks are categorical.
        """
        size = max(16, _BLOCK_CELLS // len(self.columns))
        frames = chain(self._plain_blocks(4 * size if coded else size, coded), self._checked_blocks(size))
        return without_empty_rows(chain([next(frames, self._frame([], ""))], frames), self._name, self._skipped)

    def _plain_blocks(self, size: int, coded: bool) -> Iterator[pd.DataFrame]:
        """The first blocks, as long as they have no quotes and every line has the header's number of separators."""
        blank = self.sep + string.whitespace
        while self.sep != " " and len(self.columns) > 1 and (lines := list(islice(self._lines, size))):
            while not lines[-1].strip(blank) and len(lines) < 2 * size and (line := next(self._lines, "")):
                lines.append(line)  # Only data after it makes a line of separators a row.
            text, counts = "".join(lines), set(map(str.count, lines, repeat(self.sep)))
            if '"' in text or counts != {len(self.columns) - 1} or not filled_width(lines[-1].split(self.sep)):
                self._lines = chain(lines, self._lines)
                return
            numbers = range(self._next_line, self._next_line + len(lines))
            yield self._frame(numbers, text, coded and len(lines) > _CODED_ROWS)
            self._next_line = numbers.stop

    def _checked_blocks(self, size: int) -> Iterator[pd.DataFrame]:
        rows = self._rows()
        while block := list(islice(rows, size)):
            yield self._frame([number for number, _ in block], "".join(text for _, text in block))

    def _frame(self, numbers: Sequence[int], text: str, coded: bool = False) -> pd.DataFrame:
        """Split rows, given as their line numbers and their text, into a frame of cells without padding."""
        index = pd.Index(numbers, name="line", dtype=int)
        if not text:
            return pd.DataFrame(index=index, columns=self.columns, dtype=object)
        words = self.sep.join(['"text"'] * len(self.columns)) + "\n"  # Or categories of numerals would become numbers.
        try:
            table = pd.read_csv(
                io.BytesIO((words + text).encode()),
                sep=self.sep,
                header=None,
                usecols=None if coded else range(len(self.columns)),
                dtype="category" if coded else object,
                na_filter=False,
                skipinitialspace=self.sep != " ",
                skip_blank_lines=False,
                low_memory=False,
            )
        except ValueError as error:
            raise FileError(
                f"{self._name}, line {index[-1]}: a quote is not closed, so the file may be truncated. "
                "Close it, or copy the file again."
            ) from error
        if coded:
            columns = (_stripped(column.array[1:]) for _, column in table.items())
            return pd.DataFrame(dict(zip(self.columns, columns, strict=True)), index=index, copy=False)
        picks, texts = pd.factorize(table.to_numpy()[1:].ravel("F"))
        cells = np.array([text.strip() for text in texts], dtype=object)[picks].reshape((len(index), -1), order="F")
        return pd.DataFrame(cells, index=index, columns=self.columns, dtype=object)


def _stripped(cells: Any) -> pd.Categorical:
    """A categorical of text, without padding. The empty text is always among its categories."""
    picks, texts = pd.factorize(np.array([*map(str.strip, cells.categories.tolist()), ""], dtype=object))
    codes = picks.astype(np.int32)[cells.codes]
    return pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object), validate=False)
