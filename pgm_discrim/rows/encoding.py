"""The one encoder: from the rows of a DataFrame to state codes, a block at a time.

``Encoder`` finds a domain's variables among a table's columns. It returns ``Rows``, which gives that table's evidence
block by block, and names its rows in messages. The cells of each column are read by ``column_codes``.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from numbers import Integral
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_discrim.errors import InputError, InputTypeError, TooLargeError, warn
from pgm_discrim.rows.column_codes import UnmatchedCells, match_cells
from pgm_discrim.rows.columns import (
    match_columns,
    refuse_findings_in_index,
    refuse_lost_findings,
    warn_of_respelled,
    warn_of_states_read_as_missing,
)
from pgm_discrim.rows.domain import Domain, name_index
from pgm_discrim.rows.evidence import CLASS, Evidence, Key, NumberOf, Potential
from pgm_discrim.rows.likelihoods import uncertain_finding_error
from pgm_discrim.rows.measurements import Measurements
from pgm_discrim.rows.raw_numbers import PlacedTerm, numbers_in, placed_terms
from pgm_discrim.rows.spelling import MISSING, UNKNOWN, plain
from pgm_discrim.rows.uncertain_cells import class_potential
from pgm_discrim.support.arguments import require_choice
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.frames import (
    array_frame,
    as_scalars,
    dense,
    is_sparse,
    named_frame,
)
from pgm_discrim.support.progress import progress_bar
from pgm_discrim.support.threads import split_rows
from pgm_discrim.support.wording import listing

OnUnknown: TypeAlias = Literal["error", "missing"]

OnUncertain: TypeAlias = Literal["weigh", "refuse", "nearest", "nearest_or_weigh"]
"""What becomes of an uncertain finding: a potential, or an error.

``"nearest"`` is for fits. It refuses them too, but a limit that spans several states counts as the one next to it.
``"nearest_or_weigh"`` reads limits in that way, and weighs the other uncertain findings.
"""

_BLOCK_CELLS = 2**23  # Codes in one block, which take 16 MB.
_BLOCK_ROWS = 2**16  # Rows in one block: enough that Python's cost per block vanishes.
_MIN_BLOCK_ROWS = 256  # A round figure that keeps the blocks of a very wide table from becoming tiny.
_WORK_PER_CELL = 10  # Hashing a short text costs about so many multiply-adds.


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
    """Each column's array. Building a Series per column would take most of the time of scoring one row."""
    if hasattr(pd.DataFrame, "_iter_column_arrays"):
        return list(data._iter_column_arrays())  # type: ignore[operator]  # noqa: SLF001
    return [column.array for _, column in data.items()]


class Encoder:
    """Finds a domain's variables among a table's columns, and remembers how their categories translate."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        # By variable, the latest categorical type and its ``translation``.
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
        if type(data) is dict and variables is None:
            row = self._plain_row(data, labels)
            if row is not None:
                return row

        domain = self.domain
        names = domain.variables
        frame = self._frame(data)
        columns = frame.columns.tolist()
        matches = match_columns(names, columns)

        wanted = list(range(domain.n_predictors) if variables is None else variables)
        if labels:
            wanted.append(domain.target)
        places = {i: matches[names[i]] for i in wanted if names[i] in matches}
        absent = [i for i in wanted if i not in places]
        if wanted and not places and (frame.shape != (1, 0) or labels):  # An empty dict is a row of missing values.
            raise InputError(
                f"No column of the data matches a variable. Expected {listing(domain.names(absent))}; "
                f"got {listing(columns) or 'no columns'}. Rename the columns, or check the header row."
            )

        if not quiet:
            refuse_findings_in_index(domain, frame, absent)
            if len(matches) < len(columns):
                unused = sorted(set(range(len(columns))).difference(matches.values()))
                needed = [i for i in absent if needs_labels or i != domain.target]
                refuse_lost_findings(domain, frame, unused, needed, ignored)
            warn_of_respelled({names[i]: columns[j] for i, j in places.items()})
            warn_of_states_read_as_missing(domain, frame, places)

        rows = Rows(self, frame, places, on_unknown)
        rows.must_be_complete = variables is not None
        # A unit can stand in a header that is more than the variable's name, or in the table's ``attrs``.
        headers = {i: columns[j] for i, j in places.items() if frame.attrs or columns[j] != names[i]}
        if headers:
            rows.measurements.check_headers(frame, headers)
        if not labels and domain.target_name in matches:
            rows.class_place = matches[domain.target_name]
        return rows

    def _plain_row(self, row: dict[Any, Any], labels: bool) -> Rows | None:
        """The ``Rows`` of a dict that has only variables' names, each with a state's own text or a missing value.

        Such a row needs no DataFrame, which would take longer to make than its answer. Any other dict gives None.
        """
        texts = self._texts
        codes = self._blank[:]
        try:
            for name, value in row.items():
                position, code_of_text = texts[name]
                try:
                    codes[position] = code_of_text[value]
                except KeyError:
                    if value == value:  # Only NaN differs from itself, and it keeps the code of a missing value.
                        return None
        except (KeyError, TypeError, ValueError):
            return None

        n_predictors_given = len(row) - (self.domain.target_name in row)
        if not n_predictors_given:
            return None
        if not labels:
            codes[-1] = MISSING
        return _PlainRow(self, row, labels, np.ndarray((len(codes), 1), np.int16, codes))

    @cached_property
    def number_terms(self) -> dict[int, PlacedTerm]:
        """By position, the variables whose raw numbers say more than their bins."""
        return placed_terms(self.domain)

    @cached_property
    def _blank(self) -> array[int]:
        """The int16 codes of a row in which every value is missing."""
        return array("h", self.domain.missing_codes)

    @cached_property
    def _texts(self) -> dict[Hashable, tuple[int, dict[str | None, int]]]:
        """By name, each variable's position, and the codes of None and of those of its states that are text."""
        texts = {}
        for name, position in self.domain.positions.items():
            matcher = self.domain.matchers[position]
            code_of_text: dict[str | None, int] = {None: self._blank[position]}
            for state in self.domain.states[position]:
                if type(state) is str:
                    code_of_text[state] = matcher.code(state)
            texts[name] = (position, code_of_text)
        return texts

    def _frame(self, data: Any) -> pd.DataFrame:
        """The user's table as a DataFrame with named columns."""
        if is_sparse(data):
            data = dense(data)
        if isinstance(data, np.ndarray) and not data.dtype.names:
            return self._frame_of_array(data)

        frame = require_frame(data)
        reading = self.domain.reading
        if reading.unnamed and not isinstance(data, Mapping):
            labels = [name for name in frame if name != self.domain.target_name]
            _require_positions(labels, len(reading.columns or self.domain.predictors.variables))
        return frame

    def _frame_of_array(self, data: NDArray[Any]) -> pd.DataFrame:
        """Name an array's columns by their number: the training columns, or the predictors and perhaps the class."""
        predictors = self.domain.predictors.variables
        training_columns = self.domain.reading.columns
        layouts = [predictors, self.domain.variables]
        if set(predictors) <= set(training_columns):
            layouts.insert(0, training_columns)

        for names in layouts:
            if data.ndim == 2 and data.shape[1] == len(names):
                return array_frame(data).set_axis(name_index(names), axis=1)
        raise InputError(
            f"An array needs a column for each of {listing(training_columns or predictors)}, in that order; "
            f"got shape {data.shape}. To name the columns, pass a DataFrame."
        )

    def translation(self, position: int, dtype: Any) -> Codes | None:
        """Codes for a categorical's categories, then for its missing value; None when they are the states in order."""
        latest = self._known.get(position)
        if latest is not None and latest[0] is dtype:
            return latest[1]

        matcher = self.domain.matchers[position]
        codes = [*map(matcher.code, as_scalars(dtype.categories)), matcher.missing]
        is_identity = codes == [*range(len(codes) - 1), MISSING]
        translation = None if is_identity else np.array(codes, dtype=np.int16)
        self._known[position] = (dtype, translation)
        return translation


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
    """The variables that got their assumed state in the latest block."""

    def __init__(self, encoder: Encoder, data: pd.DataFrame, places: dict[int, int], on_unknown: str) -> None:
        self._encoder = encoder
        self.domain = encoder.domain
        self.frame = data
        self.places = places
        self._arrays = _column_arrays(data)
        self._n_rows = len(data)

        self.refuses_unknown = on_unknown == "error"
        """Whether a value that is no state is an error. Otherwise it counts as missing."""
        self.must_be_complete = False
        """Whether a missing value would be refused, so that no message advises making one."""
        self.reports_unknown = False
        """Whether unknown values get a warning, as they should unless the user asked for them to be missing."""

        # By variable, the first value that counted as missing, and the first that became the nearest count.
        self._unknown_examples: dict[int, Hashable] = {}
        self._rounded_examples: dict[int, Hashable] = {}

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
        block_size = max(_MIN_BLOCK_ROWS, min(_BLOCK_ROWS, _BLOCK_CELLS // len(self.domain)))
        for start in range(0, max(1, len(self)), block_size):
            block = slice(start, min(start + block_size, len(self)))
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
        joined = None
        with progress_bar(len(self), show_progress) as bar:
            for block, evidence in self.blocks(on_uncertain):
                try:
                    with bar.block(len(evidence)):
                        block_result = task(evidence)
                except RowTooLargeError as error:
                    raise self.naming(error, evidence.codes, block.start) from None
                if len(evidence) == len(self):
                    joined = block_result
                    continue
                if joined is None:
                    joined = np.empty((*block_result.shape[:-1], len(self)), dtype=block_result.dtype)
                joined[..., block] = block_result
        assert joined is not None
        return joined

    def naming(self, error: RowTooLargeError, codes: Codes, start: int = 0) -> TooLargeError:
        """The error with its row's place in front. ``codes`` are this table's rows from ``start`` on."""
        is_culprit = self.domain.predictor_codes(codes == error.codes[:, None]).all(axis=0)
        place = self.place(start + int(is_culprit.argmax())) if is_culprit.any() else "some row"
        return TooLargeError(f"At {place}: {error}")

    def place(self, row: int) -> str:
        """What messages call a row: its label in the index, which for a text file is its line."""
        return f"{self.frame.index.name or 'row'} {plain(self.frame.index[row])!r}"

    def codes(self, on_uncertain: Literal["refuse", "nearest"] = "refuse") -> Codes:
        """All the rows' codes, shaped (variables, rows), for a task in which an uncertain finding has no meaning."""
        return self.evidence_on_bins(slice(0, len(self)), on_uncertain).codes

    def evidence(self, block: slice | None = None, on_uncertain: OnUncertain = "weigh") -> Evidence:
        """The evidence of one block of rows, or by default of all of them."""
        block = block or slice(0, len(self))
        evidence = self.evidence_on_bins(block, on_uncertain)
        if not self.domain.reading.numbers:
            return evidence
        potentials = dict(evidence.potentials)
        for i, term in self._encoder.number_terms.items():
            potential = term.potential(self.numbers(i, block), evidence.codes[i]) if i in self.places else None
            if potential is not None:
                potentials[NumberOf(i)] = potential
        return Evidence(evidence.codes, potentials)

    def numbers(self, position: int, block: slice = slice(None)) -> Floats:
        """The raw number in each of a variable's cells, or NaN. It counts only in a row whose code is a bin."""
        if position not in self.places:
            return np.full(len(self), np.nan)[block]
        return numbers_in(self._arrays[self.places[position]][block], self.domain.variables[position])

    def evidence_on_bins(self, block: slice, on_uncertain: OnUncertain) -> Evidence:
        """The evidence of one block of rows, in which a raw number counts only by its bin."""
        potentials: dict[Key, Potential] = {}
        about_class = self.class_potential(block)
        if about_class is not None:
            if on_uncertain != "weigh":
                raise uncertain_finding_error(self.domain.target_name)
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
        n_rows = block.stop - block.start
        codes = np.empty((len(self.domain), n_rows), dtype=np.int16)
        if len(self.places) < len(codes):
            absent = [i for i in range(len(codes)) if i not in self.places]
            codes[absent] = np.array(self.domain.missing_codes, dtype=np.int16)[absent, None]

        is_whole_table = n_rows == len(self)  # Then no column is sliced, which would slow a small table down.
        arrow_columns = []
        for i, j in self.places.items():
            column = self._arrays[j]
            if isinstance(column, pd.Categorical) and not self._has_raw_numbers(i, column):
                translation = self._encoder.translation(i, column.dtype)
                category_codes = column.codes if is_whole_table else column.codes[block]
                if translation is not None:
                    translation.take(category_codes, out=codes[i], mode="wrap")
                elif is_whole_table and n_rows == 1:  # Setting one number is several times quicker than copying.
                    codes[i, 0] = category_codes.item()
                else:
                    codes[i] = category_codes
                continue

            cells = column if is_whole_table else column[block]
            if isinstance(column, pd.arrays.ArrowExtensionArray) and not self.domain.matchers[i].takes_numbers:
                arrow_columns.append((i, cells))
            else:
                codes[i] = match_cells(self, i, cells)

        if arrow_columns:
            self._match_on_threads(arrow_columns, codes)
        return codes

    def _match_on_threads(self, arrow_columns: list[tuple[int, Any]], codes: Codes) -> None:
        """Write the codes of some (variable, cells). Arrow releases the interpreter's lock, so threads share them."""

        def match_some(start: int, stop: int) -> None:
            for i, cells in arrow_columns[start:stop]:
                codes[i] = match_cells(self, i, cells)

        split_rows(match_some, len(arrow_columns), _WORK_PER_CELL * codes.shape[1])

    def is_always_known(self, position: int) -> bool:
        """Whether every row has a plain state of a variable."""
        if position not in self.places:
            return False
        codes = match_cells(self, position, self._arrays[self.places[position]])
        return bool(np.min(codes) >= 0)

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
        outcomes = []
        if self.reports_unknown and self._unknown_examples:
            outcomes.append(f"count as missing, such as {self._listed(self._unknown_examples)}")
        advice = ""
        if self._rounded_examples:
            outcomes.append(f"count as the nearest known number, such as {self._listed(self._rounded_examples)}")
            advice = " If those numbers are codes, fit with their column categorical."
        if outcomes:
            warn(f"Values unseen in training {'; and others '.join(outcomes)}.{advice}")

    def _listed(self, examples: Mapping[int, Hashable]) -> str:
        return listing(f"{self.domain.variables[i]}={value}" for i, value in examples.items())

    def _has_raw_numbers(self, position: int, column: pd.Categorical) -> bool:
        """Whether a categorical holds other values than the states of a variable that takes numbers."""
        if not self.domain.matchers[position].takes_numbers:
            return False
        has_extra_categories = len(column.categories) > self.domain.sizes[position]
        return has_extra_categories or self._encoder.translation(position, column.dtype) is not None

    def _settle_unknown(self, codes: Codes, start: int, on_uncertain: OnUncertain) -> dict[Key, Potential]:
        """Replace each ``UNKNOWN`` in the codes of the block at ``start``, and return the potentials that this gives.

        Such a cell is read as an uncertain finding, a limit, the nearest count or a missing value, or it is refused.
        """
        potentials: dict[Key, Potential] = {}
        weighs_uncertain = on_uncertain in ("weigh", "nearest_or_weigh") and not self.must_be_complete
        for i in np.flatnonzero(codes.min(axis=1) == UNKNOWN).tolist():
            cells = UnmatchedCells(self, i, self._arrays[self.places[i]], codes[i], start)
            if on_uncertain in ("nearest", "nearest_or_weigh"):
                cells.read_limits()
            if cells.may_be_uncertain and weighs_uncertain:
                uncertain_rows, potential = cells.read_uncertain()
                self.uncertain_cells = {**self.uncertain_cells, i: uncertain_rows}
                if potential.choices.any():
                    potentials[CLASS if i == self.domain.target else i] = potential
            elif cells.may_be_uncertain:
                cells.refuse_likelihoods()

            rounded = cells.round_counts()
            if rounded is not None:
                self._rounded_examples.setdefault(i, rounded)
            unknown = cells.count_as_missing()
            if unknown is not None:
                self._unknown_examples.setdefault(i, unknown)
        return potentials


class _PlainRow(Rows):
    """One row whose codes are known. Its ``frame`` and ``places`` are made only if they are asked for."""

    def __init__(self, encoder: Encoder, row: dict[Any, Any], labels: bool, codes: Codes) -> None:
        # ``Rows.__init__`` is not called, since it needs the DataFrame.
        self._encoder = encoder
        self.domain = encoder.domain
        self._row = row
        self._has_labels = labels
        self._codes = codes
        self._n_rows = 1
        self.must_be_complete = False
        self.reports_unknown = False
        self._unknown_examples = {}
        self._rounded_examples = {}

    @cached_property
    def frame(self) -> pd.DataFrame:  # type: ignore[override]
        return require_frame(self._row)

    @cached_property
    def places(self) -> dict[int, int]:  # type: ignore[override]
        column_of = {self.domain.positions[name]: j for j, name in enumerate(self._row)}
        return {i: column_of[i] for i in sorted(column_of) if self._has_labels or i != self.domain.target}

    @property
    def index(self) -> pd.Index[Any]:
        return pd.RangeIndex.from_range(range(1))

    def evidence(self, block: slice | None = None, on_uncertain: OnUncertain = "weigh") -> Evidence:
        return self._with_assumed(Evidence(self._codes.copy()))

    def codes(self, on_uncertain: Literal["refuse", "nearest"] = "refuse") -> Codes:
        return self.evidence().codes

    def numbers(self, position: int, block: slice = slice(None)) -> Floats:
        return np.full(1, np.nan)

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


def read_label_codes(column: pd.Series[Any], domain: Domain, on_unknown: OnUnknown = "error") -> Codes:
    """Each row's class as its code, from a column of any name. The code is negative if the row has no label."""
    under_target_name = column.to_frame().set_axis([domain.target_name], axis=1)
    rows = Encoder(domain).rows(under_target_name, variables=(), labels=True, on_unknown=on_unknown)
    return domain.labels(rows.codes())
