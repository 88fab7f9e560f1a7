"""One metadata column, which may grow and may mix types."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ann_knn.data.metadata import comparison
from ann_knn.data.metadata.conversion import JSON, cast_if_lossless, is_number, to_arrow, to_objects
from ann_knn.data.metadata.searchable import Searchable
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array


@dataclass(frozen=True, eq=False)
class Chunk:
    """The values of one type in a range of rows. It is null where a row has none of that type."""

    start: int
    values: pa.Array

    @property
    def stop(self) -> int:
        """The row after the last."""
        return self.start + len(self.values)

    @lazy
    def searchable(self) -> Searchable:
        """The values, ready for filters."""
        return Searchable(self.values)


@dataclass(frozen=True, eq=False)
class MetadataColumn:
    """An immutable column of values, as chunks that each have their own Arrow type.

    Appending adds chunks and never converts the stored ones, so it cannot change a stored value.
    A row is missing its value if no chunk has one for it.
    """

    rows: int
    chunks: tuple[Chunk, ...] = ()

    @classmethod
    def from_values(cls, values: Any, name: str, rows: int) -> Self:
        """Copy a list, or a column of NumPy, pandas, Polars or Arrow."""
        return cls(rows, tuple(Chunk(0, array) for array in to_arrow(values, name, rows)))

    @classmethod
    def from_bytes(cls, content: Array, rows: int) -> Self:
        """Read what `to_bytes` returned, without copying it."""
        reader = pa.ipc.open_stream(pa.py_buffer(content))
        batch = reader.read_next_batch()
        batch.validate()
        return cls(rows, tuple(Chunk(0, array) for array in batch.columns))

    def to_bytes(self) -> Array:
        """Return an Arrow IPC stream of one batch, with a field for each type."""
        arrays = self._whole_arrays()
        batch = pa.record_batch(arrays, names=[str(place) for place in range(len(arrays))])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return np.frombuffer(sink.getvalue(), np.uint8)

    @lazy
    def types(self) -> list[pa.DataType]:
        """The types of the values."""
        types: list[pa.DataType] = []
        for chunk in self.chunks:
            if chunk.values.type not in types:
                types.append(chunk.values.type)
        return types

    @property
    def holds_only_lists(self) -> bool:
        """Whether it has values, and all of them are lists."""
        return bool(self.types) and all(map(pa.types.is_large_list, self.types))

    @property
    def has_single_values(self) -> bool:
        """Whether some value is surely no list."""
        return any(type_ != JSON and not pa.types.is_large_list(type_) for type_ in self.types)

    @lazy
    def dtype(self) -> np.dtype[Any]:
        """A NumPy type that holds every value exactly, with NaN for a missing float."""
        if not self.types or not all(is_number(t) or t == pa.bool_() for t in self.types):
            return np.dtype(object)
        dtypes = [chunk.values[:0].to_numpy(False).dtype for chunk in self.chunks]
        kinds = {dtype.kind for dtype in dtypes}
        present = sum(len(chunk.values) - chunk.values.null_count for chunk in self.chunks)
        if kinds == {"f"} or (len(kinds) == 1 and present == self.rows):
            return np.result_type(*dtypes)
        return np.dtype(object)

    def values_at(self, rows: Array) -> Array:
        """Return the values of these rows, in an array of the same shape."""
        wanted = rows.ravel()
        values = np.empty(len(wanted), self.dtype)  # objects start as None
        if self.dtype.kind == "f":
            values.fill(np.nan)
        for chunk in self.chunks:
            places = np.flatnonzero((wanted >= chunk.start) & (wanted < chunk.stop))
            taken = chunk.values.take(wanted[places] - chunk.start)
            if taken.null_count:
                places = places[taken.is_valid().to_numpy(False)]
                taken = taken.drop_null()
            values[places] = to_objects(taken) if self.dtype == object else taken.to_numpy(False)
        return values.reshape(rows.shape)

    def take(self, rows: Array) -> Self:
        """Return a column of only these rows, which keeps nothing of the others."""
        arrays = [array.take(rows) for array in self._whole_arrays()]
        chunks = [Chunk(0, array) for array in arrays if array.null_count < len(rows)]
        return type(self)(len(rows), tuple(chunks))

    def append(self, more: Self) -> Self:
        """Return a column with the rows of both. Its cost follows `more`, on average."""
        chunks = self.chunks
        for chunk in more.chunks:
            is_mixed = len(more.types) > 1  # then each type is there on purpose
            values = chunk.values if is_mixed else self._in_a_known_type(chunk.values)
            chunks = _with_chunk(chunks, Chunk(self.rows + chunk.start, values))
        return type(self)(self.rows + more.rows, chunks)

    def replace_at(self, rows: Array, new: Self) -> Self:
        """Return a column in which these rows have new values, and nothing is left of the old."""
        sources = np.arange(self.rows)
        sources[rows] = self.rows + np.arange(len(rows))
        return self.append(new).take(sources)

    def matches(self, operator: str, wanted: list[Any], name: str) -> Array:
        """Return a mask of the rows that satisfy a filter's condition. None is a missing value."""
        present = [value for value in wanted if value is not None]
        comparison.check_can_match(operator, present, self.types, name)
        found = np.zeros(self.rows, bool)
        for chunk in self.chunks:
            found[chunk.start : chunk.stop] |= chunk.searchable.matches(operator, present)
        if len(present) < len(wanted):
            found |= self._missing()
        return found

    def _missing(self) -> Array:
        missing = np.ones(self.rows, bool)
        for chunk in self.chunks:
            missing[chunk.start : chunk.stop] &= ~chunk.searchable.is_valid
        return missing

    def _in_a_known_type(self, values: pa.Array) -> pa.Array:
        """So that adding 3.0 to a column of integers leaves it a column of integers."""
        if values.type in self.types:
            return values
        for type_ in self.types:
            if (cast := cast_if_lossless(values, type_)) is not None:
                return cast
        return values

    def _whole_arrays(self) -> list[pa.Array]:
        """An array of all the rows for each type."""
        return [
            _joined([chunk for chunk in self.chunks if chunk.values.type == type_], 0, self.rows)
            for type_ in self.types
        ]


def _with_chunk(chunks: tuple[Chunk, ...], added: Chunk) -> tuple[Chunk, ...]:
    """Chunks of one type merge until each is twice as long as the next, so they stay few."""
    kept = list(chunks)
    for place in reversed(range(len(kept))):
        earlier = kept[place]
        if earlier.values.type != added.values.type:
            continue
        if len(earlier.values) >= 2 * len(added.values):
            break
        added = Chunk(earlier.start, _joined([earlier, added], earlier.start, added.stop))
        del kept[place]
    return (*kept, added)


def _joined(chunks: list[Chunk], start: int, stop: int) -> pa.Array:
    """One array for the rows from `start` to `stop`, from chunks of one type in row order."""
    type_ = chunks[0].values.type
    parts = []
    for chunk in chunks:
        parts += [pa.nulls(chunk.start - start, type_), chunk.values]
        start = chunk.stop
    parts.append(pa.nulls(stop - start, type_))
    parts = [part for part in parts if len(part)]
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
