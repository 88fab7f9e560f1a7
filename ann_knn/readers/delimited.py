"""Delimited text as a grid of cells, and cells as numbers or labels."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.dtypes import StringDType

from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.readers.table import open_bytes

DELIMITERS = "\t;,| "  # in order of preference: a file with tabs may have commas inside its cells
MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
UNUSABLE = MISSING | {"inf", "-inf", "infinity", "-infinity"}
LABEL_NAME = re.compile(r"labels?|class|target|category", re.IGNORECASE)
DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
GLANCE = 200  # rows to look at when guessing


@dataclass
class Grid:
    path: Path
    cells: Array
    lines: Array  # each row's line in the file
    header: list[str] | None = None

    @property
    def width(self) -> int:
        return int(self.cells.shape[1])

    def name(self, column: int) -> str:
        named = self.header and self.header[column]
        return f"column {named!r}" if named else f"column {column + 1}"

    @cached_property
    def glance(self) -> Array:
        return self.cells[:: -(-len(self.cells) // GLANCE)]

    @cached_property
    def decimal_comma(self) -> bool:
        """Whether some cell, such as 1,5, shows that commas do not separate thousands."""
        cells = self.glance[np.strings.find(self.glance, ",") >= 0].tolist()
        return any(DECIMAL_COMMA.fullmatch(c) and not THOUSANDS.fullmatch(c) for c in cells)

    def is_text(self, column: int) -> bool:
        cells = [cell for cell in self.glance[:, column].tolist() if cell.lower() not in MISSING]
        return 2 * sum(map(is_number, cells)) < len(cells)

    def numbers(self, columns: list[int]) -> Array:
        cells = self.cells[:, columns]
        if self.decimal_comma:
            cells = np.strings.replace(cells, ",", ".")
        try:
            values = cells.astype(np.float64)
            if np.isfinite(values).all():
                return values
        except ValueError:
            pass
        row, at = next(place for place, cell in np.ndenumerate(cells) if not _is_finite(cell))
        cell = self.cells[row, columns[at]]
        if (cells[:, at] == "").all():
            fault = "the whole column is empty. Fill it in"
        elif cell.lower() in MISSING:
            fault = "a value is missing. Fill it in, drop the line"
        else:
            fault = f"{cell[:40]!r} is not a plain, finite number. Correct it"
        raise InputError(
            f"{self._where(row, columns[at])}: {fault}, or leave the column out with "
            f"--ignore {columns[at] + 1}."
        )

    def values(self, column: int) -> Array:
        """Labels or ids: integers where that changes none of them, as it would 007; else text."""
        cells = self.cells[:, column].tolist()
        distinct = set(cells)
        gaps = {cell for cell in distinct if cell.lower() in MISSING}
        if not all(map(is_number, distinct - gaps)):  # among words, NA or None may be a class
            gaps &= {"", "?", "nan", "NaN"}
        if gaps:
            row = min(map(cells.index, gaps))
            raise InputError(
                f"{self._where(row, column)}: a value is missing. Fill it in or drop the line."
            )
        if all(re.fullmatch(r"[-+]?(0|[1-9]\d{0,17})([.,]0{1,2})?", cell) for cell in distinct):
            return np.array([int(re.split("[.,]", cell)[0]) for cell in cells])
        if all(re.fullmatch(r"-?\d\.\d+e\+\d\d", cell) for cell in distinct):  # from np.savetxt
            numbers = self.numbers([column])[:, 0]
            return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
        return np.array(cells, object)

    def _where(self, row: int, column: int) -> str:
        return f"{self.path}, line {self.lines[row]}, {self.name(column)}"


def is_number(cell: str) -> bool:
    return _is_finite(cell.replace(",", "."))


def is_fraction(cell: str) -> bool:
    return is_number(cell) and float(cell.replace(",", ".")) % 1 != 0


def _is_finite(cell: str) -> bool:
    try:
        return abs(float(cell)) < np.inf
    except ValueError:
        return False


def _open(path: Path) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", newline="")


def read_list(path: Path, expected: int) -> Array:
    """One label a line. A first line that is one too many, and unlike the rest, is a header."""
    with _open(path) as file:
        rows = [(line, "\t".join(row).strip()) for line, row in _rows(file, "\t")]
    cells = [cell for _, cell in rows]
    skip = len(cells) == expected + 1 and cells[0] not in cells[1:]
    if len(cells) - skip != expected:
        raise InputError(
            f"{path} has {len(cells)} labels for {expected} rows. "
            "Give one a line, and remove any header that looks like a label."
        )
    column = np.array(cells[skip:], StringDType())[:, None]
    values = Grid(path, column, np.array([line for line, _ in rows[skip:]])).values(0)
    if values.dtype == object and len(set(cells)) == len(cells) > 2 and "," in cells[-1]:
        raise InputError(f"{path} has several columns. Give a file with one label a line.")
    return values


def read_grid(path: Path) -> Grid:
    with _open(path) as file:
        head = list(islice(file, GLANCE))
        if head and re.fullmatch(r"\S+( +\d+:[-+.\de]+){2,}\s*", head[0]):
            raise InputError(
                f"{path} is in libsvm format, which is not read. Save it as .npz or CSV."
            )
        delimiter, width = _dialect(head)
        blocks, lines = [], []
        rows = _table_rows(path, _rows(chain(head, file), delimiter), width)
        while block := list(islice(rows, max(1, 100_000 // width))):
            lines += [line for line, _ in block]
            blocks.append(np.strings.strip(np.array([row for _, row in block], StringDType())))
    if not blocks:
        raise InputError(f"{path} is empty. Give a file with one row of numbers a line.")
    cells = np.concatenate(blocks)
    filled = (cells != "").any(axis=0)  # spreadsheets save empty columns at the edges
    cells = cells[:, filled.argmax() : len(filled) - filled[::-1].argmax()]
    if len(cells) > 1 and _is_header(
        cells[0].tolist(), body := Grid(path, cells[1:], np.array(lines[1:]))
    ):
        body.header = cells[0].tolist()
        return body
    if cells.shape[1] > 1 and len(cells) == 1 and not any(map(is_number, cells[0].tolist())):
        raise InputError(f"{path} has a header but no rows. Add one row of numbers a line.")
    return Grid(path, cells, np.array(lines))


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and cells, without blank lines."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


def _dialect(head: list[str]) -> tuple[str, int]:
    """The first delimiter that splits most lines, and the usual number of cells."""
    for delimiter in DELIMITERS:
        widths = [len(row) for _, row in _rows(head, delimiter) if not row[0].startswith("#")]
        split = [width for width in widths if width > 1]
        if 2 * len(split) > len(widths):
            return delimiter, Counter(split).most_common(1)[0][0]
    return "\t", 1


def _table_rows(
    path: Path, rows: Iterator[tuple[int, list[str]]], width: int
) -> Iterator[tuple[int, list[str]]]:
    """The rows of the table itself, without the title or comments above it."""
    started = False
    for line, row in rows:
        if not started and width > 1:
            filled = [cell for cell in row if cell.strip()]
            title = (
                len(filled) == 1 and (len(row) < width or width > 2) and not is_number(filled[0])
            )
            if title or (row[0].startswith("#") and len(row) != width):
                continue
            if len(row) == width - 1 and not any(map(is_number, row)):
                row = ["", *row]  # R writes no name above its row names
        started = True
        if len(row) != width:
            raise InputError(
                f"{path}, line {line} has {len(row)} cells where most lines have {width}. "
                "Correct the line or remove it."
            )
        yield line, row


def _is_header(first: list[str], body: Grid) -> bool:
    numeric = [column for column in range(body.width) if not body.is_text(column)]
    above = [first[column] for column in numeric]
    numbers = [cell for cell in above if is_number(cell)]
    words = [cell for cell in above if not is_number(cell) and cell.lower() not in UNUSABLE]
    if len(words) > len(numbers):  # fewer are typing errors in a row of data
        return True
    for column, cell in enumerate(first):
        if LABEL_NAME.fullmatch(cell) and not (body.cells[:, column] == cell).any():
            return True
    # pandas names columns 0, 1, 2...; a short row of small integers could be data, though.
    counts = len(numbers) >= 2 and numbers == [str(n) for n in range(len(numbers))]
    fractions = any("." in cell for cell in body.glance[:, numeric].ravel().tolist())
    return counts and (len(numbers) >= 5 or fractions or bool(words))
