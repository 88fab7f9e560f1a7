"""What valid vectors and settings are."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ann_knn.errors import InputError
from ann_knn.progress import chunks

Array = NDArray[Any]

LARGEST = 1e100  # sums of squares stay well inside float64
NATIVE = (np.dtype(np.float32), np.dtype(np.uint8), np.dtype(np.float64))


def matrix(values: Any, name: str, vector: bool = False) -> Array:
    """`values` as finite C-ordered rows of uint8, float32 or float64. May be the caller's array.

    With `vector`, a one-dimensional array is taken as one row.
    """
    X = values if type(values) is np.ndarray and values.dtype in NATIVE else _numbers(values, name)
    if X.size == 0:
        raise InputError(f"{name} is empty (shape {X.shape}). Give at least one row and column.")
    if vector and X.ndim == 1:
        X = X[None]
    if X.ndim != 2:
        raise InputError(f"{name} has shape {X.shape}. Reshape it to (rows, dimensions).")
    X = np.require(X, requirements=["C", "A"]) if not X.flags.carray else X
    if X.itemsize > 1 and not _plainly_finite(X):
        _refuse_bad_cell(X, name)
    return X


def _numbers(values: Any, name: str) -> Array:
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is sparse. Convert it with .toarray().")
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Fill them in or drop their rows.")
    try:
        X = np.asarray(values)
        if X.dtype.kind not in "biufO":
            raise TypeError(f"it holds {X.dtype}")
        narrow = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
        return X if X.dtype in NATIVE else X.astype(narrow)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} is not a table of real numbers ({error}). Give rows of one length."
        ) from None


def _plainly_finite(X: Array) -> bool:
    """One pass, as this runs on every search. False only means that a closer look is needed."""
    if X.size < 8192:  # on more, BLAS would wake threads that then compete with the search
        return float(np.vdot(X, X)) < LARGEST
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.vecdot(X, X).max()) < LARGEST


def _refuse_bad_cell(X: Array, name: str) -> None:
    for part in chunks(*X.shape):
        bad = ~(np.abs(X[part], dtype=np.float64) <= LARGEST)
        if bad.any():
            row, column = np.argwhere(bad)[0] + (part.start, 0)
            value = X[row, column]
            where = f"at row {row}, column {column} (counting from 0)"
            if np.isfinite(value):
                raise InputError(f"{name} has {value:g} {where}. Rescale it to within {LARGEST:g}.")
            what = "NaN" if np.isnan(value) else "infinity"
            raise InputError(f"{name} has {what} {where}. Fill it in or drop the row.")


def whole(value: Any, name: str, least: int = 1) -> int:
    integer = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if integer and int(value) >= least:
        return int(value)
    raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def neighbours(k: Any, rows: int) -> int:
    """The k of a query, which cannot ask for more rows than exist."""
    count = whole(k, "k")
    if count > rows:
        raise InputError(f"k is {count}, but only {rows} rows can be returned. Use a smaller k.")
    return count


def share(value: Any, name: str, usual: float = 0.99) -> float:
    if isinstance(value, Real) and 0 < float(value) <= 1:
        return float(value)
    raise InputError(f"{name} is {value!r}. Give a number above 0 and at most 1, such as {usual}.")


def choice(value: Any, name: str, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(f"Unknown {name} {value!r}. Choose from {', '.join(choices)}.")


def column_names(values: Any) -> list[str] | None:
    """Those of a DataFrame."""
    names = list(getattr(values, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def in_order(values: Any, names: list[str] | None) -> Any:
    """A DataFrame with its columns in the order of the training rows' `names`."""
    given = names and column_names(values)
    if not names or not given or given == names:
        return values
    if missing := [name for name in names if name not in given]:
        raise InputError(f"The queries lack the training data's column {missing[0]!r}. Add it.")
    return values[names]
