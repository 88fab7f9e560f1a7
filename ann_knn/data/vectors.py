"""The vector stores. Every true distance is computed from the stored rows, in float64."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ann_knn import kernel
from ann_knn.data import duplicates, metrics, precision
from ann_knn.data.geometry import Geometry
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.scaling import Scaler
from ann_knn.errors import InputError, Option
from ann_knn.support import allocation, threads, validation
from ann_knn.support.allocation import SpareCapacity
from ann_knn.support.batching import CACHE_CELLS, chunks
from ann_knn.support.streams import Stream, batches
from ann_knn.support.types import Array

ROWS, GIVEN = "rows", "given"  # their names in a `SpareCapacity`
ROUNDING_CONTEXT = 256  # stored rows, spread out and recent, beside which added rows are judged
# Part of the cost model in kinds/costs.py: nanoseconds to wait for a row, and bytes a nanosecond.
RERANK_WAIT, RERANK_BYTES = 25, 40


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorStore(ABC):
    """What every store knows: how rows were prepared, so that queries are prepared alike."""

    geometry: Geometry
    scaler: Scaler | None = None
    rounded: bool = False  # float64 input is kept as float32

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def full(self, purpose: str) -> "FullVectors":
        """Return the rows themselves, or say that `purpose` needs a store that keeps them."""

    @property
    def resident_bytes(self) -> int:
        """The bytes of rows that stay in memory."""
        return 0

    @property
    def dimensions(self) -> int:
        """The length of a row."""
        return len(self.geometry.centre)

    @property
    def metric(self) -> str:
        """The name of the metric."""
        return self.geometry.metric

    @property
    def values_a_row(self) -> int:
        """How many values an average row stores."""
        return self.dimensions

    def checked(self, values: Any, name: str) -> Array:
        """Return a user's rows, or one row, in the form of the stored ones."""
        return validation.matrix(values, name, allow_vector=True)

    def prepare_queries(self, values: Any, name: str = "queries") -> Array:
        """Check a user's queries, and treat them as the stored rows were treated."""
        queries = self.checked(values, "The query data")
        if queries.shape[1] != len(self.geometry.centre):
            raise InputError(
                f"The {name} have {queries.shape[1]} dimensions and the index has "
                f"{self.dimensions}. Give {name} with the columns that it was built from."
            )
        if self.scaler is not None:
            queries = self.checked(self.scaler.transform(queries), "The query data")
        return self.round_like_rows(queries) if self.rounded else queries

    def round_like_rows(self, queries: Array) -> Array:
        """Round queries if the rows were rounded, so that a stored row is at distance zero."""
        if self.rounded and queries.dtype == np.float64:
            return precision.to_float32(queries)
        return queries

    def in_user_units(self, rows: Array) -> Array:
        """Undo the standardising of prepared queries."""
        return rows if self.scaler is None else self.scaler.inverse_transform(rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class FullVectors(VectorStore):
    """Rows as a read-only matrix of uint8, float32 or float64.

    Attributes
    ----------
    data : ndarray of shape (n_rows, dimensions)
        What is searched.
    given : ndarray of shape (n_rows, dimensions) or None
        The user's own rows, where `data` is derived from them by a scale.
    """

    data: Array
    given: Array | None = None
    on_disk: bool = False  # too large for memory, or for the limit that was set
    shared: bool = False  # mapped from the index file, whose pages other processes share
    spare: SpareCapacity = field(default_factory=SpareCapacity)  # room for more rows

    @classmethod
    def from_values(
        cls, values: Any, metric: str, scaler: Scaler | None = None, on_disk: bool = False
    ) -> Self:
        """Check and copy a user's rows, into the narrowest type that suits them."""
        validation.choice(metric, "metric", metrics.METRICS)
        X = validation.matrix(values, "X")
        is_ours = isinstance(values, Stream)  # otherwise the caller's array may change
        spare, given = SpareCapacity(), None
        if scaler is not None:
            dtype = precision.narrowest_dtype(X)
            given = spare.concatenate(GIVEN, X.shape, dtype, batches(X), on_disk)
            X = allocation.concatenate(X.shape, np.float64, map(scaler.transform, batches(X)))
            is_ours = True

        dtype = precision.narrowest_dtype(X)
        may_round = dtype == np.float64 and len(X) >= precision.MIN_ROWS_TO_ROUND
        rounded = may_round and precision.rounding_is_harmless(X, metric)
        if rounded:
            dtype = np.dtype(np.float32)

        is_in_place = not on_disk or X.nbytes >= allocation.SPILL_BYTES
        if not (is_ours and X.dtype == dtype and is_in_place):
            X = spare.concatenate(ROWS, X.shape, dtype, batches(X), on_disk)
        X.flags.writeable = False
        return cls(
            data=X,
            given=given,
            geometry=Geometry.fit(X, metric),
            scaler=scaler,
            rounded=rounded,
            on_disk=on_disk or X.nbytes >= allocation.SPILL_BYTES,
            spare=spare,
        )

    @classmethod
    def empty(cls, dimensions: int, metric: str, on_disk: bool) -> Self:
        """Return a store of no rows, in the narrowest type."""
        validation.choice(metric, "metric", metrics.METRICS)
        validation.check_shape((1, validation.whole_number(dimensions, "dimensions")), "The index")
        data = np.empty((0, dimensions), np.uint8)
        return cls(data=data, geometry=Geometry.fit(data, metric), on_disk=on_disk)

    def __len__(self) -> int:
        return len(self.data)

    def full(self, purpose: str) -> Self:
        return self

    @property
    def resident_bytes(self) -> int:
        """The bytes of rows that stay in memory. Rows on disk are read as they are needed."""
        return 0 if self.on_disk else self.data.nbytes

    @property
    def may_copy(self) -> bool:
        """Whether a search may keep a float32 copy of the rows."""
        return not (self.on_disk or self.shared)

    def append(self, values: Array) -> Self:
        """Return a store with more rows, in a wider type if they need one. The geometry stays."""
        rows = replace(self, rounded=False).prepare_queries(values, "new rows")
        rounded = self.rounded
        dtype = np.promote_types(self.data.dtype, precision.narrowest_dtype(rows))
        if dtype == np.float64 and self.data.dtype == np.float32:
            rounded = self._may_round(rows)
            if rounded:
                dtype = self.data.dtype
        data = self.spare.append(ROWS, self.data, rows.astype(dtype, copy=False), self.on_disk)
        return replace(self, data=data, given=self._given_with(values), rounded=rounded)

    def _given_with(self, values: Array) -> Array | None:
        if self.given is None:
            return None
        rows = self.checked(values, "X")
        rows = rows.astype(precision.narrowest_dtype(rows))
        return self.spare.append(GIVEN, self.given, rows, self.on_disk)

    def _with_each(self, change: Callable[[str, Array], Any], **others: Any) -> Self:
        """The same change to the searched rows and to the given ones."""
        given = None if self.given is None else change(GIVEN, self.given)
        return replace(self, data=change(ROWS, self.data), given=given, **others)

    def _may_round(self, added: Array) -> bool:
        if len(self) < precision.MIN_ROWS_TO_ROUND:
            return False
        spread_out = self.data[:: 1 + len(self) // ROUNDING_CONTEXT]
        recent = self.data[-ROUNDING_CONTEXT:]
        if not precision.rounding_is_harmless(np.vstack([added, spread_out, recent]), self.metric):
            return False
        # Among rows that were rounded themselves, an equal one may well be the same.
        return self.rounded or not duplicates.find_in(added.astype(np.float32), self.data)[0].any()

    def shares_rows_with(self, other: "FullVectors") -> bool:
        """Say whether both stores lie in the same memory."""
        return np.may_share_memory(self.data, other.data)

    def can_hold(self, first_row: int) -> bool:
        """Say whether the rows from this one on fit the geometry, which was fitted without them."""
        return self.geometry.can_hold(self.data[first_row:])

    def head(self, count: int) -> Self:
        """Return a view of the first rows, in the same geometry."""
        return self if count == len(self) else self._with_each(lambda _, rows: rows[:count])

    def subset(self, rows: slice | Array) -> Self:
        """Return a few rows to work on, in memory and in the same geometry."""
        return replace(self, data=self.data[rows], given=None, on_disk=False)

    def compress(self, mask: Array, on_disk: bool = False) -> Self:
        """Return a copy of the rows that a mask marks, in the same geometry, with room to grow."""
        spare = SpareCapacity()

        def copy(name: str, rows: Array) -> Array:
            kept = Stream.of_marked(rows, mask)
            return spare.concatenate(name, kept.shape, kept.dtype, kept, on_disk)

        copied = self._with_each(copy, shared=False, spare=spare)
        return replace(copied, on_disk=on_disk or copied.data.nbytes >= allocation.SPILL_BYTES)

    def streamed(self, mask: Array) -> Self:
        """Return the rows that a mask marks, with no copy. They can be saved, but not searched."""
        return self._with_each(lambda _, rows: Stream.of_marked(rows, mask))

    def refitted(self) -> Self:
        """Return the same rows, in a geometry that is fitted to them alone."""
        return replace(self, geometry=Geometry.fit(self.data, self.metric))

    def with_metric(self, metric: str) -> Self:
        """Return the same rows, to be re-ranked by another metric."""
        return replace(self, geometry=replace(self.geometry, metric=metric))

    def restandardize(self, weights: Array | None) -> Self:
        """Standardise by the rows as they are now, with no trace of any that have gone."""
        assert self.given is not None
        scaler = Scaler.fit(self.given, weights)
        if not len(self):
            return replace(self, scaler=scaler)
        return self.from_values(self.given, self.metric, scaler, self.on_disk)

    def without_rows(self) -> "CodesOnly":
        """Return the store of a compact index of these rows."""
        return CodesOnly(
            rows=len(self),
            checksum=zlib.crc32(self.data.data),
            geometry=self.geometry,
            scaler=self.scaler,
            rounded=self.rounded,
        )

    def originals(self, rows: Array) -> Array:
        """Return some rows as floats in the user's units."""
        own = self.data if self.given is None else self.given
        stored = own[rows.ravel()].reshape(*rows.shape, self.dimensions)
        return np.asarray(stored, np.result_type(stored, np.float32))

    def rerank(self, queries: Array, candidates: Array, k: int) -> Neighbors:
        """Return the k nearest of each query's candidates, by true distance.

        The earlier row comes first among equals. Padding of -1, as Faiss leaves it, comes last.
        """
        if kernel.native:
            found = Neighbors.empty(len(candidates), k)
            workers = threads.count(candidates.size * self.rerank_cost)
            kernel.native.rank(self.metric, self.data, queries, candidates, *found, workers)
            return found
        distances = np.empty(candidates.shape)
        count, width = candidates.shape
        for some in chunks(count, width * self.dimensions, cells=2 * CACHE_CELLS):
            for columns in chunks(width, self.dimensions):
                rows = self.data[candidates[some, columns]]
                distances[some, columns] = metrics.distances(self.metric, queries[some], rows)
        distances[candidates < 0] = np.inf
        return Neighbors(candidates, distances).nearest(k)

    def separations(self, rows: Array, found: Neighbors) -> Array:
        """Return distances from rows to their neighbours that grow in step with the difference.

        A cosine distance is a square, and a dot distance is not zero for a copy.
        """
        if self.metric == "cosine":
            return np.asarray(np.sqrt(found.distances))
        if self.metric != "dot":
            return found.distances
        candidates = np.ascontiguousarray(found.rows)
        ranked = self.with_metric("euclidean").rerank(
            self.data[rows], candidates, len(candidates.T)
        )
        in_row_order = ranked.at_columns(ranked.rows.argsort(axis=1)).distances
        separations = np.empty(candidates.shape)
        np.put_along_axis(separations, candidates.argsort(axis=1), in_row_order, 1)
        return separations

    @property
    def rerank_cost(self) -> float:
        """Rough nanoseconds to re-rank one candidate, which is mostly a wait for memory."""
        return RERANK_WAIT + self.dimensions * (1 + self.data.dtype.itemsize) / RERANK_BYTES


@dataclass(frozen=True, eq=False, kw_only=True)
class CodesOnly(VectorStore):
    """The store of a compact index. It keeps no rows, so distances are the kind's estimates."""

    rows: int
    checksum: int  # of the rows that were dropped

    def __len__(self) -> int:
        return self.rows

    def full(self, purpose: str) -> FullVectors:
        raise InputError(
            f"A compact index keeps no vectors, so it cannot {purpose}. Build it without ",
            Option("compact"),
            ".",
        )

    def with_rows(self, values: Any) -> FullVectors:
        """Return the store as it was before its rows were dropped, given the original input."""
        whole = FullVectors.from_values(values, self.metric, self.scaler)
        if zlib.crc32(whole.data.data) != self.checksum:
            raise InputError("These are not the rows that the index was built from. Give those.")
        return whole
