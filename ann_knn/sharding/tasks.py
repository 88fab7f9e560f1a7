"""What is done to one shard, in this process or on a worker."""

from pathlib import Path

import numpy as np

from ann_knn import memory, saving, storage
from ann_knn.checks import Array
from ann_knn.indexes.base import Effort, nothing_found
from ann_knn.job import Job
from ann_knn.overlay import Overlay
from ann_knn.snapshot import Snapshot
from ann_knn.vectors import Found


def build(job: Job, path: Path) -> None:
    """Build one shard, and write its file."""
    with memory.spilling_beside(path):
        manifest, arrays = saving.state(job.run())
        storage.write(path, manifest | {"shard": path.name}, arrays)


def effort_of(shard: Snapshot, k: int, whole: Effort | None) -> Effort | None:
    """The whole index has one knob: a percentage of each shard's own effort."""
    own = shard.tuned.effort
    return whole and own and shard.searcher.scaled(own, whole["percent"] / 100, min(k, len(shard)))


def search(
    shard: Snapshot,
    queries: Array,
    k: int,
    effort: Effort | None,
    allowed: Array | None = None,  # packed bits
    own: Array | None = None,  # for each query, the row that it is in this shard, or -1
) -> Found:
    """Up to k rows, as a shard may have fewer."""
    queries = np.require(queries, requirements=["C", "A"])  # a message does not align its arrays
    searcher, queries = shard.searcher, shard.vectors.rounded_alike(queries)
    if allowed is not None:
        mask = np.unpackbits(allowed, count=len(shard)).astype(bool)
        searcher = Overlay(searcher, shard.vectors, mask, filtered=True)
    k, effort = min(k, len(searcher)), effort_of(shard, k, effort)
    if own is None:
        return searcher.search(queries, k, effort)
    found, fewer = nothing_found(len(queries), k), min(k, len(shard) - 1)
    if (new := own < 0).any():
        found.rows[new], found.distances[new] = searcher.search(queries[new], k, effort)
    if not new.all() and fewer:
        sit = searcher.rehearse if effort else searcher.search_stored
        found.rows[~new, :fewer], found.distances[~new, :fewer] = sit(own[~new], fewer, effort)  # type: ignore[arg-type]
    return found
