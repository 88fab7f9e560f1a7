"""What valid vectors and settings are."""

from collections.abc import Collection, Sequence
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np

from ann_knn.errors import AnnKnnError, InputError
from ann_knn.support.batching import chunks
from ann_knn.support.named_columns import as_rows
from ann_knn.support.types import Array

LARGEST_VALUE = 1e100  # sums of squares stay well inside float64
LARGEST_DISTANCE = 1e300  # beyond every true distance, and still finite
NATIVE_DTYPES = (np.dtype(np.float32), np.dtype(np.uint8), np.dtype(np.float64))
MAX_ROWS = 2**31 - 1
MAX_DIMENSIONS = 2**18  # a 224 x 224 colour image has 150,528
MAX_NEIGHBORS = 1_000_000
MAX_BYTES = 16 * 10**9  # of an array that has to be unpacked or made dense in memory
BLAS_THREADS_FROM = 8192  # values in a dot product; OpenBLAS wakes its threads a little above this


def matrix(values: Any, name: str, allow_vector: bool = False, allow_nan: bool = False) -> Array:
    """Return finite, C-ordered rows of uint8, float32 or float64. It may be the caller's array.

    With `allow_vector`, a one-dimensional array is taken as one row.
    """
    is_native = type(values) is np.ndarray and values.dtype in NATIVE_DTYPES
    X: Array = values if is_native else numbers(values, name)
    if allow_vector and X.ndim == 1:
        X = X[None]
    if X.ndim != 2 or not 0 < X.size <= MAX_DIMENSIONS:  # or it plainly passes
        check_shape(X.shape, name)
    if not X.flags.carray:
        X = np.require(X, requirements=["C", "A"])
    if X.itemsize > 1 and not _is_plainly_finite(X):
        _check_every_cell(X, name, allow_nan)
    return X


def check_shape(shape: Sequence[int], name: str) -> None:
    """Refuse a shape that is not that of some rows within the limits."""
    if 0 in shape:
        raise InputError(f"{name} is empty (shape {shape}). Give at least one row and column.")
    if len(shape) != 2:
        raise InputError(f"{name} has shape {shape}. Reshape it to (rows, dimensions).")
    if shape[1] > MAX_DIMENSIONS:
        raise InputError(
            f"{name} has {shape[1]:,} dimensions, and the limit is {MAX_DIMENSIONS:,}. "
            "Check that each row is one vector, or reduce them first, as with TruncatedSVD."
        )
    if shape[0] > MAX_ROWS:
        raise InputError(f"{name} has {shape[0]:,} rows, and the limit is {MAX_ROWS:,}. Split it.")


def check_size(shape: Sequence[int], itemsize: int, name: str) -> None:
    """Refuse an array by what its file declares, before memory is taken."""
    size = prod(map(int, shape)) * itemsize
    if size > MAX_BYTES:
        raise InputError(
            f"{name} would take {size / 1e9:,.0f} GB of memory, and the limit is "
            f"{MAX_BYTES / 1e9:.0f} GB. Reduce it, or save it as .npy or Parquet, which stream."
        )


def unwrap(values: Any, name: str) -> Any:
    """Return a sparse matrix, a tensor or a column of vectors in a form that NumPy reads."""
    if hasattr(values, "toarray"):
        check_size(values.shape, values.dtype.itemsize, f"{name}, made dense,")
        return values.toarray()
    if hasattr(values, "detach"):  # a tensor; NumPy has no bfloat16
        return values.detach().float() if values.element_size() < 4 else values.detach()
    if hasattr(values, "to_pylist") and hasattr(getattr(values, "type", None), "value_type"):
        return _arrow_vectors(values, name)
    is_column = len(getattr(values, "shape", ())) == 1 and len(values) > 0
    if is_column and np.ndim(next(iter(values))) > 0:
        return [np.asarray(row) for row in values]
    return values


def _arrow_vectors(lists: Any, name: str) -> Array:
    import pyarrow.compute as pc  # whoever has such a column has imported Arrow

    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if len(uneven := np.flatnonzero(lengths != lengths.max(initial=0))):
        raise InputError(
            f"{name} has a missing or shorter vector at row {uneven[0]} (counting from 0). "
            "Give rows of one length."
        )
    values = pc.list_flatten(lists).to_numpy(zero_copy_only=False)
    return np.asarray(values.reshape(len(lists), lengths.max(initial=0)))


def numbers(values: Any, name: str) -> Array:
    """Return an array of any shape, in one of the native types."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Fill them in or drop their rows.")
    try:
        X = np.asarray(unwrap(as_rows(values), name))
        if X.dtype.kind not in "biufO" and "float" not in X.dtype.name:
            raise TypeError(f"it holds {X.dtype}")
        if X.dtype in NATIVE_DTYPES:
            return X
        return X.astype(np.float32 if np.can_cast(X.dtype, np.float32) else np.float64)
    except AnnKnnError:  # from a stream, as it was read
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} is not a table of real numbers ({error}). Give rows of one length."
        ) from None


def _is_plainly_finite(X: Array) -> bool:
    """One pass, as this runs on every search. False only means that a closer look is needed."""
    if X.size < BLAS_THREADS_FROM:
        return float(np.vdot(X, X)) < LARGEST_VALUE
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.vecdot(X, X).max()) < LARGEST_VALUE


def _check_every_cell(X: Array, name: str, allow_nan: bool) -> None:
    for part in chunks(*X.shape):
        usable = np.abs(X[part], dtype=np.float64) <= LARGEST_VALUE
        if allow_nan:
            usable |= np.isnan(X[part])
        if not usable.all():
            row, column = np.argwhere(~usable)[0]
            row += part.start
            raise InputError(unusable_value(name, X[row, column], row, column))


def unusable_value(name: str, value: float, row: int, column: int) -> str:
    """Return the message for a value that is not finite, or is too large."""
    place = f"at row {row}, column {column} (counting from 0)"
    if np.isfinite(value):
        return f"{name} has {value:g} {place}. Rescale it to within {LARGEST_VALUE:g}."
    if np.isinf(value):
        return f"{name} has infinity {place}. Fill it in or drop the row."
    remedy = 'For a table with labels, the metric "learned" takes gaps as they are.'
    return f"{name} has NaN {place}. Fill it in or drop the row. {remedy}"


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """Return an integer of any type as an int, if it is at least `least`."""
    is_integer = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if is_integer and int(value) >= least:
        return int(value)
    raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def neighbor_count(k: Any, rows: int = MAX_NEIGHBORS) -> int:
    """Return the k of a query, which must not exceed `rows`."""
    count = whole_number(k, "k")
    if count > MAX_NEIGHBORS:
        raise InputError(f"k is {count}, and the limit is {MAX_NEIGHBORS:,}. Use a smaller k.")
    if count > rows:
        raise InputError(f"k is {count}, but only {rows} rows can be returned. Use a smaller k.")
    return count


def share(value: Any, name: str, example: float = 0.99) -> float:
    """Return a number above 0 and at most 1."""
    if isinstance(value, Real) and 0 < float(value) <= 1:
        return float(value)
    raise InputError(
        f"{name} is {value!r}. Give a number above 0 and at most 1, such as {example}."
    )


def distance(value: Any, name: str, may_be_negative: bool = False) -> float:
    """Return a number, which is not negative unless it may be."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and value >= (-LARGEST_VALUE if may_be_negative else 0):
        return float(min(value, LARGEST_DISTANCE))
    sign = "" if may_be_negative else " that is not negative"
    raise InputError(f"{name} is {value!r}. Give a distance{sign}, such as 0.1.")


def choice(value: Any, name: str, choices: Collection[str]) -> str:
    """Return a string that is one of `choices`."""
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(f"Unknown {name} {value!r}. Choose from {', '.join(choices)}.")
