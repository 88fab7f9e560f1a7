"""How a text table was saved, as its first rows show: its delimiter, title and header.

PyArrow parses the text, and has no sniffer. DuckDB's is no substitute: it knows no spaces, splits
`1,5;2,5` at the commas, and can take every row for a title when the last has a cell too many.
"""

import re
from itertools import pairwise

from ann_knn.readers import cells
from ann_knn.readers.formats import text
from ann_knn.readers.table import Layout, ReadOptions

Row = list[str]

DELIMITERS = "\t;,| "  # in order of preference: a file with tabs may have commas inside its cells
TYPICAL_ROWS = 20  # enough for a majority in each column, and quick on thousands of columns
INFINITIES = ("inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity")
TITLE_CELLS = 2  # as in "Flowers, 2020"
ROWS_A_CLASS = 4  # text with this many rows for each value is taken for classes
NUMBERED_COLUMNS = 5  # 0, 1, 2, 3, 4 is too long a run to be a row of data by chance


def find_delimiter(head: list[str]) -> str:
    """The first delimiter that splits most of these lines."""
    if all(re.match(r"\s*(\[[^\]]*\]\s*)?$", line) for line in head[1:] or head):
        return "\t"  # a vector on each line
    for delimiter in DELIMITERS:
        split = text.split_lines if text.has_stray_quotes(head, delimiter) else text.split_records
        rows = [record.cells for record in text.filled(split(head, delimiter))]
        rows = [row for row in rows if not row[0].startswith("#")]
        split_rows = [row for row in rows if len(row) > 1]
        if len(split_rows) > len(rows) / 2:
            return delimiter
    return "\t"


def is_blank_or_comment(row: Row, width: int) -> bool:
    """Whether a row is no data. One that starts with # is data if it has all its cells."""
    if not any(map(str.strip, row)):
        return True
    return len(row) != width and row[0].startswith("#")


def value_columns(rows: list[Row]) -> set[int]:
    """The positions of the columns that hold mostly numbers, booleans or vectors."""
    positions = set()
    for position, column in enumerate(zip(*rows, strict=True)):
        present = [cell for cell in column if cell not in cells.MISSING]
        values = [cell for cell in present if cells.is_value(cell)]
        if len(values) > len(present) / 2:
            positions.add(position)
    return positions


def find_header(
    rows: list[Row], width: int, options: ReadOptions, layout: Layout | None
) -> tuple[int, Row | None]:
    """How many of these rows come before the data, and the header if one of them is that."""
    later_rows = rows[len(rows) // 2 :]
    typical = [row for row in later_rows[:TYPICAL_ROWS] if len(row) == width]
    used_width = max(map(_used_width, typical))
    most_filled = max(len(_filled_cells(row)) for row in typical)
    start = 0
    for number, row in enumerate(rows):
        if not _is_title(row, width, used_width, most_filled):
            start = number
            break

    first = rows[start]
    if len(first) == used_width - 1 and not any(map(cells.is_number, first)):
        first = ["", *first]  # R writes no name above its row names
    if len(first) < used_width or any(first[width:]):
        return start, None  # the parser names it as a line of the wrong length
    first = (first + [""] * width)[:width]

    is_header = options.header
    if is_header is None:
        body = [row for row in rows[start + 1 :] if len(row) == width]
        named = {cells.normalized_name(name) for name in options.columns if not name.isdecimal()}
        has_named = bool(named) and named <= set(map(cells.normalized_name, first))
        is_header = has_named or _is_header(first, body, value_columns(typical), layout)
    if not is_header:
        return start, None
    first[0] = first[0].removeprefix("# ")  # as np.savetxt writes it
    return start + 1, first


def _filled_cells(row: Row) -> Row:
    return [cell for cell in row if cell]


def _used_width(row: Row) -> int:
    return 1 + max(position for position, cell in enumerate(row) if cell)


def _is_title(row: Row, width: int, used_width: int, most_filled: int) -> bool:
    if is_blank_or_comment(row, width):
        return True
    words = _filled_cells(row)
    if cells.is_value(words[0]):
        return False
    # A header may lack one name, above the row names. A title lacks more.
    has_few_words = len(words) <= TITLE_CELLS and len(words) < most_filled - 1
    has_few_cells = len(row) <= TITLE_CELLS and len(row) < used_width - 1
    is_one_cell = len(words) == 1 and len(row) < width
    return has_few_words or has_few_cells or is_one_cell or len(row) < used_width / 2


def _is_header(first: Row, body: list[Row], numeric: set[int], layout: Layout | None) -> bool:
    if layout and _has_training_names(first, layout):
        return True
    if not body:
        return not any(map(cells.is_value, first))
    if not first[0] and [row[0] for row in body[:3]] in (["0", "1", "2"], ["1", "2", "3"]):
        return True  # above the index that pandas or R writes

    above_numbers = [first[position] for position in sorted(numeric)]
    numbers = [cell for cell in above_numbers if cells.is_value(cell)]
    gaps = (*cells.MISSING, *INFINITIES)
    words = [cell for cell in above_numbers if not cells.is_value(cell) and cell not in gaps]
    if len(words) > len(numbers):
        return True  # fewer are typing errors in a row of data
    if _names_label_or_id(first, body):
        return True
    if _rise_evenly(numbers) and names_classes(first, body, numeric):
        return True  # wavelengths or years

    # pandas names columns 0, 1, 2 and so on, but a short row of small integers could be data.
    if len(numbers) < 2 or numbers != [str(number) for number in range(len(numbers))]:
        return False
    has_fractions = any("." in row[position] for row in body for position in numeric)
    return len(numbers) >= NUMBERED_COLUMNS or has_fractions or bool(words) or not first[0]


def _has_training_names(first: Row, layout: Layout) -> bool:
    if layout.header == first:
        return True
    return bool(layout.names and set(layout.names) <= set(first))


def _names_label_or_id(first: Row, body: list[Row]) -> bool:
    for position, cell in enumerate(first):
        patterns = cells.LABEL_NAME, cells.ID_NAME, cells.TEXT_NAME
        is_name = cell and any(pattern.fullmatch(cell) for pattern in patterns)
        if is_name and all(row[position] != cell for row in body):
            return True
    return False


def _rise_evenly(texts: list[str]) -> bool:
    numbers = [float(text) for text in texts if re.fullmatch(cells.NUMBER, text)]
    steps = [high - low for low, high in pairwise(numbers)]
    return len(steps) > 1 and len(set(steps)) == 1 and steps[0] > 0


def names_classes(first: Row, body: list[Row], numeric: set[int]) -> bool:
    """Whether a word stands above a column of classes, and is not one of them."""
    for position in set(range(len(first))) - numeric:
        classes = {row[position] for row in body}
        if first[position] not in classes and len(classes) <= len(body) // ROWS_A_CLASS:
            return True
    return False
