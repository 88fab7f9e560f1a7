"""Classifying with effort spent only where the vote is close."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.errors import InputError
from ann_knn.kinds.params import EXACT, Params, SearchParams
from ann_knn.search.request import SearchRequest
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Selection
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.types import Array
from ann_knn.voting.tally import SPARSE_FROM, Tally
from ann_knn.voting.vote import Vote, WeightedLabels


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

    tally: Tally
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

    def ballots(self, queries: Array, ranked: bool = False) -> Iterator[Ballots]:
        """Vote on a chunk of queries at a time. If `ranked`, neighbours come nearest first."""
        k = self.vote.k
        if k > len(self.among):
            raise InputError(
                f"k is {k}, but there are only {len(self.among)} rows to vote, not counting any "
                "whose own weight or class weight is zero. Build or fit again with a smaller k."
            )
        ranked = ranked or self.vote.needs_distances
        tally_width = min(len(self.classes), SPARSE_FROM * k)
        for part in chunks(len(queries), k + tally_width, "Voting", cells=LARGE_CELLS):
            yield self._vote(
                SearchRequest(queries[part], k, self.plan.thorough, self.among, ranked)
            )

    def _vote(self, thorough: SearchRequest) -> Ballots:
        first_pass = self.plan.first_pass
        if first_pass is None:
            return self._one_pass(thorough)
        ballots = self._one_pass(thorough._replace(params=first_pass.params))
        close = np.flatnonzero(ballots.tally.margins() <= first_pass.margin)
        if len(close):
            again = self._one_pass(thorough.of_queries(close))
            ballots.tally.put(close, again.tally)
            ballots.neighbors.put(close, again.neighbors)
        return ballots

    def _one_pass(self, request: SearchRequest) -> Ballots:
        found = self.searcher.search(request)
        return Ballots(self.vote.tally(found, self.voters), found)
