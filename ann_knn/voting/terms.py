"""What the vectors themselves say of each class, beyond the neighbours' distances.

The local terms rebuild a query from its neighbours, so that near copies share one vote: once from
all of them, and once from each class's alone. The terms of `class_means` look at all the rows.
"""

from typing import NamedTuple, Self

import numpy as np

from ann_knn import kernel
from ann_knn.data.metrics import normalize
from ann_knn.data.vectors import FullVectors, VectorStore
from ann_knn.support import threads
from ann_knn.support.batching import chunks
from ann_knn.support.types import Array

METRICS = ("cosine", "euclidean")
MIN_NEIGHBORS, MAX_NEIGHBORS = 8, 100  # the work grows as their square
RIDGE = 0.3  # of the mean squared distance
NANOSECONDS_A_PRODUCT = 1 / 30


class Queries(NamedTuple):
    """Prepared queries. One that is a stored row must not count among the rows of its class.

    Attributes
    ----------
    rows : ndarray or None
        The stored row that each is, if any are.
    copies : ndarray or None
        How many equal rows each stands for.
    """

    values: Array
    rows: Array | None = None
    copies: Array | None = None

    @classmethod
    def stored(cls, vectors: VectorStore, rows: Array) -> Self:
        """Return stored rows as queries."""
        return cls(vectors.full("query with its own rows").data[rows], rows)

    def of(self, some: Array | slice) -> Self:
        """Keep some of the queries."""
        return type(self)(*(None if each is None else each[some] for each in self))  # type: ignore[arg-type]


def have_terms(vectors: VectorStore | None, k: int) -> bool:
    """Say whether a vote of k among these rows can use the terms."""
    if type(vectors) is not FullVectors or not isinstance(vectors.data, np.ndarray):
        return False
    return vectors.metric in METRICS and MIN_NEIGHBORS <= k <= MAX_NEIGHBORS


def local_terms(
    vectors: FullVectors, queries: Array, rows: Array, furthest: Array, starts: Array
) -> Array:
    """Return two terms for each class among each query's neighbours, which are in class order.

    The first is its share of the weights that rebuild the query. The second is minus the log of the
    error with which its rows do so alone. `starts` are each class's first places in `rows.flat`.
    """
    is_first = np.zeros(rows.shape, bool)
    is_first.ravel()[starts] = True
    is_cosine = vectors.metric == "cosine"
    scales = 1 / np.where(furthest > 0, np.sqrt(furthest) if is_cosine else furthest, 1)
    weights = np.empty((*rows.shape, 2), np.float32)
    if kernel.native:
        workers = threads.count(
            rows.size * rows.shape[1] * vectors.dimensions * NANOSECONDS_A_PRODUCT
        )
        arrays = np.ascontiguousarray(queries), np.ascontiguousarray(rows), is_first, scales
        kernel.native.local_weights(vectors.metric, vectors.data, *arrays, RIDGE, weights, workers)
    else:
        for part in chunks(len(rows), rows.shape[1] * max(vectors.dimensions, rows.shape[1])):
            weights[part] = _weights(vectors, queries[part], rows[part], is_first[part])
    weights[~np.isfinite(weights).all(axis=(1, 2))] = 1  # as where all the distances are zero
    weights[..., 0] /= weights[..., 0].sum(axis=1, keepdims=True)
    sums = np.add.reduceat(weights.reshape(-1, 2), starts, dtype=np.float64)
    return np.column_stack([sums[:, 0], np.log(sums[:, 1].clip(1e-9))])


def _weights(vectors: FullVectors, queries: Array, rows: Array, is_first: Array) -> Array:
    """As in the kernel, solve (G / mean(diag G) + RIDGE) w = 1, whole and class by class."""
    points, queries = vectors.data[rows.ravel()].astype(float), queries.astype(float)
    if vectors.metric == "cosine":
        points, queries = normalize(points), normalize(queries)
    offsets = points.reshape(*rows.shape, -1) - queries[:, None]
    gram = offsets @ offsets.mT
    gram /= np.einsum("qii->q", gram).clip(1e-300)[:, None, None] / rows.shape[1]
    classes = is_first.cumsum(axis=1)
    systems = np.stack([gram, gram * (classes[:, :, None] == classes[:, None])], axis=1)
    ones = np.ones(rows.shape[1])
    return np.asarray(np.linalg.solve(systems + RIDGE * np.diag(ones), ones).mT)
