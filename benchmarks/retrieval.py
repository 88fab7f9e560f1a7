"""Finding the right passage, and the time of a hybrid search beside LanceDB's."""

import re
import sqlite3
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ann_knn import Index, evaluate_relevance
from ann_knn.config import MODES
from benchmarks import datasets
from benchmarks.timing import race, timed

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PASSAGES, GLOSSES_A_PASSAGE, QUERIES = 100_000, 6, 200
IDENTIFIERS = {
    "errno names": r"\.\. data:: (E[A-Z0-9]+)\n",
    "function names": r"\.\. function:: (\w+_\w+)\(",
}


def records(name):
    """Cranfield's texts, in order. An abstract starts with its title."""
    entries = (datasets.LOCAL / "cranfield" / name).read_text().split(".I ")[1:]
    return [" ".join(entry.partition(".W")[2].split()) for entry in entries]


def cranfield():
    abstracts, judgements = records("cran.all.1400"), defaultdict(dict)
    for line in (datasets.LOCAL / "cranfield" / "cranqrel").read_text().splitlines():
        query, abstract, grade = map(int, line.split())
        judgements[query][abstract] = 1 if grade > 0 else 0
    index = Index.build(abstracts, ids=1 + np.arange(len(abstracts)), embed=MODEL)
    found = evaluate_relevance(index, dict(enumerate(records("cran.qry"), 1)), judgements)
    return {"name": "Cranfield, nDCG@10"} | {m: found.modes[m]["ndcg@10"] for m in MODES}


def identifiers():
    """A first hit is right if it has the name."""
    if not (path := datasets.CACHE / "manual.knn").exists():
        Index.build(datasets.MANUAL, embed=MODEL).save(path)
    index = Index.load(path)
    manual = "\n".join(index.get(index.ids()).metadata["text"])
    for title, pattern in IDENTIFIERS.items():
        names = np.random.default_rng(0).permutation(sorted(set(re.findall(pattern, manual))))
        names, result = names[:QUERIES].tolist(), {"name": f"{title}, first hit right"}
        for mode in MODES:
            firsts = index.search(names, 1, mode=mode).metadata["text"][:, 0]
            pairs = zip(names, firsts, strict=True)
            result[mode] = np.mean([bool(re.search(rf"\b{name}\b", text)) for name, text in pairs])
        yield result


def quality():
    return [cranfield(), *identifiers()]


def lance(folder, texts, X):
    import lancedb
    import pyarrow as pa

    vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    rows = pa.table({"id": np.arange(len(X)), "text": texts, "vector": vectors})
    table = lancedb.connect(folder).create_table("rows", rows)
    table.create_index(index_type="IVF_RQ", sample_rate=64, max_iterations=10)
    table.create_fts_index("text")

    def search(words, vector):
        query = table.search(query_type="hybrid").vector(vector).text(words)
        return query.select(["id"]).limit(10).to_arrow()

    return search


def fts5(texts):
    database = sqlite3.connect(":memory:")
    database.execute("CREATE VIRTUAL TABLE t USING fts5(text, tokenize=porter, content='')")
    database.executemany("INSERT INTO t (rowid, text) VALUES (?, ?)", enumerate(texts))
    ranked = "SELECT rowid FROM t WHERE t MATCH ? ORDER BY rank LIMIT 100"
    return lambda words, _: database.execute(ranked, [words.replace(" ", " OR ")]).fetchall()


def tantivy_index(texts):
    import tantivy

    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", tokenizer_name="en_stem")
    index = tantivy.Index(builder.build())
    writer = index.writer()
    for text in texts:
        writer.add_document(tantivy.Document(text=text))
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    searcher = index.searcher()
    return lambda words, _: searcher.search(index.parse_query(words, ["text"]), 100, count=False)


def speed():
    """Each passage is some of WordNet's definitions, with the vector of one. A query is another."""
    data, glosses = datasets.load("wordnet"), datasets.glosses()[0]
    picks = np.random.default_rng(0).integers(
        len(glosses), size=(PASSAGES + QUERIES, GLOSSES_A_PASSAGE)
    )
    texts = [" ".join(glosses[each] for each in line) for line in picks[:PASSAGES]]
    asked = [" ".join(re.findall("[a-z]+", glosses[line[0]])) or "a" for line in picks[PASSAGES:]]
    X = data.X[:PASSAGES]
    with TemporaryDirectory(dir=datasets.CACHE) as folder:
        path = Path(folder, "a.knn")
        Index.build(X, metadata={"text": texts}, mode="hybrid").save(path)
        index, opening = timed(partial(Index.load, path))
        opening += timed(partial(index.search, data.X_test[0], text=asked[0]))[1]
        searches = {
            "a hybrid search": lambda words, vector: index.search(vector, text=words),
            "LanceDB's": lance(folder, texts, X),
            "a search by keywords, k = 100": lambda words, _: index.search(
                words, 100, mode="keyword"
            ),
            "FTS5's own ranking": fts5(texts),
            "Tantivy's": tantivy_index(texts),
        }
        jobs = [
            lambda search=search: list(map(search, asked, data.X_test))
            for search in searches.values()
        ]
        seconds = dict(zip(searches, np.divide(race(jobs, rounds=1), QUERIES), strict=True))
    return seconds | {"opening the index, and its first search": opening}
