import numpy as np
import pytest

from ann_knn import AnnKnnError
from tests.readers.helpers import CLEAN, ROWS, X, load


def test_incomplete_rows_are_left_out_and_counted(text):
    table = text(CLEAN + "?,1,x\n2,oops,x\n7,8,\n9,10,z\n", drop_incomplete=True)
    assert (table.X.tolist(), table.labels.tolist()) == ([*ROWS, [9, 10]], list("xyxz"))
    assert table.positions.tolist() == [0, 1, 2, 6]
    assert "Left out 3 incomplete rows" in table.notes[0]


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
