import datetime as dt
import subprocess
import sys
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ann_knn import AnnKnnError, Index

X = np.random.default_rng(0).normal(size=(400, 3))
BERLIN = ZoneInfo("Europe/Berlin")
COLUMNS = {
    "integers": [2**60 + 1, None, 2**60 + 2],
    "unsigned": [2**64 - 1, None, 2**64 - 2],
    "huge": [2**70, None, -(2**70)],
    "booleans": [True, None, False],
    "text": ["naïve\0", None, ""],
    "file names": ["a\udcff", None, "b"],
    "bytes": [b"\xff\0", None, b""],
    "uuids": [UUID(int=7), None, UUID(int=2**127)],
    "dates": [dt.date(2024, 3, 1), None, dt.date(1900, 1, 1)],
    "times": [dt.datetime(2024, 3, 1, 10, 30), None, dt.datetime(2024, 3, 1, 10, 30, 0, 1)],
    "zoned": [dt.datetime(2024, 3, 1, tzinfo=BERLIN), None, dt.datetime(2024, 7, 1, tzinfo=BERLIN)],
    "nanoseconds": [pd.Timestamp(10**18 + 1), None, pd.Timestamp(10**18 + 2)],
    "clock": [dt.time(10, 30), None, dt.time(0, 0)],
    "durations": [dt.timedelta(seconds=90), None, dt.timedelta(0)],
    "decimals": [Decimal("9.99"), None, Decimal("0.10")],
    "lists": [["faq", "new"], None, []],
    "mixed lists": [[1, "a"], None, [2**60 + 1, 0.5]],
    "mixed": [2**60 + 1, None, "x"],
    "mixed numbers": [2**60 + 1, None, 0.5],
}


def stored(index, name="value"):
    return index.get(index.ids()).metadata[name].tolist()


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("mmap", [False, True])
def test_values_keep_their_type_through_add_save_and_load(name, mmap, tmp_path):
    values = COLUMNS[name]
    index = Index.build(X[:3], metadata={"value": values})
    index.add(X[3:6], metadata={"value": values[::-1]})
    index.add(X[6])
    index.add(X[7], metadata=pd.DataFrame({"value": [np.nan]}))
    index.save(tmp_path / "i")
    for each in (index, Index.load(tmp_path / "i", mmap)):
        assert repr(stored(each)) == repr([*values, *values[::-1], None, None])
        assert each.ids({"value": None}).tolist() == [1, 4, 6, 7]
        if "lists" not in name:
            assert each.ids({"value": values[0]}).tolist() == [0, 5]
            assert each.ids({"value": [values[2], None]}).tolist() == [1, 2, 3, 4, 6, 7]


@pytest.mark.parametrize(
    ("container", "values"),
    [
        (pd.Series([2**60 + 1, None], dtype="Int64"), [2**60 + 1, None]),
        (pl.Series([2**60 + 1, None]), [2**60 + 1, None]),
        (pa.chunked_array([[2**60 + 1], [None]], pa.int64()), [2**60 + 1, None]),
        (np.ma.array([2**60 + 1, 0], mask=[False, True]), [2**60 + 1, None]),
        (pd.Series(["a", pd.NA], dtype="string"), ["a", None]),
        (pd.Series(["a", np.nan]), ["a", None]),
        (pd.Categorical(["a", None]), ["a", None]),
        (pl.Series(["a", None], dtype=pl.Categorical), ["a", None]),
        (pl.Series([["a"], None]), [["a"], None]),
        (pa.array([[1], None], pa.list_view(pa.int8())), [[1], None]),
        (pa.array([b"ab", None], pa.binary(2)), [b"ab", None]),
        (np.array([b"\xff", b"a"]), [b"\xff", b"a"]),
        (np.array(["2024-03", "NaT"], "M8[M]"), [dt.date(2024, 3, 1), None]),
        (np.array(["2024-03-01T10", "NaT"], "M8[h]"), [dt.datetime(2024, 3, 1, 10), None]),
        (np.array([1, 2], ">i2"), [1, 2]),
        (range(2), [0, 1]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_container_gives_the_values_that_it_holds(container, values):
    assert repr(stored(Index.build(X[:2], metadata={"value": container}))) == repr(values)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_are_taken_by_column(table):
    index = Index.build(X[:2], metadata=table({"a": [1, 2], "b": ["x", "y"]}))
    assert (stored(index, "a"), stored(index, "b")) == ([1, 2], ["x", "y"])


@pytest.mark.parametrize("holder", [np.asarray, pd.Series])
def test_the_callers_column_is_copied(holder):
    values = np.arange(3)
    index = Index.build(X[:3], metadata={"value": holder(values)})
    values[:] = 9
    assert stored(index) == [0, 1, 2]


cells = st.none() | st.integers(-(2**65), 2**65) | st.floats(allow_nan=False) | st.text(max_size=2)


@given(st.lists(st.none() | st.lists(cells, min_size=1, max_size=5), min_size=1, max_size=12))
def test_an_add_never_changes_a_value(batches):
    index, values = Index.build(X[:1], metadata={"value": [None]}), [None]
    for batch in batches:
        index.add(X[: len(batch or [None])], metadata=batch and {"value": batch})
        values += batch or [None]
    index.remove(0)
    index.rebuild()
    assert [None if value != value else value for value in stored(index)] == values[1:]
    for value in values:
        same = [row for row, other in enumerate(values) if row and other == value]
        assert index.ids({"value": value}).tolist() == same


def test_many_small_adds_leave_few_chunks():
    index = Index.build(X[:1], metadata={"value": [0]})
    for row in range(1, 400):
        index.add(X[row], metadata={"value": [row if row % 3 else "x"]})
    assert len(index.snapshot.columns.metadata["value"].chunks) <= 20
    assert index.ids({"value": [200, 201]}).tolist() == [200]


def test_a_float32_is_found_by_the_number_that_was_typed():
    index = Index.build(X[:2], metadata={"value": np.float32([9.99, -0.0])})
    index.add(X[2], metadata={"value": [0.5]})
    assert index.get(0).metadata["value"].dtype == np.float32
    index.add(X[3], metadata={"value": [9.99]})
    assert stored(index) == [np.float32(9.99), 0, 0.5, 9.99]
    assert index.ids({"value": [9.99, 0]}).tolist() == [0, 1, 3]


@pytest.mark.parametrize(
    ("zone", "value"),
    [
        (None, "2024-03-01 10:30:00"),
        (None, "2024-03-01T10:30"),
        (None, dt.datetime(2024, 3, 1, 10, 30)),
        (None, np.datetime64("2024-03-01T10:30")),
        (None, pd.Timestamp("2024-03-01 10:30")),
        ("Europe/Berlin", "2024-03-01 10:30"),
        ("Europe/Berlin", "2024-03-01T09:30Z"),
        ("Europe/Berlin", dt.datetime(2024, 3, 1, 9, 30, tzinfo=dt.UTC)),
    ],
)
def test_a_time_is_found_however_it_is_written(zone, value):
    times = pd.to_datetime(["2024-03-01 09:30", "2024-03-01 10:30"]).tz_localize(zone)
    assert Index.build(X[:2], metadata={"at": times}).ids({"at": value}).tolist() == [1]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"year": (2020, 2022)}, "could be taken for a range"),
        (np.array([True, False, True]), "not a mapping"),
        (pd.Series([True, False, True]), "not a mapping"),
        ({"id": np.array([True, False, True])}, "mask of booleans"),
        ({"year": pd.Series([True, False, True])}, "mask of booleans"),
        ({"year": [[2020]]}, "a flat list"),
        ({"year": "2020"}, "holds numbers"),
        ({"at": "yesterday"}, "holds times with a time zone"),
        ({"at": dt.datetime(2024, 3, 1)}, "holds times with a time zone"),
        ({"tags": "faq"}, "holds lists"),
        ({"id": dt.date(2024, 3, 1)}, "holds numbers"),
    ],
    ids=str,
)
def test_a_filter_that_cannot_mean_what_it_seems_to_is_refused(where, message):
    metadata = {"year": [2020, None, 2022], "at": COLUMNS["zoned"], "tags": COLUMNS["lists"]}
    index = Index.build(X[:3], metadata=metadata)
    for attempt in (index.ids, lambda where: index.search(X[0], where=where)):
        with pytest.raises(AnnKnnError, match=message):
            attempt(where)


def test_an_add_does_not_round_stored_labels():
    index = Index.build(X[:2], labels=[2**60 + 1, 2**60 + 2])
    index.add(X[2], labels=[0.5])
    assert index.get([0, 1, 2]).labels.tolist() == [2**60 + 1, 2**60 + 2, 0.5]


def test_an_index_without_metadata_never_imports_pyarrow(tmp_path):
    program = """
import sys, numpy as np, ann_knn
ann_knn.Index.build(np.eye(3), labels=[1, 2, 3]).save(sys.argv[1])
index = ann_knn.Index.load(sys.argv[1])
index.add([1, 1, 1], labels=[4])
assert index.search([1, 1, 1], where={"label": 4}).metadata == {}
assert "pyarrow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "i"], check=True)
