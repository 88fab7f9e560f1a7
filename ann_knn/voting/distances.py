"""The metric and the scaling that the training rows speak for."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ann_knn.support.sparse import is_sparse
from ann_knn.support.types import Array
from ann_knn.voting.model_selection import MIN_ROWS, ModelSelector, is_clearly_better
from ann_knn.voting.vote import Vote

STANDARD_ERRORS = 2.5  # more than the usual two, as several options get a try
MIN_GAIN = 0.005
MANHATTAN_DIMENSIONS = 64  # it has no fast kind, so on longer rows it is no use


class Distance(NamedTuple):
    """A metric, and whether the columns are standardised first."""

    metric: str
    standardize: bool

    def __str__(self) -> str:
        return f"--metric {self.metric}" + (" --standardize" if self.standardize else "")


class Distances:
    """Compares distances by how well one vote does on the training rows under each."""

    def __init__(self, selector: ModelSelector, vote: Vote) -> None:
        self._selector, self._vote = selector, vote
        self._scores: dict[Distance, Array] = {}

    def scores(self, distance: Distance) -> Array:
        """Return how well the vote does on each row of a sample."""
        if distance not in self._scores:
            self._scores[distance] = self._selector.scores(*distance, self._vote)
        return self._scores[distance]

    def candidates(self) -> list[Distance]:
        """Return those that are worth trying, the simplest and fastest first."""
        X = self._selector.X
        if isinstance(X, np.ndarray) and np.isnan(X).any():
            return []
        if is_sparse(X):
            return [Distance("euclidean", False), Distance("cosine", False)]
        metrics = ["euclidean", "cosine"]
        if X.shape[1] <= MANHATTAN_DIMENSIONS:
            metrics.append("manhattan")
        return [Distance(metric, scaled) for scaled in (False, True) for metric in metrics]

    def best(self, metrics: Collection[str], standardize: bool | None) -> Distance:
        """Return the most accurate with one of these metrics. The first stays unless beaten."""
        first = Distance(next(iter(metrics)), bool(standardize))
        if len(self._selector.X) < MIN_ROWS:
            return first
        euclidean = first._replace(metric="euclidean")
        may_switch = "euclidean" in metrics and first != euclidean
        if may_switch and is_clearly_better(self.scores(euclidean), than=self.scores(first)):
            first = euclidean
        others = [
            each
            for each in self.candidates()
            if each.metric in metrics and standardize in (None, each.standardize)
        ]
        return self.better(first, others) or first

    def better(self, present: Distance, others: list[Distance]) -> Distance | None:
        """Return the first that clearly beats the present, and that no other clearly beats."""
        others = [each for each in others if each != present]
        if not others:
            return None
        best = max(map(self.scores, others), key=lambda scores: scores.mean())
        for each in others:
            is_beaten = is_clearly_better(best, than=self.scores(each))
            if is_worth_changing(self.scores(each), self.scores(present)) and not is_beaten:
                return each
        return None


def is_worth_changing(scores: Array, present: Array) -> bool:
    """Say whether one of several options gains enough on the present one, and clearly."""
    is_large = scores.mean() - present.mean() >= MIN_GAIN
    return bool(is_large) and is_clearly_better(scores, present, STANDARD_ERRORS)
