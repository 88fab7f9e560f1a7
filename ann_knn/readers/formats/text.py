"""A text file as lines, and as records of cells."""

import csv
import importlib.util
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import IO, NamedTuple, Self

from ann_knn.readers import cells
from ann_knn.readers.sources import open_bytes

LONGEST_LINE = 8 * 2**20  # bytes; room for the most dimensions, at 32 characters each
HEAD_LINES = 200  # enough to get past any title, and few enough to split in Python


class Record(NamedTuple):
    """A row of cells, and the number of the line on which it ends."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class TextFile:
    """Text that can be read any number of times."""

    path: Path
    open: Callable[[], IO[bytes]]
    encoding: str
    delimiter: str = "\t"
    unit: str = "line"  # what a message calls one line

    @classmethod
    def from_path(cls, path: Path, encoding: str | None) -> Self:
        """The text of a file, which may be compressed."""
        return cls(path, partial(open_bytes, path), encoding or "utf-8")

    @classmethod
    def from_rows(cls, path: Path, rows: Iterable[Iterable[object]], unit: str = "line") -> Self:
        """Cells that were split by other means, as well-formed TSV in memory."""
        text = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
        content = text.detach().getvalue()
        return cls(path, partial(io.BytesIO, content), "utf-8", "\t", unit)

    def lines(self) -> Iterator[str]:
        """Each line, with its line end."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with io.TextIOWrapper(self.open(), encoding, newline="") as file:
            yield from file

    def head(self) -> list[str]:
        """The first lines, from which the form of the file is told."""
        return list(islice(self.lines(), HEAD_LINES))

    def records(self) -> Iterator[Record]:
        """Each record that is not blank."""
        return filled(split_records(self.lines(), self.delimiter))


def _load_private_csv() -> ModuleType:
    """A second instance of the standard library's CSV parser.

    A vector in one cell can exceed the default field size limit. That limit is state of the
    module, so raising it on an instance of our own leaves the rest of the process as it was.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(LONGEST_LINE)
    return module


_private_csv = _load_private_csv()


def split_records(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[Record]:
    """Split by the rules of CSV, under which a quoted cell may span lines."""
    if delimiter == " ":
        lines = map(_without_tabs, lines)
    reader = _private_csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            yield Record(reader.line_num, row)
    except _private_csv.Error as error:
        raise ValueError(error) from None


def split_lines(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """Split each line by itself. A quote that does not enclose its cell is a plain character."""
    mark = re.escape(delimiter)
    cell = re.compile(rf'{mark} *("(?:[^"]|"")*"(?= *(?:{mark}|$))|[^{mark}]*)')
    for number, line in enumerate(lines, 1):
        content = _without_tabs(line) if delimiter == " " else line.rstrip("\r\n")
        yield Record(number, [unquoted(text) for text in cell.findall(delimiter + content)])


def unquoted(cell: str) -> str:
    """The content of a cell that is wholly in quotes, and any other cell as it is."""
    if cell.startswith('"') and re.fullmatch(r'"([^"]|"")*"', cell):
        return cell[1:-1].replace('""', '"')
    return cell


def filled(records: Iterable[Record]) -> Iterator[Record]:
    """The records that are not blank, with the padding taken off their cells."""
    for record in records:
        stripped = [cell.strip() for cell in record.cells]
        if any(stripped):
            yield Record(record.line, stripped)


def has_stray_quotes(lines: Iterable[str], delimiter: str) -> bool:
    """Whether unpaired quotes are plain characters, as in the word `"we`.

    They are if each line that has one is a whole row by itself. The lines of a quoted cell that
    really spans several are not.
    """
    head: list[str] = []
    unpaired: list[list[str]] = []
    for line in lines:
        if len(head) < HEAD_LINES and line.strip():
            head.append(line)
        if line.count('"') % 2 == 1 and not line.startswith("#"):
            row = next(split_lines([line], delimiter)).cells
            if not any(cells.is_value(cell.strip()) for cell in row):
                return False
            unpaired.append(row)
    if not unpaired:
        return False
    widths = Counter(len(record.cells) for record in split_lines(head, delimiter))
    width = widths.most_common(1)[0][0]
    return width > 1 and all(len(row) == width for row in unpaired)


def _without_tabs(line: str) -> str:
    return line.replace("\t", " ").strip(" \r\n")
