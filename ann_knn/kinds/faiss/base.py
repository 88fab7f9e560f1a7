"""What the approximate Faiss kinds share: project, ask Faiss for candidates, re-rank them."""

from abc import abstractmethod
from typing import Any, NamedTuple, Self

import faiss
import numpy as np

from ann_knn.data.metrics import squared_norms
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import DenseVectors, VectorStore
from ann_knn.errors import FileError, InputError, Option
from ann_knn.kinds.base import Attempt, Kind
from ann_knn.kinds.params import SearchParams
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import threads
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

FAISS_VERSION: str = faiss.__version__
HEADER_BYTES = 1000  # of a serialised index, at most
FaissIndex = Any  # Faiss's stubs lack much of what it offers


class Design(NamedTuple):
    """A trained, empty Faiss index, and the basis to project its input on, if any."""

    faiss_index: FaissIndex
    basis: Array | None = None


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

    def faiss_params(self, params: SearchParams) -> Any:
        """Return Faiss's parameters, anew for each call: it crashes if two searches share them."""
        return None

    @classmethod
    def train(cls, training: TrainingSet) -> Self:
        """Train the index, and add the rows."""
        index, basis = cls.design(training)
        kind = cls(training.vectors, {} if basis is None else {"basis": basis})
        vars(kind)["index"] = index
        kind._add_missing_rows()
        return kind

    def extended(self, vectors: DenseVectors) -> Self:
        """Add the rows to a copy, as this index may be in use."""
        kind = type(self)(vectors, self.arrays())
        kind._add_missing_rows()
        kind._serialized = None
        return kind

    def _add_missing_rows(self) -> None:
        rows = self.dense.data[self.index.ntotal :]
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

    def search(self, queries: Array, k: int, params: SearchParams, ranked: bool) -> Attempt:
        """Ask Faiss for candidates, and order them as well as the store allows."""
        count = max(k, params.candidates)
        points = self.vectors.geometry.transform_queries(queries)
        with threads.for_faiss(len(queries), self.cost(params)):
            projected = project(points, self.basis)
            scores, rows = self.index.search(projected, count, params=self.faiss_params(params))

        if not isinstance(self.vectors, DenseVectors):
            discarded = np.maximum(squared_norms(points) - squared_norms(projected), 0)
            estimates = self.vectors.geometry.to_metric(queries, scores + discarded[:, None])
            found = Neighbors(rows, np.where(rows < 0, np.inf, estimates)).nearest(k)
            return self._estimated(found, params)
        if not ranked and count == k:
            return Attempt.from_padded(Neighbors(rows, scores))
        return Attempt.from_padded(self.vectors.rerank(queries, rows, k))

    def _estimated(self, found: Neighbors, params: SearchParams) -> Attempt:
        """Faiss drops rows whose estimates overflow. They are the furthest, so they go last."""
        attempt = Attempt.from_padded(found)
        ranges = self.param_ranges(found.rows.shape[1])
        if any(getattr(params, name) < most for name, (_, most) in ranges.items()):
            return attempt  # a wider search may find them
        for query in attempt.unanswered:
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
        return Attempt(found)
