"""Tables whose format knows their columns: Parquet, Arrow, JSON and workbooks."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import feather, ipc, parquet

from ann_knn.errors import InputError
from ann_knn.readers.cells import is_number
from ann_knn.readers.delimited import Text, parse
from ann_knn.readers.sheet import GLANCE, Sheet, plain
from ann_knn.readers.sources import extra, open_bytes
from ann_knn.readers.table import Choices, Layout

BATCH_BYTES = 1 << 25


def read_parquet(path: Path, choices: Choices, like: Layout | None) -> Sheet:
    """Columns are read as they are needed, a batch at a time, so the file may be of any size."""
    location = path.resolve()

    def opened() -> parquet.ParquetFile:
        return parquet.ParquetFile(location, buffer_size=1 << 20, pre_buffer=False)

    with opened() as file:
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        sizes = [group.num_rows for group in groups]
        if not sum(sizes):
            return Sheet.of(path, file.read())
        glance = plain(pa.table(next(file.iter_batches(GLANCE))))
    names, step = glance.column_names, max(GLANCE, BATCH_BYTES * len(glance) // (glance.nbytes + 1))

    def fetch(columns: list[int], start: int, stop: int) -> Iterator[pa.Table]:
        wanted, first = [names[at] for at in columns], 0
        with opened() as file:
            for group, size in enumerate(sizes):
                at, first = first, first + size
                if first <= start or at >= stop:
                    continue
                for batch in file.iter_batches(step, [group], wanted):
                    low, high, at = max(start - at, 0), min(stop - at, len(batch)), at + len(batch)
                    if low < high:
                        yield plain(pa.table(batch)).select(wanted).slice(low, high - low)

    return Sheet(path, names, sum(sizes), glance, fetch)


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
    text = Text(path, partial(open_bytes, path), choices.encoding or "utf-8", "")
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


def _records(text: Text) -> Iterator[tuple[str, Any]]:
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
    if isinstance(value, list):
        with suppress(TypeError, ValueError, OverflowError):
            return np.array(value, np.float64).ravel()
    return value


def _column(values: list[Any]) -> pa.Array:
    """Values of mixed types are all taken as text."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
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
    return parse(Text.of_rows(path, cells, "row"), choices, like)


def _holds_a_table(rows: list[list[object]]) -> bool:
    return sum(any(is_number(str(c)) or str(c).startswith("[") for c in row) for row in rows) > 1


def _typed(cell: object) -> object:
    """A workbook keeps every number as a float."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
