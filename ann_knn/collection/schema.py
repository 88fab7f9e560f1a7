"""The columns of an index, and the gate for values that come from files and from JSON."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from operator import length_hint
from typing import Any

import numpy as np

from ann_knn.data.columns import Columns
from ann_knn.data.ids import text_as_uuids
from ann_knn.data.records import are_records, is_one_record
from ann_knn.data.values import Origin, is_text
from ann_knn.search import filters
from ann_knn.search.filters import Condition
from ann_knn.support.texts import BOOLEANS, as_number
from ann_knn.support.types import Array, Json

INTEGER = re.compile(r"0|-?[1-9]\d{0,30}")


@dataclass(frozen=True)
class Schema:
    """What an index's columns are, and how values from a file or a terminal fit them.

    A file does not say whether its 7 is a number or text. The index's own column settles that.

    Attributes
    ----------
    dimensions : int
    features : list of str or None
        The names of the dimensions.
    layout : dict or None
        The roles of the columns of the file that the index was built from.
    notes : dict or None
        What `Index.set_notes` was given.
    text_model : str or None
        The name or the folder of the model that embeds texts or images.
    takes_images : bool
    mode : str
        How a text is searched by default.

    Examples
    --------
    >>> from ann_knn import Index
    >>> Index.build([[0, 1], [1, 0]], ids=[7, 8]).schema.parse_ids(["7"])
    [7]
    """

    dimensions: int
    features: list[str] | None
    layout: Json | None
    notes: Json | None
    text_model: str | None
    takes_images: bool
    mode: str
    _columns: Columns

    @property
    def has_labels(self) -> bool:
        """Whether the rows are labelled."""
        return self._columns.labels is not None

    @property
    def has_uuid_ids(self) -> bool:
        """Whether the ids are UUIDs."""
        return self._columns.has_uuid_ids

    @property
    def has_integer_ids(self) -> bool:
        """Whether the ids are integers. An index that has never had a row takes any."""
        return not (self._columns.is_untouched or self._columns.has_text_ids)

    @property
    def metadata(self) -> list[str]:
        """The names of the metadata columns."""
        return self._columns.names()

    @property
    def private_metadata(self) -> list[str]:
        """The names of the columns that a front end keeps for itself, which results leave out."""
        return self._columns.names(private=True)

    @property
    def text_metadata(self) -> list[str]:
        """The names of those that hold only text."""
        return [name for name, column in self._columns.metadata.items() if column.holds_only_text]

    def in_order(self, columns: Any) -> Array:
        """Return named columns as rows of objects, with None for the features that they lack."""
        if not isinstance(columns, dict) or self.features is None:
            return np.asarray(columns)
        absent = [None] * len(next(iter(columns.values())))
        return np.array([columns.get(name, absent) for name in self.features], object).T

    def parse_ids(self, texts: list[str]) -> list[Any]:
        """Return the ids that typed words stand for."""
        return list(texts) if self._columns.has_text_ids else list(map(as_number, texts))

    def convert_ids(self, ids: Any) -> Any:
        """Return ids from a file or from JSON as text, UUIDs or integers, as the index has them."""
        columns = self._columns
        if ids is None or columns.is_untouched:
            return ids
        ids = ids if isinstance(ids, np.ndarray) else np.array(ids, object)
        if columns.has_uuid_ids:
            with suppress(ValueError):  # or `add` says that they should be UUIDs
                return text_as_uuids(_as_text(ids))
        return _as_text(ids) if columns.has_text_ids else _each_text(ids, _integer)

    def convert_labels(self, labels: Any) -> Any:
        """Return labels from a file or from JSON as text or as numbers, as the index has them."""
        if labels is None:
            return None
        labels = labels if isinstance(labels, np.ndarray) else np.array(labels, object)
        known = self._columns.labels
        if known is not None and known.classes.size:
            if is_text(known.classes.ravel()):
                labels = _as_text(labels)
            elif known.classes.dtype == bool:
                labels = _each_text(labels, lambda text: BOOLEANS.get(text.lower(), text))
            else:
                labels = _each_text(labels, _integer)
        labels = _each_text(labels, lambda text: text or None)
        return labels if labels.ndim else labels.item()

    def convert_metadata(self, columns: Any, from_json: bool = False) -> Any:
        """Return a file's metadata in the types of the index's columns, or refuse a value.

        With `from_json`, it may be records, and text is read as the server writes it.
        """
        if not columns:
            return columns
        if is_one_record(columns):
            return self.convert_metadata([columns], from_json)[0]
        is_records = are_records(columns)
        rows = len(columns) if is_records else max(map(length_hint, columns.values()))
        given = Columns.from_values(rows, metadata=columns)
        typed = self._columns.coerced(given, Origin.JSON if from_json else Origin.FILE)
        if not is_records:
            return typed.metadata
        values = {name: each.values_at(np.arange(rows)) for name, each in typed.metadata.items()}
        return [
            {name: values[name][row] for name in record or ()} for row, record in enumerate(columns)
        ]

    def convert_filter(self, where: Any) -> Any:
        """Return a filter from JSON, which has bytes and large integers as text."""

        def convert(condition: Condition) -> Condition:
            values = (self._filtered_value(condition.column, each) for each in condition.values)
            return condition._replace(values=tuple(values))

        return filters.with_conditions(where, convert)

    def allow_unknown_columns(self, where: Any) -> Any:
        """Return a filter in which a column that no row has yet is missing from every row."""

        def convert(condition: Condition) -> filters.ParsedFilter:
            name = condition.column
            is_own = name == "id" or (name == "label" and self.has_labels)
            if (
                is_own
                or str(name).startswith("$")
                or self._columns.filtered_column(name) is not None
            ):
                return condition
            return filters.EVERYTHING if None in condition.values else filters.NOTHING

        return filters.with_conditions(where, convert)

    @staticmethod
    def has_negation(where: Any) -> bool:
        """Say whether some part of a filter matches the rows that lack a value."""
        return any(part.operator == "$not" for part in filters.parts_of(where))

    @staticmethod
    def ids_named_in(where: Any) -> list[Any]:
        """Return the values that a filter compares the id with."""
        conditions = [part for part in filters.parts_of(where) if isinstance(part, Condition)]
        return [value for each in conditions if each.column == "id" for value in each.values]

    def _filtered_value(self, name: str, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        column = self._columns.filtered_column(name)
        if column is None:
            convert = self.convert_ids if name == "id" else self.convert_labels
            return convert([value])[0] if INTEGER.fullmatch(value) else value
        from ann_knn.data.metadata.coercion import filtered_value

        return filtered_value(value, column)


def _integer(text: str) -> object:
    """Return the integer that text spells, unless it is a code such as 007."""
    return int(text) if INTEGER.fullmatch(text) else text


def _each_text(values: Array, convert: Callable[[str], object]) -> Array:
    if values.dtype.kind not in "OU":
        return values
    items = (convert(item) if isinstance(item, str) else item for item in values.ravel().tolist())
    return np.fromiter(items, object, values.size).reshape(values.shape)


def _as_text(values: Array) -> Array:
    if values.dtype.kind in "Ub":
        return values

    def text(value: object) -> object:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return value
        is_gap = isinstance(value, float) and not math.isfinite(value)
        return None if is_gap else str(value).removesuffix(".0")

    return np.fromiter(map(text, values.ravel().tolist()), object, values.size).reshape(
        values.shape
    )
