"""The role of each column, starting from those that the user has named."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from ann_knn.errors import InputError
from ann_knn.readers import cells
from ann_knn.readers.cells import normalized_name
from ann_knn.readers.inference import ids
from ann_knn.readers.inference.column import Column, Kind
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.table import Layout, ReadOptions

# How many a message lists, so that it stays a few lines long.
LISTED_COLUMNS = 5
LISTED_NAMES = 12


@dataclass
class Roles:
    """The columns of a table by role. They move out of `unassigned` as their roles are found."""

    table: RawTable
    columns: list[Column]
    unassigned: list[Column]
    features: list[Column] = field(default_factory=list)
    label: Column | None = None
    id: Column | None = None
    group: Column | None = None
    texts: list[Column] = field(default_factory=list)
    target: Column | None = None
    words: dict[int, Column] | None = None  # as in `Layout`, by position in the training file
    chosen_metadata: list[Column] = field(default_factory=list)
    kept: list[Column] = field(default_factory=list)  # features because the user said so
    metadata: list[Column] = field(default_factory=list)
    left_out: dict[Column, str] = field(default_factory=dict)  # with the reason

    @classmethod
    def from_choices(cls, table: RawTable, options: ReadOptions) -> Self:
        """With the roles that the user's options give, and no others."""
        columns = Column.all_of(table)
        chosen = {choice: _find_column(columns, choice) for choice in options.columns}

        def optional(choice: str | None) -> Column | None:
            return None if choice is None else chosen[choice]

        features = [chosen[choice] for choice in options.keep]
        if options.vector:
            features = [chosen[options.vector]]
            if features[0].kind is not Kind.VECTOR:
                raise InputError(
                    f"In {table.path}, {features[0]} holds no vectors. Give another --vector."
                )
        return cls(
            table,
            columns,
            unassigned=[column for column in columns if column not in chosen.values()],
            features=features,
            label=optional(options.label),
            id=optional(options.id),
            group=optional(options.group),
            kept=[chosen[choice] for choice in options.keep],
            texts=[chosen[choice] for choice in options.text],
            target=optional(options.target),
            metadata=[chosen[c] for c in dict.fromkeys([*options.metadata, options.target]) if c],
            chosen_metadata=[chosen[choice] for choice in options.metadata],
            left_out={chosen[choice]: "as asked" for choice in options.ignore},
        )

    @property
    def text(self) -> Column | None:
        """The first column of texts, if those are to be embedded."""
        return self.texts[0] if self.texts and self.features == self.texts else None

    @property
    def has_vectors(self) -> bool:
        """Whether the features are one column of whole vectors, or of texts that become such."""
        return self.text is not None or any(c.kind is Kind.VECTOR for c in self.features[:1])

    def take(self, column: Column) -> Column:
        """Remove a column from the unassigned ones, and return it."""
        self.unassigned.remove(column)
        return column

    def take_ids(self, may_repeat: bool = False) -> None:
        """Take the best id, and leave any other out. Those of queries only name their results."""
        found = [
            column
            for column in self.unassigned
            if ids.is_id(column) or (may_repeat and ids.is_named_id(column))
        ]
        if self.text is not None:
            found = [column for column in found if not ids.is_phrase(column)]
        if self.texts or any(column.name.lower() == "text" for column in self.columns):
            found = [column for column in found if not cells.PLACE_NAME.fullmatch(column.name)]
        for column in sorted(found, key=ids.is_frame_index):
            self.take(column)
            if self.id is None:
                self.id = column
            else:
                self.left_out[column] = "another id"

    def take_query_names(self) -> None:
        """With no header, names such as q17 or 17 that stand before the texts are their ids."""
        first = self.columns[0]
        if self.id or self.table.header or first not in self.unassigned or ids.is_phrase(first):
            return
        if first.distinct == self.table.rows and cells.all_match(first.as_text(), r"\S*\d\S*"):
            self.id = self.take(first)

    def layout(self) -> Layout:
        """The roles by position, for later files to follow."""
        return Layout(
            width=len(self.columns),
            features=[column.position for column in self.features],
            label=self.label.position if self.label else None,
            id=self.id.position if self.id else None,
            header=self.table.header,
            vector=self.has_vectors,
            metadata=[column.position for column in self.metadata],
            text=self.text is not None,
            words=None if self.words is None else sorted(c.position for c in self.words.values()),
            target=self.target.position if self.target else None,
        )

    def describe(self, options: ReadOptions) -> list[str]:
        """What each column was taken for, in phrases for the user."""
        phrases = []
        left_out = dict(self.left_out)
        if self.has_vectors:
            phrases.append(f"{'text' if self.text else 'vectors'} from {listed(self.features)}")
        if self.label and options.wants_labels:
            phrases.append(f"label from {self.label}")
        elif self.label:
            left_out[self.label] = "a label"
        if self.target and not options.queries:
            phrases.append(f"target from {self.target}")
        words = list((self.words or {}).values())
        if words and not options.queries:
            phrases.append(f"{listed(words)} one-hot")
        if self.id:
            phrases.append(f"id from {self.id}")
        if self.group:
            phrases.append(f"group from {self.group}")
        metadata = [c for c in self.metadata if c not in words and c is not self.target]
        if metadata and not options.queries:
            only = "" if self.words is None else "no features, but "
            phrases.append(f"{only}metadata from {listed(metadata)}")
        elif self.text and not self.table.header:  # a comma in the text may have split it
            left_out |= dict.fromkeys(metadata, "in a .txt file, each line is one text")
        for reason in dict.fromkeys(left_out.values()):
            columns = [column for column in left_out if left_out[column] == reason]
            phrases.append(f"left out {listed(columns)} ({reason})")
        return phrases


def listed(columns: Sequence[Column]) -> str:
    """The first few columns, and how many more there are."""
    text = ", ".join(map(str, columns[:LISTED_COLUMNS]))
    if len(columns) > LISTED_COLUMNS:
        text += f" and {len(columns) - LISTED_COLUMNS} more"
    return text


def _find_column(columns: list[Column], choice: str) -> Column:
    """The column that an option names, by its name or by its position from 1."""
    table = columns[0].table
    found = [column for column in columns if column.name == choice]
    if not found:
        wanted = normalized_name(choice)
        named = [column for column in columns if column.name]
        found = [column for column in named if normalized_name(column.name) == wanted]
    if choice.isdecimal() and 1 <= int(choice) <= len(columns):
        by_position = columns[int(choice) - 1]
        if by_position not in found:
            found.append(by_position)

    if len(found) > 1:
        numbers = sorted(column.position + 1 for column in found)
        raise InputError(
            f"{choice!r} could mean column {' or '.join(map(str, numbers))} of {table.path}. "
            "Rename the column."
        )
    if not found:
        remedy = f"Give a position from 1 to {len(columns)}"
        if table.header:
            remedy += f", or one of {', '.join(map(repr, table.header[:LISTED_NAMES]))}"
        raise InputError(f"{table.path} has no column {choice!r}. {remedy}.")
    return found[0]
