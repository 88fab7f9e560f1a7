"""Arrays and a manifest, to one file and back. `indexes/README.md` describes the format."""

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
from typing import IO, Any

import numpy as np

from ann_knn.atomic_files import PathLike, replacing
from ann_knn.checks import Array
from ann_knn.errors import DamagedFileError, FileError
from ann_knn.memory import ALIGNMENT, gathered, spilling_beside

FORMAT = "ann-knn"
FORMAT_VERSION = 3
MANIFEST = "manifest.json"
LOCAL_HEADER = 30  # bytes of a ZIP member's header before its name
ZIP64_FIELD = 20
READ_AT_ONCE = 1 << 22  # bytes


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
    """Return the manifest and read-only arrays.

    With `mmap` the arrays are the file's own pages, and their checksums go unchecked. Otherwise
    they are a copy, which nothing that later happens to the file can change.
    """
    with _opened(path) as (file, archive, manifest):
        if mmap:
            content = np.asarray(np.memmap(file, np.uint8, "r"))
        else:
            with spilling_beside(Path(path)):
                content = _copied(file, on_disk=bool(manifest.get("memory")))
        members = {name: archive.getinfo(f"{name}.npy") for name in manifest["arrays"]}
        return manifest, {name: _view(content, info, not mmap) for name, info in members.items()}


def read_manifest(path: PathLike) -> dict[str, Any]:
    """Return the manifest alone."""
    with _opened(path) as (_, _, manifest):
        return manifest


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[IO[bytes], zipfile.ZipFile, dict[str, Any]]]:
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
        yield file, archive, manifest


def _copied(file: IO[bytes], on_disk: bool) -> Array:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    blocks = (file.read(min(READ_AT_ONCE, size - start)) for start in range(0, size, READ_AT_ONCE))
    parts = (np.frombuffer(block, np.uint8) for block in blocks)
    content = gathered((size,), np.uint8, parts, on_disk)
    content.flags.writeable = False
    return content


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
        raise DamagedFileError(
            f"{path} is truncated or damaged ({cause}). Restore it from a copy, or build it again."
        ) from None
