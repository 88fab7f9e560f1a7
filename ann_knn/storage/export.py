"""An index's rows as a table that `build` reads back."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ann_knn.collection.snapshot import Snapshot
from ann_knn.support import writing
from ann_knn.support.batching import chunks
from ann_knn.support.named_columns import EXPORTED_SETTINGS, METADATA_PREFIX, OWN_COLUMNS
from ann_knn.support.types import Array

CELLS_A_VALUE = 200  # of metadata, which may be a long text


def export(snapshot: Snapshot, rows: Array, path: Path) -> None:
    """Write some rows, a batch at a time."""
    writing.check(path)
    regression = snapshot.source.regression
    settings = {
        "metric": snapshot.metric,
        "standardize": snapshot.vectors.scaler is not None,
        "mode": snapshot.source.mode,
        "target": regression.columns[0] if regression else None,
    }
    is_typed = path.suffix.lower() == ".parquet"
    notes = {EXPORTED_SETTINGS: json.dumps(settings)}
    writing.write(_batches(snapshot, rows, is_typed), path, False, notes)


def _batches(snapshot: Snapshot, rows: Array, is_typed: bool) -> Iterator[writing.Batch]:
    columns, table = snapshot.columns, snapshot.source.table
    cells = snapshot.dimensions + CELLS_A_VALUE * len(columns.metadata)
    for part in chunks(len(rows), cells, "Exporting"):
        some = rows[part]
        batch: writing.Batch = {"id": columns.stored_ids(some)}
        if columns.labels is not None:
            batch["label"] = columns.labels_at(some)
        if table is None:
            batch["vector"] = _vectors(snapshot.originals(some), is_typed)
        else:
            batch |= {
                name: writing.exactly(each)
                for name, each in table.stored_cells(columns, some).items()
            }
        for name in columns.names():
            column = columns.metadata[name]
            values = column.as_arrow(some) if is_typed else None
            title = METADATA_PREFIX + name if name in OWN_COLUMNS else name
            batch[title] = writing.exactly(column.values_at(some)) if values is None else values
        yield batch


def _vectors(rows: Any, is_typed: bool) -> Any:
    dense = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)
    if not is_typed:
        return dense.tolist()
    import pyarrow as pa

    return pa.FixedSizeListArray.from_arrays(dense.ravel(), dense.shape[1])
