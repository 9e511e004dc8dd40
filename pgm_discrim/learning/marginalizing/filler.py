"""A raw table's missing cells, filled in the form in which the user's estimator was trained."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.inference import Distribution
from pgm_discrim.learning.marginalizing.fillings import (
    Fillings,
    drawn,
    n_fillings,
    row_keys,
    scrambled,
    weighted_fillings,
)
from pgm_discrim.learning.marginalizing.raw_columns import RawColumn
from pgm_discrim.learning.raw_table.gaps import missing_cells
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.rows.columns import refuse_lost_findings, unmatched_columns
from pgm_discrim.rows.domain import Domain, StateSpace, name_index
from pgm_discrim.rows.encoding import Encoder, Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.likelihoods import Likelihood, uncertain_finding_error
from pgm_discrim.rows.measurements import Measurements
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask
from pgm_discrim.support.frames import named_frame

_BLOCK_CELLS = 2**21  # The cells of the filled rows that the estimator gets at once.


@dataclass(frozen=True)
class Block:
    """Rows to fill. Row r has the cells of ``columns`` at ``sources[r]``, but for those that are ``missing``.

    ``missing`` is shaped (training columns, rows), and the ``evidence`` is over the variables of the table's model.
    An uncertain finding counts as missing too.
    """

    columns: Sequence[pd.Series[Any]]
    sources: Ints
    missing: Mask
    evidence: Evidence

    def __len__(self) -> int:
        return len(self.sources)

    def taken(self, rows: Any) -> Block:
        """The rows at these positions, or in this slice."""
        places = np.arange(len(self))[rows]
        return Block(self.columns, self.sources[places], self.missing[:, places], self.evidence.take(places))


class Filler:
    """Draws states from a model of the training table, and values from that table itself.

    Here ``i`` is a position among the model's predictors, and ``j`` one among the training columns.

    Attributes
    ----------
    domain
        All the training columns, without their states, and the class.
    places
        The position of each of the model's predictors among those columns.
    order
        The positions of the columns in the order in which the estimator takes them.
    columns
        The donors of each training column.
    """

    def __init__(
        self,
        model: MarkovClassifier,
        X: Any,
        table: pd.DataFrame,
        weights: Floats,
        missing_values: Collection[Any] | None,
    ) -> None:
        model_domain = model.coded.domain
        self._model = model
        self._missing_values = missing_values
        self._is_array = named_frame(X) is None
        self._schema = _schema_of(X)

        stateless_columns = StateSpace.of({name: [0] for name in table})
        self.domain = Domain.join(stateless_columns, model_domain.target_name, model_domain.classes)
        self.places = list(self.domain.scope(list(model_domain.predictors.variables)))
        self.order = list(range(table.shape[1]))

        codes = Encoder(model_domain).rows(table, on_unknown="missing").codes("nearest")
        self.columns: list[RawColumn] = []
        for name, column in table.items():
            i = model_domain.predictors.positions.get(name)
            if i is None:
                self.columns.append(RawColumn.left_out(column, missing_cells(column, missing_values), weights))
            else:
                self.columns.append(RawColumn.of(column, codes[i], weights, model_domain.matchers[i].binned))

    @property
    def model(self) -> Distribution:
        return self._model.coded

    @property
    def empty(self) -> tuple[Hashable, ...]:
        """The columns that had no value in training, and so cannot be filled."""
        return self.domain.names(j for j, column in enumerate(self.columns) if not len(column.donors))

    def rows(self, table: pd.DataFrame) -> Rows:
        """The table, with its columns matched to the training columns."""
        rows = Encoder(self.domain).rows(table, ignored=table.columns.tolist())  # That domain has no real states.
        unused_columns = unmatched_columns(self.domain.variables, table)
        absent_predictors = [i for i, j in enumerate(self.places) if j not in rows.places]
        refuse_lost_findings(self.model.domain, table, unused_columns, absent_predictors, ())
        return rows

    def withheld_in(self, block: Block) -> tuple[Hashable, ...]:
        """The identifiers and free texts that some of these rows lack, and for which they get a placeholder."""
        return self.domain.names(
            j for j, column in enumerate(self.columns) if column.is_withheld and block.missing[j].any()
        )

    def most_rows(self, n_draws: int) -> int:
        """How many rows may be filled at once."""
        cells_per_row = n_draws * (len(self.columns) + self.domain.n_classes)
        return max(1, _BLOCK_CELLS // cells_per_row)

    def blocks(self, rows: Rows, block_rows: int) -> Iterator[Block]:
        """The rows, read and encoded ``block_rows`` at a time."""
        if rows.class_potential() is not None:
            raise uncertain_finding_error(self.domain.target_name)
        model_domain = self.model.domain
        states = model_domain.state_names()
        encoder = Encoder(model_domain)
        predictor_places = {i: rows.places[j] for i, j in enumerate(self.places) if j in rows.places}
        measurements = Measurements(model_domain)
        measurements.check_headers(rows.frame, {i: rows.frame.columns[place] for i, place in predictor_places.items()})

        for start in range(0, len(rows), block_rows):
            frame = rows.frame.iloc[start : start + block_rows].reset_index(drop=True)
            blank = pd.Series(np.full(len(frame), np.nan))
            columns = [frame.iloc[:, rows.places[j]] if j in rows.places else blank for j in range(len(self.columns))]
            missing = self._cells_to_fill(columns, states)

            model_rows = Rows(encoder, frame, predictor_places, "missing")
            model_rows.measurements = measurements
            evidence = self._without(model_rows.evidence(), missing)
            for i, cells in model_rows.uncertain_cells.items():
                missing[self.places[i], cells] = True

            for j in set(rows.places).difference(self.places):
                if columns[j].dtype == object and any(isinstance(cell, Likelihood) for cell in columns[j]):
                    place = ", in a column that the model of the table leaves out"
                    raise uncertain_finding_error(self.domain.variables[j], place)
            for i, j in enumerate(self.places):
                columns[j] = self.columns[j].as_in_training(columns[j], model_domain.matchers[i])
            yield Block(columns, np.arange(len(frame)), missing, evidence)
        measurements.warn_of_extremes()

    def _cells_to_fill(self, columns: Sequence[pd.Series[Any]], states: Mapping[Any, Collection[Any]]) -> Mask:
        """Which cells get a drawn value, shaped (training columns, rows).

        Missing values stay as they are in a column where they are informative, or that has no donors.
        """
        informative = self.model.domain.reading.informative
        to_fill = []
        for name, cells, column in zip(self.domain.variables, columns, self.columns, strict=False):
            is_fillable = len(column.donors) > 0 and name not in informative
            to_fill.append(missing_cells(cells, self._missing_values, states.get(name, ())) & is_fillable)
        return np.array(to_fill)

    def hiding(self, block: Block, hidden: Mask) -> Block:
        """The block, with these cells missing too."""
        return Block(block.columns, block.sources, block.missing | hidden, self._without(block.evidence, hidden))

    def _without(self, evidence: Evidence, hidden: Mask) -> Evidence:
        """The evidence without the findings in these cells, which are shaped (training columns, rows)."""
        kept = np.ones(evidence.codes.shape, dtype=bool)
        kept[:-1] = ~hidden[self.places]
        return evidence.keeping(kept)

    def fillings(self, block: Block, n_draws: int, seeds: Ints | int) -> Fillings:
        """At most ``n_draws`` fillings for each row, which follow from the row's cells and its seed."""
        is_complete = np.asarray(~block.missing.any(axis=0))
        is_listed = self.is_listed(block, n_draws) & ~is_complete
        keys = row_keys(block.evidence.codes, seeds)
        return weighted_fillings(self.model, block.evidence, keys, n_draws, is_listed, is_complete)

    def is_listed(self, block: Block, n_draws: int) -> Mask:
        """Which rows have so few fillings that they get them all. A missing cell with a choice of donors has many."""
        has_choice_of_donors = [not column.is_discrete for column in self.columns]
        lacks_only_discrete = ~block.missing[has_choice_of_donors].any(axis=0)
        return np.asarray(lacks_only_discrete & (n_fillings(self.model, block.evidence.codes) <= n_draws))

    def imputed(self, block: Block, labels: Codes, seed: int) -> Any:
        """Training rows, each filled with one draw given its label."""
        codes = block.evidence.codes.copy()
        self.model.domain.labels(codes)[:] = labels
        positions = np.arange(len(block))
        keys = row_keys(codes, seed + positions)

        is_incomplete = np.asarray(block.missing.any(axis=0))
        if is_incomplete.any():
            evidence = block.evidence.with_codes(codes).where(is_incomplete)
            codes[:, is_incomplete] = drawn(self.model, evidence, keys[is_incomplete])
        return self.table(block, Fillings(positions, codes, np.ones(len(block)), keys))

    def table(self, block: Block, fillings: Fillings) -> Any:
        """The filled rows, as the kind of table that training had."""
        sources = block.sources[fillings.owners]
        predictor_at = {j: i for i, j in enumerate(self.places)}
        # An odd multiplier for each column turns a filling's one key into a different one for each of its cells.
        multipliers = scrambled(np.arange(1, len(self.columns) + 1)) | np.uint64(1)

        filled_columns = []
        for j in self.order:
            codes = fillings.codes[predictor_at[j]] if j in predictor_at else np.zeros(len(sources), dtype=np.int16)
            missing = block.missing[j, fillings.owners]
            keys = fillings.keys * multipliers[j]
            filled_columns.append(self.columns[j].filled(block.columns[j], sources, missing, codes, keys))

        names = name_index(self.domain.names(self.order))
        frame = pd.DataFrame(dict(enumerate(filled_columns))).set_axis(names, axis=1)
        if self._is_array:
            return np.ascontiguousarray(frame.to_numpy())
        if self._schema is None:
            return frame
        return _as_other_frame(frame, *self._schema)


def _schema_of(X: Any) -> tuple[str, Any] | None:
    """The library and the column types of a polars or Arrow table, or None for any other input."""
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        return None
    library = frame.implementation.name.lower()
    return (library, X.schema) if library in ("polars", "pyarrow") else None


def _as_other_frame(frame: pd.DataFrame, library: str, schema: Any) -> Any:
    """The frame as an Arrow or polars table. A polars column gets its training type, unless that cuts a fraction."""
    import narwhals

    if library == "pyarrow":
        return narwhals.from_native(frame).to_arrow()
    fractional = {name for name in frame if _has_fractions(frame[name])}
    table = narwhals.from_native(frame).to_polars()
    return table.cast({name: dtype for name, dtype in schema.items() if name not in fractional})


def _has_fractions(column: pd.Series[Any]) -> bool:
    return column.dtype.kind == "f" and bool((column.dropna() % 1 != 0).any())
