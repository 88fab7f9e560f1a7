"""Metadata as Arrow columns, with no value changed on the way."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.errors import InputError
from ann_knn.readers import arrow_types, cells
from ann_knn.support.types import Array

INTEGER = r"0|-?[1-9]\d*"
# A float would lose the zeros of 007, the sign of a telephone number, or digits beyond 15.
CODE = r"[-+]?0\d.*|\+\d+|-?\d{16,}"
ISO_TIME = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?"
TIME_TYPES = (
    pa.date32(),
    *(pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")),
)


def from_text(text: pa.Array, decimal: str | None) -> pa.Array:
    """Booleans, numbers or times where all cells are such, and otherwise the text itself."""
    text = pc.if_else(pc.equal(text, ""), None, text)
    # NA and its like mark gaps among numbers. Among words they are words.
    values = pc.if_else(pc.is_in(text, pa.array(cells.MISSING)), None, text)
    if values.null_count == len(values):
        return text
    if cells.all_match(values, cells.BOOLEAN):
        return pc.equal(pc.utf8_lower(values), "true")
    if (times := as_times(values)) is not values:
        return times

    integers = _without_zero_fraction(values, decimal)
    if cells.all_match(integers, INTEGER):
        for type_ in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return integers.cast(type_)
        return text
    if pc.any(cells.matches(values, CODE)).as_py():
        return text
    floats = cells.parse_numbers(values, decimal)
    return floats if floats.null_count == values.null_count else text


def as_times(text: pa.Array) -> pa.Array:
    """Dates or times where all cells are such in ISO 8601, and otherwise the text itself."""
    if cells.all_match(text, ISO_TIME):
        for type_ in TIME_TYPES:
            with suppress(pa.ArrowInvalid):
                return text.cast(type_)
    return text


def from_numpy(values: Array) -> pa.Array:
    """A column with a value, or a list of values, for each row of an array."""
    values = np.atleast_1d(values)
    if values.shape[1:] not in ((), (1,)):
        return pa.FixedSizeListArray.from_arrays(from_numpy(values.ravel()), values[0].size)
    values = values.ravel()
    if "float" in values.dtype.name and values.dtype.itemsize < np.dtype(np.float32).itemsize:
        values = values.astype(np.float32)  # Arrow has no bfloat16 or float8
    column = pa.array(values.astype(values.dtype.newbyteorder("=")))
    if arrow_types.is_bytes(column.type):
        # HDF5 gives its strings as bytes. Those that are no text stay bytes.
        column = pa.array(values.tolist(), pa.binary())
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.string())
    return column


def concatenated(parts: list[pa.Array], name: str, folder: Path) -> pa.Array:
    """One column from its part in each shard, in a type that holds every value exactly."""
    types = list(dict.fromkeys(part.type for part in parts if part.null_count < len(part)))
    for type_ in _common_types(types or [parts[0].type]):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return pa.concat_arrays([_cast(part, type_) for part in parts])
    raise InputError(
        f"In {folder}, column {name!r} is {' and '.join(map(str, types))} in different files, and "
        "no one type holds all its values. Save it with one type, or leave it out with --ignore."
    )


def _without_zero_fraction(text: pa.Array, decimal: str | None) -> pa.Array:
    """pandas writes the integers of a column with gaps as 1.0."""
    # Beside decimal commas, 2.000 is two thousand.
    zeros = r"(?:,0+|\.0)" if decimal == "," else r"\.0+"
    return pc.replace_substring_regex(text, rf"^([-+]?\d+){zeros}$", r"\1")


def _common_types(types: list[pa.DataType]) -> list[pa.DataType]:
    """The types worth trying for values of all these types, the best first."""
    if len(types) == 1:
        return types
    if all(map(arrow_types.is_number, types)):
        integers = [pa.int64(), pa.uint64()]
        return [pa.float64(), *integers] if any(map(pa.types.is_floating, types)) else integers
    if all(pa.types.is_timestamp(type_) and type_.tz for type_ in types):
        return types  # instants, whichever zone shows them
    if pa.date32() in types and set(types) <= set(TIME_TYPES[:2]):
        return [TIME_TYPES[1]]
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"column": type_}) for type_ in types]
        return list(pa.unify_schemas(schemas, promote_options="permissive").types)
    # Where one file's 7 meets another's 007, all are text.
    return [pa.large_string()] if any(map(arrow_types.is_text, types)) else []


def _cast(part: pa.Array, type_: pa.DataType) -> pa.Array:
    if part.null_count == len(part):
        return pa.nulls(len(part), type_)
    if arrow_types.is_uuid(part.type) and arrow_types.is_text(type_):
        return arrow_types.uuids_as_text(pa.chunked_array([part])).combine_chunks()
    return part.cast(type_)  # which raises where it would round
