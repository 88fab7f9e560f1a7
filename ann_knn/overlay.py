"""A trained kind as it looks with rows added, removed or filtered out."""

from functools import cached_property
from math import ceil

import numpy as np

from ann_knn.checks import Array
from ann_knn.indexes.base import Effort, nothing_found
from ann_knn.indexes.flat import Scan
from ann_knn.progress import chunks
from ann_knn.searcher import Searcher
from ann_knn.vectors import Found, Vectors, merged


class Overlay(Searcher):
    """Rows past those of `base` are scanned exactly. Only `allowed` rows come back."""

    def __init__(
        self, base: Searcher, vectors: Vectors, allowed: Array | None, filtered: bool = False
    ) -> None:
        super().__init__(base.kind, base.compact, base.trained)
        self._base, self.vectors, self.allowed, self.filtered = base, vectors, allowed, filtered
        indexed = len(base.vectors)
        self.mask = None if allowed is None else allowed[:indexed]
        self.old = indexed if self.mask is None else int(np.count_nonzero(self.mask))
        self.new = len(vectors) - indexed if allowed is None else int(allowed[indexed:].sum())

    def __len__(self) -> int:
        return self.old + self.new

    @property
    def base(self) -> Searcher:
        return self._base

    def cost(self, effort: Effort | None) -> float:
        return self.base.cost(effort) + self.new * self.vectors.scan_cost()

    def search(self, queries: Array, k: int, effort: Effort | None, ranked: bool = True) -> Found:
        if k == 0:
            return nothing_found(len(queries), 0)
        parts = []
        for part in chunks(len(queries), 4 * k, cells=1 << 22):
            found = [self._search_old(queries[part], min(k, self.old), effort)] if self.old else []
            if self.new:
                found.append(self._added.search(queries[part], min(k, self.new)))
            parts.append(merged(found, k))
        return Found.stacked(parts)

    @cached_property
    def _added(self) -> Scan:
        rows = np.arange(len(self.base.vectors), len(self.vectors))
        return Scan(self.vectors, rows if self.allowed is None else rows[self.allowed[rows]])

    @cached_property
    def _matching(self) -> Scan:
        assert self.mask is not None
        return Scan(self.base.vectors, np.flatnonzero(self.mask))

    def _search_old(self, queries: Array, k: int, effort: Effort | None) -> Found:
        indexed = len(self.base.vectors)
        if self.mask is None or self.old == indexed:
            return self.base.search(queries, k, effort)
        wanted = k + 2 + ceil(2 * k * (indexed - self.old) / self.old)
        # A filter can pick just the rows that a kind tends to miss, so it is searched exactly.
        # A few removed rows cannot move the mean, and are passed over among some spare ones.
        if self.compact or not self.filtered:
            found = self._passing_over(queries, k, wanted, effort)
        else:
            found = self.kind.search_among(queries, k, self.mask) or nothing_found(len(queries), k)
        while len(short := np.flatnonzero(found.rows[:, -1] < 0)):
            if self.compact:  # it has no rows to scan
                again = self._passing_over(queries[short], k, wanted := 4 * wanted, effort)
            else:
                again = self._matching.search(queries[short], k)
            found.rows[short], found.distances[short] = again
        return found

    def _passing_over(self, queries: Array, k: int, wanted: int, effort: Effort | None) -> Found:
        assert self.mask is not None
        wanted, found = min(wanted, len(self.mask)), nothing_found(len(queries), k)
        effort = effort and self.base.scaled(effort, wanted / k, wanted)
        for part in chunks(len(queries), wanted, cells=1 << 22):
            rows, distances = self.base.search(queries[part], wanted, effort)
            first = np.argsort(~self.mask[rows], axis=1, kind="stable")[:, :k]
            rows = np.take_along_axis(rows, first, 1)
            found.rows[part] = np.where(self.mask[rows], rows, -1)
            found.distances[part] = np.take_along_axis(distances, first, 1)
        return found
