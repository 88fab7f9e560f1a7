"""What valid vectors and settings are."""

from collections.abc import Collection, Sequence
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ann_knn.errors import AnnKnnError, InputError
from ann_knn.named_columns import as_rows
from ann_knn.progress import chunks

Array = NDArray[Any]

LARGEST = 1e100  # sums of squares stay well inside float64
NATIVE = (np.dtype(np.float32), np.dtype(np.uint8), np.dtype(np.float64))
MOST_ROWS = 2**31 - 1
MOST_DIMENSIONS = 2**18  # a 224 x 224 colour image has 150,528
MOST_NEIGHBOURS = 1_000_000
MOST_BYTES = 16 * 10**9  # of an array that has to be unpacked or made dense in memory


def matrix(values: Any, name: str, vector: bool = False) -> Array:
    """`values` as finite C-ordered rows of uint8, float32 or float64. May be the caller's array.

    With `vector`, a one-dimensional array is taken as one row.
    """
    X = values if type(values) is np.ndarray and values.dtype in NATIVE else numbers(values, name)
    X = X[None] if vector and X.ndim == 1 else X
    check_shape(X.shape, name)
    X = np.require(X, requirements=["C", "A"]) if not X.flags.carray else X
    if X.itemsize > 1 and not _plainly_finite(X):
        _refuse_bad_cell(X, name)
    return X


def check_shape(shape: Sequence[int], name: str) -> None:
    if 0 in shape:
        raise InputError(f"{name} is empty (shape {shape}). Give at least one row and column.")
    if len(shape) != 2:
        raise InputError(f"{name} has shape {shape}. Reshape it to (rows, dimensions).")
    if shape[1] > MOST_DIMENSIONS:
        raise InputError(
            f"{name} has {shape[1]:,} dimensions, and the limit is {MOST_DIMENSIONS:,}. "
            "Check that each row is one vector, or reduce them first, as with TruncatedSVD."
        )
    if shape[0] > MOST_ROWS:
        raise InputError(f"{name} has {shape[0]:,} rows, and the limit is {MOST_ROWS:,}. Split it.")


def check_size(shape: Sequence[int], itemsize: int, name: str) -> None:
    """Refuse an array by what its file declares, before memory is taken."""
    if (size := prod(map(int, shape)) * itemsize) > MOST_BYTES:
        raise InputError(
            f"{name} would take {size / 1e9:,.0f} GB of memory, and the limit is "
            f"{MOST_BYTES / 1e9:.0f} GB. Reduce it, or save it as .npy or Parquet, which stream."
        )


def unwrapped(values: Any, name: str) -> Any:
    """Sparse matrices and tensors as arrays, and a column of vectors as rows."""
    if hasattr(values, "toarray"):
        check_size(values.shape, values.dtype.itemsize, f"{name}, made dense,")
        return values.toarray()
    if hasattr(values, "detach"):  # a tensor; NumPy has no bfloat16
        return values.detach().float() if values.element_size() < 4 else values.detach()
    if len(getattr(values, "shape", ())) == 1 and len(values) and np.ndim(next(iter(values))):
        return [np.asarray(row) for row in values]
    return values


def numbers(values: Any, name: str) -> Array:
    """An array of any shape, in one of the native types."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Fill them in or drop their rows.")
    try:
        X = np.asarray(unwrapped(as_rows(values), name))
        if X.dtype.kind not in "biufO" and "float" not in X.dtype.name:
            raise TypeError(f"it holds {X.dtype}")
        narrow = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
        return X if X.dtype in NATIVE else X.astype(narrow)
    except AnnKnnError:  # from a stream, as it was read
        raise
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
    if count > MOST_NEIGHBOURS:
        raise InputError(f"k is {count}, and the limit is {MOST_NEIGHBOURS:,}. Use a smaller k.")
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
