import multiprocessing
import os
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest

from ann_knn import AnnKnnError, Index
from ann_knn.cli.running import running
from ann_knn.support.atomic_files import replacing

NOBODY = 65534
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_root = pytest.mark.skipif(os.name != "posix" or os.getuid() != 0, reason="needs root")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def exit_status(job):
    process = multiprocessing.get_context("fork").Process(target=job)
    process.start()
    process.join(60)
    process.kill()
    return process.exitcode


def stopped_while_writing(path, number):
    def job():
        with running(), replacing(path) as file:
            file.write(b"half")
            signal.raise_signal(number)

    return exit_status(job)


@needs_fork
def test_a_terminated_command_removes_its_temporary_file(tmp_path):
    assert stopped_while_writing(tmp_path / "a", signal.SIGTERM) == 128 + signal.SIGTERM
    assert not os.listdir(tmp_path)


@needs_fork
def test_the_next_writer_removes_what_a_killed_one_left_and_nothing_in_use(tmp_path):
    stopped_while_writing(tmp_path / "a", signal.SIGKILL)
    assert len(os.listdir(tmp_path)) == 1
    with replacing(tmp_path / "b") as outer, replacing(tmp_path / "c"):
        outer.write(b"whole")
    assert sorted(os.listdir(tmp_path)) == ["b", "c"]
    assert (tmp_path / "b").read_bytes() == b"whole"


@needs_fork
@pytest.mark.parametrize("start", ["x" * 60, "é" * 120])
def test_long_names_have_locks_of_their_own(tmp_path, start):
    first, second = tmp_path / f"{start}1.knn", tmp_path / f"{start}2.knn"
    for path in (first, second):
        Index.build(np.eye(3)).save(path)

    def job():
        with Index.editing(first), Index.editing(second) as index:
            index.remove(0)

    assert exit_status(job) == 0
    assert len(Index.load(second)) == 2


def test_editing_a_file_inside_its_own_edit_is_refused(tmp_path):
    Index.build(np.eye(3)).save(path := tmp_path / "i")
    with Index.editing(path), pytest.raises(AnnKnnError, match="being edited"):
        Index.editing(path).__enter__()


@needs_root
@pytest.mark.parametrize("folder_mode", [0o777, 0o1777])
def test_an_edit_by_root_leaves_the_file_to_its_owner(folder_mode):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, folder_mode)
        Index.build(np.eye(3)).save(path := Path(folder, "i"))
        os.chown(path, NOBODY, NOBODY)
        path.chmod(0o640)

        def edit(row):
            with Index.editing(path) as index:
                index.remove(row)

        def edit_as_the_owner():
            os.setgid(NOBODY)
            os.setuid(NOBODY)
            edit(1)

        edit(0)
        status = path.stat()
        assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (NOBODY, NOBODY, 0o640)
        assert exit_status(edit_as_the_owner) == 0
        assert Index.load(path).ids().tolist() == [2]
