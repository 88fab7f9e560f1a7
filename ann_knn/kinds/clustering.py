"""The centroids of inverted lists."""

import faiss
import numpy as np

from ann_knn.kinds.params import Parameter, Role
from ann_knn.support.types import Array

SHORTEST_MEAN_LIST = 32  # fast-scan codes come in blocks of this many rows
# In many dimensions a centroid is nearer than its rows, so a useful ratio may lie below 1.
LIST_RATIO = Parameter(0.7, 4.0, Role.GUARD, stride_power=0.2, work_power=0.1)
SAMPLE_A_LIST = 40  # Faiss advises at least 39
ITERATIONS = 8  # of k-means; calibration makes up for a rough clustering


def list_count(rows: int, factor: float) -> int:
    """Return `factor` times the root of the row count, or fewer if lists would be too short."""
    return max(1, min(round(factor * rows**0.5), rows // SHORTEST_MEAN_LIST))


def centroids(sample: Array, count: int, seed: int) -> Array:
    """Return up to `count` centroids, by k-means."""
    count = min(count, len(sample))
    kmeans = faiss.Kmeans(
        sample.shape[1], count, niter=ITERATIONS, seed=seed, min_points_per_centroid=1
    )
    kmeans.train(sample)
    return np.asarray(kmeans.centroids)


def means(points: Array, lists: Array) -> tuple[Array, Array]:
    """Return the mean of each list that has some of the points, and each point's place in those."""
    from scipy.sparse import csr_array  # slow to import, and only training needs it

    _, places, sizes = np.unique(lists, return_inverse=True, return_counts=True)
    shares = (1 / sizes[places]).astype(np.float32)
    return np.asarray(csr_array((shares, (places, np.arange(len(points))))) @ points), places


def coarse_quantizer(sample: Array, count: int, seed: int) -> faiss.IndexFlatL2:
    """Return the centroids as the index that Faiss's inverted lists need."""
    index = faiss.IndexFlatL2(sample.shape[1])
    index.add(centroids(sample, count, seed))
    return index


def probes(k: int, rows: int, lists: int) -> Parameter:
    """The lists to scan at first: from enough of average length to hold 2k rows, to all of them.

    More neighbours share more lists, so these grow more slowly than k.
    """
    return Parameter(min(lists, 1 + 2 * k * lists // rows), lists, k_power=0.5)
