"""From neighbours to class probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, inf, sqrt
from numbers import Real
from typing import Any, Self

import numpy as np

from ann_knn import checks
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.progress import chunks
from ann_knn.vectors import Found

WEIGHTS = ("uniform", "distance", "softmax")
AGREEMENT = 0.995
TEMPERATURE = 0.07

Weights = str | Callable[[Array], Any]


def resolve_k(k: Any, rows: int) -> int:
    if isinstance(k, str) and k != "sqrt":
        raise InputError(
            f'The number of neighbours is {k!r}. Give a whole number, "sqrt" or, with labels, '
            '"auto".'
        )
    return ceil(sqrt(rows)) if isinstance(k, str) else checks.whole(k, "The number of neighbours")


def check_classes(classes: Array) -> None:
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise InputError(
            f"The labels are continuous numbers, such as {classes[classes % 1 != 0][0]:g}. "
            "Give classes: whole numbers or text."
        )


@dataclass(frozen=True)
class Vote:
    """How neighbours vote, and how often the result must be that of exact search."""

    k: int
    weights: Weights = "uniform"
    temperature: float = TEMPERATURE
    agreement: float | None = AGREEMENT  # None for a plain vote on what the search finds

    @classmethod
    def checked(
        cls,
        metric: str,
        k: int,
        weights: Any = "uniform",
        temperature: Any = TEMPERATURE,
        agreement: Any = AGREEMENT,
    ) -> Self:
        if not callable(weights):
            checks.choice(weights, "weights", WEIGHTS)
        if weights == "distance" and metric == "dot":
            raise InputError(
                "Dot distances can be negative, so they cannot weigh a vote. Use softmax."
            )
        if not (isinstance(temperature, Real) and 0 < float(temperature) < inf):
            raise InputError(
                f"temperature is {temperature!r}. Give a number above 0, such as 0.07."
            )
        agreement = None if agreement is None else checks.share(agreement, "agreement")
        return cls(k, weights, float(temperature), agreement)

    @property
    def needs_distances(self) -> bool:
        return self.weights != "uniform"

    def tally(self, found: Found, codes: Array, classes: int) -> Array:
        """Each class's share of each query's vote, by its first k neighbours."""
        totals = np.empty((len(found.rows), classes))
        for part in chunks(len(totals), self.k + classes, cells=1 << 15):  # stays in the cache
            rows, distances = found.rows[part, : self.k], found.distances[part, : self.k]
            size = totals[part].size
            cells = codes.take(rows) + np.arange(0, size, classes)[:, None]
            weights = self.weigh(distances).ravel() if self.needs_distances else None
            totals[part] = np.bincount(cells.ravel(), weights, size).reshape(-1, classes)
        totals /= totals.sum(axis=1, keepdims=True) if self.needs_distances else self.k
        return totals

    def outcomes(self, found: Found, codes: Array, classes: int) -> tuple[Array, Array]:
        """Each query's winner and margin."""
        winners, leads = np.empty(len(found.rows), np.int64), np.empty(len(found.rows))
        for part in chunks(len(found.rows), self.k + classes):
            shares = self.tally(Found(found.rows[part], found.distances[part]), codes, classes)
            winners[part], leads[part] = shares.argmax(axis=1), margins(shares)
        return winners, leads

    def weigh(self, distances: Array) -> Array:
        nearest = distances[:, :1]
        if self.weights == "uniform":
            return np.ones_like(distances)
        if self.weights == "softmax":
            return np.asarray(np.exp((nearest - distances) / self.temperature))
        if not callable(self.weights):  # neighbours at distance zero take the whole vote
            return np.divide(nearest, distances, out=np.ones_like(distances), where=distances > 0)
        weights = np.asarray(self.weights(distances), np.float64)
        usable = weights.shape == distances.shape and np.isfinite(weights).all()
        if not (usable and (weights >= 0).all() and weights.any(axis=1).all()):
            raise InputError(
                "The weights function must return an array shaped like its input, finite, "
                "not negative, and with some weight for every query. Change it so that it does."
            )
        return weights


def margins(shares: Array) -> Array:
    """The winner's lead over the runner-up."""
    if shares.shape[1] == 1:
        return shares[:, 0]
    top = np.partition(shares, -2, axis=1)
    return np.asarray(top[:, -1] - top[:, -2])
