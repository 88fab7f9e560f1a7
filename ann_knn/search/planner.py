"""The one place that decides how a request is answered."""

from enum import Enum
from math import inf

from ann_knn.data.scanned import ScannedVectors
from ann_knn.data.vectors import FullVectors
from ann_knn.kinds import costs
from ann_knn.kinds.exact.flat import FEW_QUERIES
from ann_knn.kinds.params import EXACT
from ann_knn.kinds.request import KindRequest, Scope
from ann_knn.search.request import SearchRequest
from ann_knn.search.segments import Segments


class Strategy(Enum):
    """A way to search the rows in the kind."""

    APPROXIMATE = "the kind's own search, and an exact one for the queries that it leaves"
    EXACT = "the kind's exact search, and a scan for the queries that it leaves"
    OVERFETCH = "a search of all rows for more than k, from which the others are dropped"
    SCAN = "brute force over the selected rows"


def choose_strategy(segments: Segments, request: SearchRequest) -> Strategy:
    """Return the fastest strategy that keeps the promise for this request."""
    if isinstance(segments.vectors, ScannedVectors):
        return Strategy.SCAN
    kind, among, approximates = segments.kind, request.among, request.params is not EXACT
    if not among.skipped:
        if approximates:
            return Strategy.APPROXIMATE
        return Strategy.EXACT if segments.has_exact_search else Strategy.SCAN
    if not isinstance(segments.vectors, FullVectors):
        return Strategy.OVERFETCH
    asked = kind_request(segments, request)
    by_bounds = kind.cost(asked._replace(params=EXACT))
    if approximates and kind.cost(asked) <= asked.scope.exact_cost:
        return Strategy.APPROXIMATE
    if not among.is_filter and (approximates or by_bounds == inf):
        return Strategy.OVERFETCH
    return Strategy.EXACT if by_bounds <= asked.scope.exact_cost else Strategy.SCAN


def kind_request(
    segments: Segments, request: SearchRequest, with_added: bool = False
) -> KindRequest:
    """Return what the kind is asked, for its own rows or for the added ones that it coded too."""
    queries, k, params, among, ranked, radius, _ = request
    rows = segments.coded_rows if with_added else segments.indexed_rows
    selected = len(among) if with_added else among.indexed
    scope = Scope(segments.added if with_added else None)
    if selected < rows:
        scope = Scope(scope.added, among.mask[:rows], selected / rows)
        by_bounds = segments.kind.cost(KindRequest(queries, k, EXACT, scope=scope))
        scope = scope._replace(exact_cost=min(by_bounds, _scan_cost(segments.kind.full, request)))
    return KindRequest(queries, k, params, ranked, scope, radius)


def _scan_cost(vectors: FullVectors, request: SearchRequest) -> float:
    """A few queries fetch each row for themselves, and more share the fetching."""
    queries = len(request.queries)
    if queries <= FEW_QUERIES:
        return request.among.indexed * vectors.rerank_cost
    return request.among.indexed * (
        costs.scan_row(vectors) + FEW_QUERIES * vectors.rerank_cost / queries
    )
