"""Exact search on the kernel, which rules out most rows by lower bounds on their distances."""

from collections.abc import Callable
from functools import partial
from typing import Self

from ann_knn import kernel
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors, VectorStore
from ann_knn.kinds import clustering, costs, projection
from ann_knn.kinds.base import Kind
from ann_knn.kinds.int8 import byte_codes, changes
from ann_knn.kinds.int8.byte_partition import Partition
from ann_knn.kinds.int8.lists import Arrays, ByteLists, Lists
from ann_knn.kinds.request import Attempt, KindRequest
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import threads
from ann_knn.support.batching import spaced
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array

LISTS_FACTOR = 0.5  # times the root of the row count; all are scanned, so a few long ones do best

MIN_TO_HIDE_ONE = 1000  # rows, among which the rounding of the centre hides any one
# Exact search by bounds scans every row once, and its re-ranking adds about as much again.
BOUNDS_OVERHEAD = 2

PILOT_QUERIES = 16  # they show whether the bounds prune, before a batch relies on them
PILOT_FROM = 8 * PILOT_QUERIES
FEW_QUERIES = 4  # so few wait for the codes to come from memory
FREE_RERANKS, RERANKS_A_NEIGHBOR = 64, 16  # that even a tiny index allows a query


class Pruned(Kind):
    """Inverted lists of 8-bit residual codes, all of which are scanned."""

    name = "pruned"
    approximates = False
    stops_at_radius = True
    hears_interrupts = True
    why_unavailable = kernel.WHY_MISSING

    def __init__(self, vectors: VectorStore, arrays: dict[str, Array]) -> None:
        self.vectors = vectors
        self._arrays = arrays
        self.byte_lists = ByteLists(self.full, arrays)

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

    def extended(self, vectors: FullVectors) -> Self:
        """Code all the rows again, with the same basis and centroids."""
        return self._changed(vectors, lambda lists: lists.arrays | lists.recoded(vectors))

    @property
    def can_forget(self) -> bool:
        """It must know which rows made its centroids, and its other summaries must be coarse."""
        is_wide = self.vectors.geometry.width > projection.FULL_DECOMPOSITION_WIDTH
        has_exact_basis = is_wide and any(name.endswith("basis") for name in self._arrays)
        is_large = len(self.vectors) >= MIN_TO_HIDE_ONE
        return "sample" in self._arrays and is_large and not has_exact_basis

    def without(self, live: Array, vectors: FullVectors) -> Self:
        """Take the other rows out of the lists, and out of the centroids that they helped make."""
        streams = isinstance(vectors.data, Stream)
        return self._changed(
            vectors, lambda lists: changes.without(lists, self.full, live, streams)
        )

    def _changed(self, vectors: FullVectors, change: Callable[[Lists], Arrays]) -> Self:
        return type(self)(vectors, change(self.byte_lists))

    def arrays(self) -> dict[str, Array]:
        """Return the arrays that the kernel reads."""
        return self._arrays

    def structure(self) -> dict[str, int]:
        """Return the lists, the components kept, and how many lists hold each row."""
        return self.byte_lists.structure()

    @property
    def _bounds_cost(self) -> float:
        """The cost of bounding every row, for one query of a batch."""
        return len(self.vectors) * self.byte_lists.prices.scanned

    def cost(self, request: KindRequest) -> float:
        """Bounds are computed for every row, so they suit a filter that keeps many."""
        cost = BOUNDS_OVERHEAD * self._bounds_cost
        return costs.FROM_MEMORY * cost if len(request.queries) <= FEW_QUERIES else cost

    def search(self, request: KindRequest) -> Attempt:
        """Rule out most of the rows by their bounds, if a trial shows that they pay."""
        count, scan = len(request.queries), costs.scan(self.vectors)
        if count > PILOT_FROM:
            pilots = request.of_queries(spaced(count, PILOT_QUERIES))
            if self.counted_cost(pilots) > request.scope.share * scan:
                return Attempt.declined(count, request.k).priced(0, scan)
        return self._search_by_bounds(request)

    def _search_by_bounds(self, request: KindRequest) -> Attempt:
        """A query is left unanswered once re-ranking has cost half as much as a scan."""
        queries, k = request.queries, request.k
        scan, rerank = costs.scan(self.vectors), self.full.rerank_cost
        bounds = len(queries) * self._bounds_cost
        budget = int(scan / rerank / 2) + RERANKS_A_NEIGHBOR * k + FREE_RERANKS
        found = Neighbors.empty(len(queries), k)
        reranked = self.byte_lists.native.prove(
            queries, budget, request.scope.allowed, request.radius, *found, threads.count(bounds)
        )
        return Attempt.from_padded(found).priced(bounds + reranked * rerank, scan)


def exact_codes(training: TrainingSet, components: int) -> dict[str, Array]:
    """Return the arrays of lists that are laid out for exact search."""
    lists = clustering.list_count(len(training.vectors), LISTS_FACTOR)
    partition = Partition.train(training, training.directions_for(components), lists)
    return partition.encode(partition.list_assignments(1))
