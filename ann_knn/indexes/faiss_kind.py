"""What the approximate Faiss kinds share: project, ask Faiss for candidates, re-rank them."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import faiss
import numpy as np

from ann_knn import threads
from ann_knn.checks import Array
from ann_knn.errors import FileError
from ann_knn.indexes.base import Effort, Kind, Training
from ann_knn.progress import chunks
from ann_knn.space import squares
from ann_knn.vectors import Found, Vectors, nearest


def project(points: Array, basis: Array | None) -> Array:
    """`points @ basis.T` on Faiss's BLAS. NumPy's threads would spin on and slow Faiss's."""
    if basis is None:
        return points
    out = np.empty((len(points), len(basis)), np.float32)
    transform = faiss.LinearTransform(basis.shape[1], len(basis), False)
    faiss.copy_array_to_vector(basis.ravel(), transform.A)
    transform.is_trained = True
    transform.apply_noalloc(len(points), faiss.swig_ptr(points), faiss.swig_ptr(out))
    return out


def fill(index: Any, vectors: Vectors, basis: Array | None) -> Any:
    """Add the rows that the index lacks."""
    rows = vectors.data[index.ntotal :]
    for part in chunks(len(rows), vectors.dimensions, "Adding rows", cells=1 << 22):
        index.add(project(vectors.space.points(rows[part]), basis))
    return index


class FaissKind(Kind):
    def __init__(self, vectors: Vectors, arrays: dict[str, Array]) -> None:
        self.vectors = vectors
        self.basis = arrays.get("basis")
        self.compact = vectors.dropped
        self._saved = arrays.get("faiss")

    @staticmethod
    @abstractmethod
    def design(training: Training) -> tuple[Any, Array | None]:
        """A trained, empty Faiss index, and the basis to project its input on."""

    def parameters(self, effort: Effort) -> Any:
        """Made anew for each call, as Faiss crashes when two searches share them."""
        return None

    @classmethod
    def train(cls, training: Training) -> Self:
        index, basis = cls.design(training)
        kind = cls(training.vectors, {} if basis is None else {"basis": basis})
        kind.index = fill(index, training.vectors, basis)
        kind.compact = training.goal.compact
        return kind

    def extended(self, vectors: Vectors) -> Self:
        kind = type(self)(vectors, self.arrays())  # a copy, as this one may be in use
        with threads.for_faiss():
            fill(kind.index, vectors, self.basis)
        kind._saved = None
        return kind

    @cached_property
    def index(self) -> Any:
        """Read on first use, which keeps a memory-mapped load quick."""
        try:
            return faiss.deserialize_index(np.asarray(self._saved))
        except RuntimeError:
            raise FileError(
                f"Faiss {faiss.__version__} cannot read this index. "
                "Check it with `ann-knn info --verify`, then upgrade faiss-cpu or build it again."
            ) from None

    def arrays(self) -> dict[str, Array]:
        saved = faiss.serialize_index(self.index) if self._saved is None else self._saved
        return {"faiss": saved} | ({} if self.basis is None else {"basis": self.basis})

    def search(self, queries: Array, k: int, effort: Effort | None, ranked: bool = True) -> Found:
        assert effort is not None
        space, count = self.vectors.space, effort.get("candidates", k)
        probes = space.probes(queries)
        with threads.for_faiss(len(queries) * self.cost(effort) if len(queries) > 1 else 0):
            projected = project(probes, self.basis)
            scores, rows = self.index.search(projected, count, params=self.parameters(effort))
        if self.compact:
            discarded = np.maximum(squares(probes) - squares(projected), 0)
            estimates = space.estimates(queries, scores + discarded[:, None])
            return nearest(rows, np.where(rows < 0, np.inf, estimates), k)
        if not ranked and count == k:
            return Found(rows, scores)
        return self.vectors.rank(queries, rows, k)
