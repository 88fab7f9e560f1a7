"""Recall, and how sure a sample makes us of a mean."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ann_knn.checks import Array
from ann_knn.goal import Goal
from ann_knn.indexes.base import Effort
from ann_knn.searcher import Searcher
from ann_knn.vectors import Found, Vectors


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


def interval(scores: Array) -> list[float]:
    """A two-sided 95% interval for the mean."""
    return [assured(scores, 0.975), 1 - assured(1.0 - scores, 0.975)]


class Score(NamedTuple):
    recalls: Array  # of each query
    for_fewer: float  # the lowest mean recall of a search that asks for fewer neighbours


@dataclass(frozen=True)
class Trial:
    """Queries that the index has not learnt from, with their true neighbours."""

    queries: Array
    rows: Array | None  # where they are in the index, unless the user supplied them
    truth: Found
    # Rows with a twin in the index. They stand for queries that repeat stored rows, and the others
    # for new ones. Either sort can be the harder, so a promise must hold with them and without.
    twinned: Array

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def k(self) -> int:
        return int(self.truth.rows.shape[1])

    def assured(self, scores: Array, confidence: float = 0.95) -> float:
        return min(assured(scores, confidence), assured(scores[~self.twinned], confidence))

    def can_show(self, target: float, confidence: float = 0.95) -> bool:
        return self.assured(np.ones(len(self)), confidence) >= target

    def sit(self, searcher: Searcher, effort: Effort, ranked: bool = True) -> Found:
        if self.rows is None:
            return searcher.search(self.queries, self.k, effort, ranked)
        return searcher.rehearse(self.rows, self.k, effort, ranked)

    def score(self, searcher: Searcher, effort: Effort) -> Score:
        found = self.sit(searcher, effort)
        if searcher.compact:  # its distances are estimates
            found = searcher.vectors.rank(self.queries, found.rows, self.k)
        truth, distances = self.truth.distances, found.distances
        fewer = [2**power for power in range((self.k - 1).bit_length())]
        means = [recalls(truth[:, :k], distances[:, :k])[~self.twinned].mean() for k in fewer]
        return Score(recalls(truth, distances), float(min(means, default=1)))

    def shows(self, score: Score, confidence: float = 0.95) -> float:
        return min(self.assured(score.recalls, confidence), score.for_fewer)


class Examiner:
    """Sets trials for one set of rows. It keeps their answers, which are the costly part."""

    def __init__(self, searcher: Searcher, goal: Goal) -> None:
        self.searcher, self.goal = searcher, goal
        self._trials: dict[tuple[int, int], Trial] = {}

    def trial(self, k: int, target: float) -> Trial | None:
        """Enough queries for about 20 failures at `target`. None if k leaves nothing to miss."""
        if k >= len(self.searcher.vectors) - 1:
            return None
        wanted = max(2000, round(20 / max(1 - target, 1e-6)))
        wanted = min(wanted, max(300, 4_000_000 // k))  # for memory
        if (k, wanted) not in self._trials:
            make = self._held_out if self.goal.queries is None else self._supplied
            self._trials[k, wanted] = make(k, wanted)
            self.searcher.release()
        return self._trials[k, wanted]

    def _supplied(self, k: int, wanted: int) -> Trial:
        assert self.goal.queries is not None
        queries = self.goal.queries[:wanted]
        truth = self.searcher.search(queries, k, None)
        return Trial(queries, None, truth, np.zeros(len(queries), bool))

    def _held_out(self, k: int, wanted: int) -> Trial:
        vectors = self.searcher.vectors
        pool, parts = self.searcher.held_out(self.goal.seed), []
        for start in range(0, len(pool), wanted):
            rows = pool[start : start + wanted]
            truth = self.searcher.search_stored(rows, min(max(k, 10), len(vectors) - 1), None)
            twinned = _has_twin(vectors, rows, truth)
            parts.append((rows, truth.rows[:, :k], truth.distances[:, :k], twinned))
            if sum((~part[-1]).sum() for part in parts) >= 0.8 * wanted:
                break
        rows, true_rows, distances, twinned = map(np.concatenate, zip(*parts, strict=True))
        return Trial(vectors.data[rows], rows, Found(true_rows, distances), twinned)


def _has_twin(vectors: Vectors, rows: Array, truth: Found) -> Array:
    """Whether each row has a copy or a near-copy in the index."""
    metric, gaps = vectors.space.metric, truth.distances[:, :10]
    if metric == "dot":  # its distances do not start at zero
        straight = replace(vectors, space=replace(vectors.space, metric="euclidean"))
        gaps = straight.rank(vectors.data[rows], truth.rows[:, :10].copy(), gaps.shape[1]).distances
    return np.asarray(gaps[:, 0] <= gaps[:, -1] / (20**2 if metric == "cosine" else 20))
