"""The columns of a text table that can be parsed straight to floats, which is far quicker.

Whatever may turn out to be a label, an id or metadata must stay as it was typed.
"""

import re

from ann_knn.readers import cells
from ann_knn.readers.formats import dialect
from ann_knn.readers.formats.dialect import Row
from ann_knn.readers.table import Layout, ReadOptions

EDGE_COLUMNS = 4  # at either end, where a label or an id without a name is found


def find(
    rows: list[Row], width: int, header: Row | None, options: ReadOptions, layout: Layout | None
) -> set[int]:
    """The positions of the columns that these first rows show to be plain features."""
    positions = dialect.value_columns(rows)
    if any(cells.is_vector(row[position]) for position in positions for row in rows):
        return set()  # beside vectors, numbers are metadata
    plain = set()
    for position in positions - _columns_with_roles(header, options, layout):
        column = [row[position] for row in rows]
        is_at_edge = position < EDGE_COLUMNS or position >= width - EDGE_COLUMNS
        if is_at_edge and not any(map(_has_fraction, column)):
            continue
        if not any(map(cells.is_boolean, column)):
            plain.add(position)
    return plain


def _has_fraction(cell: str) -> bool:
    return bool(re.search(r"\.0*[1-9]", cell))


def _columns_with_roles(
    header: Row | None, options: ReadOptions, layout: Layout | None
) -> set[int]:
    """The columns that the user, the training file or their own name may give a role."""
    names = {cells.normalized_name(name) for name in (*options.columns, *cells.SPLIT_NAMES)}
    positions = {int(name) - 1 for name in names if name.isdecimal()}
    if layout:
        for position in (layout.label, layout.id, *layout.metadata):
            if position is None:
                continue
            # A file that leaves the label out has its later columns one to the left.
            positions |= {position, position - 1}
            if layout.header:
                names.add(cells.normalized_name(layout.header[position]))
    for position, name in enumerate(header or ()):
        is_telling = cells.LABEL_NAME.fullmatch(name) or cells.ID_NAME.fullmatch(name)
        if is_telling or cells.normalized_name(name) in names:
            positions.add(position)
    return positions
