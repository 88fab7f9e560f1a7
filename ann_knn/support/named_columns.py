"""Inputs whose columns have names: data frames, Arrow tables, Series, mappings and records."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ann_knn.errors import InputError
from ann_knn.support.types import Array

METADATA_PREFIX = "metadata."  # names a metadata column even if that is called id or label
PRIVATE_PREFIX = "ann-knn:"  # of the metadata columns that a front end keeps for itself
OWN_COLUMNS = ("id", "label", "vector")  # with which an exported table starts
EXPORTED_WEIGHTS = "sample_weight"  # the column of an export that holds them
EXPORTED_SETTINGS = "ann-knn"  # the key of an index's settings, in a Parquet file's own metadata
MAX_LISTED = 12  # names in one message


def names_of(values: Any) -> list[Any] | None:
    """Return the names of the columns, of whatever type, or None if the input has none."""
    if isinstance(values, np.ndarray | np.void):
        return list(values.dtype.names) if values.dtype.names else None
    if isinstance(values, Mapping):
        return list(values)
    if isinstance(values, list | tuple):
        return names_of(values[0]) if values and not isinstance(values[0], list | tuple) else None
    if hasattr(values, "iloc") and values.ndim == 1:  # a Series is one row, unless it holds rows
        is_row = len(values) > 0 and np.ndim(values.iloc[0]) == 0
        return list(values.index) if is_row else None
    for attribute in ("column_names", "columns"):  # Arrow's, then those of pandas and Polars
        if hasattr(values, attribute):
            return list(getattr(values, attribute))
    return None


def feature_names(values: Any) -> list[str] | None:
    """Return the names of the columns if all are strings, as scikit-learn requires."""
    names = names_of(values)
    return names if names and all(isinstance(name, str) for name in names) else None


def first_of_words(values: Any) -> str | None:
    """Return the name of a data frame's first column that starts with a word, if there is one."""
    if not hasattr(values, "columns") or not len(values):
        return None
    for name in feature_names(values) or ():
        first = next(iter(values[name]))
        first = first.as_py() if hasattr(first, "as_py") else first
        try:
            float(first if isinstance(first, str) else 0)
        except ValueError:
            return name
    return None


def in_order(values: Any, features: list[str] | None) -> Any:
    """Return the input with the training data's `features` as its columns, if both have names."""
    if features is None or (names := names_of(values)) is None:
        return values
    if isinstance(values, list | tuple):  # each record may have an order of its own
        return [in_order(record, features) for record in values]
    if names == features or not any(isinstance(name, str) for name in names):
        return values
    if (encoded := with_one_hot(values, features)) is not values:
        return encoded
    present = set(names)
    if missing := [name for name in features if name not in present]:
        listed = ", ".join(map(repr, missing[:MAX_LISTED]))
        raise InputError(f"The queries lack the training data's column {listed}. Add it.")
    if isinstance(values, Mapping):
        return {name: values[name] for name in features}
    return values.select(features) if hasattr(values, "column_names") else values[features]


def with_one_hot(values: Any, features: list[str] | None) -> Any:
    """Return the features, if some such as `colour=red` must be made from a column of text."""
    if features is None or hasattr(values, "tocsr"):
        return values
    present = set(names_of(values) or ())
    missing = [name for name in features if name not in present]
    if not missing or any(name.partition("=")[0] not in present for name in missing):
        return values
    if isinstance(values, list | tuple):
        return [with_one_hot(record, features) for record in values]

    def feature(name: str) -> Any:
        if name in present:
            return values[name]
        column, _, category = name.partition("=")
        cells = np.asarray(values[column], object)
        is_gap = np.equal(cells, None) | (cells != cells)  # type: ignore[call-overload]
        return np.where(is_gap, np.nan, _is_category(cells, category))

    return {name: feature(name) for name in features}


def _is_category(cells: Array, category: str) -> Array:
    """A table may hold the text 2 or 02 as the number 2.0."""
    is_same = np.strings.strip(cells.astype(str)) == category
    with suppress(ValueError):
        is_same |= cells == float(category)
    return np.asarray(is_same)


def as_rows(values: Any) -> Any:
    """Return a mapping or records in a form that NumPy reads as rows. Other input is unchanged."""
    if isinstance(values, Mapping):
        return np.transpose(list(values.values()))
    if isinstance(values, np.ndarray | np.void) and values.dtype.names:
        return np.transpose([values[name] for name in values.dtype.names])
    if isinstance(values, list | tuple) and (features := feature_names(values)):
        return [as_rows(record) for record in in_order(values, features)]
    return values
