"""Lines of a sheet that are no cases: the units under the header, and the totals at the end."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import warn
from pgm_discrim.rows.quantities import UNITS_ATTRIBUTE, is_unit, quantity_of, two_readings
from pgm_discrim.rows.spelling import DASHES, MISSING_TEXTS

_SUMMARY = re.compile(
    r"(?:(?:grand|sub)[ -]?)?(?:totals?|sum|mean|average|median|sd|std|st\.? ?dev\.?|minimum|maximum|"
    r"summe|gesamt|totaal|totale|итого|合计|合計)"
    r"(?: \(?n ?= ?\d+\)?)?:?",
    re.IGNORECASE,
)
# These words count as a summary only below another summary line, since "Max" may be a patient's name.
_ALSO_NAMES = ("min", "max", "n", "count")
# The most lines that a summary may have: room for a total, a few statistics and some footnotes.
_MAX_SUMMARY_LINES = 12
_MIN_ADDENDS = 3  # With fewer, the last number of one column is too often the others' sum by chance, as in 1, 2, 3.
_ROUNDING = 0.005  # A total that is shown rounded differs by at most this share from the sum.
# A rounded total also differs from the sum by no more than rounding to a whole number would make it.
_MAX_ROUNDING_ERROR = 0.5
_SAMPLE_ROWS = 200  # How many rows are looked at to tell what a column holds. It is a round figure.


def is_summary_label(cell: Any) -> bool:
    """Whether a cell is a word such as "Total" or "Mean"."""
    return isinstance(cell, str) and bool(_SUMMARY.fullmatch(cell.strip()))


def is_units_row(cells: Sequence[Any], below: Sequence[Sequence[Any]]) -> bool:
    """Whether a row says what its columns hold, as "mg/L" and "(yes/no)" do, given some of the rows ``below`` it."""
    texts = [str(cell).strip() for cell in cells]
    filled = {j: text for j, text in enumerate(texts) if text not in MISSING_TEXTS}
    if not below or any(recurs_below(text, j, below) for j, text in filled.items()):
        return False
    if not filled:  # A dash says that a column has no unit, unless other rows have it for a missing value.
        return _has_dash(cells) and not any(map(_has_dash, below))

    words = [cell for cell in filled.values() if not re.fullmatch(r"units?:?", cell, re.IGNORECASE)]
    units = [word for word in words if is_unit(word.strip("()[] "))]
    bracketed = [word for word in words if re.fullmatch(r"\([^\d].*\)|\[[^\d].*\]", word)]
    are_codes = all(unit.isalpha() and (len(unit) == 1 or unit.isupper()) for unit in units)  # Such as Y, m or FL.
    return not are_codes and set(words) <= {*units, *bracketed}


def recurs_below(cell: Any, column: int, below: Sequence[Sequence[Any]]) -> bool:
    """Whether any of the rows ``below`` has this cell in the same column. Some of them may be too short to have one."""
    return any(cell in row[column : column + 1] for row in below)


def _has_dash(cells: Sequence[Any]) -> bool:
    return any(str(cell).strip() in DASHES for cell in cells)


def without_units_row(blocks: Iterable[pd.DataFrame], name: str) -> Iterator[pd.DataFrame]:
    """The blocks of cells without a first row of units, which a warning names.

    The units are kept in the blocks' ``attrs``.
    """
    units: dict[Hashable, str] = {}
    for number, block in enumerate(blocks):
        if number == 0 and len(block):
            first, *below = block.iloc[:_SAMPLE_ROWS].to_numpy().tolist()
            if is_units_row(first, below):
                warn(f"{name}: skipped {block.index.name} {block.index[0]}, which holds the columns' units.")
                texts = {column: str(cell).strip("()[] ") for column, cell in zip(block.columns, first, strict=True)}
                units = {column: text for column, text in texts.items() if is_unit(text)}
                block = block.iloc[1:]
        if units:
            block.attrs[UNITS_ATTRIBUTE] = units
        yield block


def without_totals(blocks: Iterable[pd.DataFrame], name: str) -> Iterator[pd.DataFrame]:
    """The blocks of cells without any last lines that sum the table up, which a warning names."""
    sums = _ColumnSums()
    last = None
    for block in blocks:
        if last is not None:
            sums.add(last)
            yield last
        last = block
    if last is None:
        return

    n_cases = _rows_above_summary(last)
    if 0 < n_cases == len(last) and sums.are_in_last_row_of(last):
        n_cases -= 1
    skipped = last.index[n_cases:].tolist()
    if skipped:
        lines = ", ".join(map(str, skipped))
        warn(f"{name}: skipped {last.index.name} {lines}, which holds the table's totals and is no case.")
        last = last.iloc[:n_cases]
    yield last


def _filled_cells(block: pd.DataFrame, row: int) -> dict[int, Any]:
    """The cells of one row that are not missing, by the positions of their columns."""
    return {j: cell for j, cell in enumerate(block.iloc[row].tolist()) if cell not in MISSING_TEXTS}


def _rows_above_summary(block: pd.DataFrame) -> int:
    """How many rows come before a closing line such as "Total", which only summaries and footnotes follow."""
    n_cases = len(block)
    if block.shape[1] <= 1:
        return n_cases

    statistics = set()
    last_rows = range(len(block))[-_MAX_SUMMARY_LINES:]
    for row in reversed(last_rows):
        filled = _filled_cells(block, row)
        if not filled:
            continue
        label_column = min(filled)
        label = filled.pop(label_column)
        has_only_numbers = all(quantity_of(cell) or two_readings(cell) for cell in filled.values())
        if not isinstance(label, str) or not has_only_numbers:
            break
        if (block.iloc[:row, label_column] == label).any():  # A label that recurs above is one of the column's values.
            break

        if label.casefold() in _ALSO_NAMES:
            statistics.add(label.casefold())
            if {"min", "max"} <= statistics:
                n_cases = row
        elif is_summary_label(label):
            n_cases = row
        elif filled or " " not in label:  # A footnote is some words that stand alone.
            break
    return n_cases


class _ColumnSums:
    """Each column's sum and number of addends. As in a spreadsheet, text adds nothing."""

    def __init__(self) -> None:
        self._sums: dict[int, float] = {}
        self._n_addends: dict[int, int] = {}
        self._text_columns: set[int] = set()

    def add(self, block: pd.DataFrame) -> None:
        """Add a block's numbers to their columns' sums."""
        for j, (_, column) in enumerate(block.items()):
            if j in self._text_columns or not len(column):
                continue
            if j not in self._sums and _is_mostly_text(column):
                self._text_columns.add(j)
                continue
            codes, distinct_cells = pd.factorize(column)
            numbers = np.nan_to_num(_numbers(np.asarray(distinct_cells, dtype=object)), posinf=0.0, neginf=0.0)
            copies = np.bincount(codes, minlength=len(distinct_cells))
            self._sums[j] = self._sums.get(j, 0.0) + float(numbers @ copies)
            self._n_addends[j] = self._n_addends.get(j, 0) + int(copies[numbers != 0].sum())

    def are_in_last_row_of(self, block: pd.DataFrame) -> bool:
        """Whether the last row of the last block has only numbers, and under each column of numbers its sum.

        It may add the block's other rows to the sums, so call it only once.
        """
        filled = _filled_cells(block, -1)
        totals = {j: _possible_totals(cell) for j, cell in filled.items()}
        if not all(totals.values()):
            return False

        self.add(block.iloc[:-1])
        summed_columns = [j for j in totals if self._n_addends.get(j, 0) > 1]
        if not summed_columns:
            return False
        for j in summed_columns:
            if not any(_is_sum(total, self._sums[j]) for total in totals[j]):
                return False

        has_empty_cells = len(filled) < block.shape[1]
        has_number_under_text = not self._text_columns.isdisjoint(filled)
        has_other_signs = len(summed_columns) > 1 or has_empty_cells or has_number_under_text
        return has_other_signs or self._n_addends[summed_columns[0]] >= _MIN_ADDENDS


def _is_mostly_text(column: pd.Series[Any]) -> bool:
    """Whether more than half of the filled cells at the top of a column are no numbers."""
    sample = column.iloc[:_SAMPLE_ROWS]
    sample = sample[~sample.isin(MISSING_TEXTS)]
    return len(sample) > 0 and bool(np.isnan(_numbers(sample.to_numpy())).mean() > 0.5)


def _numbers(cells: Any) -> Any:
    """The plain numbers among some cells, with either decimal mark, and NaN for the others."""
    numbers = np.array(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)
    others = np.flatnonzero(np.isnan(numbers))
    numbers[others] = pd.to_numeric([str(cell).replace(",", ".") for cell in cells[others]], errors="coerce")
    return numbers


def _possible_totals(cell: Any) -> list[float]:
    """The numbers that a cell may mean, if it has no unit. 2,964 and 2.964 mean either of two."""
    text = str(cell)
    if re.fullmatch(r"[0-9]{1,3}[.,][0-9]{3}", text):
        return [float(text.replace(",", ".")), float(re.sub("[.,]", "", text))]
    quantity = quantity_of(cell)
    return [] if quantity is None or quantity.relation else [quantity.number]


def _is_sum(total: float, exact: float) -> bool:
    """Whether a total is the exact sum but for rounding."""
    return abs(total - exact) <= min(_ROUNDING * abs(exact), _MAX_ROUNDING_ERROR)
