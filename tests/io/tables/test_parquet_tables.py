import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pgm_discrim as pgd
from pgm_discrim.io.tables import parquet as parquet_tables
from pgm_discrim.io.tables.reader import TableFormat, table_blocks

TABLE = pd.DataFrame({"n": range(10, 24, 2), "a": list("xyzxyzx"), "b": np.arange(7) / 2})


@pytest.fixture
def read(monkeypatch):
    """Reads a table whole, and checks that it streams to the same cells."""
    monkeypatch.setattr(parquet_tables, "_BLOCK_ROWS", 3)

    def read(path):
        table = pgd.read_table(path)
        streamed = pd.concat(rows for _, rows in table_blocks(path, TableFormat(), []))
        assert streamed.index.tolist() == list(range(1, len(table) + 1))
        assert streamed.to_csv(index=False) == table.to_csv(index=False)
        return table

    return read


INDEXED = {
    "text": TABLE.set_index("a"),
    "two levels": TABLE.set_index(["n", "a"]),
    "a range": TABLE.drop(columns="n").set_axis(pd.RangeIndex(10, 24, 2, name="n")),
    "also a column": TABLE.set_index("a", drop=False),
    "one level named": TABLE.set_index(["a", TABLE.index]),
}


@pytest.mark.parametrize("index", INDEXED)
def test_a_named_index_is_a_column(tmp_path, read, index):
    INDEXED[index].to_parquet(tmp_path / "t")
    assert_frame_equal(read(tmp_path / "t"), TABLE, check_like=True)


def test_an_index_without_a_name_is_no_column(tmp_path, read):
    TABLE.iloc[[4, 0, 1]].to_parquet(tmp_path / "t")
    assert_frame_equal(read(tmp_path / "t"), TABLE.iloc[[4, 0, 1]])


@pytest.mark.parametrize("index", INDEXED)
def test_a_folder_is_read_in_the_order_of_its_numbers(tmp_path, read, index):
    for number, rows in ((10, slice(5, 7)), (3, slice(0, 0)), (2, slice(1, 5)), (1, slice(0, 1))):
        INDEXED[index].iloc[rows].to_parquet(tmp_path / f"part.{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part.1.parquet.crc").write_text("x")
    assert_frame_equal(read(tmp_path), TABLE, check_like=True)


def test_partitions_are_columns_whose_codes_stay_text(tmp_path, read):
    keys = {"year": [9, 9, 10, 10, 10, 11, 11], "code": ["007", "010", "007", "007", "7", "7", None]}
    table = TABLE.assign(**keys, town="São Paulo/a=b")
    table.to_parquet(folder := tmp_path / "x=1", partition_cols=["year", "code", "town"])
    assert_frame_equal(read(folder).fillna({"code": ""}), table.fillna({"code": ""}))


def test_files_may_differ_in_their_columns_and_hold_their_partition(tmp_path, read):
    for k, columns in ((1, {"a": [None], "x": [1.5]}), (2, {"a": ["p"], "x": [2.5], "new": [0.5]})):
        (tmp_path / f"k={k}").mkdir()
        pd.DataFrame({"k": [k], **columns}).to_parquet(tmp_path / f"k={k}" / "0.parquet")
    assert read(tmp_path).fillna({"a": "", "new": 0}).to_numpy().tolist() == [[1, "", 1.5, 0], [2, "p", 2.5, 0.5]]


@pytest.mark.parametrize("ranged", [0, 1])
def test_an_index_may_be_a_range_in_only_some_files(tmp_path, read, ranged):
    for number, part in enumerate((INDEXED["a range"][:4], INDEXED["a range"][4:])):
        part.to_parquet(tmp_path / f"{number}.parquet", index=None if number == ranged else True)
    assert_frame_equal(read(tmp_path), TABLE, check_like=True)


def test_an_index_that_partitioning_lost_gets_a_warning(tmp_path):
    INDEXED["a range"].to_parquet(tmp_path, partition_cols=["a"])
    with pytest.warns(pgd.PgmDiscrimWarning, match="does not hold the values of its index 'n'"):
        assert pgd.read_table(tmp_path).columns.tolist() == ["b", "a"]


def test_gaps_can_be_named(tmp_path):
    TABLE.to_parquet(tmp_path / "t")
    assert pgd.read_table(tmp_path / "t", missing_values=["12", "x"]).isna().sum().tolist() == [1, 3, 0]


def test_bad_folders_name_the_cause(tmp_path):
    with pytest.raises(pgd.FileError, match="no Parquet files"):
        pgd.read_table(tmp_path)
    TABLE.to_parquet(tmp_path / "a.parquet")
    TABLE.assign(n="x").to_parquet(tmp_path / "b.parquet")
    with pytest.raises(pgd.FileError, match="Field n has incompatible types"):
        pgd.read_table(tmp_path)
    (tmp_path / "b.parquet").write_text("a,b\n1,2\n3,4\n")
    with pytest.raises(pgd.FileError, match=r"folder of Parquet files.*b\.parquet"):
        pgd.read_table(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(pgd.FileError, match="Delta table"):
        pgd.read_table(tmp_path)
