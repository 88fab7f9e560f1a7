"""The arrays that the kernel scans: residual codes in blocks of 16 rows. See `kernel/isa.hpp`."""

from typing import Any, NamedTuple

import numpy as np

from ann_knn.data.vectors import FullVectors
from ann_knn.kernel import native
from ann_knn.kinds.int8.slots import Slots, kernel_points
from ann_knn.support import allocation, threads
from ann_knn.support.batching import ceil_divide, round_up
from ann_knn.support.types import Array

BLOCK = 16  # rows that are scored together
GROUP = 4  # a row's coordinates that lie side by side
TERMS = 3  # float32 values that a row adds to its score
SLOT_BYTES = 4 * (TERMS + 2)  # beside its code, a row has those, a start and its number
BYTES_BESIDE_A_LIST = 24
CODED = ("codes", "terms", "starts")


class Points(NamedTuple):
    """Projected rows, padded to whole blocks of coordinates."""

    coordinates: Array
    tails: Array  # the length of what the projection discarded
    components: int  # the coordinates before the padding
    on_disk: bool


def footprint(rows: int, dimensions: int, components: int, lists: int) -> int:
    """Count one replica of the codes with their padding, the centroids and the basis."""
    stride = round_up(components, BLOCK)
    slots = rows + (BLOCK + 1) * (lists + 1)
    centroids_and_basis = 4 * stride * (lists + dimensions + 1)
    return slots * (stride + SLOT_BYTES) + centroids_and_basis + BYTES_BESIDE_A_LIST * lists


def open_lists(vectors: FullVectors, arrays: dict[str, Array]) -> Any:
    """Return the kernel's view of the arrays."""
    return native.ByteLists(
        kernel_points(vectors),
        arrays.get("basis"),
        coarse=tuple(arrays[f"coarse_{name}"] for name in CODED),
        fine=tuple(arrays[name] for name in CODED),
        rounding=float(arrays["rounding"][0]),
        **{name: arrays[name] for name in ("centroids", "rows", "first", "own", "filled")},
    )


def encode_lists(points: Points, centroids: Array, assignments: Array) -> dict[str, Array]:
    """Code each row's residual in every list that it is assigned to."""
    slots = Slots.of(assignments, len(centroids), BLOCK)
    coded, rounding = encode(points, centroids, slots.block_lists, slots.rows)
    return {
        **coded,
        **encode_centroids(centroids, points.components),
        "rows": slots.rows,
        "first": slots.first[:-1],
        "own": slots.own,
        "filled": slots.sizes,
        "rounding": np.array([rounding], np.float32),
    }


def encode_centroids(centroids: Array, components: int) -> dict[str, Array]:
    """Return the centroids, and their codes as one list whose own centroid is the origin."""
    slots = Slots.of_one_list(len(centroids), BLOCK)
    points = Points(centroids, np.zeros(len(centroids), np.float32), components, on_disk=False)
    coded, _ = encode(points, np.zeros_like(centroids[:1]), slots.block_lists, slots.rows)
    arrays = {f"coarse_{name}": array for name, array in coded.items()}
    return arrays | {"centroids": allocation.copy(centroids, np.float32)}


def encode(
    points: Points, centroids: Array, block_lists: Array, slot_rows: Array
) -> tuple[dict[str, Array], float]:
    """Return the coded arrays of some blocks, and the most that any code was rounded by."""
    blocks, groups = len(block_lists), ceil_divide(points.components, GROUP)
    coded = (
        allocation.empty((blocks, groups, BLOCK, GROUP), np.int8, points.on_disk),
        allocation.empty((blocks, TERMS, BLOCK), np.float32, points.on_disk),
        allocation.empty((blocks, BLOCK), np.int32),
    )
    rounding = native.encode(
        points.coordinates,
        points.tails,
        centroids,
        block_lists,
        slot_rows,
        coded,
        threads.count(),
    )
    return dict(zip(CODED, coded, strict=True)), rounding
