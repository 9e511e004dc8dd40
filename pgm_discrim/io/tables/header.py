"""Finding the header among a table's first rows: below any titles, and perhaps split over two rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from pgm_discrim.errors import warn
from pgm_discrim.io.tables.extra_rows import is_units_row
from pgm_discrim.rows.polarity import truth_of
from pgm_discrim.rows.quantities import split_quantity
from pgm_discrim.rows.spelling import MISSING_TEXTS, NUMBER
from pgm_discrim.support.wording import option

# How far down the header is looked for.
_MOST_TITLE_LINES = 30
_FEWEST_REPEATS = 4  # Where each value recurs so often on average, a word that never does is hardly one of them.


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells without the empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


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
