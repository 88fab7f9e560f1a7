"""What the approximate Faiss kinds share: project, ask Faiss for candidates, re-rank them."""

from abc import abstractmethod
from collections.abc import Callable
from math import ceil, inf
from typing import Any, NamedTuple, Self

import faiss
import numpy as np

from ann_knn.data.metrics import squared_norms
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors, VectorStore
from ann_knn.errors import FileError, InputError, Option
from ann_knn.kinds import costs
from ann_knn.kinds.base import Kind
from ann_knn.kinds.params import EXACT, Parameter, Role, SearchParams
from ann_knn.kinds.request import NO_QUERIES, Attempt, KindRequest
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import threads
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

FAISS_VERSION: str = faiss.__version__
WIDENING = 3  # times the effort, for a query that has not searched enough
MAX_SHARE_OF_SCAN = 0.5  # a query that needs a costlier search is left to a scan
# A shortlist must be this many times as long as its part that holds the k nearest rows.
RESERVE = Parameter(1.1, 8.0, Role.GUARD, stride_power=0.6, work_power=0, is_safeguard=True)
HEADER_BYTES = 1000  # of a serialised index, at most
FaissIndex = Any  # Faiss's stubs lack much of what it offers


class Design(NamedTuple):
    """A trained, empty Faiss index, and the basis to project its input on, if any."""

    faiss_index: FaissIndex
    basis: Array | None = None


class Probe(NamedTuple):
    """Projected points, for which a Faiss index is to find a shortlist of some `length`.

    Attributes
    ----------
    tails : ndarray of shape (n_queries,)
        The squared length that the projection discarded.
    """

    points: Array
    tails: Array
    k: int
    length: int
    params: SearchParams


class Candidates(NamedTuple):
    """What a Faiss index found, the lowest score first, and the cost of all the queries.

    A query that would have had to search too far has row -1 throughout.
    """

    rows: Array
    scores: Array
    cost: float


def projection_on(basis: Array | None) -> Callable[[Array], Array]:
    """Return `points @ basis.T`, on Faiss's BLAS. NumPy's threads would spin and slow Faiss's."""
    if basis is None:
        return lambda points: points
    transform = faiss.LinearTransform(basis.shape[1], len(basis), False)
    faiss.copy_array_to_vector(basis.ravel(), transform.A)
    transform.is_trained = True

    def project(points: Array) -> Array:
        projected = np.empty((len(points), transform.d_out), np.float32)
        transform.apply_noalloc(len(points), faiss.swig_ptr(points), faiss.swig_ptr(projected))
        return projected

    return project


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
            self.index.add(self._projection(points))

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

    def _rows_to_rerank(self, k: int) -> Parameter:
        """Re-ranking more than a quarter of the rows costs more than a scan of them all."""
        rows = len(self.vectors)
        return Parameter(k, min(rows, max(4 * k, rows // 4)), k_power=1)

    @abstractmethod
    def faiss_cost(self, params: SearchParams) -> float:
        """Return the cost of one query in the Faiss index, if it need not search on."""

    def candidates(self, probe: Probe) -> Candidates:
        """Search the Faiss index, as far as each query's evidence calls for."""
        scores, rows = self.index.search(probe.points, probe.length)
        return Candidates(rows, scores, len(rows) * self.faiss_cost(probe.params))

    @property
    def most_cost(self) -> float:
        """That of a query, beyond which it is left to a scan. A compact index has none."""
        has_rows = isinstance(self.vectors, FullVectors)
        return MAX_SHARE_OF_SCAN * costs.scan(self.vectors) if has_rows else inf

    def cost(self, request: KindRequest) -> float:
        params = request.params
        if params is EXACT or request.scope.allowed is not None:
            return inf
        reranking = params["candidates"] * self.full.rerank_cost if params["candidates"] else 0
        return self.faiss_cost(params) + reranking

    def search(self, request: KindRequest) -> Attempt:
        assert request.params is not EXACT
        if request.hidden is not None:
            return self._search_hiding(request, request.params, request.hidden)
        attempt = self._search(request, request.params)
        return attempt.priced(attempt.cost, costs.scan(self.vectors))

    def _search_hiding(self, request: KindRequest, params: SearchParams, hidden: Array) -> Attempt:
        """Only a query that finds its hidden row gets another place and candidate for it."""
        request = request._replace(hidden=None, ranked=True)
        if params["candidates"]:
            params = params.with_values(candidates=params["candidates"] + 1)
        deeper = request._replace(k=request.k + 1, params=params)
        if self.vectors.metric != "dot":  # under which a row need not be its own best match
            attempt = self.search(deeper)
            return attempt._replace(neighbors=attempt.neighbors.without(hidden))
        found, unanswered, cost = self.search(request)
        if len(met := np.flatnonzero((found.rows == hidden[:, None]).any(axis=1))):
            again = self.search(deeper.of_queries(met))
            found.put(met, again.neighbors.without(hidden[met]))
            unanswered = np.union1d(unanswered, met[again.unanswered])
        return Attempt(found, unanswered, cost)

    def _search(self, request: KindRequest, params: SearchParams) -> Attempt:
        """Search again with a longer shortlist for the queries whose evidence calls for it."""
        queries, k = request.queries, request.k
        count = max(k, params.count("candidates"))
        if params["candidates"]:
            count = min(max(count, ceil(k * params["reserve"])), len(self.vectors))
        with threads.for_faiss(len(queries), self.faiss_cost(params)):
            probe = self._probe(queries, k, count, params)
            rows, scores, cost = self.candidates(probe)
        if not isinstance(self.vectors, FullVectors):
            estimates = self.vectors.geometry.to_metric(queries, scores + probe.tails[:, None])
            found = Neighbors(rows, np.where(rows < 0, np.inf, estimates)).nearest(k)
            self._fill_in(found, np.flatnonzero(found.rows[:, -1] < 0))
            return Attempt(found, cost=cost)
        if not request.ranked and count == k:
            return Attempt.from_padded(Neighbors(rows, scores.astype(float)))._replace(cost=cost)

        cost += rows.size * self.vectors.rerank_cost
        found, short = self._reranked(queries, rows, scores, k, params["reserve"])
        if len(short):
            longer = self._rows_to_rerank(k).clip(WIDENING * count)
            wider = request._replace(params=params.with_values(candidates=longer))
            if longer <= count or self.cost(wider) > self.most_cost:
                found.rows[short] = -1
            else:
                again = self._search(wider.of_queries(short), params.with_values(candidates=longer))
                found.put(short, again.neighbors)
                cost += again.cost
        return Attempt.from_padded(found)._replace(cost=cost)

    def _probe(self, queries: Array, k: int, count: int, params: SearchParams) -> Probe:
        points = self.vectors.geometry.transform_queries(queries)
        if self.basis is None:
            return Probe(points, np.zeros(len(points)), k, count, params)
        projected = self._projection(points)
        tails = np.maximum(squared_norms(points) - squared_norms(projected), 0)
        return Probe(projected, tails, k, count, params)

    @lazy
    def _projection(self) -> Callable[[Array], Array]:
        return projection_on(self.basis)

    def _reranked(
        self, queries: Array, rows: Array, scores: Array, k: int, reserve: float
    ) -> tuple[Neighbors, Array]:
        """The k nearest candidates, and the queries whose shortlist was too short to tell."""
        needed = max(k, int(rows.shape[1] / reserve)) if reserve else rows.shape[1]
        found = self.full.rerank(queries, np.ascontiguousarray(rows[:, :needed]), k)
        if needed == rows.shape[1]:
            return found, NO_QUERIES
        others = self.full.rerank(queries, np.ascontiguousarray(rows[:, needed:]), 1)
        is_short = others.distances[:, 0] < found.distances[:, -1]
        # Where codes cannot tell the shortlist's rows apart, it is an arbitrary sample.
        is_blind = (scores[:, -1] <= scores[:, k - 1]) & (found.distances[:, -1] != 0)
        return found, np.flatnonzero((is_short | is_blind) & (found.rows[:, -1] >= 0))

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
