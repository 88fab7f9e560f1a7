"""Which columns of a grid are the features, the label and the id."""

import re

import numpy as np

from ann_knn.errors import InputError
from ann_knn.readers.delimited import Grid, is_number
from ann_knn.readers.table import Choices, Layout, Table

LABEL_NAME = re.compile(r"labels?|class|target|category", re.IGNORECASE)
ID_NAME = re.compile(r"|(?i:id|index|unnamed: 0|.*[ _.]id)|.*[a-z]I[dD]")


def read_table(grid: Grid, choices: Choices, like: Layout | None) -> Table:
    notes: list[str] = []
    layout = like and _follow(grid, choices, like)
    layout = layout or _guess(grid, choices, notes)
    if not layout.features:
        raise InputError(f"{grid.path} has no column of numbers left to search on. Add one.")
    table = Table(grid.numbers(layout.features), layout=layout, notes=notes)
    if layout.label is not None and not (choices.unlabelled or choices.queries):
        table.labels = grid.values(layout.label)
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


def _follow(grid: Grid, choices: Choices, like: Layout) -> Layout | None:
    """The training file's layout, if this file has those columns or only the features."""
    if grid.header and like.header and grid.header != like.header:
        place = {name: column for column, name in enumerate(grid.header)}
        if missing := [name for name in like.names or [] if name not in place]:
            raise InputError(
                f"{grid.path} lacks the training data's column {missing[0]!r}. Add it."
            )
        features = [place[name] for name in like.names or []]
        label, id_ = (
            None if c is None else place.get(like.header[c]) for c in (like.label, like.id)
        )
        spare = [column for column in range(grid.width) if column not in (*features, label)]
        if id_ is None:
            id_ = next((column for column in spare if _is_id(grid, column)), None)
        if label is None:
            label = _guess_label(grid, [c for c in spare if not _is_id(grid, c)], features=False)
    elif choices.ignore and grid.width != like.width:
        return None
    elif grid.width == like.width:
        features, label, id_ = like.features, like.label, like.id
    elif grid.width == len(like.features):
        features, label, id_ = list(range(grid.width)), None, None
    elif grid.width == like.width - 1 and like.label is not None:
        features = [column - (column > like.label) for column in like.features]
        label, id_ = None, None if like.id is None else like.id - (like.id > like.label)
    else:
        return None
    id_ = id_ if choices.id is None else _position(grid, choices.id)
    if choices.label is not None and like.label is None:
        label = _position(grid, choices.label)
    features = [column for column in features if column not in (label, id_)]
    return Layout(grid.width, features, label, id_, grid.header)


def _guess(grid: Grid, choices: Choices, notes: list[str]) -> Layout:
    label = None if choices.label is None else _position(grid, choices.label)
    id_ = None if choices.id is None else _position(grid, choices.id)
    ignored = {_position(grid, choice) for choice in choices.ignore}
    free = [column for column in range(grid.width) if column not in {label, id_, *ignored}]

    for column in [column for column in free if _is_id(grid, column)][: len(free) - 1]:
        free.remove(column)
        notes.append(f"Took {grid.name(column)} for an id, not a feature.")
        id_ = column if id_ is None or (choices.id is None and not _named(grid, id_)) else id_
    if label is None and not choices.unlabelled:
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
        fractions = any("." in cell and is_number(cell) for cell in grid.glance[:, column].tolist())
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
    return all(is_number(cell) and float(cell.replace(",", ".")) % 1 == 0 for cell in cells)


def _mirrors(grid: Grid, column: int, label: int) -> bool:
    """Whether a named column is the label under other values, which would leak it."""
    if not grid.header:
        return False
    for cells in (grid.glance, grid.cells):  # the glance rules out nearly every column cheaply
        pairs = np.array(list(set(map(tuple, cells[:, [column, label]].tolist()))))
        if not len(pairs) == len(set(pairs[:, 0])) == len(set(pairs[:, 1])):
            return False
    return 1 < len(pairs) <= len(grid.cells) // 5
