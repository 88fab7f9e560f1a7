"""The neighbours of all the stored rows, by a join whose effort is set on a sample of them."""

import logging
from collections.abc import Callable
from math import ceil

import numpy as np

from ann_knn.calibration.bounds import lower_bound, recalls
from ann_knn.config import IndexConfig
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors
from ann_knn.kinds.int8 import self_join
from ann_knn.kinds.params import EXACT, Params
from ann_knn.kinds.training import MAX_HELD_OUT, TrainingSet
from ann_knn.search.leave_one_out import search_stored
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Selection
from ann_knn.support.types import Array

MIN_SAMPLE, EXPECTED_MISSES = 400, 8  # rows that are searched exactly, and the misses among them

Scores = Callable[
    [Array, Neighbors, Neighbors], Array
]  # for each row, from its true and found neighbours

log = logging.getLogger("ann_knn")


def recall_scores(rows: Array, truth: Neighbors, found: Neighbors) -> Array:
    """Return each row's recall."""
    return recalls(truth.distances, found.distances)


def joined(
    searcher: Searcher,
    among: Selection,
    config: IndexConfig,
    k: int,
    params: Params,
    target: float,
    scores: Scores = recall_scores,
) -> Neighbors | None:
    """Return every row's k nearest others, with a mean score that reaches the target.

    None means that searching for each row, with `params`, is the better way.
    """
    full = searcher.segments.vectors
    may_approximate = config.kind in ("auto", "one-off", "int8") and max(target, config.recall) < 1
    is_whole = len(among) == len(full) and config.memory is None
    if not (may_approximate and is_whole and isinstance(full, FullVectors)):
        return None
    if searcher.segments.cost(params) <= self_join.cost_a_row(full, k) or searcher.has_common_rows:
        return None

    count = max(MIN_SAMPLE, ceil(EXPECTED_MISSES / (1 - target)))
    if count > MAX_HELD_OUT:
        return None
    sample = np.random.default_rng(config.seed).choice(len(full), count, replace=False)
    truth = search_stored(searcher, sample, k, EXACT)
    join = self_join.SelfJoin(TrainingSet(full, config), k)
    for effort in join.efforts():
        if lower_bound(scores(sample, truth, join.neighbors(sample, effort))) >= target:
            log.info("Joining the rows with %s.", effort)
            return join.all_neighbors(effort, lambda rows: search_stored(searcher, rows, k, params))
    log.info("A join of the rows would find too few neighbours, so each is searched for.")
    return None
