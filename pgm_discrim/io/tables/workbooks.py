"""The cells of a workbook's sheet (.xlsx, .xls or .ods), by python-calamine."""

from __future__ import annotations

import datetime
import re
import zipfile
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import IO, Any
from xml.etree.ElementTree import ParseError, iterparse

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_discrim.errors import FileError, warn
from pgm_discrim.io.files import ZIP_SIGNATURE, seekable
from pgm_discrim.io.tables.cells import column_names, without_empty_rows
from pgm_discrim.io.tables.header import header_cells, header_place, starts_with_split_header
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.support.libraries import import_extra
from pgm_discrim.support.wording import listing, option

# How many rows are looked at to find the header.
_SAMPLE_ROWS = 200
_NOTES_SHEET = re.compile(r"read[ _-]?me.*|notes?|info|about|instructions|legend|code ?book|(data )?dictionary", re.I)
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_ODS_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_INT64_LIMIT = 2**63  # Whole numbers of this size or more stay floats.

_Merged = tuple[tuple[int, int], tuple[int, int]]
"""Merged cells: the row and column of the first, then of the last, counted from 0."""


def is_workbook(head: bytes) -> bool:
    """Whether a file from ``opened`` starts as a workbook does: as a zip archive, or as Excel's older container."""
    return head.startswith((ZIP_SIGNATURE, _XLS_SIGNATURE))


def sheet_cells(stream: IO[bytes], name: str, sheet: str | None, header_line: int | None) -> Iterator[pd.DataFrame]:
    """The table on one sheet, as one block of cells indexed by the sheet's row numbers.

    Numbers stay numbers. Everything else is the text that a CSV file would hold, with dates in ISO 8601. A formula
    gives the value that was saved with it, and an error such as #DIV/0! an empty cell.
    """
    sheet, rows, merged = _read_sheet(stream, name, sheet)
    name = f"{name}, sheet {sheet!r}"
    grid = np.array([_cells(column) for column in zip(*rows, strict=True)], dtype=object).T
    for (top, left), (bottom, _) in merged:  # Cells that are merged down a column all show the first one's value.
        grid[top : bottom + 1, left : left + 1] = grid[top : top + 1, left : left + 1]

    header = _header_position(grid, merged, name, header_line)
    if header > 0:  # The row above the header may hold some of the names.
        in_use = (grid[header - 1 : header + _SAMPLE_ROWS] != "").any(axis=0)
        rows_of_text = _as_text(grid[header - 1 :, in_use])
        grid[header, in_use] = header_cells(rows_of_text, f"{name}, row {header + 1}", is_guess=header_line is None)
    return _table_cells(grid[header:], header + 1, name)


def _header_position(grid: NDArray[Any], merged: list[_Merged], name: str, header_line: int | None) -> int:
    """The header's position among the sheet's rows, counted from 0. Of a header in two rows, it is the second."""
    first_row = header_line or 1
    if not (grid[first_row - 1 :] != "").any():
        raise FileError(
            f"{name} is empty from row {first_row} on. Check {option('sheet')} and {option('header_line')}."
        )
    if not header_line:
        return _guess_header(grid, merged, name)
    position = header_line - 1
    return position + 1 if starts_with_split_header(_as_text(grid[position:])) else position


def _table_cells(grid: NDArray[Any], header_row: int, name: str) -> Iterator[pd.DataFrame]:
    """The one block of cells in a grid that starts with the header, which the sheet numbers ``header_row``.

    Notes below the table, empty columns and spacer rows are left out.
    """
    filled = grid != ""
    length = _table_length(filled)
    note_rows = (np.flatnonzero(filled[length:].any(axis=1)) + header_row + length).tolist()
    if note_rows:
        warn(
            f"{name}: skipped row {listing(note_rows)} as notes below the table. If it is data, remove the row "
            "above it."
        )
    in_use = filled[:length].any(axis=0)
    grid = grid[:length, in_use]
    filled = filled[:length, in_use]

    columns = column_names([str(cell) for cell in grid[0]], f"{name}, row {header_row}")
    stray_cells = np.argwhere(filled[:, len(columns) :])
    if len(stray_cells):
        row, column = stray_cells[0]
        raise FileError(
            f"{name}, row {header_row + row}: {grid[row, len(columns) + column]!r} lies beyond the header on row "
            f"{header_row}. Name its column or remove it, or give the header's row with {option('header_line')}."
        )
    empty_columns = [columns[j] for j in np.flatnonzero(~filled[1:].any(axis=0))]
    if length > 1 and empty_columns:
        warn(
            f"{name} has no values under {listing(empty_columns)}. If those cells are formulas, open the workbook in a "
            "spreadsheet, correct any errors and save it."
        )

    index = pd.RangeIndex(header_row + 1, header_row + length, name="row")
    cells = pd.DataFrame(grid[1:], index, columns, dtype=object)
    spacers = index[~filled[1:, 0]].tolist() if len(columns) == 1 else []  # As blank lines are in a text file.
    return without_empty_rows([cells.drop(spacers)], name, spacers)


def _read_sheet(stream: IO[bytes], name: str, sheet: str | None) -> tuple[str, list[list[Any]], list[_Merged]]:
    """The name, the rows and the merged cells of the sheet asked for, or of the only visible one with a table."""
    calamine = import_extra("python_calamine", "excel")
    try:
        stream = seekable(stream)
        book = calamine.load_workbook(stream)
        worksheets = [entry for entry in book.sheets_metadata if entry.typ == calamine.SheetTypeEnum.WorkSheet]
        titles = [entry.name for entry in worksheets]
        if sheet is None:
            visible = [entry.name for entry in worksheets if entry.visible == calamine.SheetVisibleEnum.Visible]
            candidates = _sheets_with_tables(calamine, book, visible)
            problem = "has several sheets" if candidates else "has no visible sheet with anything on it"
        else:
            matches = [titles[j] for j in match_columns([sheet], titles).values()]
            candidates = {title: _load_sheet(calamine, book, title) for title in matches}
            problem = f"has no sheet called {sheet!r}"
        if len(candidates) != 1:
            choices = list(candidates) or titles
            raise FileError(f"{name} {problem}. Choose among {listing(choices)} with {option('sheet')}.")

        title, (cells, merged) = candidates.popitem()
        rows = cells.to_python(skip_empty_area=False)
        if merged is None:
            merged = _merged_in_ods(stream, title)
        return title, rows, merged
    except BaseException as error:
        # Some damage makes the library's Rust code panic, with an exception whose class cannot be imported.
        if not isinstance(error, calamine.CalamineError | ParseError) and type(error).__name__ != "PanicException":
            raise
        raise FileError(
            f"{name} is not a workbook, or is damaged or locked by a password ({error}). Save it again as .xlsx or "
            "CSV, with no password."
        ) from error


def _sheets_with_tables(
    calamine: ModuleType, book: Any, titles: list[str]
) -> dict[str, tuple[Any, list[_Merged] | None]]:
    """The sheets that are not empty, loaded.

    A sheet called "Notes" or the like is left out, unless all of them have such names.
    """
    filled_sheets = {}
    for title in titles:
        cells, merged = _load_sheet(calamine, book, title)
        if cells.height:
            filled_sheets[title] = (cells, merged)
    tables = {title: loaded for title, loaded in filled_sheets.items() if not _NOTES_SHEET.fullmatch(title.strip())}
    return tables or filled_sheets


def _load_sheet(calamine: ModuleType, book: Any, sheet: str) -> tuple[Any, list[_Merged] | None]:
    """A sheet and its merged cells, which are None for .ods.

    From 0.12, which needs Python 3.11, python-calamine must be asked for merged cells, and refuses for .ods.
    """
    if not hasattr(calamine, "MergedCellsNotSupported"):
        cells = book.get_sheet_by_name(sheet)
        return cells, cells.merged_cell_ranges
    try:
        cells = book.get_sheet_by_name(sheet, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:
        return book.get_sheet_by_name(sheet, load_merged_cells=False), None
    return cells, cells.merged_cell_ranges


def _cells(values: Sequence[Any]) -> list[Any]:
    """One column's values as numbers and text. Its dates get a time of day only if one of them has one."""
    has_times = any(isinstance(value, datetime.datetime) and value.time() != datetime.time() for value in values)

    def cell(value: Any) -> Any:
        if type(value) is float or type(value) is int:
            return int(value) if abs(value) < _INT64_LIMIT and value == int(value) else float(value)
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, datetime.date):
            if not isinstance(value, datetime.datetime):
                value = datetime.datetime.combine(value, datetime.time())
            return str(value if has_times else value.date())
        return str(value).strip()

    return [cell(value) for value in values]


def _as_text(grid: NDArray[Any]) -> list[list[str]]:
    """The first rows, as a text file would have them."""
    return [list(map(str, row)) for row in grid[:_SAMPLE_ROWS]]


def _guess_header(grid: NDArray[Any], merged: list[_Merged], name: str) -> int:
    """The header's position among the sheet's rows, found as in a text file once the left margin is cut off."""
    filled = grid != ""
    sample = np.flatnonzero(filled.any(axis=1))[:_SAMPLE_ROWS]
    wide_rows = sample[filled[sample].sum(axis=1) > 1]
    if not len(wide_rows):  # A single column. A first cell that stands apart from two that adjoin is a title.
        has_title = len(sample) > 2 and sample[1] > sample[0] + 1 and sample[2] == sample[1] + 1
        return int(sample[1] if has_title else sample[0])

    in_use = filled[wide_rows].any(axis=0)
    rows = [(int(i), [str(cell) for cell in grid[i, in_use]]) for i in sample if filled[i, in_use].any()]
    blank_rows = set(range(sample[-1])) - {i for i, _ in rows}
    header, _ = rows[header_place(rows, blank_rows)]
    if any(top == header and (bottom > top or right > left) for (top, left), (bottom, right) in merged):
        raise FileError(
            f"{name}, row {header + 1}: the header has merged cells, so it may take more than one row. Give the row "
            f"that names each column with {option('header_line')}."
        )
    return header


def _table_length(filled: NDArray[np.bool_]) -> int:
    """How many rows the table has, with its header, given which cells are filled from the header down.

    Notes may follow a table of several columns: lone cells, below an empty row.
    """
    cells_per_row = filled.sum(axis=1)
    end = int(np.flatnonzero(cells_per_row)[-1]) + 1
    if cells_per_row[0] < 2 or cells_per_row[1:].max(initial=0) < 2:
        return end
    last_wide = int(np.flatnonzero(cells_per_row > 1)[-1])
    return next((i for i in range(last_wide, end) if not cells_per_row[i]), end)


def _merged_in_ods(stream: IO[bytes], sheet: str) -> list[_Merged]:
    """The merged cells of one sheet; or none, if the workbook is of another kind."""
    merged: list[_Merged] = []
    row = 0
    column = 0
    is_in_sheet = False
    with zipfile.ZipFile(stream) as archive:
        if "content.xml" not in archive.namelist():
            return merged
        for event, element in iterparse(archive.open("content.xml"), ("start", "end")):
            tag = element.tag.removeprefix(_ODS_NAMESPACE)
            if event == "start":
                if tag == "table":
                    row = 0
                    is_in_sheet = element.get(f"{_ODS_NAMESPACE}name") == sheet
            elif tag == "table-row":
                row += int(element.get(f"{_ODS_NAMESPACE}number-rows-repeated", 1))
                column = 0
                element.clear()
            elif tag in ("table-cell", "covered-table-cell"):
                height = int(element.get(f"{_ODS_NAMESPACE}number-rows-spanned", 1))
                width = int(element.get(f"{_ODS_NAMESPACE}number-columns-spanned", 1))
                if is_in_sheet and height * width > 1:
                    merged.append(((row, column), (row + height - 1, column + width - 1)))
                column += int(element.get(f"{_ODS_NAMESPACE}number-columns-repeated", 1))
    return merged
