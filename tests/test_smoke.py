"""A little of everything, through public interfaces, for the lowest versions of the dependencies.

`.ci/run` runs a copy of this file alone, with only the package, its extras and pytest.
"""

import csv
import http.client
import io
import json
import pickle
import re
import subprocess
import sys
import zipfile
from uuid import UUID

import anndata
import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from distributed import Client, LocalCluster
from langchain_core.embeddings import DeterministicFakeEmbedding
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_digits
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

from ann_knn import Index, KNNClassifier, KNNRegressor, KNNTransformer, audit, evaluate
from ann_knn.cli import app
from ann_knn.langchain import AnnKnnVectorStore

COMMANDS = ["build", "evaluate", "predict", "search", "info", "add", "remove", "rebuild", "audit"]
KINDS = ["flat", "tree", "pruned", "ivf", "pq", "ivfpq", "hnsw", "lsh", "int8"]
COMPILED_KINDS = ["pruned", "int8"]
ROWS = 600
GOOD_SCORE = 0.8
REFUSED = 2  # the exit status

X, y = (array[:ROWS] for array in load_digits(return_X_y=True))
X = X.astype(np.float32)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def column(text, name):
    return [row[name] for row in csv.DictReader(io.StringIO(text))]


def write_csv(path):
    names = [f"pixel{number}" for number in range(X.shape[1])]
    header = ",".join([*names, "label"])
    np.savetxt(path, np.column_stack([X, y]), "%d", ",", header=header, comments="")


def write_parquet(path):
    pq.write_table(pa.table({"vector": list(X), "label": y}), path)


def write_npz(path):
    np.savez(path, X=X, y=y)


def write_libsvm(path):
    dump_svmlight_file(X, y, path, zero_based=False)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["X"] = X
        file["y"] = y


def write_anndata(path):
    # Older releases of AnnData cannot write the string type of pandas 3.
    with pd.option_context("future.infer_string", False):
        anndata.AnnData(X, obs={"label": y}).write_h5ad(path)


def write_safetensors(path):
    safetensors.numpy.save_file({"X": X.astype(ml_dtypes.bfloat16), "y": y}, path)


def write_workbook(path):
    """The least that a reader takes for a workbook, since no dependency can write one."""
    cells = ("".join(f"<c><v>{value}</v></c>" for value in row) for row in X)
    rows = "".join(f"<row>{row}</row>" for row in cells)
    parts = {
        "_rels/.rels": (
            '<Relationships><Relationship Id="book" Target="xl/workbook.xml" Type="http://schemas.'
            'openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>'
        ),
        "xl/workbook.xml": (
            '<workbook xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/'
            'relationships"><sheets><sheet name="rows" r:id="rows"/></sheets></workbook>'
        ),
        "xl/_rels/workbook.xml.rels": (
            '<Relationships><Relationship Id="rows" Target="worksheets/rows.xml" Type="http://'
            'schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/>'
            "</Relationships>"
        ),
        "xl/worksheets/rows.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)


WRITERS = {
    "csv": write_csv,
    "parquet": write_parquet,
    "npz": write_npz,
    "svm": write_libsvm,
    "h5": write_hdf5,
    "h5ad": write_anndata,
    "safetensors": write_safetensors,
    "xlsx": write_workbook,
}


def test_the_program_starts():
    command = [sys.executable, "-m", "ann_knn", "--version"]
    assert subprocess.run(command, capture_output=True, check=True).stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_usage_errors(command):
    assert command in run("--help")
    assert "--json" in run(f"{command} --help")
    run(command, REFUSED)
    run(f"{command} --no-such-option", REFUSED)


def test_every_command():
    write_csv("rows.csv")
    run("build rows.csv -k 1 -o i.knn")
    assert column(run("predict i.knn rows.csv"), "label") == [str(label) for label in y]
    assert len(column(run("search i.knn --by-id 7 -k 3 --where label=7,9"), "id")) == 3
    run("search i.knn rows.csv -k 1 -o hits.parquet")
    assert pq.read_table("hits.parquet")["id"].to_pylist() == list(range(ROWS))
    run("add i.knn rows.csv")
    run("remove i.knn 1 2")
    run("rebuild i.knn")
    assert len(Index.load("i.knn")) == 2 * ROWS - 2
    assert run("info i.knn --verify")
    assert run("audit i.knn")
    assert json.loads(run("evaluate i.knn --test rows.csv --json"))["results"]
    run("info missing.knn", REFUSED)


@pytest.mark.parametrize("report", ["report.html", "report.png"])
def test_reports(report, tmp_path):
    assert "hnsw" in run(f"evaluate iris --kind flat,hnsw --report {report}")
    assert (tmp_path / report).stat().st_size


@pytest.mark.parametrize("suffix", WRITERS)
def test_formats(suffix):
    WRITERS[suffix](f"rows.{suffix}")
    labels = "--no-label" if suffix == "xlsx" else ""
    run(f"build rows.{suffix} {labels} --kind flat --metric euclidean -o i.knn")
    index = Index.load("i.knn")
    np.testing.assert_array_equal(index.get(index.ids()).vectors, X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mmap", [False, True])
def test_kinds_are_saved_and_loaded(kind, mmap):
    if kind in COMPILED_KINDS:
        pytest.importorskip("_ann_knn_kernel")
    index = Index.build(X, kind=kind, metric="euclidean", recall=0.9)
    index.save("i.knn")
    found = Index.load("i.knn", mmap=mmap).search(X[:20]).ids
    np.testing.assert_array_equal(found, index.search(X[:20]).ids)


def test_metadata_from_arrow():
    metadata = {"owner": pa.array([2**60 + 1, 2**60 + 2, 3]), "note": pa.array(["a", None, "c"])}
    metadata |= {"key": [UUID(int=1), None, UUID(int=2)], "mixed": [2**70, "a", [1]]}
    metadata |= {"at": pa.array([0, 1, None], pa.timestamp("s", "UTC"))}
    Index.build(X[:3], metadata=metadata).save("i.knn")
    with Index.editing("i.knn") as index:
        index.add(X[3:6], metadata=metadata)
    index = Index.load("i.knn")
    assert index.ids(where={"owner": 2**60 + 1}).tolist() == [0, 3]
    assert index.get([0, 1]).metadata["note"].tolist() == ["a", None]
    assert index.get([3, 4, 5]).metadata["mixed"].tolist() == [2**70, "a", [1]]
    assert index.ids(where={"key": UUID(int=2)}).tolist() == [2, 5]
    assert index.ids(where={"at": "1970-01-01 00:00:01"}).tolist() == [1, 4]


def test_estimators():
    classifier = KNNClassifier(1, metric="euclidean").fit(X[::2], y[::2])
    reference = KNeighborsClassifier(1).fit(X[::2], y[::2])
    np.testing.assert_allclose(classifier.kneighbors(X)[0], reference.kneighbors(X)[0], atol=1e-3)
    classifier.save("i.knn")
    for copy in (KNNClassifier.load("i.knn"), pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_array_equal(copy.predict_proba(X), classifier.predict_proba(X))
    assert cross_val_score(KNNClassifier(), X, y, cv=2).mean() > GOOD_SCORE
    assert KNNRegressor().fit(X, y).score(X, y) > GOOD_SCORE
    pipeline = make_pipeline(KNNTransformer(5), KNeighborsClassifier(metric="precomputed"))
    assert pipeline.fit(X, y).score(X, y) > GOOD_SCORE


def test_evaluate_and_audit():
    assert evaluate(X, y, kind=["flat"]).to_dict()["results"]
    assert len(audit(Index.build(X, labels=y), X[:5], y[:5]).leaks) == 5


def test_sparse_rows_and_calibrated_weights():
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((ROWS, 2000))], "csr")
    classifier = KNNClassifier(weights="calibrated").fit(wide[::2], y[::2])
    assert classifier.score(wide, y) > GOOD_SCORE


def test_the_server_and_the_vector_store():
    store = AnnKnnVectorStore.from_texts(["a", "b"], DeterministicFakeEmbedding(size=4))
    assert store.similarity_search("b", 1)[0].page_content == "b"
    store.save("i.knn")
    line = [sys.executable, "-m", "ann_knn", "serve", "i.knn", "--port", "0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r"127.0.0.1:(\d+)", server.stderr.readline())[1])
            connection = http.client.HTTPConnection("127.0.0.1", port)
            body = json.dumps({"vectors": [store.embeddings.embed_query("b")], "k": 1})
            connection.request("POST", "/search", body, {"Content-Type": "application/json"})
            assert json.load(connection.getresponse())["metadata"][0][0]["text"] == "b"
            connection.request("GET", "/openapi.json")
            assert "/search" in json.load(connection.getresponse())["paths"]
            connection.close()
        finally:
            server.terminate()


def test_shards_on_a_cluster():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    np.save("rows.npy", X)
    with cluster, Client(cluster, set_as_default=False) as client:
        index = Index.build_sharded(X, "i.knn", 2, client, kind="flat")
        assert index.search(X, 1).ids.ravel().tolist() == list(range(ROWS))
        hits = run(f"search i.knn rows.npy -k 1 --scheduler {cluster.scheduler_address}")
        assert column(hits, "id") == [str(row) for row in range(ROWS)]
