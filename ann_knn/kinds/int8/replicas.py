"""Putting each row in further lists, so that a query meets it sooner."""

from collections.abc import Callable
from functools import partial

import faiss
import numpy as np

from ann_knn.data.metrics import squared_norms
from ann_knn.data.neighbors import Neighbors
from ann_knn.support.batching import CACHE_CELLS, LARGE_CELLS, chunks
from ann_knn.support.types import Array

CHOICES = 12  # the nearest lists, among which a row's replicas go
ORTHOGONALITY_WEIGHT = 2  # the lambda of SOAR (Sun et al., 2023)
SAMPLE = 300  # training rows that show whether replicas pay
PRICE = 1.12  # each replica must save about a tenth of the scanning
NEIGHBORS, RECALL = 10, 0.98  # the search at which that saving is judged
MAX_TABULATED = 4096  # centroids, whose distances from each other take 64 MB
TINY = 1e-30

Between = Callable[[Array, Array], Array]  # squared distances from a list of each row to others


def assign(
    find_nearest: Callable[[slice, int], Neighbors], rows: int, centres: Array, replicas: int
) -> Array:
    """Return for each row its nearest list, and then the lists that its replicas go to.

    `find_nearest` gives the nearest centres of a slice of the rows, with squared distances.
    """
    choices = min(len(centres), 1 if replicas == 1 else CHOICES)
    between: Between = partial(_between_pairs, centres)
    if replicas > 1 and rows * choices >= len(centres) and len(centres) <= MAX_TABULATED:
        table = faiss.pairwise_distances(centres, centres)
        between = lambda first, others: table[first[:, None], others]  # noqa: E731
    parts = chunks(rows, centres.shape[1], "Filling lists", cells=LARGE_CELLS)
    return np.vstack([_choose(find_nearest(part, choices), between, replicas) for part in parts])


def _between_pairs(centres: Array, first: Array, others: Array) -> Array:
    """Measure only the pairs that occur, in place of a table that grows as the lists' square."""
    keys = first[:, None].astype(np.int64) * len(centres) + others
    pairs, places = np.unique(keys, return_inverse=True)
    squared = np.empty(len(pairs), np.float32)
    for part in chunks(len(pairs), centres.shape[1], cells=CACHE_CELLS):
        left, right = np.divmod(pairs[part], len(centres))
        squared[part] = squared_norms(centres[left] - centres[right])
    return np.asarray(squared[places].reshape(others.shape))


def _choose(nearest: Neighbors, between: Between, replicas: int) -> Array:
    """A replica is of use to the queries that the earlier lists serve badly: those that lie along
    the row's residuals. So it goes to a near list whose residual points another way.
    """
    lists, squared = nearest.rows, nearest.distances.astype(np.float64)
    each_row = np.arange(len(lists))
    chosen = [lists[:, 0]]
    choice = np.zeros(len(lists), int)
    loss = squared.copy()
    while len(chosen) < min(replicas, lists.shape[1]):
        own = np.maximum(squared[each_row, choice], TINY)[:, None]
        residual_dots = (own + squared - between(chosen[-1], lists)) / 2
        loss += ORTHOGONALITY_WEIGHT * residual_dots**2 / own
        loss[each_row, choice] = np.inf
        choice = loss.argmin(axis=1)
        chosen.append(lists[each_row, choice])
    return np.column_stack(chosen).astype(np.int32)


def lists_needed(assignments: Array, centroids: Array, queries: Array) -> Array:
    """Return for each number of replicas the lists that some points need for their neighbours.

    `assignments` are those neighbours' lists, of shape (n_queries, k, n_replicas).
    """
    list_ranks = faiss.pairwise_distances(queries, centroids).argsort(1).argsort(1)
    each_query = np.arange(len(queries))[:, None, None]
    first_met = np.minimum.accumulate(list_ranks[each_query, assignments], axis=2)
    return np.asarray(1 + np.quantile(first_met, RECALL, axis=(0, 1)))


def useful_count(probes: Array) -> int:
    """Return how many replicas pay, given the lists that a search needs with each number."""
    replicas = np.arange(1, len(probes) + 1)
    return int(replicas[np.argmin(probes * replicas * PRICE**replicas)])
