"""Exact search for all the rows within a distance, by asking for more until one lies beyond it."""

from typing import NamedTuple, Self

import numpy as np

from ann_knn.data.vectors import FullVectors
from ann_knn.errors import InputError
from ann_knn.kinds.params import EXACT
from ann_knn.search.request import SearchRequest
from ann_knn.search.scans import scan_of
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Selection
from ann_knn.support.batching import LARGE_CELLS, chunks, spaced
from ann_knn.support.types import Array

# A kind that stops at the radius pays nothing for the rows that it is asked for beyond it.
FIRST_DEPTH, FIRST_DEPTH_IF_PRUNED, WIDENING = 128, 1024, 8
MAX_PAIRS = 100_000_000  # of a query and a row; they take 48 bytes each while they are gathered
PILOT_QUERIES, PILOT_ROWS = 128, 2048  # whose distances foretell the size of the result
PILOT_EVIDENCE = 100  # pairs within the radius, below which a forecast could be chance


class Ranges(NamedTuple):
    """The rows near each query, one query after another. `offsets` has their starts and the end."""

    rows: Array
    distances: Array
    offsets: Array

    def without(self, own_rows: Array) -> Self:
        """Leave one row out of each query's range."""
        is_other = self.rows != np.repeat(own_rows, np.diff(self.offsets))
        offsets = np.append(0, np.cumsum(is_other))[self.offsets]
        return type(self)(self.rows[is_other], self.distances[is_other], offsets)


def search_radius(searcher: Searcher, queries: Array, radius: float, among: Selection) -> Ranges:
    """Find the selected rows that are no further than `radius`, nearest first."""
    vectors = searcher.segments.vectors.full("search by radius")
    _check_size(_forecast(vectors, queries, radius, among), radius)
    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    depth = FIRST_DEPTH_IF_PRUNED if searcher.segments.kind.stops_at_radius else FIRST_DEPTH
    pending, depth, total = np.arange(len(queries)), min(depth, len(among)), 0
    while len(pending) and depth:
        unfinished = []
        for part in chunks(len(pending), depth, cells=LARGE_CELLS):
            some = pending[part]
            request = SearchRequest(queries[some], depth, EXACT, among, radius=radius)
            rows, distances = searcher.search(request)
            is_within = distances <= radius
            has_more = is_within[:, -1] & (depth < len(among))
            is_within[has_more] = False
            asked = np.repeat(some, np.count_nonzero(is_within, axis=1))
            found.append((asked, rows[is_within], distances[is_within]))
            unfinished.append(some[has_more])
            total += len(asked)
            _check_size(total + depth * sum(map(len, unfinished)), radius)
        pending, depth = np.concatenate(unfinished), min(WIDENING * depth, len(among))

    asked, rows, distances = map(np.concatenate, zip(*found, strict=True))
    del found
    order = np.argsort(asked, kind="stable")
    offsets = np.append(0, np.cumsum(np.bincount(asked, minlength=len(queries))))
    return Ranges(rows[order], distances[order], offsets)


def _forecast(vectors: FullVectors, queries: Array, radius: float, among: Selection) -> float:
    """The pairs that a sample foretells, if there can be too many at all."""
    pairs = len(queries) * len(among)
    if pairs <= MAX_PAIRS:
        return 0
    rows = np.flatnonzero(among.mask)[spaced(len(among), PILOT_ROWS)]
    pilots = queries[np.arange(len(queries))[spaced(len(queries), PILOT_QUERIES)]]
    is_within = scan_of(vectors, rows).search(pilots, len(rows)).distances <= radius
    return float(is_within.mean() * pairs) if np.count_nonzero(is_within) >= PILOT_EVIDENCE else 0


def _check_size(pairs: float, radius: float) -> None:
    if pairs > MAX_PAIRS:
        raise InputError(
            f"A radius of {radius:g} takes in about {pairs:,.0f} rows or more in all, and "
            f"the limit is {MAX_PAIRS:,}. Use a smaller radius, or fewer queries at a time."
        )
