import numpy as np
import pytest

from ann_knn import AnnKnnError
from ann_knn.readers import read
from ann_knn.support.streams import Stream
from tests.readers.helpers import WIDE, X, csv_text, y


def test_shards_of_one_class_each_ask_for_their_label(tmp_path):
    for digit in range(2):
        (tmp_path / f"{digit}.csv").write_text(csv_text("a,digit", lambda n, d=digit: (n / 7, d)))
    with pytest.raises(AnnKnnError, match="--label 2"):
        read(str(tmp_path))


@pytest.mark.parametrize("suffix", ["npy", "parquet", "csv"])
def test_shards_come_in_natural_order_and_stream(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("ann_knn.readers.SMALL", 0)
    (tmp_path / "_SUCCESS").touch()
    for number, rows in zip((2, 10, 100), np.split(np.arange(40), [20, 35]), strict=True):
        path, frame = tmp_path / f"part-{number}.{suffix}", WIDE.iloc[rows]
        if suffix == "npy":
            np.save(path, X[rows])
        else:
            getattr(frame.iloc[:, :: 1 if number == 2 else -1], f"to_{suffix}")(path, index=False)
    table = read(str(tmp_path))
    assert isinstance(table.X, Stream)
    assert np.asarray(table.X).tolist() == X.tolist()
    assert np.asarray(table.X[18:37][1:]).tolist() == X[19:37].tolist()
    assert table.X[np.array([39, 0, 21])].tolist() == X[[39, 0, 21]].tolist()
    assert suffix == "npy" or table.labels.tolist() == y.tolist()


def test_one_class_however_each_shard_spells_it(tmp_path):
    (tmp_path / "1.csv").write_text("a,label\n0.5,1.0\n1.5,2.0\n")
    (tmp_path / "2.csv").write_text("a,label\n0.5,1\n1.5,007\n")
    assert read(str(tmp_path)).labels.tolist() == ["1", "2", "1", "007"]
