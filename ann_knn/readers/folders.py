"""A folder of shards, as one table."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ann_knn.errors import FileError, InputError
from ann_knn.readers import metadata
from ann_knn.readers.formats import builtin
from ann_knn.readers.raw_table import SAMPLE_ROWS
from ann_knn.readers.sources import reporting_errors, unpacked_name
from ann_knn.readers.table import Layout, Table
from ann_knn.support import sparse
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array

# What people, Spark and Hugging Face put beside the data.
NOT_DATA = re.compile(
    r"(?i)[._~].*|readme.*|licen[cs]e.*|.*\.(md|knn|lock)|(dataset_info|state)\.json"
)
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq", "")  # Hive gives its files no suffix


def files_of(path: Path) -> list[Path]:
    """The files that a path stands for. A partitioned folder is read as one, and stays itself."""
    if path.is_dir():
        with reporting_errors(path):
            return _shards(path)
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise FileError(f"{path} {cause}. Give a file, or one of {', '.join(builtin.NAMES)}.")
    return [path]


def partition_files(folder: Path) -> list[Path]:
    """The Parquet files under folders such as year=2024."""
    files = []
    for path in _entries(folder):
        if _is_partition(path):
            files += partition_files(path)
        elif path.is_file() and path.suffix.lower() in PARQUET_SUFFIXES:
            files.append(path)
        else:
            raise InputError(f"{path} is in a partitioned folder, and is no Parquet file. Move it.")
    return files


def joined(paths: list[Path], tables: list[Table]) -> Table:
    """The tables of the shards at `paths`, one below the other."""
    first = tables[0]
    for path, table in zip(paths, tables, strict=True):
        if table.X.shape[1] != first.X.shape[1]:
            raise InputError(
                f"{path} has {table.X.shape[1]} dimensions and {paths[0]} has "
                f"{first.X.shape[1]}. Keep only shards in the folder, and labels in a --label-file."
            )
    labels = _joined_column("labels", paths, [table.labels for table in tables])
    parts = [table.X for table in tables]
    ids = None
    if not first.ids_are_row_numbers:
        ids = _joined_column("ids", paths, [table.ids for table in tables])
    return replace(
        first,
        X=sparse.stacked(parts) if any(map(sparse.is_sparse, parts)) else Stream.joined(parts),
        labels=labels,
        ids=ids,
        groups=_joined_column("groups", paths, [table.groups for table in tables]),
        metadata=_joined_metadata(paths[0].parent, tables),
        words={name: pa.concat_arrays([t.words[name] for t in tables]) for name in first.words},
        roles=[f"{len(paths)} files, {paths[0].name} to {paths[-1].name}", *first.roles],
        notes=[note for table in tables for note in table.notes],
        positions=None,
    )


def check_not_split_by_class(folder: Path, tables: list[Table]) -> None:
    """Where each shard holds one class, the first alone cannot show which column is the label."""
    layout = tables[0].layout
    if tables[0].labels is not None or layout is None or not layout.has_feature_columns:
        return
    first = np.asarray(tables[0].X[:SAMPLE_ROWS])
    last = np.asarray(tables[-1].X[:SAMPLE_ROWS])
    for edge in (-1, 0):
        value = first[0, edge]
        is_one_integer = value % 1 == 0 and (first[:, edge] == value).all()
        if is_one_integer and (last[:, edge] != value).all():
            number = layout.features[edge] + 1
            raise InputError(
                f"In {folder}, column {number} could be the label or a feature. "
                f"Give --label {number}, or --no-label."
            )


def common_layout(tables: list[Table]) -> Layout | None:
    """The first shard's layout, with the categories and columns that only later shards have."""
    layout = tables[0].layout
    for table in tables[1:]:
        if layout and table.own_layout:
            layout = layout.covering(table.own_layout)
    return layout


def concatenated(parts: list[Array]) -> Array:
    """Labels or ids of several files. Where one file's 7 meets another's 007, all are text."""
    if any(map(_is_text, parts)):
        parts = [part if _is_text(part) else part.astype(str) for part in parts]
    if all(part.dtype.kind in "iu" for part in parts) and np.result_type(*parts).kind == "f":
        parts = [part.astype(object) for part in parts]  # NumPy would round uint64 beside int64
    return np.concatenate(parts)


def _is_text(values: Array) -> bool:
    return values.dtype.kind in "OU"


def _shards(folder: Path) -> list[Path]:
    paths = _entries(folder)
    if paths and all(map(_is_partition, paths)) and partition_files(folder):
        return [folder]
    formats = {_format_of(path) for path in paths}
    if len(formats) != 1 or "folders" in formats:
        raise InputError(
            f"{folder} holds {' and '.join(sorted(formats)) or 'no files'}. "
            "Give a folder with only the shards in it, all of one format and with all columns."
        )
    return paths


def _format_of(path: Path) -> str:
    return unpacked_name(path).suffix.lower() if path.is_file() else "folders"


def _entries(folder: Path) -> list[Path]:
    if (folder / "_delta_log").is_dir():
        raise InputError(
            f"{folder} is a Delta table, whose files may hold deleted rows. Export it as Parquet."
        )
    paths = [
        path
        for path in folder.iterdir()
        if _is_partition(path) or not NOT_DATA.fullmatch(path.name)
    ]
    return sorted(paths, key=_natural_order)


def _natural_order(path: Path) -> list[int | str]:
    """A key by which 2.npy comes before 10.npy."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]


def _is_partition(path: Path) -> bool:
    return "=" in path.name and not path.name.startswith(".") and path.is_dir()


def _joined_column(name: str, paths: list[Path], parts: list[Array | None]) -> Array | None:
    present = [part for part in parts if part is not None]
    if not present:
        return None
    for path, part in zip(paths, parts, strict=True):
        if part is None:
            raise InputError(f"{path} has no {name}, as other shards have. Make them alike.")
    return concatenated(present)


def _joined_metadata(folder: Path, tables: list[Table]) -> dict[str, pa.Array]:
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.metadata):
        parts = [table.metadata.get(name, pa.nulls(len(table.X))) for table in tables]
        columns[name] = metadata.concatenated(parts, name, folder)
    return columns
