import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from ann_knn import AnnKnnError
from tests.readers.helpers import joined, load, write_lines


@pytest.mark.parametrize("delimiter", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("rows", [(0, 7), (5,), (5, 9), (250, 260), (250,)])
@pytest.mark.parametrize("word", ['"', '"w'])
@pytest.mark.parametrize("last", [False, True])
def test_a_stray_quote_swallows_no_rows(delimiter, rows, word, last):
    words = [word if n in rows else f"w{n % 200}" for n in range(300)]
    cells = [[n + 0.5, n % 7 + 0.5] for n in range(300)]
    lines = [
        joined([*row, text] if last else [text, *row], delimiter)
        for row, text in zip(cells, words, strict=True)
    ]
    table = load(write_lines("t.txt", lines), no_label=True)
    assert table.X.tolist() == cells
    assert [column.to_pylist() for column in table.metadata.values()] == [words]


@pytest.mark.parametrize("note", ["one\ntwo", "a, b\nc", "1,2\n3"])
def test_a_quoted_cell_may_span_lines(note):
    pd.DataFrame({"x": [0.5, 1.5, 2.5], "note": ["p", note, "q"]}).to_csv("t.csv", index=False)
    assert load("t.csv", no_label=True).metadata["note"].to_pylist() == ["p", note, "q"]


@pytest.mark.parametrize("first", [0, 250])
@pytest.mark.parametrize("delimiter", [", ", "; ", ",   "])
def test_a_quoted_cell_after_a_space(first, delimiter):
    labels = ["x" if n < first else f"{'xy'[n % 2]}{delimiter}0" for n in range(300)]
    lines = [joined([n + 0.5, 2.5, f'"{label}"'], delimiter) for n, label in enumerate(labels)]
    assert load(write_lines("t.csv", lines)).labels.tolist() == labels


def test_a_hash_among_words_starts_no_comment():
    lines = ["# two columns", "a 0.5 x", "# 1.5 y", "b 2.5 x", "# 3.5 y"]
    assert load(write_lines("t.txt", lines), label="3").X.ravel().tolist() == [0.5, 1.5, 2.5, 3.5]


def test_long_cells_are_read_and_the_limit_of_the_process_stays():
    write_lines("t.csv", ["v,label", *[f'"{[0.125] * 30_000}",x'] * 2])
    program = (
        "import csv; limit = csv.field_size_limit(); from ann_knn.readers import read;"
        "assert read('t.csv').X.shape == (2, 30_000); assert csv.field_size_limit() == limit"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.filterwarnings("error")
def test_a_late_short_line_in_another_encoding_gets_one_error():
    Path("t.csv").write_bytes(b"0.5,1.5,x\n" * 9000 + b"caf\xe9\n")
    with pytest.raises(AnnKnnError, match="--encoding"):
        load("t.csv")
