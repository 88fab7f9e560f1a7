import pytest

from ann_knn import AnnKnnError
from tests.readers.helpers import X, joined, load, write_lines

ODD = ['"', ",", "#", ";", "|", '"we', "'", "1", "1.0", "007", "nan", "\xa0", "\x85", "a\xa0b"]
ODD += ['"x"', "#tag", "label", ". . .", "\u2028", "{", "%", "12:30"]
WORDS = [*ODD, *(f"w{n}" for n in range(40 - len(ODD)))]


def vectors(words, end=""):
    return [f"{word} {joined(row)}{end}" for word, row in zip(words, X, strict=True)]


@pytest.mark.parametrize("first", range(5))
@pytest.mark.parametrize("sizes", [[], ["40 6"]])
def test_words_are_ids_exactly_as_spelled(first, sizes):
    words = WORDS[first:] + WORDS[:first]
    table = load(write_lines("w.txt", sizes + vectors(words, " " if sizes else "")))
    assert table.ids.tolist() == words
    assert table.X.tolist() == X.tolist()
    assert table.labels is None


def test_repeated_words_keep_their_rows():
    words = [*WORDS[:-1], "w0"]
    table = load(write_lines("w.txt", vectors(words)))
    assert (table.ids, table.labels) == (None, None)
    assert table.metadata["1"].to_pylist() == words
    assert "repeat" in table.notes[0]


def test_a_few_words_under_their_sizes():
    table = load(write_lines("w.vec", ["9 2", "1 0.5 2", "2 1.5 3"]))
    assert table.ids.tolist() == ["1", "2"]
    assert table.X.tolist() == [[0.5, 2], [1.5, 3]]
    assert "says 9 words, and it has 2" in table.notes[0]


def test_queries_follow_a_file_of_words():
    layout = load(write_lines("w.vec", ["40 6", *vectors(WORDS)])).layout
    for line in (joined(X[0]), f'"new {joined(X[0])}'):
        assert load(write_lines("q.txt", [line]), layout, queries=True).X.tolist() == [list(X[0])]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("w 1 2", "line 42 has 2 values"),
        ("w 1 2 3 4 5 6 7", "line 42 has 7 values"),
        ("w 1 2 3 x 5 6", "line 42, column 5: 'x'"),
    ],
)
def test_a_faulty_line_is_named(line, message):
    with pytest.raises(AnnKnnError, match=message):
        load(write_lines("w.vec", ["41 6", *vectors(WORDS), line]))


def test_classes_before_the_numbers_are_still_labels():
    classes = ["cat", "dog"] * 20
    assert load(write_lines("t.txt", vectors(classes))).labels.tolist() == classes


def test_a_word_of_white_space_in_a_short_file():
    assert load(write_lines("w.txt", vectors(WORDS)[10:14])).ids.tolist() == WORDS[10:14]
