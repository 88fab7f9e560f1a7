from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from ann_knn import AnnKnnError
from tests.readers.helpers import X, load

FRAME = pd.DataFrame(
    {
        "id": range(40),
        "v": X.tolist(),
        "label": ["a/b", "c d"] * 20,
        "year": np.repeat([9, 10], 20),
        "zip": ["007", "007", "12", None] * 10,
    }
)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_partition_keys_are_columns(monkeypatch, library):
    monkeypatch.setattr("ann_knn.readers.SMALL", 0)
    keys = ["year", "label", "zip"]
    if library == "pandas":
        FRAME.to_parquet("t", partition_cols=keys, index=False)
    else:
        pl.from_pandas(FRAME).write_parquet("t", partition_by=keys)
    Path("t/_SUCCESS").touch()
    table = load("t")
    expected = FRAME.iloc[table.ids]
    assert sorted(table.ids) == list(range(40))
    assert np.asarray(table.X[7:33]).tolist() == X[table.ids[7:33]].tolist()
    assert table.labels.tolist() == expected["label"].tolist()
    assert table.metadata["year"].to_pylist() == [9] * 20 + [10] * 20
    assert table.metadata["zip"].to_pylist() == expected["zip"].tolist()


def test_a_key_is_found_to_be_the_label_by_its_values():
    frame = pd.DataFrame(X).add_prefix("f").assign(digit=np.repeat([0, 1], 20))
    frame.to_parquet("t", partition_cols=["digit"], index=False)
    table = load("t")
    assert table.X.tolist() == X.tolist()
    assert table.labels.tolist() == frame["digit"].tolist()


@pytest.mark.parametrize(
    ("stranger", "message"), [("t/year=9/raw", "no Parquet file"), ("t/_delta_log", "Delta table")]
)
def test_a_folder_with_more_than_partitions_is_refused(stranger, message):
    FRAME.to_parquet("t", partition_cols=["year"])
    Path(stranger).mkdir()
    with pytest.raises(AnnKnnError, match=message):
        load("t")


def test_columns_of_one_name_are_refused():
    parquet.write_table(pa.table([X[:, 0], X[:, 1]], ["a", "a"]), "t.parquet")
    with pytest.raises(AnnKnnError, match="several columns of one name"):
        load("t.parquet")
