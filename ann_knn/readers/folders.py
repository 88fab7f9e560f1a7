"""A folder of shards, as one table."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.readers import metadata
from ann_knn.readers.sources import unpacked_name
from ann_knn.readers.table import Table
from ann_knn.streams import Stream

ASIDE = re.compile(
    r"(?i)[._~].*|readme.*|licen[cs]e.*|.*\.(md|knn|lock)|(dataset_info|state)\.json"
)


def _entries(folder: Path) -> list[Path]:
    """In natural order, so that 2.npy comes before 10.npy."""
    if (folder / "_delta_log").is_dir():
        raise InputError(
            f"{folder} is a Delta table, whose files may hold deleted rows. Export it as Parquet."
        )

    def natural(path: Path) -> list[int | str]:
        return [int(s) if at % 2 else s for at, s in enumerate(re.split(r"(\d+)", path.name))]

    return sorted(
        (p for p in folder.iterdir() if _is_partition(p) or not ASIDE.fullmatch(p.name)),
        key=natural,
    )


def _is_partition(path: Path) -> bool:
    return "=" in path.name and not path.name.startswith(".") and path.is_dir()


def partition_files(folder: Path) -> list[Path]:
    """The Parquet files under folders such as year=2024."""
    files = []
    for path in _entries(folder):
        if _is_partition(path):
            files += partition_files(path)
        elif path.is_file() and path.suffix.lower() in (".parquet", ".parq", ".pq", ""):
            files.append(path)
        else:
            raise InputError(f"{path} is in a partitioned folder, and is no Parquet file. Move it.")
    return files


def shards(folder: Path) -> list[Path]:
    """The files of a folder. A partitioned folder is read as one, so it stands for itself."""
    paths = _entries(folder)
    if paths and all(map(_is_partition, paths)) and partition_files(folder):
        return [folder]
    sorts = {unpacked_name(path).suffix.lower() if path.is_file() else "folders" for path in paths}
    if len(sorts) != 1 or "folders" in sorts:
        raise InputError(
            f"{folder} holds {' and '.join(sorted(sorts)) or 'no files'}. "
            "Give a folder with only the shards in it, all of one format and with all columns."
        )
    return paths


def joined(paths: list[Path], tables: list[Table]) -> Table:
    first = tables[0]
    for path, table in zip(paths, tables, strict=True):
        if table.X.shape[1] != first.X.shape[1]:
            raise InputError(
                f"{path} has {table.X.shape[1]} dimensions and {paths[0]} has "
                f"{first.X.shape[1]}. Keep only shards in the folder, and labels in a --label-file."
            )

    def column(name: str, of: Callable[[Table], Array | None]) -> Array | None:
        parts = [part for table in tables if (part := of(table)) is not None]
        if parts and len(parts) < len(tables):
            lacking = next(
                path for path, table in zip(paths, tables, strict=True) if of(table) is None
            )
            raise InputError(f"{lacking} has no {name}, as other shards have. Make them alike.")
        return concatenated(parts) if parts else None

    whole = replace(
        first,
        X=Stream.joined([table.X for table in tables]),
        labels=column("labels", lambda table: table.labels),
        ids=None if first.counted else column("ids", lambda table: table.ids),
        groups=column("groups", lambda table: table.groups),
        notes=[note for table in tables for note in table.notes],
        positions=None,
    )
    whole.metadata = {}
    for name in dict.fromkeys(name for table in tables for name in table.metadata):
        parts = [table.metadata.get(name, pa.nulls(len(table.X))) for table in tables]
        whole.metadata[name] = metadata.concatenated(parts, name, paths[0].parent)
    whole.roles = [f"{len(paths)} files, {paths[0].name} to {paths[-1].name}", *first.roles]
    return whole


def check_not_by_class(folder: Path, tables: list[Table]) -> None:
    """Where each shard holds one class, the first alone cannot show which column is the label."""
    if tables[0].labels is not None or not (layout := tables[0].layout) or layout.vector:
        return
    first, last = (np.asarray(table.X[:200]) for table in (tables[0], tables[-1]))
    for at in (-1, 0):
        if (
            np.ptp(first[:, at]) == 0
            and first[0, at] % 1 == 0
            and (last[:, at] != first[0, at]).all()
        ):
            raise InputError(
                f"In {folder}, column {layout.features[at] + 1} could be the label or a feature. "
                f"Give --label {layout.features[at] + 1}, or --no-label."
            )


def concatenated(parts: list[Array]) -> Array:
    """Where one file's 7 meets another's 007, all are text."""
    if len({part.dtype.kind in "OU" for part in parts}) > 1:
        parts = [part if part.dtype.kind in "OU" else part.astype(str) for part in parts]
    if all(part.dtype.kind in "iu" for part in parts) and np.result_type(*parts).kind == "f":
        parts = [part.astype(object) for part in parts]  # NumPy would round uint64 beside int64
    return np.concatenate(parts)
