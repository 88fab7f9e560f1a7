"""Programs for scikit-learn's neighbours, with only the import changed."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.cluster import DBSCAN

from ann_knn import AnnKnnError, KNNClassifier, KNNRegressor, KNNTransformer, NearestNeighbors
from ann_knn.support import threads
from tests.reference import APPROXIMATE, clustered

X, y, Q, _ = clustered(600, 6, queries=50)
X, Q = X.astype(float), Q.astype(float)
NAMES = sorted({*np.concatenate([*neighbors.VALID_METRICS.values()])} - {"precomputed", "pyfunc"})
ON_BITS = {"dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "yule"}
PARAMS = {"seuclidean": {"V": X.var(axis=0)}, "mahalanobis": {"VI": np.linalg.inv(np.cov(X.T))}}


def suited(rows, metric):
    if metric == "haversine":
        return rows[:, :2] / 10
    if metric == "nan_euclidean":
        return np.where(np.arange(rows.size).reshape(rows.shape) % 7 == 0, np.nan, rows)
    return rows > -1 if metric in ON_BITS or metric.startswith("sokal") else rows


@pytest.mark.parametrize(
    "options",
    [{"metric": str(name), "metric_params": PARAMS.get(name)} for name in NAMES]
    + [{"p": p} for p in (1, 3, np.inf)]
    + [{"p": 3, "metric_params": {"w": np.arange(6.0)}}, {"metric": "euclidean", "p": 1}],
    ids=lambda options: f"{options.get('metric')}-{options.get('p')}",
)
def test_every_metric_gives_scikit_learns_distances_through_a_file(options, tmp_path):
    rows, queries = (suited(each, options.get("metric", "")) for each in (X, Q))
    expected = neighbors.NearestNeighbors(**options).fit(rows).kneighbors(queries)[0]
    model = KNNClassifier(**options).fit(rows[:590], y[:590]).partial_fit(rows[590:], y[590:])
    np.testing.assert_allclose(model.kneighbors(queries)[0], expected, atol=1e-7)
    model.save(tmp_path / "i")
    loaded = KNNClassifier.load(tmp_path / "i")
    np.testing.assert_allclose(loaded.kneighbors(queries)[0], expected, atol=1e-7)
    refitted = loaded.fit(rows, y)
    np.testing.assert_allclose(refitted.kneighbors(queries)[0], expected, atol=1e-7)


def test_hamming_takes_values_that_are_not_bits():
    for rows in (X > 0, X.round()):
        ours, theirs = (
            each(metric="hamming") for each in (NearestNeighbors, neighbors.NearestNeighbors)
        )
        expected = theirs.fit(rows.astype(float)).kneighbors(Q.round())[0]
        np.testing.assert_allclose(ours.fit(rows).kneighbors(Q.round())[0], expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "precomputed"}, "use scikit-learn's"),
        ({"metric": max}, "use scikit-learn's"),
        ({"metric": "haversine"}, "latitude and longitude"),
        ({"metric": "seuclidean"}, "cannot use the metric"),
        ({"metric": "chebyshev", "kind": "ivf"}, "does not support"),
        ({"algorithm": "brute", "kind": "ivf"}, "both choose"),
        ({"algorithm": "octree"}, "Unknown algorithm"),
        ({"p": -1}, "p is -1"),
        ({"n_jobs": 0}, "n_jobs is 0"),
    ],
)
def test_what_cannot_work_is_refused_by_fit(options, cause):
    with pytest.raises(AnnKnnError, match=cause):
        NearestNeighbors(**options).fit(X)


def test_an_algorithm_is_exact_and_n_jobs_limits_the_threads():
    seen = []

    def weights(distances):
        seen.append(threads.count())
        return np.ones_like(distances)

    model = KNNClassifier(weights=weights, algorithm="kd_tree", leaf_size=5, n_jobs=1).fit(X, y)
    before = threads.count()
    model.predict(Q)
    assert (seen, threads.count(), model.index_.config.kind) == ([1], before, "exact")


@pytest.mark.parametrize("queries", [Q, None], ids=["queries", "own rows"])
def test_radius_neighbours_and_their_graph_equal_scikit_learns(queries):
    ours, theirs = NearestNeighbors(radius=4).fit(X), neighbors.NearestNeighbors(radius=4).fit(X)
    found, expected = (each.radius_neighbors(queries, sort_results=True) for each in (ours, theirs))
    assert [each.tolist() for each in found[1]] == [each.tolist() for each in expected[1]]
    np.testing.assert_allclose(np.concatenate(found[0]), np.concatenate(expected[0]))
    for mode in ("connectivity", "distance"):
        graphs = [
            each.radius_neighbors_graph(queries, 5, mode).toarray() for each in (ours, theirs)
        ]
        np.testing.assert_allclose(*graphs)


@pytest.mark.parametrize("radius", [np.inf, np.linspace(0, 6, len(Q))], ids=["infinite", "each"])
def test_unsorted_rows_come_in_their_own_order(radius):
    found = NearestNeighbors().fit(X).radius_neighbors(Q, radius, return_distance=False)
    expected = neighbors.KDTree(X).query_radius(Q, radius)
    assert [each.tolist() for each in found] == [sorted(each) for each in expected]


def test_the_radius_graph_feeds_dbscan():
    graph = NearestNeighbors(radius=3).fit(X).radius_neighbors_graph(X, mode="distance")
    assert (DBSCAN(3, metric="precomputed").fit_predict(graph) == DBSCAN(3).fit_predict(X)).all()


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_none_leaves_each_row_out(weights):
    ours, theirs = KNNClassifier(weights=weights), neighbors.KNeighborsClassifier(weights=weights)
    np.testing.assert_allclose(
        ours.fit(X, y).predict_proba(None), theirs.fit(X, y).predict_proba(None)
    )
    assert ours.score(None, y) == theirs.score(None, y)
    ours, theirs = KNNRegressor(weights=weights), neighbors.KNeighborsRegressor(weights=weights)
    np.testing.assert_allclose(ours.fit(X, y).predict(None), theirs.fit(X, y).predict(None))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    "Y",
    [(X[:, :4] > 0).astype(int), np.column_stack([y, X[:, 0] > 0]).astype(str).astype(object)],
    ids=["multi-label", "multi-output"],
)
def test_several_outputs_equal_scikit_learns(Y, weights, tmp_path):
    theirs = neighbors.KNeighborsClassifier(weights=weights).fit(X, Y)
    grown = KNNClassifier(weights=weights).fit(X[:10], Y[:10]).partial_fit(X[10:], Y[10:])
    grown.save(tmp_path / "i")
    for ours in (grown, KNNClassifier.load(tmp_path / "i")):
        assert ours.predict(Q).tolist() == theirs.predict(Q).tolist()
        assert list(map(list, ours.classes_)) == list(map(list, theirs.classes_))
        for shares, expected in zip(ours.predict_proba(Q), theirs.predict_proba(Q), strict=True):
            np.testing.assert_allclose(shares, expected)


def test_agreement_is_of_the_whole_row_of_outputs():
    X, _, Q, _ = clustered(4000, 24, queries=1500)
    Y = sparse.csr_array(X[:, :8] > 0)
    ours = KNNClassifier(kind=APPROXIMATE[-1], agreement=0.95).fit(X, Y)
    expected = neighbors.KNeighborsClassifier().fit(X, Y.toarray()).predict(Q)
    agreement = (ours.predict(Q) == expected).all(axis=1).mean()
    assert 0.95 <= agreement < 1
    assert agreement == pytest.approx(ours.index_.info()["vote"]["plan"]["measured"], abs=0.02)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (KNNRegressor("sqrt", "cosine", "softmax", temperature=0.2, n_jobs=1), "predict"),
        (KNNTransformer(3, "manhattan", "connectivity", standardize=True), "transform"),
        (KNNTransformer(3, "euclidean", algorithm="brute"), "transform"),
        (NearestNeighbors(2, radius=4, metric="chebyshev"), "radius_neighbors_graph"),
    ],
)
def test_every_estimator_is_saved_with_its_parameters_and_ids(model, method, tmp_path):
    ids = [f"row-{row}" for row in range(len(X))]
    model.fit(X, X[:, :2], ids=ids).save(tmp_path / "i")
    for other in (type(model).load(tmp_path / "i"), pickle.loads(pickle.dumps(model))):
        assert other.get_params() | {"kind": "auto"} == model.get_params()
        assert other.index_.ids().tolist() == ids
        assert abs(getattr(other, method)(Q) - getattr(model, method)(Q)).max() == 0


def test_ids_name_the_rows_that_voted_and_declared_classes_are_saved(tmp_path):
    model = KNNClassifier(1).partial_fit(X[:2], [0, 1], classes=[0, 1, 7], ids=["a", "b"])
    model.partial_fit(X[2:3], [1], ids=["c"]).save(tmp_path / "i")
    loaded = KNNClassifier.load(tmp_path / "i")
    assert loaded.explain(X[:3]).ids.tolist() == [["a"], ["b"], ["c"]]
    assert loaded.classes_.tolist() == [0, 1, 7]


def test_a_small_job_is_not_calibrated():
    X, y, _, _ = clustered(5000, 300)
    assert KNNClassifier().fit(X, y).index_.kind == "flat"


@pytest.mark.parametrize("targets", [X[:, 0], X[:, :2]])
def test_a_regressor_takes_no_other_metadata_for_a_target(targets):
    model = KNNRegressor(n_jobs=np.int64(1)).fit(X[:500], targets[:500])
    model.index_.update(np.arange(500), metadata={"year": 2020, "tag": "a"})
    model.partial_fit(X[500:], targets[500:])
    expected = neighbors.KNeighborsRegressor().fit(X, targets).predict(Q)
    np.testing.assert_allclose(model.predict(Q), expected)


@pytest.mark.parametrize(
    ("labels", "classes"), [(y, ["a"]), (y, []), (np.c_[y, y, y], [0, 1]), (np.c_[y, y], [0, 1])]
)
def test_refused_classes_add_no_rows(labels, classes):
    model = KNNClassifier().fit(X, labels)
    with pytest.raises(AnnKnnError, match="classes"):
        model.partial_fit(X[:5], labels[:5], classes=classes)
    assert model.n_samples_fit_ == len(X)


def test_our_class_can_take_the_name_of_scikit_learns(monkeypatch):
    expected = neighbors.NearestNeighbors(metric="chebyshev").fit(X).kneighbors(Q)[0]
    monkeypatch.setattr(neighbors, "NearestNeighbors", NearestNeighbors)
    found = NearestNeighbors(metric="chebyshev").fit(X).kneighbors(Q)[0]
    np.testing.assert_allclose(found, expected)
