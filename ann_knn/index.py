"""The public index: vectors with ids, labels and metadata, whatever the kind."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID

import numpy as np
from numpy.typing import ArrayLike

from ann_knn import sharding
from ann_knn.collection import intake, maintenance, models, prediction, retrieval, syncing
from ann_knn.collection.arguments import BuildArguments, checked_config
from ann_knn.collection.build import build, start_empty
from ann_knn.collection.schema import Schema
from ann_knn.collection.snapshot import Snapshot
from ann_knn.collection.state import State
from ann_knn.config import DEFAULT_K, DEFAULT_RECALL, IndexConfig, Regression, VoteOptions
from ann_knn.data.scanned import ScannedVectors
from ann_knn.errors import InputError
from ann_knn.results import Hits, Predictions, RadiusHits, Records, Synced
from ann_knn.storage import container, files, info, journal, manifest
from ann_knn.storage.export import export
from ann_knn.storage.session import Session
from ann_knn.storage.upgrade import upgrade
from ann_knn.support import allocation, atomic_files, images, texts, validation
from ann_knn.support.types import Array, Filter, IdsLike, Json, Metadata, PathLike, VectorsLike
from ann_knn.voting.vote import Vote

if TYPE_CHECKING:
    from distributed import Client


class Index:
    """Vectors with ids, labels and metadata, which can be searched, classified by and changed.

    Make one with `build`, `empty`, `load` or `open`. Any number of threads may search it while
    one changes it: a search sees one snapshot, and a change puts another in its place.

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

    def __init__(self, snapshot: Snapshot | State) -> None:
        self._state = snapshot if isinstance(snapshot, State) else State(snapshot)
        weakref.finalize(self, self._state.abandon_maintenance).atexit = False
        self._mapped_file: Path | None = None
        self._session: Session | None = None

    # Building

    @classmethod
    def build(
        cls,
        X: VectorsLike,
        metric: str | Sequence[str] | None = None,
        kind: str = "auto",
        ids: IdsLike | None = None,
        labels: ArrayLike | None = None,
        metadata: Metadata | None = None,
        k: int | str = DEFAULT_K,
        recall: float = DEFAULT_RECALL,
        seed: int = 0,
        *,
        standardize: bool | None = False,
        compact: bool = False,
        memory: int | str | None = None,
        queries: VectorsLike | None = None,
        sample_weight: ArrayLike | None = None,
        vote: VoteOptions | None = None,
        features: list[str] | None = None,
        layout: Json | None = None,
        metric_params: Json | None = None,
        embed: PathLike | None = None,
        target: str | Sequence[str] | None = None,
        mode: str | None = None,
        defer: bool = False,
    ) -> Self:
        """Index the rows of `X`, tuned so that recall at `k` reaches `recall`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, dimensions)
            The rows.
        metric : {"cosine", "euclidean", "manhattan", "dot", "learned", "auto"} or list, optional
            By default cosine, or the one that a model declares. "learned" is fitted to the labels
            or the target, and takes numbers in any units, categories and gaps. "auto" is the most
            accurate of cosine, Euclidean and, for a table, "learned"; a list names others to choose
            among. Any other metric of scikit-learn's works too, by exact search.
        kind : str, default="auto"
            The kind of index; "auto", "exact" and "one-off" choose one.
        ids : array-like of shape (n_rows,), optional
            Distinct integers or distinct strings. By default, the row numbers.
        labels : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Each row's class, for `predict`.
        metadata : mapping, data frame or Arrow table of columns, or list of records, optional
            Other values of each row, for filters and for display.
        k : int, "sqrt" or "auto", default=10
            How many neighbours are found. "sqrt" is the root of the row count, rounded up, and
            "auto" is the k that votes most accurately.
        recall : float, default=0.99
            The share of the true k nearest rows that searches must find.
        seed : int, default=0
            The seed of every random choice.
        standardize : bool or None, default=False
            Scale each column to mean 0 and deviation 1, in queries too. With labels or a target,
            None does so if that is clearly more accurate.
        compact : bool, default=False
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
        metric_params : dict, optional
            The parameters of a metric of scikit-learn's.
        embed : str or path, optional
            A sentence-transformers model, by its name on the Hugging Face Hub or its folder. `X`
            is then a list of texts, which are kept as the metadata column "text". Every method
            that takes vectors then takes texts too. `X` may also be the `Path` of a folder of
            documents, or Pillow images, or vectors that the model made from the metadata "text".
        target : str or list of str, optional
            The metadata column of numbers that `estimate` is to predict, in place of labels.
        mode : {"vector", "keyword", "hybrid"}, optional
            How `search` treats a text unless it is told. It is "hybrid" for a folder of documents.
        defer : bool, default=False
            Leave the training of a large index until its first search, which `neighbor_graph` may
            never need. Searches are exact until that has finished.
        """
        arguments = BuildArguments(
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
            metric_params=metric_params,
            embed=embed,
            target=target,
            mode=mode,
        )
        return cls(build(arguments.request(), defer))

    @classmethod
    def empty(
        cls,
        dimensions: int | None = None,
        metric: str | None = None,
        kind: str = "auto",
        k: int = DEFAULT_K,
        recall: float = DEFAULT_RECALL,
        seed: int = 0,
        *,
        memory: int | str | None = None,
        embed: PathLike | None = None,
        mode: str = "vector",
    ) -> Self:
        """Return an index of no rows, which trains itself as `add` makes it grow.

        The first rows decide the type of the ids, and whether there are labels. The other
        arguments are as for `build`. With `embed`, the model gives the dimensions. Rows of over
        262,144 dimensions are kept sparse.
        """
        config = checked_config(kind, k, recall, seed, False, memory)
        return cls(start_empty(dimensions, metric, config, embed, mode))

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
            The rows.
        path : str or path
            The file that lists the shards, which go into a folder beside it.
        shards : int
            How many files hold the rows.
        client : distributed.Client, optional
            Its workers build and hold the shards.
        **options
            Those of `build`, with `memory` for each shard.
        """
        shards = validation.whole_number(shards, "shards")
        request = BuildArguments(X, shards=shards, **options).request()
        return cls(sharding.build(request, path, shards, client))

    # Searching

    def search(
        self,
        Q: VectorsLike,
        k: int | None = None,
        where: Filter | None = None,
        *,
        exact: bool = False,
        mode: str | None = None,
        group_by: str | None = None,
        text: str | Sequence[str] | None = None,
    ) -> Hits:
        """Find the nearest rows to each query, or those that best match its words.

        Parameters
        ----------
        Q : array-like of shape (n_queries, dimensions) or (dimensions,)
            The queries, or texts if the index has a model.
        k : int, optional
            By default, the index's own. If there are fewer rows, the result has them all.
        where : mapping, optional
            Conditions on "label", "id" or metadata columns, such as `{"year": {"$gte": 2020}}`. If
            fewer than `k` rows match, the result is as wide as the number that do.
        exact : bool, default=False
            Find the true neighbours, in place of keeping the promised recall.
        mode : {"vector", "keyword", "hybrid"}, optional
            Rank by distance, by BM25 on the metadata "text", or by both. By default, the index's
            own for texts. A query is only ever words, and has no syntax.
        group_by : str, optional
            A metadata column, or "label". The result is the best row of each of the k best groups.
        text : str or list of str, optional
            The words of queries that are given as vectors. The search is then hybrid by default.
        """
        engine = self._state.serving()
        is_plain = not (exact or mode or group_by or text is not None)
        if is_plain and (found := engine.search_directly(Q, k, engine.select(where))):
            return Hits(found, engine.snapshot.columns)
        return retrieval.search(self._state, Q, k, where, exact, mode, group_by, text)

    def search_radius(
        self, Q: VectorsLike, radius: float, where: Filter | None = None
    ) -> RadiusHits:
        """Find every row whose distance from a query is at most `radius`, exactly.

        A result of over 100 million rows in all is refused. See `search` for the rest.
        """
        engine = self._state.engine
        found = engine.search_radius(engine.prepare_queries(Q), radius, engine.select(where))
        return RadiusHits(*found, engine.snapshot.columns)

    def search_by_id(
        self,
        ids: IdsLike,
        k: int | None = None,
        where: Filter | None = None,
        *,
        exact: bool = False,
    ) -> Hits:
        """Find the nearest other rows to each of these stored rows. See `search`."""
        engine = self._state.serving()
        rows = engine.rows_with(ids).ravel()
        found = engine.search_stored(rows, engine.checked_k(k), engine.select(where), exact)
        return Hits(found, engine.snapshot.columns)

    def search_radius_by_id(
        self, ids: IdsLike, radius: float, where: Filter | None = None
    ) -> RadiusHits:
        """Find the other rows within `radius` of each of these stored rows. See `search_radius`."""
        engine = self._state.engine
        rows = engine.rows_with(ids).ravel()
        queries = engine.snapshot.vectors.full("search by radius").data[rows]
        found = engine.search_radius(queries, radius, engine.select(where)).without(rows)
        return RadiusHits(*found, engine.snapshot.columns)

    def search_voters(self, Q: VectorsLike | None = None, k: int | None = None) -> Hits:
        """Search as `search` does, but leave out the rows of weight zero.

        With no `Q`, every stored row is a query and leaves itself out.
        """
        engine = self._state.serving()
        return Hits(engine.search_voters(Q, k), engine.snapshot.columns)

    def neighbor_graph(self, k: int | None = None) -> Hits:
        """Find the nearest rows to every stored row, itself included, faster than `search` does."""
        engine = self._state.engine
        k = min(engine.checked_k(k), len(engine))
        found = engine.joined_with_own(k)
        if found is None:
            self.wait_for_maintenance()
            engine = self._state.engine
            rows = engine.snapshot.vectors.full("query with its own rows").data
            found = engine.search(
                rows[engine.snapshot.columns.live_rows()], k, engine.searcher.live
            )
        return Hits(found, engine.snapshot.columns)

    def ids(self, where: Filter | None = None) -> Array:
        """Return the ids of the rows that match `where`, or of all rows."""
        engine = self._state.engine
        return engine.snapshot.columns.ids_at(np.flatnonzero(engine.select(where).mask))

    def get(self, ids: IdsLike, missing: str = "error") -> Records:
        """Return the stored vectors, labels and metadata of these ids.

        With `missing="ignore"`, an id that no row has is left out.
        """
        engine = self._state.engine
        rows, columns = engine.rows_with(ids, missing), engine.snapshot.columns
        vectors = engine.snapshot.originals(rows)
        metadata = columns.metadata_at(rows), columns.metadata_at(rows, private=True)
        return Records(columns.ids_at(rows), vectors, columns.labels_at(rows), *metadata)

    def embed(self, values: str | Sequence[str], as_queries: bool = False) -> Array:
        """Return the vectors of texts or images, with the model's prompt for rows or queries."""
        values = values if images.are_images(values) else texts.listed(values)
        return np.asarray(self.snapshot.source.vectors_of(values, as_queries))

    # Predicting

    def predict(
        self,
        Q: VectorsLike | None,
        where: Filter | None = None,
        *,
        abstain: float | None = None,
        min_confidence: float | None = None,
        coverage: float | None = None,
        probabilities: bool = False,
        explain: bool = False,
    ) -> Predictions:
        """Let the neighbours of each query vote on its label. A tie goes to the first class.

        Parameters
        ----------
        Q : array-like of shape (n_queries, dimensions) or (dimensions,)
            With None, every stored row is a query and leaves itself out.
        where : mapping, optional
            Only the rows that match vote.
        abstain : float, optional
            Leave outliers unlabelled. This is the share of ordinary queries that are rejected.
        min_confidence : float, optional
            Leave the queries unlabelled whose confidence is lower.
        coverage : float, optional
            Also return sets of labels, which hold the true label for this share of queries.
        probabilities : bool, default=False
            Also return each class's share of the vote.
        explain : bool, default=False
            Also return those shares and the rows that voted.
        """
        return prediction.predict(
            self._state.serving(),
            Q,
            where,
            abstain=abstain,
            min_confidence=min_confidence,
            coverage=coverage,
            probabilities=probabilities,
            explain=explain,
        )

    def estimate(self, Q: VectorsLike | None, where: Filter | None = None) -> Array:
        """Predict the index's `target`, as the weighted mean over each query's neighbours.

        The result has shape (n_queries,), or (n_queries, n_targets) for several targets. The
        arguments are as for `predict`.
        """
        return prediction.estimate(self._state.serving(), Q, where)

    def average(
        self,
        Q: VectorsLike | None,
        columns: Sequence[str],
        k: int | None = None,
        vote: VoteOptions = VoteOptions(),  # noqa: B008 (it is immutable)
    ) -> Array:
        """Return the weighted mean of metadata columns over each query's neighbours.

        The result has shape (n_queries, n_columns). Of `vote`, the weights and temperature apply.
        """
        engine = self._state.serving()
        vote.check_for_averaging(self.metric)
        found = engine.search_voters(Q, k)
        weighting = Vote.from_options(vote, found.rows.shape[1], self.metric)
        return prediction.average(engine, found, weighting, columns)

    def novelty(self, Q: VectorsLike) -> Array:
        """Return each query's mean distance to its two nearest rows, of shape (n_queries,)."""
        engine = self._state.engine
        return engine.novelty(engine.prepare_queries(Q, as_rows=True), engine.weighted)

    def novelty_threshold(self, rate: float) -> float:
        """Return the novelty that this share of ordinary queries exceeds."""
        engine = self._state.engine
        return engine.novelty_threshold(rate, engine.weighted)

    def set_vote(self, k: int | str | None = None, vote: VoteOptions | None = None) -> None:
        """Change how `predict` votes, and calibrate that. What is not given stays as it is."""
        self._state.advance(lambda engine: prediction.with_vote_options(engine, k, vote))

    # Changing

    def add(
        self,
        X: VectorsLike,
        ids: IdsLike | None = None,
        labels: ArrayLike | None = None,
        metadata: Metadata | None = None,
        *,
        replace: bool = False,
        sample_weight: ArrayLike | None = None,
    ) -> Array:
        """Add rows, or one row, and return their ids.

        The arguments are as for `build`. Without `ids`, rows get numbers that no row has had. An
        id that is there already needs `replace`.
        """
        if intake.is_nothing(X):
            return self.snapshot.columns.ids_at(np.arange(0))
        added = intake.addition(self.snapshot, X, ids, labels, metadata, sample_weight, replace)
        columns = self._state.change(lambda _: added)[1].columns
        return columns.ids_at(np.arange(columns.rows - len(added.vectors), columns.rows))

    def remove(
        self, ids: IdsLike | None = None, *, where: Filter | None = None, missing: str = "error"
    ) -> int:
        """Remove the rows that have these ids, or else those that match, and return how many.

        If an id is unknown none is removed, unless `missing="ignore"`. A saved file holds nothing
        of a removed row.
        """
        removal, _ = self._state.change(lambda engine: intake.removal(engine, ids, where, missing))
        return len(removal.ids)

    def update(
        self, ids: IdsLike, labels: ArrayLike | None = None, metadata: Metadata | None = None
    ) -> None:
        """Give rows new labels or metadata. What is not given stays as it is.

        Parameters
        ----------
        ids : one id or array-like of shape (n_rows,)
            The rows to change.
        labels : one label for all, or array-like of shape (n_rows,), optional
            Their new labels.
        metadata : columns as for `build`, or a list of records, optional
            A record changes only the columns that it names, and None makes a value missing. A
            mapping of single values, with no lists among them, is a record for all the rows.
        """
        self._state.change(lambda engine: intake.update(engine, ids, labels, metadata))

    def relabel(self, ids: IdsLike, labels: ArrayLike) -> None:
        """Give rows a label each, or one for all, as `update` does."""
        self.update(ids, labels)

    def sync(self, folder: PathLike, encoding: str | None = None) -> Synced:
        """Bring the passages in step with a folder of documents, in one atomic change.

        Only new texts are embedded. A folder that is missing or has no documents is an error.
        """
        change, done = syncing.plan(self.snapshot, Path(folder), encoding)
        self._state.change(lambda _: change)
        return done

    def set_model(self, embed: PathLike) -> None:
        """Name the model that made the vectors, or its new place. It is checked on a sample."""
        self._state.advance(lambda engine: models.with_model(engine.snapshot, embed))

    def rebuild(
        self, kind: str | None = None, recall: float | None = None, memory: int | str | None = None
    ) -> None:
        """Train afresh on the rows as they are now, with the same settings unless told others."""

        self._state.advance(
            lambda engine: maintenance.rebuilt(engine.snapshot, kind, recall, memory)
        )

    def wait_for_maintenance(self) -> None:
        """Return once any training or calibration that changes have set off has taken effect."""
        self._state.wait_for_maintenance()

    def reuse_model(self, other: "Index") -> None:
        """Take over the text model that another index has loaded, if both have the same."""
        own, loaded = self.snapshot.source.embedder, other.snapshot.source.embedder
        if own is not None and loaded is not None:
            own.reuse(loaded)

    def set_notes(self, notes: Json) -> None:
        """Keep plain data with the index, which is saved with it and which `schema` gives back."""

        self._state.advance(lambda engine: engine.snapshot.with_notes(notes))

    # Describing

    def __len__(self) -> int:
        return len(self._state.engine)

    def __contains__(self, id_: object) -> bool:
        is_one_id = isinstance(id_, str | int | np.integer | UUID)
        return is_one_id and len(self._state.engine.rows_with([id_], "ignore")) > 0

    def __repr__(self) -> str:
        return f"<Index: {len(self):,} x {self.dimensions}, {self.kind}, {self.metric}>"

    @property
    def snapshot(self) -> Snapshot:
        """Its present state, for `evaluate` and `audit`. This is not a stable interface."""
        return self._state.engine.snapshot

    @property
    def kind(self) -> str:
        """The kind of index that is in use."""
        return self.snapshot.kind_name

    @property
    def metric(self) -> str:
        """The name of the metric."""
        return self.snapshot.metric

    @property
    def metric_params(self) -> Json:
        """The parameters of the metric, if it is one of scikit-learn's."""
        vectors = self.snapshot.vectors
        return dict(vectors.metric_params) if isinstance(vectors, ScannedVectors) else {}

    @property
    def dimensions(self) -> int:
        """The length of a row."""
        return self.snapshot.dimensions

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
        features, layout, notes, embedder, *_ = snapshot.source
        text_model = None if embedder is None else embedder.name
        model = text_model, embedder is not None and embedder.for_images, snapshot.source.mode
        return Schema(self.dimensions, features, layout, notes, *model, snapshot.columns)

    @property
    def classes(self) -> Array:
        """The distinct labels in order, or with several outputs, the distinct rows of them."""
        return self.snapshot.columns.require_labels().classes

    @property
    def vote(self) -> tuple[int, VoteOptions]:
        """How many neighbours vote in `predict`, and how."""
        vote = self._state.engine.voter.vote
        return vote.k, vote.to_options()

    @property
    def regression(self) -> Regression | None:
        """The target that `estimate` predicts, with its k and weights, if there is one."""
        return self.snapshot.source.regression

    @property
    def n_voters(self) -> int:
        """The number of rows whose weight is not zero."""
        return len(self._state.engine.weighted)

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
        if self._session is not None and self._session.holds(path):
            self._state.settled()
            self._session.fold()
            return
        if self._mapped_file == Path(path).resolve():  # Windows cannot replace a mapped file
            self._state.settled()
            self._state.advance(lambda engine: files.detached(engine.snapshot))
            self._mapped_file = None
        with allocation.spilling_beside(Path(path)):
            files.write(path, files.contents_of(self._purged(only_to_save=True)))
        sharding.discard(path)

    def export(self, path: PathLike, where: Filter | None = None) -> int:
        """Write the rows that match to .parquet, .jsonl or .csv, and return how many they are.

        The columns are id, label, vector and the metadata. Under a learned metric, the table's own
        columns stand in place of the vector.
        """
        engine = self._state.engine
        rows = np.flatnonzero(engine.select(where).mask)
        export(engine.snapshot, rows, Path(path))
        return len(rows)

    @classmethod
    def load(
        cls,
        path: PathLike,
        mmap: bool = False,
        client: "Client | None" = None,
        *,
        embed: PathLike | None = None,
    ) -> Self:
        """Read a saved index, with any changes in its journal.

        Parameters
        ----------
        path : str or path
            A file that `save` or `ann-knn build` wrote.
        mmap : bool, default=False
            Read the file in place, on demand, and skip the arrays' checksums. Otherwise the index
            is a copy, which does not depend on its file.
        client : distributed.Client, optional
            Its workers search a sharded index.
        embed : str or path, optional
            A model that has moved, as for `set_model`.
        """
        entries = journal.read(path)
        contents = manifest.read(path, mmap)
        if sharding.lists_shards(contents):
            index = cls(sharding.load(path, contents, mmap, client))
        else:
            index = cls(files.replayed(path, contents, entries, mmap))
            index._mapped_file = Path(path).resolve() if mmap else None
        if embed is not None:
            index.set_model(embed)
        return index

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Open a saved index for writing. Each change is on the disk when its call returns.

        Changes go to a journal beside the file, which every load reads too. `close`, or leaving a
        `with` block, folds them into the file. Meanwhile other writers get an error.
        """
        _check_not_editing(path)
        session = Session(path)
        index = cls(session.state)
        index._session = session
        return index

    def close(self) -> None:
        """Finish with the file of an index from `open`. It can then only be searched."""
        if self._session is not None:
            self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @classmethod
    @contextmanager
    def editing(cls, path: PathLike) -> Iterator[Self]:
        """Load, and save on leaving unless there is an error. Other editors wait their turn."""
        _check_not_editing(path)
        with atomic_files.locked(path), allocation.spilling_beside(Path(path)):
            index = cls.load(path)
            loaded = index.snapshot
            yield index
            index.wait_for_maintenance()
            if index.snapshot is not loaded or loaded.columns.live is not None:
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
        return self._restore, tuple(manifest.encode(self._purged()))

    def _purged(self, only_to_save: bool = False) -> Snapshot:
        if self.is_sharded:
            raise InputError("A sharded index is saved as it is built. Copy its file and folder.")
        return maintenance.purge_tombstones(self._state.settled(), only_to_save)

    @classmethod
    def _restore(cls, saved_manifest: Json, arrays: dict[str, Array]) -> Self:
        """Users' pickles hold this method's name."""
        return cls(manifest.decode(upgrade(container.Contents(saved_manifest, arrays))))


def _check_not_editing(path: PathLike) -> None:
    if atomic_files.is_locked_by_caller(path):
        raise InputError(
            f"{path} is being edited by the code around this call, which would save over "
            "these changes. Use the index that it opened."
        )
