"""The protocol that every kind of index follows."""

from abc import ABC
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from math import inf
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors, VectorStore
from ann_knn.kinds import costs
from ann_knn.kinds.params import Range, SearchParams
from ann_knn.kinds.training import TrainingSet, split_held_out
from ann_knn.support.types import Array

NO_QUERIES = np.empty(0, np.int64)

# From an array and a thread count to rows and distances. It gives None unless the array holds a few
# valid queries, and all are answered.
DirectSearch = Callable[[Array, int], tuple[Array, Array] | None]


class Attempt(NamedTuple):
    """What a kind found, and the queries that it left for another way of searching."""

    neighbors: Neighbors
    unanswered: Array = NO_QUERIES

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

    def completed_by(self, retry: Callable[[Array], Neighbors]) -> Neighbors:
        """Return all the answers. `retry` gets the positions of the unanswered queries."""
        if len(self.unanswered):
            self.neighbors.put(self.unanswered, retry(self.unanswered))
        return self.neighbors


@dataclass(frozen=True, eq=False)
class Additions:
    """The codes of rows that came after a kind's own. They never change, as far as any can see."""

    rows: int  # those that it covers, with the kind's own


class Scope(NamedTuple):
    """The rows that an approximate search covers, where they are not just the kind's own.

    Attributes
    ----------
    allowed : ndarray or None
        A mask, unless every row counts.
    share : float
        Of the rows that it marks.
    exact_cost : float
        Of an exact search among them, to which a query that would cost more is left.
    """

    added: Additions | None
    allowed: Array | None
    share: float = 1
    exact_cost: float = inf


class Kind(ABC):
    """An index structure over some rows. It proposes rows, and the vector store measures them.

    A kind never changes once it is trained. It may derive more arrays from its own on first use.
    """

    name: str
    metrics: ClassVar[tuple[str, ...]] = ("cosine", "euclidean", "dot")
    approximates: bool = True  # it implements `search`
    has_exact_search: ClassVar[bool] = False  # it implements `search_exact`
    favours_stored_rows: ClassVar[bool] = False  # it implements `search_as_unseen`
    groups_copies: ClassVar[bool] = False  # many equal rows do not slow its exact search
    stops_at_radius: ClassVar[bool] = False  # its exact search ignores the rows beyond one
    codes_added_rows: ClassVar[bool] = False  # it implements `with_added`
    hears_interrupts: ClassVar[bool] = False  # Ctrl-C ends its search, however long the batch
    can_be_compact: ClassVar[bool] = False
    why_read_only: ClassVar[str] = ""
    why_unavailable: ClassVar[str] = ""

    def __init__(self, vectors: VectorStore, arrays: dict[str, Array]) -> None:
        """Open the kind from what `arrays` returned."""
        self.vectors = vectors

    @property
    def full(self) -> FullVectors:
        """The rows, which every kind has unless it is compact."""
        return self.vectors.full("search exactly")

    # Building and saving

    @classmethod
    def train(cls, training: TrainingSet) -> Self:
        """Learn from a sample, and index all the rows."""
        return cls(training.vectors, {})

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Return the most bytes that it keeps beside the rows, known before it is built.

        A kind that projects takes that many `components`, or by default the fewest that it can.
        """
        return 0

    def with_vectors(self, vectors: VectorStore) -> Self:
        """Return the same index, with the same rows in another store."""
        moved = copy(self)
        moved.vectors = vectors
        return moved

    def extended(self, vectors: FullVectors) -> Self:
        """Return an index of these rows, which start with its own. It learns nothing new."""
        return type(self)(vectors, {})

    def with_added(self, before: Additions | None, vectors: FullVectors) -> Additions:
        """Code the rows that neither it nor `before` covers. It learns nothing new."""
        raise NotImplementedError

    @property
    def can_forget(self) -> bool:
        """Whether it implements `without`."""
        return False

    def without(self, live: Array, vectors: FullVectors) -> Self:
        """Return an index of `vectors`, its live rows, that holds no trace of the others."""
        return type(self)(vectors, {})

    def held_out_rows(self, trained_rows: int, seed: int) -> Array:
        """Return rows that its training did not learn from."""
        return split_held_out(trained_rows, seed).held_out

    def arrays(self) -> dict[str, Array]:
        """Return all that needs saving."""
        return {}

    def resident_bytes(self) -> int:
        """Return the bytes that a search keeps in memory, beside the rows."""
        return sum(array.nbytes for array in self.arrays().values())

    def structure(self) -> dict[str, int]:
        """Return the settings that followed from the data, for people to read."""
        return {}

    def list_imbalance(self) -> float:
        """Return how many times more a query scans than if all lists had one length."""
        return 1.0

    # Approximate search

    def search(self, queries: Array, k: int, params: SearchParams, ranked: bool) -> Attempt:
        """Find about the k nearest, leaving the queries for which exact search would be faster.

        Each query searches until its own evidence says that it has done enough. Unless `ranked`,
        order and distances may be left undone.
        """
        raise NotImplementedError

    def cost_among(self, params: SearchParams, share: float) -> float:
        """Return the cost of `search_among` a share of the rows, or infinity if it lacks that."""
        return inf

    def search_among(
        self, queries: Array, k: int, params: SearchParams, ranked: bool, scope: Scope
    ) -> Attempt:
        """Search as `search` does, with a stopping rule that sees only the rows in `scope`."""
        raise NotImplementedError

    def direct_search(
        self, k: int, params: SearchParams, scope: Scope, rounds: bool
    ) -> DirectSearch | None:
        """Return `search` for a few unchecked queries as one native call, if it has that.

        With `rounds`, float64 queries need preparing, and so are left.
        """
        return None

    def search_as_unseen(self, rows: Array, k: int, params: SearchParams) -> Attempt:
        """Search for stored rows as if they were not stored."""
        raise NotImplementedError

    def param_ranges(self, k: int) -> dict[str, Range]:
        """Return the useful range of each parameter that sets the effort of every query."""
        return {}

    def fallback_ranges(self) -> dict[str, Range]:
        """Return any parameters that are tuned only if the usual ones cannot keep the promise."""
        return {}

    def guard_ranges(self) -> dict[str, Range]:
        """Return the same for the parameters that only make hard queries search on."""
        return {}

    def fitted_params(self, queries: Array, k: int, params: SearchParams) -> SearchParams:
        """Return the parameters, with any working sizes fitted to what these queries take."""
        return params

    def cost(self, params: SearchParams) -> float:
        """Return the cost of `search` for one query, re-ranking aside."""
        raise NotImplementedError

    def cost_with_reranking(self, params: SearchParams) -> float:
        """Return the cost of `search` for a query that re-ranks its shortlist."""
        reranking = params.candidates * self.full.rerank_cost if params.candidates else 0
        return self.cost(params) + reranking

    def counted_cost(self, queries: Array, k: int, params: SearchParams, ranked: bool) -> float:
        """Return the whole cost of one query, from the work that these take."""
        return self.cost_with_reranking(params)

    def _candidate_range(self, k: int) -> Range:
        """Re-ranking more than a quarter of the rows costs more than a scan of them all."""
        rows = len(self.vectors)
        return Range(k, min(rows, max(4 * k, rows // 4)))

    # Exact search

    def search_exact(self, queries: Array, k: int) -> Attempt:
        """Find the true neighbours, or leave queries to a scan where that is faster."""
        raise NotImplementedError

    def exact_cost_among(self, queries: int) -> float:
        """Return the cost of `search_exact_among` for each query, or infinity if it lacks that."""
        return inf

    def search_exact_among(
        self, queries: Array, k: int, allowed: Array | None, radius: float
    ) -> Attempt:
        """Find the true neighbours among the rows that a mask marks.

        In place of those beyond `radius`, it may give any row at an infinite distance.
        """
        raise NotImplementedError

    def exact_cost(self, queries: Array, k: int) -> float:
        """Return the cost of exact search for one query, from the work that these take."""
        return costs.scan(self.vectors)
