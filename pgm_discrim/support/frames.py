"""Tables of every kind as pandas DataFrames. Other libraries are imported only when their own objects come in."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError
from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.libraries import import_extra
from pgm_discrim.support.limits import require_memory

_FLOAT64_BYTES = 8

# pandas 3's constructor without checks, or None in earlier releases.
_from_blocks = getattr(getattr(pd.api, "internals", None), "create_dataframe_from_blocks", None)


def is_dask(data: object) -> bool:
    """Whether ``data`` is a Dask DataFrame."""
    return all(hasattr(type(data), name) for name in ("__dask_graph__", "map_partitions", "columns"))


def empty_partition(data: Any) -> pd.DataFrame:
    """A pandas DataFrame with a Dask DataFrame's columns and types, and no rows."""
    empty: pd.DataFrame = data._meta  # noqa: SLF001  # Dask documents this attribute, despite its underscore.
    return empty


def map_partitions(data: Any, task: Callable[[pd.DataFrame], Any]) -> Any:
    """The lazy result of ``task`` on each partition. It is tried on no rows first, so a wrong column fails at once."""
    return data.map_partitions(_Opaque(task), meta=task(empty_partition(data)))


class _Opaque:
    """Hides a task's arguments from Dask, which would search them for its own collections."""

    def __init__(self, task: Callable[[pd.DataFrame], Any]) -> None:
        self._task = task

    def __call__(self, data: pd.DataFrame) -> Any:
        return self._task(data)


def named_frame(data: Any) -> pd.DataFrame | None:
    """A table whose columns have names, as a pandas DataFrame; None for anything else, such as a plain array.

    It takes pandas, Dask and whatever narwhals knows, a record array, a dict of columns, a dict or Series for one
    row, and a list of such dicts.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if is_dask(data):
        return pd.DataFrame(data.compute())
    if isinstance(data, pd.Series):
        return data.astype(object).to_frame(0 if data.name is None else data.name).T
    if isinstance(data, Mapping):
        return _from_dict(data)
    if isinstance(data, list | tuple):
        is_list_of_rows = bool(data) and all(isinstance(row, Mapping) for row in data)
        return pd.DataFrame(list(data)) if is_list_of_rows else None
    if isinstance(data, np.ndarray):
        return pd.DataFrame(data) if data.dtype.names else None
    return _from_other_library(data)


def _from_other_library(data: Any) -> pd.DataFrame | None:
    """A table of a library that narwhals knows, such as Polars or Arrow, as a pandas DataFrame; or else None."""
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not hasattr(frame, "to_pandas") or not hasattr(frame, "columns"):
        return None
    import_extra("pyarrow", "parquet")
    return pd.DataFrame(frame.to_pandas())


def _from_dict(data: Mapping[Any, Any]) -> pd.DataFrame:
    """A dict of columns, or of one row's single values, as a DataFrame. A tuple counts as a single value."""
    names = pd.Index(list(data), dtype=object, tupleize_cols=False)
    has_columns = any(pd.api.types.is_list_like(value) and not isinstance(value, tuple) for value in data.values())
    if not has_columns:
        return pd.DataFrame([list(data.values())], columns=names, dtype=object)
    try:
        return pd.DataFrame(dict(enumerate(data.values()))).set_axis(names, axis=1)
    except (ValueError, TypeError) as error:
        raise InputError(f"A dict is one row of single values, or columns of one length: {error}.") from error


def frame_of(columns: Floats, index: pd.Index[Any], names: pd.Index[Any]) -> pd.DataFrame:
    """An array shaped (columns, rows) as a DataFrame. pandas 3 has a way without checks, in a third of the time."""
    if _from_blocks is None:
        return pd.DataFrame(columns.T, index=index, columns=names, copy=False)
    frame: pd.DataFrame = _from_blocks([(columns, np.arange(len(names)))], index, names)
    return frame


def frame_of_blocks(blocks: Sequence[Any], index: pd.Index[Any], names: pd.Index[Any]) -> pd.DataFrame:
    """Several arrays, each shaped (columns, rows), side by side as a DataFrame. Each keeps its type."""
    if _from_blocks is None:
        frames = [pd.DataFrame(block.T, index, dtype=block.dtype) for block in blocks]
        return pd.concat(frames, axis=1).set_axis(names, axis=1)

    block_starts = np.cumsum([len(block) for block in blocks[:-1]])
    places = np.split(np.arange(len(names)), block_starts)
    frame: pd.DataFrame = _from_blocks(list(zip(blocks, places, strict=True)), index, names)
    return frame


def is_sparse(data: object) -> bool:
    """Whether ``data`` is one of SciPy's sparse matrices or arrays."""
    return hasattr(type(data), "tocsr")


def dense(matrix: Any) -> Any:
    """A sparse matrix as an array, if that fits in memory."""
    size = _FLOAT64_BYTES * math.prod(matrix.shape)
    require_memory(size, "The sparse matrix, with its zeros,", "Pass fewer rows at a time")
    return matrix.toarray()


def array_frame(array: Any) -> pd.DataFrame:
    """A two-dimensional array as a DataFrame with numbered columns. Masked cells become missing."""
    if np.ma.is_masked(array) and array.dtype.kind != "f":  # pandas itself turns masked floats into NaN.
        array = np.where(array.mask, None, array.data.astype(object))
    return pd.DataFrame(array).infer_objects()


def named_series(values: Any) -> pd.Series[Any] | None:
    """A column from pandas, Dask or whatever narwhals knows, as a pandas Series; None for anything else."""
    if isinstance(values, pd.Series):
        return values
    if hasattr(values, "__dask_graph__") and hasattr(values, "name") and hasattr(values, "map_partitions"):
        return named_series(values.compute())
    import narwhals

    if not narwhals.dependencies.is_into_series(values):
        return None
    series = narwhals.from_native(values, series_only=True)
    return pd.Series(series.to_list(), name=series.name or None)


def distinct_values(column: Any, name: Hashable) -> tuple[Ints, Any]:
    """For each cell its place among a column's different values, or -1 for a missing value; and those values.

    Numbers of single precision stay so, since 0.1 would otherwise print as 0.10000000149. A cell that cannot be
    hashed raises ``TypeError``.
    """
    try:
        value_indices, values = pd.factorize(column)
    except NotImplementedError as error:
        raise InputError(
            f"The column {name!r} holds {column.dtype}, not single values. Split it into columns, or leave it out."
        ) from error
    if isinstance(values.dtype, pd.CategoricalDtype):
        return value_indices, as_scalars(np.asarray(values))
    return value_indices, as_scalars(values)


def as_scalars(values: Any) -> Any:
    """An array or index that gives its single-precision numbers as such when iterated over."""
    kind = float_type(values)
    return values if kind is np.float64 else pd.Series(values).to_numpy(dtype=kind, na_value=np.nan)


def float_type(values: Any) -> Any:
    """NumPy's float32 or float16 for an array of those, from any library, and otherwise float64."""
    dtype = getattr(values.dtype, "numpy_dtype", values.dtype)
    return dtype.type if dtype.kind == "f" and dtype.itemsize < _FLOAT64_BYTES else np.float64
