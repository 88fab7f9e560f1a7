"""A file that holds only labels, or labels and the ids that they belong to."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.readers import cells, folders, validation
from ann_knn.readers.cells import LABEL_NAME
from ann_knn.readers.formats import delimited, detection, dialect
from ann_knn.readers.formats.text import TextFile, split_lines, unquoted
from ann_knn.readers.inference import ids, values
from ann_knn.readers.inference.column import Column
from ann_knn.readers.inference.labels import is_named_label
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.sources import reporting_errors
from ann_knn.readers.table import ReadOptions, Table
from ann_knn.support.types import Array

PADDING = " \t\r\n"  # other white space, such as U+0085, is a word in some vocabularies


def beside_images(path: Path) -> Path | None:
    """The label file that goes with an IDX file of images, named as MNIST's are."""
    if "idx3" not in path.name:
        return None
    sibling = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
    return sibling if sibling.is_file() else None


def attach(tables: list[Table], source: Path, options: ReadOptions) -> None:
    """Label the shards from a file or a folder: by id where both have ids, or else by position."""
    sizes = [len(table.X) for table in tables]
    paths = folders.files_of(source)
    expected = sizes if len(paths) == len(sizes) else [sum(sizes)] * len(paths)
    role = f"label from {source.name}"
    with reporting_errors(source):
        parts = [_read(path, rows, options) for path, rows in zip(paths, expected, strict=True)]
        labels = folders.concatenated([part_labels for part_labels, _ in parts])
        label_ids = [part_ids for _, part_ids in parts if part_ids is not None]
        row_ids = [
            table.ids for table in tables if table.ids is not None and not table.ids_are_row_numbers
        ]
        if label_ids and row_ids:
            wanted = folders.concatenated(row_ids)
            labels = labels[_positions(wanted, folders.concatenated(label_ids), source)]
            role += ", by id"
        labels = validation.as_column(labels, sum(sizes), "labels", source, options.encoding)

    boundaries = np.cumsum(sizes)[:-1]
    for table, shard_labels in zip(tables, np.split(labels, boundaries), strict=True):
        table.labels = shard_labels
        table.roles.insert(0, role)


def _read(path: Path, expected: int, options: ReadOptions) -> tuple[Array, Array | None]:
    """The labels, and the ids beside them if there are some."""
    options = ReadOptions(encoding=options.encoding)
    parser = detection.parser_for(path, options)
    if parser is delimited.read_delimited:
        return _labels_and_ids(_read_text(path, expected, options))
    content = parser(path, options, None)
    if isinstance(content, RawTable):
        return _labels_and_ids(content)
    labels = content.X if content.labels is None else content.labels
    return np.asarray(labels), content.ids


def _positions(wanted: Array, known: Array, path: Path) -> Array:
    """Where each of the wanted ids is among the known ones."""
    position_of = {str(id_): position for position, id_ in enumerate(known.tolist())}
    try:
        return np.array([position_of[str(id_)] for id_ in wanted.tolist()])
    except KeyError as error:
        raise InputError(
            f"{path} has no label for the id {error}. Add it, or remove that file's id column."
        ) from None


def _labels_and_ids(raw: RawTable) -> tuple[Array, Array | None]:
    columns = Column.all_of(raw)
    id_columns = []
    if len(columns) > 1:
        id_columns = [column for column in columns if ids.is_id(column)]
    candidates = [column for column in columns if is_named_label(column)]
    if not candidates:
        candidates = [column for column in columns if column not in id_columns]
    if len(candidates) != 1:
        raise InputError(
            f"{raw.path} has several columns. Name the right one label in a first line, or "
            "remove the others. If each line is one label, put a line that says label above them."
        )
    labels, gaps = values.as_keys(candidates[0])
    if gaps.any():
        location = candidates[0].locate(int(gaps.argmax()))
        raise InputError(f"{location}: a label is missing. Fill it in.")
    if not id_columns:
        return labels, None
    id_values, _ = values.as_keys(min(id_columns, key=ids.is_frame_index))
    return labels, id_values


def _read_text(path: Path, expected: int, options: ReadOptions) -> RawTable:
    text = TextFile.from_path(path, options.encoding)
    lines = [line for line in text.lines() if line.strip(PADDING)]
    for delimiter in dialect.DELIMITERS:
        rows = _as_columns(lines, delimiter)
        if not rows:
            continue
        one_too_many = len(rows) == expected + 1 and not any(map(cells.is_number, rows[0]))
        if _names_the_label(rows) or one_too_many:
            options = replace(options, header=True)
        return delimited.parse(TextFile.from_rows(path, rows), options, None)
    return _as_list(path, [unquoted(line.strip(PADDING)) for line in lines], expected)


def _as_columns(lines: list[str], delimiter: str) -> list[list[str]] | None:
    """The cells, if this delimiter makes a table of the lines and is not just part of labels."""
    if not lines or delimiter not in lines[0].strip(" \r\n"):
        return None
    rows = [record.cells for record in split_lines(lines, delimiter)]
    if len(rows[0]) == 1 or len(rows) == 1:
        return None
    if _names_the_label(rows):
        return rows
    if any(len(row) != len(rows[0]) for row in rows):
        return None
    if delimiter == " ":
        # Labels often have spaces, so only an id before a label that repeats shows two columns.
        first_differs = len({row[0] for row in rows}) == len(rows)
        last_repeats = len({row[-1] for row in rows}) <= len(rows) / 2
        return rows if first_differs and last_repeats else None
    return rows


def _names_the_label(rows: list[list[str]]) -> bool:
    """Whether the first row is a header with a name such as `label`, unlike `class 1`."""
    if len(rows[0]) != len(rows[1]):
        return False
    below = {cell.strip() for row in rows[1:] for cell in row}
    names = [cell.strip() for cell in rows[0]]
    return any(LABEL_NAME.fullmatch(name) and name not in below for name in names)


def _as_list(path: Path, labels: list[str], expected: int) -> RawTable:
    """One label a line. A first line unlike the rest is a header, by its name or by the count."""
    if labels and (len(labels) == expected + 1 or LABEL_NAME.fullmatch(labels[0])):
        if labels[0] not in labels[1:]:
            labels = labels[1:]
        elif len(labels) > expected:
            raise InputError(
                f"{path} has {len(labels)} labels for {expected} rows. "
                f"If its first line, {labels[0]!r}, is a header, remove it."
            )
    # Padding goes as it does in a table, except from labels that are nothing else.
    labels = [label.strip() or label for label in labels]
    only_words = any(label.isspace() or label.startswith('"') for label in labels)
    return RawTable.in_memory(
        path,
        pa.table({"label": pa.array(labels, pa.string())}),
        header=None,
        text_columns=frozenset({0}) if only_words else frozenset(),
    )
