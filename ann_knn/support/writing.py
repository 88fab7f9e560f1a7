"""Rows of results, written a batch at a time in the format that a file's extension names."""

import csv
import io
import json
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ann_knn.errors import ChangedTextWarning, InputError
from ann_knn.support import atomic_files
from ann_knn.support.terminal import plain
from ann_knn.support.types import Array

Batch = dict[str, Any]  # an array or a list for each column

FORMATS = ("", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet")
# Text that starts as a formula does, unless it is a plain number or a lone sign.
FORMULA = re.compile(r"[\t\r]|\s*(?![-+]?\d+(\.\d+)?([eE][-+]?\d+)?\Z)[-+=@].", re.DOTALL)
GUARDED = "Text that a spreadsheet would run got a leading '. JSON and Parquet leave it as it is."


def check(path: Path | None) -> None:
    """Refuse a file name whose format cannot be written."""
    if path and path.suffix.lower() not in FORMATS:
        raise InputError(
            f"Results cannot be written as {path}. End it in .csv, .jsonl or .parquet."
        )


def write(
    batches: Iterable[Batch], path: Path | None, as_json: bool, notes: dict[str, str] | None = None
) -> None:
    """Write to a file, or to standard output. The first batch names the columns.

    Only Parquet has a place for `notes`.
    """
    batches = iter(batches)
    first = next(batches)  # a refusal should come before any output
    batches = chain([first], batches)
    suffix = path.suffix.lower() if path else ""
    if path and suffix == ".parquet":
        _write_parquet(batches, path, notes)
        return
    rows = (row for batch in batches for row in zip(*map(_listed, batch.values()), strict=True))
    records = (json.dumps(dict(zip(first, row, strict=True)), default=str) for row in rows)
    with _opened(path) as file:
        if suffix in (".jsonl", ".ndjson"):
            file.writelines(f"{record}\n" for record in records)
        elif as_json or suffix == ".json":
            _write_json_array(records, file)
        else:
            writer = csv.writer(_LineFeeds(file), delimiter="\t" if suffix == ".tsv" else ",")
            to_terminal, guarded = file.isatty(), set[bool]()
            writer.writerow([_cell(name, to_terminal, guarded) for name in first])
            writer.writerows([_cell(value, to_terminal, guarded) for value in row] for row in rows)
            if guarded:
                warnings.warn(GUARDED, ChangedTextWarning, stacklevel=2)


def exactly(values: Array) -> list[Any]:
    """Return stored values as a list whose floats are written in full, with None for a gap."""
    if values.dtype.kind != "f" or values.ndim > 1:
        return list(values.tolist())
    # As NumPy's own floats they are not rounded, and through text a float32 gains no digits.
    return [None if np.isnan(value) else np.float64(str(value)) for value in values]


def _write_json_array(records: Iterable[str], file: TextIO) -> None:
    file.write("[")
    separator = ""
    for record in records:
        file.write(f"{separator}\n{record}")
        separator = ","
    file.write("\n]\n")


class _LineFeeds:
    """Ends each CSV row in a line feed alone.

    The `csv` module quotes only the line breaks that its own terminator holds, so that stays CRLF.
    """

    def __init__(self, file: TextIO) -> None:
        self.file = file

    def write(self, row: str) -> None:
        """Write one row, as `csv.writer` gives it."""
        self.file.write(row.removesuffix("\r\n") + "\n")


def _listed(column: Any) -> list[Any]:
    return column if isinstance(column, list) else list(column.tolist())


def _write_parquet(batches: Iterator[Batch], path: Path, notes: dict[str, str] | None) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    def array(values: Any) -> pa.Array:
        if isinstance(values, pa.Array):
            return values
        if getattr(values, "ndim", 1) > 1:  # a label with several outputs
            values = values.tolist()
        if isinstance(values, list) and any(isinstance(value, dict) for value in values[:1]):
            return pa.array([json.dumps(value, ensure_ascii=False) for value in values])
        try:
            column = pa.array(values)
            # Text can hold whatever later batches bring.
            if column.type == pa.list_(pa.null()):
                return column.cast(pa.list_(pa.string()))
            return column.cast(pa.string()) if column.type == pa.null() else column
        except (pa.ArrowException, OverflowError):  # mixed types
            return pa.array([value if value is None else str(value) for value in values])

    tables = (
        pa.table({name: array(values) for name, values in batch.items()}) for batch in batches
    )
    first = next(tables).replace_schema_metadata(notes)
    with atomic_files.replacing(path) as file, parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _cell(value: Any, terminal: bool, guarded: set[bool]) -> Any:
    if type(value) is float:
        return float(f"{value:.9g}")
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False, default=str)
    if not isinstance(value, str):
        return value
    text = plain(value) if terminal else value
    if not FORMULA.match(text):
        return text
    guarded.add(True)
    return f"'{text}"


@contextmanager
def _opened(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    with atomic_files.replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
        try:
            yield text
        finally:
            text.detach()  # flushes, and leaves the closing to `replacing`
