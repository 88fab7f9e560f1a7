"""A user's table as named columns, and a column's cells as numbers or as categories."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np

from ann_knn.data.records import is_one_record
from ann_knn.errors import InputError
from ann_knn.support import named_columns, texts, validation
from ann_knn.support.batching import spaced
from ann_knn.support.types import Array

Cells = dict[str, Array]  # each column holds numbers, or objects with None for a gap

MAX_NUMBERED_CATEGORIES = 20  # text with more different numbers than this is a measurement
ID_NAME = re.compile(r"(?i:(.*[_ ])?(id|index)|unnamed: 0)|.*[a-z](Id|ID)")
COUNTER_NAME = re.compile(r"(?i)x?\d*|(.*[_ ])?(row|no|nr|num|number|idx|key|serial)\.?|#")
PADDED_CODE = re.compile(r"0\d+")
NEARLY_ALL = 0.95  # of a column's values; if those are numbers, the others are slips
SAMPLE = 1000
MIN_ROWS_TO_SHOW_IDS = 20


def columns_of(values: Any, names: list[str] | None = None) -> Cells:
    """Return the columns of a frame, records or an array. `names` are for those that have none."""
    if hasattr(values, "iloc") and values.ndim == 1:  # a Series is one row
        values = values.to_dict() if named_columns.feature_names(values) else values.tolist()
    values = [values] if is_one_record(values) else values
    if isinstance(values, list | tuple) and values and isinstance(values[0], Mapping):
        keys = dict.fromkeys(key for record in values for key in record)
        values = {key: [record.get(key) for record in values] for key in keys}
    if own := named_columns.feature_names(values):
        if len(set(own)) < len(own):
            raise InputError("Several columns have the same name. Rename them.")
        columns = {name: _as_array(values[name], name) for name in own}
    else:
        columns = _by_position(values, names)
    lengths = set(map(len, columns.values()))
    if len(lengths) > 1:
        raise InputError("The columns differ in length. Give each a value for every row.")
    validation.check_shape((max(lengths, default=0), len(columns)), "The table")
    return columns


def _by_position(values: Any, names: list[str] | None) -> Cells:
    values = validation.unwrap(values, "X")
    rows = np.atleast_2d(np.asarray(values, object if isinstance(values, list | tuple) else None))
    validation.check_shape(rows.shape, "The table")
    names = names or [f"x{place}" for place in range(rows.shape[1])]
    if rows.shape[1] != len(names):
        raise InputError(
            f"The rows have {rows.shape[1]} columns and the index has {len(names)}. "
            "Give the columns that it was built from."
        )
    return {name: _as_array(column, name) for name, column in zip(names, rows.T, strict=True)}


def _as_array(column: Any, name: str) -> Array:
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return np.asarray(column)
    if isinstance(column, list) and set(map(type, column)) <= {str, int, float, type(None)}:
        return np.array(column, object)
    from ann_knn.data.metadata import MetadataColumn  # slow to import

    return MetadataColumn.from_values(column, name, len(column)).values_at(np.arange(len(column)))


def as_numbers(cells: Array, name: str) -> Array:
    """Return floats, with NaN for a gap and seconds for a time, or refuse a cell that is none."""
    try:
        numbers = cells.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array([_number(cell, name, row) for row, cell in enumerate(cells)])
    if len(huge := np.flatnonzero(np.abs(numbers) > validation.LARGEST_VALUE)):
        raise _no_number(cells.item(huge[0]), name, huge[0])
    return numbers


def _number(cell: Any, name: str, row: int) -> float:
    try:
        return _parsed(cell.strip()) if isinstance(cell, str) else _converted(cell)
    except (TypeError, ValueError, OverflowError):
        raise _no_number(cell, name, row) from None


def _parsed(text: str) -> float:
    if text in texts.MISSING or text.lower() in texts.BOOLEANS:
        return float(texts.BOOLEANS.get(text.lower(), np.nan))
    try:
        return float(text)
    except ValueError:
        return _converted(datetime.fromisoformat(text))


def _converted(cell: Any) -> float:
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, date):
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return np.nan if cell is None else float(cell)


def _no_number(cell: Any, name: str, row: int) -> InputError:
    return InputError(
        f"Column {name!r} holds numbers, and row {row} (counting from 0) has {cell!r:.40}. "
        "Give a finite number, or leave it empty."
    )


def as_words(cells: Array) -> list[str]:
    """Return each cell's category. That of a gap is empty, and 2, 2.0 and "2" are the same."""
    return [cell.strip() if type(cell) is str else _word(cell) for cell in cells.tolist()]


def _word(cell: Any) -> str:
    if cell is None or cell != cell:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def numbers_if_any(cells: Array, name: str) -> Array | None:
    """Return the column as numbers, unless it holds words, or a few numbers that are text."""
    try:
        numbers = as_numbers(cells, name)
    except InputError:
        if cells.dtype != object or _are_measurements(cells[spaced(len(cells), SAMPLE)]):
            raise
        return None
    if cells.dtype != object or set(map(type, cells)) - {str, type(None)}:
        return numbers
    has_codes = any(PADDED_CODE.fullmatch(cell or "") for cell in cells[:SAMPLE])
    return None if has_codes or len(np.unique(numbers)) <= MAX_NUMBERED_CATEGORIES else numbers


def _are_measurements(cells: Array) -> bool:
    numbers = []
    for cell in cells:
        with suppress(InputError):
            numbers.append(_number(cell, "", 0))
    is_varied = len(np.unique(numbers)) > MAX_NUMBERED_CATEGORIES
    return is_varied and len(numbers) >= NEARLY_ALL * len(cells)


def are_ids(numbers: Array, name: str) -> bool:
    """Say whether whole numbers are many and named as ids, or only count the rows."""
    if len(numbers) < MIN_ROWS_TO_SHOW_IDS or np.isnan(numbers).any() or (numbers % 1).any():
        return False
    if COUNTER_NAME.fullmatch(name) and (np.diff(numbers) == 1).all() and numbers[0] in (0, 1):
        return True
    return bool(ID_NAME.fullmatch(name)) and len(np.unique(numbers)) >= MIN_ROWS_TO_SHOW_IDS
