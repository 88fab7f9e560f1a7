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
from ann_knn.data import metrics
from ann_knn.data.columns import Columns
from ann_knn.data.labels import Labels
from ann_knn.data.scaling import Scaler
from ann_knn.data.scanned import store
from ann_knn.embedding import Embedder
from ann_knn.errors import InputError
from ann_knn.evaluation import summary
from ann_knn.evaluation.advice import Distance, Distances, advise_vote
from ann_knn.evaluation.candidates import Comparison, candidate_kinds, named_kinds, usable_metrics
from ann_knn.evaluation.report import AtK, Report
from ann_knn.evaluation.scoring import TestSet
from ann_knn.evaluation.splits import split
from ann_knn.kinds.registry import may_scan
from ann_knn.support import named_columns, validation
from ann_knn.support.progress import steps
from ann_knn.support.streams import Rows, checked_rows
from ann_knn.support.types import Array, PathLike, VectorsLike
from ann_knn.voting import model_selection
from ann_knn.voting.model_selection import LeaveOneOutNeighbors, ModelSelector, is_auto
from ann_knn.voting.probabilities import SPARE_DEPTH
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
    """The distance and the vote that kinds are compared at, and the searches behind them."""

    selector: ModelSelector
    distances: Distances
    distance: Distance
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
    standardize: bool | None = None,
    compact: bool = False,
    embed: PathLike | None = None,
) -> Report:
    """Compare kinds with exact search, on test rows or on random splits.

    With labels, the training rows first choose the most accurate k, weights, metric and scaling,
    as far as those are not given. The recommended result is then the fastest that keeps
    `agreement`, or `recall` if that is given or there are no labels.

    Parameters
    ----------
    X, X_test : array-like of shape (n_rows, dimensions)
    y, y_test : array-like of shape (n_rows,), optional
    kind : str or sequence of str, optional
        By default, all that suit the data.
    metric : str, optional
        By default cosine, unless the labels show another to be clearly more accurate.
    k : int, "sqrt", "auto" or a sequence of those, optional
        Of several, the training rows choose the one that kinds are compared at. A given k is
        a uniform vote unless `weights` says otherwise. The default is "auto", or 10 without labels.
    standardize : bool, optional
        By default only if the labels show that to be clearly more accurate.
    test_size : float, optional
        The share to split off if there are no test rows.
    groups : array-like of shape (n_rows,), optional
        A split keeps each group whole.
    repeats : int
        The number of splits to average over.
    weights, temperature, recall, agreement, seed, compact, embed
        As for `Index.build` and `VoteOptions`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ann_knn import evaluate
    >>> evaluate(*load_iris(return_X_y=True), kind="flat", metric="euclidean", k=5).command
    'ann-knn build DATA --kind flat --metric euclidean -k 5'
    """
    named = named_kinds(kind)
    metric = None if metric is None else metrics.resolve(metric, None)[0]
    if embed is not None:
        embedder = Embedder.load(embed)
        X = embedder.embed(X)
        X_test = None if X_test is None else embedder.embed(X_test, as_queries=y is None)
    X_test = named_columns.in_order(X_test, named_columns.feature_names(X))
    may_be_sparse = all(map(may_scan, named)) and not (compact or standardize)
    rows = checked_rows(X, "X", may_be_sparse, metric == metrics.WITH_GAPS and not standardize)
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
    ks = _listed_ks(k, DEFAULT_K if y is None else "auto")
    selected, distance = None, Distance(metric or "cosine", bool(standardize))
    if first.columns.labels is not None:
        labels = first.columns.labels.single("An evaluation")
        selector = ModelSelector(first.X, labels, config.seed, first.groups, compact=compact)
        choices = [metric] if metric else usable_metrics(named, compact)
        options = VoteOptions(weights, temperature, agreement)
        selected = _select(selector, ks, options, choices, standardize)
        distance = selected.distance
    kinds = candidate_kinds(named, distance.metric, rows, compact)
    vote = selected.vote if selected else None
    config = replace(config, k=vote.k if vote else _only_k(ks, len(first.X)))
    goal = {"agreement": agreement} if vote and not recall else {"recall": config.recall}

    results = []
    part: Split | None = first
    while part is not None:
        scaler = Scaler.fit(part.X) if distance.standardize else None
        vectors = store(part.X, distance.metric, scaler)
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


def _listed_ks(k: Any, default: int | str) -> list[Any]:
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


def _select(
    selector: ModelSelector,
    ks: list[Any],
    options: VoteOptions,
    metrics: list[str],
    standardize: bool | None,
) -> Selected:
    """The distance comes first, on a small sample, and then the vote."""
    rows = len(selector.X)
    asked = _resolved_ks([k for k in ks if not is_auto(k)], rows)
    like = Vote.from_options(options, asked[0] if asked else DEFAULT_VOTERS, metrics[0])
    distances = Distances(selector, like)
    distance = distances.best(metrics, standardize)

    plotted = sorted({*model_selection.k_grid(rows), *asked})
    depth = max(selector.depth, SPARE_DEPTH * plotted[-1] if like.is_calibrated else plotted[-1])
    neighbors = selector.search(*distance, depth, model_selection.THOROUGH)
    votes = [neighbors.fitted(replace(like, k=k)) for k in asked]
    if any(map(is_auto, ks)):
        weightings = [options.weights] if options.weights else selector.weightings(distance.metric)
        votes.append(neighbors.best_vote(like, weightings))
    best = max(votes, key=lambda vote: neighbors.correct(vote).mean())
    return Selected(selector, distances, distance, neighbors, best, asked, plotted)


def _with_other_options(report: Report, selected: Selected, test: TestSet) -> Report:
    """Add the accuracy at other k, and any advice. Beside a calibrated vote, those are uniform."""
    plain = Vote(1) if selected.vote.is_calibrated else selected.vote
    by_k = []
    for k in selected.plotted:
        vote = replace(plain, k=k)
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
    advice = advise_vote(selected.selector, selected.neighbors, selected.vote)
    advice += selected.distances.advice(selected.distance, selected.distances.candidates())
    advice.sort(key=lambda item: item.against - item.accuracy)
    return replace(report, by_k=by_k, advice=advice)
