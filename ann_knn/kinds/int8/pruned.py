"""Exact search on the kernel, which rules out most rows by lower bounds on their distances."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ann_knn import kernel
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import DenseVectors, VectorStore
from ann_knn.kinds import clustering, costs
from ann_knn.kinds.base import Attempt, Kind
from ann_knn.kinds.int8 import byte_codes
from ann_knn.kinds.int8.byte_partition import Partition
from ann_knn.kinds.int8.lists import Lists
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import threads
from ann_knn.support.batching import spaced
from ann_knn.support.types import Array

LISTS_FACTOR = 0.5  # times the root of the row count; all are scanned, so a few long ones do best

PILOT_QUERIES = 16  # they show whether the bounds prune, before a batch relies on them
PILOT_FROM = 8 * PILOT_QUERIES
FEW_QUERIES = 16  # a scan of so few gets no help from BLAS
FREE_RERANKS, RERANKS_A_NEIGHBOR = 64, 16  # that even a tiny index allows a query


class BoundedSearch(NamedTuple):
    """The result of an exact search by bounds, and its cost as a share of a scan's."""

    attempt: Attempt
    relative_cost: float


class Pruned(Kind):
    """Inverted lists of 8-bit residual codes, all of which are scanned."""

    name = "pruned"
    approximates = False
    has_exact_search = True
    why_unavailable = kernel.WHY_MISSING

    def __init__(self, vectors: VectorStore, arrays: dict[str, Array]) -> None:
        self.vectors = vectors
        self._arrays = arrays
        self.byte_lists = Lists.of_bytes(self.dense, arrays)

    @classmethod
    def train(cls, training: TrainingSet) -> Self:
        """Partition the rows, with as many components as they need or as memory allows."""
        footprint = partial(cls.footprint, len(training.vectors), training.vectors.dimensions)
        kept = training.most_components(training.components, byte_codes.BLOCK, footprint)
        return cls(training.vectors, exact_codes(training, kept))

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Count the codes with their padding, the centroids and the basis."""
        lists = clustering.list_count(rows, LISTS_FACTOR)
        return byte_codes.footprint(rows, dimensions, components or 1, lists)

    def with_vectors(self, vectors: VectorStore) -> Self:
        """Open the same codes over the other store."""
        return type(self)(vectors, self._arrays)

    def extended(self, vectors: DenseVectors) -> Self:
        """Code all the rows again, with the same basis and centroids."""
        return type(self)(vectors, self._recoded(vectors))

    def _recoded(self, vectors: DenseVectors) -> dict[str, Array]:
        partition = Partition(vectors, self._arrays.get("basis"), self._arrays["centroids"])
        return partition.encode(partition.list_assignments(self.byte_lists.replicas))

    def arrays(self) -> dict[str, Array]:
        """Return the arrays that the kernel reads."""
        return self._arrays

    def structure(self) -> dict[str, int]:
        """Return the lists, the components kept, and how many lists hold each row."""
        return self.byte_lists.structure()

    def search_exact(self, queries: Array, k: int) -> Attempt:
        """Rule out most rows by lower bounds on their distances."""
        return self._search_if_bounds_pay(queries, k, None, rival_cost=1)

    def filters_faster_than_scan(self, share: float, queries: int) -> bool:
        """Bounds are computed for every row, so they suit a filter that keeps many."""
        scan = share * costs.scan_row(self.vectors)
        if queries <= FEW_QUERIES:
            scan *= costs.WITHOUT_BLAS
        return scan >= 2 * self.byte_lists.prices.scanned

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
        bounds = len(self.vectors) * self.byte_lists.prices.scanned
        budget = int(scan / rerank / 2) + RERANKS_A_NEIGHBOR * k + FREE_RERANKS
        found = Neighbors.empty(len(queries), k)
        workers = threads.count(len(queries) * bounds)
        reranked = self.byte_lists.native.prove(queries, budget, allowed, *found, workers)
        attempt = Attempt.from_padded(found)
        cost = bounds + (reranked * rerank + len(attempt.unanswered) * scan) / len(queries)
        return BoundedSearch(attempt, cost / scan)


def exact_codes(training: TrainingSet, components: int) -> dict[str, Array]:
    """Return the arrays of lists that are laid out for exact search."""
    lists = clustering.list_count(len(training.vectors), LISTS_FACTOR)
    partition = Partition.train(training, training.directions_for(components), lists)
    return partition.encode(partition.list_assignments(1))
