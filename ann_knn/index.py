"""The public index: vectors with ids, labels and metadata, whatever the kind."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, Self
from weakref import WeakSet

import numpy as np

from ann_knn import (
    atomic_files,
    changes,
    checks,
    describing,
    filters,
    indexes,
    memory,
    named_columns,
    saving,
    sharding,
    storage,
)
from ann_knn.checks import Array
from ann_knn.columns import Columns
from ann_knn.errors import InputError
from ann_knn.goal import RECALL, Goal
from ann_knn.job import Job
from ann_knn.results import Hits, Records
from ann_knn.snapshot import Snapshot

_indexes: "WeakSet[Index]" = WeakSet()


def _free_locks() -> None:
    for index in _indexes:
        index._lock = Lock()


if hasattr(os, "register_at_fork"):  # the thread that held a lock does not live on in a child
    os.register_at_fork(after_in_child=_free_locks)


class Index:
    """Make one with `Index.build` or `Index.load`.

    Any number of threads may search it while one changes it: a search sees one snapshot, and a
    change puts another in its place.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._lock = snapshot, Lock()
        self._mapped_file: Path | None = None
        _indexes.add(self)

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
    ) -> Self:
        """Index the rows of `X`, tuned so that recall at `k` reaches `recall`.

        `standardize` scales each column to mean 0 and deviation 1, in queries too. `compact`
        keeps only PQ codes: distances become estimates, and recall is reported, not promised.
        `memory`, such as "2GB", bounds what stays resident; the rows are then kept on disk.
        `queries` are calibrated on in place of held-out rows.
        """
        job = Job.checked(
            X,
            metric,
            kind,
            ids,
            labels,
            metadata,
            k,
            recall,
            seed,
            standardize=standardize,
            compact=compact,
            memory=memory,
            queries=queries,
        )
        return cls(job.run())

    @classmethod
    def build_sharded(
        cls, X: Any, path: atomic_files.PathLike, shards: int, client: Any = None, **options: Any
    ) -> Self:
        """Build and save in several files, on a Dask client's workers if there is one.

        The options are those of `build`, with `memory` for each shard.
        """
        return cls(sharding.build(Job.checked(X, **options), path, shards, client))

    def search(self, Q: Any, k: int | None = None, where: Any = None) -> Hits:
        """The `k` nearest rows to each query, or to one vector. `k` defaults to the index's own.

        `where` gives a value or a list of values for "label", "id" or metadata columns. If fewer
        than `k` rows match, the result is as wide as the number that do.
        """
        now = self.snapshot
        searcher, k, effort = now.prepared(k, where)
        return Hits(*searcher.search(now.admit(Q), k, effort), now.columns)

    def search_by_id(self, ids: Any, k: int | None = None, where: Any = None) -> Hits:
        """The `k` nearest other rows to each of these stored rows."""
        now = self.snapshot
        rows = now.columns.rows_of(ids).ravel()
        searcher, k, effort = now.prepared(k, where, leaving_out=rows)
        return Hits(*searcher.search_stored(rows, k, effort), now.columns)

    def ids(self, where: Any = None) -> Array:
        """Those of all rows, or of the rows that match."""
        columns = self.snapshot.columns
        return columns.ids_of(np.flatnonzero(filters.matching(columns, filters.parsed(where))))

    def add(
        self,
        X: Any,
        ids: Any = None,
        labels: Any = None,
        metadata: Any = None,
        *,
        replace: bool = False,
        sample_weight: Any = None,
    ) -> Array:
        """Add rows and return their ids. An id that is there already needs `replace`."""
        now = self.snapshot
        rows = checks.matrix(named_columns.in_order(X, now.features), "X", vector=True)
        ids, labels = ([one] if np.isscalar(one) else one for one in (ids, labels))
        more = Columns.of(len(rows), ids, labels, metadata, sample_weight)
        columns = self._change(lambda now: changes.add(now, rows, more, replace)).columns
        return columns.ids_of(np.arange(columns.rows - len(rows), columns.rows))

    def remove(self, ids: Any) -> None:
        """Remove rows, or if an id is unknown, none. A saved file holds nothing of them."""
        self._change(lambda now: changes.remove(now, np.unique(now.columns.rows_of(ids))))

    def relabel(self, ids: Any, labels: Any) -> None:
        """Give rows a label each, or one for all."""
        self._change(lambda now: changes.relabel(now, now.columns.rows_of(ids).ravel(), labels))

    def rebuild(
        self, kind: str | None = None, recall: float | None = None, memory: int | str | None = None
    ) -> None:
        """Train afresh on the rows as they are now, with the same settings unless told others."""
        old = self.snapshot.goal
        recall = old.recall if recall is None else recall
        goal = Goal.checked(kind or old.kind, old.k, recall, old.seed, False, memory or old.memory)
        indexes.check(goal.kind, self.metric)
        self._change(
            lambda now: changes.rebuilt(
                now, dataclasses.replace(goal, queries=now.goal.queries), True
            )
        )

    def _change(self, change: Callable[[Snapshot], Snapshot]) -> Snapshot:
        if reason := self.snapshot.searcher.read_only:
            raise InputError(f"{reason}, so it cannot be changed. Build it again from its data.")
        return self.update(change)

    def update(self, change: Callable[[Snapshot], Snapshot]) -> Snapshot:
        """Put a changed snapshot in place. Changes take turns; searches never wait."""
        with self._lock:
            self.snapshot = change(self.snapshot)
            return self.snapshot

    def get(self, ids: Any) -> Records:
        """The stored vectors, labels and metadata of these ids."""
        now = self.snapshot
        columns, rows = now.columns, now.columns.rows_of(ids)
        vectors = now.vectors.originals(rows)
        return Records(
            columns.ids_of(rows), vectors, columns.labels_of(rows), columns.metadata_of(rows)
        )

    def __len__(self) -> int:
        return len(self.snapshot)

    @property
    def kind(self) -> str:
        return self.snapshot.kind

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
        return describing.facts(self.snapshot)

    def __repr__(self) -> str:
        return f"<Index: {len(self):,} x {self.dimensions}, {self.kind}, {self.metric}>"

    def save(self, path: atomic_files.PathLike) -> None:
        """Write one file. If that fails, whatever was at `path` is left whole."""
        if self.snapshot.vote and callable(self.snapshot.vote.weights):
            raise InputError(
                "A weights function cannot be saved, as loading a file never runs code. "
                "Use uniform, distance or softmax weights, or pickle the classifier."
            )
        if self._mapped_file == Path(path).resolve():  # Windows cannot replace a mapped file
            self.update(_unmapped)
            self._mapped_file = None
        storage.write(path, *self._state())
        sharding.discard(path)

    @classmethod
    def load(cls, path: atomic_files.PathLike, mmap: bool = False, client: Any = None) -> Self:
        """Open a saved index. `mmap` reads rows on demand and skips the arrays' checksums.

        A sharded index is searched on the workers of a Dask `client`, or else in this process.
        """
        manifest, arrays = storage.read(path, mmap)
        if "shards" in manifest:
            return cls(sharding.restore(path, manifest, arrays, mmap, client))
        with storage.damage_reported(path):
            index = cls(saving.restore(manifest, arrays, shared=mmap))
        index._mapped_file = Path(path).resolve() if mmap else None
        return index

    @classmethod
    @contextmanager
    def editing(cls, path: atomic_files.PathLike) -> Iterator[Self]:
        """Load, and save on leaving unless there is an error. Other editors wait their turn."""
        if atomic_files.is_locked_by_caller(path):
            raise InputError(
                f"{path} is being edited by the code around this call, which would save over "
                "these changes. Use the index that it opened."
            )
        with atomic_files.locked(path), memory.spilling_beside(Path(path)):
            index = cls.load(path)
            loaded = index.snapshot
            yield index
            if index.snapshot is not loaded:
                index.save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, self._state()

    def _state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        now = self.snapshot
        if isinstance(now.searcher.kind, sharding.Sharded):
            raise InputError("A sharded index is saved as it is built. Copy its file and folder.")
        return saving.state(now if now.columns.live is None else self.update(changes.purged))

    @classmethod
    def _restore(cls, manifest: dict[str, Any], arrays: dict[str, Array]) -> Self:
        return cls(saving.restore(manifest, arrays))


def _unmapped(now: Snapshot) -> Snapshot:
    """A copy that holds none of its file's pages."""
    manifest, arrays = saving.state(changes.purged(now))
    on_disk = now.goal.memory is not None
    copies = {name: memory.gathered(a.shape, a.dtype, [a], on_disk) for name, a in arrays.items()}
    return saving.restore(manifest, copies)
