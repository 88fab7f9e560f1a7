"""What every reader returns, and the options that a user can make about reading."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.support import texts
from ann_knn.support.streams import Rows
from ann_knn.support.types import Array, Json

EMBED_HINT = (
    "To search by text, name a model with --embed, such as sentence-transformers/all-MiniLM-L6-v2."
)


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about reading a file. Each field is the option of the same name.

    A column goes by its name or by its position from 1. What is left unset is inferred.

    Examples
    --------
    >>> ReadOptions(label="species", ignore=("1",)).columns
    ['species', '1']
    """

    label: str | None = None
    label_file: Path | None = None
    no_label: bool = False
    target: str | None = None
    id: str | None = None
    vector: str | None = None
    text: tuple[str, ...] = ()  # several are joined
    embed: str | None = None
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
    metric: str | None = None  # some take gaps, and one takes categories
    for_text_index: bool = False
    text_metadata: tuple[str, ...] = ()  # the columns that the index has as text

    @property
    def holds_text(self) -> bool:
        """Whether the rows are texts, for a model to embed."""
        return bool(self.embed or self.for_text_index) and not self.vector

    @property
    def wants_labels(self) -> bool:
        """Whether labels are to come from the data file itself."""
        return not (self.no_label or self.queries or self.label_file or self.target)

    @property
    def columns(self) -> list[str]:
        """Every column that an option names."""
        named = (self.label, self.target, self.id, self.vector, *self.text, self.group)
        return [
            name for name in (*named, *self.metadata, *self.ignore, *self.keep) if name is not None
        ]

    def checked(self) -> Self:
        """The same options with the encoding under its standard name, if they are valid."""
        label_options = [
            option for option in (self.label, self.label_file, self.no_label) if option
        ]
        if len(label_options) > 1:
            raise InputError(
                "--label, --label-file and --no-label each decide the labels. Give one."
            )
        if self.target and (self.label or self.label_file):
            raise InputError("An index predicts labels or a --target. Give one of them.")
        if self.text and not (self.holds_text or self.embed):
            raise InputError(f"--text names the column that a model embeds. {EMBED_HINT}")
        if self.embed and self.keep:
            raise InputError("With --embed, the text alone is searched. Leave out --keep.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}. Give . or ,")
        if not self.encoding:
            return self
        try:
            # Unlike a look-up, these also refuse codecs that are not for text, such as hex.
            "".encode(self.encoding)
            b" ".decode(self.encoding, "ignore")
        except LookupError:
            raise InputError(
                f"Unknown --encoding {self.encoding!r}. Try cp1252 or utf-16."
            ) from None
        return replace(self, encoding=codecs.lookup(self.encoding).name)

    def for_later_file(
        self, queries: bool = False, label_file: Path | None = None
    ) -> "ReadOptions":
        """Those that hold for a second file too. Its columns follow the first file's layout."""
        return ReadOptions(
            label_file=label_file,
            no_label=self.no_label or bool(self.target),
            drop_incomplete=self.drop_incomplete,
            encoding=self.encoding,
            decimal=self.decimal,
            queries=queries,
        )


@dataclass(frozen=True)
class Layout:
    """The roles of a training file's columns, so that later files are read the same way.

    Columns go by their position from 0.
    """

    width: int
    features: Sequence[int]
    label: int | None = None
    id: int | None = None
    header: list[str] | None = None
    vector: bool = False  # the one feature column holds whole vectors
    metadata: list[int] = field(default_factory=list)
    counts_from: int | None = None  # the number of a libsvm file's first column
    categories: dict[int, list[str]] = field(default_factory=dict)  # of one-hot features
    text: bool = False  # the one feature column holds texts, which stand for vectors
    # The metadata that are features too. None unless the metric takes gaps.
    words: list[int] | None = None
    target: int | None = None  # among the metadata
    image: Json | None = None  # how images become rows

    def to_dict(self) -> Json:
        """The layout as an index file holds it. Null features stand for every column."""
        is_plain = isinstance(self.features, range)
        return {
            "width": self.width,
            "features": None if is_plain else list(self.features),
            "label": self.label,
            "id": self.id,
            "header": self.header,
            "vector": self.vector,
            "metadata": self.metadata,
            "counts_from": self.counts_from,
            "categories": list(self.categories.items()),
            "text": self.text,
            "words": self.words,
            "target": self.target,
            "image": self.image,
        }

    @classmethod
    def from_dict(cls, values: Json) -> "Layout":
        """Read what `to_dict` returned."""
        return cls(
            width=values["width"],
            features=range(values["width"]) if values["features"] is None else values["features"],
            label=values["label"],
            id=values["id"],
            header=values["header"],
            vector=values["vector"],
            metadata=values["metadata"],
            counts_from=values["counts_from"],
            categories=dict(values["categories"]),
            text=values["text"],
            words=values["words"],
            target=values["target"],
            image=values["image"],
        )

    @classmethod
    def plain(cls, width: int, header: list[str] | None = None) -> "Layout":
        """The layout of a table whose every column is a feature."""
        return cls(width, range(width), header=header)

    def covering(self, other: "Layout") -> "Layout":
        """This layout with room for the categories, or the libsvm columns, of another file."""
        if self.counts_from is not None and other.counts_from is not None:
            first = min(self.counts_from, other.counts_from)
            stop = max(self.counts_from + self.width, other.counts_from + other.width)
            return replace(Layout.plain(stop - first), counts_from=first)
        categories = {
            position: sorted({*known, *other.categories.get(position, ())})
            for position, known in self.categories.items()
        }
        return replace(self, categories=categories)

    @classmethod
    def of_texts(cls) -> "Layout":
        """The layout of a file with one text a line."""
        return cls(1, [0], vector=True, text=True)

    @classmethod
    def of_images(cls) -> "Layout":
        """The layout of images that a model embeds."""
        return cls(1, [0], vector=True, image={"embedded": True})

    @property
    def names(self) -> list[str] | None:
        """The names of the dimensions, if each is a column with a name."""
        if self.words:
            return list(map(self.name_of, sorted([*self.features, *self.words])))
        if self.header is None or self.vector:
            return None
        names = []
        for position in self.features:
            name, categories = self.header[position], self.categories.get(position)
            names += [name] if categories is None else [f"{name}={each}" for each in categories]
        return names

    def name_of(self, position: int) -> str:
        """Return a column's name, or else its number."""
        return (self.header and self.header[position]) or str(position + 1)

    @property
    def answer(self) -> int | None:
        """The column that queries need not have: the label or the target."""
        return self.target if self.label is None else self.label

    @property
    def dimensions(self) -> int:
        """The length of a row, unless the one feature column holds vectors."""
        return len(self.features) + sum(len(each) - 1 for each in self.categories.values())

    @property
    def has_feature_columns(self) -> bool:
        """Whether each dimension is a column of a table."""
        return isinstance(self.features, list) and not (self.vector or self.categories)


@dataclass
class Table:
    """What was read. Labels, ids, groups and each metadata column have one value for each row."""

    X: Rows  # as a format returns it, NaN stands for a missing or unreadable value
    labels: Array | None = None
    ids: Array | None = None
    metadata: dict[str, pa.Array] = field(default_factory=dict)
    groups: Array | None = None
    layout: Layout | None = None
    roles: list[str] = field(default_factory=list)  # what each column was taken for
    notes: list[str] = field(default_factory=list)
    incomplete: list[Array] = field(default_factory=list)  # masks of rows that lack a label or id
    explain_nan: Callable[[int, int], str] | None = None  # the message for a NaN in X
    ids_are_row_numbers: bool = (
        False  # the ids are a nameless index, which starts again in every file
    )
    positions: Array | None = None  # the rows' numbers in the file, if some were left out
    metric: str | None = None  # the one that the file was made for, if it says
    numeric_label: str | None = None  # what --label would call the labels, if they are numbers
    holds_text: bool = False  # then X has no columns, and the texts are among the metadata
    # The categories or the libsvm columns that this file has, whichever layout it was read by.
    own_layout: Layout | None = None
    allows_gaps: bool = False  # then NaN in X is a gap, and infinity an unreadable value
    columns: list[str] = field(default_factory=list)  # of all the features, if some are words
    words: dict[str, pa.Array] = field(default_factory=dict)
    target: str | None = None  # among the metadata
    left_out: list[str] = field(default_factory=list)  # columns that could have been features
    mode: str | None = None  # the one that suits the rows
    images: Sequence[Any] | None = None

    @property
    def needs_embedding(self) -> bool:
        """Whether the rows are texts or images for a model."""
        return self.holds_text or (self.images is not None and not self.X.shape[1])

    @property
    def rows(self) -> Any:
        """What an index takes: texts, images, columns by name or else vectors."""
        if self.needs_embedding:
            return self.metadata[texts.COLUMN].to_pylist() if self.holds_text else self.images
        if not self.words:
            return self.X
        numbers = iter(np.asarray(self.X).T)
        words = {name: values.to_pylist() for name, values in self.words.items()}
        return {name: words[name] if name in words else next(numbers) for name in self.columns}

    @property
    def other_metadata(self) -> dict[str, pa.Array]:
        """The metadata without the texts, which an index adds by itself."""
        own = [texts.COLUMN] if self.holds_text else []
        return {name: values for name, values in self.metadata.items() if name not in own}
