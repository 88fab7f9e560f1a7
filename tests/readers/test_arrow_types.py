import json
import uuid

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from ann_knn import AnnKnnError
from tests.readers.helpers import X, load, write_columns, write_lines

NAMES = ["p", "q"] * 20
IMAGES = X.reshape(40, 2, 3)
FLOATS = pa.float32()
VECTORS = {
    "list of lists": pa.array(IMAGES.tolist()),
    "three deep": pa.array(X.reshape(40, 1, 3, 2).tolist()),
    "fixed sizes": pa.array(IMAGES.tolist(), pa.list_(pa.list_(FLOATS, 3), 2)),
    "view": pa.array(X.tolist(), pa.list_view(FLOATS)),
    "large view": pa.array(X.tolist(), pa.large_list_view(FLOATS)),
    "view of views": pa.array(IMAGES.tolist(), pa.list_view(pa.list_view(FLOATS))),
    "view out of order": pa.ListViewArray.from_arrays(
        np.arange(39, -1, -1) * 6, [6] * 40, X[::-1].ravel()
    ),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(IMAGES),
}


@pytest.mark.parametrize("name", VECTORS)
def test_any_list_column_holds_vectors(name):
    path = write_columns("t.arrow", v=VECTORS[name], size=X[:, 0], label=NAMES)
    assert load(path).X.tolist() == X.tolist()


def test_lists_of_lists_in_parquet_and_json():
    write_columns("t.parquet", v=IMAGES.tolist(), size=X[:, 0])
    write_lines("t.jsonl", [json.dumps({"v": image, "size": 0.5}) for image in IMAGES.tolist()])
    assert load("t.parquet").X.tolist() == load("t.jsonl").X.tolist() == X.tolist()


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream", "write_parquet"])
@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["q", "p"]), pl.Binary])
def test_polars_columns(write, dtype):
    tags = pl.Series([["a"], ["a", "b"]] * 20).cast(pl.List(pl.Categorical))
    columns = {"v": X, "label": pl.Series(NAMES).cast(dtype), "hash": [b"\xff"] * 40, "tags": tags}
    getattr(pl.DataFrame(columns), write)("t")
    table = load("t")
    assert table.labels.tolist() == NAMES
    assert table.metadata["hash"].to_pylist() == [b"\xff"] * 40
    assert table.metadata["tags"].to_pylist() == tags.to_list()


@pytest.mark.parametrize("path", ["t.parquet", "t.arrow"])
def test_uuid_ids_are_canonical_text(path):
    keys = [uuid.UUID(int=2**127 + n) for n in range(40)]
    write_columns(path, v=X.tolist(), id=pa.array([key.bytes for key in keys], pa.uuid()))
    assert load(path).ids.tolist() == list(map(str, keys))


@pytest.mark.parametrize("path", ["t.parquet", "t.arrow"])
@pytest.mark.parametrize("option", [{"label": "c"}, {"id": "c"}, {"metadata": ("c",)}])
@pytest.mark.parametrize("row", [0, 299])
def test_text_that_is_not_utf8_is_refused_by_column(path, option, row):
    values = pa.array([b"\xff" if n == row else b"w%d" % n for n in range(300)])
    write_columns(path, v=[[0.5, 1]] * 300, c=values.view(pa.string()))
    with pytest.raises(AnnKnnError, match="column 'c' has bytes that are not UTF-8"):
        load(path, **option)
    write_columns(path, v=[[0.5, 1]] * 300, c=values)
    if "metadata" in option:
        assert load(path, **option).metadata["c"] == values
    else:
        with pytest.raises(AnnKnnError, match="column 'c' has bytes that are not UTF-8"):
            load(path, **option)
