"""Sharded indexes, in this process and on worker processes that listen on loopback only."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import WorkerPlugin
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import AnnKnnError, Index, KNNClassifier
from ann_knn.space import METRICS
from benchmarks.cluster import two_workers
from tests.cli.test_commands import rows_of
from tests.reference import APPROXIMATE, check_hits, clustered

X, y, Q, y_of_Q = clustered(6000, 24, queries=1000)


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


@pytest.fixture(params=["in this process", "on workers"])
def either(request):
    return request.getfixturevalue("client") if request.param == "on workers" else None


def same(a, b):
    assert (a.ids.tolist(), a.labels.tolist()) == (b.ids.tolist(), b.labels.tolist())
    np.testing.assert_allclose(a.distances, b.distances, rtol=1e-9, atol=1e-12)


def test_the_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("standardize", [False, True])
def test_sharded_flat_equals_flat_with_shards_smaller_than_k(either, metric, standardize, tmp_path):
    rows = np.vstack([X[:40], X[:5], np.zeros((1, 24))]).round()  # with ties across shards
    options = {"metric": metric, "kind": "flat", "labels": y[:46].astype(str)}
    options |= {"ids": [f"r{row}" for row in range(46)], "metadata": {"third": np.arange(46) % 3}}
    whole = Index.build(rows, standardize=standardize, **options)
    Index.build_sharded(rows, tmp_path / "i.knn", 5, either, standardize=standardize, **options)
    sharded = Index.load(tmp_path / "i.knn", client=either)
    assert (len(sharded), sharded.kind) == (46, "flat")
    for where in (None, {"third": 1}, {"id": ["r0", "r45"]}, {"label": "none"}):
        same(sharded.search(Q[:30], 20, where), whole.search(Q[:30], 20, where))
    same(sharded.search_by_id(["r2", "r44"]), whole.search_by_id(["r2", "r44"]))
    np.testing.assert_allclose(sharded.get(["r44", "r1"]).vectors, rows[[44, 1]], atol=1e-5)


@pytest.mark.parametrize("kind", APPROXIMATE)
def test_the_promise_is_for_the_whole_when_shards_hold_different_classes(kind, tmp_path):
    rows = X[np.argsort(y, kind="stable")]
    index = Index.build_sharded(rows, tmp_path / "i", 3, kind=kind, recall=0.9, metric="euclidean")
    assert index.info()["evidence"]["assured"] >= 0.9
    assert check_hits(index.search(Q), rows, Q, "euclidean", 0.895) < 1
    check_hits(index.search(Q, 30), rows, Q, "euclidean", 0.895)


def test_every_command_opens_a_sharded_index(client, cli, monkeypatch):
    monkeypatch.setattr("ann_knn.readers.SMALL", 0)  # so the workers read the rows themselves
    pd.DataFrame({"v": list(X), "label": y}).to_parquet("train.parquet", row_group_size=700)
    np.savez("test.npz", X=Q, y=y_of_Q)
    address = f"--scheduler {client.scheduler.address}"
    cli(f"build train.parquet --metric euclidean --shards 4 --kind flat -o i.knn {address}")
    shard = Index.load(sorted(Path("i.knn.shards").iterdir())[1])  # an ordinary index
    assert shard.get(1500).vectors.tolist() == [X[1500].tolist()]
    exact = KNeighborsClassifier().fit(X, y)
    for where in ("", address):
        predicted = rows_of(cli(f"predict i.knn test.npz {where}").stdout)
        assert [int(row["label"]) for row in predicted] == exact.predict(Q).tolist()
        hits = rows_of(cli(f"search i.knn test.npz -k 1 {where}").stdout)
        assert [int(hit["id"]) for hit in hits] == exact.kneighbors(Q, 1)[1].ravel().tolist()
    report = json.loads(cli(f"evaluate i.knn --test test.npz --json {address}").stdout)
    assert report["results"][0]["accuracy"] == exact.score(Q, y_of_Q)
    assert (KNNClassifier.load("i.knn", client=client).predict(Q) == exact.predict(Q)).all()
    assert "shards 4" in cli("info i.knn --verify").stdout
    assert "wrong labels" in cli("audit i.knn").stdout
    assert "sharded, so it cannot be changed" in cli("remove i.knn 3", status=2).stderr


class Assassin(WorkerPlugin):
    """Kills the first worker that starts such a task."""

    name = "assassin"

    def __init__(self, task, mark):
        self.task, self.mark = task, mark

    def transition(self, key, start, finish, **details):
        if finish == "executing" and key.startswith(f"ann-knn-{self.task}"):
            try:
                self.mark.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


@pytest.mark.parametrize(("task", "large"), [("build", 10**9), ("search", 10**9), ("search", 1)])
def test_a_worker_that_dies_changes_no_answer(client, task, large, tmp_path, monkeypatch):
    monkeypatch.setattr("ann_knn.sharding.tasks.LARGE_MESSAGE", large)
    options = {"kind": "ivf", "recall": 0.9, "labels": y}
    calm = Index.build_sharded(X, tmp_path / "calm.knn", 4, client, **options).search(Q)
    client.register_plugin(Assassin(task, tmp_path / "killed"))
    try:
        if task == "build":
            Index.build_sharded(X, tmp_path / "calm.knn", 4, client, **options)
        same(Index.load(tmp_path / "calm.knn", client=client).search(Q), calm)
    finally:
        client.wait_for_workers(2)
        client.unregister_worker_plugin("assassin")
    assert (tmp_path / "killed").exists()
    assert len(list((tmp_path / "calm.knn.shards").iterdir())) == 4


def test_a_missing_or_swapped_shard_is_an_error(either, tmp_path):
    Index.build_sharded(X[:100], tmp_path / "i", 2)
    first, second = sorted((tmp_path / "i.shards").iterdir())
    shutil.copy(first, second)
    with pytest.raises(AnnKnnError, match="not the shard"):
        Index.load(tmp_path / "i", client=either)
    second.unlink()
    with pytest.raises(AnnKnnError, match="is missing"):
        Index.load(tmp_path / "i", client=either)


def test_a_failed_build_leaves_the_old_index(cli, monkeypatch):
    monkeypatch.setattr("ann_knn.readers.SMALL", 0)
    np.save("x.npy", X[:100])
    cli("build x.npy --shards 2 -o i.knn")
    np.save("x.npy", np.vstack([X[:200], np.full(24, np.nan)]))
    assert "row 201" in cli("build x.npy --shards 2 -o i.knn", status=2).stderr
    assert (len(Index.load("i.knn")), len(list(Path("i.knn.shards").iterdir()))) == (100, 2)


def test_builds_of_one_path_take_turns_and_leave_no_stale_shards(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: Index.build_sharded(X[:200], tmp_path / "i", 10), range(2)))
    assert len(Index.load(tmp_path / "i")) == 200
    Index.build(X[:5]).save(tmp_path / "i")
    assert not (tmp_path / "i.shards").exists()


def test_queries_that_are_lost_on_the_way_are_sent_again(client, tmp_path, monkeypatch):
    index, scatter = Index.build_sharded(X, tmp_path / "i", 2, client, labels=y), client.scatter

    def lose(*arguments, **options):
        client.cancel(sent := scatter(*arguments, **options))
        return sent

    monkeypatch.setattr("ann_knn.sharding.tasks.LARGE_MESSAGE", 1)
    monkeypatch.setattr(client, "scatter", lose)
    same(index.search(Q), Index.load(tmp_path / "i").search(Q))
