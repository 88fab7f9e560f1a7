"""Brute force: the reference for all other kinds."""

import faiss
import numpy as np

from ann_knn import kernel
from ann_knn.data.geometry import Geometry
from ann_knn.data.metrics import METRICS, squared_norms
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.scanned import ScannedVectors
from ann_knn.data.vectors import FullVectors
from ann_knn.kinds import costs
from ann_knn.kinds.exact.base import TINY, ExactKind
from ann_knn.support import threads
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

FAISS_METRICS = {
    "cosine": faiss.METRIC_L2,
    "euclidean": faiss.METRIC_L2,
    "manhattan": faiss.METRIC_L1,
}
FLOAT32_ROUNDING = 2.0**-24
COSINE_BLUR = 1e-14  # 1 - similarity cannot tell squared angles apart that differ by less
# Queries for which re-ranking every row costs less than making points. It is more where the points
# cannot be kept for the next call.
FEW_QUERIES, FEW_QUERIES_WITHOUT_CACHE = 4, 24
MIN_FOR_PRODUCT = 64  # queries, which repay laying the points out for a matrix product


class Flat(ExactKind):
    """Compares a query with every row."""

    name = "flat"
    metrics = METRICS

    @property
    def hears_interrupts(self) -> bool:  # type: ignore[override]
        """The kernel does, which multiplies its batches."""
        has_product = self.vectors.metric != "manhattan" and not isinstance(
            self.vectors, ScannedVectors
        )
        return bool(kernel.native) and has_product

    def resident_bytes(self) -> int:
        """Return the size of the points, which rows on disk do without."""
        return 0 if self.full.on_disk else 4 * len(self.vectors) * self.vectors.values_a_row

    @lazy
    def points(self) -> Array:
        """Made on first use and never saved, as they only repeat the stored vectors."""
        return self.vectors.geometry.transform_rows(self.full.data)

    def nearest(self, queries: Array, k: int) -> Neighbors:
        """Search the points, or else the rows a block at a time."""
        if self.full.may_copy:
            return super().nearest(queries, k)
        return BlockScan(self.full, np.arange(len(self.vectors))).search(queries, k)

    def nearest_points(self, points: Array, count: int) -> Neighbors:
        """A batch goes to the kernel. Faiss's own BLAS is slow on processors newer than itself."""
        geometry = self.vectors.geometry
        has_product = kernel.native and geometry.metric != "manhattan"
        if has_product and len(points) >= MIN_FOR_PRODUCT:
            return self._nearest_by_product(points, count)
        metric = FAISS_METRICS.get(geometry.metric, faiss.METRIC_INNER_PRODUCT)
        with threads.for_faiss(len(points), costs.scan(self.vectors)):
            scores, rows = faiss.knn(points, self.points, count, metric)
        return Neighbors(rows, scores if geometry.metric in FAISS_METRICS else -scores)

    def _nearest_by_product(self, points: Array, count: int) -> Neighbors:
        shape = len(points), count
        rows, scores = np.empty(shape, np.int64), np.empty(shape, np.float32)
        is_euclidean = self.vectors.metric != "dot"
        workers = threads.count(len(points) * costs.scan(self.vectors))
        kernel.native.brute_force(self.points, points, is_euclidean, rows, scores, workers)
        return Neighbors(rows, scores + squared_norms(points)[:, None] if is_euclidean else scores)

    def rounding_bound(self, points: Array, scores: Array) -> Array:
        """Bound the error of a float32 sum by the size of its terms."""
        geometry = self.vectors.geometry
        relative = (geometry.width + 8) * FLOAT32_ROUNDING  # a rounding a term, and a few to spare
        if geometry.metric == "manhattan":
            return np.asarray(2 * relative * (np.abs(points).sum(axis=1) + scores) + TINY)
        if geometry.metric != "dot":  # a point at distance r is no longer than |query| + r
            floor = COSINE_BLUR if geometry.metric == "cosine" else TINY
            return np.asarray(relative * (8 * squared_norms(points) + 3 * np.abs(scores)) + floor)
        # Queries are at most 1 long, and points 2. Under a huge offset, float64 rounds visibly too.
        offset = geometry.scale * np.sqrt(squared_norms(geometry.centre))
        return np.full(len(points), 2 * relative * (1 + offset * 2.0**-27))


class BlockScan:
    """Exact search of some rows, in one pass that needs only a block of them at a time."""

    def __init__(self, vectors: FullVectors, rows: Array) -> None:
        self._vectors = vectors
        self._rows = rows
        self._blocks: dict[int, Flat] = {}  # by first position, if the store allows copies
        can_cache = vectors.may_copy or not kernel.native
        self._few_queries = FEW_QUERIES if can_cache else FEW_QUERIES_WITHOUT_CACHE

    def search(self, queries: Array, k: int) -> Neighbors:
        """Find the k nearest of the rows."""
        best: list[Neighbors] = []
        shape = len(self._rows), self._vectors.dimensions
        for part in chunks(*shape, "Scanning rows", cells=2 * LARGE_CELLS):
            found = self._search_block(queries, k, part)
            best = [Neighbors.merge([*best, found], k)]
        return best[0]

    def _search_block(self, queries: Array, k: int, part: slice) -> Neighbors:
        rows = self._rows[part]
        k = min(k, len(rows))
        if len(queries) <= self._few_queries:
            return self._vectors.rerank(queries, np.tile(rows, (len(queries), 1)), k)
        block = self._blocks.get(part.start)
        if block is None:
            data = self._vectors.data[rows]
            geometry = Geometry.fit(data, self._vectors.metric)
            block = Flat(FullVectors(data=data, geometry=geometry), {})
            if self._vectors.may_copy:
                self._blocks[part.start] = block
        places, distances = block.nearest(queries, k)
        return Neighbors(rows[places], distances)
