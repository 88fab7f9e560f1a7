"""Rows that stay in their files, and are read a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ann_knn import checks, memory
from ann_knn.checks import Array
from ann_knn.progress import chunks

BATCH = 1 << 22  # cells


@dataclass(frozen=True)
class Stream:
    """It is small when pickled, so a worker can be sent one and read the rows for itself."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    read: Callable[[int, int], Iterator[Array]]  # the rows from a start to a stop, in batches

    @classmethod
    def of(cls, shape: tuple[int, int], dtype: Any, rows: Callable[[slice], Array]) -> Self:
        """From a function that gives any slice of the rows."""
        return cls(shape, np.dtype(dtype), partial(_sliced, rows, shape[1]))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> Self:
        shape = sum(map(len, parts)), parts[0].shape[1]
        return cls(shape, np.result_type(*(part.dtype for part in parts)), partial(_joined, parts))

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.itemsize

    def __iter__(self) -> Iterator[Array]:
        return self.read(0, len(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """All the rows, which go to a temporary file if they are many."""
        return memory.gathered(self.shape, dtype or self.dtype, self)

    def __getitem__(self, rows: slice | Array) -> Any:
        """A slice is another stream. Row numbers give an array, gathered in one pass."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            return Stream((stop - start, self.shape[1]), self.dtype, partial(_after, self, start))
        order, start = np.argsort(rows), 0
        wanted, taken = rows[order], memory.empty((len(rows), self.shape[1]), self.dtype)
        for batch in self:
            some = slice(*np.searchsorted(wanted, [start, start + len(batch)]))
            taken[order[some]] = batch[wanted[some] - start]
            start += len(batch)
        return taken


Rows = Array | Stream


def rows(values: Any, name: str) -> Rows:
    """Checked rows, or a stream that is left unread."""
    return values if isinstance(values, Stream) else checks.matrix(values, name)


def batches(rows: Rows) -> Iterator[Array]:
    return (
        iter(rows)
        if isinstance(rows, Stream)
        else _sliced(rows.__getitem__, rows.shape[1], 0, len(rows))
    )


def _sliced(rows: Callable[[slice], Array], width: int, start: int, stop: int) -> Iterator[Array]:
    for part in chunks(stop - start, width, cells=BATCH):
        yield rows(slice(start + part.start, start + part.stop))


def _after(stream: Stream, offset: int, start: int, stop: int) -> Iterator[Array]:
    return stream.read(offset + start, offset + stop)


def _joined(parts: Sequence[Rows], start: int, stop: int) -> Iterator[Array]:
    for part in parts:
        if start < len(part) and stop > 0:
            yield from batches(part[max(start, 0) : stop])
        start, stop = start - len(part), stop - len(part)
