"""`Index.open`: durable changes, whatever becomes of the process or the disk."""

import datetime
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from uuid import UUID

import numpy as np
import pytest

from ann_knn import AnnKnnError, Index
from ann_knn.storage import session
from ann_knn.support.atomic_files import journal_of
from tests.reference import clustered

X, y, *_ = clustered(3000, 8)
needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture
def path(tmp_path):
    Index.build(X[:200], "euclidean", labels=y[:200]).save(tmp_path / "i.knn")
    return tmp_path / "i.knn"


def contents(index):
    rows = index.get(index.ids())
    metadata = {name: values.tolist() for name, values in rows.metadata.items()}
    return rows.ids.tolist(), rows.vectors.tolist(), rows.labels.tolist(), metadata


def all_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


def test_every_load_sees_each_change_and_closing_leaves_one_file(path, cli):
    with Index.open(path) as index:
        for change in (
            lambda: index.add(
                X[200:202], labels=[7, 8], metadata=[{"on": datetime.date.today()}, {}]
            ),
            lambda: index.add(X[202], ids=5, labels=1, replace=True),
            lambda: index.update([0, 1], labels=9, metadata=[{"tags": ["a"]}, {"n": 1}]),
            lambda: index.remove(where={"label": 2}),
            lambda: index.rebuild("flat"),
            lambda: index.add(X[203], labels=1),
        ):
            change()
            assert contents(Index.load(path)) == contents(Index.load(path, True)) == contents(index)
        assert f'"rows": {len(index)}' in cli("info i.knn --json").stdout
    assert os.listdir(path.parent) == ["i.knn"]
    assert contents(Index.load(path)) == contents(index)
    with pytest.raises(AnnKnnError, match="closed"):
        index.remove(0)


def test_an_empty_index_with_uuids_grows_through_the_journal(tmp_path):
    Index.empty(8).save(tmp_path / "i")
    with Index.open(tmp_path / "i") as index:
        index.add(X[:3], ids=[UUID(int=n) for n in range(3)], labels=["a", "b", "c"])
        index.remove(UUID(int=1))
        index.update(UUID(int=2), "z")
        assert contents(Index.load(tmp_path / "i")) == contents(index)


def test_other_writers_get_an_error(path, cli, monkeypatch):
    monkeypatch.setattr("ann_knn.support.atomic_files.PATIENCE_SECONDS", 0.01)
    with Index.open(path) as index:
        for write in (Index.open, Index.build(X[:5]).save):
            with pytest.raises(AnnKnnError, match="open for writing elsewhere"):
                write(path)
        assert "open for writing elsewhere" in cli("remove i.knn 3", status=2).output
        index.remove(4)
        index.save(path)
        os.utime(path, (0, 0))  # which changes nothing in it
        index.remove(5)
    assert len(Index.load(path)) == 198


def test_a_journal_applies_to_no_other_file(path, tmp_path):
    shutil.copy(path, old := tmp_path / "old")
    Index.build(X[500:700], "euclidean", labels=y[:200]).save(other := tmp_path / "other")
    index = Index.open(path)
    index.remove(0)
    index.save(path)
    index.remove(1)
    for replacement in (old, other):  # the first lacks a change that the journal has dropped
        os.replace(replacement, path)
        assert len(Index.load(path)) == 200
    with pytest.raises(AnnKnnError, match="replaced"):
        index.remove(2)
    with pytest.raises(AnnKnnError, match="replaced"):
        index.close()
    assert Index.load(path).get(0).vectors.tolist() == [X[500].tolist()]


def test_a_removal_is_erased_while_the_index_stays_open(path, monkeypatch):
    monkeypatch.setattr(session, "ERASE_SECONDS", 0.1)
    traces = [X[7].tobytes(), X[900].tobytes(), b"SECRET"]
    path.chmod(0o600)
    with Index.open(path) as index:
        assert journal_of(path).stat().st_mode == path.stat().st_mode
        added = index.add(X[900], labels=1, metadata=[{"note": "SECRET"}])
        assert all(trace in all_bytes(path.parent) for trace in traces)
        index.remove([7, *added])
        for _ in range(300):
            time.sleep(0.1)
            with index._session._folding:
                if not any(trace in all_bytes(path.parent) for trace in traces):
                    return
    pytest.fail("the removed rows are still on the disk")


def test_erasing_outlasts_the_main_thread_and_holds_no_process_up(path):
    program = f"""
import threading, time, ann_knn, ann_knn.storage.session as session
session.ERASE_SECONDS = 0
index = ann_knn.Index.open({str(path)!r})

def work():
    threading.main_thread().join()
    time.sleep(2 * session.POLL_SECONDS)
    index.remove(7)
    while index._session._folded == 0:
        time.sleep(0.05)

threading.Thread(target=work).start()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
    assert X[7].tobytes() not in path.read_bytes()


def step(index, number):
    """One of a fixed series of changes, each of which changes one row."""
    if number % 3 == 2:
        index.remove(index.ids()[0])
    elif number % 3 == 1:
        index.update(index.ids()[-1], labels=number)
    else:
        index.add(X[number % len(X)], labels=0)


def in_child(job):
    child = multiprocessing.get_context("fork").Process(target=job)
    child.start()
    return child


@needs_fork
def test_no_acknowledged_change_is_lost_to_a_kill(path, monkeypatch):
    monkeypatch.setattr(session, "POLL_SECONDS", 0.001)
    monkeypatch.setattr(session, "MAX_ENTRIES", 3)  # so that it is nearly always folding
    model, rng = Index.load(path), np.random.default_rng(0)
    acknowledged = multiprocessing.RawValue("i", 0)

    def write():
        while True:
            with Index.open(path) as index:
                for _ in range(15):
                    step(index, index.snapshot.changes)
                    acknowledged.value = index.snapshot.changes

    for round_ in range(25):
        child = in_child(write)
        # Half the kills may come while it opens the file, and half after some changes.
        wanted = model.snapshot.changes + 2 if round_ % 2 else 0
        while acknowledged.value < wanted and child.is_alive():
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.1))
        child.kill()
        child.join()
        assert child.exitcode == -signal.SIGKILL
        loaded = Index.load(path)
        assert loaded.snapshot.changes >= max(acknowledged.value, model.snapshot.changes)
        for number in range(model.snapshot.changes, loaded.snapshot.changes):
            step(model, number)
        assert contents(loaded) == contents(model)
    assert acknowledged.value > 20


@needs_fork
def test_commands_take_over_from_a_killed_writer(path, cli):
    def write():
        Index.open(path).remove(0)
        os.kill(os.getpid(), signal.SIGKILL)

    in_child(write).join()
    np.save("rows.npy", X[:9])
    assert "--force" in cli("build rows.npy -o i.knn", status=2).output
    cli("remove i.knn 1")
    assert not journal_of(path).exists()
    assert Index.load(path).ids().tolist() == [*range(2, 200)]


@needs_fork
def test_a_full_disk_refuses_a_change_and_loses_none(path):
    import resource

    acknowledged = multiprocessing.RawValue("i", 0)

    def write():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        index = Index.open(path)
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
        with pytest.raises(AnnKnnError, match="free space"):
            for start in range(0, len(X), 10):
                index.add(X[start : start + 10], labels=y[start : start + 10])
                acknowledged.value = len(index)
        assert len(index) == acknowledged.value
        index.update(0, metadata={"waits": "in the journal"})
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        with pytest.raises(AnnKnnError, match="free space"):
            index.close()

    child = in_child(write)
    child.join()
    assert child.exitcode == 0
    assert len(Index.load(path)) == acknowledged.value > 200
    Index.open(path).close()
    assert os.listdir(path.parent) == ["i.knn"]
    assert len(Index.load(path)) == acknowledged.value
