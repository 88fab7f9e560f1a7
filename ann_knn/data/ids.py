"""Checking ids, and finding the rows that have them."""

from collections.abc import Set
from typing import Any

import numpy as np

from ann_knn.data.values import cast, is_text, to_array
from ann_knn.errors import InputError
from ann_knn.support.types import Array

# Added ids are searched one by one, until they pass this many and this share of all.
UNSORTED_ROWS, UNSORTED_SHARE = 1000, 1 / 16


def to_ids(values: Any, rows: int) -> Array:
    """Return distinct integers or distinct strings, one for each row."""
    ids = to_array(values, "ids", rows)
    types = set(map(type, ids)) if ids.dtype == object else set()
    if ids.dtype.kind not in "iuU" and types not in ({str}, {int}):
        raise InputError(
            "The ids are neither all integers nor all strings. Make them one or the other."
        )
    ordered = np.sort(ids)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        raise InputError(f"Duplicate id {repeated.item(0)!r}. Give every row an id of its own.")
    return ids


def first_unused(ids: Array) -> int:
    """Return a whole number above all of these ids."""
    return 0 if is_text(ids) else max(0, int(ids.max()) + 1)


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

    def find_last(self, ids: Array, wanted: Array) -> tuple[Array, Array]:
        """Return which of `wanted` are among `ids`, and the last row that has each.

        A replaced row leaves its id behind, so the last is the one that may be live.
        """
        order = self._order
        if order is None or len(ids) - len(order) > UNSORTED_ROWS + UNSORTED_SHARE * len(ids):
            order = self._order = np.argsort(ids, kind="stable")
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
