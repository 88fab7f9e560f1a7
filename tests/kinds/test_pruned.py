import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ann_knn import Index
from ann_knn.data.neighbors import Neighbors
from ann_knn.results import Hits
from tests.reference import check_hits, clustered, needs_kernel

pytestmark = needs_kernel

QUIRKS = {
    "duplicates": lambda X, rng: X[rng.integers(0, 1 + len(X) // 4, len(X))],
    "constant rows": lambda X, rng: np.where(rng.random((len(X), 1)) < 0.2, X[:, :1], X),
    "zero rows": lambda X, rng: X * (rng.random((len(X), 1)) > 0.1),
    "heavy tails": lambda X, rng: X * rng.standard_cauchy(X.shape),
    "heavy rows": lambda X, rng: X * rng.standard_cauchy((len(X), 1)),
    "huge column": lambda X, rng: X * np.where(np.arange(X.shape[1]), 1, 1e6),
    "large offset": lambda X, rng: X + 10.0 ** rng.integers(2, 7),
    "far clusters": lambda X, rng: X + 1000 * rng.integers(-1, 2, (len(X), 1)),
    "integers": lambda X, rng: np.round(X).clip(0, 255),
}


@settings(max_examples=150)
@given(
    rows=st.sampled_from([1, 2, 15, 17, 300, 1200]),
    dimensions=st.sampled_from([1, 2, 3, 15, 16, 17, 64, 130, 700, 4096]) | st.integers(1, 200),
    rank=st.sampled_from([2, 12, 200]),
    quirks=st.lists(st.sampled_from(list(QUIRKS)), max_size=3),
    metric=st.sampled_from(["euclidean", "cosine", "dot"]),
    dtype=st.sampled_from([np.float32, np.float64]),
    k=st.sampled_from([1, 10, 100]),
    seed=st.integers(0, 1000),
)
def test_equals_a_float64_brute_force(rows, dimensions, rank, quirks, metric, dtype, k, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows + 12, rank)) @ rng.normal(size=(rank, dimensions))
    X += 0.05 * rng.normal(size=X.shape)
    for quirk in quirks:
        X = QUIRKS[quirk](X, rng)
    X, Q, k = X[:rows].astype(dtype), X[rows - 1 :].astype(dtype), min(k, rows)
    index = Index.build(X, metric, "pruned")
    stored, Q = index.get(np.arange(rows)).vectors, index.snapshot.vectors.prepare_queries(Q)
    hits = index.search(Q, k)
    check_hits(hits, stored, Q, metric)
    np.testing.assert_array_equal(hits.ids, Index.build(X, metric, "flat").search(Q, k).ids)

    # With no budget, so that `flat` cannot stand in for the bounds.
    ids, distances = np.empty_like(hits.ids), np.empty_like(hits.distances)
    index.snapshot.segments.kind.byte_lists.native.prove(Q, rows, None, np.inf, ids, distances, 1)
    proved = Q.any(axis=1) | (metric == "euclidean")
    np.testing.assert_array_equal(ids[proved], hits.ids[proved])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_bounds_rule_out_most_rows(metric):
    X, _, Q, _ = clustered(8000, 96)
    index = Index.build(X, metric, "exact")
    assert index.kind == "pruned"
    ids, distances = np.empty((len(Q), 10), np.int64), np.empty((len(Q), 10))
    measured = index.snapshot.segments.kind.byte_lists.native.prove(
        Q, len(X), None, np.inf, ids, distances, 2
    )
    assert measured < 0.02 * len(X) * len(Q)
    check_hits(Hits(Neighbors(ids, distances), index.snapshot.columns), X, Q, metric)


def test_exact_is_flat_where_bounds_do_not_prune():
    X = np.random.default_rng(0).normal(size=(2500, 2000)).astype(np.float32)
    assert Index.build(X, "euclidean", "exact").kind == "flat"
    check_hits(
        Index.build(X[200:], "euclidean", "pruned").search(X[:200]), X[200:], X[:200], "euclidean"
    )
