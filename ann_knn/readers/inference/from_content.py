"""Giving columns their roles by their names and values, where no layout says what they are."""

import pyarrow as pa

from ann_knn.errors import InputError
from ann_knn.readers import cells
from ann_knn.readers.inference import ids, labels
from ann_knn.readers.inference.column import Column, Kind
from ann_knn.readers.inference.roles import Roles, listed
from ann_knn.readers.table import Layout, ReadOptions
from ann_knn.support.named_columns import OWN_COLUMNS


def assign(roles: Roles, options: ReadOptions, layout: Layout | None) -> None:
    """Give every unassigned column a role. Of a layout, only the number of features counts."""
    vectors = _vector_columns(roles, options)
    has_vectors = bool(vectors) or roles.has_vectors
    _assign_unsearchable(roles, vectors, has_vectors)
    _assign_vectors(roles, vectors, options)
    if has_vectors or len(roles.unassigned) > 1:
        roles.take_ids()

    numeric = [column for column in roles.unassigned if column.kind is Kind.NUMBER]
    needs_all_numbers = (
        layout is not None
        and not layout.vector
        and len(numeric) + len(roles.features) == len(layout.features)
    )
    has_answers = roles.label is not None or roles.target is not None
    if not (has_answers or options.no_label) and roles.table.id_column is None:
        _assign_label(roles, options, has_vectors, needs_all_numbers)

    for column in roles.unassigned:
        is_only_feature = not roles.features and column is roles.unassigned[-1]
        can_be_spared = not (is_only_feature or needs_all_numbers)
        if roles.label and can_be_spared and labels.repeats_label(column, roles.label):
            roles.left_out[column] = "repeats the label"
        elif has_vectors or _describes_rows(column, is_only_feature):
            roles.metadata.append(column)
        elif not needs_all_numbers and ids.is_code(column, numeric):
            roles.left_out[column] = "a code number; --keep makes it a feature"
        else:
            roles.features.append(column)
    roles.features.sort(key=lambda column: column.position)


def assign_exported(roles: Roles, options: ReadOptions) -> None:
    """A table that starts with id, any label, and vector has nothing else but metadata."""
    named = {column.name: column for column in roles.columns[: len(OWN_COLUMNS)]}
    start = [name for name in OWN_COLUMNS if name in named]
    is_exported = list(named)[: len(start)] == start and {"id", "vector"} <= set(start)
    if not is_exported or named["vector"].kind is not Kind.VECTOR or options.holds_text:
        return
    if named.get("label") in roles.unassigned and named["label"].kind is Kind.VECTOR:
        raise InputError(
            f"{roles.table.path} has several labels in each row, which only Python's Index.build "
            "takes. Use that, or give --ignore label."
        )
    if (
        named["id"] in roles.unassigned
        and not roles.id
        and named["id"].distinct == roles.table.rows
    ):
        roles.id = roles.take(named["id"])
    if named["vector"] in roles.unassigned and not roles.features:
        roles.features = [roles.take(named["vector"])]
    for column in list(roles.unassigned):
        if column.name not in OWN_COLUMNS:
            roles.metadata.append(roles.take(column))


def _vector_columns(roles: Roles, options: ReadOptions) -> list[Column]:
    """The unassigned columns of vectors. Ragged lists count only if nothing else could."""
    columns = [column for column in roles.unassigned if column.kind is Kind.VECTOR]
    if len(columns) == 1 and not options.vector:
        return columns
    regular = [column for column in columns if not column.is_ragged]
    return regular if regular or options.vector else columns


def _assign_unsearchable(roles: Roles, vectors: list[Column], has_vectors: bool) -> None:
    """Empty columns, bytes, and lists that are no vectors."""
    for column in list(roles.unassigned):
        if column.kind in (Kind.NUMBER, Kind.TEXT) or column in vectors:
            continue
        roles.take(column)
        if column.kind is not Kind.EMPTY:
            _keep_if_small(roles, column, "large or nested; --metadata keeps it")
        elif has_vectors and roles.table.typed and not pa.types.is_null(column.sample.type):
            roles.metadata.append(column)  # another shard, or a later file, may fill it
        else:
            roles.left_out[column] = "empty"


def _assign_vectors(roles: Roles, vectors: list[Column], options: ReadOptions) -> None:
    is_chosen = options.vector or roles.text
    if len(vectors) > 1 and not is_chosen:
        raise InputError(
            f"{roles.table.path} has vectors in {listed(vectors)}. Name one with --vector."
        )
    for column in vectors:
        roles.take(column)
        if is_chosen:
            _keep_if_small(roles, column, "other vectors")
        else:
            roles.features = [column]


def _keep_if_small(roles: Roles, column: Column, reason_otherwise: str) -> None:
    if column.is_small:
        roles.metadata.append(column)
    else:
        roles.left_out[column] = reason_otherwise


def _assign_label(
    roles: Roles, options: ReadOptions, has_vectors: bool, needs_all_numbers: bool
) -> None:
    candidates = roles.unassigned
    if has_vectors:
        candidates = [each for each in candidates if not cells.PLACE_NAME.fullmatch(each.name)]
    if needs_all_numbers:
        candidates = [column for column in candidates if column.kind is not Kind.NUMBER]
    if options.label_file or (options.queries and (has_vectors or needs_all_numbers)):
        # No label is wanted from here, but one that is named so must stay out of the features.
        candidates = [column for column in candidates if labels.is_named_label(column)][:1]
    has_other_features = has_vectors or len(candidates) < len(roles.unassigned)
    has_other_features |= bool(roles.features) and len(candidates) == 1
    roles.label = labels.find_label(candidates, has_other_features)
    if roles.label is not None:
        roles.take(roles.label)


def _describes_rows(column: Column, is_only_feature: bool) -> bool:
    """Whether it is metadata: text, a split, or an id that repeats."""
    if column.kind is Kind.TEXT or labels.is_split(column):
        return True
    return ids.is_named_id(column) and not is_only_feature
