"""Tables whose format knows their columns: Arrow, JSON and workbooks."""

import datetime
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import feather, ipc

from ann_knn.errors import InputError
from ann_knn.readers import arrow_types
from ann_knn.readers.cells import is_number
from ann_knn.readers.delimited import parse
from ann_knn.readers.sheet import Sheet
from ann_knn.readers.sources import extra, open_bytes
from ann_knn.readers.table import Choices, Layout
from ann_knn.readers.text import TextFile


def read_arrow(path: Path, choices: Choices, like: Layout | None) -> Sheet:
    with open_bytes(path) as file:
        streamed = file.read(4) == b"\xff" * 4
    table = (
        ipc.open_stream(pa.memory_map(str(path))).read_all()
        if streamed
        else feather.read_table(path)
    )
    return Sheet.of(path, table)


def read_json(path: Path, choices: Choices, like: Layout | None) -> Sheet:
    """One record a line, or an array of records. PyArrow's reader would refuse NaN."""
    text = TextFile.from_path(path, choices.encoding)
    columns: dict[str, list[Any]] = {}
    places: list[str] = []
    for place, record in _records(text):
        if not isinstance(record, dict):  # a bare vector, or a bare label
            record = {"vector" if isinstance(record, list) else "label": record}
        columns |= {name: [None] * len(places) for name in record if name not in columns}
        for name, values in columns.items():
            values.append(_floats(record.get(name)))
        places.append(place)
    if len(places) == 1 and all(isinstance(values[0], dict) for values in columns.values()):
        raise InputError(f'{path} holds columns. Save rows: frame.to_json(path, orient="records").')
    table = pa.table({name: _column(values) for name, values in columns.items()})
    return Sheet.of(path, table, place=places.__getitem__)


def _records(text: TextFile) -> Iterator[tuple[str, Any]]:
    number = 1
    try:
        top = list(islice((line.strip() for line in text.lines() if line.strip()), 2))
        if top[0].startswith("[") and not (len(top) == 2 and top[0].endswith("]")):
            records = json.loads("".join(text.lines()))
            yield from ((f"record {at}", record) for at, record in enumerate(records, 1))
            return
        for number, line in enumerate(text.lines(), 1):
            if line.strip():
                yield f"line {number}", json.loads(line.rstrip())
    except json.JSONDecodeError as error:
        raise InputError(
            f"{text.path}, line {number + error.lineno - 1} is not JSON ({error.msg}). "
            "Give one whole object a line."
        ) from None


def _floats(value: Any) -> Any:
    """A vector as an array, which takes a quarter of the memory."""
    if isinstance(value, list) and value and isinstance(value[0], float):
        with suppress(ValueError):
            array = np.array(value)
            if array.dtype == np.float64:
                return array
    return None if isinstance(value, float) and math.isnan(value) else value


def _column(values: list[Any]) -> pa.Array:
    """Values of mixed types are all taken as text."""
    if all(value is None or type(value) is int for value in values):
        with suppress(OverflowError):
            return pa.array(values)
        with suppress(OverflowError, pa.ArrowException):
            return pa.array(values, pa.uint64())
    vectors = any(isinstance(value, np.ndarray) for value in values)
    try:
        return pa.array(values, pa.large_list(pa.float64()) if vectors else None)
    except (pa.ArrowException, OverflowError, TypeError):
        listed = (value.tolist() if isinstance(value, np.ndarray) else value for value in values)
        return pa.array([v if v is None or isinstance(v, str) else json.dumps(v) for v in listed])


def read_workbook(path: Path, choices: Choices, like: Layout | None) -> Sheet:
    calamine = extra("python_calamine", "xlsx")
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except calamine.CalamineError as error:
        raise ValueError(error) from None
    if choices.sheet is None:
        names = [
            name for name, sheet in sheets.items() if _holds_a_table(sheet.to_python(nrows=50))
        ]
        names = names or list(sheets)[:1]
    else:
        names = [name for name in sheets if name.casefold() == choices.sheet.casefold()]
    if len(names) != 1:
        listed = ", ".join(map(repr, names or sheets))
        raise InputError(f"{path} has the sheets {listed}. Name one with --sheet.")
    rows = sheets[names[0]].to_python(skip_empty_area=False)
    cells = ([_typed(cell) for cell in row] for row in rows)
    sheet = parse(TextFile.from_rows(path, cells, "row"), choices, like)
    dates = {str(cell) for row in rows for cell in row if isinstance(cell, datetime.date)}
    return _with_dates(sheet, dates) if dates and sheet.rows else sheet


def _with_dates(sheet: Sheet, dates: set[str]) -> Sheet:
    """Give back their type to the columns that held nothing but dates."""
    table = next(sheet.fetch(list(range(len(sheet.columns))), 0, sheet.rows))
    for at, column in enumerate(table.columns):
        if not arrow_types.is_text(column.type):
            continue
        texts = set(column.to_pylist()) - {""}
        if texts and texts <= dates:
            type_ = pa.timestamp("us") if any(":" in text for text in texts) else pa.date32()
            typed = pc.if_else(pc.equal(column, ""), None, column).cast(type_)
            table = table.set_column(at, table.column_names[at], typed)
    dated = Sheet.of(sheet.path, table)
    return replace(sheet, glance=dated.glance, fetch=dated.fetch)


def _holds_a_table(rows: list[list[object]]) -> bool:
    return sum(any(is_number(str(c)) or str(c).startswith("[") for c in row) for row in rows) > 1


def _typed(cell: object) -> object:
    """A workbook keeps every number as a float."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
