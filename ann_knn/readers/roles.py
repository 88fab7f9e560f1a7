"""A sheet to a table, by the roles of its columns: as chosen, as in training, or as is evident."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.readers import guesses
from ann_knn.readers.cells import MISSING, folded
from ann_knn.readers.sheet import Column, Sheet
from ann_knn.readers.table import Choices, Layout, Table


@dataclass
class Cast:
    """Columns by role. Those that have none yet are free."""

    free: list[Column]
    features: list[Column] = field(default_factory=list)
    label: Column | None = None
    id: Column | None = None
    group: Column | None = None
    metadata: list[Column] = field(default_factory=list)
    left_out: dict[Column, str] = field(default_factory=dict)  # and why

    def take(self, column: Column) -> Column:
        self.free.remove(column)
        return column

    @property
    def vector(self) -> bool:
        return self.features[0].sort == "vector"


def read_sheet(sheet: Sheet, choices: Choices, like: Layout | None) -> Table:
    if not sheet.rows:
        raise InputError(f"{sheet.path} has no rows. Give a file with one row of numbers a line.")
    cast = _chosen(sheet, choices)
    if not (like and not choices.vector and _follow(sheet, cast, choices, like)):
        _guess(sheet, cast, choices, like)
    if not cast.features:
        raise InputError(f"{sheet.path} has no column of numbers left to search on. Add one.")

    features = [column.at for column in cast.features]
    label, id_ = (column.at if column else None for column in (cast.label, cast.id))
    metadata = [column.at for column in cast.metadata]
    table = Table(sheet.matrix(features, cast.vector), roles=_roles(cast, choices))
    table.layout = Layout(
        len(sheet.columns), features, label, id_, sheet.header, cast.vector, metadata
    )
    table.notes += sheet.notes
    if any(column.at == sheet.id_column for column in cast.metadata) and not choices.metadata:
        table.notes.append(f"Some words of {sheet.path} repeat, so the ids are row numbers.")
    table.fault = partial(replace(sheet).fault, features, cast.vector)

    def values(column: Column | None) -> Array | None:
        if column is None:
            return None
        found, gaps = column.values()
        if gaps.any() and not choices.drop_incomplete:
            raise InputError(
                f"{column.where(int(gaps.argmax()))}: a value is missing. "
                "Fill it in, or use --drop-incomplete."
            )
        table.incomplete.append(gaps)
        return found

    table.ids, table.groups = values(cast.id), values(cast.group)
    table.counted = bool(
        cast.id and not choices.id and guesses.is_nameless(cast.id) and cast.id.sort == "number"
    )
    if cast.label and choices.wants_labels:
        if cast.label.sort == "number" and len(cast.label.sample):
            table.numeric_label = cast.label.title or str(cast.label.at + 1)
        table.labels = values(cast.label)
        marks = pc.unique(cast.label.cells).to_pylist() if cast.label.sort == "number" else []
        table.notes += [
            f"Took {mark!r} for a class. If it marks a missing label, empty those cells."
            for mark in marks
            if mark and mark in MISSING and not table.incomplete[-1].any()
        ]
    if not choices.queries:
        names = [column.title or str(column.at + 1) for column in cast.metadata]
        if like and like.header and len(like.metadata) == len(names):  # spelled as in training
            names = [like.header[at] or name for at, name in zip(like.metadata, names, strict=True)]
        table.metadata = {
            n: column.metadata() for n, column in zip(names, cast.metadata, strict=True)
        }
    return table


def _roles(cast: Cast, choices: Choices) -> list[str]:
    single = {"vectors": cast.features[0] if cast.vector else None, "label": cast.label}
    single |= {"id": cast.id, "group": cast.group}
    if not choices.wants_labels and cast.label:
        cast.left_out[single.pop("label") or cast.label] = "a label"
    roles = [f"{role} from {column}" for role, column in single.items() if column]
    if cast.metadata and not choices.queries:
        roles.append(f"metadata from {_listed(cast.metadata)}")
    for reason in dict.fromkeys(cast.left_out.values()):
        columns = [column for column, why in cast.left_out.items() if why == reason]
        roles.append(f"left out {_listed(columns)} ({reason})")
    return roles


def _listed(columns: Sequence[Column]) -> str:
    return ", ".join(map(str, columns[:5])) + f" and {len(columns) - 5} more" * (len(columns) > 5)


def _named(sheet: Sheet, choice: str) -> Column:
    readings = [column for column in sheet.columns if column.title == choice]
    readings = readings or [
        c for c in sheet.columns if c.title and folded(c.title) == folded(choice)
    ]
    if choice.isdecimal() and 1 <= int(choice) <= len(sheet.columns):
        readings = list(dict.fromkeys([*readings, sheet.columns[int(choice) - 1]]))
    if len(readings) > 1:
        places = " or ".join(map(str, sorted(column.at + 1 for column in readings)))
        raise InputError(
            f"{choice!r} could mean column {places} of {sheet.path}. Rename the column."
        )
    if not readings:
        names = f", or one of {', '.join(map(repr, sheet.header[:12]))}" if sheet.header else ""
        raise InputError(
            f"{sheet.path} has no column {choice!r}. "
            f"Give a position from 1 to {len(sheet.columns)}{names}."
        )
    return readings[0]


def _chosen(sheet: Sheet, choices: Choices) -> Cast:
    def one(choice: str | None) -> Column | None:
        return None if choice is None else _named(sheet, choice)

    named = {_named(sheet, choice) for choice in choices.columns}
    features = [_named(sheet, name) for name in (*choices.keep, choices.vector) if name is not None]
    if choices.vector and features[-1].sort != "vector":
        raise InputError(
            f"In {sheet.path}, {features[-1]} holds no vectors. Give another --vector."
        )
    return Cast(
        [column for column in sheet.columns if column not in named],
        features[-1:] if choices.vector else features,
        one(choices.label),
        one(choices.id),
        one(choices.group),
        [_named(sheet, name) for name in choices.metadata],
        {_named(sheet, name): "as asked" for name in choices.ignore},
    )


def _follow(sheet: Sheet, cast: Cast, choices: Choices, like: Layout) -> bool:
    """Take the training file's layout, if this file has its columns. The user's choices stand."""
    by_position = not (sheet.header and like.header)
    if by_position and like.id is None and len(cast.free) > len(like.features):
        first = sheet.columns[0]  # an id that training lacked must not shift the features
        counter = like.label != 0 and first in cast.free and guesses.counts_rows(first)
        cast.id = cast.id or (cast.take(first) if counter else None)
        _guess_id(cast, choices.queries)
    free, width = sorted([*cast.free, *cast.features], key=lambda c: c.at), len(sheet.columns)
    by_name = sheet.header and like.names and set(like.names) <= set(sheet.header)
    if not (like.vector or by_name) and any(column.sort == "vector" for column in free):
        return False
    places: Sequence[Column | None]  # where each of the training file's columns is in this one
    if sheet.header and like.header:
        exact = {column.title: column for column in sheet.columns}
        alike = {folded(column.title): column for column in sheet.columns}
        named = [exact.get(name) or alike.get(folded(name)) for name in like.header]
        places = sheet.columns if sheet.header == like.header else named  # names may repeat
        if like.vector and places[like.features[0]] is None:
            return False
        _check_no_twins(sheet, like)
    elif like.vector or (like.header is None and sheet.header and like.width == len(like.features)):
        return False  # nothing to match by: an array was trained on, or one column of vectors
    elif len(free) == len(like.features):
        cast.features, cast.free = free, []
        return True
    elif like.width == len(free) or (like.width == width and cast.id is None):
        places = free if len(free) == like.width else sheet.columns
        label = None if like.label is None else places[like.label]
        if label and choices.queries and label.sort == "number" and not label.discrete:
            raise InputError(
                f"{sheet.path} has one column too many, and {label} holds no labels, as it did "
                "in training. Name the extra column with --id or --ignore."
            )
    elif like.label is not None and like.width == len(free) + 1:
        places = [*free[: like.label], None, *free[like.label :]]
    else:
        return False

    usable = set(free)
    if lost := [at for at in like.features if places[at] not in usable]:
        names = [repr(like.header[at]) if like.header else str(at + 1) for at in lost]
        raise InputError(
            f"{sheet.path} lacks the training data's column{'s' * (len(lost) > 1)} "
            f"{', '.join(names[:12])}{', ...' * (len(lost) > 12)}. Add or rename what is missing."
        )
    cast.features = [column for at in like.features if (column := places[at])]
    spare = usable - set(cast.features)
    cast.free = [column for column in free if column in spare]

    def follows(at: int | None) -> Column | None:
        column = None if at is None else places[at]
        return cast.take(column) if column and column in cast.free else None

    cast.label = cast.label or follows(like.label)
    id_ = follows(like.id)
    cast.id = cast.id or id_
    cast.metadata += filter(None, map(follows, like.metadata))
    _guess_id(cast, choices.queries)
    if choices.queries and not cast.id and (first := sheet.columns[0]) in cast.free:
        distinct = first.sort == "text" and first.distinct == sheet.rows
        cast.id = cast.take(first) if distinct else None
    if cast.label is None and choices.wants_labels and like.label is not None:
        cast.label = guesses.label(cast.free, beside_vectors=True)
    cast.left_out |= {c: "not in the index" for c in cast.free if c is not cast.label}
    return True


def _check_no_twins(sheet: Sheet, like: Layout) -> None:
    """Matching by name needs names that tell the features apart."""
    assert sheet.header is not None and like.header is not None
    titles, wanted = sheet.header, [like.header[at] for at in like.features]
    if titles != like.header and (len(set(titles)) < len(titles) or len(set(wanted)) < len(wanted)):
        for name in wanted:
            if titles.count(name) > 1 or wanted.count(name) > 1:
                raise InputError(
                    f"Several columns are named {name!r}, so those of {sheet.path} cannot be "
                    "matched. Give it the very header of the training file."
                )


def _guess_id(cast: Cast, queries: bool = False) -> None:
    """The ids of queries only name their results, so they may repeat."""
    ids = [c for c in cast.free if guesses.is_id(c) or (queries and guesses.is_named_id(c))]
    for column in sorted(ids, key=guesses.is_nameless):
        if cast.id is None:
            cast.id = cast.take(column)
        else:
            cast.left_out[cast.take(column)] = "another id"


def _guess(sheet: Sheet, cast: Cast, choices: Choices, like: Layout | None) -> None:
    vectors = [column for column in cast.free if column.sort == "vector"]
    ragged = (
        [column for column in vectors if column.is_ragged]
        if choices.vector or len(vectors) > 1
        else []
    )
    if len(ragged) == len(vectors) and not choices.vector:
        ragged = []
    vectors = [column for column in vectors if column not in ragged]
    vector = bool(vectors or choices.vector)
    for column in [c for c in cast.free if c.sort in ("empty", "other") or c in ragged]:
        cast.take(column)
        if column.sort == "empty":
            # Another shard, or a later file, may fill it.
            if vector and sheet.typed and not pa.types.is_null(column.stored.type):
                cast.metadata.append(column)
            else:
                cast.left_out[column] = "empty"
        elif column.is_small:
            cast.metadata.append(column)
        else:
            cast.left_out[column] = "large or nested; --metadata keeps it"
    if len(vectors) > 1 and not choices.vector:
        raise InputError(f"{sheet.path} has vectors in {_listed(vectors)}. Name one with --vector.")
    for column in map(cast.take, vectors):
        if choices.vector and column.is_small:
            cast.metadata.append(column)
        elif choices.vector:
            cast.left_out[column] = "other vectors"
        else:
            cast.features = [column]
    if vector or len(cast.free) > 1:
        _guess_id(cast)

    numeric = [column for column in cast.free if column.sort == "number"]
    enough = like and not like.vector and len(numeric) + len(cast.features) == len(like.features)
    if cast.label is None and not choices.no_label and sheet.id_column is None:
        candidates = [column for column in cast.free if not (enough and column.sort == "number")]
        if choices.label_file or (choices.queries and (vector or enough)):
            candidates = [column for column in candidates if guesses.is_named_label(column)][:1]
        cast.label = guesses.label(candidates, vector or len(candidates) < len(cast.free))
        cast.free = [column for column in cast.free if column is not cast.label]

    for column in cast.free:
        last_hope = not cast.features and column is cast.free[-1]
        if cast.label and not last_hope and not enough and guesses.mirrors(column, cast.label):
            cast.left_out[column] = "repeats the label"
        elif (
            vector
            or column.sort == "text"
            or guesses.is_split(column)
            or (guesses.is_named_id(column) and not last_hope)
        ):
            cast.metadata.append(column)
        elif not enough and guesses.is_code(column, numeric):
            cast.left_out[column] = "a code number; --keep makes it a feature"
        else:
            cast.features.append(column)
    cast.features.sort(key=lambda column: column.at)
