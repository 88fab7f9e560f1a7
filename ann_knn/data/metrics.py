"""What a distance means. The kernel computes the same distances, faster."""

import numpy as np

from ann_knn.support.types import Array

METRICS = ("cosine", "euclidean", "manhattan", "dot")
PARALLEL = 1e-15  # a cosine distance under this is that of parallel rows, but for rounding


def squared_norms(X: Array) -> Array:
    """Return the squared length of each vector along the last axis, in float64."""
    return np.asarray(np.einsum("...i,...i->...", X, X, dtype=np.float64))


def normalize(X: Array) -> Array:
    """Return rows of length one, in float64. Zero rows stay zero."""
    X = X.astype(np.float64)
    norms = np.sqrt(squared_norms(X))
    X *= (1 / np.where(norms > 0, norms, 1))[:, None]
    return X


def distances(metric: str, queries: Array, candidates: Array) -> Array:
    """Return float64 distances from (n, d) queries to each one's own (n, c, d) candidates."""
    queries = queries.astype(np.float64)[:, None, :]
    candidates = candidates.astype(np.float64)
    if metric == "euclidean":
        return np.asarray(np.sqrt(squared_norms(candidates - queries)))
    if metric == "manhattan":
        return np.asarray(np.abs(candidates - queries).sum(axis=2))
    dots = np.einsum("...i,...i->...", candidates, queries)
    if metric == "dot":
        return np.asarray(0.0 - dots)  # never -0.0
    norms = np.sqrt(squared_norms(candidates)) * np.sqrt(squared_norms(queries))
    cosine = 1 - dots / np.where(norms > 0, norms, 1)
    return np.where(cosine < PARALLEL, 0.0, cosine)
