"""What every reader returns, and the choices that a user can make about columns."""

import gzip
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

from ann_knn.checks import Array


@dataclass(frozen=True)
class Choices:
    """Columns, each by name or by position from 1."""

    label: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    unlabelled: bool = False  # no column is a label
    queries: bool = False  # a label column may be there, even half filled, and is not wanted
    labels_elsewhere: bool = False

    @property
    def wants_labels(self) -> bool:
        return not (self.unlabelled or self.queries or self.labels_elsewhere)


@dataclass(frozen=True)
class Layout:
    """The roles of a training file's columns, so that later files are read the same way."""

    width: int
    features: list[int]
    label: int | None = None
    id: int | None = None
    header: list[str] | None = None

    @classmethod
    def plain(cls, width: int, header: list[str] | None = None) -> "Layout":
        return cls(width, list(range(width)), header=header)

    @property
    def names(self) -> list[str] | None:
        return None if self.header is None else [self.header[column] for column in self.features]


@dataclass
class Table:
    X: Array
    labels: Array | None = None
    ids: Array | None = None
    layout: Layout | None = None
    notes: list[str] = field(default_factory=list)  # each guess that was made


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb"))
