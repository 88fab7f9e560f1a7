"""Where large arrays live: on a cache line, and in a temporary file if memory is short."""

import os
import re
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from math import ceil, floor, log10, prod
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ann_knn.checks import Array
from ann_knn.errors import FileError, InputError
from ann_knn.progress import chunks

ALIGNMENT = 64  # so that no SIMD load straddles two cache lines
LARGE = 400_000_000  # bytes from which an array is kept in a file unasked
UNITS = ("B", "kB", "MB", "GB", "TB")

_folder: ContextVar[Path | None] = ContextVar("folder", default=None)
_rooms: dict[int, Array] = {}  # for an array that `appended` made, the longer one that it starts
if hasattr(os, "register_at_fork"):  # room in a file is shared with the parent
    os.register_at_fork(after_in_child=_rooms.clear)


@contextmanager
def spilling_beside(path: Path) -> Iterator[None]:
    """Keep temporary files on the disk of `path`. The system's own folder may be in memory."""
    folder = next(folder for folder in path.absolute().parents if folder.is_dir())
    token = _folder.set(folder if os.access(folder, os.W_OK) else None)
    try:
        yield
    finally:
        _folder.reset(token)


def empty(shape: tuple[int, ...], dtype: DTypeLike, on_disk: bool = False) -> Array:
    size = prod(shape) * np.dtype(dtype).itemsize
    block = _spilled(size) if _spills(size, on_disk) else _aligned(size)
    return block.view(dtype).reshape(shape)


def copy(array: Array, dtype: DTypeLike) -> Array:
    return gathered(array.shape, dtype, [array])


def gathered(
    shape: tuple[int, ...], dtype: DTypeLike, parts: Iterable[Array], on_disk: bool = False
) -> Array:
    """An array of `shape` that starts with `parts`, one below the other."""
    size = prod(shape) * np.dtype(dtype).itemsize
    if _spills(size, on_disk):
        return (
            _spilled(size, (np.ascontiguousarray(p, dtype) for p in parts))
            .view(dtype)
            .reshape(shape)
        )
    whole, start = empty(shape, dtype), 0
    for part in parts:
        whole[start : (start := start + len(part))] = part
    return whole


def appended(array: Array, more: Array, on_disk: bool = False) -> Array:
    """Both, in time that follows `more` on average. `array` stays as it is for its holders."""
    size, dtype = len(array) + len(more), np.promote_types(array.dtype, more.dtype)
    room = _rooms.pop(id(array), None)  # only once, or two results would share their new rows
    if room is None or len(room) < size or room.dtype != dtype:
        shape = (size + size // 8 + 16, *array.shape[1:])
        parts = (array[part] for part in chunks(len(array), prod(shape[1:])))
        room = (
            np.resize(array.astype(dtype), shape)
            if dtype.hasobject
            else gathered(shape, dtype, parts, on_disk)
        )
    room[len(array) : size] = more
    _rooms[id(longer := room[:size])] = room
    weakref.finalize(longer, _rooms.pop, id(longer), None)
    return longer


def _spills(size: int, on_disk: bool) -> bool:
    return size >= LARGE or (on_disk and size > 0)


def _aligned(size: int) -> Array:
    block = np.empty(size + ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % ALIGNMENT :][:size]


def _spilled(size: int, parts: Iterable[Array] = ()) -> Array:
    """Pages that the system may write out and drop. The file has no name, so none is left over."""
    try:
        with tempfile.TemporaryFile(dir=_folder.get()) as file, ThreadPoolExecutor(1) as writer:
            if hasattr(os, "posix_fallocate"):  # or a full disk would be a crash, later
                os.posix_fallocate(file.fileno(), 0, size)
            writing = writer.submit(int)
            for part in parts:  # one is written while the next is made
                writing.result()
                writing = writer.submit(file.write, part.data)
            writing.result()
            file.truncate(size)
            return np.asarray(np.memmap(file, np.uint8, "r+", shape=size))
    except OSError as error:
        raise FileError(
            f"Cannot keep {in_words(size)} in {_folder.get() or tempfile.gettempdir()}: "
            f"{error.strerror}. Free some space there. To load an index with no copy, use mmap."
        ) from None


def in_bytes(size: Any) -> int:
    """A number of bytes, or text such as 2GB or 512 MiB."""
    if isinstance(size, Real) and not isinstance(size, bool) and 1 <= float(size) < 1e18:
        return int(float(size))
    if isinstance(size, str) and (
        found := re.fullmatch(r"(\d{1,18}\.?\d*) *(?:([kmgt])(i)?)?b?", size.strip().lower())
    ):
        power = " kmgt".index(found[2] or " ")
        return int(float(found[1]) * (1024 if found[3] else 1000) ** power)
    raise InputError(f"memory is {size!r}. Give a size, such as 500MB or 2GB.")


def in_words(size: float, gap: str = " ") -> str:
    for unit in UNITS:
        if size < 999.5 or unit == UNITS[-1]:
            break
        size /= 1000
    return f"{size:.{int(size < 9.95 and unit != 'B')}f}{gap}{unit}"


def at_least(size: float) -> str:
    """In words, rounded up, so that asking for that much is enough."""
    step = 10 ** max(0, floor(log10(size)) - 1)
    return in_words(ceil(size / step) * step, gap="")
