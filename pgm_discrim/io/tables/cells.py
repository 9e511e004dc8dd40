"""What text files and workbooks share once they are split into cells: names, empty rows and the types of columns.

A frame of cells holds text without padding, and "" for an empty cell. A workbook's may hold numbers too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import FileError, warn
from pgm_discrim.io.tables.header import filled_width
from pgm_discrim.io.tables.numerals import Numerals
from pgm_discrim.rows.spelling import MISSING_WORDS, MOST_CODES
from pgm_discrim.support.wording import listing, option

MIN_BLOCK_ROWS = 16
"""The fewest rows in a block of a text or ARFF file, however many columns it has. It is a round figure."""
_BOOLEANS = {"True": True, "TRUE": True, "true": True, "False": False, "FALSE": False, "false": False}


def column_names(header: Sequence[str], place: str) -> list[str]:
    """The names in a header's cells, checked to be distinct. ``place`` is the file and the line, for messages."""
    columns = [cell.strip() or f"Unnamed: {j}" for j, cell in enumerate(header[: filled_width(header)])]
    repeated = [column for column, count in Counter(columns).items() if count > 1]
    if repeated:
        raise FileError(
            f"{place}: the header has {listing(repeated)} more than once. Give each column its own name, or if this "
            f"is not the header, name its line with {option('header_line')}."
        )
    if not columns:
        raise FileError(f"{place}: the header is empty. Name its line with {option('header_line')}.")
    return columns


def without_empty_rows(blocks: Iterable[pd.DataFrame], name: str, skipped: list[int]) -> Iterator[pd.DataFrame]:
    """The blocks of cells without their empty rows, which are added to ``skipped`` and named in a warning at the end.

    An empty row may be a spacer, or a row with every cell missing. It is taken for the second, and kept, only if
    every column has missing values in other rows too.
    """
    column_has_gaps: Any = False  # For each column, whether a row that is not empty has had a missing value there.
    kept: list[int] = []
    for block in blocks:
        is_empty_cell = np.asarray(block == "", dtype=bool)
        is_empty_row = np.asarray(is_empty_cell.all(axis=1) & (block.shape[1] > 1))
        column_has_gaps = column_has_gaps | is_empty_cell[~is_empty_row].any(axis=0)
        empty_rows = block.index[is_empty_row].tolist()
        unit = block.index.name  # "line" in a text file, and "row" in a workbook.
        if empty_rows and not column_has_gaps.all():
            skipped.extend(empty_rows)
            yield block[~is_empty_row].copy()
        else:
            kept.extend(empty_rows)
            yield block

    if skipped:
        warn(f"{name}: skipped the empty rows on {unit} {listing(skipped)}. To keep one, write ? in a cell.")
    if kept:
        what = "has only separators" if unit == "line" else "is empty"
        warn(f"{name}: {unit} {listing(kept)} {what}, and is read as a row of missing cells.")


def blanked(cells: pd.DataFrame, gaps: Collection[Any]) -> pd.DataFrame:
    """The cells, with an empty one in place of each spelling of a missing value."""
    return cells.mask(cells.isin(list(gaps)), "") if gaps else cells


def typed_table(blocks: Iterable[pd.DataFrame], numerals: Numerals, words_may_be_gaps: bool) -> pd.DataFrame:
    """All the blocks of cells as one table, whose columns are numbers, booleans or text, with NaN for empty cells.

    With ``words_may_be_gaps``, words such as ``NA`` also become NaN among measurements: numbers with fractions, or
    too many to be codes.
    """
    cells = pd.concat(map(numerals.observed, blocks))
    columns = {}
    for name, column in cells.items():
        respelled = numerals.respelled(column)
        if respelled:
            column = column.map(lambda cell, new_texts=respelled: new_texts.get(cell, cell))
        columns[name] = _typed(column, numerals.values(column), words_may_be_gaps)
    table = pd.DataFrame(columns).reset_index(drop=True)
    table.attrs = cells.attrs
    return table


def _typed(column: pd.Series[Any], numbers: Mapping[Any, Any], words_may_be_gaps: bool) -> pd.Series[Any]:
    """A column of cells as numbers, booleans or text. ``numbers`` gives each numeral's value, if it is numeric."""
    codes, distinct_cells = pd.factorize(column)
    values: dict[Any, Any] = {"": np.nan, **numbers}
    if all(cell in _BOOLEANS for cell in distinct_cells if cell != ""):
        values |= _BOOLEANS
    if words_may_be_gaps and _are_measurements(numbers.values()):
        values |= dict.fromkeys(MISSING_WORDS, np.nan)

    distinct_values = [values.get(cell, str(cell)) for cell in distinct_cells]
    typed = pd.Series(distinct_values, dtype=None if distinct_values else object)
    if typed.dtype == float and any(isinstance(n, int) and float(n) != n for n in numbers.values()):
        # Beside a missing value, long identifiers would be rounded to floats.
        typed = pd.Series([str(cell) or np.nan for cell in distinct_cells])
    return typed.take(codes).set_axis(column.index)


def _are_measurements(numbers: Collection[Any]) -> bool:
    """Whether a column's distinct numbers are too many to be codes, or have fractions."""
    return len(numbers) > MOST_CODES or any(number % 1 for number in numbers)
