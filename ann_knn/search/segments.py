"""The rows of an index as a search sees them: those in the kind, added ones, and tombstones."""

from dataclasses import dataclass, replace
from math import inf
from typing import Self

import numpy as np

from ann_knn.data.vectors import VectorStore
from ann_knn.kinds import costs
from ann_knn.kinds.base import CodesAdditions, Kind
from ann_knn.kinds.params import EXACT, Params, SearchParams
from ann_knn.kinds.request import NO_QUERIES, Additions, KindRequest
from ann_knn.support import threads
from ann_knn.support.types import Array


@dataclass(frozen=True, eq=False, slots=True)
class Selection:
    """The rows that a search may return.

    Attributes
    ----------
    mask : ndarray of shape (n_rows,)
    indexed, added : int
        How many of them are in the kind, and how many were added beside it.
    skipped : int
        How many of the kind's rows are not selected.
    is_filter : bool
        A filter can pick just the rows that a kind tends to miss, so only a stopping rule that sees
        it keeps the promise. A few tombstones cannot move the mean recall.
    """

    mask: Array
    indexed: int
    added: int
    skipped: int
    is_filter: bool

    def __len__(self) -> int:
        return self.indexed + self.added


@dataclass(frozen=True, eq=False)
class Segments:
    """A trained kind over the first rows of a store. Later rows are coded for it, or scanned.

    Attributes
    ----------
    trained_rows : int
        The rows that the kind held when it was trained. It may have taken in more since.
    live : ndarray of shape (n_rows,) or None
        A mask, once some row is removed.
    added : Additions or None
        The codes of the later rows, or of the first of them.
    held_out : ndarray or None
        The rows that training did not learn from, once a removal has renumbered them.
    """

    kind: Kind
    vectors: VectorStore
    trained_rows: int
    live: Array | None = None
    added: Additions | None = None
    held_out: Array | None = None

    @classmethod
    def of(cls, kind: Kind) -> Self:
        """Return those of a kind that was just trained."""
        return cls(kind, kind.vectors, len(kind.vectors))

    @property
    def indexed_rows(self) -> int:
        """The rows in the kind, tombstones included."""
        return len(self.kind.vectors)

    @property
    def coded_rows(self) -> int:
        """The rows that the kind can search approximately."""
        return self.indexed_rows if self.added is None else self.added.rows

    @property
    def is_coded(self) -> bool:
        """Whether that is all of them."""
        return self.coded_rows == len(self.vectors)

    @property
    def has_exact_search(self) -> bool:
        """Whether the kind has one of its own."""
        return self.kind.cost(KindRequest(NO_QUERIES, 1, EXACT)) < inf

    def with_added_coded(self) -> Self:
        """Code the later rows, if the kind can and they fit its geometry."""
        if self.is_coded:
            return self
        vectors = self.vectors.full("be changed")
        if not (isinstance(self.kind, CodesAdditions) and vectors.can_hold(self.coded_rows)):
            return self
        with threads.for_faiss(len(vectors) - self.coded_rows):
            return replace(self, added=self.kind.with_added(self.added, vectors))

    def indexed_only(self) -> Self:
        """Return the kind's own rows, as if nothing had changed since they went into it."""
        return type(self)(self.kind, self.kind.vectors, self.trained_rows, held_out=self.held_out)

    def select_live(self) -> Selection:
        """Select every row that is not removed."""
        if self.live is not None:
            return self.select(self.live, is_filter=False)
        rows = len(self.vectors)
        everything = np.broadcast_to(True, rows)
        return Selection(
            everything, self.indexed_rows, rows - self.indexed_rows, 0, is_filter=False
        )

    def select(self, mask: Array, is_filter: bool = True) -> Selection:
        """Select the rows that a mask marks."""
        indexed = int(np.count_nonzero(mask[: self.indexed_rows]))
        added = int(np.count_nonzero(mask[self.indexed_rows :]))
        return Selection(mask, indexed, added, self.indexed_rows - indexed, is_filter)

    def held_out_at_training(self, seed: int) -> Array:
        """Return the rows that the kind held when it was trained, but did not learn from."""
        if self.held_out is not None:
            return self.held_out
        return self.kind.held_out_rows(self.trained_rows, seed)

    def held_out_rows(self, seed: int) -> Array:
        """Return indexed rows that the kind has not learnt from, old and new in proportion."""
        old = self.held_out_at_training(seed)
        later_rows = self.indexed_rows - self.trained_rows
        if not later_rows:
            return old
        rng = np.random.default_rng(seed)
        count = len(old) * later_rows // self.trained_rows
        new = self.trained_rows + rng.choice(later_rows, count, replace=False)
        return rng.permutation(np.append(old, new))

    def params_for(self, k: int, params: Params) -> Params:
        """Return the parameters for k neighbours, given those for another number."""
        return params if params is EXACT else self.kind.params_for(k, params)

    def scale(self, params: SearchParams, factor: float) -> SearchParams:
        """Return parameters that take about `factor` times the work."""
        return params.scaled(factor, self.kind.parameters(params.k))

    def cost(self, params: Params) -> float:
        """Return rough nanoseconds for one query, with re-ranking and the added rows."""
        if params is EXACT:
            return costs.scan(self.vectors)
        added = (len(self.vectors) - self.coded_rows) * costs.scan_row(self.vectors)
        return self.kind.cost(KindRequest(NO_QUERIES, params.k, params)) + added

    def resident_bytes(self) -> int:
        """Return the bytes that a search keeps in memory."""
        return self.kind.resident_bytes() + self.vectors.resident_bytes
