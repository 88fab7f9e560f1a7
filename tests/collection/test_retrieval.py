"""Keywords, their fusion with vectors, and groups."""

import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from ann_knn import AnnKnnError, Index
from ann_knn.data.keywords import Postings
from tests.reference import all_distances, clustered

X, y, Q, _ = clustered(3000, 16, queries=100)
RNG = np.random.default_rng(0)
TEXTS = [" ".join(f"w{n}" for n in RNG.zipf(1.3, RNG.integers(3, 30)) % 5000) for _ in X]
SOURCES = RNG.zipf(1.5, len(X)) % 300


def build(rows=slice(None), **options):
    return Index.build(X[rows], metadata={"text": TEXTS[rows], "source": SOURCES[rows]}, **options)


def matches(index, query, **options):
    return index.search(query, mode="keyword", **options)


def test_one_word_ranks_as_in_sqlite():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE VIRTUAL TABLE t USING fts5(text)")
        database.executemany("INSERT INTO t (rowid, text) VALUES (?, ?)", enumerate(TEXTS))
        ranked = "SELECT rowid, -rank FROM t WHERE t MATCH 'w17' ORDER BY rank, rowid LIMIT 10"
        rows, scores = zip(*database.execute(ranked), strict=True)
    hits = matches(build(), "W17")
    assert tuple(hits.ids[0]) == rows
    # SQLite has another form of the word's rarity, which scales all the scores alike.
    np.testing.assert_allclose(
        hits.scores[0] / hits.scores[0, 0], np.divide(scores, scores[0]), 1e-5
    )
    assert np.isnan(hits.distances).all()


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("runs", 0),
        ("O_RDONLY", 1),
        ("__init__", 2),
        ("emphasis", 2),
        ("CAFE", 3),
        ("北京", 4),
        ("猫", 5),
        ("タワー", 5),
        ("ＡＢＣ", 6),  # noqa: RUF001
        ("हिन्दी", 7),
        ("Москва", 8),
        ("λεξη", 11),
        ("STRASSE", 12),
        ('running" OR NEAR(text: *', 0),
    ],
)
def test_words_are_found_in_any_language_and_a_query_has_no_syntax(query, row):
    texts = ["running o", "os.O_RDONLY", "__init__ _emphasis_", "Café rdonly init", "我住在北京市"]
    texts += ["東京タワーの猫", "abc", "हिन्दी भाषा", "москва", "हद", None, "ΛΈΞΗ", "Straße"]
    hits = matches(Index.build(X[: len(texts)], metadata={"text": texts}), query)
    assert hits.ids[0, 0] == row
    assert hits.ids.size == 1 or query == "北京"


def test_queries_that_match_fewer_rows_are_masked():
    index = Index.build(X[:3], labels=[*"abc"], metadata={"text": ["a b", "a", "c"]})
    hits = matches(index, ["a", "c", "?"])
    for each in (hits, pickle.loads(pickle.dumps(hits))):
        assert each.ids.tolist() == [[1, 0], [2, None], [None, None]]
        assert each.labels.tolist() == [["b", "a"], ["c", None], [None, None]]
        assert each.counts.tolist() == [2, 1, 0]
    assert matches(index, "").ids.shape == (1, 0)


def test_hybrid_is_the_fusion_of_the_two_rankings():
    index, where = build(), {"source": {"$ne": 1}}
    hits = index.search(Q[0], 10, where, mode="hybrid", text="w20 w33")
    scores = {}
    for ranking in (matches(index, "w20 w33", k=100, where=where), index.search(Q[0], 100, where)):
        for rank, id_ in enumerate(ranking.ids[0], 1):
            scores[id_] = scores.get(id_, 0) + 1 / (60 + rank)
    assert hits.ids[0].tolist() == sorted(scores, key=lambda id_: -scores[id_])[:10]
    np.testing.assert_allclose(hits.scores[0], [scores[id_] for id_ in hits.ids[0]])
    np.testing.assert_allclose(hits.distances, all_distances(X[hits.ids[0]], Q[:1], "cosine"))
    with pytest.raises(AnnKnnError, match="needs the query's words"):
        index.search(Q[0], mode="hybrid")


def test_keywords_follow_changes_maintenance_and_the_journal(tmp_path):
    build(slice(2200), mode="hybrid").save(path := tmp_path / "a.knn")
    kept = np.arange(100, len(X))
    fresh = build(slice(100, None), ids=kept)
    with Index.open(path) as index:
        index.remove(np.arange(50))
        for start in range(2200, len(X), 40):
            part = slice(start, start + 40)
            index.add(X[part], metadata={"text": TEXTS[part], "source": SOURCES[part]})
        index.remove(np.arange(50, 100))
        reader = Index.load(path, mmap=True)
    for each in (index, reader, Index.load(path), pickle.loads(pickle.dumps(index))):
        for query in TEXTS[2990:]:
            found, expected = matches(each, query), matches(fresh, query)
            np.testing.assert_array_equal(found.ids, expected.ids)
            np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-6)


def test_a_removed_or_changed_text_leaves_no_word(tmp_path):
    index = Index.build(X[:3], metadata={"text": ["secret", "private", "public"]}, mode="keyword")
    index.update(1, metadata={"text": "open"})
    assert matches(index, "open private").ids.tolist() == [[1]]
    index.remove(0)
    index.save(tmp_path / "a.knn")
    saved = (tmp_path / "a.knn").read_bytes()
    words = ("secret", "private", "public")
    assert [Postings.of_texts([word]).words.tobytes() in saved for word in words] == [0, 0, 1]


def test_an_index_that_never_uses_keywords_pays_nothing():
    index = build()
    before = index.nbytes
    matches(index, "w1")
    assert index.nbytes > before


def test_shards(tmp_path):
    Index.build_sharded(X, tmp_path / "a.knn", 2, metadata={"text": TEXTS, "source": SOURCES})
    options = {"mode": "hybrid", "text": "w20", "group_by": "source"}
    found, expected = (i.search(Q[0], **options) for i in (Index.load(tmp_path / "a.knn"), build()))
    np.testing.assert_array_equal(found.ids, expected.ids)


@pytest.mark.parametrize(("kind", "least"), [("flat", 1), ("ivf", 0.95)])
def test_groups_give_the_best_row_of_the_best_groups(kind, least):
    hits = build(kind=kind, recall=0.95).search(Q, 10, group_by="source")
    order = all_distances(X, Q, "cosine").argsort()
    true = [rows[~pd.Series(SOURCES[rows]).duplicated()][:10] for rows in order]
    assert np.mean([np.isin(*pair) for pair in zip(hits.ids, true, strict=True)]) >= least
    assert all(len(set(line)) == 10 for line in hits.metadata["source"].tolist())


def test_there_may_be_fewer_groups_than_k_and_a_row_with_no_value_is_alone():
    index = Index.build(X[:6], labels=[*"aaaabb"], metadata={"g": ["x", "x", None, None, "y", "y"]})
    assert index.search(Q[0], group_by="g").ids.shape == (1, 4)
    assert index.search(Q[:2], group_by="label", where={"label": "b"}).ids.shape == (2, 1)
    with pytest.raises(AnnKnnError, match="no column 'h' to group by"):
        index.search(Q[0], group_by="h")
