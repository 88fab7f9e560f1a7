"""The public index: vectors with ids, labels and metadata, whatever the kind."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from ann_knn import checks, indexes, storage, tuning
from ann_knn.checks import Array
from ann_knn.columns import Columns
from ann_knn.errors import FileError
from ann_knn.indexes.base import Effort
from ann_knn.searcher import Searcher
from ann_knn.space import METRICS
from ann_knn.tuning import Tuned
from ann_knn.vectors import Vectors

SETTINGS = ("k", "recall", "seed", "vote", "features", "layout")  # saved just as they are


class Hits:
    """Neighbours as (n_queries, k) arrays, nearest first."""

    __slots__ = ("_columns", "_rows", "distances", "ids")

    def __init__(self, rows: Array, distances: Array, columns: Columns) -> None:
        self.ids = columns.ids_of(rows)
        self.distances = distances
        self._rows, self._columns = rows, columns

    @property
    def labels(self) -> Array | None:
        return self._columns.labels_of(self._rows)

    @property
    def metadata(self) -> dict[str, Array]:
        return self._columns.metadata_of(self._rows)

    def __repr__(self) -> str:
        return f"Hits(ids={self.ids!r}, distances={self.distances!r})"


@dataclass(frozen=True)
class Records:
    """Stored rows, in the order asked for."""

    ids: Array
    vectors: Array
    labels: Array | None
    metadata: dict[str, Array]


@dataclass(eq=False, repr=False)
class Index:
    """Make one with `Index.build` or `Index.load`. Any number of threads may search it at once."""

    searcher: Searcher
    columns: Columns
    k: int
    recall: float
    seed: int
    tuned: Tuned
    vote: dict[str, Any] | None = None  # a classifier's settings, which travel in the same file
    features: list[str] | None = None  # the names of the dimensions
    layout: dict[str, Any] | None = None  # the columns of the text file that it was built from

    @classmethod
    def build(
        cls,
        X: Any,
        metric: str = "cosine",
        kind: str = "auto",
        ids: Any = None,
        labels: Any = None,
        metadata: Any = None,
        k: int = 10,
        recall: float = 0.99,
        seed: int = 0,
        *,
        standardize: bool = False,
        compact: bool = False,
    ) -> Self:
        """Index the rows of `X`, tuned so that recall at `k` reaches `recall`.

        `standardize` scales each column to mean 0 and deviation 1, in queries too. `compact`
        keeps only PQ codes: distances become estimates, and recall is reported, not promised.
        """
        k, seed = checks.whole(k, "k"), checks.whole(seed, "seed", least=0)
        recall = checks.share(recall, "recall")
        indexes.check(kind, checks.choice(metric, "metric", METRICS), compact)
        vectors = Vectors.prepare(X, metric, standardize)
        columns = Columns.of(len(vectors), ids, labels, metadata)
        searcher, tuned = tuning.build(vectors, kind, k, recall, seed, compact)
        searcher.release()
        if compact:
            vectors.drop()
        return cls(searcher, columns, k, recall, seed, tuned, features=checks.column_names(X))

    def search(self, Q: Any, k: int | None = None) -> Hits:
        """The `k` nearest rows to each query, or to one vector. `k` defaults to the index's own."""
        rows = self.columns.rows
        k = min(self.k, rows) if k is None else checks.neighbours(k, rows)
        queries = self.searcher.vectors.admit(checks.in_order(Q, self.features))
        return Hits(*self.searcher.search(queries, k, self.effort(k)), self.columns)

    def effort(self, k: int) -> Effort | None:
        """The calibrated effort, raised in proportion for more neighbours than it was tuned for."""
        effort = self.tuned.effort
        if effort is None or k <= self.k:
            return effort
        return self.searcher.scaled(effort, k / self.k, k)

    def get(self, ids: Any) -> Records:
        """The stored vectors, labels and metadata of these ids."""
        columns, rows = self.columns, self.columns.rows_of(ids)
        vectors = self.searcher.vectors.originals(rows)
        return Records(
            columns.ids_of(rows), vectors, columns.labels_of(rows), columns.metadata_of(rows)
        )

    def __len__(self) -> int:
        return self.columns.rows

    @property
    def kind(self) -> str:
        return self.searcher.kind.name

    @property
    def metric(self) -> str:
        return self.searcher.vectors.space.metric

    @property
    def dimensions(self) -> int:
        return self.searcher.vectors.dimensions

    @property
    def nbytes(self) -> int:
        """The size of its arrays, which is nearly that of its file."""
        return sum(array.nbytes for array in self._state()[1].values())

    def info(self) -> dict[str, Any]:
        """What `ann-knn info --json` prints."""
        classes = self.columns.classes
        return {
            "rows": len(self),
            "dimensions": self.dimensions,
            "classes": [] if classes is None else classes.tolist(),
            "kind": self.kind,
            "metric": self.metric,
            "k": self.vote["k"] if self.vote else self.k,
            "settings": self.searcher.settings(self.tuned.effort),
            "recall": self.recall,
            "measured_recall": self.tuned.measured,
            "vote": self.vote,
            "standardize": self.searcher.vectors.standard is not None,
            "compact": self.searcher.compact,
            "features": self.features,
            "metadata": list(self.columns.metadata),
            "bytes": self.nbytes,
            "format_version": storage.FORMAT_VERSION,
        }

    def __repr__(self) -> str:
        return f"<Index: {len(self):,} x {self.dimensions}, {self.kind}, {self.metric}, k={self.k}>"

    def save(self, path: storage.PathLike) -> None:
        """Write one file. If that fails, whatever was at `path` is left whole."""
        storage.write(path, *self._state())

    @classmethod
    def load(cls, path: storage.PathLike, mmap: bool = False) -> Self:
        """Open a saved index. `mmap` reads rows on demand and skips the arrays' checksums."""
        manifest, arrays = storage.read(path, mmap)
        with storage.damage_reported(path):
            return cls._restore(manifest, arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, self._state()

    def _state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        manifest = {name: getattr(self, name) for name in SETTINGS}
        manifest |= {"kind": self.kind, "tuned": asdict(self.tuned), "faiss": indexes.FAISS_VERSION}
        manifest["vectors"], vectors = self.searcher.vectors.state()
        manifest["columns"], columns = self.columns.state()
        parts = {"vectors": vectors, "columns": columns, "kind": self.searcher.kind.arrays()}
        return manifest, {
            f"{part}/{name}": array for part in parts for name, array in parts[part].items()
        }

    @classmethod
    def _restore(cls, manifest: dict[str, Any], arrays: dict[str, Array]) -> Self:
        parts: dict[str, dict[str, Array]] = {"vectors": {}, "columns": {}, "kind": {}}
        for path, array in arrays.items():
            part, name = path.split("/")
            parts[part][name] = np.asarray(array)
        kind = indexes.KINDS.get(manifest["kind"])
        if kind is None or kind.unavailable:
            reason = kind.unavailable if kind else "it is from a newer release. Upgrade ann-knn."
            raise FileError(
                f"This index is of kind {manifest['kind']}, which is not available: {reason}"
            )
        vectors = Vectors.restore(manifest["vectors"], parts["vectors"])
        return cls(
            Searcher(kind(vectors, parts["kind"]), vectors.dropped),
            Columns.restore(manifest["columns"], parts["columns"]),
            tuned=Tuned(**manifest["tuned"]),
            **{name: manifest[name] for name in SETTINGS},
        )
