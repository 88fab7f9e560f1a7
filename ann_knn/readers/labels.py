"""A file that holds only labels."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.readers import delimited, formats, guesses
from ann_knn.readers.cells import LABEL_NAME
from ann_knn.readers.sheet import Sheet
from ann_knn.readers.sources import open_bytes
from ann_knn.readers.table import Choices


def read_labels(path: Path, rows: int, choices: Choices) -> tuple[Array, Array | None]:
    """The labels, and the ids beside them if there are some."""
    choices = Choices(encoding=choices.encoding)
    reader = formats.recognise(path, choices)
    sheet = _list(path, rows, choices) if reader is delimited.read_delimited else None
    content = sheet or reader(path, choices, None)
    if not isinstance(content, Sheet):
        return np.asarray(content.X if content.labels is None else content.labels), content.ids
    ids = [c for c in content.columns if len(content.columns) > 1 and guesses.is_id(c)]
    columns = [column for column in content.columns if guesses.is_named_label(column)]
    columns = columns or [column for column in content.columns if column not in ids]
    if len(columns) != 1:
        raise InputError(f"{path} has several columns. Name the right one label, or remove others.")
    values, gaps = columns[0].values()
    if gaps.any():
        raise InputError(f"{columns[0].where(int(gaps.argmax()))}: a label is missing. Fill it in.")
    return values, min(ids, key=guesses.is_nameless).values()[0] if ids else None


def places(wanted: Array, known: Array, path: Path) -> Array:
    place = {str(id_): at for at, id_ in enumerate(known.tolist())}
    try:
        return np.array([place[str(id_)] for id_ in wanted.tolist()])
    except KeyError as error:
        raise InputError(
            f"{path} has no label for the id {error}. Add it, or remove that file's id column."
        ) from None


def _list(path: Path, expected: int, choices: Choices) -> Sheet | None:
    """One label a line. A first line unlike the rest is a header, by its name or by the count."""
    text = delimited.Text(path, partial(open_bytes, path), choices.encoding or "utf-8", "\t")
    lines = ["\t".join(row).strip() for _, row in text.records()]
    if len(set(lines)) == len(lines) > 2 and any(mark in lines[-1] for mark in ",;\t"):
        return None  # a table, with ids beside the labels
    header = len(lines) == expected + 1 or any(map(LABEL_NAME.fullmatch, lines[:1]))
    if header and lines[0] in lines[1:] and len(lines) > expected:
        raise InputError(
            f"{path} has {len(lines)} labels for {expected} rows. "
            f"If its first line, {lines[0]!r}, is a header, remove it."
        )
    lines = lines[header and lines[0] not in lines[1:] :]
    return Sheet.of(path, pa.table({"label": pa.array(lines, pa.string())}), header=None)
