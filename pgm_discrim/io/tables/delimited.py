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
from pgm_discrim.io.tables.cells import MIN_BLOCK_ROWS, column_names, without_empty_rows
from pgm_discrim.io.tables.dialect import Record, records, sampled_rows, sniff
from pgm_discrim.io.tables.header import filled_width, header_cells
from pgm_discrim.support.wording import counted, listing, option

# How many lines are looked at to find the separator and the header.
_SAMPLE_LINES = 200
# About how many cells a block holds, which bounds the memory that streaming takes.
_BLOCK_CELLS = 2**19
# How many times as many rows a block has when its columns are categorical, and so take less memory.
_CODED_BLOCK_FACTOR = 4
_CODED_ROWS = 2**14  # In a shorter block, categories cost more per column than they save.
_BATCH_LINES = 256  # Lines that are checked at once for bytes that are not text.


def checked_lines(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[str]:
    """The lines of a file from ``opened``. Bytes that are not text raise an error with the line's number."""
    return chain.from_iterable(_checked_batches(text_lines(stream, name, encoding), name))


def _checked_batches(lines: Iterator[str], name: str) -> Iterator[list[str]]:
    """The lines in lists of ``_BATCH_LINES``, checked to be text, and without a byte-order mark."""
    n_earlier_lines = 0
    try:
        while True:
            batch: list[str] = []
            batch.extend(islice(lines, _BATCH_LINES))  # If this fails, the lines before the fault are still counted.
            if not batch:
                return
            if "\0" in "".join(batch):
                number = next(number for number, line in enumerate(batch, n_earlier_lines + 1) if "\0" in line)
                raise FileError(
                    f"{name}, line {number}: a NUL byte makes this binary, or truncated UTF-16. Export the table again."
                )
            if n_earlier_lines == 0:
                batch[0] = batch[0].removeprefix("\ufeff")
            yield batch
            n_earlier_lines += len(batch)
    except UnicodeError as error:
        raise FileError(
            f"{name}, after line {n_earlier_lines + len(batch)}: the file is binary, truncated or not text ({error}). "
            f"Save it as UTF-8, or name its encoding with {option('encoding')}."
        ) from error


class TextTable:
    """A text table whose header has been read, and whose rows come from ``blocks``.

    ``stream`` is as ``opened`` gives it, and the options are those of ``read_table``.

    Attributes
    ----------
    sep
        The separator.
    columns
        The names in the header.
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
        self._header_line = dialect.header_line
        self._lines = chain(sample[dialect.header_line - 1 :], lines)
        _, header, text = next(self._records(self._lines, dialect.header_line))
        self._next_line = dialect.header_line + text.count("\n")

        place = f"{name}, line {dialect.header_line}"
        if dialect.header_line > 1:  # The line above the header may hold some of the names.
            rows = [cells for _, cells in sampled_rows(sample, self.sep, dialect.header_line - 1)]
            if rows[1:2] == [header]:
                header = header_cells(rows, place, is_guess=header_line is None)
        self.columns = column_names(header, place)
        self._skipped: list[int] = []

    def _records(self, lines: Iterator[str], first_line: int) -> Iterator[Record]:
        """The ``records`` of lines that start at ``first_line``, with the csv module's errors given a place."""
        next_line = first_line
        try:
            for record in records(lines, self.sep, first_line):
                number, _, text = record
                next_line = number + text.count("\n")
                yield record
        except csv.Error as error:
            raise FileError(f"{self._name}, line {next_line}: {error}. Look for a quote that is not closed.") from error

    def _stray_quotes_checked(self) -> Iterator[Record]:
        """The records, with a warning where a quoted cell runs over lines that would each be a whole row.

        The quotes may then be text, such as a ditto mark and a sign for inches. Between tabs they are taken for
        text, since such files seldom quote, and their cells hardly ever hold a tab.
        """
        doubtful = []
        for number, cells, text in self._records(self._lines, self._next_line):
            spans_lines = text.find("\n", 0, -1) >= 0
            if spans_lines:
                rows = [(i, line.split(self.sep)) for i, line in enumerate(text.split("\n"), number) if line.strip()]
                if len(rows) > 1 and all(len(row) == len(self.columns) for _, row in rows):
                    doubtful.append(number)
                    if self.sep == "\t":
                        for i, row in rows:
                            yield i, row, "\t".join(map(_quoted, row)) + "\n"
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
        bare_lines: list[int] = []
        for number, cells, text in self._stray_quotes_checked():
            n_filled = filled_width(cells)
            if not n_filled and not (width == 1 and '"' in text):  # A single column writes a missing value as "".
                if len(cells) >= width or width == 1:
                    bare_lines.append(number)
                continue
            if len(cells) < width or n_filled > width:
                raise self._ragged_row(number, n_cells=max(n_filled, min(len(cells), width)))

            if bare_lines:
                if width == 1:
                    self._skipped += bare_lines
                else:
                    empty_row = self.sep.join(['""'] * width) + "\n"
                    yield from ((line, empty_row) for line in bare_lines)
                bare_lines.clear()
            yield number, text

    def _ragged_row(self, number: int, n_cells: int) -> FileError:
        """The error for a line that has fewer or more cells than the header."""
        return FileError(
            f"{self._name}, line {number}: {counted(n_cells, 'cell')} where the header on line {self._header_line} "
            f"has {len(self.columns)}. The file is ragged or truncated. Correct that line, or name the separator with "
            f"{option('sep')} or the header's line with {option('header_line')}."
        )

    def blocks(self, coded: bool = False) -> Iterator[pd.DataFrame]:
        """The rows as frames of cells, indexed by line number. A header alone gives one empty frame.

        With ``coded``, the columns of long blocks are categorical.
        """
        block_rows = max(MIN_BLOCK_ROWS, _BLOCK_CELLS // len(self.columns))
        plain_block_rows = _CODED_BLOCK_FACTOR * block_rows if coded else block_rows
        frames = chain(self._plain_blocks(plain_block_rows, coded), self._checked_blocks(block_rows))
        first_frame = next(frames, self._frame([], ""))
        return without_empty_rows(chain([first_frame], frames), self._name, self._skipped)

    def _plain_blocks(self, block_rows: int, coded: bool) -> Iterator[pd.DataFrame]:
        """The first blocks, as long as they have no quotes and every line has the header's number of separators."""
        if self.sep == " " or len(self.columns) == 1:
            return
        while lines := list(islice(self._lines, block_rows)):
            self._extend_past_bare_lines(lines, limit=2 * block_rows)
            text = "".join(lines)
            separator_counts = set(map(str.count, lines, repeat(self.sep)))
            ends_with_data = filled_width(lines[-1].split(self.sep)) > 0
            if '"' in text or separator_counts != {len(self.columns) - 1} or not ends_with_data:
                self._lines = chain(lines, self._lines)  # They are put back for ``_checked_blocks``.
                return
            numbers = range(self._next_line, self._next_line + len(lines))
            yield self._frame(numbers, text, coded and len(lines) > _CODED_ROWS)
            self._next_line = numbers.stop

    def _extend_past_bare_lines(self, lines: list[str], limit: int) -> None:
        """Read on into ``lines`` until the last has data. Only data after it makes a line of separators a row."""
        blank_characters = self.sep + string.whitespace
        while not lines[-1].strip(blank_characters) and len(lines) < limit:
            line = next(self._lines, "")
            if not line:
                return
            lines.append(line)

    def _checked_blocks(self, block_rows: int) -> Iterator[pd.DataFrame]:
        """The remaining blocks, in which the csv module has counted each row's cells."""
        rows = self._rows()
        while block := list(islice(rows, block_rows)):
            yield self._frame([number for number, _ in block], "".join(text for _, text in block))

    def _frame(self, numbers: Sequence[int], text: str, coded: bool = False) -> pd.DataFrame:
        """Split rows, given as their line numbers and their text, into a frame of cells without padding."""
        index = pd.Index(numbers, name="line", dtype=int)
        if not text:
            return pd.DataFrame(index=index, columns=self.columns, dtype=object)

        # A first row of words, which is dropped below, keeps categories of numerals from becoming numbers.
        dummy_row = self.sep.join(['"text"'] * len(self.columns)) + "\n"
        try:
            table = pd.read_csv(
                io.BytesIO((dummy_row + text).encode()),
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
        # Each distinct text is stripped only once.
        codes, texts = pd.factorize(table.to_numpy()[1:].ravel("F"))
        stripped_texts = np.array([text.strip() for text in texts], dtype=object)
        cells = stripped_texts[codes].reshape((len(index), -1), order="F")
        return pd.DataFrame(cells, index=index, columns=self.columns, dtype=object)


def _quoted(cell: str) -> str:
    """A cell as CSV writes one in quotes."""
    return '"' + cell.replace('"', '""') + '"'


def _stripped(cells: Any) -> pd.Categorical:
    """A categorical of text, without padding. The empty text is always among its categories."""
    stripped_categories = np.array([*map(str.strip, cells.categories.tolist()), ""], dtype=object)
    new_code_of_category, texts = pd.factorize(stripped_categories)
    codes = new_code_of_category.astype(np.int32)[cells.codes]
    return pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object), validate=False)
