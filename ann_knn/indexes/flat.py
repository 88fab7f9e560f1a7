"""Compare with every row: the reference for all other kinds."""

from functools import cached_property

import faiss
import numpy as np

from ann_knn.checks import Array
from ann_knn.indexes.exhaustive import Exhaustive
from ann_knn.progress import chunks
from ann_knn.space import METRICS, ROUNDING, squares


class Flat(Exhaustive):
    name = "flat"
    metrics = METRICS

    @classmethod
    def footprint(cls, rows: int, dimensions: int, width: int | None = None) -> float:
        return 0  # under a memory limit it scans the rows where they are

    def resident(self) -> int:
        return 0 if self.vectors.on_disk else 4 * len(self.vectors) * self.vectors.space.width

    @cached_property
    def points(self) -> Array:
        """Made on first use and never saved, as they only repeat the stored vectors."""
        return self.vectors.space.points(self.vectors.data)

    def scan(self, probes: Array, count: int) -> tuple[Array, Array]:
        space, data = self.vectors.space, self.vectors.data
        if space.metric == "cosine":  # shifting rows keeps their order; shifting queries does not
            probes = (probes + np.pad(space.centre, (0, int(space.lifted)))).astype(np.float32)
        if not self.vectors.on_disk:
            return _nearest(probes, self.points, count, space.metric)
        best = faiss.ResultHeap(len(probes), count)
        for part in chunks(len(data), space.width, "Scanning rows", cells=1 << 23):
            points = space.points(data[part])
            scores, rows = _nearest(probes, points, min(count, len(points)), space.metric)
            best.add_result(scores, np.where(rows < 0, rows, rows + part.start))
        best.finalize()
        return best.D, best.I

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


def _nearest(probes: Array, points: Array, count: int, metric: str) -> tuple[Array, Array]:
    """The routine behind Faiss's flat indexes, on points that it need not copy."""
    if metric in ("cosine", "dot"):
        products, rows = faiss.knn(probes, points, count, faiss.METRIC_INNER_PRODUCT)
        return -products, rows
    scores, rows = faiss.knn(
        probes, points, count, faiss.METRIC_L1 if metric == "manhattan" else faiss.METRIC_L2
    )
    return scores, rows
