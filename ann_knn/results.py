"""What an index gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ann_knn.data.columns import Columns
from ann_knn.support.types import Array


class Hits:
    """The neighbours of some queries, nearest first.

    Attributes
    ----------
    ids : ndarray of shape (n_queries, k)
    distances : ndarray of shape (n_queries, k)
        True float64 distances. Equal ones come in row order. A search by keywords alone has NaN.
    scores : ndarray of shape (n_queries, k)
        The highest come first. They are BM25's or those of a fusion, or else minus the distances.
    counts : ndarray of shape (n_queries,)
        How many rows each query has. Only keywords can match fewer rows for one query than for
        another, and the other arrays are then masked where they have none.

    Examples
    --------
    >>> from ann_knn import Index
    >>> hits = Index.build([[0], [3], [9]], "euclidean", labels=["a", "b", "c"]).search([2], k=2)
    >>> hits.ids.tolist(), hits.distances.tolist(), hits.labels.tolist()
    ([[1, 0]], [[1.0, 2.0]], [['b', 'a']])
    """

    __slots__ = ("_columns", "_rows", "distances", "ids")

    def __init__(self, found: tuple[Array, Array], columns: "Columns | _Gathered") -> None:
        self._rows, self.distances = found
        self._columns = columns
        self.ids = columns.ids_at(self._rows)

    @property
    def scores(self) -> Array:
        """Minus the distances."""
        return np.asarray(0.0 - self.distances)

    @property
    def counts(self) -> Array:
        """How many rows each query has."""
        return np.full(self._rows.shape[:-1], self._rows.shape[-1])

    @property
    def labels(self) -> Array | None:
        """The neighbours' labels, of shape (n_queries, k), if the index has labels."""
        return self._columns.labels_at(self._rows)

    @property
    def metadata(self) -> dict[str, Array]:
        """Each metadata column's values, of shape (n_queries, k)."""
        return self._columns.metadata_at(self._rows)

    @property
    def private(self) -> dict[str, Array]:
        """The same for the columns that a front end keeps for itself."""
        return self._columns.metadata_at(self._rows, private=True)

    @property
    def positions(self) -> Array:
        """Where the neighbours are in `Index.ids()`, of shape (n_queries, k)."""
        return self._columns.positions_of(self._rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hits, ((_Gathered.places(self._rows), self.distances), _Gathered.of(self))

    def __repr__(self) -> str:
        return f"Hits(ids={self.ids!r}, distances={self.distances!r})"


class ScoredHits(Hits):
    """The hits of a search by keywords or a hybrid one, which are ranked by their scores."""

    __slots__ = ("_counts", "_scores")

    def __init__(
        self,
        found: tuple[Array, Array],
        columns: "Columns | _Gathered",
        scores: Array,
        counts: Array,
    ) -> None:
        super().__init__(found, columns)
        self._scores, self._counts = scores, counts
        self.ids, self.distances = self._masked(self.ids), self._masked(self.distances)

    @property
    def scores(self) -> Array:
        return self._masked(self._scores)

    @property
    def counts(self) -> Array:
        return self._counts

    @property
    def labels(self) -> Array | None:
        labels = super().labels
        return None if labels is None else self._masked(labels)

    @property
    def metadata(self) -> dict[str, Array]:
        return {name: self._masked(values) for name, values in super().metadata.items()}

    @property
    def positions(self) -> Array:
        return self._masked(super().positions)

    def _masked(self, values: Array) -> Array:
        is_padding = np.arange(values.shape[1]) >= self._counts[:, None]
        if not is_padding.any():
            return values
        masked = np.ma.array(values, copy=True)
        masked[is_padding] = np.ma.masked
        return masked

    def __reduce__(self) -> tuple[Any, ...]:
        found = _Gathered.places(self._rows), np.asarray(self.distances)
        return ScoredHits, (found, _Gathered.of(self), self._scores, self._counts)


@dataclass(frozen=True)
class _Gathered:
    """The values of some hits, one after another.

    `Hits` reads an index's columns only when it is asked. A copy or a pickle gets these in their
    place, and so carries nothing of the other rows.
    """

    ids: Array
    positions: Array
    labels: Array | None
    metadata: dict[str, Array]

    @classmethod
    def of(cls, hits: Hits) -> "_Gathered":
        """Read all the values of some hits."""
        rows, columns = hits._rows.ravel(), hits._columns
        values = columns.labels_at(rows), columns.metadata_at(rows)
        return cls(np.asarray(hits.ids).ravel(), columns.positions_of(rows), *values)

    @staticmethod
    def places(rows: Array) -> Array:
        """Return what stands for these rows here."""
        return np.arange(rows.size).reshape(rows.shape)

    def ids_at(self, places: Array) -> Array:
        """Return the ids at some places."""
        return np.asarray(self.ids[places])

    def positions_of(self, places: Array) -> Array:
        """Return where those rows are in `Index.ids()`."""
        return np.asarray(self.positions[places])

    def labels_at(self, places: Array) -> Array | None:
        """Return their labels, if there are any."""
        return None if self.labels is None else self.labels[places]

    def metadata_at(self, places: Array, private: bool = False) -> dict[str, Array]:
        """Return their metadata. A front end's own is not kept."""
        return {} if private else {name: values[places] for name, values in self.metadata.items()}


class RadiusHits(Sequence[Hits]):
    """The rows within a radius: for each query, `Hits` whose arrays have one dimension.

    Attributes
    ----------
    ids, distances : ndarray of shape (n_pairs,)
        Those of all the queries, one after another.
    all : Hits
        The same, with their labels and metadata.
    offsets : ndarray of shape (n_queries + 1,)
        Where each query's start, and then the end.

    Examples
    --------
    >>> from ann_knn import Index
    >>> found = Index.build([[0], [3], [9]], "euclidean").search_radius([[2], [20]], 2)
    >>> [hits.ids.tolist() for hits in found]
    [[1, 0], []]
    """

    def __init__(
        self, rows: Array, distances: Array, offsets: Array, columns: Columns | _Gathered
    ) -> None:
        self.all = Hits((rows, distances), columns)
        self.ids, self.distances, self.offsets = self.all.ids, distances, offsets
        self._rows, self._columns = rows, columns

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, query: Any) -> Any:
        if isinstance(query, slice):
            return [self[each] for each in range(len(self))[query]]
        place = range(len(self))[query]
        part = slice(self.offsets[place], self.offsets[place + 1])
        return Hits((self._rows[part], self.distances[part]), self._columns)

    def __reduce__(self) -> tuple[Any, ...]:
        places = _Gathered.places(self._rows)
        return RadiusHits, (places, self.distances, self.offsets, _Gathered.of(self.all))

    def __repr__(self) -> str:
        return f"<RadiusHits: {len(self.ids):,} rows near {len(self):,} queries>"


@dataclass(frozen=True)
class Records:
    """Stored rows, in the order asked for.

    Attributes
    ----------
    ids : ndarray of shape (n_rows,)
    vectors : ndarray of shape (n_rows, dimensions)
        In the units in which they were given. Sparse rows come as a SciPy array.
    labels : ndarray of shape (n_rows,) or None
    metadata : dict of str to ndarray of shape (n_rows,)

    Examples
    --------
    >>> from ann_knn import Index
    >>> Index.build([[0, 1], [2, 3]], ids=["a", "b"]).get("b").vectors.tolist()
    [[2.0, 3.0]]
    """

    ids: Array
    vectors: Array
    labels: Array | None
    metadata: dict[str, Array]
    private: dict[str, Array] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Predictions:
    """The labels that the neighbours of some queries voted for.

    Attributes
    ----------
    labels : ndarray of shape (n_queries,)
        With `abstain` or `min_confidence`, a masked array in which rejected queries are masked.
        Where rows have several outputs, its shape is (n_queries, n_outputs), and `classes` and
        `probabilities` are lists with an array for each.
    confidence : ndarray of shape (n_queries,)
        The winning class's share of the vote, which is its probability if the vote is calibrated.
        It is masked for outliers.
    classes : ndarray of shape (n_classes,)
    probabilities : ndarray of shape (n_queries, n_classes) or None
        Each class's share of the vote, with `probabilities` or `explain`.
    neighbors : Hits or None
        The very rows that voted, with `explain`.
    novelty : ndarray of shape (n_queries,) or None
        With `abstain`.
    sets : ndarray of shape (n_queries, n_classes) or None
        With `coverage`, whether each class is in the query's set.

    Examples
    --------
    >>> from ann_knn import Index
    >>> index = Index.build([[0], [1], [9]], "euclidean", labels=["a", "a", "b"], k=2)
    >>> predictions = index.predict([[0.5]])
    >>> predictions.labels.tolist(), predictions.confidence.tolist()
    (['a'], [1.0])
    """

    labels: Array
    confidence: Array
    classes: Any
    probabilities: Any = None
    neighbors: Hits | None = None
    novelty: Array | None = None
    sets: Array | None = None


class Synced(NamedTuple):
    """What `Index.sync` did.

    Attributes
    ----------
    passages : int
        In the folder.
    changed : int
        Those that are new, or have another text or place.
    embedded : int
        The texts among those that no stored passage had.
    removed : int
    notes : list of str
        Which files were skipped, and why.
    """

    passages: int
    changed: int
    embedded: int
    removed: int
    notes: list[str]
