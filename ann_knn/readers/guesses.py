"""What a column evidently is. Where there is real doubt, the user is asked."""

import numpy as np
import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.readers.arrow_types import is_uuid
from ann_knn.readers.cells import ID_NAME, LABEL_NAME, SERIAL_NAME, SPLIT_NAMES
from ann_knn.readers.sheet import Column

ENOUGH_ROWS = 10  # fewer may count up, or all differ, by chance


def is_named_label(column: Column) -> bool:
    return bool(LABEL_NAME.fullmatch(column.title))


def is_named_id(column: Column) -> bool:
    named = column.sheet.header and ID_NAME.fullmatch(column.title)
    return bool(named) and column.discrete and not is_named_label(column)


def is_nameless(column: Column) -> bool:
    """As is the index that pandas or R writes, which a real id should win over."""
    return column.title.lower() in ("", "unnamed: 0", "__index_level_0__", "index")


def is_id(column: Column) -> bool:
    """Distinct values that are named like ids, or that no measurement would give by chance."""
    rows = column.sheet.rows
    if column.sheet.id_column not in (None, column.at):
        return False
    if is_named_id(column) or column.at == column.sheet.id_column:
        return column.distinct == rows
    if not column.discrete or is_named_label(column):
        return False
    if rows < ENOUGH_ROWS:
        return rows >= 5 and counts_rows(column)
    if column.sort == "text":
        return column.at == 0 and column.distinct == rows
    if len(np.unique(column.sample)) < len(column.sheet.glance) or column.distinct < rows:
        return False
    steps, span = np.diff(column.numbers), np.ptp(column.numbers) + 1
    crowded = rows**2 / span >= min(20, rows)  # so many values in so little room would repeat
    ordered = (steps > 0).all() or (steps == -1).all()
    return bool(crowded or ordered or SERIAL_NAME.fullmatch(column.title))


def counts_rows(column: Column) -> bool:
    """A first column that runs 0, 1, 2 or 1, 2, 3."""
    if column.at or column.sort != "number" or column.sheet.rows < 2:
        return False
    return bool(column.numbers[0] in (0, 1) and (np.diff(column.numbers) == 1).all())


def is_code(column: Column, numeric: list[Column]) -> bool:
    """A first column of large whole numbers that seldom repeat, and dwarf all the others."""
    rows, others = (
        column.sheet.rows,
        [c.sample for c in numeric if c is not column and len(c.sample)],
    )
    if (
        column.at
        or not column.discrete
        or rows < ENOUGH_ROWS
        or not others
        or not len(column.sample)
    ):
        return False
    return bool(
        column.sample.min() > 100 * max(np.abs(sample).max() for sample in others)
        and column.distinct > 0.8 * rows
    )


def mirrors(column: Column, label: Column) -> bool:
    """Whether a column is the label under other values, which would leak it."""
    sheet = column.sheet
    if column.sort == "number" and len(np.unique(column.sample)) > label.distinct:
        return False
    if column.distinct != label.distinct or label.distinct < 2:
        return False
    pairs = pa.table([column.cells, label.cells], ["a", "b"]).group_by(["a", "b"]).aggregate([])
    same = column.cells.type == label.cells.type and column.cells.equals(label.cells)
    return len(pairs) == label.distinct and (same or label.distinct <= sheet.rows // 5)


def label(free: list[Column], beside_vectors: bool) -> Column | None:
    """By its name, else the only text that repeats, else whole numbers that stand out."""
    if len(free) <= (not beside_vectors):
        return None
    free, titles = [c for c in free if not is_split(c)], {column.title.lower() for column in free}
    named = [column for column in free if is_named_label(column)]
    if "x" not in titles:  # beside it, y is a coordinate
        named = named or [c for c in free if c.title.lower() == "y" and _holds_classes(c)]
    named = named or [column for column in free if column.at == column.sheet.label_column]
    likely = named or _repeating([column for column in free if _may_name_classes(column)])
    sure = any("category" not in column.title.lower() for column in named)
    last = likely and likely[-1] is free[-1] and likely[-1].distinct > 1
    if not (sure or last or (likely and beside_vectors and likely[0].distinct > 1)):
        numbered = _numbered(
            [c for c in free if c not in likely], beside_vectors, doubts=not likely
        )
        likely = [column for column in likely if column.distinct > 1 or not numbered] + numbered
    likely.sort(key=lambda column: column.sort != "text")  # names read better than their numbers
    if rivals := [column for column in likely[1:] if not mirrors(column, likely[0])]:
        raise InputError(
            f"In {free[0].sheet.path}, {' or '.join(map(str, [likely[0], *rivals[:5]]))} could be "
            "the label. Name it with --label, or give --no-label."
        )
    return likely[0] if likely else None


def is_split(column: Column) -> bool:
    return column.title.lower() in SPLIT_NAMES and column.discrete


def _may_name_classes(column: Column) -> bool:
    type_ = column.sheet.glance[column.at].type
    return column.sort == "text" and not (pa.types.is_temporal(type_) or is_uuid(type_))


def _repeating(texts: list[Column]) -> list[Column]:
    """The text columns most like classes. A tiny table may have one row for each."""
    rows = texts[0].sheet.rows if texts else 0
    most = max(rows // 2, min(rows - 1, ENOUGH_ROWS))
    repeating = [column for column in texts if 1 < column.distinct <= most]
    return repeating or [column for column in texts if column.distinct == 1 or rows < ENOUGH_ROWS]


def _holds_classes(column: Column) -> bool:
    return column.discrete and 2 <= column.distinct <= max(2, column.sheet.rows // 2)


def _numbered(free: list[Column], beside_vectors: bool, doubts: bool) -> list[Column]:
    """Columns of whole numbers that could be the label: the first and last, or any by a vector."""
    numeric = [column for column in free if column.sort == "number"]
    edges = numeric if beside_vectors else list(dict.fromkeys(numeric[-1:] + numeric[:1]))
    edges = [column for column in edges if _holds_classes(column)]
    if beside_vectors or not edges:
        return edges

    def stands_out(column: Column) -> bool:
        others = [other for other in numeric if other is not column]
        if not any(other.discrete for other in others):
            return True
        usual = np.median([len(np.unique(other.sample)) for other in others])
        return bool(len(np.unique(column.sample)) <= 0.7 * usual)

    evident = [column for column in edges if stands_out(column)]
    if len(evident) == 2 and 3 * evident[0].distinct <= evident[1].distinct:
        return evident[:1]  # labels usually come last
    if evident and not (
        doubts and evident == numeric[:1] and evident[0].title and len(numeric) > 1
    ):
        return evident
    if doubts:
        doubtful = evident or edges
        raise InputError(
            f"In {free[0].sheet.path}, {' or '.join(map(str, doubtful))} could be the label or a "
            f"feature. Give --label {doubtful[0].at + 1}, or --no-label."
        )
    return []
