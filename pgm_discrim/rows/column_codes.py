"""Turning one column's cells into codes, for ``Rows``.

It takes two passes. ``match_cells`` gives each cell the code of its state, or of a missing value, and marks the rest
``UNKNOWN``. Most columns have no such cells. In one that has, ``UnmatchedCells`` tries their other readings.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Protocol

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.doubts import doubt_about
from pgm_discrim.rows.evidence import Potential
from pgm_discrim.rows.likelihoods import Likelihood, uncertain_finding_error
from pgm_discrim.rows.measurements import Measurements, is_ordinary
from pgm_discrim.rows.quantities import quantity_of
from pgm_discrim.rows.spelling import MISSING, UNKNOWN
from pgm_discrim.rows.uncertain_cells import UncertainCells
from pgm_discrim.support.arrays import Codes, Ints
from pgm_discrim.support.frames import distinct_values, float_type
from pgm_discrim.support.wording import option

_FEW_ROWS = 8  # Up to here, matching each cell is quicker than finding the distinct values first.


class ColumnOwner(Protocol):
    """What the coding of a column needs from the user's table. ``Rows`` provides it.

    Attributes
    ----------
    domain
        The variables and their states.
    must_be_complete
        Whether a missing value would be refused, so that no message advises making one.
    refuses_unknown
        Whether a value that is no state is an error. Otherwise it counts as missing.
    refuses_text_for_numbers
        Whether such a value is an error in a column of numbers, even if elsewhere it counts as missing.
    """

    domain: Domain
    must_be_complete: bool
    refuses_unknown: bool
    refuses_text_for_numbers: bool

    @property
    def measurements(self) -> Measurements:
        """The checks on the units and ranges of the table's columns of numbers."""

    @property
    def index(self) -> pd.Index[Any]:
        """The labels of the table's rows."""

    def place(self, row: int) -> str:
        """What messages call the row at this position."""


def match_cells(rows: ColumnOwner, position: int, cells: Any) -> Any:
    """The codes of some cells of the variable at ``position``, as an array or a list.

    A cell that is neither a state nor missing gets ``UNKNOWN``. Numbers are also checked for their unit and range.
    """
    domain = rows.domain
    matcher = domain.matchers[position]
    if matcher.binned and cells.dtype.kind in "iuf":
        numbers = pd.Series(cells).to_numpy(dtype=float_type(cells), na_value=np.nan)
        codes = matcher.bin(numbers)
        rows.measurements.check_numbers(position, numbers, codes)
        return codes

    is_one_number = len(cells) == 1 and type(cells[0]) in (int, float)
    if is_one_number and is_ordinary(domain, position, cells[0]):
        return [matcher.code(cells[0])]

    if len(cells) > _FEW_ROWS or isinstance(cells.dtype, pd.ArrowDtype) or matcher.takes_numbers:
        try:
            value_indices, values = distinct_values(cells, domain.variables[position])
        except TypeError:  # An unhashable cell: matching one by one finds and reports it.
            pass
        else:
            if matcher.takes_numbers:
                return _match_quantities(rows, position, value_indices, list(values))
            # The last is for a missing cell, whose index is -1.
            value_codes = [*map(matcher.code, values), matcher.missing]
            return np.array(value_codes, dtype=np.int16)[value_indices]
    return [matcher.code(cell) for cell in cells]


def _match_quantities(rows: ColumnOwner, position: int, value_indices: Ints, values: list[Any]) -> Codes:
    """The codes of a column that may have units and limits. Each of its different ``values`` is read once.

    ``value_indices`` has each cell's index in ``values``, or -1 for a missing cell.
    """
    matcher = rows.domain.matchers[position]
    quantities = list(map(quantity_of, values))
    codes = matcher.codes_of(values, quantities)

    example_of_unit = {}
    for quantity, value, code in zip(quantities, values, codes.tolist(), strict=True):
        if quantity and code != matcher.missing:
            example_of_unit[quantity.unit] = value
    rows.measurements.check_units(position, example_of_unit.items())

    numbers = np.array([np.nan if quantity is None else quantity.number for quantity in quantities])
    n_cells_by_value = np.bincount(value_indices + 1, minlength=len(values) + 1)[1:]
    rows.measurements.check_numbers(position, numbers, codes, n_cells_by_value)
    return np.append(codes, np.int16(matcher.missing))[value_indices]


class UnmatchedCells:
    """One variable's ``UNKNOWN`` cells in a block of rows.

    Each public method tries one reading on the cells that are still left, and writes the codes of those that it can
    read. ``count_as_missing`` comes last, and leaves none.

    Parameters
    ----------
    column
        The variable's cells in the whole table.
    codes
        The variable's codes in the block, which are changed in place.
    start
        The place of the block's first row in the table.
    """

    def __init__(self, rows: ColumnOwner, position: int, column: Any, codes: Codes, start: int) -> None:
        self._rows = rows
        self._position = position
        self._name = rows.domain.variables[position]
        self._matcher = rows.domain.matchers[position]
        self._column = column
        self._codes = codes
        self._start = start
        self._unread_rows = np.flatnonzero(codes == UNKNOWN)  # Counted from the start of the block.

    @property
    def may_be_uncertain(self) -> bool:
        """Whether the column's type can hold an uncertain finding, which numbers and booleans cannot."""
        return self._column.dtype.kind not in "iufb"

    def read_uncertain(self) -> tuple[Ints, Potential]:
        """Read the uncertain findings. The result is the rows of the block that have one, and their potential."""
        value_indices, values = _distinct_cells(self._cells_left(), self._name)
        reader = UncertainCells(self._rows.domain, self._position, len(values))
        # The last is for a missing cell, whose index is -1.
        finding_of_value = np.zeros(len(values) + 1, dtype=np.intp)
        for k, value in enumerate(values):
            try:
                finding_of_value[k] = reader.read(value)
            except InputError as error:
                place = self._place(int((value_indices == k).argmax()))
                raise type(error)(f"At {place}: {error}") from None

        findings = np.zeros(len(self._codes), dtype=np.intp)
        findings[self._unread_rows] = finding_of_value[value_indices]
        uncertain_rows = np.flatnonzero(findings)
        new_codes, potential = reader.encoded(findings)
        self._codes[uncertain_rows] = new_codes[uncertain_rows]
        self._drop_settled()
        return uncertain_rows, potential

    def refuse_likelihoods(self) -> None:
        """Raise if a cell is a ``Likelihood``. Text that spells an uncertain finding stays ``UNKNOWN``."""
        value_indices, values = _distinct_cells(self._cells_left(), self._name)
        for k, value in enumerate(values):
            if isinstance(value, Likelihood):
                place = self._place(int((value_indices == k).argmax()))
                raise uncertain_finding_error(self._name, f" at {place}")

    def read_limits(self) -> None:
        """Read each cell that is a limit and spans several states, as the state next to the limit.

        With the states 0-4, 5-9 and 10-14, the cell "<10" spans the first two, and is read as 5-9.
        """
        if len(self._unread_rows) and self._matcher.takes_numbers:
            self._codes[self._unread_rows] = _by_cell(self._matcher.at_limit, self._cells_left())
            self._drop_settled()

    def round_counts(self) -> Hashable | None:
        """If the variable is a count, give each number the nearest state. The result is the first such cell, if any."""
        if not len(self._unread_rows) or not self._matcher.is_count:
            return None
        nearest = _by_cell(self._nearest_unless_spanning, self._cells_left())
        self._codes[self._unread_rows] = nearest
        was_rounded = nearest >= 0
        if not was_rounded.any():
            return None

        example: Hashable = self._column[self._start + self._unread_rows[was_rounded.argmax()]]
        self._drop_settled()
        return example

    def count_as_missing(self) -> Hashable | None:
        """Make all the cells that are left missing, or refuse them. The result is the first such cell, if any."""
        if not len(self._unread_rows):
            return None
        first_row = self._start + int(self._unread_rows[0])
        self._refuse_weights_by_state(first_row)
        self._refuse_unknown()
        self._codes[self._unread_rows] = MISSING
        self._drop_settled()
        example: Hashable = self._column[first_row]
        return example

    def _refuse_weights_by_state(self, row: int) -> None:
        """Refuse a bare ``{state: weight}``, which pandas turns into a column of numbers with the states as index."""
        if not isinstance(self._column[row], float):
            return
        label = self._rows.index[row]
        if isinstance(label, str) and self._matcher.code(label) >= 0:
            raise InputError(f"{self._name!r} was given weights for its states. Put them in a Likelihood.")

    def _refuse_unknown(self) -> None:
        """Raise for one of the cells that are left, unless unknown values count as missing and none is ambiguous."""
        rows = self._rows
        matcher = self._matcher
        cells = self._cells_left()
        holds_numbers = matcher.binned or matcher.is_count
        if rows.refuses_unknown or (rows.refuses_text_for_numbers and holds_numbers):
            first_refused = 0
        else:
            is_doubtful = _by_cell(lambda cell: doubt_about(cell, matcher) is not None, cells)
            if not is_doubtful.any():
                return
            first_refused = int(is_doubtful.argmax())

        cell = cells[first_refused]
        place = f" at {self._place(first_refused)}"
        lists_states = isinstance(cell, str) and "|" in cell and min(map(matcher.code, cell.split("|"))) >= 0
        if lists_states or len(matcher.spanned(cell)) > 1:
            raise uncertain_finding_error(self._name, f", {cell!r}{place}")
        raise rows.domain.unknown_state(self._position, cell, place, self._way_out())

    def _way_out(self) -> str:
        """The advice that follows "Correct the value" in the error for an unknown value."""
        if self._rows.must_be_complete:
            return ""
        if self._rows.refuses_unknown:
            return f", or sum it out with {option('on_unknown', 'missing')}"
        return f", leave the cell empty, or fit with it listed in {option('missing_values')}"

    def _nearest_unless_spanning(self, cell: Any) -> int:
        return UNKNOWN if self._matcher.spanned(cell) else self._matcher.nearest(cell)

    def _cells_left(self) -> Any:
        return self._column[self._start + self._unread_rows]

    def _drop_settled(self) -> None:
        self._unread_rows = self._unread_rows[self._codes[self._unread_rows] == UNKNOWN]

    def _place(self, k: int) -> str:
        """What messages call the row of the k-th cell that is left."""
        return self._rows.place(self._start + int(self._unread_rows[k]))


def _distinct_cells(cells: Any, name: Hashable) -> tuple[Ints, Any]:
    """Each cell's index among the different values, and those values.

    If a cell cannot be hashed, every cell counts as a different value.
    """
    try:
        return distinct_values(cells, name)
    except TypeError:
        return np.arange(len(cells)), cells


def _by_cell(function: Callable[[Any], int], cells: Any) -> Ints:
    """A function of each cell, worked out once for each different value."""
    value_indices, values = _distinct_cells(cells, None)
    return np.array([function(value) for value in values], dtype=np.intp)[value_indices]
