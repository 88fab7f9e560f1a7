"""`int8` with a graph, which these tests ask for on fewer rows than would repay one."""

import pickle

import numpy as np
import pytest

from ann_knn import Index, KNNClassifier, KNNTransformer, NearestNeighbors, VoteOptions, audit
from ann_knn.kinds.int8 import graph_design, replicas, self_join
from ann_knn.support import allocation, threads
from tests.reference import all_distances, check_hits, clustered, needs_kernel

pytestmark = needs_kernel

X, y, Q, _ = clustered(7000, 96)
BUILT = 6000


@pytest.fixture(scope="module", autouse=True)
def graphs_always_pay():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graph_design, "MIN_ROWS", 0)
        patch.setattr(graph_design, "repays_build", lambda *_: True)
        yield


def build(rows, metric="euclidean", **options):
    index = Index.build(rows, metric, "int8", recall=0.95, **options)
    assert index.info()["settings"]["edges"] == 32
    assert index.info()["evidence"]["effort"] is not None
    return index


@pytest.fixture(scope="module", params=[1, 3], ids=["plain", "replicated"])
def built(graphs_always_pay, request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replicas, "useful_count", lambda _: request.param)
        patch.setattr(graph_design, "MAX_SIZE", 1 + request.param)
        index = build(X[:BUILT], labels=y[:BUILT], metadata={"group": np.arange(BUILT) % 100})
    assert index.info()["settings"]["copies"] == request.param
    return index


@pytest.fixture
def index(built):
    return Index(built.snapshot)


def recall_among(index, rows, **options):
    found = index.search(Q, **options).ids
    assert np.isin(found, rows).all()
    true = rows[all_distances(X[rows], Q, "euclidean").argsort()[:, :10]]
    return (found[:, :, None] == true[:, None]).any(axis=2).mean()


def test_it_keeps_the_promise_at_any_k_and_for_foreign_queries(index):
    foreign = clustered(10, 96, seed=1)[2]
    for queries, k in ((Q, 10), (Q[:50], 200), (foreign, 10)):
        check_hits(index.search(queries, k), X[:BUILT], queries, "euclidean", 0.94)


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_the_other_metrics(metric):
    check_hits(build(X, metric).search(Q), X, Q, metric, 0.94)


def test_rows_in_tight_groups_and_repeated_rows_trap_no_walk():
    rng = np.random.default_rng(0)
    groups = np.repeat(X[:100], 50, axis=0) + 0.01 * rng.normal(size=(5000, 96))
    rows = np.vstack([groups, np.repeat(X[100:140], 40, axis=0)]).astype(np.float32)
    hits = Index.build(rows, "euclidean", "int8", recall=0.95).search(Q)
    check_hits(hits, rows, Q, "euclidean", 0.93)


@pytest.mark.parametrize("groups", [50, 10, 1])
def test_filters(index, groups):
    rows = np.flatnonzero(np.arange(BUILT) % 100 < groups)
    assert recall_among(index, rows, where={"group": {"$lt": groups}}) >= 0.94


def test_added_rows_are_found_at_once_and_after_maintenance(index):
    copies = index.info()["settings"]["copies"]
    index.add(X[BUILT : BUILT + 300], labels=y[BUILT : BUILT + 300])
    found = index.search(X[BUILT : BUILT + 300], 1).ids.ravel()
    np.testing.assert_array_equal(found, np.arange(BUILT, BUILT + 300))
    assert recall_among(index, np.arange(BUILT + 300)) >= 0.94
    index.add(X[BUILT + 300 :], labels=y[BUILT + 300 :])
    index.wait_for_maintenance()
    assert "edges" in index.info()["settings"]
    assert index.info()["settings"]["copies"] == copies
    assert recall_among(index, np.arange(len(X))) >= 0.94


def test_removed_rows_lead_nowhere_and_leave_no_trace(index, tmp_path):
    removed = np.unique(index.search(Q[:30]).ids)
    arrays = index.snapshot.segments.kind.arrays()
    index.remove(removed)
    index.add(X[BUILT : BUILT + 20], labels=y[BUILT : BUILT + 20])
    kept = np.setdiff1d(np.arange(BUILT + 20), removed)
    index.save(tmp_path / "a.knn")
    for each in (
        index,
        Index.load(tmp_path / "a.knn", mmap=True),
        pickle.loads(pickle.dumps(index)),
    ):
        assert recall_among(each, kept) >= 0.94
    saved = (tmp_path / "a.knn").read_bytes()
    for name in ("signs/records", "signs/nibbles"):
        if name in arrays:
            assert arrays[name][kept[0]].tobytes() in saved
            assert not any(arrays[name][row].tobytes() in saved for row in removed[:20])


def test_a_container_without_room_for_the_build_gets_lists_alone(monkeypatch, tmp_path):
    for name, limit in {"own": "1000000\n", "unlimited": "max\n"}.items():
        (tmp_path / name).write_text(limit)
    monkeypatch.setattr(allocation, "CGROUP_LIMITS", [*tmp_path.iterdir(), tmp_path / "absent"])
    index = Index.build(X, "euclidean", "int8", recall=0.95)
    assert "edges" not in index.info()["settings"]
    check_hits(index.search(Q), X, Q, "euclidean", 0.94)


def test_a_vote_keeps_its_agreement(index):
    index.set_vote(5, VoteOptions(agreement=0.99))
    exact = KNNClassifier(5, kind="flat").fit(X[:BUILT], y[:BUILT]).predict(X[BUILT:])
    assert (index.predict(X[BUILT:]).labels == exact).mean() >= 0.985


def test_the_graph_is_the_same_on_one_thread(built):
    with threads.at_most(1):
        alone = build(X[:BUILT])
    first, second = (each.snapshot.segments.kind.arrays()["signs/edges"] for each in (built, alone))
    np.testing.assert_array_equal(first, second)


class TestJoin:
    ROWS = np.vstack([X[:3000], X[:20]])

    @pytest.fixture(autouse=True)
    def joins(self, monkeypatch, caplog):
        monkeypatch.setattr(self_join, "cost_a_row", lambda vectors, k: 0)
        caplog.set_level("INFO", "ann_knn")
        yield
        assert any("Joining" in record.message for record in caplog.get_records("call"))

    def test_every_row_gets_its_neighbours_and_not_itself(self):
        distances, rows = NearestNeighbors(12, recall=0.97).fit(self.ROWS).kneighbors()
        truth = all_distances(self.ROWS, self.ROWS, "euclidean")
        np.fill_diagonal(truth, np.inf)
        np.testing.assert_allclose(distances, np.take_along_axis(truth, rows, 1), atol=1e-9)
        assert (distances <= np.sort(truth)[:, 11:12] + 1e-9).mean() >= 0.97

    def test_a_transformer_gives_the_graph_of_transform(self, monkeypatch):
        monkeypatch.setattr("ann_knn.collection.build.MIN_ROWS_TO_DEFER", 0)
        transformer = KNNTransformer(8, "cosine")
        graph = transformer.fit_transform(self.ROWS)
        expected = pickle.loads(pickle.dumps(transformer)).transform(self.ROWS)
        assert (graph.indptr == expected.indptr).all()
        assert np.isclose(graph.data, expected.data, atol=1e-9).mean() >= 0.97

    def test_rows_vote_as_they_would_with_exact_search(self):
        votes = [KNNClassifier(kind=kind).fit(X[:3000], y[:3000]) for kind in ("auto", "flat")]
        assert (votes[0].predict(None) == votes[1].predict(None)).mean() >= 0.995

    def test_an_audit_finds_the_copies(self):
        assert len(audit(Index.build(self.ROWS)).duplicates) == 20
