from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import Index, KNNClassifier
from ann_knn.calibration.bounds import lower_bound, recalls
from ann_knn.kinds.params import SearchParams, tuned_first
from ann_knn.kinds.request import KindRequest
from ann_knn.search.leave_one_out import search_as_unseen
from ann_knn.search.request import SearchRequest
from ann_knn.search.searcher import Searcher
from tests.reference import APPROXIMATE, APPROXIMATE_CASES, check_hits, clustered


@pytest.mark.parametrize(("good", "total"), [(300, 300), (990, 1000), (5, 20)])
def test_the_bound_on_yes_or_no_scores_is_clopper_pearson(good, total):
    expected = binomtest(good, total, alternative="greater").proportion_ci(0.95).low
    assert lower_bound(np.arange(total) < good) == pytest.approx(expected)


def test_the_bound_on_recalls_holds_95_times_in_100():
    rng = np.random.default_rng(0)
    samples = rng.choice([1, 0.9, 0], (1000, 400), p=[0.89, 0.1, 0.01])
    bounds = np.array([lower_bound(sample) for sample in samples])
    assert (bounds <= 0.98).mean() >= 0.95
    assert bounds.mean() > 0.96


def test_a_row_tied_with_the_kth_counts():
    assert recalls(np.array([[1.0, 2, 3, 3]]), np.array([[2.0, 3, 3, 3.1]])).tolist() == [0.75]


@pytest.mark.parametrize("kind", APPROXIMATE)
def test_held_out_rows_do_not_flatter_the_recall(kind):
    rows = np.random.default_rng(0).normal(size=(6000, 24)).astype(np.float32)
    X, Q = rows[:4000], rows[4000:]
    index = Index.build(X, "euclidean", kind, recall=0.85)
    fresh = check_hits(index.search(Q), X, Q, "euclidean", 0.845)
    assert fresh - 0.05 < index.info()["measured_recall"] < fresh + 0.015


@pytest.mark.parametrize("kind", APPROXIMATE)
def test_too_few_rows_to_show_the_promise_means_exact_search(kind):
    X, _, Q, _ = clustered(400, 16)
    check_hits(Index.build(X, kind=kind).search(Q), X, Q, "cosine")


@pytest.mark.parametrize("kind", APPROXIMATE_CASES)
@pytest.mark.parametrize(("twins", "noise"), [(1600, 0), (2000, 0), (1600, 1e-3)])
def test_rows_with_twins_do_not_flatter_the_promise(kind, twins, noise):
    X, y, Q, _ = clustered(4000, 24, queries=2000)
    X[-twins:], y[-twins:] = X[:twins] + noise, y[:twins]
    classifier = KNNClassifier(1, kind=kind, agreement=0.95, recall=0.95).fit(X, y)
    check_hits(classifier.index_.search(Q), X, Q, "euclidean", 0.94)
    assert classifier.score(Q, KNeighborsClassifier(1).fit(X, y).predict(Q)) >= 0.94


@pytest.mark.parametrize("kind", APPROXIMATE)
def test_under_dot_a_held_out_row_gets_no_more_effort_than_a_query(kind):
    X = clustered(3000, 12)[0] + 20  # the longest rows are every query's best matches
    index = Index.build(X, "dot", kind, k=5, recall=0.7)
    searcher, rows = Searcher(index.snapshot.segments), np.argsort((X * X).sum(axis=1))[:1500]
    ranges = tuned_first(searcher.segments.kind.parameters(5))
    params = SearchParams(**{name: each.least for name, each in ranges.items()})
    request = SearchRequest(X[rows], 5, params, searcher.live)
    plain, unseen = searcher.search(request), search_as_unseen(searcher, request, rows)
    assert (plain.rows == unseen.rows).mean() > 0.99


@pytest.mark.parametrize("kind", APPROXIMATE_CASES)
def test_the_promise_holds_for_queries_that_repeat_stored_rows(kind):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.integers(0, 256, (6000, 3)), rng.integers(100, 106, (4000, 3))])
    X, Q = np.split(rng.permutation(rows), [9000])  # a sparse cloud with one crowded corner
    least = 0.965  # 0.97, less the error of 1,000 queries
    check_hits(Index.build(X, "euclidean", kind, recall=0.97).search(Q), X, Q, "euclidean", least)


def test_measuring_a_graph_leaves_it_alone_for_other_threads():
    X, _, _, _ = clustered(1500, 16)
    kind = Index.build(X, kind="hnsw").snapshot.segments.kind
    before, params = kind.arrays()["faiss"], SearchParams(breadth=16)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda _: kind.search(KindRequest(X, 5, params, hidden=np.arange(1500))), range(8)
            )
        )
    np.testing.assert_array_equal(kind.arrays()["faiss"], before)
