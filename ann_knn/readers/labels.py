"""A file that holds only labels."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.readers import delimited, formats, guesses
from ann_knn.readers.sheet import Sheet
from ann_knn.readers.sources import open_bytes
from ann_knn.readers.table import Choices


def read_labels(path: Path, rows: int, choices: Choices) -> Array:
    choices = Choices(encoding=choices.encoding)
    reader = formats.recognise(path, choices)
    sheet = _list(path, rows, choices) if reader is delimited.read_delimited else None
    content = sheet or reader(path, choices, None)
    if not isinstance(content, Sheet):
        return np.asarray(content.X if content.labels is None else content.labels)
    sheet = content
    columns = [column for column in sheet.columns if guesses.is_named_label(column)]
    columns = columns or [c for c in sheet.columns if not guesses.is_id(c)] or sheet.columns
    if len(columns) > 1:
        raise InputError(
            f"{path} has several columns. Name the right one label, or remove the others."
        )
    values, gaps = columns[0].values()
    if gaps.any():
        raise InputError(f"{columns[0].where(int(gaps.argmax()))}: a label is missing. Fill it in.")
    return values


def _list(path: Path, expected: int, choices: Choices) -> Sheet | None:
    """One label a line. A first line that is one too many, and unlike the rest, is a header."""
    text = delimited.Text(path, partial(open_bytes, path), choices.encoding or "utf-8", "\t")
    lines = ["\t".join(row).strip() for _, row in text.records()]
    if len(set(lines)) == len(lines) > 2 and any(mark in lines[-1] for mark in ",;\t"):
        return None  # a table, with ids beside the labels
    skip = len(lines) == expected + 1 and lines[0] not in lines[1:]
    return Sheet.of(path, pa.table({"label": pa.array(lines[skip:], pa.string())}), header=None)
