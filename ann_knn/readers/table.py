"""What every reader returns, and the choices that a user can make about reading."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from ann_knn.checks import Array
from ann_knn.streams import Rows


@dataclass(frozen=True)
class Choices:
    """A column goes by its name or by its position from 1."""

    label: str | None = None
    label_file: Path | None = None
    no_label: bool = False
    id: str | None = None
    vector: str | None = None
    group: str | None = None
    metadata: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # features, whatever they look like
    drop_incomplete: bool = False
    encoding: str | None = None
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None
    queries: bool = False  # a label column may be there, even half filled, and is not wanted

    @property
    def wants_labels(self) -> bool:
        return not (self.no_label or self.queries or self.label_file)

    @property
    def columns(self) -> list[str]:
        named = (self.label, self.id, self.vector, self.group, *self.metadata)
        return [name for name in (*named, *self.ignore, *self.keep) if name is not None]

    def of_form(self, queries: bool = False, label_file: Path | None = None) -> "Choices":
        """Those that hold for a second file too. Its columns follow the first file's layout."""
        return Choices(
            label_file=label_file,
            no_label=self.no_label,
            drop_incomplete=self.drop_incomplete,
            encoding=self.encoding,
            decimal=self.decimal,
            queries=queries,
        )


@dataclass(frozen=True)
class Layout:
    """The roles of a training file's columns, so that later files are read the same way."""

    width: int
    features: list[int]
    label: int | None = None
    id: int | None = None
    header: list[str] | None = None
    vector: bool = False  # the one feature column holds whole vectors
    metadata: list[int] = field(default_factory=list)
    counts_from: int | None = None  # the number of a libsvm file's first column

    @classmethod
    def plain(cls, width: int, header: list[str] | None = None) -> "Layout":
        return cls(width, list(range(width)), header=header)

    @property
    def names(self) -> list[str] | None:
        """Of the dimensions."""
        if self.header is None or self.vector:
            return None
        return [self.header[column] for column in self.features]


@dataclass
class Table:
    X: Rows  # as a format returns it, NaN stands for a missing or unreadable value
    labels: Array | None = None
    ids: Array | None = None
    metadata: dict[str, pa.Array] = field(default_factory=dict)
    groups: Array | None = None
    layout: Layout | None = None
    roles: list[str] = field(default_factory=list)  # what each column was taken for
    notes: list[str] = field(default_factory=list)
    incomplete: list[Array] = field(default_factory=list)  # masks of rows that lack a label or id
    fault: Callable[[int, int], str] | None = None  # where a NaN of X is, and what stands there
    counted: bool = False  # the ids are a nameless index, which starts again in every file
    positions: Array | None = None  # the rows' numbers in the file, if some were left out
    metric: str | None = None  # the one that the file was made for, if it says
    numeric_label: str | None = None  # what --label would call the labels, if they are numbers
