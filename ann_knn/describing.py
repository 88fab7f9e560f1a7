"""What an index holds and promises, as plain data."""

from dataclasses import asdict
from typing import Any

from ann_knn import changes, saving, storage
from ann_knn.snapshot import Snapshot

WORTH_REBUILDING = 1.5


def facts(now: Snapshot) -> dict[str, Any]:
    goal, classes, tuned = now.goal, now.columns.classes, now.tuned
    gain = changes.gain_from_rebuilding(now)
    return {
        "rows": len(now),
        "dimensions": now.vectors.dimensions,
        "classes": [] if classes is None else classes.tolist(),
        "kind": now.kind,
        "asked_for": goal.kind,
        "metric": now.vectors.space.metric,
        "k": now.vote.k if now.vote else goal.k,
        "settings": now.searcher.settings(tuned.effort),
        "recall": goal.recall,
        "measured_recall": tuned.measured,
        "evidence": asdict(tuned),
        "calibrated_on": "held-out rows" if goal.queries is None else "supplied queries",
        "changes_since_calibration": now.unchecked,
        "rebuild_pays": gain >= WORTH_REBUILDING,
        "rebuild_gain": gain,
        "vote": now.vote and vars(now.vote) | {"plan": asdict(now.plan)},
        "standardize": now.vectors.standard is not None,
        "compact": goal.compact,
        "features": now.features,
        "metadata": list(now.columns.metadata),
        "bytes": saving.size(now),
        "memory": goal.memory,
        "resident_bytes": now.searcher.resident(),
        "format_version": storage.FORMAT_VERSION,
    }
