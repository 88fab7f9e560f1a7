import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.preprocessing import StandardScaler

from ann_knn import AnnKnnError, Index, KNNClassifier, evaluate, kernel
from ann_knn.data.metrics import METRICS
from ann_knn.support import progress
from tests.reference import AVAILABLE, check_hits, clustered

X, y, Q, _ = clustered(1500, 20)


@pytest.mark.parametrize(
    "ids",
    [
        [10, -3, 2**62],
        [2**70, 1, 2],
        np.array([7, 8, 2**64 - 1], np.uint64),
        ["a", "naïve 名", "a\0"],
        np.array(["x", "y", "007"]),
        pd.Series(["p", "q", "r"], index=[5, 6, 7]),
    ],
)
def test_ids_labels_and_metadata_come_back_as_given(ids, tmp_path):
    metadata = {"lang": ["en", None, "de"], "a/b": [1.5, 2.5, 3.5], "mixed": [1, "1", True]}
    Index.build(np.eye(3), ids=ids, labels=[30, -1, 30], metadata=metadata).save(tmp_path / "i")
    index, ids = Index.load(tmp_path / "i"), list(ids)
    hits = index.search([[0, 1, 2]], k=2)
    assert hits.ids.tolist() == [[ids[2], ids[1]]]
    assert hits.labels.tolist() == [[30, -1]]
    assert hits.metadata["lang"].tolist() == [["de", None]]
    records = index.get(ids)
    assert records.vectors.tolist() == np.eye(3).tolist()
    assert repr({name: column.tolist() for name, column in records.metadata.items()}) == repr(
        metadata
    )


def test_a_data_frames_columns_are_matched_by_name():
    frame = pd.DataFrame(X).add_prefix("f")
    index = Index.build(frame)
    assert index.search(frame.iloc[:3, ::-1], 1).ids.tolist() == [[0], [1], [2]]
    with pytest.raises(AnnKnnError, match="column 'f3'"):
        index.search(frame.rename(columns={"f3": "g"}))
    assert evaluate(frame, y, frame.iloc[:, ::-1], y, kind="flat", k=1).results[0].accuracy == 1


def test_one_long_text_does_not_widen_every_row():
    index = Index.build(X, metadata={"text": ["x" * 100_000] + [""] * (len(X) - 1)})
    assert index.nbytes < X.nbytes + 200_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.empty((0, 3))}, "is empty"),
        ({"X": [1.0, 2.0]}, "Reshape"),
        ({"X": [[1, 2], [3]]}, "not a table of real numbers"),
        ({"X": [["a"]]}, "not a table of real numbers"),
        ({"X": np.eye(3) * 1j}, "not a table of real numbers"),
        ({"labels": [1, 2]}, "2 labels for 3 rows"),
        ({"labels": [1, None, 2]}, "Row 1 .* has no label"),
        ({"labels": [1, np.nan, 2]}, "Row 1 .* has no label"),
        ({"labels": [1, "a", 2]}, "mix strings and numbers"),
        ({"ids": ["a", "b", "a"]}, "Duplicate id 'a'"),
        ({"ids": [1, "1", 2]}, "not all integers, all strings or all UUIDs"),
        ({"ids": [0.5, 1.5, 2.5]}, "not all integers, all strings or all UUIDs"),
        ({"metadata": {"lang": ["en"]}}, "1 'lang' values for 3 rows"),
        ({"metadata": [1, 2, 3]}, "not a mapping"),
        ({"metadata": {"at": [object()] * 3}}, "Use strings, numbers or booleans"),
        ({"kind": "annoy"}, "Unknown kind 'annoy'. Choose from auto"),
        ({"metric": "l3"}, "Unknown metric"),
        ({"recall": 95}, "at most 1"),
        ({"k": 0}, "at least 1"),
        ({"seed": -1}, "at least 0"),
        ({"kind": "hnsw", "compact": True}, "Use pq or ivfpq"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(AnnKnnError, match=message) as refusal:
        Index.build(**{"X": np.eye(3)} | arguments)
    assert isinstance(refusal.value, ValueError)


def test_bad_queries_are_refused():
    index = Index.build(np.eye(3), k=50)
    assert index.search(np.eye(3), np.int64(2)).ids.shape == (3, 2)
    for attempt, message in [
        (lambda: index.search(np.eye(3), 0), "at least 1"),
        (lambda: index.search(np.eye(3), 1.5), "whole number"),
        (lambda: index.search(np.eye(3), 10**7), "the limit is"),
        (lambda: index.search(np.eye(4)), "4 dimensions and the index has 3"),
        (lambda: index.search(np.empty((0, 3))), "is empty"),
        (lambda: index.get([3]), "No row has the id 3"),
    ]:
        with pytest.raises(AnnKnnError, match=message):
            attempt()


@pytest.mark.parametrize("kind", AVAILABLE)
def test_the_callers_arrays_are_neither_changed_nor_kept(kind, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    mapped, mine = np.load(tmp_path / "rows.npy", mmap_mode="r"), np.asfortranarray(X)
    expected = Index.build(mapped, kind=kind).search(mapped[:50])
    index = Index.build(mine, kind=kind)
    np.testing.assert_array_equal(mine, X)
    mine[:] = 0
    np.testing.assert_array_equal(index.search(X[:50]).ids, expected.ids)


def test_standardizing_applies_to_queries_and_is_saved(tmp_path):
    rows, queries = (np.c_[part * np.arange(1, 21), np.full(len(part), 0.1)] for part in (X, Q))
    Index.build(rows, "euclidean", standardize=True).save(tmp_path / "i")
    index, scaler = Index.load(tmp_path / "i"), StandardScaler().fit(rows)
    expected = Index.build(scaler.transform(rows), "euclidean").search(scaler.transform(queries))
    # The scale is rounded, and the furthest values are drawn in, so that it gives no row away.
    np.testing.assert_allclose(index.search(queries).distances, expected.distances, rtol=0.01)
    np.testing.assert_array_equal(index.get([4]).vectors, rows[[4]])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("rule", ["auto", "exact"])
def test_the_rules_take_every_metric_and_go_exact_on_few_rows(rule, metric):
    check_hits(Index.build(X, metric, rule).search(Q), X, Q, metric)


def test_auto_approximates_on_many_rows():
    rows, _, queries, _ = clustered(15_000, 64)
    index = Index.build(rows)
    assert index.kind == ("int8" if kernel.native else "ivfpq")
    check_hits(index.search(queries), rows, queries, "cosine", 0.985)
    assert Index.build(rows, recall=1).info()["evidence"]["effort"] is None


@pytest.mark.parametrize("kind", AVAILABLE)
def test_threads_may_search_one_index_at_once(kind):
    index = Index.build(X, kind=kind, recall=0.9)
    sizes = [1, 10, 40] * 6
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda k: index.search(Q, k).ids, sizes))
    for k, ids in zip(sizes, together, strict=True):
        np.testing.assert_array_equal(ids, index.search(Q, k).ids)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_forked_child_can_search():
    program = f"""
import os, signal, numpy as np, ann_knn
X = np.random.default_rng(0).normal(size=(1000, 40))
indexes = [ann_knn.Index.build(X, kind=kind, recall=0.5) for kind in {AVAILABLE}]
expected = [index.search(X).ids for index in indexes]
if os.fork() == 0:
    signal.alarm(60)
    os._exit(any((i.search(X).ids == ids).mean() < 0.99 for i, ids in zip(indexes, expected)))
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_ctrl_c_stops_a_build_between_its_steps():
    steps_taken = []

    def interrupt(items, title):
        for item in items:
            steps_taken.append(title)
            if title == "Adding rows":
                signal.raise_signal(signal.SIGINT)
            yield item

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with progress.watched_by(interrupt), pytest.raises(KeyboardInterrupt):
        Index.build(np.tile(X, (8, 20)), kind="hnsw")
    signal.signal(signal.SIGINT, previous)
    assert steps_taken == ["Training hnsw", "Adding rows"]


NAMED = {
    "pandas": lambda frame: frame,
    "series": lambda frame: frame.iloc[0],
    "polars": pl.from_pandas,
    "arrow table": pa.table,
    "arrow batch": pa.record_batch,
    "dict of columns": lambda frame: frame.to_dict("list"),
    "dict of numbers": lambda frame: frame.iloc[0].to_dict(),
    "list of dicts": lambda frame: frame.to_dict("records"),
    "list of series": lambda frame: [row for _, row in frame.iterrows()],
    "structured array": lambda frame: frame.to_records(index=False),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", NAMED)
def test_anything_with_column_names_is_matched_by_name(name):
    frame = pd.DataFrame(X[:50, :4], columns=list("abcd"))
    index, shuffled = Index.build(frame, "euclidean"), NAMED[name](frame[list("dbac")][7:9])
    assert index.search(shuffled, 1).ids[0, 0] == 7
    assert index.get(index.add(shuffled)[0]).vectors.tolist() == [X[7, :4].tolist()]
    with pytest.raises(AnnKnnError, match="column 'c'"):
        index.search(NAMED[name](frame[list("dba")].assign(e=0.0)))
    with pytest.raises(AnnKnnError, match=r"feature names|Expected"):
        KNNClassifier().fit(frame, y[:50]).predict(shuffled)
    if name not in ("series", "dict of numbers"):
        assert Index.build(shuffled).info()["features"] == list("dbac")
