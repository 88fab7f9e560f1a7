"""The gate for values, from Python, from files and over HTTP."""

import datetime as dt
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from starlette.testclient import TestClient

from ann_knn import AnnKnnError, Index
from ann_knn.server.app import Service, create_app

X = np.eye(4)
VALUES = {
    "day": dt.date(2024, 3, 1),
    "instant": dt.datetime(2024, 3, 1, 23, 30, 0, 5, dt.timezone(dt.timedelta(hours=-5))),
    "local": dt.datetime(2024, 3, 1, 10),
    "clock": dt.time(10, 30),
    "wait": dt.timedelta(days=400, seconds=1.5),
    "price": Decimal("9.90"),
    "digest": b"\xff\xfe",
    "key": UUID(int=7),
    "days": [dt.date(2024, 3, 1)],
    "large": 2**60 + 1,
    "flag": True,
}


@pytest.fixture
def index():
    return Index.build(X[:1], ids=[2**53 + 1], labels=[1], metadata=[VALUES])


@pytest.fixture
def post(index):
    app = create_app(Service(index, True), None, True)
    with TestClient(app, base_url="http://localhost") as client:
        yield lambda route, **body: client.post(route, json=body)


def test_the_server_takes_back_all_that_it_prints(index, post):
    (printed,) = post("/search", vectors=X[:1].tolist()).json()["metadata"][0]
    printed["large"] = str(printed["large"])  # as a client with only doubles must send it
    post("/add", vectors=X[1:2].tolist(), ids=[str(2**53)], labels=["1"], metadata=[printed])
    stored = index.get(2**53).metadata
    assert {name: values.tolist()[0] for name, values in stored.items()} == VALUES
    where = printed | {"days": {"$contains": "2024-03-01"}, "id": str(2**53 + 1)}
    assert post("/remove", where=where).json() == {"rows": 1}
    assert index.ids().tolist() == [2**53]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("day", "15/04/2024"),
        ("day", 7),
        ("day", "2024-03-01T10:00"),
        ("price", "$5"),
        ("large", "007"),
        ("local", "2024-03-01T10:00Z"),
        ("digest", "not Base64"),
        ("days", "2024-03-01"),
        ("flag", "maybe"),
    ],
)
def test_the_server_refuses_the_rest_by_row_and_column(index, post, name, value):
    answer = post("/add", vectors=X[1:3].tolist(), labels=[1, 1], metadata=[{}, {name: value}])
    assert (answer.status_code, len(index)) == (400, 1)
    assert "Row 1 " in answer.text and repr(name) in answer.text


def test_an_empty_cell_is_a_gap_and_no_label(index, post):
    post("/update", ids=[2**53 + 1], metadata={"day": ""})
    assert len(index.ids({"day": None})) == 1
    assert post("/update", ids=[2**53 + 1], labels="").status_code == 400
    with pytest.raises(AnnKnnError, match="no label"):
        index.add(X[1], labels=np.inf)


def test_python_may_mix_types_and_no_range_goes_by_spelling():
    index = Index.build(X[:1], metadata=[{"day": dt.date(2024, 3, 1), "n": 20}])
    index.add(X[1:3], metadata={"day": ["15/04/2024", "2023-01-01"], "n": ["100", "many"]})
    assert index.get([1, 2]).metadata["day"].tolist() == ["15/04/2024", dt.date(2023, 1, 1)]
    assert index.ids({"day": {"$lt": "2024-01-01"}}).tolist() == [2]
    assert index.ids({"n": {"$gt": "a"}}).tolist() == [2]
    with pytest.raises(AnnKnnError, match="cannot match"):
        index.ids({"n": {"$lt": "3"}})


def test_iso_times_in_a_file_are_times_unless_the_index_has_text_there(cli):
    Path("a.csv").write_text(
        "id,x,y,sent\na,1.5,2,2024-03-01T23:00:00-05:00\nb,2.5,1,2024-03-02T01:00Z\n"
    )
    cli("build a.csv --no-label -o i.knn")
    assert Index.load("i.knn").ids({"sent": {"$gt": "2024-03-02T02:00Z"}}).tolist() == ["a"]
    Index.build(X[:2], ids=["a", "b"], metadata={"sent": ["soon", "later"]}).save("t.knn")
    cli("update t.knn a.csv --ignore x --ignore y")
    assert Index.load("t.knn").get("b").metadata["sent"].tolist() == ["2024-03-02T01:00Z"]


@pytest.mark.parametrize("through", ["python", "parquet"])
def test_ordered_categories_compare_in_their_order(cli, through):
    levels = pd.Categorical(["high", "low", "mid", "low"], ["low", "mid", "high"], ordered=True)
    if through == "python":
        Index.build(X, metadata={"level": levels}).save("i.knn")
    else:
        pd.DataFrame({"vector": list(X), "level": levels}).to_parquet("a.parquet")
        cli("build a.parquet --no-label -o i.knn")
    Path("fix.csv").write_text("ID,Level\n3,high\n")
    cli("update i.knn fix.csv")
    assert Index.load("i.knn").ids({"level": {"$gte": "mid"}}).tolist() == [0, 2, 3]
    Path("fix.csv").write_text("id,level\n3,urgent\n")
    assert "low, mid, high" in cli("update i.knn fix.csv", status=2).stderr


def test_id_and_label_are_the_rows_own_whatever_the_metadata():
    index = Index.build(X[:3], labels=["a", "a", "b"])
    index.add(X[3], labels="a", metadata={"id": 0, "label": "b"})
    assert index.ids({"metadata.id": 0, "metadata.label": "b"}).tolist() == [3]
    assert index.remove(where={"$or": [{"id": 0}, {"label": {"$ne": "a"}}]}) == 2
    assert index.ids().tolist() == [1, 3]


def test_an_empty_index_learns_names_and_sparseness_and_a_reader_does_too(tmp_path):
    frame = pd.DataFrame({"a": [1.0, 0], "b": [0, 1.0]})
    rows = scipy.sparse.eye(3, 5000, format="csr")
    for name, first, queries in ("f", frame, frame[["b", "a"]]), ("s", rows, rows):
        Index.empty(first.shape[1]).save(tmp_path / name)
        with Index.open(tmp_path / name) as index:
            assert len(index.add([])) == 0
            ids = index.add(first)
            reader = Index.load(tmp_path / name)
        assert reader.search(queries, k=99).ids[:, 0].tolist() == ids.tolist()
        assert reader.nbytes < 1000


def test_arrow_vectors_and_nested_categories(tmp_path):
    vectors = pa.chunked_array([X[:1].tolist(), X[1:].tolist()])
    names = pa.array(["SECRET", "b", "c", "d"], pa.string_view()).dictionary_encode()
    index = Index.build(vectors, metadata={"who": pa.StructArray.from_arrays([names], ["name"])})
    index.remove(0)
    index.save(tmp_path / "i")
    assert b"SECRET" not in (tmp_path / "i").read_bytes()
    assert index.search(vectors[1:2], 1).metadata["who"].tolist() == [[{"name": "b"}]]


def test_room_follows_the_values():
    records = [{f"key {row // 2}": row} for row in range(600)]
    index = Index.build(np.ones((600, 1)), ids=list(map(str, range(600))), metadata=records)
    for length in (15, 60, 240):
        index.add([1], "x" * length)
    assert index.nbytes < 300 * 500 + 20_000
    assert index.ids({"key 7": {"$gte": 0}}).tolist() == ["14", "15"]


def test_an_update_copies_no_other_value_and_leaves_no_trace(tmp_path):
    index = Index.build(np.ones((999, 1)), metadata={"note": ["SECRET"] + ["plain"] * 998})
    values = index.snapshot.columns.metadata["note"].chunks[0].values
    index.update([0, 5, 0], metadata={"note": ["first", None, "last"]})
    assert index.snapshot.columns.metadata["note"].chunks[0].values is values
    index.save(tmp_path / "i")
    assert b"SECRET" not in (tmp_path / "i").read_bytes()
    for each in (index, Index.load(tmp_path / "i")):
        assert each.ids({"note": {"$ne": "plain"}}).tolist() == [0, 5]
        assert each.get([0, 5]).metadata["note"].tolist() == ["last", None]


@pytest.mark.parametrize(
    ("texts", "bound"),
    [(["2023-05-01", "2024-06-01", "15/04/2024"], "2024-01-01"), (["10", "70", "100"], "50")],
)
def test_no_range_compares_a_time_or_a_number_letter_by_letter(texts, bound):
    index = Index.build(X[:3], metadata={"it": texts})
    with pytest.raises(AnnKnnError, match=f"'{texts[2]}' would be compared"):
        index.remove(where={"it": {"$lt": bound}})
    index.remove(2)
    assert index.ids({"it": {"$lt": bound}}).tolist() == [0]


def test_labels_and_integers_that_are_ordered_categories_compare_in_their_order(tmp_path):
    order = ["low", "mid", "high"]
    ranks = pd.Categorical([3, 2, 1], [3, 2, 1], ordered=True)
    labels = pd.Series(pd.Categorical(order, order, ordered=True))
    Index.build(X[:3], labels=labels, metadata={"rank": ranks}).save(tmp_path / "i.knn")
    index = Index.load(tmp_path / "i.knn")
    index.add(X[3], labels="high")
    assert index.ids({"label": {"$lt": "mid"}}).tolist() == [0]
    assert index.ids({"rank": {"$lt": 2}}).tolist() == [0]


def test_a_column_that_is_seldom_filled_is_standardised_whatever_its_unit():
    rows = np.random.default_rng(0).normal(size=(2000, 3))
    furthest = []
    for unit in (1e-3, 1e6):
        rows[:, 0] = np.where(np.arange(2000) < 2, unit, 0)
        index = Index.build(rows, "euclidean", standardize=True)
        furthest.append(index.search(rows[0], 4).distances[0, -1])
    assert furthest[0] == pytest.approx(furthest[1], rel=0.5)
