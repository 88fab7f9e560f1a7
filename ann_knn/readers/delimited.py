"""Delimited text. PyArrow parses it, once its first lines have shown how it was saved."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ann_knn.errors import InputError
from ann_knn.readers import arrow_types, cells
from ann_knn.readers.cells import is_number
from ann_knn.readers.sheet import GLANCE, Sheet
from ann_knn.readers.table import Choices, Layout
from ann_knn.readers.text import (
    LONGEST_LINE,
    Record,
    TextFile,
    filled,
    has_stray_quotes,
    split_lines,
    split_records,
)

DELIMITERS = "\t;,| "  # in order of preference: a file with tabs may have commas inside its cells
TOTAL = re.compile(r"(?i)\s*(grand )?totals?:?\s*")


def read_delimited(path: Path, choices: Choices, like: Layout | None) -> Sheet:
    text = TextFile.from_path(path, choices.encoding)
    head = text.head()
    text = replace(text, delimiter=_delimiter(head))
    if text.delimiter != " " and not has_stray_quotes(head, text.delimiter):
        try:
            sheet = parse(text, choices, like)
        except pa.ArrowInvalid:
            pass  # PyArrow sees no quote that follows a space, as in 1, "x, y"
        except InputError:
            if not has_stray_quotes(text.lines(), text.delimiter):
                raise
        else:
            if not (_has_line_breaks(sheet) and has_stray_quotes(text.lines(), text.delimiter)):
                return sheet
    split = split_lines if has_stray_quotes(text.lines(), text.delimiter) else split_records
    rows: Iterator[list[str]] = (record.cells for record in split(text.lines(), text.delimiter))
    if text.delimiter == " ":
        rows = _without_comments(rows)
    return parse(TextFile.from_rows(path, rows), choices, like)


def _has_line_breaks(sheet: Sheet) -> bool:
    texts = [at for at, type_ in enumerate(sheet.glance.schema.types) if arrow_types.is_text(type_)]
    columns = next(sheet.fetch(texts, 0, sheet.rows)).columns
    return any(pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py() for column in columns)


def _without_comments(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """np.savetxt writes its header as a comment, a word for each column."""
    previous: list[str] = []
    for row, following in pairwise(chain(rows, [[]])):
        if row[:1] == ["#"] and not _is_word(row, following or previous):
            names = len(row) == len(following) + 1 and any(map(is_number, following))
            row = row[1:] if names and not any(map(is_number, row)) else []
        previous = row
        yield row


def _is_word(row: list[str], neighbour: list[str]) -> bool:
    """Whether a # is the first cell of a row, among rows that start with words."""
    pattern = list(map(is_number, row))
    return any(pattern) and pattern == list(map(is_number, neighbour))


def parse(text: TextFile, choices: Choices, like: Layout | None) -> Sheet:
    head = list(islice(text.records(), GLANCE))
    if not head:
        raise InputError(f"{text.path} is empty. Give a file with one row of numbers a line.")
    width = Counter(len(row) for _, row in head[len(head) // 2 :]).most_common(1)[0][0]
    start, header = _top(head, width, choices, like)
    if start == len(head):
        raise InputError(f"{text.path} has a header but no rows. Add one row of numbers a line.")
    skip, body = head[start - 1][0] if start else 0, [row for _, row in head[start:]]
    decimal = choices.decimal or cells.decimal_mark(cell for row in body for cell in row[:200])

    # Labels and ids must stay as typed. Other numbers are far quicker to parse as numbers.
    sample = [row for row in body[:20] if len(row) == width]
    numeric = _numeric(sample)
    typed = {at for at in numeric if not any(cells.is_boolean(r[at]) for r in sample)}
    typed -= _maybe_labels(sample, width, header, choices, like)
    if any(cells.VECTOR.match(row[at]) for at in numeric for row in sample):
        typed = set()  # beside vectors, numbers are metadata
    try:
        table = _parsed(text, skip, width, set() if decimal == "," else typed)
    except pa.ArrowInvalid:  # some cell is no number; as text, it can be named or left out
        table = _parsed(text, skip, width, set())

    def place(row: int) -> str:
        return f"{text.unit} {next(islice(_rows(text, skip, width), row, None))[0]}"

    table = _without_total(_without_blanks(table))
    used = [at for at in range(width) if (header and header[at]) or not _blank(table[at], True)]
    kept = slice(used[0], used[-1] + 1)  # spreadsheets save empty columns at the edges
    table = table.select(range(width)[kept])
    return Sheet.of(
        text.path, table, header=header and header[kept], place=place, decimal=decimal, typed=False
    )


def _parsed(text: TextFile, skip: int, width: int, typed: set[int]) -> pa.Table:
    ragged = []

    def on_ragged(row: Any) -> str:
        ragged.append(
            not _is_aside(
                next(split_records([row.text], text.delimiter), Record(0, [])).cells, width
            )
        )
        return "error" if ragged[-1] else "skip"

    types = {str(at): pa.float64() if at in typed else pa.string() for at in range(width)}

    def read(handler: Any) -> pa.Table:
        with text.open() as file:
            return arrow_csv.read_csv(
                file,
                arrow_csv.ReadOptions(
                    block_size=LONGEST_LINE,
                    skip_rows=skip,
                    column_names=list(types),
                    encoding=text.encoding,
                ),
                arrow_csv.ParseOptions(
                    delimiter=text.delimiter, newlines_in_values=True, invalid_row_handler=handler
                ),
                arrow_csv.ConvertOptions(column_types=types, null_values=cells.MISSING),
            )

    with suppress(pa.ArrowInvalid):
        return read(None)
    # PyArrow prints a traceback if it cannot decode a row for the handler, so decode all first.
    deque(text.lines(), maxlen=0)
    try:
        return read(on_ragged)
    except pa.ArrowInvalid:
        if typed and not any(ragged):
            raise
        for line, row in _rows(text, skip, width):  # this also names a fault of the encoding
            if len(row) != width:
                raise InputError(
                    f"{text.path}, {text.unit} {line} has {len(row)} cells where most have "
                    f"{width}. Correct it or remove it."
                ) from None
        raise


def _rows(text: TextFile, skip: int, width: int) -> Iterator[Record]:
    return (line for line in text.records() if line.line > skip and not _is_aside(line[1], width))


def _is_aside(row: list[str], width: int) -> bool:
    """A blank line or a comment."""
    return not any(map(str.strip, row)) or (len(row) != width and row[0].startswith("#"))


def _delimiter(head: list[str]) -> str:
    """The first that splits most lines."""
    if all(re.match(r"\s*(\[[^\]]*\]\s*)?$", line) for line in head[1:] or head):
        return "\t"  # a vector on each line
    for delimiter in DELIMITERS:
        split = split_lines if has_stray_quotes(head, delimiter) else split_records
        widths = [
            len(row) for _, row in filled(split(head, delimiter)) if not row[0].startswith("#")
        ]
        if 2 * sum(width > 1 for width in widths) > len(widths):
            return delimiter
    return "\t"


def _numeric(rows: list[list[str]]) -> set[int]:
    """The columns that hold mostly numbers or vectors."""

    def mostly(column: tuple[str, ...]) -> bool:
        present = [cell for cell in column if cell not in cells.MISSING]
        return 2 * sum(map(cells.is_value, present)) > len(present)

    return {at for at, column in enumerate(zip(*rows, strict=True)) if mostly(column)}


def _top(
    head: list[Record], width: int, choices: Choices, like: Layout | None
) -> tuple[int, list[str] | None]:
    """Where the rows start, below any title and header, and that header."""
    rows = [row for _, row in head]
    usual = [row for row in rows[len(rows) // 2 :][:20] if len(row) == width]
    numeric = _numeric(usual)
    used = max(max(at for at, cell in enumerate(row) if cell) + 1 for row in usual)
    fullest = max(sum(map(bool, row)) for row in usual)

    def is_title(row: list[str]) -> bool:
        words = [cell for cell in row if cell]
        short = (
            len(words) <= min(2, fullest - 2) or len(row) < min(used - 1, 3) or len(row) < used / 2
        )
        lone = len(words) == 1 and len(row) < width
        return _is_aside(row, width) or ((short or lone) and not cells.is_value(words[0]))

    start = next((at for at, row in enumerate(rows) if not is_title(row)), 0)
    first = rows[start]
    if len(first) == used - 1 and not any(map(is_number, first)):
        first = ["", *first]  # R writes no name above its row names
    if len(first) < used or any(first[width:]):
        return start, None  # the parser names it as a line of the wrong length
    first = (first + [""] * width)[:width]
    body = [row for row in rows[start + 1 :] if len(row) == width]
    if choices.header if choices.header is not None else _is_header(first, body, numeric, like):
        return start + 1, [first[0].removeprefix("# "), *first[1:]]  # as np.savetxt writes it
    return start, None


def _is_header(
    first: list[str], body: list[list[str]], numeric: set[int], like: Layout | None
) -> bool:
    if like and (like.header == first or (like.names and set(like.names) <= set(first))):
        return True
    if not body:
        return not any(map(cells.is_value, first))
    if not first[0] and [row[0] for row in body[:3]] in (["0", "1", "2"], ["1", "2", "3"]):
        return True  # above the index that pandas or R writes
    above = [first[at] for at in sorted(numeric)]
    numbers = [cell for cell in above if cells.is_value(cell)]
    gaps = (*cells.MISSING, "inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity")
    words = [cell for cell in above if not cells.is_value(cell) and cell not in gaps]
    if len(words) > len(numbers):  # fewer are typing errors in a row of data
        return True
    for at, cell in enumerate(first):
        named = cells.LABEL_NAME.fullmatch(cell) or (cell and cells.ID_NAME.fullmatch(cell))
        if named and all(row[at] != cell for row in body):
            return True
    # Wavelengths or years, beside a word that is not one of the classes below it.
    steps = np.diff([float(cell) for cell in numbers if re.fullmatch(cells.NUMBER, cell)])
    for at in set(range(len(first))) - numeric if len(steps) > 1 and len(set(steps)) == 1 else ():
        below = [row[at] for row in body]
        if steps[0] > 0 and first[at] not in below and len(set(below)) <= len(below) // 4:
            return True
    # pandas names columns 0, 1, 2...; a short row of small integers could be data, though.
    counts = len(numbers) >= 2 and numbers == [str(n) for n in range(len(numbers))]
    fractions = any("." in row[at] for row in body for at in numeric)
    return counts and (len(numbers) >= 5 or fractions or bool(words) or not first[0])


def _maybe_labels(
    rows: list[list[str]],
    width: int,
    header: list[str] | None,
    choices: Choices,
    like: Layout | None,
) -> set[int]:
    """Every column that is not plainly a feature."""
    edges = {*range(min(width, 4)), *range(max(0, width - 4), width)}
    places = {at for at in edges if not any(re.search(r"\.0*[1-9]", row[at]) for row in rows)}
    names = {cells.folded(name) for name in (*choices.columns, *cells.SPLIT_NAMES)}
    places |= {int(name) - 1 for name in names if name.isdecimal()}
    for at in (like.label, like.id, *like.metadata) if like else ():
        if like and at is not None:
            places |= {at, at - 1}
            names |= {cells.folded(like.header[at])} if like.header else set()
    for at, name in enumerate(header or ()):
        if (
            cells.folded(name) in names
            or cells.LABEL_NAME.fullmatch(name)
            or cells.ID_NAME.fullmatch(name)
        ):
            places.add(at)
    return places


def _blank(column: pa.ChunkedArray, all_of_it: bool = False) -> Any:
    blank = (
        pc.equal(pc.utf8_trim_whitespace(column), "")
        if arrow_types.is_text(column.type)
        else column.is_null()
    )
    return pc.all(blank).as_py() if all_of_it else blank


def _without_blanks(table: pa.Table) -> pa.Table:
    blank = _blank(table[0])
    for column in table.columns[1:]:
        if not pc.any(blank).as_py():
            return table
        blank = pc.and_(blank, _blank(column))
    return table.filter(pc.invert(blank))


def _without_total(table: pa.Table) -> pa.Table:
    """A last row that starts with Total, as no other row does, sums the rows above it."""
    first = table[0]
    if len(table) > 2 and arrow_types.is_text(first.type) and TOTAL.fullmatch(first[-1].as_py()):
        return table[:-1] if pc.sum(pc.equal(first, first[-1])).as_py() == 1 else table
    return table
