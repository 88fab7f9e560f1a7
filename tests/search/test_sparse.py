"""Sparse rows, against a dense brute force."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import AnnKnnError, Index, KNNClassifier, audit
from tests.reference import all_distances, check_hits

rng = np.random.default_rng(0)
DENSE = rng.random((900, 300)) * (rng.random((900, 300)) < 0.03)
DENSE[[5, 850]], DENSE[[20, 30, 860]] = 0, DENSE[10]
X, Q = sparse.csr_array(DENSE[:800]), sparse.csr_array(DENSE[800:])
y = DENSE[:800, :150].sum(axis=1) > DENSE[:800, 150:].sum(axis=1)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
def test_searches_are_exact_through_changes_and_files(metric, tmp_path):
    Index.build(X[:780].tocoo(), metric).save(tmp_path / "i")
    with Index.open(tmp_path / "i") as index:
        index.add(X[780:790])
        index.add(DENSE[790:800])
        index.remove(index.add(Q[[0]]))
        from_journal = Index.load(tmp_path / "i")
    for each in (index, from_journal, Index.load(tmp_path / "i", mmap=True)):
        assert each.info()["sparse"]
        for queries, k in ((Q, 7), (DENSE[800:], 800)):
            check_hits(each.search(queries, k), DENSE[:800], DENSE[800:], metric)
        assert (each.get([3, 795]).vectors != X[[3, 795]]).nnz == 0


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_filters_and_radii_work(metric):
    index, truth = Index.build(X, metric, labels=y), all_distances(DENSE[:800], DENSE[800:], metric)
    found = index.search(Q, 3, {"label": True}).distances
    np.testing.assert_allclose(found, np.sort(truth[:, y])[:, :3], atol=1e-12)
    radius = np.quantile(truth, 0.01) + 1e-9
    counts = np.diff(index.search_radius(Q, radius).offsets)
    assert counts.tolist() == np.count_nonzero(truth <= radius, axis=1).tolist()


def test_a_huge_column_costs_no_digits():
    shifted = DENSE.copy()
    shifted[:, 0] = 1e9
    index = Index.build(sparse.csr_array(shifted[:800]), "euclidean")
    check_hits(index.search(shifted[800:]), shifted[:800], shifted[800:], "euclidean")


def test_memory_follows_the_values_that_are_not_zero(tmp_path):
    def spread(rows):
        columns = rows.indices.astype(np.int64) * 3_000_000
        return sparse.csr_array((rows.data, columns, rows.indptr), (rows.shape[0], 10**9))

    expected = KNNClassifier("auto", "cosine").fit(X, y).predict(Q)
    tracemalloc.start()
    KNNClassifier("auto", "cosine").fit(spread(X), y).save(tmp_path / "i")
    predicted = KNNClassifier.load(tmp_path / "i").predict(spread(Q))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6
    assert (tmp_path / "i").stat().st_size < 200e3
    assert predicted.tolist() == expected.tolist()


def test_copies_are_found_and_bad_values_are_named():
    found = audit(Index.build(X, labels=y), Q)
    assert [(each.id, each.other_id) for each in found.duplicates] == [(20, 10), (30, 10)]
    assert {each.id for each in found.leaks} == {50, 60}
    faulty = X.tolil()
    faulty[7, 9] = np.nan
    with pytest.raises(AnnKnnError, match="NaN at row 7, column 9"):
        Index.build(faulty)


@pytest.mark.parametrize("options", [{"kind": "lsh"}, {"standardize": True}])
def test_options_that_need_dense_rows_get_them(options):
    assert not Index.build(X, **options).info()["sparse"]
    with pytest.raises(AnnKnnError, match="build a new index"):
        Index.build(X).rebuild("lsh")


def test_an_empty_index_of_very_long_rows_is_sparse():
    index = Index.empty(2**20)
    index.add(sparse.eye_array(3, 2**20))
    assert index.search(sparse.eye_array(1, 2**20, k=2), 1).ids.tolist() == [[2]]


def test_libsvm_shards_keep_the_columns_that_the_first_lacks(cli, tmp_path):
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards/a.svm").write_text("0 1:1\n0 2:2\n")
    (tmp_path / "shards/b.svm").write_text("1 0:3\n1 3:4\n")
    cli("build shards -o i.knn")
    expected = [[0, 1, 0, 0], [0, 0, 2, 0], [3, 0, 0, 0], [0, 0, 0, 4]]
    assert Index.load("i.knn").get(range(4)).vectors.tolist() == expected
    (tmp_path / "q.svm").write_text("1 1:1 9:1\n")
    assert "columns that the index lacks" in cli("search i.knn q.svm").stderr


def test_files_stay_sparse(cli):
    for name, part in (("a.svm", slice(700)), ("b.svm", slice(700, None))):
        dump_svmlight_file(X[part], y[part], name)
    sparse.save_npz("q.npz", Q)
    assert (
        ", sparse" in cli("build a.svm -o i.knn --metric euclidean -k 5 --weights distance").stdout
    )
    cli("add i.knn b.svm")
    lines = cli("predict i.knn q.npz").stdout.splitlines()[1:]
    expected = KNeighborsClassifier(weights="distance").fit(DENSE[:800], y).predict(DENSE[800:])
    assert [int(line.split(",")[1]) for line in lines] == expected.tolist()
    assert "--kind flat" in cli("evaluate a.svm --test b.svm").stdout
    assert "accuracy" in cli("evaluate i.knn --test b.svm").stdout
