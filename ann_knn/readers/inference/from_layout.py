"""Giving the columns of a later file the roles that they had in the training file."""

from collections import Counter
from collections.abc import Sequence

from ann_knn.errors import InputError
from ann_knn.readers.cells import normalized_name
from ann_knn.readers.inference import ids, labels
from ann_knn.readers.inference.column import Column, Kind
from ann_knn.readers.inference.roles import LISTED_NAMES, Roles
from ann_knn.readers.table import Layout, ReadOptions

# For each column of the training file, the column of this file that stands for it.
Matches = Sequence[Column | None]


def assign(roles: Roles, options: ReadOptions, layout: Layout) -> bool:
    """Follow the layout, and return whether this file has its columns. The user's options stand."""
    header = roles.table.header
    by_name = bool(header and layout.header)
    if roles.text is not None:
        return _assign_beside_text(roles, options, layout)
    if not by_name and layout.id is None and len(roles.unassigned) > len(_features(layout)):
        _take_new_id(roles, options, layout)
    available = sorted([*roles.unassigned, *roles.features], key=lambda column: column.position)
    if _has_vectors_in_place_of_columns(available, header, layout):
        return False

    if by_name:
        matches = _match_by_name(roles, layout)
    elif layout.vector or (header and layout.width == len(layout.features)):
        return False  # nothing to match by: one column of vectors, or an array, was trained on
    elif len(available) == len(layout.features) and not layout.words:
        roles.features = available
        roles.unassigned = []
        return True
    else:
        matches = _match_by_position(roles, available, options, layout)
    if matches is None:
        return False

    _assign_features(roles, matches, available, layout)
    _assign_others(roles, matches, options, layout)
    return True


def _features(layout: Layout) -> list[int]:
    return sorted([*layout.features, *(layout.words or ())])


def _assign_beside_text(roles: Roles, options: ReadOptions, layout: Layout) -> bool:
    """The text is found already, wherever it stands."""
    matches: Matches | None = None
    if roles.table.header and layout.header:
        matches = _match_by_name(roles, layout)
    elif not roles.table.header and layout.width == len(roles.columns):
        matches = roles.columns if roles.columns[layout.features[0]] is roles.text else None
    if matches is not None:
        _assign_others(roles, matches, options, layout)
    return matches is not None


def _take_new_id(roles: Roles, options: ReadOptions, layout: Layout) -> None:
    """An id that the training file lacked must not shift the features."""
    first = roles.columns[0]
    could_be_id = roles.id is None and layout.label != 0 and first in roles.unassigned
    if could_be_id and ids.counts_rows(first):
        roles.id = roles.take(first)
    roles.take_ids(may_repeat=options.queries)


def _has_vectors_in_place_of_columns(
    available: list[Column], header: list[str] | None, layout: Layout
) -> bool:
    if layout.vector or (header and layout.names and set(layout.names) <= set(header)):
        return False
    return any(column.kind is Kind.VECTOR for column in available)


def _match_by_name(roles: Roles, layout: Layout) -> Matches | None:
    assert layout.header is not None
    if roles.table.header == layout.header:
        return roles.columns  # even if names repeat
    exact = {column.name: column for column in roles.columns}
    alike = {normalized_name(column.name): column for column in roles.columns}
    matches = [exact.get(name) or alike.get(normalized_name(name)) for name in layout.header]
    if layout.vector and matches[layout.features[0]] is None:
        return None
    _check_names_differ(roles, [layout.header[position] for position in layout.features])
    return matches


def _check_names_differ(roles: Roles, wanted: list[str]) -> None:
    """Matching by name needs names that tell the features apart."""
    counts = Counter(roles.table.header)
    wanted_counts = Counter(wanted)
    for name in wanted:
        if counts[name] > 1 or wanted_counts[name] > 1:
            raise InputError(
                f"Several columns are named {name!r}, so those of {roles.table.path} cannot be "
                "matched. Give it the very header of the training file."
            )


def _match_by_position(
    roles: Roles, available: list[Column], options: ReadOptions, layout: Layout
) -> Matches | None:
    if layout.width == len(available):
        matches = available
    elif layout.width == len(roles.columns) and roles.id is None:
        matches = roles.columns
    elif layout.answer is not None and layout.width == len(available) + 1:
        return [*available[: layout.answer], None, *available[layout.answer :]]
    elif len(available) == len(_features(layout)):
        return list(
            map(dict(zip(_features(layout), available, strict=True)).get, range(layout.width))
        )
    else:
        return None

    if options.queries and layout.label is not None:
        label = matches[layout.label]
        if label.kind is Kind.NUMBER and not label.is_discrete:
            raise InputError(
                f"{roles.table.path} has one column too many, and {label} holds no labels, as it "
                "did in training. Name the extra column with --id or --ignore."
            )
    return matches


def _assign_features(
    roles: Roles, matches: Matches, available: list[Column], layout: Layout
) -> None:
    usable = set(available)
    features = []
    lacking = []
    if layout.words is not None:
        roles.words = {}
    for position in _features(layout):
        column = matches[position]
        if column is not None and roles.words is not None and position not in layout.features:
            roles.words[position] = column
        elif column is not None and column in usable:
            features.append(column)
        else:
            lacking.append(repr(layout.header[position]) if layout.header else str(position + 1))
    if lacking:
        noun = "column" if len(lacking) == 1 else "columns"
        if len(lacking) > LISTED_NAMES:
            lacking = [*lacking[:LISTED_NAMES], "..."]
        raise InputError(
            f"{roles.table.path} lacks the training data's {noun} {', '.join(lacking)}. "
            "Add or rename what is missing."
        )
    roles.features = features
    spare = usable - set(features)
    roles.unassigned = [column for column in available if column in spare]


def _assign_others(roles: Roles, matches: Matches, options: ReadOptions, layout: Layout) -> None:
    def take_match(position: int | None) -> Column | None:
        column = None if position is None else matches[position]
        if column is None or column not in roles.unassigned:
            return None
        return roles.take(column)

    if roles.label is None:
        roles.label = take_match(layout.label)
    training_id = take_match(layout.id)
    if roles.id is None:
        roles.id = training_id
    for position in layout.metadata:
        column = take_match(position)
        if column is not None:
            roles.metadata.append(column)
            roles.target = column if position == layout.target else roles.target

    roles.take_ids(may_repeat=options.queries)
    first = roles.columns[0]
    needs_query_names = options.queries and roles.id is None and first in roles.unassigned
    if needs_query_names and first.kind is Kind.TEXT and first.distinct == roles.table.rows:
        roles.id = roles.take(first)
    if roles.label is None and options.wants_labels and layout.label is not None:
        roles.label = labels.find_label(roles.unassigned, has_other_features=True)
    for column in roles.unassigned:
        if column is not roles.label:
            roles.left_out[column] = "not in the index"
