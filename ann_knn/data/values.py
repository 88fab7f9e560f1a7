"""One column of ids, labels or weights, from whatever a user holds it in."""

import math
import operator
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ann_knn.errors import InputError
from ann_knn.support import validation
from ann_knn.support.types import Array

PLAIN_TYPES = (str, int, float, bool, type(None))
# Text of one width can be mapped from a file, and so opens at once. It is used while padding at
# most doubles the text, with this many characters a row for free.
FREE_PADDING = 16
ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
FEW_MARKS = 8  # comparing codes with each beats looking them up


class Origin(Enum):
    """Where new values come from, which says how much their own types mean."""

    PYTHON = "python"  # every type can be given, so a column may mix them on purpose
    JSON = "json"  # times, decimals, bytes and large integers come as text
    FILE = "file"  # anything may come as text


def to_array(values: Any, name: str, rows: int) -> Array:
    """Return a copy with one value a row. Mixed types, and text of uneven length, are objects."""
    array = np.array(values) if hasattr(values, "dtype") else np.array(values, object)
    if array.ndim != 1:
        raise InputError(f"The {name} have shape {array.shape}. Give a list with one for each row.")
    if len(array) != rows:
        raise InputError(f"There are {len(array)} {name} for {rows} rows. Give one for each row.")
    if array.dtype.kind == "M":  # as text, which every format can hold and a filter can name
        array = np.datetime_as_string(array, "auto").astype(object)
    if array.dtype.kind == "S":
        try:
            array = np.strings.decode(array)
        except UnicodeError:
            raise InputError(f"The {name} are bytes that are not UTF-8. Give strings.") from None
    if array.dtype.kind in "biuf" or (array.dtype.kind == "U" and _is_even([array])):
        return array

    items = [item.item() if isinstance(item, np.generic) else item for item in array.tolist()]
    if hasattr(values, "isna"):  # pandas has missing values of its own
        items = [None if gap else item for item, gap in zip(items, values.isna(), strict=True)]
    return _packed(items, name)


def _packed(items: list[Any], name: str) -> Array:
    """In a NumPy type if one holds every item as it is."""
    types = set(map(type, items))
    for type_ in types:
        if not issubclass(type_, PLAIN_TYPES):
            raise InputError(
                f"The {name} include a {type_.__name__}. Use strings, numbers or booleans."
            )
    if types in ({int}, {float}, {bool}) or (types == {str} and _are_even(list(map(len, items)))):
        packed = np.array(items)
        became_floats = packed.dtype.kind == "f" and types != {float}
        if not became_floats and packed.tolist() == items:
            return packed
    return np.array(items, object)


def _is_even(arrays: list[Array]) -> bool:
    return _are_even(np.concatenate([np.strings.str_len(array) for array in arrays]))


def _are_even(lengths: ArrayLike) -> bool:
    return bool(
        np.max(lengths, initial=0) <= 2 * np.sum(lengths) / max(1, np.size(lengths)) + FREE_PADDING
    )


def is_text(values: Array) -> bool:
    """Say whether ids or labels are strings. They never mix strings and numbers."""
    return values.dtype.kind == "U" or any(isinstance(value, str) for value in values[:1])


def safe_to_append(old: Array, new: Array) -> Array:
    """Return `new` in a type with which NumPy's promotion changes no value of either."""
    kinds = {old.dtype.kind, new.dtype.kind}
    if kinds == {"i", "u"}:  # NumPy would make floats of some pairs
        _, fits = cast(new, old.dtype)
        return new.astype(old.dtype if fits.all() else object)
    if kinds == {"i", "f"}:
        are_exact = all(float(value) == value for value in [*old.tolist(), *new.tolist()])
        return new if are_exact else new.astype(object)
    widens = kinds == {"U"} and new.itemsize > old.itemsize
    if len(kinds) > 1 or (widens and not _is_even([old, new])):
        return new.astype(object)
    return new


def cast(values: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Return the values in another type, and which of them it holds exactly."""
    if dtype.kind in "iu" and not np.can_cast(values.dtype, dtype):
        exact = values.astype(object)
        converted = exact.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        return converted, converted.astype(object) == exact
    converted = values.astype(dtype)
    return converted, converted == values


def compare(values: Array, ordering: str, bound: Any) -> Array:
    """Return a mask of the values that lie on the side of `bound` that an ordering names."""
    is_infinite = isinstance(bound, float) and math.isinf(bound)
    if values.dtype.kind in "biu" and not is_infinite:  # a float would round large integers
        bound = math.floor(bound) if ordering in ("$gt", "$lte") else math.ceil(bound)
        values = values.view(np.uint8) if values.dtype == bool else values
    elif values.dtype.kind == "f":  # the float32 nearest to 9.99 stands for 9.99
        largest = float(np.finfo(values.dtype).max)
        rounded = values.dtype.type(
            bound if abs(bound) <= largest else math.inf if bound > 0 else -math.inf
        )
        if isinstance(bound, int) and float(rounded) != bound:  # but 2.0**53 is not 2**53 + 1
            is_above, wants_above = float(rounded) > bound, ordering in ("$gt", "$gte")
            ordering = ("$gt" if wants_above else "$lt") + ("e" if is_above == wants_above else "")
        bound = rounded
    return np.asarray(ORDERINGS[ordering](values, bound), bool)


def marked(codes: Array, marks: Array) -> Array:
    """Return `marks[codes]`, quickly where few are marked or few are not."""
    for sought in (True, False):
        if len(places := np.flatnonzero(marks == sought)) <= FEW_MARKS:
            found = np.zeros(len(codes), bool)
            for place in places.tolist():
                found |= codes == place
            return found if sought else ~found
    return np.asarray(marks.take(codes))


def to_weights(values: Any, rows: int) -> Array:
    """Return a weight for each row, from one for each or one for all."""
    weights = validation.numbers(values, "sample_weight").astype(np.float64)
    weights = np.full(rows, weights) if weights.ndim == 0 else to_array(weights, "weights", rows)
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise InputError("sample_weight must be finite and not negative. Correct it.")
    return weights
