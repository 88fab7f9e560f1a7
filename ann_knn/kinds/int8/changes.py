"""Adding rows to trained lists, and taking rows out of them. Neither trains anything."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from ann_knn.data.vectors import FullVectors
from ann_knn.kinds import clustering
from ann_knn.kinds.int8 import graph
from ann_knn.kinds.int8.lists import Arrays, Lists
from ann_knn.kinds.int8.slots import EMPTY_SLOT
from ann_knn.kinds.request import Additions
from ann_knn.support import allocation
from ann_knn.support.allocation import SpareCapacity
from ann_knn.support.batching import LARGE_CELLS, chunks, places_in_runs
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array


@dataclass(frozen=True, eq=False)
class AddedBlocks(Additions):
    """A run of blocks for each list, which moves to a run twice as long when it is full.

    Blocks fill up in place. An earlier snapshot may read them meanwhile: its own slots are only
    ever written with the values that they have, and the kernel passes over later rows.
    """

    first: Array  # each list's first block
    room: Array  # the blocks of its run
    filled: Array  # the slots that hold a row
    arrays: Arrays = field(default_factory=dict)
    spare: SpareCapacity = field(default_factory=SpareCapacity)
    native: Any = None


def add(lists: Lists, before: AddedBlocks, vectors: FullVectors) -> AddedBlocks:
    """Code the rows that come after those of `before`."""
    block, spare = lists.block, before.spare
    new_rows = vectors.subset(slice(before.rows, None))
    assignments = lists.assignments(new_rows)
    order = np.argsort(assignments, axis=None, kind="stable")
    targets = assignments.ravel()[order]

    filled = before.filled + np.bincount(targets, minlength=len(before.filled)).astype(np.int32)
    moved = np.flatnonzero(filled > block * before.room)
    first, room = before.first.copy(), before.room.copy()
    room[moved] = np.maximum(2 * room[moved], (filled[moved] + block - 1) // block)
    blocks_before, new_blocks = len(before.arrays.get("rows", ())), int(room[moved].sum())
    first[moved] = blocks_before + np.cumsum(room[moved]) - room[moved]

    arrays = dict(before.arrays)

    def grow(name: str, more: Array) -> None:
        arrays[name] = spare.append(name, arrays.get(name, more[:0]), more)

    grow("rows", np.full((new_blocks, block), EMPTY_SLOT, np.int32))
    slot_rows = arrays["rows"].ravel()
    old_lists = np.repeat(moved, before.filled[moved])
    old_places = places_in_runs(old_lists)
    old_slots = block * first[old_lists] + old_places
    slot_rows[old_slots] = slot_rows[block * before.first[old_lists] + old_places]
    new_slots = block * first[targets] + before.filled[targets] + places_in_runs(targets)
    slot_rows[new_slots] = before.rows + order // assignments.shape[1]

    blocks, some_slot = np.unique(np.append(old_slots, new_slots) // block, return_index=True)
    block_lists = np.append(old_lists, targets)[some_slot]
    places = block * (blocks - first[block_lists])[:, None] + np.arange(block)
    rows = np.where(places < filled[block_lists, None], arrays["rows"][blocks], EMPTY_SLOT)
    for part, coded, _ in _coded(lists, vectors, lists.centres, block_lists, rows):
        for name, values in coded.items():
            if part.start == 0:
                grow(name, np.zeros((new_blocks, *values.shape[1:]), values.dtype))
            arrays[name][blocks[part]] = values
    for name, values in lists.row_arrays(new_rows).items():
        grow(name, values)
    if lists.has_graph:
        grow("links", graph.no_links(len(vectors) - len(arrays.get("links", ()))))
    native = lists.with_added(vectors, arrays, first, filled)
    if lists.has_graph:
        added = np.arange(before.rows, len(vectors))
        nearest = lists.search_own(native, vectors, added, graph.LINKED_FROM)
        graph.link(arrays["links"], added, nearest)
    return AddedBlocks(len(vectors), first, room, filled, arrays, spare, native)


def _coded(
    lists: Lists, vectors: FullVectors, centres: Array, block_lists: Array, rows: Array
) -> Iterator[tuple[slice, Arrays, float]]:
    """The codes of some blocks, a chunk at a time. `rows` has a line for each block."""
    for part in chunks(len(rows), lists.block * vectors.dimensions, cells=LARGE_CELLS):
        slots = rows[part].ravel()
        is_filled = slots != EMPTY_SLOT
        places = np.where(is_filled, np.cumsum(is_filled) - 1, EMPTY_SLOT).astype(np.int32)
        some = vectors.subset(slots[is_filled] if is_filled.any() else slice(1))
        yield part, *lists.block_arrays(some, centres, block_lists[part].astype(np.int32), places)


def without(lists: Lists, vectors: FullVectors, live: Array, streams: bool) -> Arrays:
    """Return the arrays of the live rows alone, with nothing that was derived from the others.

    Only the lists that held such a row, or whose centroid did, are coded again. With `streams`,
    the arrays that have a line for each row are not copied, and can only be saved.
    """
    arrays, block, count = dict(lists.arrays), lists.block, len(lists.sizes)
    first, rows = arrays["first"][:count], arrays["rows"].reshape(-1, block)
    block_lists = np.repeat(np.arange(count), np.diff(first, append=len(rows)))
    places = block * (np.arange(len(rows)) - first[block_lists])[:, None] + np.arange(block)
    is_filled = places < arrays["filled"][block_lists, None]
    is_kept = is_filled & live[rows]
    lost_blocks, lost_lanes = np.nonzero(is_filled & ~is_kept)
    lost_lists = block_lists[lost_blocks]
    was_own = places[lost_blocks, lost_lanes] < arrays["own"][lost_lists]
    for name, losses in (("filled", lost_lists), ("own", lost_lists[was_own])):
        arrays[name] = arrays[name] - np.bincount(losses, minlength=count).astype(np.int32)

    rows = np.where(is_kept, rows, EMPTY_SLOT)
    sample, moved = _surviving_sample(lists, live, rows, block_lists)
    centres = lists.centres.copy()
    for some in chunks(len(moved), clustering.SAMPLE_A_LIST * vectors.dimensions):
        members = sample[np.isin(sample[:, 1], moved[some])]
        if len(members):
            points = lists.points(vectors.subset(members[:, 0]))
            centres[moved[some]], _ = clustering.means(points, members[:, 1])
    if len(moved):
        arrays |= lists.centre_arrays(centres)

    blocks = np.flatnonzero(np.isin(block_lists, np.union1d(lost_lists, moved)))
    slots = rows[blocks].ravel()
    closed_up = np.lexsort((slots == EMPTY_SLOT, np.repeat(block_lists[blocks], block)))
    rows[blocks] = slots[closed_up].reshape(-1, block)
    for part, coded, rounding in _coded(lists, vectors, centres, block_lists[blocks], rows[blocks]):
        for name, values in coded.items():
            if part.start == 0:
                arrays[name] = allocation.copy(arrays[name], values.dtype, vectors.on_disk)
            arrays[name][blocks[part]] = values
        if rounding:
            arrays["rounding"] = np.maximum(arrays["rounding"], rounding)

    numbers = (np.cumsum(live) - 1).astype(np.int32)
    arrays["rows"] = np.where(rows == EMPTY_SLOT, 0, numbers[rows]).ravel()
    arrays["sample"] = np.column_stack([numbers[sample[:, 0]], sample[:, 1]]).astype(np.int32)
    by_row = lists.row_arrays(vectors.subset(slice(1)))
    streamed = {name: Stream.of_marked(arrays[name], live) for name in by_row}
    if lists.has_graph:
        streamed["edges"] = graph.edges_without(arrays["edges"], live)
    for name, kept in streamed.items():
        arrays[name] = (
            cast(Array, kept)
            if streams
            else allocation.concatenate(kept.shape, kept.dtype, kept, vectors.on_disk)
        )
    return arrays


def _surviving_sample(
    lists: Lists, live: Array, rows: Array, block_lists: Array
) -> tuple[Array, Array]:
    """The pairs of a live row and the list whose centroid it makes, and the lists that lost one.

    A list that lost them all gets some of its other rows, or any row if it is empty.
    """
    sample = lists.arrays["sample"]
    is_live = live[sample[:, 0]]
    moved = np.unique(sample[~is_live, 1])
    pairs = [sample[is_live]]
    for orphan in np.setdiff1d(moved, pairs[0][:, 1]):
        members = rows[block_lists == orphan]
        members = members[members != EMPTY_SLOT][: clustering.SAMPLE_A_LIST]
        if not len(members):
            members = np.array([live.argmax()])
        pairs.append(np.column_stack([members, np.full(len(members), orphan)]))
    return np.vstack(pairs), moved
