"""A user's arguments to `add`, `remove` and `update`, as checked changes."""

from typing import Any
from uuid import UUID

import numpy as np

from ann_knn.collection.changes import Add, Remove, Update
from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.snapshot import Snapshot
from ann_knn.data.columns import Columns
from ann_knn.data.table.cells import columns_of
from ann_knn.data.table.mapping import with_cells, with_copies
from ann_knn.data.values import Origin
from ann_knn.errors import InputError, Option
from ann_knn.kinds.registry import may_scan
from ann_knn.support import named_columns, texts
from ann_knn.support.sparse import is_sparse
from ann_knn.support.streams import checked_rows


def is_nothing(X: Any) -> bool:
    """Say whether a user's rows are none at all."""
    return not isinstance(X, str) and getattr(X, "shape", None) != () and _length(X) == 0


def addition(
    snapshot: Snapshot, X: Any, ids: Any, labels: Any, metadata: Any, weights: Any, replace: bool
) -> Add:
    """Check new rows, and embed them if they are texts."""
    config, stored = snapshot.config, snapshot.columns
    table, regression = snapshot.source.table, snapshot.source.regression
    cells = table and table.cells_of(X)
    values = snapshot.source.vectors_of(cells or X)
    may_be_sparse = may_scan(config.kind) and config.memory is None
    if stored.is_untouched and may_be_sparse and is_sparse(values):
        rows = checked_rows(values, "X")
    else:
        rows = snapshot.vectors.checked(values, "X")
    if len(rows) == 1:
        metadata = stored.of_one_row(metadata)
    added = Columns.from_values(len(rows), _listed(ids), _listed(labels), metadata, weights)
    if snapshot.source.embedder is not None and texts.is_text(X):
        added = added.with_texts(texts.listed(X))
    features = named_columns.feature_names(values) if stored.is_untouched else None
    if table or (regression and named_columns.feature_names(X)):
        added = with_copies(added, columns_of(X, table.names if table else None), stored.names())
    added = stored.coerced(added, Origin.PYTHON)
    if regression:
        added.targets(regression.columns)
    return Add(rows, with_cells(added, cells) if cells else added, replace, features)


def removal(engine: QueryEngine, ids: Any, where: object, missing: str) -> Remove:
    """Find the rows that have some ids, or else those that match a filter."""
    if (ids is None) == (where is None):
        raise InputError("Say which rows to remove: by their ids, or else with where.")
    if ids is not None:
        rows = np.unique(engine.rows_with(ids, missing))
    elif (selection := engine.select(where)) is not engine.searcher.live:
        rows = np.flatnonzero(selection.mask)
    else:
        raise InputError("where is empty, which would remove every row. Give a condition, or ids.")
    return Remove(engine.snapshot.columns.stored_ids(rows))


def update(engine: QueryEngine, ids: Any, labels: Any, metadata: Any) -> Update:
    """Check new labels or metadata for the rows that have some ids."""
    if labels is None and metadata is None:
        raise InputError("There is nothing to update. Give labels or metadata.")
    columns = engine.snapshot.columns
    stored_ids = columns.stored_ids(engine.rows_with(ids).ravel())
    change = Update.from_values(stored_ids, labels, metadata, columns)
    if engine.snapshot.source.embedder is not None and texts.COLUMN in change.given:
        raise InputError(
            "A new text needs a new vector. Add the row again, with ", Option("replace", True), "."
        )
    table, regression = engine.snapshot.source.table, engine.snapshot.source.regression
    if table and (features := [each.name for each in table.encodings if each.name in change.given]):
        raise InputError(
            f"Column {features[0]!r} is a feature, so a new value moves the row. Add the row "
            "again, with ",
            Option("replace", True),
            ".",
        )
    for name in change.given.keys() & (regression.columns if regression else ()):
        change.columns.targets([name], np.flatnonzero(change.given[name]))
    return change


def _length(X: Any) -> int | None:
    if hasattr(X, "shape"):
        return int(X.shape[0])
    return len(X) if hasattr(X, "__len__") else None


def _listed(values: Any) -> Any:
    return [values] if np.isscalar(values) or isinstance(values, UUID) else values
