"""The rows that a kind may learn from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ann_knn.config import IndexConfig
from ann_knn.data import duplicates
from ann_knn.data.geometry import without_outliers
from ann_knn.data.vectors import FullVectors
from ann_knn.kinds import projection
from ann_knn.support.batching import round_up
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

MAX_HELD_OUT = 12_000  # enough to expect 20 misses at a target of 0.998
MAX_TRAINING_ROWS = 2_000_000
MAX_SAMPLED_CELLS = 2**26  # 256 MB of points
MIN_SAMPLED_ROWS = 64


class Split(NamedTuple):
    """Row numbers in random order: those that calibration queries, and those to train on."""

    held_out: Array
    training: Array


def split_held_out(rows: int, seed: int) -> Split:
    """Hold out up to half of the rows. They are indexed, but nothing is learnt from them."""
    order = np.random.default_rng(seed).permutation(rows)
    order = order[: MAX_HELD_OUT + MAX_TRAINING_ROWS].copy()
    count = min(rows // 2, MAX_HELD_OUT)
    return Split(order[:count], order[count:])


@dataclass(frozen=True)
class TrainingSet:
    """All the rows to index, and which of them to learn from."""

    vectors: FullVectors
    config: IndexConfig

    @lazy
    def rows(self) -> Array:
        """The rows that are not held out, in random order."""
        data, seed = self.vectors.data, self.config.seed
        rows = split_held_out(len(data), seed).training
        if duplicates.has_common_row(data):  # it would draw many centroids to itself
            _, firsts = np.unique(duplicates.first_equal(data)[rows], return_index=True)
            rows = np.random.default_rng(seed).permutation(rows[firsts])
        return rows

    @property
    def seed(self) -> int:
        """The seed, within the range that Faiss takes."""
        return self.config.seed % 2**31

    def sample(self, count: int) -> Array:
        """Return the points of up to `count` training rows, without outliers."""
        affordable = max(MIN_SAMPLED_ROWS, MAX_SAMPLED_CELLS // self.vectors.dimensions)
        rows = self.vectors.data[self.rows[: min(count, affordable)]]
        return without_outliers(self.vectors.geometry.transform_rows(rows))

    @lazy
    def directions(self) -> Array | None:
        """The principal directions that suffice, or None if projecting saves little."""
        return projection.sufficient_directions(self.sample(projection.SAMPLE))

    @property
    def components(self) -> int:
        """How many coordinates a point needs."""
        return self.vectors.geometry.width if self.directions is None else len(self.directions)

    def strongest_directions(self, count: int) -> Array:
        """Return a given number of principal directions."""
        return projection.principal_directions(self.sample(projection.SAMPLE))[:count]

    def directions_for(self, components: int) -> Array | None:
        """Return that many principal directions, or None if that is every coordinate."""
        if components == self.components:
            return self.directions
        is_all = components >= self.vectors.geometry.width
        return None if is_all else self.strongest_directions(components)

    def most_components(self, wanted: int, step: int, footprint: Callable[[int], float]) -> int:
        """Return `wanted`, or else the largest multiple of `step` that fits in memory."""
        while wanted > step and not self.fits(footprint(wanted)):
            wanted = round_up(wanted, step) - step
        return wanted

    def fits(self, size: float) -> bool:
        """Say whether this many bytes are within the memory limit."""
        return self.config.memory is None or size <= self.config.memory
