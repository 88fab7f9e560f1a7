"""Parquet: one file, or a folder that is partitioned as Hive, Spark and pandas do it.

Columns are read as they are needed, a batch at a time, so the data may be of any size.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from ann_knn.errors import InputError
from ann_knn.readers import arrow_types, folders, metadata
from ann_knn.readers.raw_table import SAMPLE_ROWS, RawTable
from ann_knn.readers.table import Layout, ReadOptions

BATCH_BYTES = 32 * 2**20  # decoded at once, which bounds the memory that a stream takes
BUFFER_BYTES = 2**20  # without a buffer, PyArrow holds a whole row group's column in memory
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Fragment:
    """One Parquet file, and the values that the names of its folders give to all its rows."""

    path: Path
    schema: pa.Schema
    group_sizes: list[int]
    keys: dict[str, pa.Scalar] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        """How many rows the file has."""
        return sum(self.group_sizes)

    def read(self, schema: pa.Schema, start: int, stop: int, batch_rows: int) -> Iterator[pa.Table]:
        """The columns of `schema`, for those rows from `start` to `stop` that the file has."""
        own_names = set(self.schema.names)
        stored = [name for name in schema.names if name in own_names]
        group_start = 0
        with _open(self.path) as file:
            for group, size in enumerate(self.group_sizes):
                row = group_start
                group_start += size
                if group_start <= start or row >= stop:
                    continue
                for batch in file.iter_batches(batch_rows, [group], stored):
                    low = max(start - row, 0)
                    high = min(stop - row, len(batch))
                    if low < high:
                        table = arrow_types.simplified(pa.table(batch))
                        yield self._conformed(table, schema, len(batch)).slice(low, high - low)
                    row += len(batch)
                    if row >= stop:
                        return

    def _conformed(self, table: pa.Table, schema: pa.Schema, rows: int) -> pa.Table:
        if table.schema == schema:
            return table
        stored = dict(zip(table.column_names, table.columns, strict=True))
        columns = []
        for name, type_ in zip(schema.names, schema.types, strict=True):
            if name in stored:
                columns.append(stored[name].cast(type_))
            elif name in self.keys:
                columns.append(pa.repeat(self.keys[name], rows).cast(type_))
            else:
                columns.append(pa.nulls(rows, type_))
        return pa.table(columns, schema.names)


def read_parquet(path: Path, options: ReadOptions, layout: Layout | None) -> RawTable:
    """One file."""
    fragment = _fragment(path)
    return _as_table(path, [fragment], fragment.schema)


def read_partitioned(folder: Path, options: ReadOptions, layout: Layout | None) -> RawTable:
    """All the files under folders such as `year=2024`, with a last column for each key."""
    paths = folders.partition_files(folder)
    fragments = [_fragment(path) for path in paths]
    try:
        schemas = [fragment.schema for fragment in fragments]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"The files in {folder} disagree on a column ({error}). Save them with one schema."
        ) from None

    keys = _partition_keys(folder, paths)
    for name, values in keys.items():
        if name not in schema.names:  # Polars keeps the keys in the files as well
            schema = schema.append(pa.field(name, values.type))
    fragments = [
        replace(fragment, keys={name: values[number] for name, values in keys.items()})
        for number, fragment in enumerate(fragments)
    ]
    return _as_table(folder, fragments, schema)


def _open(path: Path) -> parquet.ParquetFile:
    return parquet.ParquetFile(
        path, buffer_size=BUFFER_BYTES, pre_buffer=False, arrow_extensions_enabled=True
    )


def _fragment(path: Path) -> Fragment:
    with _open(path) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        stored = file.schema_arrow
    if len(set(stored.names)) < len(stored.names):
        raise InputError(f"{path} has several columns of one name. Give each a name of its own.")
    empty = pa.table([pa.nulls(0, type_) for type_ in stored.types], stored.names)
    # The path is absolute because a worker in another folder may read the rows.
    return Fragment(path.resolve(), arrow_types.simplified(empty).schema, sizes)


def _partition_keys(folder: Path, paths: list[Path]) -> dict[str, pa.Array]:
    """Each key's value for each file. PyArrow's own discovery would make 7 of 007."""
    texts: dict[str, list[str | None]] = {}
    for number, path in enumerate(paths):
        for part in path.relative_to(folder).parent.parts:
            name, _, value = part.partition("=")
            values = texts.setdefault(unquote(name, errors="strict"), [None] * len(paths))
            if value != NULL_PARTITION:
                values[number] = unquote(value, errors="strict")
    return {
        name: metadata.from_text(pa.array(values, pa.string()), ".")
        for name, values in texts.items()
    }


def _as_table(path: Path, fragments: list[Fragment], schema: pa.Schema) -> RawTable:
    fragments = [fragment for fragment in fragments if fragment.rows]
    if not fragments:
        raise InputError(f"{path} has no rows. Give a file with one row of numbers a line.")
    # A partition holds one value of its key, so the sample draws on many.
    sampled = fragments[:: 1 + len(fragments) // SAMPLE_ROWS]
    rows_each = SAMPLE_ROWS // len(sampled)
    parts = [part for each in sampled for part in each.read(schema, 0, rows_each, rows_each)]
    sample = pa.concat_tables(parts).combine_chunks()

    batch_rows = max(SAMPLE_ROWS, BATCH_BYTES * len(sample) // (sample.nbytes + 1))
    rows = sum(fragment.rows for fragment in fragments)
    return RawTable(
        path, schema.names, rows, sample, partial(_fetch, fragments, schema, batch_rows)
    )


def _fetch(
    fragments: list[Fragment],
    schema: pa.Schema,
    batch_rows: int,
    positions: list[int],
    start: int,
    stop: int,
) -> Iterator[pa.Table]:
    wanted = pa.schema([schema.field(position) for position in positions])
    for fragment in fragments:
        if start < fragment.rows and stop > 0:
            yield from fragment.read(wanted, start, stop, batch_rows)
        start -= fragment.rows
        stop -= fragment.rows
