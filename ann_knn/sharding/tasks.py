"""What is done to one shard, in this process or on a worker."""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ann_knn import memory, saving, storage
from ann_knn.checks import Array
from ann_knn.errors import AnnKnnError, FileError
from ann_knn.indexes.base import Effort, nothing_found
from ann_knn.job import Job
from ann_knn.overlay import Overlay
from ann_knn.progress import steps
from ann_knn.snapshot import Snapshot
from ann_knn.vectors import Found

Calls = Sequence[tuple[int, tuple[Any, ...]]]
LARGE_MESSAGE = 1_000_000  # bytes

_held: dict[Path, Snapshot] = {}  # on a worker. A shard's name is never used twice


@dataclass(frozen=True)
class Shard:
    path: Path
    rows: int
    mmap: bool = False

    def open(self) -> Snapshot:
        if not self.path.is_file():
            raise FileError(
                f"The shard {self.path} is missing. Put it back where every worker sees it, "
                "or build the index again."
            )
        manifest, arrays = storage.read(self.path, self.mmap)
        with storage.damage_reported(self.path):
            snapshot = saving.restore(manifest, arrays)
        if manifest.get("shard") != self.path.name or len(snapshot) != self.rows:
            raise FileError(f"{self.path} is not the shard that was built. Build the index again.")
        return snapshot

    def held(self) -> Snapshot:
        if (snapshot := _held.get(self.path)) is None:
            for gone in [path for path in list(_held) if not path.exists()]:
                _held.pop(gone, None)
            snapshot = _held[self.path] = self.open()
        return snapshot


def build(job: Job, path: Path) -> None:
    with memory.spilling_beside(path):
        manifest, arrays = saving.state(job.run())
        storage.write(path, manifest | {"shard": path.name}, arrays)


def hold(shard: Shard) -> None:
    shard.held()


def effort_of(shard: Snapshot, k: int, whole: Effort | None) -> Effort | None:
    """The whole index has one knob: a percentage of each shard's own effort."""
    own = shard.tuned.effort
    return whole and own and shard.searcher.scaled(own, whole["percent"] / 100, min(k, len(shard)))


def search(
    shard: Shard | Snapshot,
    queries: Array,
    k: int,
    effort: Effort | None,
    allowed: Array | None = None,  # packed bits
    own: Array | None = None,  # for each query, the row that it is in this shard, or -1
) -> Found:
    """Up to k rows, as a shard may have fewer."""
    now = shard.held() if isinstance(shard, Shard) else shard
    queries = np.require(queries, requirements=["C", "A"])  # a message does not align its arrays
    searcher, queries = now.searcher, now.vectors.rounded_alike(queries)
    if allowed is not None:
        mask = np.unpackbits(allowed, count=len(now)).astype(bool)
        searcher = Overlay(searcher, now.vectors, mask, filtered=True)
    k, effort = min(k, len(searcher)), effort_of(now, k, effort)
    if own is None:
        return searcher.search(queries, k, effort)
    found, fewer = nothing_found(len(queries), k), min(k, len(now) - 1)
    if (new := own < 0).any():
        found.rows[new], found.distances[new] = searcher.search(queries[new], k, effort)
    if not new.all() and fewer:
        sit = searcher.rehearse if effort else searcher.search_stored
        found.rows[~new, :fewer], found.distances[~new, :fewer] = sit(own[~new], fewer, effort)  # type: ignore[arg-type]
    return found


def run(client: Any, task: Callable[..., Any], calls: Calls, doing: str = "") -> list[Any]:
    """Each call is a shard's number and the task's arguments."""
    if client is None:
        return [task(*arguments) for _, arguments in (steps(calls, doing) if doing else calls)]
    if large := {id(a): a for _, arguments in calls for a in arguments if _is_large(a)}:
        # Queries travel faster as data than inside tasks, but data can be lost with a worker.
        with suppress(OSError, CancelledError):
            sent = client.scatter(list(large.values()), broadcast=True, hash=False)
            held = dict(zip(large, sent, strict=True))
            lean = [(at, tuple(held.get(id(a), a) for a in arguments)) for at, arguments in calls]
            return _submit(client, task, lean)
    return _submit(client, task, calls)


def _is_large(argument: Any) -> bool:
    return isinstance(argument, np.ndarray) and argument.nbytes >= LARGE_MESSAGE


def _submit(client: Any, task: Callable[..., Any], calls: Calls) -> list[Any]:
    """A shard's tasks go to one worker while it lives, and to another if it dies."""
    from distributed import KilledWorker

    if not (workers := sorted(client.nthreads())):
        client.wait_for_workers(1, timeout=30)
        workers = sorted(client.nthreads())
    with warnings.catch_warnings():  # rows go inside a task on purpose: Dask can then run it again
        warnings.filterwarnings("ignore", "Sending large graph")
        futures = [
            client.submit(
                task,
                *arguments,
                key=f"ann-knn-{task.__name__}-{os.urandom(8).hex()}",
                workers=workers[number % len(workers)],
                allow_other_workers=True,
            )
            for number, arguments in calls
        ]
    try:
        return list(client.gather(futures))
    except KilledWorker:
        raise AnnKnnError(
            "Workers died again and again on one shard. Give them more memory, or use more shards."
        ) from None
