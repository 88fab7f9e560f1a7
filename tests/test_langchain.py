import datetime
import pickle

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_tests.integration_tests import VectorStoreIntegrationTests

from ann_knn import AnnKnnError, Index
from ann_knn.langchain import AnnKnnVectorStore
from tests.reference import all_distances

EMBEDDING = DeterministicFakeEmbedding(size=8)
TEXTS = [f"text {number}" for number in range(40)]


class TestStandardSuite(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self):
        return AnnKnnVectorStore(self.get_embeddings())


@pytest.fixture
def store():
    metadatas = [{"year": 2000 + number} for number in range(40)]
    return AnnKnnVectorStore.from_texts(TEXTS, EMBEDDING, metadatas, ids=TEXTS)


def test_scores_are_the_distances_of_the_rows_that_match(store):
    vectors = EMBEDDING.embed_documents(TEXTS[30:])
    distances = all_distances(vectors, [EMBEDDING.embed_query("query")], "cosine")[0]
    recent = {"year": {"$gte": 2030}}
    documents, scores = zip(
        *store.similarity_search_with_score("query", 99, filter=recent), strict=True
    )
    assert [each.id for each in documents] == [TEXTS[30 + row] for row in distances.argsort()]
    np.testing.assert_allclose(scores, np.sort(distances))
    options = {"score_threshold": 0.999}
    retriever = store.as_retriever(search_type="similarity_score_threshold", search_kwargs=options)
    assert [each.id for each in retriever.invoke("text 3")] == ["text 3"]


def test_marginal_relevance_passes_over_a_copy(store):
    store.add_texts(["text 3"])
    assert [each.page_content for each in store.similarity_search("text 3", 2)] == ["text 3"] * 2
    first, second = store.max_marginal_relevance_search("text 3", 2, lambda_mult=0.3)
    assert first.page_content == "text 3" != second.page_content


def test_any_metadata_comes_back_from_a_file(store, tmp_path):
    metadata = {"text": "own", "none": None, "nested": {"a": [1]}, "tags": ["x"], "ratio": 0.5}
    document = Document("odd", id="odd", metadata=metadata | {"day": datetime.date(2024, 1, 2)})
    store.add_documents([document])
    store.save(tmp_path / "i")
    loaded = AnnKnnVectorStore.load(tmp_path / "i", EMBEDDING)
    assert loaded.similarity_search("any", filter={"tags": {"$contains": "x"}}) == [document]
    assert loaded.get_by_ids(["text 1"])[0].metadata == {"year": 2001}


def test_deleting_takes_a_filter_and_never_everything(store):
    store.delete(filter={"year": {"$lt": 2038}})
    with pytest.raises(AnnKnnError, match="which rows"):
        store.delete()
    assert sorted(each.id for each in store.similarity_search("any")) == TEXTS[38:]


def test_a_key_that_no_document_has_is_missing_from_all(store, tmp_path):
    store.save(tmp_path / "i")
    store = AnnKnnVectorStore.load(tmp_path / "i", EMBEDDING)
    assert store.similarity_search("any", filter={"user": "a", "group": 1}) == []
    either = {"$or": [{"user": "a"}, {"year": 2001, "user": {"$ne": "a"}}]}
    assert [each.id for each in store.similarity_search("any", filter=either)] == ["text 1"]


def test_an_emptied_store_takes_documents_again():
    store = AnnKnnVectorStore.from_texts(["a", "b", "c"], EMBEDDING, ids=["1", "2", "12"])
    generated = store.add_texts(["d"], [None])
    store.delete("12")
    assert [each.id for each in store.get_by_ids(["1", "2", "12"])] == ["1", "2"]
    store.delete(["1", "2", *generated])
    assert store.add_texts(["e"], ids=["e"]) == ["e"]


@pytest.mark.parametrize(
    "condition", [{"src.keep": {"$ne": True}}, {"src": None}, {"$not": {"other": {"a": 1}}}]
)
def test_a_filter_on_nested_metadata_deletes_nothing(condition):
    store = AnnKnnVectorStore.from_texts(["a", "b"], EMBEDDING, [{"src": {"keep": True}}, {}])
    with pytest.raises(AnnKnnError, match="nested metadata"):
        store.delete(filter=condition)
    assert len(store.similarity_search("a", filter={"src2": None})) == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda store: store.similarity_search("a", pre_filter={"year": 2000}),
        lambda store: store.max_marginal_relevance_search("a", where_document={"$contains": "7"}),
        lambda store: store.add_texts(["a"], metadata=[{"year": 1}]),
        lambda store: store.delete(TEXTS, namespace="other"),
        lambda store: store.delete(TEXTS, where={"year": 2000}),
        lambda store: store.delete(filter={"yaer": {"$ne": 2000}}),
    ],
)
def test_nothing_is_ignored(store, call):
    with pytest.raises(AnnKnnError):
        call(store)
    assert len(store.index) == len(TEXTS)


def test_its_own_columns_stay_private_and_it_pickles(store):
    metadata = {"other_metadata": 1, "none": None, "deep": {"on": datetime.date(2024, 3, 1)}}
    store.add_texts("whole", [metadata], ids=["w"])
    assert store.index.schema.metadata == ["text", "year", "other_metadata"]
    assert list(store.index.get("w").metadata) == store.index.info()["metadata"]
    assert pickle.loads(pickle.dumps(store)).get_by_ids(["w"])[0].metadata == metadata


def test_it_works_on_an_index_with_numbered_rows_and_labels():
    vectors = EMBEDDING.embed_documents(TEXTS[:2])
    index = Index.build(vectors, labels=["a", "b"], metadata={"text": TEXTS[:2]})
    store = AnnKnnVectorStore(EMBEDDING, index)
    assert store.add_texts(TEXTS[2:3], [{"label": "c"}]) == ["2"]
    (found,) = store.similarity_search(TEXTS[0], filter={"label": "c"})
    assert found == Document(TEXTS[2], id="2", metadata={"label": "c"})
    with pytest.raises(AnnKnnError, match="no metadata column 'text'"):
        AnnKnnVectorStore(EMBEDDING, Index.build(vectors)).similarity_search("a")


@pytest.mark.parametrize("key", ["id", "text", "gone"])
def test_a_negation_that_spares_no_document_deletes_none(key):
    store = AnnKnnVectorStore.from_texts(["a", "b"], EMBEDDING, [{"id": "1"}, {"text": "1"}])
    store.delete(store.add_texts(["c"], [{"gone": "1"}]))
    with pytest.raises(AnnKnnError, match=r"spare no|metadata\.id"):
        store.delete(filter={key: {"$ne": "1"}})
    assert store.similarity_search("b", filter={"metadata.id": "1"})[0].page_content == "a"
    assert len(store.index) == 2


def test_a_metric_beside_an_index_is_refused(store):
    with pytest.raises(AnnKnnError, match="fixes its metric"):
        AnnKnnVectorStore(EMBEDDING, store.index, metric="euclidean")


def test_modes_and_groups():
    store = AnnKnnVectorStore.from_texts(TEXTS, EMBEDDING, [{"lot": n % 3} for n in range(40)])
    for mode in ("keyword", "hybrid"):
        assert store.similarity_search("17", mode=mode)[0].page_content == "text 17"
    found = store.as_retriever(search_kwargs={"group_by": "lot"}).invoke("text 5")
    assert (len(found), found[0].page_content) == (3, "text 5")
