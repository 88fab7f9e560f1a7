"""Indexes of made-up rows, as each released format wrote them, with the answers that they gave."""

import json
from pathlib import Path

import numpy as np
import pytest

from ann_knn import Index, KNNClassifier
from ann_knn.indexes import KINDS

FILES = sorted(Path(__file__).parent.glob("saved/*/*.knn"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_an_old_file_gives_its_old_answers(path):
    if path.stem in KINDS and KINDS[path.stem].unavailable:
        pytest.skip("installed without the kernel")
    then = json.loads((path.parent / "answers.json").read_text())[path.stem]
    classifier = KNNClassifier.load(path)
    hits = classifier.index_.search(then["queries"])
    assert hits.ids.tolist() == then["ids"]
    assert hits.labels.tolist() == then["labels"]
    assert hits.metadata["odd"].tolist() == then["odd"]
    np.testing.assert_allclose(hits.distances, then["distances"], rtol=1e-4)
    assert classifier.predict(then["queries"]).tolist() == then["predicted"]


def test_every_kind_has_such_a_file():
    assert {path.stem for path in FILES} >= set(KINDS)


@pytest.mark.parametrize(
    "path", sorted(FILES[0].parent.parent.glob("*/flat.knn")), ids=lambda p: p.parent.name
)
def test_an_old_file_can_be_changed(path):
    index = Index.load(path)
    rows, row = len(index), index.get("r1").vectors
    index.remove("r1")
    index.add(row, ["new"], ["z"])
    index.rebuild()
    assert (len(index), index.search(row, 1).labels.tolist()) == (rows, [["z"]])
