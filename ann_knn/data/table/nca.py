"""Neighbourhood components analysis by stochastic gradient, after ModernNCA (Ye et al., 2024).

Each step lets some rows vote among others, with a softmax of minus their distances, and moves a
linear map so that the vote gets better. Its cost does not depend on the number of rows.
"""

from typing import NamedTuple

import numpy as np

from ann_knn.support import threads
from ann_knn.support.progress import steps
from ann_knn.support.types import Array

QUERIES, CANDIDATES = 256, 1536  # in a step
MAX_STEPS = 700
MAX_WORK = 400_000  # steps times features, which bounds the time on a wide table
LEARNING_RATE, WEIGHT_DECAY = 0.02, 2e-4
MOMENTUM, SQUARED_MOMENTUM = 0.9, 0.999  # Adam's own
STEPS_A_CHECK, PATIENCE = 20, 8  # it stops after so many checks that were no better
CHECKED_QUERIES, CHECKED_CANDIDATES = 1000, 3000
TINY = 1e-6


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
    best, lowest, best_step = start, _Vote(start, *checked).loss, 0
    for step in steps(range(1, total + 1), "Learning the metric"):
        batch = training.at(rng.choice(rows, min(rows, asked + CANDIDATES), replace=False))
        vote = _Vote(matrix, batch.at(slice(asked)), batch.at(slice(asked, None)))
        gradient = vote.gradient() + WEIGHT_DECAY * matrix
        mean += (1 - MOMENTUM) * (gradient - mean)
        squares += (1 - SQUARED_MOMENTUM) * (gradient**2 - squares)
        rate = LEARNING_RATE * min(1, 2 * (1 - (step - 1) / total)) / (1 - MOMENTUM**step)
        matrix -= rate * mean / (np.sqrt(squares / (1 - SQUARED_MOMENTUM**step)) + TINY**2)
        if step % STEPS_A_CHECK == 0:
            if (loss := _Vote(matrix, *checked).loss) < lowest:
                best, lowest, best_step = matrix.copy(), loss, step
            elif step - best_step >= max(PATIENCE * STEPS_A_CHECK, best_step):
                break
    return best


class _Vote:
    """The soft vote of some candidates on some queries, under a map."""

    def __init__(self, matrix: Array, queries: Examples, candidates: Examples) -> None:
        self._features = queries.features, candidates.features
        self._points = own, others = queries.features @ matrix, candidates.features @ matrix
        squared = own @ (-2 * others.T)
        squared += np.vecdot(own, own)[:, None]
        squared += np.vecdot(others, others)
        self._distances = np.sqrt(np.maximum(squared, TINY, out=squared), out=squared)
        weights = self._distances.min(axis=1, keepdims=True) - self._distances
        np.exp(np.maximum(weights, -30, out=weights), out=weights)
        weights /= weights.sum(axis=1, keepdims=True)
        self._weights = weights
        if queries.answers.ndim == 1:
            self._is_same = queries.answers[:, None] == candidates.answers
            self._right = np.vecdot(weights, self._is_same)[:, None] + TINY**0.5
            self.loss = float(-np.log(self._right).mean())
        else:
            self._targets, self._means = candidates.answers, weights @ candidates.answers
            self._errors = self._means - queries.answers
            self.loss = float(np.log((self._errors**2).mean() + TINY))

    def gradient(self) -> Array:
        """Return the slope of the loss in each entry of the map."""
        pulls = self._slopes()
        pulls *= self._weights
        pulls /= self._distances
        own, others = self._points
        of_own = pulls.sum(axis=1)[:, None] * own - pulls @ others
        of_others = pulls.sum(axis=0)[:, None] * others - pulls.T @ own
        return np.asarray(
            (self._features[0].T @ of_own + self._features[1].T @ of_others) / len(own)
        )

    def _slopes(self) -> Array:
        """The slope of each query's loss in its distance to each candidate, over their weight."""
        if hasattr(self, "_is_same"):
            return np.asarray((self._is_same - (self._right - TINY**0.5)) / self._right)
        errors = self._errors / np.float32(np.exp(self.loss))
        return np.asarray(np.vecdot(errors, self._means)[:, None] - errors @ self._targets.T)
