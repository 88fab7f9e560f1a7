"""The terms that the vectors add to a calibrated vote."""

import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from ann_knn import Index, KNNClassifier, VoteOptions, kernel
from ann_knn.data.vectors import FullVectors
from ann_knn.voting import terms
from ann_knn.voting.class_means import SHRINKAGES, ClassMeans
from tests.reference import needs_kernel


def correlated(rows, classes=12, dimensions=40, seed=0):
    """Classes whose difference is hidden by noise that they share: X, y, Q, y of Q."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows + 1000) % classes
    noise = rng.normal(size=(len(y), 8)) @ rng.normal(size=(8, dimensions))
    X = 0.5 * rng.normal(size=(classes, dimensions))[y] + noise + rng.normal(size=noise.shape)
    return X[:rows].astype("f4"), y[:rows], X[rows:].astype("f4"), y[rows:]


@needs_kernel
@pytest.mark.parametrize("metric", terms.METRICS)
@pytest.mark.parametrize(("dtype", "k", "width"), [("u1", 50, 70), ("f4", 17, 3), ("f8", 100, 33)])
def test_the_kernel_solves_what_numpy_does(metric, dtype, k, width, monkeypatch):
    rng = np.random.default_rng(0)
    vectors = FullVectors.from_values(rng.uniform(0, 255, (200, width)).astype(dtype), metric)
    queries, rows = rng.uniform(0, 255, (9, width)), rng.integers(200, size=(9, k))
    starts = np.flatnonzero((rng.random(9 * k) < 0.2) | (np.arange(9 * k) % k == 0))
    arguments = vectors, queries, rows, np.ones(9), starts
    found = []
    for name in kernel.native.instruction_sets()[::-1]:
        kernel.native.use(name)
        found.append(terms.local_terms(*arguments))
    monkeypatch.setattr(kernel, "native", None)
    for each in found:
        np.testing.assert_allclose(each, terms.local_terms(*arguments), atol=2e-4)


def test_a_stored_row_is_scored_as_if_it_were_not_there():
    X, y, *_ = correlated(120, classes=6, dimensions=10)
    vectors = FullVectors.from_values(X, "euclidean")
    means = ClassMeans.of(vectors, np.ones(120, bool), y, 6, 120, [])
    found = means.terms(
        terms.Queries.stored(vectors, np.array([7])), np.zeros(6, int), np.arange(6)
    )

    others, labels = np.delete(X, 7, 0).astype(float), np.delete(y, 7)
    centres = np.array([others[labels == c].mean(axis=0) for c in range(6)])
    residuals, offsets = others - centres[labels], X[7] - centres
    whole = X - np.array([X[y == c].mean(axis=0) for c in range(6)])[y]
    usual = (whole**2).sum() / 114 / 10
    for place, shrinkage in enumerate(SHRINKAGES):
        covariance = (1 - shrinkage) * residuals.T @ residuals / 114 + shrinkage * usual * np.eye(
            10
        )
        squared = np.vecdot(offsets, np.linalg.solve(covariance, offsets.T).T)
        expected = -np.log1p(squared / (1 + 1 / np.bincount(labels)))
        np.testing.assert_allclose(found[:, 2 * place], expected, atol=1e-3)


@pytest.mark.parametrize("metric", terms.METRICS)
def test_it_is_as_accurate_as_a_linear_model_where_plain_neighbours_are_not(metric):
    X, y, Q, answers = correlated(600)
    linear = LogisticRegression(C=0.1, max_iter=1000).fit(X, y).score(Q, answers)
    assert KNNClassifier(15, metric).fit(X, y).score(Q, answers) < linear - 0.2
    model = KNNClassifier(metric=metric, weights="calibrated").fit(X, y)
    assert model.score(Q, answers) > linear - 0.03
    assert abs(model.predict_proba(Q).max(axis=1).mean() - model.score(Q, answers)) < 0.04
    assert abs(model.predict_set(Q, 0.9)[np.arange(len(Q)), answers].mean() - 0.9) < 0.04


def test_a_writer_and_its_readers_agree_after_changes(tmp_path):
    X, y, Q, _ = correlated(2600)
    index = Index.build(X[:2500], labels=y[:2500], vote=VoteOptions("calibrated"))
    before = index.predict(Q, probabilities=True).probabilities
    index.add(X[2500:], labels=y[2500:])
    index.remove(np.arange(20))
    index.relabel([30, 31], 5)
    own = index.predict(Q, probabilities=True).probabilities
    assert not np.allclose(own, before, atol=1e-3)
    index.save(tmp_path / "a.knn")
    for other in (Index.load(tmp_path / "a.knn"), pickle.loads(pickle.dumps(index))):
        np.testing.assert_allclose(
            other.predict(Q, probabilities=True).probabilities, own, atol=1e-4
        )


def test_rows_that_a_filter_hides_have_no_say_in_the_class_means():
    X, y, Q, _ = correlated(5000)
    tenants = np.arange(5000) // 2500
    index = Index.build(
        X, kind="flat", labels=y, metadata={"t": tenants}, vote=VoteOptions("calibrated")
    )
    before = index.predict(Q, {"t": 0}).confidence
    index.relabel(np.arange(2500, 2600), 3)
    np.testing.assert_allclose(index.predict(Q, {"t": 0}).confidence, before, atol=1e-6)


def test_memory_does_not_grow_with_classes_times_queries():
    X, y, *_ = correlated(6000, classes=2000, dimensions=16)
    index = Index.build(X, kind="flat", labels=y, vote=VoteOptions("calibrated"))
    Q = np.tile(X, (4, 1))
    tracemalloc.start()
    index.predict(Q)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(Q) * 2000 / 2
