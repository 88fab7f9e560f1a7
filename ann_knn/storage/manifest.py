"""A whole snapshot to the contents of a file, and back."""

from dataclasses import replace

import numpy as np

from ann_knn.collection.build import recalibrate
from ann_knn.collection.snapshot import Snapshot, Source
from ann_knn.config import IndexConfig
from ann_knn.data.vectors import CodesOnly, FullVectors
from ann_knn.errors import FileError
from ann_knn.kinds.faiss.base import FAISS_VERSION
from ann_knn.kinds.registry import KINDS
from ann_knn.search.segments import Segments
from ann_knn.storage import codecs, container
from ann_knn.storage.container import FORMAT_VERSION, Contents
from ann_knn.storage.upgrade import upgrade
from ann_knn.support.types import PathLike
from ann_knn.voting.two_pass import TwoPassPlan


def read(path: PathLike, mmap: bool) -> Contents:
    """Return a file's contents in the current format."""
    contents = container.read(path, mmap)
    with container.damage_reported(path):
        return upgrade(contents)


def encode(snapshot: Snapshot) -> Contents:
    """Return what is saved. A snapshot with tombstones must be purged first."""
    config, segments = snapshot.config, snapshot.segments
    vectors, vector_arrays = codecs.encode_vectors(snapshot.vectors)
    columns, column_arrays = codecs.encode_columns(snapshot.columns)
    table, table_arrays = codecs.encode_table(snapshot.source.table)
    manifest = {
        "format_version": FORMAT_VERSION,
        "kind": segments.kind.name,
        "asked_for": config.kind,
        "k": config.k,
        "recall": config.recall,
        "seed": config.seed,
        "memory": config.memory,
        "tuned": codecs.encode_calibration(snapshot.calibration),
        "vote": codecs.encode_vote(snapshot.vote, snapshot.plan) if snapshot.vote else None,
        "indexed": segments.indexed_rows,
        "trained": segments.trained_rows,
        "unchecked": snapshot.unchecked,
        "changes": snapshot.changes,
        "edited": snapshot.edited,
        "fresh_cost": snapshot.trained_cost,
        "features": snapshot.source.features,
        "layout": snapshot.source.layout,
        "notes": snapshot.source.notes,
        "embedding": codecs.encode_embedder(snapshot.source.embedder),
        "mode": snapshot.source.mode,
        "table": table,
        "regression": codecs.encode_regression(snapshot.source.regression),
        "faiss": FAISS_VERSION,
        "vectors": vectors,
        "columns": columns,
    }
    parts = {"vectors": vector_arrays, "columns": column_arrays, "kind": segments.kind.arrays()}
    parts["table"] = table_arrays
    parts["goal"] = codecs.encode_rows("queries", config.queries)
    parts["goal"] |= codecs.encode_rows("held_out", segments.held_out)
    parts["vote"] = codecs.encode_model(snapshot.vote.model if snapshot.vote else None)
    arrays = {f"{part}/{name}": array for part in parts for name, array in parts[part].items()}
    return Contents(manifest, arrays)


def size(snapshot: Snapshot) -> int:
    """Return the bytes of its arrays, which are nearly those of its file."""
    return sum(array.nbytes for array in encode(snapshot).arrays.values())


def decode(contents: Contents, shared: bool = False) -> Snapshot:
    """Read what `encode` returned. `shared` says that the arrays are a mapped file."""
    manifest = contents.manifest
    kind_class = KINDS.get(manifest["kind"])
    reason = "it is from a newer release. Upgrade ann-knn."
    if kind_class is None or (reason := kind_class.why_unavailable):
        raise FileError(
            f"This index is of kind {manifest['kind']}, which is not available: {reason}"
        )
    vectors = codecs.decode_vectors(manifest["vectors"], _part(contents, "vectors"), shared)
    indexed = vectors.head(manifest["indexed"]) if isinstance(vectors, FullVectors) else vectors
    kind = kind_class(indexed, _part(contents, "kind"))
    kind = kind if shared else kind.made_resident()
    held_out = _part(contents, "goal").get("held_out")
    return decode_around(Segments(kind, vectors, manifest["trained"], held_out=held_out), contents)


def decode_around(segments: Segments, contents: Contents) -> Snapshot:
    """Read all but the vectors and the kind, which a sharded index has in other files."""
    manifest = contents.manifest
    config = IndexConfig(
        kind=manifest["asked_for"],
        k=manifest["k"],
        recall=manifest["recall"],
        seed=manifest["seed"],
        compact=isinstance(segments.vectors, CodesOnly),
        memory=manifest["memory"],
        queries=codecs.decode_rows("queries", _part(contents, "goal")),
    )
    vote, plan = None, TwoPassPlan()
    if manifest["vote"]:
        vote, plan = codecs.decode_vote(manifest["vote"], _part(contents, "vote"))
    source = Source(
        manifest["features"],
        manifest["layout"],
        manifest["notes"],
        embedder=codecs.decode_embedder(manifest["embedding"]),
        table=codecs.decode_table(manifest["table"], _part(contents, "table")),
        regression=codecs.decode_regression(manifest["regression"]),
        mode=manifest["mode"],
    )
    snapshot = Snapshot(
        segments,
        codecs.decode_columns(manifest["columns"], _part(contents, "columns")),
        config,
        calibration=codecs.decode_calibration(manifest["tuned"]),
        vote=vote,
        plan=plan,
        source=source,
        unchecked=manifest["unchecked"],
        changes=manifest["changes"],
        trained_cost=manifest["fresh_cost"],
        edited=manifest["edited"],
    )
    if manifest.get("needs_calibration"):  # rows that wait beside the kind still do
        return replace(recalibrate(snapshot), unchecked=snapshot.unchecked)
    return snapshot


def _part(contents: Contents, part: str) -> codecs.Arrays:
    """The arrays in one folder of the file. A pickle may not have aligned them."""
    return {
        path.removeprefix(f"{part}/"): np.require(array, requirements=["A", "E"])
        for path, array in contents.arrays.items()
        if path.startswith(f"{part}/")
    }
