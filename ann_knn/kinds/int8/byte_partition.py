"""Projecting the rows, clustering them, and assigning each to one list or several."""

from math import isqrt
from typing import Any, Self

import faiss
import numpy as np

from ann_knn.data.geometry import is_usual
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors
from ann_knn.kernel import native
from ann_knn.kinds import clustering, projection
from ann_knn.kinds.int8 import replicas
from ann_knn.kinds.int8.byte_codes import BLOCK, Points, encode_lists, open_lists
from ann_knn.kinds.int8.slots import kernel_points
from ann_knn.kinds.request import Attempt
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import allocation, threads
from ann_knn.support.batching import LARGE_CELLS, chunks, round_up
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

TWO_LEVELS_FROM = 1500  # centroids, from which they are searched through lists of their own


class Partition:
    """The projected rows and the centroids of their lists, ready to be coded."""

    def __init__(
        self, vectors: FullVectors, basis: Array | None, centroids: Array | None = None
    ) -> None:
        self.basis = basis
        self.components = vectors.geometry.width if basis is None else len(basis) * BLOCK
        self.points = _project(vectors, basis, self.components)
        self.centroids = self.points.coordinates[:0] if centroids is None else centroids
        self.sample: Array | None = None  # pairs of a row and the list whose centroid it makes

    @classmethod
    def train(cls, training: TrainingSet, directions: Array | None, lists: int) -> Self:
        """Project on `directions`, turned at random, and cluster a sample."""
        basis = None
        if directions is not None:
            outputs = round_up(len(directions), BLOCK)
            rotated = projection.rotated_basis(directions, outputs, training.seed)
            panels = rotated.reshape(-1, BLOCK, rotated.shape[1]).transpose(0, 2, 1)
            basis = allocation.copy(panels, np.float32)
        partition = cls(training.vectors, basis)
        rows = training.rows[: clustering.SAMPLE_A_LIST * lists]
        rows = rows[is_usual(partition.points.coordinates[rows])]
        sample = partition.points.coordinates[rows]
        # The last step of k-means is taken here, to know which rows make each centroid.
        _, nearest = faiss.knn(sample, clustering.centroids(sample, lists, training.seed), 1)
        partition.centroids, places = clustering.means(sample, nearest[:, 0].clip(0))
        partition.sample = np.column_stack([rows, places]).astype(np.int32)
        return partition

    def list_assignments(self, copies: int) -> Array:
        """Return for each row its nearest list, and then the lists that its replicas go to."""
        points = self.points.coordinates
        return replicas.assign(
            lambda part, count: self._nearest_lists(points[part], count),
            len(points),
            self.centroids,
            copies,
        )

    def _nearest_lists(self, points: Array, count: int) -> Neighbors:
        """With squared distances. A row in its second-best list costs effort, never an answer."""

        def by_brute_force(some: Array | slice) -> Neighbors:
            squared, lists = faiss.knn(points[some], self.centroids, count)
            return Neighbors(lists, squared)

        if not TWO_LEVELS_FROM <= len(self.centroids) <= len(self.points.coordinates):
            return by_brute_force(slice(None))
        found = Neighbors.empty(len(points), count)
        probes = isqrt(len(self.centroids)) // 4
        settings = native.Settings(
            patience=0,
            ratio=0,
            least_lists=probes,
            most_lists=len(self.centroids),
            horizon=probes + 1,
            shortlist=count + 4,
            longest_shortlist=0,
            deviations=0,
            ranked=True,
        )
        self._centroid_lists.search(settings, threads.count(), points, None, *found)
        squared = Neighbors(found.rows, found.distances**2)
        return Attempt.from_padded(squared).completed_by(by_brute_force)

    @lazy
    def _centroid_lists(self) -> Any:
        vectors = FullVectors.from_values(self.centroids, "euclidean")
        upper = Partition(vectors, None)
        upper.centroids = clustering.centroids(upper.points.coordinates, isqrt(len(vectors)), 0)
        return open_lists(vectors, upper.encode(upper.list_assignments(2)))

    def useful_replicas(self, assignments: Array, query_rows: Array) -> int:
        """Return how many replicas pay, by the lists that some rows need for their neighbours."""
        points = self.points.coordinates
        queries = points[query_rows]
        _, neighbors = faiss.knn(queries, points, min(replicas.NEIGHBORS + 1, len(points)))
        probes = replicas.lists_needed(assignments[neighbors], self.centroids, queries)
        return replicas.useful_count(probes)

    def encode(self, assignments: Array) -> dict[str, Array]:
        """Return all the arrays of an index with these lists."""
        arrays = encode_lists(self.points, self.centroids, assignments)
        learnt = {"basis": self.basis, "sample": self.sample}
        return arrays | {name: array for name, array in learnt.items() if array is not None}


def _project(vectors: FullVectors, basis: Array | None, components: int) -> Points:
    shape = len(vectors), round_up(components, BLOCK)
    coordinates = allocation.empty(shape, np.float32, vectors.on_disk)
    tails = np.empty(len(vectors), np.float32)
    for part in chunks(len(vectors), vectors.dimensions, "Projecting", cells=LARGE_CELLS // 2):
        points = kernel_points(vectors, part)
        native.project(points, basis, coordinates[part], tails[part], threads.count())
    return Points(coordinates, tails, components, vectors.on_disk)
