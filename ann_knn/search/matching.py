"""The rows that a filter lets through."""

import sys
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from ann_knn.data import values as value_arrays
from ann_knn.data.columns import Columns
from ann_knn.data.ids import uuids_as_text
from ann_knn.errors import InputError
from ann_knn.search.filters import ON_FILTERS, ORDERINGS, Combination, Condition, ParsedFilter
from ann_knn.support.named_columns import METADATA_PREFIX
from ann_knn.support.types import Array


def live_matches(columns: Columns, where: ParsedFilter) -> Array:
    """Return a mask of the live rows that match."""
    mask = _matches(columns, where)
    return mask if columns.live is None else mask & columns.live


def _matches(columns: Columns, where: ParsedFilter) -> Array:
    if not isinstance(where, Combination):
        return _satisfies(columns, where)
    masks = (_matches(columns, part) for part in where.parts)
    if where.operator == "$not":
        return ~next(masks)
    return reduce(np.logical_and if where.operator == "$and" else np.logical_or, masks)


def _satisfies(columns: Columns, condition: Condition) -> Array:
    name = condition.column
    if (column := columns.filtered_column(name)) is not None:
        return column.matches(condition.operator, list(condition.values), name, columns.live)
    if name == "label" and columns.labels is not None:
        labels = columns.labels.single("A filter on the label")
        if columns.label_order and condition.operator in ORDERINGS:
            from ann_knn.data.metadata.comparison import ranked  # slow to import

            between = ranked(columns.label_order, condition.operator, condition.values[0], name)
            condition = Condition(name, "$in", tuple(between))
        # An index whose rows are all removed has codes, but no classes.
        classes = np.append(_array_satisfies(labels.classes, condition), False)
        return value_arrays.marked(columns.labels.codes, classes)
    if name == "id":
        if columns.has_uuid_ids:
            condition = condition._replace(values=tuple(uuids_as_text(condition.values)))
        return _array_satisfies(columns.stored_ids(), condition)
    if not columns.rows:  # an empty index has yet to learn its columns
        return np.zeros(0, bool)
    if str(name).startswith("$"):
        raise InputError(
            f"where has the unknown operator {name!r}. Choose from {', '.join(ON_FILTERS)}, or "
            'put a comparison under its column, as in {"year": {"$gte": 2020}}.'
        )
    own = ["id"] if columns.labels is None else ["label", "id"]
    others = (METADATA_PREFIX + each if each in own else each for each in columns.names())
    names = ", ".join([*others, *own])
    raise InputError(f"There is no column {name!r} to filter on. Choose from {names}.")


def _array_satisfies(values: Array, condition: Condition) -> Array:
    """For ids and labels, which are never missing, and are all strings or all numbers."""
    name, operator, wanted = condition
    if operator == "$contains":
        raise InputError(f"Column {name!r} holds no lists, so $contains cannot match. Use $eq.")
    if not len(values):
        return np.zeros(0, bool)
    present = [value for value in wanted if value is not None]
    sort, words = (str, "strings") if value_arrays.is_text(values) else (Real, "numbers")
    for value in present:
        if not isinstance(value, sort):
            raise InputError(
                f"Column {name!r} holds {words}, so {value!r} cannot match. Give {words}."
            )
    if operator != "$in":
        return value_arrays.compare(values, operator, present[0])
    return _is_in(values, present)


def _is_in(values: Array, wanted: list[Any]) -> Array:
    if values.dtype == object:
        return np.fromiter(map(set(wanted).__contains__, values), bool, len(values))
    if values.dtype.kind == "f":
        wanted = [value for value in wanted if abs(value) <= sys.float_info.max]
    converted, fits = value_arrays.cast(np.array(wanted, object), values.dtype)
    if values.dtype.kind != "f":  # a float label 0.1 is found in any width
        converted = converted[fits]
    return np.isin(values, converted)
