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


def read_hdf5(path: Path, choices: Choices, like: Layout | None) -> Table | Sheet:
    h5py = extra("h5py", "hdf5")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)  # it follows no link to another file
        datasets = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        if any(dataset.external or dataset.is_virtual for dataset in datasets.values()):
            raise InputError(f"{path} keeps its values in other files. Save it as one file.")
        if "obs" in names:
            return _read_anndata(path, file, names, choices)
        for name, dataset in datasets.items():
            checks.check_size(dataset.shape or (), dataset.dtype.itemsize, f"{name} in {path}")
        usual = "test" if choices.queries else "train"
        table = arrays.named(path, datasets, choices, usual if usual in datasets else "X")
        if distance := file.attrs.get("distance"):
            metric = "cosine" if distance == "angular" else distance
            table.notes += [f"{path} was made for --metric {metric}."] * (not choices.queries)
        return table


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
