"""Searches in which the queries are stored rows, and must not find themselves."""

import numpy as np

from ann_knn.data import duplicates
from ann_knn.data.neighbors import Neighbors
from ann_knn.kinds.params import EXACT, Params
from ann_knn.kinds.request import KindRequest
from ann_knn.search.request import SearchRequest
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Selection
from ann_knn.support.types import Array


def search_stored(
    searcher: Searcher,
    rows: Array,
    k: int,
    params: Params,
    among: Selection | None = None,
    shuffles_ties: bool = False,
) -> Neighbors:
    """Find the k nearest other rows to stored rows, among all that are live by default."""
    queries = searcher.segments.vectors.full("query with its own rows").data[rows]
    among = searcher.live if among is None else among
    request = SearchRequest(queries, k, params, among, shuffles_ties=shuffles_ties)
    return search_leave_one_out(searcher, request, rows)


def search_leave_one_out(searcher: Searcher, request: SearchRequest, own_rows: Array) -> Neighbors:
    """Answer a request whose queries are the stored `own_rows`, each leaving itself out."""
    k, params = request.k, request.params
    if not (len(own_rows) and k) or k == len(request.among):  # the latter is without them already
        return searcher.search(request)
    if params is not EXACT and params.k <= k:
        params = searcher.segments.params_for(k + 1, params)
    return search_distinct(searcher, request._replace(k=k + 1, params=params)).without(own_rows)


def search_as_unseen(searcher: Searcher, request: SearchRequest, hidden: Array) -> Neighbors:
    """Find what each query would find if one row were not stored, for calibration."""
    queries, k, params = request.queries, request.k, request.params
    if params is EXACT:
        return search_leave_one_out(searcher, request, hidden)
    asked = KindRequest(queries, max(k, params.k), params, hidden=hidden)
    if asked.k >= searcher.segments.indexed_rows:
        return search_leave_one_out(searcher, request._replace(params=EXACT), hidden)
    exact = request._replace(k=asked.k, params=EXACT)
    found = searcher.segments.kind.search(asked).completed_by(
        lambda left: search_leave_one_out(searcher, exact.of_queries(left), hidden[left])
    )
    return found.first(k)


def search_distinct(searcher: Searcher, request: SearchRequest) -> Neighbors:
    """Let equal queries share one search. They are the costly ones, as they tie with many rows."""
    if not (len(request.queries) and searcher.has_common_rows):
        return searcher.search(request)
    distinct, places = np.unique(duplicates.first_equal(request.queries), return_inverse=True)
    return searcher.search(request.of_queries(distinct)).of_queries(places)
