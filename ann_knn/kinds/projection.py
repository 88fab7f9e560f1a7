"""Principal components and random rotations."""

import numpy as np

from ann_knn.data.metrics import squared_norms
from ann_knn.support.types import Array

SAMPLE = 8192  # rows to find principal components on
# A full decomposition takes cubic time, so longer points get a randomised one.
FULL_DECOMPOSITION_WIDTH, RANDOMIZED_COMPONENTS = 1024, 512

# Components suffice if, for sampled queries, the true 10 nearest are among the estimated 15
# nearest 99 times in 100: a short re-ranking then restores the default recall.
QUERIES, NEIGHBORS, SHORTLIST, ENOUGH = 256, 10, 15, 0.99
MIN_ROWS = 2 * QUERIES
NARROWEST_TO_PROJECT = 48
MAX_KEPT = 0.75  # of the coordinates; a projection that keeps more costs what it saves
LONGEST_SQUARE = 1.25  # times the mean; longer rows count as if they were this long
STEP = 16  # the kernel pads points to a multiple of this


def principal_directions(sample: Array) -> Array:
    """Return orthonormal rows, the strongest first."""
    if sample.shape[1] <= FULL_DECOMPOSITION_WIDTH:
        _, vectors = np.linalg.eigh(_coarse_covariance(sample))
        return np.asarray(vectors.T[::-1])
    from sklearn.utils.extmath import randomized_svd  # slow to import

    count = min(RANDOMIZED_COMPONENTS, len(sample))
    *_, strongest = randomized_svd(sample, count, n_iter=2, random_state=0)
    return np.asarray(np.linalg.qr(strongest.T.astype(np.float64)).Q.T)


def _coarse_covariance(sample: Array) -> Array:
    """Rounded so that its noise hides any one row, which can then be removed without a trace.

    A row adds a term of rank one. That cannot be detected beneath random errors whose deviation,
    times the root of the width, exceeds its squared length (Baik, Ben Arous and Péché, 2005).
    """
    width, squares = sample.shape[1], squared_norms(sample)
    limit = LONGEST_SQUARE * squares.mean()
    if not limit > 0:
        return np.zeros((width, width))
    shortened = sample * np.sqrt(limit / np.maximum(squares, limit)).astype(sample.dtype)[:, None]
    turn = random_rotation(width, width, seed=0)  # so that no row lies along a coordinate
    covariance = turn @ (shortened.T @ shortened).astype(np.float64) @ turn.T
    step = limit * (12 / width) ** 0.5  # rounding errs by step / sqrt(12)
    return np.asarray(turn.T @ (np.round(covariance / step) * step) @ turn)


def sufficient_directions(sample: Array) -> Array | None:
    """Return the fewest directions that keep the sample's neighbours, or None if that saves little.

    Explained variance would mislead: in clustered data it says nothing of near neighbours.
    """
    rows, width = sample.shape
    if rows < MIN_ROWS or width < NARROWEST_TO_PROJECT:
        return None
    directions = principal_directions(sample)
    queries, others = sample[:QUERIES], sample[QUERIES:]
    norms = squared_norms(others).astype(np.float32)
    truth = np.argpartition(norms - 2 * queries @ others.T, NEIGHBORS)[:, :NEIGHBORS]

    rotated = sample @ directions[: int(MAX_KEPT * width)].T.astype(np.float32)
    estimates = np.tile(norms, (QUERIES, 1))
    kept = 0
    while True:
        more = kept + STEP * max(1, kept // (4 * STEP))  # about a quarter more each time
        if more > rotated.shape[1]:
            return None
        estimates -= 2 * rotated[:QUERIES, kept:more] @ rotated[QUERIES:, kept:more].T
        kept = more
        cutoff = np.partition(estimates, SHORTLIST - 1)[:, SHORTLIST - 1, None]
        if (np.take_along_axis(estimates, truth, 1) <= cutoff).mean() >= ENOUGH:
            return directions[:kept]


def random_rotation(outputs: int, inputs: int, seed: int) -> Array:
    """Return a map that keeps lengths, and gives every output coordinate the same spread."""
    shape = max(outputs, inputs), min(outputs, inputs)
    frame = np.linalg.qr(np.random.default_rng(seed).normal(size=shape)).Q
    return frame if outputs >= inputs else frame.T


def rotated_basis(directions: Array, outputs: int, seed: int) -> Array:
    """Turn `directions` at random into a float32 basis of `outputs` rows."""
    rotated = random_rotation(outputs, len(directions), seed) @ directions
    return np.ascontiguousarray(rotated, np.float32)
