"""The slow work that keeps a changing index fast and its promise true."""

import logging
from dataclasses import replace

import numpy as np

from ann_knn.calibration.auto import check_memory
from ann_knn.calibration.tuner import Calibration
from ann_knn.collection import build, changes, tables
from ann_knn.collection.arguments import checked_config
from ann_knn.collection.snapshot import MAX_UNCHECKED, Snapshot
from ann_knn.config import IndexConfig
from ann_knn.data import duplicates
from ann_knn.data.scanned import ScannedVectors
from ann_knn.data.vectors import FullVectors
from ann_knn.errors import InputError
from ann_knn.kinds.params import EXACT
from ann_knn.kinds.registry import check_kind, may_scan
from ann_knn.search.segments import Segments
from ann_knn.support import threads
from ann_knn.support.types import Array
from ann_knn.voting.two_pass import TwoPassPlan

MAX_GROWTH = 2  # times the rows that a kind was trained on

log = logging.getLogger("ann_knn")


def is_due(snapshot: Snapshot) -> bool:
    """Say whether there are too many pending changes for the promise to cover."""
    return snapshot.unchecked > MAX_UNCHECKED * snapshot.segments.indexed_rows


def uncalibrated(snapshot: Snapshot) -> Snapshot:
    """Return the snapshot with exact search, and with a vote that is fitted when it is needed."""
    vote = snapshot.vote
    if snapshot.calibration.params is EXACT and not (vote and vote.model):
        return snapshot
    vote = vote and replace(vote, model=None)
    return replace(snapshot, calibration=Calibration(), plan=TwoPassPlan(), vote=vote)


def scale_shows_removed_rows(snapshot: Snapshot) -> bool:
    """Say whether a removed row could be solved from the means of standardised columns."""
    scaler = snapshot.vectors.scaler
    return scaler is not None and not scaler.is_coarse and snapshot.columns.live is not None


def merge_pending(snapshot: Snapshot) -> Snapshot:
    """Put every live row into the kind and no other, and measure the promise anew."""
    if not (snapshot.unchecked or snapshot.columns.live is not None):
        return snapshot
    segments, config = snapshot.segments, snapshot.config
    vectors = _rows(snapshot)
    is_outgrown = len(segments.select_live()) > MAX_GROWTH * segments.trained_rows
    fits = vectors.can_hold(segments.indexed_rows)
    if is_outgrown or tables.is_outgrown(snapshot):
        return retrain(snapshot, config, relearn=True)
    if not (fits and purges_without_training(snapshot)):
        return retrain(snapshot, config)

    snapshot = purge_tombstones(snapshot)
    segments = snapshot.segments
    kind = segments.kind
    if len(segments.vectors) > segments.indexed_rows:
        with threads.for_faiss():
            kind = kind.extended(_rows(snapshot))
    if config.memory and kind.resident_bytes() > config.memory:
        return retrain(snapshot, config)
    return build.recalibrate(replace(snapshot, segments=replace(segments, kind=kind, added=None)))


def purges_without_training(snapshot: Snapshot) -> bool:
    """Say whether the removed rows, if there are any, can be taken out of what has been learnt."""
    segments = snapshot.segments
    if segments.live is None:
        return True
    survivors = np.count_nonzero(segments.live[: segments.trained_rows])
    is_representative = MAX_GROWTH * survivors > segments.trained_rows
    can_forget = segments.kind.can_forget and not scale_shows_removed_rows(snapshot)
    return can_forget and bool(is_representative)


def purge_tombstones(snapshot: Snapshot, only_to_save: bool = False) -> Snapshot:
    """Leave nothing of the removed rows. A result that is `only_to_save` may stream the others."""
    segments, config, live = snapshot.segments, snapshot.config, snapshot.columns.live
    if live is None:
        return snapshot
    if not purges_without_training(snapshot):
        return _retrained_with_same_vote(snapshot)
    old, kind = _rows(snapshot), segments.kind
    on_disk = config.memory is not None
    if not kind.arrays():  # no codes depend on the geometry
        vectors = old.compress(live, on_disk).refitted()
    else:
        vectors = old.streamed(live) if only_to_save else old.compress(live, on_disk)
    indexed = live[: segments.indexed_rows]
    if indexed.all() and kind.arrays():
        kind = kind.with_vectors(vectors.head(len(indexed)))
    else:
        kind = kind.without(indexed, vectors.head(int(np.count_nonzero(indexed))))

    held_out = segments.held_out_at_training(config.seed)
    held_out = (np.cumsum(live) - 1)[held_out[live[held_out]]]
    trained_rows = int(np.count_nonzero(live[: segments.trained_rows]))
    if config.queries is not None:
        config = replace(config, queries=_without_copies(config.queries, old.data[~live]))
    return replace(
        snapshot,
        segments=Segments(kind, vectors, trained_rows, held_out=held_out),
        columns=snapshot.columns.take(np.flatnonzero(live)),
        config=config,
    )


def _retrained_with_same_vote(snapshot: Snapshot) -> Snapshot:
    """So that a file gives the probabilities of the index that saved it."""
    vote = snapshot.vote
    if vote is None or vote.model is None or is_due(snapshot):
        return retrain(snapshot, snapshot.config)
    trained = retrain(replace(snapshot, vote=None), snapshot.config)
    return replace(build.with_plan(trained, vote), unchecked=snapshot.unchecked)


def with_room(snapshot: Snapshot) -> Snapshot:
    """Return the snapshot over a copy of its rows that can grow, so that no change copies them."""
    rows = _rows(snapshot)
    copied = rows.compress(np.ones(len(rows), bool), on_disk=snapshot.config.memory is not None)
    return changes.with_rows(snapshot, copied, snapshot.columns)


def caught_up(merged: Snapshot, base: Snapshot, current: Snapshot) -> Snapshot:
    """Bring what `merge_pending` made of `base` up to date with the changes since."""
    vectors, columns, live = _rows(merged), current.columns, base.columns.live
    dropped = 0
    if live is not None:
        kept = np.append(np.flatnonzero(live), np.arange(len(live), columns.rows))
        columns, dropped = columns.take(kept), columns.rows - len(kept)
    table = merged.source.table
    if len(later := np.arange(len(vectors) + dropped, len(current.vectors))):
        if table is None:
            vectors = vectors.append(_rows(current).originals(later))
        else:
            vectors = vectors.append(tables.points_of(table, current.columns, later))
    if table is not None:
        merged, columns = tables.caught_up(merged, columns)
    return replace(
        changes.with_rows(merged, vectors, columns),
        unchecked=current.unchecked - base.unchecked,
        changes=current.changes,
        edited=current.edited,
    )


def rebuilt(snapshot: Snapshot, kind: str | None, recall: object, memory: object) -> Snapshot:
    """Train afresh, with a user's new settings. Those that are None stay as they are."""
    old, vectors = snapshot.config, changes.changeable_rows(snapshot)
    recall = old.recall if recall is None else recall
    config = checked_config(kind or old.kind, old.k, recall, old.seed, False, memory or old.memory)
    check_kind(config.kind, vectors.metric)
    if isinstance(vectors, ScannedVectors) and (config.memory or not may_scan(config.kind)):
        raise InputError(
            "These rows are sparse or have one of scikit-learn's metrics, so they are scanned in "
            "memory. For another kind or a memory limit, build a new index."
        )
    return retrain(snapshot, replace(config, queries=old.queries), restandardize=True, relearn=True)


def retrain(
    snapshot: Snapshot, config: IndexConfig, restandardize: bool = False, relearn: bool = False
) -> Snapshot:
    """Train afresh on the live rows. Standardising or learning anew changes the distances."""
    old, columns, queries = _rows(snapshot), snapshot.columns, config.queries
    rows = columns.live_rows()
    check_memory(config, max(1, len(rows)), old.dimensions)
    vectors = old.compress(columns.live_mask(), on_disk=config.memory is not None).refitted()
    if columns.live is not None:
        if queries is not None:
            queries = _without_copies(queries, old.data[~columns.live])
        columns = columns.take(rows)

    log.info("Training the index again, on %d rows.", len(rows))
    is_or_was_empty = not (len(rows) and snapshot.segments.indexed_rows)
    scale_is_stale = is_or_was_empty or scale_shows_removed_rows(snapshot)
    if vectors.scaler is not None and (restandardize or scale_is_stale):
        vectors = vectors.restandardize(columns.weights)
        if queries is not None:
            queries = vectors.prepare_queries(old.in_user_units(queries))
    source = snapshot.source
    if relearn and (learned := tables.learned_again(snapshot, columns)):
        table, columns, points = learned
        source, queries = source._replace(table=table), None
        vectors = FullVectors.from_values(points, old.metric, on_disk=config.memory is not None)
    config = replace(config, queries=queries)

    if len(rows):
        trained = build.train(vectors, columns, config, snapshot.vote)
    else:
        trained = replace(build.empty(vectors, columns, config), vote=snapshot.vote)
    return replace(trained, source=source, edited=snapshot.edited, changes=snapshot.changes)


def _rows(snapshot: Snapshot) -> FullVectors:
    return snapshot.vectors.full("be trained again")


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
