"""How every metric becomes one float32 geometry for the kinds of index.

Rows and queries are transformed into *points*, such that the nearest point (by Euclidean distance,
or Manhattan for that metric) is the nearest row under the user's metric.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ann_knn.data.metrics import normalize, squared_norms
from ann_knn.support.batching import CACHE_CELLS, chunks, spaced
from ann_knn.support.types import Array

LARGEST_COORDINATE = 1e15  # so that float32 sums of squares stay finite
HEADROOM = 1000  # stored rows stay this many times below that
SMALLEST_SPREAD = 1e-150  # rows that differ by less are not scaled up, as squares would overflow
CENTRE_SAMPLE = 2048
CENTRE_BITS = 6  # of the centre, below the spread of its column
STEPS_AN_OCTAVE = 16
MEDIAN_SAMPLE = 63
OUTLIER_RADII = 3  # an outlier lies this many times as far out as 95% of the rows


def without_outliers(X: Array) -> Array:
    """Return the rows that are not wildly far out. One would spoil a centre or a codebook."""
    usual = is_usual(X)
    return X if usual.all() else np.asarray(X[usual])


def is_usual(X: Array) -> Array:
    """Return a mask of the rows that `without_outliers` keeps."""
    median = np.median(X[spaced(len(X), MEDIAN_SAMPLE)], axis=0)
    parts = chunks(len(X), X.shape[1], cells=CACHE_CELLS)
    squared = np.concatenate([squared_norms(X[part] - median) for part in parts])
    usual = np.quantile(squared[squared > 0], 0.95, method="higher") if squared.any() else 0
    return np.asarray(squared <= OUTLIER_RADII**2 * usual)


def _coarse_mean(sample: Array) -> Array:
    """Rounded to steps far wider than any one row moves it, so that it gives no row away."""
    mean, lowest, highest = sample.mean(axis=0), sample.min(axis=0), sample.max(axis=0)
    _, exponents = np.frexp(np.maximum(highest - mean, mean - lowest))
    rounded = np.ldexp(np.round(np.ldexp(mean, CENTRE_BITS - exponents)), exponents - CENTRE_BITS)
    return np.asarray(np.where(highest > lowest, rounded, sample[0]))


def _extent(rows: Array, centre: Array) -> float:
    return float(np.maximum(rows.max(axis=0) - centre, centre - rows.min(axis=0)).max())


def _rounded_up(size: float) -> float:
    """A size that the furthest row sets, too coarse to tell of that row."""
    return float(2 ** (np.ceil(np.log2(size) * STEPS_AN_OCTAVE) / STEPS_AN_OCTAVE))


@dataclass(frozen=True)
class Geometry:
    """The transform from rows and queries to points.

    Attributes
    ----------
    centre : ndarray of shape (dimensions,)
        It is taken off in float64, so that a large offset costs no float32 digits.
    augmented : bool
        Whether points have one more coordinate, which is zero for every query. For dot it gives
        all rows the same length. For cosine it puts zero rows at a right angle to everything.
    """

    metric: str
    centre: Array
    scale: float
    augmented: bool

    @classmethod
    def fit(cls, data: Array, metric: str) -> Self:
        """Choose the centre and the scale for these rows."""
        if not len(data):
            return cls(metric, np.zeros(data.shape[1]), 1.0, augmented=False)
        sample = data[spaced(len(data), CENTRE_SAMPLE)]
        sample = normalize(sample) if metric == "cosine" else sample.astype(np.float64)
        sample = without_outliers(sample)
        centre = _coarse_mean(sample)
        if metric == "cosine":
            has_zero_rows = any(not squared_norms(data[part]).all() for part in chunks(*data.shape))
            return cls(metric, centre, 1.0, augmented=has_zero_rows)
        if metric == "dot":
            longest = max(squared_norms(data[part] - centre).max() for part in chunks(*data.shape))
            return cls(
                metric, centre, 1 / _rounded_up(longest**0.5) if longest else 1.0, augmented=True
            )
        # Ordinary rows get a size near one, unless that would put an outlier too far out.
        extent = _extent(data, centre)
        ordinary = extent if len(sample) == len(data) else _extent(sample, centre) or extent
        spread = max(ordinary, HEADROOM * extent / LARGEST_COORDINATE)
        return cls(
            metric,
            centre,
            1 / _rounded_up(spread) if spread > SMALLEST_SPREAD else 1.0,
            augmented=False,
        )

    @property
    def dimensions(self) -> int:
        """The length of a row."""
        return len(self.centre)

    @property
    def width(self) -> int:
        """The length of a point."""
        return self.dimensions + 1 if self.augmented else self.dimensions

    def can_hold(self, rows: Array) -> bool:
        """Say whether these rows become true points too, though it was fitted without them."""
        return all(self._can_hold(rows[part]) for part in chunks(len(rows), self.width))

    def _can_hold(self, rows: Array) -> bool:
        if self.metric == "cosine":
            return self.augmented or bool(squared_norms(rows).all())
        longest = 1 if self.metric == "dot" else LARGEST_COORDINATE / HEADROOM
        return bool(squared_norms(self._centred(rows)).max(initial=0) <= longest**2)

    def transform_rows(self, rows: Array) -> Array:
        """Return the points of stored rows."""
        points = np.empty((len(rows), self.width), np.float32)
        for part in chunks(*points.shape, cells=CACHE_CELLS):
            centred = self._centred(rows[part])
            points[part, : self.dimensions] = centred
            if self.metric == "dot":
                points[part, -1] = np.sqrt(np.maximum(0, 1 - squared_norms(centred)))
            elif self.augmented:
                points[part, -1] = np.where(squared_norms(rows[part]) == 0, 1, 0)
        return points

    def transform_queries(self, queries: Array) -> Array:
        """Return the points of queries, clipped to the largest coordinate."""
        points = np.zeros((len(queries), self.width), np.float32)
        for part in chunks(*points.shape, cells=CACHE_CELLS):
            # Shifting all rows keeps their order under dot, but shifting a query does not.
            some = queries[part]
            some = normalize(some) if self.metric == "dot" else self._centred(some)
            some.clip(-LARGEST_COORDINATE, LARGEST_COORDINATE, out=some)
            points[part, : self.dimensions] = some
        return points

    def _centred(self, X: Array) -> Array:
        X = normalize(X) if self.metric == "cosine" else X.astype(np.float64)
        X -= self.centre
        X *= self.scale
        return X

    def to_metric(self, queries: Array, squared: Array) -> Array:
        """Turn squared distances between points into distances in the user's metric."""
        squared = np.maximum(squared, 0, dtype=np.float64)
        norms = np.sqrt(squared_norms(queries))[:, None]
        if self.metric == "cosine":
            return np.where(norms > 0, np.minimum(squared / 2, 2), 1.0)
        if self.metric == "dot":
            offsets = (queries @ self.centre)[:, None]
            return np.asarray((squared / 2 - 1) * norms / self.scale - offsets)
        return np.asarray(np.sqrt(squared) / self.scale)
