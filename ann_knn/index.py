"""The public index: vectors with ids, labels and metadata, whatever the kind."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike

from ann_knn import sharding
from ann_knn.collection import changes, maintenance, prediction
from ann_knn.collection.build import build
from ann_knn.collection.changes import Add, Change, Remove, Update
from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.request import BuildRequest, checked_config
from ann_knn.collection.schema import Schema
from ann_knn.collection.snapshot import Snapshot
from ann_knn.config import DEFAULT_K, DEFAULT_RECALL, IndexConfig, VoteOptions
from ann_knn.data.columns import Columns
from ann_knn.errors import InputError
from ann_knn.kinds.registry import check_kind
from ann_knn.results import Hits, Predictions, Records
from ann_knn.storage import container, files, info, manifest
from ann_knn.storage.upgrade import upgrade
from ann_knn.support import allocation, atomic_files, named_columns, validation
from ann_knn.support.types import Array, Filter, IdsLike, Json, PathLike, Table, VectorsLike
from ann_knn.voting.vote import Vote

if TYPE_CHECKING:
    from distributed import Client

_all_indexes: "WeakSet[Index]" = WeakSet()


class Index:
    """Vectors with ids, labels and metadata, which can be searched, classified by and changed.

    Make one with `Index.build` or `Index.load`. Any number of threads may search it while one
    changes it: a search sees one snapshot, and a change puts another in its place.

    Examples
    --------
    >>> from ann_knn import Index
    >>> index = Index.build([[0, 0], [1, 0], [5, 5]], "euclidean", labels=["a", "a", "b"], k=2)
    >>> index.search([0.9, 0]).ids.tolist()
    [[1, 0]]
    >>> index.add([[6, 5]], labels=["b"]).tolist()
    [3]
    >>> index.predict([5, 6]).labels.tolist()
    ['b']
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._engine = QueryEngine(snapshot)
        self._write_lock = Lock()
        self._spare = allocation.SpareCapacity()
        self._mapped_file: Path | None = None
        _all_indexes.add(self)

    # Building

    @classmethod
    def build(
        cls,
        X: VectorsLike,
        metric: str = "cosine",
        kind: str = "auto",
        ids: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        metadata: Table | None = None,
        k: int | str = DEFAULT_K,
        recall: float = DEFAULT_RECALL,
        seed: int = 0,
        *,
        standardize: bool = False,
        compact: bool = False,
        memory: int | str | None = None,
        queries: VectorsLike | None = None,
        sample_weight: ArrayLike | None = None,
        vote: VoteOptions | None = None,
        features: list[str] | None = None,
        layout: Json | None = None,
    ) -> Self:
        """Index the rows of `X`, tuned so that recall at `k` reaches `recall`.

        Parameters
        ----------
        X : array-like of shape (n_rows, dimensions)
        metric : {"cosine", "euclidean", "manhattan", "dot", "auto"}
            "auto" is cosine, unless the labels show Euclidean to be clearly more accurate.
        kind : str
            The kind of index; "auto" and "exact" choose one.
        ids : array-like of shape (n_rows,), optional
            Distinct integers or distinct strings. By default, the row numbers.
        labels : array-like of shape (n_rows,), optional
        metadata : mapping, data frame or Arrow table of columns, optional
        k : int, "sqrt" or "auto"
            "sqrt" is the root of the row count, rounded up. "auto" votes most accurately.
        recall : float
        seed : int
            For every random choice.
        standardize : bool
            Scale each column to mean 0 and deviation 1, in queries too.
        compact : bool
            Keep only PQ codes. Distances become estimates, and recall is reported, not promised.
        memory : int or str, optional
            The most to keep resident, such as "2GB". The rows then stay on disk.
        queries : array-like of shape (n_queries, dimensions), optional
            Real queries to calibrate on, in place of held-out rows.
        sample_weight : array-like of shape (n_rows,), optional
            What each row's vote is multiplied by. A row of weight zero does not vote.
        vote : VoteOptions, optional
            Calibrate `predict` now. Otherwise its first call does, for a uniform vote.
        features : list of str, optional
            The names of the dimensions. By default, those of the columns of `X`.
        layout : dict, optional
            Plain data about the source file, which `schema` gives back.
        """
        request = BuildRequest.from_arguments(
            X,
            metric=metric,
            kind=kind,
            ids=ids,
            labels=labels,
            metadata=metadata,
            k=k,
            recall=recall,
            seed=seed,
            standardize=standardize,
            compact=compact,
            memory=memory,
            queries=queries,
            sample_weight=sample_weight,
            vote=vote,
            features=features,
            layout=layout,
        )
        return cls(build(request))

    @classmethod
    def build_sharded(
        cls,
        X: VectorsLike,
        path: PathLike,
        shards: int,
        client: "Client | None" = None,
        **options: Any,
    ) -> Self:
        """Build an index and save it in several files.

        Parameters
        ----------
        X : array-like of shape (n_rows, dimensions)
        path : str or path
        shards : int
        client : distributed.Client, optional
            Its workers build and hold the shards.
        **options
            Those of `build`, with `memory` for each shard.
        """
        shards = validation.whole_number(shards, "shards")
        request = BuildRequest.from_arguments(X, shards=shards, **options)
        return cls(sharding.build(request, path, shards, client))

    # Searching

    def search(self, Q: VectorsLike, k: int | None = None, where: Filter | None = None) -> Hits:
        """Find the nearest rows to each query.

        Parameters
        ----------
        Q : array-like of shape (n_queries, dimensions) or (dimensions,)
        k : int, optional
            By default, the index's own.
        where : mapping, optional
            A value or a list of values for "label", "id" or metadata columns. If fewer than `k`
            rows match, the result is as wide as the number that do.
        """
        engine = self._engine
        found = engine.search_directly(Q, k) if where is None else None
        if found is None:
            k = engine.checked_k(k, engine.rows)
            found = engine.search(engine.prepare_queries(Q), k, engine.select(where))
        return Hits(found, engine.snapshot.columns)

    def search_by_id(self, ids: IdsLike, k: int | None = None, where: Filter | None = None) -> Hits:
        """Find the nearest other rows to each of these stored rows. See `search`."""
        engine = self._engine
        rows = engine.rows_with(ids).ravel()
        k = engine.checked_k(k, engine.rows - 1)
        return Hits(engine.search_stored(rows, k, engine.select(where)), engine.snapshot.columns)

    def search_voters(self, Q: VectorsLike | None = None, k: int | None = None) -> Hits:
        """Search as `search` does, but leave out the rows of weight zero.

        With no `Q`, every stored row is a query and leaves itself out.
        """
        engine = self._engine
        return Hits(engine.search_voters(Q, k), engine.snapshot.columns)

    def ids(self, where: Filter | None = None) -> Array:
        """Return the ids of the rows that match `where`, or of all rows."""
        engine = self._engine
        return engine.snapshot.columns.ids_at(np.flatnonzero(engine.select(where).mask))

    def get(self, ids: IdsLike) -> Records:
        """Return the stored vectors, labels and metadata of these ids."""
        engine = self._engine
        rows, columns = engine.rows_with(ids), engine.snapshot.columns
        vectors = engine.snapshot.vectors.dense("give them back").originals(rows)
        return Records(
            columns.ids_at(rows), vectors, columns.labels_at(rows), columns.metadata_at(rows)
        )

    # Predicting

    def predict(
        self,
        Q: VectorsLike,
        where: Filter | None = None,
        *,
        abstain: float | None = None,
        probabilities: bool = False,
        explain: bool = False,
    ) -> Predictions:
        """Let the neighbours of each query vote on its label. A tie goes to the first class.

        Parameters
        ----------
        Q : array-like of shape (n_queries, dimensions) or (dimensions,)
        where : mapping, optional
            Only the rows that match vote.
        abstain : float, optional
            Leave outliers unlabelled. This is the share of ordinary queries that are rejected.
        probabilities : bool
            Also return each class's share of the vote.
        explain : bool
            Also return those shares and the rows that voted.
        """
        engine = self._engine
        engine.snapshot.columns.require_labels()
        queries = engine.prepare_queries(Q)
        return prediction.predict(engine, queries, where, abstain, probabilities, explain)

    def average(
        self,
        Q: VectorsLike,
        columns: Sequence[str],
        k: int | None = None,
        vote: VoteOptions = VoteOptions(),  # noqa: B008 (it is immutable)
    ) -> Array:
        """Return the weighted mean of metadata columns over each query's neighbours.

        The result has shape (n_queries, n_columns). Of `vote`, the weights and temperature apply.
        """
        engine = self._engine
        weighting = Vote.from_options(vote, 1, self.metric)
        return prediction.average(engine, engine.search_voters(Q, k), weighting, columns)

    def novelty(self, Q: VectorsLike) -> Array:
        """Return each query's mean distance to its two nearest rows, of shape (n_queries,)."""
        engine = self._engine
        return engine.novelty(engine.prepare_queries(Q))

    def novelty_threshold(self, rate: float) -> float:
        """Return the novelty that this share of ordinary queries exceeds."""
        return self._engine.novelty_threshold(rate)

    def set_vote(self, k: int | str | None = None, vote: VoteOptions | None = None) -> None:
        """Change how `predict` votes, and calibrate that. What is not given stays as it is."""
        self._advance(lambda engine: prediction.with_vote_options(engine, k, vote))

    # Changing

    def add(
        self,
        X: VectorsLike,
        ids: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        metadata: Table | None = None,
        *,
        replace: bool = False,
        sample_weight: ArrayLike | None = None,
    ) -> Array:
        """Add rows, or one row, and return their ids.

        The arguments are as for `build`. Without `ids`, rows get numbers that no row has had. An
        id that is there already needs `replace`.
        """
        X = named_columns.in_order(X, self.snapshot.source.features)
        rows = validation.matrix(X, "X", allow_vector=True)
        added = Columns.from_values(
            len(rows), _listed(ids), _listed(labels), metadata, sample_weight
        )
        columns = self._apply(Add(rows, added, replace)).columns
        return columns.ids_at(np.arange(columns.rows - len(rows), columns.rows))

    def remove(self, ids: IdsLike) -> None:
        """Remove rows, or if an id is unknown, none. A saved file holds nothing of them."""
        self._apply(Remove(ids))

    def relabel(self, ids: IdsLike, labels: ArrayLike) -> None:
        """Give rows a label each, or one for all."""
        self._apply(Update(ids, labels))

    def rebuild(
        self, kind: str | None = None, recall: float | None = None, memory: int | str | None = None
    ) -> None:
        """Train afresh on the rows as they are now, with the same settings unless told others."""

        def retrained(engine: QueryEngine) -> Snapshot:
            snapshot, old = engine.snapshot, engine.snapshot.config
            changes.changeable_rows(snapshot)
            new_recall = old.recall if recall is None else recall
            config = checked_config(
                kind or old.kind, old.k, new_recall, old.seed, old.compact, memory or old.memory
            )
            check_kind(config.kind, self.metric)
            config = dataclasses.replace(config, queries=old.queries)
            return maintenance.retrain(snapshot, config, restandardize=True)

        self._advance(retrained)

    def _apply(self, change: Change) -> Snapshot:
        def changed(engine: QueryEngine) -> Snapshot:
            before = engine.snapshot
            after = changes.apply(before, change, engine.id_lookup, self._spare)
            return before if after is before else maintenance.maintain(after)

        return self._advance(changed)

    def _advance(self, make_next: Callable[[QueryEngine], Snapshot]) -> Snapshot:
        """Put the next snapshot in place. Writers take turns, and searches never wait."""
        with self._write_lock:
            engine = self._engine
            snapshot = make_next(engine)
            if snapshot is not engine.snapshot:
                self._engine = QueryEngine(snapshot, engine)
            return snapshot

    # Describing

    def __len__(self) -> int:
        return len(self._engine)

    def __repr__(self) -> str:
        return f"<Index: {len(self):,} x {self.dimensions}, {self.kind}, {self.metric}>"

    @property
    def snapshot(self) -> Snapshot:
        """Its present state, for `evaluate` and `audit`. This is not a stable interface."""
        return self._engine.snapshot

    @property
    def kind(self) -> str:
        """The kind of index that is in use."""
        return self.snapshot.kind_name

    @property
    def metric(self) -> str:
        """The name of the metric."""
        return self.snapshot.vectors.metric

    @property
    def dimensions(self) -> int:
        """The length of a row."""
        return self.snapshot.vectors.dimensions

    @property
    def config(self) -> IndexConfig:
        """The settings that it was built with."""
        return self.snapshot.config

    @property
    def standardizes(self) -> bool:
        """Whether columns are scaled to mean 0 and deviation 1."""
        return self.snapshot.vectors.scaler is not None

    @property
    def is_sharded(self) -> bool:
        """Whether its rows are in several files."""
        return isinstance(self.snapshot.segments.kind, sharding.Sharded)

    @property
    def schema(self) -> Schema:
        """What its columns are."""
        snapshot = self.snapshot
        return Schema(self.dimensions, *snapshot.source, snapshot.columns)

    @property
    def classes(self) -> Array:
        """The distinct labels, in order."""
        return self.snapshot.columns.require_labels().classes

    @property
    def vote(self) -> tuple[int, VoteOptions]:
        """How many neighbours vote in `predict`, and how."""
        vote = self._engine.voter.vote
        return vote.k, vote.to_options()

    @property
    def n_voters(self) -> int:
        """The number of rows whose weight is not zero."""
        return len(self._engine.weighted)

    @property
    def nbytes(self) -> int:
        """The size of its arrays, which is nearly that of its file."""
        return manifest.size(self.snapshot)

    def info(self) -> Json:
        """Return what `ann-knn info --json` prints."""
        return info.describe(self.snapshot)

    # Files

    def save(self, path: PathLike) -> None:
        """Write one file. If that fails, whatever was at `path` is left whole."""
        vote = self.snapshot.vote
        if vote and callable(vote.weights):
            raise InputError(
                "A weights function cannot be saved, as loading a file never runs code. "
                "Use uniform, distance or softmax weights, or pickle the classifier."
            )
        if self._mapped_file == Path(path).resolve():  # Windows cannot replace a mapped file
            self._advance(lambda engine: files.detached(engine.snapshot))
            self._mapped_file = None
        container.write(path, self._contents())
        sharding.discard(path)

    @classmethod
    def load(cls, path: PathLike, mmap: bool = False, client: "Client | None" = None) -> Self:
        """Open a saved index.

        Parameters
        ----------
        path : str or path
        mmap : bool
            Read the file in place, on demand, and skip the arrays' checksums. Otherwise the index
            is a copy, which does not depend on its file.
        client : distributed.Client, optional
            Its workers search a sharded index.
        """
        contents = manifest.read(path, mmap)
        if sharding.lists_shards(contents):
            return cls(sharding.load(path, contents, mmap, client))
        with container.damage_reported(path):
            index = cls(manifest.decode(contents, shared=mmap))
        index._mapped_file = Path(path).resolve() if mmap else None
        return index

    @classmethod
    @contextmanager
    def editing(cls, path: PathLike) -> Iterator[Self]:
        """Load, and save on leaving unless there is an error. Other editors wait their turn."""
        if atomic_files.is_locked_by_caller(path):
            raise InputError(
                f"{path} is being edited by the code around this call, which would save over "
                "these changes. Use the index that it opened."
            )
        with atomic_files.locked(path), allocation.spilling_beside(Path(path)):
            index = cls.load(path)
            loaded = index.snapshot
            yield index
            if index.snapshot is not loaded:
                index.save(path)

    @staticmethod
    @contextmanager
    def replacing(path: PathLike, force: bool = False) -> Iterator[None]:
        """Hold the lock on `path` while an index is built and saved there.

        Unless `force`, refuse to replace one that was changed after its build.
        """
        with atomic_files.locked(path), allocation.spilling_beside(Path(path)):
            if not force:
                files.check_unchanged(path)
            yield

    @staticmethod
    def is_index_file(path: PathLike) -> bool:
        """Say whether a file starts as a saved index does, damaged or not."""
        return container.is_index(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, tuple(self._contents())

    def _contents(self) -> container.Contents:
        if self.is_sharded:
            raise InputError("A sharded index is saved as it is built. Copy its file and folder.")
        snapshot = self.snapshot
        if snapshot.columns.live is not None:
            snapshot = self._advance(lambda engine: maintenance.purge_tombstones(engine.snapshot))
        return manifest.encode(snapshot)

    @classmethod
    def _restore(cls, saved_manifest: Json, arrays: dict[str, Array]) -> Self:
        """Users' pickles hold this method's name."""
        return cls(manifest.decode(upgrade(container.Contents(saved_manifest, arrays))))


def _listed(values: Any) -> Any:
    return [values] if np.isscalar(values) else values


def _renew_locks() -> None:
    for index in _all_indexes:
        index._write_lock = Lock()


if hasattr(os, "register_at_fork"):  # the thread that held a lock does not live on in a child
    os.register_at_fork(after_in_child=_renew_locks)
