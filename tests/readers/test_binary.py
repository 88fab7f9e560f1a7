from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from ann_knn import AnnKnnError
from ann_knn.streams import Stream
from tests.readers.helpers import X, load, y


@pytest.mark.parametrize(("suffix", "dtype"), [("fbin", "<f4"), ("u8bin", "u1"), ("i8bin", "i1")])
def test_big_ann_files_stream(monkeypatch, suffix, dtype):
    monkeypatch.setattr("ann_knn.readers.SMALL", 0)
    rows = (2 * X if dtype == "u1" else X - 50).astype(dtype)
    path = Path(f"t.{suffix}")
    content = np.array(rows.shape, "<u4").tobytes() + rows.tobytes()
    path.write_bytes(content)
    stream = load(path).X
    assert isinstance(stream, Stream)
    assert np.asarray(stream[3:]).tolist() == rows[3:].tolist()
    for size in (0, 5, len(content) - 1):
        path.write_bytes(content[:size])
        with pytest.raises(AnnKnnError, match="not the size that its header gives"):
            load(path)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_float8_safetensors(dtype):
    rows = X.astype(dtype)
    save_file({"embeddings": rows, "y": y}, "t.safetensors")
    table = load("t.safetensors")
    assert table.X.tolist() == rows.astype(float).tolist()
    assert table.labels.tolist() == y.tolist()


@pytest.mark.parametrize("name", ["y", "ids"])
def test_bytes_in_an_array_follow_the_encoding(name):
    np.savez("t.npz", X=X[:2], **{name: np.array([b"caf\xe9", b"tea"])})
    with pytest.raises(AnnKnnError, match=r"not UTF-8 text.*--encoding"):
        load("t.npz")
    table = load("t.npz", encoding="cp1252")
    assert (table.labels if name == "y" else table.ids).tolist() == ["café", "tea"]


def test_undecoded_bytes_in_text_are_refused():
    np.savez("t.npz", X=X[:2], y=[b"caf\xe9".decode(errors="surrogateescape"), "tea"])
    with pytest.raises(AnnKnnError, match="not UTF-8 text"):
        load("t.npz")
