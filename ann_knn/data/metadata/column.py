"""One metadata column, which may grow and may mix types.

No row has a present entry in two chunks, and no chunk is without one. A change never converts or
copies a large chunk, so it cannot alter a stored value, and its cost follows its own size.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ann_knn.data.metadata import comparison
from ann_knn.data.metadata.chunk import MAX_ROWS_A_VALUE, Chunk, spread
from ann_knn.data.metadata.conversion import (
    JSON,
    cast_if_lossless,
    is_number,
    order_of,
    to_arrow,
    to_objects,
)
from ann_knn.data.metadata.searchable import Searchable
from ann_knn.data.values import ORDERINGS
from ann_knn.errors import InputError
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

DROPPED = -1  # in place of a row's new number


@dataclass(frozen=True, eq=False)
class MetadataColumn:
    """An immutable column. A row is missing its value if no chunk has one for it.

    Attributes
    ----------
    order : tuple
        Its categories from the lowest up, if it holds ordered ones.
    """

    rows: int
    chunks: tuple[Chunk, ...] = ()
    order: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return self.rows

    @classmethod
    def from_values(cls, values: Any, name: str, rows: int) -> Self:
        """Copy a list, or a column of NumPy, pandas, Polars or Arrow."""
        if isinstance(values, cls) and values.rows == rows:
            return values
        return cls(rows, tuple(map(Chunk.whole, to_arrow(values, name, rows))), order_of(values))

    @classmethod
    def from_bytes(cls, content: Array, listed: Array | None, rows: int) -> Self:
        """Read what `to_bytes` returned, without copying it."""
        batch = pa.ipc.open_stream(pa.py_buffer(content)).read_next_batch()
        batch.validate()
        own = range(rows) if listed is None else listed
        return cls(rows, tuple(Chunk(own, Searchable(array)) for array in batch.columns))

    def to_bytes(self) -> tuple[Array, Array | None]:
        """Return an Arrow IPC stream with a field for each type, and its rows unless it has all."""
        entries = [chunk.entries() for chunk in self._consolidated()]
        listed = None
        if entries and self.rows > MAX_ROWS_A_VALUE * self._count:
            listed = np.sort(np.concatenate([rows for rows, _ in entries]))
            entries = [(np.searchsorted(listed, rows), values) for rows, values in entries]
        length = self.rows if listed is None else len(listed)
        arrays = [spread(values, places, length) for places, values in entries]
        batch = pa.record_batch(arrays, names=[str(place) for place in range(len(arrays))])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return np.frombuffer(sink.getvalue(), np.uint8), listed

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
    def holds_only_text(self) -> bool:
        """Whether it has values, and all of them are text."""
        return self.types == [pa.large_string()]

    @property
    def has_single_values(self) -> bool:
        """Whether some value is surely no list."""
        return any(type_ != JSON and not pa.types.is_large_list(type_) for type_ in self.types)

    @property
    def _count(self) -> int:
        return sum(chunk.count for chunk in self.chunks)

    @lazy
    def dtype(self) -> np.dtype[Any]:
        """A NumPy type that holds every value exactly, with NaN for a missing float."""
        if not self.types or not all(is_number(t) or t == pa.bool_() for t in self.types):
            return np.dtype(object)
        dtypes = [chunk.values[:0].to_numpy(False).dtype for chunk in self.chunks]
        kinds = {dtype.kind for dtype in dtypes}
        if kinds == {"f"} or (len(kinds) == 1 and self._count == self.rows):
            return np.result_type(*dtypes)
        return np.dtype(object)

    def values_at(self, rows: Array) -> Array:
        """Return the values of these rows, in an array of the same shape."""
        wanted = rows.ravel()
        values = np.empty(len(wanted), self.dtype)  # objects start as None
        if self.dtype.kind == "f":
            values.fill(np.nan)
        for chunk in self.chunks:
            places, entries = chunk.find(wanted)
            if len(places):
                taken = chunk.values.take(entries)
                is_objects = self.dtype == object
                values[places] = to_objects(taken) if is_objects else taken.to_numpy(False)
        return values.reshape(rows.shape)

    def as_arrow(self, rows: Array) -> pa.Array | None:
        """Return the values of these rows in the column's own type, unless it mixes types."""
        if len(self.types) != 1 or self.types[0] == JSON:
            return None
        found = [(chunk, *chunk.find(rows)) for chunk in self.chunks]
        values = pa.concat_arrays([chunk.values.take(entries) for chunk, _, entries in found])
        places = np.concatenate([places for _, places, _ in found])
        order = places.argsort()
        return spread(values.take(order), places[order], len(rows))

    def take(self, rows: Array) -> Self:
        """Return a column of only these ascending rows, which keeps nothing of the others."""

        def number(old: Array) -> Array:
            places = np.searchsorted(rows, old)
            return np.where(rows.take(places, mode="clip") == old, places, DROPPED)

        return self.renumbered(len(rows), number) if len(rows) else type(self)(0, (), self.order)

    def renumbered(self, rows: int, number: Callable[[Array], Array]) -> Self:
        """Return a column of so many rows. `number` gives each row's new number, or `DROPPED`."""
        chunks = []
        for chunk in self._consolidated():
            old, values = chunk.entries()
            new = number(old)
            if (is_kept := new != DROPPED).any():
                chunks.append(Chunk.of(new[is_kept], values.take(np.flatnonzero(is_kept))))
        return type(self)(rows, tuple(chunks), self.order)

    def append(self, more: Self) -> Self:
        """Return a column with the rows of both."""
        shifted = replace(more, chunks=tuple(chunk.shifted(self.rows) for chunk in more.chunks))
        return replace(self._with(shifted), rows=self.rows + more.rows)

    def replace_at(self, rows: Array, new: Self) -> Self:
        """Return a column in which these rows have new values. Of two for a row, the last wins."""
        last = len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]
        numbers = np.full(len(rows), DROPPED)
        numbers[last] = rows[last]
        kept = (chunk.without(rows) for chunk in self.chunks)
        cleared = replace(self, chunks=tuple(chunk for chunk in kept if chunk.count))
        return cleared._with(new.renumbered(self.rows, numbers.__getitem__))

    def matches(
        self, operator: str, wanted: list[Any], name: str, live: Array | None = None
    ) -> Array:
        """Return a mask of the rows that satisfy a filter's condition. None is a missing value."""
        present = [value for value in wanted if value is not None]
        if self.order and operator in ORDERINGS:
            return self.matches(
                "$in", comparison.ranked(self.order, operator, wanted[0], name), name
            )
        types = comparison.comparable_types(operator, present, self.types)
        comparison.check_can_match(operator, present, types, name)
        if operator in ORDERINGS and isinstance(wanted[0], str) and pa.large_string() in types:
            self._check_spelling(wanted[0], name, live)
        found = np.zeros(self.rows, bool)
        for chunk in self.chunks:
            if chunk.values.type in types:
                marks = chunk.searchable.matches(operator, present)
                found[chunk.where] |= (
                    marks if chunk.superseded is None else marks & chunk.is_present
                )
        if len(present) < len(wanted):
            found |= self._missing()
        return found

    def _check_spelling(self, bound: str, name: str, live: Array | None) -> None:
        """One stray value keeps a file's column of times or numbers as text."""
        for chunk in self.chunks:
            if chunk.values.type != pa.large_string():
                continue
            if comparison.misordered_by_spelling(chunk.searchable.distinct, bound) is None:
                continue
            rows, texts = chunk.entries()
            odd = comparison.misordered_by_spelling(
                texts if live is None else texts.filter(live[rows]), bound
            )
            if odd is not None:
                raise InputError(
                    f"Column {name!r} holds text, and {odd!r} would be compared with {bound!r} "
                    "letter by letter. Correct the column's stray values, and build it again."
                )

    def _missing(self) -> Array:
        missing = np.ones(self.rows, bool)
        for chunk in self.chunks:
            missing[chunk.where] &= ~chunk.is_present
        return missing

    def _with(self, more: Self) -> Self:
        """With the chunks of another column, whose rows have no value here."""
        chunks = self.chunks
        for chunk in more.chunks:
            is_mixed = len(more.types) > 1  # then each type is there on purpose
            chunks = _with_chunk(chunks, chunk if is_mixed else self._in_a_known_type(chunk))
        return type(self)(self.rows, chunks, more.order or self.order)

    def _in_a_known_type(self, chunk: Chunk) -> Chunk:
        """So that adding 3.0 to a column of integers leaves it a column of integers."""
        if chunk.values.type in self.types:
            return chunk
        for type_ in self.types:
            if (cast := cast_if_lossless(chunk.values, type_)) is not None:
                return replace(chunk, searchable=Searchable(cast))
        return chunk

    def _consolidated(self) -> Iterable[Chunk]:
        """One chunk for each type."""
        for type_ in self.types:
            chunks = [chunk for chunk in self.chunks if chunk.values.type == type_]
            yield chunks[0] if len(chunks) == 1 else Chunk.joined(chunks)


def _with_chunk(chunks: tuple[Chunk, ...], added: Chunk) -> tuple[Chunk, ...]:
    """Chunks of one type merge until each is twice as long as the next, so they stay few."""
    kept, merging = list(chunks), [added]
    for place in reversed(range(len(kept))):
        if kept[place].values.type != added.values.type:
            continue
        if kept[place].count >= 2 * sum(chunk.count for chunk in merging):
            break
        merging.insert(0, kept.pop(place))
    return (*kept, added if len(merging) == 1 else Chunk.joined(merging))
