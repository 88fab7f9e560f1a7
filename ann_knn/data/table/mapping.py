"""The learned metric: each column puts a row at some point, and the row lies at their sum."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ann_knn.data.columns import Columns
from ann_knn.data.records import metadata_columns
from ann_knn.data.table import nca
from ann_knn.data.table.cells import (
    Cells,
    are_ids,
    as_numbers,
    as_words,
    columns_of,
    numbers_if_any,
)
from ann_knn.data.table.encoding import Bins, Categories, Encoding, at_levels, bin_edges
from ann_knn.errors import InputError
from ann_knn.support.batching import chunks
from ann_knn.support.categories import MAX_CATEGORIES, categories_among
from ann_knn.support.named_columns import PRIVATE_PREFIX
from ann_knn.support.types import Array

# An index keeps the table as private metadata, which so follows every change and removal.
CELLS_PREFIX = PRIVATE_PREFIX + "column:"
LEARNED_FROM = PRIVATE_PREFIX + "learned"  # true for the rows that the map was fitted to

DIMENSIONS = 32
BINS = ((500, 4), (2000, 8), (10_000, 16), (np.inf, 32))  # for a table of under so many rows
MAX_RAMPS = 1024  # in all the columns, so that a wide table gets fewer bins
MAX_ROWS, MAX_CELLS = 100_000, 25_000_000  # to learn from
MIN_ROWS = 30  # fewer teach nothing, and get standardised columns
HELD_OUT_SHARE, MAX_HELD_OUT = 1 / 5, 4000
NO_FEATURES = (
    "No column of this table can serve as a feature: each is constant, free text or an id. "
    "Add a column of numbers or categories."
)


@dataclass(frozen=True, eq=False)
class TableMap:
    """From a table's rows to points, whose Euclidean distances are the learned metric's.

    Attributes
    ----------
    names : list of str
        Of all the columns, in order.
    encodings : list
        Of those that are features.
    points : list of ndarray of shape (n_levels, DIMENSIONS)
        Where each of those puts a row, at each of its levels.
    importances : list of float
        Each one's share of the variance of the points.
    rows : int
        How many the table had.
    """

    names: list[str]
    encodings: list[Encoding]
    points: list[Array]
    importances: list[float]
    rows: int

    @classmethod
    def learn(
        cls,
        cells: Cells,
        answers: Array,
        usable: Array,
        seed: int,
        groups: Array | None = None,
        before: "TableMap | None" = None,
    ) -> tuple[Self, Array]:
        """Fit to class codes or to lines of targets, on some of the `usable` rows.

        With the map comes a mask of the rows that it was fitted to. Each column keeps the role that
        it had `before`, so that the same queries keep working.
        """
        rng = np.random.default_rng(seed)
        sample = rng.permutation(usable)[: min(MAX_ROWS, MAX_CELLS // len(cells))]
        encodings = _encodings(cells, sample, before)
        sample = sample[: max(MIN_ROWS, MAX_CELLS // sum(map(len, encodings)))]
        if groups is not None:  # so that whole groups are held out
            sample = sample[
                rng.permutation(groups.max() + 1)[groups[sample]].argsort(kind="stable")
            ]
        levels = [each.levels(cells[each.name][sample]) for each in encodings]
        tables = [
            _centred(each.features(at), at) for each, at in zip(encodings, levels, strict=True)
        ]
        blocks = list(map(at_levels, tables, levels))
        matrix = np.vstack([_start(*pair, rng) for pair in zip(encodings, blocks, strict=True)])

        is_learned = np.zeros(len(answers), bool)
        if len(sample) >= MIN_ROWS:
            held = min(round(HELD_OUT_SHARE * len(sample)), MAX_HELD_OUT)
            examples = nca.Examples(np.hstack(blocks), _standardized(answers[sample]))
            matrix = nca.learn(
                matrix, examples.at(slice(held, None)), examples.at(slice(held)), rng
            )
            is_learned[sample[held:]] = True
        parts = np.split(matrix, np.cumsum([table.shape[1] for table in tables])[:-1])
        variances = np.array(
            [np.var(b @ p, axis=0).sum() for b, p in zip(blocks, parts, strict=True)]
        )
        importances = (variances / variances.sum()).round(3).astype(float).round(3).tolist()
        points = list(map(np.matmul, tables, parts))
        return cls(list(cells), encodings, points, importances, len(usable)), is_learned

    def cells_of(self, values: Any) -> Cells:
        """Return those columns of a user's rows that the table had. No feature may be lacking."""
        cells = columns_of(values, self.names)
        if lacking := [each.name for each in self.encodings if each.name not in cells]:
            raise InputError(
                f"The rows lack the training data's column {', '.join(map(repr, lacking))}. "
                "Add it, with empty cells where the values are unknown."
            )
        return {name: cells[name] for name in self.names if name in cells}

    def transform(self, cells: Cells) -> Array:
        """Return the rows' points, as float32."""
        levels = [each.levels(cells[each.name]) for each in self.encodings]
        rows = np.zeros((len(levels[0]), DIMENSIONS), np.float32)
        for part in chunks(len(rows), 4 * DIMENSIONS):
            for points, at in zip(self.points, levels, strict=True):
                rows[part] += at_levels(points, at[part])
        return rows

    def stored_cells(self, columns: Columns, rows: Array) -> Cells:
        """Return the table's own values for some stored rows."""
        absent = np.full(rows.shape, None)
        stored = {name: columns.metadata.get(CELLS_PREFIX + name) for name in self.names}
        return {n: absent if each is None else each.values_at(rows) for n, each in stored.items()}

    def originals(self, columns: Columns, rows: Array) -> Array:
        """Return the same as a matrix, which holds objects unless all the columns are numbers."""
        cells = list(self.stored_cells(columns, rows).values())
        dtype = object if any(each.dtype == object for each in cells) else np.float64
        return np.stack([each.astype(dtype) for each in cells], axis=-1)

    def forgetting(self, columns: Columns, removed: Array) -> Self:
        """Return the map without the categories that only these removed rows had."""
        encodings, points = list(self.encodings), list(self.points)
        for place, encoding in enumerate(encodings):
            if isinstance(encoding, Categories):
                gone = _gone(columns, encoding.name, removed)
                is_kept = [word not in gone for word in encoding.words]
                words = [word for word in encoding.words if word not in gone]
                encodings[place] = Categories(encoding.name, words)
                points[place] = points[place][[*is_kept, True]]
        return replace(self, encodings=encodings, points=points)

    @property
    def categorical(self) -> list[str]:
        """The names of the features that are categories."""
        return [each.name for each in self.encodings if isinstance(each, Categories)]

    def lacks_categories(self, cells: Cells) -> bool:
        """Say whether some of these rows are in a category that it does not know."""
        return any(
            set(categories_among(as_words(cells[each.name]))) - set(each.words)
            for each in self.encodings
            if isinstance(each, Categories) and len(each.words) < MAX_CATEGORIES
        )

    def describe(self) -> dict[str, Any]:
        """Return each feature's importance, the greatest first, and the columns left out."""
        shares = dict(zip((each.name for each in self.encodings), self.importances, strict=True))
        return {
            "importances": dict(sorted(shares.items(), key=lambda item: -item[1])),
            "categorical": self.categorical,
            "left_out": [name for name in self.names if name not in shares],
        }


def with_cells(columns: Columns, cells: Cells, is_learned: Array | None = None) -> Columns:
    """Return columns that also hold a table, and which of its rows a map was fitted to."""
    own = {CELLS_PREFIX + name: values for name, values in cells.items()}
    if is_learned is not None:
        own[LEARNED_FROM] = is_learned
    return replace(columns, metadata=columns.metadata | metadata_columns(own, columns.rows))


def with_copies(columns: Columns, cells: Cells, names: Iterable[str]) -> Columns:
    """Return columns in which some of a table's own are metadata too, unless they are already."""
    copies = {name: cells[name] for name in names if name in cells and name not in columns.metadata}
    return replace(columns, metadata=columns.metadata | metadata_columns(copies, columns.rows))


def unseen_rows(columns: Columns) -> Array | None:
    """Mark the rows that a learned metric has not seen, if there is one. Only those can test it."""
    learned = columns.metadata.get(LEARNED_FROM)
    return None if learned is None else ~learned.matches("$in", [True], LEARNED_FROM)


def _gone(columns: Columns, name: str, removed: Array) -> set[str]:
    column, live = columns.metadata[CELLS_PREFIX + name], columns.live_rows()
    words, start = set(as_words(column.values_at(removed))), 0
    while words and start < len(live):  # a usual category turns up in the first few rows
        stop = 8 * start + 256
        words -= set(as_words(column.values_at(live[start:stop])))
        start = stop
    return words


def _encodings(cells: Cells, sample: Array, before: TableMap | None) -> list[Encoding]:
    bins = next(bins for rows, bins in BINS if len(sample) < rows)
    bins = max(1, min(bins, MAX_RAMPS // len(cells)))
    if before is None:
        numbers = {name: numbers_if_any(column, name) for name, column in cells.items()}
        ids = [name for name, each in numbers.items() if each is not None and are_ids(each, name)]
        numbers = {name: numbers[name] for name in cells if name not in ids or len(cells) == 1}
    else:
        numbers = {
            each.name: as_numbers(cells[each.name], each.name) if isinstance(each, Bins) else None
            for each in before.encodings
        }
    encodings: list[Encoding] = []
    for name, values in numbers.items():
        if values is None:
            if len(words := categories_among(as_words(cells[name][sample]))) > 1:
                encodings.append(Categories(name, words))
        elif len(edges := bin_edges(values[sample], bins)) > 1:
            encodings.append(Bins(name, edges))
    if not encodings:
        raise InputError(NO_FEATURES)
    return encodings


def _centred(table: Array, levels: Array) -> Array:
    return np.asarray(table - at_levels(table, levels[:MAX_HELD_OUT]).mean(axis=0), np.float32)


def _start(encoding: Encoding, features: Array, rng: np.random.Generator) -> Array:
    """A number starts as its rank along some direction, and each category in one of its own."""
    count = features.shape[1]
    directions: Array = rng.standard_normal((count, DIMENSIONS), np.float32) / DIMENSIONS**0.5
    if isinstance(encoding, Categories):
        return directions
    bins = len(encoding.edges) - 1
    directions[:bins] = directions[0] / (features[:, :bins].sum(axis=1).std() or 1)
    return directions


def _standardized(answers: Array) -> Array:
    if answers.ndim == 1:
        return answers
    spread = answers.std(axis=0)
    return np.asarray(
        (answers - answers.mean(axis=0)) / np.where(spread > 0, spread, 1), np.float32
    )
