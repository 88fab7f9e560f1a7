"""Files that hold arrays rather than columns."""

import zipfile
from collections.abc import Mapping
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np

from ann_knn import checks
from ann_knn.checks import Array
from ann_knn.errors import FileError, InputError
from ann_knn.readers import metadata
from ann_knn.readers.sources import extra, is_packed, open_bytes, unpacked_name
from ann_knn.readers.table import Choices, Layout, Table
from ann_knn.streams import Rows, Stream

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
BIN_TYPES = {".fbin": "<f4", ".u8bin": "u1", ".i8bin": "i1"}
FLOAT8_TYPES = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
VECS_TYPES = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}


def read_npy(path: Path, choices: Choices, like: Layout | None) -> Table:
    with open_bytes(path) as file:
        shape, dtype = _declared(path, file)
        if is_packed(path):
            checks.check_size(shape, dtype.itemsize, str(path))
    if len(shape) < 2 or not prod(shape) or is_packed(path):
        with open_bytes(path) as file:
            return Table(np.lib.format.read_array(file, allow_pickle=False))
    return Table(_mapped(path, partial(np.load, path.resolve(), "r")))


def read_npz(path: Path, choices: Choices, like: Layout | None) -> Table:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                shape, dtype = _declared(path, member)
                checks.check_size(shape, dtype.itemsize, f"{name} in {path}")
    with np.load(path, allow_pickle=False) as content:
        if {"data", "format", "shape"} <= set(content):
            from scipy.sparse import load_npz

            return Table(dense(load_npz(path), path))
        return named(path, content, choices)


def read_safetensors(path: Path, choices: Choices, like: Layout | None) -> Table:
    extra("ml_dtypes", "safetensors")  # teaches NumPy bfloat16
    safetensors = extra("safetensors", "safetensors")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
            checks.check_size([sum(map(prod, shapes.values()))], 4, str(path))
            types = {name: file.get_slice(name).get_dtype() for name in shapes}
            for name, type_ in types.items():
                if type_.startswith(("F4", "F6", "F8")) and type_ not in FLOAT8_TYPES:
                    raise InputError(
                        f"In {path}, {name!r} is of type {type_}, which cannot be read. "
                        "Save it as float16 or float32."
                    )
            tensors = {n: file.get_tensor(n) for n in shapes if types[n] not in FLOAT8_TYPES}
        if len(tensors) < len(shapes):  # the library has no float8 for NumPy, but gives the bytes
            for name, tensor in safetensors.deserialize(path.read_bytes()):
                if name not in tensors:
                    values = np.frombuffer(tensor["data"], FLOAT8_TYPES[types[name]])
                    tensors[name] = values.astype(np.float32).reshape(shapes[name])
        return named(path, tensors, choices)
    except safetensors.SafetensorError as error:
        raise ValueError(error) from None


def named(path: Path, arrays: Mapping[str, Any], choices: Choices, usual: str = "X") -> Table:
    """Vectors, labels and ids from among a file's named arrays."""

    def pick(choice: str | None, *names: str) -> str | None:
        if choice is not None and choice not in arrays:
            raise InputError(f"{path} has no array {choice!r}. Choose from {', '.join(arrays)}.")
        return choice or next((name for name in names if name in arrays), None)

    label = pick(choices.label, *["y", "labels", "label"] * choices.wants_labels)
    id_, group = pick(choices.id, "ids", "id"), pick(choices.group)
    vector = pick(choices.vector, usual)
    if vector is None:
        matrices = [name for name in arrays if name != label and len(arrays[name].shape) > 1]
        if len(matrices) != 1:
            raise InputError(
                f"{path} holds {', '.join(arrays) or 'nothing'}, and no array named {usual}. "
                "Name the vectors with --vector."
            )
        vector = matrices[0]

    def column(name: str | None) -> Any:
        return None if name is None else np.asarray(arrays[name])

    table = Table(column(vector), column(label), column(id_), groups=column(group))
    table.metadata = {name: metadata.from_numpy(column(pick(name))) for name in choices.metadata}
    if table.labels is not None and table.labels.dtype.kind in "iuf":
        table.numeric_label = label
    taken = {"vectors": vector, "label": label, "id": id_}
    table.roles = [f"{role} {name!r}" for role, name in taken.items() if name]
    others = [name for name in arrays if name not in (*taken.values(), *choices.columns)]
    table.roles += [f"left out {', '.join(others)}"] * (bool(others) and not choices.queries)
    return table


def read_idx(path: Path, choices: Choices, like: Layout | None) -> Table:
    with open_bytes(path) as file:
        _, _, code, rank = file.read(4)
        shape, dtype = np.frombuffer(file.read(4 * rank), ">u4").tolist(), np.dtype(IDX_TYPES[code])
        checks.check_size(shape, dtype.itemsize, str(path))
        body = file.read()
    if len(shape) != rank or len(body) != prod(shape) * dtype.itemsize:
        raise FileError(f"{path} is not the size that its header gives. Download it again.")
    return Table(np.frombuffer(body, dtype).reshape(shape))


def read_vecs(path: Path, choices: Choices, like: Layout | None) -> Table:
    """Each row is its length, as an int32, and then its values."""
    if is_packed(path):
        raise FileError(f"{path} is compressed, and this format is read in place. Unpack it.")
    dtype = np.dtype(VECS_TYPES[unpacked_name(path).suffix.lower()])
    width = int(np.fromfile(path, "<i4", 1).sum())
    if width < 1 or path.stat().st_size % (4 + width * dtype.itemsize):
        raise FileError(f"{path} is not whole rows of {width} values. Download it again.")
    checks.check_shape((1, width), str(path))
    records: Any = partial(
        np.memmap, path.resolve(), [("width", "<i4"), ("values", dtype, width)], "r"
    )
    if (records()["width"][:: 1 + len(records()) // 1000] != width).any():
        raise FileError(f"{path} has rows of different lengths. Give rows of one length.")
    return Table(_mapped(path, lambda: records()["values"].reshape(-1, width)))


def read_bin(path: Path, choices: Choices, like: Layout | None) -> Table:
    """The numbers of rows and of dimensions, as two uint32, and then the values."""
    if is_packed(path):
        raise FileError(f"{path} is compressed, and this format is read in place. Unpack it.")
    dtype = np.dtype(BIN_TYPES[path.suffix.lower()])
    shape = tuple(np.fromfile(path, "<u4", 2).tolist())
    if len(shape) != 2 or path.stat().st_size != 8 + prod(shape) * dtype.itemsize:
        raise FileError(f"{path} is not the size that its header gives. Download it again.")
    checks.check_shape(shape, str(path))
    return Table(_mapped(path, partial(np.memmap, path.resolve(), dtype, "r", 8, shape)))


def dense(sparse: Any, path: Path) -> Array:
    checks.check_shape(sparse.shape, str(path))
    checks.check_size(sparse.shape, sparse.dtype.itemsize, f"{path}, made dense,")
    return np.asarray(sparse.toarray())


def _declared(path: Path, file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    formats = np.lib.format
    old = formats.read_magic(file) == (1, 0)
    shape, _, dtype = (formats.read_array_header_1_0 if old else formats.read_array_header_2_0)(
        file
    )
    if dtype.hasobject:
        raise FileError(
            f"{path} holds pickled objects, and loading those could run code. "
            "Save text with .astype(str) and numbers with .astype(float)."
        )
    return shape, dtype


def _mapped(path: Path, opened: Any) -> Rows:
    """A stream that maps the file for each batch, so that it holds no pages in between."""
    array = opened()
    shape = len(array), prod(array.shape[1:])
    checks.check_shape(shape, str(path))
    dtype = checks.numbers(array[:1].reshape(1, -1), str(path)).dtype
    return Stream.of(
        shape, dtype, lambda rows: np.asarray(opened()[rows], dtype).reshape(-1, shape[1])
    )
