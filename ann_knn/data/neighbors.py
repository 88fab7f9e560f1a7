"""The rows that a search found for a batch of queries."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ann_knn.support.types import Array


class Neighbors(NamedTuple):
    """Row numbers and their distances, each of shape (n_queries, k)."""

    rows: Array
    distances: Array

    @classmethod
    def empty(cls, queries: int, k: int) -> Self:
        """Return uninitialised room for the answers."""
        return cls(np.empty((queries, k), np.int64), np.empty((queries, k)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the answers to several batches of queries."""
        if len(parts) == 1:
            return parts[0]
        rows, distances = zip(*parts, strict=True)
        return cls(np.vstack(rows), np.vstack(distances))

    @classmethod
    def merge(cls, parts: Sequence[Self], k: int) -> Self:
        """Keep the k nearest of what several searches found for the same queries."""
        if len(parts) == 1:
            return parts[0]
        rows, distances = zip(*parts, strict=True)
        return cls(np.hstack(rows), np.hstack(distances)).nearest(k)

    def nearest(self, k: int) -> Self:
        """Sort by distance, with the earlier row first among equals, and keep k."""
        return self.at_columns(np.lexsort((self.rows, self.distances))[:, :k])

    def first(self, k: int) -> Self:
        """Keep the first k of each query."""
        if k == self.rows.shape[1]:
            return self
        return type(self)(self.rows[:, :k], self.distances[:, :k])

    def copy(self) -> Self:
        """Return the answers in contiguous arrays of their own."""
        return type(self)(self.rows.copy(), self.distances.copy())

    def first_where(self, kept: Array, k: int) -> Self:
        """Keep the first k that a mask marks. A query with fewer is filled up with the others."""
        return self.at_columns(np.argsort(~kept, axis=1, kind="stable")[:, :k])

    def at_columns(self, columns: Array) -> Self:
        """Keep the given columns of each query."""
        rows = np.take_along_axis(self.rows, columns, 1)
        return type(self)(rows, np.take_along_axis(self.distances, columns, 1))

    def of_queries(self, queries: Array | slice) -> Self:
        """Keep the answers to some of the queries."""
        return type(self)(self.rows[queries], self.distances[queries])

    def put(self, queries: Array | slice, answers: Self) -> None:
        """Overwrite the answers to some of the queries."""
        self.rows[queries] = answers.rows
        self.distances[queries] = answers.distances

    def without(self, own_rows: Array) -> Self:
        """Drop one row from each query's answers, or else the last if that row is not there."""
        # By row number, not by position: among duplicates a row need not be its own first hit.
        is_own = self.rows == own_rows[:, None]
        is_own[:, -1] |= ~is_own.any(axis=1)
        return self.first_where(~is_own, self.rows.shape[1] - 1)
