"""Standardising columns to mean 0 and deviation 1."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ann_knn.support.streams import Rows, batches
from ann_knn.support.types import Array


class Scaler(NamedTuple):
    """Each column's mean and standard deviation."""

    mean: Array
    deviation: Array

    @classmethod
    def fit(cls, X: Rows, weights: Array | None = None) -> Self:
        """Measure the columns in one pass, leaving out rows of weight zero.

        A constant column is left unscaled.
        """
        count = 0
        origin, mean, squared_deviations = np.zeros((3, X.shape[1]))
        for batch in _weighted_batches(X, weights):
            if not count:
                origin = batch[0].astype(np.float64)  # makes a constant column exactly zero
            shifted = batch - origin
            total = count + len(batch)
            # Chan's update for the mean and the variance of two sets together.
            step = shifted.mean(axis=0) - mean
            squared_deviations += len(batch) * (shifted.var(axis=0) + step**2 * count / total)
            mean = mean + step * len(batch) / total
            count = total
        deviation = np.sqrt(squared_deviations / max(count, 1))
        return cls(origin + mean, np.where(deviation > 0, deviation, 1))

    def transform(self, rows: Array) -> Array:
        """Return standardised rows, in float64."""
        return np.asarray((rows - self.mean) / self.deviation)

    def inverse_transform(self, rows: Array) -> Array:
        """Return rows in the user's units."""
        return np.asarray(rows * self.deviation + self.mean)


def _weighted_batches(X: Rows, weights: Array | None) -> Iterator[Array]:
    start = 0
    for batch in batches(X):
        kept = batch
        if weights is not None and weights.any():
            kept = batch[weights[start : start + len(batch)] > 0]
        start += len(batch)
        if len(kept):
            yield kept
