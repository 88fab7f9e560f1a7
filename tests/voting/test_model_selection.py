import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import KNNClassifier
from ann_knn.data.labels import Labels
from ann_knn.voting.model_selection import THOROUGH, ModelSelector
from ann_knn.voting.vote import Vote
from tests.reference import clustered


@pytest.mark.parametrize(("k", "weights"), [(1, "uniform"), (9, "uniform"), (4, "distance")])
def test_one_search_scores_a_vote_as_leave_one_out_does(k, weights):
    X, y, _, _ = clustered(150, 8)
    neighbors = ModelSelector(X, Labels.encode(y, len(y)), 0).search(
        "euclidean", False, 20, THOROUGH
    )
    predicted = cross_val_predict(KNeighborsClassifier(k, weights=weights), X, y, cv=LeaveOneOut())
    assert neighbors.scores(Vote(k, weights)).sum() == (predicted == y).sum()


def test_auto_takes_many_neighbours_for_noisy_labels_and_few_for_fine_ones():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    noisy = (X[:, 0] > 0.5) ^ (rng.random(3000) < 0.3)
    chequered = (X * 16).astype(int).sum(axis=1) % 2
    assert KNNClassifier("auto", weights="distance").fit(X, noisy).n_neighbors_ >= 21
    assert KNNClassifier("auto", weights="distance").fit(X, chequered).n_neighbors_ <= 7
    assert KNNClassifier("auto").fit(X, noisy).weights_ == "calibrated"
    assert KNNClassifier("auto", weights="softmax").fit(X, chequered).weights_ == "softmax"


def test_rows_of_one_group_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    groups = np.arange(1000) // 5
    X, y = rng.normal(size=(200, 6))[groups], rng.integers(0, 2, 200)[groups]
    y = Labels.encode(y, len(y))
    assert ModelSelector(X, y, 0).scores("euclidean", False, Vote(1)).mean() == 1
    assert ModelSelector(X, y, 0, groups).scores("euclidean", False, Vote(1)).mean() < 0.7
