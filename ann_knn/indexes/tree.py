"""scikit-learn's k-d tree: exact, and the fastest in few dimensions."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ann_knn import copies, threads
from ann_knn.checks import Array
from ann_knn.indexes.exhaustive import Exhaustive
from ann_knn.progress import chunks
from ann_knn.space import ROUNDING


class Groups(NamedTuple):
    """Equal rows. A last, empty group stands for none."""

    rows: Array  # group by group, in order
    starts: Array
    sizes: Array


class Tree(Exhaustive):
    name = "tree"
    metrics = ("cosine", "euclidean", "manhattan")
    widening = 3
    handles_copies = True

    @classmethod
    def footprint(cls, rows: int, dimensions: int, width: int | None = None) -> float:
        return rows * (9 * dimensions + 48)

    def resident(self) -> int:
        return int(self.footprint(len(self.vectors), self.vectors.dimensions))

    @cached_property
    def groups(self) -> Groups:
        """Few dimensions mean many equal rows, which the tree holds as one point."""
        originals = copies.earliest(self.vectors.data)
        sizes = np.bincount(originals)
        sizes = np.append(sizes[sizes > 0], 0)
        return Groups(np.argsort(originals, kind="stable"), np.cumsum(sizes) - sizes, sizes)

    @cached_property
    def tree(self) -> Any:
        """Grown on first use, as scikit-learn can save a tree only by pickling it."""
        from sklearn.neighbors import KDTree  # slow to import, and only this kind needs it

        space, (rows, starts, _) = self.vectors.space, self.groups
        metric = "manhattan" if space.metric == "manhattan" else "euclidean"
        return KDTree(space.points(self.vectors.data[rows[starts[:-1]]]), 20, metric)

    def counted(self, queries: Array, k: int) -> float:
        self.tree.reset_n_calls()
        self.scan(self.vectors.space.probes(queries), k + self.spare(k))
        measured = self.tree.get_n_calls() / len(queries)
        return float(500 + 50 * k + measured * (3 + self.vectors.dimensions / 3))

    def spare(self, k: int) -> int:
        """A point stands for all its copies, so fewer than k may do."""
        share = (len(self.groups.sizes) - 1) / len(self.vectors)
        return min(2, 4 + round(k * (share**0.5 - 1))) + k // 64

    def scan(self, probes: Array, count: int) -> tuple[Array, Array]:
        tree, workers = self.tree, max(1, min(threads.count(), len(probes) // 256))
        some = min(count, len(self.groups.sizes) - 1)
        with ThreadPoolExecutor(workers) as pool:
            parts = (pool.map if workers > 1 else map)(
                lambda part: tree.query(part, some), np.array_split(probes, workers)
            )
            scores, groups = map(np.vstack, zip(*parts, strict=True))
        if some < count:  # that was every point, as a last, empty group shows
            scores = np.column_stack([scores, np.full(len(probes), np.inf)])
            groups = np.column_stack([groups, np.full(len(probes), some)])
        return scores, groups

    def kth(self, scores: Array, rows: Array, k: int) -> Array:
        before = (np.cumsum(self.groups.sizes[rows], axis=1) < k).sum(axis=1)
        return np.asarray(scores[np.arange(len(rows)), before.clip(max=rows.shape[1] - 1)])

    def expand(self, queries: Array, rows: Array, k: int) -> Iterator[tuple[Array, Array]]:
        members, starts, sizes = self.groups
        taken = np.minimum(sizes[rows], k)  # of equal rows, only the first k can be among k
        widths = taken.sum(axis=1)
        bands = np.ceil(np.log2(widths))  # so that one long line does not pad all the others
        for band in np.unique(bands):
            alike = np.flatnonzero(bands == band)
            for part in chunks(len(alike), int(2**band), cells=1 << 20):
                lines = alike[part]
                counts = taken[lines].ravel()
                shifts = starts[rows[lines].ravel()] - (np.cumsum(counts) - counts)
                filled = np.arange(widths[lines].max()) < widths[lines, None]
                candidates = np.full(filled.shape, -1)
                candidates[filled] = members[np.arange(counts.sum()) + np.repeat(shifts, counts)]
                yield queries[lines], candidates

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
