"""Delimited text. PyArrow parses it, once its first lines have shown how it was saved."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ann_knn.errors import InputError
from ann_knn.readers import arrow_types, cells
from ann_knn.readers.formats import dialect, float_columns
from ann_knn.readers.formats.dialect import Row
from ann_knn.readers.formats.text import (
    HEAD_LINES,
    LONGEST_LINE,
    Record,
    TextFile,
    has_stray_quotes,
    split_lines,
    split_records,
)
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.table import EMBED_HINT, Layout, ReadOptions

TOTAL = re.compile(r"(?i)\s*(grand )?totals?:?\s*")
DECIMAL_MARK_COLUMNS = 200  # searched for the mark; all of a very wide table would be slow


def read_delimited(path: Path, options: ReadOptions, layout: Layout | None) -> RawTable:
    """CSV, TSV and their like. What PyArrow would split wrongly is split in Python first."""
    text = TextFile.from_path(path, options.encoding)
    head = text.head()
    text = replace(text, delimiter=dialect.find_delimiter(head))
    if text.delimiter != " " and not has_stray_quotes(head, text.delimiter):
        raw = _parse_if_well_formed(text, options, layout)
        if raw is not None:
            return raw

    split = split_lines if has_stray_quotes(text.lines(), text.delimiter) else split_records
    rows: Iterator[Row] = (record.cells for record in split(text.lines(), text.delimiter))
    if text.delimiter == " ":
        rows = _without_comments(rows)
    return parse(TextFile.from_rows(path, rows), options, layout)


def parse(text: TextFile, options: ReadOptions, layout: Layout | None) -> RawTable:
    """The table in well-formed text, without its title, blank rows and totals."""
    head = list(islice(text.records(), HEAD_LINES))
    if not head:
        raise InputError(f"{text.path} is empty. Give a file with one row of numbers a line.")
    head_rows = [record.cells for record in head]
    later_rows = head_rows[len(head) // 2 :]
    width = Counter(map(len, later_rows)).most_common(1)[0][0]
    start, header = dialect.find_header(head_rows, width, options, layout)
    if start == len(head):
        raise InputError(f"{text.path} has a header but no rows. Add one row of numbers a line.")

    first_rows = head_rows[start:]
    first_cells = (cell for row in first_rows for cell in row[:DECIMAL_MARK_COLUMNS])
    decimal = options.decimal or cells.decimal_mark(first_cells)
    floats: set[int] = set()
    if decimal != ",":
        typical = [row for row in first_rows[: dialect.TYPICAL_ROWS] if len(row) == width]
        floats = float_columns.find(typical, width, header, options, layout)

    body = Body(text, skipped_lines=head[start - 1].line if start else 0, width=width)
    try:
        table = body.read(floats)
    except pa.ArrowInvalid:
        # Some cell is no number. As text, it can be named or left out.
        table = body.read(floats=set())
    table = _without_total(_without_blank_rows(table))
    used = _used_columns(table, header)
    return RawTable.in_memory(
        text.path,
        table.select(used),
        header=header and [header[position] for position in used],
        locate=body.locate,
        decimal=decimal,
        typed=False,
    )


@dataclass(frozen=True)
class Body:
    """The rows of a text table, below its title and header."""

    text: TextFile
    skipped_lines: int
    width: int

    def read(self, floats: set[int]) -> pa.Table:
        """All rows, with these columns as floats and the others as text."""
        with suppress(pa.ArrowInvalid):
            return self._read_csv(floats, on_ragged_row=None)

        # PyArrow prints a traceback if it cannot decode a row for the handler, so decode first.
        for _ in self.text.lines():
            pass
        ragged_rows = []

        def skip_comments(row: arrow_csv.InvalidRow) -> str:
            records = list(split_records([row.text], self.text.delimiter))
            if not records or dialect.is_blank_or_comment(records[0].cells, self.width):
                return "skip"
            ragged_rows.append(row)
            return "error"

        try:
            return self._read_csv(floats, skip_comments)
        except pa.ArrowInvalid:
            if ragged_rows or not floats:
                self._refuse_ragged_row()
            raise

    def locate(self, row: int) -> str:
        """The line of a row. Only messages need it, so it is found by reading again."""
        record = next(islice(self._records(), row, None))
        return f"{self.text.unit} {record.line}"

    def _read_csv(
        self, floats: set[int], on_ragged_row: Callable[[arrow_csv.InvalidRow], str] | None
    ) -> pa.Table:
        types = {
            str(position): pa.float64() if position in floats else pa.string()
            for position in range(self.width)
        }
        reading = arrow_csv.ReadOptions(
            block_size=LONGEST_LINE,
            skip_rows=self.skipped_lines,
            column_names=list(types),
            encoding=self.text.encoding,
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self.text.delimiter,
            newlines_in_values=True,
            invalid_row_handler=on_ragged_row,
        )
        converting = arrow_csv.ConvertOptions(column_types=types, null_values=cells.MISSING)
        with self.text.open() as file:
            return arrow_csv.read_csv(file, reading, parsing, converting)

    def _records(self) -> Iterator[Record]:
        for record in self.text.records():
            is_below_header = record.line > self.skipped_lines
            if is_below_header and not dialect.is_blank_or_comment(record.cells, self.width):
                yield record

    def _refuse_ragged_row(self) -> None:
        for line, row in self._records():
            if len(row) != self.width:
                has_numbers = len([cell for cell in row if cells.is_value(cell)]) > len(row) / 2
                raise InputError(
                    f"{self.text.path}, {self.text.unit} {line} has {len(row)} cells where most "
                    f"have {self.width}. Correct it or remove it."
                    + ("" if has_numbers else f" {EMBED_HINT}")
                ) from None


def _parse_if_well_formed(
    text: TextFile, options: ReadOptions, layout: Layout | None
) -> RawTable | None:
    """The table, or None if it has quotes that PyArrow misreads."""
    try:
        raw = parse(text, options, layout)
    except pa.ArrowInvalid:
        return None  # PyArrow sees no quote that follows a space, as in 1, "x, y"
    except InputError:
        if has_stray_quotes(text.lines(), text.delimiter):
            return None
        raise
    # The search for stray quotes is slow, so it waits for a cell that may have swallowed rows.
    if _has_line_breaks(raw) and has_stray_quotes(text.lines(), text.delimiter):
        return None
    return raw


def _has_line_breaks(raw: RawTable) -> bool:
    types = raw.sample.schema.types
    texts = [position for position, type_ in enumerate(types) if arrow_types.is_text(type_)]
    columns = raw.read_columns(texts).columns
    return any(pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py() for column in columns)


def _without_comments(rows: Iterator[Row]) -> Iterator[Row]:
    """Rows that were split at spaces, with comments made blank so that lines keep their numbers."""
    previous: Row = []
    for row, following in pairwise(chain(rows, [[]])):
        if row[:1] == ["#"] and not _has_same_numbers(row, following or previous):
            row = row[1:] if _is_commented_header(row, following) else []
        previous = row
        yield row


def _has_same_numbers(row: Row, neighbour: Row) -> bool:
    """Whether two rows have numbers in the same places, so that a # in one is just a word."""
    numeric = list(map(cells.is_number, row))
    return any(numeric) and numeric == list(map(cells.is_number, neighbour))


def _is_commented_header(row: Row, following: Row) -> bool:
    """np.savetxt writes its header as a comment, with a word for each column."""
    if len(row) != len(following) + 1:
        return False
    return any(map(cells.is_number, following)) and not any(map(cells.is_number, row))


def _blank_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if arrow_types.is_text(column.type):
        return pc.equal(pc.utf8_trim_whitespace(column), "")
    return column.is_null()


def _without_blank_rows(table: pa.Table) -> pa.Table:
    blank = _blank_cells(table[0])
    for column in table.columns[1:]:
        if not pc.any(blank).as_py():
            return table
        blank = pc.and_(blank, _blank_cells(column))
    return table.filter(pc.invert(blank))


def _without_total(table: pa.Table) -> pa.Table:
    """A last row that starts with Total, as no other row does, sums the rows above it."""
    first_column = table[0]
    if len(table) <= 2 or not arrow_types.is_text(first_column.type):
        return table
    last_cell = first_column[-1]
    if not TOTAL.fullmatch(last_cell.as_py()):
        return table
    occurrences = pc.sum(pc.equal(first_column, last_cell)).as_py()
    return table[:-1] if occurrences == 1 else table


def _used_columns(table: pa.Table, header: Row | None) -> range:
    """All but the empty columns that spreadsheets save at the edges."""
    used = [
        position
        for position, column in enumerate(table.columns)
        if (header and header[position]) or not pc.all(_blank_cells(column)).as_py()
    ]
    return range(used[0], used[-1] + 1)
