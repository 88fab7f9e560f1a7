"""Rows that stay in their files, and are read a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ann_knn.support import allocation, validation
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.sparse import SparseRows, is_sparse
from ann_knn.support.types import Array

BATCH_CELLS = LARGE_CELLS


@dataclass(frozen=True)
class Stream:
    """A matrix that is read on demand.

    It is small when pickled, so a worker can be sent one and read the rows for itself.
    """

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    read: Callable[[int, int], Iterator[Array]]  # the rows from a start to a stop, in batches

    @classmethod
    def of(cls, shape: tuple[int, int], dtype: DTypeLike, rows: Callable[[slice], Array]) -> Self:
        """Make one from a function that gives any slice of the rows."""
        return cls(shape, np.dtype(dtype), partial(_read_slices, rows, shape[1]))

    @classmethod
    def of_marked(cls, matrix: Array, mask: Array) -> Self:
        """Make one of the rows that a mask marks."""
        rows = np.flatnonzero(mask)
        return cls.of((len(rows), matrix.shape[1]), matrix.dtype, lambda part: matrix[rows[part]])

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> Self:
        """Make one of several matrices, one below the other."""
        shape = sum(map(len, parts)), parts[0].shape[1]
        dtype = np.result_type(*(part.dtype for part in parts))
        return cls(shape, dtype, partial(_read_parts, parts))

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        """The size of all the rows."""
        return self.shape[0] * self.shape[1] * self.dtype.itemsize

    def __iter__(self) -> Iterator[Array]:
        return self.read(0, len(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """All the rows, which go to a temporary file if they are many."""
        return allocation.concatenate(self.shape, dtype or self.dtype, self)

    def __getitem__(self, rows: slice | Array) -> Any:
        """A slice is another stream. Row numbers give an array, gathered in one pass."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            shape = stop - start, self.shape[1]
            return Stream(shape, self.dtype, partial(_read_from, self, start))
        order = np.argsort(rows)
        wanted = rows[order]
        taken = allocation.empty((len(rows), self.shape[1]), self.dtype)
        start = 0
        for batch in self:
            inside = slice(*np.searchsorted(wanted, [start, start + len(batch)]))
            taken[order[inside]] = batch[wanted[inside] - start]
            start += len(batch)
        return taken


Rows = Array | Stream


def checked_rows(
    values: Any, name: str, may_be_sparse: bool = True, allow_nan: bool = False
) -> Any:
    """Return validated rows, dense or sparse, or a stream that is left unread."""
    if isinstance(values, Stream):
        return values
    if may_be_sparse and is_sparse(values):
        values = SparseRows.from_values(values, name)
        if values.is_worth_keeping:
            return values
    return validation.matrix(values, name, allow_nan=allow_nan)


def batches(rows: Rows) -> Iterator[Array]:
    """Go through rows in batches of bounded size. Sparse rows are small, and come at once."""
    if isinstance(rows, Stream):
        return iter(rows)
    if is_sparse(rows):
        return iter([rows])
    return _read_slices(rows.__getitem__, rows.shape[1], 0, len(rows))


def _read_slices(
    rows: Callable[[slice], Array], width: int, start: int, stop: int
) -> Iterator[Array]:
    for part in chunks(stop - start, width, cells=BATCH_CELLS):
        yield rows(slice(start + part.start, start + part.stop))


def _read_from(stream: Stream, offset: int, start: int, stop: int) -> Iterator[Array]:
    return stream.read(offset + start, offset + stop)


def _read_parts(parts: Sequence[Rows], start: int, stop: int) -> Iterator[Array]:
    for part in parts:
        if start < len(part) and stop > 0:
            yield from batches(part[max(start, 0) : stop])
        start -= len(part)
        stop -= len(part)
