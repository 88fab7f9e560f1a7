"""Published figures, on data that is not part of the project."""

import json

import numpy as np
import pytest
from sklearn.metrics import f1_score

from ann_knn import Index, KNNClassifier, readers
from benchmarks.datasets import images, tutorial_split


@pytest.fixture(scope="module")
def tutorial(public_data):
    if not (public_data / "mnist").is_dir():
        pytest.skip("the public data has no mnist folder")
    return tutorial_split(*images(public_data / "mnist", "mnist_784"))


def test_the_mnist_tutorial(tutorial):
    X, y, X_test, y_test = tutorial
    flat = KNNClassifier("sqrt", "cosine", kind="flat").fit(X, y)
    exact = flat.predict(X_test)
    assert f1_score(y_test, exact, average="macro") == pytest.approx(0.934506, abs=1e-4)
    distances, rows = flat.kneighbors(X_test[:1], 5)
    assert rows.tolist() == [[44635, 33883, 44541, 27018, 49471]]
    assert 1 - distances[0, 0] == pytest.approx(0.782973, abs=1e-6)
    votes = np.round(237 * flat.predict_proba(X_test[:1]))
    assert votes.tolist() == [[0, 0, 4, 161, 0, 31, 0, 0, 36, 5]]

    fast = KNNClassifier("sqrt", "cosine", agreement=0.999).fit(X, y)
    assert (fast.predict(X_test) == exact).mean() >= 0.999


@pytest.mark.parametrize("k", [5, "sqrt"])
def test_mnist_takes_cosine(tutorial, k):
    X, y, *_ = tutorial
    assert Index.build(X, "auto", "flat", labels=y, k=k).metric == "cosine"


def test_iris_over_twenty_splits(public_data, cli):
    options = "--metric euclidean --test-size 0.5 --repeats 20 --kind flat --json"
    flat = json.loads(cli(f"evaluate {public_data}/tables/iris.data {options}").stdout)["results"][
        0
    ]
    assert flat["accuracy"] >= 0.944
    assert 0 < flat["accuracy_variance"] < 0.002


@pytest.mark.parametrize(
    ("name", "shape", "classes"),
    [
        ("tables/iris.data", (150, 4), 3),
        ("tables/kaggle_Iris.csv", (150, 4), 3),
        ("tables/pandas_index_iris_df.csv", (150, 4), 3),
        ("tables/winequality-red.csv", (1599, 11), 6),
        ("tables/wine.data", (178, 13), 3),
        ("tables/vehicle_xaa.dat", (94, 18), 4),
        ("tables/magic04.data", (19020, 10), 2),
        ("tables/Skin_NonSkin.txt.gz", (245057, 3), 2),
        ("tables/breast-cancer-wisconsin.data", (683, 9), 2),
        ("tables/heart_scale", (270, 13), 2),
        ("tables/siftsmall_query.fvecs", (100, 128), 0),
        ("tables/venomx_embeddings.parquet", (100, 50), 0),
        ("mnist/t10k-images-idx3-ubyte.gz", (10000, 784), 10),
    ],
)
def test_files_as_published(public_data, name, shape, classes):
    table = readers.read(
        str(public_data / name), readers.ReadOptions(drop_incomplete="breast" in name)
    )
    assert (table.X.shape, len(set(() if table.labels is None else table.labels))) == (
        shape,
        classes,
    )


def test_auto_k_on_the_tutorial_split(tutorial):
    X, y, X_test, y_test = tutorial
    predicted = KNNClassifier("auto", "cosine").fit(X, y).predict(X_test)
    assert f1_score(y_test, predicted, average="macro") >= 0.975
