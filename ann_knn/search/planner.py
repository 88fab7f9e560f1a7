"""The one place that decides how a request is answered."""

from enum import Enum

from ann_knn.data.vectors import DenseVectors
from ann_knn.kinds.params import EXACT
from ann_knn.search.request import SearchRequest
from ann_knn.search.segments import Segments


class Strategy(Enum):
    """A way to search the rows in the kind. Added rows are always scanned, and merged in."""

    APPROXIMATE = "the kind's own search, and an exact one for the queries that it leaves"
    OVERFETCH = "a search of all rows for more than k, from which the others are dropped"
    EXACT = "the kind's exact search, and a scan for the queries that it leaves"
    EXACT_FILTERED = "the same, with the filter tested inside the kind"
    SCAN = "brute force over the selected rows"


def choose_strategy(segments: Segments, request: SearchRequest) -> Strategy:
    """Return the fastest strategy that keeps the promise for this request."""
    kind, among = segments.kind, request.among
    if not among.skipped:
        if request.params is not EXACT:
            return Strategy.APPROXIMATE
        return Strategy.EXACT if kind.has_exact_search else Strategy.SCAN
    has_rows_to_scan = isinstance(segments.vectors, DenseVectors)
    if not (among.is_filter and has_rows_to_scan):
        return Strategy.OVERFETCH
    if kind.filters_faster_than_scan(among.indexed / segments.indexed_rows, len(request.queries)):
        return Strategy.EXACT_FILTERED
    return Strategy.SCAN
