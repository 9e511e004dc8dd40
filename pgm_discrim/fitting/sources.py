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
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.rows.weights import case_weights, names_column, weight_columns
from pgm_discrim.support.arrays import Codes, Floats, Mask
from pgm_discrim.support.frames import empty_partition, is_dask, named_frame

T = TypeVar("T")
Job: TypeAlias = Callable[[Codes, Floats], T]
"""Work on one block of rows and their weights. Results of blocks are joined with ``+``."""

_PASSES_PER_SUM = 8
"""How many partitions' results one Dask task adds up: a round figure."""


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
    """Encodes one DataFrame and runs a job on its blocks. It holds no data, so Dask can send it to its workers."""

    encoder: Encoder
    sample_weight: Any
    on_unknown: OnUnknown
    model: Distribution | None

    def run(self, job: Job[T], frame: pd.DataFrame, quiet: bool) -> Pass[T]:
        """The sum of ``job`` over the frame's blocks. With ``quiet``, matching its columns gives no warnings."""
        ignored = weight_columns(self.sample_weight)
        read = partial(self.encoder.rows, frame, labels=True, on_unknown=self.on_unknown, ignored=ignored, quiet=quiet)
        rows = read(needs_labels=False)
        # Labels count only in rows with missing values, so only then is a column of labels needed.
        if not quiet and rows.domain.target not in rows.places and _has_gaps(rows):
            rows = read()
        require_predictor_column(rows)

        weights = case_weights(self.sample_weight, rows)
        passes = (
            self._run_block(job, rows, block, evidence.codes, weights) for block, evidence in rows.blocks("nearest")
        )
        return reduce(operator.add, passes)

    def _run_block(self, job: Job[T], rows: Rows, block: slice, codes: Codes, all_weights: Floats | None) -> Pass[T]:
        """Run the job on those rows of one block that the model allows."""
        weights = np.ones(codes.shape[1]) if all_weights is None else all_weights[block]
        if self.model is None:
            return Pass(job(codes, weights), observed=np.ones(len(codes), dtype=bool))

        is_possible = np.ones(len(weights), dtype=bool)
        if self.model.has_zeros:
            is_possible = self.model.log_probability(Evidence(codes)) > -np.inf
        has_weight = weights > 0
        impossible_rows = np.flatnonzero(~is_possible & has_weight)
        places = tuple(rows.place(block.start + row) for row in impossible_rows[:ROWS_NAMED].tolist())
        observed = select(codes, is_possible & has_weight).max(axis=1, initial=MISSING) >= 0
        block_result = job(select(codes, is_possible), weights[is_possible])
        return Pass(block_result, observed, len(impossible_rows), places)


def _has_gaps(rows: Rows) -> bool:
    """Whether any row lacks a predictor."""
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
        frame = None if is_dask(data) else named_frame(data)
        if frame is not None:
            data = frame
        is_one_table = isinstance(data, pd.DataFrame | np.ndarray)
        if not is_one_table:
            _require_chunks(data, sample_weight)
        self._data: Any = [data] if is_one_table else data
        self._reader = _Reader(encoder, sample_weight, on_unknown, model)
        self._has_read_a_frame = False
        self.one_shot = isinstance(data, Iterator)

    def total(self, job: Job[T]) -> Pass[T]:
        """The sum of ``job`` over all blocks of rows."""
        passes = self._run_on_dask(job) if is_dask(self._data) else (self._run_here(job, frame) for frame in self._data)
        first = next(passes, None)
        if first is None:
            raise InputError("The data has no rows. If it is an iterator, it may have been used up already.")
        return reduce(operator.add, passes, first)

    def _run_here(self, job: Job[T], frame: pd.DataFrame) -> Pass[T]:
        """Run the job on one frame, in this process. Only the first frame that is ever read may give warnings."""
        quiet = self._has_read_a_frame
        self._has_read_a_frame = True
        return self._reader.run(job, frame, quiet)

    def _run_on_dask(self, job: Job[T]) -> Iterator[Pass[T]]:
        """Run the job on every partition, and give the sum as the only item, if there is any partition."""
        import dask

        self._run_here(job, empty_partition(self._data))  # Checks the columns here, where errors and warnings are seen.
        run_partition = dask.delayed(partial(self._reader.run, job, quiet=True), traverse=False)
        passes = [run_partition(partition) for partition in self._data.to_delayed()]
        while len(passes) > 1:  # Adding on the workers keeps one result here, however many partitions there are.
            groups = [passes[i : i + _PASSES_PER_SUM] for i in range(0, len(passes), _PASSES_PER_SUM)]
            passes = [dask.delayed(reduce)(operator.add, group) for group in groups]
        return iter(list(dask.compute(*passes)))


def _require_chunks(data: Any, sample_weight: Any) -> None:
    """Raise unless data that is not one table can be read in chunks, with any weights in a column."""
    if not isinstance(data, Iterable) or isinstance(data, str):
        raise InputTypeError(
            f"data must be a DataFrame, an iterable of DataFrames or a Dask DataFrame; got {type(data).__name__}."
        )
    if sample_weight is not None and not names_column(sample_weight):
        raise InputError("With chunks or Dask, put the weights in a column and pass its name as sample_weight.")
