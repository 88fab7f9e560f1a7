"""The rows that a `where` lets through."""

from collections.abc import Mapping, Set
from numbers import Real
from typing import Any

import numpy as np

from ann_knn.data.columns import Columns
from ann_knn.data.values import cast, is_text
from ann_knn.errors import InputError
from ann_knn.support.types import Array

ParsedFilter = tuple[
    tuple[str, tuple[Any, ...]], ...
]  # each column, with the values that it may have


def parse(where: object) -> ParsedFilter:
    """Check a user's filter, and return it in a form that can be compared with another."""
    if where is None:
        return ()
    if not isinstance(where, Mapping):
        raise InputError(
            'where is not a mapping. Give values by column, as in {"lang": ["en", "de"]}, '
            'or for a mask, {"id": index.ids()[mask]}.'
        )
    return tuple((name, _listed(name, values)) for name, values in where.items())


def _listed(name: str, values: Any) -> tuple[Any, ...]:
    if isinstance(values, tuple):
        raise InputError(
            f"where gives the tuple {values!r} for {name!r}, which could be taken for a range. "
            "Give a list of the values that may match."
        )
    if hasattr(values, "to_pylist"):
        values = values.to_pylist()
    elif not (isinstance(values, Set | range | list) or np.ndim(values) > 0):
        values = [values]
    listed = tuple(_scalar(name, value) for value in values)
    are_booleans = bool(listed) and all(isinstance(value, bool) for value in listed)
    if are_booleans and (len(listed) > 2 or name == "id"):
        raise InputError(
            f"where gives a mask of booleans for {name!r}. Give the values that may match, "
            'as in {"id": index.ids()[mask]}.'
        )
    return listed


def _scalar(name: str, value: Any) -> Any:
    """The value as Python's own, and None for any missing value."""
    if isinstance(value, Mapping | Set | list | tuple | np.ndarray):
        raise InputError(
            f"where gives a {type(value).__name__} as a value of {name!r}. "
            "Give one value, or a flat list of them."
        )
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    return None if type(value).__name__ == "NAType" or value != value else value


def evaluate(columns: Columns, where: ParsedFilter) -> Array:
    """Return a mask of the live rows that match in every column."""
    mask = columns.live_mask()
    for name, wanted in where:
        mask &= _is_in(columns, name, list(wanted))
    return mask


def _is_in(columns: Columns, name: str, wanted: list[Any]) -> Array:
    if name in columns.metadata:
        return columns.metadata[name].is_in(wanted, name)
    if name == "label" and columns.labels is not None:
        classes = _array_is_in(columns.labels.classes, wanted, name)
        # An index whose rows are all removed has codes, but no classes.
        return np.asarray(np.append(classes, False)[columns.labels.codes])
    if name == "id":
        return _array_is_in(columns.ids_at(np.arange(columns.rows)), wanted, name)
    own = ["id"] if columns.labels is None else ["label", "id"]
    names = ", ".join(dict.fromkeys([*columns.metadata, *own]))
    raise InputError(f"There is no column {name!r} to filter on. Choose from {names}.")


def _array_is_in(values: Array, wanted: list[Any], name: str) -> Array:
    """For ids and labels, which are never missing, and are all strings or all numbers."""
    wanted = [value for value in wanted if value is not None]
    sort, words = (str, "strings") if is_text(values) else (Real, "numbers")
    for value in wanted:
        if len(values) and not isinstance(value, sort):
            raise InputError(
                f"Column {name!r} holds {words}, so {value!r} cannot match. Give {words}."
            )
    if values.dtype == object or not len(values):
        return np.fromiter(map(set(wanted).__contains__, values), bool, len(values))
    converted, fits = cast(np.array(wanted, object), values.dtype)
    if values.dtype.kind != "f":  # a float label 0.1 is found in any width
        converted = converted[fits]
    return np.isin(values, converted)
