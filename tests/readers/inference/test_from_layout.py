import pytest

from ann_knn import AnnKnnError
from tests.readers.helpers import BARE, CLEAN, csv_text


def test_later_files_follow_the_training_layout(text):
    layout = text("g,a,b\n7,1.5,2\n8,3,4\n", label="g").layout
    for content in ("b,a\n2,1.5\n", "1.5,2\n", "9,1.5,2\n", "id,b,g,a\nq,2,,1.5\n"):
        assert text(content, layout, queries=True).X.tolist() == [[1.5, 2]]
    with pytest.raises(AnnKnnError, match="lacks the training data's column 'b'"):
        text("a,c\n1,2\n", layout)


def test_choices_come_before_the_training_layout(text):
    layout = text(BARE).layout
    assert text("7,1.5,2.5\n", layout, queries=True, id="1").X.tolist() == [[1.5, 2.5]]
    assert text("7,1.5,2.5,x\n", layout, queries=True, ignore=("1",)).X.tolist() == [[1.5, 2.5]]
    with pytest.raises(AnnKnnError, match="one column too many"):
        text("7,1.5,2.5\n", layout, queries=True)
    layout = text(CLEAN).layout
    assert text("a,b,kind,truth\n1,2,x,z\n", layout, label="truth").labels.tolist() == ["z"]
    with pytest.raises(AnnKnnError, match="no column 'nosuch'"):
        text(CLEAN, layout, ignore=("nosuch",))


def test_query_columns_match_by_name_in_any_case_and_order(text):
    layout = text("Sepal Length,b,kind\n1.5,2,x\n3,4,y\n").layout
    table = text("extra,B,sepal_length\nq,2,1.5\n", layout, queries=True)
    assert table.X.tolist() == [[1.5, 2]]
    with pytest.raises(AnnKnnError, match="columns 'Sepal Length', 'b'"):
        text("p,q\n1,2\n", layout, queries=True)


@pytest.mark.parametrize(
    "queries", ["id,a,b\n500,7,8\n500,9,3\n", "0,7,8\n1,9,3\n", ",a,b\n0,7,8\n1,9,3"]
)
def test_an_id_that_training_lacked_does_not_shift_the_features(text, queries):
    layout = text(csv_text("", lambda n: (n * 7 % 31, n * 5 % 29, n % 2))).layout
    assert text(queries, layout, queries=True).X.tolist() == [[7, 8], [9, 3]]


def test_metadata_goes_by_name_when_the_vectors_are_named(text):
    layout = text("v,Shop,Town\n[1 2],a,b\n", no_label=True).layout
    table = text("town,shop,v\nb,a,[1 2]\n", layout, no_label=True, vector="v")
    metadata = {name: column.to_pylist() for name, column in table.metadata.items()}
    assert metadata == {"Shop": ["a"], "Town": ["b"]}
