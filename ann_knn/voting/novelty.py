"""How unlike the stored rows an ordinary query is, which sets the threshold for abstaining."""

import numpy as np

from ann_knn.data import duplicates
from ann_knn.data.labels import Labels
from ann_knn.data.neighbors import Neighbors
from ann_knn.kinds.params import Params
from ann_knn.search.leave_one_out import search_stored
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Selection
from ann_knn.support.batching import HELD_NEIGHBORS
from ann_knn.support.types import Array

NEIGHBORS = 2  # one stray row should not make a query look familiar; more blur small classes
SAMPLE = 5000  # rows to calibrate on
FIRST_DEPTH, DEEPENING = 256, 8  # neighbours to look through, for groups of up to half as many
MIN_GROUPS = 20  # a group that holds more than one row in this many is a cluster
# Among rows drawn independently, a jump in distance of this many doublings of the neighbour count
# follows the nearest row with a chance of 2**-7, and follows later ones far more seldom.
JUMP_DOUBLINGS = 7
MIN_JUMP = 1.5  # noise that moves a row two thirds of the way to its neighbour makes a new row


def novelty_of_stored_rows(
    searcher: Searcher, among: Selection, params: Params, labels: Labels | None, seed: int
) -> Array:
    """Return the novelty of sampled rows, as if they were new queries.

    Each leaves out itself and its near copies, which a new query would not have.
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(among.mask))[:SAMPLE]
    vectors = searcher.segments.vectors.full("find a threshold without calibration queries")
    rows = rows[np.unique(duplicates.first_equal(vectors.data[rows]))]
    most = len(among) - 1
    depth = FIRST_DEPTH
    while True:
        depth = min(depth, most)
        rows = rows[: max(1, HELD_NEIGHBORS // depth)]
        deeper = searcher.segments.params_for(depth, params)
        found = search_stored(searcher, rows, depth, deeper, among)
        separations = vectors.separations(rows, found)
        is_near = _before_a_jump(separations, len(among) // MIN_GROUPS)
        if labels is not None:
            is_near[_are_most_of_their_class(is_near, rows, found, labels, among)] = False
        is_other = ~is_near & (separations > 0)
        usable = np.count_nonzero(is_other, axis=1) >= min(NEIGHBORS, most)
        if usable.mean() >= 0.5 or depth == most:
            break
        depth *= DEEPENING  # most rows have more exact copies than that
    scores = found.first_where(is_other, NEIGHBORS).distances.mean(axis=1)
    return np.asarray(scores[usable] if usable.any() else scores)


def _before_a_jump(separations: Array, largest_group: int) -> Array:
    """Mark the neighbours that come before a sharp jump in distance."""
    ordered = np.sort(separations, axis=1)
    largest = min(ordered.shape[1] // 2, largest_group)
    if largest == 0:
        return np.zeros(separations.shape, bool)
    with np.errstate(divide="ignore", invalid="ignore"):
        jumps = ordered[:, 1 : largest + 1] / ordered[:, :largest]
        doublings = ordered[:, 2 * largest - 1] / ordered[:, largest - 1]
    doublings = doublings[np.isfinite(doublings)]
    per_doubling = np.median(doublings) if len(doublings) else 1.0
    is_sharp = np.isfinite(jumps) & (jumps >= max(MIN_JUMP, per_doubling**JUMP_DOUBLINGS))
    reach = np.where(is_sharp, ordered[:, :largest], 0).max(axis=1, keepdims=True)
    return np.asarray(separations <= reach)


def _are_most_of_their_class(
    is_near: Array, rows: Array, found: Neighbors, labels: Labels, among: Selection
) -> Array:
    """A tight class, such as the photos of one face, is what ordinary queries belong to."""
    own = labels.codes[rows]
    class_sizes = np.bincount(labels.codes[among.mask])[own]
    classmates = np.count_nonzero(is_near & (labels.codes[found.rows] == own[:, None]), axis=1)
    return np.asarray(classmates + 1 > class_sizes / 2)
