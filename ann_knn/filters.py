"""The rows that a `where` lets through."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from ann_knn.checks import Array
from ann_knn.columns import Columns
from ann_knn.errors import InputError
from ann_knn.values import column, fitted, is_text

Where = tuple[tuple[str, tuple[Any, ...]], ...]  # each column, with the values that it may have


def parsed(where: Any) -> Where:
    if not isinstance(where, Mapping):
        raise InputError('where is not a mapping. Give values by column: {"lang": ["en", "de"]}.')

    def listed(values: Any) -> tuple[Any, ...]:
        several = isinstance(values, Set | range | list | tuple) or np.ndim(values) > 0
        values = list(values) if several else [values]
        return tuple(column(values, "values in where", len(values)).tolist())

    return tuple((name, listed(values)) for name, values in where.items())


def values_of(columns: Columns, name: str) -> Array:
    """Those that a filter compares with: a metadata column, the classes or the ids."""
    if name in columns.metadata:
        return columns.metadata[name]
    if name == "label" and columns.classes is not None:
        return columns.classes
    if name == "id":
        return np.arange(columns.rows) if columns.ids is None else columns.ids
    names = dict.fromkeys([*columns.metadata, *["label"] * (columns.classes is not None), "id"])
    raise InputError(f"There is no column {name!r} to filter on. Choose from {', '.join(names)}.")


def matching(columns: Columns, where: Where) -> Array:
    """A mask of the live rows that match in every column."""
    mask = np.ones(columns.rows, bool) if columns.live is None else columns.live.copy()
    for name, wanted in where:
        values = values_of(columns, name)
        found = _among(values, wanted, name)
        mask &= np.append(found, False)[columns.codes] if values is columns.classes else found
    return mask


def _among(values: Array, wanted: tuple[Any, ...], name: str) -> Array:
    if values.dtype == object:
        found = np.fromiter(map(set(wanted).__contains__, values), bool, len(values))
        return np.asarray(found | (values != values) if None in wanted else found)
    present = [value for value in wanted if value is not None and value == value]
    if odd := [value for value in present if isinstance(value, str) != is_text(values)]:
        sort = "strings" if is_text(values) else "numbers"
        raise InputError(f"Column {name!r} holds {sort}, so {odd[0]!r} cannot match. Give {sort}.")
    cast, fits = fitted(np.array(present, object), values.dtype)
    found = np.isin(values, cast if values.dtype.kind == "f" else cast[fits])  # 0.1 in any width
    return np.asarray(found | (values != values) if None in wanted else found)
