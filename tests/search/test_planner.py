import numpy as np
import pytest

from ann_knn import Index
from ann_knn.collection.engine import QueryEngine
from ann_knn.kinds.params import EXACT
from ann_knn.search.planner import Strategy, choose_strategy
from ann_knn.search.request import SearchRequest
from tests.reference import clustered, needs_kernel

X, y, Q, _ = clustered(2000, 64)
HALF, FEW = {"id": range(1000)}, {"id": range(10)}


def strategy(index, where=None, exact=False):
    engine = QueryEngine(index.snapshot)
    params = EXACT if exact else engine.snapshot.params(10)
    return choose_strategy(
        index.snapshot.segments, SearchRequest(Q, 10, params, engine.select(where))
    )


@needs_kernel
@pytest.mark.parametrize(
    ("kind", "where", "exact", "expected"),
    [
        ("int8", None, False, Strategy.APPROXIMATE),
        ("int8", None, True, Strategy.EXACT),
        ("int8", FEW, False, Strategy.SCAN),
        ("ivf", HALF, False, Strategy.SCAN),
        ("int8", HALF, True, Strategy.EXACT),
        ("int8", FEW, True, Strategy.SCAN),
        ("ivf", None, True, Strategy.SCAN),
        ("ivf", HALF, True, Strategy.SCAN),
        ("tree", None, False, Strategy.EXACT),
    ],
)
def test_each_request_gets_its_strategy(kind, where, exact, expected):
    assert strategy(Index.build(X, kind=kind, recall=0.8), where, exact) is expected


def test_tombstones_and_compact_filters_are_passed_over():
    index = Index.build(X, kind="ivf", recall=0.8)
    index.remove(np.arange(5))
    assert strategy(index) is Strategy.OVERFETCH
    assert strategy(Index.build(X, compact=True), HALF) is Strategy.OVERFETCH
