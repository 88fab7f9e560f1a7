"""Querying one snapshot, with the caches that make that quick.

An engine never changes what it answers: a change makes a new one. So any thread may use it, and
all that it caches follows from its snapshot alone. Filling a cache twice does no harm.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import Any

import numpy as np

from ann_knn.calibration import all_rows
from ann_knn.collection.build import fitted, with_vote
from ann_knn.collection.fits import Fits
from ann_knn.collection.snapshot import Snapshot
from ann_knn.config import CALIBRATED
from ann_knn.data.ids import IdLookup
from ann_knn.data.keywords import Bm25
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors
from ann_knn.errors import InputError, Option
from ann_knn.kinds.base import PreparedSearch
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
from ann_knn.voting import filtered, novelty
from ann_knn.voting.class_means import Spread
from ann_knn.voting.probabilities import neighbors_for
from ann_knn.voting.two_pass import TwoPassPlan, Voter
from ann_knn.voting.vote import Vote
from ann_knn.voting.voters import WeightedLabels

FILTERS_CACHED = 4  # filters tend to repeat, and each takes a byte a row
PREPARED_CACHED = 8  # searches, for a k and a selection each


class QueryEngine:
    """Answers queries on a snapshot. Any number of threads may share it.

    It takes over the caches of a `previous` engine where they still hold.
    """

    def __init__(self, snapshot: Snapshot, previous: "QueryEngine | None" = None) -> None:
        self.snapshot = snapshot
        self.id_lookup: IdLookup = IdLookup()
        self._fits = Fits()
        self._spreads: list[Spread] = []
        kind_cache = None
        if previous is not None and previous.snapshot.segments.kind is snapshot.segments.kind:
            kind_cache, self._spreads = previous.searcher.kind_cache, previous._spreads
            self.id_lookup = previous.id_lookup.for_longer_column()
            if previous.snapshot.vote is snapshot.vote:
                self._fits = previous._fits
        self.searcher: Searcher = Searcher(snapshot.segments, kind_cache)
        self.rows = len(self.searcher.live)
        self._filters: BoundedCache[filters.ParsedFilter, Selection] = BoundedCache(FILTERS_CACHED)
        self._voters: BoundedCache[Selection, Voter] = BoundedCache(FILTERS_CACHED)
        self._groups: BoundedCache[str, Array] = BoundedCache(FILTERS_CACHED)
        self._group_counts: BoundedCache[Hashable, int] = BoundedCache(FILTERS_CACHED)
        self._prepared: BoundedCache[Hashable, PreparedSearch] = BoundedCache(PREPARED_CACHED)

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
        if where is None or (parsed := filters.parse(where)) is None:
            return self.searcher.live
        segments, columns = self.snapshot.segments, self.snapshot.columns
        return self._filters.get(
            parsed, lambda: segments.select(matching.live_matches(columns, parsed))
        )

    @lazy
    def weighted(self) -> Selection:
        """The live rows that vote."""
        return self.snapshot.select_weighted()

    @lazy
    def whatever_class_weight(self) -> Selection:
        """The live rows that would vote if no class had a weight."""
        return replace(self.snapshot, vote=None).select_weighted()

    # Searching

    def _params(self, k: int, exact: bool) -> Params:
        if exact:
            self.snapshot.vectors.full("search exactly")
        return EXACT if exact else self.snapshot.params(k)

    def checked_k(self, k: object) -> int:
        """Return a user's k, or by default the index's own."""
        return self.snapshot.config.k if k is None else validation.neighbor_count(k)

    def _voter_count(self, k: object, available: int) -> int:
        """As in scikit-learn, a k that was asked for must be met."""
        if k is None:
            k = max(1, min(self.snapshot.config.k, available))
        return validation.neighbor_count(k, available)

    def search_directly(
        self, query: Any, k: int | None, among: Selection
    ) -> tuple[Array, Array] | None:
        """Answer a user's call at once, if it is for a few plain queries."""
        if type(query) is not np.ndarray or (k is not None and type(k) is not int):
            return None
        if self.snapshot.source.table is not None:
            return None
        search = self._prepared.get((k, among), lambda: self._prepare(k, among))
        return search(query, threads.count() if query.ndim > 1 and len(query) > 1 else 1)

    def _prepare(self, k: int | None, among: Selection) -> PreparedSearch:
        count = min(self.checked_k(k), len(among))
        return self.searcher.prepare(count, self.snapshot.params(count), among)

    def search(
        self,
        queries: Array,
        k: int,
        among: Selection,
        exact: bool = False,
        shuffles_ties: bool = False,
    ) -> Neighbors:
        """Find the k nearest selected rows to prepared queries, or all if they are fewer."""
        k = min(k, among.indexed + among.added)
        params = self._params(k, exact)
        request = SearchRequest(queries, k, params, among, shuffles_ties=shuffles_ties)
        return self.searcher.search(request)

    def search_stored(
        self,
        rows: Array,
        k: int,
        among: Selection,
        exact: bool = False,
        shuffles_ties: bool = False,
    ) -> Neighbors:
        """Do the same for stored rows, each leaving itself out."""
        others = len(among) - 1 if among.mask[rows].any() else len(among)
        k = min(k, others)
        params = self._params(k, exact)
        return search_stored(self.searcher, rows, k, params, among, shuffles_ties)

    def joined(self, k: int, among: Selection) -> Neighbors | None:
        """Return the k nearest others to every row, unless searching for each is as quick."""
        config, params = self.snapshot.config, self.snapshot.params(k)
        return all_rows.joined(self.searcher, among, config, k, params, config.recall)

    def joined_with_own(self, k: int) -> Neighbors | None:
        """Do the same for the k nearest rows, of which a row is itself one."""
        if k < 2 or (others := self.joined(k - 1, self.searcher.live)) is None:
            return None
        vectors = self.snapshot.vectors.full("be joined")
        own = vectors.rerank(vectors.data, np.arange(len(vectors))[:, None], 1)
        found = Neighbors(*(np.hstack(pair) for pair in zip(own, others, strict=True)))
        unordered = np.flatnonzero(found.distances[:, 0] >= found.distances[:, 1])
        found.put(unordered, found.of_queries(unordered).nearest(k))
        return found

    def search_radius(self, queries: Array, radius: object, among: Selection) -> Ranges:
        """Find all the selected rows within a user's radius of prepared queries."""
        may_be_negative = self.snapshot.vectors.metric == "dot"
        checked = validation.distance(radius, "radius", may_be_negative)
        return search_radius(self.searcher, queries, checked, among)

    def search_voters(self, queries: Any, k: object) -> Neighbors:
        """Search the rows that vote, for a user's queries or else for every live row."""
        among = self.weighted
        if queries is None:
            rows, count = self.snapshot.columns.live_rows(), self._voter_count(k, len(among) - 1)
            return self.joined(count, among) or self.search_stored(rows, count, among)
        count = self._voter_count(k, len(among))
        if (found := self.search_directly(queries, count, among)) is not None:
            return Neighbors(*found)
        return self.search(self.prepare_queries(queries, as_rows=True), count, among)

    @lazy
    def bm25(self) -> Bm25:
        """What scores the rows for some keywords."""
        columns = self.snapshot.columns.with_keywords()
        assert columns.keywords is not None
        return Bm25(columns.keywords, columns.live)

    def groups(self, name: str) -> Array:
        """Return a number for each row, which is the same for the same value in a column."""
        if not isinstance(name, str):
            raise InputError(f"group_by is {name!r}. Give the name of one column.")
        return self._groups.get(name, lambda: self.snapshot.columns.groups(name))

    def group_count(self, name: str, among: Selection) -> int:
        """Return how many groups have a selected row."""

        def count() -> int:
            return int(np.count_nonzero(np.bincount(self.groups(name)[among.mask])))

        return self._group_counts.get((name, among), count)

    # Voting

    @lazy
    def voting_snapshot(self) -> Snapshot:
        """The snapshot with its vote, which is calibrated now if it has none that is."""
        snapshot, vote = self.snapshot, self.snapshot.vote
        if vote is not None and (vote.model or not vote.is_calibrated):
            return snapshot
        snapshot.columns.require_labels()
        wanted = vote or Vote(max(1, min(snapshot.config.k, len(self))), shuffles_ties=True)

        def fit() -> tuple[Vote | None, TwoPassPlan]:
            voting = with_vote(snapshot, wanted)
            return voting.vote, voting.plan

        vote, plan = self._fits.get(("vote", wanted.k), snapshot, fit)
        return replace(snapshot, vote=vote, plan=plan)

    @lazy
    def calibrated_vote(self) -> Vote:
        """The index's own vote if it is calibrated, and otherwise one that is fitted now."""
        own = self.snapshot.vote
        if own and own.is_calibrated and len(self.weighted) == len(self.whatever_class_weight):
            return self.voter.vote
        return self._fits.get(
            "sets", self.snapshot, lambda: fitted(self.snapshot, Vote(1, CALIBRATED))
        )

    @lazy
    def equal_voters(self) -> WeightedLabels:
        """The rows that `calibrated_vote` is fitted among, with equal weights."""
        labels, among = self.snapshot.columns.require_labels(), self.whatever_class_weight.mask
        voters = WeightedLabels(labels, among=among, spreads=self._spreads)
        return voters.within(self.snapshot.segments)

    @lazy
    def voter(self) -> Voter:
        """The index's vote, among all the rows that vote."""
        snapshot = self.voting_snapshot
        assert snapshot.vote is not None
        voters = snapshot.vote.weighted_labels(snapshot.columns).within(snapshot.segments)
        voters = replace(voters, spreads=self._spreads)
        return Voter(self.searcher, self.weighted, voters, snapshot.vote, snapshot.plan)

    def voting_rows(self, where: object) -> Selection:
        """Select the rows that may vote and match a user's filter."""
        among = self.select(where)
        if among is self.searcher.live:
            return self.weighted
        if len(self.weighted) < len(self):
            among = self.snapshot.segments.select(among.mask & self.weighted.mask)
        if not len(among):
            raise InputError("No row matches the filter, so none can vote. Check its values.")
        return among

    def voter_among(self, among: Selection) -> Voter:
        """Return the index's vote among some of the rows that vote."""
        if among is self.weighted:
            return self.voter
        return self._voters.get(among, lambda: self._filtered_voter(among))

    def _filtered_voter(self, among: Selection) -> Voter:
        voter, snapshot = self.voter, self.snapshot
        vote = replace(voter.vote, k=min(voter.vote.k, len(among)))
        if vote.is_calibrated and len(among) <= min(filtered.MAX_ROWS, len(self.weighted) - 1):
            k = neighbors_for(len(among), voter.vote.k)
            fit = partial(
                filtered.fit_among, self.searcher, among, voter.voters, k, snapshot.config.seed
            )
            model = self._fits.get(("filter", self._identity(among)), snapshot, fit)
            vote = replace(vote, k=k, model=model)
        plan = TwoPassPlan() if isinstance(snapshot.vectors, FullVectors) else voter.plan
        return Voter(
            self.searcher, among, replace(voter.voters, among=among.mask, spreads=[]), vote, plan
        )

    def _identity(self, among: Selection) -> bytes | None:
        """What changes with the selected rows or their labels. All the rows need none."""
        if among is self.weighted:
            return None
        rows, labels = np.flatnonzero(among.mask), self.snapshot.columns.labels
        codes = rows[:0] if labels is None else labels.codes[rows]
        return blake2b(rows.tobytes() + codes.tobytes()).digest()

    # Novelty

    def novelty(self, queries: Array, among: Selection) -> Array:
        """Return each prepared query's mean distance to its nearest selected rows."""
        k = validation.neighbor_count(max(1, min(novelty.NEIGHBORS, len(among) - 1)), len(among))
        return np.asarray(self.search(queries, k, among).distances.mean(axis=1))

    def novelty_threshold(self, rate: float, among: Selection) -> float:
        """Return the novelty that this share of ordinary queries exceeds."""
        if validation.share(rate, "The rate", example=0.05) == 1:
            raise InputError("The rate is 1, which turns every query away. Use less, such as 0.05.")
        key = "novelty", self._identity(among)
        ordinary = self._fits.get(key, self.snapshot, lambda: self._ordinary_novelty(among))
        return float(np.quantile(ordinary, 1 - rate, method="weibull"))

    def _ordinary_novelty(self, among: Selection) -> Array:
        """Supplied queries stand for those of the whole index, and not for those of a filter."""
        snapshot, is_whole = self.snapshot, among is self.weighted
        if snapshot.config.queries is not None and is_whole:
            return self.novelty(snapshot.config.queries, among)
        if len(among) < 2 and not is_whole:
            raise InputError(
                "Only one row matches the filter, which is too few to tell an outlier by. "
                "Leave out ",
                Option("abstain"),
                ".",
            )
        if len(among) < 2:
            raise InputError(
                "This index has too few rows to find a threshold on. Build it with ",
                Option("queries"),
                ".",
            )
        params = snapshot.calibration.params if is_whole else EXACT
        labels, seed = snapshot.columns.labels, snapshot.config.seed
        return novelty.novelty_of_stored_rows(self.searcher, among, params, labels, seed)
