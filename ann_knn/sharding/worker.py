"""The shards that a Dask worker holds, kept within its memory limit.

Dask measures a worker by its resident set, which includes every mapped page that it has read, and
by default pauses it at 80% of the limit and kills it at 95%. It cannot spill a shard.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from ann_knn.collection.engine import QueryEngine
from ann_knn.data.neighbors import Neighbors
from ann_knn.sharding import tasks
from ann_knn.sharding.shard import MappedShard, Shard, Stamp
from ann_knn.storage import container

RELEASE_SHARE = 0.6  # of the memory limit, above which mapped pages are released
EVICT_SHARE = 0.75  # above which whole shards are closed
WATCH_INTERVAL = 0.005  # seconds, in which a scan reads some tens of megabytes
VERIFIED_FILES = 4096  # that a worker remembers

_held: dict[Path, MappedShard] = {}  # a shard's name is never used twice
_opening = threading.Lock()


def hold(owned: frozenset[int], shard: Shard) -> None:
    """Open a shard ahead of its first search."""
    with _using(owned, shard):
        pass


def search(owned: frozenset[int], shard: Shard, *arguments: Any) -> Neighbors:
    """`tasks.search`, of a shard that stays open for the next search."""
    with _using(owned, shard) as engine:
        return tasks.search(engine, *arguments)


@contextmanager
def _using(owned: frozenset[int], shard: Shard) -> Iterator[QueryEngine]:
    _close_reassigned(owned, shard.path.parent)
    try:
        mapped = _opened(shard)
        with _pages_limited(mapped):
            yield mapped.engine
        mapped.check()
    finally:
        _make_room(0)


def _close_reassigned(owned: frozenset[int], folder: Path) -> None:
    for path, mapped in _held.copy().items():
        if path.parent == folder and mapped.shard.number not in owned:
            _held.pop(path, None)


def _opened(shard: Shard) -> MappedShard:
    mapped = _held.get(shard.path)
    if mapped is not None and mapped.shard == shard and not mapped.overwritten():
        return mapped
    with _opening:  # or two threads could each make room for a shard, in the same place
        for path in _held.copy():
            if path == shard.path or not path.exists():
                _held.pop(path, None)
        stamp = shard.stamp()
        if not shard.mmap:
            _verify_once(shard, stamp)
        _make_room(stamp.size)  # a kind may copy its arrays
        mapped = shard.map()
        _held[shard.path] = mapped
    return mapped


@lru_cache(VERIFIED_FILES)
def _verify_once(shard: Shard, stamp: Stamp) -> None:
    container.verify(shard.path)


def _make_room(size: int) -> None:
    """Close the newest shards first: searches go round them all, so the oldest is needed next."""
    ceiling = EVICT_SHARE * _memory_limit() - size
    if _resident() > ceiling:
        _release_pages()
    for path in reversed(list(_held)):
        if _resident() <= ceiling:
            return
        _held.pop(path, None)
        if _resident() > ceiling:
            gc.collect()


@contextmanager
def _pages_limited(mapped: MappedShard) -> Iterator[None]:
    """Release pages during a task too, since one scan can read more than the limit."""
    ceiling = RELEASE_SHARE * _memory_limit()
    done = threading.Event()

    def watch() -> None:
        while not done.wait(WATCH_INTERVAL):
            if _resident() > ceiling:
                mapped.release_pages()  # another thread may have closed it
                _release_pages()

    watcher = threading.Thread(target=watch, name="ann-knn-memory", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _release_pages() -> None:
    for mapped in _held.copy().values():
        mapped.release_pages()


def _memory_limit() -> float:
    from distributed import get_worker

    return float(get_worker().memory_manager.memory_limit or "inf")


def _resident() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)
