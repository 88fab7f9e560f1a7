"""Recall, and how sure a sample makes us of a mean."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ann_knn.checks import Array
from ann_knn.indexes.base import Effort
from ann_knn.searcher import Searcher
from ann_knn.vectors import Found, Vectors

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
    # Rows with a twin in the index. They stand for queries that repeat stored rows, and the others
    # for new ones. Either sort can be the harder, so a promise must hold with them and without.
    twinned: Array

    @classmethod
    def of(cls, searcher: Searcher, k: int, target: float, seed: int) -> Self | None:
        """Enough rows for about 20 failures at `target`. None if k leaves nothing to miss."""
        if k >= len(searcher.vectors) - 1:
            return None
        wanted = max(1000, round(20 / max(1 - target, 1e-6)))
        wanted = min(wanted, max(300, 4_000_000 // k))  # for memory
        pool, parts = held_out(len(searcher.vectors), seed)[0], []
        for start in range(0, len(pool), wanted):
            rows = pool[start : start + wanted]
            truth = searcher.search_stored(rows, min(max(k, 10), len(searcher.vectors) - 1), None)
            parts.append(
                (
                    rows,
                    truth.rows[:, :k],
                    truth.distances[:, :k],
                    _has_twin(searcher.vectors, rows, truth),
                )
            )
            if sum((~part[-1]).sum() for part in parts) >= 0.8 * wanted:
                break
        rows, true_rows, distances, twinned = map(np.concatenate, zip(*parts, strict=True))
        return cls(rows, Found(true_rows, distances), twinned)

    @property
    def k(self) -> int:
        return int(self.truth.rows.shape[1])

    def assured(self, scores: Array, confidence: float = 0.95) -> float:
        return min(assured(scores, confidence), assured(scores[~self.twinned], confidence))

    def can_show(self, target: float, confidence: float = 0.95) -> bool:
        return self.assured(np.ones(len(self.rows)), confidence) >= target

    def recalls(self, searcher: Searcher, effort: Effort) -> Array:
        found = searcher.rehearse(self.rows, self.k, effort)
        if searcher.compact:  # its distances are estimates
            found = searcher.vectors.rank(searcher.vectors.data[self.rows], found.rows, self.k)
        return recalls(self.truth.distances, found.distances)


def _has_twin(vectors: Vectors, rows: Array, truth: Found) -> Array:
    """Whether each row has a copy or a near-copy in the index."""
    metric, gaps = vectors.space.metric, truth.distances[:, :10]
    if metric == "dot":  # its distances do not start at zero
        straight = replace(vectors, space=replace(vectors.space, metric="euclidean"))
        gaps = straight.rank(vectors.data[rows], truth.rows[:, :10].copy(), gaps.shape[1]).distances
    return np.asarray(gaps[:, 0] <= gaps[:, -1] / (20**2 if metric == "cosine" else 20))
