"""Adding up the neighbours' weights by class."""

from typing import NamedTuple, Self

import numpy as np

from ann_knn.support.batching import CACHE_CELLS, chunks
from ann_knn.support.types import Array

SPARSE_FROM = 4  # classes a neighbour, from which sorting the neighbours is the cheaper count


class Unlisted(NamedTuple):
    """The share of a class that a query does not list: the query's scale times the class's base.

    Every class has the query's floor beside that.
    """

    scales: Array
    bases: Array
    floors: Array


class Tally(NamedTuple):
    """Shares of the vote, in memory that follows k however many classes there are.

    Attributes
    ----------
    codes : ndarray of shape (n_queries, width)
        Classes in ascending order. Those that a query does not list have no votes, unless
        `unlisted` gives them some.
    shares : ndarray of shape (n_queries, width)
        A code that repeats has its share in its first column.
    """

    codes: Array
    shares: Array
    unlisted: Unlisted | None = None

    @classmethod
    def of(cls, neighbor_codes: Array, weights: Array | None, classes: int) -> Self:
        """Count each query's vote from its neighbours' classes, with equal weights by default."""
        queries, k = neighbor_codes.shape
        if classes > SPARSE_FROM * k:
            codes, columns = _own_columns(neighbor_codes)
        else:
            codes = np.tile(np.arange(classes, dtype=neighbor_codes.dtype), (queries, 1))
            columns = neighbor_codes
        width = codes.shape[1]
        totals = np.empty(codes.shape)
        for part in chunks(queries, k + width, cells=CACHE_CELLS // 2):
            size = totals[part].size
            cells = columns[part] + np.arange(0, size, width)[:, None]
            cell_weights = None if weights is None else weights[part].ravel()
            totals[part] = np.bincount(cells.ravel(), cell_weights, size).reshape(-1, width)
        totals /= k if weights is None else totals.sum(axis=1, keepdims=True)
        return cls(codes, totals)

    def put(self, queries: Array, other: Self) -> None:
        """Overwrite the votes of some of the queries."""
        self.codes[queries] = other.codes
        self.shares[queries] = other.shares
        if self.unlisted and other.unlisted:
            self.unlisted.scales[queries] = other.unlisted.scales
            self.unlisted.floors[queries] = other.unlisted.floors

    def winners(self) -> Array:
        """Return the code with the most votes, and the lowest among equals."""
        return np.asarray(self.codes[np.arange(len(self.codes)), self.shares.argmax(axis=1)])

    def confidence(self) -> Array:
        """Return the winner's share."""
        return np.asarray(self.shares.max(axis=1))

    def margins(self) -> Array:
        """Return the winner's lead over the runner-up."""
        if self.shares.shape[1] == 1:
            return self.shares[:, 0]
        top = np.partition(self.shares, -2, axis=1)
        return np.asarray(top[:, -1] - top[:, -2])

    def share_of(self, codes: Array) -> Array:
        """Return the share of one class for each query."""
        is_class = self.codes == codes[:, None]
        shares = np.where(is_class, self.shares, 0).sum(axis=1)
        if self.unlisted is not None:
            scales, bases, floors = self.unlisted
            shares = np.where(is_class.any(axis=1), shares, scales * bases[codes] + floors)
        return np.asarray(shares)

    def dense(self, classes: int) -> Array:
        """Return the share of every class, as (n_queries, classes)."""
        if self.shares.shape[1] == classes:
            return self.shares
        shares = np.zeros((len(self.shares), classes))
        if self.unlisted:
            shares += (
                np.outer(self.unlisted.scales, self.unlisted.bases) + self.unlisted.floors[:, None]
            )
        queries, columns = np.nonzero(self.shares)
        shares[queries, self.codes[queries, columns]] = self.shares[queries, columns]
        return shares


class SingleTally:
    """The plain vote of one query, in as few of NumPy's calls as can be. It reads as a `Tally`."""

    def __init__(self, neighbor_codes: Array, weights: Array | None) -> None:
        self._totals = np.bincount(neighbor_codes, weights)
        self._sum = len(neighbor_codes) if weights is None else self._totals.sum()
        self._winners: Array = self._totals.argmax(axis=0, keepdims=True)

    def winners(self) -> Array:
        """Return the code with the most votes, and the lowest among equals."""
        return self._winners

    def confidence(self) -> Array:
        """Return the winner's share."""
        return np.array([self._totals.item(self._winners.item()) / self._sum])

    def margins(self) -> list[float]:
        """Return the winner's lead over the runner-up."""
        *_, second, first = 0, *sorted(self._totals.tolist())
        return [first / self._sum - second / self._sum]

    def dense(self, classes: int) -> Array:
        """Return the share of every class."""
        shares = np.zeros((1, classes))
        shares[0, : len(self._totals)] = self._totals / self._sum
        return shares


class JointTally(NamedTuple):
    """A tally for each output, where a row has several labels. It is as close as its closest."""

    outputs: list[Tally]

    def put(self, queries: Array, other: Self) -> None:
        """Overwrite the votes of some of the queries."""
        for own, new in zip(self.outputs, other.outputs, strict=True):
            own.put(queries, new)

    def winners(self) -> Array:
        """Return each output's winner, as (n_queries, n_outputs)."""
        return np.column_stack([tally.winners() for tally in self.outputs])

    def confidence(self) -> Array:
        """Return the lowest share of any output's winner."""
        return np.asarray(np.min([tally.confidence() for tally in self.outputs], axis=0))

    def margins(self) -> Array:
        """Return the narrowest lead in any output."""
        return np.asarray(np.min([tally.margins() for tally in self.outputs], axis=0))


def sort_by_class(codes: Array) -> tuple[Array, Array, Array]:
    """Return a stable order of each query's classes, the sorted classes, and where each starts."""
    order = np.argsort(codes, axis=1, kind="stable")
    ordered = np.take_along_axis(codes, order, 1)
    is_first = np.ones(codes.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    return order, ordered, is_first


def _own_columns(codes: Array) -> tuple[Array, Array]:
    """Each query's classes in order, and for each neighbour the first column of its class."""
    order, ordered, is_first = sort_by_class(codes)
    firsts = np.maximum.accumulate(np.where(is_first, np.arange(codes.shape[1]), 0), axis=1)
    columns = np.empty_like(firsts)
    np.put_along_axis(columns, order, firsts, 1)
    return ordered, columns
