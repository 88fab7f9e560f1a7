"""NumPy's .npy and .npz."""

import zipfile
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np

from ann_knn.errors import FileError
from ann_knn.readers.formats import arrays
from ann_knn.readers.sources import is_compressed, open_bytes
from ann_knn.readers.table import Layout, ReadOptions, Table
from ann_knn.support import validation

SPARSE_MEMBERS = {"data", "format", "shape"}  # scipy.sparse.save_npz writes these for any format


def read_npy(path: Path, options: ReadOptions, layout: Layout | None) -> Table:
    """One array, which stays in its file unless that is compressed."""
    with open_bytes(path) as file:
        shape, itemsize = _read_header(path, file)
    if is_compressed(path):
        validation.check_size(shape, itemsize, str(path))
    elif len(shape) > 1 and prod(shape) > 0:
        return Table(arrays.mapped_stream(path, partial(np.load, path.resolve(), "r")))
    with open_bytes(path) as file:
        return Table(np.lib.format.read_array(file, allow_pickle=False))


def read_npz(path: Path, options: ReadOptions, layout: Layout | None) -> Table:
    """Named arrays, or one sparse matrix."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                shape, itemsize = _read_header(path, member)
            validation.check_size(shape, itemsize, f"{name} in {path}")
    with np.load(path, allow_pickle=False) as content:
        if SPARSE_MEMBERS.issubset(content):
            from scipy.sparse import load_npz  # slow to import

            return Table(arrays.sparse_or_dense(_checked(load_npz(path)), path))
        return arrays.from_named_arrays(path, content, options)


def _checked(matrix: Any) -> Any:
    """SciPy's routines trust a compressed matrix's indices, and loading does not check them."""
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return matrix


def _read_header(path: Path, file: IO[bytes]) -> tuple[tuple[int, ...], int]:
    """The shape and the item size that an array declares."""
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise FileError(
            f"{path} holds pickled objects, and loading those could run code. "
            "Save text with .astype(str) and numbers with .astype(float)."
        )
    return shape, dtype.itemsize
