"""Numbers in a text table, written with a decimal point or a decimal comma."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable
from itertools import pairwise
from typing import Any

import pandas as pd

from pgm_discrim.errors import FileError
from pgm_discrim.rows.quantities import split_quantity
from pgm_discrim.rows.spelling import BLANKS, MISSING_WORDS, MOST_CODES
from pgm_discrim.support.wording import option


def _grammar(mark: str, group: str) -> re.Pattern[str]:
    """The pattern of a number with this decimal mark, whose thousands may be set off by ``group`` or a space."""
    grouped_digits = rf"[1-9][0-9]{{0,2}}(?:[{group} \xa0\u202f][0-9]{{3}})+"
    integer = rf"(?:{grouped_digits}|0|[1-9][0-9]{{0,17}})"
    mantissa = rf"(?:{integer}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    exponent = r"(?:[eE][+-]?[0-9]+)?"
    return re.compile(rf"[+-]?(?:{mantissa}{exponent}|[iI]nf(?:inity)?)")


# Leading zeros and very long runs of digits make codes, not numbers.
_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_NOT_NUMBERS = {*BLANKS, *MISSING_WORDS}
_EITHER_MARK = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}[.,][0-9]{3}(?![0-9.,])")  # Such as 1,250.
_VERSION = re.compile(r"[0-9]+(?:\.(?!00)[0-9]+)?")
# Releases are counted up, so in a long list of them no minor number is further than this from the one before.
_LONGEST_STEP = 10


def _value(text: str, mark: str) -> int | float:
    """The number that the text spells with this decimal mark."""
    group = "," if mark == "." else "."
    digits = "".join(text.split()).replace(group, "").replace(",", ".")
    return int(digits) if digits.lstrip("+-").isdigit() else float(digits)


def _marks_that_read(texts: Collection[str], marks: str) -> str:
    """Those of the decimal ``marks`` under which every one of the texts is a number."""
    return "".join(mark for mark in marks if all(map(_GRAMMARS[mark].fullmatch, texts)))


def _are_versions(cells: Collection[Any]) -> bool:
    """Whether a column's distinct cells are labels such as 3.1 and 3.10, which reading as numbers would merge.

    Measurements typed by hand may also have both 1.5 and 1.50. They give themselves away by a sign, an exponent or
    a cell such as 2.00. Where there are many, so does one such as 1.05, or a jump from 1.9 to 1.45.
    """
    texts = set(map(str, cells))
    would_merge = any("." in text and text.endswith("0") and text.rstrip("0") in texts for text in texts)
    if not would_merge or not all(map(_VERSION.fullmatch, texts)):
        return False
    if len(texts) <= MOST_CODES:
        return True

    minors = {text.partition(".")[2] or "0" for text in texts}
    if any(minor.startswith("0") for minor in minors - {"0"}):
        return False
    return all(later - earlier <= _LONGEST_STEP for earlier, later in pairwise(sorted(map(float, minors))))


def _distinct_cells(column: pd.Series[Any]) -> list[Any]:
    """The different cells of a column, without those that may be missing."""
    return [cell for cell in column.unique().tolist() if cell not in _NOT_NUMBERS]


class Numerals:
    """Reads the numbers in one file's cells, by the decimal mark that the whole file shows.

    Every block goes through ``observed`` before ``values`` reads it. A file that is streamed then gives the same
    numbers as one that is read whole, or an error where a later block shows that an earlier one was misread.
    """

    def __init__(self, name: str, sep: str, decimal: str | None) -> None:
        self._name = name
        self._sep = sep
        self._decimal = decimal
        # For each column, the decimal marks under which its cells so far are numbers: ".", ",", ".," or "".
        self._possible_marks: dict[Hashable, str] = {}
        # The columns of labels such as 3.10, whose points say nothing of the decimal mark.
        self._version_columns: set[Hashable] = set()
        # For each column in doubt, the mark that was taken, and the error's message should that prove wrong.
        self._guesses: dict[Hashable, tuple[str, str]] = {}
        self._expected_columns: Collection[Hashable] = ()
        self._reads_all = True

    def expect(self, columns: Collection[Hashable]) -> None:
        """Read only these columns, and as numbers whatever other text they hold, which a model reports as unknown."""
        self._expected_columns = columns
        self._reads_all = False

    def observed(self, block: pd.DataFrame) -> pd.DataFrame:
        """The block of cells itself, after noting which decimal marks its columns allow."""
        for name in self._expected_columns:
            self._observe(block[name])
        # Columns that are not read matter only while one that is could have either mark.
        if self._reads_all or any(len(self._possible_marks[name]) > 1 for name in self._expected_columns):
            for name, column in block.items():
                if name not in self._expected_columns:
                    self._observe(column)
        self._check_guesses()
        return block

    def _check_guesses(self) -> None:
        """Raise an error if the file no longer bears out the mark with which an earlier block was read."""
        for name, (guess, message) in self._guesses.items():
            mark = self._evident_mark(name)
            if mark is None and self._sep != ";":  # With no evidence, a point is assumed, except between semicolons.
                mark = "."
            if mark != guess:
                raise FileError(message)

    def _observe(self, column: pd.Series[Any]) -> None:
        """Keep only the decimal marks under which these cells too are numbers."""
        marks = self._possible_marks.setdefault(column.name, self._decimal or ".,")
        if not marks:
            return
        cells = _distinct_cells(column)
        texts = [cell for cell in cells if isinstance(cell, str)]
        remaining_marks = _marks_that_read(texts, marks)
        if not remaining_marks and column.name in self._expected_columns:
            numerals = [text for text in texts if any(grammar.fullmatch(text) for grammar in _GRAMMARS.values())]
            remaining_marks = _marks_that_read(numerals, marks)

        self._possible_marks[column.name] = remaining_marks
        if remaining_marks == "." and _are_versions(cells):
            self._version_columns.add(column.name)

    def values(self, column: pd.Series[Any]) -> dict[Any, Any]:
        """The number that each numeral in an observed column spells. It is empty for a column of text."""
        marks = self._possible_marks[column.name]
        is_expected = column.name in self._expected_columns
        cells = _distinct_cells(column) if marks else []
        if not cells or (not is_expected and _are_versions(cells)):
            return {}

        texts = [cell for cell in cells if isinstance(cell, str)]
        if is_expected:  # Only such a column may hold other text among its numerals.
            texts = list(filter(_GRAMMARS[marks[0]].fullmatch, texts))
        mark = marks if len(marks) == 1 else self._settle(column, texts)
        numbers = {cell: cell for cell in cells if not isinstance(cell, str)}  # A workbook has these.
        return numbers | {text: _value(text, mark) for text in texts}

    def respelled(self, column: pd.Series[Any]) -> dict[str, str]:
        """New text for each cell such as "1,250 mg" whose meaning the file's decimal mark settles.

        This is for columns of measurements with units or limits. Their other cells read the same by themselves.
        """
        cells = [cell for cell in _distinct_cells(column) if isinstance(cell, str)]
        joined = "\n".join(cells)
        has_commas = "," in joined or self._sep == ";" or "," in (self._decimal, *self._possible_marks.values())
        if not has_commas or not _EITHER_MARK.search(joined):
            return {}

        numerals = {}
        has_units_or_limits = False
        for cell in cells:
            quantity = split_quantity(cell)
            if quantity:
                relation, _, numeral, unit = quantity
                numerals[cell] = numeral
                has_units_or_limits |= bool(relation or unit)
        if not has_units_or_limits:
            return {}
        may_be_categories = len(numerals) < len(cells) or len(cells) <= MOST_CODES  # Such as "<10,000".
        if may_be_categories and column.name not in self._expected_columns:
            return {}

        doubtful = [cell for cell, numeral in numerals.items() if _EITHER_MARK.fullmatch(numeral)]
        marks = _marks_that_read(numerals.values(), self._decimal or ".,")
        mark = marks if len(marks) == 1 else self._settle(column, doubtful)
        return {cell: cell.replace(numerals[cell], str(_value(numerals[cell], mark))) for cell in doubtful}

    def _evident_mark(self, name: Hashable) -> str | None:
        """The one decimal mark that a column allows, or else the one that the file's other numbers use, if any."""
        if len(self._possible_marks[name]) == 1:
            return self._possible_marks[name]
        marks_in_use = set()
        for column, marks in self._possible_marks.items():
            if len(marks) == 1 and column not in self._version_columns:
                marks_in_use.add(marks)
        return marks_in_use.pop() if len(marks_in_use) == 1 else None

    def _settle(self, column: pd.Series[Any], texts: list[str]) -> str:
        """The decimal mark of a column whose numbers, such as 1,234, read either way.

        It is the mark that the file's other numbers use. If they do not tell and the choice matters, the user is asked.
        """
        doubtful = [text for text in texts if "," in text] or [text for text in texts if "." in text]
        if not doubtful:
            return "."
        example = doubtful[0]
        message = (
            f"{self._name}, {column.index.name} {(column == example).idxmax()}: {example!r} in "
            f"{column.name!r} may be a decimal or a number in the thousands. Name the decimal mark with "
            f"{option('decimal', ',')} or {option('decimal', '.')}."
        )
        mark = self._evident_mark(column.name)
        if mark is None and ("," in example or self._sep == ";"):
            raise FileError(message)
        first_guess, _ = self._guesses.setdefault(column.name, (mark or ".", message))
        return first_guess
