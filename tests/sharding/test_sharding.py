"""Sharded indexes, in this process and on worker processes that listen on loopback only."""

import json
import os
import shutil
import signal
import time
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import dask
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from distributed.core import Status
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import AnnKnnError, Index, KNNClassifier
from ann_knn.data.metrics import METRICS
from ann_knn.sharding import tasks, worker
from benchmarks.cluster import two_workers
from tests.cli.test_commands import rows_of
from tests.reference import APPROXIMATE_CASES, check_hits, clustered

X, y, Q, y_of_Q = clustered(6000, 24, queries=1000)
HANG = 120  # seconds after which a call is taken to wait for ever


@pytest.fixture(scope="module")
def client():
    # Or the cluster gives up for good on a killed worker that is slow to come back.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patient, two_workers() as client:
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


@pytest.mark.parametrize("kind", APPROXIMATE_CASES)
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
    cli(f"build train.parquet --metric euclidean --shards 4 --kind flat -k 5 -o i.knn {address}")
    assert "held-out" in cli(f"build train.parquet --shards 2 -o j.knn {address}").stdout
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


@pytest.mark.parametrize(
    ("task", "large"),
    [("build", 10**9), pytest.param("search", 10**9, marks=pytest.mark.slow), ("search", 1)],
)
def test_a_worker_that_dies_changes_no_answer(client, task, large, tmp_path, monkeypatch):
    monkeypatch.setattr("ann_knn.sharding.cluster.LARGE_MESSAGE", large)
    options = {"kind": "ivf", "recall": 0.9, "labels": y}
    calm = Index.build_sharded(X, tmp_path / "calm.knn", 4, client, **options).search(Q)
    client.register_plugin(Assassin(task, tmp_path / "killed"))
    try:
        if task == "build":
            Index.build_sharded(X, tmp_path / "calm.knn", 4, client, **options)
        same(Index.load(tmp_path / "calm.knn", client=client).search(Q), calm)
    finally:
        client.wait_for_workers(2, HANG)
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
        monkeypatch.setattr(client, "scatter", scatter)
        client.cancel(sent := scatter(*arguments, **options))
        return sent

    monkeypatch.setattr("ann_knn.sharding.cluster.LARGE_MESSAGE", 1)
    monkeypatch.setattr(client, "scatter", lose)
    same(index.search(Q), Index.load(tmp_path / "i").search(Q))


@contextmanager
def local_cluster(workers, **options):
    """Workers in this process start at once, and can be patched."""
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **{"processes": False, "memory_limit": 0} | options,
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def started(function, *arguments):
    """On a daemon thread, so that a hang fails one test and does not stop the run."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def wait_until(condition):
    deadline = time.monotonic() + HANG
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def scale(client, workers):
    client.cluster.scale(workers)
    wait_until(lambda: len(client.nthreads()) == workers)


def set_status(client, addresses, status):
    def change(dask_worker):
        dask_worker.status = status

    client.run(change, workers=addresses)


def held_shards(client, path):
    def held():
        return [m.shard.number for p, m in worker._held.items() if p.is_relative_to(path.parent)]

    return sorted(sorted(numbers) for numbers in client.run(held).values())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """An index of four shards, and its answers."""
    path = tmp_path_factory.mktemp("saved") / "i.knn"
    return path, Index.build_sharded(X, path, 4, kind="flat", labels=y).search(Q)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("ann_knn.sharding.cluster.POLL_INTERVAL", 0.02)
    monkeypatch.setattr("ann_knn.sharding.cluster.STALL_TIMEOUT", 0.2)
    monkeypatch.setattr("ann_knn.sharding.cluster.WORKER_TIMEOUT", 0.5)


def search_until_paused(client, index, workers):
    """A search whose first task pauses each of `workers`, so that its next task waits there."""

    class Gate(WorkerPlugin):
        """Defined here, so that a worker need not import this module and all that it uses."""

        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **details):
            if finish == "executing" and key.startswith("ann-knn-search"):
                self.worker.loop.add_callback(setattr, self.worker, "status", Status.paused)

    async def install(dask_worker):
        await dask_worker.plugin_add(Gate(), name="gate")

    def paused():
        statuses = client.run(lambda dask_worker: dask_worker.status, workers=workers)
        return set(statuses.values()) == {Status.paused}

    client.run(install, workers=workers)
    search = started(index.search, Q)
    wait_until(paused)
    return search


@pytest.mark.parametrize("large", [1, 10**9])
def test_a_search_outlasts_the_replacement_of_every_worker(saved, large, monkeypatch):
    monkeypatch.setattr("ann_knn.sharding.cluster.LARGE_MESSAGE", large)
    path, expected = saved
    with local_cluster(2) as client:
        index = Index.load(path, client=client)
        search = search_until_paused(client, index, list(client.nthreads()))
        scale(client, 0)
        assert not search.done()
        scale(client, 2)
        same(search.result(HANG), expected)


def test_a_search_outlasts_a_restart(client, saved):
    path, expected = saved
    index = Index.load(path, client=client)
    # Dask resumes a worker that has memory to spare, unless its monitor is stopped.
    client.run(lambda dask_worker: dask_worker.periodic_callbacks["memory_monitor"].stop())
    search = search_until_paused(client, index, list(client.nthreads()))
    client.restart()
    same(search.result(HANG), expected)
    same(index.search(Q), expected)


def test_an_adaptive_cluster_grows_from_no_workers(saved):
    path, expected = saved
    with local_cluster(0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=100)
        same(Index.load(path, client=client).search(Q), expected)


def test_no_workers_is_an_error_until_one_comes(saved, impatient, tmp_path):
    path, expected = saved
    with local_cluster(1) as client:
        index = Index.load(path, client=client)
        search = search_until_paused(client, index, list(client.nthreads()))
        scale(client, 0)
        with pytest.raises(AnnKnnError, match="worker"):
            search.result(HANG)
        with pytest.raises(AnnKnnError, match="no worker"):
            Index.build_sharded(X, tmp_path / "i", 2, client)
        scale(client, 1)
        same(index.search(Q), expected)


def test_a_paused_worker_is_passed_over_and_all_paused_is_an_error(saved, impatient):
    path, expected = saved
    with local_cluster(2) as client:
        index = Index.load(path, client=client)
        first, second = client.nthreads()
        same(search_until_paused(client, index, [first]).result(HANG), expected)
        set_status(client, [second], Status.paused)
        with pytest.raises(AnnKnnError, match=r"paused.*more memory"):
            started(index.search, Q).result(HANG)


@pytest.mark.parametrize("closed", ["client", "scheduler"])
def test_a_lost_scheduler_is_an_error(saved, closed):
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}), local_cluster(1) as client:
        index = Index.load(saved[0], client=client)
        search = search_until_paused(client, index, list(client.nthreads()))
        if closed == "client":
            client.close()
        else:
            client.cluster.sync(client.cluster.scheduler.close)
        with pytest.raises(AnnKnnError, match="new client"):
            search.result(HANG)
        with pytest.raises(AnnKnnError, match="new client"):
            index.search(Q)


def test_a_shard_that_kills_every_worker_is_an_error(client, saved, monkeypatch):
    def search(*arguments):
        os._exit(1)

    index = Index.load(saved[0], client=client)
    monkeypatch.setattr("ann_knn.sharding.cluster.MAX_ATTEMPTS", 2)
    monkeypatch.setattr(worker, "search", search)
    with pytest.raises(AnnKnnError, match=r"died.*more memory"):
        started(index.search, Q).result(HANG)
    client.restart()


def test_a_worker_without_memory_is_an_error(saved, monkeypatch):
    def search(*arguments):
        raise MemoryError

    monkeypatch.setattr(tasks, "search", search)
    with local_cluster(1) as client, pytest.raises(AnnKnnError, match="out of memory"):
        Index.load(saved[0], client=client).search(Q)


def test_each_shard_is_held_by_one_worker_however_busy_or_late(client, saved):
    path, expected = saved
    client.wait_for_workers(2, HANG)
    first, _ = client.nthreads()
    client.run(lambda dask_worker: dask_worker.periodic_callbacks["memory_monitor"].stop())
    set_status(client, [first], Status.paused)
    index = Index.load(path, client=client)
    assert [0, 1, 2, 3] in held_shards(client, path)
    set_status(client, [first], Status.running)
    client.wait_for_workers(2, HANG)
    busy = client.submit(time.sleep, 1.5, workers=[first])  # which invites stealing
    same(index.search(Q), expected)
    busy.result()
    assert held_shards(client, path) == [[0, 2], [1, 3]]


@pytest.mark.skipif(not psutil.LINUX, reason="other systems count mapped pages differently")
@pytest.mark.parametrize(
    ("shards", "memory"), [pytest.param(1, "100MB", marks=pytest.mark.slow), (8, None)]
)
def test_shards_beyond_a_workers_memory_limit_are_searched(shards, memory, tmp_path):
    rows = np.random.default_rng(0).random((160_000, 512), np.float32)  # 330 MB
    options = {"kind": "flat", "metric": "euclidean", "memory": memory}
    Index.build_sharded(rows, tmp_path / "i", shards, **options)
    with local_cluster(1, processes=True, memory_limit="430MB") as client:
        processes = client.run(os.getpid)
        index = Index.load(tmp_path / "i", client=client)
        for row in (0, 80_000, 159_999):
            hits = started(index.search, rows[[row]], 1).result(HANG)
            assert hits.ids.tolist() == [[row]]
        assert client.run(os.getpid) == processes


def test_threads_share_a_client_with_no_warning_and_no_filter(client, tmp_path, monkeypatch):
    rows = np.random.default_rng(0).random((3000, 2000), np.float32)  # 12 MB a shard
    submit = client.submit

    def checked_submit(*arguments, **options):
        assert warnings.filters is filters
        return submit(*arguments, **options)

    monkeypatch.setattr(client, "submit", checked_submit)
    with warnings.catch_warnings(), ThreadPoolExecutor(4) as pool:
        warnings.filterwarnings("error", "Sending large graph")
        filters = warnings.filters
        index = Index.build_sharded(rows, tmp_path / "i", 2, client, kind="flat")
        for hits in pool.map(lambda _: index.search(rows[:1500], 1), range(4)):
            assert hits.ids.ravel().tolist() == list(range(1500))


def test_an_index_loaded_in_this_process_does_not_need_its_shards(tmp_path):
    expected = Index.build_sharded(X, tmp_path / "i", 2, labels=y).search(Q)
    index = Index.load(tmp_path / "i")
    for shard in (tmp_path / "i.shards").iterdir():
        shard.write_bytes(b"")
    same(index.search(Q), expected)


def test_a_shard_that_is_overwritten_under_workers_is_an_error(client, tmp_path):
    index = Index.build_sharded(X, tmp_path / "i", 2, client, kind="flat", labels=y)
    expected = index.search(Q)
    shard = min((tmp_path / "i.shards").iterdir())
    content = shard.read_bytes()
    middle = len(content) // 2
    for damaged in (b"", content[:middle] + b"damage" + content[middle + len(b"damage") :]):
        shard.write_bytes(damaged)
        with pytest.raises(AnnKnnError, match=r"damaged|not an ann-knn index"):
            index.search(Q)
        with pytest.raises(AnnKnnError, match="overwritten"):
            index.get(0)
    shard.write_bytes(content)
    same(index.search(Q), expected)
