"""Delimited files of texts to embed, in which commas, spaces and quotes are mostly just prose."""

from collections import Counter
from itertools import compress, takewhile
from pathlib import Path

import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.readers import cells
from ann_knn.readers.formats import dialect
from ann_knn.readers.formats.dialect import Row
from ann_knn.readers.formats.text import Record, TextFile, filled, split_lines, split_records
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.sources import unpacked_name
from ann_knn.readers.table import Layout, ReadOptions
from ann_knn.support import texts

CSV_DELIMITERS = ",;|"
LONGEST_NAME = 3  # words


def read_text_table(path: Path, options: ReadOptions, layout: Layout | None) -> RawTable:
    """A table, or a file with one text on each line."""
    text = TextFile.from_path(path, options.encoding)
    names = {texts.COLUMN, *options.columns, *(layout.header or () if layout else ())}
    names = {cells.normalized_name(name) for name in names if name and not name.isdecimal()}
    records = list(filled(_split(text, _find_delimiter(text, names))))
    if not records:
        raise InputError(f"{path} is empty. Give a file with one text a line.")
    width = Counter(len(record.cells) for record in records).most_common(1)[0][0]
    if options.header is not False:
        records = records[_count_titles(records, width, names) :]
    for line, row in records:
        if len(row) != width:
            raise InputError(
                f"{path}, line {line} has {len(row)} cells where most have {width}. "
                "Put quotes around a text that holds the delimiter."
            )

    header = None
    rows = [record.cells for record in records]
    is_table = unpacked_name(path).suffix.lower() in (".csv", ".tsv")
    names_only_column = is_table and width == 1 and cells.TEXT_NAME.fullmatch(rows[0][0])
    has_header = bool(names_only_column) or _is_header(rows[0], rows[1:], names)
    if has_header if options.header is None else options.header:
        header, rows, records = rows[0], rows[1:], records[1:]
    if not rows:
        raise InputError(f"{path} has a header but no rows. Add one text a line.")
    columns = [pa.array([row[place] for row in rows], pa.large_string()) for place in range(width)]
    return RawTable.in_memory(
        path,
        pa.table(columns, [str(place) for place in range(width)]),
        header=header,
        locate=lambda row: f"line {records[row].line}",
        decimal=options.decimal,
        typed=False,
    )


def _find_delimiter(text: TextFile, names: set[str]) -> str | None:
    """A tab, or a mark of CSV where the file's name or its header says that it is CSV."""
    head = [line for line in text.head() if line.strip()]

    def split(delimiter: str) -> list[Row]:
        return [record.cells for record in filled(split_records(head, delimiter))]

    def evenness(delimiter: str) -> float:
        """The share of the rows that have the usual number of cells, if that is several."""
        widths = Counter(map(len, split(delimiter)))
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        return count / widths.total() if width > 1 else 0

    if len([line for line in head if "\t" in line]) > len(head) / 2:
        return "\t"
    best = max(CSV_DELIMITERS, key=evenness)
    if unpacked_name(text.path).suffix.lower() == ".csv":
        return best
    if not evenness(best) or f"{best} " in head[0]:  # as in a sentence
        return None
    return best if any(cells.normalized_name(cell) in names for cell in split(best)[0]) else None


def _split(text: TextFile, delimiter: str | None) -> list[Record]:
    """A text may start with a quote that nothing closes, which must not swallow the next rows."""
    if delimiter is None:
        return [Record(number, [line]) for number, line in enumerate(text.lines(), 1)]
    by_line = list(split_lines(text.lines(), delimiter))
    is_even = len({len(record.cells) for record in filled(by_line)}) == 1
    if is_even and delimiter == "\t":
        return by_line
    try:
        return list(split_records(text.lines(), delimiter, strict=True))
    except ValueError:
        return by_line


def _count_titles(records: list[Record], width: int, names: set[str]) -> int:
    """Rows of one cell at the top are a title, if a header follows them."""
    is_title = (len(list(filter(None, record.cells))) == 1 for record in records)
    count = len(list(takewhile(bool, is_title)))
    rows = [record.cells for record in records[count:] if len(record.cells) == width]
    return count if count and rows and _is_header(rows[0], rows[1:], names) else 0


def _is_header(first: Row, body: list[Row], names: set[str]) -> bool:
    if not body:
        return len(first) > 1 and any(cells.normalized_name(cell) in names for cell in first)
    columns = list(zip(*body, strict=True))
    is_new = [cell not in column for cell, column in zip(first, columns, strict=True)]
    for cell in compress(first, is_new):
        is_usual = cells.LABEL_NAME.fullmatch(cell) or (cell and cells.ID_NAME.fullmatch(cell))
        if cells.normalized_name(cell) in names or (is_usual and len(first) > 1):
            return True
    if len(first) == 1 or not all(is_new) or max(map(_words, first)) > LONGEST_NAME:
        return False
    numeric = dialect.value_columns(body[: dialect.TYPICAL_ROWS])
    if any(cells.is_value(first[place]) for place in numeric):
        return False
    # One word stands above a column that has nothing but phrases.
    names_prose = any(
        _words(cell) == 1 and min(map(_words, filter(None, column)), default=0) > 1
        for cell, column in zip(first, columns, strict=True)
    )
    is_named = any(map(cells.TEXT_NAME.fullmatch, first))
    return names_prose or is_named or bool(numeric) or dialect.names_classes(first, body, numeric)


def _words(cell: str) -> int:
    return len(cell.split())
