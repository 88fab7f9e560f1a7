"""Choosing the queries to calibrate on, and finding their true neighbours."""

from dataclasses import replace

import numpy as np

from ann_knn.calibration import hard_queries
from ann_knn.calibration.validation import ValidationSet
from ann_knn.config import IndexConfig
from ann_knn.data.metrics import normalize
from ann_knn.data.neighbors import Neighbors
from ann_knn.kinds.params import EXACT
from ann_knn.search.leave_one_out import search_distinct, search_stored
from ann_knn.search.request import SearchRequest
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Segments
from ann_knn.support.batching import HELD_NEIGHBORS
from ann_knn.support.types import Array

EXPECTED_MISSES = 20  # at the target, for a bound that lies near the mean
USUAL_QUERIES, MIN_QUERIES = 2000, 300
ENOUGH_WITHOUT_TWINS = 0.8  # of the queries wanted
# A twin is this many times nearer than the tenth neighbour.
TWIN_RATIO, TWIN_DEPTH = 20, 10

HARD_QUERIES, MIN_HARD_QUERIES = 400, 150  # of each type
HARD_NEIGHBORS = 30_000  # of each type: a query for more neighbours tells more of the recall
# A row whose nearest rows are hidden stands for a query from a new group of that size. The rows
# that it must then find are also the last, and the hardest, of a search for that many more.
HIDDEN_GROUPS = (32, 128)
DEEPEST_GROUP, DEEP_QUERIES = 1024, 40
# A later row is of a new source if this share of its nearest rows came later too.
NEW_SHARE, NEW_SAMPLE, MIN_NEW_QUERIES = 0.8, 1000, 10
ROWS_A_HIDDEN_ROW = 8  # no more than an eighth of the rows are hidden
ROWS_A_HARD_QUERY = 10  # so that a small index is calibrated quickly


class GroundTruth:
    """Makes validation sets for one set of rows, and keeps them: exact answers are costly."""

    def __init__(self, segments: Segments, config: IndexConfig) -> None:
        self._segments = segments.indexed_only()
        self._vectors = segments.kind.full
        self._config = config
        self._ordinary: dict[tuple[int, int], ValidationSet] = {}
        self._held_out_truths: dict[int, Neighbors] = {}  # by depth
        self._hard: dict[int, list[ValidationSet]] = {}

    @property
    def seed(self) -> int:
        """The seed of every random choice of queries."""
        return self._config.seed

    def can_miss(self, k: int) -> bool:
        """Say whether k leaves any row that a search could wrongly return."""
        return k < len(self._vectors) - 1

    def ordinary(self, k: int, target: float) -> ValidationSet:
        """Return enough held-out rows, or supplied queries, to show a mean of `target`."""
        wanted = max(USUAL_QUERIES, round(EXPECTED_MISSES / max(1 - target, 1e-6)))
        wanted = min(wanted, max(MIN_QUERIES, HELD_NEIGHBORS // k))
        if (k, wanted) not in self._ordinary:
            searcher = Searcher(self._segments)  # its copy of the rows is freed with it
            supplied = self._config.queries
            if supplied is None:
                self._ordinary[k, wanted] = self._held_out(searcher, k, wanted)
            else:
                self._ordinary[k, wanted] = self._queries(searcher, supplied[:wanted], k)
        return self._ordinary[k, wanted]

    def stored(self, rows: Array, k: int) -> ValidationSet:
        """Return some stored rows as queries, each leaving itself out."""
        truth = search_stored(Searcher(self._segments), rows, k, EXACT)
        return ValidationSet(self._vectors, self._vectors.data[rows], truth, own_rows=rows)

    def hard(self, k: int) -> list[ValidationSet]:
        """Return several types of query that are harder than held-out rows."""
        if k not in self._hard:
            self._hard[k] = self._make_hard(Searcher(self._segments), k)
        return self._hard[k]

    def _held_out(self, searcher: Searcher, k: int, wanted: int) -> ValidationSet:
        pool = self._segments.held_out_rows(self.seed)
        depth = min(max(k, TWIN_DEPTH), len(self._vectors) - 1)
        truth = self._held_out_truths.get(depth, Neighbors.empty(0, depth))
        for stop in range(wanted, len(pool) + wanted, wanted):
            if len(more := pool[len(truth.rows) : stop]):
                truth = Neighbors.concatenate([truth, search_stored(searcher, more, depth, EXACT)])
            rows, known = pool[:stop], truth.of_queries(slice(stop))
            has_twin = self._has_twin(rows, known.first(TWIN_DEPTH))
            if np.count_nonzero(~has_twin) >= ENOUGH_WITHOUT_TWINS * wanted:
                break
        self._held_out_truths[depth] = truth
        return ValidationSet(
            self._vectors, self._vectors.data[rows], known.first(k), rows, has_twin
        )

    def _has_twin(self, rows: Array, nearest: Neighbors) -> Array:
        gaps = np.sort(self._vectors.separations(rows, nearest), axis=1)
        return np.asarray(gaps[:, 0] <= gaps[:, -1] / TWIN_RATIO)

    def _queries(self, searcher: Searcher, queries: Array, k: int) -> ValidationSet:
        truth = search_distinct(searcher, SearchRequest(queries, k, EXACT, searcher.live))
        return ValidationSet(self._vectors, queries, truth)

    def _make_hard(self, searcher: Searcher, k: int) -> list[ValidationSet]:
        total = len(self._vectors)
        count = min(HARD_QUERIES, max(MIN_HARD_QUERIES, HARD_NEIGHBORS // k))
        count = min(count, max(1, total // ROWS_A_HARD_QUERY))
        rows = self._vectors.data[self._segments.held_out_rows(self.seed)[:count]]
        most_hidden = min(total // ROWS_A_HIDDEN_ROW, total - k - 1)
        groups = sorted({min(size, most_hidden) for size in HIDDEN_GROUPS})
        around = self._queries(searcher, rows, max(1 + groups[-1] + k, min(TWIN_DEPTH + 1, total)))
        sets = [around.hiding(1 + size, k) for size in groups]  # with the row itself
        if most_hidden >= DEEPEST_GROUP:
            deep = self._queries(searcher, rows[:DEEP_QUERIES], DEEPEST_GROUP + k)
            sets.append(deep.hiding(DEEPEST_GROUP, k))

        neighbors = around.truth.rows[:, 1 : TWIN_DEPTH + 1]
        neighborhoods = self._as_compared(self._vectors.data[neighbors.ravel()])
        neighborhoods = neighborhoods.reshape(*neighbors.shape, -1).mean(axis=1)
        rows = self._as_compared(rows)
        for queries in (
            hard_queries.without_context(rows, neighborhoods),
            hard_queries.blended(rows),
            hard_queries.blanked(rows, np.random.default_rng(self.seed)),
        ):
            queries = self._vectors.round_like_rows(queries)
            # The nearest row is the one that the query was made from.
            sets.append(self._queries(searcher, queries, k + 1).hiding(1, k))
        return sets + self._of_new_sources(searcher, k)

    def _of_new_sources(self, searcher: Searcher, k: int) -> list[ValidationSet]:
        """Rows that came after training, and lie among their own like.

        What the kind learnt does not describe them, and a mean over all rows would hide that.
        """
        first, total = self._segments.trained_rows, len(self._vectors)
        if total - first < MIN_NEW_QUERIES:
            return []
        rows = np.random.default_rng(self.seed).permutation(np.arange(first, total))[:NEW_SAMPLE]
        truth = search_stored(searcher, rows, max(k, TWIN_DEPTH), EXACT)
        new = np.flatnonzero((truth.rows[:, :TWIN_DEPTH] >= first).mean(axis=1) >= NEW_SHARE)
        if len(new) < MIN_NEW_QUERIES:
            return []
        queries = ValidationSet(self._vectors, self._vectors.data[rows], truth.first(k), rows)
        return [replace(queries.subset(new[:HARD_QUERIES]), is_real=True)]

    def _as_compared(self, rows: Array) -> Array:
        return normalize(rows) if self._vectors.metric == "cosine" else rows.astype(np.float64)
