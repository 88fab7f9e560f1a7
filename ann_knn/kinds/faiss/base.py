"""What the approximate Faiss kinds share: project, ask Faiss for candidates, re-rank them."""

from abc import abstractmethod
from math import ceil
from typing import Any, NamedTuple, Self

import faiss
import numpy as np

from ann_knn.data.metrics import squared_norms
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors, VectorStore
from ann_knn.errors import FileError, InputError, Option
from ann_knn.kinds import costs
from ann_knn.kinds.base import Attempt, Kind
from ann_knn.kinds.params import Range, SearchParams
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import threads
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

FAISS_VERSION: str = faiss.__version__
WIDENING = 3  # times the effort, for a query that has not searched enough
MOST_OF_A_SCAN = 0.5  # a query that needs a costlier search is left to a scan
RESERVE = Range(1.1, 8.0)
HEADER_BYTES = 1000  # of a serialised index, at most
FaissIndex = Any  # Faiss's stubs lack much of what it offers


class Design(NamedTuple):
    """A trained, empty Faiss index, and the basis to project its input on, if any."""

    faiss_index: FaissIndex
    basis: Array | None = None


class Candidates(NamedTuple):
    """What one search of a Faiss index found, the lowest score first.

    Attributes
    ----------
    frontier : ndarray of shape (n_queries,) or None
        For a kind that leaves rows out, the squared distance at which it stopped looking.
    """

    rows: Array
    scores: Array
    frontier: Array | None = None


def project(points: Array, basis: Array | None) -> Array:
    """Return `points @ basis.T`, on Faiss's BLAS. NumPy's threads would spin and slow Faiss's."""
    if basis is None:
        return points
    projected = np.empty((len(points), len(basis)), np.float32)
    transform = faiss.LinearTransform(basis.shape[1], len(basis), False)
    faiss.copy_array_to_vector(basis.ravel(), transform.A)
    transform.is_trained = True
    transform.apply_noalloc(len(points), faiss.swig_ptr(points), faiss.swig_ptr(projected))
    return projected


class FaissKind(Kind):
    """A Faiss index of the points, behind an optional projection."""

    def __init__(self, vectors: VectorStore, arrays: dict[str, Array]) -> None:
        self.vectors = vectors
        self.basis = arrays.get("basis")
        self._serialized = arrays.get("faiss")

    @classmethod
    @abstractmethod
    def design(cls, training: TrainingSet) -> Design:
        """Choose the index's settings from the data, and train it."""

    @classmethod
    def train(cls, training: TrainingSet) -> Self:
        """Train the index, and add the rows."""
        index, basis = cls.design(training)
        kind = cls(training.vectors, {} if basis is None else {"basis": basis})
        vars(kind)["index"] = index
        kind._add_missing_rows()
        return kind

    def extended(self, vectors: FullVectors) -> Self:
        """Add the rows to a copy, as this index may be in use."""
        kind = type(self)(vectors, self.arrays())
        kind._add_missing_rows()
        kind._serialized = None
        return kind

    def _add_missing_rows(self) -> None:
        rows = self.full.data[self.index.ntotal :]
        for part in chunks(len(rows), self.vectors.dimensions, "Adding rows", cells=LARGE_CELLS):
            points = self.vectors.geometry.transform_rows(rows[part])
            self.index.add(project(points, self.basis))

    @lazy
    def index(self) -> FaissIndex:
        """Read on first use, which keeps a memory-mapped load quick."""
        try:
            return faiss.deserialize_index(np.asarray(self._serialized))
        except RuntimeError:
            raise FileError(
                f"Faiss {FAISS_VERSION} cannot read this index. "
                "If its checksums are correct, upgrade faiss-cpu or build it again."
            ) from None

    def arrays(self) -> dict[str, Array]:
        """Return the serialised index, and the basis."""
        serialized = self._serialized
        arrays = {"faiss": faiss.serialize_index(self.index) if serialized is None else serialized}
        if self.basis is not None:
            arrays["basis"] = self.basis
        return arrays

    def candidates(self, points: Array, k: int, params: SearchParams) -> Candidates:
        """Search the Faiss index once, for projected points."""
        scores, rows = self.index.search(points, max(k, params.candidates))
        return Candidates(rows, scores)

    def search(self, queries: Array, k: int, params: SearchParams, ranked: bool) -> Attempt:
        """Search, and search again more widely for the queries whose evidence calls for it."""
        return self._escalate(queries, k, params, ranked)[0]

    def counted_cost(self, queries: Array, k: int, params: SearchParams, ranked: bool) -> float:
        """Count the repeated searches, and the queries left to a scan."""
        if not (params.ratio or params.reserve):
            is_reranked = ranked or params.candidates > k
            return self.cost_with_reranking(params) if is_reranked else self.cost(params)
        attempt, cost = self._escalate(queries, k, params, ranked)
        return (cost + len(attempt.unanswered) * costs.scan(self.vectors)) / len(queries)

    def _escalate(
        self, queries: Array, k: int, params: SearchParams, ranked: bool
    ) -> tuple[Attempt, float]:
        """With the cost of all the queries."""
        found, needs_reach, needs_shortlist = self._search_once(queries, k, params, ranked)
        cost = len(queries) * self.cost_with_reranking(params)
        if not (needs_reach.any() or needs_shortlist.any()):
            return Attempt(found), cost
        is_unanswered = np.zeros(len(queries), bool)
        for reach, shortlist in ((True, False), (False, True), (True, True)):
            some = np.flatnonzero((needs_reach == reach) & (needs_shortlist == shortlist))
            if not len(some):
                continue
            wider = self._widened(params, k, reach, shortlist)
            if not isinstance(self.vectors, FullVectors):
                if wider == params:
                    self._fill_in(found, some)
                    continue
            elif wider == params or self._is_too_costly(wider):
                is_unanswered[some] = True
                continue
            again, more_cost = self._escalate(queries[some], k, wider, ranked)
            found.put(some, again.neighbors)
            is_unanswered[some[again.unanswered]] = True
            cost += more_cost
        return Attempt(found, np.flatnonzero(is_unanswered)), cost

    def _widened(self, params: SearchParams, k: int, reach: bool, shortlist: bool) -> SearchParams:
        values = {}
        for name, limits in self.param_ranges(k).items():
            if shortlist if name == "candidates" else reach:
                value = getattr(params, name)
                values[name] = max(value, limits.clip(WIDENING * value))
        return params.with_values(values)

    def _is_too_costly(self, params: SearchParams) -> bool:
        return self.cost_with_reranking(params) > MOST_OF_A_SCAN * costs.scan(self.vectors)

    def _search_once(
        self, queries: Array, k: int, params: SearchParams, ranked: bool
    ) -> tuple[Neighbors, Array, Array]:
        """With masks of the queries that should look further, and that need more candidates."""
        points = self.vectors.geometry.transform_queries(queries)
        if params.candidates:
            count = min(max(params.candidates, ceil(k * params.reserve)), len(self.vectors))
            params = params._replace(candidates=count)
        with threads.for_faiss(len(queries), self.cost(params)):
            projected = project(points, self.basis)
            rows, scores, frontier = self.candidates(projected, k, params)

        needs_reach = rows[:, k - 1] < 0
        needs_shortlist = np.zeros(len(queries), bool)
        is_compact = not isinstance(self.vectors, FullVectors)
        if is_compact or (frontier is not None and params.ratio):
            discarded = np.zeros(len(queries))
            if self.basis is not None:
                discarded = np.maximum(squared_norms(points) - squared_norms(projected), 0)
            if frontier is not None:
                needs_reach |= frontier + discarded < params.ratio * (scores[:, k - 1] + discarded)

        if not isinstance(self.vectors, FullVectors):
            estimates = self.vectors.geometry.to_metric(queries, scores + discarded[:, None])
            found = Neighbors(rows, np.where(rows < 0, np.inf, estimates)).nearest(k)
        elif not ranked and rows.shape[1] == k:
            found = Neighbors(rows, scores.astype(np.float64))
        else:
            needed = (
                max(k, int(rows.shape[1] / params.reserve)) if params.reserve else rows.shape[1]
            )
            found = self.vectors.rerank(queries, np.ascontiguousarray(rows[:, :needed]), k)
            if needed < rows.shape[1]:
                reserve = self.vectors.rerank(queries, np.ascontiguousarray(rows[:, needed:]), 1)
                needs_shortlist = reserve.distances[:, 0] < found.distances[:, -1]
                # Where codes cannot tell the shortlist's rows apart, it is an arbitrary sample.
                is_blind = scores[:, -1] <= scores[:, k - 1]
                needs_shortlist |= is_blind & (found.distances[:, -1] != 0)
        return found, needs_reach, needs_shortlist

    def _fill_in(self, found: Neighbors, queries: Array) -> None:
        """Faiss drops rows whose estimates overflow. They are the furthest, so they go last."""
        for query in queries:
            rows, distances = found.rows[query], found.distances[query]
            count = np.count_nonzero(rows >= 0)
            if count == 0:
                raise InputError(
                    "A query is too unlike the rows for a compact index to rank them. "
                    "Check its units, or build the index without ",
                    Option("compact"),
                    ".",
                )
            rows[count:] = np.setdiff1d(np.arange(len(rows)), rows)[: len(rows) - count]
            distances[count:] = distances[count - 1]
