"""What a kind is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Self

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.kinds.params import Params
from ann_knn.support.types import Array

NO_QUERIES = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Additions:
    """The codes of rows that came after a kind's own. They never change, as far as any can see."""

    rows: int  # those that it covers, with the kind's own


class Scope(NamedTuple):
    """The rows that a search covers. By default they are the kind's own.

    Attributes
    ----------
    allowed : ndarray or None
        A mask, unless every row counts.
    share : float
        Of the rows that it marks.
    exact_cost : float
        Of an exact search among them, to which a query that would cost more is left.
    """

    added: Additions | None = None
    allowed: Array | None = None
    share: float = 1
    exact_cost: float = inf


class KindRequest(NamedTuple):
    """Asks a kind for the k nearest rows in its scope.

    Attributes
    ----------
    ranked : bool
        If not, order and distances may be left undone.
    radius : float
        An exact search may give any row, at an infinite distance, in place of those beyond this.
    hidden : ndarray of shape (n_queries,) or None
        For an approximate search, a row that each query must do without, as if it were not stored.
    """

    queries: Array
    k: int
    params: Params
    ranked: bool = True
    scope: Scope = Scope()
    radius: float = inf
    hidden: Array | None = None

    def of_queries(self, some: Array | slice) -> Self:
        """Return the same request for some of the queries."""
        hidden = None if self.hidden is None else self.hidden[some]
        return self._replace(queries=self.queries[some], hidden=hidden)


class Attempt(NamedTuple):
    """What a kind found, and the queries that it left for another way of searching.

    Attributes
    ----------
    cost : float
        The rough nanoseconds of all the work that it counted, and of what it left.
    """

    neighbors: Neighbors
    unanswered: Array = NO_QUERIES
    cost: float = 0

    @classmethod
    def from_padded(cls, neighbors: Neighbors) -> Self:
        """Read the answers of Faiss or the kernel, which pad a short one with row -1."""
        rows = neighbors.rows
        lowest = rows.item(-1) if len(rows) == 1 else rows[:, -1].min()
        if lowest >= 0:
            return cls(neighbors)
        return cls(neighbors, np.flatnonzero(rows[:, -1] < 0))

    @classmethod
    def declined(cls, queries: int, k: int) -> Self:
        """Leave every query unanswered."""
        return cls(Neighbors.empty(queries, k), np.arange(queries))

    def priced(self, cost: float, each_left: float) -> Self:
        """Return it with the cost of its own work, and of a search for each query that it left."""
        return self._replace(cost=cost + len(self.unanswered) * each_left)

    def completed_by(self, retry: Callable[[Array], Neighbors]) -> Neighbors:
        """Return all the answers. `retry` gets the positions of the unanswered queries."""
        if len(self.unanswered):
            self.neighbors.put(self.unanswered, retry(self.unanswered))
        return self.neighbors
