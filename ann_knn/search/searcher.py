"""Carrying out a search: k real rows for every query, from any kind, in bounded memory."""

from math import ceil

import numpy as np

from ann_knn.data import duplicates
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.scanned import ScannedVectors
from ann_knn.data.vectors import FullVectors
from ann_knn.kinds.base import Kind, PreparedSearch, PreparesSearch
from ann_knn.kinds.exact.flat import FEW_QUERIES, Flat
from ann_knn.kinds.params import EXACT, Params
from ann_knn.kinds.request import Attempt
from ann_knn.search.planner import Strategy, choose_strategy, kind_request
from ann_knn.search.request import SearchRequest
from ann_knn.search.scans import Scan, scan_of
from ann_knn.search.segments import Segments, Selection
from ann_knn.search.ties import TieBreaker
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.cache import BoundedCache, lazy
from ann_knn.support.types import Array

WIDENING = 4  # times the rows to fetch, for a query that found too few
NANOSECONDS_A_CELL = 50  # so that Ctrl-C is heard within a second, even in a call into Faiss
SELECTIONS_CACHED = 2  # each may hold a copy of the rows that it selects


class KindCache:
    """What searches derive from a kind's rows. It outlasts changes that leave the kind alone."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.flat: BoundedCache[Kind, Flat] = BoundedCache(1)
        self.scan: BoundedCache[Kind, Scan] = BoundedCache(1)
        self.without_surplus: BoundedCache[int, Selection] = BoundedCache(1)

    @lazy
    def earlier_copies(self) -> Array | None:
        """For each row, how many earlier rows equal it. None unless some row is common."""
        vectors = self.kind.vectors
        if self.kind.groups_copies or not isinstance(vectors, FullVectors):
            return None
        if not duplicates.has_common_row(vectors.data):
            return None
        return duplicates.count_earlier_copies(vectors.data)


class Searcher:
    """Answers requests on one set of segments. Any number of threads may share it."""

    def __init__(self, segments: Segments, kind_cache: KindCache | None = None) -> None:
        self.segments = segments
        self.live = segments.select_live()
        self.kind_cache = kind_cache or KindCache(segments.kind)
        self._ties = TieBreaker(segments)
        self._indexed_scans: BoundedCache[Selection, Scan] = BoundedCache(SELECTIONS_CACHED)
        self._added_scans: BoundedCache[Selection, Scan] = BoundedCache(SELECTIONS_CACHED)

    @property
    def has_common_rows(self) -> bool:
        """Whether some indexed row has many copies."""
        return self.kind_cache.earlier_copies is not None

    def search_all(self, queries: Array, k: int, params: Params) -> Neighbors:
        """Find the k nearest of all the live rows."""
        return self.search(SearchRequest(queries, k, params, self.live))

    def prepare(
        self, k: int, params: Params, among: Selection, ranked: bool = True
    ) -> PreparedSearch:
        """Return a shorter way to the answers of `search`, for a few queries as a user gave them.

        It gives None where the usual way is needed.
        """
        request = SearchRequest(np.empty((1, 0)), k, params, among, ranked)
        segments, kind = self.segments, self.segments.kind
        is_plain = segments.vectors.scaler is None and segments.is_coded
        if params is EXACT or not (is_plain and isinstance(kind, PreparesSearch)):
            return _never_answers
        if not (k and len(among) >= max(k, params.k) and self._approximates(request)):
            return _never_answers
        asked = kind_request(segments, request._replace(ranked=ranked or params.k > k), True)
        return kind.prepare(asked, segments.vectors.rounded)

    def search(self, request: SearchRequest) -> Neighbors:
        """Answer a request."""
        count = len(request.queries)
        if not (count and request.k):
            return Neighbors.empty(count, request.k)
        if request.shuffles_ties and isinstance(self.segments.vectors, FullVectors):
            return self._ties.search(request, self.search)
        search = self._search_with_added if request.among.added else self._search_indexed
        if count == 1:
            return search(request)
        parts = chunks(count, self._cells_a_query(request), "Searching", cells=LARGE_CELLS)
        return Neighbors.concatenate([search(request.of_queries(part)) for part in parts])

    def _cells_a_query(self, request: SearchRequest) -> int:
        vectors, params = self.segments.vectors, request.params
        cells = max(request.k, vectors.values_a_row // 4)
        if params is not EXACT:
            cells = max([cells, *(each for each in params.values.values() if type(each) is int)])
        elif not self.segments.kind.full.may_copy:
            return cells  # each call reads all the rows, in steps of its own
        if self.segments.kind.hears_interrupts:
            return cells
        return max(cells, int(self.segments.cost(params) / NANOSECONDS_A_CELL))

    def _search_with_added(self, request: SearchRequest) -> Neighbors:
        among, k = request.among, request.k
        if self.segments.is_coded and self._approximates(request):
            return self._approximate(request, with_added=True)
        found = [self._scan_added(request.queries, min(k, among.added), among)]
        if among.indexed:
            indexed = request._replace(k=min(k, among.indexed), ranked=True)
            found.append(self._search_indexed(indexed))
        return Neighbors.merge(found, k)

    def _approximates(self, request: SearchRequest) -> bool:
        if request.params is EXACT or not request.among.indexed:
            return False
        return choose_strategy(self.segments, request) is Strategy.APPROXIMATE

    def _search_indexed(self, request: SearchRequest) -> Neighbors:
        if request.params is EXACT:
            request = self._without_surplus_copies(request)
        match choose_strategy(self.segments, request):
            case Strategy.APPROXIMATE:
                return self._approximate(request, with_added=False)
            case Strategy.OVERFETCH:
                return self._overfetch(request, self._rows_to_fetch(request))
            case Strategy.SCAN:
                return self._scan_indexed(request)
        asked = kind_request(self.segments, request._replace(params=EXACT))
        attempt = self.segments.kind.search(asked)
        return attempt.completed_by(lambda left: self._scan_indexed(request.of_queries(left)))

    def _approximate(self, request: SearchRequest, with_added: bool) -> Neighbors:
        k, params, among = request.k, request.params, request.among
        assert params is not EXACT
        # The stopping rules were calibrated on so many neighbours, and need no fewer.
        depth = min(params.k, len(among) if with_added else among.indexed)
        if depth > k:
            deeper = request._replace(k=depth, ranked=True)
            return self._approximate(deeper, with_added).first(k).copy()
        attempt = self.segments.kind.search(kind_request(self.segments, request, with_added))
        exact = request._replace(params=EXACT)
        retry = self._search_with_added if with_added else self._search_indexed
        return attempt.completed_by(lambda left: retry(exact.of_queries(left)))

    def _without_surplus_copies(self, request: SearchRequest) -> SearchRequest:
        """Of equal rows only the first k can be among the k nearest, so skip the others."""
        earlier_copies = self.kind_cache.earlier_copies
        if earlier_copies is None or request.among.skipped:
            return request
        kept = 1 << (request.k - 1).bit_length()  # rounded up, so that other k share the selection
        among = self.kind_cache.without_surplus.get(
            kept, lambda: self.segments.select(earlier_copies < kept)
        )
        return request._replace(among=among)

    def _rows_to_fetch(self, request: SearchRequest) -> int:
        """Room for twice the unwanted rows that a query can expect to meet, and two more."""
        expected = request.k * request.among.skipped / request.among.indexed
        return request.k + 2 + ceil(2 * expected)

    def _overfetch(self, request: SearchRequest, count: int) -> Neighbors:
        segments, k, params = self.segments, request.k, request.params
        count = min(count, segments.indexed_rows)
        if params is not EXACT and count > params.k:
            params = segments.kind.params_for(count, params)
        all_indexed = segments.indexed_only().select_live()

        found = Neighbors.empty(len(request.queries), k)
        enough = np.empty(len(request.queries), bool)
        for part in chunks(len(enough), count, cells=LARGE_CELLS):
            fetched = self.search(SearchRequest(request.queries[part], count, params, all_indexed))
            is_selected = request.among.mask[fetched.rows]
            found.put(part, fetched.first_where(is_selected, k))
            enough[part] = np.count_nonzero(is_selected, axis=1) >= k

        def retry(short: Array) -> Neighbors:
            if isinstance(segments.vectors, FullVectors):
                return self._scan_indexed(request.of_queries(short))
            return self._overfetch(request.of_queries(short), WIDENING * count)

        return Attempt(found, np.flatnonzero(~enough)).completed_by(retry)

    def _scan_indexed(self, request: SearchRequest) -> Neighbors:
        kind, (queries, k, _, among, *_) = self.segments.kind, request
        vectors, flat = kind.full, self.kind_cache.flat
        if not among.skipped and isinstance(vectors, ScannedVectors):
            scan = self.kind_cache.scan.get(kind, lambda: scan_of(vectors, np.arange(len(vectors))))
            return scan.search(queries, k)
        # `flat` keeps a copy of all the rows, which a rare query that a kind left does not merit.
        merits_copy = (
            kind in flat or len(queries) > FEW_QUERIES or not self.segments.has_exact_search
        )
        if not among.skipped and merits_copy:
            return flat.get(kind, lambda: Flat(vectors, {})).nearest(queries, k)
        scan = self._indexed_scans.get(
            among, lambda: scan_of(vectors, np.flatnonzero(among.mask[: len(vectors)]))
        )
        return scan.search(queries, k)

    def _scan_added(self, queries: Array, k: int, among: Selection) -> Neighbors:
        def make_scan() -> Scan:
            first = self.segments.indexed_rows
            rows = first + np.flatnonzero(among.mask[first:])
            return scan_of(self.segments.vectors.full("be changed"), rows)

        return self._added_scans.get(among, make_scan).search(queries, k)


def _never_answers(queries: Array, threads: int) -> None:
    return None
