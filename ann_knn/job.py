"""What an index is to be built from, checked before any work is done."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ann_knn import checks, choosing, indexes, named_columns, streams
from ann_knn.checks import Array
from ann_knn.columns import Columns
from ann_knn.errors import InputError
from ann_knn.goal import RECALL, Goal
from ann_knn.indexes.base import MOST_HELD_OUT
from ann_knn.snapshot import Snapshot
from ann_knn.space import METRICS
from ann_knn.streams import Rows
from ann_knn.vectors import Vectors, standard_of
from ann_knn.votes import Vote


@dataclass(frozen=True, eq=False)
class Job:
    X: Rows
    metric: str
    columns: Columns
    goal: Goal
    standardize: bool | Array = False
    queries: Array | None = None  # as the user gave them
    vote: Vote | None = None
    features: list[str] | None = None
    layout: dict[str, Any] | None = None

    @classmethod
    def checked(
        cls,
        X: Any,
        metric: str = "cosine",
        kind: str = "auto",
        ids: Any = None,
        labels: Any = None,
        metadata: Any = None,
        k: int = 10,
        recall: float = RECALL,
        seed: int = 0,
        standardize: bool = False,
        compact: bool = False,
        memory: int | str | None = None,
        queries: Any = None,
        sample_weight: Any = None,
        features: list[str] | None = None,
    ) -> Self:
        goal = Goal.checked(kind, k, recall, seed, compact, memory)
        indexes.check(kind, checks.choice(metric, "metric", METRICS), compact)
        features, X = features or named_columns.feature_names(X), streams.rows(X, "X")
        columns = Columns.of(len(X), ids, labels, metadata, sample_weight)
        if columns.weights is not None and not columns.weights.any():
            raise InputError("The sample weights are all zero. Give some row a weight.")
        if queries is not None:
            queries = checks.matrix(named_columns.in_order(queries, features), "queries")
            queries = queries[
                np.random.default_rng(goal.seed).permutation(len(queries))[:MOST_HELD_OUT]
            ]
        return cls(X, metric, columns, goal, bool(standardize), queries, features=features)

    def run(self) -> Snapshot:
        choosing.check_memory(self.goal, *self.X.shape)
        on_disk = self.goal.memory is not None
        X, standardize = self.X, self.standardize
        if standardize is True and self.columns.weights is not None:
            standardize = standard_of(X, self.columns.weights)
        vectors = Vectors.prepare(X, self.metric, standardize, on_disk)
        built = Snapshot.build(vectors, self.columns, self.goal_for(vectors), self.vote)
        return replace(built, features=self.features, layout=self.layout)

    def goal_for(self, vectors: Vectors) -> Goal:
        return (
            self.goal
            if self.queries is None
            else replace(self.goal, queries=vectors.admit(self.queries))
        )
