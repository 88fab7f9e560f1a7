import gzip
import struct
from pathlib import Path

import numpy as np
import pytest

from ann_knn import AnnKnnError
from ann_knn.readers import ReadOptions, read
from tests.readers.helpers import ROWS, X, load, write_lines

LABELS = ["a", "b"] * 20


def labels_from(lines):
    np.save("x.npy", X)
    return load("x.npy", label_file=write_lines(Path("y.txt"), lines)).labels.tolist()


@pytest.mark.parametrize("delimiter", ["\t", ",", ";", "|", " ", ", "])
def test_the_label_is_one_column_of_several(delimiter):
    assert (
        labels_from([f"source{delimiter}label", *(f"web{delimiter}{c}" for c in LABELS)]) == LABELS
    )
    assert labels_from(f"{n}.jpg{delimiter}{c}" for n, c in enumerate(LABELS)) == LABELS


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"])
@pytest.mark.parametrize("header", [[], ["kind,source"]])
def test_columns_are_never_glued_together(delimiter, header):
    lines = [*header, *(f"{label},web" for label in LABELS)]
    with pytest.raises(AnnKnnError, match="several columns"):
        labels_from(line.replace(",", delimiter) for line in lines)


@pytest.mark.parametrize(
    "pair",
    [
        ["\x85", "\xa0"],
        ["\u2028", "a"],
        ['"', '"we'],
        ["#", ","],
        [",", "a"],
        ["big cat", "big dog"],
        ["class 1", "class 2"],
        ["tench, Tinca tinca", "goldfish"],
    ],
)
def test_one_label_a_line_stays_as_it_is(pair):
    assert labels_from(pair * 20) == pair * 20


def test_labels_that_all_have_commas_are_quoted_or_headed():
    labels = ["Doe, J", "Roe, R"] * 20
    assert labels_from(f'"{label}"' for label in labels) == labels
    assert labels_from(["label", *labels]) == labels


def test_a_label_file_keeps_the_label_column_out_of_the_features(tmp_path):
    (tmp_path / "t.csv").write_text("a,label\n1.5,0\n2.5,1\n")
    np.save(tmp_path / "y.npy", [b"u", b"v"])
    table = read(str(tmp_path / "t.csv"), ReadOptions(label_file=tmp_path / "y.npy"))
    assert (table.X.tolist(), table.labels.tolist()) == ([[1.5], [2.5]], ["u", "v"])


def test_idx_images_find_their_labels(tmp_path):
    images, path = bytes(range(12)), tmp_path / "a-images-idx3-ubyte.gz"
    path.write_bytes(gzip.compress(struct.pack(">4I", 0x803, 2, 2, 3) + images))
    (tmp_path / "a-labels-idx1-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">2I2B", 0x801, 2, 7, 3))
    )
    table = read(str(path))
    assert (table.X.tolist(), table.labels.tolist()) == (
        np.arange(12).reshape(2, 6).tolist(),
        [7, 3],
    )
    path.write_bytes(gzip.compress(struct.pack(">4I", 0x803, 2**20, 2, 3) + images))
    with pytest.raises(AnnKnnError, match="not the size that its header gives"):
        read(str(path))


@pytest.mark.parametrize("header", ["", "label\n"])
def test_labels_from_a_text_file(tmp_path, header):
    np.save(tmp_path / "x.npy", ROWS)
    (tmp_path / "y.txt").write_text(header + "big cat\ndog\nbig cat\n")
    table = read(str(tmp_path / "x.npy"), ReadOptions(label_file=tmp_path / "y.txt"))
    assert table.labels.tolist() == ["big cat", "dog", "big cat"]


def test_a_label_file_goes_by_id_and_its_header_is_no_label(text, tmp_path):
    (labels := tmp_path / "y.csv").write_text("id,label\nc,3\na,1\nb,2\nd,4\n")
    assert text("id,v\na,.5\nb,.6\nc,.7\n", label_file=labels).labels.tolist() == [1, 2, 3]
    with pytest.raises(AnnKnnError, match="no label for the id 'e'"):
        text("id,v\na,.5\ne,.6\n", label_file=labels)
    labels.write_text(",0\n0,u\n1,v\n2,u\n")
    assert text(".5\n.6\n.7\n", label_file=labels).labels.tolist() == ["u", "v", "u"]
    labels.write_text("label\nu\nv\n")
    with pytest.raises(AnnKnnError, match="2 labels for 3 rows"):
        text(".5\n.6\n.7\n", label_file=labels)
