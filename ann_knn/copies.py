"""Rows that are exact copies of one another."""

import numpy as np

from ann_knn.checks import Array
from ann_knn.progress import chunks

# Copies slow an exact search down once they make up about one row in a hundred.
SAMPLE, COMMON = 1024, 8


def earliest(data: Array) -> Array:
    """For each row, the first row that equals it, which may be itself."""
    _, first, group = np.unique(_hashes(data), return_index=True, return_inverse=True)
    originals = first[group]
    later = np.flatnonzero(originals != np.arange(len(data)))
    collided = later[~_equal(data, later, data, originals[later])]
    originals[collided] = collided
    return np.asarray(originals)


def has_common_row(data: Array) -> bool:
    """Whether a sample shows that some row has many copies."""
    picks = np.random.default_rng(0).choice(len(data), min(len(data), SAMPLE), replace=False)
    return bool(np.bincount(earliest(data[picks])).max(initial=0) >= COMMON)


def earlier_copies(data: Array) -> Array:
    """For each row, how many earlier rows equal it."""
    originals = earliest(data)
    order = np.argsort(originals, kind="stable")
    counts = np.empty(len(data), np.int32)
    counts[order] = np.arange(len(data)) - np.searchsorted(originals[order], originals[order])
    return counts


def among(rows: Array, data: Array) -> Array:
    """For each of `rows`, the first row of `data` that equals it, or -1."""
    known, first = np.unique(_hashes(data), return_index=True)
    places = first[np.searchsorted(known, _hashes(rows)).clip(max=len(known) - 1)]
    return np.where(_equal(rows, np.arange(len(rows)), data, places), places, -1)


def _hashes(data: Array) -> Array:
    factors = np.random.default_rng(0).integers(2**63, size=data.shape[1], dtype=np.uint64) * 2 + 1
    hashes = np.empty(len(data), np.uint64)
    for part in chunks(len(data), data.shape[1], cells=1 << 16):
        bits = np.add(data[part], 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
        bits ^= bits >> 37  # the low bits of a round number are all zero
        hashes[part] = bits @ factors
    return hashes


def _equal(a: Array, rows_of_a: Array, b: Array, rows_of_b: Array) -> Array:
    parts = chunks(len(rows_of_a), a.shape[1])
    return np.concatenate([(a[rows_of_a[p]] == b[rows_of_b[p]]).all(axis=1) for p in parts])
