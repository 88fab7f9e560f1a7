"""Calibrated votes, on data whose true probabilities are known."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from ann_knn import AnnKnnError, Index, KNNClassifier, VoteOptions
from tests.reference import APPROXIMATE, clustered


def blobs(rows, classes=5, dimensions=6, spread=1.0):
    """Rows and labels to train and to test on, and the true probabilities of the test rows."""
    rng = np.random.default_rng(0)
    centres = spread * rng.normal(size=(classes, dimensions))
    y = rng.integers(0, classes, rows + 4000)
    X = centres[y] + rng.normal(size=(len(y), dimensions))
    truth = softmax(X[rows:] @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)
    return X[:rows], y[:rows], X[rows:], y[rows:], truth


X, y, Q, y_of_Q, TRUTH = blobs(3000)


def check_trustworthy(model, Q=Q, answers=y_of_Q, slack=0.02):
    probabilities = model.predict_proba(Q)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert abs(probabilities.max(axis=1).mean() - model.score(Q, answers)) < slack
    for coverage in (0.8, 0.95):
        covered = model.predict_set(Q, coverage)[np.arange(len(Q)), answers].mean()
        assert covered == pytest.approx(coverage, abs=slack)
    return log_loss(answers, probabilities, labels=model.classes_)


def test_the_log_loss_is_near_that_of_the_true_probabilities():
    model = KNNClassifier(weights="calibrated").fit(X, y)
    assert check_trustworthy(model) < log_loss(y_of_Q, TRUTH) + 0.05
    assert model.kneighbors(Q)[1].shape == (len(Q), 5)


@pytest.mark.parametrize(
    ("rows", "copies", "jitter"), [(2500, 3, 0), (2500, 3, 1e-4), (400, 60, 0)]
)
def test_repeated_rows_do_not_make_it_sure_of_new_ones(rows, copies, jitter):
    repeated = np.tile(X[:rows], (copies, 1))
    repeated += jitter * np.random.default_rng(1).normal(size=repeated.shape)
    model = KNNClassifier(weights="calibrated").fit(repeated, np.tile(y[:rows], copies))
    check_trustworthy(model, slack=1.3 / rows**0.5)
    assert model.score(X[:rows], y[:rows]) > 0.99


def test_where_all_queries_repeat_rows_it_gives_their_shares():
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 2, (6000, 3))
    chance = 0.2 + 0.2 * cells.sum(axis=1)
    model = KNNClassifier(weights="calibrated").fit(cells, rng.random(len(cells)) < chance)
    assert np.abs(model.predict_proba(cells)[:, 1] - chance).mean() < 0.08


def test_with_many_classes_those_without_a_neighbour_keep_a_share():
    X, y, Q, answers, _ = blobs(5000, classes=300, dimensions=12, spread=1.2)
    model = KNNClassifier(weights="calibrated").fit(X, y)
    check_trustworthy(model, Q, answers)
    assert model.predict_proba(Q).min() > 0


def test_one_row_of_each_class_is_enough():
    rng = np.random.default_rng(0)
    gallery = rng.normal(size=(100, 30))
    model = KNNClassifier("auto").fit(gallery, np.arange(100))
    assert model.score(gallery + 0.5 * rng.normal(size=gallery.shape), np.arange(100)) == 1


def test_sets_keep_their_coverage_under_any_weights():
    sets = KNNClassifier().fit(X, y).predict_set(Q, 0.9)
    assert sets[np.arange(len(Q)), y_of_Q].mean() == pytest.approx(0.9, abs=0.02)
    assert KNNClassifier().fit(X[:10], y[:10]).predict_set(Q, 0.95).all()


@pytest.mark.parametrize("weights", ["uniform", "calibrated"])
def test_it_is_fitted_again_as_the_index_changes(weights):
    model = KNNClassifier(weights=weights).fit(X, y)
    model.predict_set(Q)
    rng = np.random.default_rng(1)
    model.index_.relabel(np.arange(len(X)), rng.integers(0, 5, len(X)))
    assert model.predict_set(Q, 0.95).mean() > 0.9  # the labels now say nothing


def test_a_saved_vote_gives_the_same_probabilities_and_sets(tmp_path):
    model = KNNClassifier(weights="calibrated").fit(X, y)
    model.save(tmp_path / "i")
    loaded = KNNClassifier.load(tmp_path / "i")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict_proba(Q), model.predict_proba(Q))
    np.testing.assert_array_equal(loaded.predict_set(Q), model.predict_set(Q))


def test_a_reader_of_the_journal_has_the_writers_probabilities(tmp_path):
    KNNClassifier(weights="calibrated").fit(X[:100], y[:100]).save(tmp_path / "i")
    with Index.open(tmp_path / "i") as writer:
        writer.add(X[100:400], labels=y[100:400])
        found = Index.load(tmp_path / "i").predict(Q).confidence
        np.testing.assert_allclose(found, writer.predict(Q).confidence)


@pytest.mark.parametrize("weights", ["uniform", "calibrated"])
def test_sets_cover_a_class_of_weight_zero_and_need_rows(weights):
    model = KNNClassifier(weights=weights, class_weight={0: 0}).fit(X, y)
    assert model.predict_set(Q)[np.arange(len(Q)), y_of_Q].mean() == pytest.approx(0.95, abs=0.02)
    model.index_.remove(np.arange(len(X)))
    with pytest.raises(AnnKnnError, match="no rows to vote"):
        model.predict_set(Q)


def test_the_agreement_holds():
    X, y, Q, _ = clustered(4000, 24, queries=1500)
    options = {"weights": "calibrated", "agreement": 0.98, "recall": 0.9}
    approximate = KNNClassifier(kind=APPROXIMATE[-1], **options).fit(X, y)
    assert approximate.index_.info()["vote"]["plan"]["thorough"] is not None
    exact = KNNClassifier(kind="flat", **options).fit(X, y)
    assert np.mean(approximate.predict(Q) == exact.predict(Q)) >= 0.98


def test_class_weights_change_the_prior():
    plain = KNNClassifier(weights="calibrated").fit(X, y).predict_proba(Q)
    weighted = KNNClassifier(weights="calibrated", class_weight={0: 3}).fit(X, y).predict_proba(Q)
    expected = plain * [3, 1, 1, 1, 1]
    np.testing.assert_allclose(weighted, expected / expected.sum(axis=1, keepdims=True))


def test_doubtful_rows_go_unlabelled_and_a_filter_excludes_classes():
    index = Index.build(X, "euclidean", labels=y, vote=VoteOptions("calibrated"))
    found = index.predict(Q, min_confidence=0.8)
    assert (found.labels.mask == (found.confidence < 0.8)).all()
    assert np.mean((found.labels == y_of_Q).compressed()) > 0.9
    shares = index.predict(Q, {"label": [1, 2]}, probabilities=True).probabilities
    np.testing.assert_allclose(shares[:, 1:3].sum(axis=1), 1)
    with pytest.raises(AnnKnnError, match="Leave out the filter"):
        index.predict(Q, {"label": 1}, coverage=0.9)


@pytest.mark.parametrize("rows", [1, 2])
def test_a_tiny_index_grows_into_its_neighbours(rows):
    model = KNNClassifier(weights="calibrated").fit(X[:rows], y[:rows])
    assert model.predict(X[:rows]).tolist() == y[:rows].tolist()
    assert model.partial_fit(X[rows:], y[rows:]).n_neighbors_ == 50
    check_trustworthy(model)


def test_new_queries_never_take_the_thresholds_of_repeats():
    rng = np.random.default_rng(0)
    gallery = rng.normal(size=(80, 10))
    model = KNNClassifier(weights="calibrated").fit(gallery.repeat(3, 0), np.arange(80).repeat(3))
    sets = model.predict_set(gallery + rng.normal(size=gallery.shape), 0.95)
    assert sets.diagonal().mean() >= 0.95


def test_auto_judges_tied_rows_in_the_order_that_they_will_vote_in():
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 3, (8000, 3))
    labels = rng.random(len(cells)) < (cells.sum(axis=1) + 1) / 8
    by_class = np.argsort(labels[:5000], kind="stable")
    model = KNNClassifier("auto").fit(cells[by_class], labels[by_class])
    confidence = model.predict_proba(cells[5000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(cells[5000:], labels[5000:]), abs=0.05)
