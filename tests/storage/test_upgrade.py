"""Indexes of made-up rows, as each released format wrote them, with the answers that they gave."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ann_knn import Index, KNNClassifier
from ann_knn.kinds.registry import KINDS

SAVED = Path(__file__).parent.parent / "saved"
FILES = sorted(SAVED.glob("*/*.knn"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_an_old_file_gives_its_old_answers(path):
    if path.stem in KINDS and KINDS[path.stem].why_unavailable:
        pytest.skip("installed without the kernel")
    then = json.loads((path.parent / "answers.json").read_text())[path.stem]
    classifier = KNNClassifier.load(path)
    index = classifier.index_
    hits = index.search(then["queries"])
    if KINDS[index.kind].approximates and not index.info()["compact"]:
        # It is calibrated anew, so it may find nearer rows. Those that it found then are whole.
        assert (hits.distances <= then["distances"] + 1e-4 * np.abs(then["distances"])).all()
        is_same = np.isclose(hits.distances, then["distances"], rtol=1e-4)
        assert is_same[:, 0].all()
        assert (hits.ids == then["ids"])[np.cumprod(is_same, axis=1) > 0].all()
        for query, ids in enumerate(then["ids"]):
            everything = index.search([then["queries"][query]], len(index))
            places = [everything.ids[0].tolist().index(each) for each in ids]
            assert everything.labels[0, places].tolist() == then["labels"][query]
            assert everything.metadata["odd"][0, places].tolist() == then["odd"][query]
            found = everything.distances[0, places]
            np.testing.assert_allclose(found, then["distances"][query], rtol=1e-4)
        return
    assert hits.ids.tolist() == then["ids"]
    assert hits.labels.tolist() == then["labels"]
    assert hits.metadata["odd"].tolist() == then["odd"]
    np.testing.assert_allclose(hits.distances, then["distances"], rtol=1e-4)
    assert classifier.predict(then["queries"]).tolist() == then["predicted"]


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/ivf.knn")), ids=lambda p: p.parent.name)
def test_an_old_file_is_calibrated_on_hard_queries(path):
    assert Index.load(path).info()["evidence"]["hard_recall"] is not None


@pytest.mark.parametrize("name", ["sparse", "calibrated", "outputs", "chebyshev"])
def test_what_format_3_added_gives_its_old_answers(name):
    then = json.loads((SAVED / "3/features/answers.json").read_text())[name]
    with open(SAVED / f"3/features/{name}.pkl", "rb") as file:
        pickled = pickle.load(file)
    for classifier in (KNNClassifier.load(SAVED / f"3/features/{name}.knn"), pickled):
        assert classifier.predict(then["queries"]).tolist() == then["predicted"]
        np.testing.assert_allclose(classifier.predict_proba(then["queries"]), then["probabilities"])
        if "sets" in then:
            assert classifier.predict_set(then["queries"]).tolist() == then["sets"]


def test_an_old_text_index_opens_without_its_model():
    index = Index.load(SAVED / "3/features/text.knn")
    assert index.schema.text_model == "sentence-transformers/all-MiniLM-L6-v2"
    assert index.search_by_id([0], 1).metadata["text"].tolist() == [["My card is missing."]]


def test_an_old_journal_is_replayed(tmp_path):
    for path in SAVED.glob("3/features/journalled.knn*"):
        shutil.copy(path, tmp_path)
    index = Index.load(tmp_path / "journalled.knn")
    assert (index.ids().tolist(), index.get([1, 3]).labels.tolist()) == ([1, 2, 3], ["z", "d"])


def test_every_kind_has_such_a_file():
    assert {path.stem for path in FILES} >= set(KINDS)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/flat.knn")), ids=lambda p: p.parent.name)
def test_an_old_file_can_be_changed(path):
    index = Index.load(path)
    rows, row = len(index), index.get("r1").vectors
    index.remove("r1")
    index.add(row, ["new"], ["z"])
    index.rebuild()
    assert (len(index), index.search(row, 1).labels.tolist()) == (rows, [["z"]])


def unpickled(name):
    """A pickled object, the queries that it was asked, and its answers then."""
    answers = json.loads((SAVED / "2/pickles/answers.json").read_text())
    with open(SAVED / f"2/pickles/{name}.pkl", "rb") as file:
        return pickle.load(file), np.array(answers["queries"]), answers[name]


def test_a_pickled_classifier_gives_its_old_answers_and_still_learns():
    classifier, queries, then = unpickled("classifier")
    queries = pd.DataFrame(queries, columns=list("abcdef"))
    assert classifier.classes_.tolist() == then["classes"]
    # It is calibrated anew, which may change a close vote.
    probabilities = np.array(then["probabilities"])
    is_clear = probabilities.max(axis=1) > 0.5
    assert is_clear.sum() == 4
    assert (classifier.predict(queries) == then["predicted"])[is_clear].all()
    np.testing.assert_allclose(classifier.predict_proba(queries)[is_clear], probabilities[is_clear])
    assert classifier.partial_fit(queries, ["e"] * 5).predict(queries).tolist() == ["e"] * 5


def test_a_pickled_regressor_gives_its_old_answers():
    regressor, queries, then = unpickled("regressor")
    np.testing.assert_allclose(regressor.predict(queries), then["predicted"])


def test_a_pickled_transformer_gives_its_old_answers():
    transformer, queries, then = unpickled("transformer")
    graph = transformer.transform(queries)
    assert graph.indices.tolist() == then["indices"]
    np.testing.assert_allclose(graph.data, then["distances"])


def test_a_pickled_index_gives_its_old_answers():
    index, queries, then = unpickled("index")
    hits = index.search(queries)
    assert (hits.ids.tolist(), hits.labels.tolist()) == (then["ids"], then["labels"])


@pytest.mark.parametrize("name", ["mixed", "nullable", "dates"])
def test_old_metadata_keeps_its_values_and_its_filters(name, tmp_path):
    then = json.loads((SAVED / "2/metadata/answers.json").read_text())[name]
    old = Index.load(SAVED / f"2/metadata/{name}.knn")
    old.save(tmp_path / "again.knn")
    for index in (old, Index.load(tmp_path / "again.knn")):
        for column, values in index.get(range(6)).metadata.items():
            values = [None if value != value else value for value in values.tolist()]
            assert repr(values) == repr(then["values"][column])
        for where, ids in then["filters"]:
            assert index.ids(where).tolist() == ids


MEETING = json.loads((SAVED / "3/meeting/answers.json").read_text())


@pytest.mark.parametrize("name", MEETING)
@pytest.mark.parametrize("how", ["load", "open"])
def test_features_that_met_in_format_3_open_whole(name, how, tmp_path):
    for path in SAVED.glob(f"3/meeting/{name}.knn*"):
        shutil.copy(path, tmp_path)
    then, path = MEETING[name], tmp_path / f"{name}.knn"
    if how == "open":
        Index.open(path).close()
    index = Index.load(path)
    rows = index.get(index.ids())
    assert (rows.ids.tolist(), rows.labels.tolist()) == (then["ids"], then["labels"])
    assert {key: values.tolist() for key, values in rows.metadata.items()} == then["metadata"]
    np.testing.assert_allclose(rows.vectors, then["vectors"], rtol=1e-12)
    if (name, how) != ("killed-standardised", "open"):  # whose old scale showed a removed row
        hits = index.search(then["queries"], 3)
        assert hits.ids.tolist() == then["found"]
        np.testing.assert_allclose(hits.distances, then["distances"], rtol=1e-6)


def test_an_old_column_named_label_has_another_name_in_filters():
    index = Index.load(SAVED / "3/meeting/named-label.knn")
    assert index.ids({"metadata.label": "own 1", "metadata.id": {"$lt": 506}}).tolist() == [1, 5]
    assert set(index.get(index.ids({"label": "a"})).labels) == {"a"}


@pytest.mark.parametrize("name", ["learned", "regressor", "terms"])
def test_what_format_4_added_gives_its_old_answers(name):
    then = json.loads((SAVED / "4/features/answers.json").read_text())[name]
    queries = then["queries"] if name == "terms" else pd.DataFrame(then["queries"])
    with open(SAVED / f"4/features/{name}.pkl", "rb") as file:
        pickled = pickle.load(file)
    for estimator in (type(pickled).load(SAVED / f"4/features/{name}.knn"), pickled):
        answer = estimator.predict if name == "regressor" else estimator.predict_proba
        np.testing.assert_allclose(answer(queries), then["answers"], rtol=1e-3, atol=1e-4)


def test_saved_keywords_follow_their_journal(tmp_path):
    for path in SAVED.glob("4/features/keywords.knn*"):
        shutil.copy(path, tmp_path)
    hits = Index.load(tmp_path / "keywords.knn").search("card", mode="keyword")
    assert hits.ids.tolist() == [[3, 2]]
