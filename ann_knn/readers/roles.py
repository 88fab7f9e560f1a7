"""Which columns of a grid are the features, the label and the id."""

import re
from collections.abc import Sequence

import numpy as np

from ann_knn.errors import InputError
from ann_knn.readers.delimited import LABEL_NAME, Grid, is_fraction, is_number
from ann_knn.readers.table import Choices, Layout, Table

INDEX_NAME = re.compile(r"|id|unnamed: 0", re.IGNORECASE)  # no feature, even if it repeats
ID_NAME = re.compile(r"|(?i:id|index|unnamed: 0|.*[ _.]id)|.*[a-z]I[dD]")


def read_table(grid: Grid, choices: Choices, like: Layout | None) -> Table:
    notes: list[str] = []
    layout = like and _follow(grid, choices, like, notes)
    layout = layout or _guess(grid, choices, notes)
    if not layout.features:
        raise InputError(f"{grid.path} has no column of numbers left to search on. Add one.")
    table = Table(grid.numbers(layout.features), layout=layout, notes=notes)
    if layout.label is not None and choices.wants_labels:
        table.labels = grid.values(layout.label)
        classes = _distinct(grid, layout.label)
        if len(classes) > max(20, len(table.X) // 2) and any(map(is_fraction, classes)):
            raise InputError(
                f"In {grid.path}, {grid.name(layout.label)} holds measurements, not classes. "
                "Give another --label, or --no-label."
            )
    if layout.id is not None:
        table.ids = grid.values(layout.id)
    variances = table.X.var(axis=0)
    if like is None and len(variances) > 2 and variances.max() > 0.99 * variances.sum():
        notes.append(
            f"{grid.name(layout.features[variances.argmax()])} outweighs all other columns. "
            "If it is an id, use --ignore; if its units differ, use --standardize."
        )
    return table


def _position(grid: Grid, choice: str) -> int:
    header = grid.header or []
    readings = {column for column, name in enumerate(header) if name == choice}
    if choice.isdecimal() and 1 <= int(choice) <= grid.width:
        readings.add(int(choice) - 1)
    if len(readings) > 1:
        places = " or ".join(str(column + 1) for column in sorted(readings))
        raise InputError(
            f"{choice!r} could mean column {places} of {grid.path}. Rename the column."
        )
    if not readings:
        names = f", or one of {', '.join(map(repr, header[:12]))}" if header else ""
        raise InputError(
            f"{grid.path} has no column {choice!r}. Give a position from 1 to {grid.width}{names}."
        )
    return readings.pop()


def _chosen(grid: Grid, choices: Choices) -> tuple[int | None, int | None, list[int]]:
    """The label and id columns that the user named, and the columns not named at all."""
    label, id_ = (None if c is None else _position(grid, c) for c in (choices.label, choices.id))
    named = {label, id_, *(_position(grid, choice) for choice in choices.ignore)}
    return label, id_, [column for column in range(grid.width) if column not in named]


def _follow(grid: Grid, choices: Choices, like: Layout, notes: list[str]) -> Layout | None:
    """The training file's layout, if this file has its columns. The user's choices come first."""
    label, id_, free = _chosen(grid, choices)
    columns: Sequence[int | None]  # where each of the training file's columns is in this one
    if grid.header and like.header:
        places = {name: column for column, name in enumerate(grid.header)}
        same = grid.header == like.header  # names may repeat
        columns = range(grid.width) if same else [places.get(name) for name in like.header]
    elif len(free) == len(like.features):
        return Layout(grid.width, free, label, id_, grid.header)
    elif like.width in (len(free), grid.width):
        columns = free if len(free) == like.width else range(grid.width)
        if like.label is not None and choices.queries:
            _skip_label(grid, columns[like.label], notes)
    elif like.label is not None and like.width == len(free) + 1:
        columns = [*free[: like.label], None, *free[like.label :]]
    else:
        return None

    features = [
        place
        for column in like.features
        if (place := columns[column]) in free and place is not None
    ]
    if len(features) < len(like.features):
        lost = next(column for column in like.features if columns[column] not in features)
        name = repr(like.header[lost]) if like.header else lost + 1
        raise InputError(
            f"{grid.path} lacks the training data's column {name}. Add it, or stop ignoring it."
        )
    if label is None and like.label is not None:
        label = columns[like.label]
    if id_ is None and like.id is not None:
        id_ = columns[like.id]
    taken = {label, id_, *features}
    spare = [column for column in free if column not in taken]
    ids = [column for column in spare if _is_id(grid, column)]
    if label is None:
        label = _guess_label(grid, [c for c in spare if c not in ids], features=False)
    return Layout(
        grid.width, features, label, next(iter(ids), None) if id_ is None else id_, grid.header
    )


def _skip_label(grid: Grid, column: int, notes: list[str]) -> None:
    """With no names to go by, queries as wide as the training file should have labels too."""
    if any(map(is_fraction, grid.glance[:, column].tolist())):
        raise InputError(
            f"{grid.path} has one column too many, and {grid.name(column)} is no label, as it was "
            "in training. Name the extra column with --id or --ignore."
        )
    notes.append(f"Skipped {grid.name(column)}, where the training file has its label.")


def _guess(grid: Grid, choices: Choices, notes: list[str]) -> Layout:
    label, id_, free = _chosen(grid, choices)

    for column in [column for column in free if _is_id(grid, column)][: len(free) - 1]:
        free.remove(column)
        notes.append(f"Took {grid.name(column)} for an id, not a feature.")
        id_ = column if id_ is None or (choices.id is None and not _named(grid, id_)) else id_
    repeating = [c for c in free if grid.header and INDEX_NAME.fullmatch(grid.header[c])]
    for column in repeating[: len(free) - 1]:
        free.remove(column)
        notes.append(f"Left out {grid.name(column)}, which is an id that repeats.")
    if choices.labels_elsewhere:
        label = next((c for c in free if LABEL_NAME.fullmatch(_named(grid, c))), None)
        if label is not None:
            free.remove(label)
            notes.append(f"Left out {grid.name(label)}, as the labels come from another file.")
    elif label is None and not choices.unlabelled:
        label = _guess_label(grid, free)
        if label is not None:
            free.remove(label)
            notes.append(
                f"Took {grid.name(label)} for the label; --label or --no-label changes that."
            )
    if label is not None:
        for column in [column for column in free if _mirrors(grid, column, label)][: len(free) - 1]:
            free.remove(column)
            notes.append(f"Left out {grid.name(column)}, which repeats the label.")
    return Layout(grid.width, free, label, id_, grid.header)


def _named(grid: Grid, column: int) -> str:
    return grid.header[column] if grid.header else ""


def _distinct(grid: Grid, column: int) -> set[str]:
    return set(grid.cells[:, column].tolist())


def _is_id(grid: Grid, column: int) -> bool:
    """Named like an id and unique, or a first column that counts the rows."""
    rows = len(grid.cells)
    if grid.header and ID_NAME.fullmatch(grid.header[column]):
        fractions = any(map(is_fraction, grid.glance[:, column].tolist()))
        return not fractions and len(_distinct(grid, column)) == rows
    if column > 0 or rows < 10:
        return False
    if grid.is_text(column):
        return len(_distinct(grid, column)) == rows
    cells = grid.cells[:, column].tolist()
    return any(cells == list(map(str, range(start, start + rows))) for start in (0, 1))


def _guess_label(grid: Grid, free: list[int], features: bool = True) -> int | None:
    """By its name, else the only text, else a last or first column of few whole numbers."""
    if len(free) <= features:
        return None
    named = [column for column in free if LABEL_NAME.fullmatch(_named(grid, column))]
    likely = named or [column for column in free if grid.is_text(column)]
    if len(likely) > 1 and features:
        raise InputError(
            f"In {grid.path}, both {grid.name(likely[0])} and {grid.name(likely[1])} could be the "
            "label. Name it with --label, and leave out other text with --ignore."
        )
    if likely:
        return likely[0]
    return next((column for column in (free[-1], free[0]) if _holds_classes(grid, column)), None)


def _holds_classes(grid: Grid, column: int) -> bool:
    cells = _distinct(grid, column)
    if not 2 <= len(cells) <= max(2, len(grid.cells) // 2):
        return False
    return all(is_number(cell) and not is_fraction(cell) for cell in cells)


def _mirrors(grid: Grid, column: int, label: int) -> bool:
    """Whether a named column is the label under other values, which would leak it."""
    if not grid.header:
        return False
    for cells in (grid.glance, grid.cells):  # the glance rules out nearly every column cheaply
        pairs = np.array(list(set(map(tuple, cells[:, [column, label]].tolist()))))
        if not len(pairs) == len(set(pairs[:, 0])) == len(set(pairs[:, 1])):
            return False
    return 1 < len(pairs) <= len(grid.cells) // 5
