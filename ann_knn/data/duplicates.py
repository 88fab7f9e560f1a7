"""Rows that are exact copies of one another."""

from typing import Any

import numpy as np

from ann_knn.support.batching import CACHE_CELLS, chunks, spaced
from ann_knn.support.sparse import SparseRows
from ann_knn.support.streams import Rows, batches
from ann_knn.support.types import Array

# Copies of one row slow an exact search down once they make up about one row in a hundred.
SAMPLE, COMMON = 1024, 8
SCREENED_COLUMNS = 16  # most rows differ in these already
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # in 64 bits, the usual multiplier for hashing
FOLD_BITS = 37  # the low bits of a round number are all zero, so high bits are folded onto them


def first_equal(data: Array) -> Array:
    """Return for each row the first row that equals it, which may be itself."""
    # Asking `unique` for the first rows would make it sort stably, which is several times slower.
    distinct, groups = np.unique(_hashes(data), return_inverse=True)
    firsts = np.full(len(distinct), len(data))
    np.minimum.at(firsts, groups, np.arange(len(data)))
    originals = firsts[groups]
    later = np.flatnonzero(originals != np.arange(len(data)))
    collisions = later[~_are_equal(data, later, data, originals[later])]
    originals[collisions] = collisions
    return np.asarray(originals)


def count_distinct(data: Rows) -> int:
    """Return how many different rows there are, by their hashes."""
    return len(np.unique(np.concatenate(list(map(_hashes, batches(data))))))


def has_common_row(data: Array, copies: int = COMMON) -> bool:
    """Say whether some row has so many copies in a sample of `SAMPLE` rows."""
    picks = np.random.default_rng(0).choice(len(data), min(len(data), SAMPLE), replace=False)
    if not isinstance(data, SparseRows) and data.shape[1] > 2 * SCREENED_COLUMNS:
        screened = data[picks, spaced(data.shape[1], SCREENED_COLUMNS)]
        picks = picks[_has_copies(screened, copies)]
    return bool(len(picks) and _has_copies(data[picks], copies).any())


def _has_copies(data: Array, copies: int) -> Array:
    originals = first_equal(data)
    return np.asarray(np.bincount(originals)[originals] >= copies)


def count_earlier_copies(data: Array) -> Array:
    """Return for each row how many earlier rows equal it."""
    originals = first_equal(data)
    order = np.argsort(originals, kind="stable")
    group_starts = np.searchsorted(originals[order], originals[order])
    counts = np.empty(len(data), np.int32)
    counts[order] = np.arange(len(data)) - group_starts
    return counts


def find_in(rows: Array, data: Array) -> tuple[Array, Array]:
    """Return which of `rows` are in `data`, and for those, the first row there that equals them."""
    known, firsts = np.unique(_hashes(data), return_index=True)
    places = firsts[np.searchsorted(known, _hashes(rows)).clip(max=len(known) - 1)]
    return _are_equal(rows, np.arange(len(rows)), data, places), places


def _hashes(data: Any) -> Array:
    if isinstance(data, SparseRows):
        return _sparse_hashes(data)
    random = np.random.default_rng(0).integers(2**63, size=data.shape[1], dtype=np.uint64)
    odd_factors = 2 * random + 1
    hashes = np.empty(len(data), np.uint64)
    for part in chunks(len(data), data.shape[1], cells=CACHE_CELLS):
        bits = np.add(data[part], 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
        bits ^= bits >> FOLD_BITS
        hashes[part] = bits @ odd_factors
    return hashes


def _sparse_hashes(data: SparseRows) -> Array:
    values, columns, starts = data.arrays()
    bits = values.astype(np.float64).view(np.uint64)
    bits ^= (columns.astype(np.uint64) + 1) * GOLDEN_RATIO
    return np.diff(np.append(np.uint64(0), np.cumsum(scrambled(bits)))[starts])


def scrambled(bits: Array) -> Array:
    """Return a hash of each uint64."""
    for _ in range(2):
        bits = (bits ^ (bits >> FOLD_BITS)) * GOLDEN_RATIO
    return bits


def _are_equal(left: Any, left_rows: Array, right: Any, right_rows: Array) -> Array:
    if isinstance(left, SparseRows):
        differing = left[left_rows].matrix != right[right_rows].matrix
        return np.asarray(np.diff(differing.indptr) == 0)
    equal = np.empty(len(left_rows), bool)
    for part in chunks(len(left_rows), left.shape[1]):
        equal[part] = (left[left_rows[part]] == right[right_rows[part]]).all(axis=1)
    return equal
