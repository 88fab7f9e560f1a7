"""Standardising columns to mean 0 and deviation 1, by a scale that gives no row away."""

import warnings
from typing import NamedTuple, Self

import numpy as np

from ann_knn.support.batching import spaced
from ann_knn.support.streams import Rows
from ann_knn.support.types import Array

MAX_SAMPLED_CELLS, MIN_SAMPLED_ROWS = 2**23, 256
MIN_ROWS_TO_HIDE_ONE = 64
# A row moves the mean by its own deviations over the row count. Steps this many times that long
# leave its value open by as many deviations.
HIDDEN_DEVIATIONS = 4
ROWS_AN_EXTREME, MAX_EXTREMES = 1000, 4


class Scaler(NamedTuple):
    """Each column's mean and standard deviation.

    Attributes
    ----------
    is_coarse : bool
        Whether no single row can be solved from them, so that they may outlast a removal.
    """

    mean: Array
    deviation: Array
    is_coarse: bool = False

    @classmethod
    def fit(cls, X: Rows, weights: Array | None = None) -> Self:
        """Measure the columns on a sample, leaving out gaps and rows of weight zero.

        A constant column is left unscaled, and so is one of zeros and ones.
        """
        rows = (
            np.arange(len(X)) if weights is None or not weights.any() else np.flatnonzero(weights)
        )
        if not len(rows):
            return cls(np.zeros(X.shape[1]), np.ones(X.shape[1]))
        rows = rows[spaced(len(rows), max(MIN_SAMPLED_ROWS, MAX_SAMPLED_CELLS // X.shape[1]))]
        sample = np.asarray(X[rows])
        mean, deviation, is_coarse = cls._measured(sample)
        is_flag = ((sample == 0) | (sample == 1) | (sample != sample)).all(axis=0)
        return cls(np.where(is_flag, 0, mean), np.where(is_flag, 1, deviation), is_coarse)

    @classmethod
    def _measured(cls, sample: Array) -> Self:
        if len(sample) < MIN_ROWS_TO_HIDE_ONE:
            mean, deviation = _moments(sample)
            return cls(mean, np.where(deviation > 0, deviation, 1))
        scaler = cls._coarse(*_moments(_winsorized(sample)), len(sample))
        return scaler._replace(deviation=_with_rare_columns(scaler.deviation, scaler.mean, sample))

    @classmethod
    def _coarse(cls, mean: Array, deviation: Array, rows: int) -> Self:
        steps = 2.0 ** np.floor(np.log2(rows / HIDDEN_DEVIATIONS))
        varies = deviation > 0
        rounded = 2 ** (np.round(np.log2(np.where(varies, deviation, 1)) * steps) / steps)
        rounded_mean = np.round(mean / rounded * steps) / steps * rounded
        return cls(
            np.where(varies, rounded_mean, mean), np.where(varies, rounded, 0), is_coarse=True
        )

    def transform(self, rows: Array) -> Array:
        """Return standardised rows, in float64."""
        return np.asarray((rows - self.mean) / self.deviation)

    def inverse_transform(self, rows: Array) -> Array:
        """Return rows in the user's units, to within rounding."""
        return np.asarray(rows * self.deviation + self.mean)


def _with_rare_columns(deviation: Array, mean: Array, sample: Array) -> Array:
    """A column that varies only in its extremes gets their spread, to the nearest power of two.

    That of a single row would give it away.
    """
    flat = sample[:, deviation == 0] - mean[deviation == 0]
    is_shared = np.count_nonzero(np.abs(flat) > 0, axis=0) > 1
    deviation[deviation == 0] = 2 ** np.round(np.log2(np.where(is_shared, _moments(flat)[1], 1)))
    return deviation


def _winsorized(sample: Array) -> Array:
    """An outlier would set its column's deviation by itself, so the few furthest are drawn in."""
    ordered = np.sort(np.ascontiguousarray(sample.T))  # gaps come last
    last = np.count_nonzero(ordered == ordered, axis=1) - 1
    extremes = np.minimum(1 + len(sample) // ROWS_AN_EXTREME, MAX_EXTREMES).clip(max=last // 2)
    each = np.arange(len(ordered))
    return np.asarray(sample.clip(ordered[each, extremes], ordered[each, last - extremes]))


def _moments(sample: Array) -> tuple[Array, Array]:
    origin = np.fmax.reduce(sample).astype(np.float64)  # makes a constant column exactly zero
    shifted = sample - origin
    if not np.isnan(shifted).any():
        return origin + shifted.mean(axis=0), shifted.std(axis=0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of empty columns
        mean, deviation = origin + np.nanmean(shifted, axis=0), np.nanstd(shifted, axis=0)
    return np.nan_to_num(mean), np.nan_to_num(deviation)
