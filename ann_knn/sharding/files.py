"""A sharded index on disk: ordinary index files in a folder, and beside it a manifest."""

import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ann_knn import atomic_files, checks, choosing, saving, storage
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.job import Job
from ann_knn.progress import steps
from ann_knn.searcher import Searcher
from ann_knn.sharding import cluster, tasks
from ann_knn.sharding.cluster import Call
from ann_knn.sharding.kind import Sharded
from ann_knn.sharding.shard import Shard
from ann_knn.snapshot import Snapshot
from ann_knn.tuning import Tuned
from ann_knn.vectors import standard_of

SHARD = re.compile(r"(?P<build>[0-9a-f]{12})-\d+\.knn")


def build(job: Job, path: atomic_files.PathLike, count: int, client: Any) -> Snapshot:
    """The manifest is written last, so until then any older index at `path` stays whole."""
    path, rows = Path(path).resolve(), len(job.X)
    if checks.whole(count, "shards") > rows or job.goal.compact:
        fault = "cannot be compact" if job.goal.compact else f"of {rows} rows has at most as many"
        raise InputError(f"A sharded index {fault}. Use fewer shards, or none.")
    choosing.check_memory(job.goal, -(-rows // count), job.X.shape[1])
    folder, name = _folder(path), secrets.token_hex(6)
    standard = standard_of(job.X) if job.standardize else False
    shards, calls = [], []
    for at, (start, stop) in enumerate(pairwise(rows * n // count for n in range(count + 1))):
        columns = job.columns.taken(np.arange(start, stop))
        part = replace(job, X=job.X[start:stop], columns=columns, standardize=standard, vote=None)
        shards.append(Shard(folder / f"{name}-{at}.knn", at, stop - start))
        calls.append(Call(at, (part, shards[-1].path)))
    with atomic_files.locked(path, even_if_new=True):
        try:
            _build_shards(calls, client)
            whole = _calibrated(job, Sharded(shards, client))
            manifest, arrays = saving.state(whole)
            listed = [{"file": f"{folder.name}/{s.path.name}", "rows": s.rows} for s in shards]
            own = {n: array for n, array in arrays.items() if n.startswith(("columns/", "goal/"))}
            storage.write(path, manifest | {"kind": "sharded", "shards": listed}, own)
        except BaseException:
            _remove(folder, lambda build: build == name)
            raise
        _remove(folder, lambda build: build != name)
    return whole


def _build_shards(calls: list[Call], client: Any) -> None:
    if client is not None:
        cluster.run_on_any(client, tasks.build, calls)
        return
    for call in steps(calls, "Building shards"):
        tasks.build(*call.arguments)


def _calibrated(job: Job, kind: Sharded) -> Snapshot:
    """The promise is measured on the whole, with held-out rows from every shard."""
    goal = job.goal_for(kind.vectors)
    whole = Snapshot(
        Searcher(kind), job.columns, goal, Tuned(), features=job.features, layout=job.layout
    )
    return replace(whole, vote=job.vote).calibrated()


def discard(path: atomic_files.PathLike) -> None:
    """Remove the shards of an index that an unsharded one has replaced."""
    _remove(_folder(Path(path).resolve()), lambda build: True)


def _folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.shards")


def _remove(folder: Path, of: Callable[[str], bool]) -> None:
    with suppress(OSError):
        atomic_files.remove_abandoned(folder)
        for path in list(folder.iterdir()):
            if (found := SHARD.fullmatch(path.name)) and of(found["build"]):
                path.unlink()
        folder.rmdir()  # if it is empty


def restore(
    path: atomic_files.PathLike,
    manifest: dict[str, Any],
    arrays: dict[str, Array],
    mmap: bool,
    client: Any,
) -> Snapshot:
    """Open the shards that a manifest lists, on the workers of `client` if there is one."""
    home = Path(path).resolve().parent
    with storage.damage_reported(path):
        shards = [
            Shard(home / shard["file"], number, shard["rows"], mmap)
            for number, shard in enumerate(manifest["shards"])
        ]
    kind = Sharded(shards, client)
    with storage.damage_reported(path):
        return saving.restore(manifest, arrays, Searcher(kind))
