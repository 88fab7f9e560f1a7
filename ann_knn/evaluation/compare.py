"""Build each kind, or take a saved index, and compare it with exact search."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ann_knn import changes, checks, choosing, copies, named_columns, selection, streams
from ann_knn.checks import Array
from ann_knn.columns import Columns
from ann_knn.errors import InputError
from ann_knn.evaluation.advice import advise
from ann_knn.evaluation.contest import Contest, entrants
from ann_knn.evaluation.report import AtK, Miss, Report, Result, against_flat, mean_of
from ann_knn.evaluation.scoring import Bench
from ann_knn.evaluation.splits import split
from ann_knn.goal import RECALL, Goal
from ann_knn.index import Index
from ann_knn.progress import steps
from ann_knn.selection import Poll, Survey
from ann_knn.space import METRICS
from ann_knn.tuning import Tuned
from ann_knn.values import encode
from ann_knn.vectors import Vectors
from ann_knn.voter import Plan
from ann_knn.votes import AGREEMENT, TEMPERATURE, Vote, Weights, resolve_k


def evaluate(
    X: Any,
    y: Any = None,
    X_test: Any = None,
    y_test: Any = None,
    *,
    kind: str | Sequence[str] | None = None,
    metric: str | None = None,
    k: int | str | Sequence[int | str] | None = None,
    weights: Weights | None = None,
    temperature: float = TEMPERATURE,
    recall: float | None = None,
    agreement: float = AGREEMENT,
    test_size: float | None = None,
    groups: Any = None,
    repeats: int = 1,
    seed: int = 0,
    standardize: bool = False,
    compact: bool = False,
) -> Report:
    """Compare kinds with exact search, on test rows or on `repeats` random splits.

    `kind` is one name or several, and defaults to all that suit the data. Of several `k`, the
    training rows choose the one that kinds are compared at. A split keeps each of `groups` whole.
    The recommended result is the fastest that keeps `agreement`, or `recall` if that is given or
    there are no labels.
    """
    X_test, X = named_columns.in_order(X_test, named_columns.feature_names(X)), streams.rows(X, "X")
    goal = Goal.checked("auto", 1, RECALL if recall is None else recall, seed, compact)
    if (y_test is not None) != (y is not None and X_test is not None):
        raise InputError("Only one side has labels. Give y and y_test both, or neither.")
    if checks.whole(repeats, "repeats") > 1 and X_test is not None:
        raise InputError(
            "Repeats make random splits, but test rows were given. Use one or the other."
        )
    columns = Columns.of(len(X), None, y, None)
    groups = None if groups is None else encode(groups, len(X), "groups")[1]
    ks: list[Any] = list(k) if isinstance(k, list | tuple | range | np.ndarray) and len(k) else [k]
    ks = [(10 if y is None else 5) if each is None else each for each in ks]

    runs, report = [], None
    for repeat in steps(range(repeats), "Splits") if repeats > 1 else [0]:
        rows, known, test, within = X, columns, (X_test, y_test), groups
        if X_test is None:
            kept, tested = split(len(X), columns.codes, groups, test_size, goal.seed + repeat)
            rows, test = X[kept], (X[tested], columns.labels_of(tested))
            known = Columns.of(len(kept), None, columns.labels_of(kept), None)
            within = None if groups is None else groups[kept]
        if report is None:  # the first split settles the options
            survey = None if known.codes is None else Survey(rows, known.codes, goal.seed, within)
            metric = metric or (survey.metric(ks[0], standardize) if survey else "cosine")
            names = entrants(kind, checks.choice(metric, "metric", METRICS), X.shape, compact)
            asked = sorted(
                {resolve_k(each, len(rows)) for each in ks if each != "auto" or not survey}
            )
            checks.neighbours(max(asked, default=1), len(rows))
            vote, poll, plotted = None, None, asked
            if survey:
                like = Vote.checked(metric, 1, weights or "uniform", temperature, agreement)
                plotted = sorted({*selection.ladder(len(rows)), *asked})
                poll = survey.poll(metric, standardize, plotted[-1], selection.THOROUGH)
                vote = _chosen(poll, like, asked, "auto" in ks, weights, metric)
            elif len(asked) > 1:
                raise InputError("Several k are compared by accuracy. Give labels, or one k.")
            goal = replace(goal, k=vote.k if vote else asked[0])
        assert metric is not None
        contest = Contest(Vectors.prepare(rows, metric, standardize), known, goal, vote)
        bench = Bench(contest.exact, *test, depth=1 if report else plotted[-1])
        runs.append([list(contest.enter(name, bench)) for name in steps(names, "Kinds")])
        if report is None:
            promise = {"agreement": agreement} if vote and not recall else {"recall": goal.recall}
            report = _outline(bench, promise, repeats)
            if survey and poll and vote:
                by_k = [_at(replace(vote, k=n), bench, poll, n in asked) for n in plotted]
                advice = advise(survey, poll, metric, standardize, vote)
                report = replace(report, by_k=by_k, advice=advice)

    assert report is not None
    results = against_flat(_means(runs))
    report = replace(report, results=results, recommended=_fastest(results, report.goal))
    return replace(report, command=_command(report, goal, temperature))


def evaluate_index(index: Index, X_test: Any, y_test: Any = None, X: Any = None) -> Report:
    """Compare a built index with exact search. A compact one needs its original rows, `X`."""
    entry = changes.settled(index.snapshot)
    voter = None if y_test is None else entry.voter
    entry = replace(entry, vote=voter.vote if voter else None, plan=voter.plan if voter else Plan())
    goal, searcher, vote = entry.goal, entry.searcher, entry.vote
    if goal.compact and X is None:
        raise InputError(
            "A compact index keeps no vectors to compare with. Give them with --train."
        )
    vectors = entry.vectors.with_data(X) if goal.compact else entry.vectors
    k = vote.k if vote else min(goal.k, len(entry))
    plain = choosing.build(vectors, Goal("flat", k))[0]
    flat = replace(entry, searcher=plain, goal=Goal("flat", k), tuned=Tuned(), plan=Plan())
    exact = replace(flat, searcher=searcher) if searcher.kind.proves else flat
    bench = Bench(exact, named_columns.in_order(X_test, entry.features), y_test)
    results, promise = [bench.measure(flat, {}, 0.0)], {"recall": goal.recall}
    if searcher.kind.name != "flat":
        searching = replace(entry, plan=Plan(entry.effort(k)))
        results.append(bench.measure(searching, {} if searcher.kind.exact else promise, 0.0))
    if vote and vote.agreement and not goal.compact:
        promise = {"agreement": vote.agreement}
        results += [] if searcher.kind.exact else [bench.measure(entry, promise, 0.0)]
    # The last result is how this index answers.
    outline = _outline(bench, promise, 1)
    missed = [] if goal.compact else _missed(results)
    return replace(
        outline, results=against_flat(results), recommended=len(results) - 1, missed=missed
    )


def _missed(results: list[Result]) -> list[Miss]:
    missed = []
    for result in results:
        for figure, promised in result.target.items():
            measured = getattr(result, figure)
            highest = getattr(result, f"{figure}_interval")[1]
            if measured < promised:
                missed.append(Miss(figure, promised, measured, highest < promised))
    return missed


def _chosen(
    poll: Poll, like: Vote, asked: list[int], auto: bool, weights: Weights | None, metric: str
) -> Vote:
    votes = [replace(like, k=k) for k in asked]
    if auto:
        options = [weights] if weights else selection.weightings(metric)
        votes.append(selection.best_vote(poll, like, options))
    return max(votes, key=lambda vote: poll.correct(vote).mean())


def _at(vote: Vote, bench: Bench, poll: Poll, asked: bool) -> AtK:
    winners = bench.winners(vote)
    accuracy, f1 = (winners == bench.labels).mean(), bench.f1(winners)[0].mean()
    return AtK(vote.k, float(accuracy), float(f1), float(poll.correct(vote).mean()), asked)


def _outline(bench: Bench, goal: dict[str, float], repeats: int) -> Report:
    """A report with no results yet."""
    vectors, vote = bench.vectors, bench.vote
    copied: Array = copies.among(bench.queries, vectors.data) >= 0
    partly = vote and copied.any() and not copied.all()
    return Report(
        vectors.space.metric,
        bench.k,
        None if vote is None else vote.weights if isinstance(vote.weights, str) else "function",
        vectors.standard is not None,
        len(vectors),
        len(bench.X),
        repeats,
        goal,
        recommended=0,
        command=None,
        results=[],
        copies=int(copied.sum()),
        accuracy_without_copies=(
            float((bench.exact == bench.labels)[~copied].mean()) if partly else None
        ),
    )


def _means(runs: list[list[list[Result]]]) -> list[Result]:
    """A rule may pick different kinds on different splits; the first split's pick is reported."""
    return [
        mean_of(list(levels))
        for entries in zip(*runs, strict=True)
        for levels in zip(*(e for e in entries if e[0].kind == entries[0][0].kind), strict=True)
    ]


def _fastest(results: list[Result], goal: dict[str, float]) -> int:
    """A result counts if it was tuned for the goal and kept it, or if the test rows show it."""
    ((figure, least),) = goal.items()

    def qualifies(result: Result) -> bool:
        kept = result.target == goal and getattr(result, figure) >= least
        return not result.fell_back and (kept or getattr(result, f"{figure}_interval")[0] >= least)

    able = [place for place, result in enumerate(results) if qualifies(result)]
    return max(able, key=lambda place: results[place].queries_per_second)


def _command(report: Report, goal: Goal, temperature: float) -> str:
    best = report.best
    words = [f"ann-knn build DATA --kind {best.kind} --metric {report.metric} -k {report.k}"]
    words += [f"--weights {report.weights}"] * (report.weights in ("distance", "softmax"))
    words += [f"--temperature {temperature:g}"] * (temperature != TEMPERATURE)
    words += [f"--{best.tuned_for}"] * (not best.exact)
    words += ["--standardize"] * report.standardize
    words += ["--compact"] * (goal.compact and not best.exact)
    words += [f"--seed {goal.seed}"] * bool(goal.seed)
    return " ".join(words)
