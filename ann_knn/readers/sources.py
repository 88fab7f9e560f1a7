"""Opening a file, and reporting what goes wrong as it is read."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from ann_knn.errors import AnnKnnError, FileError
from ann_knn.support.streams import Rows, Stream, batches
from ann_knn.support.types import Array

ZSTD_BUFFER_BYTES = 64 * 2**10  # so that reading by lines makes few calls into Arrow

# What the parsers and decompressors raise for a file that is damaged or out of reach.
READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


def _open_zstd(path: Path) -> IO[bytes]:
    return io.BufferedReader(pa.input_stream(str(path), "zstd"), ZSTD_BUFFER_BYTES)


def _open_only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in names if not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise FileError(f"{path} holds {len(names)} files. Unpack it, and give one of them.")
        return archive.open(names[0])


DECOMPRESSORS: dict[str, Callable[[Path], object]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
    ".zip": _open_only_member,
}


def is_compressed(path: Path) -> bool:
    """Whether the name ends as that of a compressed file does."""
    return path.suffix.lower() in DECOMPRESSORS


def unpacked_name(path: Path) -> Path:
    """The path without its `.gz` or the like."""
    return path.with_suffix("") if is_compressed(path) else path


def open_bytes(path: Path) -> IO[bytes]:
    """A file's content, decompressed as it is read."""
    if is_compressed(path):
        return cast(IO[bytes], DECOMPRESSORS[path.suffix.lower()](path))
    return path.open("rb")


@contextmanager
def reporting_errors(path: Path) -> Iterator[None]:
    """Turn the errors of other libraries into a `FileError` that names the file."""
    try:
        yield
    except (AnnKnnError, MemoryError):
        raise
    except UnicodeError:
        raise FileError(
            f"{path} is not text in the expected encoding, which is UTF-8 unless --encoding "
            "names another, such as cp1252 or utf-16."
        ) from None
    except READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise FileError(
            f"Cannot read {path} ({cause}). Check that it is whole and that you may read it."
        ) from None


def with_errors_reported(X: Rows, path: Path) -> Rows:
    """The same rows. A stream is read later, so it has to report its errors then."""
    if not isinstance(X, Stream):
        return X

    def read(start: int, stop: int) -> Iterator[Array]:
        with reporting_errors(path):
            yield from batches(X[start:stop])

    return replace(X, read=read)
