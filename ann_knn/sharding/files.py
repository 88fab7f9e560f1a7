"""A sharded index on disk: ordinary index files in a folder, and beside it a manifest."""

import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from ann_knn.collection.build import recalibrate
from ann_knn.collection.request import BuildRequest
from ann_knn.collection.snapshot import Snapshot
from ann_knn.errors import InputError
from ann_knn.search.segments import Segments
from ann_knn.sharding import cluster, tasks
from ann_knn.sharding.cluster import Call
from ann_knn.sharding.kind import Sharded
from ann_knn.sharding.shard import Shard
from ann_knn.storage import container, manifest
from ann_knn.storage.container import Contents
from ann_knn.support import atomic_files
from ann_knn.support.progress import steps
from ann_knn.support.types import PathLike

SHARD_NAME = re.compile(r"(?P<build>[0-9a-f]{12})-\d+\.knn")
OWN_PARTS = ("columns/", "goal/", "table/", "vote/")  # of the arrays; the shards hold the others


def build(request: BuildRequest, path: PathLike, count: int, client: Any) -> Snapshot:
    """Build and save. The manifest comes last, so until then an older index stays whole."""
    rows = len(request.X)
    if request.config.compact:
        raise InputError("A sharded index cannot be compact. Use one or the other.")
    if count > rows:
        raise InputError(f"{rows} rows are too few for {count} shards. Use fewer shards, or none.")
    path = Path(path).resolve()
    folder, this_build = _folder(path), secrets.token_hex(6)
    shards, calls = [], []
    edges = [rows * number // count for number in range(count + 1)]
    for number, (start, stop) in enumerate(pairwise(edges)):
        shard = Shard(folder / f"{this_build}-{number}.knn", number, stop - start)
        shards.append(shard)
        calls.append(Call(number, (request.of_rows(start, stop), shard.path)))

    with atomic_files.locked(path, even_if_new=True):
        try:
            _build_shards(calls, client)
            whole = _calibrated(request, Sharded(shards, client))
            container.write(path, _manifest(whole, shards))
        except BaseException:
            _remove_shards(folder, lambda build: build == this_build)
            raise
        _remove_shards(folder, lambda build: build != this_build)
    return whole


def _build_shards(calls: list[Call], client: Any) -> None:
    if client is not None:
        cluster.run_on_any(client, tasks.build, calls)
        return
    for call in steps(calls, "Building shards"):
        tasks.build(*call.arguments)


def _calibrated(request: BuildRequest, kind: Sharded) -> Snapshot:
    """The promise is measured on the whole, with held-out rows from every shard."""
    config = request.config_for(kind.vectors)
    segments = Segments.of(kind)
    return recalibrate(
        Snapshot(segments, request.columns, config, vote=request.vote, source=request.source)
    )


def _manifest(whole: Snapshot, shards: list[Shard]) -> Contents:
    values, arrays = manifest.encode(whole)
    listed = [
        {"file": f"{shard.path.parent.name}/{shard.path.name}", "rows": shard.rows}
        for shard in shards
    ]
    own = {name: array for name, array in arrays.items() if name.startswith(OWN_PARTS)}
    return Contents(values | {"kind": "sharded", "shards": listed}, own)


def lists_shards(contents: Contents) -> bool:
    """Say whether a file is the manifest of a sharded index."""
    return "shards" in contents.manifest


def load(path: PathLike, contents: Contents, mmap: bool, client: Any) -> Snapshot:
    """Open the shards that a manifest lists, on the workers of `client` if there is one."""
    home = Path(path).resolve().parent
    with container.damage_reported(path):
        shards = [
            Shard(home / shard["file"], number, shard["rows"], mmap)
            for number, shard in enumerate(contents.manifest["shards"])
        ]
    kind = Sharded(shards, client)
    with container.damage_reported(path):
        return manifest.decode_around(Segments.of(kind), contents)


def discard(path: PathLike) -> None:
    """Remove the shards of an index that an unsharded one has replaced."""
    _remove_shards(_folder(Path(path).resolve()), lambda build: True)


def _folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.shards")


def _remove_shards(folder: Path, of_build: Callable[[str], bool]) -> None:
    with suppress(OSError):
        atomic_files.remove_abandoned(folder)
        for path in list(folder.iterdir()):
            if (found := SHARD_NAME.fullmatch(path.name)) and of_build(found["build"]):
                path.unlink()
        folder.rmdir()  # if it is empty
