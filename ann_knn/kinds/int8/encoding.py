"""The arrays that the kernel scans: residual codes in blocks of 16 rows. See `kernel/isa.hpp`."""

from typing import Any, NamedTuple

import numpy as np

from ann_knn.data.vectors import DenseVectors
from ann_knn.kernel import native
from ann_knn.support import allocation, threads
from ann_knn.support.batching import ceil_divide, round_up
from ann_knn.support.types import Array

BLOCK = 16  # rows that are scored together
GROUP = 4  # a row's coordinates that lie side by side
TERMS = 3  # float32 values that a row adds to its score
SLOT_BYTES = 4 * (TERMS + 2)  # beside its code, a row has those, a start and its number
EMPTY_SLOT = -1
CODED = ("codes", "terms", "starts")


class Points(NamedTuple):
    """Projected rows, padded to whole blocks of coordinates."""

    coordinates: Array
    tails: Array  # the length of what the projection discarded
    components: int  # the coordinates before the padding
    on_disk: bool


def open_lists(vectors: DenseVectors, arrays: dict[str, Array]) -> Any:
    """Return the kernel's view of the arrays."""
    geometry = vectors.geometry
    return native.Lists(
        vectors.data,
        geometry.metric,
        geometry.centre,
        geometry.scale,
        geometry.width,
        arrays.get("basis"),
        coarse=tuple(arrays[f"coarse_{name}"] for name in CODED),
        fine=tuple(arrays[name] for name in CODED),
        rounding=float(arrays["rounding"][0]),
        **{name: arrays[name] for name in ("centroids", "rows", "first", "own", "filled")},
    )


def encode_lists(points: Points, centroids: Array, assignments: Array) -> dict[str, Array]:
    """Code each row's residual in every list that it is assigned to."""
    rows, list_count = len(assignments), len(centroids)
    lists = assignments.T.ravel()  # each list's own rows come before its replicas
    sizes = np.bincount(lists, minlength=list_count)
    blocks = (sizes + BLOCK - 1) // BLOCK
    first_blocks = np.cumsum(blocks) - blocks

    padding_before = first_blocks * BLOCK - (np.cumsum(sizes) - sizes)
    filled_slots = np.arange(len(lists)) + np.repeat(padding_before, sizes)
    slot_rows = np.full(blocks.sum() * BLOCK, EMPTY_SLOT, np.int32)
    slot_rows[filled_slots] = np.argsort(lists, kind="stable") % rows

    block_lists = np.repeat(np.arange(list_count), blocks)
    coded, rounding = _encode(points, centroids, block_lists, slot_rows)
    return {
        **coded,
        **_encode_centroids(centroids, points),
        "centroids": allocation.copy(centroids, np.float32),
        "rows": slot_rows,
        "first": first_blocks.astype(np.int32),
        "own": np.bincount(assignments[:, 0], minlength=list_count).astype(np.int32),
        "filled": sizes.astype(np.int32),
        "rounding": np.array([rounding], np.float32),
    }


def _encode_centroids(centroids: Array, like: Points) -> dict[str, Array]:
    """They are scanned as one list whose own centroid is the origin."""
    count = len(centroids)
    slot_rows = np.full(round_up(count, BLOCK), EMPTY_SLOT)
    slot_rows[:count] = np.arange(count)
    points = like._replace(coordinates=centroids, tails=np.zeros(count, np.float32))
    block_lists = np.zeros(len(slot_rows) // BLOCK, int)
    coded, _ = _encode(points, np.zeros_like(centroids[:1]), block_lists, slot_rows)
    return {f"coarse_{name}": array for name, array in coded.items()}


def _encode(
    points: Points, centroids: Array, block_lists: Array, slot_rows: Array
) -> tuple[dict[str, Array], float]:
    """The coded arrays, and the most that any code was rounded by."""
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
        block_lists.astype(np.int32),
        slot_rows.astype(np.int32),
        coded,
        threads.count(),
    )
    return dict(zip(CODED, coded, strict=True)), rounding
