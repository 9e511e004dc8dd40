"""Finding the separator and the header line of a table that a person or a spreadsheet saved."""

from __future__ import annotations

import contextlib
import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pgm_discrim.errors import FileError
from pgm_discrim.io.tables.header import filled_width, header_place, starts_with_split_header
from pgm_discrim.support.wording import listing, option

SEPARATORS = (",", ";", "\t", "|")

Record = tuple[int, list[str], str]
"""One row of CSV: the number of its first line, its cells, and its text, which a quoted cell may spread over lines.

It is a plain tuple because one is made for every row of a file.
"""


@dataclass(frozen=True)
class Dialect:
    """The separator, and the header's line number, counted from 1."""

    sep: str
    header_line: int


class _SeparatorTrial(NamedTuple):
    """How a file reads under one separator: the share of rows that fit the header, and the header's line number."""

    fitting_share: float
    header_line: int


def records(lines: Iterable[str], sep: str, first_line: int = 1) -> Iterator[Record]:
    """The records of some lines of CSV, of which the first has the number ``first_line``."""
    record_lines: list[str] = []

    def remembered_lines() -> Iterator[str]:
        for line in lines:
            record_lines.append(line)
            yield line

    number = first_line
    for cells in csv.reader(remembered_lines(), delimiter=sep, skipinitialspace=sep != " "):
        yield number, cells, "".join(record_lines)
        number += len(record_lines)
        record_lines.clear()


def sniff(sample: list[str], name: str, sep: str | None, header_line: int | None) -> Dialect:
    """Find the separator and the header from a file's first lines. ``sep`` and ``header_line`` fix either.

    Each separator is tried. The one under which the largest share of rows is as wide as the header wins, then the
    one with the fewest lines above the header. A tie raises ``FileError``, unless a ``.tsv`` name settles it.
    """
    hint = re.fullmatch(r'"?sep=(.)"?\s*', sample[0])  # Excel's way to name the separator, on a line of its own.
    if hint:
        sep = sep or hint[1]
        sample = ["\n", *sample[1:]]

    trials = {}
    candidates = (sep,) if sep else SEPARATORS
    for candidate in candidates:
        trial = _try_separator(sample, candidate, header_line)
        if trial is not None:
            trials[candidate] = trial
    if not trials:  # A single column.
        first_filled_line = next((number for number, line in enumerate(sample, 1) if line.strip()), 1)
        return Dialect(sep or ",", header_line or first_filled_line)

    best = max(trials.values(), key=lambda trial: (trial.fitting_share, -trial.header_line))
    winners = [candidate for candidate, trial in trials.items() if trial == best]
    if len(winners) == 1:
        return Dialect(winners[0], best.header_line)
    if "\t" in winners and ".tsv" in name.lower():
        return Dialect("\t", best.header_line)
    raise FileError(
        f"{name}, line {best.header_line}: the table splits evenly at each of {listing(winners)}. Name the "
        f"separator with {option('sep')}."
    )


def sampled_rows(sample: list[str], sep: str, first_line: int) -> list[tuple[int, list[str]]]:
    """The numbers and the cells of a sample's records, from one of its lines on."""
    rows = []
    with contextlib.suppress(csv.Error):  # The rows so far will do. Reading the table reports the fault.
        for number, cells, _ in records(sample[first_line - 1 :], sep, first_line):
            rows.append((number, cells))
    return rows


def _try_separator(sample: list[str], sep: str, header_line: int | None) -> _SeparatorTrial | None:
    """How well a separator splits the lines into a table, or None if it does not."""
    rows = sampled_rows(sample, sep, header_line or 1)
    filled_rows = [(number, cells) for number, cells in rows if filled_width(cells)]
    if not any(len(cells) > 1 for _, cells in filled_rows):
        return None

    if header_line:
        n_titles = 1 if starts_with_split_header([cells for _, cells in filled_rows]) else 0
    else:
        blank_lines = {number for number, cells in rows if not filled_width(cells)}
        n_titles = header_place(filled_rows, blank_lines)
    number, header = filled_rows[n_titles]
    body = [cells for _, cells in filled_rows[n_titles + 1 :]]
    if len(header) < 2 or len(body) < n_titles:  # More titles than rows: likely one column, with a stray separator.
        return None

    n_fitting = sum(filled_width(header) <= len(cells) and filled_width(cells) <= len(header) for cells in body)
    return _SeparatorTrial((n_fitting + 1) / (len(body) + 1), number)  # The header counts as a row that fits.
