"""Queries that an index has not learnt from, with their true neighbours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ann_knn.calibration import bounds
from ann_knn.config import IndexConfig
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import DenseVectors
from ann_knn.kinds.params import EXACT, SearchParams
from ann_knn.search.leave_one_out import search_as_unseen, search_stored
from ann_knn.search.request import SearchRequest
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Segments
from ann_knn.support.types import Array

EXPECTED_MISSES = 20  # at the target, for a bound that lies near the mean
USUAL_QUERIES, FEWEST_QUERIES = 2000, 300
MOST_NEIGHBORS = 4_000_000  # held at once, over all the queries
ENOUGH_WITHOUT_TWINS = 0.8  # of the queries wanted
# A twin is this many times nearer than the tenth neighbour.
TWIN_RATIO, TWIN_DEPTH = 20, 10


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
        Where the queries are in the index, unless the user supplied them.
    has_twin : ndarray
        Rows with a near copy in the index stand for queries that repeat stored rows, and the others
        for new ones. Either sort can be the harder, so a promise must hold with them and without.
    """

    vectors: DenseVectors
    queries: Array
    own_rows: Array | None
    truth: Neighbors
    has_twin: Array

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
        request = SearchRequest(self.queries, self.k, params, searcher.live, ranked)
        if self.own_rows is None:
            return searcher.search(request)
        return search_as_unseen(searcher, request, self.own_rows)

    def score(self, searcher: Searcher, params: SearchParams) -> Score:
        """Measure the recall of some parameters."""
        found = self.run(searcher, params)
        if not isinstance(searcher.segments.vectors, DenseVectors):  # it gave estimates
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


class GroundTruth:
    """Makes validation sets for one set of rows, and keeps them: exact answers are costly."""

    def __init__(self, segments: Segments, config: IndexConfig) -> None:
        self._segments = segments.indexed_only()
        self._vectors = segments.kind.dense
        self._config = config
        self._sets: dict[tuple[int, int], ValidationSet] = {}

    def can_miss(self, k: int) -> bool:
        """Say whether k leaves any row that a search could wrongly return."""
        return k < len(self._vectors) - 1

    def validation_set(self, k: int, target: float) -> ValidationSet:
        """Return enough queries to show a recall or an agreement of `target`."""
        wanted = max(USUAL_QUERIES, round(EXPECTED_MISSES / max(1 - target, 1e-6)))
        wanted = min(wanted, max(FEWEST_QUERIES, MOST_NEIGHBORS // k))
        if (k, wanted) not in self._sets:
            searcher = Searcher(self._segments)  # its copy of the rows is freed with it
            supplied = self._config.queries
            if supplied is None:
                self._sets[k, wanted] = self._held_out(searcher, k, wanted)
            else:
                self._sets[k, wanted] = self._supplied(searcher, k, supplied[:wanted])
        return self._sets[k, wanted]

    def _supplied(self, searcher: Searcher, k: int, queries: Array) -> ValidationSet:
        truth = searcher.search_all(queries, k, EXACT)
        return ValidationSet(self._vectors, queries, None, truth, np.zeros(len(queries), bool))

    def _held_out(self, searcher: Searcher, k: int, wanted: int) -> ValidationSet:
        pool = self._segments.held_out_rows(self._config.seed)
        depth = min(max(k, TWIN_DEPTH), len(self._vectors) - 1)
        truths = []
        has_twin = np.empty(0, bool)
        for start in range(0, len(pool), wanted):
            rows = pool[start : start + wanted]
            truth = search_stored(searcher, rows, depth, EXACT)
            truths.append(truth.first(k))
            has_twin = np.append(has_twin, self._has_twin(rows, truth.first(TWIN_DEPTH)))
            if np.count_nonzero(~has_twin) >= ENOUGH_WITHOUT_TWINS * wanted:
                break
        rows = pool[: len(has_twin)]
        truth = Neighbors.concatenate(truths)
        return ValidationSet(self._vectors, self._vectors.data[rows], rows, truth, has_twin)

    def _has_twin(self, rows: Array, nearest: Neighbors) -> Array:
        gaps = np.sort(self._vectors.separations(rows, nearest), axis=1)
        return np.asarray(gaps[:, 0] <= gaps[:, -1] / TWIN_RATIO)
