"""Clustering the rows' records, and assigning each to one list or several."""

import faiss
import numpy as np
from scipy.sparse import csr_array

from ann_knn.data.geometry import is_usual
from ann_knn.kinds.int8 import replicas, sign_codes
from ann_knn.kinds.int8.sign_codes import Centroids
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.progress import steps
from ann_knn.support.types import Array

SAMPLE_A_LIST = 32
ITERATIONS = 5
# A list with less than this share of the mean length is given up, to split one of the longest.
SHORTEST_SHARE = 0.25


def cluster(sample: Array, count: int) -> Centroids:
    """Return up to `count` centroids for records in random order, by k-means."""
    points = sign_codes.points_of(sample)
    usual = is_usual(points)
    sample, points = sample[usual], points[usual]
    centres = points[:count].copy()
    each_point = np.arange(len(points))
    for iteration in steps(range(ITERATIONS), "Clustering"):
        lists = Centroids.at(centres).nearest(sample, 1).rows[:, 0]
        sizes = np.bincount(lists, minlength=len(centres))
        shares = (1 / sizes[lists]).astype(np.float32)
        means = csr_array((shares, (lists, each_point)), (len(centres), len(points))) @ points
        centres[sizes > 0] = means[sizes > 0]
        if iteration < ITERATIONS - 2:
            _split_longest(centres, sizes, points, lists)
    return Centroids.at(centres)


def _split_longest(centres: Array, sizes: Array, points: Array, lists: Array) -> None:
    """Move the centres of the shortest lists a little way from those of the longest."""
    short = np.flatnonzero(sizes < SHORTEST_SHARE * sizes.mean())
    longest = np.argsort(-sizes, kind="stable")[: len(short)]
    some_member = np.zeros(len(centres), int)
    some_member[lists] = np.arange(len(lists))
    centres[short] = 0.9 * centres[longest] + 0.1 * points[some_member[longest]]


def list_assignments(centroids: Centroids, records: Array, copies: int) -> Array:
    """Return for each row its nearest list, and then the lists that its replicas go to."""
    centres = sign_codes.points_of(centroids.records)
    between = faiss.pairwise_distances(centres, centres)
    choices = replicas.choices(copies, len(centres))
    parts = chunks(len(records), records.shape[1], "Filling lists", cells=LARGE_CELLS)
    return np.vstack(
        [
            replicas.assign(centroids.nearest(records[part], choices), between, copies)
            for part in parts
        ]
    )
