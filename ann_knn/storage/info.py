"""What an index holds and promises, as the plain data that `info` gives."""

from ann_knn.collection.maintenance import gain_from_retraining
from ann_knn.collection.snapshot import Snapshot
from ann_knn.data.scanned import ScannedVectors
from ann_knn.kinds.base import Kind
from ann_knn.kinds.params import Params
from ann_knn.storage import codecs, manifest
from ann_knn.storage.container import FORMAT_VERSION
from ann_knn.support.types import Json

WORTH_REBUILDING = 1.5  # times as fast, which is well beyond the cost model's error


def describe(snapshot: Snapshot) -> Json:
    """Return the facts, key by key."""
    config, segments, vote = snapshot.config, snapshot.segments, snapshot.vote
    labels, calibration = snapshot.columns.labels, snapshot.calibration
    embedder, table = snapshot.source.embedder, snapshot.source.table
    gain = gain_from_retraining(snapshot)
    return {
        "rows": len(segments.select_live()),
        "dimensions": snapshot.dimensions,
        "classes": [] if labels is None else labels.classes.tolist(),
        "kind": snapshot.kind_name,
        "asked_for": config.kind,
        "metric": snapshot.metric,
        "columns": table and table.describe(),
        "regression": codecs.encode_regression(snapshot.source.regression),
        "k": vote.k if vote else config.k,
        "settings": settings(segments.kind, calibration.params),
        "recall": config.recall,
        "measured_recall": calibration.measured,
        "evidence": codecs.encode_calibration(calibration),
        "calibrated_on": "held-out rows" if config.queries is None else "supplied queries",
        "changes_since_calibration": snapshot.unchecked,
        "rebuild_pays": gain >= WORTH_REBUILDING,
        "rebuild_gain": gain,
        "vote": codecs.encode_vote(vote, snapshot.plan) if vote else None,
        "standardize": segments.vectors.scaler is not None,
        "sparse": isinstance(segments.vectors, ScannedVectors) and segments.vectors.is_sparse,
        "compact": config.compact,
        "features": snapshot.source.features,
        "embedding": None if embedder is None else embedder.describe(),
        "mode": snapshot.source.mode,
        "metadata": snapshot.columns.names(),
        "bytes": manifest.size(snapshot),
        "memory": config.memory,
        "resident_bytes": segments.resident_bytes(),
        "format_version": FORMAT_VERSION,
    }


def settings(kind: Kind, params: Params) -> Json:
    """Return a kind's settings for people. `exact` marks an approximate kind that is not used."""
    values = codecs.encode_params(params)
    if values is None:
        return kind.structure() | ({"exact": True} if kind.approximates else {})
    del values["k"]
    return kind.structure() | values
