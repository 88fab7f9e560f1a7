"""A table of ids, with new labels or metadata for their rows."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.readers import cells
from ann_knn.readers.formats import detection
from ann_knn.readers.inference import values
from ann_knn.readers.inference.column import Column
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.sources import reporting_errors
from ann_knn.readers.table import Layout, ReadOptions
from ann_knn.support.types import Array


class Updates(NamedTuple):
    """What a file says of some stored rows."""

    ids: Array
    labels: Array | None
    metadata: dict[str, pa.Array]


def read_updates(
    path: Path, options: ReadOptions, layout: Layout, metadata: Collection[str]
) -> Updates:
    """Read a table whose columns are named as those of the index are.

    `layout` is that of the file that the index was built from, and `metadata` names its columns.
    """
    with reporting_errors(path):
        plain = replace(
            ReadOptions(encoding=options.encoding, sheet=options.sheet),
            header=True,
            metadata=options.text_metadata,
            decimal=options.decimal,
        )
        table = detection.parser_for(path, plain)(path, plain, None)
        if not isinstance(table, RawTable):
            raise InputError(f"{path} has no named columns. Give a table such as id,label.")
        columns = {
            each.name: each for each in Column.all_of(table) if each.name not in options.ignore
        }
        id_column = _taken(columns, options.id, "id", _title(layout, layout.id))
        label_column = _taken(columns, options.label, "label", _title(layout, layout.label))
        if id_column is None:
            raise InputError(
                f"{path} has no column of ids. Start it with a line of names, such as id,label, "
                "or name the column with --id."
            )
        columns.pop("", None)  # a data frame's index
        spelling = {cells.normalized_name(name): name for name in metadata}
        columns = {
            name if name in metadata else spelling.get(cells.normalized_name(name), name): column
            for name, column in columns.items()
        }
        if unknown := [name for name in columns if name not in (*metadata, *options.metadata)]:
            raise InputError(
                f"The index has no column {unknown[0]!r}, which {path} has. Add it with "
                "--metadata, take it as the labels with --label, or leave it out with --ignore."
            )
        if label_column is None and not columns:
            raise InputError(f"{path} has only ids. Add a column of labels or of metadata.")
        return Updates(
            _complete(id_column),
            None if label_column is None else _complete(label_column),
            {
                name: values.as_metadata(column, name in options.text_metadata)
                for name, column in columns.items()
            },
        )


def _title(layout: Layout, position: int | None) -> str | None:
    return None if position is None or not layout.header else layout.header[position]


def _taken(
    columns: dict[str, Column], given: str | None, usual: str, title: str | None
) -> Column | None:
    """Remove and return the column that the user named, or else the one with a known name."""
    if given is not None and given not in columns:
        raise InputError(f"There is no column {given!r}. Choose from {', '.join(columns)}.")
    alike = {usual, cells.normalized_name(title or usual)}
    names = [given or title, *(name for name in columns if cells.normalized_name(name) in alike)]
    return next((columns.pop(name) for name in names if name in columns), None)


def _complete(column: Column) -> Array:
    keys, gaps = values.as_keys(column)
    if gaps.any():
        raise InputError(f"{column.locate(int(gaps.argmax()))}: a value is missing. Fill it in.")
    return keys
