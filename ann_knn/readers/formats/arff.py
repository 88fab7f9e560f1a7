"""ARFF, the format of Weka and OpenML.

It is parsed here because SciPy's parser lacks strings and sparse rows, and liac-arff lacks dates.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.readers.formats.text import TextFile
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.table import Layout, ReadOptions
from ann_knn.support import validation

# A quoted value, a comment, a brace or a bare value. Commas and white space both separate them.
TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[{}]|[^ \t\r\n,{}%]+""")
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
NUMERIC_TYPES = ("numeric", "real", "integer")
BATCH_CELLS = 2_000_000  # held as Python strings at once, which is about 100 MB
FLOAT64_BYTES = 8

Row = list[str | None]


@dataclass(frozen=True)
class Attribute:
    """A declared column."""

    name: str
    type: str  # numeric, nominal or text
    default: str | None  # its value in a sparse row that leaves it out


def read_arff(path: Path, options: ReadOptions, layout: Layout | None) -> RawTable:
    """The attributes as columns of text. The last is the label if it is nominal, as in Weka."""
    lines = _tokenized(TextFile.from_path(path, options.encoding))
    attributes = _read_header(lines, path)
    validation.check_shape((1, len(attributes)), str(path))
    defaults = [attribute.default for attribute in attributes]

    batches: list[pa.Table] = []
    rows: list[Row] = []
    line_numbers: list[int] = []
    for number, tokens in lines:
        rows.append(_read_row(tokens, defaults, f"{path}, line {number}"))
        line_numbers.append(number)
        if len(rows) * len(attributes) >= BATCH_CELLS:
            validation.check_size(
                (len(line_numbers), len(attributes)), FLOAT64_BYTES, f"{path}, made dense,"
            )
            batches.append(_as_table(rows, attributes))
            rows = []
    batches.append(_as_table(rows, attributes))

    types = [attribute.type for attribute in attributes]
    return RawTable.in_memory(
        path,
        pa.concat_tables(batches),
        typed=False,
        locate=lambda row: f"line {line_numbers[row]}",
        decimal=".",
        text_columns=frozenset(position for position, type_ in enumerate(types) if type_ == "text"),
        label_column=len(types) - 1 if types[-1] == "nominal" else None,
    )


def _tokenized(text: TextFile) -> Iterator[tuple[int, list[str]]]:
    """The number and the tokens of each line that is neither blank nor a comment."""
    for number, line in enumerate(text.lines(), 1):
        tokens = TOKEN.findall(line)
        if tokens and tokens[-1].startswith("%"):
            tokens.pop()
        if tokens:
            yield number, tokens


def _read_header(lines: Iterator[tuple[int, list[str]]], path: Path) -> list[Attribute]:
    attributes: list[Attribute] = []
    for number, tokens in lines:
        keyword = tokens[0].lower()
        if keyword == "@attribute":
            attributes.append(_read_attribute(tokens, f"{path}, line {number}"))
        elif keyword == "@data" and attributes:
            return attributes
    raise InputError(f"{path} lacks the @attribute lines or the @data line of ARFF. Add them.")


def _read_attribute(tokens: list[str], place: str) -> Attribute:
    if len(tokens) < 3:
        raise InputError(f"{place}: an @attribute needs a name and a type. Add what is missing.")
    name = _unquoted(tokens[1])
    type_ = tokens[2].lower()
    if type_ == "{" and len(tokens) > 3:
        return Attribute(name, "nominal", default=_unquoted(tokens[3]))
    if type_ in NUMERIC_TYPES:
        return Attribute(name, "numeric", default="0")
    if type_ in ("string", "date"):
        return Attribute(name, "text", default=None)
    raise InputError(
        f"{place}: the attribute {name!r} is of type {tokens[2]}, which cannot be read. "
        "Make it numeric, nominal, string or date."
    )


def _read_row(tokens: list[str], defaults: Row, place: str) -> Row:
    if "{" in tokens[1:]:
        raise InputError(f"{place} has an instance weight, which cannot be read. Remove it.")
    if tokens[0] == "{":
        return _read_sparse_row(tokens, defaults, place)
    if len(tokens) != len(defaults):
        raise InputError(
            f"{place} has {len(tokens)} values for {len(defaults)} attributes. "
            "Quote values that have spaces, and write ? for a missing one."
        )
    return [_value(token) for token in tokens]


def _read_sparse_row(tokens: list[str], defaults: Row, place: str) -> Row:
    positions = tokens[1:-1:2]
    values = tokens[2:-1:2]
    in_pairs = tokens[-1] == "}" and len(positions) == len(values)
    if not in_pairs or not all(
        text.isdecimal() and int(text) < len(defaults) for text in positions
    ):
        raise InputError(
            f"{place} is no sparse row of {len(defaults)} attributes. "
            "Write it as in {0 1.5, 2 yes}, counting from 0."
        )
    row = defaults.copy()
    for position, token in zip(positions, values, strict=True):
        row[int(position)] = _value(token)
    return row


def _value(token: str) -> str | None:
    return None if token == "?" else _unquoted(token)


def _unquoted(token: str) -> str:
    if token[0] not in "'\"" or len(token) < 2 or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _as_table(rows: list[Row], attributes: list[Attribute]) -> pa.Table:
    columns = list(zip(*rows, strict=True)) if rows else [() for _ in attributes]
    arrays = [pa.array(column, pa.string()) for column in columns]
    return pa.table(arrays, [attribute.name for attribute in attributes])
