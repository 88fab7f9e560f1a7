"""Training a kind, and the choice behind `auto`, `exact` and `one-off`."""

from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from ann_knn.calibration.ground_truth import GroundTruth
from ann_knn.calibration.tuner import Calibration, calibrate
from ann_knn.config import DEFAULT_RECALL, IndexConfig
from ann_knn.data.scanned import ScannedVectors
from ann_knn.data.vectors import FullVectors
from ann_knn.errors import InputError, Option
from ann_knn.kinds import costs
from ann_knn.kinds.base import Kind
from ann_knn.kinds.params import EXACT
from ann_knn.kinds.registry import KINDS, RULES, check_kind
from ann_knn.kinds.request import KindRequest
from ann_knn.kinds.training import MAX_HELD_OUT, TrainingSet
from ann_knn.search.segments import Segments
from ann_knn.support import threads
from ann_knn.support.progress import step
from ann_knn.support.sizes import format_size, format_size_rounded_up

# The `sweep` benchmark checks these limits, by comparing `auto` with every kind and setting.
TREE_DIMENSIONS = 4  # up to here a k-d tree beats a scan
MAX_TREE_DIMENSIONS = 32  # up to here it may, if the rows spread along few of them
MIN_TO_TRAIN = 2_000  # under this many rows, nothing gains enough on `flat`
MIN_TO_TUNE = 4_000  # under this, the half that is held out cannot show the promise
MANY_ROWS, LONG_ROWS = 10_000, 100  # under this many, exact search will do unless rows are longer
# A one-off job asks a quarter as many queries as there are rows. Calibration does not repay itself
# on fewer queries than it asks itself, nor the training of `pruned` on fewer than this.
ROWS_A_QUERY, QUERIES_TO_REPAY_TRAINING = 4, 3000
# Calibration takes about as long for short rows as for long ones. So brute force must also cost
# this many nanoseconds for the whole job, and more for a recall that takes more queries to show.
WORK_TO_REPAY_CALIBRATION = 1e10

PILOT_QUERIES = 64  # on which an exact kind's work is counted
# An exact kind is tried if approximating costs this share of exact search, and is taken if it
# costs at most this many times as much.
TRY_EXACT_FROM, EXACT_PREMIUM = 0.8, 1.1
MOSTLY = 0.5  # a kind that leaves more of its queries to exact search is not approximating
SPECTRUM_SAMPLE, VARIANCE_SHARE = 1024, 0.95
# A tree visits about 4 times as many rows for each direction in which they spread.
TREE_GROWTH, TREE_ALLOWANCE = 4, 64


class Trained(NamedTuple):
    """A calibrated kind, and the ground truth on which more can be calibrated."""

    segments: Segments
    calibration: Calibration
    truth: GroundTruth


def check_memory(config: IndexConfig, rows: int, dimensions: int) -> None:
    """Refuse a job that cannot fit, from its shape alone."""
    name = config.kind
    if config.memory is None or name == "exact":  # `flat` can scan the rows on disk
        return
    if name in RULES:
        name = "ivfpq" if config.compact or is_worth_tuning(rows, dimensions) else "flat"
    needed = KINDS[name].footprint(rows, dimensions)
    if needed > config.memory:
        raise InputError(
            f"An index of {rows:,} rows of {dimensions} dimensions needs "
            f"{format_size_rounded_up(needed)}, and ",
            Option("memory"),
            f" is {format_size(config.memory, gap='')}. Allow that much, or use ",
            Option("kind", "flat"),
            ", which scans the rows on disk.",
        )


def train(vectors: FullVectors, config: IndexConfig, truth: GroundTruth | None = None) -> Trained:
    """Choose a kind if need be, train it and calibrate it. `truth` may come from the same rows."""
    check_kind(config.kind, vectors.metric, config.compact)
    training = TrainingSet(vectors, config)
    name = _chosen(training)
    kind = _cheapest_exact(training) if name == "exact" else _train(name, training)
    truth = truth or GroundTruth(Segments.of(kind), config)
    if config.compact:
        kind = kind.with_vectors(vectors.without_rows())
    segments = Segments.of(kind)
    calibration = calibrate(segments, truth, config.k, config.recall, config.kind in RULES)
    trained = Trained(segments, calibration, truth)
    if config.kind in RULES and kind.approximates and not config.compact:
        return _exact_unless_slower(trained, training)
    return trained


def _exact_unless_slower(approximate: Trained, training: TrainingSet) -> Trained:
    segments, calibration, truth = approximate
    params = calibration.params
    ordinary = partial(truth.ordinary, target=training.config.recall)
    if params is EXACT or ordinary(params.k).share_unanswered(segments.kind, params) > MOSTLY:
        exact = _cheapest_exact(training)
    else:
        cost = ordinary(params.k).cost(segments.kind, params)
        if cost <= TRY_EXACT_FROM * _exact_cost(segments.kind, training):
            return approximate
        exact = _cheapest_exact(training)
        if _exact_cost(exact, training) >= EXACT_PREMIUM * cost:
            return approximate
    calibration = replace(calibration, params=EXACT, measured=1.0, lower_bound=None)
    return Trained(Segments.of(exact), calibration, truth)


def _train(name: str, training: TrainingSet) -> Kind:
    with step(f"Training {name}"), threads.for_faiss():
        return KINDS[name].train(training)


def is_worth_tuning(rows: int, dimensions: int) -> bool:
    """Say whether approximation can be expected to pay on rows of this shape."""
    is_large = rows * max(dimensions, LONG_ROWS) >= MANY_ROWS * LONG_ROWS
    return is_large and rows >= MIN_TO_TUNE and dimensions > TREE_DIMENSIONS


def _can_use(name: str, training: TrainingSet) -> bool:
    kind, vectors = KINDS[name], training.vectors
    if vectors.metric not in kind.metrics or kind.why_unavailable:
        return False
    return training.fits(kind.footprint(len(vectors), vectors.dimensions))


def _chosen(training: TrainingSet) -> str:
    """The kind to train, or `exact` for the cheapest exact one."""
    vectors, config = training.vectors, training.config
    if isinstance(vectors, ScannedVectors):
        return "flat"
    if config.kind not in ("auto", "one-off"):
        return config.kind
    queries = len(vectors) // ROWS_A_QUERY
    work = queries * costs.scan(vectors)
    work *= min(1, (1 - config.recall) / (1 - DEFAULT_RECALL))
    repays_calibration = queries >= MAX_HELD_OUT and work >= WORK_TO_REPAY_CALIBRATION
    if config.kind == "auto" or repays_calibration or config.compact or config.memory:
        return _most_promising(training)
    if queries >= QUERIES_TO_REPAY_TRAINING:
        return "exact"
    return "tree" if _may_suit_tree(training, allowance=1) else "flat"


def _most_promising(training: TrainingSet) -> str:
    """The one approximate kind that is worth building, or `exact`."""
    vectors, config = training.vectors, training.config
    if config.compact:
        return "ivfpq"
    if config.recall == 1 or not is_worth_tuning(len(vectors), vectors.dimensions):
        return "exact"
    if _can_use("int8", training):
        return "int8"
    return "ivfpq" if _can_use("ivfpq", training) else "exact"


def _cheapest_exact(training: TrainingSet) -> Kind:
    rows, dimensions = len(training.vectors), training.vectors.dimensions
    may_suit_tree = _may_suit_tree(training, TREE_ALLOWANCE)
    if may_suit_tree and dimensions <= TREE_DIMENSIONS:
        return _train("tree", training)
    if rows < MIN_TO_TRAIN:
        return _train("flat", training)
    names = ["flat"]
    if _can_use("pruned", training):
        names.append("pruned")
    if may_suit_tree:
        names.append("tree")
    kinds = (_train(name, training) for name in names)
    return min(kinds, key=lambda kind: _exact_cost(kind, training))


def _may_suit_tree(training: TrainingSet, allowance: int) -> bool:
    """Whether a tree is expected to visit fewer rows than `allowance` times all of them."""
    rows, dimensions = len(training.vectors), training.vectors.dimensions
    if dimensions > MAX_TREE_DIMENSIONS or not _can_use("tree", training):
        return False
    if dimensions <= TREE_DIMENSIONS:
        return True
    return rows >= MIN_TO_TRAIN and TREE_GROWTH ** _main_directions(training) < allowance * rows


def _main_directions(training: TrainingSet) -> int:
    """How many directions hold most of the variance."""
    variances = np.linalg.svd(training.sample(SPECTRUM_SAMPLE), compute_uv=False) ** 2
    return int(np.searchsorted(np.cumsum(variances), VARIANCE_SHARE * variances.sum())) + 1


def _exact_cost(kind: Kind, training: TrainingSet) -> float:
    vectors, config = training.vectors, training.config
    if config.queries is None:
        queries = vectors.data[training.rows[-PILOT_QUERIES:]]
    else:
        queries = config.queries[:PILOT_QUERIES]
    request = KindRequest(queries, min(config.k + 1, len(vectors)), EXACT)
    return kind.counted_cost(request) if kind.cost(request) < inf else costs.scan(vectors)
