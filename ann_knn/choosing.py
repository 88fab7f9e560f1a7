"""The kind that `auto` and `exact` mean. Work is counted, never timed, so a seed repeats."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ann_knn import copies, indexes, memory, threads
from ann_knn.errors import InputError
from ann_knn.goal import Goal
from ann_knn.indexes import KINDS
from ann_knn.indexes.base import Training, held_out
from ann_knn.measuring import Examiner
from ann_knn.progress import steps
from ann_knn.searcher import Searcher
from ann_knn.tuning import Tuned, calibrate
from ann_knn.vectors import Vectors

FEW_DIMENSIONS = 4  # up to here a k-d tree beats a scan
SOME_DIMENSIONS = 32  # up to here it may, if the rows spread along few of them
SOME_ROWS = 2_000  # under this, nothing gains enough on `flat` to be worth training
MANY_ROWS = 10_000  # under this, exact search is fast enough, unless rows are long
LONG_ROWS = 100
SCOUTS = 64  # queries on which an exact kind's work is counted


def check_memory(goal: Goal, rows: int, dimensions: int) -> None:
    """Refuse a job that cannot fit, from its shape alone."""
    name = "ivfpq" if goal.compact and goal.kind == "auto" else goal.kind
    if goal.memory is None or name == "exact":  # `flat` can scan the rows on disk
        return
    large = name == "auto" and _worth_tuning(rows, dimensions)
    needed = KINDS["ivfpq" if large else name.replace("auto", "flat")].footprint(rows, dimensions)
    if needed > goal.memory:
        raise InputError(
            f"An index of {rows:,} rows of {dimensions} dimensions needs "
            f"{memory.at_least(needed)}, and memory is {memory.in_words(goal.memory, '')}. "
            "Allow that much, or use kind flat, which scans the rows on disk."
        )


def build(
    vectors: Vectors, goal: Goal, examiner: Examiner | None = None
) -> tuple[Searcher, Tuned, Examiner]:
    """Train and calibrate. The examiner can then calibrate more on the same rows."""
    indexes.check(goal.kind, vectors.space.metric, goal.compact)
    rows = held_out(len(vectors), goal.seed)[1]
    if copies.has_common_row(vectors.data):  # it would draw many centroids to itself
        rows = rows[np.unique(copies.earliest(vectors.data)[rows], return_index=True)[1]]
        rows = np.random.default_rng(goal.seed).permutation(rows)
    training = Training(vectors, goal, rows)
    name = _shortlisted(training) if goal.kind == "auto" else goal.kind
    searcher = _exact(training) if name == "exact" else _train(name, training)
    examiner = examiner or Examiner(searcher, goal)
    tuned = calibrate(searcher, examiner, goal.k, goal.recall)
    if goal.kind == "auto" and not (searcher.kind.exact or goal.compact):
        price = _price(training)
        if tuned.effort is None or searcher.cost(tuned.effort) > 0.8 * price(searcher):
            exact = _exact(training)
            if tuned.effort is None or price(exact) < 1.1 * searcher.cost(tuned.effort):
                return exact, replace(tuned, effort=None, measured=1.0, assured=None), examiner
    return searcher, tuned, examiner


def _train(name: str, training: Training) -> Searcher:
    for _ in steps([name], f"Training {name}"):
        with threads.for_faiss():
            kind = KINDS[name].train(training)
    return Searcher(kind, training.goal.compact)


def _worth_tuning(rows: int, dimensions: int) -> bool:
    cells = rows * max(dimensions, LONG_ROWS)
    return rows >= 2 * SOME_ROWS and cells >= MANY_ROWS * LONG_ROWS and dimensions > FEW_DIMENSIONS


def _serves(name: str, training: Training, width: int | None = None) -> bool:
    kind, vectors = KINDS[name], training.vectors
    able = vectors.space.metric in kind.metrics and not kind.unavailable
    return able and training.fits(kind.footprint(len(vectors), vectors.dimensions, width))


def _shortlisted(training: Training) -> str:
    """The one approximate kind that is worth building, or `exact`."""
    vectors, goal = training.vectors, training.goal
    if goal.compact:
        return "ivfpq"
    if goal.recall == 1 or not _worth_tuning(len(vectors), vectors.dimensions):
        return "exact"
    if _serves("int8", training) and _serves("int8", training, training.width):
        return "int8"
    return "ivfpq" if _serves("ivfpq", training) else "exact"


def _exact(training: Training) -> Searcher:
    vectors = training.vectors
    tree = vectors.dimensions <= SOME_DIMENSIONS and _serves("tree", training)
    if tree and vectors.dimensions <= FEW_DIMENSIONS:
        return _train("tree", training)
    if len(vectors) < SOME_ROWS:
        return _train("flat", training)
    names = ["flat"]
    names += ["pruned"] * _serves("pruned", training)
    names += ["tree"] * (tree and 4 ** _spread(training) < 64 * len(vectors))
    return min((_train(name, training) for name in names), key=_price(training))


def _spread(training: Training) -> int:
    """How many directions hold 95% of the variance."""
    strengths = np.linalg.svd(training.sample(1024), compute_uv=False) ** 2
    return int(np.searchsorted(np.cumsum(strengths), 0.95 * strengths.sum())) + 1


def _price(training: Training) -> Callable[[Searcher], float]:
    """What exact search costs on a searcher."""
    vectors, goal = training.vectors, training.goal
    queries = vectors.data[training.rows[-SCOUTS:]] if goal.queries is None else goal.queries
    return lambda searcher: searcher.kind.counted(queries[:SCOUTS], min(goal.k + 1, len(vectors)))
