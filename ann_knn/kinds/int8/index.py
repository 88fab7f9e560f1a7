"""The two kinds that run on the kernel: approximate search, and exact search by lower bounds."""

from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np

from ann_knn import kernel
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import DenseVectors, VectorStore
from ann_knn.kinds import clustering, costs
from ann_knn.kinds.base import Attempt, Kind
from ann_knn.kinds.clustering import LIST_RATIO
from ann_knn.kinds.int8.encoding import BLOCK, GROUP, SLOT_BYTES, open_lists
from ann_knn.kinds.int8.partition import Partition
from ann_knn.kinds.params import Range, SearchParams
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import threads
from ann_knn.support.batching import round_up, spaced
from ann_knn.support.cache import BoundedCache
from ann_knn.support.types import Array

MOST_REPLICAS = 3
REPLICA_SAMPLE = 300  # training rows that show whether replicas pay
# Room for codes, as a share of the float32 rows. The rest of 0.75 is for padding and centroids.
CODES_SHARE = 0.68
BYTES_BESIDE_A_LIST = 24

PATIENCE = Range(0.1, 1e12)
DEVIATIONS = Range(1.0, 6.0)
SHORTLIST_ROOM = 1.8  # times the rows that a query usually re-ranks
HORIZON = 3  # times the lists that a query usually scans, which are put in order at first
# Exact search by bounds scans every row once, and its re-ranking adds about as much again.
BOUNDS_OVERHEAD = 2
MOST_OF_EXACT = 0.7  # of the rows, counting replicas, that an approximate search may scan
LONGEST_SHORTLISTS = 8  # so many of the longest cost as much to re-rank as one scan

PILOT_QUERIES = 16  # they show whether the bounds prune, before a batch relies on them
PILOT_FROM = 8 * PILOT_QUERIES
FEW_QUERIES = 16  # a scan of so few gets no help from BLAS
SETTINGS_CACHED = 8
FREE_RERANKS = 64  # beyond 4k, that even a tiny index allows a query


class BoundedSearch(NamedTuple):
    """The result of an exact search by bounds, and its cost as a share of a scan's."""

    attempt: Attempt
    relative_cost: float


class Int8(Kind):
    """Inverted lists of 8-bit residual codes. A row may be replicated in several lists."""

    name = "int8"
    has_exact_search = True
    why_unavailable = kernel.WHY_MISSING
    lists_factor = 2.5  # times the root of the row count

    def __init__(self, vectors: VectorStore, arrays: dict[str, Array]) -> None:
        self.vectors = vectors
        self._arrays = arrays
        self.lists = open_lists(self.dense, arrays)
        self.list_count = len(arrays["centroids"])
        self.components = arrays["codes"].shape[1] * GROUP
        self.replicas = int(arrays["filled"].sum()) // len(vectors)
        self._list_length = max(1, len(vectors) * self.replicas // self.list_count)
        self._row_cost: float = costs.INT8_ROW + costs.INT8_ROW_DIMENSION * self.components
        self._settings: BoundedCache[tuple[SearchParams, int, bool], Any] = BoundedCache(
            SETTINGS_CACHED
        )

    @classmethod
    def train(cls, training: TrainingSet) -> Self:
        """Partition the rows, with as many replicas as pay and fit."""
        partition = cls._partition(training)
        assignments = partition.list_assignments(cls._affordable_replicas(training, partition))
        replicas = partition.useful_replicas(assignments, training.rows[-REPLICA_SAMPLE:])
        return cls(training.vectors, partition.encode(assignments[:, :replicas]))

    @classmethod
    def _partition(cls, training: TrainingSet) -> Partition:
        """With as many components as the rows need, or as memory allows."""
        rows, dimensions = len(training.vectors), training.vectors.dimensions
        kept = training.components
        while kept > BLOCK and not training.fits(cls.footprint(rows, dimensions, kept)):
            kept = round_up(kept, BLOCK) - BLOCK
        is_usual = kept == training.components
        directions = training.directions if is_usual else training.strongest_directions(kept)
        return Partition.train(training, directions, clustering.list_count(rows, cls.lists_factor))

    @classmethod
    def _affordable_replicas(cls, training: TrainingSet, partition: Partition) -> int:
        vectors = training.vectors
        size = cls.footprint(len(vectors), vectors.dimensions, partition.components)
        within_share = CODES_SHARE * 4 * vectors.dimensions // (partition.components + SLOT_BYTES)
        replicas = MOST_REPLICAS
        while replicas > 1 and (replicas > within_share or not training.fits(replicas * size)):
            replicas -= 1
        return replicas

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Count one replica of the codes with their padding, the centroids and the basis."""
        stride = round_up(components or 1, BLOCK)
        lists = clustering.list_count(rows, cls.lists_factor)
        slots = rows + (BLOCK + 1) * (lists + 1)
        centroids_and_basis = 4 * stride * (lists + dimensions + 1)
        return slots * (stride + SLOT_BYTES) + centroids_and_basis + BYTES_BESIDE_A_LIST * lists

    def with_vectors(self, vectors: VectorStore) -> Self:
        """Open the same codes over the other store."""
        return type(self)(vectors, self._arrays)

    def extended(self, vectors: DenseVectors) -> Self:
        """Code all the rows again, with the same basis and centroids."""
        partition = Partition(vectors, self._arrays.get("basis"), self._arrays["centroids"])
        return type(self)(vectors, partition.encode(partition.list_assignments(self.replicas)))

    def arrays(self) -> dict[str, Array]:
        """Return the arrays that the kernel reads."""
        return self._arrays

    def structure(self) -> dict[str, int]:
        """Return the lists, the components kept, and how many lists hold each row."""
        return {"lists": self.list_count, "components": self.components, "copies": self.replicas}

    def list_imbalance(self) -> float:
        """Return the imbalance factor as Faiss defines it."""
        sizes = self._arrays["filled"].astype(float)
        return float((sizes**2).mean() / sizes.mean() ** 2)

    def param_ranges(self, k: int) -> dict[str, Range]:
        """It has a patience for its lists, and a tolerance for the errors of its estimates."""
        return {"patience": PATIENCE, "deviations": DEVIATIONS}

    def fallback_ranges(self) -> dict[str, Range]:
        """Probes help where centroids lie too close together for their codes to tell them apart."""
        return {"probes": Range(1, self.list_count)}

    def guard_ranges(self) -> dict[str, Range]:
        """It has a least ratio."""
        return {"ratio": LIST_RATIO}

    def fitted_params(self, queries: Array, k: int, params: SearchParams) -> SearchParams:
        """Note the lists that a query usually scans, and fit the shortlist to most queries."""
        shortest = 2 * params.k + 4
        params = params._replace(candidates=max(params.candidates, shortest))
        _, (passes, lists, reranked) = self._search(queries, k, params, ranked=True)
        candidates = max(shortest, round(SHORTLIST_ROOM * reranked / len(queries)))
        return params._replace(
            usual_probes=round(lists / passes), candidates=min(candidates, len(self.vectors))
        )

    def cost(self, params: SearchParams) -> float:
        """Price the projection, the centroids, the lists scanned and the candidates kept."""
        projection = self.vectors.dimensions * self.components * costs.INT8_PROJECTION
        fixed = costs.INT8_QUERY + self.list_count * self._row_cost + projection
        lists = max(params.probes, params.usual_probes) * self._list_cost
        return float(fixed + lists + costs.INT8_CANDIDATE * params.candidates)

    @property
    def _list_cost(self) -> float:
        start: float = costs.INT8_LIST + costs.INT8_LIST_DIMENSION * self.components
        return start + self._row_cost * self._list_length

    def cost_with_reranking(self, params: SearchParams) -> float:
        """A query re-ranks only the part of its shortlist that could matter."""
        reranked = params.candidates / SHORTLIST_ROOM if params.deviations else params.candidates
        return self.cost(params) + reranked * self.dense.rerank_cost

    def counted_cost(self, queries: Array, k: int, params: SearchParams, ranked: bool) -> float:
        """Count the passes, lists and re-ranked rows, and the queries left to exact search."""
        attempt, (passes, lists, reranked) = self._search(queries, k, params, ranked)
        total = (
            passes * self.cost(params._replace(probes=0, usual_probes=0)) + lists * self._list_cost
        )
        total += reranked * self.dense.rerank_cost
        total += len(attempt.unanswered) * BOUNDS_OVERHEAD * len(self.vectors) * self._row_cost
        return float(total / len(queries))

    def search(self, queries: Array, k: int, params: SearchParams, ranked: bool) -> Attempt:
        """Scan lists and re-rank rows, as many as each query turns out to need."""
        return self._search(queries, k, params, ranked)[0]

    def _search(
        self, queries: Array, k: int, params: SearchParams, ranked: bool
    ) -> tuple[Attempt, tuple[int, int, int]]:
        """With the passes, the lists scanned and the rows re-ranked, over all the queries."""
        key = params, k, ranked
        settings = self._settings.get(key, lambda: self._kernel_settings(*key))
        workers = threads.count(len(queries) * self.cost(params)) if len(queries) > 1 else 1
        found = Neighbors.empty(len(queries), k)
        work = self.lists.search(queries, settings, *found, workers)
        return Attempt.from_padded(found), work

    def _kernel_settings(self, params: SearchParams, k: int, ranked: bool) -> Any:
        """A query is left to exact search once it would cost most of what that does."""
        shortlist = max(k, params.candidates)
        most_lists = ceil(MOST_OF_EXACT * self.list_count / self.replicas)
        affordable = int(costs.scan(self.vectors) / self.dense.rerank_cost / LONGEST_SHORTLISTS)
        return kernel.native.Settings(
            patience=params.patience,
            ratio=params.ratio,
            least_lists=max(1, params.probes),
            most_lists=max(most_lists, params.probes),
            horizon=HORIZON * max(params.probes, params.usual_probes) + 2,
            shortlist=shortlist,
            longest_shortlist=max(shortlist, affordable),
            deviations=params.deviations,
            ranked=ranked or shortlist > k,
        )

    def search_exact(self, queries: Array, k: int) -> Attempt:
        """Rule out most rows by lower bounds on their distances."""
        return self._search_if_bounds_pay(queries, k, None, rival_cost=1)

    def filters_faster_than_scan(self, share: float, queries: int) -> bool:
        """Bounds are computed for every row, so they suit a filter that keeps many."""
        scan = share * costs.scan_row(self.vectors)
        if queries <= FEW_QUERIES:
            scan *= costs.WITHOUT_BLAS
        return scan >= 2 * self._row_cost

    def search_exact_among(self, queries: Array, k: int, allowed: Array) -> Attempt:
        """Rule out most of the allowed rows by their bounds."""
        share = np.count_nonzero(allowed) / len(allowed)
        return self._search_if_bounds_pay(queries, k, allowed, rival_cost=float(share))

    def exact_cost(self, queries: Array, k: int) -> float:
        """Count the rows that the bounds leave to be re-ranked."""
        return self._search_by_bounds(queries, k, None).relative_cost * costs.scan(self.vectors)

    def _search_if_bounds_pay(
        self, queries: Array, k: int, allowed: Array | None, rival_cost: float
    ) -> Attempt:
        """`rival_cost` is that of a scan of the allowed rows, as a share of a scan of all."""
        if len(queries) > PILOT_FROM:
            pilot = self._search_by_bounds(queries[spaced(len(queries), PILOT_QUERIES)], k, allowed)
            if pilot.relative_cost > rival_cost:
                return Attempt.declined(len(queries), k)
        return self._search_by_bounds(queries, k, allowed).attempt

    def _search_by_bounds(self, queries: Array, k: int, allowed: Array | None) -> BoundedSearch:
        """A query is left unanswered once re-ranking has cost half as much as a scan."""
        scan, rerank = costs.scan(self.vectors), self.dense.rerank_cost
        bounds = len(self.vectors) * self._row_cost
        budget = int(scan / rerank / 2) + 4 * k + FREE_RERANKS
        found = Neighbors.empty(len(queries), k)
        workers = threads.count(len(queries) * bounds)
        reranked = self.lists.prove(queries, budget, allowed, *found, workers)
        attempt = Attempt.from_padded(found)
        cost = bounds + (reranked * rerank + len(attempt.unanswered) * scan) / len(queries)
        return BoundedSearch(attempt, cost / scan)


class Pruned(Int8):
    """The same codes, laid out for exact search alone."""

    name = "pruned"
    approximates = False
    lists_factor = 0.5  # every list is scanned, so a few long ones do best

    @classmethod
    def train(cls, training: TrainingSet) -> Self:
        """Partition the rows, with no replicas."""
        partition = cls._partition(training)
        return cls(training.vectors, partition.encode(partition.list_assignments(1)))

    def param_ranges(self, k: int) -> dict[str, Range]:
        """It has none."""
        return {}

    def guard_ranges(self) -> dict[str, Range]:
        """It has none."""
        return {}

    def list_imbalance(self) -> float:
        """The lists' lengths do not matter, as all are scanned."""
        return 1.0
