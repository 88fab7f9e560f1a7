"""Votes where rows are few, rare or tied."""

import numpy as np
import pytest

from ann_knn import Index, KNNClassifier, VoteOptions

RNG = np.random.default_rng(0)
CENTRES = 2 * RNG.normal(size=(30, 10))


def drawn(labels):
    return CENTRES[labels] + np.random.default_rng(len(labels)).normal(size=(len(labels), 10))


y, y_of_Q = RNG.integers(0, 30, 3000), RNG.integers(0, 30, 900)
X, Q = drawn(y), drawn(y_of_Q)


@pytest.fixture(scope="module")
def index():
    return Index.build(X, "euclidean", labels=y, vote=VoteOptions("calibrated"))


@pytest.mark.parametrize("count", [3, 20, 200])
def test_confidence_among_a_few_rows_is_their_accuracy(index, count):
    for start in range(0, 5 * count, count):
        found = index.predict(Q, {"id": range(start, start + count)}, probabilities=True)
        assert found.confidence.mean() == pytest.approx(np.mean(found.labels == y_of_Q), abs=0.08)
        np.testing.assert_allclose(found.probabilities.sum(axis=1), 1)
        assert np.isin(found.labels, y[start : start + count]).all()


def test_a_filter_that_chooses_classes_is_not_doubted_for_the_others(index):
    asked = y_of_Q < 3
    found = index.predict(Q[asked], {"id": np.flatnonzero(y < 3)[:24]})
    assert found.confidence.mean() == pytest.approx(
        np.mean(found.labels == y_of_Q[asked]), abs=0.08
    )


def test_an_outlier_is_judged_by_the_rows_that_match(index):
    labels = index.predict(Q, {"label": [0, 1]}, abstain=0.05).labels
    assert labels.mask[y_of_Q > 1].mean() > 0.9 > 0.15 > labels.mask[y_of_Q <= 1].mean()


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_rare_class_does_as_well_as_by_its_nearest_row(size):
    rare = np.concatenate([np.flatnonzero(y == label)[:size] for label in range(5)])
    rows, asked = np.append(np.flatnonzero(y >= 5), rare), y_of_Q < 5
    model, nearest = (KNNClassifier(k).fit(X[rows], y[rows]) for k in ("auto", 1))
    assert model.score(X[rare], y[rare]) == 1
    assert model.score(Q[asked], y_of_Q[asked]) >= 0.8 * nearest.score(Q[asked], y_of_Q[asked])


def test_confidence_with_one_row_a_class_is_near_the_accuracy():
    model = KNNClassifier("auto").fit(drawn(np.arange(30)), np.arange(30))
    confidence = model.predict_proba(Q).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(Q, y_of_Q), abs=0.15)


@pytest.mark.parametrize("count", [12, 20])
def test_sets_keep_their_coverage_on_a_handful_of_rows(count):
    rng, covered = np.random.default_rng(1), []
    for _ in range(40):
        labels = rng.integers(0, 4, count + 200)
        rows = CENTRES[labels] + 3 * rng.normal(size=(len(labels), 10))
        model = KNNClassifier(weights="calibrated").fit(rows[:count], labels[:count])
        is_true = model.classes_ == labels[count:, None]
        covered.append((model.predict_set(rows[count:], 0.9) & is_true).any(axis=1).mean())
    assert np.mean(covered) >= 0.89


@pytest.mark.parametrize(("rows", "columns"), [(30_000, 2), (2500, 11)])
def test_ties_do_not_favour_the_class_that_comes_first(rows, columns):
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 2, (rows + 500, columns))
    labels = rng.random(len(cells)) < 0.1 + 0.8 * cells[:, 0]
    order = 500 + np.argsort(labels[500:], kind="stable")
    model = KNNClassifier("auto").fit(cells[order], labels[order])
    assert model.score(cells[:500], labels[:500]) > 0.85
    unasked = Index.build(cells[order], "euclidean", labels=labels[order], k=15)
    assert np.mean(unasked.predict(cells[:500]).labels == labels[:500]) > 0.85
    distances, found = model.kneighbors(cells[:9])
    assert (np.diff(found) > 0)[np.diff(distances) == 0].all()


def test_among_a_few_rows_a_query_beside_one_is_surer_than_a_far_one(index):
    found = index.predict(Q, {"id": range(3)})
    is_of_their_class = np.isin(y_of_Q, y[:3])
    assert found.confidence[is_of_their_class].mean() > 0.6
    assert found.confidence[~is_of_their_class].mean() < 0.1


def test_stored_rows_vote_among_a_few_others(index):
    assert np.isin(index.predict(None, {"id": range(3)}).labels, y[:3]).all()
