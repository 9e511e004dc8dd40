"""Parquet files, and folders of them, by pyarrow."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from pgm_discrim.errors import FileError, warn
from pgm_discrim.io.files import seekable
from pgm_discrim.io.tables.cells import blanked, typed_table
from pgm_discrim.io.tables.numerals import Numerals
from pgm_discrim.support.arrays import Ints
from pgm_discrim.support.libraries import import_extra

# The rows in one block, which bounds the memory that streaming takes.
_BLOCK_ROWS = 2**15
# What Dask calls an index that has no name, and what the name of a partition's folder has for a missing value.
_NO_NAME = (None, "__null_dask_index__")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_parquet(head: bytes) -> bool:
    """Whether a file starts as Parquet does."""
    return head.startswith(b"PAR1") and b"\0" in head


def parquet_blocks(source: IO[bytes] | Path, name: str, *, whole: bool, exact: bool = False) -> Iterator[pd.DataFrame]:
    """A file's stream, or a folder, as one frame if ``whole``, or else in blocks whose rows are numbered from 1.

    A named pandas index is a column, and so is each key of a folder's partitions. With ``exact``, a column of
    integers and missing values holds Python's integers, where pandas would round them to floats.
    """
    parquet, arrow = import_extra("pyarrow.parquet", "parquet"), import_extra("pyarrow", "parquet")
    try:
        if isinstance(source, Path):
            dataset, footers = _dataset(source, name)
            keys = _partitions(dataset.files, source, name)
            read, batches = dataset.to_table, dataset.to_batches
        else:
            file = parquet.ParquetFile(seekable(source))
            footers, keys = [file.metadata], pd.DataFrame()
            read, batches = file.read, file.iter_batches
        lengths = [footer.num_rows for footer in footers]
        starts = np.cumsum([0, *lengths])
        index, ranges = _named_range(footers, name)
        parts: Iterable[Any] = [read()] if whole or not starts[-1] else batches(batch_size=_BLOCK_ROWS)
        done = 0
        for part in parts:
            rows = np.arange(done, done := done + len(part))
            files = np.searchsorted(starts, rows, side="right") - 1
            if index is not None:
                first, step = ranges[files].T
                part = _filled(
                    arrow.table(part), index, arrow.array(first + step * (rows - starts[files]), mask=step == 0)
                )
            frame = _index_as_columns(part.to_pandas(integer_object_nulls=exact), part.schema.names)
            for key, values in keys.items():
                if key not in frame:
                    frame[key] = values.array.take(files)
            if not whole:
                frame.index = pd.RangeIndex(done - len(frame) + 1, done + 1)
            yield frame.reset_index(drop=True) if whole and isinstance(source, Path) else frame
    except (arrow.ArrowException, OSError, KeyError) as error:  # The last is for faulty metadata from pandas.
        if isinstance(source, Path):
            raise FileError(
                f"{name} cannot be read as a folder of Parquet files: {error} Leave only one table's files in it, or "
                "name one file."
            ) from error
        raise FileError(f"{name} is a truncated or damaged Parquet file: {error} Write it again.") from error


def _dataset(folder: Path, name: str) -> tuple[Any, list[Any]]:
    """A folder's files as one pyarrow dataset with every file's columns, and each file's metadata.

    The files are in the order of their paths, with numbers by size, so that part.2 comes before part.10.
    """
    datasets, arrow = import_extra("pyarrow.dataset", "parquet"), import_extra("pyarrow", "parquet")
    if (folder / "_delta_log").exists():
        raise FileError(f"{name} is a Delta table, whose files may hold deleted rows. Export it as plain Parquet.")
    found = datasets.dataset(folder, format="parquet")
    parts = sorted(
        found.get_fragments(), key=lambda part: (re.sub("[0-9]+", lambda run: run[0].zfill(20), part.path), part.path)
    )
    if not parts:
        raise FileError(f"{name} cannot be read: it is a folder with no Parquet files. Name a file.")
    schema = arrow.unify_schemas([part.physical_schema for part in parts], promote_options="permissive")
    return datasets.FileSystemDataset(parts, schema, found.format, found.filesystem), [part.metadata for part in parts]


def _partitions(files: list[str], folder: Path, name: str) -> pd.DataFrame:
    """A row per file, with the values that folders such as ``year=2024`` give it.

    They are typed as the cells of a text file are. pyarrow's own rule would read the code 007 as 7.
    """
    folders = ([part.partition("=") for part in Path(file).relative_to(folder).parts[:-1]] for file in files)
    keys = [{unquote(key): unquote(value) for key, equals, value in parts if equals} for parts in folders]
    cells = pd.DataFrame(keys, dtype=object)
    return typed_table([blanked(cells.where(cells.notna(), ""), [_NO_VALUE])], Numerals(name, ",", "."), False)


def _named_range(footers: list[Any], name: str) -> tuple[str | None, Ints]:
    """The name of an index that pandas saved as a range, if any, and each file's start and step: 0 if it has none.

    Such an index is no column of the file, and pyarrow restores it rightly only when one whole file is read.
    """
    index, ranges = None, np.zeros((len(footers), 2), dtype=np.int64)
    for i, footer in enumerate(footers):
        for level in (footer.schema.to_arrow_schema().pandas_metadata or {}).get("index_columns", ()):
            if isinstance(level, dict) and level["name"] not in _NO_NAME:
                index, ranges[i] = str(level["name"]), (level["start"], level["step"])
                if len(range(level["start"], level["stop"], level["step"])) != footer.num_rows:
                    warn(
                        f"{name} does not hold the values of its index {index!r}. Call reset_index() before saving it."
                    )
                    return None, ranges
    return index, ranges


def _filled(table: Any, column: str, values: Any) -> Any:
    """The Arrow table with ``values`` as that column, except where it has values of its own."""
    if column not in table.schema.names:
        return table.add_column(0, column, values)
    if table[column].type != values.type:
        return table
    return table.set_column(table.schema.names.index(column), column, table[column].fill_null(values))


def _index_as_columns(frame: pd.DataFrame, stored: list[str]) -> pd.DataFrame:
    """The frame with the named levels of its index as its first columns, if they are among the ``stored`` ones."""
    named = [level for level in frame.index.names if level not in _NO_NAME]
    if not named:
        return frame
    new = [level for level in named if level not in frame.columns and str(level) in stored]
    return (frame.reset_index(new) if new else frame).reset_index(drop=True)
