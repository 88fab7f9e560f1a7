"""Compare with every row: the reference for all other kinds."""

from functools import cached_property

import faiss
import numpy as np

from ann_knn import kernel, threads
from ann_knn.checks import Array
from ann_knn.indexes.base import Effort
from ann_knn.indexes.exhaustive import Exhaustive
from ann_knn.progress import chunks
from ann_knn.space import METRICS, ROUNDING, Space, squares
from ann_knn.vectors import Found, Vectors, merged

FAISS_METRICS = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}


class Flat(Exhaustive):
    name = "flat"
    metrics = METRICS

    def resident(self) -> int:
        return 0 if self.vectors.on_disk else 4 * len(self.vectors) * self.vectors.space.width

    @cached_property
    def points(self) -> Array:
        """Made on first use and never saved, as they only repeat the stored vectors."""
        return self.vectors.space.points(self.vectors.data)

    def search(self, queries: Array, k: int, effort: Effort | None, ranked: bool = True) -> Found:
        if not self.vectors.may_copy:
            return Scan(self.vectors).search(queries, k)
        return super().search(queries, k, effort)

    def scan(self, probes: Array, count: int) -> tuple[Array, Array]:
        """With the routine behind Faiss's flat indexes, on points that it need not copy."""
        space = self.vectors.space
        if space.metric == "cosine":  # shifting rows keeps their order; shifting queries does not
            probes = (probes + np.pad(space.centre, (0, int(space.lifted)))).astype(np.float32)
        metric = FAISS_METRICS.get(space.metric, faiss.METRIC_INNER_PRODUCT)
        with threads.for_faiss(len(probes) * self.cost(None) if len(probes) > 1 else 0):
            scores, rows = faiss.knn(probes, self.points, count, metric)
        return (scores if space.metric in FAISS_METRICS else -scores), rows

    def doubt(self, probes: Array, scores: Array) -> Array:
        space = self.vectors.space
        error = (space.width + 8) * ROUNDING  # of a float32 sum, relative to its terms
        if space.metric == "manhattan":
            return np.asarray(2 * error * (np.abs(probes).sum(axis=1) + scores) + 1e-30)
        if space.metric == "euclidean":  # a point at distance r is no longer than |probe| + r
            return np.asarray(error * (8 * squares(probes) + 3 * np.abs(scores)) + 1e-30)
        # Probes are at most 1 long, and points 2. Under a huge offset, float64 rounds visibly too.
        offset = space.scale * np.sqrt(squares(space.centre))
        return np.full(len(probes), 2 * error * (1 + offset * 2.0**-27))


class Scan:
    """Exact search of some rows, or of all, in one pass that holds a block of them at a time."""

    FEW = 4  # queries, for which measuring every row costs less than making points
    FEW_WITHOUT_CACHE = 24  # where the points would have to be made again for every call

    def __init__(self, vectors: Vectors, rows: Array | None = None) -> None:
        self.vectors, self.rows = vectors, np.arange(len(vectors)) if rows is None else rows
        self._blocks: dict[int, Flat] = {}

    def search(self, queries: Array, k: int) -> Found:
        vectors, best = self.vectors, list[Found]()
        few = self.FEW_WITHOUT_CACHE if kernel.native and not vectors.may_copy else self.FEW
        for part in chunks(len(self.rows), vectors.dimensions, "Scanning rows", cells=1 << 23):
            rows = self.rows[part]
            if len(queries) <= few:
                found = vectors.rank(queries, np.tile(rows, (len(queries), 1)), min(k, len(rows)))
            else:
                block = self._blocks.get(part.start) or self._block(rows)
                if vectors.may_copy:
                    self._blocks[part.start] = block
                places, distances = block.search(queries, min(k, len(rows)), None)
                found = Found(rows[places], distances)
            best = [merged([*best, found], k)]
        return best[0]

    def _block(self, rows: Array) -> Flat:
        data = self.vectors.data[rows]
        return Flat(Vectors(data, Space.fit(data, self.vectors.space.metric), False, None), {})
