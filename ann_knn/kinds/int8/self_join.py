"""The neighbours of every row at once, from the builder of graphs, with no index to search."""

from collections.abc import Callable, Iterator
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors
from ann_knn.kernel import native
from ann_knn.kinds import clustering, costs
from ann_knn.kinds.int8 import sign_codes, sign_partition
from ann_knn.kinds.int8.graph_building import DEGREE, NO_ROW, GraphBuilder
from ann_knn.kinds.int8.sign_codes import Rotation
from ann_knn.kinds.training import TrainingSet
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.types import Array

MIN_ROWS = 20_000  # among fewer, exact search is over in a moment
MAX_K = 100  # a walk over 32 edges a row gains little on a search for more
METRICS = ("cosine", "euclidean")
LISTS_FACTOR = 2  # times the root of the row count
LEAVES_A_ROW, NEAREST_IN_LEAF = 3, 12
OUTGOING = 18  # of a row's edges; the others lead to rows that have it among their nearest
REACHES = (-0.1, -0.05, 0, 0.02, 0.04, 0.07, 0.1, 0.14, 0.2, 0.3)
BUDGET_A_NEIGHBOR = 400  # rows that a walk may measure
SLACK, MIN_SLACK = 1.25, 3  # rows to re-rank for each neighbour, since codes err


class Effort(NamedTuple):
    """How far each row walks from its candidates, and how many of the nearest it re-ranks."""

    reach: float
    reranked: int


def cost_a_row(vectors: FullVectors, k: int) -> float:
    """Return the rough nanoseconds that a join takes for each row; infinity if none can be made."""
    is_suited = native and vectors.metric in METRICS and vectors.dimensions < sign_codes.WIDEST
    if not is_suited or len(vectors) < MIN_ROWS or k > MAX_K:
        return inf
    return costs.LINKED_ROW + costs.LINKED_DIMENSION * vectors.dimensions


class SelfJoin:
    """Each row meets the others in its leaves, and walks on from the nearest of those."""

    def __init__(self, training: TrainingSet, k: int) -> None:
        self._vectors, self._k = training.vectors, k
        width, kept = training.vectors.geometry.width, sign_partition.components(training)
        rotation = Rotation.random(training.directions_for(kept), width, training.seed)
        records = sign_codes.records_of_rows(training.vectors, rotation, False)
        lists = clustering.list_count(len(records), LISTS_FACTOR)
        centroids, _ = sign_partition.cluster(records, training.rows, lists)
        nearest_lists = sign_partition.nearest_lists(centroids, records, LEAVES_A_ROW)
        self._builder = builder = GraphBuilder(records, nearest_lists)

        near = builder.in_leaves(LEAVES_A_ROW, NEAREST_IN_LEAF)
        outgoing = builder.table(OUTGOING)
        builder.choose(outgoing, [near, builder.reversed(near, DEGREE)], pool=OUTGOING)
        self._edges = np.hstack([outgoing, builder.reversed(outgoing, DEGREE - OUTGOING)])
        builder.join_copies(self._edges)
        self._order = np.argsort(nearest_lists[:, 0], kind="stable").astype(np.int32)

    def efforts(self) -> Iterator[Effort]:
        """Yield ever greater efforts."""
        for step, reach in enumerate(REACHES):
            slack = SLACK ** (1 + step / 2)
            yield Effort(reach, max(self._k + MIN_SLACK, ceil(slack * self._k)))

    def neighbors(self, rows: Array, effort: Effort) -> Neighbors:
        """Return the nearest other rows to some rows. A place that none was found for is padded."""
        candidates = self._builder.chosen_by(
            rows.astype(np.int32, copy=False),
            [self._edges],
            effort.reranked,
            pool=effort.reranked,
            graph=native.Graph(self._edges),
            k=self._k,
            beyond=effort.reach,
            budget=BUDGET_A_NEIGHBOR * self._k,
        )
        return self._vectors.rerank(self._vectors.data[rows], candidates.astype(np.int64), self._k)

    def all_neighbors(self, effort: Effort, search: Callable[[Array], Neighbors]) -> Neighbors:
        """Return those of every row. Any row that finds too few is left to `search`."""
        found = Neighbors.empty(len(self._order), self._k)
        cells = self._vectors.dimensions + effort.reranked
        for part in chunks(len(self._order), cells, "Finding neighbours", cells=LARGE_CELLS):
            found.put(self._order[part], self.neighbors(self._order[part], effort))
        if len(short := np.flatnonzero(found.rows[:, -1] == NO_ROW)):
            found.put(short, search(short))
        return found
