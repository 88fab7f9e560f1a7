"""JSON Lines, or one JSON array of records. Python parses it, since PyArrow refuses NaN."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.readers import cells
from ann_knn.readers.formats import text_headers
from ann_knn.readers.formats.text import TextFile
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.sources import unpacked_name
from ann_knn.readers.table import Layout, ReadOptions

SURROGATE = re.compile("[\ud800-\udfff]")


def read_json(path: Path, options: ReadOptions, layout: Layout | None) -> RawTable:
    """A column for each key. A record may also be a bare vector or a bare label."""
    columns: dict[str, list[object]] = {}
    locations: list[str] = []
    are_tuples = False
    header: list[str] | None = None
    for location, content in _records(TextFile.from_path(path, options.encoding), options.sheet):
        if not (locations or header) and isinstance(content, list) and _are_names(content, options):
            header = content
            continue
        record = _as_object(content)
        are_tuples = _is_tuple(content)
        for name in record:
            if name not in columns:
                columns[name] = [None] * len(locations)
        for name, values in columns.items():
            values.append(_compact(record.get(name)))
        locations.append(location)
    if len(locations) == 1 and all(isinstance(values[0], dict) for values in columns.values()):
        raise InputError(f'{path} holds columns. Save rows: frame.to_json(path, orient="records").')
    try:
        table = pa.table({name: _as_column(values) for name, values in columns.items()})
    except UnicodeError:
        rows = (
            json.dumps(row, ensure_ascii=False, default=str)
            for row in zip(*columns.values(), strict=True)
        )
        place = next(
            (at for at, row in zip(locations, rows, strict=True) if SURROGATE.search(row)), "a key"
        )
        raise InputError(
            f"{path}, {place} has half of a character, as when an emoji is cut. Remove that half."
        ) from None
    if header and len(header) != table.num_columns:
        raise InputError(f"{path} starts with {len(header)} names. Give each row as many cells.")
    header = header or (None if are_tuples else table.column_names)
    locate = locations.__getitem__
    return RawTable.in_memory(path, table, header=header, locate=locate, has_times=False)


def _records(text: TextFile, key: str | None) -> Iterator[tuple[str, object]]:
    """Each record, and where a message says that it is."""
    if _is_one_document(text):
        document = _parse("".join(text.lines()), text.path, first_line=1)
        records = document if isinstance(document, list) else _rows_within(document, text.path, key)
        for number, record in enumerate(records, 1):
            yield f"record {number}", record
        return
    for number, line in enumerate(text.lines(), 1):
        if line.strip():
            yield f"line {number}", _parse(line.rstrip(), text.path, first_line=number)


def _is_one_document(text: TextFile) -> bool:
    filled_lines = (line.strip() for line in text.lines() if line.strip())
    first, *others = islice(filled_lines, 2)
    if first.startswith("["):
        return not (others and first.endswith("]"))
    is_json = unpacked_name(text.path).suffix.lower() == ".json"
    return first.startswith("{") and (
        first == "{" or (is_json and not (others and first.endswith("}")))
    )


def _rows_within(document: Any, path: Path, key: str | None) -> list[object]:
    """The records under one key of an object. Without any, the object is itself a record."""
    tables = {
        name: rows
        for name, rows in document.items()
        if isinstance(rows, list) and rows and (isinstance(rows[0], dict) or _is_tuple(rows[0]))
    }
    if (
        isinstance(names := document.get("columns"), list) and "data" in document
    ):  # as pandas splits
        return [dict(zip(map(str, names), row, strict=True)) for row in document["data"]]
    if key in tables or (key is None and len(tables) == 1):
        return tables[key] if key in tables else next(iter(tables.values()))
    if not tables:
        return [document]
    raise InputError(
        f"{path} has rows under {', '.join(map(repr, tables))}. Name one with --sheet."
    )


def _are_names(first: list[Any], options: ReadOptions) -> bool:
    if not all(isinstance(cell, str) for cell in first) or not _is_tuple(first):
        return False
    if options.header is not None:
        return options.header
    names = {cells.normalized_name(name) for name in options.columns if name}
    are_words = all(cells.count_words(cell) < text_headers.MIN_SENTENCE for cell in first)
    return are_words and text_headers.has_known_name(first, [], names)


def _is_tuple(content: object) -> bool:
    """A list with words in it is a row of cells, such as a text and its label."""
    if not isinstance(content, list):
        return False
    texts = [cell for cell in content if isinstance(cell, str)]
    return any(not cells.is_value(text) and text not in cells.MISSING for text in texts)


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
    if isinstance(content, list) and _is_tuple(content):
        return {str(place): cell for place, cell in enumerate(content)}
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
