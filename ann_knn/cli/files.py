"""Reading a command's data, and keeping its output off its input."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ann_knn import readers, storage, streams
from ann_knn.checks import Array
from ann_knn.cli.output import note
from ann_knn.errors import InputError
from ann_knn.index import Index
from ann_knn.progress import steps
from ann_knn.readers import Choices, Layout, Table


def read(source: str, choices: Choices, like: Layout | None = None) -> Table:
    for _ in steps([source], "Reading"):
        table = readers.read(source, choices, like)
    rows, features = table.X.shape
    size = f"{rows:,} row{'s' * (rows != 1)} of {features:,} feature{'s' * (features != 1)}"
    unlabelled = ["no label"] * (table.labels is None and not choices.queries)
    note("; ".join([f"Read {source}: {size}", *table.roles, *unlabelled]) + ".")
    for message in table.notes:
        note(message)
    return table


def labels_of(table: Table, source: str, option: str) -> Array:
    if table.labels is None:
        inside = "Name their column with --label" if table.layout else "Save them as y in an .npz"
        raise InputError(f"Found no labels in {source}. {inside}, or give them with {option}.")
    return table.labels


def layout_of(index: Index) -> Layout:
    now = index.snapshot
    return Layout(**now.layout) if now.layout else Layout.plain(index.dimensions, now.features)


def queries(source: str, index: Index, choices: Choices) -> Iterator[tuple[Array, Array]]:
    """Batches of queries, each with their ids."""
    table = read(source, replace(choices, queries=True), layout_of(index))
    ids, start = table.positions if table.ids is None else table.ids, 0
    for batch in streams.batches(table.X):
        rows = np.arange(start, start := start + len(batch))
        yield batch, rows if ids is None else ids[rows]


def protect(output: Path | None, *inputs: str | Path | None, writes_index: bool = False) -> None:
    """An output may replace only an earlier output of its own sort."""
    if output is None:
        return
    paths = [Path(source) for source in inputs if source and Path(source).exists()]
    if not writes_index and any(path.resolve() == output.resolve().parent for path in paths):
        raise InputError(f"{output} would be among the input's shards. Write it elsewhere.")
    if not output.exists():
        return
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give the name of a file.")
    if any(map(output.samefile, paths)):
        raise InputError(f"Writing to {output} would destroy an input. Give another name.")
    if output.is_file() and output.stat().st_size and storage.is_index(output) != writes_index:
        what = "not an index" if writes_index else "an index"
        raise InputError(f"{output} exists and is {what}. Give another name, or remove it.")
