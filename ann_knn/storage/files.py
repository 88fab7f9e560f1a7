"""Loading and saving an index file, with any journal beside it."""

import os
from dataclasses import replace

from ann_knn.collection import changes
from ann_knn.collection.snapshot import Snapshot
from ann_knn.config import UNSAVED_FUNCTION
from ann_knn.data.ids import IdLookup
from ann_knn.errors import DamagedFileError, InputError, Option
from ann_knn.storage import container, journal, manifest
from ann_knn.storage.container import Contents
from ann_knn.storage.journal import Entries
from ann_knn.support import allocation, atomic_files
from ann_knn.support.types import PathLike


def replayed(path: PathLike, contents: Contents, entries: Entries, mmap: bool) -> Snapshot:
    """Return the snapshot in a file, with the changes that its journal adds."""
    with container.damage_reported(path):
        snapshot = manifest.decode(contents, shared=mmap)
    lookup, spare = IdLookup(), allocation.SpareCapacity()
    with container.damage_reported(atomic_files.journal_of(path)):
        for entry in entries.after(contents.manifest):
            snapshot = changes.apply(snapshot, journal.decode(entry), lookup, spare)
    return snapshot


def contents_of(snapshot: Snapshot) -> Contents:
    """Return what a file would hold, or refuse an index that no file can hold."""
    weighted = snapshot.vote or snapshot.source.regression
    if weighted and callable(weighted.weights):
        raise InputError(UNSAVED_FUNCTION)
    return manifest.encode(snapshot)


def write(path: PathLike, contents: Contents) -> None:
    """Replace a file, and any killed writer's journal. A live writer forbids it."""
    with atomic_files.locked(path):
        container.write(path, contents)
        if os.path.exists(atomic_files.journal_of(path)):
            journal.discard(path)


def check_unchanged(path: PathLike) -> None:
    """Refuse to replace an index whose later changes may exist nowhere else."""
    if not container.is_index(path):
        return
    try:
        entries = journal.read(path)
        facts = manifest.read(path, mmap=True).manifest
    except DamagedFileError:
        return
    edited = True if entries.after(facts) else facts["edited"]
    if edited is False:
        return
    cause = "holds" if edited else "is from an earlier release, and may hold"
    raise InputError(
        f"{path} {cause} rows that were added, corrected or removed after its build. To keep "
        "them, rebuild it or write elsewhere. To discard them, give ",
        Option("force", True),
        ".",
    )


def detached(snapshot: Snapshot) -> Snapshot:
    """Return a copy that holds none of its file's pages."""
    contents = manifest.encode(snapshot)
    on_disk = snapshot.config.memory is not None
    copies = {
        name: allocation.copy(array, array.dtype, on_disk)
        for name, array in contents.arrays.items()
    }
    copy = manifest.decode(contents._replace(arrays=copies))
    live = snapshot.columns.live
    return replace(
        copy, segments=replace(copy.segments, live=live), columns=replace(copy.columns, live=live)
    )
