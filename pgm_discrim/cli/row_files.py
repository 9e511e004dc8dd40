"""Reading DATA for a model, whose states say which columns hold numbers."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Iterator, Sequence

import pandas as pd

from pgm_discrim.cli.model_files import named
from pgm_discrim.errors import InputError, warn
from pgm_discrim.io.tables.reader import TableFormat, table_blocks
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.spelling import MISSING_TEXTS
from pgm_discrim.support.wording import counted, listing, option


def _takes_numbers(domain: StateSpace, position: int) -> bool:
    """Whether a variable's states are numbers or intervals, beside any words that usually mark a missing value."""
    values = domain.states[position][: domain.sizes[position] - domain.informative[position]]
    states = [state for state in values if state not in MISSING_TEXTS]
    all_numbers = all(isinstance(state, numbers.Real | pd.Interval) for state in states)
    matcher = domain.matchers[position]
    # A cell such as "<10,000" is one of the bands as it stands, whatever the decimal mark.
    return (matcher.binned and not matcher.has_bands) or (bool(states) and all_numbers)


def model_blocks(
    domain: StateSpace, path: str, form: TableFormat, ignore: Sequence[str], exact: bool = False
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The blocks of ``table_blocks``, read as this model needs them."""
    space = domain.predictors if isinstance(domain, Domain) else domain
    numeric = [name for i, name in enumerate(space.variables) if _takes_numbers(space, i)]
    blocks = table_blocks(path, form, numeric, domain.reading.missing_values or None, exact=exact, coded=True)
    return ((original, without_ignored(rows, ignore)) for original, rows in blocks)


def without_ignored(table: pd.DataFrame, ignore: Sequence[str]) -> pd.DataFrame:
    """The table without the columns that ``--ignore`` names."""
    columns = table.columns.tolist()
    return table.drop(columns=[named(name, columns, "a column", "--ignore") for name in ignore]) if ignore else table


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
    passed, wanted, found = 0, number or 1, None
    recorded = list(faults)
    for _, rows in model_blocks(domain, path, form, ignore):
        recorded = [name for name in recorded if _is_always_known(domain, name, rows)]
        if passed < wanted <= passed + len(rows):
            found = rows.iloc[[wanted - passed - 1]]
        passed += len(rows)
    if found is None:
        raise InputError(f"There is no row {wanted:,}: the table has {counted(passed, 'row')} below its header.")
    if number is None and passed > 1:
        warn(f"This is the first of {passed:,} rows. Choose one with {option('row')}.")
    if recorded and passed > 1:
        warn(f"Every row has {listing(recorded)}, so that is taken for the recorded diagnosis, and not for a finding.")
        return found.drop(columns=found.columns[list(match_columns(recorded, found.columns.tolist()).values())])
    return found


def _is_always_known(domain: StateSpace, name: Hashable, rows: pd.DataFrame) -> bool:
    place = match_columns([name], rows.columns.tolist()).get(name)
    matcher = domain.matchers[domain.positions[name]]
    return place is not None and all(matcher.code(cell) >= 0 for cell in rows.iloc[:, place].unique())


def read_rows(
    space: StateSpace, path: str, form: TableFormat, ignore: Sequence[str], weights: str | None = None
) -> pd.DataFrame:
    """The whole table, labels included, indexed by line. The column named by ``weights`` holds numbers too."""
    numeric = [name for i, name in enumerate(space.variables) if _takes_numbers(space, i)] + [weights] * bool(weights)
    blocks = table_blocks(path, form, numeric, space.reading.missing_values or None)
    return without_ignored(pd.concat(rows for _, rows in blocks), ignore)
