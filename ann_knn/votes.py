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
SPARSE_FROM = 4  # classes a neighbour, from which sorting the neighbours is the cheaper count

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


class Tally(NamedTuple):
    """Shares of the vote, in memory that follows k however many classes there are.

    A query's codes ascend. Classes that it does not list have no votes.
    """

    codes: Array  # (n_queries, width)
    shares: Array  # (n_queries, width); a code that repeats has its share in its first column

    def winners(self) -> Array:
        """Return the code with the most votes, and the lowest among equals."""
        return np.take_along_axis(self.codes, self.shares.argmax(axis=1)[:, None], 1)[:, 0]

    def margins(self) -> Array:
        """Return the winner's lead over the runner-up."""
        if self.shares.shape[1] == 1:
            return self.shares[:, 0]
        top = np.partition(self.shares, -2, axis=1)
        return np.asarray(top[:, -1] - top[:, -2])

    def dense(self, classes: int) -> Array:
        """Return the share of every class, as (n_queries, classes)."""
        if self.shares.shape[1] == classes:
            return self.shares
        shares = np.zeros((len(self.shares), classes))
        queries, columns = np.nonzero(self.shares)
        shares[queries, self.codes[queries, columns]] = self.shares[queries, columns]
        return shares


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

    def tally(self, found: Found, electorate: Electorate) -> Tally:
        """Count each query's vote, by its first k neighbours."""
        found = Found(found.rows[:, : self.k], found.distances[:, : self.k])
        codes = electorate.codes.take(found.rows)
        if electorate.classes > SPARSE_FROM * self.k:
            codes, columns = _own_columns(codes)
        else:
            columns = codes
            codes = np.broadcast_to(np.arange(electorate.classes), (len(codes), electorate.classes))
        totals, width = np.empty(codes.shape), codes.shape[1]
        plain = not self.needs_distances and electorate.weights is None
        for part in chunks(len(totals), self.k + width, cells=1 << 15):  # stays in the cache
            some = Found(found.rows[part], found.distances[part])
            size = totals[part].size
            cells = columns[part] + np.arange(0, size, width)[:, None]
            weights = None if plain else self.weigh(some, electorate.weights).ravel()
            totals[part] = np.bincount(cells.ravel(), weights, size).reshape(-1, width)
        totals /= self.k if plain else totals.sum(axis=1, keepdims=True)
        return Tally(codes, totals)

    def outcomes(self, found: Found, electorate: Electorate) -> tuple[Array, Array]:
        """Each query's winner and margin."""
        tally = self.tally(found, electorate)
        return tally.winners(), tally.margins()

    def weigh(self, found: Found, row_weights: Array | None) -> Array:
        """Each neighbour's say, by its distance and its own weight."""
        weights = self._by_distance(found.distances)
        if row_weights is None:
            return weights
        weighted = weights * row_weights[found.rows]
        # Calibration searches all the rows, so it can meet neighbours that all weigh nothing.
        return np.where(weighted.any(axis=1, keepdims=True), weighted, weights)

    def electorate(self, columns: Columns) -> Electorate:
        assert columns.classes is not None and columns.codes is not None
        classes, codes, weights = columns.classes, columns.codes, columns.weights
        if self.class_weight is None or not len(classes):
            return Electorate(codes, len(classes), weights)
        if self.class_weight == "balanced":
            counts = np.bincount(codes[columns.weighted_rows()], minlength=len(classes))
            factors = 1 / np.maximum(counts, 1)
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


def _own_columns(codes: Array) -> tuple[Array, Array]:
    """Each query's classes in order, and for each neighbour the first column of its class."""
    order = np.argsort(codes, axis=1, kind="stable")
    ordered = np.take_along_axis(codes, order, 1)
    is_first = np.ones(codes.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.maximum.accumulate(np.where(is_first, np.arange(codes.shape[1]), 0), axis=1)
    columns = np.empty_like(firsts)
    np.put_along_axis(columns, order, firsts, 1)
    return ordered, columns
