"""Recall against a brute force that shares no code with ann-knn."""

import faiss
import numpy as np

SURPLUS = 100  # rows that Faiss finds beyond k in float32, before float64 puts them in order


def squared_distances(X, Q, rows):
    """From each query to its own rows, in float64."""
    return np.array(
        [((X[near].astype(float) - query) ** 2).sum(1) for query, near in zip(Q, rows, strict=True)]
    )


def kth_distances(X, Q, k):
    """The k lowest squared Euclidean distances of each query. Give unit vectors for cosine."""
    _, rows = faiss.knn(Q, X, min(len(X), k + SURPLUS))
    return np.sort(squared_distances(X, Q, rows), axis=1)[:, :k]


def recall(X, Q, kth, rows):
    """The share of distinct rows that lie within the true k-th distance, so that ties count."""
    rows = np.sort(np.asarray(rows, np.int64).reshape(len(Q), -1), axis=1)
    is_real = (rows >= 0) & (rows < len(X)) & (np.diff(rows, axis=1, prepend=-1) > 0)
    distances = squared_distances(X, Q, np.where(is_real, rows, 0))
    limits = kth[: len(Q), rows.shape[1] - 1, None] * (1 + 1e-6)  # unit vectors were rounded
    return float((is_real & (distances <= limits)).mean())
