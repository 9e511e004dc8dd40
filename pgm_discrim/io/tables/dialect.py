"""Finding the separator and the header line of a table that a person or a spreadsheet saved."""

from __future__ import annotations

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pgm_discrim.errors import FileError, warn
from pgm_discrim.io.tables.extra_rows import is_units_row
from pgm_discrim.rows.polarity import truth_of
from pgm_discrim.rows.quantities import split_quantity
from pgm_discrim.rows.spelling import MISSING_TEXTS, NUMBER
from pgm_discrim.support.wording import listing, option

SEPARATORS = (",", ";", "\t", "|")
# How far down the header is looked for.
_MOST_TITLE_LINES = 30
_FEWEST_REPEATS = 4  # Where each value recurs so often on average, a word that never does is hardly one of them.


@dataclass(frozen=True)
class Dialect:
    """The separator, and the header's line number, counted from 1."""

    sep: str
    header_line: int


def records(lines: Iterable[str], sep: str, first_line: int = 1) -> Iterator[tuple[int, list[str], str]]:
    """Each record's first line number, its cells, and its text, which a quoted cell may spread over lines."""
    taken: list[str] = []

    def noted() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    for cells in csv.reader(noted(), delimiter=sep, skipinitialspace=sep != " "):
        yield first_line, cells, "".join(taken)
        first_line += len(taken)
        taken.clear()


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells without the empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def sniff(sample: list[str], name: str, sep: str | None, header_line: int | None) -> Dialect:
    """Find the separator and the header from a file's first lines. ``sep`` and ``header_line`` fix either.

    Each separator is tried. The one under which the largest share of rows is as wide as the header wins, then the
    one with the fewest lines above the header. A tie raises ``FileError``, unless a ``.tsv`` name settles it.
    """
    if hint := re.fullmatch(r'"?sep=(.)"?\s*', sample[0]):
        sep, sample = sep or hint[1], ["\n", *sample[1:]]
    readings = {s: reading for s in ([sep] if sep else SEPARATORS) if (reading := _reading(sample, s, header_line))}
    if not readings:  # A single column.
        first = next((number for number, line in enumerate(sample, 1) if line.strip()), 1)
        return Dialect(sep or ",", header_line or first)
    best = max(readings.values())
    winners = [s for s, reading in readings.items() if reading == best]
    if len(winners) > 1 and not ("\t" in winners and ".tsv" in name.lower()):
        raise FileError(
            f"{name}, line {-best[1]}: the table splits evenly at each of {listing(winners)}. Name the "
            f"separator with {option('sep')}."
        )
    return Dialect("\t" if "\t" in winners else winners[0], -best[1])


def sampled_rows(sample: list[str], sep: str, first_line: int) -> list[tuple[int, list[str]]]:
    """The numbers and the cells of a sample's records, from one of its lines on."""
    rows = []
    with contextlib.suppress(csv.Error):  # The rows so far will do. Reading the table reports the fault.
        for number, cells, _ in records(sample[first_line - 1 :], sep, first_line):
            rows.append((number, cells))
    return rows


def _reading(sample: list[str], sep: str, header_line: int | None) -> tuple[float, int] | None:
    """Score one separator, higher being better, or give None if it does not split the lines into a table.

    The score is the share of rows that fit the header, then the header's line number, negated.
    """
    rows = sampled_rows(sample, sep, header_line or 1)
    filled = [(number, cells) for number, cells in rows if filled_width(cells)]
    widths = Counter(len(cells) for _, cells in filled if len(cells) > 1)
    if not widths:
        return None
    if header_line:
        start = int(starts_with_split_header([cells for _, cells in filled]))
    else:
        start = header_place(filled, {number for number, cells in rows if not filled_width(cells)})
    (number, header), body = filled[start], filled[start + 1 :]
    if len(header) < 2 or len(body) < start:  # More titles than rows: likely one column, with a stray separator.
        return None
    fitting = sum(filled_width(header) <= len(cells) and filled_width(cells) <= len(header) for _, cells in body)
    return (fitting + 1) / (len(body) + 1), -number


def header_place(rows: list[tuple[int, list[str]]], blank: set[int]) -> int:
    """The header's position in ``rows``, which are line numbers with cells. ``blank`` numbers the blank lines.

    Titles come before it: comments, lines that fill few of the table's cells, and short lines above a blank one. So may
    a row that names groups of columns.
    """
    for place, (_, cells) in enumerate(rows[:_MOST_TITLE_LINES]):
        if starts_with_split_header([cells for _, cells in rows[place:]]):
            return place + 1
        if all(cell.strip() for cell in cells[1:]) and len(cells) > 1:
            break
    place = _first_full_row(rows, blank)
    below = [cells for _, cells in rows[place + 1 :]]
    return place + 1 if below and _names_columns(below[0], below[1:]) else place


def starts_with_split_header(rows: list[list[str]]) -> bool:
    """Whether the first two rows share the columns' names, as "ID,Signs,,CRP" does with ",Fever,Rash,".

    That is what merged cells leave. In a workbook the second row repeats ID and CRP.
    """
    if len(rows) < 3 or len(rows[0]) != len(rows[1]):
        return False
    upper, lower = ([cell.strip() for cell in row] for row in rows[:2])
    has_group = any(upper[j - 1] and lower[j - 1] and lower[j] and not upper[j] for j in range(1, len(upper)))
    has_tall_name = any(name and under in ("", name) for name, under in zip(upper, lower, strict=True))
    return has_group and has_tall_name and _may_be_names(_filled_from(upper, lower), rows[2:])


def header_cells(rows: list[list[str]], place: str, is_guess: bool) -> list[str]:
    """The names in the second of some rows, with any that only the first has. ``place`` is for a warning."""
    if starts_with_split_header(rows):
        return _filled_from(rows[0], rows[1])
    above = [cell for cell in rows[0] if cell.strip()]
    if is_guess and len(above) == filled_width(rows[1]) > 1 and _names_columns(rows[1], rows[2:]):
        warn(
            f"{place} was taken for the header, and the one above for names of groups. If it is a case, name the "
            f"header with {option('header_line')}."
        )
    return rows[1]


def _filled_from(upper: list[str], lower: list[str]) -> list[str]:
    return [under.strip() or name.strip() for name, under in zip(upper, lower, strict=True)]


def _may_be_names(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row has only different words, which are no units and resemble none of the cells below them."""
    names = [cell.strip() for cell in cells[: filled_width(cells)]]
    if len(set(names)) < max(2, len(names)) or not below or filled_width(below[0]) > len(names):
        return False
    for j, name in enumerate(names):
        if name in MISSING_TEXTS or name[0] in "<>≤≥" or name[0].isdigit() or split_quantity(name):
            return False
        if truth_of(name) is not None and len(name) > 1:
            return False
        if any(_shape(row[j]) == _shape(name) for row in below if row[j:]):
            return False
    return not is_units_row(names, below)


def _shape(cell: str) -> str:
    """A cell without its case and its digits' values, so that P0 is like P17."""
    return re.sub(r"[0-9]+", "0", cell.strip().casefold())


def _names_columns(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row is a header, by being all different words that stand over numbers or over recurring categories."""
    if not _may_be_names(cells, below):
        return False
    columns = [[row[j].strip() for row in below if row[j:]] for j in range(filled_width(cells))]
    columns = [[cell for cell in column if cell not in MISSING_TEXTS] for column in columns]
    over_numbers = [len(column) > 1 and all(map(split_quantity, column)) for column in columns]
    over_categories = [len(column) >= _FEWEST_REPEATS * len(set(column)) > 0 for column in columns]
    # One word over numbers may be a remark such as "pending", in a row whose other cells are an ID and a name.
    n_signs = sum(map(any, zip(over_numbers, over_categories, strict=True)))
    return n_signs >= 2 and (any(over_numbers) or all(over_categories))


def _first_full_row(rows: list[tuple[int, list[str]]], blank: set[int]) -> int:
    width = Counter(filled_width(cells) for _, cells in rows if len(cells) > 1).most_common(1)[0][0]
    for place, (number, cells) in enumerate(rows[:_MOST_TITLE_LINES]):
        used = sum(bool(cell.strip()) for cell in cells)
        indexed = not cells[0].strip() and used + 1 == len(cells) >= width  # A header over row labels.
        apart = used < width and (cells[0].startswith("#") or number + 1 in blank)
        if indexed or not (apart or 2 * used <= width):
            # Numbers, or words that recur below, are data: the short line above them was a faulty header.
            below = [other for _, other in rows[place + 1 :]]
            recurring = sum(any(cell in other[j : j + 1] for other in below) for j, cell in enumerate(cells) if cell)
            numbers = all(NUMBER.fullmatch(cell.strip().replace(",", ".")) for cell in cells if cell.strip())
            return 0 if 2 * recurring >= used or (numbers and number - 1 not in blank) else place
    return 0
