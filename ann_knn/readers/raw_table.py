"""What a parser gives for a format with columns, before any column has a role."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypedDict, Unpack

import pyarrow as pa

from ann_knn.readers import arrow_types

SAMPLE_ROWS = 200  # enough to show what a column holds, and few enough to look at in Python


class Details(TypedDict, total=False):
    """The fields of `RawTable` that only some parsers set."""

    header: list[str] | None
    locate: Callable[[int], str]
    decimal: str | None
    typed: bool
    has_times: bool
    text_columns: frozenset[int]
    id_column: int | None
    label_column: int | None
    notes: tuple[str, ...]


def _row_number(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True)
class RawTable:
    """Columns of cells, which are fetched as they are needed. Positions count from 0."""

    path: Path
    header: list[str] | None
    rows: int
    sample: pa.Table  # up to SAMPLE_ROWS rows of every column
    fetch: Callable[[list[int], int, int], Iterator[pa.Table]]  # these columns, start to stop
    locate: Callable[[int], str] = _row_number  # where a message says that a row is
    decimal: str | None = None  # the decimal mark, if the file or the user has shown it
    typed: bool = True  # the format knows its columns' types, as text does not
    has_times: bool = True  # among those types, as JSON has not
    text_columns: frozenset[int] = frozenset()  # text to take as it is, whatever it looks like
    id_column: int | None = None  # set where all the other columns are one vector
    label_column: int | None = None  # the label by the format's convention
    notes: tuple[str, ...] = ()

    @classmethod
    def in_memory(cls, path: Path, table: pa.Table, **details: Unpack[Details]) -> Self:
        """From an Arrow table, whose names are the header unless `details` has another."""
        table = arrow_types.simplified(table)

        def fetch(positions: list[int], start: int, stop: int) -> Iterator[pa.Table]:
            yield table.select(positions).slice(start, stop - start)

        step = 1 + len(table) // SAMPLE_ROWS
        sampled_rows = [table.slice(row, 1) for row in range(0, len(table), step)]
        sample = pa.concat_tables(sampled_rows or [table]).combine_chunks()
        details.setdefault("header", table.column_names)
        return cls(path, rows=len(table), sample=sample, fetch=fetch, **details)

    @property
    def width(self) -> int:
        """How many columns there are."""
        return int(self.sample.num_columns)

    def read_columns(self, positions: list[int]) -> pa.Table:
        """Every row of these columns."""
        return pa.concat_tables(self.fetch(positions, 0, self.rows))
