"""Comparing an index that is built already with exact search."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.snapshot import Snapshot
from ann_knn.config import IndexConfig
from ann_knn.data.vectors import CodesOnly, FullVectors, VectorStore
from ann_knn.errors import InputError, Option
from ann_knn.evaluation import summary
from ann_knn.evaluation.examples import shown_from, with_examples
from ann_knn.evaluation.quality import Example
from ann_knn.evaluation.report import Report
from ann_knn.evaluation.scoring import TestSet
from ann_knn.index import Index
from ann_knn.kinds.exact.flat import Flat
from ann_knn.search.segments import Segments
from ann_knn.support import texts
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
    snapshot, source = engine.snapshot, engine.snapshot.source
    if y_test is None:
        snapshot = replace(snapshot, vote=None, source=source._replace(regression=None))
    elif source.regression is None:
        snapshot = engine.voting_snapshot
    config, kind, vote = snapshot.config, snapshot.segments.kind, snapshot.vote
    k = vote.k if vote else min(config.k, len(engine))
    predicts = bool(vote or snapshot.source.regression)

    train = None if train is None else snapshot.source.vectors_of(train)
    rows = _rows(snapshot.vectors, train)
    segments = replace(Segments.of(Flat(rows, {})), live=snapshot.columns.live)
    flat = Snapshot(
        segments, snapshot.columns, IndexConfig("flat", k), vote=vote, source=snapshot.source
    )
    exact = (
        replace(flat, segments=snapshot.segments) if snapshot.segments.has_exact_search else flat
    )
    tested = source.vectors_of(X_test, as_queries=not predicts)
    test = TestSet(exact, tested, y_test)

    goal = {"recall": config.recall}
    results = [test.measure(flat, {}, 0.0)]
    if kind.name != "flat":
        plain_vote = replace(snapshot, plan=TwoPassPlan(snapshot.params(k)))
        results.append(test.measure(plain_vote, goal if kind.approximates else {}, 0.0))
    if vote and vote.agreement and not config.compact:
        goal = {"agreement": vote.agreement}
        if kind.approximates:
            results.append(test.measure(snapshot, goal, 0.0))
    report = replace(
        test.outline(goal, repeats=1),
        results=summary.against_flat(results),
        recommended=len(results) - 1,  # which is how this index answers
        missed=[] if config.compact else summary.misses(results),
    )
    if not predicts:
        return report
    training: Any = (rows.data if rows.given is None else rows.given).__getitem__
    if source.table is not None:
        training = partial(source.table.stored_cells, snapshot.columns)
    baselines = test.baselines(training, X_test)
    shown = partial(_stored_example, snapshot, rows, report)
    tested = shown_from(X_test, columns=report.columns)
    return with_examples(replace(report, baselines=baselines), shown, tested)


def _stored_example(
    snapshot: Snapshot, vectors: FullVectors, report: Report, example: Example
) -> Example:
    row, columns, table = np.array([example.row]), snapshot.columns, snapshot.source.table
    if texts.COLUMN in columns.metadata and snapshot.source.embedder:
        own: Any = [str(columns.metadata[texts.COLUMN].values_at(row)[0])]
    else:
        own = vectors.originals(row) if table is None else table.stored_cells(columns, row)
    shown = shown_from(own, columns=report.columns)(example._replace(row=0))
    text = shown.text or f"id {columns.ids_at(row).item()}"
    return shown._replace(row=int(columns.positions_of(row)[0]), text=text)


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
