"""Hugging Face's safetensors."""

from math import prod
from pathlib import Path
from types import ModuleType

import numpy as np

from ann_knn.errors import InputError
from ann_knn.readers.formats import arrays
from ann_knn.readers.table import Layout, ReadOptions, Table
from ann_knn.support import validation
from ann_knn.support.extras import extra
from ann_knn.support.types import Array

# The format's names for them, and those of ml_dtypes.
FLOAT8_TYPES = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


def read_safetensors(path: Path, options: ReadOptions, layout: Layout | None) -> Table:
    """Named tensors, taken as the arrays of an .npz are."""
    extra("ml_dtypes", "safetensors")  # teaches NumPy bfloat16 and float8
    library = extra("safetensors", "safetensors")
    try:
        tensors = _load(library, path)
    except library.SafetensorError as error:
        raise ValueError(error) from None
    return arrays.from_named_arrays(path, tensors, options)


def _load(library: ModuleType, path: Path) -> dict[str, Array]:
    with library.safe_open(path, "numpy") as file:
        names = file.keys()
        shapes = {name: file.get_slice(name).get_shape() for name in names}
        types = {name: file.get_slice(name).get_dtype() for name in names}
        values = sum(map(prod, shapes.values()))
        validation.check_size([values], np.dtype(np.float32).itemsize, str(path))
        _check_types(types, path)
        tensors = {name: file.get_tensor(name) for name in names if types[name] not in FLOAT8_TYPES}

    if len(tensors) < len(names):
        # The library makes no NumPy arrays of float8, but it does give their bytes.
        for name, tensor in library.deserialize(path.read_bytes()):
            if name not in tensors:
                flat = np.frombuffer(tensor["data"], FLOAT8_TYPES[types[name]])
                tensors[name] = flat.astype(np.float32).reshape(shapes[name])
    return tensors


def _check_types(types: dict[str, str], path: Path) -> None:
    for name, type_ in types.items():
        if type_.startswith(("F4", "F6", "F8")) and type_ not in FLOAT8_TYPES:
            raise InputError(
                f"In {path}, {name!r} is of type {type_}, which cannot be read. "
                "Save it as float16 or float32."
            )
