"""Exact answers from a float32 search: ask for extra rows, and more where rounding leaves doubt."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from ann_knn.checks import Array
from ann_knn.indexes.base import Effort, Kind, nothing_found
from ann_knn.progress import chunks
from ann_knn.space import FARTHEST
from ann_knn.vectors import Found


class Exhaustive(Kind):
    exact = proves = True
    widening = 8

    @abstractmethod
    def scan(self, probes: Array, count: int) -> tuple[Array, Array]:
        """The `count` lowest scores in order, and their rows."""

    @abstractmethod
    def doubt(self, probes: Array, scores: Array) -> Array:
        """The most that rounding can have moved a score of about this size."""

    def spare(self, k: int) -> int:
        """How many rows to ask for beyond k, at first."""
        return 6 + k // 16

    def search(self, queries: Array, k: int, effort: Effort | None, ranked: bool = True) -> Found:
        found = nothing_found(len(queries), k)
        pending, count = np.arange(len(queries)), k + self.spare(k)
        while len(pending):
            for part in chunks(len(pending), min(count, len(self.vectors)), cells=1 << 22):
                some = pending[part]
                for settled, rows in self._candidates(queries[some], k, count):
                    best = self.vectors.rank(queries[some[settled]], rows, k)
                    found.rows[some[settled]], found.distances[some[settled]] = best
            pending, count = np.flatnonzero(found.rows[:, -1] < 0), count * self.widening
        return found

    def _candidates(self, queries: Array, k: int, count: int) -> Iterator[tuple[Array, Array]]:
        """The queries that `count` rows are sure to be enough for, and the rows of those."""
        total = len(self.vectors)
        if count * 4 >= total:
            yield np.arange(len(queries)), np.tile(np.arange(total), (len(queries), 1))
            return
        probes = self.vectors.space.probes(queries)
        scores, rows = self.scan(probes, count)
        kth = self.kth(scores, rows, k).astype(np.float64)
        possible = scores <= (kth + 2 * self.doubt(probes, kth))[:, None]
        settled = ~possible[:, -1] & (rows[:, -1] >= 0)
        settled &= np.abs(probes).max(axis=1) < FARTHEST / 2  # clipping would have turned it
        if settled.any():
            yield from self.expand(
                np.flatnonzero(settled), np.where(possible, rows, -1)[settled], k
            )

    def kth(self, scores: Array, rows: Array, k: int) -> Array:
        return scores[:, k - 1]

    def expand(self, queries: Array, rows: Array, k: int) -> Iterator[tuple[Array, Array]]:
        """The rows that those from `scan` stand for."""
        yield queries, rows
