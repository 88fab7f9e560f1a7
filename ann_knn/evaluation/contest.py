"""Every kind on one set of training rows, at several levels of effort."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from time import perf_counter

from ann_knn import choosing, indexes, tuning
from ann_knn.columns import Columns
from ann_knn.evaluation.report import Result
from ann_knn.evaluation.scoring import Bench
from ann_knn.goal import Goal
from ann_knn.indexes import KINDS
from ann_knn.snapshot import Snapshot
from ann_knn.vectors import Vectors
from ann_knn.voter import Plan
from ann_knn.votes import Vote, check_classes

RECALLS = (0.8, 0.95)  # tried below the one that is asked for
TREE_DIMENSIONS = 20  # above this a k-d tree is slow enough to hold up the whole evaluation
MOST_CELLS = 200_000_000  # above this, building every kind would take hours


class Contest:
    def __init__(self, vectors: Vectors, columns: Columns, goal: Goal, vote: Vote | None) -> None:
        if columns.classes is not None:
            check_classes(columns.classes)
        self.goal = goal
        exact = replace(goal, kind="exact", compact=False)
        searcher, tuned, self.examiner = choosing.build(vectors, exact)
        self.exact = Snapshot(searcher, columns, exact, tuned, vote=vote)

    def enter(self, kind: str, bench: Bench) -> Iterator[Result]:
        """A kind's results: at each recall, then as `predict` runs it for the agreement."""
        vote, start = self.exact.vote, perf_counter()
        goal = replace(self.goal, kind=kind, compact=self.goal.compact and kind != "flat")
        searcher, tuned, _ = choosing.build(self.exact.vectors, goal, self.examiner)
        entry = replace(self.exact, searcher=searcher, goal=goal, tuned=tuned)
        searcher.search(bench.queries[:1], 1, tuned.effort)  # some finish their work on first use
        took = perf_counter() - start
        if searcher.kind.exact:
            yield bench.measure(entry, {}, took)
            return
        lower = [] if goal.compact else [level for level in RECALLS if level < goal.recall]
        for recall in (*lower, goal.recall):
            level = (
                tuning.calibrate(searcher, self.examiner, goal.k, recall)
                if recall in lower
                else tuned
            )
            result = bench.measure(
                replace(entry, tuned=level, plan=Plan(level.effort)), {"recall": recall}, took
            )
            dropped = goal.compact * entry.vectors.data.nbytes
            yield replace(result, bytes=result.bytes - dropped)
        if vote and vote.agreement and not goal.compact:
            start = perf_counter()
            entry = entry.voting(vote, self.examiner)
            took += perf_counter() - start
            yield bench.measure(entry, {"agreement": vote.agreement}, took)


def entrants(
    wanted: str | Sequence[str] | None, metric: str, shape: tuple[int, ...], compact: bool
) -> list[str]:
    """`flat`, and then the kinds that were named or else all that suit."""
    if wanted is None and shape[0] * shape[1] > MOST_CELLS:
        wanted = ["auto"]
    if wanted is None:
        wanted = [
            name
            for name, kind in KINDS.items()
            if metric in kind.metrics and not kind.unavailable and (kind.compacts or not compact)
            if name != "tree" or shape[1] <= TREE_DIMENSIONS
        ]
    names = [name.strip() for name in (wanted.split(",") if isinstance(wanted, str) else wanted)]
    names = [name for name in dict.fromkeys(names) if name != "flat"]
    for name in names:
        indexes.check(name, metric, compact)
    return ["flat", *names]
