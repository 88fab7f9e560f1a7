"""SciPy's k-d tree: exact, and the fastest in few dimensions."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ann_knn.data import duplicates
from ann_knn.data.neighbors import Neighbors
from ann_knn.kinds import costs
from ann_knn.kinds.exact.base import TINY, ExactKind
from ann_knn.kinds.exact.flat import COSINE_BLUR, FLOAT32_ROUNDING
from ann_knn.kinds.request import KindRequest
from ann_knn.support import threads
from ann_knn.support.batching import MEDIUM_CELLS, chunks
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

LEAF_SIZE = 32
VALUES_A_THREAD = 3000  # of the queries; starting a thread outlasts a search for fewer
NARROWEST_BAND = 32  # of candidates; padding to this width costs less than another call
BYTES_A_COORDINATE, BYTES_A_ROW = 8, 48  # float64 points; nodes and row numbers
ZERO_QUERY = 1e-6


class Groups(NamedTuple):
    """Equal rows. A last, empty group stands for none."""

    rows: Array  # group by group, in order
    starts: Array
    sizes: Array

    @property
    def distinct(self) -> int:
        """The number of groups that have rows."""
        return len(self.sizes) - 1


class Tree(ExactKind):
    """A k-d tree of the distinct rows. Few dimensions mean many equal ones."""

    name = "tree"
    metrics = ("cosine", "euclidean", "manhattan")
    groups_copies = True
    widening = 3

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Return the size of a tree of rows that all differ."""
        return rows * (BYTES_A_COORDINATE * dimensions + BYTES_A_ROW)

    def resident_bytes(self) -> int:
        """Return the footprint, as the tree may not be grown yet."""
        return int(self.footprint(len(self.vectors), self.vectors.dimensions))

    @lazy
    def groups(self) -> Groups:
        """The rows that each point of the tree stands for."""
        originals = duplicates.first_equal(self.full.data)
        sizes = np.bincount(originals)
        sizes = np.append(sizes[sizes > 0], 0)
        return Groups(np.argsort(originals, kind="stable"), np.cumsum(sizes) - sizes, sizes)

    @lazy
    def tree(self) -> Any:
        """Grown on first use, as SciPy can save a tree only by pickling it."""
        from scipy.spatial import KDTree  # slow to import, and only this kind needs it

        firsts = self.groups.rows[self.groups.starts[:-1]]
        return KDTree(self.vectors.geometry.transform_rows(self.full.data[firsts]), LEAF_SIZE)

    @property
    def power(self) -> int:
        """The p of the Minkowski distance between points."""
        return 1 if self.vectors.metric == "manhattan" else 2

    def counted_cost(self, request: KindRequest) -> float:
        """Count the points in the leaves that are too near a query to be skipped."""
        queries, k = request.queries, request.k
        points = self.vectors.geometry.transform_queries(queries)
        radii = self.nearest_points(points, k + self.extra_rows(k)).distances[:, -1]
        ordered = self.tree.data[self.tree.indices]
        starts = np.arange(0, len(ordered), LEAF_SIZE)  # such runs of points stand in for leaves
        lows, highs = np.minimum.reduceat(ordered, starts), np.maximum.reduceat(ordered, starts)
        leaves = 0
        for point, radius in zip(points, radii, strict=True):
            gaps = np.linalg.norm(point - point.clip(lows, highs), self.power, axis=1)
            leaves += int(np.count_nonzero(gaps <= radius))
        measured = LEAF_SIZE * leaves / len(queries)
        per_row = costs.TREE_ROW + costs.TREE_DIMENSION * self.vectors.dimensions
        return float(costs.TREE_QUERY + costs.TREE_NEIGHBOR * k + measured * per_row)

    def extra_rows(self, k: int) -> int:
        """A point stands for all its copies, so fewer than k may do."""
        distinct_share = self.groups.distinct / len(self.vectors)
        saved = round(k * (1 - distinct_share**0.5))
        return min(2, 4 - saved) + k // 64

    def nearest_points(self, points: Array, count: int) -> Neighbors:
        """Return groups in place of rows."""
        available = min(count, self.groups.distinct)
        query = partial(self.tree.query, k=np.arange(1, available + 1), p=self.power)
        pieces = np.array_split(points, max(1, min(len(points), points.size // VALUES_A_THREAD)))
        parts = threads.mapped(query, pieces)
        groups, scores = Neighbors.concatenate([Neighbors(*part[::-1]) for part in parts])
        if available < count:  # that was every point, as the empty group shows
            scores = np.column_stack([scores, np.full(len(points), np.inf)])
            groups = np.column_stack([groups, np.full(len(points), available)])
        return Neighbors(groups, scores)

    def kth_score(self, nearest: Neighbors, k: int) -> Array:
        """Return the score of the group that holds the k-th row."""
        rows_so_far = np.cumsum(self.groups.sizes[nearest.rows], axis=1)
        column = np.count_nonzero(rows_so_far < k, axis=1).clip(max=nearest.rows.shape[1] - 1)
        return np.asarray(nearest.distances[np.arange(len(column)), column])

    def to_candidates(self, queries: Array, rows: Array, k: int) -> Iterator[tuple[Array, Array]]:
        """Expand groups to their rows. Of equal rows, only the first k can be among k."""
        taken = np.minimum(self.groups.sizes[rows], k)
        # Queries go in bands of similar width, so that one long line does not pad all the others.
        bands = np.ceil(np.log2(taken.sum(axis=1).clip(NARROWEST_BAND)))
        for band in np.unique(bands):
            alike = np.flatnonzero(bands == band)
            for part in chunks(len(alike), int(2**band), cells=2 * MEDIUM_CELLS):
                lines = alike[part]
                yield queries[lines], self._members(rows[lines], taken[lines])

    def _members(self, groups: Array, taken: Array) -> Array:
        """The first `taken` rows of each group, side by side for each query and padded with -1."""
        counts = taken.ravel()
        shifts = self.groups.starts[groups.ravel()] - (np.cumsum(counts) - counts)
        members = self.groups.rows[np.arange(counts.sum()) + np.repeat(shifts, counts)]
        widths = taken.sum(axis=1, keepdims=True)
        is_filled = np.arange(widths.max()) < widths
        candidates = np.full(is_filled.shape, -1)
        candidates[is_filled] = members
        return candidates

    def rounding_bound(self, points: Array, scores: Array) -> Array:
        """The tree works in float64, so only the cast of the points has rounded."""
        cast = 4 * FLOAT32_ROUNDING * (np.abs(points).sum(axis=1) + scores) + TINY
        geometry = self.vectors.geometry
        if geometry.metric != "cosine":
            return np.asarray(cast)
        unshifted = points[:, : geometry.dimensions] + geometry.centre
        ties_all_rows = np.abs(unshifted).max(axis=1) < ZERO_QUERY
        blur = COSINE_BLUR / np.maximum(scores, COSINE_BLUR**0.5)
        return np.where(ties_all_rows, np.inf, cast + blur)
