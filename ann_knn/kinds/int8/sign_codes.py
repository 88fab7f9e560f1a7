"""The first stage: lists of 1-bit codes, and a record of 8-bit codes for each row.

`kernel/isa.hpp` has the layout of the arrays.
"""

from math import ceil, log2
from typing import Any, NamedTuple, Self

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors
from ann_knn.kernel import native
from ann_knn.kinds.int8.slots import Slots, kernel_points
from ann_knn.support import allocation, threads
from ann_knn.support.batching import LARGE_CELLS, chunks, round_up
from ann_knn.support.types import Array

BLOCK = 32  # rows that are scored together; coordinates are padded to it too
TERMS = 2  # float32 values that a row adds to its score
SLOT_BYTES = 4 * (TERMS + 1)  # beside its bits, a row has those and its number
FOOTER_BYTES = 8  # after a record's code come its step and its bias
WIDEST = 8192  # coordinates, beyond which the kernel's sums could overflow
EXTRA_PASSES = 4  # of mixing, beyond those in which every coordinate meets every other
SIGNS = ("bits", "terms", "rows")


class Rotation(NamedTuple):
    """A projection onto the records in `basis`, if there are any, and then a random rotation."""

    basis: Array | None
    flips: Array  # a line of signs for each pass of mixing

    @classmethod
    def random(cls, directions: Array | None, width: int, seed: int) -> Self:
        """Return one that keeps these directions, or else all `width` coordinates."""
        stride = round_up(width if directions is None else len(directions), BLOCK)
        passes = ceil(log2(stride)) + EXTRA_PASSES
        flips = np.random.default_rng(seed).choice(
            np.array([-1, 1], np.float32), (passes, stride // 2)
        )
        if directions is None:
            return cls(None, flips)
        basis = records_of_points(np.pad(directions, [(0, 0), (0, -width % BLOCK)]))
        basis[:, -4:] = 0  # with no bias, a record's score is its dot product
        return cls(basis, flips)

    @property
    def stride(self) -> int:
        """The coordinates of a rotated point."""
        return int(2 * self.flips.shape[1])


class Centroids(NamedTuple):
    """The centroids as records, and their signs as one list around the origin."""

    records: Array
    bits: Array
    terms: Array
    rows: Array

    @classmethod
    def at(cls, points: Array) -> Self:
        """Round these points, and code them."""
        records, origin = records_of_points(points), records_of_points(np.zeros_like(points[:1]))
        return cls(records, *_encode(records, origin, Slots.of_one_list(len(points), BLOCK)))

    def arrays(self) -> dict[str, Array]:
        """Return them by the names that they are saved under."""
        return {f"centroid_{name}": array for name, array in self._asdict().items()}

    def open(self) -> Any:
        """Return the kernel's view."""
        return native.Centroids(self.records, native.Signs(self.bits, self.terms, self.rows))

    def nearest(self, records: Array, count: int) -> Neighbors:
        """Return about the nearest centroids of each record, with their squared distances."""
        shape = len(records), count
        found = Neighbors(np.empty(shape, np.int32), np.empty(shape, np.float32))
        native.nearest_centroids(self.open(), records, *found, threads.count())
        return found


def footprint(rows: int, dimensions: int, components: int, lists: int, replicas: int = 1) -> int:
    """Count what every search reads: the signs with their padding, the centroids and the basis."""
    stride = round_up(components, BLOCK)
    slots = replicas * rows + BLOCK * (lists + 1)
    basis = components * (dimensions + BLOCK + FOOTER_BYTES) if components < dimensions else 0
    flips = 2 * stride * (ceil(log2(stride)) + EXTRA_PASSES)
    return (
        slots * (stride // 8 + SLOT_BYTES)
        + (lists + 1) * (stride + 2 * FOOTER_BYTES)
        + basis
        + flips
    )


def records_of_rows(vectors: FullVectors, rotation: Rotation, on_disk: bool) -> Array:
    """Rotate the rows' points, and round them."""
    shape = len(vectors), rotation.stride + FOOTER_BYTES
    records = allocation.empty(shape, np.int8, on_disk)
    for part in chunks(len(vectors), vectors.dimensions, "Coding", cells=4 * LARGE_CELLS):
        points = kernel_points(vectors, part)
        native.record_rows(points, native.Rotation(*rotation), records[part], threads.count())
    return records


def records_of_points(points: Array) -> Array:
    """Round points that need no rotation."""
    records = allocation.empty((len(points), points.shape[1] + FOOTER_BYTES), np.int8)
    native.record_points(np.ascontiguousarray(points, np.float32), records)
    return records


def codes_and_steps(records: Array) -> tuple[Array, Array]:
    """Return views of the records' integers, and of what one unit is in each."""
    return records[:, :-FOOTER_BYTES], records[:, -FOOTER_BYTES:].view(np.float32)[:, 0]


def points_of(records: Array) -> Array:
    """Return the points that records stand for."""
    codes, steps = codes_and_steps(records)
    return np.asarray(codes * steps[:, None])


def encode_lists(
    rotation: Rotation, centroids: Centroids, records: Array, assignments: Array
) -> dict[str, Array]:
    """Return all the arrays of a first stage, with each row in the lists that it is assigned to."""
    slots = Slots.of(assignments, len(centroids.records), BLOCK)
    arrays = {name: array for name, array in rotation._asdict().items() if array is not None}
    arrays |= centroids.arrays()
    arrays |= zip(SIGNS, _encode(records, centroids.records, slots), strict=True)
    return arrays | {
        "records": records,
        "first": slots.first,
        "filled": slots.sizes,
        "own": slots.own,
    }


def trained_parts(arrays: dict[str, Array]) -> tuple[Rotation, Centroids]:
    """Return what was learnt, from the arrays of a first stage."""
    centroids = Centroids(*(arrays[f"centroid_{name}"] for name in Centroids._fields))
    return Rotation(arrays.get("basis"), arrays["flips"]), centroids


def open_lists(vectors: FullVectors, arrays: dict[str, Array], graph: Any) -> Any:
    """Return the kernel's view of the arrays."""
    rotation, centroids = trained_parts(arrays)
    return native.SignLists(
        kernel_points(vectors),
        native.Rotation(*rotation),
        centroids.open(),
        arrays["records"],
        native.Signs(*(arrays[name] for name in SIGNS)),
        arrays["first"],
        arrays["own"],
        graph,
    )


def _encode(records: Array, centroids: Array, slots: Slots) -> tuple[Array, Array, Array]:
    # An empty slot scores infinity. It names a real row, so that no damage leads out of bounds.
    rows = allocation.copy(slots.rows.clip(0), np.int32)
    return *encode(records, centroids, slots.block_lists, slots.rows), rows


def encode(
    records: Array, centroids: Array, block_lists: Array, slot_rows: Array
) -> tuple[Array, Array]:
    """Return the bits and the terms of some blocks, given the records of rows and centroids."""
    blocks, stride = len(block_lists), records.shape[1] - FOOTER_BYTES
    bits = allocation.empty((blocks, stride // 8, BLOCK), np.uint8)
    terms = allocation.empty((blocks, TERMS, BLOCK), np.float32)
    native.encode_signs(records, centroids, block_lists, slot_rows, bits, terms, threads.count())
    return bits, terms
