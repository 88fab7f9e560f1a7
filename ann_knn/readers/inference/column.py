"""One column of a raw table, and what can be seen of it: its kind of values and their spread."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.errors import InputError
from ann_knn.readers import arrow_types, cells
from ann_knn.readers.raw_table import RawTable
from ann_knn.support.types import Array

SMALL_BYTES = 64  # the longest usual hash, SHA-512; even a thumbnail is longer
SMALL_LIST_BYTES = 256  # some dozens of tags, but no embedding of a usual size
USUAL_LENGTH_SHARE = 0.75  # vectors have one length but for a few faulty rows
CODES_WITH_LETTERS = 10  # so few values such as 1a and 2b are classes, not numbers with units


class Kind(Enum):
    """What the cells of a column hold."""

    NUMBER = auto()  # booleans too
    VECTOR = auto()
    TEXT = auto()  # dates and UUIDs too
    EMPTY = auto()
    OTHER = auto()  # bytes, and nested values that are no vectors


@dataclass(frozen=True, eq=False)
class Column:
    """A column. Most questions are answered from the sample, and the rest read it whole once."""

    table: RawTable
    position: int

    @classmethod
    def all_of(cls, table: RawTable) -> list["Column"]:
        """The columns of a table, in order."""
        return [cls(table, position) for position in range(table.width)]

    @property
    def name(self) -> str:
        """Its name in the header, or an empty string."""
        return self.table.header[self.position] if self.table.header else ""

    @property
    def name_or_number(self) -> str:
        """How an option would name it."""
        return self.name or str(self.position + 1)

    def __str__(self) -> str:
        return f"column {self.name!r}" if self.name else f"column {self.position + 1}"

    def locate(self, row: int) -> str:
        """The file, line and column of a cell, for a message."""
        return f"{self.table.path}, {self.table.locate(row)}, {self}"

    @cached_property
    def sample(self) -> pa.ChunkedArray:
        """Its cells in the table's sample."""
        return self.table.sample[self.position]

    @property
    def is_verbatim(self) -> bool:
        """Whether the format says that it is text, to be taken exactly as it is."""
        return self.position in self.table.text_columns

    @cached_property
    def stored(self) -> pa.ChunkedArray:
        """Every cell, as the file has it."""
        return self._validated(self.table.read_columns([self.position])[0])

    @cached_property
    def cells(self) -> pa.ChunkedArray:
        """Every cell, with text trimmed and UUIDs as text."""
        if arrow_types.is_uuid(self.stored.type):
            return arrow_types.uuids_as_text(self.stored)
        if arrow_types.is_text(self.stored.type) and not self.is_verbatim:
            return cells.trimmed(self.stored)
        return self.stored

    @cached_property
    def kind(self) -> Kind:
        """What most of its cells hold."""
        type_ = self.sample.type
        if self.is_verbatim or arrow_types.is_uuid(type_):
            return Kind.TEXT
        if arrow_types.is_text(type_):
            return self._kind_of_text()
        if arrow_types.is_list(type_):
            return self._kind_of_lists()
        if arrow_types.is_bytes(type_):
            return self._kind_of_bytes()
        if pa.types.is_nested(type_):
            return Kind.OTHER
        is_sample_empty = self.sample.null_count == len(self.sample)
        if is_sample_empty and self.cells.null_count == self.table.rows:
            return Kind.EMPTY
        return Kind.TEXT if pa.types.is_temporal(type_) else Kind.NUMBER

    @cached_property
    def is_boolean_text(self) -> bool:
        """Whether it is text that mostly says TRUE or FALSE."""
        if not arrow_types.is_text(self.sample.type):
            return False
        booleans = [text for text in self._sample_texts if cells.is_boolean(text)]
        return len(booleans) > len(self._sample_texts) / 2

    @property
    def is_small(self) -> bool:
        """Whether it holds bytes or lists that are small enough to keep as metadata unasked."""
        if arrow_types.is_list(self.sample.type):
            values = pc.list_flatten(self.sample)
            lists = max(1, len(self.sample) - self.sample.null_count)
            return not pa.types.is_nested(values.type) and values.nbytes / lists <= SMALL_LIST_BYTES
        if arrow_types.is_bytes(self.sample.type):
            longest = pc.max(pc.binary_length(self.sample)).as_py()
            return longest is not None and longest <= SMALL_BYTES
        return False

    @property
    def is_ragged(self) -> bool:
        """Whether its lists vary in length, as tags and tokens do."""
        lengths = pc.list_value_length(cells.split_vectors(self.sample)).drop_null()
        of_usual_length = pc.mode(lengths)[0]["count"].as_py()
        return bool(of_usual_length <= USUAL_LENGTH_SHARE * len(lengths))

    @property
    def is_discrete(self) -> bool:
        """Whether it holds text or whole numbers, as labels and ids do."""
        if self.kind is Kind.NUMBER:
            return not (self.sample_numbers % 1).any()
        return self.kind is Kind.TEXT

    @cached_property
    def sample_numbers(self) -> Array:
        """The finite numbers in the sample."""
        values = self._as_floats(self.sample)
        return np.asarray(values[np.isfinite(values)])

    @cached_property
    def distinct_in_sample(self) -> int:
        """How many different numbers the sample has."""
        return len(np.unique(self.sample_numbers))

    @cached_property
    def numbers(self) -> Array:
        """Every cell as a float, which is NaN where it is no number."""
        return self._as_floats(self.cells)

    @cached_property
    def distinct(self) -> int:
        """How many different values it has."""
        is_integers = pa.types.is_integer(self.cells.type) and not self.cells.null_count
        if is_integers and pc.all(pc.less(self.cells[:-1], self.cells[1:])).as_py():
            return self.table.rows  # most ids only rise, which spares a hash table
        return int(pc.count_distinct(self.cells).as_py())

    def as_text(self) -> pa.ChunkedArray:
        """Every cell as a string."""
        values = self.cells
        try:
            if arrow_types.is_bytes(values.type):
                values = values.cast(pa.large_binary())
            return values.cast(pa.large_string())
        except pa.ArrowInvalid:
            raise self._not_utf8() from None

    @cached_property
    def _sample_texts(self) -> list[str]:
        texts = cells.trimmed(self._validated(self.sample)).to_pylist()
        return [text for text in texts if text and text not in cells.MISSING]

    def _kind_of_text(self) -> Kind:
        texts = self._sample_texts
        if self.is_boolean_text:
            return Kind.NUMBER
        if not texts:
            has_content = pc.any(pc.not_equal(self.cells, "")).as_py()
            return Kind.NUMBER if has_content else Kind.EMPTY
        half = len(texts) / 2
        if len([text for text in texts if cells.is_vector(text)]) > half:
            return Kind.VECTOR
        if len([text for text in texts if cells.is_number(text)]) >= half:
            return Kind.NUMBER
        distinct = set(texts)
        is_varied = len(distinct) > min(CODES_WITH_LETTERS, half)
        if is_varied and all(map(cells.NUMBER_WITH_UNIT.fullmatch, distinct)):
            return Kind.NUMBER
        return Kind.TEXT

    def _kind_of_lists(self) -> Kind:
        values = pc.list_flatten(cells.split_vectors(self._validated(self.sample)))
        finite = np.isfinite(self._as_floats(values))
        if arrow_types.is_text(values.type) and not finite.all():
            return Kind.OTHER  # tags, of which some may be numbers
        return Kind.VECTOR if finite.any() else Kind.OTHER

    def _kind_of_bytes(self) -> Kind:
        """Bytes are text only under the name of a label or an id."""
        if cells.LABEL_NAME.fullmatch(self.name):
            return Kind.TEXT
        if not (self.is_small and cells.ID_NAME.fullmatch(self.name)):
            return Kind.OTHER
        try:
            self.sample.cast(pa.large_binary()).cast(pa.large_string())
        except pa.ArrowInvalid:
            return Kind.OTHER
        return Kind.TEXT

    def _as_floats(self, values: pa.ChunkedArray) -> Array:
        if self.is_boolean_text:
            numbers = cells.parse_booleans(values)
        else:
            numbers = cells.parse_numbers(values, self.table.decimal)
        return np.asarray(numbers.to_numpy(zero_copy_only=False), np.float64)

    def _validated(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Parquet and Arrow files are not checked for UTF-8 as they are read."""
        try:
            values.validate(full=True)
        except pa.ArrowInvalid:
            raise self._not_utf8() from None
        return values

    def _not_utf8(self) -> InputError:
        return InputError(
            f"In {self.table.path}, {self} has bytes that are not UTF-8 text. "
            "Save it as UTF-8, or leave it out with --ignore."
        )
