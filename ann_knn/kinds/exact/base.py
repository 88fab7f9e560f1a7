"""Exact answers from a float32 search: ask for extra rows, and more where rounding leaves doubt."""

from abc import abstractmethod
from collections.abc import Iterator
from math import inf

import numpy as np

from ann_knn.data.geometry import LARGEST_COORDINATE
from ann_knn.data.neighbors import Neighbors
from ann_knn.kinds import costs
from ann_knn.kinds.base import Kind
from ann_knn.kinds.request import Attempt, KindRequest
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.types import Array

RERANK_ALL_FROM = 1 / 4  # of the rows as candidates, from which finding them first saves nothing
TINY = 1e-30  # keeps a rounding bound above zero


class ExactKind(Kind):
    """A kind whose float32 search is exact but for rounding, which it can bound."""

    approximates = False
    widening = 8  # times as many rows to ask for, after an attempt that left doubt

    @abstractmethod
    def nearest_points(self, points: Array, count: int) -> Neighbors:
        """Return the `count` lowest scores in order, and their rows."""

    @abstractmethod
    def rounding_bound(self, points: Array, scores: Array) -> Array:
        """Return the most that rounding can have moved a score of about this size."""

    @property
    def can_forget(self) -> bool:
        """It has learnt nothing."""
        return True

    def extra_rows(self, k: int) -> int:
        """Return how many rows to ask for beyond k, so that ordinary data needs one attempt."""
        return 6 + k // 16

    def kth_score(self, nearest: Neighbors, k: int) -> Array:
        """Return the score of each query's k-th row."""
        return nearest.distances[:, k - 1]

    def to_candidates(self, queries: Array, rows: Array, k: int) -> Iterator[tuple[Array, Array]]:
        """Yield queries, with the stored rows that their nearest points stand for."""
        yield queries, rows

    def cost(self, request: KindRequest) -> float:
        return costs.scan(self.vectors) if request.scope.allowed is None else inf

    def counted_cost(self, request: KindRequest) -> float:
        return self.cost(request)

    def search(self, request: KindRequest) -> Attempt:
        return Attempt(self.nearest(request.queries, request.k))

    def nearest(self, queries: Array, k: int) -> Neighbors:
        """Find the true neighbours of every query."""
        found = Neighbors.empty(len(queries), k)
        is_pending = np.ones(len(queries), bool)
        count = k + self.extra_rows(k)
        while len(pending := np.flatnonzero(is_pending)):
            for part in chunks(len(pending), min(count, len(self.vectors)), cells=LARGE_CELLS):
                some = pending[part]
                for certain, candidates in self._certain_candidates(queries[some], k, count):
                    answered = some[certain]
                    found.put(answered, self.full.rerank(queries[answered], candidates, k))
                    is_pending[answered] = False
            count *= self.widening
        return found

    def _certain_candidates(
        self, queries: Array, k: int, count: int
    ) -> Iterator[tuple[Array, Array]]:
        """The queries that `count` rows are sure to be enough for, and the rows of those."""
        total = len(self.vectors)
        if count >= RERANK_ALL_FROM * total:
            yield np.arange(len(queries)), np.tile(np.arange(total), (len(queries), 1))
            return
        points = self.vectors.geometry.transform_queries(queries)
        nearest = self.nearest_points(points, count)
        kth = self.kth_score(nearest, k).astype(np.float64)
        could_be_near = nearest.distances <= (kth + 2 * self.rounding_bound(points, kth))[:, None]
        certain = ~could_be_near[:, -1] & (nearest.rows[:, -1] >= 0)
        certain &= np.abs(points).max(axis=1) < LARGEST_COORDINATE / 2  # or it was clipped
        if certain.any():
            rows = np.where(could_be_near, nearest.rows, -1)[certain]
            yield from self.to_candidates(np.flatnonzero(certain), rows, k)
