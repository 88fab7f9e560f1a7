"""Reading a command's data, and keeping its output off its input."""

from pathlib import Path

from ann_knn import readers, storage
from ann_knn.checks import Array
from ann_knn.cli.output import note
from ann_knn.errors import InputError
from ann_knn.index import Index
from ann_knn.progress import steps
from ann_knn.readers import Choices, Layout, Table


def read(
    source: str, choices: Choices, label_file: Path | None = None, like: Layout | None = None
) -> Table:
    for _ in steps([source], "Reading"):
        table = readers.read(source, choices, label_file, like)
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


def read_queries(
    source: str, index: Index, id_: str | None, ignore: list[str] | None
) -> tuple[Array, list[object]]:
    """The queries as the index takes them, and their ids."""
    table = read(
        source, Choices(None, id_, tuple(ignore or ()), queries=True), like=layout_of(index)
    )
    queries = index.snapshot.vectors.admit(table.X)
    if table.ids is not None and table.ids.shape != (len(queries),):
        raise InputError(
            f"{source} has {table.ids.size} ids for {len(queries)} rows. Give one a row."
        )
    return queries, list(range(len(queries))) if table.ids is None else table.ids.tolist()


def protect(output: Path | None, *inputs: str | Path | None, writes_index: bool = False) -> None:
    """An output may replace only an earlier output of its own sort."""
    if output is None or not output.exists():
        return
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give -o the name of a file.")
    if any(source and Path(source).exists() and output.samefile(source) for source in inputs):
        raise InputError(f"Writing to {output} would destroy an input. Give -o another name.")
    if output.is_file() and output.stat().st_size and storage.is_index(output) != writes_index:
        what = "not an index" if writes_index else "an index"
        raise InputError(f"{output} exists and is {what}. Give -o another name, or remove it.")
