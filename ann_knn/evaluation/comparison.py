"""Building each kind on some data, and comparing it with exact search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ann_knn.collection.request import checked_config
from ann_knn.config import (
    DEFAULT_AGREEMENT,
    DEFAULT_K,
    DEFAULT_RECALL,
    DEFAULT_TEMPERATURE,
    DEFAULT_VOTERS,
    VoteOptions,
    Weights,
    resolve_k,
)
from ann_knn.data.columns import Columns
from ann_knn.data.labels import Labels
from ann_knn.data.metrics import METRICS
from ann_knn.data.scaling import Scaler
from ann_knn.data.vectors import DenseVectors
from ann_knn.errors import InputError
from ann_knn.evaluation import summary
from ann_knn.evaluation.advice import advise
from ann_knn.evaluation.candidates import Comparison, candidate_kinds
from ann_knn.evaluation.report import AtK, Report
from ann_knn.evaluation.scoring import TestSet
from ann_knn.evaluation.splits import split
from ann_knn.support import named_columns, validation
from ann_knn.support.progress import steps
from ann_knn.support.streams import Rows, checked_rows
from ann_knn.support.types import Array, VectorsLike
from ann_knn.voting import model_selection
from ann_knn.voting.model_selection import LeaveOneOutNeighbors, ModelSelector, is_auto
from ann_knn.voting.vote import Vote


class Split(NamedTuple):
    """Training rows with their labels and groups, and test rows as the user gave them."""

    X: Rows
    columns: Columns
    groups: Array | None
    X_test: Any
    y_test: Any


@dataclass(frozen=True)
class Selected:
    """The vote that kinds are compared at, and the search of the training rows behind it."""

    selector: ModelSelector
    neighbors: LeaveOneOutNeighbors
    vote: Vote
    asked: list[int]  # the values of k that the user gave
    plotted: list[int]


def evaluate(
    X: VectorsLike,
    y: ArrayLike | None = None,
    X_test: VectorsLike | None = None,
    y_test: ArrayLike | None = None,
    *,
    kind: str | Sequence[str] | None = None,
    metric: str | None = None,
    k: int | str | Sequence[int | str] | None = None,
    weights: Weights | None = None,
    temperature: float = DEFAULT_TEMPERATURE,
    recall: float | None = None,
    agreement: float = DEFAULT_AGREEMENT,
    test_size: float | None = None,
    groups: ArrayLike | None = None,
    repeats: int = 1,
    seed: int = 0,
    standardize: bool = False,
    compact: bool = False,
) -> Report:
    """Compare kinds with exact search, on test rows or on random splits.

    The recommended result is the fastest that keeps `agreement`, or `recall` if that is given or
    there are no labels.

    Parameters
    ----------
    X, X_test : array-like of shape (n_rows, dimensions)
    y, y_test : array-like of shape (n_rows,), optional
    kind : str or sequence of str, optional
        By default, all that suit the data.
    metric : str, optional
        By default cosine, unless the labels show Euclidean to be clearly more accurate.
    k : int, "sqrt", "auto" or a sequence of those, optional
        Of several, the training rows choose the one that kinds are compared at.
    test_size : float, optional
        The share to split off if there are no test rows.
    groups : array-like of shape (n_rows,), optional
        A split keeps each group whole.
    repeats : int
        The number of splits to average over.
    weights, temperature, recall, agreement, seed, standardize, compact
        As for `Index.build` and `VoteOptions`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ann_knn import evaluate
    >>> evaluate(*load_iris(return_X_y=True), kind="flat", metric="euclidean").command
    'ann-knn build DATA --kind flat --metric euclidean -k 5'
    """
    X_test = named_columns.in_order(X_test, named_columns.feature_names(X))
    rows = checked_rows(X, "X")
    wanted_recall = DEFAULT_RECALL if recall is None else recall
    config = checked_config("auto", 1, wanted_recall, seed, compact, memory=None)
    if (y_test is not None) != (y is not None and X_test is not None):
        raise InputError("Only one side has labels. Give y and y_test both, or neither.")
    if validation.whole_number(repeats, "repeats") > 1 and X_test is not None:
        raise InputError(
            "Repeats make random splits, but test rows were given. Use one or the other."
        )
    group_codes = None if groups is None else Labels.encode(groups, len(rows), "group").codes
    whole = Split(rows, Columns.from_values(len(rows), labels=y), group_codes, X_test, y_test)
    splits = _splits(whole, test_size, config.seed, repeats)

    # The first split settles the options.
    first = next(splits)
    ks = _listed_ks(k, DEFAULT_K if y is None else DEFAULT_VOTERS)
    labels = first.columns.labels
    selector = None if labels is None else ModelSelector(first.X, labels, config.seed, first.groups)
    if metric is None:
        metric = selector.best_metric(ks[0], standardize) if selector else "cosine"
    kinds = candidate_kinds(kind, validation.choice(metric, "metric", METRICS), rows.shape, compact)
    selected = None
    if selector:
        options = VoteOptions(weights, temperature, agreement)
        selected = _select_vote(selector, ks, options, metric, standardize)
    vote = selected.vote if selected else None
    config = replace(config, k=vote.k if vote else _only_k(ks, len(first.X)))
    goal = {"agreement": agreement} if vote and not recall else {"recall": config.recall}

    results = []
    part: Split | None = first
    while part is not None:
        scaler = Scaler.fit(part.X) if standardize else None
        vectors = DenseVectors.from_values(part.X, metric, scaler)
        comparison = Comparison(vectors, part.columns, config, vote)
        depth = selected.plotted[-1] if selected and part is first else 1
        test = TestSet(comparison.exact, part.X_test, part.y_test, depth)
        results.append([list(comparison.results(name, test)) for name in steps(kinds, "Kinds")])
        if part is first:
            report = test.outline(goal, repeats)
            report = _with_other_options(report, selected, test) if selected else report
        part = next(splits, None)

    means = summary.against_flat(summary.mean_over_splits(results))
    report = replace(report, results=means, recommended=summary.fastest(means, goal))
    return replace(report, command=summary.build_command(report, config, temperature))


def _splits(whole: Split, test_size: float | None, seed: int, repeats: int) -> Iterator[Split]:
    if whole.X_test is not None:
        yield whole
        return
    X, columns, groups, *_ = whole
    codes = None if columns.labels is None else columns.labels.codes
    for repeat in steps(range(repeats), "Splits") if repeats > 1 else [0]:
        kept, tested = split(len(X), codes, groups, test_size, seed + repeat)
        yield Split(
            X[kept],
            Columns.from_values(len(kept), labels=columns.labels_at(kept)),
            None if groups is None else groups[kept],
            X_test=X[tested],
            y_test=columns.labels_at(tested),
        )


def _listed_ks(k: Any, default: int) -> list[Any]:
    if isinstance(k, list | tuple | range | np.ndarray) and len(k):
        return list(k)
    return [default if k is None else k]


def _resolved_ks(ks: list[Any], rows: int) -> list[int]:
    return sorted({validation.neighbor_count(resolve_k(k, rows), rows) for k in ks})


def _only_k(ks: list[Any], rows: int) -> int:
    k, *others = _resolved_ks(ks, rows)
    if others:
        raise InputError("Several k are compared by accuracy. Give labels, or one k.")
    return k


def _select_vote(
    selector: ModelSelector, ks: list[Any], options: VoteOptions, metric: str, standardize: bool
) -> Selected:
    rows = len(selector.X)
    asked = _resolved_ks([k for k in ks if not is_auto(k)], rows)
    like = Vote.from_options(options, 1, metric)
    plotted = sorted({*model_selection.k_grid(rows), *asked})
    neighbors = selector.search(metric, standardize, plotted[-1], model_selection.THOROUGH)
    votes = [replace(like, k=k) for k in asked]
    if any(map(is_auto, ks)):
        weightings = [options.weights] if options.weights else model_selection.weightings(metric)
        votes.append(neighbors.best_vote(like, weightings))
    best = max(votes, key=lambda vote: neighbors.correct(vote).mean())
    return Selected(selector, neighbors, best, asked, plotted)


def _with_other_options(report: Report, selected: Selected, test: TestSet) -> Report:
    """Add the accuracy at other k, and any advice."""
    by_k = []
    for k in selected.plotted:
        vote = replace(selected.vote, k=k)
        winners = test.winners(vote)
        f1, _ = test.f1(winners)
        by_k.append(
            AtK(
                k,
                accuracy=float((winners == test.labels).mean()),
                f1_macro=float(f1.mean()),
                training_accuracy=float(selected.neighbors.correct(vote).mean()),
                asked=k in selected.asked,
            )
        )
    advice = advise(
        selected.selector, selected.neighbors, report.metric, report.standardize, selected.vote
    )
    return replace(report, by_k=by_k, advice=advice)
