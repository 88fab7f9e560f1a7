"""The narrowest type that stores some rows without changing their neighbours."""

from typing import Any

import numpy as np

from ann_knn.data import duplicates
from ann_knn.data.metrics import normalize, squared_norms
from ann_knn.support.batching import chunks, spaced
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array

MIN_ROWS_TO_ROUND = 1000  # fewer say too little of how near later rows will lie
SAMPLE = 64
# Float32 moves a row by 2**-24 of its length, which is about a millionth of a 20th of it.
NEAR_SHARE = 1 / 20
SQUARED_RANGE = 1e60  # of a length that float32 holds with all its digits, either way from one


def narrowest_dtype(X: Array) -> np.dtype[Any]:
    """Return the first of uint8, float32 and float64 that holds the values exactly."""
    return np.dtype(next(dtype for dtype in (np.uint8, np.float32, np.float64) if _holds(dtype, X)))


def _holds(dtype: type, X: Array) -> bool:
    if X.dtype == dtype:
        return True
    with np.errstate(invalid="ignore", over="ignore"):
        return all((X[part].astype(dtype) == X[part]).all() for part in chunks(*X.shape))


def to_float32(X: Array) -> Array:
    """Round float64 rows to float32, but for any that are too long or too short for it."""
    fits = _in_float32_range(X)
    with np.errstate(over="ignore"):
        rounded = X.astype(np.float32)
    return rounded if fits.all() else np.where(fits[:, None], rounded, X)


def _in_float32_range(X: Array) -> Array:
    squared = squared_norms(X)
    return np.asarray((squared < SQUARED_RANGE) & ((squared > 1 / SQUARED_RANGE) | (squared == 0)))


def rounding_is_harmless(X: Array, metric: str) -> bool:
    """Say whether float32 moves sampled rows by under a millionth of the way to their neighbours.

    No two different rows may become equal, either.

    That holds for embeddings and images. It fails for timestamps, map coordinates and most tables.
    """
    if not _in_float32_range(X).all():
        return False
    as_compared = normalize if metric == "cosine" else np.asarray
    picks = np.arange(len(X))[spaced(len(X), SAMPLE)]
    sample = as_compared(X[picks])
    sample_norms = squared_norms(sample)[:, None]
    for part in chunks(*X.shape):
        rows = as_compared(X[part])
        squared = sample_norms + squared_norms(rows) - 2 * sample @ rows.T
        sampled, near = np.nonzero(squared < sample_norms * NEAR_SHARE**2)
        for pairs in chunks(len(near), X.shape[1]):
            if (X[picks[sampled[pairs]]] != X[part][near[pairs]]).any():  # copies round alike
                return False
    return _rows_stay_distinct(X)


def _rows_stay_distinct(X: Array) -> bool:
    rounded = Stream.of(X.shape, np.float32, lambda part: X[part].astype(np.float32))
    return duplicates.count_distinct(rounded) == duplicates.count_distinct(X)
