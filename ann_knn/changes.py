"""From one snapshot to the next. Nothing is changed in place, so a change is whole or absent."""

from dataclasses import replace

import numpy as np

from ann_knn import choosing, copies
from ann_knn.checks import Array
from ann_knn.columns import Columns
from ann_knn.errors import InputError
from ann_knn.goal import Goal
from ann_knn.indexes.flat import Flat
from ann_knn.overlay import Overlay
from ann_knn.searcher import Searcher
from ann_knn.snapshot import UNCHECKED, Snapshot
from ann_knn.tuning import Tuned
from ann_knn.vectors import Vectors
from ann_knn.voter import Plan
from ann_knn.votes import check_classes

OUTGROWN = 2  # times the rows that a kind was trained on


def add(now: Snapshot, rows: Array, more: Columns, replacing: bool) -> Snapshot:
    columns, replaced = now.columns, np.empty(0, int)
    if more.ids is not None:
        known = columns.find(more.ids)
        if len(replaced := known[known >= 0]) and not replacing:
            raise InputError(
                f"The id {columns.ids_of(replaced).tolist()[0]!r} is in the index already. "
                "Give another, or replace its row with --replace (in Python, replace=True)."
            )
    if now.vote and more.classes is not None:
        check_classes(more.classes)
    choosing.check_memory(now.goal, len(now) + len(rows) - len(replaced), now.vectors.dimensions)
    columns = columns.appended(more)
    columns = columns.without(replaced) if len(replaced) else columns
    return _changed(now, now.vectors.appended(rows), columns, len(rows) + len(replaced))


def remove(now: Snapshot, rows: Array) -> Snapshot:
    return _changed(now, now.vectors, now.columns.without(rows), len(rows)) if len(rows) else now


def relabel(now: Snapshot, rows: Array, labels: object) -> Snapshot:
    if not len(rows):
        return now
    columns = now.columns.relabelled(rows, labels)
    if now.vote and columns.classes is not None:
        check_classes(columns.classes)
    return _changed(now, now.vectors, columns, len(rows) if now.vote else 0)


def _changed(now: Snapshot, vectors: Vectors, columns: Columns, count: int) -> Snapshot:
    base, unchecked = now.searcher.base, now.unchecked + count
    if len(base) and not np.may_share_memory(base.vectors.data, vectors.data):
        # The rows have moved to make room, and should not be held twice.
        moved = base.kind.over(replace(vectors, data=vectors.data[: len(base)]))
        base = Searcher(moved, False, base.trained)
    after = replace(
        now,
        searcher=Overlay(base, vectors, columns.live),
        columns=columns,
        unchecked=unchecked,
        edited=True,
    )
    return settled(after) if unchecked > UNCHECKED * len(base) else after


def settled(now: Snapshot) -> Snapshot:
    """With every row in the kind, and the promise measured anew."""
    if not now.unchecked:
        return now
    base, vectors, goal = now.searcher.base, now.vectors, now.goal
    outgrown = len(vectors) > OUTGROWN * base.trained
    # Faiss cannot remove rows safely, and what a kind has learnt would keep traces of them.
    if (
        now.columns.live is not None
        or outgrown
        or not vectors.space.holds(vectors.data[len(base) :])
    ):
        return rebuilt(now, goal)
    kind = base.kind.extended(vectors) if len(vectors) > len(base) else base.kind
    if goal.memory and kind.resident() > goal.memory:
        return rebuilt(now, goal)
    return replace(now, searcher=Searcher(kind, False, base.trained)).calibrated()


def purged(now: Snapshot) -> Snapshot:
    """With nothing left of the removed rows."""
    return now if now.columns.live is None else rebuilt(now, now.goal)


def rebuilt(now: Snapshot, goal: Goal, rescale: bool = False) -> Snapshot:
    """Trained afresh on the live rows. `rescale` standardises anew, which changes distances.

    So does a removal, since the old means would give the removed row back.
    """
    rows = now.columns.live_rows()
    choosing.check_memory(goal, max(1, len(rows)), now.vectors.dimensions)
    vectors = now.vectors.taken(rows, on_disk=goal.memory is not None)
    columns, queries = now.columns, goal.queries
    if now.columns.live is not None:
        columns = columns.taken(rows)
        if queries is not None:
            queries = _without_copies(queries, now.vectors.data[~now.columns.live])
    scale_is_stale = now.columns.live is not None or not len(now.searcher.base)
    if vectors.standard is not None and (rescale or scale_is_stale):
        vectors = vectors.restandardized(columns.weights)
        if queries is not None:
            queries = vectors.admit(now.vectors.unscaled(queries))
    goal = replace(goal, queries=queries)
    if len(rows):
        built = Snapshot.build(vectors, columns, goal, now.vote)
    else:
        built = Snapshot(Searcher(Flat(vectors, {})), columns, goal, Tuned(), {}, now.vote, Plan())
    return replace(built, features=now.features, layout=now.layout, edited=now.edited)


def _without_copies(queries: Array, removed: Array) -> Array | None:
    """The calibration queries are saved too, and may have been taken from the rows."""
    kept = queries[copies.among(queries.astype(np.float32), removed.astype(np.float32)) < 0]
    return kept if len(kept) else None


def gain_from_rebuilding(now: Snapshot) -> float:
    """How many times faster the cost model expects searches to become."""
    base, rows = now.searcher.base, len(now)
    if now.fresh_cost is None or not rows or rows == base.trained == len(now.vectors):
        return 1.0
    growth = (rows / base.trained) ** (1 if now.tuned.effort is None and base.kind.exact else 0.5)
    return now.searcher.cost(now.tuned.effort) * base.kind.crowding() / (now.fresh_cost * growth)
