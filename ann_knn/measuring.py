"""Recall, and how sure a sample makes us of a mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ann_knn.checks import Array
from ann_knn.indexes.base import Effort
from ann_knn.searcher import Searcher
from ann_knn.vectors import Found

MOST_HELD_OUT = 12_000


def recalls(true_distances: Array, found_distances: Array) -> Array:
    """Each query's share of its true neighbours. A row tied with the k-th counts as true."""
    kth = true_distances[:, -1:]
    return np.asarray((found_distances <= kth + 1e-12 * np.abs(kth)).mean(axis=1))


def assured(scores: Array, confidence: float = 0.95) -> float:
    """A one-sided lower bound on the mean of the population that `scores`, in [0, 1], came from.

    One worst case is added, since a sample with no failures does not prove that there are none.
    The beta distribution with the Bayesian bootstrap's mean and variance then gives the bound,
    which for scores of 0 and 1 is the Clopper-Pearson bound.
    """
    from scipy.special import betaincinv  # slow to import, and only a build needs it

    sample = np.append(scores.astype(np.float64), 0)
    mean, variance = sample.mean(), sample.var() / (len(sample) + 1)
    if variance == 0:
        return 0.0
    weight = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * weight, (1 - mean) * weight, 1 - confidence))


def held_out(rows: int, seed: int) -> tuple[Array, Array]:
    """The rows that calibration may query, and the others, which training may learn from."""
    order = np.random.default_rng(seed).permutation(rows)
    count = min(rows // 2, MOST_HELD_OUT)
    return order[:count], order[count:]


@dataclass(frozen=True)
class Trial:
    """Held-out rows with their true neighbours, to measure a search against."""

    rows: Array
    truth: Found

    @classmethod
    def of(cls, searcher: Searcher, k: int, target: float, seed: int) -> Self | None:
        """Enough rows for about 20 failures at `target`. None if k leaves nothing to miss."""
        if k >= len(searcher.vectors) - 1:
            return None
        wanted = max(1000, round(20 / max(1 - target, 1e-6)))
        rows = held_out(len(searcher.vectors), seed)[0][: min(wanted, max(300, 4_000_000 // k))]
        return cls(rows, searcher.search_stored(rows, k, None))

    @property
    def k(self) -> int:
        return int(self.truth.rows.shape[1])

    def can_show(self, target: float, confidence: float = 0.95) -> bool:
        return assured(np.ones(len(self.rows)), confidence) >= target

    def recalls(self, searcher: Searcher, effort: Effort) -> Array:
        found = searcher.search_stored(self.rows, self.k, effort)
        if searcher.compact:  # its distances are estimates
            found = searcher.vectors.rank(searcher.vectors.data[self.rows], found.rows, self.k)
        scores = recalls(self.truth.distances, found.distances)
        # A row with k copies of itself is an easy query. It must not make up for misses on others.
        copied = self.truth.distances[:, -1] == 0
        return scores[~copied | (scores < 1)] if copied.mean() < 0.75 else scores
