import anndata
import h5py
import numpy as np
import pandas as pd
import pytest

from ann_knn import AnnKnnError
from ann_knn.readers import ReadOptions, read
from tests.readers.helpers import X, load, y


def benchmark(rows=X, **attributes):
    with h5py.File("t.hdf5", "w") as file:
        file["train"] = rows
        file["test"] = rows[:3]
        file.attrs.update(attributes)
    return "t.hdf5"


@pytest.mark.parametrize("spell", [str, np.bytes_, lambda name: np.array([name], "S")])
@pytest.mark.parametrize(
    ("distance", "metric"),
    [
        ("angular", "cosine"),
        ("cosine", "cosine"),
        ("normalized", "cosine"),
        ("euclidean", "euclidean"),
        ("ip", "dot"),
    ],
)
def test_the_distance_gives_the_metric(spell, distance, metric):
    assert load(benchmark(distance=spell(distance))).metric == metric


def test_no_distance_gives_no_metric():
    table = load(benchmark())
    assert (table.metric, table.notes) == (None, [])


def test_hamming_distance_is_manhattan_on_bits():
    bits = np.tile(X > 50, 4)
    assert load(benchmark(bits, distance="hamming", point_type="bit")).metric == "manhattan"
    path = benchmark(np.packbits(bits, axis=1), distance="hamming", point_type="binary")
    assert load(path).metric == "manhattan"
    assert load(path).X.tolist() == bits.tolist()
    assert load(path, queries=True).X.tolist() == bits[:3].tolist()


def test_a_distance_that_is_lacking_is_named():
    table = load(benchmark(distance="jaccard"))
    assert table.metric is None
    assert "'jaccard', which ann-knn lacks" in table.notes[0]
    with pytest.raises(AnnKnnError, match="Jaccard"):
        load(benchmark(np.arange(9), distance="jaccard", type="sparse"))


def test_anndata_with_an_embedding(tmp_path):
    frame = pd.DataFrame({"cell_type": np.array(["B", "T", "NK"])[y]}, [f"c{n}" for n in range(40)])
    anndata.AnnData(X, frame, obsm={"X_pca": X[:, :2]}).write_h5ad(path := tmp_path / "a.h5ad")
    with pytest.raises(AnnKnnError, match=r"obsm/X_pca. Name one with --vector"):
        read(str(path))
    table = read(str(path), ReadOptions(vector="obsm/X_pca", label="cell_type"))
    assert (table.X.tolist(), table.labels[2], table.ids[2]) == (X[:, :2].tolist(), "NK", "c2")
    later = read(str(path), ReadOptions(queries=True), table.layout)
    assert later.X.tolist() == table.X.tolist()
