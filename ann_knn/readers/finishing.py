"""What every format's table goes through: rows of numbers, with none missing."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ann_knn import checks, streams
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.readers.table import Table
from ann_knn.streams import Rows, Stream


def shaped(table: Table, path: Path, encoding: str | None) -> Table:
    X = table.X
    if not isinstance(X, Stream):
        X = checks.numbers(X, str(path))
        if X.ndim > 1 and X.size:  # images are flattened
            X = X.reshape(len(X), -1)
        X = X.reshape(1, -1) if X.ndim == 1 and X.size else X
        checks.check_shape(X.shape, str(path))
    labels, ids, groups = (
        column(values, len(X), name, path, encoding)
        for name, values in [("labels", table.labels), ("ids", table.ids), ("groups", table.groups)]
    )
    for name, values in table.metadata.items():
        if len(values) != len(X):
            raise InputError(
                f"{path} has {len(values)} {name!r} for {len(X)} rows. Give one for each row."
            )
    return replace(table, X=X, labels=labels, ids=ids, groups=groups)


def column(
    values: Array | None, rows: int, name: str, path: Path, encoding: str | None = None
) -> Array | None:
    if values is None:
        return None
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != (rows,):
        count = len(values) if values.ndim == 1 else " x ".join(map(str, values.shape))
        raise InputError(f"{path} has {count} {name} for {rows} rows. Give one for each row.")
    if values.dtype.kind == "S" or (values.dtype == object and isinstance(values[0], bytes)):
        try:
            return np.strings.decode(values.astype(bytes), encoding or "utf-8")
        except UnicodeError:
            raise InputError(
                f"The {name} in {path} are bytes that are not {encoding or 'UTF-8'} text. "
                "Name their --encoding, such as cp1252."
            ) from None
    if values.dtype.kind == "U":
        points = values.astype(values.dtype.newbyteorder("=")).view(np.uint32)
        if ((points >= 0xD800) & (points <= 0xDFFF)).any():
            raise InputError(
                f"The {name} in {path} hold bytes that were never decoded, and are not UTF-8 text. "
                "Decode them, and save them again."
            )
    whole = values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and not (values % 1).any()
    return values.astype(np.int64) if whole else values


def complete(table: Table, path: Path, drop: bool) -> Table:
    """Refuse the first missing value as the rows are read, or else leave such rows out."""
    X = table.X
    if not drop:
        fault = table.fault or partial(_fault, path)
        return replace(table, X=Stream((len(X), X.shape[1]), X.dtype, partial(_checked, X, fault)))
    kept = np.concatenate([np.isfinite(batch).all(axis=1) for batch in streams.batches(X)])
    for gaps in table.incomplete:
        kept &= ~gaps
    if table.labels is not None and table.labels.dtype.kind == "f":
        kept &= ~np.isnan(table.labels)
    if not len(rows := np.flatnonzero(kept)):
        raise InputError(
            f"Every row of {path} is incomplete. Leave empty columns out with --ignore."
        )
    if len(rows) == len(X):
        return table

    def some(values: Array | None) -> Array | None:
        return None if values is None else values[rows]

    return replace(
        table,
        X=Stream((len(rows), X.shape[1]), X.dtype, partial(_only, X, kept)),
        labels=column(some(table.labels), len(rows), "labels", path),
        ids=some(table.ids),
        groups=some(table.groups),
        metadata={name: values.take(rows) for name, values in table.metadata.items()},
        positions=rows,
        notes=[*table.notes, f"Left out {len(X) - len(rows):,} incomplete rows of {path}."],
    )


def _fault(path: Path, row: int, column: int) -> str:
    return (
        f"{path}, row {row + 1}, column {column + 1}: NaN or infinity is no usable value. "
        "Fill it in, or use --drop-incomplete."
    )


def _checked(X: Rows, fault: Callable[[int, int], str], start: int, stop: int) -> Iterator[Array]:
    for batch in streams.batches(X[start:stop]):
        if batch.dtype.kind == "f" and not (finite := np.isfinite(batch)).all():
            row, column = np.argwhere(~finite)[0].tolist()
            raise InputError(fault(start + row, column))
        start += len(batch)
        yield batch


def _only(X: Rows, kept: Array, start: int, stop: int) -> Iterator[Array]:
    start, last = np.flatnonzero(kept)[[start, stop - 1]].tolist()
    for batch in streams.batches(X[start : last + 1]):
        if (some := kept[start : start + len(batch)]).any():
            yield batch[some]
        start += len(batch)
