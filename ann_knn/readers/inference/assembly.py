"""A raw table to a `Table`, by the roles of its columns."""

import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.errors import InputError
from ann_knn.readers import cells
from ann_knn.readers.inference import from_content, from_layout, ids, values
from ann_knn.readers.inference.column import Column, Kind
from ann_knn.readers.inference.features import FeatureMatrix
from ann_knn.readers.inference.roles import Roles
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.table import Layout, ReadOptions, Table
from ann_knn.support.types import Array


def to_table(raw: RawTable, options: ReadOptions, layout: Layout | None) -> Table:
    """Find each column's role, and convert its cells to suit."""
    if not raw.rows:
        raise InputError(f"{raw.path} has no rows. Give a file with one row of numbers a line.")
    roles = _find_roles(raw, options, layout)
    matrix = FeatureMatrix.from_columns(roles.features)
    table = Table(
        matrix.stream(),
        layout=roles.layout(),
        roles=roles.describe(options),
        notes=list(raw.notes),
        explain_nan=matrix.explain_nan,
    )
    if any(column.position == raw.id_column for column in roles.metadata) and not options.metadata:
        table.notes.append(f"Some words of {raw.path} repeat, so the ids are row numbers.")

    if roles.id:
        table.ids = _read_keys(roles.id, table, options)
        is_numeric_index = ids.is_frame_index(roles.id) and roles.id.kind is Kind.NUMBER
        table.ids_are_row_numbers = is_numeric_index and not options.id
    if roles.group:
        table.groups = _read_keys(roles.group, table, options)
    if roles.label and options.wants_labels:
        _add_labels(roles.label, table, options)
    if not options.queries:
        table.metadata = _read_metadata(roles.metadata, layout)
    return table


def _find_roles(raw: RawTable, options: ReadOptions, layout: Layout | None) -> Roles:
    """As the user chose, else as in the training file, else as the content shows."""
    roles = Roles.from_choices(raw, options)
    follows_layout = False
    if layout and not options.vector:
        follows_layout = from_layout.assign(roles, options, layout)
    if not follows_layout:
        from_content.assign(roles, options, layout)
    if not roles.features:
        raise InputError(f"{raw.path} has no column of numbers left to search on. Add one.")
    return roles


def _read_keys(column: Column, table: Table, options: ReadOptions) -> Array:
    """Labels, ids or groups. The rows that lack one are refused, or marked in `table`."""
    keys, gaps = values.as_keys(column)
    if gaps.any() and not options.drop_incomplete:
        raise InputError(
            f"{column.locate(int(gaps.argmax()))}: a value is missing. "
            "Fill it in, or use --drop-incomplete."
        )
    table.incomplete.append(gaps)
    return keys


def _add_labels(column: Column, table: Table, options: ReadOptions) -> None:
    table.labels = _read_keys(column, table, options)
    if column.kind is not Kind.NUMBER:
        return
    if len(column.sample_numbers):
        table.numeric_label = column.name_or_number
    label_gaps = table.incomplete[-1]
    if label_gaps.any():
        return
    for label in pc.unique(column.cells).to_pylist():
        if label and label in cells.MISSING:
            table.notes.append(
                f"Took {label!r} for a class. If it marks a missing label, empty those cells."
            )


def _read_metadata(columns: list[Column], layout: Layout | None) -> dict[str, pa.Array]:
    names = [column.name_or_number for column in columns]
    if layout and layout.header:
        # The index knows them as the training file spelled them.
        trained = [layout.header[position] for position in layout.metadata]
        if any(column.name for column in columns):
            spelling = {cells.normalized_name(name): name for name in trained}
            names = [
                name if name in trained else spelling.get(cells.normalized_name(name), name)
                for name in names
            ]
        elif len(trained) == len(names):
            names = [old or new for old, new in zip(trained, names, strict=True)]
    return {name: values.as_metadata(column) for name, column in zip(names, columns, strict=True)}
