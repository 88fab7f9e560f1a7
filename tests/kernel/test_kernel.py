"""The compiled module from Python. check.cpp tests it on other processors and under sanitizers."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from ann_knn import Index, kernel
from ann_knn.data.metrics import METRICS
from ann_knn.kinds.exact.flat import MIN_FOR_PRODUCT
from ann_knn.kinds.int8.index import Int8
from tests.reference import check_hits, clustered, needs_kernel

X, _, Q, _ = clustered(4000, 100)


@pytest.fixture(params=kernel.native.instruction_sets() if kernel.native else [])
def use(request):
    yield lambda: kernel.native.use(request.param)
    kernel.native.use(kernel.native.instruction_sets()[0])


@pytest.mark.parametrize("kind", ["int8", "pruned"])
def test_every_instruction_set_reads_the_same_index_as_the_portable_one(use, kind):
    kernel.native.use("portable")
    index = Index.build(X, "cosine", kind, recall=0.9)
    expected = index.search(Q)
    use()
    assert (index.search(Q).ids == expected.ids).mean() >= (0.999 if kind == "int8" else 1)
    check_hits(Index.build(X, "cosine", kind).search(Q), X, Q, "cosine", 0.98)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
def test_a_batch_by_brute_force_is_exact_on_every_instruction_set(use, metric):
    use()
    rows = 1000 + np.vstack([X[:1500], X[:30]])
    queries = 1000 + X[-MIN_FOR_PRODUCT - 3 :]
    check_hits(Index.build(rows, metric, "flat").search(queries), rows, queries, metric)


@pytest.mark.parametrize("metric", METRICS)
def test_numpy_ranks_as_the_kernel_does(metric, monkeypatch):
    rows = np.vstack([X[:900], X[:100], 0 * X[:2]])
    index = Index.build(rows, metric, "flat")
    expected = index.search(Q)
    monkeypatch.setattr(kernel, "native", None)
    hits = index.search(Q)
    check_hits(hits, rows, Q, metric)
    np.testing.assert_array_equal(hits.ids, expected.ids)


def test_without_the_kernel_the_rules_choose_other_kinds():
    program = """
import sys; sys.modules["_ann_knn_kernel"] = None
import numpy as np, ann_knn
X = np.random.default_rng(0).normal(size=(12_000, 6)) @ np.eye(6, 64)
for kind in ("auto", "exact"):
    index = ann_knn.Index.build(X, kind=kind, recall=0.9)
    print(index.kind, index.search(X[7], 1).ids.item())
ann_knn.Index.build(X, kind="int8")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["ivfpq", "7", "flat", "7"]
    assert "Kind int8 is not available: it needs the compiled kernel" in done.stderr


@needs_kernel
@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("rows", lambda rows: rows + len(X)),
        ("rows", lambda rows: rows[:-1]),
        ("first", lambda first: first + 10**6),
        ("first", lambda first: -1 - first),
        ("own", lambda own: own + 1000),
        ("codes", lambda codes: codes[:-1]),
        ("codes", lambda codes: codes.astype(np.float32)),
        ("codes", lambda codes: np.tile(codes, (1, 9, 1, 1))),
        ("centroids", lambda centroids: centroids[:, :-1]),
        ("basis", lambda basis: basis[:, 1:]),
    ],
)
def test_arrays_that_do_not_fit_together_are_refused(name, spoil):
    kind = Index.build(X, kind="pruned").snapshot.segments.kind
    with pytest.raises((ValueError, TypeError)):
        Int8(kind.vectors, kind.arrays() | {name: spoil(kind.arrays()[name])})


@needs_kernel
def test_calls_with_the_wrong_arrays_are_refused():
    lists = Index.build(X, kind="pruned").snapshot.segments.kind.byte_lists.native
    rows, distances = np.empty((len(Q), 5), np.int64), np.empty((len(Q), 5))
    for queries, out in [
        (Q[:, 1:], rows),
        (Q[1:], rows),
        (Q.astype("i4"), rows),
        (Q, rows[:, ::2]),
    ]:
        with pytest.raises((ValueError, TypeError)):
            lists.prove(queries, 100, None, np.inf, out, distances, 2)
    with pytest.raises(ValueError, match="no such candidate"):
        kernel.native.rank("dot", X, Q, np.full((len(Q), 900), len(X)), rows, distances, 2)


@needs_kernel
def test_python_runs_while_the_kernel_does():
    """A second thread sees the answers half written, which it could not if the GIL were held."""
    lists = Index.build(X, kind="pruned").snapshot.segments.kind.byte_lists.native
    queries = np.tile(Q, (40, 1))
    rows, distances = np.full((len(queries), 5), -9), np.empty((len(queries), 5))
    worker = threading.Thread(
        target=lists.prove, args=(queries, len(X), None, np.inf, rows, distances, 1)
    )
    worker.start()
    seen = set()
    while worker.is_alive():
        seen.add(tuple(rows[[0, -1], 0] >= 0))
    assert (True, False) in seen
