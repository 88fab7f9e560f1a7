"""A user's values to Arrow arrays and back, with no value changed on the way."""

import datetime
import json
from collections import defaultdict
from collections.abc import Set
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.errors import InputError
from ann_knn.support.types import Array

# For the few plain values that have no Arrow type, such as 2**70 or the list [1, "a"].
JSON = pa.opaque(pa.large_string(), "json", "ann-knn")
TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
STORABLE = (str, bytes, int, float, Decimal, UUID, list, *TIMES)
LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
ORDERED = ("category", "Enum")  # the types of pandas and Polars that can have an order
CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeError, TypeError, ValueError)


def to_arrow(values: Any, name: str, rows: int) -> list[pa.Array]:
    """Copy a column into one array for each type of value that it holds.

    Every array has `rows` entries, and is null where the row's value is missing or of another type.
    """
    if isinstance(values, str | bytes | Set | dict) or not hasattr(values, "__len__"):
        raise InputError(f"The {name!r} values are no list. Give a list with one for each row.")
    if len(values) != rows:
        raise InputError(
            f"There are {len(values)} {name!r} values for {rows} rows. Give one for each row."
        )
    try:
        typed = _typed_array(values)
        arrays = _arrays_by_type(_objects(values)) if typed is None else [typed]
        # Concatenating copies, so that the caller may go on to change its own array.
        arrays = [pa.concat_arrays([_canonical(array)]) for array in arrays]
    except CONVERSION_ERRORS as error:
        raise InputError(
            f"The {name!r} values cannot be stored ({error}). "
            "Use strings, numbers or booleans, or else dates, bytes, UUIDs or lists."
        ) from None
    return [array for array in arrays if array.null_count < rows]


def order_of(values: Any) -> tuple[Any, ...]:
    """Return a column's categories from the lowest up, if their order is its own to give."""
    is_declared = hasattr(values, "type") or str(getattr(values, "dtype", "")).startswith(ORDERED)
    array = _chunks(values)[0] if is_declared else None
    if not (isinstance(array, pa.DictionaryArray) and array.type.ordered):
        return ()
    order = tuple(array.dictionary.to_pylist())
    if is_number(array.type.value_type):
        return () if list(order) == sorted(order) else order
    return order if all(isinstance(each, str) for each in order) else ()


def to_objects(array: pa.Array) -> Array:
    """Return the values as Python objects, with None for a null."""
    if array.type == JSON:
        values = [text and json.loads(text) for text in array.storage.to_pylist()]
    else:
        try:
            values = array.to_pylist()
        except (ValueError, OverflowError):  # `datetime` has no nanoseconds, and ends in 9999
            values = [None if np.isnat(time) else time for time in array.to_numpy(False)]
    return np.fromiter(values, object, len(values))


def cast_if_lossless(array: pa.Array, target: pa.DataType) -> pa.Array | None:
    """Return the array in the `target` type if that changes no value, and otherwise None."""
    if array.type == target:
        return array
    if is_number(array.type) and is_number(target):
        with suppress(pa.ArrowException):
            cast = array.cast(target, safe=False)
            if cast.to_pylist() == array.to_pylist():  # Python compares int and float exactly
                return cast
    elif _is_same_sort(array.type, target):
        with suppress(pa.ArrowException):
            return array.cast(target)
    return None


def is_number(type_: pa.DataType) -> bool:
    """Say whether a type is an integer or a float."""
    return bool(pa.types.is_integer(type_) or pa.types.is_floating(type_))


def _is_same_sort(first: pa.DataType, second: pa.DataType) -> bool:
    if pa.types.is_decimal(first) and pa.types.is_decimal(second):
        return True
    if not (pa.types.is_timestamp(first) and pa.types.is_timestamp(second)):
        return False
    return (first.tz is None) == (second.tz is None)


def _typed_array(values: Any) -> pa.Array | None:
    """Convert a container that declares one type. Return None for one of Python objects."""
    dtype = getattr(values, "dtype", None)
    if str(dtype).lower() == "object":
        return None
    if chunks := _chunks(values):
        return pa.concat_arrays(list(map(_canonical, chunks)))
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biufmM":
        return pa.array(values.astype(_arrow_dtype(values.dtype)), from_pandas=True)
    return None


def _chunks(values: Any) -> list[pa.Array]:
    """The Arrow arrays of a column of Arrow, Polars or pandas, and none for anything else."""
    if hasattr(values, "to_arrow"):
        values = values.to_arrow()
    elif hasattr(values, "isna"):
        values = pa.array(values)
    if isinstance(values, pa.ChunkedArray):
        return list(values.chunks) or [pa.nulls(0, values.type)]
    return [values] if isinstance(values, pa.Array) else []


def _arrow_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest NumPy type that Arrow reads."""
    if dtype.kind == "f" and dtype.itemsize > 8:
        return np.dtype(np.float64)
    if dtype.kind == "M" and np.can_cast(dtype, "M8[D]"):
        return np.dtype("M8[D]")
    if dtype.kind in "mM" and np.can_cast(dtype, f"{dtype.kind}8[s]"):
        return np.dtype(f"{dtype.kind}8[s]")
    return dtype.newbyteorder("=")


def _objects(values: Any) -> list[Any]:
    return list(values.tolist() if hasattr(values, "tolist") else values)


def plain_value(value: Any) -> Any:
    """Return a NumPy scalar or a sequence as Python's own, and any missing value as None."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain_value(item) for item in value]
    if isinstance(value, np.generic) and not isinstance(value, TIMES):
        value = value.item()
    if type(value).__name__ == "NAType" or value != value:  # pandas' NA, and NaN or NaT
        return None
    return value


def _arrays_by_type(values: list[Any]) -> list[pa.Array]:
    """Left to itself Arrow would find one type for all, and turn integers into floats."""
    types = set(map(type, values)) - {type(None)}
    if types in ({str}, {int}, {float}, {bool}):  # the usual case, without a loop in Python
        with suppress(*CONVERSION_ERRORS):
            return [pa.array(values, pa.large_string() if types == {str} else None)]

    groups: dict[object, list[Any]] = defaultdict(lambda: [None] * len(values))
    for row, value in enumerate(map(plain_value, values)):
        if value is None:
            continue
        if not isinstance(value, STORABLE):
            raise TypeError(f"they include a {type(value).__name__}")
        groups[_group_of(value)][row] = value
    return _one_for_each_type([_canonical(_array_of_one_type(group)) for group in groups.values()])


def _one_for_each_type(arrays: list[pa.Array]) -> list[pa.Array]:
    """Several Python types may share an Arrow type, as str and its subclasses do."""
    merged: list[pa.Array] = []
    for array in arrays:
        types = [known.type for known in merged]
        if array.type not in types:
            merged.append(array)
            continue
        place = types.index(array.type)
        rows = np.arange(len(array))
        sources = np.where(array.is_valid().to_numpy(False), rows + len(array), rows)
        merged[place] = pa.concat_arrays([merged[place], array]).take(sources)
    return merged


def _group_of(value: Any) -> object:
    if isinstance(value, datetime.datetime):
        return datetime.datetime, value.tzinfo is None
    return type(value)


def _array_of_one_type(values: list[Any]) -> pa.Array:
    first = next(value for value in values if value is not None)
    if isinstance(first, UUID):
        return pa.array([value and value.bytes for value in values], pa.uuid())
    if isinstance(first, np.datetime64 | np.timedelta64):
        missing = type(first)("NaT")
        return _typed_array(np.array([missing if time is None else time for time in values]))
    if isinstance(first, TIMES):
        array = pa.array(values)
        if pa.types.is_timestamp(array.type) and any(getattr(v, "nanosecond", 0) for v in values):
            return pa.array(values, pa.timestamp("ns", array.type.tz))
        return array
    if isinstance(first, str | bytes):  # the usual types hold only 2 GB in all
        with suppress(UnicodeError):
            return pa.array(
                values, pa.large_string() if isinstance(first, str) else pa.large_binary()
            )
    for type_ in (None, pa.uint64()):
        with suppress(*CONVERSION_ERRORS):
            array = pa.array(values, type_)
            if array.to_pylist() == values:
                return array
    texts = [None if value is None else json.dumps(value) for value in values]
    return pa.ExtensionArray.from_storage(JSON, pa.array(texts, JSON.storage_type))


def _canonical(array: pa.Array) -> pa.Array:
    """One layout for each sort of value, and null for NaN."""
    array = _in_plain_layout(array)
    if pa.types.is_floating(array.type):
        return pc.if_else(pc.is_nan(array), None, array)
    return array


def _in_plain_layout(array: pa.Array) -> pa.Array:
    """Dictionaries and views are undone at any depth, since they keep removed rows' values."""
    type_ = array.type
    if pa.types.is_dictionary(type_):
        return _in_plain_layout(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(type_):
        return _in_plain_layout(pc.run_end_decode(array))
    if pa.types.is_struct(type_):
        fields = list(map(_in_plain_layout, array.flatten()))
        return pa.StructArray.from_arrays(fields, [f.name for f in type_], mask=array.is_null())
    if isinstance(type_, LISTS):
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
        values = _in_plain_layout(array.flatten())
        return pa.LargeListArray.from_arrays(offsets, values, mask=array.is_null())
    if pa.types.is_union(type_):
        raise TypeError("they are an Arrow union")
    if pa.types.is_map(type_):
        return array.cast(pa.map_(_plain_type(type_.key_type), _plain_type(type_.item_type)))
    return array.cast(_plain_type(type_))


def _plain_type(type_: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(type_) or pa.types.is_nested(type_):
        return _in_plain_layout(pa.array([], type_)).type
    if type_ in (pa.string(), pa.string_view()):
        return pa.large_string()
    if type_ in (pa.binary(), pa.binary_view()) or type(type_) is pa.FixedSizeBinaryType:
        return pa.large_binary()
    if type_ == pa.float16():
        return pa.float32()
    return pa.date32() if type_ == pa.date64() else type_
