"""Build each kind, or take a saved index, and compare it with exact search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from ann_knn import checks, indexes, tuning, voting
from ann_knn.checks import Array
from ann_knn.columns import encode
from ann_knn.errors import InputError
from ann_knn.evaluation.report import Report, Result, mean_of
from ann_knn.evaluation.scoring import Bench
from ann_knn.index import Index
from ann_knn.indexes import KINDS
from ann_knn.measuring import Trial
from ann_knn.metric_choice import choose_metric
from ann_knn.progress import steps
from ann_knn.space import METRICS
from ann_knn.tuning import Tuned
from ann_knn.voting import Plan, Vote, Voter

RECALLS = (0.8, 0.95, 0.99)
TREE_DIMENSIONS = 20  # above this a k-d tree is slow enough to hold up the whole evaluation


def evaluate(
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    kind: str | Sequence[str] | None = None,
    metric: str | None = None,
    k: int | str = 5,
    weights: voting.Weights = "uniform",
    temperature: float = voting.TEMPERATURE,
    recall: float | None = None,
    agreement: float = voting.AGREEMENT,
    test_size: float = 0.2,
    repeats: int = 1,
    seed: int = 0,
    standardize: bool = False,
    compact: bool = False,
) -> Report:
    """Compare kinds with exact search, on test rows or on `repeats` stratified random splits.

    `kind` is one name or several, and defaults to all that suit the data. With no `metric` it is
    cosine, unless the training rows show Euclidean to be clearly more accurate. The recommended
    result is the fastest that keeps `agreement` on the test rows, or `recall` if that is given.
    """
    X_test = checks.in_order(X_test, checks.column_names(X))
    X, seed = checks.matrix(X, "X"), checks.whole(seed, "seed", least=0)
    if y is None or (X_test is None) != (y_test is None):
        raise InputError("Evaluating needs labels. Give y, and X_test and y_test both or neither.")
    classes, codes = encode(y, len(X))
    voting.check_classes(classes)
    if checks.whole(repeats, "repeats") > 1 and X_test is not None:
        raise InputError(
            "Repeats make random splits, but test rows were given. Use one or the other."
        )
    goal = (
        {"agreement": agreement} if recall is None else {"recall": checks.share(recall, "recall")}
    )

    runs = []
    for repeat in steps(range(repeats), "Splits") if repeats > 1 else [0]:
        rows, labels, test = X, classes[codes], (X_test, y_test)
        if X_test is None:
            kept, tested = split(codes, test_size, seed + repeat)
            rows, labels, test = X[kept], labels[kept], (X[tested], labels[tested])
        metric = metric or choose_metric(rows, labels, k, seed, standardize)
        names = _kinds(kind, checks.choice(metric, "metric", METRICS), X.shape[1], compact)
        vote = Vote.checked(metric, voting.resolve_k(k, len(rows)), weights, temperature, agreement)
        contest = Contest(rows, labels, metric, vote, recall, seed, standardize)
        flat, took = contest.build("flat", False)
        bench = Bench(Voter.over(flat, vote), *test, took, flat.nbytes)
        runs.append(
            [[bench.flat]] + [contest.enter(n, compact, bench) for n in steps(names, "Kinds")]
        )
    # A rule may pick different kinds on different splits; the first split's pick is reported.
    results = [
        mean_of(list(levels))
        for entries in zip(*runs, strict=True)
        for levels in zip(*(e for e in entries if e[0].kind == entries[0][0].kind), strict=True)
    ]
    assert metric is not None
    return Report(
        metric, vote.k, len(rows), len(bench.X), repeats, _fastest(results, goal), results
    )


def evaluate_index(index: Index, X_test: Any, y_test: Any, X: Any = None) -> Report:
    """Compare a built index with exact search. A compact one needs its original rows, `X`."""
    voter, searcher = Voter.of(index), index.searcher
    X_test = checks.in_order(X_test, index.features)
    if searcher.compact:
        if X is None:
            raise InputError(
                "A compact index keeps no vectors to compare with. Give them with --train."
            )
        searcher = searcher.with_data(X)
    start = perf_counter()
    flat = replace(index, searcher=tuning.train(searcher.vectors, "flat", 0), tuned=Tuned())
    bench = Bench(Voter.over(flat, voter.vote), X_test, y_test, perf_counter() - start, flat.nbytes)
    results = [bench.flat]
    if index.kind != "flat":
        target = {} if searcher.kind.exact else {"recall": index.recall}
        results.append(bench.measure(Voter.over(index, voter.vote), target, 0.0, index.nbytes))
    if not (searcher.kind.exact or searcher.compact):
        results.append(bench.measure(voter, {"agreement": voter.vote.agreement}, 0.0, index.nbytes))
    # The last result is what `predict` does with this index.
    return Report(
        index.metric, voter.vote.k, len(index), len(bench.X), 1, len(results) - 1, results
    )


def split(codes: Array, test_size: float, seed: int) -> tuple[Array, Array]:
    """Training and test rows, stratified. The only row of a class is kept for training."""
    if checks.share(test_size, "test_size", 0.2) == 1:
        raise InputError("test_size is 1, which leaves nothing to train on. Use less, such as 0.2.")
    shared = np.flatnonzero(np.bincount(codes)[codes] > 1)
    try:
        _, tested = train_test_split(
            shared, test_size=test_size, stratify=codes[shared], random_state=seed % 2**32
        )
    except ValueError:
        raise InputError(
            f"{len(codes)} rows in {codes.max() + 1} classes are too few to put every class on "
            "both sides of the split. Check the label column, change test_size, or give test rows."
        ) from None
    kept = np.setdiff1d(np.arange(len(codes)), tested)
    # Ties go to earlier rows, which would favour the first class of a file sorted by class.
    return np.random.default_rng(seed).permutation(kept), tested


@dataclass(frozen=True)
class Contest:
    """One set of training rows, on which every kind is built alike."""

    X: Array
    y: Array
    metric: str
    vote: Vote
    recall: float | None
    seed: int
    standardize: bool

    def build(self, kind: str, compact: bool) -> tuple[Index, float]:
        start = perf_counter()
        index = Index.build(
            self.X,
            self.metric,
            kind,
            labels=self.y,
            k=self.vote.k,
            recall=self.recall or RECALLS[-1],
            seed=self.seed,
            standardize=self.standardize,
            compact=compact,
        )
        index.search(self.X[:1], 1)  # some kinds finish their work on first use
        return index, perf_counter() - start

    def enter(self, kind: str, compact: bool, bench: Bench) -> list[Result]:
        """A kind's results: at each recall, then as `predict` runs it for the agreement."""
        index, took = self.build(kind, compact)
        voter, size = Voter.over(index, self.vote), index.nbytes
        if index.searcher.kind.exact:
            return [bench.measure(voter, {}, took, size)]
        results = []
        if not compact:
            trial = Trial.of(index.searcher, self.vote.k, RECALLS[0], self.seed)
            for recall in (level for level in RECALLS if level < index.recall):
                plan = Plan(tuning.calibrate(index.searcher, trial, recall).effort)
                results.append(
                    bench.measure(replace(voter, plan=plan), {"recall": recall}, took, size)
                )
        results.append(bench.measure(voter, {"recall": index.recall}, took, size))
        if not compact:
            start = perf_counter()
            voter = voter.calibrated(self.seed)
            took += perf_counter() - start
            results.append(bench.measure(voter, {"agreement": self.vote.agreement}, took, size))
        return results


def _kinds(
    wanted: str | Sequence[str] | None, metric: str, dimensions: int, compact: bool
) -> list[str]:
    """The kinds to enter beside `flat`."""
    if wanted is None:
        wanted = [
            name
            for name, kind in KINDS.items()
            if metric in kind.metrics and not kind.unavailable and (kind.compacts or not compact)
            if name != "tree" or dimensions <= TREE_DIMENSIONS
        ]
    names = [name.strip() for name in (wanted.split(",") if isinstance(wanted, str) else wanted)]
    names = [name for name in dict.fromkeys(names) if name != "flat"]
    for name in names:
        indexes.check(name, metric, compact)
    return names


def _fastest(results: list[Result], goal: dict[str, float]) -> int:
    """The fastest result that is exact, or that was tuned for the goal and kept it."""
    ((figure, least),) = goal.items()

    def qualifies(result: Result) -> bool:
        tuned_for_it = result.target == goal and "exact" not in result.settings
        return not result.target or (tuned_for_it and getattr(result, figure) >= least)

    able = [place for place, result in enumerate(results) if qualifies(result)]
    return max(able, key=lambda place: results[place].queries_per_second)
