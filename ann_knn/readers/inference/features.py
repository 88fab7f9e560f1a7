"""The feature columns of a raw table as a matrix."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.readers import arrow_types, cells
from ann_knn.readers.inference.categories import one_hot
from ann_knn.readers.inference.column import Column, Kind
from ann_knn.readers.raw_table import RawTable
from ann_knn.support import validation
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array

# Cells turned from columns to rows at once. They fit the cache, and since this is no power of
# two, the columns do not crowd one set of it.
BATCH_CELLS = 1_250_000
MIN_BATCH_ROWS = 16  # so that a very wide table still has several rows for each call
QUOTED_CHARACTERS = 40  # of a faulty cell, so that its message fits a line or two


@dataclass(frozen=True)
class FeatureMatrix:
    """Rows of numbers, in which NaN stands for each cell that is no number.

    It holds no `Column`, whose cached cells would travel with a stream to a worker.
    """

    table: RawTable
    positions: list[int]
    is_boolean_text: list[bool]  # for each of the positions
    categories: list[list[str] | None]  # likewise, for those that are encoded one-hot
    holds_vectors: bool  # the one column has a whole vector in each cell
    width: int
    dtype: np.dtype[np.floating]
    allows_gaps: bool  # then only a gap is NaN, and any other cell that is no number is infinite

    @classmethod
    def from_columns(
        cls,
        table: RawTable,
        columns: list[Column],
        categories: list[list[str] | None],
        allows_gaps: bool,
    ) -> Self:
        """From one column of vectors, or from a column for each dimension."""
        holds_vectors = any(column.kind is Kind.VECTOR for column in columns[:1])
        if holds_vectors:
            lists = cells.split_vectors(columns[0].sample)
            lengths = pc.list_value_length(lists).drop_null()
            width = pc.mode(lengths)[0]["mode"].as_py() if len(lengths) else 0
            types = [cells.parse_numbers(pc.list_flatten(lists), ".").type]
        else:
            width = sum(_widths(categories))
            types = [column.sample.type for column in columns]
        validation.check_shape((table.rows, width if columns else 1), str(table.path))
        fits_float32 = all(map(arrow_types.fits_float32, types))
        return cls(
            table,
            positions=[column.position for column in columns],
            is_boolean_text=[column.is_boolean_text for column in columns],
            categories=categories,
            holds_vectors=holds_vectors,
            width=width,
            dtype=np.dtype(np.float32 if fits_float32 else np.float64),
            allows_gaps=allows_gaps,
        )

    def stream(self) -> Stream:
        """The rows, which are converted as they are read."""
        return Stream((self.table.rows, self.width), self.dtype, self._read)

    def explain_nan(self, row: int, dimension: int) -> str:
        """The message for a NaN: where its cell is, what stands there, and what to do."""
        sources = np.repeat(self.positions, _widths(self.categories))
        position = int(sources[0 if self.holds_vectors else dimension])
        cell = next(self.table.fetch([position], row, row + 1))[0]
        value = cell[0].as_py()
        text = "" if value is None else str(value).strip()
        other_remedies = (
            f"use --drop-incomplete, or leave the column out with --ignore {position + 1}"
        )
        if text in cells.MISSING:
            problem = f"a value is missing. Fill it in, {other_remedies}"
        elif self.holds_vectors:
            problem = self._explain_vector(cell, text, dimension)
        elif re.fullmatch(cells.AMBIGUOUS_NUMBER, text):
            problem = f"{text!r} can be read in two ways, so name the decimal mark with --decimal"
        else:
            quoted = repr(text[:QUOTED_CHARACTERS])
            problem = f"{quoted} is not a plain, finite number. Correct it, {other_remedies}"
        return f"{Column(self.table, position).locate(row)}: {problem}."

    def _explain_vector(self, cell: pa.ChunkedArray, text: str, dimension: int) -> str:
        if "..." in text:
            return "the vector is cut short by '...', so save it again with .tolist()"
        length = len(cells.split_vectors(cell)[0])
        if length == self.width:
            fault = f"lacks a number at place {dimension + 1}"
        else:
            fault = f"has {length} values, not {self.width}"
        return f"the vector {fault}. Correct it, or use --drop-incomplete"

    def _read(self, start: int, stop: int) -> Iterator[Array]:
        if not self.width:
            yield np.empty((stop - start, 0), self.dtype)
            return
        convert = self._rows_from_vectors if self.holds_vectors else self._rows_from_columns
        batch_rows = max(MIN_BATCH_ROWS, BATCH_CELLS // self.width)
        for table in self.table.fetch(self.positions, start, stop):
            for batch in table.to_batches(batch_rows):
                if len(batch):
                    yield np.ascontiguousarray(convert(batch), self.dtype)

    def _rows_from_columns(self, batch: pa.RecordBatch) -> Array:
        columns: list[pa.Array] = []
        for values, is_boolean_text, categories in zip(
            batch.columns, self.is_boolean_text, self.categories, strict=True
        ):
            if categories:
                columns += map(pa.array, one_hot(values, categories).T)
                continue
            if is_boolean_text:
                numbers = cells.parse_booleans(values)
            else:
                numbers = cells.parse_numbers(values, self.table.decimal)
            if self.allows_gaps and arrow_types.is_text(values.type):
                is_gap = pc.is_in(cells.trimmed(values).fill_null(""), pa.array(cells.MISSING))
                numbers = pc.if_else(is_gap, None, numbers.cast(pa.float64()).fill_null(np.inf))
            columns.append(numbers)
        parsed = pa.RecordBatch.from_arrays(columns, [""] * len(columns))
        # NumPy turns columns into rows several times as fast as Arrow does.
        return np.asarray(parsed.to_tensor(null_to_nan=True, row_major=False).to_numpy())

    def _rows_from_vectors(self, batch: pa.RecordBatch) -> Array:
        lists = cells.split_vectors(batch[0])
        fits = pc.equal(pc.list_value_length(lists), self.width).fill_null(False)
        if pc.all(fits).as_py():
            return self._stacked(lists)
        rows = np.full((len(lists), self.width), np.nan)
        rows[fits.to_numpy(zero_copy_only=False)] = self._stacked(lists.filter(fits))
        return rows

    def _stacked(self, lists: pa.Array) -> Array:
        values = cells.parse_numbers(pc.list_flatten(lists), ".")
        return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(-1, self.width)


def _widths(categories: list[list[str] | None]) -> list[int]:
    return [len(each) if each else 1 for each in categories]
