"""What several kinds learn from a sample: a projection, and the centroids of inverted lists."""

import faiss
import numpy as np

from ann_knn.checks import Array
from ann_knn.space import squares

SAMPLE = 8192  # rows to find principal components on


def components(sample: Array) -> Array:
    """Principal directions as orthonormal rows, the strongest first."""
    if sample.shape[1] <= 1024:
        return np.asarray(np.linalg.eigh((sample.T @ sample).astype(np.float64))[1].T[::-1])
    from sklearn.utils.extmath import randomized_svd  # a full decomposition takes cubic time

    strongest = randomized_svd(sample, min(512, len(sample)), n_iter=2, random_state=0)[2]
    return np.asarray(np.linalg.qr(strongest.T.astype(np.float64))[0].T)


def principal(sample: Array, most: float = 0.75) -> Array | None:
    """The fewest components that keep the sample's neighbours, or None where that saves little.

    Explained variance would mislead: in clustered data it says nothing of near neighbours.
    """
    rows, width = sample.shape
    if rows < 512 or width < 48:
        return None
    directions = components(sample)
    queries, others = sample[:256], sample[256:]
    lengths = squares(others).astype(np.float32)
    truth = np.argpartition(lengths - 2 * queries @ others.T, 10)[:, :10]
    rotated = sample @ directions[: int(most * width)].T.astype(np.float32)
    estimates, kept = np.tile(lengths, (len(queries), 1)), 0
    while (more := kept + max(16, kept // 64 * 16)) <= rotated.shape[1]:
        estimates -= 2 * rotated[:256, kept:more] @ rotated[256:, kept:more].T
        kept = more
        cut = np.partition(estimates, 14)[:, 14:15]
        if (np.take_along_axis(estimates, truth, 1) <= cut).mean() >= 0.99:
            return directions[:kept]
    return None


def rotation(outputs: int, inputs: int, seed: int) -> Array:
    """A random map that keeps lengths, and gives every output coordinate the same spread."""
    noise = np.random.default_rng(seed).normal(size=(max(outputs, inputs), min(outputs, inputs)))
    frame = np.linalg.qr(noise)[0]
    return frame if outputs >= inputs else frame.T


def spread(directions: Array, outputs: int, seed: int) -> Array:
    """`directions` turned at random into a float32 basis of `outputs` rows."""
    turned = rotation(outputs, len(directions), seed) @ directions
    return np.ascontiguousarray(turned, np.float32)


def list_count(rows: int, factor: float) -> int:
    return max(1, min(round(factor * rows**0.5), rows // 32))


def centroids(sample: Array, count: int, seed: int) -> Array:
    count = min(count, len(sample))
    kmeans = faiss.Kmeans(sample.shape[1], count, niter=8, seed=seed, min_points_per_centroid=1)
    kmeans.train(sample)
    return np.asarray(kmeans.centroids)


def quantizer(sample: Array, count: int, seed: int) -> faiss.IndexFlatL2:
    index = faiss.IndexFlatL2(sample.shape[1])
    index.add(centroids(sample, count, seed))
    return index


def probe_range(k: int, rows: int, lists: int) -> tuple[int, int]:
    """From enough lists of average length to hold 2k rows, to all of them."""
    return min(lists, 1 + 2 * k * lists // rows), lists
