"""Data on which a plain Faiss wrapper gives wrong answers."""

import numpy as np
import pytest

from ann_knn import AnnKnnError, Index
from ann_knn.kinds.params import SearchParams, tuned_first
from ann_knn.kinds.registry import KINDS
from ann_knn.search.searcher import Searcher
from tests.reference import APPROXIMATE, AVAILABLE, EXACT, PAIRS, check_hits, clustered, long_case

COARSE = ("pq", "ivfpq", "lsh")  # one cell of their codes can hold a whole cluster
every_kind = pytest.mark.parametrize("kind", AVAILABLE)


def noise(rows, dimensions, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, dimensions))


def holds(kind, metric, rows, queries=200, must_approximate=True):
    """A kind that fell back on exact search would pass whatever was wrong with it."""
    X, Q = rows[:-queries], rows[-queries:]
    index = Index.build(X, metric, kind, recall=0.95)
    if must_approximate and kind in APPROXIMATE:
        assert index.info()["evidence"]["effort"] is not None
    check_hits(index.search(Q), X, Q, metric, 1 if not KINDS[kind].approximates else 0.93)
    return index


@pytest.mark.parametrize(("kind", "metric"), [long_case(*pair) for pair in PAIRS])
def test_a_large_offset_in_a_batch_big_enough_for_blas(kind, metric):
    holds(
        kind,
        metric,
        (1000 + noise(2500, 128)).astype(np.float32),
        1000,
        (kind, metric) != ("int8", "dot"),
    )


@every_kind
def test_float64_timestamps_keep_their_digits(kind):
    holds(kind, "euclidean", 1.7e9 + noise(1700, 6))


@pytest.mark.parametrize("kind", list(map(long_case, AVAILABLE)))
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_two_tight_clusters_far_apart(kind, metric, dtype):
    sides = np.resize([1000, -1000], (1700, 1))
    holds(
        kind,
        metric,
        (sides + 0.1 * noise(1700, 32)).astype(dtype),
        must_approximate=kind not in COARSE,
    )


@every_kind
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_stored_row_is_at_distance_zero(kind, metric, dtype):
    X = (30 * noise(1000, 50) + 7).astype(dtype)
    hits = Index.build(X, metric, kind, recall=0.9).search(X[:200], 1)
    found = hits.ids[:, 0] == np.arange(200)
    assert found.mean() >= 0.98
    assert (hits.distances[found] == 0).all()


@every_kind
@pytest.mark.parametrize("fault", ["cell", "column", "1e20", "tiny"])
def test_outlying_values(kind, fault):
    X = clustered(2200, 32)[0]
    X[5, 3] = {"cell": 1e5, "1e20": 1e20}.get(fault, 0)
    X[:, 0] *= 100 if fault == "column" else 1
    holds(
        kind,
        "euclidean",
        X * np.float32(1e-25 if fault == "tiny" else 1),
        must_approximate=(kind, fault) != ("lsh", "column"),
    )


@every_kind
def test_a_query_far_outside_the_rows(kind):
    X, _, Q, _ = clustered(1000, 16, queries=5)
    Q = Q * np.array([[1e3], [1e10], [1e20], [1e30], [1e60]])
    hits = Index.build(X, "euclidean", kind, recall=0.9).search(Q)
    check_hits(hits, X, Q, "euclidean", 1 if not KINDS[kind].approximates else 0.6)


@every_kind
def test_zero_rows_are_at_cosine_distance_one(kind):
    X, Q = -np.abs(noise(600, 8)), np.abs(noise(50, 8, seed=1))  # so the zero rows are the nearest
    X[[3, 200]] = 0
    index = Index.build(X, "cosine", kind)
    hits = index.search(Q, 2 if kind in EXACT else len(X))
    assert (hits.ids[:, :2] == [3, 200]).all()
    assert (hits.distances[:, :2] == 1).all()
    assert (index.search(np.zeros(8), 4).distances == 1).all()
    # Nor do they pass for similarity 0.5, ahead of rows that are somewhat similar.
    X = noise(1700, 64).astype(np.float32)
    X[:30] = 0
    holds(kind, "cosine", X)


@pytest.mark.parametrize("kind", EXACT)
def test_a_zero_query_ties_every_row(kind):
    hits = Index.build(noise(900, 8), "cosine", kind).search(np.zeros(8), 3)
    assert hits.ids.tolist() == [[0, 1, 2]]


@every_kind
def test_half_the_rows_duplicates(kind):
    X = clustered(2200, 24)[0]
    X[:2000:2] = X[0]
    index = holds(kind, "euclidean", X, must_approximate=kind != "hnsw")  # copies cut its graph up
    others = np.arange(1, 2000, 2)
    assert (index.search(X[others]).ids[:, 0] == others).mean() >= 0.93


@pytest.mark.parametrize(("kind", "metric"), [pair for pair in PAIRS if "cosine" not in pair])
def test_ties_come_in_row_order(kind, metric):
    X, Q = np.split(np.random.default_rng(0).integers(0, 3, (1600, 5)), [1500])
    hits = Index.build(X, metric, kind).search(Q)
    check_hits(hits, X, Q, metric, 0.97)
    if not KINDS[kind].approximates:
        gaps = Q[:, None] - X
        keys = {"euclidean": (gaps**2).sum(2), "manhattan": abs(gaps).sum(2), "dot": -Q @ X.T}
        np.testing.assert_array_equal(hits.ids, np.argsort(keys[metric], kind="stable")[:, :10])


@pytest.mark.parametrize("kind", APPROXIMATE)
def test_a_search_that_runs_short_widens_until_it_has_k_rows(kind):
    X, _, Q, _ = clustered(1500, 16, queries=30)
    segments = Index.build(X, "euclidean", kind, recall=0.5).snapshot.segments
    least = {
        name: 600 if name == "candidates" else 1
        for name in tuned_first(segments.kind.parameters(600))
    }
    rows = Searcher(segments).search_all(Q, 600, SearchParams(**least)).rows
    assert rows.min() >= 0
    assert all(len(set(line)) == 600 for line in rows)


@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "1e.200")]
)
@pytest.mark.parametrize("rows", [20, 5000])
def test_unusable_values_are_refused_by_row_and_column(value, word, rows):
    X = noise(rows, 4)
    index = Index.build(X, kind="flat")
    X[17, 2] = value
    for attempt in (Index.build, index.search):
        with pytest.raises(AnnKnnError, match=f"{word} at row 17, column 2"):
            attempt(X)


@pytest.mark.parametrize("kind", EXACT)
def test_queries_beyond_float32_keep_their_direction(kind):
    X = noise(3000, 2)
    X[:2] = [5e11, 0], [0, 9e11]
    assert (Index.build(X, "euclidean", kind).search([[1e20, 1e17]] * 20, 1).ids == 0).all()
    X = noise(500, 64)
    hits = Index.build(X, "cosine", kind).search(X[7:10] * [[1e-50], [1], [1e50]], 1)
    assert hits.ids.tolist() == [[7], [8], [9]]


@pytest.mark.parametrize("kind", EXACT)
@pytest.mark.parametrize("k", [1, 10, 700])
def test_of_many_equal_rows_the_earliest_come_back(kind, k):
    X = noise(2000, 8).astype(np.float32)
    X[::3] = 0
    index, same = Index.build(X, "euclidean", kind), np.arange(0, 2000, 3)
    check_hits(index.search(X[:50], k), X, X[:50], "euclidean")
    assert index.search(X[0], k).ids[0, :667].tolist() == same[:k].tolist()
    assert index.search_by_id([3, 1998], 2).ids.tolist() == [[0, 6], [0, 3]]
    index.remove(same[:100])
    assert index.search(X[0], 3).ids.tolist() == [same[100:103].tolist()]
