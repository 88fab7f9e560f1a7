"""Exact search of sparse rows, by SciPy's product of sparse matrices."""

from typing import Any

import numpy as np

from ann_knn.data.metrics import PARALLEL
from ann_knn.data.neighbors import Neighbors
from ann_knn.support import threads
from ann_knn.support.batching import CACHE_CELLS, chunks
from ann_knn.support.sparse import SparseRows
from ann_knn.support.types import Array

METRICS = ("cosine", "euclidean", "dot")
NANOSECONDS_A_PAIR = 5
BLOCK_CELLS = 4 * CACHE_CELLS
GROUPS_A_NEIGHBOR, MIN_GROUPS = 8, 256
# As shares of the squared lengths: the most that rounding moves a squared distance that comes from
# a product, and the squared distance below which that leaves too few digits.
ROUNDING, CANCELLATION = 1e-13, 1e-5


class SparseScan:
    """Some rows, listed by column. Only the columns that they use take any room."""

    def __init__(self, data: SparseRows, metric: str) -> None:
        self._data, self._metric = data, metric
        self._columns = np.unique(data.matrix.indices)
        self._squared_norms = data.squared_norms()
        self._by_column = self._compacted(data, self._squared_norms).T.tocsr()

    def search(self, queries: Any, k: int) -> Neighbors:
        """Find the k nearest of the rows."""
        from sklearn.utils.extmath import safe_sparse_dot  # slow to import

        squared_norms = queries.squared_norms()
        compacted = self._compacted(queries, squared_norms)

        def search_block(part: slice) -> Neighbors:
            products = safe_sparse_dot(compacted[part], self._by_column, dense_output=True)
            if self._metric == "euclidean":
                return self._nearest_euclidean(products, queries[part], squared_norms[part], k)
            return self._most_similar(products, k)

        blocks = list(chunks(len(queries), len(self._data), cells=BLOCK_CELLS))
        work = len(queries) * len(self._data) * NANOSECONDS_A_PAIR
        return Neighbors.concatenate(threads.mapped(search_block, blocks, work))

    def _compacted(self, rows: SparseRows, squared_norms: Array) -> Any:
        """In float64, over the columns in use, and for cosine of length one."""
        values, columns, starts = rows.arrays()
        values = values.astype(np.float64)
        if self._metric == "cosine":
            lengths = np.sqrt(np.where(squared_norms > 0, squared_norms, 1))
            values /= lengths[rows.row_of_each_value()]
        places = np.searchsorted(self._columns, columns)
        is_used = np.append(self._columns, -1)[places] == columns
        starts = np.append(0, np.cumsum(is_used))[starts]
        width = max(1, len(self._columns))
        return SparseRows.from_arrays(values[is_used], places[is_used], starts, width).matrix

    def _most_similar(self, products: Array, k: int) -> Neighbors:
        scores = np.negative(products, out=products)
        asked, rows = _lowest(scores, k, 0)
        distances = scores[asked, rows] + (1.0 if self._metric == "cosine" else 0.0)
        if self._metric == "cosine":
            distances[distances < PARALLEL] = 0
        return _first_of_each(asked, rows, distances, k)

    def _nearest_euclidean(
        self, products: Array, queries: SparseRows, squared_norms: Array, k: int
    ) -> Neighbors:
        scores = np.multiply(products, -2, out=products)
        scores += self._squared_norms
        longest = self._squared_norms.max()
        asked, rows = _lowest(scores, k, ROUNDING * (squared_norms + longest))
        squared = scores[asked, rows] + squared_norms[asked]
        lengths = squared_norms[asked] + self._squared_norms[rows]
        if len(doubtful := np.flatnonzero(squared < CANCELLATION * lengths)):
            others = self._data[rows[doubtful]]
            squared[doubtful] = queries[asked[doubtful]].squared_distances(others)
        return _first_of_each(asked, rows, np.sqrt(squared), k)


def _lowest(scores: Array, k: int, slack: Array | float) -> tuple[Array, Array]:
    """The queries and rows of each query's k lowest scores, with ties and a few more.

    The k-th lowest among the minima of groups is no lower than the k-th of all, and quicker found.
    """
    queries, rows = scores.shape
    size = max(1, rows // (GROUPS_A_NEIGHBOR * k + MIN_GROUPS))
    minima = scores[:, : rows - rows % size].reshape(queries, size, -1).min(axis=1)
    limits = np.partition(minima, k - 1, axis=1)[:, k - 1] + slack
    return np.divmod(np.flatnonzero(scores <= limits[:, None]), scores.shape[1])


def _first_of_each(asked: Array, rows: Array, distances: Array, k: int) -> Neighbors:
    """Each query's k nearest pairs. The sort is stable, so the earlier row wins among equals."""
    order = np.lexsort((distances, asked))
    starts = np.searchsorted(asked, np.arange(asked[-1] + 1))
    kept = order[starts[:, None] + np.arange(k)]
    return Neighbors(rows[kept], distances[kept])
