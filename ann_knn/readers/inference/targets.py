"""Telling a number to predict from the numbers of classes."""

import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.errors import InputError
from ann_knn.readers import cells
from ann_knn.readers.table import Table

FEW_VALUES = 10  # a tiny table may well have one row for each digit
MANY_VALUES = 20  # scikit-learn's diabetes has 214 values, and ratings and grades have under 20
FEW_ROWS_A_VALUE = 4  # diabetes has 2 rows a value, and few-shot sets have 5 or more a class


def refuse_regression_target(table: Table, path: Path) -> None:
    """Stop if the numeric labels that the reader chose are values to predict, not classes."""
    labels = table.labels
    column = table.numeric_label
    if labels is None or column is None:
        return
    # Arrow takes neither every width nor every byte order that NumPy has.
    if labels.dtype.kind == "f":
        labels = labels.astype(np.float64)
    elif labels.dtype.kind in "iu":
        labels = labels.astype(np.int64)
    distinct = pc.unique(pa.array(labels))
    if not _is_regression_target(distinct, len(labels)):
        return
    raise InputError(
        f"In {path}, column {column!r} has {len(distinct):,} different numbers in "
        f"{len(labels):,} rows, so it is a regression target: measurements, not classes. "
        f"Give --target {shlex.quote(column)} to predict them, or --label {shlex.quote(column)} if "
        "they are classes after all. Otherwise give --no-label, with --ignore if the column would "
        "then be a feature."
    )


def _is_regression_target(distinct: pa.Array, rows: int) -> bool:
    count = len(distinct)
    if count >= FEW_VALUES and count > rows / 2:
        return True
    if count <= MANY_VALUES:
        return False
    values = cells.parse_numbers(distinct, None).drop_null().to_numpy()
    if len(values) < count / 2:
        return False
    if (values % 1).any():
        return True
    numbered_in_order = np.ptp(values) + 1 == len(values)
    return rows < FEW_ROWS_A_VALUE * count and not numbered_in_order
