"""scikit-learn's k-d tree: exact, and the fastest in few dimensions."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from ann_knn import threads
from ann_knn.checks import Array
from ann_knn.indexes.exhaustive import Exhaustive
from ann_knn.space import ROUNDING


class Tree(Exhaustive):
    name = "tree"
    metrics = ("cosine", "euclidean", "manhattan")

    @cached_property
    def tree(self) -> Any:
        """Grown on first use, as scikit-learn can save a tree only by pickling it."""
        from sklearn.neighbors import KDTree  # slow to import, and only this kind needs it

        space = self.vectors.space
        metric = "manhattan" if space.metric == "manhattan" else "euclidean"
        return KDTree(space.points(self.vectors.data), metric=metric)

    def scan(self, probes: Array, count: int) -> tuple[Array, Array]:
        tree, workers = self.tree, min(threads.count(), len(probes) // 256)
        if workers < 2:
            scores, rows = tree.query(probes, count)
            return scores, rows
        with ThreadPoolExecutor(workers) as pool:
            parts = pool.map(lambda part: tree.query(part, count), np.array_split(probes, workers))
            scores, rows = map(np.vstack, zip(*parts, strict=True))
        return scores, rows

    def doubt(self, probes: Array, scores: Array) -> Array:
        # The tree works in float64, so only the cast of points and probes has rounded.
        cast = 4 * ROUNDING * (np.abs(probes).sum(axis=1) + scores) + 1e-30
        if self.vectors.space.metric != "cosine":
            return np.asarray(cast)
        # Cosine distances are 1 - similarity, which blurs tiny angles. A zero query ties all rows.
        zero = (
            np.abs(probes[:, : self.vectors.dimensions] + self.vectors.space.centre).max(1) < 1e-6
        )
        return np.where(zero, np.inf, cast + 1e-14 / np.maximum(scores, 1e-7))
