"""Input that is text, in whatever a user holds it."""

from contextlib import suppress
from typing import Any

import numpy as np

from ann_knn.errors import InputError

COLUMN = "text"  # the metadata column in which an index keeps its rows' texts
# What people and programs write in a cell that has no value.
MISSING = ("", "?", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "none")
BOOLEANS = {"true": True, "false": False}


def is_text(values: Any) -> bool:
    """Say whether this is a string, or a list or a column that starts with one."""
    values = _only_column(values)
    if isinstance(values, str):
        return True
    is_column = hasattr(values, "to_pylist") or len(getattr(values, "shape", ())) == 1
    if not (is_column or isinstance(values, list | tuple)) or not len(values):
        return False
    first = next(iter(values))
    return isinstance(first.as_py() if hasattr(first, "as_py") else first, str)


def listed(values: Any) -> list[str]:
    """Return one text or several as a list, if all are strings that UTF-8 can hold."""
    if not is_text(values):
        raise InputError("A text model takes texts. Give a list of strings, or leave out embed.")
    values = [values] if isinstance(values, str) else _only_column(values)
    texts = list(values.to_pylist() if hasattr(values, "to_pylist") else values)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"Row {row} (counting from 0) has no text. Give it one or drop it.")
        if not text.isascii() and text.encode(errors="replace").decode() != text:
            raise InputError(f"Text {row} (counting from 0) has bytes that were never decoded.")
    return [str(text) if isinstance(text, np.str_) else text for text in texts]


def as_number(text: str) -> object:
    """Return the number that text spells, or else the text."""
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def _only_column(values: Any) -> Any:
    """A data frame or an Arrow table of one column stands for that column."""
    is_table = hasattr(values, "columns") and values.shape[1] == 1
    return values[getattr(values, "column_names", values.columns)[0]] if is_table else values
