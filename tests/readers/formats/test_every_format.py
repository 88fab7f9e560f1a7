"""Each format, written by the library that people write it with."""

import io
import pickle
import sys
import zipfile
from pathlib import Path

import anndata
import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from safetensors.numpy import save_file
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from ann_knn import AnnKnnError, Index, KNNClassifier
from ann_knn.readers import ReadOptions, read
from tests.readers.helpers import WIDE, X, y

LISTS = pd.DataFrame({"embedding": X.tolist(), "label": pd.Categorical(y)})


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["train"], file["test"], file["neighbors"], file["labels"] = X, X[:3], X[:3], y


def cells(path):
    frame = pd.DataFrame({"label": pd.Categorical(y)}, index=[f"c{row}" for row in range(40)])
    anndata.AnnData(sparse.csr_matrix(X), frame).write_h5ad(path)


WRITERS = {
    "a.npz": lambda path: np.savez_compressed(path, vectors=X.reshape(40, 2, 3), labels=y * 1.0),
    "wide.parquet": lambda path: WIDE.to_parquet(path, row_group_size=7),
    "lists.parquet": lambda path: LISTS.to_parquet(path, row_group_size=7),
    "polars.parquet": lambda path: pl.DataFrame({"v": X, "y": y}).write_parquet(path),
    "a.feather": LISTS.to_feather,
    "a.arrow": lambda path: pl.DataFrame({"v": X, "y": y}).write_ipc_stream(path),
    "a.jsonl": lambda path: LISTS.to_json(path, orient="records", lines=True),
    "a.jsonl.gz": lambda path: WIDE.to_json(path, orient="records", lines=True),
    "a.json": lambda path: LISTS.to_json(path, orient="records", indent=2),
    "a.xlsx": lambda path: WIDE.to_excel(path, startrow=2, startcol=1),
    "a.svm": lambda path: dump_svmlight_file(X, y, str(path), zero_based=False),
    "zero.svm": lambda path: dump_svmlight_file(X, y, str(path)),
    "a.safetensors": lambda path: save_file({"emb": X.astype(ml_dtypes.bfloat16), "y": y}, path),
    "a.hdf5": hdf5,
    "a.h5ad": cells,
    "printed.csv": lambda path: LISTS.assign(embedding=list(X)).to_csv(path),
    "a.txt": lambda path: np.savetxt(path, np.column_stack([X, y])),
    **{f"a.csv.{packing}": WIDE.to_csv for packing in ("gz", "bz2", "xz", "zip")},
    "a.csv.zst": lambda path: path.write_bytes(pa.compress(WIDE.to_csv().encode(), "zstd", True)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, name):
    WRITERS[name](tmp_path / name)
    table = read(str(tmp_path / name))
    assert (table.X.tolist(), table.labels.tolist()) == (X.tolist(), y.tolist())
    if name != "a.hdf5":
        again = read(str(tmp_path / name), ReadOptions(queries=True), table.layout)
        assert again.X.tolist() == X.tolist()


@pytest.mark.parametrize("name", [n for n in WRITERS if not n.endswith(("svm", "csv", "txt", "l"))])
def test_half_a_file_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(AnnKnnError, match=name):
        read(str(path))


def test_ann_benchmarks_queries_are_its_test_rows(tmp_path):
    hdf5(tmp_path / "a.hdf5")
    assert read(str(tmp_path / "a.hdf5"), ReadOptions(queries=True)).X.tolist() == X[:3].tolist()


@pytest.mark.parametrize("name", ["a.pkl", "a.bin", "a.pt"])
def test_pickles_are_refused_with_a_way_to_convert(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(X))
    with pytest.raises(AnnKnnError, match=r"is a pickle.*np.save"):
        read(str(tmp_path / name))


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    hdf5(tmp_path / "a.hdf5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(AnnKnnError, match=r"pip install '\.\[hdf5\]'"):
        read(str(tmp_path / "a.hdf5"))


def test_limits_are_checked_on_what_a_file_declares(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header = io.BytesIO()
    declared = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 100)}
    np.lib.format.write_array_header_1_0(header, declared)
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("train", (10**9, 100), "f4", chunks=True)
    Path("a.svm").write_text("1 1:1 9999999999:1\n")
    for name in ("a.npz", "a.h5", "a.svm"):
        with pytest.raises(AnnKnnError, match="the limit is"):
            read(name)
    with pytest.raises(AnnKnnError, match="made dense, would take 80 GB"):
        Index.build(sparse.csr_array((10**5, 10**5)), kind="ivf")


class Tensor:
    """As PyTorch's: it converts only once detached."""

    shape = X.shape

    def detach(self):
        return X

    def element_size(self):
        return 4


@pytest.mark.parametrize(
    "rows",
    [
        X.tolist(),
        pd.DataFrame(X),
        pl.DataFrame(X),
        LISTS["embedding"],
        pl.Series(X),
        sparse.csr_array(X),
        Tensor(),
    ],
    ids=lambda rows: type(rows).__module__,
)
def test_what_python_code_holds(rows):
    index = Index.build(rows, "euclidean", metadata=pl.DataFrame({"odd": y % 2}))
    assert index.search(rows, 1).ids[:, 0].tolist() == list(range(40))
    assert KNNClassifier(1).fit(rows, pl.Series(y)).predict(rows).tolist() == y.tolist()
