"""Querying one snapshot, with the caches that make that quick."""

from dataclasses import replace
from typing import Any

import numpy as np

from ann_knn.collection.build import fitted, with_vote
from ann_knn.collection.snapshot import MOST_UNCHECKED, Snapshot
from ann_knn.config import CALIBRATED
from ann_knn.data.ids import IdLookup
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors
from ann_knn.errors import InputError, Option
from ann_knn.kinds.base import DirectSearch
from ann_knn.kinds.params import EXACT, Params
from ann_knn.search import filters, matching
from ann_knn.search.leave_one_out import search_stored
from ann_knn.search.radius import Ranges, search_radius
from ann_knn.search.request import SearchRequest
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Selection
from ann_knn.support import threads, validation
from ann_knn.support.cache import BoundedCache, lazy
from ann_knn.support.types import Array
from ann_knn.voting import novelty
from ann_knn.voting.two_pass import TwoPassPlan, Voter
from ann_knn.voting.vote import Vote

FILTERS_CACHED = 4  # filters tend to repeat, and each takes a byte a row
DIRECT_SEARCHES_CACHED = 64  # one for each k


class QueryEngine:
    """Answers queries on a snapshot. Any number of threads may share it.

    It takes over the caches of a `previous` engine where they still hold.
    """

    def __init__(self, snapshot: Snapshot, previous: "QueryEngine | None" = None) -> None:
        self.snapshot = snapshot
        self.id_lookup: IdLookup = IdLookup()
        self._implicit_vote: Snapshot | None = None
        self._calibrated: tuple[int, Vote] | None = None  # with the changes that it has seen
        kind_cache = None
        if previous is not None and previous.snapshot.segments.kind is snapshot.segments.kind:
            kind_cache = previous.searcher.kind_cache
            self.id_lookup = previous.id_lookup.for_longer_column()
            self._implicit_vote = previous._implicit_vote
            self._calibrated = previous._calibrated
        self.searcher: Searcher = Searcher(snapshot.segments, kind_cache)
        self.rows = len(self.searcher.live)
        self._filters: BoundedCache[filters.ParsedFilter, Selection] = BoundedCache(FILTERS_CACHED)
        self._direct_searches: dict[int | None, DirectSearch | None] = {}

    def __len__(self) -> int:
        return self.rows

    def prepare_queries(self, values: Any, as_rows: bool = False) -> Array:
        """Check a user's queries, and treat them as the stored rows were treated.

        Texts get the model's prompt for queries. Those to classify are `as_rows`, since the vote
        was calibrated on stored rows.
        """
        snapshot = self.snapshot
        vectors = snapshot.source.vectors_of(values, as_queries=not as_rows)
        return snapshot.segments.vectors.prepare_queries(vectors)

    def rows_with(self, ids: Any, missing: str = "error") -> Array:
        """Return the live row that has each id."""
        return self.snapshot.columns.rows_with(ids, self.id_lookup, missing)

    def select(self, where: object) -> Selection:
        """Select the live rows that match a user's filter."""
        if (parsed := filters.parse(where)) is None:
            return self.searcher.live
        segments, columns = self.snapshot.segments, self.snapshot.columns
        return self._filters.get(
            parsed, lambda: segments.select(matching.live_matches(columns, parsed))
        )

    @lazy
    def weighted(self) -> Selection:
        """The live rows that have a say in a vote."""
        return self.snapshot.select_weighted()

    @lazy
    def whatever_class_weight(self) -> Selection:
        """The live rows that would have a say if no class had a weight."""
        return replace(self.snapshot, vote=None).select_weighted()

    # Searching

    def _params(self, k: int, exact: bool) -> Params:
        if exact:
            self.snapshot.vectors.full("search exactly")
        return EXACT if exact else self.snapshot.params(k)

    def checked_k(self, k: object, available: int) -> int:
        """Return a user's k, or by default the index's own."""
        if k is None and not self.rows:
            return 0
        if k is None:
            k = max(1, min(self.snapshot.config.k, available))
        return validation.neighbor_count(k, available)

    def search_directly(self, query: Any, k: int | None) -> tuple[Array, Array] | None:
        """Answer a user's call at once, if it is for a few plain queries among all the rows."""
        if type(query) is not np.ndarray or (k is not None and type(k) is not int):
            return None
        searches = self._direct_searches
        if k not in searches:
            if len(searches) >= DIRECT_SEARCHES_CACHED:
                searches = self._direct_searches = {}
            count = self.checked_k(k, self.rows)
            searches[k] = self.searcher.direct_search(count, self.snapshot.params(count))
        search = searches[k]
        if search is None:
            return None
        return search(query, threads.count() if query.ndim > 1 and len(query) > 1 else 1)

    def search(self, queries: Array, k: int, among: Selection, exact: bool = False) -> Neighbors:
        """Find the k nearest selected rows to prepared queries, or all if they are fewer."""
        k = min(k, among.indexed + among.added)
        params = self._params(k, exact)
        return self.searcher.search(SearchRequest(queries, k, params, among))

    def search_stored(
        self, rows: Array, k: int, among: Selection, exact: bool = False
    ) -> Neighbors:
        """Do the same for stored rows, each leaving itself out."""
        others = len(among) - 1 if among.mask[rows].any() else len(among)
        k = min(k, others)
        params = self._params(k, exact)
        return search_stored(self.searcher, rows, k, params, among)

    def search_radius(self, queries: Array, radius: object, among: Selection) -> Ranges:
        """Find all the selected rows within a user's radius of prepared queries."""
        may_be_negative = self.snapshot.vectors.metric == "dot"
        checked = validation.distance(radius, "radius", may_be_negative)
        return search_radius(self.searcher, queries, checked, among)

    def search_voters(self, queries: Any, k: object) -> Neighbors:
        """Search the rows that have a say, for a user's queries or else for every live row."""
        among = self.weighted
        if queries is None:
            rows = self.snapshot.columns.live_rows()
            return self.search_stored(rows, self.checked_k(k, len(among) - 1), among)
        prepared = self.prepare_queries(queries, as_rows=True)
        return self.search(prepared, self.checked_k(k, len(among)), among)

    # Voting

    @lazy
    def voting_snapshot(self) -> Snapshot:
        """The snapshot with its vote. One is calibrated now if it was built without."""
        snapshot = self.snapshot
        if snapshot.vote is not None:
            return snapshot
        snapshot.columns.require_labels()
        vote, earlier = Vote(max(1, min(snapshot.config.k, len(self)))), self._implicit_vote
        if earlier is None or earlier.vote != vote or self._has_outgrown(earlier.changes):
            earlier = self._implicit_vote = with_vote(snapshot, vote)
        return replace(snapshot, vote=vote, plan=earlier.plan)

    def _has_outgrown(self, changes: int) -> bool:
        """Whether much has changed since a snapshot that had seen so many changes."""
        return (
            self.snapshot.changes - changes > MOST_UNCHECKED * self.snapshot.segments.indexed_rows
        )

    @lazy
    def calibrated_vote(self) -> Vote:
        """The index's own vote if it is calibrated, and otherwise one that is fitted now."""
        snapshot = self.snapshot
        has_every_class = len(self.weighted) == len(self.whatever_class_weight)
        if snapshot.vote and snapshot.vote.model and has_every_class:
            return snapshot.vote
        if self._calibrated is None or self._has_outgrown(self._calibrated[0]):
            self._calibrated = snapshot.changes, fitted(snapshot, Vote(1, CALIBRATED))
        return self._calibrated[1]

    @lazy
    def voter(self) -> Voter:
        """The index's vote, among all the rows that have a say."""
        snapshot = self.voting_snapshot
        assert snapshot.vote is not None
        voters = snapshot.vote.weighted_labels(snapshot.columns)
        return Voter(self.searcher, self.weighted, voters, snapshot.vote, snapshot.plan)

    def voter_among(self, where: object) -> Voter:
        """Return the same vote among the rows that match a filter."""
        voter, among = self.voter, self.select(where)
        if among is self.searcher.live:
            return voter
        if len(self.weighted) < len(self):
            among = self.snapshot.segments.select(among.mask & self.weighted.mask)
        if not len(among):
            raise InputError("No row matches the filter, so none can vote. Check its values.")
        vote = replace(voter.vote, k=min(voter.vote.k, len(among)))
        plan = TwoPassPlan() if isinstance(self.snapshot.vectors, FullVectors) else voter.plan
        voters = replace(voter.voters, among=among.mask)
        return Voter(self.searcher, among, voters, vote, plan)

    # Novelty

    def novelty(self, queries: Array) -> Array:
        """Return each prepared query's mean distance to its nearest rows."""
        rows = len(self.weighted)
        k = validation.neighbor_count(max(1, min(novelty.NEIGHBORS, rows - 1)), rows)
        return np.asarray(self.search(queries, k, self.weighted).distances.mean(axis=1))

    def novelty_threshold(self, rate: float) -> float:
        """Return the novelty that this share of ordinary queries exceeds."""
        if validation.share(rate, "The rate", example=0.05) == 1:
            raise InputError("The rate is 1, which turns every query away. Use less, such as 0.05.")
        return float(np.quantile(self._ordinary_novelty, 1 - rate, method="weibull"))

    @lazy
    def _ordinary_novelty(self) -> Array:
        snapshot = self.snapshot
        if snapshot.config.queries is not None:
            return self.novelty(snapshot.config.queries)
        if len(self.weighted) < 2:
            raise InputError(
                "This index has too few rows to find a threshold on. Build it with ",
                Option("queries"),
                ".",
            )
        return novelty.novelty_of_stored_rows(
            self.searcher,
            self.weighted,
            snapshot.calibration.params,
            snapshot.columns.labels,
            snapshot.config.seed,
        )
