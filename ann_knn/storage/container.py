"""A manifest and named arrays, to one ZIP file and back."""

import hashlib
import io
import json
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from ann_knn.errors import DamagedFileError, FileError
from ann_knn.support import allocation
from ann_knn.support.atomic_files import replacing
from ann_knn.support.streams import Rows, Stream
from ann_knn.support.types import Array, Json, PathLike

FORMAT = "ann-knn"
FORMAT_VERSION = 4
MANIFEST = "manifest.json"
READ_AT_ONCE = 2**22  # bytes
LONGEST_NPY_HEADER = 4096
SERIAL_DIGITS = 12

# From the ZIP specification: a member's header has 30 bytes, which end in the lengths of its name
# and its extra fields. Each extra field starts with its id and its length.
LOCAL_HEADER = 30
LENGTHS = EXTRA_HEADER = struct.Struct("<HH")
ZIP64_FIELD = 20
PADDING_FIELD = 0xD935  # the id that Android's zipalign uses for the same purpose


class Contents(NamedTuple):
    """What an index file holds, and so does a pickle."""

    manifest: Json
    arrays: dict[str, Array]


class Mark(NamedTuple):
    """The journal that a file has, and how far their history has got. It is the ZIP's comment."""

    journal: str
    serial: int

    def to_bytes(self) -> bytes:
        """Return it at a fixed length, so that it can be overwritten in place."""
        return f"{self.journal} {self.serial:0{SERIAL_DIGITS}d}".encode()


def advance_mark(path: PathLike, current: Mark, following: Mark) -> bool:
    """Overwrite a file's mark, unless it has another or an earlier one than `current`."""
    expected = current.to_bytes()
    try:
        with open(path, "r+b", buffering=0) as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - len(expected)))
            found = file.read()
            if not found.startswith(current.journal.encode()) or found < expected:
                return False
            file.seek(start)
            file.write(following.to_bytes())
            getattr(os, "fdatasync", os.fsync)(file.fileno())
    except FileNotFoundError:
        return False
    except OSError as error:
        raise FileError(
            f"Cannot write {path}: {error.strerror}. Check its permissions and the free space."
        ) from None
    return True


def write(path: PathLike, contents: Contents) -> None:
    """Replace `path` atomically."""
    manifest = {"format": FORMAT, **contents.manifest, "arrays": list(contents.arrays)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, indent=1))
        if "journal" in manifest:  # changes go on while it is written, so it must accept them all
            archive.comment = Mark(manifest["journal"], 10**SERIAL_DIGITS - 1).to_bytes()
        for name, array in contents.arrays.items():
            member = _aligned_member(f"{name}.npy", file.tell())
            with archive.open(member, "w", force_zip64=True) as stream:
                _write_array(stream, array)


def _write_array(file: IO[bytes], array: Rows) -> None:
    if not isinstance(array, Stream):
        array = np.ascontiguousarray(array)
        np.lib.format.write_array(file, array, version=(1, 0), allow_pickle=False)
        return
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for batch in array:
        file.write(np.ascontiguousarray(batch).data.cast("B"))


def _aligned_member(name: str, position: int) -> zipfile.ZipInfo:
    """An .npy header is a multiple of 64 bytes, so aligning the member aligns the array."""
    member = zipfile.ZipInfo(name)
    start = position + LOCAL_HEADER + len(name) + ZIP64_FIELD + EXTRA_HEADER.size
    padding = -start % allocation.ALIGNMENT
    member.extra = EXTRA_HEADER.pack(PADDING_FIELD, padding) + bytes(padding)
    return member


def is_index(path: PathLike) -> bool:
    """Say whether a file starts as an index does, damaged or not."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(LOCAL_HEADER + len(MANIFEST))[LOCAL_HEADER:] == MANIFEST.encode()


def read(path: PathLike, mmap: bool = False) -> Contents:
    """Return the manifest and read-only arrays, in whichever format version they were written.

    With `mmap` the arrays are the file's own pages, and their checksums go unchecked. Otherwise
    they are a copy, which nothing that later happens to the file can change. The manifest gains a
    `digest`, which tells this file from others, and the `serial` number of its mark.
    """
    with _opened(path) as (file, archive, manifest):
        if mmap:
            content = np.asarray(np.memmap(file, np.uint8, "r"))
        else:
            with allocation.spilling_beside(Path(path)):
                content = _copied(file, on_disk=bool(manifest.get("memory")))
        arrays = {
            name: _view(content, archive.getinfo(f"{name}.npy"), verify=not mmap)
            for name in manifest["arrays"]
        }
        serial = int(archive.comment[-SERIAL_DIGITS:] or 0) if "journal" in manifest else 0
        return Contents(manifest | {"digest": _digest(archive), "serial": serial}, arrays)


def digest(path: PathLike) -> str:
    """Return what tells this index file from others, from the checksums that it holds."""
    with _opened(path) as (_, archive, _):
        return _digest(archive)


def _digest(archive: zipfile.ZipFile) -> str:
    members = [(each.filename, each.file_size, each.CRC) for each in archive.infolist()]
    return hashlib.sha256(repr(members).encode()).hexdigest()


def verify(path: PathLike) -> None:
    """Check every checksum, a block at a time."""
    with _opened(path) as (_, archive, _):
        if member := archive.testzip():
            raise ValueError(f"{member} fails its checksum")


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[IO[bytes], zipfile.ZipFile, Json]]:
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    with file, damage_reported(path):
        if not is_index(path):
            raise _not_an_index(path)
        archive = zipfile.ZipFile(file)
        manifest = json.loads(archive.read(MANIFEST))
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise _not_an_index(path)
        if manifest["format_version"] > FORMAT_VERSION:
            raise FileError(
                f"{path} has format version {manifest['format_version']}, newer than the "
                f"{FORMAT_VERSION} that this release reads. Upgrade ann-knn."
            )
        yield file, archive, manifest


def _copied(file: IO[bytes], on_disk: bool) -> Array:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    blocks = (file.read(min(READ_AT_ONCE, size - start)) for start in range(0, size, READ_AT_ONCE))
    parts = (np.frombuffer(block, np.uint8) for block in blocks)
    content = allocation.concatenate((size,), np.uint8, parts, on_disk)
    content.flags.writeable = False
    return content


def _view(content: Array, member: zipfile.ZipInfo, verify: bool) -> Array:
    header_end = member.header_offset + LOCAL_HEADER
    name_length, extra_length = LENGTHS.unpack_from(content.data, header_end - LENGTHS.size)
    start = header_end + name_length + extra_length
    body = content[start : start + member.file_size]
    if verify and zlib.crc32(body.data) != member.CRC:
        raise ValueError(f"{member.filename} fails its checksum")
    header = io.BytesIO(body[:LONGEST_NPY_HEADER].tobytes())
    np.lib.format.read_magic(header)
    shape, _, dtype = np.lib.format.read_array_header_1_0(header)
    if dtype.hasobject or len(body) - header.tell() != prod(shape) * dtype.itemsize:
        raise ValueError(f"{member.filename} is not a plain array of the size it claims")
    return body[header.tell() :].view(dtype).reshape(shape)


def _not_an_index(path: PathLike) -> FileError:
    return FileError(f"{path} is not an ann-knn index. Give a file that ann-knn saved.")


@contextmanager
def damage_reported(path: PathLike) -> Iterator[None]:
    """Report any error as damage, which can surface in the ZIP, JSON and .npy parsers alike."""
    try:
        yield
    except (FileError, MemoryError):
        raise
    except Exception as error:
        cause = "its end is missing" if "not a zip" in str(error) else error
        raise DamagedFileError(
            f"{path} is truncated or damaged ({cause}). Restore it from a copy, or build it again."
        ) from None
