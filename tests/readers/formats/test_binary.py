from pathlib import Path

import numpy as np
import pytest

from ann_knn import AnnKnnError
from ann_knn.readers import read
from ann_knn.support.streams import Stream
from tests.readers.helpers import X, load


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


@pytest.mark.parametrize(("suffix", "dtype"), [("fvecs", "<f4"), ("bvecs", "u1")])
def test_vecs(tmp_path, suffix, dtype):
    rows, path = X.astype(dtype), tmp_path / f"a.{suffix}"
    path.write_bytes(b"".join(b"\6\0\0\0" + row.tobytes() for row in rows))
    assert read(str(path)).X.tolist() == rows.tolist()
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(AnnKnnError, match="not whole rows"):
        read(str(path))
