"""Changes as records, and the one place where they are applied.

Applying one is quick: it trains nothing, and leaves the kind as it is. See `maintenance`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ann_knn.calibration.auto import check_memory
from ann_knn.collection.snapshot import Snapshot
from ann_knn.data.columns import Columns
from ann_knn.data.ids import IdLookup
from ann_knn.data.vectors import DenseVectors
from ann_knn.errors import InputError, Option
from ann_knn.support.allocation import SpareCapacity
from ann_knn.support.types import Array


@dataclass(frozen=True, eq=False)
class Add:
    """New rows, in the user's units. With `replace`, they take over the ids of stored rows."""

    vectors: Array
    columns: Columns
    replace: bool = False


@dataclass(frozen=True, eq=False)
class Remove:
    """The rows that have these ids, all of which must exist."""

    ids: Any


@dataclass(frozen=True, eq=False)
class Update:
    """New labels for the rows that have these ids: one each, or one for all."""

    ids: Any
    labels: Any


Change = Add | Remove | Update


def changeable_rows(snapshot: Snapshot) -> DenseVectors:
    """Return the rows, or refuse an index that cannot be changed."""
    if reason := snapshot.segments.kind.why_read_only:
        raise InputError(f"{reason}, so it cannot be changed. Build it again from its data.")
    return snapshot.vectors.dense("be changed")


def apply(snapshot: Snapshot, change: Change, lookup: IdLookup, spare: SpareCapacity) -> Snapshot:
    """Return the next snapshot. The given one stays as it is, so a change is atomic."""
    vectors, columns = changeable_rows(snapshot), snapshot.columns
    if isinstance(change, Add):
        return _add(snapshot, vectors, change, lookup, spare)
    rows = columns.rows_with(change.ids, lookup).ravel()
    if not len(rows):
        return snapshot
    if isinstance(change, Remove):
        rows = np.unique(rows)
        return _changed(snapshot, vectors, columns.remove(rows), len(rows))
    columns = columns.relabel(rows, change.labels)
    if snapshot.vote is None:  # labels have no bearing on the recall
        return _changed(snapshot, vectors, columns, 0)
    columns.require_labels().check_are_classes()
    return _changed(snapshot, vectors, columns, len(rows))


def _add(
    snapshot: Snapshot, vectors: DenseVectors, change: Add, lookup: IdLookup, spare: SpareCapacity
) -> Snapshot:
    columns, added = snapshot.columns, change.columns
    replaced = np.empty(0, np.int64)
    if added.ids is not None:
        exists, rows = columns.find(added.ids, lookup)
        replaced = rows[exists]
    if len(replaced) and not change.replace:
        raise InputError(
            f"The id {columns.ids_at(replaced).item(0)!r} is in the index already. "
            "Give another, or replace its row with ",
            Option("replace", True),
            ".",
        )
    if snapshot.vote and added.labels is not None:
        added.labels.check_are_classes()
    if snapshot.config.memory is not None:
        rows_after = len(columns.live_rows()) + added.rows - len(replaced)
        check_memory(snapshot.config, rows_after, vectors.dimensions)

    columns = columns.append(added, spare)
    if len(replaced):
        columns = columns.remove(replaced)
    vectors = vectors.append(change.vectors, spare)
    return _changed(snapshot, vectors, columns, added.rows + len(replaced))


def _changed(snapshot: Snapshot, vectors: DenseVectors, columns: Columns, count: int) -> Snapshot:
    kind = snapshot.segments.kind
    indexed = kind.dense
    if len(indexed) and not np.may_share_memory(indexed.data, vectors.data):
        # The rows have moved to make room, and should not be held twice.
        kind = kind.with_vectors(vectors.head(len(indexed)))
    return replace(
        snapshot,
        segments=replace(snapshot.segments, kind=kind, vectors=vectors, live=columns.live),
        columns=columns,
        unchecked=snapshot.unchecked + count,
        edited=True,
    )
