"""An index whose calibration is stale is being maintained, or answers exactly."""

import copy
import multiprocessing
import pickle
import signal
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ann_knn import Index, KNNClassifier, VoteOptions
from ann_knn.collection import engine, maintenance, state
from ann_knn.support import threads
from tests.reference import APPROXIMATE, check_hits, clustered, needs_kernel

X, y, Q, y_of_Q = clustered(6000, 24, queries=1000)
KIND = APPROXIMATE[-1]
needs_fork = pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs fork")


def is_exact(index):
    return index.info()["evidence"]["effort"] is None


def outgrown(index):
    """Add more rows than its calibration covers, in changes too small to be merged at once."""
    for start in range(4000, 4400, 100):
        index.add(X[start : start + 100], labels=y[start : start + 100])
    return index


@pytest.mark.parametrize("waits", [True, False])
def test_a_copy_made_during_maintenance_keeps_its_coverage(waits, monkeypatch):
    model = KNNClassifier(weights="calibrated").fit(X[:3000] + 50 * y[:3000, None], y[:3000])
    if not waits:  # as when a writer folds its journal
        monkeypatch.setattr(state.State, "maintain_if_due", lambda self: None)
    for start in range(3000, 6000, 150):
        model.partial_fit(X[start : start + 150] - 900, y[start : start + 150])
    queries = np.vstack([Q[:500] + 50 * y_of_Q[:500, None], Q[500:] - 900])
    sets = pickle.loads(pickle.dumps(model)).predict_set(queries, 0.95)
    assert sets[np.arange(1000), y_of_Q].mean() >= 0.93


def test_a_stale_file_answers_exactly_until_its_first_query_has_it_maintained(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(state.State, "maintain_if_due", lambda self: None)
        stale = pickle.dumps(
            outgrown(Index.build(X[:4000], kind=KIND, labels=y[:4000], recall=0.8))
        )
    index = pickle.loads(stale)
    assert is_exact(index)
    check_hits(index.search(Q), X[:4400], Q, "cosine")
    index._state.settled()
    assert not is_exact(index)


def test_failed_maintenance_leaves_exact_answers_and_resumes(monkeypatch):
    index = Index.build(X[:4000], kind=KIND, labels=y[:4000], recall=0.8)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="division"):
        patch.setattr(maintenance, "merge_pending", lambda snapshot: 1 / 0)
        outgrown(index)._state.settled()
    assert is_exact(index)
    monkeypatch.setattr(state, "monotonic", lambda: time.monotonic() + state.MAX_PAUSE)
    index.search(Q[0])
    assert index._state.settled().unchecked == 0
    assert not is_exact(index)


def test_a_writer_waits_for_maintenance_that_it_has_outrun(monkeypatch):
    merge, index, most = maintenance.merge_pending, Index.build(X[:2500], kind="flat"), 0
    monkeypatch.setattr(maintenance, "merge_pending", lambda s: time.sleep(0.2) or merge(s))
    for step in range(80):
        index.add(X[:100])
        index.remove(range(100 * step, 100 * step + 100))
        most = max(most, len(index.snapshot.vectors))
    assert most <= 2 * len(index)


def test_a_vote_is_calibrated_once_and_never_where_nothing_may_block(monkeypatch):
    index, calls, calibrate = Index.build(X, labels=y), [], engine.with_vote
    monkeypatch.setattr(
        engine, "with_vote", lambda *a: calls.append(time.sleep(0.1)) or calibrate(*a)
    )
    with pytest.raises(threads.WouldBlockError), threads.without_blocking():
        index.predict(Q[0])
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(index.predict, Q[:5]))
    index.add(X[0], labels=0)
    with threads.without_blocking():
        index.predict(Q[0])
    assert len(calls) == 1


@pytest.mark.parametrize("kind", ["flat", *APPROXIMATE])
def test_saving_changes_no_answer_and_the_file_votes_alike(kind, tmp_path):
    vote = VoteOptions("calibrated", agreement=1)
    index = Index.build(
        X[:1500], "euclidean", kind, labels=y[:1500], recall=0.9, vote=vote, standardize=True
    )
    index.remove(range(20))
    snapshot, before = index.snapshot, index.predict(Q).confidence
    index.save(tmp_path / "i")
    assert index.snapshot is snapshot
    np.testing.assert_allclose(Index.load(tmp_path / "i").predict(Q).confidence, before)


def test_standardising_again_starts_from_the_users_own_rows():
    rows = np.column_stack([X[:1500].astype(float) / 3, np.zeros(1500)])
    rows[7, -1] = 5
    index = Index.build(rows, "euclidean", standardize=True)
    index.remove(7)
    for _ in range(3):
        index.add(rows[8] + np.eye(25)[0])
        index.rebuild()
    np.testing.assert_array_equal(index.get(range(8, 1500)).vectors, rows[8:])
    assert index.search(rows[10:99], 1).ids.ravel().tolist() == list(range(10, 99))


def test_rows_are_not_rounded_into_one():
    rows = np.random.default_rng(0).normal(size=(3000, 30))
    rows[1501] = rows[1] + 1e-12
    assert Index.build(rows).get([1501]).vectors.tolist() == [rows[1501].tolist()]
    index = Index.build(narrow := rows[:1500].astype(np.float32))
    near = narrow[701].astype(float) + 1e-12
    assert index.get(index.add(near)).vectors.tolist() == [near.tolist()]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_results_carry_only_their_own_rows(clone):
    notes = ["mine", "mine", "SECRET"]
    index = Index.build(X[:3], ids=["a", "b", "SECRET"], labels=[1, 2, 1], metadata={"n": notes})
    where = {"n": "mine"}
    results = index.search(X[:2], 2, where), index.search_radius(X[:2], 2, where)
    results += (index.predict(X[:2], where, explain=True),)
    assert b"SECRET" not in pickle.dumps(results)
    hits, within, predictions = clone(results)
    assert hits.labels.tolist() == predictions.neighbors.labels.tolist() == [[1, 2], [2, 1]]
    assert (within[1].ids.tolist(), within[1].metadata["n"].tolist()) == (["b", "a"], notes[:2])


def test_a_file_does_not_tell_of_a_removed_id_and_never_gives_it_again(tmp_path):
    index = Index.build(X[:3], ids=[4, 9, 491701234567])
    index.remove(491701234567)
    index.save(tmp_path / "i")
    with zipfile.ZipFile(tmp_path / "i") as file:
        assert b"49170" not in file.read("manifest.json")
    assert Index.load(tmp_path / "i").add(X[3]).item() > 491701234567


@needs_kernel
def test_rows_of_a_small_new_source_keep_their_recall_once_they_are_merged():
    old, (new, _, queries, _) = clustered(9000, 64)[0], clustered(200, 64, seed=5)
    index = Index.build(old[:8000], "euclidean", "int8")
    index.add(new + 3)
    index.add(old[8000:])
    assert index.info()["changes_since_calibration"] == 0
    assert not is_exact(index)
    rows = np.vstack([old[:8000], new + 3, old[8000:]])
    check_hits(index.search(queries + 3), rows, queries + 3, "euclidean", 0.98)


@needs_kernel
def test_under_dot_the_measured_recall_is_that_of_new_queries():
    rows = np.maximum(clustered(9000, 96)[0] * np.arange(1, 97) ** -0.7, 0).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    index = Index.build(rows[:7000], "dot", "int8")
    assert not is_exact(index)
    recall = check_hits(index.search(rows[7000:]), rows[:7000], rows[7000:], "dot", 0.988)
    assert recall == pytest.approx(index.info()["measured_recall"], abs=0.004)


def maintained(seed):
    index = outgrown(Index.build(X[:4000], kind="flat", labels=y[:4000]))
    index.wait_for_maintenance()
    return index.snapshot.unchecked


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_that_a_daemon_thread_forked_is_maintained():
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        assert max(pool.map(maintained, [0, 1], chunksize=1)) <= 250


def test_background_work_keeps_the_thread_limit():
    seen = []
    with threads.at_most(1):
        thread = threads.background(lambda: seen.append(threads.count()))
    thread.start()
    thread.join()
    assert seen == [1]


@needs_kernel
@needs_fork
@pytest.mark.parametrize("kind", ["int8", "flat"])
def test_a_search_that_a_signal_ends_leaves_the_kernel_sound(kind):
    rng = np.random.default_rng(0)
    index = Index.build(rng.random((8000, 64), np.float32), kind=kind, recall=0.9)
    queries = rng.random((200_000, 64), np.float32)

    def stop(number, frame):
        raise InterruptedError

    previous = signal.signal(signal.SIGUSR1, stop)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGUSR1])
    timer.start()
    try:
        with pytest.raises(InterruptedError):
            while True:
                index.search(queries)
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, previous)
    check_hits(
        index.search(queries[:50], exact=True),
        index.get(range(8000)).vectors,
        queries[:50],
        "cosine",
    )
