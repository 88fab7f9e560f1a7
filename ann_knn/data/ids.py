"""Checking ids, and finding the rows that have them."""

from collections.abc import Iterable, Set
from contextlib import suppress
from typing import Any
from uuid import UUID

import numpy as np

from ann_knn.data.values import cast, is_text, to_array
from ann_knn.errors import InputError
from ann_knn.support.types import Array

# Added ids are searched one by one, until they pass this many and this share of all.
UNSORTED_ROWS, UNSORTED_SHARE = 1000, 1 / 4


def to_ids(values: Any, rows: int) -> Array:
    """Return distinct integers or distinct strings, one for each row."""
    ids = to_array(values, "ids", rows)
    types = set(map(type, ids)) if ids.dtype == object else set()
    if ids.dtype.kind not in "iuU" and types not in ({str}, {int}):
        raise InputError(
            "The ids are not all integers, all strings or all UUIDs. Make them one of those."
        )
    ordered = np.sort(ids)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        raise InputError(f"Duplicate id {repeated.item(0)!r}. Give every row an id of its own.")
    return ids


def are_uuids(values: Any) -> bool:
    """Say whether a user's ids are UUID objects."""
    if isinstance(values, np.ndarray) and values.dtype != object:
        return False
    return isinstance(values, Iterable) and all(isinstance(value, UUID) for value in listed(values))


def listed(values: Any) -> Any:
    """Return an Arrow array as Python's values. Other containers give those as they are read."""
    return values.to_pylist() if hasattr(values, "to_pylist") else values


def uuids_as_text(values: Iterable[Any]) -> list[Any]:
    """Return UUIDs, and text that spells one, as they are stored. Other values are unchanged."""

    def canonical(value: Any) -> Any:
        with suppress(ValueError):
            return str(UUID(str(value))) if isinstance(value, str | UUID) else value
        return value

    return [canonical(value) for value in listed(values)]


def text_as_uuids(texts: Array) -> Array:
    """Return stored UUIDs as objects, in an array of the same shape."""
    return np.fromiter(map(UUID, texts.ravel().tolist()), object, texts.size).reshape(texts.shape)


def first_unused(ids: Array) -> int:
    """Return a whole number above all of these ids."""
    return 0 if is_text(ids) or not len(ids) else max(0, int(ids.max()) + 1)


def as_wanted(ids: Any) -> Array:
    """Return one id or several, of any type, as an array."""
    if isinstance(ids, Set):
        ids = list(ids)
    return np.atleast_1d(ids if isinstance(ids, np.ndarray) else np.array(ids, object))


def of_right_type(wanted: Array, text: bool) -> Array:
    """Mark the values that could be ids: strings if `text`, and otherwise integers."""
    if wanted.dtype != object:
        return np.full(len(wanted), wanted.dtype.kind in ("UT" if text else "iu"))
    types = (str,) if text else (int, np.integer)
    marks = [isinstance(value, types) and not isinstance(value, bool) for value in wanted]
    return np.array(marks, bool)


class IdLookup:
    """A cache of the order of a column of ids. It stays valid while the column only grows."""

    def __init__(self, order: Array | None = None) -> None:
        self._order = order

    def for_longer_column(self) -> "IdLookup":
        """Return a lookup of its own for a column that starts with this one."""
        return IdLookup(self._order)

    def prepare(self, ids: Array) -> Array:
        """Return the order of most of the ids, sorting them if that is not known."""
        order = self._order
        if (
            order is None
            or not len(order)
            or len(ids) - len(order) > UNSORTED_ROWS + UNSORTED_SHARE * len(ids)
        ):
            order = self._order = np.argsort(ids, kind="stable")
        return order

    def find_last(self, ids: Array, wanted: Array) -> tuple[Array, Array]:
        """Return which of `wanted` are among `ids`, and the last row that has each.

        A replaced row leaves its id behind, so the last is the one that may be live.
        """
        order = self.prepare(ids)
        wanted, fits = cast(wanted, ids.dtype)  # or NumPy would convert all of `ids`
        sorted_count = len(order)
        rows = order[np.searchsorted(ids[:sorted_count], wanted, "right", order) - 1]

        recent = np.arange(sorted_count, len(ids))
        if len(wanted) == 1:
            recent = recent[ids[sorted_count:] == wanted[0]]
        if len(recent):
            recent_rows = dict(zip(ids[recent].tolist(), recent.tolist(), strict=True))
            rows = np.array(list(map(recent_rows.get, wanted.tolist(), rows)))
        return fits & (ids[rows] == wanted), rows
