import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest

from ann_knn import AnnKnnError
from ann_knn.readers import ReadOptions, read
from tests.readers.helpers import load, write_lines

CONTENT = b"1 1:0.5 3:2\n-1 2:4\n"


@pytest.mark.parametrize("packing", ["gz", "bz2", "xz", "zst", "zip"])
def test_every_packing(packing):
    path = Path(f"t.svm.{packing}")
    if packing == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("t.svm", CONTENT)
    elif packing == "zst":
        path.write_bytes(pa.compress(CONTENT, "zstd", asbytes=True))
    else:
        path.write_bytes({"gz": gzip, "bz2": bz2, "xz": lzma}[packing].compress(CONTENT))
    assert load(path).X.tolist() == [[0.5, 0, 2], [0, 4, 0]]


@pytest.mark.parametrize("start", ["1", "1 ", "+1\r", "# made\n1 # none", "\ufeff1", "1.0e+00"])
def test_a_first_row_of_zeros(start):
    table = load(write_lines("t.txt", [start, "2 2:4"]))
    assert (table.X.tolist(), table.labels.tolist()) == ([[0, 0], [0, 4]], [1, 2])


@pytest.mark.parametrize("padding", range(8))
def test_a_first_row_longer_than_the_start_that_is_looked_at(padding):
    pairs = " ".join(f"{n}:0.5" for n in range(1, 1001))
    assert load(write_lines("t.txt", [f"1 {' ' * padding}{pairs}"])).X.shape == (1, 1000)


@pytest.mark.parametrize(
    "lines",
    [
        ["1,2 1:1"],
        ["1 1:1", "0,2 1:1"],
        [" 1:1", "1,2 1:1"],
        ["1,2", "1 1:1"],
        ["1 9 3", "1,2 1:1"],
    ],
)
def test_several_labels_a_row_are_refused(lines):
    with pytest.raises(AnnKnnError, match="multi-label libsvm"):
        load(write_lines("t.txt", lines))


@pytest.mark.parametrize("column", [2**31, 2**70])
def test_a_huge_column_number_is_refused(column):
    with pytest.raises(AnnKnnError, match="the limit is"):
        load(write_lines("t.svm", [f"1 1:1 {column}:1"]))


def test_libsvm_queries_line_up_with_the_training_columns(tmp_path):
    for first in (0, 1):
        (tmp_path / "a").write_text(f"1 {first}:1 {first + 2}:3\n-1 {first + 1}:2\n")
        (tmp_path / "q").write_text(f"0 {first + 1}:5\n")
        layout = read(str(tmp_path / "a")).layout
        assert read(str(tmp_path / "q"), ReadOptions(queries=True), layout).X.tolist() == [
            [0, 5, 0]
        ]
