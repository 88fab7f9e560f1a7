"""`int8` with its first stage of 1-bit codes."""

import numpy as np
import pytest

from ann_knn import Index
from ann_knn.kinds.int8.index import Int8
from tests.reference import check_hits, needs_kernel

pytestmark = needs_kernel


def embeddings(rows, dimensions, seed=0):
    """Rows and 300 queries in 100 topics, whose spread needs most of the dimensions."""
    rng = np.random.default_rng(seed)
    topics = rng.normal(size=(100, dimensions))[rng.integers(100, size=rows + 300)]
    X = (topics + rng.normal(size=topics.shape)).astype(np.float32)
    return X[300:], X[:300]


X, Q = embeddings(5000, 200)


@pytest.fixture(scope="module")
def index():
    return Index.build(X, "cosine", "int8", recall=0.95)


def test_long_rows_get_one_within_the_size_bound(index):
    assert index.info()["settings"]["bits"] == 1
    assert index.info()["evidence"]["effort"] is not None
    assert index.nbytes <= 1.75 * X.nbytes


def test_it_keeps_the_promise_at_any_k_and_for_foreign_queries(index):
    check_hits(index.search(Q), X, Q, "cosine", 0.94)
    check_hits(index.search(Q[:50], 200), X, Q[:50], "cosine", 0.94)
    foreign, _ = embeddings(200, 200, seed=1)
    check_hits(index.search(foreign), X, foreign, "cosine", 0.93)


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
def test_the_other_metrics_with_an_offset_and_an_outlier(metric):
    rows = X + 50
    rows[7] *= 1e4 if metric == "euclidean" else 1
    index = Index.build(rows, metric, "int8", recall=0.9)
    assert index.info()["settings"]["bits"] == 1
    check_hits(index.search(Q + 50), rows, Q + 50, metric, 0.88)


def test_a_saved_index_gives_the_same_answers(index, tmp_path):
    index.save(tmp_path / "a.knn")
    loaded = Index.load(tmp_path / "a.knn", mmap=True)
    assert loaded.info() == index.info()
    np.testing.assert_array_equal(loaded.search(Q).ids, index.search(Q).ids)


def test_a_quarter_of_the_memory_of_8_bit_codes_is_enough():
    X, Q = embeddings(12_000, 256)
    memory = X.size // 4
    index = Index.build(X, recall=0.9, memory=memory)
    assert index.kind == "int8"
    assert index.info()["resident_bytes"] <= memory
    check_hits(index.search(Q), X, Q, "cosine", 0.89)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("rows", lambda rows: rows + len(X)),
        ("rows", lambda rows: rows - 1),
        ("first", lambda first: first[::-1]),
        ("first", lambda first: first[:-1]),
        ("bits", lambda bits: bits[:-1]),
        ("bits", lambda bits: bits[:, :-4]),
        ("records", lambda records: records[:-1]),
        ("records", lambda records: records[:, :8]),
        ("flips", lambda flips: flips[:, 1:]),
        ("centroid_rows", lambda rows: rows + 1),
        ("centroid_records", lambda records: records[:, 32:]),
    ],
)
def test_arrays_that_do_not_fit_together_are_refused(index, name, spoil):
    kind, name = index.snapshot.segments.kind, f"signs/{name}"
    with pytest.raises(ValueError):
        Int8(kind.vectors, kind.arrays() | {name: spoil(kind.arrays()[name])})


def test_many_copies_of_one_row_get_no_first_stage():
    rows = np.random.default_rng(0).normal(size=(1500, 160))
    assert Index.build(rows, kind="int8").info()["settings"]["bits"] == 1
    rows[::5] = rows[0]
    assert Index.build(rows, kind="int8").info()["settings"]["bits"] == 8
