"""Which column evidently holds the labels. Where there is real doubt, the user is asked."""

import numpy as np
import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.readers import arrow_types, cells
from ann_knn.readers.inference.column import Column, Kind

ENOUGH_ROWS = 10  # fewer may count up, or all differ, by chance
LISTED_RIVALS = 5  # in a message
# These three are rules of thumb, not measured values.
ROWS_A_MIRRORED_CLASS = 5  # with fewer, two columns may pair off by chance
FEWER_VALUES_SHARE = 0.7  # a label has at most this share of the values of a typical feature
LAST_COLUMN_ADVANTAGE = 3  # the last column wins over a first that has so many times its values


def is_named_label(column: Column) -> bool:
    """Whether the header calls it a label."""
    return bool(cells.LABEL_NAME.fullmatch(column.name))


def is_split(column: Column) -> bool:
    """Whether it says which fold or split each row is in."""
    return column.name.lower() in cells.SPLIT_NAMES and column.is_discrete


def repeats_label(column: Column, label: Column) -> bool:
    """Whether a column is the label under other values, which would leak it."""
    # The sample rules most columns out without their being read.
    if column.kind is Kind.NUMBER and column.distinct_in_sample > label.distinct:
        return False
    if column.distinct != label.distinct or label.distinct < 2:
        return False
    both = pa.table({"column": column.cells, "label": label.cells})
    pairs = both.group_by(["column", "label"]).aggregate([])
    if len(pairs) != label.distinct:
        return False
    is_copy = column.cells.type == label.cells.type and column.cells.equals(label.cells)
    return is_copy or label.distinct <= column.table.rows // ROWS_A_MIRRORED_CLASS


def find_label(columns: list[Column], has_other_features: bool) -> Column | None:
    """By its name, else the only text that repeats, else whole numbers that stand out.

    With `has_other_features`, none of these columns is needed as a feature.
    """
    if not columns or (len(columns) == 1 and not has_other_features):
        return None
    columns = [column for column in columns if not is_split(column)]
    named = _named_as_labels(columns)
    likely = named or _repeating_text(columns)

    if not _is_evident(likely, named, columns, has_other_features):
        others = [column for column in columns if column not in likely]
        numeric = [column for column in others if column.kind is Kind.NUMBER]
        if has_other_features:
            numbered = [column for column in numeric if _could_be_classes(column)]
        else:
            numbered = _numbered_at_edges(numeric, ask_if_unsure=not likely)
        if numbered:
            likely = [column for column in likely if column.distinct > 1] + numbered
    if not likely:
        return None

    # Names read better than their numbers.
    best, *runners_up = sorted(likely, key=lambda column: column.kind is not Kind.TEXT)
    rivals = [column for column in runners_up if not repeats_label(column, best)]
    if rivals:
        listed = " or ".join(map(str, [best, *rivals[:LISTED_RIVALS]]))
        raise InputError(
            f"In {best.table.path}, {listed} could be the label. "
            "Name it with --label, or give --no-label."
        )
    return best


def _named_as_labels(columns: list[Column]) -> list[Column]:
    """The columns that their names, or the format's convention, mark as labels."""
    named = [column for column in columns if is_named_label(column)]
    has_x = any(column.name.lower() == "x" for column in columns)
    if not named and not has_x:  # beside x, y is a coordinate
        named_y = [column for column in columns if column.name.lower() == "y"]
        named = [column for column in named_y if _could_be_classes(column)]
    return named or [column for column in columns if column.position == column.table.label_column]


def _is_evident(
    likely: list[Column], named: list[Column], columns: list[Column], has_other_features: bool
) -> bool:
    """Whether the likely columns need not be weighed against columns of whole numbers."""
    # A category is as often a feature as a label.
    if any("category" not in column.name.lower() for column in named):
        return True
    if not likely:
        return False
    if likely[-1] is columns[-1] and likely[-1].distinct > 1:
        return True
    return has_other_features and likely[0].distinct > 1


def _repeating_text(columns: list[Column]) -> list[Column]:
    """The text columns most like classes. A tiny table may have one row for each."""
    texts = [column for column in columns if _holds_words(column) and not _is_mostly_empty(column)]
    if not texts:
        return []
    rows = texts[0].table.rows
    most_classes = max(rows // 2, min(rows - 1, ENOUGH_ROWS))
    repeating = [column for column in texts if 1 < column.distinct <= most_classes]
    return repeating or [column for column in texts if column.distinct == 1 or rows < ENOUGH_ROWS]


def _holds_words(column: Column) -> bool:
    type_ = column.sample.type
    if pa.types.is_temporal(type_) or arrow_types.is_uuid(type_):
        return False
    return column.kind is Kind.TEXT


def _is_mostly_empty(column: Column) -> bool:
    filled = [cell for cell in column.sample.to_pylist() if cell and str(cell).strip()]
    return 2 * len(filled) < len(column.sample)


def _could_be_classes(column: Column) -> bool:
    return column.is_discrete and 2 <= column.distinct <= max(2, column.table.rows // 2)


def _numbered_at_edges(numeric: list[Column], ask_if_unsure: bool) -> list[Column]:
    """The last and the first numeric column, as far as they could be the label."""
    last_and_first = dict.fromkeys(numeric[-1:] + numeric[:1])
    edges = [column for column in last_and_first if _could_be_classes(column)]
    if not edges:
        return []
    evident = [column for column in edges if _stands_out(column, numeric)]
    if len(evident) == 2:
        last, first = evident
        if LAST_COLUMN_ADVANTAGE * last.distinct <= first.distinct:
            return [last]
    if not ask_if_unsure:
        return evident

    # A first column with a name of its own, such as rooms, is as likely to be a feature.
    is_named_first = evident == numeric[:1] and bool(numeric[0].name) and len(numeric) > 1
    if evident and not is_named_first:
        return evident
    doubtful = evident or edges
    raise InputError(
        f"In {doubtful[0].table.path}, {' or '.join(map(str, doubtful))} could be the label or a "
        f"feature. Give --label {doubtful[0].position + 1}, or --no-label."
    )


def _stands_out(column: Column, numeric: list[Column]) -> bool:
    """Whether it has the only whole numbers, or clearly fewer values than the others have."""
    others = [other for other in numeric if other is not column]
    if not any(other.is_discrete for other in others):
        return True
    typical = np.median([other.distinct_in_sample for other in others])
    return bool(column.distinct_in_sample <= FEWER_VALUES_SHARE * typical)
