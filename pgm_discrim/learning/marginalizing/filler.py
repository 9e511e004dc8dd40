"""A raw table's missing cells, filled in the form in which the user's estimator was trained."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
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
from pgm_discrim.rows.likelihoods import Likelihood, no_meaning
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
        places = np.arange(len(self))[rows]
        return Block(self.columns, self.sources[places], self.missing[:, places], self.evidence.take(places))


class Filler:
    """Draws states from a model of the training table, and values from that table itself.

    Attributes
    ----------
    domain
        All the training columns, without their states, and the class.
    places
        The position of each of the model's predictors among those columns.
    order
        The positions of the columns in the order in which the estimator takes them.
    """

    def __init__(
        self,
        model: MarkovClassifier,
        X: Any,
        table: pd.DataFrame,
        weights: Floats,
        missing_values: Collection[Any] | None,
    ) -> None:
        own, self._model, self._missing_values = model.coded.domain, model, missing_values
        self.domain = Domain.join(StateSpace.of({name: [0] for name in table}), own.target_name, own.classes)
        self.places, self.order = list(self.domain.scope(list(own.predictors.variables))), list(range(table.shape[1]))
        self._is_array, self._schema = named_frame(X) is None, _schema_of(X)
        rows = Encoder(own).rows(table, on_unknown="missing")
        codes = rows.codes("nearest")
        self.columns: list[RawColumn] = []
        for name, column in table.items():
            if (i := own.predictors.positions.get(name)) is None:
                self.columns.append(RawColumn.left_out(column, missing_cells(column, missing_values), weights))
            else:
                self.columns.append(RawColumn.of(column, codes[i], weights, own.matchers[i].binned))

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
        own = self.model.domain
        unused = unmatched_columns(self.domain.variables, table)
        absent = [i for i, j in enumerate(self.places) if j not in rows.places]
        refuse_lost_findings(own, table, unused, absent, ())
        return rows

    def withheld_in(self, block: Block) -> tuple[Hashable, ...]:
        """The identifiers and free texts that some of these rows lack, and for which they get a placeholder."""
        return self.domain.names(j for j, raw in enumerate(self.columns) if raw.is_withheld and block.missing[j].any())

    def most_rows(self, n_draws: int) -> int:
        """How many rows may be filled at once."""
        return max(1, _BLOCK_CELLS // (n_draws * (len(self.columns) + self.domain.n_classes)))

    def blocks(self, rows: Rows, step: int) -> Iterator[Block]:
        if rows.class_potential() is not None:
            raise no_meaning(self.domain.target_name)
        own = self.model.domain
        states = own.state_names()
        measurements = Measurements(own)
        found = {i: rows.places[j] for i, j in enumerate(self.places) if j in rows.places}
        measurements.check_headers(rows.frame, {i: rows.frame.columns[place] for i, place in found.items()})
        kept = [
            not len(raw.donors) or name in own.reading.informative
            for name, raw in zip(self.domain.variables, self.columns, strict=False)
        ]
        encoder = Encoder(own)
        for start in range(0, len(rows), step):
            part = rows.frame.iloc[start : start + step].reset_index(drop=True)
            absent = pd.Series(np.full(len(part), np.nan))
            columns = [part.iloc[:, rows.places[j]] if j in rows.places else absent for j in range(len(self.columns))]
            missing = np.array(
                [
                    missing_cells(column, self._missing_values, states.get(name, ())) & (not keep)
                    for name, column, keep in zip(self.domain.variables, columns, kept, strict=False)
                ]
            )
            matched = Rows(encoder, part, found, "missing")
            matched.measurements = measurements
            evidence = self._without(matched.evidence(), missing)
            for i, cells in matched.uncertain_cells.items():
                missing[self.places[i], cells] = True
            for j in set(rows.places).difference(self.places):
                if columns[j].dtype == object and any(isinstance(cell, Likelihood) for cell in columns[j]):
                    raise no_meaning(self.domain.variables[j], ", in a column that the model of the table leaves out")
            for i, j in enumerate(self.places):
                columns[j] = self.columns[j].as_in_training(columns[j], own.matchers[i])
            yield Block(columns, np.arange(len(part)), missing, evidence)
        measurements.warn_of_extremes()

    def hiding(self, block: Block, hidden: Mask) -> Block:
        """The block, with these cells missing too."""
        return Block(block.columns, block.sources, block.missing | hidden, self._without(block.evidence, hidden))

    def _without(self, evidence: Evidence, hidden: Mask) -> Evidence:
        """The evidence without the findings in these cells, which are shaped (training columns, rows)."""
        kept = np.ones(evidence.codes.shape, dtype=bool)
        kept[:-1] = ~hidden[self.places]
        return evidence.keeping(kept)

    def fillings(self, block: Block, n_draws: int, seeds: Ints | int) -> Fillings:
        """At most ``n_draws`` for each row, which follow from the row's cells and its seed."""
        whole, listed = np.asarray(~block.missing.any(axis=0)), self.is_listed(block, n_draws)
        return weighted_fillings(
            self.model, block.evidence, row_keys(block.evidence.codes, seeds), n_draws, listed & ~whole, whole
        )

    def is_listed(self, block: Block, n_draws: int) -> Mask:
        """Which rows have so few fillings that they get them all."""
        varied = [not column.is_discrete for column in self.columns]
        return np.asarray(
            ~block.missing[varied].any(axis=0) & (n_fillings(self.model, block.evidence.codes) <= n_draws)
        )

    def imputed(self, block: Block, labels: Codes, seed: int) -> Any:
        """Training rows, each filled with one draw given its label."""
        codes, rows = block.evidence.codes.copy(), np.arange(len(block))
        self.model.domain.labels(codes)[:] = labels
        keys, gaps = row_keys(codes, seed + rows), np.asarray(block.missing.any(axis=0))
        if gaps.any():
            codes[:, gaps] = drawn(self.model, block.evidence.with_codes(codes).where(gaps), keys[gaps])
        return self.table(block, Fillings(rows, codes, np.ones(len(rows)), keys))

    def table(self, block: Block, fillings: Fillings) -> Any:
        """The filled rows, as the kind of table that training had."""
        sources, variables = block.sources[fillings.owners], {j: i for i, j in enumerate(self.places)}
        factors, arrays = scrambled(np.arange(1, len(self.columns) + 1)) | np.uint64(1), []
        for j in self.order:
            codes = fillings.codes[variables[j]] if j in variables else np.zeros(len(sources), dtype=np.int16)
            missing = block.missing[j, fillings.owners]
            arrays.append(self.columns[j].filled(block.columns[j], sources, missing, codes, fillings.keys * factors[j]))
        frame = pd.DataFrame(dict(enumerate(arrays))).set_axis(name_index(self.domain.names(self.order)), axis=1)
        if self._is_array:
            return np.ascontiguousarray(frame.to_numpy())
        return frame if self._schema is None else _as_other_frame(frame, *self._schema)


def _schema_of(X: Any) -> tuple[str, Any] | None:
    """The library and the types of a polars or Arrow table."""
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.DataFrame) and (name := frame.implementation.name.lower()) in ("polars", "pyarrow"):
        return name, X.schema
    return None


def _as_other_frame(frame: pd.DataFrame, library: str, schema: Any) -> Any:
    """A column gets its training type, unless that would cut off a fraction."""
    import narwhals

    if library == "pyarrow":
        return narwhals.from_native(frame).to_arrow()
    fractional = {name for name in frame if (frame[name].dtype.kind == "f" and (frame[name].dropna() % 1 != 0).any())}
    table = narwhals.from_native(frame).to_polars()
    return table.cast({name: kind for name, kind in schema.items() if name not in fractional})
