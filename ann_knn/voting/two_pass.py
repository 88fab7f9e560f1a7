"""Classifying with effort spent only where the vote is close."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.errors import InputError
from ann_knn.kinds.base import PreparedSearch
from ann_knn.kinds.params import EXACT, Params, SearchParams
from ann_knn.search.leave_one_out import search_leave_one_out
from ann_knn.search.request import SearchRequest
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Selection
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array
from ann_knn.voting.probabilities import FEATURES
from ann_knn.voting.tally import SPARSE_FROM
from ann_knn.voting.terms import Queries
from ann_knn.voting.vote import Vote
from ann_knn.voting.voters import NO_VOTERS, WeightedLabels


class FirstPass(NamedTuple):
    """A cheap search, whose vote stands if the winner leads by more than `margin`."""

    params: SearchParams
    margin: float


@dataclass(frozen=True)
class TwoPassPlan:
    """How a vote's neighbours are searched for, and the evidence for its agreement."""

    thorough: Params = EXACT
    first_pass: FirstPass | None = None
    measured: float | None = 1.0  # the agreement of the validation queries
    lower_bound: float | None = None
    queries: int = 0  # how many there were

    @property
    def is_exact(self) -> bool:
        """Whether every vote is that of the true neighbours."""
        return self.thorough is EXACT and self.first_pass is None


class Ballots(NamedTuple):
    """The votes of some queries, and the neighbours that cast them."""

    tally: Any  # a Tally, or a JointTally
    neighbors: Neighbors


@dataclass(frozen=True)
class Voter:
    """A vote among some rows, carried out by a plan."""

    searcher: Searcher
    among: Selection
    voters: WeightedLabels
    vote: Vote
    plan: TwoPassPlan

    @property
    def classes(self) -> Array:
        """The labels that the codes in a tally stand for."""
        return self.voters.labels.classes

    def ballots(
        self, queries: Array, ranked: bool = False, own_rows: Array | None = None
    ) -> Iterator[Ballots]:
        """Vote on a chunk of queries at a time. If `ranked`, neighbours come nearest first.

        Queries that are the stored `own_rows` each leave themselves out.
        """
        k = self.vote.k
        available = len(self.among) if own_rows is None else len(self.among) - 1
        if not len(self.searcher.live):
            raise InputError(NO_VOTERS)
        if k > available:
            raise InputError(
                f"k is {k}, but there are only {available} rows to vote, not counting any "
                "whose own weight or class weight is zero. Build or fit again with a smaller k."
            )
        ranked = ranked or self.vote.needs_distances or own_rows is not None
        outputs = self.classes[:1].size
        tally_width = outputs * min(len(self.classes), SPARSE_FROM * k)
        if self.vote.is_calibrated:
            tally_width += len(FEATURES) * k + self.searcher.segments.vectors.values_a_row
        for part in chunks(len(queries), k + tally_width, "Voting", cells=LARGE_CELLS):
            request = SearchRequest(queries[part], k, self.plan.thorough, self.among, ranked)
            request = request._replace(shuffles_ties=self.vote.shuffles_ties)
            yield self._vote(request, None if own_rows is None else own_rows[part])

    def vote_directly(self, query: Array) -> Any:
        """Return the tally of one query as a user gave it, or None if it needs the usual way."""
        k = self.vote.k
        for search, margin in self._prepared_passes:
            if (answer := search(query, 1)) is None:
                break
            found = Neighbors(*answer)
            if self.vote.shuffles_ties and len(set(found.distances[0].tolist())) <= k:
                break
            tally = self.vote.tally_one(found, self.voters, query)
            if margin is None or tally.margins()[0] > margin:
                return tally
        return None

    @lazy
    def _prepared_passes(self) -> list[tuple[PreparedSearch, float | None]]:
        vote, first_pass = self.vote, self.plan.first_pass
        k = vote.k + 1 if vote.shuffles_ties else vote.k  # one more shows a tie
        ranked = vote.needs_distances or vote.shuffles_ties
        passes = [*([first_pass] if first_pass else []), (self.plan.thorough, None)]
        return [
            (self.searcher.prepare(k, params, self.among, ranked), margin)
            for params, margin in passes
        ]

    def _vote(self, thorough: SearchRequest, own_rows: Array | None) -> Ballots:
        first_pass = self.plan.first_pass
        if first_pass is None:
            return self._one_pass(thorough, own_rows)
        ballots = self._one_pass(thorough._replace(params=first_pass.params), own_rows)
        close = np.flatnonzero(ballots.tally.margins() <= first_pass.margin)
        if len(close):
            own_rows = None if own_rows is None else own_rows[close]
            again = self._one_pass(thorough.of_queries(close), own_rows)
            ballots.tally.put(close, again.tally)
            ballots.neighbors.put(close, again.neighbors)
        return ballots

    def _one_pass(self, request: SearchRequest, own_rows: Array | None) -> Ballots:
        if own_rows is None:
            found = self.searcher.search(request)
        else:
            found = search_leave_one_out(self.searcher, request, own_rows)
        return Ballots(
            self.vote.tally(found, self.voters, Queries(request.queries, own_rows)), found
        )
