"""The one encoder: from the rows of a DataFrame to state codes, a block at a time."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from numbers import Integral
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_discrim.errors import InputError, InputTypeError, TooLargeError, warn
from pgm_discrim.rows.columns import match_columns, refuse_findings_in_index, refuse_lost_findings, warn_of_respelled
from pgm_discrim.rows.domain import Domain, name_index
from pgm_discrim.rows.doubts import doubt_about
from pgm_discrim.rows.evidence import CLASS, Evidence, Potential
from pgm_discrim.rows.likelihoods import Likelihood, no_meaning
from pgm_discrim.rows.matching import Matcher
from pgm_discrim.rows.measurements import Measurements, is_ordinary
from pgm_discrim.rows.quantities import quantity_of
from pgm_discrim.rows.spelling import MISSING, UNKNOWN, plain
from pgm_discrim.rows.uncertain_cells import UncertainCells, class_potential
from pgm_discrim.support.arguments import require_choice
from pgm_discrim.support.arrays import Codes, Ints
from pgm_discrim.support.frames import (
    array_frame,
    as_scalars,
    dense,
    distinct_values,
    float_type,
    is_sparse,
    named_frame,
)
from pgm_discrim.support.progress import progress_bar
from pgm_discrim.support.threads import split_rows
from pgm_discrim.support.wording import listing, option

OnUnknown: TypeAlias = Literal["error", "missing"]

OnUncertain: TypeAlias = Literal["weigh", "refuse", "nearest"]
"""What becomes of an uncertain finding: a potential, or an error.

``"nearest"`` is for fits. It refuses them too, but a limit that spans several states counts as the one next to it.
"""

_BLOCK_CELLS = 2**23  # Codes in one block, which take 16 MB.
_BLOCK_ROWS = 2**16  # Rows in one block: enough that Python's cost per block vanishes.
_WORK_PER_CELL = 10  # Hashing a short text costs about so many multiply-adds.
_FEW_ROWS = 8  # Up to here, matching each cell is quicker than finding the distinct values first.


class RowTooLargeError(TooLargeError):
    """One row's missing values are too costly to sum out. ``Rows.map`` finds the row by its ``codes``, and names it."""

    codes: Codes


def require_frame(data: object, name: str = "data") -> pd.DataFrame:
    """Any table with named columns, as a pandas DataFrame."""
    frame = named_frame(data)
    if frame is None:
        raise InputTypeError(
            f"{name} must be a DataFrame with a column per variable, or a dict for one row; got {type(data).__name__}."
        )
    return frame


def _column_arrays(data: pd.DataFrame) -> list[Any]:
    # Building a Series per column would take most of the time of scoring one row.
    if hasattr(pd.DataFrame, "_iter_column_arrays"):
        return list(data._iter_column_arrays())  # type: ignore[operator]  # noqa: SLF001
    return [column.array for _, column in data.items()]


class Encoder:
    """Finds a domain's variables among a table's columns, and remembers how their categories translate."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self._known: dict[int, tuple[Any, Codes | None]] = {}

    def rows(
        self,
        data: Any,
        *,
        variables: Iterable[int] | None = None,
        labels: bool = False,
        on_unknown: OnUnknown = "error",
        ignored: Collection[Hashable] = (),
        needs_labels: bool = True,
        quiet: bool = False,
    ) -> Rows:
        """Find the columns of ``variables`` (by default every predictor), and of the class with ``labels``.

        ``ignored`` names columns that have another use, such as the weights. Without ``needs_labels``, no column is
        refused for looking like the class. ``quiet`` drops the checks of the names, for data that has been seen before.
        """
        require_choice("on_unknown", on_unknown, ("error", "missing"))
        if type(data) is dict and variables is None and (row := self._plain_row(data, labels)) is not None:
            return row
        names = self.domain.variables
        data = self._frame(data)
        columns = data.columns.tolist()
        found = match_columns(names, columns)
        wanted = list(range(self.domain.n_predictors) if variables is None else variables)
        wanted += [self.domain.target] * labels
        places = {i: found[names[i]] for i in wanted if names[i] in found}
        absent = [i for i in wanted if i not in places]
        if wanted and not places and (data.shape != (1, 0) or labels):  # An empty dict is a row of missing values.
            raise InputError(
                f"No column of the data matches a variable. Expected {listing(self.domain.names(absent))}; "
                f"got {listing(columns) or 'no columns'}. Rename the columns, or check the header row."
            )
        if not quiet:
            refuse_findings_in_index(self.domain, data, absent)
            if len(found) < len(columns):
                unused = sorted(set(range(len(columns))).difference(found.values()))
                needed = [i for i in absent if needs_labels or i != self.domain.target]
                refuse_lost_findings(self.domain, data, unused, needed, ignored)
            warn_of_respelled({names[i]: columns[j] for i, j in places.items()})
        rows = Rows(self, data, places, on_unknown)
        rows.must_be_complete = variables is not None
        if headers := {i: columns[j] for i, j in places.items() if data.attrs or columns[j] != names[i]}:
            rows.measurements.check_headers(data, headers)
        if not labels and self.domain.target_name in found:
            rows.class_place = found[self.domain.target_name]
        return rows

    def _plain_row(self, row: dict[Any, Any], labels: bool) -> Rows | None:
        """A dict that has only variables' names, each with a state's own text or a missing value; or else None.

        Such a row needs no DataFrame, which would take longer to make than its answer.
        """
        texts, codes = self._texts, self._blank[:]
        try:
            for name, value in row.items():
                i, known = texts[name]
                try:
                    codes[i] = known[value]
                except KeyError:
                    if value == value:  # NaN differs from itself.
                        return None
        except (KeyError, TypeError, ValueError):
            return None
        if len(row) <= (self.domain.target_name in row):
            return None
        codes[-1] = codes[-1] if labels else MISSING
        return _PlainRow(self, row, labels, np.ndarray((len(codes), 1), np.int16, codes))

    @cached_property
    def _blank(self) -> array[int]:
        return array("h", self.domain.missing_codes)

    @cached_property
    def _texts(self) -> dict[Hashable, tuple[int, dict[str | None, int]]]:
        """Each variable's position, and the codes of None and of those of its states that are text."""
        states, matchers = self.domain.states, self.domain.matchers
        return {
            name: (i, {None: self._blank[i], **{own: matchers[i].code(own) for own in states[i] if type(own) is str}})
            for name, i in self.domain.positions.items()
        }

    def _frame(self, data: Any) -> pd.DataFrame:
        """The table with named columns. An array has the training columns, or the predictors and perhaps the class."""
        predictors, trained = self.domain.predictors.variables, self.domain.reading.columns
        if is_sparse(data):
            data = dense(data)
        if not isinstance(data, np.ndarray) or data.dtype.names:
            frame = require_frame(data)
            if self.domain.reading.unnamed and not isinstance(data, Mapping):
                _require_positions(
                    [name for name in frame if name != self.domain.target_name], len(trained or predictors)
                )
            return frame
        layouts = [trained, predictors, self.domain.variables] if set(predictors) <= set(trained) else []
        for names in layouts or [predictors, self.domain.variables]:
            if data.ndim == 2 and data.shape[1] == len(names):
                return array_frame(data).set_axis(name_index(names), axis=1)
        raise InputError(
            f"An array needs a column for each of {listing(trained or predictors)}, in that order; "
            f"got shape {data.shape}. To name the columns, pass a DataFrame."
        )

    def translation(self, position: int, dtype: Any) -> Codes | None:
        """Codes for a categorical's categories, then for its missing value; None when they are the states in order."""
        known = self._known.get(position)
        if known is None or known[0] is not dtype:
            matcher = self.domain.matchers[position]
            codes = [*map(matcher.code, as_scalars(dtype.categories)), matcher.missing]
            same = codes == [*range(len(codes) - 1), MISSING]
            known = self._known[position] = (dtype, None if same else np.array(codes, dtype=np.int16))
        return known[1]


def _require_positions(labels: list[Hashable], width: int) -> None:
    """Refuse a whole table whose integer labels could be either its columns' names or their training positions."""
    if len(labels) == width and all(isinstance(name, Integral) for name in labels) and labels != list(range(width)):
        raise InputError(
            f"The estimator kept no column names, so its columns are 0, 1, ... by position, but the data's are "
            f"{listing(labels)}. Give from_sklearn the training table as data=, or pass an array in the training order."
        )


class Rows:
    """One table, bound to a domain. ``places`` maps each variable that was found to its column in ``frame``."""

    class_place: int | None = None
    """The class's column, where it is not read as labels. It may still hold uncertain findings."""

    uncertain_cells: Mapping[int, Ints] = MappingProxyType({})
    """By variable, the rows of the latest block whose cells were given as uncertain findings."""

    refuses_text_for_numbers = False
    """Whether other text in a column of numbers is refused, although unknown categories count as missing."""
    assumed: Mapping[int, int] = MappingProxyType({})
    """The state that some variables have in a row that lacks them."""
    were_assumed: tuple[int, ...] = ()
    """The variables that got that state in the latest block."""

    def __init__(self, encoder: Encoder, data: pd.DataFrame, places: dict[int, int], on_unknown: str) -> None:
        self._encoder = encoder
        self.domain = encoder.domain
        self._arrays = _column_arrays(data)
        self._strict = on_unknown == "error"
        self.frame, self._n_rows = data, len(data)
        self.places = places
        self.must_be_complete = False
        """Whether a missing value would be refused, so that no message advises making one."""
        self.reports_unknown = False
        """Whether unknown values get a warning, as they should unless the user asked for them to be missing."""
        self._unknown: dict[int, Hashable] = {}
        self._rounded: dict[int, Hashable] = {}

    @cached_property
    def measurements(self) -> Measurements:
        """The checks on the columns of numbers. A file that comes in several tables passes them on."""
        return Measurements(self.domain)

    def __len__(self) -> int:
        return self._n_rows

    @property
    def index(self) -> pd.Index[Any]:
        return self.frame.index

    def blocks(self, on_uncertain: OnUncertain = "weigh") -> Iterator[tuple[slice, Evidence]]:
        """The rows in blocks of bounded size, each with its place in the data. No rows make one empty block."""
        step = max(256, min(_BLOCK_ROWS, _BLOCK_CELLS // len(self.domain)))
        for start in range(0, max(1, len(self)), step):
            block = slice(start, min(start + step, len(self)))
            yield block, self.evidence(block, on_uncertain)
        self._warn_of_unseen()
        self.measurements.warn_of_extremes()

    def all_evidence(self) -> Evidence:
        """All the rows at once, with the warnings that ``blocks`` gives."""
        return Evidence.joined([evidence for _, evidence in self.blocks()])

    def map(
        self,
        task: Callable[[Evidence], NDArray[Any]],
        show_progress: bool | None = None,
        on_uncertain: OnUncertain = "weigh",
    ) -> NDArray[Any]:
        """Run ``task`` on each block, and join its results along their last axis, which is the rows'."""
        out = None
        with progress_bar(len(self), show_progress) as bar:
            for block, evidence in self.blocks(on_uncertain):
                try:
                    with bar.block(len(evidence)):
                        part = task(evidence)
                except RowTooLargeError as error:
                    raise self.naming(error, evidence.codes, block.start) from None
                if len(evidence) == len(self):
                    out = part
                    continue
                if out is None:
                    out = np.empty((*part.shape[:-1], len(self)), dtype=part.dtype)
                out[..., block] = part
        assert out is not None
        return out

    def naming(self, error: RowTooLargeError, codes: Codes, start: int = 0) -> TooLargeError:
        """The error with its row's place in front. ``codes`` are this table's rows from ``start`` on."""
        same = self.domain.predictor_codes(codes == error.codes[:, None]).all(axis=0)
        place = self.place(start + int(same.argmax())) if same.any() else "some row"
        return TooLargeError(f"At {place}: {error}")

    def place(self, row: int) -> str:
        """What messages call a row: its label in the index, which for a text file is its line."""
        return f"{self.frame.index.name or 'row'} {plain(self.frame.index[row])!r}"

    def codes(self, on_uncertain: Literal["refuse", "nearest"] = "refuse") -> Codes:
        """All the rows, where an uncertain finding has no meaning."""
        return self.evidence(None, on_uncertain).codes

    def evidence(self, block: slice | None = None, on_uncertain: OnUncertain = "weigh") -> Evidence:
        """One block of rows, or all of them."""
        block = block or slice(0, len(self))
        potentials: dict[int, Potential] = {}
        about_class = self.class_potential(block)
        if about_class is not None:
            if on_uncertain != "weigh":
                raise no_meaning(self.domain.target_name)
            potentials[CLASS] = about_class

        codes = self._matched(block)
        self.uncertain_cells = {}
        if self.places and codes.size and codes.min() == UNKNOWN:
            potentials |= self._settle_unknown(codes, block.start, on_uncertain)
        return self._with_assumed(Evidence(codes, potentials))

    def class_potential(self, block: slice = slice(None)) -> Potential | None:
        """The uncertain findings in the class's column, where that is not read as labels."""
        if self.class_place is None:
            return None
        return class_potential(self.domain, self._arrays[self.class_place][block])

    def _matched(self, block: slice) -> Codes:
        """The codes of a block, with ``UNKNOWN`` for each cell that is neither a state nor missing."""
        codes = np.empty((len(self.domain), block.stop - block.start), dtype=np.int16)
        if len(self.places) < len(codes):
            absent = [i for i in range(len(codes)) if i not in self.places]
            codes[absent] = np.array(self.domain.missing_codes, dtype=np.int16)[absent, None]
        whole, in_arrow = codes.shape[1] == len(self), []
        for i, j in self.places.items():
            array = self._arrays[j]
            if isinstance(array, pd.Categorical) and not self._has_raw_numbers(i, array):
                translation = self._encoder.translation(i, array.dtype)
                own = array.codes if whole else array.codes[block]
                if translation is not None:
                    translation.take(own, out=codes[i], mode="wrap")
                elif whole and len(own) == 1:  # Setting one number is several times quicker than copying an array.
                    codes[i, 0] = own.item()
                else:
                    codes[i] = own
            elif isinstance(array, pd.arrays.ArrowExtensionArray) and not self.domain.matchers[i].takes_numbers:
                in_arrow.append((i, array if whole else array[block]))
            else:
                codes[i] = self._match(i, array if whole else array[block])

        def match_in_arrow(start: int, stop: int) -> None:
            for i, array in in_arrow[start:stop]:
                codes[i] = self._match(i, array)

        if in_arrow:  # Arrow releases the interpreter's lock, so threads can share the columns.
            split_rows(match_in_arrow, len(in_arrow), _WORK_PER_CELL * codes.shape[1])
        return codes

    def is_always_known(self, position: int) -> bool:
        """Whether every row has a plain state of a variable."""
        return position in self.places and np.min(self._match(position, self._arrays[self.places[position]])) >= 0

    def _with_assumed(self, evidence: Evidence) -> Evidence:
        """Put the assumed states in the cells that have no finding."""
        if self.assumed:
            is_blank = ~evidence.has_finding
            self.were_assumed = tuple(i for i in self.assumed if is_blank[i].any())
            for i in self.were_assumed:
                evidence.codes[i, is_blank[i]] = self.assumed[i]
        return evidence

    def _warn_of_unseen(self) -> None:
        """One warning, which names some of the values that are none of the states and says what became of them."""
        outcomes = [("count as missing", self._unknown)] * self.reports_unknown
        sentences = [
            f"{outcome}, such as {listing(f'{self.domain.variables[i]}={value}' for i, value in found.items())}"
            for outcome, found in [*outcomes, ("count as the nearest known number", self._rounded)]
            if found
        ]
        advice = " If those numbers are codes, fit with their column categorical." * bool(self._rounded)
        if sentences:
            warn(f"Values unseen in training {'; and others '.join(sentences)}.{advice}")

    def _match(self, position: int, values: Any) -> Any:
        matcher = self.domain.matchers[position]
        if matcher.binned and values.dtype.kind in "iuf":
            numbers = pd.Series(values).to_numpy(dtype=float_type(values), na_value=np.nan)
            codes = matcher.bin(numbers)
            self.measurements.check_numbers(position, numbers, codes)
            return codes
        if len(values) == 1 and type(values[0]) in (int, float) and is_ordinary(self.domain, position, values[0]):
            return [matcher.code(values[0])]
        if len(values) > _FEW_ROWS or isinstance(values.dtype, pd.ArrowDtype) or matcher.takes_numbers:
            try:
                picks, distinct = distinct_values(values, self.domain.variables[position])
            except TypeError:  # An unhashable cell: matching one by one finds and reports it.
                pass
            else:
                if matcher.takes_numbers:
                    return self._match_quantities(position, picks, list(distinct))
                return np.array([*map(matcher.code, distinct), matcher.missing], dtype=np.int16)[picks]
        return [matcher.code(value) for value in values]

    def _has_raw_numbers(self, position: int, column: pd.Categorical) -> bool:
        """Whether a categorical holds other values than the states of a variable that takes numbers."""
        if not self.domain.matchers[position].takes_numbers:
            return False
        is_long = len(column.categories) > self.domain.sizes[position]
        return is_long or self._encoder.translation(position, column.dtype) is not None

    def _match_quantities(self, position: int, picks: Ints, cells: list[Any]) -> Codes:
        """The codes of a column that may have units and limits, from its different cells. Each is read once."""
        matcher = self.domain.matchers[position]
        quantities = list(map(quantity_of, cells))
        codes = matcher.codes_of(cells, quantities)
        read = zip(quantities, cells, codes.tolist(), strict=True)
        units = {quantity.unit: cell for quantity, cell, code in read if quantity and code != matcher.missing}
        self.measurements.check_units(position, units.items())
        numbers = np.array([np.nan if quantity is None else quantity.number for quantity in quantities])
        self.measurements.check_numbers(position, numbers, codes, np.bincount(picks + 1, minlength=len(cells) + 1)[1:])
        return np.append(codes, np.int16(matcher.missing))[picks]

    def _settle_unknown(self, codes: Codes, start: int, on_uncertain: OnUncertain) -> dict[int, Potential]:
        """Read the cells that are no state: as an uncertain finding, the nearest count, an error, or missing."""
        potentials: dict[int, Potential] = {}
        weighs = on_uncertain == "weigh" and not self.must_be_complete
        for i in np.flatnonzero(codes.min(axis=1) == UNKNOWN).tolist():
            column, matcher = self._arrays[self.places[i]], self.domain.matchers[i]
            potential = self._settle_uncertain(i, codes[i], start, weighs)
            if potential is not None:
                potentials[CLASS if i == self.domain.target else i] = potential
            if not len(rows := np.flatnonzero(codes[i] == UNKNOWN)):
                continue
            if on_uncertain == "nearest" and matcher.takes_numbers:
                codes[i, rows] = _by_cell(matcher.at_limit, column[start + rows])
                if not len(rows := rows[codes[i, rows] == UNKNOWN]):
                    continue
            if matcher.counts:
                nearest = _by_cell(partial(_nearest_unless_spanning, matcher), column[start + rows])
                codes[i, rows] = nearest
                if (nearest >= 0).any():
                    self._rounded.setdefault(i, column[start + rows[(nearest >= 0).argmax()]])
                if not len(rows := rows[nearest < 0]):
                    continue
            row = start + int(rows[0])
            if (
                isinstance(column[row], float)
                and isinstance(state := self.index[row], str)
                and matcher.code(state) >= 0
            ):
                raise InputError(
                    f"{self.domain.variables[i]!r} was given weights for its states. Put them in a Likelihood."
                )
            self._refuse_unknown(i, start + rows)
            self._unknown.setdefault(i, column[row])
            codes[i, rows] = MISSING
        return potentials

    def _refuse_unknown(self, position: int, rows: Ints) -> None:
        """Raise for one of these rows' cells, unless unknown values count as missing and none has two readings."""
        matcher = self.domain.matchers[position]
        cells = self._arrays[self.places[position]][rows]
        if self._strict or (self.refuses_text_for_numbers and (matcher.binned or matcher.counts)):
            first = 0
        else:
            is_doubtful = _by_cell(lambda cell: doubt_about(cell, matcher) is not None, cells)
            if not is_doubtful.any():
                return
            first = int(is_doubtful.argmax())
        place = f" at {self.place(int(rows[first]))}"
        if len(matcher.spanned(cells[first])) > 1:
            raise no_meaning(self.domain.variables[position], f", {cells[first]!r}{place}")
        if self.must_be_complete:
            way_out = ""
        elif self._strict:
            way_out = f", or sum it out with {option('on_unknown', 'missing')}"
        else:
            way_out = f", leave the cell empty, or fit with it listed in {option('missing_values')}"
        raise self.domain.unknown_state(position, cells[first], place, way_out)

    def _settle_uncertain(self, position: int, codes: Codes, start: int, weighs: bool) -> Potential | None:
        """Give one variable's uncertain findings their codes, and return their potential if they need one.

        Unless it ``weighs`` them, a ``Likelihood`` is refused, and text stays ``UNKNOWN``.
        """
        name = self.domain.variables[position]
        column = self._arrays[self.places[position]]
        if column.dtype.kind in "iufb":
            return None
        rows = np.flatnonzero(codes == UNKNOWN)
        picks, cells = _distinct_cells(column[start + rows], name)

        def place_of(k: int) -> str:
            return self.place(start + int(rows[(picks == k).argmax()]))

        if not weighs:
            for k, cell in enumerate(cells):
                if isinstance(cell, Likelihood):
                    raise no_meaning(name, f" at {place_of(k)}")
            return None

        reader = UncertainCells(self.domain, position, len(cells))
        numbers = np.zeros(len(cells) + 1, dtype=np.intp)  # The last is for the pick -1.
        for k, cell in enumerate(cells):
            try:
                numbers[k] = reader.read(cell)
            except InputError as error:
                raise type(error)(f"At {place_of(k)}: {error}") from None
        findings = np.zeros(len(codes), dtype=np.intp)
        findings[rows] = numbers[picks]
        uncertain = np.flatnonzero(findings)
        self.uncertain_cells = {**self.uncertain_cells, position: uncertain}
        new_codes, potential = reader.encoded(findings)
        codes[uncertain] = new_codes[uncertain]
        return potential if potential.choices.any() else None


def _distinct_cells(cells: Any, name: Hashable) -> tuple[Ints, Any]:
    """``distinct_values``; or if some cell cannot be hashed, every cell as a value of its own."""
    try:
        return distinct_values(cells, name)
    except TypeError:
        return np.arange(len(cells)), cells


def _by_cell(function: Callable[[Any], int], cells: Any) -> Ints:
    """A function of each cell, worked out once for each different value."""
    picks, values = _distinct_cells(cells, None)
    return np.array([function(value) for value in values], dtype=np.intp)[picks]


def _nearest_unless_spanning(matcher: Matcher, cell: Any) -> int:
    return UNKNOWN if matcher.spanned(cell) else matcher.nearest(cell)


class _PlainRow(Rows):
    """One row whose codes are known. Its ``frame`` and ``places`` are made only if they are asked for."""

    def __init__(self, encoder: Encoder, row: dict[Any, Any], labels: bool, codes: Codes) -> None:
        self._encoder, self.domain, self._row, self._labels, self._codes = encoder, encoder.domain, row, labels, codes
        self._n_rows, self._unknown, self._rounded = 1, {}, {}
        self.must_be_complete = self.reports_unknown = False

    @cached_property
    def frame(self) -> pd.DataFrame:  # type: ignore[override]
        return require_frame(self._row)

    @cached_property
    def places(self) -> dict[int, int]:  # type: ignore[override]
        found = {self.domain.positions[name]: j for j, name in enumerate(self._row)}
        return {i: found[i] for i in sorted(found) if self._labels or i != self.domain.target}

    @property
    def index(self) -> pd.Index[Any]:
        return pd.RangeIndex.from_range(range(1))

    def evidence(self, block: slice | None = None, on_uncertain: OnUncertain = "weigh") -> Evidence:
        return self._with_assumed(Evidence(self._codes.copy()))

    def all_evidence(self) -> Evidence:
        return self.evidence()

    def map(
        self,
        task: Callable[[Evidence], NDArray[Any]],
        show_progress: bool | None = None,
        on_uncertain: OnUncertain = "weigh",
    ) -> NDArray[Any]:
        try:
            return task(self.evidence())
        except RowTooLargeError as error:
            raise self.naming(error, self._codes) from None
