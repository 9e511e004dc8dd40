"""Reading DATA for a model, whose states say which columns hold numbers."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from pgm_discrim.cli.model_files import named
from pgm_discrim.errors import InputError, warn
from pgm_discrim.io.tables.reader import TableFormat, table_blocks
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.spelling import MISSING_TEXTS
from pgm_discrim.support.wording import counted, listing, option


def _is_read_as_numbers(space: StateSpace, position: int) -> bool:
    """Whether a variable's column is to be parsed as numbers, by the file's decimal mark, and not kept as text.

    That is so if its states are numbers or intervals, beside any words that usually mark a missing value.
    """
    matcher = space.matchers[position]
    # A cell such as "<10,000" is one of the bands as it stands, whatever the decimal mark.
    if matcher.binned and not matcher.has_bands:
        return True
    n_values = space.sizes[position] - space.informative[position]  # An informative missing value is the last state.
    values = [state for state in space.states[position][:n_values] if state not in MISSING_TEXTS]
    return bool(values) and all(isinstance(value, numbers.Real | pd.Interval) for value in values)


def _numeric_columns(space: StateSpace) -> list[Hashable]:
    """The variables whose columns are to be parsed as numbers."""
    return [name for i, name in enumerate(space.variables) if _is_read_as_numbers(space, i)]


def model_blocks(
    domain: StateSpace, path: str, form: TableFormat, ignore: Sequence[str], exact: bool = False
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """A file's rows in blocks: each as it is in the file, and as this model needs it, without the ignored columns."""
    predictors = domain.predictors if isinstance(domain, Domain) else domain
    missing_values = domain.reading.missing_values or None
    blocks = table_blocks(path, form, _numeric_columns(predictors), missing_values, exact=exact, coded=True)
    return ((original, without_ignored(rows, ignore)) for original, rows in blocks)


def without_ignored(table: pd.DataFrame, ignore: Sequence[str]) -> pd.DataFrame:
    """The table without the columns that ``--ignore`` names."""
    if not ignore:
        return table
    columns = table.columns.tolist()
    return table.drop(columns=[named(name, columns, "a column", "--ignore") for name in ignore])


def read_row(
    domain: StateSpace,
    path: str,
    form: TableFormat,
    ignore: Sequence[str],
    number: int | None,
    faults: Sequence[Hashable] = (),
) -> pd.DataFrame:
    """The table's row of that number, counted from 1 below the header. By default the first, with a warning of more.

    Any of the ``faults`` that all of several rows have is a recorded diagnosis and no finding, so it is left out.
    The file is read to its end, because that is where skipped rows and a misjudged decimal mark are reported.
    """
    number_wanted = number or 1
    row = None
    n_rows = 0
    recorded_faults = list(faults)
    for _, block in model_blocks(domain, path, form, ignore):
        recorded_faults = [name for name in recorded_faults if _is_always_known(domain, name, block)]
        place_in_block = number_wanted - 1 - n_rows
        if 0 <= place_in_block < len(block):
            row = block.iloc[[place_in_block]]
        n_rows += len(block)

    if row is None:
        raise InputError(f"There is no row {number_wanted:,}: the table has {counted(n_rows, 'row')} below its header.")
    if number is None and n_rows > 1:
        warn(f"This is the first of {n_rows:,} rows. Choose one with {option('row')}.")
    if recorded_faults and n_rows > 1:
        warn(
            f"Every row has {listing(recorded_faults)}, so that is taken for the recorded diagnosis, and not for a "
            "finding."
        )
        places = match_columns(recorded_faults, row.columns.tolist())
        return row.drop(columns=row.columns[list(places.values())])
    return row


def at_row(report: Any, number: int | None) -> Any:
    """A report on one row, which names that row as ``--row`` does, and not by its line."""
    return replace(report, facts=replace(report.facts, place=f"row {number or 1}"))


def row_numbers(table: pd.DataFrame, lines: pd.Index[Any]) -> pd.Index[Any]:
    """The numbers that ``--row`` has for some lines of a table from ``read_rows``."""
    return pd.Index(table.index.get_indexer(lines) + 1, name="row")


def _is_always_known(domain: StateSpace, name: Hashable, rows: pd.DataFrame) -> bool:
    """Whether the rows have a column for this variable, in which every cell is one of its states."""
    place = match_columns([name], rows.columns.tolist()).get(name)
    matcher = domain.matchers[domain.positions[name]]
    return place is not None and all(matcher.code(cell) >= 0 for cell in rows.iloc[:, place].unique())


def read_rows(
    space: StateSpace, path: str, form: TableFormat, ignore: Sequence[str], weights: str | None = None
) -> pd.DataFrame:
    """The whole table, labels included, indexed by line. The column named by ``weights`` holds numbers too."""
    numeric_columns = _numeric_columns(space)
    if weights:
        numeric_columns.append(weights)
    blocks = table_blocks(path, form, numeric_columns, space.reading.missing_values or None)
    return without_ignored(pd.concat(rows for _, rows in blocks), ignore)
