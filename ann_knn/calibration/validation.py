"""Queries that an index has not learnt from, with their true neighbours."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ann_knn.calibration import bounds
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors
from ann_knn.kinds.base import Kind
from ann_knn.kinds.params import Role, SearchParams
from ann_knn.kinds.request import KindRequest
from ann_knn.search.leave_one_out import search_as_unseen, search_distinct
from ann_knn.search.request import SearchRequest
from ann_knn.search.searcher import Searcher
from ann_knn.support.types import Array

PILOT_QUERIES = 400  # on which the work of a search is counted


class Score(NamedTuple):
    """How well some parameters did on a validation set."""

    recalls: Array  # of each query
    at_smaller_k: float  # the lowest mean recall of a search that asks for fewer neighbours


@dataclass(frozen=True)
class ValidationSet:
    """Queries with their ground truth.

    Attributes
    ----------
    own_rows : ndarray or None
        The row that each query is or was made from, and must do without. Supplied ones have none.
    twins : ndarray or None
        Rows with a near copy in the index stand for queries that repeat stored rows, and the others
        for new ones. Either type can be the harder, so a promise must hold with them and without.
    hidden : int
        Each query must do without this many of its nearest rows, and find the k after them.
    hidden_radius : ndarray of shape (n_queries, 1) or None
        The distance to the last of those.
    is_real : bool
        For hard queries, that they are no imitations, and so must reach the target itself.
    """

    vectors: FullVectors
    queries: Array
    truth: Neighbors
    own_rows: Array | None = None
    twins: Array | None = None
    hidden: int = 0
    hidden_radius: Array | None = None
    is_real: bool = False

    @property
    def has_twin(self) -> Array:
        """A mask of the queries that have a twin."""
        return np.zeros(len(self), bool) if self.twins is None else self.twins

    def hiding(self, hidden: int, k: int) -> Self:
        """Return the same queries, asking for the k neighbours after the `hidden` nearest."""
        rows, distances = self.truth
        truth = Neighbors(rows[:, hidden : hidden + k], distances[:, hidden : hidden + k])
        if hidden == 1:
            return replace(self, truth=truth, own_rows=rows[:, 0].copy())
        radius = distances[:, hidden - 1 : hidden]
        return replace(self, truth=truth, hidden=hidden, hidden_radius=radius)

    def subset(self, some: Array) -> Self:
        """Return some of the queries."""

        def of_some(values: Array | None) -> Array | None:
            return None if values is None else values[some]

        return replace(
            self,
            queries=self.queries[some],
            truth=self.truth.of_queries(some),
            own_rows=of_some(self.own_rows),
            twins=of_some(self.twins),
            hidden_radius=of_some(self.hidden_radius),
        )

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def k(self) -> int:
        """The neighbours that each query asks for."""
        return int(self.truth.rows.shape[1])

    def lower_bound(self, scores: Array, confidence: float = bounds.CONFIDENCE) -> float:
        """Bound the mean of a score for each query."""
        without_twins = bounds.lower_bound(scores[~self.has_twin], confidence)
        return min(bounds.lower_bound(scores, confidence), without_twins)

    def can_show(self, target: float, confidence: float = bounds.CONFIDENCE) -> bool:
        """Say whether there are enough queries for perfect scores to show `target`."""
        return self.lower_bound(np.ones(len(self)), confidence) >= target

    def run(self, searcher: Searcher, params: SearchParams, ranked: bool = True) -> Neighbors:
        """Search for the queries."""
        if self.hidden_radius is not None:
            return self._run_hiding(searcher, params, self.hidden_radius)
        request = SearchRequest(self.queries, self.k, params, searcher.live, ranked)
        if self.own_rows is None:
            return searcher.search(request)
        return search_as_unseen(searcher, request, self.own_rows)

    def _run_hiding(self, searcher: Searcher, params: SearchParams, radius: Array) -> Neighbors:
        depth = self.hidden + self.k
        kind = searcher.segments.kind
        # A query from a new group starts where any does, and its stopping rule must do the rest.
        starts = {
            name: params[name]
            for name, parameter in kind.parameters(depth).items()
            if parameter.k_power < 1 and parameter.role is not Role.SIZE
        }
        params = kind.params_for(depth, params).with_values(**starts)
        found = search_distinct(searcher, SearchRequest(self.queries, depth, params, searcher.live))
        hidden_found = np.count_nonzero(found.distances <= radius, axis=1).clip(max=self.hidden)
        return found.at_columns(hidden_found[:, None] + np.arange(self.k))

    def cost(self, kind: Kind, params: SearchParams, ranked: bool = True) -> float:
        """Return the work that one of these queries takes, on average."""
        return kind.counted_cost(self._pilot(params)._replace(ranked=ranked))

    def share_unanswered(self, kind: Kind, params: SearchParams) -> float:
        """Return the share of these queries that the kind leaves to exact search."""
        pilot = self._pilot(params)
        return len(kind.search(pilot).unanswered) / len(pilot.queries)

    def fitted(self, kind: Kind, params: SearchParams) -> SearchParams:
        """Return the parameters, with any working sizes fitted to these queries."""
        return kind.fitted_params(self._pilot(params), params)

    def _pilot(self, params: SearchParams) -> KindRequest:
        request = KindRequest(self.queries, self.k, params, hidden=self.own_rows)
        return request.of_queries(slice(PILOT_QUERIES))

    def recalls(self, searcher: Searcher, params: SearchParams) -> Array:
        """Return the recall of each query."""
        return bounds.recalls(self.truth.distances, self.run(searcher, params).distances)

    def score(self, searcher: Searcher, params: SearchParams) -> Score:
        """Measure the recall of some parameters."""
        found = self.run(searcher, params)
        if not isinstance(searcher.segments.vectors, FullVectors):  # it gave estimates
            found = self.vectors.rerank(self.queries, found.rows, self.k)
        truth, distances = self.truth.distances, found.distances
        means = []
        for power in range((self.k - 1).bit_length()):
            k = 2**power
            means.append(bounds.recalls(truth[:, :k], distances[:, :k])[~self.has_twin].mean())
        return Score(bounds.recalls(truth, distances), float(min(means, default=1)))

    def shown_recall(self, score: Score, confidence: float = bounds.CONFIDENCE) -> float:
        """Return the recall that a score is evidence for, at this k and below."""
        return min(self.lower_bound(score.recalls, confidence), score.at_smaller_k)
