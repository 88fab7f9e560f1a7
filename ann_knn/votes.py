"""From neighbours to class probabilities."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import ceil, inf, sqrt
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from ann_knn import checks
from ann_knn.checks import Array
from ann_knn.columns import Columns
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


class Electorate(NamedTuple):
    codes: Array  # each row's class
    classes: int
    weights: Array | None = None  # of each row, its class's included


@dataclass(frozen=True)
class Vote:
    """How neighbours vote, and how often the result must be that of exact search."""

    k: int
    weights: Weights = "uniform"
    temperature: float = TEMPERATURE
    agreement: float | None = AGREEMENT  # None for a plain vote on what the search finds
    class_weight: str | list[tuple[Any, float]] | None = None

    @classmethod
    def checked(
        cls,
        metric: str,
        k: int,
        weights: Any = "uniform",
        temperature: Any = TEMPERATURE,
        agreement: Any = AGREEMENT,
        class_weight: Any = None,
    ) -> Self:
        weights = "uniform" if weights is None else weights  # as in scikit-learn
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
        return cls(k, weights, float(temperature), agreement, _class_weight(class_weight))

    @property
    def needs_distances(self) -> bool:
        return self.weights != "uniform"

    def tally(self, found: Found, electorate: Electorate) -> Array:
        """Each class's share of each query's vote, by its first k neighbours."""
        codes, classes, row_weights = electorate
        totals = np.empty((len(found.rows), classes))
        plain = not self.needs_distances and row_weights is None
        for part in chunks(len(totals), self.k + classes, cells=1 << 15):  # stays in the cache
            some = Found(found.rows[part, : self.k], found.distances[part, : self.k])
            size = totals[part].size
            cells = codes.take(some.rows) + np.arange(0, size, classes)[:, None]
            weights = None if plain else self.weigh(some, row_weights).ravel()
            totals[part] = np.bincount(cells.ravel(), weights, size).reshape(-1, classes)
        totals /= self.k if plain else totals.sum(axis=1, keepdims=True)
        return totals

    def outcomes(self, found: Found, electorate: Electorate) -> tuple[Array, Array]:
        """Each query's winner and margin."""
        winners, leads = np.empty(len(found.rows), np.int64), np.empty(len(found.rows))
        for part in chunks(len(found.rows), self.k + electorate.classes):
            shares = self.tally(Found(found.rows[part], found.distances[part]), electorate)
            winners[part], leads[part] = shares.argmax(axis=1), margins(shares)
        return winners, leads

    def weigh(self, found: Found, row_weights: Array | None) -> Array:
        """Where all of a query's neighbours weigh nothing, they count as if unweighted."""
        weights = self._by_distance(found.distances)
        if row_weights is None:
            return weights
        weighted = row_weights[found.rows]
        if (
            isinstance(self.weights, str) and not weighted.all()
        ):  # nor may such a row be the nearest
            silent = (weighted == 0) & weighted.any(axis=1, keepdims=True)
            weights = self._by_distance(np.where(silent, np.inf, found.distances))
        weighted *= weights
        return np.where(weighted.any(axis=1, keepdims=True), weighted, weights)

    def electorate(self, columns: Columns) -> Electorate:
        assert columns.classes is not None and columns.codes is not None
        classes, codes, weights = columns.classes, columns.codes, columns.weights
        if self.class_weight is None or not len(classes):
            return Electorate(codes, len(classes), weights)
        if self.class_weight == "balanced":
            factors = 1 / np.bincount(codes[columns.live_rows()], minlength=len(classes))
        else:
            given = dict[Any, float](self.class_weight)  # type: ignore[arg-type]
            factors = np.array([given.get(label, 1.0) for label in classes.tolist()])
        return Electorate(codes, len(classes), factors[codes] * (1 if weights is None else weights))

    def _by_distance(self, distances: Array) -> Array:
        nearest = distances.min(axis=1, keepdims=True)
        if self.weights == "uniform":
            return np.ones_like(distances)
        if self.weights == "softmax":
            return np.asarray(np.exp((nearest - distances) / self.temperature))
        if not callable(self.weights):  # neighbours at distance zero take the whole vote
            ones = np.ones_like(distances)
            return np.asarray(np.divide(nearest, distances, out=ones, where=distances > 0))
        weights = np.asarray(self.weights(distances), np.float64)
        usable = weights.shape == distances.shape and np.isfinite(weights).all()
        if not (usable and (weights >= 0).all() and weights.any(axis=1).all()):
            raise InputError(
                "The weights function must return an array shaped like its input, finite, "
                "not negative, and with some weight for every query. Change it so that it does."
            )
        return weights


def _class_weight(given: Any) -> str | list[tuple[Any, float]] | None:
    """As pairs, since JSON would turn a mapping's labels into strings."""
    if given is None or (isinstance(given, str) and given == "balanced"):
        return given
    if isinstance(given, Mapping) and all(
        isinstance(w, Real) and 0 <= float(w) < inf for w in given.values()
    ):
        return [(np.asarray(label).item(), float(weight)) for label, weight in given.items()]
    raise InputError(
        f'class_weight is {given!r}. Give "balanced", or a weight of 0 or more for each class.'
    )


def margins(shares: Array) -> Array:
    """The winner's lead over the runner-up."""
    if shares.shape[1] == 1:
        return shares[:, 0]
    top = np.partition(shares, -2, axis=1)
    return np.asarray(top[:, -1] - top[:, -2])
