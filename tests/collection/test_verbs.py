from uuid import UUID

import pytest

from ann_knn import AnnKnnError, Index
from tests.reference import check_hits, clustered

X, y, Q, _ = clustered(300, 8, queries=20)


def metadata_of(index, ids):
    return {name: values.tolist() for name, values in index.get(ids).metadata.items()}


def test_an_empty_index_takes_its_types_from_its_first_rows(tmp_path):
    Index.empty(8, "euclidean").save(tmp_path / "i")
    index = Index.load(tmp_path / "i")
    assert index.search(Q, where={"year": 3}).ids.shape == (20, 0)
    assert "a" not in index
    for row in range(100):
        index.add(X[row], ids=f"row {row}", labels=y[row], metadata={"year": row})
    hits = index.search(Q)
    hits.ids = hits.metadata["year"]
    check_hits(hits, X[:100], Q, "euclidean")
    assert ["row 7" in index, 7 in index, ["row 7"] in index, None in index] == [True] + 3 * [False]


def test_update_changes_only_what_is_given():
    index = Index.build(
        X[:3], labels=["a", "a", "b"], metadata=[{"n": 1, "t": ["x"]}, None, {"n": 3}]
    )
    index.update([0, 2], metadata=[{"t": ["y", "z"]}, {"n": None, "new": "text"}])
    index.update([1, 2], labels="c", metadata={"seen": True})
    index.update([1], metadata={"n": [2.0]})
    assert index.get([0, 1, 2]).labels.tolist() == ["a", "c", "c"]
    with pytest.raises(AnnKnnError, match="holds lists"):
        index.update([1], metadata={"t": ["x"]})
    assert index.classes.tolist() == ["a", "c"]
    assert metadata_of(index, [0, 1, 2]) == {
        "n": [1, 2, None],
        "t": [["y", "z"], None, None],
        "new": [None, None, "text"],
        "seen": [None, True, True],
    }


def test_an_old_value_is_gone_from_the_file(tmp_path):
    index = Index.build(X[:3], labels=["a", "a", "SECRET"], metadata={"note": ["SECRET", "b", "c"]})
    index.update([0, 2], "a", {"note": "plain"})
    index.save(tmp_path / "i")
    content = (tmp_path / "i").read_bytes()
    assert b"SECRET" not in content and "SECRET".encode("utf-32-le") not in content


def test_removal_by_filter_and_of_unknown_ids():
    index = Index.build(X[:10], metadata={"n": range(10)})
    assert index.remove(where={"n": {"$lt": 3}}) == 3
    assert index.remove([2, 3, 3, "x"], missing="ignore") == 1
    assert index.remove(where={"n": 99}) == 0
    assert index.get([9, 0, 5], missing="ignore").ids.tolist() == [9, 5]
    assert len(index) == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.remove(), "Say which rows"),
        (lambda index: index.remove(where={}), "every row"),
        (lambda index: index.remove(where={"$and": [{}]}), "empty mapping"),
        (lambda index: index.remove([1], where={"id": 2}), "Say which rows"),
        (lambda index: index.remove([1], missing="skip"), "Unknown missing"),
        (lambda index: index.update([1]), "nothing to update"),
        (lambda index: index.update([1, 99], metadata={"a": 1}), "No row has the id 99"),
        (lambda index: index.update([1], metadata=[{}, {}]), "2 records for 1 rows"),
        (lambda index: index.add(X[0], ids=UUID(int=1)), "ids are integers"),
        (lambda index: Index.empty(0), "dimensions is 0"),
    ],
)
def test_an_unclear_change_is_refused(change, message):
    index = Index.build(X[:10])
    before = index.snapshot
    with pytest.raises(AnnKnnError, match=message):
        change(index)
    assert index.snapshot is before


def test_uuids_are_ids(tmp_path):
    ids = [UUID(int=number << 100) for number in range(5)]
    index = Index.build(X[:4], ids=ids[:4])
    assert index.add(X[4], ids=ids[4]).tolist() == ids[4:]
    index.remove(ids[0])
    index.save(tmp_path / "i")
    index = Index.load(tmp_path / "i")
    assert index.search(X[2], 1).ids.tolist() == [[ids[2]]]
    assert index.ids({"id": [ids[1], str(ids[3]).upper()]}).tolist() == [ids[1], ids[3]]
    assert (ids[1] in index, str(ids[1]) in index, ids[0] in index) == (True, True, False)
