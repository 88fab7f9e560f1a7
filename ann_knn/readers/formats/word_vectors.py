"""Word vectors as text: GloVe, and word2vec and fastText, which add a first line of sizes.

These are no CSV. Nothing is quoted or commented, and a word may be any characters at all.
"""

import io
import re
from collections import Counter
from pathlib import Path

import pyarrow as pa
from pyarrow import csv as arrow_csv

from ann_knn.errors import InputError
from ann_knn.readers import cells
from ann_knn.readers.formats.text import LONGEST_LINE, TextFile
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.table import Layout, ReadOptions
from ann_knn.support import validation

SIZES = re.compile(r"(?P<words>\d+) (?P<dimensions>\d+)\s*")
VALUE = re.compile(rf"{cells.NUMBER}|-?(?i:nan|inf)")
TABLE_CELL = re.compile(r'".+"|.+[,;|].*')  # R's quoted row names, or a line with a delimiter
MIN_WORDS = 10  # fewer lines cannot show whether their first column is words or classes
MAX_NUMERIC_WORDS = 0.8  # a sorted vocabulary starts with numbers, but not with numbers alone


def holds_word_vectors(text: TextFile) -> bool:
    """Whether the first lines are each a word and then a vector."""
    head = text.head()
    return _declared_sizes(head) is not None or _looks_like_glove(head)


def read_word_vectors(path: Path, options: ReadOptions, layout: Layout | None) -> RawTable:
    """The words, exactly as they are spelled, and a column for each dimension."""
    text = TextFile.from_path(path, options.encoding)
    head = text.head()
    sizes = _declared_sizes(head)
    dimensions = sizes[1] if sizes else _usual_dimensions(head)
    validation.check_shape((1, dimensions), str(path))

    words: list[str] = []
    line_numbers: list[int] = []
    values = io.BytesIO()
    for number, line in enumerate(text.lines(), 1):
        content = _without_line_end(line)
        if not content or (sizes and number == 1):
            continue
        word, vector = _split_off_word(content, dimensions, f"{path}, line {number}")
        words.append(word)
        line_numbers.append(number)
        values.write(vector.encode() + b"\n")

    notes = []
    if sizes and sizes[0] != len(words):
        notes.append(
            f"The first line of {path} says {sizes[0]:,} words, and it has {len(words):,}."
        )
    table = _parse_values(values, dimensions)
    return RawTable.in_memory(
        path,
        table.add_column(0, "word", pa.array(words, pa.large_string())),
        header=None,
        typed=False,
        locate=lambda row: f"line {line_numbers[row]}",
        decimal=".",
        text_columns=frozenset({0}),
        id_column=0,
        notes=tuple(notes),
    )


def _without_line_end(line: str) -> str:
    # word2vec and fastText write a space after the last value.
    return line.rstrip(" \r\n")


def _split_lines(head: list[str]) -> list[list[str]]:
    return [content.split(" ") for content in map(_without_line_end, head) if content]


def _is_vector(values: list[str]) -> bool:
    return len(values) > 1 and all(map(VALUE.fullmatch, values))


def _declared_sizes(head: list[str]) -> tuple[int, int] | None:
    """The words and dimensions that a first line gives, if the next line bears it out."""
    sizes = SIZES.fullmatch(head[0]) if head else None
    if sizes is None:
        return None
    dimensions = int(sizes["dimensions"])
    rows = _split_lines(head[1:2])
    if rows and len(rows[0]) == dimensions + 1 and _is_vector(rows[0][1:]):
        return int(sizes["words"]), dimensions
    return None


def _usual_dimensions(head: list[str]) -> int:
    widths = Counter(map(len, _split_lines(head)))
    return widths.most_common(1)[0][0] - 1


def _looks_like_glove(head: list[str]) -> bool:
    first = _split_lines(head[:1])
    if not first or not _is_vector(first[0][1:]):
        return False
    rows = _split_lines(head)
    if len(first[0]) != _usual_dimensions(head) + 1:
        return False
    words = [row[0] for row in rows]
    half = len(words) / 2
    if any("\t" in word for word in words):
        return False
    if any(word.isspace() for word in words):
        return True  # a table would take it for padding
    if len(words) < MIN_WORDS or len(set(words)) <= half:
        return False
    numbers = [word for word in words if cells.is_number(word)]
    if len(numbers) > MAX_NUMERIC_WORDS * len(words):
        return False
    table_cells = [word for word in words if TABLE_CELL.fullmatch(word)]
    if len(table_cells) > half:
        return False
    # Whole numbers in the last column may be labels, which only a table has.
    return any(re.search(r"\.\d*[1-9]", row[-1]) for row in rows)


def _split_off_word(line: str, dimensions: int, place: str) -> tuple[str, str]:
    spaces = line.count(" ")
    if spaces == dimensions:
        word, _, vector = line.partition(" ")
        return word, vector
    if spaces > dimensions:
        # A word may have spaces in it, as `. . .` has. A number there is a value too many.
        word, *values = line.rsplit(" ", dimensions)
        if not VALUE.fullmatch(word.rpartition(" ")[2]):
            return word, " ".join(values)
    raise InputError(
        f"{place} has {spaces} values after its word, where the others have {dimensions}. "
        "Correct it or remove it."
    )


def _parse_values(values: io.BytesIO, dimensions: int) -> pa.Table:
    names = [str(position) for position in range(dimensions)]

    def parse_as(type_: pa.DataType) -> pa.Table:
        return arrow_csv.read_csv(
            pa.BufferReader(values.getvalue()),
            arrow_csv.ReadOptions(column_names=names, block_size=LONGEST_LINE),
            arrow_csv.ParseOptions(delimiter=" ", quote_char=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, type_)),
        )

    try:
        return parse_as(pa.float64())
    except pa.ArrowInvalid:
        # Some value is no number. As text, it can be named or left out.
        return parse_as(pa.string())
