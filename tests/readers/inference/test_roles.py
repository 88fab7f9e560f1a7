import pytest

from ann_knn import AnnKnnError
from tests.readers.helpers import csv_text


def test_columns_by_name_or_position(text):
    table = text(
        "key,a,skip,b,g\nk1,1,9,2,007\nk2,3,9,4,7\n", label="5", id="key", ignore=("skip",)
    )
    assert table.X.tolist() == [[1, 2], [3, 4]]
    assert (table.ids.tolist(), table.labels.tolist()) == (["k1", "k2"], ["007", "7"])
    with pytest.raises(AnnKnnError, match="could mean column 1 or 2"):
        text("a,1,b\n1,2,3\n", label="1")


def test_columns_that_would_leak_the_label_are_no_features(text):
    lines = [f"{row + 1},{row % 7}.5,{row // 10},{'uv'[row // 10]}" for row in range(20)]
    table = text("\n".join(["Id,size,code,name", *lines]))
    assert table.layout.names == ["size"]
    assert "left out column 'code' (repeats the label)" in table.roles


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        ("007 NA None 7", ["007", "NA", "None", "7"]),
        ("1 1.0 -2.00 0", [1, 1, -2, 0]),
        ("1.1 1.10 1.0 +1", ["1.1", "1.10", "1", "+1"]),
        ("1.000000000000000000e+00 0.000000000000000000e+00", [1, 0]),
    ],
)
@pytest.mark.parametrize("width", [1, 20])
def test_labels_stay_as_typed(text, typed, labels, width):
    sides = ",".join(["0.5"] * width)
    lines = [f"{sides},{label},{sides}" for label in typed.split()]
    assert text("\n".join(lines), label=str(width + 1)).labels.tolist() == labels


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    "counter", [range(30), range(501, 531), range(30, 0, -1), [n * 7 % 30 for n in range(30)]]
)
def test_a_row_counter_is_never_a_feature(text, counter, place):
    rows = [[f"{row % 7}.5", f"{row % 4}.5", "uv"[row // 15]] for row in range(30)]
    content = "\n".join(
        ",".join([*r[:place], str(n), *r[place:]]) for r, n in zip(rows, counter, strict=True)
    )
    assert (text(content).X.shape, text(content).ids.tolist()) == ((30, 2), list(counter))
    assert text(content, keep=(str(place + 1),)).X.shape == (30, 3)


def test_other_text_and_repeating_ids_are_metadata(text):
    lines = [f"{n % 3},{n}.5,{'ab'[n % 2]},note {n},{n // 4}" for n in range(20)]
    table = text("\n".join(["user_id,x,label,text,year", *lines]), metadata=("year",))
    assert (table.layout.names, list(table.metadata)) == (["x"], ["year", "user_id", "text"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("patient", lambda n: 1000 + n * n),
        ("CUSTOMERID", lambda n: n * 7919 % 61 * 100_003),
        ("visit", lambda n: n * 37 % 83),
    ],
)
def test_ids_with_gaps_are_no_features(text, name, value):
    table = text(csv_text(f"a,{name},label", lambda n: (n % 7 + 0.5, value(n), n // 30)))
    assert (table.layout.names, table.ids[1]) == (["a"], value(1))


@pytest.mark.parametrize(
    ("header", "row", "label"),
    [
        ("gender,a,stroke", lambda n: ("mf"[n % 2], n / 7, n // 50), None),
        ("survived,sex,fare", lambda n: (n // 30, "mf"[n % 2], n / 7), None),
        ("a,category,is_fraud", lambda n: (n / 7, "pq"[n % 2], n // 50), None),
        ("a,digit,split", lambda n: (n / 7, n % 3, ["train", "test"][n // 50]), 1),
        ("a,digit,fold", lambda n: (n / 7, n % 3, n % 5), 1),
        ("a,digit,source", lambda n: (n / 7, n % 3, "web"), 1),
        ("x,y,colour", lambda n: (n % 9, n % 4, "rb"[n // 30]), 2),
        ("400,410,420,variety", lambda n: (n / 7, n / 3, n / 9, "rb"[n // 30]), 3),
    ],
)
def test_a_label_is_taken_only_where_it_is_evident(text, header, row, label):
    if label is None:
        with pytest.raises(AnnKnnError, match="could be the label"):
            text(csv_text(header, row))
    else:
        table = text(csv_text(header, row))
        assert (table.layout.label, len(table.X)) == (label, 60)
