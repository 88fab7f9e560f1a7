"""What a distance means, and how every metric becomes one float32 geometry for the kinds.

Stored rows become *points* and queries become *probes*, such that the nearest point to a probe
(by Euclidean distance, or Manhattan for that metric) is the nearest row under the user's metric.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ann_knn.checks import Array
from ann_knn.progress import chunks

METRICS = ("cosine", "euclidean", "manhattan", "dot")
FARTHEST = 1e15  # no coordinate is larger, so that float32 sums of squares stay finite
ROUNDING = 2.0**-24  # of one float32 operation


def squares(X: Array) -> Array:
    return np.asarray(np.einsum("...i,...i->...", X, X, dtype=np.float64))


def unit(X: Array) -> Array:
    """Rows of length one, in float64. Zero rows stay zero."""
    X = X.astype(np.float64)
    norms = np.sqrt(squares(X))
    X *= (1 / np.where(norms > 0, norms, 1))[:, None]
    return X


def inliers(X: Array) -> Array:
    """The rows that are not wildly far out. One such row would spoil a centre or a codebook."""
    reach = squares(X - np.median(X[:: -(-len(X) // 255)], axis=0))
    usual = np.quantile(reach[reach > 0], 0.95, method="higher") if reach.any() else 0
    return np.asarray(X[reach <= 9 * usual])


def distances(metric: str, queries: Array, rows: Array) -> Array:
    """Float64 distances from (n, d) queries to each one's own (n, c, d) rows."""
    q, x = queries.astype(np.float64)[:, None, :], rows.astype(np.float64)
    if metric == "euclidean":
        return np.asarray(np.sqrt(squares(x - q)))
    if metric == "manhattan":
        return np.asarray(np.abs(x - q).sum(axis=2))
    dots = np.einsum("...i,...i->...", x, q)
    if metric == "dot":
        return np.asarray(0.0 - dots)
    norms = np.sqrt(squares(x)) * np.sqrt(squares(q))
    gaps = 1 - dots / np.where(norms > 0, norms, 1)
    return np.where(gaps < 1e-15, 0.0, gaps)  # parallel rows, but for rounding


@dataclass(frozen=True)
class Space:
    metric: str
    centre: Array  # taken off in float64, so that a large offset costs no float32 digits
    scale: float
    # One more coordinate, zero in every probe. For dot it gives all points the same length.
    # For cosine it puts zero rows at a right angle to everything.
    lifted: bool

    @classmethod
    def fit(cls, data: Array, metric: str) -> Self:
        if not len(data):
            return cls(metric, np.zeros(data.shape[1]), 1.0, False)
        sample = data[:: -(-len(data) // 2048)]
        sample = inliers(unit(sample) if metric == "cosine" else sample.astype(np.float64))
        centre = sample.mean(axis=0)
        if metric == "cosine":
            zeros = any(not squares(data[part]).all() for part in chunks(*data.shape))
            return cls(metric, centre, 1.0, zeros)
        if metric == "dot":
            longest = max(squares(data[part] - centre).max() for part in chunks(*data.shape))
            return cls(metric, centre, float(longest**-0.5) if longest else 1.0, True)
        # Ordinary rows get a size near one, unless that would put an outlier near FARTHEST.
        extent = float(np.maximum(data.max(axis=0) - centre, centre - data.min(axis=0)).max())
        size = max(float(np.abs(sample - centre).max()) or extent, 1000 * extent / FARTHEST)
        return cls(metric, centre, 1 / size if size > 1e-150 else 1.0, False)

    @property
    def width(self) -> int:
        return len(self.centre) + self.lifted

    def holds(self, rows: Array) -> bool:
        """Whether these rows become true points too, though it was fitted without them."""
        for part in chunks(len(rows), self.width):
            lengths = squares(rows[part] if self.metric == "cosine" else self._shifted(rows[part]))
            if self.metric == "cosine":
                fits = self.lifted or lengths.all()
            else:
                fits = lengths.max(initial=0) <= (1 if self.metric == "dot" else 1e-6 * FARTHEST**2)
            if not fits:
                return False
        return True

    def points(self, rows: Array) -> Array:
        points = np.empty((len(rows), self.width), np.float32)
        for part in chunks(*points.shape, cells=1 << 16):
            shifted = self._shifted(rows[part])
            points[part, : len(self.centre)] = shifted
            if self.metric == "dot":
                points[part, -1] = np.sqrt(np.maximum(0, 1 - squares(shifted)))
            elif self.lifted:
                points[part, -1] = squares(rows[part]) == 0
        return points

    def probes(self, queries: Array) -> Array:
        probes = np.zeros((len(queries), self.width), np.float32)
        for part in chunks(*probes.shape, cells=1 << 16):
            shifted = unit(queries[part]) if self.metric == "dot" else self._shifted(queries[part])
            probes[part, : len(self.centre)] = shifted.clip(-FARTHEST, FARTHEST, out=shifted)
        return probes

    def _shifted(self, X: Array) -> Array:
        X = unit(X) if self.metric == "cosine" else X.astype(np.float64)
        X -= self.centre
        X *= self.scale
        return X

    def estimates(self, queries: Array, scores: Array) -> Array:
        """Squared distances between probes and points, as distances in the user's metric."""
        scores = np.maximum(scores, 0, dtype=np.float64)
        norms = np.sqrt(squares(queries))[:, None]
        if self.metric == "cosine":
            return np.where(norms > 0, np.minimum(scores / 2, 2), 1.0)
        if self.metric == "dot":
            offsets = (queries @ self.centre)[:, None]
            return np.asarray((scores / 2 - 1) * norms / self.scale - offsets)
        return np.asarray(np.sqrt(scores) / self.scale)
