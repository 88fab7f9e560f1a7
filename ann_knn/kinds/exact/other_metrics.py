"""Exact search under the metrics of scikit-learn that the kinds do not have."""

import threading
from contextlib import nullcontext
from time import monotonic
from typing import Any

import faiss
import numpy as np

from ann_knn.data.geometry import Geometry
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors
from ann_knn.errors import InputError
from ann_knn.kinds.exact.tree import Tree
from ann_knn.support import threads
from ann_knn.support.cache import lazy
from ann_knn.support.sparse import SparseRows
from ann_knn.support.types import Array, Json

NOT_THREAD_SAFE = "mahalanobis"  # its tree has one work buffer, which threads would overwrite
# A ball tree accepts these, but misses rows, as they break the triangle inequality.
NOT_TRIANGULAR = ("braycurtis", "dice", "kulsinski", "russellrao")
FIRST_CELLS, BRIEF_SECONDS = 2**27, 0.2
WORD_BYTES = 8  # Faiss counts bits fastest in whole words


class ScikitLearnScan:
    """scikit-learn's own search, for any metric that it knows."""

    def __init__(self, data: Any, metric: str, params: Json) -> None:
        self._data, self._metric, self._params = data, metric, params
        self._lock = threading.Lock()

    def search(self, queries: Any, k: int) -> Neighbors:
        """Find the k nearest of the rows, in calls that are short enough for Ctrl-C to be heard."""
        parts, start = [], 0
        count = max(1, FIRST_CELLS // (len(self._data) * self._data.shape[1]))
        while start < len(queries):
            began = monotonic()
            parts.append(self._search(queries[start : start + count], k))
            start += count
            if monotonic() - began < BRIEF_SECONDS:
                count *= 2
        return Neighbors.concatenate(parts)

    def _search(self, queries: Any, k: int) -> Neighbors:
        try:
            with self._lock if self._metric == NOT_THREAD_SAFE else nullcontext():
                distances, rows = self._fitted.kneighbors(self._converted(queries), k)
        except (TypeError, ValueError) as error:
            remedy = (
                "Check the rows, and in Python give its metric_params, such as V for seuclidean."
            )
            if isinstance(self._data, SparseRows):
                remedy = "Give dense rows, or use cosine, euclidean or manhattan."
            raise InputError(
                f"scikit-learn cannot use the metric {self._metric} here ({error}). {remedy}"
            ) from None
        return Neighbors(rows.astype(np.int64), distances.astype(np.float64)).nearest(k)

    @lazy
    def _fitted(self) -> Any:
        # It is slow to import, and a user may have put our own class under its public name.
        from sklearn.neighbors._unsupervised import NearestNeighbors

        params = {
            name: np.array(value, np.float64) if isinstance(value, list) else value
            for name, value in self._params.items()
        }
        p = params.pop("p", 2)
        n_jobs = 1 if self._metric == NOT_THREAD_SAFE else threads.count()
        search = NearestNeighbors(
            algorithm="brute" if self._metric in NOT_TRIANGULAR or p < 1 else "auto",
            metric=self._metric,
            p=p,
            metric_params=params or None,
            n_jobs=n_jobs,
        )
        return search.fit(self._converted(self._data))

    def _converted(self, rows: Any) -> Any:
        from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

        if isinstance(rows, SparseRows):
            return rows.matrix.astype(np.float64)
        return rows.astype(bool if self._metric in PAIRWISE_BOOLEAN_FUNCTIONS else np.float64)


class HaversineScan:
    """Points on a sphere. The straight line between two orders them as the arc does."""

    def __init__(self, data: Array) -> None:
        if data.shape[1] != 2:
            raise InputError(
                f"Haversine distance needs 2 columns, and the rows have {data.shape[1]}. "
                "Give latitude and longitude, in radians."
            )
        points = _on_sphere(data)
        self._tree = Tree(FullVectors(data=points, geometry=Geometry.fit(points, "euclidean")), {})

    def search(self, queries: Any, k: int) -> Neighbors:
        """Find the k nearest of the rows."""
        rows, chords = self._tree.nearest(_on_sphere(queries), k)
        return Neighbors(rows, 2 * np.arcsin(np.minimum(chords / 2, 1)))


def _on_sphere(angles: Array) -> Array:
    latitude, longitude = angles.astype(np.float64).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


class HammingScan(ScikitLearnScan):
    """Counts the bits that differ, where rows and queries hold only zeros and ones."""

    def search(self, queries: Any, k: int) -> Neighbors:
        """Find the k nearest of the rows."""
        packed = _packed(queries)
        if packed is None or self._bits is None:
            return super().search(queries, k)
        with threads.for_faiss(len(packed), len(self._bits)):
            counts, rows = faiss.knn_hamming(packed, self._bits, k)
        return Neighbors(rows, counts / queries.shape[1]).nearest(k)

    @lazy
    def _bits(self) -> Array | None:
        return _packed(self._data)


def _packed(rows: Array) -> Array | None:
    is_one = rows == 1
    if not (is_one | (rows == 0)).all():
        return None
    bits = np.packbits(is_one, axis=1)
    return np.pad(bits, ((0, 0), (0, -bits.shape[1] % WORD_BYTES)))
