"""The options that the training rows show to be clearly more accurate."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ann_knn.data.labels import Labels
from ann_knn.evaluation.report import Advice
from ann_knn.support.sparse import is_sparse
from ann_knn.support.streams import checked_rows
from ann_knn.support.types import Array, VectorsLike
from ann_knn.voting.model_selection import (
    FEWEST_ROWS,
    K_FOR_METRIC,
    LeaveOneOutNeighbors,
    ModelSelector,
    is_clearly_better,
)
from ann_knn.voting.vote import Vote

STANDARD_ERRORS = 2.5  # more than the usual two, as several options get a try
WORTH_SAYING = 0.005
MANHATTAN_DIMENSIONS = 64  # it has no fast kind, so on longer rows it is no use


class Distance(NamedTuple):
    """A metric, and whether the columns are standardised first."""

    metric: str
    standardize: bool

    def __str__(self) -> str:
        return f"--metric {self.metric}" + (" --standardize" if self.standardize else "")


class Distances:
    """Compares distances by the training rows that one vote gets right under each."""

    def __init__(self, selector: ModelSelector, vote: Vote) -> None:
        self._selector, self._vote = selector, vote
        self._correct: dict[Distance, Array] = {}

    def correct(self, distance: Distance) -> Array:
        """Mark the rows of a sample that the vote gets right."""
        if distance not in self._correct:
            self._correct[distance] = self._selector.correct(*distance, self._vote)
        return self._correct[distance]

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
        if len(self._selector.X) < FEWEST_ROWS:
            return first
        euclidean = first._replace(metric="euclidean")
        may_switch = "euclidean" in metrics and first != euclidean
        if may_switch and is_clearly_better(self.correct(euclidean), than=self.correct(first)):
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
        best = max(map(self.correct, others), key=lambda correct: correct.mean())
        for each in others:
            is_beaten = is_clearly_better(best, than=self.correct(each))
            if _is_worth_saying(self.correct(each), self.correct(present)) and not is_beaten:
                return each
        return None

    def advice(self, present: Distance, others: list[Distance]) -> list[Advice]:
        """Return the better one as advice, if there is one."""
        better = self.better(present, others)
        if better is None:
            return []
        return [_advice(str(better), self.correct(better), self.correct(present))]


def advise_vote(
    selector: ModelSelector, neighbors: LeaveOneOutNeighbors, vote: Vote
) -> list[Advice]:
    """Return the best other vote, if it is clearly better."""
    other = neighbors.best_vote(vote, selector.weightings(neighbors.metric))
    options = f"-k {other.k}"
    if other.weights != vote.weights:
        options += f" --weights {other.weights}"
    correct, present = neighbors.correct(other), neighbors.correct(vote)
    return [_advice(options, correct, present)] if _is_worth_saying(correct, present) else []


def advise_standardizing(X: VectorsLike, y: ArrayLike, metric: str, seed: int) -> list[Advice]:
    """Return the advice to standardise the columns, if that is clearly more accurate."""
    rows = checked_rows(X, "X")
    if is_sparse(rows) or len(rows) < FEWEST_ROWS:
        return []
    selector = ModelSelector(rows, Labels.encode(y, len(rows)), seed)
    distances = Distances(selector, Vote(K_FOR_METRIC))
    return distances.advice(Distance(metric, False), [Distance(metric, True)])


def _is_worth_saying(correct: Array, present: Array) -> bool:
    is_large = correct.mean() - present.mean() >= WORTH_SAYING
    return bool(is_large) and is_clearly_better(correct, present, STANDARD_ERRORS)


def _advice(options: str, correct: Array, present: Array) -> Advice:
    return Advice(options, float(correct.mean()), float(present.mean()))
