"""The rows of a report's mistakes as a page shows them: texts, cells or thumbnails."""

import io
from collections.abc import Callable
from dataclasses import replace
from math import isqrt
from typing import Any

import numpy as np

from ann_knn.data.table.cells import as_words, columns_of
from ann_knn.evaluation.quality import Example
from ann_knn.evaluation.report import Report
from ann_knn.support import images, named_columns, texts
from ann_knn.support.categories import are_coordinates
from ann_knn.support.sparse import is_sparse
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array, Json

MAX_CHARACTERS = 300
MAX_COLUMNS = 8
THUMBNAIL_SIZE = 96, 96
MIN_SIDE = 8  # of rows that are shown as square pictures

Shown = Callable[[Example], Example]


def with_examples(report: Report, training: Shown, test: Shown) -> Report:
    """Return the report with the rows of its mistakes filled in."""
    mistakes = [
        each._replace(example=test(each.example), neighbors=list(map(training, each.neighbors)))
        for each in report.quality.mistakes
    ]
    return replace(report, quality=replace(report.quality, mistakes=mistakes))


def shown_from(X: Any, positions: Array | None = None, columns: Json | None = None) -> Shown:
    """Return what shows the rows of a user's data.

    `positions` are those of a part of it. With a report's `columns`, the most important are shown.
    """
    is_table = named_columns.feature_names(X) and not texts.is_text(X)
    cells = columns_of(X) if is_table else None
    if cells and columns:
        important = list(columns["importances"])[:MAX_COLUMNS]
        cells = {name: cells[name] for name in important if name in cells} or cells
    words = texts.listed(X) if texts.is_text(X) else None

    def show(example: Example) -> Example:
        row = example.row if positions is None else int(positions[example.row])
        example = example._replace(row=row)
        if cells is not None:
            values = {name: as_words(column[row : row + 1])[0] for name, column in cells.items()}
            return _as_text(example, ", ".join(f"{name} {v}" for name, v in values.items() if v))
        if words is not None:
            return _as_text(example, words[row])
        if images.are_images(X):
            return example._replace(thumbnail=_png(images.as_shown(X[row])))
        if is_sparse(X):
            return example
        return _of_numbers(example, np.asarray(X[row : row + 1] if isinstance(X, Stream) else X))

    def _of_numbers(example: Example, rows: Array) -> Example:
        values = rows[0 if isinstance(X, Stream) else example.row]
        if values.dtype == object or not are_coordinates(values[None]):
            return _as_text(example, ", ".join(as_words(values)))
        side = isqrt(len(values))
        if side < MIN_SIDE or side**2 != len(values) or values.min() < 0 or (values % 1).any():
            return example
        from PIL import Image  # slow to import

        pixels = images.WHITE * (values.reshape(side, side) / max(1, values.max()))
        return example._replace(thumbnail=_png(Image.fromarray(pixels.astype(np.uint8))))

    return show


def _as_text(example: Example, text: str) -> Example:
    return example._replace(
        text=text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}…"
    )


def _png(image: Any) -> bytes:
    image.thumbnail(THUMBNAIL_SIZE)
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()
