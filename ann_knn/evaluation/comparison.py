"""Building each kind on some data, and comparing it with exact search."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ann_knn.collection.arguments import checked_config
from ann_knn.collection.choices import NO_ROWS, Data, Space, candidate_metrics, choose_space
from ann_knn.collection.snapshot import Source
from ann_knn.config import (
    DEFAULT_AGREEMENT,
    DEFAULT_K,
    DEFAULT_RECALL,
    DEFAULT_TEMPERATURE,
    DEFAULT_VOTERS,
    LEARNED,
    WITH_GAPS,
    IndexConfig,
    VoteOptions,
    Weights,
    resolve_k,
)
from ann_knn.data import metrics
from ann_knn.data.columns import Columns
from ann_knn.data.labels import Labels
from ann_knn.data.scaling import Scaler
from ann_knn.data.scanned import store
from ann_knn.data.table.mapping import with_cells
from ann_knn.embedding import Embedder
from ann_knn.errors import InputError
from ann_knn.evaluation import summary
from ann_knn.evaluation.advice import advise_distance, advise_vote
from ann_knn.evaluation.answers import checked_targets
from ann_knn.evaluation.candidates import Comparison, candidate_kinds, named_kinds, other_metrics
from ann_knn.evaluation.examples import shown_from, with_examples
from ann_knn.evaluation.report import AtK, Report
from ann_knn.evaluation.scoring import TestSet
from ann_knn.evaluation.splits import split
from ann_knn.kinds.registry import may_scan
from ann_knn.support import images, named_columns, validation
from ann_knn.support.progress import steps
from ann_knn.support.streams import checked_rows
from ann_knn.support.types import Array, PathLike, VectorsLike
from ann_knn.voting import model_selection
from ann_knn.voting.distances import Distance
from ann_knn.voting.model_selection import LeaveOneOut, ModelSelector, is_auto
from ann_knn.voting.probabilities import SPARE_DEPTH
from ann_knn.voting.vote import Vote

TARGET = "y"  # the name of its metadata


class Split(NamedTuple):
    """Training rows with their answers and groups, and test rows as the user gave them.

    Attributes
    ----------
    kept, tested : ndarray or None
        The positions of each, where they were split off from one table.
    """

    data: Data
    answers: Labels | Array | None
    groups: Array | None
    X_test: Any
    y_test: Any
    kept: Array | None = None
    tested: Array | None = None


class Selected(NamedTuple):
    """The vote that kinds are compared at, and the search behind it."""

    neighbors: LeaveOneOut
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
    metric: str | Sequence[str] | None = None,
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
    target: bool = False,
    everything: bool = False,
) -> Report:
    """Judge the predictions beside simpler models, and compare kinds with exact search.

    With labels, the training rows first choose the most accurate k, weights, metric and scaling,
    as far as those are not given. The recommended result is then the fastest that keeps
    `agreement`, or `recall` if that is given or there are no labels.

    Parameters
    ----------
    X, X_test : array-like of shape (n_rows, dimensions)
    y, y_test : array-like of shape (n_rows,), optional
    kind : str or sequence of str, optional
        By default, all that suit the data but "hnsw" and "lsh".
    metric : str or list of str, optional
        By default cosine, unless the labels show another to be more accurate, such as "learned".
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
    target : bool
        Whether `y` holds numbers to predict, and not classes.
    everything : bool
        Also try "hnsw" and "lsh", and lower recalls, as is done for any kinds that you name.
    weights, temperature, recall, agreement, seed, compact, embed
        As for `Index.build` and `VoteOptions`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ann_knn import evaluate
    >>> evaluate(*load_iris(return_X_y=True), kind="flat", metric="euclidean", k=5).command
    'ann-knn build DATA --kind flat --metric euclidean -k 5'
    """
    named, given = named_kinds(kind), (X, X_test)
    if embed is not None:
        embedder = Embedder.load(embed, images.are_images(X))
        X, metric = embedder.embed(X), metric or embedder.metric
        X_test = None if X_test is None else embedder.embed(X_test, as_queries=y is None)
    wanted = candidate_metrics(metric or "auto", y is not None, other_metrics(named, compact))
    wanted = [each if each == LEARNED else metrics.resolve(each, None)[0] for each in wanted]
    if standardize and len(wanted) > 1:
        wanted = [each for each in wanted if each != LEARNED]
    may_be_sparse = all(map(may_scan, named)) and not (compact or standardize)
    checked = partial(checked_rows, name="X", may_be_sparse=may_be_sparse)
    data = Data.of(X, wanted, partial(checked, allow_nan=wanted[0] == WITH_GAPS))
    wanted_recall = DEFAULT_RECALL if recall is None else recall
    config = checked_config("auto", 1, wanted_recall, seed, compact, memory=None)
    if (y_test is not None) != (y is not None and X_test is not None):
        raise InputError("Only one side has labels. Give y and y_test both, or neither.")
    if validation.whole_number(repeats, "repeats") > 1 and X_test is not None:
        raise InputError(
            "Repeats make random splits, but test rows were given. Use one or the other."
        )
    group_codes = None if groups is None else Labels.encode(groups, len(data), "group").codes
    whole = Split(data, _answers(y, len(data), target), group_codes, X_test, y_test)
    splits = _splits(whole, test_size, config.seed, repeats)

    # The first split settles the options.
    first = next(splits)
    ks = _listed_ks(k, DEFAULT_K if y is None else "auto")
    options = VoteOptions(weights, temperature, agreement)
    asked = _resolved_ks([each for each in ks if not is_auto(each)], len(first.data))
    like = Vote.from_options(options, asked[0] if asked else DEFAULT_VOTERS, wanted[0])
    space = _space(first, wanted, standardize, like if asked else None, config)
    selected = None if y is None else _select(space, like, asked, any(map(is_auto, ks)), weights)
    vote = selected and selected.vote
    config = replace(config, k=vote.k if vote else _only_k(ks, len(first.data)))
    kinds = candidate_kinds(named, space.distance.metric, space.X, compact, everything)
    goal = (
        {"agreement": agreement} if vote and not (recall or target) else {"recall": config.recall}
    )

    results, baselines, all_levels = [], [], everything or bool(named)
    for part in chain([first], splits):
        if part is not first:
            space = _space(part, [space.metric], space.distance.standardize, like, config)
        comparison = _comparison(space, part, config, vote)
        depth = selected.plotted[-1] if selected and part is first and not target else 1
        tested = named_columns.in_order(part.X_test, None if space.table else _names(X, part))
        tested = comparison.exact.source.vectors_of(tested)
        test = TestSet(comparison.exact, tested, part.y_test, depth)
        results.append(
            [list(comparison.results(name, test, all_levels)) for name in steps(kinds, "Kinds")]
        )
        training = part.data.cells_at if space.table else space.X.__getitem__
        baselines.append(test.baselines(training, part.X_test) if vote else {})
        if part is first:
            report = test.outline(goal, repeats)
            if selected and not target:
                report = _with_other_options(report, space, selected, test, like)

    means = summary.against_flat(summary.mean_over_splits(results))
    report = replace(report, results=means, recommended=summary.fastest(means, goal))
    report = replace(
        report,
        command=summary.build_command(report, config, vote.temperature if vote else temperature),
        baselines={name: fmean(each[name] for each in baselines) for name in baselines[0]},
    )
    tested = shown_from(given[0] if X_test is None else given[1], first.tested, report.columns)
    return with_examples(report, shown_from(given[0], first.kept, report.columns), tested)


def _answers(y: Any, rows: int, is_target: bool) -> Labels | Array | None:
    if y is None:
        return None
    return checked_targets(y, rows) if is_target else Labels.encode(y, rows).single("An evaluation")


def _names(X: Any, part: Split) -> list[str] | None:
    """Those that a user's own test rows are matched by."""
    return named_columns.feature_names(X) if part.tested is None else None


def _splits(whole: Split, test_size: float | None, seed: int, repeats: int) -> Iterator[Split]:
    if whole.X_test is not None:
        yield whole
        return
    data, answers, groups, *_ = whole
    codes = answers.codes if isinstance(answers, Labels) else None
    for repeat in steps(range(repeats), "Splits") if repeats > 1 else [0]:
        kept, tested = split(len(data), codes, groups, test_size, seed + repeat)
        own: Labels | Array | None
        y_test: Array | None
        if isinstance(answers, Labels):
            own, y_test = Labels.encode(answers.at(kept), len(kept)), answers.at(tested)
        else:
            own, y_test = (None, None) if answers is None else (answers[kept], answers[tested])
        rows = data.take(tested)
        own_groups = None if groups is None else groups[kept]
        yield Split(data.take(kept), own, own_groups, rows.cells or rows.rows, y_test, kept, tested)


def _space(
    part: Split, wanted: list[str], standardize: bool | None, vote: Vote | None, config: IndexConfig
) -> Space:
    data, answers = part.data, part.answers
    if answers is None:
        return Space(data.numbers, Distance(wanted[0], bool(standardize)))
    if len(wanted) == 1:
        data = Data(None, data.cells) if wanted == [LEARNED] else Data(data.rows)
    template = ModelSelector(NO_ROWS, answers, config.seed, part.groups, compact=config.compact)
    return choose_space(data, template, np.arange(len(data)), wanted, standardize, vote)


def _comparison(space: Space, part: Split, config: IndexConfig, vote: Vote | None) -> Comparison:
    X, answers, regression = space.X, part.answers, None
    vectors = store(X, space.distance.metric, Scaler.fit(X) if space.distance.standardize else None)
    columns = Columns(len(X), labels=answers if isinstance(answers, Labels) else None)
    if vote and isinstance(answers, np.ndarray):
        targets = {f"{TARGET}{place}": column for place, column in enumerate(answers.T)}
        columns = Columns.from_values(len(X), metadata=targets)
        regression, vote = vote.for_targets(list(targets)), None
    if space.table:
        columns = with_cells(columns, {}, space.is_learned)
    return Comparison(
        vectors, columns, config, vote, Source(table=space.table, regression=regression)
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
    space: Space, like: Vote, asked: list[int], is_open: bool, weights: Weights | None
) -> Selected:
    """The best of the votes that were asked for, and if k `is_open`, of all the others."""
    selector = space.selector
    assert selector is not None
    plotted = sorted({*model_selection.k_grid(len(selector.X)), *asked})
    depth = max(selector.depth, SPARE_DEPTH * plotted[-1] if like.is_calibrated else plotted[-1])
    neighbors = selector.search(*space.distance, depth, model_selection.THOROUGH)
    votes = [neighbors.fitted(replace(like, k=k)) for k in asked]
    if is_open:
        weightings = [weights] if weights else selector.weightings(space.distance.metric)
        votes.append(neighbors.best_vote(like, weightings))
    best = votes[0] if len(votes) == 1 else max(votes, key=lambda v: neighbors.scores(v).mean())
    return Selected(neighbors, best, asked, plotted)


def _with_other_options(
    report: Report, space: Space, selected: Selected, test: TestSet, like: Vote
) -> Report:
    """Add the accuracy at other k, and any advice. Beside a calibrated vote, those are uniform."""
    plain = Vote(1) if selected.vote.is_calibrated else selected.vote
    assert test.labels and space.selector
    by_k = []
    for k in selected.plotted:
        vote = replace(plain, k=k)
        winners = test.tally(vote).winners()
        f1, _ = test.labels.f1(winners)
        by_k.append(
            AtK(
                k,
                accuracy=float((winners == test.labels.codes).mean()),
                f1_macro=float(f1.mean()),
                training_accuracy=float(selected.neighbors.scores(vote).mean()),
                asked=k in selected.asked,
            )
        )
    is_best = selected.vote.is_calibrated and not selected.asked and not like.is_calibrated
    advice = [] if is_best else advise_vote(space.selector, selected.neighbors, selected.vote)
    if space.distances is not None:
        advice += advise_distance(space.distances, space.distance)
    advice.sort(key=lambda item: item.against - item.accuracy)
    return replace(report, by_k=by_k, advice=advice)
