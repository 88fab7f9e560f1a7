"""JSON Lines, or one JSON array of records. Python parses it, since PyArrow refuses NaN."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.readers.formats.text import TextFile
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.table import Layout, ReadOptions


def read_json(path: Path, options: ReadOptions, layout: Layout | None) -> RawTable:
    """A column for each key. A record may also be a bare vector or a bare label."""
    columns: dict[str, list[object]] = {}
    locations: list[str] = []
    for location, content in _records(TextFile.from_path(path, options.encoding)):
        record = _as_object(content)
        for name in record:
            if name not in columns:
                columns[name] = [None] * len(locations)
        for name, values in columns.items():
            values.append(_compact(record.get(name)))
        locations.append(location)
    if len(locations) == 1 and all(isinstance(values[0], dict) for values in columns.values()):
        raise InputError(f'{path} holds columns. Save rows: frame.to_json(path, orient="records").')
    table = pa.table({name: _as_column(values) for name, values in columns.items()})
    return RawTable.in_memory(path, table, locate=locations.__getitem__)


def _records(text: TextFile) -> Iterator[tuple[str, object]]:
    """Each record, and where a message says that it is."""
    if _is_one_array(text):
        records = _parse("".join(text.lines()), text.path, first_line=1)
        assert isinstance(records, list)
        for number, record in enumerate(records, 1):
            yield f"record {number}", record
        return
    for number, line in enumerate(text.lines(), 1):
        if line.strip():
            yield f"line {number}", _parse(line.rstrip(), text.path, first_line=number)


def _is_one_array(text: TextFile) -> bool:
    filled_lines = (line.strip() for line in text.lines() if line.strip())
    first, *others = islice(filled_lines, 2)
    is_array_a_line = bool(others) and first.endswith("]")
    return first.startswith("[") and not is_array_a_line


def _parse(content: str, path: Path, first_line: int) -> object:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1} is not JSON ({error.msg}). "
            "Give one whole object a line."
        ) from None


def _as_object(content: object) -> dict[str, object]:
    if isinstance(content, dict):
        return content
    return {"vector": content} if isinstance(content, list) else {"label": content}


def _compact(value: object) -> object:
    """A list of floats as an array, which takes a quarter of the memory, and NaN as null."""
    if isinstance(value, list) and value and isinstance(value[0], float):
        with suppress(ValueError):
            array = np.array(value)
            if array.dtype == np.float64:
                return array
    if isinstance(value, float) and math.isnan(value):
        return None
    return value


def _as_column(values: list[object]) -> pa.Array:
    """Values of mixed types are all taken as text."""
    if all(value is None or type(value) is int for value in values):
        with suppress(OverflowError):
            return pa.array(values)
        with suppress(OverflowError, pa.ArrowException):
            return pa.array(values, pa.uint64())
    has_vectors = any(isinstance(value, np.ndarray) for value in values)
    try:
        return pa.array(values, pa.large_list(pa.float64()) if has_vectors else None)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([_as_text(value) for value in values])


def _as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value.tolist() if isinstance(value, np.ndarray) else value)
