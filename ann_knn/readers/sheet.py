"""Columns of cells, from any format that has them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_knn import checks
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.readers import arrow_types, cells, metadata
from ann_knn.streams import Stream

SMALL_BYTES = 64
SMALL_LIST_BYTES = 256
GLANCE = 200  # rows to look at when guessing
CELLS = 1_250_000  # turned at once: they fit the cache, and no power of two crowds one set of it


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str] | None
    rows: int
    glance: pa.Table
    fetch: Callable[[list[int], int, int], Iterator[pa.Table]]  # these columns, from start to stop
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    decimal: str | None = None  # the mark, if the file or the user has shown it
    typed: bool = True  # the format knows its columns' types, as text does not
    text_columns: frozenset[int] = frozenset()  # text to take as it is, whatever it looks like
    id_column: int | None = None  # by the format's convention
    label_column: int | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, path: Path, table: pa.Table, **more: Any) -> Self:
        """A table that is in memory."""
        table = arrow_types.simplified(table)

        def fetch(columns: list[int], start: int, stop: int) -> Iterator[pa.Table]:
            yield table.select(columns).slice(start, stop - start)

        picks = np.arange(0, len(table), 1 + len(table) // GLANCE)
        glance = pa.concat_tables([table.slice(row, 1) for row in picks] or [table])
        more.setdefault("header", table.column_names)
        return cls(path, rows=len(table), glance=glance.combine_chunks(), fetch=fetch, **more)

    @cached_property
    def columns(self) -> list["Column"]:
        return [Column(self, at) for at in range(self.glance.num_columns)]

    def matrix(self, features: list[int], vector: bool) -> Stream:
        """NaN stands for each cell that is no number."""
        sample = self.glance.select(features)
        if vector:
            lists = cells.vectors(sample[0])
            sizes = pc.list_value_length(lists).drop_null()
            width = pc.mode(sizes)[0]["mode"].as_py() if len(sizes) else 0
            types = [cells.numbers(pc.list_flatten(lists), ".").type]
        else:
            width, types = len(features), sample.schema.types
        checks.check_shape((self.rows, width), str(self.path))
        narrow = all(arrow_types.fits_float32(type_) for type_ in types)
        dtype, bare = np.dtype(np.float32 if narrow else np.float64), replace(self)  # no caches

        booleans = [self.columns[at].is_boolean_text for at in features]

        def read(start: int, stop: int) -> Iterator[Array]:
            for table in bare.fetch(features, start, stop):
                for batch in table.to_batches(max(16, CELLS // width)):
                    if len(batch):
                        rows = (
                            _spread(batch[0], width)
                            if vector
                            else bare._side_by_side(batch, booleans)
                        )
                        yield np.ascontiguousarray(rows, dtype)

        return Stream((self.rows, width), dtype, read)

    def _side_by_side(self, batch: pa.RecordBatch, booleans: list[bool]) -> Array:
        columns = [
            cells.booleans(column) if boolean else cells.numbers(column, self.decimal)
            for column, boolean in zip(batch.columns, booleans, strict=True)
        ]
        batch = pa.RecordBatch.from_arrays(columns, batch.schema.names)
        # NumPy turns columns into rows several times as fast as Arrow does.
        return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy())

    def fault(self, features: list[int], vector: bool, row: int, at: int) -> str:
        """Why this value of the matrix is NaN."""
        column = self.columns[features[0 if vector else at]]
        cell = next(self.fetch([column.at], row, row + 1))[0]
        text = "" if cell[0].as_py() is None else str(cell[0].as_py()).strip()
        remedy = f"use --drop-incomplete, or leave the column out with --ignore {column.at + 1}"
        if text in cells.MISSING:
            cause = "a value is missing. Fill it in"
        elif vector and "..." in text:
            cause, remedy = "the vector is cut short by '...'", "so save it again with .tolist()"
        elif vector:
            size, width = len(cells.vectors(cell)[0]), self.matrix(features, True).shape[1]
            wrong = (
                f"has {size} values, not {width}"
                if size != width
                else f"lacks a number at place {at + 1}"
            )
            cause, remedy = f"the vector {wrong}. Correct it", "or use --drop-incomplete"
        elif re.fullmatch(cells.AMBIGUOUS, text):
            cause = f"{text!r} can be read in two ways"
            remedy = "so name the decimal mark with --decimal"
        else:
            cause = f"{text[:40]!r} is not a plain, finite number. Correct it"
        return f"{column.where(row)}: {cause}, {remedy}."


@dataclass(frozen=True, eq=False)
class Column:
    sheet: Sheet
    at: int

    @property
    def title(self) -> str:
        return self.sheet.header[self.at] if self.sheet.header else ""

    def __str__(self) -> str:
        return f"column {self.title!r}" if self.title else f"column {self.at + 1}"

    def where(self, row: int) -> str:
        return f"{self.sheet.path}, {self.sheet.place(row)}, {self}"

    @cached_property
    def stored(self) -> pa.ChunkedArray:
        whole = pa.concat_tables(self.sheet.fetch([self.at], 0, self.sheet.rows))[0]
        return self._validated(whole)

    def _validated(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Parquet and Arrow files are not checked for UTF-8 as they are read."""
        try:
            values.validate(full=True)
        except pa.ArrowInvalid:
            raise self._not_text() from None
        return values

    def _not_text(self) -> InputError:
        return InputError(
            f"In {self.sheet.path}, {self} has bytes that are not UTF-8 text. "
            "Save it as UTF-8, or leave it out with --ignore."
        )

    @cached_property
    def cells(self) -> pa.ChunkedArray:
        whole = self.stored
        if arrow_types.is_uuid(whole.type):
            return arrow_types.uuids_as_text(whole)
        if arrow_types.is_text(whole.type) and self.at not in self.sheet.text_columns:
            return cells.trimmed(whole)
        return whole

    @cached_property
    def _texts(self) -> list[str]:
        glance = cells.trimmed(self._validated(self.sheet.glance[self.at]))
        return [text for text in glance.to_pylist() if text and text not in cells.MISSING]

    @cached_property
    def is_boolean_text(self) -> bool:
        if not arrow_types.is_text(self.sheet.glance[self.at].type):
            return False
        texts = self._texts
        return 2 * sum(map(cells.is_boolean, texts)) > len(texts)

    @property
    def is_small(self) -> bool:
        """Whether bytes or lists are small enough to keep as metadata unasked."""
        glance = self.sheet.glance[self.at]
        if arrow_types.is_list(glance.type):
            values = pc.list_flatten(glance)
            size = values.nbytes / max(1, len(glance) - glance.null_count)
            return not pa.types.is_nested(values.type) and size <= SMALL_LIST_BYTES
        if arrow_types.is_bytes(glance.type):
            longest = pc.max(pc.binary_length(glance)).as_py()
            return longest is not None and longest <= SMALL_BYTES
        return False

    @property
    def is_ragged(self) -> bool:
        """Whether lists vary in length, as tags and tokens do, by more than a few faulty rows."""
        sizes = pc.list_value_length(cells.vectors(self.sheet.glance[self.at])).drop_null()
        return bool(pc.mode(sizes)[0]["count"].as_py() <= 0.75 * len(sizes))

    @cached_property
    def sort(self) -> str:
        """number, vector, text, empty, or other."""
        glance = self.sheet.glance[self.at]
        if self.at in self.sheet.text_columns or arrow_types.is_uuid(glance.type):
            return "text"
        if arrow_types.is_list(glance.type):
            values = pc.list_flatten(cells.vectors(self._validated(glance)))
            finite = np.isfinite(self._floats(values))
            numeric = finite.all() if arrow_types.is_text(values.type) else True
            return "vector" if numeric and finite.any() else "other"
        if arrow_types.is_bytes(glance.type):
            if cells.LABEL_NAME.fullmatch(self.title):
                return "text"
            try:
                glance.cast(pa.large_binary()).cast(pa.large_string())
            except pa.ArrowInvalid:
                return "other"
            return "text" if self.is_small and cells.ID_NAME.fullmatch(self.title) else "other"
        if pa.types.is_nested(glance.type):
            return "other"
        if not arrow_types.is_text(glance.type):
            if glance.null_count == len(glance) and self.cells.null_count == self.sheet.rows:
                return "empty"
            return "text" if pa.types.is_temporal(glance.type) else "number"
        texts = self._texts
        if self.is_boolean_text:
            return "number"
        if not texts:
            return "number" if pc.any(pc.not_equal(self.cells, "")).as_py() else "empty"
        if 2 * sum(bool(cells.VECTOR.match(text)) for text in texts) > len(texts):
            return "vector"
        dressed = sum(bool(cells.DRESSED.fullmatch(text)) for text in set(texts))
        plain = sum(map(cells.is_number, texts))
        numeric = 2 * plain >= len(texts) or (dressed == len(set(texts)) > min(10, len(texts) / 2))
        return "number" if numeric else "text"

    def _floats(self, values: pa.ChunkedArray) -> Array:
        if self.is_boolean_text:
            values = cells.booleans(values)
        return np.asarray(cells.numbers(values, self.sheet.decimal).to_numpy(False), np.float64)

    @cached_property
    def sample(self) -> Array:
        """The numbers at a glance."""
        values = self._floats(self.sheet.glance[self.at])
        return np.asarray(values[np.isfinite(values)])

    @cached_property
    def numbers(self) -> Array:
        return self._floats(self.cells)

    @property
    def discrete(self) -> bool:
        return self.sort == "text" or (self.sort == "number" and not (self.sample % 1).any())

    @cached_property
    def distinct(self) -> int:
        whole = pa.types.is_integer(self.cells.type) and not self.cells.null_count
        if whole and pc.all(pc.less(self.cells[:-1], self.cells[1:])).as_py():
            return self.sheet.rows  # most ids only rise, which spares a hash table
        return int(pc.count_distinct(self.cells).as_py())

    def values(self) -> tuple[Array, Array]:
        """Labels or ids as they were typed, but for a trailing .0, and which rows have none.

        They are integers where that changes none of them, as it would 007.
        """
        is_bytes = arrow_types.is_bytes(self.cells.type)
        if self.sort in ("vector", "other") and not is_bytes:
            raise InputError(f"In {self.sheet.path}, {self} has no single values. Name another.")
        if pa.types.is_boolean(self.cells.type) or pa.types.is_integer(self.cells.type):
            filled = self.cells.fill_null(pa.scalar(0).cast(self.cells.type))
            return filled.to_numpy(), self.cells.is_null().to_numpy()
        try:
            text = (self.cells.cast(pa.large_binary()) if is_bytes else self.cells).cast(
                pa.large_string()
            )
        except pa.ArrowInvalid:
            raise self._not_text() from None
        text = text.fill_null("")
        if self.at in self.sheet.text_columns:
            return text.to_numpy(), pc.equal(text, "").to_numpy()
        encoded = text.combine_chunks().dictionary_encode()
        zeros = r"^([-+]?\d+)[.,]0+$" if self.sheet.decimal == "," else r"^([-+]?\d+)\.0+$"
        words = pc.replace_substring_regex(encoded.dictionary, zeros, r"\1")
        # Among numbers these can only be gaps. NA and None may be classes, and stay.
        gaps = cells.matches(words, r"|\?|(?i:nan)")
        if not pc.all(pc.or_(gaps, cells.matches(words, cells.NUMBER))).as_py():
            gaps = pc.equal(words, "")
        words = pc.if_else(gaps, "0", words)
        if pc.all(pc.or_(gaps, cells.matches(words, r"-?\d\.\d+e\+\d+"))).as_py():  # np.savetxt
            words = pa.array([f"{float(word):.17g}" for word in words.to_pylist()])
        whole = pc.all(cells.matches(words, cells.WHOLE)).as_py()
        codes = encoded.indices.to_numpy()
        distinct = (words.cast(pa.int64()) if whole else words).to_numpy(False)
        return distinct[codes], gaps.to_numpy(False)[codes]

    def metadata(self) -> pa.Array:
        """In the type that the file gives it, or that its text shows."""
        if (
            self.sheet.typed
            or self.at in self.sheet.text_columns
            or not arrow_types.is_text(self.stored.type)
        ):
            return self.stored.combine_chunks()
        return metadata.from_text(self.cells.combine_chunks(), self.sheet.decimal)


def _spread(column: pa.Array, width: int) -> Array:
    lists = cells.vectors(column)
    fits = pc.equal(pc.list_value_length(lists), width).fill_null(False)
    whole = pc.all(fits).as_py()
    values = cells.numbers(pc.list_flatten(lists if whole else lists.filter(fits)), ".")
    found = np.asarray(values.to_numpy(False)).reshape(-1, width)
    if whole:
        return found
    rows = np.full((len(lists), width), np.nan)
    rows[fits.to_numpy(False)] = found
    return rows
