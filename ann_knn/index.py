"""The public index: vectors with ids, labels and metadata, whatever the kind."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from ann_knn import checks, choosing, indexes, saving, storage, streams
from ann_knn.checks import Array
from ann_knn.columns import Columns
from ann_knn.errors import InputError
from ann_knn.goal import RECALL, Goal
from ann_knn.searcher import MOST_HELD_OUT
from ann_knn.snapshot import Snapshot
from ann_knn.space import METRICS
from ann_knn.vectors import Vectors
from ann_knn.votes import Vote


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


class Index:
    """Make one with `Index.build` or `Index.load`. Any number of threads may search it at once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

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
        recall: float = RECALL,
        seed: int = 0,
        *,
        standardize: bool = False,
        compact: bool = False,
        memory: int | str | None = None,
        queries: Any = None,
        vote: Vote | None = None,
    ) -> Self:
        """Index the rows of `X`, tuned so that recall at `k` reaches `recall`.

        `standardize` scales each column to mean 0 and deviation 1, in queries too. `compact`
        keeps only PQ codes: distances become estimates, and recall is reported, not promised.
        `memory`, such as "2GB", bounds what stays resident; the rows are then kept on disk.
        `queries` are calibrated on in place of held-out rows. `vote` is the classifier's.
        """
        goal = Goal.checked(kind, k, recall, seed, compact, memory)
        indexes.check(kind, checks.choice(metric, "metric", METRICS), compact)
        features, X = checks.column_names(X), streams.rows(X, "X")
        choosing.check_memory(goal, *X.shape)
        columns = Columns.of(len(X), ids, labels, metadata)
        vectors = Vectors.prepare(X, metric, standardize, on_disk=memory is not None)
        if queries is not None:
            queries = vectors.admit(checks.in_order(queries, features))
            some = np.random.default_rng(goal.seed).permutation(len(queries))[:MOST_HELD_OUT]
            goal = replace(goal, queries=queries[some])
        return cls(replace(Snapshot.build(vectors, columns, goal, vote), features=features))

    def search(self, Q: Any, k: int | None = None) -> Hits:
        """The `k` nearest rows to each query, or to one vector. `k` defaults to the index's own."""
        now = self.snapshot
        k = min(now.goal.k, len(now)) if k is None else checks.neighbours(k, len(now))
        queries = now.vectors.admit(checks.in_order(Q, now.features))
        return Hits(*now.searcher.search(queries, k, now.effort(k)), now.columns)

    def get(self, ids: Any) -> Records:
        """The stored vectors, labels and metadata of these ids."""
        now = self.snapshot
        columns, rows = now.columns, now.columns.rows_of(ids)
        vectors = now.vectors.originals(rows)
        return Records(
            columns.ids_of(rows), vectors, columns.labels_of(rows), columns.metadata_of(rows)
        )

    def settled(self) -> Snapshot:
        return self.snapshot

    def __len__(self) -> int:
        return len(self.snapshot)

    @property
    def kind(self) -> str:
        return self.snapshot.searcher.kind.name

    @property
    def metric(self) -> str:
        return self.snapshot.vectors.space.metric

    @property
    def dimensions(self) -> int:
        return self.snapshot.vectors.dimensions

    @property
    def nbytes(self) -> int:
        """The size of its arrays, which is nearly that of its file."""
        return saving.size(self.snapshot)

    def info(self) -> dict[str, Any]:
        """What `ann-knn info --json` prints."""
        now = self.snapshot
        goal, classes, tuned = now.goal, now.columns.classes, now.tuned
        return {
            "rows": len(now),
            "dimensions": self.dimensions,
            "classes": [] if classes is None else classes.tolist(),
            "kind": now.searcher.kind.name,
            "asked_for": goal.kind,
            "metric": self.metric,
            "k": now.vote.k if now.vote else goal.k,
            "settings": now.searcher.settings(tuned.effort),
            "recall": goal.recall,
            "measured_recall": tuned.measured,
            "evidence": asdict(tuned),
            "calibrated_on": "held-out rows" if goal.queries is None else "supplied queries",
            "vote": now.vote and vars(now.vote) | {"plan": asdict(now.plan)},
            "standardize": now.vectors.standard is not None,
            "compact": goal.compact,
            "features": now.features,
            "metadata": list(now.columns.metadata),
            "bytes": saving.size(now),
            "memory": goal.memory,
            "resident_bytes": now.searcher.resident(),
            "format_version": storage.FORMAT_VERSION,
        }

    def __repr__(self) -> str:
        return f"<Index: {len(self):,} x {self.dimensions}, {self.kind}, {self.metric}>"

    def save(self, path: storage.PathLike) -> None:
        """Write one file. If that fails, whatever was at `path` is left whole."""
        if self.snapshot.vote and callable(self.snapshot.vote.weights):
            raise InputError(
                "A weights function cannot be saved, as loading a file never runs code. "
                "Use uniform, distance or softmax weights, or pickle the classifier."
            )
        storage.write(path, *saving.state(self.snapshot))

    @classmethod
    def load(cls, path: storage.PathLike, mmap: bool = False) -> Self:
        """Open a saved index. `mmap` reads rows on demand and skips the arrays' checksums."""
        manifest, arrays = storage.read(path, mmap)
        with storage.damage_reported(path):
            return cls._restore(manifest, arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, saving.state(self.snapshot)

    @classmethod
    def _restore(cls, manifest: dict[str, Any], arrays: dict[str, Array]) -> Self:
        return cls(saving.restore(manifest, arrays))
