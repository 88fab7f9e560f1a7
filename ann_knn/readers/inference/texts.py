"""Which column holds the texts to embed."""

import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.errors import InputError
from ann_knn.readers import arrow_types, cells
from ann_knn.readers.inference.column import Column, Kind
from ann_knn.readers.inference.roles import Roles
from ann_knn.readers.table import Layout
from ann_knn.support.texts import COLUMN

MIN_WORDS = 2.5  # in an average cell of prose
COUNTED_CHARACTERS = 1000  # of each cell


def assign(roles: Roles, layout: Layout | None) -> None:
    """Take the training file's column, or else one that is named as text, or else the longest."""
    if not roles.texts:
        trained = [_as_in_training(roles, layout, at) for at in (layout.features if layout else ())]
        roles.texts = list(
            map(roles.take, [each for each in trained if each] or [_most_likely(roles)])
        )
    roles.features = list(roles.texts)


def joined(columns: list[Column]) -> pa.Array:
    """Return each row's texts, with a line break between those that are not empty."""
    cells = [column.as_text().fill_null("").combine_chunks() for column in columns]
    if len(cells) == 1:
        return cells[0]
    rows = zip(*(each.to_pylist() for each in cells), strict=True)
    return pa.array(["\n".join(filter(None, row)) for row in rows], pa.large_string())


def find_prose(columns: list[Column]) -> Column | None:
    """Return a column of sentences, which the user may have meant to search by."""
    texts = [column for column in columns if column.kind is Kind.TEXT and _holds_text(column)]
    longest = max(texts, key=_length, default=None)
    if longest is None:
        return None
    return longest if _is_prose(longest) or cells.TEXT_NAME.fullmatch(longest.name) else None


def _as_in_training(roles: Roles, layout: Layout | None, position: int) -> Column | None:
    """By name, or else by position, unless the sentences plainly stand elsewhere."""
    if layout is None:
        return None
    if layout.header and roles.table.header:
        name = cells.normalized_name(layout.header[position])
        return next((c for c in roles.unassigned if cells.normalized_name(c.name) == name), None)
    if roles.table.header or layout.width != len(roles.columns):
        return None
    column = roles.columns[position]
    has_moved = (
        len(layout.features) == 1
        and not _is_prose(column)
        and find_prose(roles.unassigned) is not None
    )
    return column if column in roles.unassigned and not has_moved else None


def _most_likely(roles: Roles) -> Column:
    texts = [column for column in roles.unassigned if _holds_text(column)]
    if not texts:
        raise InputError(f"{roles.table.path} has no column of text. Name one with --text.")
    named = [column for column in texts if cells.TEXT_NAME.fullmatch(column.name)]
    named = [column for column in named if column.name.lower() == COLUMN] or named
    words = [column for column in texts if column.kind is Kind.TEXT]
    words = [column for column in words if not _holds_times(column)] or words
    return max(named or words or texts, key=_length)


def _holds_times(column: Column) -> bool:
    return cells.all_match(column.sample, r"|.{0,30}\d:\d\d.{0,15}|\d+[-/.]\d+[-/.]\d+")


def _holds_text(column: Column) -> bool:
    return arrow_types.is_text(column.sample.type)


def _is_prose(column: Column) -> bool:
    return _holds_text(column) and _length(column)[0] >= MIN_WORDS


def _length(column: Column) -> tuple[float, float]:
    """The words, and then the bytes, of an average cell."""
    words = [
        cells.count_words(cell[:COUNTED_CHARACTERS])
        for cell in column.sample.drop_null().to_pylist()
    ]
    return sum(words) / max(1, len(words)), pc.mean(pc.binary_length(column.sample)).as_py() or 0
