"""HDF5 files: those of ann-benchmarks, and AnnData's."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ann_knn import checks
from ann_knn.errors import InputError
from ann_knn.readers import arrays
from ann_knn.readers.sheet import Sheet
from ann_knn.readers.sources import extra
from ann_knn.readers.table import Choices, Layout, Table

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


def read_hdf5(path: Path, choices: Choices, like: Layout | None) -> Table | Sheet:
    h5py = extra("h5py", "hdf5")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)  # it follows no link to another file
        names = [name for name in names if isinstance(name, str)]  # others are not UTF-8
        datasets = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        if any(dataset.external or dataset.is_virtual for dataset in datasets.values()):
            raise InputError(f"{path} keeps its values in other files. Save it as one file.")
        if _text_attribute(file, "type") == "sparse":
            raise InputError(
                f"{path} holds sets for Jaccard distance, which ann-knn lacks. Give dense vectors."
            )
        if "obs" in names:
            return _read_anndata(path, file, names, choices)
        for name, dataset in datasets.items():
            checks.check_size(dataset.shape or (), dataset.dtype.itemsize, f"{name} in {path}")
        usual = "test" if choices.queries else "train"
        table = arrays.named(path, datasets, choices, usual if usual in datasets else "X")
        _take_metric(
            table,
            path,
            _text_attribute(file, "distance"),
            _text_attribute(file, "point_type"),
            choices,
        )
        return table


def _text_attribute(file: Any, name: str) -> str:
    """An attribute that was saved as text, as bytes, or as an array of one of them."""
    values = np.ravel(file.attrs.get(name, "")).tolist()
    value = values[0] if values else ""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text.strip().lower()


def _take_metric(
    table: Table, path: Path, distance: str, point_type: str, choices: Choices
) -> None:
    if not distance:
        return
    table.metric = METRICS.get(distance)
    note = f"{path} was made for --metric {table.metric}."
    if distance == "hamming":
        rows = np.asarray(table.X)
        if point_type == "binary" and rows.dtype.kind == "u":  # VIBE packs its bits
            checks.check_size(rows.shape, 8 * rows.itemsize, f"{path}, unpacked,")
            rows = np.unpackbits(rows.view(np.uint8), axis=-1)
            table.X = rows
        if ((rows == 0) | (rows == 1)).all():
            table.metric = "manhattan"
            note = f"{path} was made for Hamming distance, which on bits is --metric manhattan."
    if table.metric is None:
        note = (
            f"{path} was made for the distance {distance!r}, which ann-knn lacks, "
            "so the neighbours will differ from the file's."
        )
    if not choices.queries:
        table.notes.append(note)


def _read_anndata(path: Path, file: Any, names: list[str], choices: Choices) -> Sheet:
    read = extra("anndata.io", "anndata").read_elem
    matrices = [
        name for name in names if name == "X" or Path(name).parent.name in ("obsm", "layers")
    ]
    vector = choices.vector or (matrices[0] if len(matrices) == 1 else None)
    if vector not in matrices:
        raise InputError(f"{path} has vectors in {', '.join(matrices)}. Name one with --vector.")
    shape = getattr(file[vector], "shape", None) or tuple(file[vector].attrs.get("shape", (1, 1)))
    checks.check_size(shape, 4, f"{vector} in {path}")
    X = read(file[vector])
    X = checks.numbers(arrays.dense(X, path) if hasattr(X, "toarray") else X, str(path))

    cells = read(file["obs"])
    columns = pa.Table.from_pandas(cells, preserve_index=False)
    vectors = pa.FixedSizeListArray.from_arrays(np.ravel(X), X.shape[1])
    ids = pa.array(cells.index.astype(str).tolist())
    table = pa.table([ids, *columns.columns, vectors], ["id", *columns.column_names, vector])
    return Sheet.of(path, table)
