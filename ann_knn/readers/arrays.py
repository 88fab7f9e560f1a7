"""Binary arrays: .npy, .npz and IDX."""

from math import prod
from pathlib import Path

import numpy as np

from ann_knn.checks import Array
from ann_knn.errors import FileError, InputError
from ann_knn.readers.table import Table, open_bytes

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in IDX_TYPES and start[3] > 0


def read_idx(path: Path) -> Array:
    with open_bytes(path) as file:
        _, _, code, rank = file.read(4)
        shape = np.frombuffer(file.read(4 * rank), ">u4").tolist()
        body = file.read()
    dtype = np.dtype(IDX_TYPES[code])
    if len(shape) != rank or len(body) != prod(shape) * dtype.itemsize:
        raise FileError(f"{path} is not the size that its header gives. Download it again.")
    return np.frombuffer(body, dtype).reshape(shape)


def read_numpy(path: Path) -> Table:
    try:
        with open_bytes(path) as file:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return Table(content)
            if "X" not in content:
                raise InputError(
                    f"{path} holds {', '.join(content) or 'nothing'}, but no array named X. "
                    "Save it with np.savez(path, X=vectors, y=labels)."
                )
            others = ", ".join(name for name in content if name not in ("X", "y", "ids"))
            notes = [f"Only X, y and ids are read from {path}, not {others}."] if others else []
            return Table(content["X"], content.get("y"), content.get("ids"), notes=notes)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise FileError(
            f"{path} holds Python objects, and loading those could run code. "
            "Save text with .astype(str) and numbers with .astype(float)."
        ) from None
