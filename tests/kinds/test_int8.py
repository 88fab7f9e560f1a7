import numpy as np
import pytest

from ann_knn import Index
from ann_knn.kinds.int8.byte_partition import Partition
from ann_knn.kinds.request import KindRequest
from tests.reference import check_hits, clustered, needs_kernel

pytestmark = needs_kernel


def test_rows_in_several_lists_come_back_once_within_the_memory_bound(monkeypatch):
    monkeypatch.setattr(Partition, "useful_replicas", lambda self, lists, rows: lists.shape[1])
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(12_300, 24)) @ rng.normal(size=(24, 192))).astype(np.float32)
    X, Q = rows[300:], rows[:300]
    index = Index.build(X, "cosine", "int8", recall=0.95)
    assert index.info()["settings"]["copies"] > 1
    assert index.nbytes <= 1.75 * X.nbytes
    check_hits(index.search(Q), X, Q, "cosine", 0.94)
    check_hits(index.search(Q[:20], 2000), X, Q[:20], "cosine", 0.95)


def test_tight_clusters_far_apart_are_still_approximated():
    X, y, Q, y_of_Q = clustered(6000, 32)
    centres = 300 * np.random.default_rng(1).normal(size=(6, 32)).astype(np.float32)
    X, Q = X + centres[y], Q + centres[y_of_Q]
    index = Index.build(X, "euclidean", "int8", recall=0.95)
    kind, params = index.snapshot.segments.kind, index.snapshot.params(10)
    assert kind._search(KindRequest(Q, 10, params), params)[1].reranked <= 20 * len(Q)
    check_hits(index.search(Q), X, Q, "euclidean", 0.94)


@pytest.mark.parametrize("dimensions", [1030, 5000])
def test_thousands_of_dimensions(dimensions):
    X, _, Q, _ = clustered(1200, dimensions, queries=100)
    index = Index.build(X, "euclidean", "int8", recall=0.9)
    assert index.info()["evidence"]["effort"] is not None
    check_hits(index.search(Q), X, Q, "euclidean", 0.88)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_byte_rows_take_queries_of_any_type(metric):
    X, _, Q, _ = (np.clip(20 * part + 128, 0, 255).astype(np.uint8) for part in clustered(2000, 50))
    index = Index.build(X.astype(float), metric, "int8", recall=0.95)
    assert index.nbytes < X.size * 4
    for queries in (Q, Q.astype(np.float32), Q + 0.5, Q - 100.0):
        check_hits(index.search(queries), X, queries, metric, 0.8)


def scanned(index):
    return index.info()["settings"]["usual_probes"]


def test_many_lists_are_found_through_lists_of_their_own(monkeypatch):
    X, _, Q, _ = clustered(4000, 24, queries=1000)
    X[7] = 1e30
    plain = Index.build(X, "euclidean", "int8", recall=0.95)
    monkeypatch.setattr("ann_knn.kinds.int8.byte_partition.TWO_LEVELS_FROM", 100)
    index = Index.build(X, "euclidean", "int8", recall=0.95)
    check_hits(index.search(Q), X, Q, "euclidean", 0.945)
    assert scanned(index) <= 1.5 * scanned(plain)
