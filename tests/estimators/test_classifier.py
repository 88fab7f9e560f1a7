import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ann_knn import AnnKnnError, Index, KNNClassifier
from ann_knn.kinds.registry import KINDS
from ann_knn.search.searcher import Searcher
from tests.reference import APPROXIMATE, APPROXIMATE_CASES, PAIRS, clustered

X, y, Q, _ = clustered(1200, 12)


def inverse_square(distances):
    return 1 / (1 + distances**2)


@pytest.mark.parametrize(
    ("kind", "metric"), [(k, m) for k, m in PAIRS if not KINDS[k].approximates and m != "dot"]
)
@pytest.mark.parametrize("weights", ["uniform", "distance", "softmax", inverse_square])
def test_exact_kinds_match_scikit_learn(kind, metric, weights):
    theirs = (lambda d: np.exp(-d / 0.5)) if weights == "softmax" else weights
    expected = KNeighborsClassifier(6, metric=metric, weights=theirs).fit(X.astype(float), y)
    ours = KNNClassifier(6, metric, weights, kind, temperature=0.5).fit(X, y)
    np.testing.assert_allclose(
        ours.predict_proba(Q), expected.predict_proba(Q.astype(float)), atol=1e-9
    )
    np.testing.assert_array_equal(ours.predict(Q), expected.predict(Q.astype(float)))
    for queries in (Q.astype(float), None):
        (distances, rows), (true, true_rows) = (
            ours.kneighbors(queries),
            expected.kneighbors(queries),
        )
        np.testing.assert_array_equal(rows, true_rows)
        np.testing.assert_allclose(distances, true, atol=1e-9)


def test_neighbours_at_distance_zero_take_the_whole_vote():
    classifier = KNNClassifier(4, weights="distance").fit([[0], [0], [0.1], [0.2]], list("abcc"))
    assert classifier.predict_proba([[0]]).tolist() == [[0.5, 0.5, 0]]
    assert classifier.predict([[0]]).tolist() == ["a"]


def test_softmax_survives_huge_distances():
    classifier = KNNClassifier(2, weights="softmax").fit([[1e6], [2e6]], [1, 0])
    assert classifier.predict_proba([[0]]).tolist() == [[0, 1]]


def test_among_duplicates_a_row_is_left_out_by_id():
    rows = KNNClassifier(2).fit(np.zeros((5, 2)), np.zeros(5)).kneighbors(return_distance=False)
    assert rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


@pytest.mark.parametrize(
    "labels", [[-7, 100, 100], ["b", "a", "a"], [True, False, False], [4.0, 4.0, 4.0]]
)
def test_labels_keep_their_type(labels, tmp_path):
    KNNClassifier(1).fit(np.eye(3), labels).save(tmp_path / "c.knn")
    assert repr(KNNClassifier.load(tmp_path / "c.knn").predict(np.eye(3)).tolist()) == repr(labels)


def test_sqrt_rounds_up():
    assert KNNClassifier("sqrt").fit(X, y).n_neighbors_ == 35


def test_grid_search_over_a_pipeline_matches_scikit_learn():
    def scores(classifier):
        pipeline = make_pipeline(StandardScaler(), classifier)
        grid = {f"{pipeline.steps[1][0]}__n_neighbors": [1, 4, 15]}
        return (
            GridSearchCV(pipeline, grid)
            .fit(*load_wine(return_X_y=True))
            .cv_results_["mean_test_score"]
        )

    np.testing.assert_allclose(scores(KNNClassifier()), scores(KNeighborsClassifier()))


def test_saving_and_pickling_keep_answers_settings_and_feature_names(tmp_path):
    frame, queries = (pd.DataFrame(rows).add_prefix("f") for rows in (X, Q))
    labels = pd.Series(y).map("class {}".format)
    fitted = KNNClassifier(7, "cosine", "softmax", "ivf", 0.9, standardize=True).fit(frame, labels)
    fitted.save(tmp_path / "c.knn")
    for again in (KNNClassifier.load(tmp_path / "c.knn"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(again.predict_proba(queries), fitted.predict_proba(queries))
        assert clone(again).get_params() == fitted.get_params()
        with pytest.raises(AnnKnnError, match="feature names"):
            again.predict(queries.iloc[:, ::-1])


def test_any_index_with_labels_loads_as_a_classifier(tmp_path):
    Index.build(X, "euclidean", labels=y, k=3).save(tmp_path / "i.knn")
    expected = KNeighborsClassifier(3).fit(X, y).predict(Q)
    np.testing.assert_array_equal(KNNClassifier.load(tmp_path / "i.knn").predict(Q), expected)


def test_the_vote_may_change_after_fit():
    changed = KNNClassifier(1).fit(X, y).set_params(n_neighbors=9, weights="distance")
    expected = KNeighborsClassifier(9, weights="distance").fit(X, y)
    np.testing.assert_array_equal(changed.predict(Q), expected.predict(Q))


def test_refusals(tmp_path):
    for attempt, message in [
        (lambda: KNNClassifier().predict(Q), "not fitted"),
        (lambda: KNNClassifier().fit(X, y[1:]), "inconsistent numbers"),
        (lambda: KNNClassifier(0).fit(X, y), "at least 1"),
        (lambda: KNNClassifier(5).fit(X[:3], y[:3]).predict(Q), "only 3 rows"),
        (lambda: KNNClassifier(5, "dot", "distance").fit(X, y), "Use softmax"),
        (lambda: KNNClassifier(weights=np.negative).fit(X, y).predict(Q), "not negative"),
        (lambda: KNNClassifier(weights=np.exp).fit(X, y).save(tmp_path / "c"), "cannot be saved"),
    ]:
        with pytest.raises(AnnKnnError, match=message):
            attempt()


def test_memory_does_not_grow_with_queries_times_classes():
    rows, _, queries, _ = clustered(4000, 8, queries=20_000)
    classifier = KNNClassifier(20).fit(rows, np.arange(4000) // 2)
    tracemalloc.start()
    classifier.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 2000 * 8 / 3


@pytest.mark.parametrize(
    ("kind", "weights"),
    [
        *(pytest.param(*case.values, "uniform", marks=case.marks) for case in APPROXIMATE_CASES),
        (APPROXIMATE[-1], "distance"),
    ],
)
def test_early_votes_keep_the_agreement(kind, weights):
    rows, labels, queries, _ = clustered(8000, 48, queries=3000)
    exact = KNeighborsClassifier(25, weights=weights).fit(rows.astype(float), labels)
    ours = KNNClassifier(25, weights=weights, kind=kind, agreement=0.99).fit(rows, labels)
    predicted, shares = ours.predict(queries), ours.predict_proba(queries)
    assert (predicted == exact.predict(queries)).mean() >= 0.988
    np.testing.assert_array_equal(predicted, shares.argmax(axis=1))
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    alone = np.vstack([ours.predict_proba(query[None]) for query in queries[:100]])
    assert np.isclose(alone, shares[:100]).all(axis=1).mean() >= 0.99
    distances, true = ours.kneighbors(queries)[0], exact.kneighbors(queries)[0]
    assert (distances <= true[:, -1:] + 1e-9).mean() >= 0.988
    assert (distances >= true - 1e-9).all()


def test_only_close_votes_are_searched_twice(monkeypatch):
    rows, labels, queries, _ = clustered(8000, 48, queries=1000)
    classifier = KNNClassifier(25, kind="int8", agreement=0.99).fit(rows, labels)
    search, passes = Searcher.search, []

    def spy(searcher, request):
        passes.append((len(request.queries), searcher.segments.cost(request.params)))
        return search(searcher, request)

    monkeypatch.setattr(Searcher, "search", spy)
    classifier.predict(queries)
    (everyone, cheap), *_, (close, thorough) = passes
    assert everyone == 1000
    assert 0 < close < 400
    assert thorough > 1.5 * cheap


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_votes_among_many_classes_match_scikit_learn(weights):
    labels = np.argsort(np.argsort(X[:, 0])) // 12
    ours = KNNClassifier(7, weights=weights).fit(X, labels)
    theirs = KNeighborsClassifier(7, weights=weights).fit(X.astype(float), labels)
    np.testing.assert_allclose(ours.predict_proba(Q), theirs.predict_proba(Q), atol=1e-6)
    np.testing.assert_array_equal(ours.predict(Q), theirs.predict(Q))
