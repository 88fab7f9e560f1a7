"""The two types of inverted lists that the kernel scans, behind one interface."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors
from ann_knn.kernel import native
from ann_knn.kinds import costs
from ann_knn.kinds.int8 import byte_codes, byte_partition, graph, sign_codes, sign_partition
from ann_knn.kinds.int8.graph_building import GraphBuilder
from ann_knn.kinds.int8.slots import kernel_points
from ann_knn.support import threads
from ann_knn.support.cache import lazy
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array

Arrays = dict[str, Array]
OWN_PATIENCE, OWN_HORIZON, OWN_BUDGET = 1, 8, 2000


class Work(NamedTuple):
    """What the kernel counts as it searches, or the price of one of each."""

    passes: float  # one for each query, and one more whenever its shortlist was too short
    lists: float
    scanned: float
    refined: float
    reranked: float
    walked: float = 0


class Lists(ABC):
    """The arrays of some lists, the kernel's view of them, and the means of coding more rows."""

    bits: ClassVar[int]  # for each coordinate
    block: ClassVar[int]  # rows that are scored together
    components: int
    prices: Work

    def __init__(self, vectors: FullVectors, arrays: Arrays) -> None:
        self.arrays = arrays
        self.sizes = arrays["filled"]
        self.has_graph = "edges" in arrays
        self.replicas = int(self.sizes.sum()) // len(vectors)
        # Rows that are only on their way to a file are never searched.
        self.native: Any = None if isinstance(vectors.data, Stream) else self._open(vectors, arrays)

    @staticmethod
    @abstractmethod
    def _open(vectors: FullVectors, arrays: Arrays) -> Any: ...

    def structure(self) -> dict[str, int]:
        """Return the lists, the components kept, and how many lists hold each row."""
        return {"lists": len(self.sizes), "components": self.components, "copies": self.replicas}

    def search_own(
        self, native_lists: Any, vectors: FullVectors, rows: Array, k: int, probes: int = 1
    ) -> Array:
        """Return about the k nearest other rows to some stored ones, from at least some lists."""
        settings = native.Settings(
            patience=OWN_PATIENCE,
            ratio=0,
            least_lists=probes,
            most_lists=len(self.sizes),
            horizon=probes + OWN_HORIZON,
            shortlist=k,
            longest_shortlist=0,
            deviations=0,
            ranked=True,
            margin=1,
            budget=OWN_BUDGET,
        )
        found = Neighbors.empty(len(rows), k)
        workers = threads.count(len(rows) * OWN_BUDGET * self.prices.walked)
        native_lists.search(settings, workers, vectors.data[rows], None, *found, rows)
        return found.rows

    def cost(self, work: Work) -> float:
        """Return the rough nanoseconds that some work takes."""
        return float(sum(count * price for count, price in zip(work, self.prices, strict=True)))

    @property
    @abstractmethod
    def centres(self) -> Array:
        """The centroids, as points."""

    @abstractmethod
    def centre_arrays(self, centres: Array) -> Arrays:
        """Return the arrays that would hold other centroids."""

    @abstractmethod
    def points(self, vectors: FullVectors) -> Array:
        """Return the points of some rows, in the centroids' coordinates."""

    @abstractmethod
    def assignments(self, vectors: FullVectors) -> Array:
        """Return for each of some rows its nearest list, and then those of its replicas."""

    @abstractmethod
    def row_arrays(self, vectors: FullVectors) -> Arrays:
        """Return the arrays that have a line for each of some rows."""

    @abstractmethod
    def block_arrays(
        self, vectors: FullVectors, centres: Array, block_lists: Array, slot_rows: Array
    ) -> tuple[Arrays, float]:
        """Code some blocks. Return the arrays that have a line for each, and the worst rounding."""

    @abstractmethod
    def recoded(self, vectors: FullVectors) -> Arrays:
        """Return the arrays of lists that hold these rows, with the same basis and centroids."""

    @abstractmethod
    def with_added(self, vectors: FullVectors, arrays: Arrays, first: Array, filled: Array) -> Any:
        """Return the kernel's view of these lists and of the blocks of added rows."""


class ByteLists(Lists):
    """Lists of 8-bit codes."""

    bits, block = 8, byte_codes.BLOCK
    _open = staticmethod(byte_codes.open_lists)

    def __init__(self, vectors: FullVectors, arrays: Arrays) -> None:
        super().__init__(vectors, arrays)
        self.components = arrays["codes"].shape[1] * byte_codes.GROUP
        row = costs.INT8_ROW + costs.INT8_ROW_DIMENSION * self.components
        projection = vectors.dimensions * self.components * costs.INT8_PROJECTION
        self.prices = Work(
            passes=costs.INT8_QUERY + projection + len(self.sizes) * row,
            lists=costs.INT8_LIST + costs.INT8_LIST_DIMENSION * self.components,
            scanned=row,
            refined=0,
            reranked=vectors.rerank_cost,
        )

    @property
    def centres(self) -> Array:
        return self.arrays["centroids"]

    def centre_arrays(self, centres: Array) -> Arrays:
        return byte_codes.encode_centroids(centres, self.components)

    def _partition(self, vectors: FullVectors) -> byte_partition.Partition:
        return byte_partition.Partition(vectors, self.arrays.get("basis"), self.centres)

    def points(self, vectors: FullVectors) -> Array:
        return self._partition(vectors).points.coordinates

    def assignments(self, vectors: FullVectors) -> Array:
        return self._partition(vectors).list_assignments(self.replicas)

    def row_arrays(self, vectors: FullVectors) -> Arrays:
        return {}

    def block_arrays(
        self, vectors: FullVectors, centres: Array, block_lists: Array, slot_rows: Array
    ) -> tuple[Arrays, float]:
        return byte_codes.encode(self._partition(vectors).points, centres, block_lists, slot_rows)

    def recoded(self, vectors: FullVectors) -> Arrays:
        partition = self._partition(vectors)
        return partition.encode(partition.list_assignments(self.replicas))

    def with_added(self, vectors: FullVectors, arrays: Arrays, first: Array, filled: Array) -> Any:
        coded = tuple(arrays[name] for name in byte_codes.CODED)
        rows = arrays["rows"].ravel()
        return self.native.with_added(kernel_points(vectors), coded, rows, first, filled)


class SignLists(Lists):
    """Lists of 1-bit codes, with a record of 8-bit codes for each row."""

    bits, block = 1, sign_codes.BLOCK

    @staticmethod
    def _open(vectors: FullVectors, arrays: Arrays) -> Any:
        return sign_codes.open_lists(vectors, arrays, graph.open_graph(arrays))

    def __init__(self, vectors: FullVectors, arrays: Arrays) -> None:
        super().__init__(vectors, arrays)
        self.components = 8 * arrays["bits"].shape[1]
        self._rotation, self._centroids = sign_codes.trained_parts(arrays)
        row = costs.SIGNS_ROW + costs.SIGNS_ROW_DIMENSION * self.components
        projection = vectors.dimensions * len(arrays.get("basis", ())) * costs.INT8_PROJECTION
        self.prices = Work(
            passes=costs.SIGNS_QUERY + projection + len(self.sizes) * row,
            lists=costs.SIGNS_LIST,
            # Queries that walk share few lists, and most come singly.
            scanned=costs.FROM_MEMORY * row if self.has_graph else row,
            refined=costs.RECORD + costs.RECORD_DIMENSION * self.components,
            walked=costs.WALKED + costs.WALKED_DIMENSION * self.components,
            reranked=vectors.rerank_cost,
        )

    @lazy
    def centres(self) -> Array:
        return sign_codes.points_of(self._centroids.records)

    def centre_arrays(self, centres: Array) -> Arrays:
        """Return the centroids' records and signs. Rounding those that are rounded changes none."""
        return sign_codes.Centroids.at(centres).arrays()

    def _records(self, vectors: FullVectors) -> Array:
        return sign_codes.records_of_rows(vectors, self._rotation, vectors.on_disk)

    def points(self, vectors: FullVectors) -> Array:
        return sign_codes.points_of(self._records(vectors))

    def assignments(self, vectors: FullVectors) -> Array:
        return self._assigned(self._records(vectors))

    def _assigned(self, records: Array) -> Array:
        return sign_partition.list_assignments(
            self._centroids, self.centres, records, self.replicas
        )

    def row_arrays(self, vectors: FullVectors) -> Arrays:
        records = self._records(vectors)
        return {"records": records} | self._nibbles(records)

    def _nibbles(self, records: Array) -> Arrays:
        unit = self.arrays.get("nibble_unit")
        return {} if unit is None else {"nibbles": graph.nibbles_of(records, unit)}

    def block_arrays(
        self, vectors: FullVectors, centres: Array, block_lists: Array, slot_rows: Array
    ) -> tuple[Arrays, float]:
        """Take the signs of the records' residuals. They serve no bounds, so nothing is rounded."""
        centroids = sign_codes.records_of_points(centres[block_lists])
        each_block = np.arange(len(block_lists), dtype=np.int32)
        bits, terms = sign_codes.encode(self._records(vectors), centroids, each_block, slot_rows)
        return {"bits": bits, "terms": terms}, 0

    def recoded(self, vectors: FullVectors) -> Arrays:
        records = self._records(vectors)
        coded = self._rotation, self._centroids, records
        if not self.has_graph:
            return sign_codes.encode_lists(*coded, self._assigned(records))
        nearest = sign_partition.nearest_lists(self._centroids, records)
        assignments = nearest[:, :1] if self.replicas == 1 else self._assigned(records)
        arrays = sign_codes.encode_lists(*coded, assignments)
        edges = GraphBuilder(records, nearest).edges()
        return arrays | {"edges": edges} | self._nibbles(records)

    def with_added(self, vectors: FullVectors, arrays: Arrays, first: Array, filled: Array) -> Any:
        signs = native.Signs(arrays["bits"], arrays["terms"], arrays["rows"].ravel())
        records = arrays["records"]
        lists = self.native.with_added(kernel_points(vectors), signs, records, first, filled)
        return lists.with_links(arrays["links"], arrays.get("nibbles")) if self.has_graph else lists
