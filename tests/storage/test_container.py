import json
import os
import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ann_knn import AnnKnnError, Index, KNNClassifier
from ann_knn.storage import container
from tests.reference import clustered

X, y, Q, _ = clustered(800, 16)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "índice 名.knn"
    Index.build(X, kind="ivfpq", labels=y, ids=[f"r{i}" for i in range(len(X))], recall=0.9).save(
        path
    )
    return path


def test_the_file_is_a_plain_zip_of_aligned_arrays(path):
    with np.load(path, allow_pickle=False) as archive:
        np.testing.assert_array_equal(archive["vectors/data"], X)
        assert json.loads(archive["manifest.json"])["format_version"] == 4
    for array in container.read(path, mmap=True)[1].values():
        assert array.ctypes.data % 64 == 0


@pytest.mark.parametrize("mmap", [False, True])
def test_a_truncated_file_is_refused(path, mmap):
    whole = path.read_bytes()
    for size in (60, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(AnnKnnError, match="truncated or damaged"):
            Index.load(path, mmap)


def test_a_zeroed_page_fails_its_checksum(path):
    whole = path.read_bytes()
    path.write_bytes(whole[:8192] + bytes(4096) + whole[12288:])
    with pytest.raises(AnnKnnError, match="fails its checksum"):
        Index.load(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    whole, expected = path.read_bytes(), Index.load(path).search(Q[:20])
    refused = 0
    for place in [*range(0, len(whole), 997), *range(len(whole) - 900, len(whole), 7)]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            hits = Index.load(path).search(Q[:20])
        except AnnKnnError:
            refused += 1
        else:
            np.testing.assert_array_equal(hits.ids, expected.ids)
    assert refused > len(whole) // 997


def test_foreign_files_are_refused(path):
    np.savez(path.with_suffix(".npz"), X=X)
    for content in (b"", b"a,b\n", pickle.dumps(X), path.with_suffix(".npz").read_bytes()):
        path.write_bytes(content)
        with pytest.raises(AnnKnnError, match="not an ann-knn index"):
            Index.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    container.write(path, container.Contents({"format_version": container.FORMAT_VERSION + 1}, {}))
    with pytest.raises(AnnKnnError, match="Upgrade ann-knn"):
        Index.load(path)


def test_a_pickled_array_is_never_loaded(path):
    with zipfile.ZipFile(path, "w") as archive:
        manifest = {"format": "ann-knn", "format_version": 1, "arrays": ["a"]}
        archive.writestr("manifest.json", json.dumps(manifest))
        with archive.open("a.npy", "w") as member:
            np.save(member, np.array([print], object))
    with pytest.raises(AnnKnnError, match="not a plain array"):
        Index.load(path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_full_disk_leaves_the_old_file_whole(path):
    program = """
import resource, sys, ann_knn
index = ann_knn.Index.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    index.save(sys.argv[1])
except ann_knn.AnnKnnError as error:
    print(ascii(error))
"""
    before = path.read_bytes()
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert "Nothing was replaced" in done.stdout
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_saving_over_a_mapped_index_keeps_both_and_the_permissions(path):
    path.chmod(0o600)
    expected, mapped = Index.load(path).search(Q).ids, Index.load(path, mmap=True)
    mapped.save(path)
    np.testing.assert_array_equal(mapped.search(Q).ids, expected)
    np.testing.assert_array_equal(Index.load(path).search(Q).ids, expected)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("size", ["small", "large", "limited"])
def test_a_loaded_index_does_not_depend_on_its_file(tmp_path, monkeypatch, size):
    if size == "large":
        monkeypatch.setattr("ann_knn.support.allocation.SPILL_BYTES", 1000)
    built = Index.build(X, memory="1MB" if size == "limited" else None)
    built.save(path := tmp_path / "i")
    loaded = Index.load(path)
    with open(path, "r+b") as file:
        file.write(bytes(path.stat().st_size))
    np.testing.assert_array_equal(loaded.search(Q).ids, built.search(Q).ids)


@pytest.mark.parametrize("queries", [1, 100])
def test_a_mapped_flat_index_keeps_no_copy_of_its_rows(tmp_path, queries):
    rows, _, Q, _ = clustered(20_000, 64)
    built = Index.build(rows, kind="flat")
    built.save(tmp_path / "i")
    expected, mapped = built.search(Q[:queries]).ids, Index.load(tmp_path / "i", mmap=True)
    tracemalloc.start()
    ids = mapped.search(Q[:queries]).ids
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < rows.nbytes / 10
    np.testing.assert_array_equal(ids, expected)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs a list of mapped files")
@pytest.mark.parametrize("opener", [Index, KNNClassifier])
def test_a_mapped_file_is_released_before_it_is_replaced(path, monkeypatch, opener):
    Index.build(X, labels=y, metadata={"odd": y % 2}).save(path)
    mapped, replace, seen = opener.load(path, mmap=True), os.replace, []

    def is_mapped():
        return str(path) in Path("/proc/self/maps").read_text()

    monkeypatch.setattr(os, "replace", lambda *paths: (seen.append(is_mapped()), replace(*paths)))
    seen.append(is_mapped())
    mapped.save(path)
    assert seen == [True, False]
