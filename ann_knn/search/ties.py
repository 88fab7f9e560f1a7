"""Choosing among the rows that tie at the k-th distance by a fixed shuffle.

A search takes the earliest of them. In a table that is sorted by class, those are all of one class.
"""

from collections.abc import Callable

import numpy as np

from ann_knn.data import duplicates
from ann_knn.data.neighbors import Neighbors
from ann_knn.search.request import SearchRequest
from ann_knn.search.segments import Segments, Selection
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.cache import BoundedCache
from ann_knn.support.types import Array

DEEPENING = 4
MAX_DEPTH = 4096  # of distinct rows in one tie; any number of equal ones are shuffled
MANY_COPIES = 256  # of one row, which then stand for the whole tie
SELECTIONS_CACHED = 2

Search = Callable[[SearchRequest], Neighbors]


class TieBreaker:
    """Deepens a search until it holds the whole tie, or one row's copies fill it."""

    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        self._copies: BoundedCache[Selection, tuple[Array, Array]] = BoundedCache(SELECTIONS_CACHED)

    def search(self, request: SearchRequest, search: Search) -> Neighbors:
        """Answer a request by a search that takes the earliest rows. Equals come shuffled too."""
        k, request = request.k, request._replace(shuffles_ties=False, ranked=True)
        if k == len(request.among):
            return self._shuffled(search(request))
        found = search(request._replace(k=k + 1))
        if not (found.distances[:, 1:] == found.distances[:, :-1]).any():
            return found.first(k).copy()
        tied = np.flatnonzero(found.distances[:, k] == found.distances[:, k - 1])
        found = self._shuffled(found).first(k).copy()
        if len(tied):
            distinct, places = np.unique(
                duplicates.first_equal(request.queries[tied]), return_inverse=True
            )
            deeper = self._deepened(request.of_queries(tied[distinct]), DEEPENING * k, search)
            found.put(tied, deeper.of_queries(places))
        return found

    def _deepened(self, request: SearchRequest, depth: int, search: Search) -> Neighbors:
        k, among, params = request.k, request.among, request.params
        depth = min(depth, len(among))
        deep = request._replace(k=depth, params=self._segments.params_for(depth, params))
        chosen = Neighbors.empty(len(request.queries), k)
        is_open = np.zeros(len(request.queries), bool)
        for part in chunks(len(is_open), depth, cells=LARGE_CELLS):
            rows, distances = search(deep.of_queries(part))
            is_cut = (distances[:, -1] == distances[:, k - 1]) & (depth < len(among))
            if is_cut.any():
                shuffled, copies = self._copies.get(among, lambda: self._shuffled_copies(among))
                is_open[part] = is_cut & (copies[rows[:, -1]] < max(depth, MANY_COPIES))
                rows[is_cut] = shuffled[rows[is_cut]]
            chosen.put(part, self._shuffled(Neighbors(rows, distances)).first(k))
        if is_open.any() and depth < MAX_DEPTH:
            still = np.flatnonzero(is_open)
            chosen.put(still, self._deepened(request.of_queries(still), DEEPENING * depth, search))
        return chosen

    def _shuffled(self, found: Neighbors) -> Neighbors:
        tied = np.flatnonzero((found.distances[:, 1:] == found.distances[:, :-1]).any(axis=1))
        if len(tied):
            some = found.of_queries(tied)
            found.put(
                tied, some.at_columns(np.lexsort((self._priorities(some.rows), some.distances)))
            )
        return found

    def _priorities(self, rows: Array) -> Array:
        """They follow a row's place among the live ones, which saving does not change."""
        live = self._segments.live
        places = rows if live is None else rows - np.searchsorted(np.flatnonzero(~live), rows)
        return duplicates.scrambled(places.astype(np.uint64) + 1)

    def _shuffled_copies(self, among: Selection) -> tuple[Array, Array]:
        """For each selected row, the copy that takes its place, and how many copies there are."""
        rows = np.flatnonzero(among.mask)
        groups = duplicates.first_equal(self._segments.vectors.full("break ties").data)[rows]
        shuffled, copies = np.zeros((2, len(among.mask)), np.int64)
        in_order = rows[np.argsort(groups, kind="stable")]
        shuffled[in_order] = rows[np.lexsort((self._priorities(rows), groups))]
        copies[rows] = np.bincount(groups)[groups]
        return shuffled, copies
