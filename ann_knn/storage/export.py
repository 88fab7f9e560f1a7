"""An index's rows as a table that `build` reads back."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ann_knn.collection.snapshot import Snapshot
from ann_knn.data.scanned import ScannedVectors
from ann_knn.support import texts, writing
from ann_knn.support.batching import chunks
from ann_knn.support.named_columns import (
    EXPORTED_SETTINGS,
    EXPORTED_WEIGHTS,
    METADATA_PREFIX,
    OWN_COLUMNS,
)
from ann_knn.support.types import Array, Json

CELLS_A_VALUE = 200  # of metadata, which may be a long text


def export(snapshot: Snapshot, rows: Array, path: Path) -> None:
    """Write some rows, a batch at a time."""
    writing.check(path)
    is_typed = path.suffix.lower() == ".parquet"
    notes = {EXPORTED_SETTINGS: json.dumps(_settings(snapshot, rows[:1]))}
    writing.write(_batches(snapshot, rows, is_typed), path, False, notes)


def _settings(snapshot: Snapshot, first: Array) -> Json:
    source, columns, vectors = snapshot.source, snapshot.columns, snapshot.vectors
    values = {"ids": columns.stored_ids(first), "labels": columns.labels_at(first)}
    has_texts = source.embedder is not None and not source.embedder.for_images
    params = vectors.metric_params if isinstance(vectors, ScannedVectors) else {}
    return {
        "metric": snapshot.metric,
        "metric_params": {name: np.asarray(each).tolist() for name, each in params.items()},
        "standardize": vectors.scaler is not None,
        "mode": source.mode,
        "model": source.embedder.name if source.embedder and has_texts else None,
        "target": source.regression.columns[0] if source.regression else None,
        "features": source.features,
        "layout": source.layout,
        "has_weights": columns.weights is not None,
        "strings": [name for name, each in values.items() if texts.is_text(each)],
    }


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
        if columns.weights is not None:
            batch[EXPORTED_WEIGHTS] = columns.weights[some]
        yield batch


def _vectors(rows: Any, is_typed: bool) -> Any:
    dense = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)
    if not is_typed:
        return dense.tolist()
    import pyarrow as pa

    return pa.FixedSizeListArray.from_arrays(dense.ravel(), dense.shape[1])
