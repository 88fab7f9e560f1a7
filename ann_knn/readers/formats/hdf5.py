"""HDF5 files: named arrays, the data sets of ann-benchmarks and VIBE, and AnnData's .h5ad."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.readers.formats import arrays
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.table import Layout, ReadOptions, Table
from ann_knn.support import validation
from ann_knn.support.extras import extra

if TYPE_CHECKING:
    from h5py import File  # type: ignore[import-untyped]

# ann-benchmarks writes angular and euclidean. VIBE adds cosine, normalized and ip.
METRICS = {
    "angular": "cosine",
    "cosine": "cosine",
    "normalized": "cosine",
    "euclidean": "euclidean",
    "l2": "euclidean",
    "manhattan": "manhattan",
    "l1": "manhattan",
    "ip": "dot",
    "dot": "dot",
}
BITS_IN_A_BYTE = 8


def read_hdf5(path: Path, options: ReadOptions, layout: Layout | None) -> Table | RawTable:
    """A benchmark's `train` rows, or its `test` rows for queries. Other files are as .npz."""
    h5py = extra("h5py", "hdf5")
    with h5py.File(path, "r") as file:
        visited: list[str | bytes] = []
        file.visit(visited.append)  # it follows no link to another file
        names = [name for name in visited if isinstance(name, str)]  # the others are not UTF-8
        datasets = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        if any(dataset.external or dataset.is_virtual for dataset in datasets.values()):
            raise InputError(f"{path} keeps its values in other files. Save it as one file.")
        if _text_attribute(file, "type") == "sparse":
            raise InputError(
                f"{path} holds sets for Jaccard distance, which ann-knn lacks. Give dense vectors."
            )
        if "obs" in names:
            return _read_anndata(path, file, names, options.vector or _indexed(layout, names))

        for name, dataset in datasets.items():
            validation.check_size(dataset.shape or (), dataset.dtype.itemsize, f"{name} in {path}")
        benchmark_name = "test" if options.queries else "train"
        usual_name = benchmark_name if benchmark_name in datasets else "X"
        table = arrays.from_named_arrays(path, datasets, options, usual_name)
        note = _apply_distance(table, file, path)
        if note and not options.queries:
            table.notes.append(note)
        return table


def _text_attribute(file: "File", name: str) -> str:
    """An attribute that was saved as text, as bytes, or as an array of one of them."""
    values = np.ravel(file.attrs.get(name, "")).tolist()
    value = values[0] if values else ""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text.strip().lower()


def _apply_distance(table: Table, file: "File", path: Path) -> str | None:
    """Set the metric that the file names, and return what to tell the user of it."""
    distance = _text_attribute(file, "distance")
    if not distance:
        return None
    if distance in METRICS:
        table.metric = METRICS[distance]
        return f"{path} was made for --metric {table.metric}."
    if distance == "hamming":
        rows = np.asarray(table.X)
        if _text_attribute(file, "point_type") == "binary" and rows.dtype.kind == "u":
            # VIBE packs its bits.
            validation.check_size(rows.shape, BITS_IN_A_BYTE * rows.itemsize, f"{path}, unpacked,")
            rows = np.unpackbits(rows.view(np.uint8), axis=-1)
            table.X = rows
        if ((rows == 0) | (rows == 1)).all():
            table.metric = "manhattan"
            return f"{path} was made for Hamming distance, which on bits is --metric manhattan."
    return (
        f"{path} was made for the distance {distance!r}, which ann-knn lacks, "
        "so the neighbours will differ from the file's."
    )


def _read_anndata(path: Path, file: "File", names: list[str], choice: str | None) -> RawTable:
    """The cells' names, their annotations, and one matrix as a column of vectors."""
    read_element = extra("anndata.io", "anndata").read_elem
    name = _choose_matrix(path, names, choice)
    stored = file[name]
    # A sparse matrix is a group, which has its shape as an attribute.
    shape = getattr(stored, "shape", None) or tuple(stored.attrs.get("shape", (1, 1)))
    validation.check_size(shape, np.dtype(np.float32).itemsize, f"{name} in {path}")
    X = read_element(stored)
    if hasattr(X, "toarray"):
        X = arrays.dense(X, path)
    X = validation.numbers(X, str(path))

    observations = read_element(file["obs"])
    annotations = pa.Table.from_pandas(observations, preserve_index=False)
    ids = pa.array(observations.index.astype(str).tolist())
    vectors = pa.FixedSizeListArray.from_arrays(np.ravel(X), X.shape[1])
    table = pa.table([ids, *annotations.columns, vectors], ["id", *annotations.column_names, name])
    return RawTable.in_memory(path, table)


def _indexed(layout: Layout | None, names: list[str]) -> str | None:
    """The matrix that the index was built from, if this file has it too."""
    if layout is None or not (layout.vector and layout.header):
        return None
    name = layout.header[layout.features[0]]
    return name if name in names else None


def _choose_matrix(path: Path, names: list[str], choice: str | None) -> str:
    matrices = [
        name for name in names if name == "X" or Path(name).parent.name in ("obsm", "layers")
    ]
    if not choice and len(matrices) == 1:
        return matrices[0]
    if choice is None or choice not in matrices:
        raise InputError(f"{path} has vectors in {', '.join(matrices)}. Name one with --vector.")
    return choice
