import numpy as np
import pytest

from ann_knn import Index, audit
from tests.reference import clustered


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
def test_changed_labels_come_first_with_the_right_suggestion(metric):
    rng = np.random.default_rng(0)
    true = rng.integers(0, 8, 2000)
    X, given = rng.normal(size=(8, 20))[true] + rng.normal(size=(2000, 20)), true.copy()
    given[:100] = (true[:100] + rng.integers(1, 8, 100)) % 8
    top = audit(Index.build(X, metric, labels=given)).labels[:100]
    assert sum(f.id < 100 and f.suggested == true[f.id] for f in top) >= 90


def test_rows_on_a_border_are_not_reported_but_flipped_ones_are():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = X[:, 0] + 0.2 * rng.normal(size=len(X)) > 0
    flipped = np.flatnonzero(np.abs(X[:, 0]) > 1)[:60]
    y[flipped] = ~y[flipped]
    reported = [finding.id for finding in audit(Index.build(X, "euclidean", labels=y)).labels]
    assert np.isin(flipped, reported).mean() >= 0.9
    assert len(reported) < 120  # about 190 more lie on the wrong side of the border


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_duplicates_and_leaks_are_found_once_and_nothing_else(metric):
    X, y, Q, _ = clustered(1500, 24)
    X[[700, 900]], y[[700, 900]] = X[3], (y[3], y[3] + 1)
    X[800], Q[5], Q[6] = X[4] + 0.01, X[10], X[11] + 0.01
    report = audit(Index.build(X, metric, labels=y), Q)
    assert [(f.finding, f.id, f.other_id) for f in report.duplicates] == [
        ("duplicate", 900, 3),  # first, as their labels differ
        ("duplicate", 700, 3),
        ("near-duplicate", 800, 4),
    ]
    assert [(f.id, f.other_id, f.distance > 0) for f in report.leaks] == [
        (5, 10, False),
        (6, 11, True),
    ]


def test_rows_that_crowd_two_dimensions_are_not_called_duplicates():
    X = np.random.default_rng(0).random((3000, 2))
    assert len(audit(Index.build(X, "euclidean")).duplicates) < 15


def test_a_single_row_is_no_evidence_against_a_label():
    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(40, 8)).repeat(2, axis=0) + 0.2 * rng.normal(size=(80, 8))
    assert audit(Index.build(pairs, labels=np.arange(80))).labels == []
