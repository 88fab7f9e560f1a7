"""Comparing an index that is built already with exact search."""

from dataclasses import replace

from numpy.typing import ArrayLike

from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.snapshot import Snapshot
from ann_knn.config import IndexConfig
from ann_knn.data.vectors import CodesOnly, FullVectors, VectorStore
from ann_knn.errors import InputError, Option
from ann_knn.evaluation import summary
from ann_knn.evaluation.report import Report
from ann_knn.evaluation.scoring import TestSet
from ann_knn.index import Index
from ann_knn.kinds.exact.flat import Flat
from ann_knn.search.segments import Segments
from ann_knn.support.types import VectorsLike
from ann_knn.voting.two_pass import TwoPassPlan


def evaluate_index(
    index: Index,
    X_test: VectorsLike,
    y_test: ArrayLike | None = None,
    train: VectorsLike | None = None,
) -> Report:
    """Measure an index as it stands. A compact one needs its original rows, as `train`."""
    engine = QueryEngine(index.snapshot)
    snapshot = replace(engine.snapshot, vote=None) if y_test is None else engine.voting_snapshot
    config, kind, vote = snapshot.config, snapshot.segments.kind, snapshot.vote
    k = vote.k if vote else min(config.k, len(engine))

    train = None if train is None else snapshot.source.vectors_of(train)
    segments = replace(
        Segments.of(Flat(_rows(snapshot.vectors, train), {})), live=snapshot.columns.live
    )
    flat = Snapshot(segments, snapshot.columns, IndexConfig("flat", k), vote=vote)
    exact = (
        replace(flat, segments=snapshot.segments) if snapshot.segments.has_exact_search else flat
    )
    test = TestSet(exact, snapshot.source.vectors_of(X_test, as_queries=not vote), y_test)

    goal = {"recall": config.recall}
    results = [test.measure(flat, {}, 0.0)]
    if kind.name != "flat":
        plain_vote = replace(snapshot, plan=TwoPassPlan(snapshot.params(k)))
        results.append(test.measure(plain_vote, goal if kind.approximates else {}, 0.0))
    if vote and vote.agreement and not config.compact:
        goal = {"agreement": vote.agreement}
        if kind.approximates:
            results.append(test.measure(snapshot, goal, 0.0))
    return replace(
        test.outline(goal, repeats=1),
        results=summary.against_flat(results),
        recommended=len(results) - 1,  # which is how this index answers
        missed=[] if config.compact else summary.misses(results),
    )


def _rows(vectors: VectorStore, train: VectorsLike | None) -> FullVectors:
    if not isinstance(vectors, CodesOnly):
        return vectors.full("be evaluated")
    if train is None:
        raise InputError(
            "A compact index keeps no vectors to compare with. Give them with ",
            Option("train"),
            ".",
        )
    return vectors.with_rows(train)
