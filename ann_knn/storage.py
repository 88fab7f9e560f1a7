"""Arrays and a manifest, to one file and back. `indexes/README.md` describes the format."""

import io
import json
import os
import secrets
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np

from ann_knn.checks import Array
from ann_knn.errors import FileError
from ann_knn.memory import ALIGNMENT, LARGE, empty

FORMAT = "ann-knn"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
LOCAL_HEADER = 30  # bytes of a ZIP member's header before its name
ZIP64_FIELD = 20

PathLike = str | os.PathLike[str]

_locked: ContextVar[Path | None] = ContextVar("locked", default=None)


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole and on disk, or else not at all."""
    target = Path(os.path.realpath(path))
    draft = _beside(target, "tmp" if _locked.get() == target else f"{secrets.token_hex(8)}.tmp")
    try:
        if (
            Path(path).exists() and not Path(path).is_file()
        ):  # a pipe or a device is not ours to replace
            with open(path, "wb") as stream:
                yield stream
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
            _sync(target.parent)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(
            f"Cannot write {path}: {error.strerror or error}. Nothing was replaced. "
            "Check the path, its permissions and the free space."
        ) from None


def _sync(folder: Path) -> None:
    """Make a rename outlast a power cut, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def locked(path: PathLike, even_if_new: bool = False) -> Iterator[None]:
    """Wait until no other process is changing this file. A process that dies lets go."""
    from filelock import FileLock

    target = Path(os.path.realpath(path))
    if not (even_if_new or target.is_file()):  # nobody has read it, so no change can be lost
        yield
        return
    lock = FileLock(_beside(target, "lock"))
    try:
        lock.acquire()
    except OSError as error:
        raise FileError(
            f"Cannot lock {path}: {error.strerror}. Check its folder's permissions."
        ) from None
    token = _locked.set(target)
    try:
        _beside(target, "tmp").unlink(missing_ok=True)  # left by a holder that was killed
        yield
    finally:
        _locked.reset(token)
        lock.release()


def _beside(target: Path, ending: str) -> Path:
    return target.parent / f".{target.name[:50]}.{ending}"


def write(path: PathLike, manifest: dict[str, Any], arrays: dict[str, Array]) -> None:
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "arrays": list(arrays)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(header | manifest, indent=1))
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            # An .npy header is a multiple of 64 bytes, so aligning the member aligns the array.
            start = file.tell() + LOCAL_HEADER + len(member.filename) + ZIP64_FIELD + 4
            padding = -start % ALIGNMENT
            member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            with archive.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, np.ascontiguousarray(array), (1, 0), False)


def is_index(path: PathLike) -> bool:
    """Whether a file starts as an index does, damaged or not."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(LOCAL_HEADER + len(MANIFEST))[LOCAL_HEADER:] == MANIFEST.encode()


def read(path: PathLike, mmap: bool = False) -> tuple[dict[str, Any], dict[str, Array]]:
    """The manifest and read-only arrays. With `mmap`, the arrays' checksums go unchecked.

    A large file, or one built to a memory limit, is mapped in either case.
    """
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    with file, damage_reported(path):
        if not is_index(path):
            raise _foreign(path)
        archive = zipfile.ZipFile(file)
        manifest = json.loads(archive.read(MANIFEST))
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise _foreign(path)
        if manifest["format_version"] > FORMAT_VERSION:
            raise FileError(
                f"{path} has format version {manifest['format_version']}, newer than the "
                f"{FORMAT_VERSION} that this release reads. Upgrade ann-knn."
            )
        size = os.fstat(file.fileno()).st_size
        if mmap or manifest.get("memory") or size >= LARGE:
            content = np.asarray(np.memmap(file, np.uint8, "r"))
        else:
            content = empty((size,), np.uint8)
            file.seek(0)
            file.readinto(content.data)
            content.flags.writeable = False
        members = {name: archive.getinfo(f"{name}.npy") for name in manifest["arrays"]}
        return manifest, {name: _view(content, info, not mmap) for name, info in members.items()}


def _view(content: Array, member: zipfile.ZipInfo, verify: bool) -> Array:
    names, extras = struct.unpack_from("<HH", content.data, member.header_offset + LOCAL_HEADER - 4)
    body = content[member.header_offset + LOCAL_HEADER + names + extras :][: member.file_size]
    if verify and zlib.crc32(body.data) != member.CRC:
        raise ValueError(f"{member.filename} fails its checksum")
    header = io.BytesIO(body[:4096].tobytes())
    np.lib.format.read_magic(header)
    shape, _, dtype = np.lib.format.read_array_header_1_0(header)
    if dtype.hasobject or len(body) - header.tell() != prod(shape) * dtype.itemsize:
        raise ValueError(f"{member.filename} is not a plain array of the size it claims")
    return body[header.tell() :].view(dtype).reshape(shape)


def _foreign(path: PathLike) -> FileError:
    return FileError(f"{path} is not an ann-knn index. Make one with `ann-knn build`.")


@contextmanager
def damage_reported(path: PathLike) -> Iterator[None]:
    """Damage can surface as nearly any error of the ZIP, JSON and .npy parsers."""
    try:
        yield
    except (FileError, MemoryError):
        raise
    except Exception as error:
        cause = "its end is missing" if "not a zip" in str(error) else error
        raise FileError(
            f"{path} is truncated or damaged ({cause}). Restore it from a copy, or build it again."
        ) from None
