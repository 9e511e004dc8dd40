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
from pgm_discrim.io.files import seekable
from pgm_discrim.io.tables.cells import column_names, without_empty_rows
from pgm_discrim.io.tables.header import header_cells, header_place, starts_with_split_header
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.support.libraries import import_extra
from pgm_discrim.support.wording import listing, option

# How many rows are looked at to find the header.
_SAMPLE_ROWS = 200
_NOTES_SHEET = re.compile(r"read[ _-]?me.*|notes?|info|about|instructions|legend|code ?book|(data )?dictionary", re.I)


def is_workbook(head: bytes) -> bool:
    """Whether a file from ``opened`` starts as a workbook does: as a zip archive, or as Excel's older container."""
    return head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"))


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
    if not (grid[(header_line or 1) - 1 :] != "").any():
        raise FileError(
            f"{name} is empty from row {header_line or 1} on. Check {option('sheet')} and {option('header_line')}."
        )
    if header_line:
        header = header_line - 1 + starts_with_split_header(_as_text(grid[header_line - 1 :]))
    else:
        header = _header_row(grid, merged, name)
    if header:
        in_use = (grid[header - 1 : header + _SAMPLE_ROWS] != "").any(axis=0)
        rows_of_text = _as_text(grid[header - 1 :, in_use])
        grid[header, in_use] = header_cells(rows_of_text, f"{name}, row {header + 1}", is_guess=header_line is None)
    filled = grid[header:] != ""
    length = _table_length(filled)
    if notes := (np.flatnonzero(filled[length:].any(axis=1)) + header + length + 1).tolist():
        warn(f"{name}: skipped row {listing(notes)} as notes below the table. If it is data, remove the row above it.")
    used = filled[:length].any(axis=0)
    grid, filled = grid[header : header + length, used], filled[:length, used]
    columns = column_names([str(cell) for cell in grid[0]], f"{name}, row {header + 1}")
    if len(stray := np.argwhere(filled[:, len(columns) :])):
        row, column = stray[0]
        raise FileError(
            f"{name}, row {header + row + 1}: {grid[row, len(columns) + column]!r} lies beyond the header on row "
            f"{header + 1}. Name its column or remove it, or give the header's row with {option('header_line')}."
        )
    if length > 1 and (empty := [columns[j] for j in np.flatnonzero(~filled[1:].any(axis=0))]):
        warn(
            f"{name} has no values under {listing(empty)}. If those cells are formulas, open the workbook in a "
            "spreadsheet, correct any errors and save it."
        )
    index = pd.RangeIndex(header + 2, header + length + 1, name="row")
    cells = pd.DataFrame(grid[1:], index, columns, dtype=object)
    spacers = index[~filled[1:, 0]].tolist() if len(columns) == 1 else []  # As blank lines are in a text file.
    return without_empty_rows([cells.drop(spacers)], name, spacers)


def _read_sheet(stream: IO[bytes], name: str, sheet: str | None) -> tuple[str, list[list[Any]], list[Merged]]:
    """The name, the rows and the merged cells of the sheet asked for, or of the only visible one with a table."""
    calamine = import_extra("python_calamine", "excel")
    try:
        book = calamine.load_workbook(stream := seekable(stream))
        listed = [found for found in book.sheets_metadata if found.typ == calamine.SheetTypeEnum.WorkSheet]
        names = [found.name for found in listed]
        if sheet is None:
            shown = [found.name for found in listed if found.visible == calamine.SheetVisibleEnum.Visible]
            chosen = {found: loaded for found in shown if (loaded := _load(calamine, book, found))[0].height}
            tables = {found: loaded for found, loaded in chosen.items() if not _NOTES_SHEET.fullmatch(found.strip())}
            chosen = tables or chosen
            problem = "has several sheets" if chosen else "has no visible sheet with anything on it"
        else:
            chosen = {names[j]: _load(calamine, book, names[j]) for j in match_columns([sheet], names).values()}
            problem = f"has no sheet called {sheet!r}"
        if len(chosen) != 1:
            raise FileError(f"{name} {problem}. Choose among {listing([*chosen] or names)} with {option('sheet')}.")
        sheet, (cells, merged) = chosen.popitem()
        return sheet, cells.to_python(skip_empty_area=False), merged_in_ods(stream, sheet) if merged is None else merged
    except BaseException as error:
        # Some damage makes the library's Rust code panic, with an exception whose class cannot be imported.
        if not isinstance(error, calamine.CalamineError | ParseError) and type(error).__name__ != "PanicException":
            raise
        raise FileError(
            f"{name} is not a workbook, or is damaged or locked by a password ({error}). Save it again as .xlsx or "
            "CSV, with no password."
        ) from error


def _load(calamine: ModuleType, book: Any, sheet: str) -> tuple[Any, list[Merged] | None]:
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
    timed = any(isinstance(value, datetime.datetime) and value.time() != datetime.time() for value in values)

    def cell(value: Any) -> Any:
        if type(value) is float or type(value) is int:
            return int(value) if abs(value) < 2**63 and value == int(value) else float(value)
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, datetime.date):
            moment = (
                value if isinstance(value, datetime.datetime) else datetime.datetime.combine(value, datetime.time())
            )
            return str(moment if timed else moment.date())
        return str(value).strip()

    return [cell(value) for value in values]


def _as_text(grid: NDArray[Any]) -> list[list[str]]:
    """The first rows, as a text file would have them."""
    return [list(map(str, row)) for row in grid[:_SAMPLE_ROWS]]


def _header_row(grid: NDArray[Any], merged: list[Merged], name: str) -> int:
    """The header's position among the sheet's rows, found as in a text file once the left margin is cut off."""
    filled = grid != ""
    sample = np.flatnonzero(filled.any(axis=1))[:_SAMPLE_ROWS]
    wide = sample[filled[sample].sum(axis=1) > 1]
    if not len(wide):  # A single column. A first cell that stands apart from two that adjoin is a title.
        return int(sample[1] if len(sample) > 2 and sample[0] + 1 < sample[1] == sample[2] - 1 else sample[0])
    used = filled[wide].any(axis=0)
    rows = [(int(i), [str(cell) for cell in grid[i, used]]) for i in sample if filled[i, used].any()]
    blank = set(range(sample[-1])) - {i for i, _ in rows}
    header = rows[header_place(rows, blank)][0]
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
    counts = filled.sum(axis=1)
    end = int(np.flatnonzero(counts)[-1]) + 1
    if counts[0] < 2 or counts[1:].max(initial=0) < 2:
        return end
    last_wide = int(np.flatnonzero(counts > 1)[-1])
    return next((i for i in range(last_wide, end) if not counts[i]), end)


Merged = tuple[tuple[int, int], tuple[int, int]]
"""Merged cells: the row and column of the first, then of the last, counted from 0."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def merged_in_ods(stream: IO[bytes], sheet: str) -> list[Merged]:
    """The merged cells of one sheet; or none, if the workbook is of another kind."""
    found: list[Merged] = []
    row, column, wanted = 0, 0, False
    with zipfile.ZipFile(stream) as archive:
        if "content.xml" not in archive.namelist():
            return found
        for event, element in iterparse(archive.open("content.xml"), ("start", "end")):
            tag = element.tag.removeprefix(_TABLE)
            if event == "start":
                if tag == "table":
                    row, wanted = 0, element.get(f"{_TABLE}name") == sheet
            elif tag == "table-row":
                row, column = row + int(element.get(f"{_TABLE}number-rows-repeated", 1)), 0
                element.clear()
            elif tag in ("table-cell", "covered-table-cell"):
                tall, wide = (int(element.get(f"{_TABLE}number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
                if wanted and tall * wide > 1:
                    found.append(((row, column), (row + tall - 1, column + wide - 1)))
                column += int(element.get(f"{_TABLE}number-columns-repeated", 1))
    return found
