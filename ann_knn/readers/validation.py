"""The checks that every format's table goes through: rows of numbers, with none missing."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ann_knn.errors import InputError
from ann_knn.readers.table import Table
from ann_knn.support import streams, validation
from ann_knn.support.sparse import SparseRows
from ann_knn.support.streams import Rows, Stream
from ann_knn.support.types import Array

FLOAT64_EXACT_INTEGERS = 2**53
FIRST_SURROGATE = 0xD800  # Python keeps bytes that it could not decode as surrogates
LAST_SURROGATE = 0xDFFF


def with_checked_shapes(table: Table, path: Path, encoding: str | None) -> Table:
    """The table with `X` as a matrix, and one label, id, group and metadata value for each row."""
    X = table.X if isinstance(table.X, Stream | SparseRows) else _as_matrix(table.X, path)

    def checked(values: Array | None, name: str) -> Array | None:
        return None if values is None else as_column(values, len(X), name, path, encoding)

    labels = checked(table.labels, "labels")
    ids = checked(table.ids, "ids")
    groups = checked(table.groups, "groups")
    for name, values in table.metadata.items():
        _check_one_for_each_row((len(values),), len(X), repr(name), path)
    return replace(table, X=X, labels=labels, ids=ids, groups=groups)


def as_column(values: Array, rows: int, name: str, path: Path, encoding: str | None) -> Array:
    """One value for each row, with bytes as text and whole floats as integers."""
    if values.shape[1:] == (1,):
        values = values[:, 0]
    _check_one_for_each_row(values.shape, rows, name, path)
    if values.dtype.kind == "S" or (values.dtype == object and isinstance(values[0], bytes)):
        return _decoded(values, name, path, encoding)
    if values.dtype.kind == "U":
        _check_no_surrogates(values, name, path)
    return _integers_if_whole(values)


def refusing_missing_values(table: Table, path: Path) -> Table:
    """The table with a stream that raises at the first missing value that it reads."""
    X = table.X
    explain = table.explain_nan or partial(_explain_nan, path)
    if isinstance(X, SparseRows):
        if cell := X.first_unusable():
            raise InputError(explain(*cell))
        return table
    read = partial(_read_checked, X, explain, table.allows_gaps)
    return replace(table, X=Stream((len(X), X.shape[1]), X.dtype, read))


def without_incomplete_rows(table: Table, path: Path) -> Table:
    """The table without the rows that lack a number, a label, an id or a group."""
    X = table.X
    complete = _finite_rows(X)
    for gaps in table.incomplete:
        complete &= ~gaps
    if table.labels is not None and table.labels.dtype.kind == "f":
        complete &= ~np.isnan(table.labels)
    rows = np.flatnonzero(complete)
    if not len(rows):
        raise InputError(
            f"Every row of {path} is incomplete. Leave empty columns out with --ignore."
        )
    if len(rows) == len(X):
        return table
    streamed = Stream((len(rows), X.shape[1]), X.dtype, partial(_read_complete, X, complete))
    return replace(
        table,
        X=X[rows] if isinstance(X, SparseRows) else streamed,
        labels=None if table.labels is None else _integers_if_whole(table.labels[rows]),
        ids=None if table.ids is None else table.ids[rows],
        groups=None if table.groups is None else table.groups[rows],
        metadata={name: values.take(rows) for name, values in table.metadata.items()},
        words={name: values.take(rows) for name, values in table.words.items()},
        positions=rows,
        notes=[*table.notes, f"Left out {len(X) - len(rows):,} incomplete rows of {path}."],
    )


def _finite_rows(X: Any) -> Array:
    if not isinstance(X, SparseRows):
        return np.concatenate([np.isfinite(batch).all(axis=1) for batch in streams.batches(X)])
    faulty = X.row_of_each_value()[~np.isfinite(X.matrix.data)]
    return np.asarray(np.bincount(faulty, minlength=len(X)) == 0)


def _as_matrix(values: Array, path: Path) -> Array:
    X = validation.numbers(values, str(path))
    if X.size and X.ndim == 1:
        X = X.reshape(1, -1)
    elif X.size and X.ndim > 1:
        X = X.reshape(len(X), -1)  # images are flattened
    validation.check_shape(X.shape, str(path))
    return X


def _check_one_for_each_row(shape: tuple[int, ...], rows: int, name: str, path: Path) -> None:
    if shape != (rows,):
        count = " x ".join(map(str, shape))
        raise InputError(f"{path} has {count} {name} for {rows} rows. Give one for each row.")


def _decoded(values: Array, name: str, path: Path, encoding: str | None) -> Array:
    try:
        return np.strings.decode(values.astype(bytes), encoding or "utf-8")
    except UnicodeError:
        raise InputError(
            f"The {name} in {path} are bytes that are not {encoding or 'UTF-8'} text. "
            "Name their --encoding, such as cp1252."
        ) from None


def _check_no_surrogates(text: Array, name: str, path: Path) -> None:
    code_points = text.astype(text.dtype.newbyteorder("=")).view(np.uint32)
    if ((code_points >= FIRST_SURROGATE) & (code_points <= LAST_SURROGATE)).any():
        raise InputError(
            f"The {name} in {path} hold bytes that were never decoded, and are not UTF-8 text. "
            "Decode them, and save them again."
        )


def _integers_if_whole(values: Array) -> Array:
    if values.dtype.kind != "f":
        return values
    if (np.abs(values) < FLOAT64_EXACT_INTEGERS).all() and not (values % 1).any():
        return values.astype(np.int64)
    return values


def _explain_nan(path: Path, row: int, dimension: int) -> str:
    return (
        f"{path}, row {row + 1}, column {dimension + 1}: NaN or infinity is no usable value. "
        "Fill it in, or use --drop-incomplete."
    )


def _read_checked(
    X: Rows, explain: Callable[[int, int], str], allows_gaps: bool, start: int, stop: int
) -> Iterator[Array]:
    for batch in streams.batches(X[start:stop]):
        if batch.dtype.kind == "f":
            finite = ~np.isinf(batch) if allows_gaps else np.isfinite(batch)
            if not finite.all():
                row, dimension = np.argwhere(~finite)[0].tolist()
                raise InputError(explain(start + row, dimension))
        start += len(batch)
        yield batch


def _read_complete(X: Rows, complete: Array, start: int, stop: int) -> Iterator[Array]:
    """`start` and `stop` count the complete rows only."""
    row, last_row = np.flatnonzero(complete)[[start, stop - 1]].tolist()
    for batch in streams.batches(X[row : last_row + 1]):
        kept = complete[row : row + len(batch)]
        if kept.any():
            yield batch[kept]
        row += len(batch)
