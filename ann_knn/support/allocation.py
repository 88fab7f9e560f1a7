"""Where large arrays live: on a cache line, and in a temporary file if memory is short."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ann_knn.errors import FileError
from ann_knn.support.batching import chunks
from ann_knn.support.sizes import format_size
from ann_knn.support.types import Array

ALIGNMENT = 64  # so that no SIMD load straddles two cache lines
SPILL_BYTES = 400_000_000  # from this size an array is kept in a file unasked
RESIDENT_SHARE = 1 / 16  # of the memory, for one array
WORKING_SHARE = 1 / 2  # of the memory, for all the arrays of a step that cannot use files
SPARE_SHARE, SPARE_ROWS = 1 / 4, 16  # the room that a growing array gets beyond its rows
# A container's limit on memory, in versions 2 and 1 of Linux's control groups.
CGROUP_LIMITS = [Path("/sys/fs/cgroup", n) for n in ("memory.max", "memory/memory.limit_in_bytes")]

_spill_folder: ContextVar[Path | None] = ContextVar("spill_folder", default=None)


@contextmanager
def spilling_beside(path: Path) -> Iterator[None]:
    """Keep temporary files on the disk of `path`. The system's own folder may be in memory."""
    folder = next(folder for folder in path.absolute().parents if folder.is_dir())
    token = _spill_folder.set(folder if os.access(folder, os.W_OK) else None)
    try:
        yield
    finally:
        _spill_folder.reset(token)


def empty(shape: tuple[int, ...], dtype: DTypeLike, on_disk: bool = False) -> Array:
    """Return an aligned, uninitialised array."""
    return concatenate(shape, dtype, [], on_disk)


def in_memory(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an aligned, uninitialised array that no file stands behind."""
    size = prod(shape) * np.dtype(dtype).itemsize
    block = np.empty(size + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size].view(dtype).reshape(shape)


def has_room(size: int) -> bool:
    """Say whether a step may take so many bytes of the machine's memory, as far as is known."""
    return not 0 < WORKING_SHARE * _memory_bytes() < size


def copy(array: Array, dtype: DTypeLike, on_disk: bool = False) -> Array:
    """Return an aligned copy."""
    return concatenate(array.shape, dtype, [array], on_disk)


def resident(array: Array) -> Array:
    """Return an array that is read at random in memory of its own, unless it is too large for that.

    A file's pages are small, and finding one takes longer than reading it.
    """
    if not isinstance(_owner(array), np.memmap) or array.nbytes > RESIDENT_SHARE * _memory_bytes():
        return array
    own = in_memory(array.shape, array.dtype)
    own[...] = array
    return own


def _owner(array: Array) -> Array:
    is_view = isinstance(array.base, np.ndarray) and not isinstance(array, np.memmap)
    return _owner(array.base) if is_view else array  # type: ignore[arg-type]


def _memory_bytes() -> int:
    """The machine's or a container's, or 0 if that is not known."""
    if os.name != "posix":
        return 0
    limits = [path.read_text().strip() for path in CGROUP_LIMITS if os.access(path, os.R_OK)]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(limit) for limit in limits if limit != "max")])


def concatenate(
    shape: tuple[int, ...], dtype: DTypeLike, parts: Iterable[Array], on_disk: bool = False
) -> Array:
    """Return an aligned array of `shape` that starts with `parts`, one below the other."""
    size = prod(shape) * np.dtype(dtype).itemsize
    if size >= SPILL_BYTES or (on_disk and size > 0):
        contiguous = (np.ascontiguousarray(part, dtype) for part in parts)
        return _spilled(size, contiguous).view(dtype).reshape(shape)
    whole = in_memory(shape, dtype)
    start = 0
    for part in parts:
        whole[start : start + len(part)] = part
        start += len(part)
    return whole


def _spilled(size: int, parts: Iterable[Array]) -> Array:
    """Pages that the system may write out and drop. The file has no name, so none is left over."""
    folder = _spill_folder.get()
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            if hasattr(os, "posix_fallocate"):  # or a full disk would be a crash, later
                os.posix_fallocate(file.fileno(), 0, size)
            _write_in_background(file, parts)
            file.truncate(size)
            return np.asarray(np.memmap(file, np.uint8, "r+", shape=size))
    except OSError as error:
        raise FileError(
            f"Cannot keep {format_size(size)} in {folder or tempfile.tempdir or 'any folder'}: "
            f"{error.strerror}. Free some space, or set TMPDIR to a folder that has it."
        ) from None


def _write_in_background(file: IO[bytes], parts: Iterable[Array]) -> None:
    """One part is written while the next is made."""
    if not threading.main_thread().is_alive():  # pools end with the main thread
        file.writelines(part.data for part in parts)
        return
    with ThreadPoolExecutor(1) as writer:
        writing = None
        for part in parts:
            if writing:
                writing.result()
            writing = writer.submit(file.write, part.data)
        if writing:
            writing.result()


class _Room(NamedTuple):
    """A buffer, and the array at its start that may grow into the rest."""

    owner: "weakref.ref[Array]"
    buffer: Array
    process: int  # a forked child shares a buffer on disk with its parent


class SpareCapacity:
    """Room past the ends of one writer's arrays, so that appending takes amortised constant time.

    Appending never changes an array that others hold, because they cannot see past its end.
    """

    def __init__(self) -> None:
        self._rooms: dict[str, _Room] = {}

    def append(self, name: str, array: Array, more: Array, on_disk: bool = False) -> Array:
        """Return the rows of both, in a type that holds both. `name` tells the arrays apart."""
        size = len(array) + len(more)
        dtype = np.promote_types(array.dtype, more.dtype)
        room = self._rooms.pop(name, None)
        is_ours = room is not None and room.owner() is array and room.process == os.getpid()
        if room and is_ours and len(room.buffer) >= size and room.buffer.dtype == dtype:
            buffer = room.buffer
        else:
            buffer = _with_capacity(array, _capacity(size), dtype, on_disk)
        buffer[len(array) : size] = more
        return self._start_of(name, buffer, size)

    def concatenate(
        self,
        name: str,
        shape: tuple[int, int],
        dtype: DTypeLike,
        parts: Iterable[Array],
        on_disk: bool,
    ) -> Array:
        """Return an array of `parts` that has room already, so that no `append` soon copies it."""
        buffer = concatenate((_capacity(shape[0]), shape[1]), dtype, parts, on_disk)
        return self._start_of(name, buffer, shape[0])

    def _start_of(self, name: str, buffer: Array, size: int) -> Array:
        array = buffer[:size]
        # The buffer is freed with the array, as when the index is trained again.
        owner = weakref.ref(array, lambda _: self._rooms.pop(name, None))
        self._rooms[name] = _Room(owner, buffer, os.getpid())
        return array


def _capacity(rows: int) -> int:
    return rows + int(rows * SPARE_SHARE) + SPARE_ROWS


def _with_capacity(array: Array, capacity: int, dtype: DTypeLike, on_disk: bool) -> Array:
    shape = (capacity, *array.shape[1:])
    if np.dtype(dtype).hasobject:
        return np.resize(array.astype(dtype), shape)
    parts = (array[part] for part in chunks(len(array), prod(shape[1:])))
    return concatenate(shape, dtype, parts, on_disk)
