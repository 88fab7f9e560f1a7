"""Changes as records, and the one place where they are applied.

Applying one is quick: it trains nothing, and leaves the kind as it is. See `maintenance`.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ann_knn.calibration.auto import check_memory
from ann_knn.collection import tables
from ann_knn.collection.snapshot import Snapshot
from ann_knn.data.columns import Columns
from ann_knn.data.ids import IdLookup
from ann_knn.data.labels import Labels
from ann_knn.data.records import are_records, is_one_record, metadata_columns
from ann_knn.data.scanned import empty_sparse_store
from ann_knn.data.values import Origin
from ann_knn.data.vectors import FullVectors
from ann_knn.errors import InputError, Option
from ann_knn.kinds.exact.flat import Flat
from ann_knn.search.segments import Segments
from ann_knn.support.allocation import SpareCapacity
from ann_knn.support.sparse import SparseRows
from ann_knn.support.types import Array


@dataclass(frozen=True, eq=False)
class Add:
    """New rows, in the user's units. With `replace`, they take over the ids of stored rows."""

    vectors: Array
    columns: Columns
    replace: bool = False
    features: list[str] | None = None  # the names of their dimensions, for an index with no rows
    removed: Array | None = None  # the ids of other rows that go in the same change


@dataclass(frozen=True, eq=False)
class Remove:
    """The rows that have these ids, all of which must exist."""

    ids: Array


@dataclass(frozen=True, eq=False)
class Update:
    """New labels or metadata, in `columns`, for the rows that have its ids.

    `given` has a mask for each metadata column, of the rows whose values are to change.
    """

    columns: Columns
    given: dict[str, Array]

    @classmethod
    def from_values(cls, ids: Array, labels: Any, metadata: Any, stored: Columns) -> Self:
        """Check a user's values. One label or one record may stand for all the rows."""
        count = len(ids)
        if np.isscalar(labels):
            labels = [labels] * count
        if is_one_record(metadata):
            metadata = [metadata] * count
        values = {} if metadata is None else metadata_columns(metadata, count)
        given = {name: np.ones(count, bool) for name in values}
        if are_records(metadata):
            given = {name: np.array([name in (each or ()) for each in metadata]) for name in values}
        encoded = None if labels is None else Labels.encode(labels, count)
        return cls(stored.coerced(Columns(count, ids, encoded, values), Origin.PYTHON), given)


Change = Add | Remove | Update


def changeable_rows(snapshot: Snapshot) -> FullVectors:
    """Return the rows, or refuse an index that cannot be changed."""
    if reason := snapshot.segments.kind.why_read_only:
        raise InputError(f"{reason}, so it cannot be changed. Build it again from its data.")
    return snapshot.vectors.full("be changed")


def apply(snapshot: Snapshot, change: Change, lookup: IdLookup, spare: SpareCapacity) -> Snapshot:
    """Return the next snapshot. The given one stays as it is, so a change is atomic."""
    vectors, columns = changeable_rows(snapshot), snapshot.columns
    if isinstance(change, Add):
        return _add(snapshot, vectors, change, lookup, spare)
    ids = change.ids if isinstance(change, Remove) else change.columns.stored_ids()
    if not len(ids):
        return snapshot
    rows = columns.rows_with(ids, lookup)
    if isinstance(change, Remove):
        rows = np.unique(rows)
        return tables.forgetting(_changed(snapshot, vectors, columns.remove(rows), len(rows)), rows)

    for name, values in change.columns.metadata.items():
        given = np.flatnonzero(change.given[name])
        columns = columns.with_values(name, rows[given], values.take(given))
    if change.columns.labels is not None:
        columns = columns.relabel(rows, change.columns.labels)
        if snapshot.vote is not None:
            columns.require_labels().check_are_classes()
            return _changed(snapshot, vectors, columns, len(rows))
    # None of that has a bearing on the promise.
    return replace(_changed(snapshot, vectors, columns, len(rows)), unchecked=snapshot.unchecked)


def _add(
    snapshot: Snapshot, vectors: FullVectors, change: Add, lookup: IdLookup, spare: SpareCapacity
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
    if change.removed is not None and len(change.removed):
        replaced = np.union1d(replaced, columns.rows_with(change.removed, lookup, "ignore"))
    if snapshot.vote and added.labels is not None:
        added.labels.check_are_classes()
    if snapshot.config.memory is not None:
        rows_after = len(snapshot.segments.select_live()) + added.rows - len(replaced)
        check_memory(snapshot.config, rows_after, vectors.dimensions)

    if columns.is_untouched:
        snapshot = _shaped_like(change, snapshot)
        vectors = changeable_rows(snapshot)
    columns = columns.append(added, spare)
    if len(replaced):
        columns = columns.remove(replaced)
    table, rows = snapshot.source.table, change.vectors
    if table is not None:  # it may have been learned again since the change was made
        rows = tables.points_of(table, added, np.arange(added.rows))
    changed = _changed(snapshot, vectors.append(rows), columns, added.rows + len(replaced))
    return tables.forgetting(changed, replaced)


def _shaped_like(first: Add, snapshot: Snapshot) -> Snapshot:
    """An index that started empty takes the names of its first rows, and keeps sparse ones so."""
    source = snapshot.source._replace(features=snapshot.source.features or first.features)
    snapshot = replace(snapshot, source=source)
    if not isinstance(first.vectors, SparseRows):
        return snapshot
    vectors = empty_sparse_store(snapshot.vectors.dimensions, snapshot.vectors.metric)
    return replace(snapshot, segments=Segments.of(Flat(vectors, {})))


def _changed(snapshot: Snapshot, vectors: FullVectors, columns: Columns, count: int) -> Snapshot:
    return replace(
        with_rows(snapshot, vectors, columns),
        unchecked=snapshot.unchecked + count,
        changes=snapshot.changes + count,
        edited=True,
    )


def with_rows(snapshot: Snapshot, vectors: FullVectors, columns: Columns) -> Snapshot:
    """Return the snapshot over other rows, which start with those of its kind."""
    kind = snapshot.segments.kind
    indexed = kind.full
    if len(indexed) and not indexed.shares_rows_with(vectors):
        # The rows have moved to make room, and should not be held twice.
        kind = kind.with_vectors(vectors.head(len(indexed)))
    segments = replace(snapshot.segments, kind=kind, vectors=vectors, live=columns.live)
    return replace(snapshot, segments=segments, columns=columns)
