"""What every kind owes, under every metric that it supports. New kinds are covered unasked."""

import pickle

import numpy as np
import pytest

from ann_knn import AnnKnnError, Index
from ann_knn.kinds.registry import KINDS
from tests.reference import APPROXIMATE, PAIRS, check_hits, clustered

X, _, Q, _ = clustered(3000, 64, queries=1000)


@pytest.fixture(scope="module", params=PAIRS, ids="-".join)
def index(request):
    kind, metric = request.param
    return Index.build(X, metric, kind, recall=0.95)


def floor(index):
    return (
        1.0 if not KINDS[index.kind].approximates else 0.945
    )  # less the sampling error of the test queries


def test_keeps_its_recall_with_true_distances(index):
    check_hits(index.search(Q), X, Q, index.metric, floor(index))


def test_approximates_unless_it_is_an_exact_kind(index):
    assert (index.info()["evidence"]["effort"] is None) != KINDS[index.kind].approximates


@pytest.mark.parametrize("k", [1, 100, len(X)])
def test_other_k(index, k):
    least = 1.0 if k == len(X) else floor(index) - 0.03 * (floor(index) < 1)
    check_hits(index.search(Q[:200], k), X, Q[:200], index.metric, least)


def test_a_query_alone_gets_the_answer_it_gets_in_a_batch(index):
    alone = np.vstack([index.search(query).ids for query in Q[:100]])
    assert (alone == index.search(Q).ids[:100]).mean() >= (1 if floor(index) == 1 else 0.99)


@pytest.mark.parametrize("how", ["load", "mmap", "pickle"])
def test_answers_the_same_once_reopened(index, how, tmp_path):
    index.save(tmp_path / "index.knn")
    if how == "pickle":
        again = pickle.loads(pickle.dumps(index))
    else:
        again = Index.load(tmp_path / "index.knn", mmap=how == "mmap")
    before, after = index.search(Q), again.search(Q)
    np.testing.assert_array_equal(after.ids, before.ids)
    np.testing.assert_array_equal(after.distances, before.distances)
    np.testing.assert_array_equal(again.get([7, 2]).vectors, X[[7, 2]])
    assert again.info() == index.info()


@pytest.mark.parametrize(("kind", "metric"), PAIRS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (2, 3), (17, 1), (40, 5), (700, 1), (700, 37)])
def test_works_from_one_row_and_one_dimension_up(kind, metric, shape, capfd):
    rows, queries = np.split(np.random.default_rng(0).normal(size=(shape[0] + 20, shape[1])), [-20])
    rows, queries = rows.astype(np.float32), queries.astype(np.float32)
    hits = Index.build(rows, metric, kind).search(queries, min(3, len(rows)))
    check_hits(hits, rows, queries, metric, 0.95)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", APPROXIMATE)
def test_a_seed_gives_one_result(kind):
    first, second = (Index.build(X, kind=kind, recall=0.8, seed=3).search(Q) for _ in range(2))
    np.testing.assert_array_equal(first.ids, second.ids)


@pytest.mark.parametrize(("kind", "metric"), [("ivf", "manhattan"), ("tree", "dot")])
def test_an_unsupported_metric_names_the_kinds_that_have_it(kind, metric):
    with pytest.raises(AnnKnnError, match=f"does not support metric {metric}. Use one of flat"):
        Index.build(X, metric, kind)


@pytest.mark.parametrize("kind", ["pq", "ivfpq"])
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
def test_compact_keeps_no_vectors_and_reports_what_it_reaches(kind, metric, tmp_path):
    Index.build(X, metric, kind, compact=True).save(tmp_path / "small.knn")
    small, exact = Index.load(tmp_path / "small.knn"), Index.build(X, metric, "flat").search(Q)
    hits = small.search(Q)
    recall = (hits.ids[:, :, None] == exact.ids[:, None, :]).any(axis=2).mean()
    assert recall > 0.7
    assert small.info()["measured_recall"] == pytest.approx(recall, abs=0.02)
    assert np.median(np.abs(hits.distances / exact.distances - 1)) < 0.15
    assert (tmp_path / "small.knn").stat().st_size < X.nbytes / 4
    assert (np.sort(small.search(Q[:5], len(X)).ids) == np.arange(len(X))).all()
    with pytest.raises(AnnKnnError, match="keeps no vectors"):
        small.get([0])
