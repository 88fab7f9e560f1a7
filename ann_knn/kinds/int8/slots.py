"""Which row lies where, in lists that are stored as whole blocks of rows."""

from typing import Any, NamedTuple, Self

import numpy as np

from ann_knn.data.vectors import FullVectors
from ann_knn.kernel import native
from ann_knn.support.types import Array

EMPTY_SLOT = -1


class Slots(NamedTuple):
    """The lists one after another, each padded to whole blocks.

    Attributes
    ----------
    rows : ndarray of shape (n_blocks * block,)
        The row in each slot. A list's own rows come before its replicas.
    block_lists : ndarray of shape (n_blocks,)
        The list that each block belongs to.
    first : ndarray of shape (n_lists + 1,)
        Each list's first block, and then the end of the last.
    sizes, own : ndarray of shape (n_lists,)
        How many rows each list holds, with its replicas and without.
    """

    rows: Array
    block_lists: Array
    first: Array
    sizes: Array
    own: Array

    @classmethod
    def of(cls, assignments: Array, list_count: int, block: int) -> Self:
        """Lay out the rows, given for each its own list and then those of its replicas."""
        lists = assignments.T.ravel()
        sizes = np.bincount(lists, minlength=list_count)
        blocks = (sizes + block - 1) // block
        first = np.append(0, np.cumsum(blocks))

        padding_before = first[:-1] * block - (np.cumsum(sizes) - sizes)
        filled = np.arange(len(lists)) + np.repeat(padding_before, sizes)
        rows = np.full(first[-1] * block, EMPTY_SLOT, np.int32)
        narrow = lists.astype(np.min_scalar_type(list_count))  # NumPy sorts 16 bits by radix
        rows[filled] = np.argsort(narrow, kind="stable") % len(assignments)
        block_lists = np.repeat(np.arange(list_count, dtype=np.int32), blocks)
        own = np.bincount(assignments[:, 0], minlength=list_count)
        return cls(rows, block_lists, *(counts.astype(np.int32) for counts in (first, sizes, own)))

    @classmethod
    def of_one_list(cls, rows: int, block: int) -> Self:
        """Lay out all the rows in their order."""
        return cls.of(np.zeros((rows, 1), np.int32), 1, block)


def kernel_points(vectors: FullVectors, some: slice | Array = slice(None)) -> Any:
    """Return the kernel's view of the stored rows, or of some, in their geometry."""
    geometry = vectors.geometry
    return native.Points(
        vectors.data[some], geometry.metric, geometry.centre, geometry.scale, geometry.width
    )
