"""Raw values behind a small header: MNIST's IDX, TEXMEX's .fvecs and big-ann's .fbin."""

from math import prod
from pathlib import Path

import numpy as np

from ann_knn.errors import FileError
from ann_knn.readers.formats import arrays
from ann_knn.readers.sources import is_compressed, open_bytes
from ann_knn.readers.table import Layout, ReadOptions, Table
from ann_knn.support import validation
from ann_knn.support.types import Array

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
VECS_TYPES = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}
BIN_TYPES = {".fbin": "<f4", ".u8bin": "u1", ".i8bin": "i1"}
FIELD_BYTES = 4  # of each number in any of these headers
WIDTHS_CHECKED = 1000  # to check every row would read the whole file


def read_idx(path: Path, options: ReadOptions, layout: Layout | None) -> Table:
    """A type and a rank, the size along each axis, and then the values."""
    with open_bytes(path) as file:
        _, _, type_code, rank = file.read(FIELD_BYTES)
        shape = np.frombuffer(file.read(FIELD_BYTES * rank), ">u4").tolist()
        dtype = np.dtype(IDX_TYPES[type_code])
        validation.check_size(shape, dtype.itemsize, str(path))
        body = file.read()
    if len(shape) != rank or len(body) != prod(shape) * dtype.itemsize:
        raise _wrong_size(path)
    return Table(np.frombuffer(body, dtype).reshape(shape))


def read_vecs(path: Path, options: ReadOptions, layout: Layout | None) -> Table:
    """Each row is its length, as an int32, and then its values."""
    _check_not_compressed(path)
    dtype = np.dtype(VECS_TYPES[path.suffix.lower()])
    first_field = np.fromfile(path, "<i4", 1)
    width = int(first_field[0]) if len(first_field) else 0
    if width < 1 or path.stat().st_size % (FIELD_BYTES + width * dtype.itemsize):
        raise FileError(f"{path} is not whole rows of {width} values. Download it again.")
    validation.check_shape((1, width), str(path))
    location = path.resolve()
    record_type = np.dtype([("width", "<i4"), ("values", dtype, (width,))])

    def map_records() -> Array:
        return np.memmap(location, record_type, "r")

    widths = map_records()["width"]
    step = 1 + len(widths) // WIDTHS_CHECKED
    if (widths[::step] != width).any():
        raise FileError(f"{path} has rows of different lengths. Give rows of one length.")
    return Table(arrays.mapped_stream(path, lambda: map_records()["values"]))


def read_bin(path: Path, options: ReadOptions, layout: Layout | None) -> Table:
    """The numbers of rows and of dimensions, as two uint32, and then the values."""
    _check_not_compressed(path)
    dtype = np.dtype(BIN_TYPES[path.suffix.lower()])
    shape = tuple(np.fromfile(path, "<u4", 2).tolist())
    header_bytes = 2 * FIELD_BYTES
    if len(shape) != 2 or path.stat().st_size != header_bytes + prod(shape) * dtype.itemsize:
        raise _wrong_size(path)
    validation.check_shape(shape, str(path))
    location = path.resolve()

    def map_rows() -> Array:
        return np.memmap(location, dtype, "r", offset=header_bytes, shape=shape)

    return Table(arrays.mapped_stream(path, map_rows))


def _check_not_compressed(path: Path) -> None:
    if is_compressed(path):
        raise FileError(f"{path} is compressed, and this format is read in place. Unpack it.")


def _wrong_size(path: Path) -> FileError:
    return FileError(f"{path} is not the size that its header gives. Download it again.")
