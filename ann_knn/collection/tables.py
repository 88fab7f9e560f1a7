"""Keeping a learned metric in step with the rows, whose own values are among the columns."""

from dataclasses import replace

import numpy as np

from ann_knn.collection.snapshot import Snapshot
from ann_knn.data.columns import Columns
from ann_knn.data.table.mapping import LEARNED_FROM, TableMap, with_cells
from ann_knn.errors import InputError
from ann_knn.support.batching import spaced
from ann_knn.support.types import Array

MAX_GROWTH = 2  # times the rows that a map was learned among, or a share of them
SAMPLE = 2000  # rows, among which a new category must show


def points_of(table: TableMap, columns: Columns, rows: Array) -> Array:
    """Map some rows of these columns."""
    return table.transform(table.stored_cells(columns, rows))


def forgetting(snapshot: Snapshot, removed: Array) -> Snapshot:
    """Return the snapshot with no category in its map that only these removed rows had."""
    table = snapshot.source.table
    if table is None or not len(removed):
        return snapshot
    source = snapshot.source._replace(table=table.forgetting(snapshot.columns, removed))
    return replace(snapshot, source=source)


def caught_up(merged: Snapshot, columns: Columns) -> tuple[Snapshot, Columns]:
    """Bring the map that maintenance made together with the columns that have changed since."""
    own = merged.columns.metadata.get(LEARNED_FROM)
    if own is not None:
        padded = own.append(type(own)(columns.rows - own.rows))
        columns = replace(columns, metadata=columns.metadata | {LEARNED_FROM: padded})
    removed = np.flatnonzero(~columns.live_mask())
    return forgetting(replace(merged, columns=columns), removed), columns


def is_outgrown(snapshot: Snapshot) -> bool:
    """Say whether a metric's rows have doubled or halved, or have a category that it lacks."""
    table, rows = snapshot.source.table, snapshot.columns.weighted_rows()
    if table is None or not len(rows):
        return False
    if not table.rows / MAX_GROWTH <= len(rows) <= table.rows * MAX_GROWTH:
        return True
    return table.lacks_categories(
        table.stored_cells(snapshot.columns, rows[spaced(len(rows), SAMPLE)])
    )


def learned_again(snapshot: Snapshot, columns: Columns) -> tuple[TableMap, Columns, Array] | None:
    """Return a new map of these live columns, the columns that go with it, and their points.

    None means that the rows are too few or too alike, so that the present map stays.
    """
    table, regression = snapshot.source.table, snapshot.source.regression
    if table is None or not len(usable := columns.weighted_rows()):
        return None
    cells = table.stored_cells(columns, np.arange(columns.rows))
    answers = columns.targets(regression.columns) if regression else columns.require_labels().codes
    try:
        table, is_learned = TableMap.learn(
            cells, answers, usable, snapshot.config.seed, before=table
        )
    except InputError:
        return None
    return table, with_cells(columns, {}, is_learned), table.transform(cells)
