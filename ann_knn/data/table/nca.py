"""Neighbourhood components analysis by stochastic gradient, after ModernNCA (Ye et al., 2024).

Each step lets some rows vote among others, with a softmax of minus their distances, and moves a
linear map so that the vote gets better. Its cost does not depend on the number of rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ann_knn.support import threads
from ann_knn.support.batching import chunks
from ann_knn.support.progress import steps
from ann_knn.support.types import Array

QUERIES, CANDIDATES = 256, 1536  # in a step
MAX_STEPS = 700
MAX_WORK = 400_000  # steps times features, which bounds the time on a wide table
LEARNING_RATE, WEIGHT_DECAY = 0.02, 2e-4
MOMENTUM, SQUARED_MOMENTUM = 0.9, 0.999  # Adam's own
STEPS_A_CHECK, PATIENCE = 20, 8  # it stops after so many checks that were no better
CHECKED_QUERIES, CHECKED_CANDIDATES = 1000, 3000
BLOCK = 64  # queries that vote together, so that their distances stay in the cache
TINY, MIN_EXPONENT = 1e-6, -30


class Examples(NamedTuple):
    """Rows of features, with a class code for each or a line of standardised targets."""

    features: Array
    answers: Array

    def at(self, rows: Array | slice) -> "Examples":
        """Return some of the rows."""
        return Examples(self.features[rows], self.answers[rows])


@threads.single_blas()
def learn(start: Array, training: Examples, held_out: Examples, rng: np.random.Generator) -> Array:
    """Return the map that does best on the held-out rows. All come in random order."""
    rows = len(training.answers)
    asked = min(QUERIES, rows // 4)
    total = min(MAX_STEPS, max(STEPS_A_CHECK, MAX_WORK // len(start)))
    checked = held_out.at(slice(CHECKED_QUERIES)), training.at(slice(CHECKED_CANDIDATES))
    matrix, mean, squares = start.copy(), np.zeros_like(start), np.zeros_like(start)
    best, lowest, best_step = start, _loss(start, *checked), 0
    for step in steps(range(1, total + 1), "Learning the metric"):
        batch = training.at(rng.choice(rows, min(rows, asked + CANDIDATES), replace=False))
        gradient = _gradient(matrix, batch.at(slice(asked)), batch.at(slice(asked, None)))
        gradient += WEIGHT_DECAY * matrix
        mean += (1 - MOMENTUM) * (gradient - mean)
        squares += (1 - SQUARED_MOMENTUM) * (gradient**2 - squares)
        rate = LEARNING_RATE * min(1, 2 * (1 - (step - 1) / total)) / (1 - MOMENTUM**step)
        matrix -= rate * mean / (np.sqrt(squares / (1 - SQUARED_MOMENTUM**step)) + TINY**2)
        if step % STEPS_A_CHECK == 0:
            if (loss := _loss(matrix, *checked)) < lowest:
                best, lowest, best_step = matrix.copy(), loss, step
            elif step - best_step >= max(PATIENCE * STEPS_A_CHECK, best_step):
                break
    return best


def _loss(matrix: Array, queries: Examples, candidates: Examples) -> float:
    """The mean log-loss of classes, or the mean squared error of targets."""
    losses = _in_blocks(lambda vote: vote.losses, matrix, queries, candidates)
    return float(np.concatenate(losses).mean())


def _gradient(matrix: Array, queries: Examples, candidates: Examples) -> Array:
    """The slope of that loss in each entry of the map. For targets, of the log of the RMSE."""
    parts = _in_blocks(lambda vote: (vote.losses, *vote.slopes()), matrix, queries, candidates)
    losses, of_queries, of_candidates = zip(*parts, strict=True)
    total = queries.features.T @ np.vstack(of_queries) + candidates.features.T @ sum(of_candidates)
    scale = 1 if queries.answers.ndim == 1 else np.concatenate(losses).mean() + TINY
    return np.asarray(total / (scale * len(queries.answers)))


def _in_blocks(
    job: Callable[["_Vote"], Any], matrix: Array, queries: Examples, candidates: Examples
) -> list[Any]:
    own, others = (each._replace(features=each.features @ matrix) for each in (queries, candidates))
    blocks = [own.at(part) for part in chunks(len(own.answers), 1, cells=BLOCK)]
    return threads.mapped(lambda block: job(_Vote(block, others)), blocks)


class _Vote:
    """The soft vote of some candidates on some queries, all of which are mapped already."""

    def __init__(self, queries: Examples, candidates: Examples) -> None:
        self._queries, self._candidates = queries, candidates
        own, others = queries.features, candidates.features
        squared = (-2 * own) @ others.T
        squared += np.vecdot(own, own)[:, None]
        squared += np.vecdot(others, others)
        self._distances = np.sqrt(np.maximum(squared, TINY, out=squared), out=squared)
        weights = self._distances.min(axis=1, keepdims=True) - self._distances
        np.exp(np.maximum(weights, MIN_EXPONENT, out=weights), out=weights)
        weights /= weights.sum(axis=1, keepdims=True)
        self._weights = weights
        if queries.answers.ndim == 1:
            self._is_same = (queries.answers[:, None] == candidates.answers).astype(np.float32)
            self._means = np.vecdot(weights, self._is_same)[:, None]
            self.losses = -np.log(self._means + TINY**0.5)
        else:
            self._means = weights @ candidates.answers
            self.losses = (self._means - queries.answers) ** 2

    def slopes(self) -> tuple[Array, Array]:
        """Return the slopes of the losses in the queries' points, and in the candidates'."""
        pulls = self._by_distance()
        pulls *= self._weights
        pulls /= self._distances
        own, others = self._queries.features, self._candidates.features
        of_own = pulls.sum(axis=1)[:, None] * own - pulls @ others
        return of_own, pulls.sum(axis=0)[:, None] * others - pulls.T @ own

    def _by_distance(self) -> Array:
        """The slope of each query's loss in its distance to each candidate, over their weight."""
        if self._queries.answers.ndim == 1:
            return np.asarray((self._is_same - self._means) / (self._means + TINY**0.5))
        errors = self._means - self._queries.answers
        toward = np.vecdot(errors, self._means)[:, None]
        return np.asarray(toward - errors @ self._candidates.answers.T)
