"""Queries that are unlike the stored rows, made from the rows themselves.

Users ask with rows from new groups, with short texts against long ones, and with damaged or foreign
input. Each function here imitates one of those. None knows anything of the data but its vectors.
"""

import numpy as np

from ann_knn.support.types import Array

CONTEXT_REMOVED = 0.6  # of what a row shares with its neighbours
BLENDED_ROWS = 4
BLANKED_SHARE = 0.5


def without_context(rows: Array, neighborhoods: Array) -> Array:
    """Keep what sets each row apart from its neighbours, as a keyword does from a long text.

    Such a query's nearest rows lie in many clusters. `neighborhoods` are the neighbours' means.
    """
    return np.asarray(rows - CONTEXT_REMOVED * (neighborhoods - rows.mean(axis=0)))


def blended(rows: Array) -> Array:
    """Mix several rows into one of the usual length, which lies between their clusters."""
    centre = rows.mean(axis=0)
    total = sum(np.roll(rows - centre, shift, axis=0) for shift in range(BLENDED_ROWS))
    return np.asarray(centre + total / BLENDED_ROWS**0.5)


def blanked(rows: Array, rng: np.random.Generator) -> Array:
    """Replace a run of each row's values with the lowest of their columns, or with zero."""
    count, dimensions = rows.shape
    starts = rng.integers(dimensions, size=(count, 1))
    is_blank = (np.arange(dimensions) - starts) % dimensions < int(BLANKED_SHARE * dimensions)
    blank = np.clip(0, rows.min(axis=0), rows.max(axis=0))
    return np.where(is_blank, blank, rows)
