"""Exact answers from a float32 search: ask for extra rows, and more where rounding leaves doubt."""

from abc import abstractmethod

import numpy as np

from ann_knn.checks import Array
from ann_knn.indexes.base import Effort, Kind, nothing_found
from ann_knn.progress import chunks
from ann_knn.space import FARTHEST
from ann_knn.vectors import Found


class Exhaustive(Kind):
    exact = proves = True

    @abstractmethod
    def scan(self, probes: Array, count: int) -> tuple[Array, Array]:
        """The `count` lowest scores in order, and their rows."""

    @abstractmethod
    def doubt(self, probes: Array, scores: Array) -> Array:
        """The most that rounding can have moved a score of about this size."""

    def search(self, queries: Array, k: int, effort: Effort | None, ranked: bool = True) -> Found:
        found = nothing_found(len(queries), k)
        pending, count = np.arange(len(queries)), k + 6 + k // 16
        while len(pending):
            for part in chunks(len(pending), min(count, len(self.vectors)), cells=1 << 22):
                some = pending[part]
                settled, rows = self._candidates(queries[some], k, count)
                if len(some := some[settled]):
                    best = self.vectors.rank(queries[some], rows, k)
                    found.rows[some], found.distances[some] = best
            pending, count = np.flatnonzero(found.rows[:, -1] < 0), count * 8
        return found

    def _candidates(self, queries: Array, k: int, count: int) -> tuple[Array, Array]:
        """Which queries `count` rows are sure to be enough for, and the rows of those."""
        total = len(self.vectors)
        if count * 4 >= total:
            return np.ones(len(queries), bool), np.tile(np.arange(total), (len(queries), 1))
        probes = self.vectors.space.probes(queries)
        scores, rows = self.scan(probes, count)
        kth = scores[:, k - 1].astype(np.float64)
        possible = scores <= (kth + 2 * self.doubt(probes, kth))[:, None]
        settled = ~possible[:, -1] & (rows[:, -1] >= 0)
        settled &= np.abs(probes).max(axis=1) < FARTHEST / 2  # clipping would have turned it
        return settled, np.where(possible, rows, -1)[settled]
