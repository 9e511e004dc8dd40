"""Finding the separator and the header line of a table that a person or a spreadsheet saved."""

from __future__ import annotations

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pgm_discrim.errors import FileError
from pgm_discrim.io.tables.header import filled_width, header_place, starts_with_split_header
from pgm_discrim.support.wording import listing, option

SEPARATORS = (",", ";", "\t", "|")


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
