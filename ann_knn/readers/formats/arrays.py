"""What the formats that hold arrays, and no columns, have in common."""

from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ann_knn.errors import InputError
from ann_knn.readers import metadata
from ann_knn.readers.table import ReadOptions, Table
from ann_knn.support import validation
from ann_knn.support.sparse import SparseRows
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array

if TYPE_CHECKING:
    from scipy.sparse import sparray, spmatrix

LABEL_NAMES = ("y", "labels", "label")
ID_NAMES = ("ids", "id")


class StoredArray(Protocol):
    """An array, or a data set that is read when it is made into one."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Its size along each axis."""


def from_named_arrays(
    path: Path, arrays: Mapping[str, StoredArray], options: ReadOptions, usual_name: str = "X"
) -> Table:
    """Vectors, labels and ids from among a file's named arrays."""

    def find(choice: str | None, usual_names: tuple[str, ...] = ()) -> str | None:
        if choice is None:
            return next((name for name in usual_names if name in arrays), None)
        if choice not in arrays:
            raise InputError(f"{path} has no array {choice!r}. Choose from {', '.join(arrays)}.")
        return choice

    def load(name: str | None) -> Array | None:
        return None if name is None else np.asarray(arrays[name])

    label = find(options.label, LABEL_NAMES if options.wants_labels else ())
    id_ = find(options.id, ID_NAMES)
    group = find(options.group)
    vectors = find(options.vector, (usual_name,)) or _only_matrix(path, arrays, label, usual_name)

    table = Table(np.asarray(arrays[vectors]), load(label), load(id_), groups=load(group))
    for name in options.metadata:
        table.metadata[name] = metadata.from_numpy(np.asarray(load(find(name))))
    if table.labels is not None and table.labels.dtype.kind in "iuf":
        table.numeric_label = label

    taken = {"vectors": vectors, "label": label, "id": id_}
    table.roles = [f"{role} {name!r}" for role, name in taken.items() if name]
    unused = [name for name in arrays if name not in (*taken.values(), *options.columns)]
    if unused and not options.queries:
        table.roles.append(f"left out {', '.join(unused)}")
    return table


def sparse_or_dense(matrix: "sparray | spmatrix", path: Path) -> Any:
    """A sparse matrix as sparse rows, unless it is too short or too full to gain by that."""
    rows = SparseRows.from_values(matrix, str(path), check_finite=False)
    return rows if rows.is_worth_keeping else dense(matrix, path)


def dense(matrix: "sparray | spmatrix", path: Path) -> Array:
    """A sparse matrix as an array, if that is within the limits."""
    validation.check_shape(matrix.shape, str(path))
    validation.check_size(matrix.shape, matrix.dtype.itemsize, f"{path}, made dense,")
    return np.asarray(matrix.toarray())


def mapped_stream(path: Path, map_file: Callable[[], Array]) -> Stream:
    """A stream that maps the file for each batch, so that it holds no pages in between."""
    array = map_file()
    width = prod(array.shape[1:])
    shape = (len(array), width)
    validation.check_shape(shape, str(path))
    dtype = validation.numbers(array[:1].reshape(1, -1), str(path)).dtype

    def read(rows: slice) -> Array:
        return np.asarray(map_file()[rows], dtype).reshape(-1, width)

    return Stream.of(shape, dtype, read)


def _only_matrix(
    path: Path, arrays: Mapping[str, StoredArray], label: str | None, usual_name: str
) -> str:
    matrices = [name for name in arrays if name != label and len(arrays[name].shape) > 1]
    if len(matrices) != 1:
        raise InputError(
            f"{path} holds {', '.join(arrays) or 'nothing'}, and no array named {usual_name}. "
            "Name the vectors with --vector."
        )
    return matrices[0]
