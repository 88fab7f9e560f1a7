import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs

from ann_knn import KNNClassifier

X, y = load_digits(return_X_y=True)
X, X_new, y = X[::2], X[1::2], y[::2]


def rejected(model, queries, rate=0.05):
    return (model.novelty(queries) > model.novelty_threshold(rate)).mean()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "dot"])
@pytest.mark.parametrize(("copies", "noise"), [(2, 0), (5, 0), (3, 0.01), (8, 0.5)])
def test_copies_and_near_copies_do_not_set_the_threshold(metric, copies, noise):
    rows = np.repeat(X, copies, axis=0)
    rows += noise * np.random.default_rng(0).normal(size=rows.shape)
    model = KNNClassifier(metric=metric, kind="exact").fit(rows, np.repeat(y, copies))
    assert 0.01 < rejected(model, X_new) < 0.09


def test_more_copies_than_one_search_looks_through():
    model = KNNClassifier().fit(np.repeat(X[:100], 300, axis=0), np.repeat(y[:100], 300))
    assert rejected(model, X_new, 0.2) < 0.6


@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_chance_gaps_in_few_dimensions_are_not_taken_for_groups(dimensions):
    rows, queries = np.random.default_rng(0).normal(size=(2, 4000, dimensions))
    model = KNNClassifier().fit(rows, np.arange(4000) % 2)
    assert rejected(model, queries, 0.1) == pytest.approx(0.1, abs=0.02)


def test_tight_classes_still_turn_unknown_classes_away():
    rows, labels = make_blobs(3000, 16, centers=150, random_state=0)
    known = labels < 100
    model = KNNClassifier().fit(rows[known], labels[known])
    assert rejected(model, rows[~known]) == 1
