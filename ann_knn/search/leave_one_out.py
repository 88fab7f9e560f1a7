"""Searches in which the queries are stored rows, and must not find themselves."""

import numpy as np

from ann_knn.data import duplicates
from ann_knn.data.neighbors import Neighbors
from ann_knn.kinds.base import Attempt
from ann_knn.kinds.params import EXACT, Params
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
    if params is not EXACT:
        params = params.with_extra_candidate()
    found = search_distinct(searcher, request._replace(k=k + 1, params=params))
    # By row number, not by position: among duplicates a row need not be its own first hit.
    is_own = found.rows == own_rows[:, None]
    is_own[:, -1] |= ~is_own.any(axis=1)
    return Neighbors(found.rows[~is_own].reshape(-1, k), found.distances[~is_own].reshape(-1, k))


def search_as_unseen(searcher: Searcher, request: SearchRequest, own_rows: Array) -> Neighbors:
    """Find what stored rows would find if they were new queries, for calibration."""
    kind, params = searcher.segments.kind, request.params
    if params is not EXACT and kind.favours_stored_rows:
        attempt = kind.search_as_unseen(own_rows, request.k, params)
    elif params is not EXACT and kind.vectors.metric == "dot":
        # A row need not match itself. Then it must not get the extra candidate for that.
        found = search_distinct(searcher, request)
        found_itself = (found.rows == own_rows[:, None]).any(axis=1)
        attempt = Attempt(found, np.flatnonzero(found_itself))
    else:
        return search_leave_one_out(searcher, request, own_rows)
    return attempt.completed_by(
        lambda left: search_leave_one_out(searcher, request.of_queries(left), own_rows[left])
    )


def search_distinct(searcher: Searcher, request: SearchRequest) -> Neighbors:
    """Let equal queries share one search. They are the costly ones, as they tie with many rows."""
    if not (len(request.queries) and searcher.has_common_rows):
        return searcher.search(request)
    distinct, places = np.unique(duplicates.first_equal(request.queries), return_inverse=True)
    return searcher.search(request.of_queries(distinct)).of_queries(places)
