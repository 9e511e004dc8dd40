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
# What pandas and Dask call an index that has no name.
_NO_NAME = (None, "__null_dask_index__")
# What the name of a partition's folder has for a missing value.
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# Numbers in paths are padded to this many digits for sorting, which is enough for any 64-bit integer.
_SORTING_DIGITS = 20


def is_parquet(head: bytes) -> bool:
    """Whether a file starts as Parquet does."""
    return head.startswith(b"PAR1") and b"\0" in head


def parquet_blocks(source: IO[bytes] | Path, name: str, *, whole: bool, exact: bool = False) -> Iterator[pd.DataFrame]:
    """A file's stream, or a folder, as one frame if ``whole``, or else in blocks whose rows are numbered from 1.

    A named pandas index is a column, and so is each key of a folder's partitions. With ``exact``, a column of
    integers and missing values holds Python's integers, where pandas would round them to floats.
    """
    parquet = import_extra("pyarrow.parquet", "parquet")
    arrow = import_extra("pyarrow", "parquet")
    try:
        if isinstance(source, Path):
            dataset, footers = _dataset(source, name)
            partitions = _partitions(dataset.files, source, name)
            read_all = dataset.to_table
            read_batches = dataset.to_batches
        else:
            file = parquet.ParquetFile(seekable(source))
            footers = [file.metadata]
            partitions = pd.DataFrame()
            read_all = file.read
            read_batches = file.iter_batches

        file_starts = np.cumsum([0, *(footer.num_rows for footer in footers)])
        n_rows = file_starts[-1]
        index_name, index_ranges = _named_range(footers, name)
        batches: Iterable[Any] = [read_all()] if whole or n_rows == 0 else read_batches(batch_size=_BLOCK_ROWS)

        n_rows_read = 0
        for batch in batches:
            rows = np.arange(n_rows_read, n_rows_read + len(batch))
            n_rows_read += len(batch)
            file_of_row = np.searchsorted(file_starts, rows, side="right") - 1
            if index_name is not None:
                first, step = index_ranges[file_of_row].T
                rows_in_file = rows - file_starts[file_of_row]
                index_values = arrow.array(first + step * rows_in_file, mask=step == 0)
                batch = _filled(arrow.table(batch), index_name, index_values)

            frame = _index_as_columns(batch.to_pandas(integer_object_nulls=exact), batch.schema.names)
            for key, values in partitions.items():
                if key not in frame:
                    frame[key] = values.array.take(file_of_row)
            if not whole:
                frame.index = pd.RangeIndex(n_rows_read - len(frame) + 1, n_rows_read + 1)
            elif isinstance(source, Path):
                frame = frame.reset_index(drop=True)
            yield frame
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
    datasets = import_extra("pyarrow.dataset", "parquet")
    arrow = import_extra("pyarrow", "parquet")
    if (folder / "_delta_log").exists():
        raise FileError(f"{name} is a Delta table, whose files may hold deleted rows. Export it as plain Parquet.")

    unsorted = datasets.dataset(folder, format="parquet")
    fragments = sorted(unsorted.get_fragments(), key=lambda fragment: _natural_order(fragment.path))
    if not fragments:
        raise FileError(f"{name} cannot be read: it is a folder with no Parquet files. Name a file.")
    schema = arrow.unify_schemas([fragment.physical_schema for fragment in fragments], promote_options="permissive")
    dataset = datasets.FileSystemDataset(fragments, schema, unsorted.format, unsorted.filesystem)
    return dataset, [fragment.metadata for fragment in fragments]


def _natural_order(path: str) -> tuple[str, str]:
    """A key that sorts the numbers in paths by their size."""
    padded = re.sub("[0-9]+", lambda digits: digits[0].zfill(_SORTING_DIGITS), path)
    return padded, path


def _partitions(files: list[str], folder: Path, name: str) -> pd.DataFrame:
    """A row per file, with the values that folders such as ``year=2024`` give it.

    They are typed as the cells of a text file are. pyarrow's own rule would read the code 007 as 7.
    """
    rows = []
    for file in files:
        values = {}
        for subfolder in Path(file).relative_to(folder).parts[:-1]:
            key, equals, value = subfolder.partition("=")
            if equals:
                values[unquote(key)] = unquote(value)
        rows.append(values)

    cells = pd.DataFrame(rows, dtype=object)
    cells = blanked(cells.where(cells.notna(), ""), [_NO_VALUE])
    return typed_table([cells], Numerals(name, sep=",", decimal="."), words_may_be_gaps=False)


def _named_range(footers: list[Any], name: str) -> tuple[str | None, Ints]:
    """The name of an index that pandas saved as a range, if any, and each file's start and step: 0 if it has none.

    Such an index is no column of the file, and pyarrow restores it rightly only when one whole file is read.
    """
    index = None
    ranges = np.zeros((len(footers), 2), dtype=np.int64)
    for i, footer in enumerate(footers):
        metadata = footer.schema.to_arrow_schema().pandas_metadata or {}
        for level in metadata.get("index_columns", ()):
            is_named_range = isinstance(level, dict) and level["name"] not in _NO_NAME
            if not is_named_range:
                continue
            index = str(level["name"])
            ranges[i] = (level["start"], level["step"])
            if len(range(level["start"], level["stop"], level["step"])) != footer.num_rows:
                warn(f"{name} does not hold the values of its index {index!r}. Call reset_index() before saving it.")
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
    new_columns = [level for level in named if level not in frame.columns and str(level) in stored]
    if new_columns:
        frame = frame.reset_index(new_columns)
    return frame.reset_index(drop=True)
