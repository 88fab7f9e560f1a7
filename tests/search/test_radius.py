import numpy as np
import pytest

from ann_knn import AnnKnnError, Index, audit
from tests.reference import PAIRS, all_distances, clustered

X, y, Q, _ = clustered(1500, 20, queries=40)


def check_radius(found, truth, radius, ids):
    assert len(found) == len(truth)
    for hits, distances in zip(found, truth, strict=True):
        order = np.argsort(distances, kind="stable")[: np.count_nonzero(distances <= radius)]
        assert hits.ids.tolist() == ids[order].tolist()
        np.testing.assert_allclose(hits.distances, distances[order], atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "metric"), [p for p in PAIRS if p[0] in ("flat", "pruned", "tree")]
)
def test_it_finds_what_brute_force_does(kind, metric):
    index = Index.build(X[:1450], metric, kind, labels=y[:1450])
    index.add(X[1450:], labels=y[1450:])
    index.remove(range(20))
    truth, ids = all_distances(X, Q, metric), np.arange(len(X))
    for share in (0.0001, 0.01, 0.3, 0.9999):
        radius = np.quantile(truth, share)
        for where, kept in ((None, ids >= 20), ({"label": {"$gt": 2}}, (ids >= 20) & (y > 2))):
            check_radius(index.search_radius(Q, radius, where), truth[:, kept], radius, ids[kept])


def test_the_radius_itself_is_within_it():
    index = Index.build(np.arange(3000)[:, None] * [3, 4], "euclidean", "exact")
    assert index.search_radius([0, 0], 10)[0].ids.tolist() == [0, 1, 2]
    assert index.search_radius([3, 4], 0)[-1].ids.tolist() == [1]


@pytest.mark.parametrize("radius", [-1, np.nan, "1", None])
def test_a_radius_must_be_a_distance(radius):
    with pytest.raises(AnnKnnError, match="radius is"):
        Index.build(X[:9]).search_radius(Q, radius)


def test_a_vast_result_is_refused_before_any_search(monkeypatch):
    index = Index.build(X, kind="flat")
    monkeypatch.setattr("ann_knn.search.searcher.Searcher.search", None)
    with pytest.raises(AnnKnnError, match="smaller radius"):
        index.search_radius(np.tile(Q, (5000, 1)), 2)


def test_audit_finds_every_row_near_an_earlier_one():
    rows = np.vstack([X[:300], X[:5]])
    distances = all_distances(rows, rows, "euclidean")
    distances[np.triu_indices(len(rows))] = np.inf
    findings = audit(Index.build(rows, "euclidean"), near=8).duplicates
    expected = {row: distances[row].argmin() for row in np.flatnonzero(distances.min(axis=1) <= 8)}
    assert len(expected) > 10
    assert {finding.id: finding.other_id for finding in findings} == expected
