from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ann_knn import AnnKnnError
from ann_knn.readers import Layout
from tests.readers.helpers import load, write_lines

RNG = np.random.default_rng(0)
SIZES = RNG.random(400)


def save(name, target):
    if name.endswith(".npz"):
        np.savez(name, X=SIZES[:, None], y=target)
    elif name.endswith(".svm"):
        write_lines(name, (f"{value} 1:{size}" for value, size in zip(target, SIZES, strict=True)))
    else:
        frame = pd.DataFrame({"size": SIZES, "target": target})
        getattr(frame, f"to_{Path(name).suffix[1:]}")(name, index=False)
    return name


@pytest.mark.parametrize(
    ("name", "label"),
    [("t.csv", "target"), ("t.parquet", "target"), ("t.npz", "y"), ("t.svm", "1")],
)
@pytest.mark.parametrize(
    "target", [RNG.random(400), RNG.integers(25, 250, 400), RNG.integers(0, 60, 400) / 10]
)
def test_a_number_to_predict_is_refused_unless_named(name, label, target):
    with pytest.raises(AnnKnnError, match=f"regression target.*--label {label} "):
        load(save(name, target))
    table = load(name, label=label)
    assert table.labels.astype(float).tolist() == target.tolist()
    assert load(name, table.layout or Layout.plain(1)).labels.tolist() == table.labels.tolist()


@pytest.mark.parametrize(
    "classes",
    [np.arange(400) // 2, np.arange(400) // 5 * 7, np.arange(400) % 9 / 2, np.arange(400) % 2 > 0],
)
def test_many_classes_are_still_classes(classes):
    assert len(load(save("t.csv", classes)).labels) == 400


def test_shards_are_judged_together():
    Path("t").mkdir()
    for shard in range(8):
        write_lines(f"t/{shard}.csv", ["size,label", *(f"0.5,{n}" for n in range(12))])
    assert len(load("t").labels) == 96
