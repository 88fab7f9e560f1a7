"""What must hold before an index file is replaced."""

from ann_knn.collection.maintenance import purge_tombstones
from ann_knn.collection.snapshot import Snapshot
from ann_knn.errors import DamagedFileError, InputError, Option
from ann_knn.storage import container, manifest
from ann_knn.support import allocation
from ann_knn.support.types import PathLike


def check_unchanged(path: PathLike) -> None:
    """Refuse to replace an index whose later changes may exist nowhere else."""
    if not container.is_index(path):
        return
    try:
        edited = manifest.read(path, mmap=True).manifest["edited"]
    except DamagedFileError:
        return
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
    contents = manifest.encode(purge_tombstones(snapshot))
    on_disk = snapshot.config.memory is not None
    copies = {
        name: allocation.copy(array, array.dtype, on_disk)
        for name, array in contents.arrays.items()
    }
    return manifest.decode(contents._replace(arrays=copies))
