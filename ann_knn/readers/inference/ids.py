"""Which columns identify rows, and so must not be taken for features."""

import re

import numpy as np

from ann_knn.readers import cells
from ann_knn.readers.inference.column import Column, Kind
from ann_knn.readers.inference.labels import ENOUGH_ROWS, is_named_label

SERIAL_NAME = re.compile(
    r"(?i).*(id|\bno\.?|_no|\bnr\.?|number|code)|id[ _.].*|sku|patient|subject"
)
INDEX_NAMES = ("", "unnamed: 0", "__index_level_0__", "index")  # as pandas and R write theirs
MIN_COUNTED_ROWS = 5  # a shorter run of 1, 2, 3 may be data
# Random integers would have about half of rows² / span equal pairs. At this ratio that is 10,
# so the chance that measurements have none is e⁻¹⁰.
CROWDED_RATIO = 20
# The sample codes of UCI's Wisconsin breast cancer table clear both of these.
CODE_MAGNITUDE = 100
CODE_DISTINCT_SHARE = 0.8


def is_named_id(column: Column) -> bool:
    """Whether the header calls it an id, and its values could be ids."""
    if not column.table.header or not cells.ID_NAME.fullmatch(column.name):
        return False
    return column.is_discrete and not is_named_label(column)


def is_frame_index(column: Column) -> bool:
    """Whether it is named as the index of a data frame is, which a real id should win over."""
    return column.name.lower() in INDEX_NAMES


def is_id(column: Column) -> bool:
    """Distinct values that are named like ids, or that no measurement would give by chance."""
    rows = column.table.rows
    if column.table.id_column is not None:
        return column.position == column.table.id_column and column.distinct == rows
    if is_named_id(column):
        return column.distinct == rows
    if not column.is_discrete or is_named_label(column):
        return False
    if rows < ENOUGH_ROWS:
        return rows >= MIN_COUNTED_ROWS and counts_rows(column)
    if column.kind is Kind.TEXT:
        return column.position == 0 and column.distinct == rows
    # The sample rules most columns out without their being read.
    if column.distinct_in_sample < len(column.sample) or column.distinct < rows:
        return False

    span = np.ptp(column.numbers) + 1
    is_crowded = rows**2 / span >= min(CROWDED_RATIO, rows)
    steps = np.diff(column.numbers)
    is_ordered = (steps > 0).all() or (steps == -1).all()
    return bool(is_crowded or is_ordered or SERIAL_NAME.fullmatch(column.name))


def is_phrase(column: Column) -> bool:
    """Whether it holds phrases, such as subject lines, and is not named as an id."""
    if column.kind is not Kind.TEXT or is_named_id(column):
        return False
    return any(" " in str(cell).strip() for cell in column.sample.to_pylist())


def counts_rows(column: Column) -> bool:
    """Whether it is a first column that runs 0, 1, 2 or 1, 2, 3."""
    if column.position != 0 or column.kind is not Kind.NUMBER or column.table.rows < 2:
        return False
    return bool(column.numbers[0] in (0, 1) and (np.diff(column.numbers) == 1).all())


def is_code(column: Column, numeric: list[Column]) -> bool:
    """Whether it is a first column of whole numbers that seldom repeat, and dwarf all others."""
    rows = column.table.rows
    if column.position != 0 or not column.is_discrete or rows < ENOUGH_ROWS:
        return False
    others = [other for other in numeric if other is not column and len(other.sample_numbers)]
    if not others or not len(column.sample_numbers):
        return False
    largest_other = max(np.abs(other.sample_numbers).max() for other in others)
    if column.sample_numbers.min() <= CODE_MAGNITUDE * largest_other:
        return False
    return column.distinct > CODE_DISTINCT_SHARE * rows
