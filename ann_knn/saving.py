"""A snapshot to a manifest and arrays, and back. `indexes/README.md` lists them."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ann_knn import indexes
from ann_knn.checks import Array
from ann_knn.columns import Columns
from ann_knn.errors import FileError
from ann_knn.goal import Goal
from ann_knn.overlay import Overlay
from ann_knn.searcher import Searcher
from ann_knn.snapshot import Snapshot
from ann_knn.tuning import Tuned
from ann_knn.vectors import Vectors
from ann_knn.voter import Plan
from ann_knn.votes import Vote


def state(snapshot: Snapshot) -> tuple[dict[str, Any], dict[str, Array]]:
    goal, kind = snapshot.goal, snapshot.searcher.kind
    manifest = {
        "kind": kind.name,
        "asked_for": goal.kind,
        **{name: getattr(goal, name) for name in ("k", "recall", "seed", "memory")},
        "tuned": asdict(snapshot.tuned),
        "wider": {str(k): asdict(tuned) for k, tuned in snapshot.wider.copy().items()},
        "vote": snapshot.vote and vars(snapshot.vote) | {"plan": asdict(snapshot.plan)},
        "indexed": len(snapshot.searcher.base),
        "trained": snapshot.searcher.trained,
        "unchecked": snapshot.unchecked,
        "edited": snapshot.edited,
        "fresh_cost": snapshot.fresh_cost,
        "features": snapshot.features,
        "layout": snapshot.layout,
        "faiss": indexes.FAISS_VERSION,
    }
    manifest["vectors"], vectors = snapshot.vectors.state()
    manifest["columns"], columns = snapshot.columns.state()
    parts = {"vectors": vectors, "columns": columns, "kind": kind.arrays()}
    parts["goal"] = {} if goal.queries is None else {"queries": goal.queries}
    arrays = {f"{part}/{name}": array for part in parts for name, array in parts[part].items()}
    return manifest, arrays


def size(snapshot: Snapshot) -> int:
    """The bytes of its arrays, which are nearly those of its file."""
    return sum(array.nbytes for array in state(snapshot)[1].values())


def restore(
    manifest: dict[str, Any],
    arrays: dict[str, Array],
    searcher: Searcher | None = None,
    shared: bool = False,
) -> Snapshot:
    """A sharded index brings its own searcher."""
    parts: dict[str, dict[str, Array]] = {"vectors": {}, "columns": {}, "kind": {}, "goal": {}}
    for path, array in arrays.items():
        part, name = path.split("/")
        parts[part][name] = np.require(array, requirements=["A", "E"])  # a pickle may not align it
    searcher = _searcher(manifest, parts, shared) if searcher is None else searcher
    vote = dict(manifest["vote"] or {})
    plan = Plan(**vote.pop("plan", {}))
    goal = Goal(
        manifest.get("asked_for", manifest["kind"]),
        manifest["k"],
        manifest["recall"],
        manifest["seed"],
        searcher.compact,
        manifest.get("memory"),
        parts["goal"].get("queries"),
    )
    return Snapshot(
        searcher,
        Columns.restore(manifest["columns"], parts["columns"]),
        goal,
        Tuned(**manifest["tuned"]),
        {int(k): Tuned(**tuned) for k, tuned in manifest.get("wider", {}).items()},
        Vote(**vote) if vote else None,
        plan,
        manifest["features"],
        manifest["layout"],
        manifest.get("unchecked", 0),
        manifest.get("fresh_cost"),
        was_edited(manifest),
    )


def was_edited(manifest: dict[str, Any]) -> bool | None:
    """Whether rows were added, removed or relabelled since the build. Format 2 did not say."""
    if "edited" in manifest:
        return manifest["edited"]  # type: ignore[no-any-return]
    can_change = "unchecked" in manifest and "shards" not in manifest
    return None if can_change else False


def _searcher(
    manifest: dict[str, Any], parts: dict[str, dict[str, Array]], shared: bool
) -> Searcher:
    kind = indexes.KINDS.get(manifest["kind"])
    if kind is None or kind.unavailable:
        reason = kind.unavailable if kind else "it is from a newer release. Upgrade ann-knn."
        raise FileError(
            f"This index is of kind {manifest['kind']}, which is not available: {reason}"
        )
    vectors = replace(Vectors.restore(manifest["vectors"], parts["vectors"]), shared=shared)
    indexed = manifest.get("indexed", len(vectors))
    own = vectors if indexed == len(vectors) else replace(vectors, data=vectors.data[:indexed])
    base = Searcher(kind(own, parts["kind"]), vectors.dropped, manifest.get("trained"))
    return base if own is vectors else Overlay(base, vectors, None)
