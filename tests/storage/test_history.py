"""A journal belongs to one history of one file."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from ann_knn import AnnKnnError, Index
from ann_knn.storage import session
from ann_knn.support import atomic_files

X = np.random.default_rng(0).normal(size=(400, 6)).astype(np.float32)
KILL = "os.kill(os.getpid(), 9)"
pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs kill -9")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Index.build(X, metadata={"note": ["SECRET"] + ["plain"] * 399}).save("i.knn")
    return Path("i.knn")


def write(*statements):
    start = "import os, shutil; from ann_knn import Index; index = Index.open('i.knn')"
    subprocess.run([sys.executable, "-c", "; ".join([start, *statements])], check=False)


@pytest.mark.parametrize("restore", [shutil.copy, shutil.copy2, os.replace])
def test_a_copy_from_any_moment_is_itself_when_it_is_put_back(path, restore):
    shutil.copy(path, "before")
    write(
        "shutil.copy('i.knn', 'opened')",
        "index.remove(1)",
        "shutil.copy('i.knn', 'during')",
        "index.remove(2)",
        KILL,
    )
    assert len(Index.load(path)) == 398
    for backup in ("before", "opened", "during"):
        restore(backup, path)
        assert len(Index.load(path)) == 400
    with Index.open(path) as index:
        assert len(index) == 400


def test_a_file_keeps_its_journal_when_it_is_touched_or_both_are_copied(path):
    write("index.remove(1)", KILL)
    os.utime(path)
    os.mkdir("elsewhere")
    for file in Path().glob("i.knn*"):
        shutil.copy(file, "elsewhere")
    assert len(Index.load(path)) == len(Index.load("elsewhere/i.knn")) == 399


def test_a_writer_notices_a_copy_that_is_put_back_under_it(path):
    index = Index.open(path)
    shutil.copy(path, "backup")
    index.remove(1)
    shutil.copy("backup", path)
    for attempt in (lambda: index.remove(2), index.close):
        with pytest.raises(AnnKnnError, match="no longer matches"):
            attempt()
    assert len(Index.load(path)) == 400


def test_a_normal_exit_leaves_one_file_without_the_removed_row(path):
    write("index.remove(0)")
    assert os.listdir() == ["i.knn"]
    assert b"SECRET" not in path.read_bytes()


def test_the_journal_is_bounded_in_bytes(path, monkeypatch):
    monkeypatch.setattr(session, "FOLDED_BYTES", 100_000)
    with Index.open(path) as index:
        for number in range(40):
            index.update(5, metadata={"page": f"{number}" * 15_000})
            assert atomic_files.journal_of(path).stat().st_size < 300_000
        assert Index.load(path).get([5]).metadata["page"][0] == "39" * 15_000


def test_a_save_waits_for_an_editor_and_is_refused_by_an_open_index(path):
    other = Index.build(X[:7])
    saver = threading.Thread(target=other.save, args=[path])
    write("index.remove(1)", KILL)  # whose journal must not make an editor pass for a writer
    with Index.editing(path) as index:
        saver.start()
        saver.join(1.5)
        index.remove(2)
        assert len(Index.load(path)) == 399
    saver.join()
    with Index.open(path) as index:
        assert len(index) == 7
        with pytest.raises(AnnKnnError, match="open for writing"):
            other.save(path)
