"""Compare with every row: the reference for all other kinds."""

from functools import cached_property

import faiss
import numpy as np

from ann_knn.checks import Array
from ann_knn.indexes.exhaustive import Exhaustive
from ann_knn.indexes.faiss_kind import fill
from ann_knn.space import METRICS, ROUNDING, squares


class Flat(Exhaustive):
    name = "flat"
    metrics = METRICS

    @cached_property
    def index(self) -> faiss.Index:
        """Filled on first use and never saved, as it only repeats the stored vectors."""
        space = self.vectors.space
        if space.metric == "manhattan":
            return fill(faiss.IndexFlat(space.width, faiss.METRIC_L1), self.vectors)
        flat = faiss.IndexFlatL2 if space.metric == "euclidean" else faiss.IndexFlatIP
        return fill(flat(space.width), self.vectors)

    def scan(self, probes: Array, count: int) -> tuple[Array, Array]:
        space = self.vectors.space
        if (
            space.metric == "cosine"
        ):  # shifting the rows keeps their order; shifting queries does not
            probes = (probes + np.pad(space.centre, (0, int(space.lifted)))).astype(np.float32)
        scores, rows = self.index.search(probes, count)
        return (-scores if space.metric in ("cosine", "dot") else scores), rows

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
