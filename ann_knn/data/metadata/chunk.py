"""The values of one type that some rows have in a metadata column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from ann_knn.data.metadata.searchable import Searchable
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

MAX_ROWS_A_VALUE = 2  # a range with more gaps than values takes more room than a list of its rows


@dataclass(frozen=True, eq=False)
class Chunk:
    """An Arrow array whose entries belong to a range of rows, or to listed rows in ascending order.

    An entry is *present* unless it is null or an update has superseded it.
    """

    rows: range | Array
    searchable: Searchable
    superseded: Array | None = None

    @classmethod
    def whole(cls, values: pa.Array, start: int = 0) -> Self:
        """Return one for consecutive rows."""
        return cls(range(start, start + len(values)), Searchable(values))

    @classmethod
    def of(cls, rows: Array, values: pa.Array) -> Self:
        """Return one for some distinct rows in any order, whose values are not null."""
        if (np.diff(rows) < 0).any():
            order = np.argsort(rows)
            rows, values = rows[order], values.take(order)
        start, span = int(rows[0]), int(rows[-1] - rows[0]) + 1
        if span > MAX_ROWS_A_VALUE * len(rows):
            return cls(rows, Searchable(values))
        return cls.whole(spread(values, rows - start, span), start)

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        """Return the present entries of chunks of one type."""
        rows, values = zip(*(chunk.entries() for chunk in chunks), strict=True)
        return cls.of(np.concatenate(rows), pa.concat_arrays(values))

    @property
    def values(self) -> pa.Array:
        """Every entry, present or not."""
        return self.searchable.array

    @property
    def where(self) -> slice | Array:
        """An index that picks its rows from an array of all rows."""
        rows = self.rows
        return slice(rows.start, rows.stop) if isinstance(rows, range) else rows

    @lazy
    def is_present(self) -> Array:
        """A mask of the entries."""
        is_valid = self.searchable.is_valid
        return is_valid if self.superseded is None else is_valid & ~self.superseded

    @lazy
    def count(self) -> int:
        """How many entries are present."""
        if self.superseded is None:
            return int(len(self.values) - self.values.null_count)
        return int(np.count_nonzero(self.is_present))

    def entries(self) -> tuple[Array, pa.Array]:
        """Return the rows and the values of the present entries."""
        rows = self.rows
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        if self.count == len(numbers):
            return numbers, self.values
        return numbers[self.is_present], self.values.filter(self.is_present)

    def find(self, wanted: Array) -> tuple[Array, Array]:
        """Return the places in `wanted` of the rows that have a present entry, and the entries."""
        rows = self.rows
        places = np.flatnonzero((wanted >= rows[0]) & (wanted <= rows[-1]))
        if isinstance(rows, range):
            entries = wanted[places] - rows.start
        else:
            entries = np.searchsorted(rows, wanted[places])
            is_listed = rows[entries] == wanted[places]
            places, entries = places[is_listed], entries[is_listed]
        if self.count == len(rows):
            return places, entries
        is_present = self.is_present[entries]
        return places[is_present], entries[is_present]

    def without(self, rows: Array) -> Self:
        """Return the chunk with the entries of these rows superseded. It copies no value."""
        _, entries = self.find(rows)
        if not len(entries):
            return self
        superseded = ~self.is_present
        superseded[entries] = True
        return replace(self, superseded=superseded)

    def shifted(self, offset: int) -> Self:
        """Return the same entries, for rows that are so much later."""
        rows = self.rows
        if isinstance(rows, range):
            return replace(self, rows=range(rows.start + offset, rows.stop + offset))
        return replace(self, rows=rows + offset)


def spread(values: pa.Array, places: Array, length: int) -> pa.Array:
    """Return an array that has the values at some ascending places, and nulls elsewhere."""
    if len(places) == length:
        return values
    sources = np.full(length, -1)
    sources[places] = np.arange(len(places))
    return values.take(pa.array(sources, mask=sources < 0))
