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

_BOOLEANS = {
    spelled: value for value in (True, False) for spelled in (str(value), str(value).upper(), str(value).lower())
}


def column_names(header: Sequence[str], place: str) -> list[str]:
    """The names in a header's cells, checked to be distinct. ``place`` is the file and the line, for messages."""
    columns = [cell.strip() or f"Unnamed: {j}" for j, cell in enumerate(header[: filled_width(header)])]
    if repeated := [column for column, count in Counter(columns).items() if count > 1]:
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
    has_gaps: Any = False
    kept: list[int] = []
    for block in blocks:
        empty = np.asarray(block == "", dtype=bool)
        bare = np.asarray(empty.all(axis=1) & (block.shape[1] > 1))
        has_gaps = has_gaps | empty[~bare].any(axis=0)
        (kept if has_gaps.all() else skipped).extend(block.index[bare].tolist())
        unit = block.index.name
        yield block if has_gaps.all() or not bare.any() else block[~bare].copy()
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
        if respelled := numerals.respelled(column):
            column = column.map(lambda cell, known=respelled: known.get(cell, cell))
        columns[name] = _typed(column, numerals.values(column), words_may_be_gaps)
    table = pd.DataFrame(columns).reset_index(drop=True)
    table.attrs = cells.attrs
    return table


def _typed(column: pd.Series[Any], numbers: Mapping[Any, Any], words_may_be_gaps: bool) -> pd.Series[Any]:
    """One column of ``typed_table``. ``numbers`` gives the value of each numeral, if the column is numeric."""
    picks, cells = pd.factorize(column)
    values: dict[Any, Any] = {"": np.nan, **numbers}
    if all(cell in _BOOLEANS for cell in cells if cell != ""):
        values |= _BOOLEANS
    if words_may_be_gaps and (len(numbers) > MOST_CODES or any(number % 1 for number in numbers.values())):
        values |= dict.fromkeys(MISSING_WORDS, np.nan)
    typed = pd.Series([values.get(cell, str(cell)) for cell in cells], dtype=None if len(cells) else object)
    if typed.dtype == float and any(isinstance(n, int) and float(n) != n for n in numbers.values()):
        # Beside a missing value, long identifiers would be rounded to floats.
        typed = pd.Series([str(cell) or np.nan for cell in cells])
    return typed.take(picks).set_axis(column.index)
