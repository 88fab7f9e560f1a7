import gzip
from pathlib import Path

import pytest

from ann_knn import AnnKnnError
from tests.readers.helpers import load, write_lines

HEADER = [
    "% it's a comment",
    "@RELATION 'the weather'",
    "@attribute 'wind speed' REAL",
    "@attribute\tdays\tinteger % counted",
    "@attribute note string",
    '@attribute seen date "yyyy-MM-dd"',
    "@attribute play{'not now',yes}",
    "",
    "@DATA",
]


def test_quoted_missing_and_sparse_values():
    rows = [
        r"1.5, 2, 'it\'s 5%, or {so}', 2024-01-02, yes",
        '2.5,3,"007",?,"not now" % late',
        "{0 3.5, 2 '?', 4 yes}",
        "{}",
    ]
    table = load(write_lines("t.arff", HEADER + rows))
    assert table.X.tolist() == [[1.5, 2], [2.5, 3], [3.5, 0], [0, 0]]
    assert table.labels.tolist() == ["yes", "not now", "yes", "not now"]
    assert table.layout.names == ["wind speed", "days"]
    assert table.metadata["note"].to_pylist() == ["it's 5%, or {so}", "007", "?", None]
    assert table.metadata["seen"].to_pylist() == ["2024-01-02", None, None, None]


def test_a_last_nominal_attribute_is_the_label_under_any_file_name():
    lines = ["@relation r", "@attribute a {0,1}", "@attribute b {0,1}", "@data", "0,1", "1,1"]
    Path("t.gz").write_bytes(gzip.compress("\r\n".join(lines).encode()))
    table = load("t.gz")
    assert (table.X.tolist(), table.labels.tolist()) == ([[0], [1]], [1, 1])


def test_incomplete_rows_can_be_left_out():
    write_lines("t.arff", [*HEADER, "1.5,2,a,?,yes", "?,2,b,?,yes", "2.5,2,c,?,?"])
    assert load("t.arff", drop_incomplete=True).X.tolist() == [[1.5, 2]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*HEADER, "1.5,2,a,?,yes", "?,2,b,?,yes"], "line 11, column 'wind speed': a value is mis"),
        ([*HEADER, "1,2"], "line 10 has 2 values for 5 attributes"),
        ([*HEADER, "{9 1}"], "line 10 is no sparse row"),
        ([*HEADER, "1,2,a,?,yes,{3}"], "instance weight"),
        (HEADER, "has no rows"),
        (HEADER[:-1], "@data"),
        (["@relation r", "@attribute bag relational"], "of type relational"),
    ],
)
def test_faults_are_named(lines, message):
    with pytest.raises(AnnKnnError, match=message):
        load(write_lines("t.arff", lines))
