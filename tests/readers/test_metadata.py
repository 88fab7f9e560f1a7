import datetime
import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ann_knn import AnnKnnError
from tests.readers.helpers import BIG, load, write_columns, write_lines

MOMENT = datetime.datetime(2024, 3, 1, 10, 30)
VECTORS = [[0.5, 1], [1.5, 2], [None, 3], [2.5, 4]]
TYPED = {
    "integer": pa.array([BIG, None, 0, BIG]),
    "unsigned": pa.array([2**64 - 1, None, 0, 1], pa.uint64()),
    "single": pa.array([1, None, 2, 3], pa.float32()),
    "flag": pa.array([True, None, True, False]),
    "moment": pa.array([MOMENT, None, MOMENT, MOMENT], pa.timestamp("us", "Asia/Tokyo")),
    "day": pa.array([MOMENT.date(), None, None, MOMENT.date()]),
    "digits": pa.array(["1", "", None, " 2.0"]),
    "price": pa.array([Decimal("9.99"), None, None, Decimal("0.10")]),
    "hash": pa.array([b"\xff\0", None, b"", b"a"]),
    "owner": pa.array([b"\xfe" * 16, None, None, b"\xfe" * 16], pa.uuid()),
    "tags": pa.array([["a", "7"], None, [], ["b"]]),
    "codes": pa.array([[BIG], None, [], [1, 2]]),
}


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_types_are_kept_through_shards_and_dropped_rows(suffix):
    Path("t").mkdir()
    for shard in (1, 2):
        write_columns(f"t/{shard}.{suffix}", v=VECTORS, **TYPED)
    table = load("t", no_label=True, drop_incomplete=True)
    assert set(table.metadata) == set(TYPED)
    for name, column in TYPED.items():
        assert table.metadata[name].equals(column.take([0, 1, 3, 0, 1, 3])), name


def test_large_columns_are_kept_only_when_named():
    columns = {"image": [b"\xff" * 999] * 2, "boxes": [[{"x": 1}]] * 2, "w": [[0.5] * 99] * 2}
    path = write_columns("t.parquet", v=VECTORS[:2], **columns)
    assert load(path, vector="v").metadata == {}
    named = load(path, metadata=tuple(columns)).metadata
    assert {name: column.to_pylist() for name, column in named.items()} == columns


def test_short_lists_and_times_beside_the_vectors_are_metadata():
    columns = {"pair": [[1, 2]] * 2, "at": [MOMENT] * 2}
    table = load(write_columns("t.parquet", v=VECTORS[:2], **columns), vector="v")
    assert {name: column.to_pylist() for name, column in table.metadata.items()} == columns


@pytest.mark.parametrize(
    ("cells", "type_", "values"),
    [
        ([BIG, "", "NA"], "int64", [BIG, None, None]),
        ([2**64 - 1, "", 1], "uint64", [2**64 - 1, None, 1]),
        (["1.0", "", "2.0"], "int64", [1, None, 2]),
        (["1.5", "", "2"], "double", [1.5, None, 2]),
        (["TRUE", "", "false"], "bool", [True, None, False]),
        (["007", "", "12"], "string", ["007", None, "12"]),
        (["1.5", "2.5", "soon"], "string", ["1.5", "2.5", "soon"]),
        ([BIG, "0.5", 1], "string", [str(BIG), "0.5", "1"]),
        (["2024-03-01", "NA", ""], "date32[day]", [date(2024, 3, 1), None, None]),
        (["2024-03-01", "2024-13-01", ""], "string", ["2024-03-01", "2024-13-01", None]),
    ],
)
@pytest.mark.parametrize("vector", [False, True])
def test_text_takes_the_type_that_changes_no_value(cells, type_, values, vector):
    side = ",".join(["0.5"] * 5)
    first = "[1 2]" if vector else "0.5"
    lines = ["v,a,b,c,d,e,the owner,f,g,h,i,j", *(f"{first},{side},{c},{side}" for c in cells)]
    named = () if vector else ("the_owner",)
    column = load(write_lines("t.csv", lines), no_label=True, metadata=named).metadata["the owner"]
    assert (str(column.type), column.to_pylist()) == (type_, values)


def test_json_keeps_its_types():
    columns = {
        "owner": [BIG, None],
        "unsigned": [2**64 - 1, 1],
        "digits": ["1", "2"],
        "codes": [[BIG], [1, 2]],
        "tags": [["a"], []],
    }
    rows = [{"v": VECTORS[n], **{name: columns[name][n] for name in columns}} for n in range(2)]
    table = load(write_lines("t.jsonl", map(json.dumps, rows)), no_label=True)
    assert {name: column.to_pylist() for name, column in table.metadata.items()} == columns


def test_a_workbook_keeps_its_dates():
    columns = {"day": [MOMENT.date(), None], "moment": [MOMENT, MOMENT.replace(hour=0, minute=0)]}
    pd.DataFrame({"x": [0.5, 1.5], **columns}).to_excel("t.xlsx", index=False)
    metadata = load("t.xlsx", no_label=True).metadata
    assert {name: column.to_pylist() for name, column in metadata.items()} == columns


def test_arrays_keep_their_types():
    columns = {"raw": [b"\xff\0a", b"b"], "size": [1.0, 2.0], "pair": [[1, 2], [3, BIG]]}
    np.savez("t.npz", X=VECTORS[:2], **columns)
    metadata = load("t.npz", metadata=tuple(columns)).metadata
    assert {name: column.to_pylist() for name, column in metadata.items()} == columns
    assert metadata["size"].type == pa.float64()
    with h5py.File("t.h5", "w") as file:
        file["X"] = VECTORS[:2]
        file["name"] = ["é", "b"]
    assert load("t.h5", metadata=("name",)).metadata["name"].to_pylist() == ["é", "b"]


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        ([BIG], [2.0], [BIG, 2]),
        ([1], [0.5], [1, 0.5]),
        ([1], pa.array([2**64 - 1], pa.uint64()), [1, 2**64 - 1]),
        ([BIG], [None], [BIG, None]),
        (pa.array([None], pa.int64()), [BIG], [None, BIG]),
        ([7], ["007"], ["7", "007"]),
        ([BIG], [0.5], None),
        ([MOMENT], [1], None),
    ],
)
def test_shards_of_different_types_lose_nothing(first, second, values):
    Path("t").mkdir()
    write_columns("t/1.parquet", v=VECTORS[:1], c=first)
    write_columns("t/2.parquet", v=VECTORS[:1], c=second)
    if values is None:
        with pytest.raises(AnnKnnError, match="no one type holds all its values"):
            load("t", no_label=True)
    else:
        assert load("t", no_label=True).metadata["c"].to_pylist() == values
