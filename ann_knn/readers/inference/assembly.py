"""A raw table to a `Table`, by the roles of its columns."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.config import LEARNED, WITH_GAPS
from ann_knn.errors import InputError
from ann_knn.readers import cells
from ann_knn.readers.inference import (
    categories,
    from_content,
    from_layout,
    ids,
    texts,
    values,
    words,
)
from ann_knn.readers.inference.column import Column, Kind
from ann_knn.readers.inference.features import FeatureMatrix
from ann_knn.readers.inference.roles import Roles
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.table import EMBED_HINT, Layout, ReadOptions, Table
from ann_knn.support import texts as text_values
from ann_knn.support.named_columns import METADATA_PREFIX, OWN_COLUMNS
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array


def to_table(raw: RawTable, options: ReadOptions, layout: Layout | None) -> Table:
    """Find each column's role, and convert its cells to suit."""
    if not raw.rows:
        raise InputError(f"{raw.path} has no rows. Give a file with one row of numbers a line.")
    roles = _find_roles(raw, options, layout)
    table = _of_numbers(roles, options, layout) if roles.text is None else _of_texts(roles, options)
    if roles.texts and roles.text is None:  # those that the vectors were made from
        table.metadata[text_values.COLUMN] = texts.joined(roles.texts)
    if any(column.position == raw.id_column for column in roles.metadata) and not options.metadata:
        table.notes.append(f"Some words of {raw.path} repeat, so the ids are row numbers.")

    if roles.id:
        table.ids = _read_keys(roles.id, table, options)
        is_numeric_index = ids.is_frame_index(roles.id) and roles.id.kind is Kind.NUMBER
        table.ids_are_row_numbers = is_numeric_index and not options.id
    if roles.group:
        table.groups = _read_keys(roles.group, table, options)
    if roles.label and options.wants_labels:
        _add_labels(roles.label, table, options)
    if not options.queries:
        metadata = _read_metadata(roles.metadata, layout, options)
        if clashing := metadata.keys() & table.metadata.keys():
            raise InputError(
                f"The texts are kept under the name {clashing.pop()!r}, which another column of "
                f"{raw.path} has. Rename that one, or leave it out with --ignore."
            )
        table.metadata |= metadata
        if roles.target:
            _add_target(
                roles.target, list(metadata)[roles.metadata.index(roles.target)], table, options
            )
    return table


def _of_numbers(roles: Roles, options: ReadOptions, layout: Layout | None) -> Table:
    encodings = categories.categories_of(roles, layout)
    pairs = zip(roles.features, encodings, strict=True)
    encoded = {column: known for column, known in pairs if known}
    allows_gaps = roles.words is not None or options.metric == WITH_GAPS
    matrix = FeatureMatrix.from_columns(roles.table, roles.features, encodings, allows_gaps)
    table = Table(
        matrix.stream(),
        allows_gaps=allows_gaps,
        layout=replace(roles.layout(), categories={c.position: k for c, k in encoded.items()}),
        roles=roles.describe(options),
        notes=list(roles.table.notes),
        explain_nan=matrix.explain_nan,
    )
    if roles.words and (training := layout or table.layout):
        table.columns = training.names or []
        for position, column in roles.words.items():
            table.words[training.name_of(position)] = column.as_text().combine_chunks()
    if not roles.has_vectors:
        used = [roles.target, *(roles.words or {}).values()]
        others = [*roles.metadata, *roles.left_out]
        table.left_out = [column.name_or_number for column in others if column not in used]
    seen = {column: categories.distinct_values(column) for column in encoded}
    for column, known in encoded.items():
        _note_categories(column, known, seen[column], table)
    if layout and seen:
        places = dict(zip(roles.features, layout.features, strict=False))
        table.own_layout = replace(layout, categories={places[c]: each for c, each in seen.items()})
    unsearched = [*roles.metadata, *([roles.id] if roles.id else [])]
    is_plain = layout is None and not (roles.has_vectors or roles.words)
    if is_plain and (prose := texts.find_prose(unsearched)):
        table.notes.append(f"Only the numbers are searched, and not {prose}. {EMBED_HINT}")
    return table


def _of_texts(roles: Roles, options: ReadOptions) -> Table:
    column = roles.features[0]
    nothing = np.empty((roles.table.rows, 0), np.float32)
    table = Table(
        Stream.of(nothing.shape, nothing.dtype, nothing.__getitem__),
        layout=roles.layout(),
        roles=roles.describe(options),
        notes=list(roles.table.notes),
        holds_text=True,
    )
    content = texts.joined(roles.texts)
    _mark_gaps(column, pc.equal(content, "").to_numpy(zero_copy_only=False), table, options)
    table.metadata[text_values.COLUMN] = content
    return table


def _find_roles(raw: RawTable, options: ReadOptions, layout: Layout | None) -> Roles:
    """As the user chose, else as in the training file, else as the content shows."""
    roles = Roles.from_choices(raw, options)
    if options.holds_text:
        texts.assign(roles, layout)
    if roles.text and options.queries:
        roles.take_query_names()
    follows_layout = False
    if layout and not options.vector:
        follows_layout = from_layout.assign(roles, options, layout)
    has_numbers = any(column.kind in (Kind.NUMBER, Kind.VECTOR) for column in roles.unassigned)
    may_have_words = options.metric in ("auto", LEARNED) and not texts.find_prose(roles.unassigned)
    if not (follows_layout or has_numbers or roles.features or may_have_words):
        _refuse_without_numbers(roles)
    if not follows_layout:
        from_content.assign_exported(roles, options)
        from_content.assign(roles, options, layout)
    if layout is None and words.may_learn(roles, options):
        words.assign(roles)
    if not (roles.features or roles.words):
        _refuse_without_numbers(roles)
    return roles


def _refuse_without_numbers(roles: Roles) -> None:
    has_text = any(column.kind is Kind.TEXT for column in roles.columns)
    remedy = f"Add one. {EMBED_HINT}" if has_text else "Add one."
    raise InputError(f"{roles.table.path} has no column of numbers left to search on. {remedy}")


def _note_categories(column: Column, known: list[str], seen: list[str], table: Table) -> None:
    table.roles.append(f"{column} one-hot, in {len(known):,} features")
    if new := sorted(set(seen) - set(known)):
        table.notes.append(
            f"In {column.table.path}, {column} has values that the training data lacked, such as "
            f"{new[0]!r}. Each counts as none of the known ones."
        )


def _read_keys(column: Column, table: Table, options: ReadOptions) -> Array:
    """Labels, ids or groups. The rows that lack one are refused, or marked in `table`."""
    keys, gaps = values.as_keys(column)
    _mark_gaps(column, gaps, table, options)
    return keys


def _mark_gaps(column: Column, gaps: Array, table: Table, options: ReadOptions) -> None:
    if gaps.any() and not options.drop_incomplete:
        raise InputError(
            f"{column.locate(int(gaps.argmax()))}: a value is missing. "
            "Fill it in, or use --drop-incomplete."
        )
    table.incomplete.append(gaps)


def _add_target(column: Column, name: str, table: Table, options: ReadOptions) -> None:
    if column.kind is not Kind.NUMBER:
        raise InputError(
            f"In {column.table.path}, {column} holds no numbers. For classes, use --label."
        )
    _mark_gaps(column, ~np.isfinite(column.numbers), table, options)
    table.target, table.metadata[name] = name, pa.array(column.numbers)


def _add_labels(column: Column, table: Table, options: ReadOptions) -> None:
    table.labels = _read_keys(column, table, options)
    if column.kind is not Kind.NUMBER:
        return
    if len(column.sample_numbers):
        table.numeric_label = column.name_or_number
    label_gaps = table.incomplete[-1]
    if label_gaps.any():
        return
    for label in pc.unique(column.cells).to_pylist():
        if label and label in cells.MISSING:
            table.notes.append(
                f"Took {label!r} for a class. If it marks a missing label, empty those cells."
            )


def _read_metadata(
    columns: list[Column], layout: Layout | None, options: ReadOptions
) -> dict[str, pa.Array]:
    renamed = {METADATA_PREFIX + name: name for name in OWN_COLUMNS}  # as `export` writes them
    names = [renamed.get(column.name, column.name_or_number) for column in columns]
    if layout and layout.header:
        # The index knows them as the training file spelled them.
        trained = [layout.header[position] for position in layout.metadata]
        if any(column.name for column in columns):
            spelling = {cells.normalized_name(name): name for name in trained}
            names = [
                name if name in trained else spelling.get(cells.normalized_name(name), name)
                for name in names
            ]
        elif len(trained) == len(names):
            names = [old or new for old, new in zip(trained, names, strict=True)]
    return {
        name: values.as_metadata(column, name in options.text_metadata)
        for name, column in zip(names, columns, strict=True)
    }
