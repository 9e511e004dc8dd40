"""Tables as people save them: CSV, TSV, workbooks, ARFF and Parquet."""

from __future__ import annotations

import os
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import FileError, InputError
from pgm_discrim.io.files import FilePath, name_of, opened
from pgm_discrim.io.tables.arff import ArffTable, is_arff
from pgm_discrim.io.tables.cells import blanked, typed_table
from pgm_discrim.io.tables.delimited import TextTable
from pgm_discrim.io.tables.extra_rows import without_totals, without_units_row
from pgm_discrim.io.tables.numerals import Numerals
from pgm_discrim.io.tables.parquet import is_parquet, parquet_blocks
from pgm_discrim.io.tables.workbooks import is_workbook, sheet_cells
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.spelling import BLANKS, NUMBER, refuse_gaps_by_column
from pgm_discrim.support.arguments import require_choice, require_count
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import option

# Blocks of rows, each as it stands in the file and as it is to be read.
_Blocks = Iterator[tuple[pd.DataFrame, pd.DataFrame]]


@dataclass(frozen=True)
class TableFormat:
    """The options of ``read_table`` that describe a file, checked. None means "work it out from the file"."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    missing_values: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n' or not self.sep.isascii()):
            raise InputError(f"sep must be one ASCII character, such as ';'; got {self.sep!r}.")
        if self.decimal is not None:
            require_choice("decimal", self.decimal, ".,")
        if self.header_line is not None:
            require_count("header_line", self.header_line, 1)
        if self.sheet is not None and not isinstance(self.sheet, str):
            raise InputError(f"sheet must be the name of a sheet, as text; got {self.sheet!r}.")


@contextmanager
def _opened_table(
    path: FilePath, form: TableFormat, *, whole: bool, exact: bool = False, coded: bool = False
) -> Iterator[tuple[_Blocks, Numerals | None]]:
    """Open a table of any format, and give its blocks and the reader of their numbers.

    That reader is None for ARFF and Parquet, which declare their columns' types. ``whole`` and ``exact`` are for
    ``parquet_blocks``. With ``coded``, the columns of a text file may be categorical.
    """
    name = name_of(path)
    no_sheets = FileError(f"{name} is not a workbook, so it has no sheets. Leave out {option('sheet')}.")
    expanded_path = os.path.expanduser(path)
    if path != "-" and os.path.isdir(expanded_path):
        if form.sheet is not None:
            raise no_sheets
        folder = Path(expanded_path).resolve()
        yield _each_twice(parquet_blocks(folder, name, whole=whole, exact=exact)), None
        return

    with opened(path, workbooks=True) as (head, stream):
        if is_workbook(head):
            cells = sheet_cells(stream, name, form.sheet, form.header_line)
            yield _each_twice(_cases(cells, name)), Numerals(name, ",", form.decimal)
        elif form.sheet is not None:
            raise no_sheets
        elif is_parquet(head):
            yield _each_twice(parquet_blocks(stream, name, whole=whole, exact=exact)), None
        elif is_arff(head):
            yield ArffTable(stream, name, form.encoding).blocks(), None
        else:
            table = TextTable(stream, name, form.sep, form.encoding, form.header_line)
            yield _each_twice(_cases(table.blocks(coded), name)), Numerals(name, table.sep, form.decimal)


def _cases(blocks: Iterator[pd.DataFrame], name: str) -> Iterator[pd.DataFrame]:
    """The blocks of cells without a first row of units, or last rows of totals."""
    return without_totals(without_units_row(blocks, name), name)


def _each_twice(blocks: Iterator[pd.DataFrame]) -> _Blocks:
    """Each block paired with itself, for a format whose cells are read as they stand in the file."""
    return ((block, block) for block in blocks)


def _gap_spellings(missing_values: Collection[Any] | None) -> list[Any]:
    """The user's ``missing_values``, with each number both as text and as a number, since files hold either."""
    if missing_values is None:
        return []
    refuse_gaps_by_column(missing_values)
    if isinstance(missing_values, str):
        missing_values = [missing_values]
    numerals = [text for text in map(str, missing_values) if NUMBER.fullmatch(text)]
    return [*missing_values, *numerals, *map(float, numerals)]


@interruptible
def read_table(
    path: FilePath,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_line: int | None = None,
    missing_values: Collection[str] | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, ARFF, a workbook (.xlsx, .xls or .ods) or Parquet, compressed or not.

    The separator, decimal mark, encoding and header line are worked out from the file. Where it is ambiguous,
    the error names the option that settles it. Columns of numbers or of booleans get those types. Codes that
    numbers would spoil stay text: 02100, or 3.10 beside 3.1. ARFF and Parquet keep the types that they declare.

    Parameters
    ----------
    path
        The file, a folder of Parquet files, or ``"-"`` for standard input. Its format and compression are told from
        its contents, not its name.
    sep
        The character between cells. By default it is worked out among comma, semicolon, tab and pipe.
    decimal
        The decimal mark, ``"."`` or ``","``. By default it is worked out from the numbers.
    encoding
        The name of a Python codec. By default it is worked out, among Unicode and the usual code pages.
    header_line
        The header's line number, or its row in a workbook, counted from 1. By default, the first that is not a title,
        a comment or blank.
    missing_values
        The text that marks a missing value, beside an empty cell. By default ``?``. Words such as ``NA``, ``None`` and
        ``null`` then stay text, since they may be states, except in a column of measurements.
    sheet
        The name of the sheet to read. It is needed if more than one visible sheet of a workbook has anything on it.

    Returns
    -------
    pandas.DataFrame
        A column per name in the header and a row per line of data, with NaN for each missing value.

    Examples
    --------
    >>> _ = (folder / "rows.csv").write_text("Survey\\n\\nage;smokes\\n41,5; yes\\n?;no\\n")
    >>> pgd.read_table(folder / "rows.csv")
        age smokes
    0  41.5    yes
    1   NaN     no
    """
    gaps = _gap_spellings(missing_values)
    form = TableFormat(sep, decimal, encoding, header_line, sheet)
    with _opened_table(path, form, whole=True) as (blocks, numerals):
        if numerals is not None:
            uses_default_gaps = missing_values is None
            cells = (blanked(block, BLANKS if uses_default_gaps else gaps) for _, block in blocks)
            return typed_table(cells, numerals, words_may_be_gaps=uses_default_gaps)
        typed_blocks = [block for _, block in blocks]

    # ARFF comes in blocks that are indexed by line, and Parquet as one frame that keeps its index.
    is_indexed_by_line = typed_blocks[0].index.name == "line"
    table = pd.concat(typed_blocks, ignore_index=True) if is_indexed_by_line else typed_blocks[0]
    return _without_gaps(table, gaps)


def _without_gaps(table: pd.DataFrame, gaps: list[Any]) -> pd.DataFrame:
    """A table whose columns have declared types, with these values made missing."""
    table = table.copy(deep=False)
    if not gaps:
        return table
    for name, column in table.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            table[name] = column.cat.remove_categories([state for state in column.cat.categories if state in gaps])
        elif column.dtype.kind in "iufOU":  # Numbers and text.
            is_gap = column.isin(gaps)
            if is_gap.any():
                table[name] = column.mask(is_gap)
    return table


def table_blocks(
    path: FilePath,
    form: TableFormat,
    numeric: Collection[Hashable],
    missing_values: Collection[Any] | None = None,
    *,
    exact: bool = False,
    coded: bool = False,
) -> _Blocks:
    """Stream a file's rows in blocks, so that a table of any length can be predicted.

    Each block comes twice, with the same rows: as it stands in the file, and for a model. The model's cells stay
    text, to be matched with its states, except that numerals become numbers in the columns of the ``numeric``
    variables. So a column's type never depends on which rows share a block. ``missing_values`` are those that the
    model was fitted with. ``exact`` keeps a Parquet file's integers from becoming floats beside a missing value.
    ``coded`` lets text be categorical, which is quicker to score. The index is the line number, or the row number.
    """
    file_gaps = _gap_spellings(form.missing_values)
    all_gaps = _gap_spellings(missing_values) + file_gaps
    with _opened_table(path, form, whole=False, exact=exact, coded=coded) as (blocks, numerals):
        for original, block in blocks:
            if numerals is None:
                yield original, _without_gaps(block, file_gaps)
            else:
                yield original, _with_numbers(blanked(block, all_gaps), numeric, numerals)


def _with_numbers(cells: pd.DataFrame, numeric: Collection[Hashable], numerals: Numerals) -> pd.DataFrame:
    """A block of cells with numbers in the columns of the ``numeric`` variables, and text in the others."""
    positions = match_columns(list(numeric), cells.columns.tolist()).values()
    numeric_columns = [cells.columns[j] for j in positions]
    numerals.expect(numeric_columns)
    rows = numerals.observed(cells).copy(deep=False)
    for name in numeric_columns:
        replacements = numerals.values(rows[name]) | numerals.respelled(rows[name])
        rows[name] = _replaced(rows[name], replacements)

    is_from_workbook = rows.index.name == "row"
    if is_from_workbook:  # It may have a number in a column of text, which read_table makes text too.
        rows = rows.apply(lambda column: column if column.name in numeric_columns else column.map(str))
    return rows


def _replaced(column: pd.Series[Any], replacements: Mapping[Any, Any]) -> pd.Series[Any]:
    """The column with some cells replaced. It holds floats if it then has only numbers and empty cells."""
    codes, distinct_cells = pd.factorize(column)
    new_cells = [None if cell == "" else replacements.get(cell, cell) for cell in distinct_cells.tolist()]
    replaced = pd.Series(new_cells, dtype=object)
    if pd.api.types.infer_dtype(replaced) in ("floating", "mixed-integer-float"):
        return pd.Series(replaced.to_numpy(dtype=np.float64, na_value=np.nan)[codes], column.index)
    return pd.Series(replaced.to_numpy()[codes], column.index, dtype=object)
