from pathlib import Path

import numpy as np
import pytest

from ann_knn import AnnKnnError
from tests.readers.helpers import X, load, write_lines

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
