"""A folder of shards, as one table."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.readers.sources import unpacked_name
from ann_knn.readers.table import Table
from ann_knn.streams import Stream

ASIDE = re.compile(
    r"(?i)[._~].*|readme.*|licen[cs]e.*|.*\.(md|knn|lock)|(dataset_info|state)\.json"
)


def shards(folder: Path) -> list[Path]:
    """In natural order, so that 2.npy comes before 10.npy."""
    paths = [path for path in folder.iterdir() if not ASIDE.fullmatch(path.name)]
    sorts = {unpacked_name(path).suffix.lower() if path.is_file() else "folders" for path in paths}
    if len(sorts) != 1 or "folders" in sorts:
        raise InputError(
            f"{folder} holds {' and '.join(sorted(sorts)) or 'no files'}. "
            "Give a folder with only the shards in it, all of one format and with all columns."
        )

    def natural(path: Path) -> list[int | str]:
        return [int(s) if at % 2 else s for at, s in enumerate(re.split(r"(\d+)", path.name))]

    return sorted(paths, key=natural)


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
    for name in first.metadata:
        whole.metadata[name] = np.asarray(column(name, lambda table: table.metadata.get(name)))  # noqa: B023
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
    return np.concatenate(parts)
