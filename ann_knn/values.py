"""One column of ids, labels or weights, from whatever a user holds it in."""

from typing import Any

import numpy as np

from ann_knn import checks, memory
from ann_knn.checks import Array
from ann_knn.errors import InputError

PLAIN = (str, int, float, bool, type(None))


def column(values: Any, name: str, rows: int) -> Array:
    """A copy with one value a row. Mixed types, and text of uneven length, are kept as objects."""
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
    if array.dtype.kind in "biufU":
        return array
    items = [item.item() if isinstance(item, np.generic) else item for item in array.tolist()]
    if hasattr(values, "isna"):  # pandas has missing values of its own
        items = [None if gap else item for item, gap in zip(items, values.isna(), strict=True)]
    types = set(map(type, items))
    if odd := [kind.__name__ for kind in types if not issubclass(kind, PLAIN)]:
        raise InputError(f"The {name} include a {odd[0]}. Use strings, numbers or booleans.")
    # Text of one width can be mapped from a file, and so opens at once.
    even = types == {str} and max(map(len, items)) * rows <= 2 * sum(map(len, items)) + 16 * rows
    if even or (len(types) == 1 and types <= {int, float, bool}):
        packed = np.array(items)
        if packed.tolist() == items and (packed.dtype.kind == "f") == (types == {float}):
            return packed
    return np.array(items, object)


def is_text(values: Array) -> bool:
    return values.dtype.kind == "U" or any(isinstance(value, str) for value in values[:1])


def joined(old: Array, new: Array) -> Array:
    """Both, with no value changed to suit the other's type."""
    kinds = {old.dtype.kind, new.dtype.kind}
    if not len(old):
        return new
    if kinds == {"i", "u"}:  # NumPy would make floats of some pairs
        new = new.astype(old.dtype if fitted(new, old.dtype)[1].all() else object)
    elif kinds == {"i", "f"}:
        both = [*old.tolist(), *new.tolist()]
        new = new if all(float(value) == value for value in both) else new.astype(object)
    elif len(kinds) > 1 or new.itemsize > 4 * old.itemsize + 64:
        new = new.astype(object)
    return memory.appended(old, new)


def fitted(values: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Values in another type, and which of them it holds."""
    if dtype.kind in "iu" and not np.can_cast(values.dtype, dtype):
        exact = values.astype(object)
        cast = exact.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        return cast, cast.astype(object) == exact
    cast = values.astype(dtype)
    return cast, cast == values


def encode(labels: Any, rows: int, name: str = "labels") -> tuple[Array, Array]:
    """The sorted distinct labels, and each row's position among them."""
    values = column(labels, name, rows)
    absent = [v is None for v in values] if values.dtype == object else False
    missing = np.flatnonzero((values != values) | absent)
    if len(missing):
        raise InputError(
            f"Row {missing[0]} (counting from 0) has no {name[:-1]}. Give it one or drop it."
        )
    try:
        classes = np.unique(values)
    except TypeError:
        raise InputError(f"The {name} mix strings and numbers. Use one or the other.") from None
    return classes, np.searchsorted(classes, values).astype(np.min_scalar_type(len(classes)))


def own_ids(values: Any, rows: int) -> Array:
    ids = column(values, "ids", rows)
    types = set(map(type, ids)) if ids.dtype == object else set()
    if ids.dtype.kind not in "iuU" and types not in ({str}, {int}):
        raise InputError(
            "The ids are neither all integers nor all strings. Make them one or the other."
        )
    ordered = np.sort(ids)
    if repeated := ordered[1:][ordered[1:] == ordered[:-1]][:1].tolist():
        raise InputError(f"Duplicate id {repeated[0]!r}. Give every row an id of its own.")
    return ids


def weights_of(values: Any, rows: int) -> Array | None:
    if values is None:
        return None
    weights = checks.numbers(values, "sample_weight").astype(np.float64)
    weights = np.full(rows, weights) if weights.ndim == 0 else column(weights, "weights", rows)
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise InputError("sample_weight must be finite and not negative. Correct it.")
    return weights
