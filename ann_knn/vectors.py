"""The stored rows. Every distance that a user sees is computed from them, in float64."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ann_knn import checks, kernel, memory, threads
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.progress import chunks
from ann_knn.space import METRICS, Space, distances, squares, unit
from ann_knn.streams import Rows, Stream, batches

FEW_ROWS = 1000  # fewer say too little of how near later rows will lie, so they are never rounded


class Found(NamedTuple):
    """Neighbours, a line a query. A line that ends in row -1 is one that fell short."""

    rows: Array
    distances: Array

    @classmethod
    def empty(cls, queries: int, k: int) -> Self:
        """Room for the kernel to write in."""
        return cls(np.empty((queries, k), np.int64), np.empty((queries, k)))

    @classmethod
    def stacked(cls, parts: Sequence[tuple[Array, Array]]) -> Self:
        """The answers to several batches of queries."""
        return cls(*parts[0]) if len(parts) == 1 else cls(*map(np.vstack, zip(*parts, strict=True)))


@dataclass
class Vectors:
    data: Array  # has no columns once dropped
    space: Space
    rounded: bool  # float64 input is kept as float32, so queries are rounded alike
    standard: Array | None  # each column's mean and deviation, if standardised
    fingerprint: int | None = None  # of the data that was dropped
    on_disk: bool = False  # mapped from a file, and not to be copied whole
    shared: bool = False  # mapped from the index file, so a copy would undo the sharing of pages

    @classmethod
    def prepare(
        cls, values: Any, metric: str, standardize: bool | Array = False, on_disk: bool = False
    ) -> Self:
        """`standardize` may also be the means and deviations to use."""
        checks.choice(metric, "metric", METRICS)
        standardize = standardize if isinstance(standardize, np.ndarray) else bool(standardize)
        X, standard = checks.matrix(values, "X"), None
        own = isinstance(values, Stream)  # otherwise the caller's array may change
        if standardize is not False:
            standard = standard_of(X) if standardize is True else standardize
            scaled = ((batch - standard[0]) / standard[1] for batch in batches(X))
            X, own = memory.gathered(X.shape, np.float64, scaled), True
        dtype = _narrowest(X)
        rounded = dtype == np.float64 and len(X) >= FEW_ROWS and _rounding_is_harmless(X, metric)
        dtype = np.dtype(np.float32) if rounded else dtype
        if not (own and X.dtype == dtype and (X.nbytes >= memory.LARGE or not on_disk)):
            X = memory.gathered(X.shape, dtype, batches(X), on_disk)
        X.flags.writeable = False
        on_disk |= X.nbytes >= memory.LARGE
        return cls(X, Space.fit(X, metric), rounded, standard, on_disk=on_disk)

    def appended(self, values: Array) -> Self:
        """With more rows, in a wider type if they need one. The space stays as it was."""
        rows, rounded = replace(self, rounded=False).admit(values, "new rows"), self.rounded
        dtype = np.promote_types(self.data.dtype, _narrowest(rows))
        if dtype == np.float64 and self.data.dtype == np.float32:
            beside = self.data[:: 1 + len(self) // 256], self.data[-256:]
            rounded = len(self) >= FEW_ROWS and _rounding_is_harmless(
                np.vstack([rows, *beside]), self.space.metric
            )
            dtype = self.data.dtype if rounded else dtype
        data = memory.appended(self.data, rows.astype(dtype, copy=False), self.on_disk)
        return replace(self, data=data, rounded=rounded)

    def restandardized(self, weights: Array | None) -> Self:
        """Standardised by the rows as they are now, with no trace of any that have gone."""
        if not len(self):
            return replace(self, standard=standard_of(np.zeros((1, self.dimensions))))
        shape = len(self), self.dimensions
        originals = Stream.of(shape, np.float64, lambda rows: self.unscaled(self.data[rows]))
        standard = standard_of(originals, weights)
        return self.prepare(originals, self.space.metric, standard, self.on_disk)

    def unscaled(self, rows: Array) -> Array:
        """Stored or admitted rows in the user's units."""
        return rows if self.standard is None else rows * self.standard[1] + self.standard[0]

    def taken(self, rows: Array, on_disk: bool = False) -> Self:
        """Some of the rows, in a space of their own."""
        parts = (self.data[rows[part]] for part in chunks(len(rows), self.dimensions))
        data = memory.gathered((len(rows), self.dimensions), self.data.dtype, parts, on_disk)
        on_disk |= data.nbytes >= memory.LARGE
        return replace(
            self, data=data, space=Space.fit(data, self.space.metric), on_disk=on_disk, shared=False
        )

    def __len__(self) -> int:
        return len(self.data)

    @property
    def dimensions(self) -> int:
        return len(self.space.centre)

    @property
    def dropped(self) -> bool:
        return self.fingerprint is not None

    @property
    def may_copy(self) -> bool:
        """Whether a search may keep a float32 copy of the rows."""
        return not (self.on_disk or self.shared)

    def drop(self) -> None:
        self.fingerprint = zlib.crc32(self.data.data)
        self.data = np.empty((len(self), 0), np.uint8)

    def with_data(self, values: Any) -> Self:
        """These vectors as they were before `drop`, given the original input."""
        whole = self.prepare(
            values, self.space.metric, False if self.standard is None else self.standard
        )
        if zlib.crc32(whole.data.data) != self.fingerprint:
            raise InputError("These are not the rows that the index was built from. Give those.")
        return whole

    def originals(self, rows: Array) -> Array:
        """Rows in the user's units."""
        if self.dropped:
            raise InputError("A compact index keeps no vectors. Build it without compact.")
        X = self.data[rows.ravel()].reshape(*rows.shape, self.dimensions)
        return self.unscaled(X.astype(np.result_type(X, np.float32)))

    def admit(self, values: Any, name: str = "queries") -> Array:
        """A user's queries, checked and treated as the stored rows were."""
        queries = checks.matrix(values, "The query data", vector=True)
        if queries.shape[1] != self.dimensions:
            raise InputError(
                f"The {name} have {queries.shape[1]} dimensions and the index has "
                f"{self.dimensions}. Give {name} with the columns that it was built from."
            )
        if self.standard is not None:
            queries = checks.matrix(
                (queries - self.standard[0]) / self.standard[1], "The query data"
            )
        return self.rounded_alike(queries)

    def rounded_alike(self, queries: Array) -> Array:
        if self.rounded and queries.dtype == np.float64:
            fits = _in_float32_range(queries)
            with np.errstate(over="ignore"):
                narrow = queries.astype(np.float32)
            return narrow if fits.all() else np.where(fits[:, None], narrow, queries)
        return queries

    def rank(self, queries: Array, rows: Array, k: int) -> Found:
        """The k nearest of each query's candidate `rows`, the earlier row first among equals."""
        if kernel.native:
            found = Found.empty(len(rows), k)
            workers = threads.count(rows.size * self.rank_cost())
            kernel.native.rank(self.space.metric, self.data, queries, rows, *found, workers)
            return found
        measured = np.empty(rows.shape)
        for some in chunks(len(rows), rows.shape[1] * self.dimensions, cells=1 << 17):
            for part in chunks(rows.shape[1], self.dimensions):
                candidates = self.data[rows[some, part]]
                measured[some, part] = distances(self.space.metric, queries[some], candidates)
        measured[rows < 0] = np.inf
        return nearest(rows, measured, k)

    def scan_cost(self) -> float:
        """Rough nanoseconds to compare one query of a batch with one row."""
        return 0.5 + self.dimensions * (0.1 if self.space.metric == "manhattan" else 0.02)

    def rank_cost(self) -> float:
        """Rough nanoseconds to rank one candidate, which is mostly a wait for memory."""
        return 25 + self.dimensions * (1 + self.data.dtype.itemsize) / 40

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        space = self.space
        facts = {"metric": space.metric, "scale": space.scale, "lifted": space.lifted}
        facts |= {"rounded": self.rounded, "fingerprint": self.fingerprint, "on_disk": self.on_disk}
        standard = {} if self.standard is None else {"standard": self.standard}
        return facts, {"data": self.data, "centre": space.centre, **standard}

    @classmethod
    def restore(cls, facts: dict[str, Any], arrays: dict[str, Array]) -> Self:
        space = Space(facts["metric"], arrays["centre"], facts["scale"], facts["lifted"])
        standard = arrays.get("standard")
        return cls(
            arrays["data"],
            space,
            facts["rounded"],
            standard,
            facts["fingerprint"],
            facts.get("on_disk", False),
        )


def nearest(rows: Array, measured: Array, k: int) -> Found:
    order = np.lexsort((rows, measured))[:, :k]
    return Found(np.take_along_axis(rows, order, 1), np.take_along_axis(measured, order, 1))


def merged(parts: list[Found], k: int) -> Found:
    """The k nearest of what several searches found."""
    if len(parts) == 1:
        return parts[0]
    rows, measured = map(np.hstack, zip(*parts, strict=True))
    return nearest(rows, measured, k)


def standard_of(X: Rows, weights: Array | None = None) -> Array:
    """Each column's mean and deviation, in one pass. A constant column is left unscaled.

    Rows of weight zero are left out.
    """
    count, mean, spread = 0, np.zeros(X.shape[1]), np.zeros(X.shape[1])
    origin = np.zeros(X.shape[1])
    for batch in _weighted_batches(X, weights):
        if not count:
            origin = batch[0].astype(np.float64)  # makes a constant column exactly zero
        shifted, total = batch - origin, count + len(batch)
        step = shifted.mean(axis=0) - mean
        spread += len(batch) * (shifted.var(axis=0) + step**2 * count / total)
        count, mean = total, mean + step * len(batch) / total
    return np.stack([origin + mean, np.where(spread > 0, np.sqrt(spread / count), 1)])


def _weighted_batches(X: Rows, weights: Array | None) -> Iterator[Array]:
    if weights is None or not weights.any():
        yield from batches(X)
        return
    start = 0
    for batch in batches(X):
        kept = weights[start : start + len(batch)] > 0
        start += len(batch)
        if kept.any():
            yield batch[kept]


def _narrowest(X: Array) -> np.dtype[Any]:
    return np.dtype(next(dtype for dtype in (np.uint8, np.float32, np.float64) if _fits(X, dtype)))


def _fits(X: Array, dtype: type) -> bool:
    if X.dtype == dtype:
        return True
    with np.errstate(invalid="ignore", over="ignore"):
        return all((X[part].astype(dtype) == X[part]).all() for part in chunks(*X.shape))


def _in_float32_range(X: Array) -> Array:
    lengths = squares(X)
    return np.asarray((lengths < 1e60) & ((lengths > 1e-60) | (lengths == 0)))


def _rounding_is_harmless(X: Array, metric: str) -> bool:
    """Whether float32 moves sampled rows by under a millionth of the way to their neighbours.

    That holds for embeddings and images. It fails for timestamps, map coordinates and most tables.
    """
    if not _in_float32_range(X).all():
        return False
    view = unit if metric == "cosine" else np.asarray
    picks = np.arange(0, len(X), -(-len(X) // 64))
    sample = view(X[picks])
    lengths = squares(sample)
    for part in chunks(*X.shape):
        rows = view(X[part])
        gaps = lengths[:, None] + squares(rows) - 2 * sample @ rows.T
        near, row = np.nonzero(gaps < lengths[:, None] / 400)  # (2**-24 * 20) is about a millionth
        for pair in chunks(len(near), X.shape[1]):
            if (X[picks[near[pair]]] != X[part][row[pair]]).any():  # copies round alike
                return False
    return True
