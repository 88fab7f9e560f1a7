"""Putting each row in further lists, so that a query meets it sooner."""

from collections.abc import Callable

import faiss
import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.types import Array

CHOICES = 12  # the nearest lists, among which a row's replicas go
ORTHOGONALITY_WEIGHT = 2  # the lambda of SOAR (Sun et al., 2023)
SAMPLE = 300  # training rows that show whether replicas pay
PRICE = 1.12  # each replica must save about a tenth of the scanning
NEIGHBORS, RECALL = 10, 0.98  # the search at which that saving is judged
TINY = 1e-30


def assign(
    find_nearest: Callable[[slice, int], Neighbors], rows: int, centres: Array, replicas: int
) -> Array:
    """Return for each row its nearest list, and then the lists that its replicas go to.

    `find_nearest` gives the nearest centres of a slice of the rows, with squared distances.
    """
    choices = min(len(centres), 1 if replicas == 1 else CHOICES)
    if rows * choices < len(centres):  # too few to merit the distances between all centres
        lists, squared = find_nearest(slice(None), choices)
        used, places = np.unique(lists, return_inverse=True)
        between = faiss.pairwise_distances(centres[used], centres[used])
        nearest = Neighbors(places.reshape(lists.shape), squared)
        return np.asarray(used[_choose(nearest, between, replicas)], np.int32)
    between = faiss.pairwise_distances(centres, centres)
    parts = chunks(rows, centres.shape[1], "Filling lists", cells=LARGE_CELLS)
    return np.vstack([_choose(find_nearest(part, choices), between, replicas) for part in parts])


def _choose(nearest: Neighbors, between: Array, replicas: int) -> Array:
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
        residual_dots = (own + squared - between[chosen[-1][:, None], lists]) / 2
        loss += ORTHOGONALITY_WEIGHT * residual_dots**2 / own
        loss[each_row, choice] = np.inf
        choice = loss.argmin(axis=1)
        chosen.append(lists[each_row, choice])
    return np.column_stack(chosen).astype(np.int32)


def useful_count(assignments: Array, centroids: Array, queries: Array, neighbors: Array) -> int:
    """Return how many replicas pay, by the lists that some points need for their neighbours."""
    list_ranks = faiss.pairwise_distances(queries, centroids).argsort(1).argsort(1)
    each_query = np.arange(len(queries))[:, None, None]
    first_met = np.minimum.accumulate(list_ranks[each_query, assignments[neighbors]], axis=2)
    probes = 1 + np.quantile(first_met, RECALL, axis=(0, 1))
    replicas = np.arange(1, assignments.shape[1] + 1)
    return int(replicas[np.argmin(probes * replicas * PRICE**replicas)])
