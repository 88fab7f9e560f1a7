"""The one place that decides how a request is answered."""

from enum import Enum
from math import inf

from ann_knn.data.scanned import ScannedVectors
from ann_knn.data.vectors import FullVectors
from ann_knn.kinds import costs
from ann_knn.kinds.base import Scope
from ann_knn.kinds.exact.flat import FEW_QUERIES
from ann_knn.kinds.params import EXACT
from ann_knn.search.request import SearchRequest
from ann_knn.search.segments import Segments


class Strategy(Enum):
    """A way to search the rows in the kind."""

    APPROXIMATE = "the kind's own search, and an exact one for the queries that it leaves"
    APPROXIMATE_FILTERED = "the same, with the filter tested inside the kind"
    OVERFETCH = "a search of all rows for more than k, from which the others are dropped"
    EXACT = "the kind's exact search, and a scan for the queries that it leaves"
    EXACT_FILTERED = "the same, with the filter and the radius tested inside the kind"
    SCAN = "brute force over the selected rows"


def choose_strategy(segments: Segments, request: SearchRequest) -> Strategy:
    """Return the fastest strategy that keeps the promise for this request."""
    if isinstance(segments.vectors, ScannedVectors):
        return Strategy.SCAN
    kind, among, params = segments.kind, request.among, request.params
    by_bounds = kind.exact_cost_among(len(request.queries))
    if not among.skipped:
        if params is not EXACT:
            return Strategy.APPROXIMATE
        if request.radius < inf and kind.stops_at_radius:
            return Strategy.EXACT_FILTERED
        return Strategy.EXACT if kind.has_exact_search else Strategy.SCAN
    if not isinstance(segments.vectors, FullVectors):
        return Strategy.OVERFETCH

    by_scan = _scan_cost(segments.vectors, request)
    if params is not EXACT:
        cost = kind.cost_among(params, among.indexed / segments.indexed_rows)
        if cost <= min(by_bounds, by_scan):
            return Strategy.APPROXIMATE_FILTERED
    if not among.is_filter and (params is not EXACT or by_bounds == inf):
        return Strategy.OVERFETCH
    return Strategy.EXACT_FILTERED if by_bounds <= by_scan else Strategy.SCAN


def scope_of(segments: Segments, request: SearchRequest, with_added: bool) -> Scope:
    """Return the rows that an approximate search must cover for this request."""
    among, rows = request.among, segments.coded_rows if with_added else segments.indexed_rows
    added = segments.added if with_added else None
    selected = len(among) if with_added else among.indexed
    if selected == rows:
        return Scope(added, None)
    by_bounds = segments.kind.exact_cost_among(len(request.queries))
    exact_cost = min(by_bounds, _scan_cost(segments.kind.full, request))
    return Scope(added, among.mask[:rows], selected / rows, exact_cost)


def _scan_cost(vectors: FullVectors, request: SearchRequest) -> float:
    """A few queries fetch each row for themselves, and more share the fetching."""
    queries = len(request.queries)
    if queries <= FEW_QUERIES:
        return request.among.indexed * vectors.rerank_cost
    return request.among.indexed * (
        costs.scan_row(vectors) + FEW_QUERIES * vectors.rerank_cost / queries
    )
