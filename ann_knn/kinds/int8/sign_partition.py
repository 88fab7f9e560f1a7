"""Clustering the rows' records, and assigning each to one list or several."""

import numpy as np

from ann_knn.data.geometry import is_usual
from ann_knn.kinds import clustering
from ann_knn.kinds.int8 import replicas, sign_codes
from ann_knn.kinds.int8.graph_building import LEAVES_A_ROW
from ann_knn.kinds.int8.sign_codes import Centroids
from ann_knn.kinds.training import TrainingSet
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.progress import steps
from ann_knn.support.types import Array

SAMPLE_A_LIST = 32
ITERATIONS = 5
# A list with less than this share of the mean length is given up, to split one of the longest.
SHORTEST_SHARE = 0.25
MAX_PROJECTED = 0.5  # of the coordinates; keeping more costs more than keeping all


def cluster(records: Array, rows: Array, count: int) -> tuple[Centroids, Array]:
    """Find up to `count` centroids by k-means, on the first of some rows in random order.

    With them come the pairs of a row and the list whose centroid is the mean of such rows.
    """
    rows = rows[: SAMPLE_A_LIST * count]
    points = sign_codes.points_of(records[rows])
    usual = is_usual(points)
    rows, points = rows[usual], points[usual]
    sample, centres = records[rows], points[:count]
    for iteration in steps(range(ITERATIONS), "Clustering"):
        nearest = Centroids.at(centres).nearest(sample, 1).rows[:, 0]
        centres, lists = clustering.means(points, nearest)
        if iteration < ITERATIONS - 2:
            _split_longest(centres, np.bincount(lists), points, lists)
    return Centroids.at(centres), np.column_stack([rows, lists]).astype(np.int32)


def _split_longest(centres: Array, sizes: Array, points: Array, lists: Array) -> None:
    """Move the centres of the shortest lists a little way from those of the longest."""
    short = np.flatnonzero(sizes < SHORTEST_SHARE * sizes.mean())
    longest = np.argsort(-sizes, kind="stable")[: len(short)]
    some_member = np.zeros(len(centres), int)
    some_member[lists] = np.arange(len(lists))
    centres[short] = 0.9 * centres[longest] + 0.1 * points[some_member[longest]]


def list_assignments(centroids: Centroids, centres: Array, records: Array, copies: int) -> Array:
    """Return for each row its nearest list, and then the lists that its replicas go to."""
    return replicas.assign(
        lambda part, count: centroids.nearest(records[part], count), len(records), centres, copies
    )


def nearest_lists(centroids: Centroids, records: Array, count: int = LEAVES_A_ROW) -> Array:
    """Return for each row its nearest few lists."""
    count = min(count, len(centroids.records))
    parts = chunks(len(records), records.shape[1], "Filling lists", cells=4 * LARGE_CELLS)
    return np.vstack([centroids.nearest(records[part], count).rows for part in parts])


def components(training: TrainingSet) -> int:
    """Return how many coordinates a record keeps, where memory allows."""
    width = training.vectors.geometry.width
    return width if training.components > MAX_PROJECTED * width else training.components
