"""The promise on queries that the index was never shown, against a float64 brute force."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import Index, KNNClassifier
from ann_knn.calibration.ground_truth import GroundTruth
from tests.reference import APPROXIMATE

DIMENSIONS = 32


def recall(index, X, Q, k=10):
    assert index.info()["evidence"]["effort"] is not None  # or it would be that of exact search
    kth = np.partition(cdist(Q, X), k - 1, axis=1)[:, k - 1 : k]
    return (index.search(Q, k).distances <= kth * (1 + 1e-6)).mean()


def near(centres, count, spread, rng):
    chosen = centres[rng.integers(len(centres), size=count)]
    return (chosen + rng.normal(0, spread, chosen.shape)).astype("f4")


@pytest.fixture(scope="module")
def grouped():
    """Groups of 30 near copies, and queries from groups that are not indexed."""
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(20, DIMENSIONS))
    originals = near(topics, 300, 1, rng)
    X = np.repeat(originals, 30, axis=0) + rng.normal(0, 0.1, (9000, DIMENSIONS))
    return X.astype("f4"), np.repeat(rng.integers(5, size=300), 30), near(topics, 1000, 1, rng)


@pytest.fixture(scope="module")
def foreign():
    """Tight clusters, and queries that lie in none of them."""
    rng = np.random.default_rng(0)
    X = near(rng.normal(size=(200, DIMENSIONS)), 10_000, 0.4, rng)
    return X, rng.normal(size=(500, DIMENSIONS)).astype("f4")


@pytest.mark.parametrize("kind", APPROXIMATE)
def test_queries_from_new_groups_keep_their_recall(grouped, kind):
    X, _, Q = grouped
    assert recall(Index.build(X, "euclidean", kind), X, Q) >= 0.98


def test_groups_that_fill_whole_lists_keep_their_recall():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(150, 128)), 100, axis=0) + rng.normal(0, 0.2, (15_000, 128))
    X, Q = X.astype("f4"), rng.normal(size=(500, 128)).astype("f4")
    assert recall(Index.build(X, "euclidean", "ivf"), X, Q) >= 0.98


@pytest.mark.parametrize("kind", APPROXIMATE)
def test_foreign_queries_keep_their_recall(foreign, kind):
    X, Q = foreign
    assert recall(Index.build(X, "euclidean", kind), X, Q) >= 0.98


def test_queries_from_new_groups_keep_their_agreement(grouped):
    X, y, Q = grouped
    predicted = KNNClassifier(metric="euclidean", kind="int8").fit(X, y).predict(Q)
    assert (predicted == KNeighborsClassifier().fit(X, y).predict(Q)).mean() >= 0.99


def test_a_rare_class_keeps_its_agreement():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(10, DIMENSIONS))
    rare_centre = centres[:1] + rng.normal(0, 0.7, (1, DIMENSIONS))
    X = np.vstack([near(centres, 20_000, 1, rng), near(rare_centre, 200, 1, rng)])
    y = np.arange(len(X)) >= 20_000
    Q = near(rare_centre, 1000, 1, rng)
    exact = KNeighborsClassifier().fit(X, y).predict(Q)
    assert 0.1 < exact.mean() < 0.9  # so the votes are close
    predicted = KNNClassifier(metric="euclidean", kind="int8").fit(X, y).predict(Q)
    assert (predicted == exact).mean() >= 0.985


@pytest.mark.parametrize("kind", ["int8", "ivf"])
def test_any_k_is_answered_well_and_without_calibrating(foreign, kind, monkeypatch):
    X, Q = foreign
    index = Index.build(X[100:], "euclidean", kind)
    assert index.info()["evidence"]["effort"] is not None
    monkeypatch.delattr(GroundTruth, "ordinary")
    for k in (1, 50, 500, 2000):
        assert recall(index, X[100:], np.vstack([Q[:100], X[:100]]), k) >= 0.98


@pytest.mark.parametrize("kind", ["int8", "ivf"])
def test_a_hard_query_gets_the_same_answer_alone_as_in_a_batch(foreign, kind):
    X, Q = foreign
    index = Index.build(X, "euclidean", kind, recall=0.8)
    alone = np.vstack([index.search(query[None]).ids for query in Q[:100]])
    np.testing.assert_array_equal(alone, index.search(Q).ids[:100])
