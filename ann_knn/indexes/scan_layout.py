"""Rows to the arrays that the kernel scans: projected, put in lists, and coded in blocks of 16."""

from functools import cached_property
from math import isqrt
from typing import Any, Self

import faiss
import numpy as np

from ann_knn import memory, threads
from ann_knn.checks import Array
from ann_knn.indexes import learning
from ann_knn.indexes.base import Training
from ann_knn.kernel import native
from ann_knn.progress import chunks
from ann_knn.space import inliers
from ann_knn.vectors import Found, Vectors

BLOCK, GROUP = 16, 4
SLOT_BYTES = 20  # beside its code: three terms, a start and a row number
MANY_LISTS = 1500
CODED = ("codes", "terms", "starts")


def opened(vectors: Vectors, arrays: dict[str, Array]) -> Any:
    """The kernel's view of what `Layout.arrays` made."""
    space = vectors.space
    return native.Lists(
        vectors.data,
        space.metric,
        space.centre,
        space.scale,
        space.width,
        arrays.get("basis"),
        coarse=tuple(arrays[f"coarse_{name}"] for name in CODED),
        fine=tuple(arrays[name] for name in CODED),
        rounding=float(arrays["rounding"][0]),
        **{name: arrays[name] for name in ("centroids", "rows", "first", "own", "filled")},
    )


class Layout:
    """The rows, projected and clustered, ready to be coded."""

    def __init__(
        self, vectors: Vectors, basis: Array | None, centroids: Array | None = None
    ) -> None:
        self.basis, self.on_disk = basis, vectors.on_disk
        self.width = vectors.space.width if basis is None else len(basis) * BLOCK
        stride = -(-self.width // BLOCK) * BLOCK
        self.points = memory.empty((len(vectors), stride), np.float32, vectors.on_disk)
        self.tails = np.empty(len(vectors), np.float32)
        self.centroids = self.points[:0] if centroids is None else centroids
        for part in chunks(len(vectors), vectors.dimensions, "Projecting", cells=1 << 21):
            points = vectors.space.points(vectors.data[part])
            native.project(points, basis, self.points[part], self.tails[part], threads.count())

    @classmethod
    def learnt(cls, training: Training, directions: Array | None, lists: int) -> Self:
        basis = None
        if directions is not None:
            turned = learning.spread(
                directions, -(-len(directions) // BLOCK) * BLOCK, training.seed
            )
            panels = turned.reshape(-1, BLOCK, turned.shape[1]).transpose(0, 2, 1)
            basis = memory.copy(panels, np.float32)
        layout = cls(training.vectors, basis)
        sample = inliers(layout.points[training.rows[: 40 * lists]])
        layout.centroids = learning.centroids(sample, lists, training.seed)
        return layout

    def homes(self, copies: int) -> Array:
        """For each row, its nearest list and then the lists that its copies go to.

        A copy is of use to the queries that the earlier lists serve badly: those that lie along
        the row's residuals. So it goes to a near list whose residual points another way.
        """
        near = min(len(self.centroids), 1 if copies == 1 else 12)
        homes = np.empty((len(self.points), min(copies, near)), np.int32)
        between = faiss.pairwise_distances(self.centroids, self.centroids)
        for part in chunks(len(self.points), self.width, "Filling lists", cells=1 << 22):
            squared, lists = self._nearest_lists(self.points[part], near)
            squared, line = squared.astype(np.float64), np.arange(len(lists))
            loss = squared.copy()
            for copy in range(homes.shape[1]):
                pick = loss.argmin(axis=1)
                homes[part, copy] = home = lists[line, pick]
                own = np.maximum(squared[line, pick], 1e-30)[:, None]
                overlap = (own + squared - between[home[:, None], lists]) / 2  # of two residuals
                loss += 2 * overlap**2 / own
                loss[line, pick] = np.inf
        return homes

    def _nearest_lists(self, points: Array, count: int) -> tuple[Array, Array]:
        """Squared distances and lists. Many centroids are searched through lists of their own.

        A row that lands in its second-best list costs a little effort, and never an answer.
        """
        if len(self.centroids) < MANY_LISTS:
            squared, lists = faiss.knn(points, self.centroids, count)
            return squared, lists
        found, probes = Found.empty(len(points), count), isqrt(len(self.centroids)) // 4
        self._directory.search(points, probes, 1, 0, count + 4, True, *found, threads.count())
        squared, lists = found.distances**2, found.rows
        if len(lost := np.flatnonzero(lists[:, -1] < 0)):
            squared[lost], lists[lost] = faiss.knn(points[lost], self.centroids, count)
        return squared, lists

    @cached_property
    def _directory(self) -> Any:
        vectors = Vectors.prepare(self.centroids, "euclidean")
        layout = Layout(vectors, None)
        layout.centroids = learning.centroids(layout.points, isqrt(len(vectors)), 0)
        return opened(vectors, layout.arrays(layout.homes(2)))

    def useful_copies(self, homes: Array, queries: Array) -> int:
        """How many columns of `homes` pay, by what `queries` must scan to meet their neighbours."""
        points = self.points[queries]
        neighbours = faiss.knn(points, self.points, min(11, len(self.points)))[1]
        places = faiss.pairwise_distances(points, self.centroids).argsort(axis=1).argsort(axis=1)
        reached = places[np.arange(len(points))[:, None, None], homes[neighbours]]
        probes = 1 + np.quantile(np.minimum.accumulate(reached, axis=2), 0.98, axis=(0, 1))
        copies = np.arange(1, homes.shape[1] + 1)
        return int(copies[np.argmin(probes * copies * 1.12**copies)])  # each must save a tenth

    def contrasts(self) -> Array:
        """For each n, how much further a usual row's n-th centroid is than its first, squared."""
        sample = self.points[:: -(-len(self.points) // 500)]
        squared = np.sort(faiss.pairwise_distances(sample, self.centroids), axis=1).astype(float)
        contrasts = np.median(squared / np.maximum(squared[:, :1], 1e-30), axis=0)
        return np.append(contrasts[:-1], 0)  # probing all lists means all, for every query

    def arrays(self, homes: Array) -> dict[str, Array]:
        count, (rows, copies) = len(self.centroids), homes.shape
        lists = homes.T.ravel()  # each list's own rows come before its copies
        order = np.argsort(lists, kind="stable")
        filled = np.bincount(lists, minlength=count)
        blocks = -(-filled // BLOCK)
        first = np.cumsum(blocks) - blocks
        slots = np.full(blocks.sum() * BLOCK, -1, np.int32)
        shift = np.repeat(first * BLOCK - (np.cumsum(filled) - filled), filled)
        slots[np.arange(rows * copies) + shift] = order % rows
        fine, rounding = self._coded(
            self.points, self.tails, self.centroids, np.repeat(np.arange(count), blocks), slots
        )

        numbers = np.arange(-(-count // BLOCK) * BLOCK)
        origin, nothing = np.zeros_like(self.centroids[:1]), np.zeros(count, np.float32)
        coarse, _ = self._coded(
            self.centroids,
            nothing,
            origin,
            numbers[::BLOCK] * 0,
            np.where(numbers < count, numbers, -1),
        )
        return {
            **({} if self.basis is None else {"basis": self.basis}),
            **dict(zip(CODED, fine, strict=True)),
            **{f"coarse_{name}": array for name, array in zip(CODED, coarse, strict=True)},
            "centroids": memory.copy(self.centroids, np.float32),
            "contrasts": self.contrasts(),
            "rows": slots,
            "first": first.astype(np.int32),
            "own": np.bincount(homes[:, 0], minlength=count).astype(np.int32),
            "filled": filled.astype(np.int32),
            "rounding": np.array([rounding], np.float32),
        }

    def _coded(
        self, points: Array, tails: Array, centroids: Array, lists: Array, slots: Array
    ) -> tuple[tuple[Array, Array, Array], float]:
        out = (
            memory.empty(
                (len(lists), -(-self.width // GROUP), BLOCK, GROUP), np.int8, self.on_disk
            ),
            memory.empty((len(lists), 3, BLOCK), np.float32, self.on_disk),
            memory.empty((len(lists), BLOCK), np.int32),
        )
        lists, slots = lists.astype(np.int32), slots.astype(np.int32)
        return out, native.encode(points, tails, centroids, lists, slots, out, threads.count())
