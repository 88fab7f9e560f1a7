"""One shard's file, and the ways to open it."""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ann_knn.collection.engine import QueryEngine
from ann_knn.errors import FileError
from ann_knn.storage import container, manifest
from ann_knn.support.types import Array


class Stamp(NamedTuple):
    """What tells one state of a file from another without reading it."""

    inode: int
    size: int
    modified: int


@dataclass(frozen=True)
class Shard:
    """A file of a sharded index. With `mmap`, its checksums go unchecked."""

    path: Path
    number: int
    rows: int
    mmap: bool = False

    def load(self) -> QueryEngine:
        """As `Index.load` would: it depends on the file afterwards only with `mmap`."""
        self.stamp()
        return self._opened(manifest.read(self.path, self.mmap))

    def map(self) -> "MappedShard":
        """Without a copy, whatever `mmap` says."""
        stamp = self.stamp()
        contents = manifest.read(self.path, mmap=True)
        mappings = {_mapping(array) for array in contents.arrays.values()}
        shared = [mapping for mapping in mappings if mapping is not None]
        return MappedShard(self, self._opened(contents), stamp, shared)

    def stamp(self) -> Stamp:
        """The file's present state."""
        try:
            status = self.path.stat()
        except OSError as error:
            raise FileError(
                f"The shard {self.path} is missing ({error.strerror}). Put it back where every "
                "worker sees it, or build the index again."
            ) from None
        return Stamp(status.st_ino, status.st_size, status.st_mtime_ns)

    def _opened(self, contents: container.Contents) -> QueryEngine:
        with container.damage_reported(self.path):
            engine = QueryEngine(manifest.decode(contents, shared=self.mmap))
        if contents.manifest.get("shard") != self.path.name or len(engine) != self.rows:
            raise FileError(f"{self.path} is not the shard that was built. Build the index again.")
        return engine


@dataclass(frozen=True, eq=False)
class MappedShard:
    """A shard whose arrays are views of its file."""

    shard: Shard
    engine: QueryEngine
    stamp: Stamp
    mappings: list[mmap.mmap]

    def overwritten(self) -> bool:
        """Whether the file was written in place. A mapping outlasts a removal or a rename."""
        try:
            now = self.shard.stamp()
        except FileError:
            return False
        return now.inode == self.stamp.inode and now != self.stamp

    def check(self) -> None:
        """Refuse an overwritten file, which could give wrong rows or crash the process."""
        if self.overwritten():
            raise FileError(
                f"The shard {self.shard.path} was overwritten while in use. Load the index again."
            )

    def release_pages(self) -> None:
        """Take the file's pages out of this process. The system's cache still has them."""
        if hasattr(mmap, "MADV_DONTNEED"):
            for mapping in self.mappings:
                mapping.madvise(mmap.MADV_DONTNEED)


def _mapping(array: Array) -> mmap.mmap | None:
    """The read-only mapping that an array views. Releasing any other's pages could lose data."""
    owner: Any = array
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner if owner is not None and memoryview(owner).readonly else None
