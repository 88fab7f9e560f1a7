"""`export`, and `build` from what it wrote."""

import datetime

import numpy as np
import pandas as pd
import pytest

from ann_knn import Index
from tests.collection.test_tables import FRAME, VALUES
from tests.reference import clustered

X, y, Q, _ = clustered(300, 8)
METADATA = {
    "lang": ["en", "de", None] * 100,
    "share": np.arange(300) / 7,
    "day": [datetime.date(2024, 1, 1 + row % 28) for row in range(300)],
    "label": [row % 2 for row in range(300)],
}


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
@pytest.mark.parametrize("labels", [None, y], ids=["unlabelled", "labelled"])
def test_build_reads_an_export_back(cli, suffix, labels, monkeypatch):
    monkeypatch.setattr("ann_knn.storage.export.CELLS_A_VALUE", 1000)  # for several batches
    index = Index.build(
        X, "euclidean", ids=np.arange(300)[::-1] * 3, labels=labels, metadata=METADATA
    )
    index.remove([0, 3])
    index.save("a.knn")
    assert "298 rows" in cli(f"export a.knn -o rows.{suffix}").stdout
    cli(f"build rows.{suffix} -o b.knn {'' if suffix == 'parquet' else '--metric euclidean'}")
    again = Index.load("b.knn")
    own, found = index.get(index.ids()), again.get(again.ids())
    for name in ("ids", "labels", "vectors"):
        np.testing.assert_array_equal(getattr(found, name), getattr(own, name))
    pd.testing.assert_frame_equal(pd.DataFrame(found.metadata), pd.DataFrame(own.metadata))
    np.testing.assert_array_equal(again.search(Q).distances, index.search(Q).distances)


def test_a_filter_that_matches_some_rows_or_none(cli):
    Index.build(X, labels=y, metadata=METADATA).save("a.knn")
    for condition, count in (("lang=de", 100), ("share>999", 0)):
        cli(f"export a.knn -o rows.parquet --where '{condition}'")
        rows = pd.read_parquet("rows.parquet")
        assert (len(rows), list(rows)[:3]) == (count, ["id", "label", "vector"])
    assert "would destroy an input" in cli("export a.knn -o a.knn", 2).stderr


def test_a_table_is_exported_with_its_own_columns(cli):
    FRAME.assign(price=VALUES).to_csv("a.csv", index=False)
    cli("build a.csv --target price -o a.knn")
    cli("export a.knn -o rows.parquet")
    cli("build rows.parquet -o b.knn")
    np.testing.assert_allclose(*(Index.load(name).estimate(FRAME) for name in ("a.knn", "b.knn")))


def test_parquet_keeps_names_weights_strings_and_the_metric(cli):
    frame, names = pd.DataFrame(X, columns=list("abcdefgh")), [str(row) for row in range(300)]
    options = {"metric_params": {"p": 3}, "sample_weight": np.arange(300) % 2}
    index = Index.build(frame, "minkowski", ids=names, labels=y.astype(str), **options)
    index.export("rows.parquet")
    cli("build rows.parquet -k 10 -o b.knn")
    backwards, again = frame.iloc[:, ::-1], Index.load("b.knn")
    own, found = (each.search_voters(backwards) for each in (index, again))
    assert (found.ids.tolist(), found.labels.tolist()) == (own.ids.tolist(), own.labels.tolist())
    np.testing.assert_allclose(found.distances, own.distances)
    assert not found.metadata
    backwards.to_csv("queries.csv", index=False)
    assert cli("search b.knn queries.csv -k 1").stdout.splitlines()[8].startswith("7,1,7,")
    assert "no text model" in cli("search b.knn --query cat", 2).stderr


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_several_labels_are_not_taken_for_the_vectors(cli, suffix):
    Index.build(X, labels=np.c_[y, y]).export(f"rows.{suffix}")
    assert "several labels" in cli(f"build rows.{suffix}", 2).stderr
    cli(f"build rows.{suffix} --ignore label -o b.knn")
    assert Index.load("b.knn").dimensions == X.shape[1]
