"""Finding the header among a table's first rows: below any titles, and perhaps split over two rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from pgm_discrim.errors import warn
from pgm_discrim.io.tables.extra_rows import is_units_row, recurs_below
from pgm_discrim.rows.polarity import truth_of
from pgm_discrim.rows.quantities import split_quantity
from pgm_discrim.rows.spelling import MISSING_TEXTS, NUMBER
from pgm_discrim.support.wording import option

# How far down the header is looked for.
_MAX_TITLE_LINES = 30
# If a column's values each recur this often on average, a word that never recurs is hardly one of its values.
_MIN_REPEATS = 4


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells without the empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def header_place(rows: list[tuple[int, list[str]]], blank_lines: set[int]) -> int:
    """The header's position in ``rows``, which are line numbers with cells. ``blank_lines`` are line numbers too.

    Titles come before it: comments, lines that fill few of the table's cells, and short lines above a blank one. So may
    a row that names groups of columns.
    """
    for place, (_, cells) in enumerate(rows[:_MAX_TITLE_LINES]):
        if starts_with_split_header([cells for _, cells in rows[place:]]):
            return place + 1
        if all(cell.strip() for cell in cells[1:]) and len(cells) > 1:
            break

    place = _first_full_row(rows, blank_lines)
    below = [cells for _, cells in rows[place + 1 :]]
    if below and _names_columns(below[0], below[1:]):  # The first full row then names groups of columns.
        return place + 1
    return place


def starts_with_split_header(rows: list[list[str]]) -> bool:
    """Whether the first two rows share the columns' names, as "ID,Signs,,CRP" does with ",Fever,Rash,".

    That is what merged cells leave. In a workbook the second row repeats ID and CRP.
    """
    if len(rows) < 3 or len(rows[0]) != len(rows[1]):
        return False
    upper = [cell.strip() for cell in rows[0]]
    lower = [cell.strip() for cell in rows[1]]
    # A group, such as Signs, stands over two names or more. A tall name, such as ID, takes both rows.
    has_group = any(upper[j - 1] and lower[j - 1] and lower[j] and not upper[j] for j in range(1, len(upper)))
    has_tall_name = any(name and under in ("", name) for name, under in zip(upper, lower, strict=True))
    return has_group and has_tall_name and _may_be_names(_merged_names(upper, lower), rows[2:])


def header_cells(rows: list[list[str]], place: str, is_guess: bool) -> list[str]:
    """The names in the second of some rows, with any that only the first has. ``place`` is for a warning."""
    if starts_with_split_header(rows):
        return _merged_names(rows[0], rows[1])
    above = [cell for cell in rows[0] if cell.strip()]
    if is_guess and len(above) == filled_width(rows[1]) > 1 and _names_columns(rows[1], rows[2:]):
        warn(
            f"{place} was taken for the header, and the one above for names of groups. If it is a case, name the "
            f"header with {option('header_line')}."
        )
    return rows[1]


def _merged_names(upper: list[str], lower: list[str]) -> list[str]:
    """The names in a header of two rows: each cell of the lower row, or the one above it where that is empty."""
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
        if any(_pattern_of(row[j]) == _pattern_of(name) for row in below if j < len(row)):
            return False
    return not is_units_row(names, below)


def _pattern_of(cell: str) -> str:
    """A cell without its case and its digits' values, so that P0 is like P17."""
    return re.sub(r"[0-9]+", "0", cell.strip().casefold())


def _names_columns(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row is a header, by being all different words that stand over numbers or over recurring categories."""
    if not _may_be_names(cells, below):
        return False

    over_numbers = []
    over_categories = []
    for j in range(filled_width(cells)):
        column = [row[j].strip() for row in below if j < len(row)]
        values = [cell for cell in column if cell not in MISSING_TEXTS]
        over_numbers.append(len(values) > 1 and all(map(split_quantity, values)))
        over_categories.append(len(values) > 0 and len(values) >= _MIN_REPEATS * len(set(values)))

    # One word over numbers may be a remark such as "pending", in a row whose other cells are an ID and a name.
    n_signs = sum(numbers or categories for numbers, categories in zip(over_numbers, over_categories, strict=True))
    return n_signs >= 2 and (any(over_numbers) or all(over_categories))


def _first_full_row(rows: list[tuple[int, list[str]]], blank_lines: set[int]) -> int:
    """The position of the first row that is no title, or 0 if that row is data or there is none."""
    widths = Counter(filled_width(cells) for _, cells in rows if len(cells) > 1)
    usual_width, _ = widths.most_common(1)[0]
    for place, (number, cells) in enumerate(rows[:_MAX_TITLE_LINES]):
        if _is_title(cells, usual_width, is_above_blank=number + 1 in blank_lines):
            continue
        below = [row for _, row in rows[place + 1 :]]
        if _is_data(cells, below, is_below_blank=number - 1 in blank_lines):
            return 0  # The short line above it was no title, but a faulty header.
        return place
    return 0


def _n_filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _is_title(cells: list[str], usual_width: int, is_above_blank: bool) -> bool:
    """Whether a row fills at most half of the table's width, or is short and either a comment or set apart."""
    n_filled = _n_filled(cells)
    lacks_only_first_cell = not cells[0].strip() and n_filled == len(cells) - 1
    if lacks_only_first_cell and len(cells) >= usual_width:  # A header over row labels.
        return False
    stands_apart = n_filled < usual_width and (cells[0].startswith("#") or is_above_blank)
    return stands_apart or 2 * n_filled <= usual_width


def _is_data(cells: list[str], below: list[list[str]], is_below_blank: bool) -> bool:
    """Whether at least half of a row's cells recur below it, or it is all numbers with no blank line above it."""
    n_recurring = sum(recurs_below(cell, j, below) for j, cell in enumerate(cells) if cell)
    is_all_numbers = all(NUMBER.fullmatch(cell.strip().replace(",", ".")) for cell in cells if cell.strip())
    return 2 * n_recurring >= _n_filled(cells) or (is_all_numbers and not is_below_blank)
