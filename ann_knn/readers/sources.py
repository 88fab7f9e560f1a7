"""A file's bytes, and the libraries that only some formats need."""

import bz2
import gzip
import io
import lzma
import zipfile
from importlib import import_module
from pathlib import Path
from typing import IO, Any, cast

import pyarrow as pa

from ann_knn.errors import FileError

PACKINGS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
PACKINGS |= {".zst": lambda path: io.BufferedReader(pa.input_stream(str(path), "zstd"), 1 << 16)}
PACKINGS |= {".zip": lambda path: _only_member(path)}


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in PACKINGS


def unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if is_packed(path) else path


def open_bytes(path: Path) -> IO[bytes]:
    return cast(
        IO[bytes], PACKINGS[path.suffix.lower()](path) if is_packed(path) else path.open("rb")
    )


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX"))]
        if len(names) != 1:
            raise FileError(f"{path} holds {len(names)} files. Unpack it, and give one of them.")
        return archive.open(names[0])


def extra(module: str, name: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise FileError(
            f"This needs {module}, which is not installed. "
            f"In ann-knn's folder, run: pip install '.[{name}]'"
        ) from None
