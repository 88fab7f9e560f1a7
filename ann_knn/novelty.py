"""How unlike the stored rows a query is."""

from dataclasses import replace

import numpy as np

from ann_knn import checks, copies
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.snapshot import Snapshot
from ann_knn.vectors import Found

NEIGHBOURS = 2  # one stray row should not make a query look familiar; more blur small classes
SAMPLE = 5000  # rows to calibrate on
FIRST_DEPTH = 256  # neighbours to look through, which finds groups of up to half as many
MOST_NEIGHBOURS = 4_000_000  # held at once, over all the sampled rows
FEWEST_GROUPS = 20  # a group that holds more than this share of the rows is a cluster
# Among rows drawn independently, a jump in distance of this many doublings of the neighbour count
# follows the nearest row with a chance of 2**-7, and follows later ones far more seldom.
JUMP_DOUBLINGS = 7
LEAST_JUMP = 1.5  # noise that moves a row two thirds of the way to its neighbour makes a new row


def novelty(now: Snapshot, queries: Array) -> Array:
    """Return each query's mean distance to its nearest rows."""
    searcher = now.weighted
    k = checks.neighbours(max(1, min(NEIGHBOURS, len(searcher) - 1)), len(searcher))
    return np.asarray(searcher.search(queries, k, now.effort(k)).distances.mean(axis=1))


def threshold(now: Snapshot, rate: float) -> float:
    """Return the novelty that this share of ordinary queries exceeds."""
    if checks.share(rate, "The rate", 0.05) == 1:
        raise InputError("The rate is 1, which turns every query away. Use less, such as 0.05.")
    if now.goal.queries is not None:
        scores = novelty(now, now.goal.queries)
    elif now.goal.compact or len(now.weighted) < 2:
        raise InputError(
            "This index has no rows to calibrate on. Build it with queries, or without compact."
        )
    else:
        scores = _novelty_of_stored_rows(now)
    return float(np.quantile(scores, 1 - rate, method="weibull"))


def _novelty_of_stored_rows(now: Snapshot) -> Array:
    """Each sampled row leaves out itself and its near copies, which a new query would not have."""
    searcher = now.weighted
    rng = np.random.default_rng(now.goal.seed)
    rows = rng.permutation(now.columns.weighted_rows())[:SAMPLE]
    rows = rows[np.unique(copies.earliest(now.vectors.data[rows]), return_index=True)[0]]
    most, depth = len(searcher) - 1, FIRST_DEPTH
    while True:
        depth = min(depth, most)
        rows = rows[: max(1, MOST_NEIGHBOURS // depth)]
        effort = now.tuned.effort
        effort = effort and searcher.scaled(effort, 2, depth)
        found = searcher.search_stored(rows, depth, effort)
        others = ~_near_copies(now, rows, found)
        usable = others.sum(axis=1) >= min(NEIGHBOURS, most)
        if usable.mean() >= 0.5 or depth == most:
            break
        depth *= 8  # most rows have more exact copies than that
    if not usable.any():  # all the rows are one
        return np.asarray(found.distances[:, :NEIGHBOURS].mean(axis=1))
    first = np.argsort(~others, axis=1, kind="stable")[:, :NEIGHBOURS]
    return np.asarray(np.take_along_axis(found.distances, first, 1)[usable].mean(axis=1))


def _near_copies(now: Snapshot, rows: Array, found: Found) -> Array:
    """Mark the neighbours that equal the row, or that come before a jump in distance."""
    gaps = _straight_distances(now, rows, found)
    ordered = np.sort(gaps, axis=1)
    depth = ordered.shape[1]
    largest = min(depth // 2, len(now) // FEWEST_GROUPS)
    if largest == 0:
        return np.asarray(gaps == 0)

    with np.errstate(divide="ignore", invalid="ignore"):
        jumps = ordered[:, 1 : largest + 1] / ordered[:, :largest]
        doublings = ordered[:, 2 * largest - 1] / ordered[:, largest - 1]
    doublings = doublings[np.isfinite(doublings)]
    per_doubling = np.median(doublings) if len(doublings) else 1.0
    is_jump = np.isfinite(jumps) & (jumps >= max(LEAST_JUMP, per_doubling**JUMP_DOUBLINGS))
    reach = np.where(is_jump, ordered[:, :largest], 0).max(axis=1, keepdims=True)
    near = gaps <= reach

    if (codes := now.columns.codes) is not None:
        # A tight class, such as the photos of one face, is what ordinary queries belong to.
        class_sizes = np.bincount(codes[now.columns.live_rows()])[codes[rows]]
        classmates = (near & (codes[found.rows] == codes[rows, None])).sum(axis=1)
        near[classmates + 1 > class_sizes / 2] = False
    return np.asarray(near | (gaps == 0))


def _straight_distances(now: Snapshot, rows: Array, found: Found) -> Array:
    """Distances that are zero for a copy and grow in proportion to the difference."""
    vectors = now.vectors
    if vectors.space.metric == "cosine":
        return np.asarray(np.sqrt(found.distances))
    if vectors.space.metric != "dot":
        return found.distances
    straight = replace(vectors, space=replace(vectors.space, metric="euclidean"))
    ranked = straight.rank(vectors.data[rows], found.rows, found.rows.shape[1])
    gaps = np.empty_like(found.distances)
    by_row = np.take_along_axis(ranked.distances, ranked.rows.argsort(axis=1), 1)
    np.put_along_axis(gaps, found.rows.argsort(axis=1), by_row, 1)
    return gaps
