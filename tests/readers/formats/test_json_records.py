import pytest

from ann_knn import AnnKnnError
from ann_knn.readers import read


@pytest.mark.parametrize("content", ["[[1.5, 2], [3, 4]]", "[1.5, 2]\n[3, 4]\n"])
def test_bare_vectors_in_json(tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    assert read(str(tmp_path / "a.json")).X.tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('{"v": [1, 2]}\n\n{"v": [NaN, 2]}', "line 3, column 'v'.*place 1"),
        ('{"v": [1, 2]}\n{"v": [1, 2]\n', "line 2 is not JSON"),
        ('{"a": 1.5}\n{"a": 2.5}\n{"a": "n/k"}', "line 3, column 'a': 'n/k'"),
    ],
)
def test_faults_in_json_lines_are_placed(tmp_path, lines, message):
    (tmp_path / "a.jsonl").write_text(lines)
    with pytest.raises(AnnKnnError, match=message):
        read(str(tmp_path / "a.jsonl"))
