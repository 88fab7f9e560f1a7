"""What the estimators share, and what only the regressor and the transformer do."""

import numpy as np
import pytest
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_wine
from sklearn.ensemble import BaggingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

from ann_knn import AnnKnnError, KNNClassifier, KNNRegressor, KNNTransformer, NearestNeighbors
from tests.reference import APPROXIMATE, AVAILABLE, clustered

X, y, Q, _ = clustered(1200, 12)
X, Q = X.astype(float), Q.astype(float)
REPEATED = "a repeated row takes several of the k places, where a weighted one takes one"
CANNOT_HOLD = {
    "check_sample_weight_equivalence_on_dense_data": REPEATED,
    "check_sample_weight_equivalence_on_sparse_data": REPEATED,
}


@parametrize_with_checks(
    [
        KNNClassifier(),
        KNNClassifier(9, "cosine", "distance", AVAILABLE[-1]),
        KNNRegressor(),
        KNNTransformer(),
        NearestNeighbors(),
    ],
    expected_failed_checks=lambda _: CANNOT_HOLD,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("targets", [X[:, 0] ** 2, X[:, :1], X[:, :3]], ids=np.shape)
def test_the_regressor_equals_scikit_learns(weights, targets):
    expected = neighbors.KNeighborsRegressor(weights=weights).fit(X, targets).predict(Q)
    model = KNNRegressor(weights=weights).fit(X[:1150], targets[:1150])
    np.testing.assert_allclose(model.partial_fit(X[1150:], targets[1150:]).predict(Q), expected)


@pytest.mark.parametrize("targets", [X[:, 0], X[:, :2]])
def test_a_row_with_no_target_is_refused(targets):
    model = KNNRegressor().fit(X, targets)
    expected = model.predict(Q)
    with pytest.raises(AnnKnnError, match="Give each row a number"):
        model.index_.add(Q[:1], ids=[5000])
    np.testing.assert_array_equal(model.predict(Q), expected)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graph_equals_scikit_learns(mode):
    ours, theirs = KNNTransformer(mode=mode), neighbors.KNeighborsTransformer(mode=mode)
    for a, b in [
        (ours.fit_transform(X), theirs.fit_transform(X)),
        (ours.transform(Q), theirs.transform(Q)),
    ]:
        assert a.indices.tolist() == b.indices.tolist()  # a distance of zero is stored too
        np.testing.assert_allclose(a.data, b.data, atol=1e-7)


def test_the_graph_feeds_estimators_that_take_precomputed_distances():
    voting = make_pipeline(KNNTransformer(), neighbors.KNeighborsClassifier(metric="precomputed"))
    expected = neighbors.KNeighborsClassifier().fit(X, y).predict(Q)
    assert (voting.fit(X, y).predict(Q) == expected).all()
    clustering = make_pipeline(KNNTransformer(100), DBSCAN(5, metric="precomputed"))
    assert (clustering.fit_predict(X) == DBSCAN(5).fit_predict(X)).all()


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 4: 0.5}])
def test_weights_multiply_the_votes(class_weight, tmp_path):
    own = np.random.default_rng(0).random(len(X))
    rows = neighbors.NearestNeighbors().fit(X).kneighbors(Q)[1]
    weights = own * compute_sample_weight(class_weight, y)
    votes = np.array([np.bincount(y[line], weights[line], 6) for line in rows])
    KNNClassifier(class_weight=class_weight).fit(X, y, own).save(tmp_path / "i")
    loaded = KNNClassifier.load(tmp_path / "i")
    assert loaded.class_weight == class_weight
    np.testing.assert_allclose(loaded.predict_proba(Q), votes / votes.sum(axis=1, keepdims=True))
    means = KNNRegressor().fit(X, X[:, 0], own).predict(Q)
    np.testing.assert_allclose(means, np.average(X[rows, 0], 1, own[rows]))


def test_partial_fit_equals_one_fit_and_takes_new_classes():
    order = np.argsort(y, kind="stable")
    model = KNNClassifier().partial_fit(X[order[:100]], y[order[:100]], classes=[0, 1, 2])
    assert model.predict_proba(Q).mean(axis=0).tolist() == [1, 0, 0]
    for part in np.array_split(order[100:], 30):
        model.partial_fit(X[part], y[part])
    expected = neighbors.KNeighborsClassifier().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(Q), expected.predict_proba(Q))


def test_a_classifier_follows_changes_to_its_index():
    model, kept = KNNClassifier().fit(X, y), np.flatnonzero(y != 5)[20:]
    model.index_.remove(np.flatnonzero(y == 5))
    model.index_.remove(np.flatnonzero(y != 5)[:20])
    expected = neighbors.KNeighborsClassifier().fit(X[kept], y[kept])
    assert model.classes_.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(model.predict_proba(Q), expected.predict_proba(Q))
    assert (model.kneighbors(Q)[1] == expected.kneighbors(Q)[1]).all()
    assert (model.kneighbors()[1] == expected.kneighbors()[1]).all()


@pytest.mark.parametrize("kind", ["flat", APPROXIMATE[-1]])
def test_an_explanation_is_the_vote_that_was_taken(kind):
    model = KNNClassifier(kind=kind, agreement=0.9).fit(X, y)
    why = model.explain(Q)
    assert (why.predictions == model.predict(Q)).all()
    assert (why.labels == y[why.ids]).all()
    np.testing.assert_allclose(why.distances, np.linalg.norm(X[why.ids] - Q[:, None], axis=2))
    np.testing.assert_allclose(why.votes, (why.labels[:, :, None] == why.classes).mean(axis=1))


def test_novelty_turns_away_the_share_that_was_asked_for():
    rows, labels, ordinary, _ = clustered(4000, 12, queries=4000)
    model = KNNClassifier().fit(rows, labels)
    distances = neighbors.NearestNeighbors(n_neighbors=2).fit(rows).kneighbors(ordinary)[0]
    np.testing.assert_allclose(model.novelty(ordinary), distances.mean(axis=1), rtol=1e-5)
    for rate in (0.02, 0.2):
        turned_away = model.novelty(ordinary) > model.novelty_threshold(rate)
        assert turned_away.mean() == pytest.approx(rate, abs=0.015)
    with pytest.raises(AnnKnnError, match="rate"):
        model.novelty_threshold(5)


@pytest.mark.parametrize("share", [0.02, 0.5])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_rows_of_weight_zero_are_left_out(share, weights):
    kept = np.random.default_rng(0).random(len(X)) > share
    ours = KNNClassifier(weights=weights).fit(X[:900], y[:900], kept[:900])
    ours.partial_fit(X[900:], y[900:], sample_weight=kept[900:])
    theirs = neighbors.KNeighborsClassifier(weights=weights).fit(X[kept], y[kept])
    np.testing.assert_allclose(ours.predict_proba(X + 0.01), theirs.predict_proba(X + 0.01))
    assert (ours.kneighbors(Q)[1] == np.flatnonzero(kept)[theirs.kneighbors(Q)[1]]).all()
    assert (ours.kneighbors()[1][kept] == np.flatnonzero(kept)[theirs.kneighbors()[1]]).all()
    ours = KNNRegressor(weights=weights).fit(X, X[:, 0], kept)
    theirs = neighbors.KNeighborsRegressor(weights=weights).fit(X[kept], X[kept, 0])
    np.testing.assert_allclose(ours.predict(X + 0.01), theirs.predict(X + 0.01))


@pytest.mark.parametrize(
    "options",
    [
        {"n_neighbors": "sqrt"},
        {"n_neighbors": "auto"},
        {"standardize": True},
        {"class_weight": "balanced"},
        {"kind": "ivf", "agreement": 0.9},
    ],
    ids=str,
)
def test_rows_of_weight_zero_have_no_say_in_any_setting(options):
    kept = (X[:, 0] > 0) | (y > 2)
    weighted = KNNClassifier(**options).fit(X, y, kept)
    without = KNNClassifier(**options | {"kind": "flat"}).fit(X[kept], y[kept])
    np.testing.assert_allclose(weighted.predict_proba(Q), without.predict_proba(Q))


def test_a_class_of_weight_zero_takes_no_places():
    model = KNNClassifier(class_weight={0: 0}).fit(X, y)
    expected = neighbors.KNeighborsClassifier().fit(X[y > 0], y[y > 0]).predict_proba(Q)
    np.testing.assert_allclose(model.predict_proba(Q)[:, 1:], expected)


def test_bagging_scores_rows_that_were_out_of_the_bag():
    def score(model):
        bag = BaggingClassifier(model, n_estimators=30, oob_score=True, random_state=0)
        return bag.fit(*load_wine(return_X_y=True)).oob_score_

    expected = score(neighbors.KNeighborsClassifier(1))
    assert score(KNNClassifier(1)) == pytest.approx(expected, abs=0.03)


def test_sqrt_follows_the_rows_through_partial_fit():
    model = KNNClassifier("sqrt").partial_fit(X[:4], y[:4]).partial_fit(X[4:400], y[4:400])
    assert model.n_neighbors_ == 20


def test_a_failed_fit_leaves_an_unfitted_estimator():
    model = KNNClassifier().fit(X, y).set_params(metric="nope")
    with pytest.raises(AnnKnnError, match="Unknown metric"):
        model.fit(X[:, :3], y)
    with pytest.raises(AnnKnnError, match="not fitted"):
        model.predict(X)
