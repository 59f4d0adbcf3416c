from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from workloads.errors import InputError


@pytest.fixture
def save_parquet(tmp_path):
    def save_parquet(name="t.parquet", **columns):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), tmp_path / name)
        return name

    return save_parquet


def test_pandas_frame_keeps_its_dtype_and_drops_its_index(read_table, tmp_path):
    frame = pd.DataFrame({"x": np.float32([0.1, 2]), "kind": pd.Categorical(["oak", "elm"])}, index=[9, 4])
    frame.set_axis(["a", "b"]).to_parquet(tmp_path / "t.parquet")
    table = read_table(None, "label=last", "t.parquet")
    assert (table.values, table.dtype, table.labels) == ([[np.float32(0.1)], [2]], "float32", [2, 1])
    assert "index: column 3" in table.notes


def test_columns_of_mixed_types_keep_their_order(read_table, save_parquet):
    name = save_parquet(
        a=[1, None], b=[0.5, 2.0], c=[True, False], d=[3, 4], e=[Decimal("1.100"), None], f=["7", "8"]
    )
    np.testing.assert_equal(
        read_table(name=name).values, [[1, 0.5, 1, 3, 1.1, 7], [np.nan, 2, 0, 4, np.nan, 8]]
    )


def test_wide_file_is_reassembled_from_column_groups(read_table, tmp_path, monkeypatch):
    monkeypatch.setattr("workloads.data.readers.tables.parquet.BATCH_CELLS", 15)
    monkeypatch.setattr("workloads.data.readers.tables.parquet.MAX_OPEN_COLUMNS", 2)
    values = np.arange(55).reshape(11, 5)
    pd.DataFrame(values, columns=["a", "b", "a.b", "c", "d"]).to_parquet(
        tmp_path / "t.parquet", row_group_size=8
    )
    assert read_table(name="t.parquet").values == values.tolist()


def test_integers_stay_exact(read_table, save_parquet):
    assert read_table(name=save_parquet(x=pa.array([2**64 - 1], pa.uint64()))).values == [[2**64 - 1]]


def test_directory_of_parts_and_partitions(read_table, save_parquet, tmp_path):
    save_parquet("out/kind=a%2Fb/part-10.snappy.parquet", x=[3])
    save_parquet("out/kind=a%2Fb/part-9.snappy.parquet", x=[1, 2])
    save_parquet("out/kind=c/part-0.parquet", x=pa.array([], pa.int64()))
    save_parquet("out/kind=__HIVE_DEFAULT_PARTITION__/part-0.parquet", x=[0])
    for ignored_name in ("_SUCCESS", "kind=c/.part-0.parquet.crc", "kind=c/._part-0.parquet"):
        (tmp_path / "out" / ignored_name).touch()
    table = read_table(None, "label=kind", "out")
    np.testing.assert_equal((table.values, table.labels), ([[0], [1], [2], [3]], [np.nan, 1, 1, 1]))
    assert "1 is 'a/b'" in table.notes
    (tmp_path / "out/_temporary").mkdir()
    with pytest.raises(InputError, match="not finished"):
        read_table(name="out")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1, 2], "y": ["3", "oak"]}, r"row 2 of 2.parquet, column 2 \('y'\): 'oak'"),
        ({"x": [1, 2**53 + 1], "y": [0.5, 1]}, "row 2 of 2.parquet, column 1 .* rounded"),
        ({"x": [2**53 + 1, None], "y": [1, 1]}, "row 1 of 2.parquet, column 1 .* rounded"),
        ({"x": [1], "y": [[2, 3]]}, "is list.*drop=y"),
        ({"x": [1], "y": pa.array([2], pa.date32())}, "is date32.*drop=y"),
        ({"y": [1], "x": [2]}, "2.parquet has the columns y, x, but 1.parquet has x, y"),
    ],
)
def test_error_names_the_part(read_table, save_parquet, monkeypatch, columns, message):
    monkeypatch.setattr("workloads.data.readers.tables.parquet.BATCH_CELLS", 2)
    save_parquet("out/1.parquet", x=[1], y=[2])
    save_parquet("out/2.parquet", **columns)
    with pytest.raises(InputError, match=message):
        read_table(name="out")


def test_empty_truncated_and_oversized_files_are_rejected(read_table, save_parquet, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no rows"):
        read_table(name=save_parquet("empty.parquet", x=pa.array([], pa.int64())))
    with pytest.raises(InputError, match="truncated"):
        read_table((tmp_path / save_parquet(x=[1, 2])).read_bytes()[:-9], name="t.parquet")
    monkeypatch.setattr("workloads.data.readers.tables.parquet.MAX_DATA_BYTES", 1)
    with pytest.raises(InputError, match="2 rows of 1 cells"):
        read_table(name="t.parquet")
