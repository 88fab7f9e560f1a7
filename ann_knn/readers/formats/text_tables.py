"""Delimited files of texts to embed, in which commas, spaces and quotes are mostly just prose."""

from collections import Counter
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.readers import cells
from ann_knn.readers.formats import text_headers
from ann_knn.readers.formats.dialect import Row
from ann_knn.readers.formats.text import (
    Record,
    TextFile,
    filled,
    split_lines,
    split_records,
    unquoted,
)
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.sources import unpacked_name
from ann_knn.readers.table import Layout, ReadOptions
from ann_knn.support import texts

CSV_DELIMITERS = ",;|"
MAX_TITLES = 20  # rows
FASTTEXT_LABEL = "__label__"


def read_text_table(path: Path, options: ReadOptions, layout: Layout | None) -> RawTable:
    """A table, or a file with one text on each line."""
    text = TextFile.from_path(path, options.encoding)
    names = {texts.COLUMN, *options.columns, *(layout.header or () if layout else ())}
    names = {cells.normalized_name(name) for name in names if name and not name.isdecimal()}
    if _has_fasttext_labels(text):
        return _read_fasttext(text)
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
    has_header = _has_header(path, records, names) if options.header is None else options.header
    if has_header:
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


def _has_header(path: Path, records: list[Record], names: set[str]) -> bool:
    first, *body = (record.cells for record in records)
    is_table = unpacked_name(path).suffix.lower() in (".csv", ".tsv")
    if is_table and len(first) == 1 and cells.TEXT_NAME.fullmatch(first[0]):
        return True
    is_header = text_headers.is_header(first, body, names)
    if is_header is None and len(first) == 1 and not is_table:  # plain text has no header
        return False
    if is_header is None:
        raise InputError(
            f"{path}, line {records[0].line} could be the names of the columns or a row. "
            "Give --header or --no-header."
        )
    return is_header


def _has_fasttext_labels(text: TextFile) -> bool:
    head = [line for line in text.head() if line.strip()]
    marked = [line for line in head if FASTTEXT_LABEL in line]
    if 2 * len(marked) <= len(head):
        return False
    is_csv = unpacked_name(text.path).suffix.lower() == ".csv" and "," in marked[0].split()[0]
    has_header = FASTTEXT_LABEL not in head[0] and "\t" in head[0]
    return not (is_csv or has_header)


def _read_fasttext(text: TextFile) -> RawTable:
    """Each line is __label__, the label, and then the text."""
    lines = {
        number: line.split(None, 1) for number, line in enumerate(text.lines(), 1) if line.strip()
    }
    labels, contents = [], []
    for number, (label, *rest) in lines.items():
        content = "".join(rest).strip()
        if not label.startswith(FASTTEXT_LABEL) or FASTTEXT_LABEL in content:
            raise InputError(
                f"{text.path}, line {number} does not have one {FASTTEXT_LABEL} at its start. "
                "Give each text one label."
            )
        labels.append(label.removeprefix(FASTTEXT_LABEL))
        contents.append(content)
    table, numbers = pa.table({"label": labels, texts.COLUMN: contents}), list(lines)
    return RawTable.in_memory(
        text.path, table, locate=lambda row: f"line {numbers[row]}", typed=False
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

    tabbed = [line for line in head if "\t" in line]
    is_tsv = unpacked_name(text.path).suffix.lower() == ".tsv"
    is_quoted = any(line.startswith('"') for line in head)
    if len(tabbed) > len(head) / 2 or (is_tsv and (tabbed or is_quoted)) or evenness("\t") > 1 / 2:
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
    widths = {len(record.cells) for record in filled(by_line)}
    if len(widths) == 1 and widths != {1} and delimiter == "\t":
        bare = [
            Record(n, line.rstrip("\r\n").split("\t")) for n, line in enumerate(text.lines(), 1)
        ]
        is_bare = any(_has_bare_quote(cell) for record in bare for cell in record.cells)
        is_bare = is_bare and len({len(record.cells) for record in filled(bare)}) == 1
        return bare if is_bare else by_line
    try:
        return list(split_records(text.lines(), delimiter, strict=True))
    except ValueError:
        return by_line


def _has_bare_quote(cell: str) -> bool:
    """A program that quotes cells would have enclosed this one, so no quote in its file is one."""
    return '"' in cell and unquoted(cell.strip()) == cell.strip()


def _count_titles(records: list[Record], width: int, names: set[str]) -> int:
    """Rows at the top that have few cells filled are a title or names of groups, above a header."""
    filled_cells = (len(list(filter(None, record.cells))) for record in records[:MAX_TITLES])
    leading = list(takewhile(lambda count: count < width, filled_cells))
    for count in range(1, len(leading) + 1):
        first, *body = [r.cells for r in records[count:] if len(r.cells) == width] or [[]]
        if len(records[count:]) < 2 or len(records[count].cells) != width:
            continue
        is_below_title = max(leading[:count]) == 1 and text_headers.is_header(first, body, names)
        if is_below_title or text_headers.has_known_name(first, body, names):
            return count
    return 0
