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
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{group} \xa0\u202f][0-9]{{3}})+|0|[1-9][0-9]{{0,17}})"
    return re.compile(rf"[+-]?(?:(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?|[iI]nf(?:inity)?)")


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


def _are_versions(cells: Collection[Any]) -> bool:
    """Whether a column's distinct cells are labels such as 3.1 and 3.10, which reading as numbers would merge.

    Measurements typed by hand may also have both 1.5 and 1.50. They give themselves away by a sign, an exponent or
    a cell such as 2.00. Where there are many, so does one such as 1.05, or a jump from 1.9 to 1.45.
    """
    texts = set(map(str, cells))
    if not any("." in text and text.endswith("0") and text.rstrip("0") in texts for text in texts):
        return False
    if not all(map(_VERSION.fullmatch, texts)):
        return False
    minors = {text.partition(".")[2] or "0" for text in texts}
    return len(texts) <= MOST_CODES or (
        not any(minor.startswith("0") for minor in minors - {"0"})
        and all(later - earlier <= _LONGEST_STEP for earlier, later in pairwise(sorted(map(float, minors))))
    )


def _distinct(column: pd.Series[Any]) -> list[Any]:
    """The different cells of a column, without those that may be missing."""
    return [cell for cell in column.unique().tolist() if cell not in _NOT_NUMBERS]


class Numerals:
    """Reads the numbers in one file's cells, by the decimal mark that the whole file shows.

    Every block goes through ``observed`` before ``values`` reads it. A file that is streamed then gives the same
    numbers as one that is read whole, or an error where a later block shows that an earlier one was misread.
    """

    def __init__(self, name: str, sep: str, decimal: str | None) -> None:
        self._name, self._sep, self._decimal = name, sep, decimal
        self._marks: dict[Hashable, str] = {}  # The decimal marks under which each column so far is numbers.
        self._versions: set[Hashable] = set()  # Columns whose points say nothing of the decimal mark.
        self._guessed: dict[Hashable, tuple[str, str]] = {}  # The mark taken for a column in doubt, and the doubt.
        self._known: Collection[Hashable] = ()
        self._reads_all = True

    def expect(self, columns: Collection[Hashable]) -> None:
        """Read only these columns, and as numbers whatever other text they hold, which a model reports as unknown."""
        self._known, self._reads_all = columns, False

    def observed(self, block: pd.DataFrame) -> pd.DataFrame:
        """The block of cells itself, after noting which decimal marks its columns allow."""
        for name in self._known:
            self._observe(block[name])
        # Columns that are not read matter only while one that is could have either mark.
        if self._reads_all or any(len(self._marks[name]) > 1 for name in self._known):
            for name, column in block.items():
                if name not in self._known:
                    self._observe(column)
        for name, (mark, doubt) in self._guessed.items():
            if (self._mark(name) or ("." if mark == "." and self._sep != ";" else None)) != mark:
                raise FileError(doubt)
        return block

    def _observe(self, column: pd.Series[Any]) -> None:
        """Keep only the decimal marks under which these cells too are numbers."""
        if marks := self._marks.setdefault(column.name, self._decimal or ".,"):
            cells = _distinct(column)
            texts = [cell for cell in cells if isinstance(cell, str)]
            fits = [mark for mark in marks if all(map(_GRAMMARS[mark].fullmatch, texts))]
            if not fits and column.name in self._known:
                texts = [text for text in texts if any(grammar.fullmatch(text) for grammar in _GRAMMARS.values())]
                fits = [mark for mark in marks if all(map(_GRAMMARS[mark].fullmatch, texts))]
            self._marks[column.name] = "".join(fits)
            if fits == ["."] and _are_versions(cells):
                self._versions.add(column.name)

    def values(self, column: pd.Series[Any]) -> dict[Any, Any]:
        """The number that each numeral in an observed column spells. It is empty for a column of text."""
        marks, known = self._marks[column.name], column.name in self._known
        cells = _distinct(column) if marks else []
        if not cells or (not known and _are_versions(cells)):
            return {}
        texts = [cell for cell in cells if isinstance(cell, str) and (not known or _GRAMMARS[marks[0]].fullmatch(cell))]
        mark = marks if len(marks) == 1 else self._settle(column, texts)
        return {cell: cell for cell in cells if not isinstance(cell, str)} | {t: _value(t, mark) for t in texts}

    def respelled(self, column: pd.Series[Any]) -> dict[str, str]:
        """Among measurements with units or limits, new text for each cell such as "1,250 mg" that the file's decimal
        mark settles. The other cells read the same by themselves.
        """
        cells = [cell for cell in _distinct(column) if isinstance(cell, str)]
        joined = "\n".join(cells)
        has_commas = "," in joined or self._sep == ";" or "," in (self._decimal, *self._marks.values())
        if not has_commas or not _EITHER_MARK.search(joined):
            return {}
        parts = {cell: found for cell in cells if (found := split_quantity(cell))}
        if all(not relation and not unit for relation, _, _, unit in parts.values()):
            return {}
        if column.name not in self._known and (len(parts) < len(cells) or len(cells) <= MOST_CODES):
            return {}  # Categories, such as "<10,000".
        numerals = {cell: numeral for cell, (_, _, numeral, _) in parts.items()}
        doubtful = [cell for cell, numeral in numerals.items() if _EITHER_MARK.fullmatch(numeral)]
        marks = [mark for mark in self._decimal or ".," if all(map(_GRAMMARS[mark].fullmatch, numerals.values()))]
        mark = marks[0] if len(marks) == 1 else self._settle(column, doubtful)
        return {cell: cell.replace(numerals[cell], str(_value(numerals[cell], mark))) for cell in doubtful}

    def _mark(self, name: Hashable) -> str | None:
        """The one decimal mark that a column allows, or else the one that the file's other numbers use, if any."""
        if len(self._marks[name]) == 1:
            return self._marks[name]
        shown = {marks for other, marks in self._marks.items() if len(marks) == 1 and other not in self._versions}
        return shown.pop() if len(shown) == 1 else None

    def _settle(self, column: pd.Series[Any], texts: list[str]) -> str:
        """The decimal mark of a column whose numbers, such as 1,234, read either way.

        It is the one that the file's other numbers use. If they do not tell and it matters, the user is asked.
        """
        doubtful = [text for text in texts if "," in text] or [text for text in texts if "." in text]
        if not doubtful:
            return "."
        doubt = (
            f"{self._name}, {column.index.name} {(column == doubtful[0]).idxmax()}: {doubtful[0]!r} in "
            f"{column.name!r} may be a decimal or a number in the thousands. Name the decimal mark with "
            f"{option('decimal', ',')} or {option('decimal', '.')}."
        )
        mark = self._mark(column.name)
        if mark is None and ("," in doubtful[0] or self._sep == ";"):
            raise FileError(doubt)
        return self._guessed.setdefault(column.name, (mark or ".", doubt))[0]
