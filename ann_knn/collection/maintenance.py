"""The slow work that keeps a changing index fast and its promise true."""

from dataclasses import replace

import numpy as np

from ann_knn.calibration.auto import check_memory
from ann_knn.collection import build
from ann_knn.collection.snapshot import MOST_UNCHECKED, Snapshot
from ann_knn.config import IndexConfig
from ann_knn.data import duplicates
from ann_knn.data.vectors import DenseVectors
from ann_knn.kinds.exact.flat import Flat
from ann_knn.search.segments import Segments
from ann_knn.support import threads
from ann_knn.support.types import Array

MOST_GROWTH = 2  # times the rows that a kind was trained on


def maintain(snapshot: Snapshot) -> Snapshot:
    """Merge the pending changes if there are too many for the promise to cover."""
    if snapshot.unchecked > MOST_UNCHECKED * snapshot.segments.indexed_rows:
        return merge_pending(snapshot)
    return snapshot


def merge_pending(snapshot: Snapshot) -> Snapshot:
    """Put every row into the kind, and measure the promise anew."""
    if not snapshot.unchecked:
        return snapshot
    segments, config = snapshot.segments, snapshot.config
    vectors = _rows(snapshot)
    added = vectors.data[segments.indexed_rows :]
    # Faiss cannot remove rows safely, and what a kind has learnt would keep traces of them.
    has_tombstones = segments.live is not None
    is_outgrown = len(vectors) > MOST_GROWTH * segments.trained_rows
    if has_tombstones or is_outgrown or not vectors.geometry.can_hold(added):
        return retrain(snapshot, config)

    kind = segments.kind
    if len(added):
        with threads.for_faiss():
            kind = kind.extended(vectors)
    if config.memory and kind.resident_bytes() > config.memory:
        return retrain(snapshot, config)
    return build.recalibrate(replace(snapshot, segments=replace(segments, kind=kind)))


def purge_tombstones(snapshot: Snapshot) -> Snapshot:
    """Leave nothing of the removed rows."""
    return snapshot if snapshot.segments.live is None else retrain(snapshot, snapshot.config)


def retrain(snapshot: Snapshot, config: IndexConfig, restandardize: bool = False) -> Snapshot:
    """Train afresh on the live rows. Standardising anew changes the distances.

    A removal standardises anew in any case, since the old means would give the removed row back.
    """
    old, columns, queries = _rows(snapshot), snapshot.columns, config.queries
    rows = columns.live_rows()
    check_memory(config, max(1, len(rows)), old.dimensions)
    vectors = old.take(rows, on_disk=config.memory is not None)
    if columns.live is not None:
        if queries is not None:
            queries = _without_copies(queries, old.data[~columns.live])
        columns = columns.take(rows)

    scale_is_stale = len(rows) < len(old) or not snapshot.segments.indexed_rows
    if vectors.scaler is not None and (restandardize or scale_is_stale):
        vectors = vectors.restandardize(columns.weights)
        if queries is not None:
            queries = vectors.prepare_queries(old.in_user_units(queries))
    config = replace(config, queries=queries)

    if len(rows):
        trained = build.train(vectors, columns, config, snapshot.vote)
    else:
        trained = Snapshot(Segments.of(Flat(vectors, {})), columns, config, vote=snapshot.vote)
    return replace(trained, source=snapshot.source, edited=snapshot.edited)


def _rows(snapshot: Snapshot) -> DenseVectors:
    return snapshot.vectors.dense("be trained again")


def _without_copies(queries: Array, removed: Array) -> Array | None:
    """The calibration queries are saved too, and may have been taken from the rows."""
    is_copy, _ = duplicates.find_in(queries.astype(np.float32), removed.astype(np.float32))
    return None if is_copy.all() else queries[~is_copy]


def gain_from_retraining(snapshot: Snapshot) -> float:
    """Return how many times faster the cost model expects searches to become."""
    segments = snapshot.segments
    rows = len(segments.select_live())
    is_as_trained = rows == segments.trained_rows == len(segments.vectors)
    if snapshot.trained_cost is None or not rows or is_as_trained:
        return 1.0
    # An approximate search grows about as the root of the row count.
    growth = (rows / segments.trained_rows) ** (0.5 if segments.kind.approximates else 1)
    cost = segments.cost(snapshot.calibration.params) * segments.kind.list_imbalance()
    return float(cost / (snapshot.trained_cost * growth))
