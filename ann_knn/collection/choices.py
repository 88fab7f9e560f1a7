"""What a build or an evaluation leaves to the training rows: the metric, its scale and the vote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ann_knn.config import DEFAULT_VOTERS, LEARNED, VoteOptions, resolve_k
from ann_knn.data.labels import Labels
from ann_knn.data.table.cells import Cells, are_ids, columns_of
from ann_knn.data.table.mapping import MIN_ROWS, TableMap
from ann_knn.errors import InputError, Option
from ann_knn.support import named_columns
from ann_knn.support.categories import MAX_TABLE_COLUMNS, are_coordinates
from ann_knn.support.sparse import is_sparse
from ann_knn.support.streams import Rows, Stream
from ann_knn.support.types import Array
from ann_knn.voting.distances import Distance, Distances
from ann_knn.voting.model_selection import ModelSelector, is_auto
from ann_knn.voting.vote import Vote

PLAIN_METRICS = ("cosine", "euclidean")
MAPPED = Distance("euclidean", False)  # between the points of a learned metric
SHAPE_SAMPLE = 1000
MIXED_UNITS = 10  # times the usual column's spread
NO_ROWS: Array = np.empty((0, 0))


@dataclass(frozen=True)
class Data:
    """A user's rows as numbers, as a table that a metric can be learned for, or as both."""

    rows: Rows | None
    cells: Cells | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        metrics: Sequence[str],
        checked: Callable[[Any], Rows],
        names: list[str] | None = None,
    ) -> Self:
        """Read the rows in each way that one of these metrics needs."""
        if LEARNED not in metrics:
            return cls(checked(X))
        if len(metrics) == 1:
            return cls(None, columns_of(X, names))
        if isinstance(X, Stream) and not are_coordinates(np.asarray(X[:SHAPE_SAMPLE])):
            X = np.asarray(X)
        try:
            rows = checked(X)
        except InputError:
            is_wide = getattr(X, "shape", (0,))[-1] > MAX_TABLE_COLUMNS
            if is_sparse(X) or (is_wide and _is_numbers(X)):
                raise
            return cls(None, columns_of(X, names))
        if (
            is_sparse(rows)
            or len(rows) < MIN_ROWS
            or are_coordinates(np.asarray(rows[:SHAPE_SAMPLE]))
        ):
            return cls(rows)
        cells = columns_of(X, names)
        has_ids = named_columns.feature_names(X) and any(map(are_ids, cells.values(), cells))
        return cls(None if has_ids and len(cells) > 1 else rows, cells)

    def __len__(self) -> int:
        return len(next(iter(self.cells.values()))) if self.cells else len(self.numbers)

    @property
    def numbers(self) -> Rows:
        """The rows, where they are known to be numbers."""
        assert self.rows is not None
        return self.rows

    def take(self, rows: Array) -> Self:
        """Return some of the rows."""
        return type(self)(None if self.rows is None else self.rows[rows], self.cells_at(rows))

    def cells_at(self, rows: Array) -> Cells | None:
        """Return the cells of some rows, if there is a table."""
        return self.cells and {name: column[rows] for name, column in self.cells.items()}


def _is_numbers(X: Any) -> bool:
    return isinstance(X, np.ndarray | Stream) and X.dtype.kind == "f"


class Space(NamedTuple):
    """The rows as they are to be indexed, and how they are compared.

    Attributes
    ----------
    selector : ModelSelector or None
        Of the rows that count, if they have labels or targets.
    distances : Distances or None
        How the plain metrics compared, if one of those was taken.
    is_learned : ndarray or None
        With a `table`, a mask of the rows that it was fitted to.
    """

    X: Rows
    distance: Distance
    selector: ModelSelector | None = None
    distances: Distances | None = None
    table: TableMap | None = None
    is_learned: Array | None = None

    @property
    def metric(self) -> str:
        """The metric as a user names it."""
        return self.distance.metric if self.table is None else LEARNED


def candidate_metrics(metric: Any, has_answers: bool, others: Sequence[str] = ()) -> list[str]:
    """Return the metrics that a user's argument leaves open, the default first."""
    if is_auto(metric):
        return [*PLAIN_METRICS, *others, LEARNED] if has_answers else [PLAIN_METRICS[0]]
    metrics = list(metric) if isinstance(metric, list | tuple) and metric else [metric]
    if metrics == [LEARNED] and not has_answers:
        raise InputError(
            "The learned metric learns from labels or a target. Give one, or use ",
            Option("metric", "euclidean"),
            ".",
        )
    return metrics if has_answers else metrics[:1]


def choose_space(
    data: Data,
    template: ModelSelector,
    usable: Array,
    metrics: Sequence[str],
    standardize: bool | None,
    vote: Vote | None,
) -> Space:
    """Return the best of some metrics, for a vote or else for the best one under each.

    `template` has the answers and the groups of all the rows, of which only the `usable` count.
    """

    def selector(X: Rows, unseen: Array | None = None) -> ModelSelector:
        return _of_rows(replace(template, X=X, unseen=unseen), usable)

    plain = None
    if data.rows is not None:
        numbers = selector(data.rows)
        distances = Distances(numbers, vote or Vote(DEFAULT_VOTERS))
        best = distances.best([each for each in metrics if each != LEARNED], standardize)
        plain = Space(data.rows, best, numbers, distances)
        if data.cells is None:
            return plain
    assert data.cells is not None
    answers = template.answers.codes if isinstance(template.answers, Labels) else template.answers
    try:
        table, is_learned = TableMap.learn(
            data.cells, answers, usable, template.seed, template.groups
        )
    except InputError:
        if plain is None:
            raise
        return plain
    X = table.transform(data.cells)
    mapped = selector(X, ~is_learned)
    if plain is not None:
        rival = replace(numbers, unseen=mapped.unseen).scores(*best, vote)
        gain = np.subtract(mapped.scores(*MAPPED, vote), rival, dtype=float).sum()
        if gain < 0 or (gain == 0 and not _has_mixed_units(plain)):
            return plain
    return Space(X, MAPPED, mapped, table=table, is_learned=is_learned)


def _has_mixed_units(space: Space) -> bool:
    """Whether a few wide columns decide its distances, which a small table can hide in a tie."""
    spreads = np.asarray(space.X[:SHAPE_SAMPLE], np.float64).std(axis=0)
    return not space.distance.standardize and spreads.max() > MIXED_UNITS * np.median(spreads)


def _of_rows(selector: ModelSelector, rows: Array) -> ModelSelector:
    if len(rows) == len(selector.X):
        return selector
    answers, groups, unseen = selector.answers, selector.groups, selector.unseen
    if isinstance(answers, Labels):
        answers = Labels(answers.classes, answers.codes[rows])
    else:
        answers = answers[rows]
    groups, unseen = (None if each is None else each[rows] for each in (groups, unseen))
    return replace(selector, X=selector.X[rows], answers=answers, groups=groups, unseen=unseen)


def choose_vote(
    options: VoteOptions, k: object, metric: str, standardize: bool, training: ModelSelector
) -> Vote:
    """Return the vote that a user's options stand for, choosing what they leave open."""
    if not is_auto(k):
        return Vote.from_options(options, resolve_k(k, len(training.X)), metric)
    like = Vote.from_options(options, 1, metric)
    return training.best_vote(metric, standardize, like, any_weights=options.weights is None)
