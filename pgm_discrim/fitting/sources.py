"""Training rows as blocks of codes and weights, from a DataFrame, chunks of one, or Dask."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from pgm_discrim.core.lookup import select
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.fitting.screening import ROWS_NAMED
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.encoding import Encoder, OnUnknown, Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.weights import case_weights, names_column, weight_columns
from pgm_discrim.support.arrays import Codes, Floats, Mask
from pgm_discrim.support.frames import empty_partition, is_dask, named_frame

T = TypeVar("T")
Job: TypeAlias = Callable[[Codes, Floats], T]
"""Work on one block of rows and their weights. Results of blocks are joined with ``+``."""


@dataclass(frozen=True)
class Pass(Generic[T]):
    """A job's result over some rows, and what was noticed on the way. Passes over different rows add up.

    ``observed`` says which variables any row has. ``places`` names the first of the ``n_impossible`` rows.
    """

    result: T
    observed: Mask
    n_impossible: int = 0
    places: tuple[str, ...] = ()

    def __add__(self, other: Pass[T]) -> Pass[T]:
        return Pass(
            operator.add(self.result, other.result),
            self.observed | other.observed,
            self.n_impossible + other.n_impossible,
            (self.places + other.places)[:ROWS_NAMED],
        )


@dataclass(frozen=True)
class _Reader:
    encoder: Encoder
    sample_weight: Any
    on_unknown: OnUnknown
    model: Distribution | None

    def run(self, job: Job[T], frame: pd.DataFrame, quiet: bool) -> Pass[T]:
        ignored = weight_columns(self.sample_weight)
        read = partial(self.encoder.rows, frame, labels=True, on_unknown=self.on_unknown, ignored=ignored, quiet=quiet)
        rows = read(needs_labels=False)
        if not quiet and rows.domain.target not in rows.places and _has_gaps(rows):  # Only then do labels count.
            rows = read()
        require_predictor_column(rows)
        weights = case_weights(self.sample_weight, rows)
        return reduce(
            operator.add,
            (self._block(job, rows, block, evidence.codes, weights) for block, evidence in rows.blocks("nearest")),
        )

    def _block(self, job: Job[T], rows: Rows, block: slice, codes: Codes, weights: Floats | None) -> Pass[T]:
        weights = np.ones(codes.shape[1]) if weights is None else weights[block]
        if self.model is None:
            return Pass(job(codes, weights), np.ones(len(codes), dtype=bool))
        possible = self.model.log_probability(Evidence(codes)) > -np.inf if self.model.has_zeros else weights >= 0
        lost = np.flatnonzero(~possible & (weights > 0))
        places = tuple(rows.place(block.start + row) for row in lost[:ROWS_NAMED].tolist())
        observed = select(codes, possible & (weights > 0)).max(axis=1, initial=-1) >= 0
        return Pass(job(select(codes, possible), weights[possible]), observed, len(lost), places)


def _has_gaps(rows: Rows) -> bool:
    return any(rows.domain.has_gaps(evidence.codes).any() for _, evidence in rows.blocks("nearest"))


def require_predictor_column(rows: Rows) -> None:
    """Refuse training rows in which only the class was found."""
    if rows.domain.n_predictors and list(rows.places) == [rows.domain.target]:
        raise InputError("No column of the data matches a predictor, only the class. Rename the columns.")


class RowSource:
    """Rows that can be passed over: once if ``one_shot``, and otherwise as often as needed.

    With a ``model``, a job never sees the rows that it rules out, and each pass says what it noticed.
    """

    def __init__(
        self, data: Any, encoder: Encoder, sample_weight: Any, on_unknown: OnUnknown, model: Distribution | None = None
    ) -> None:
        if not is_dask(data) and (frame := named_frame(data)) is not None:
            data = frame
        whole = isinstance(data, pd.DataFrame | np.ndarray)
        if not whole and (not isinstance(data, Iterable) or isinstance(data, str)):
            raise InputTypeError(
                f"data must be a DataFrame, an iterable of DataFrames or a Dask DataFrame; got {type(data).__name__}."
            )
        if not whole and sample_weight is not None and not names_column(sample_weight):
            raise InputError("With chunks or Dask, put the weights in a column and pass its name as sample_weight.")
        self._data: Any = [data] if whole else data
        self._reader = _Reader(encoder, sample_weight, on_unknown, model)
        self._quiet = False
        self.one_shot = isinstance(data, Iterator)

    def total(self, job: Job[T]) -> Pass[T]:
        """The sum of ``job`` over all blocks of rows."""
        parts = self._partitions(job) if is_dask(self._data) else (self._run(job, frame) for frame in self._data)
        first = next(parts, None)
        if first is None:
            raise InputError("The data has no rows. If it is an iterator, it may have been used up already.")
        return reduce(operator.add, parts, first)

    def _run(self, job: Job[T], frame: pd.DataFrame) -> Pass[T]:
        quiet, self._quiet = self._quiet, True
        return self._reader.run(job, frame, quiet)

    def _partitions(self, job: Job[T]) -> Iterator[Pass[T]]:
        import dask

        self._run(job, empty_partition(self._data))  # Checks the columns here, where errors and warnings are seen.
        task = dask.delayed(partial(self._reader.run, job, quiet=True), traverse=False)
        parts = [task(partition) for partition in self._data.to_delayed()]
        while len(parts) > 1:  # Adding on the workers keeps one result here, however many partitions there are.
            parts = [dask.delayed(reduce)(operator.add, parts[i : i + 8]) for i in range(0, len(parts), 8)]
        return iter(list(dask.compute(*parts)))
