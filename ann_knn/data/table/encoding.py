"""How one column becomes features: ramps over quantile bins, or one-hot categories."""

from dataclasses import dataclass

import numpy as np

from ann_knn.data.table.cells import as_numbers, as_words
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

# An edge is the roundest number among the values of some rows, so that it is no one row's value.
MIN_ROWS_BESIDE_EDGE, ROWS_A_ROW_BESIDE_EDGE = 2, 2000


@dataclass(frozen=True, eq=False)
class Bins:
    """A column of numbers. Its levels are the edges of its bins, and then a gap."""

    name: str
    edges: Array

    def __len__(self) -> int:
        return len(self.edges) + 1

    def levels(self, cells: Array) -> Array:
        """Return each cell's level, which has a fraction between two edges."""
        numbers = as_numbers(cells, self.name)
        between = np.interp(numbers, self.edges, np.arange(len(self.edges)))
        return np.where(np.isnan(numbers), len(self.edges), between)

    def features(self, levels: Array) -> Array:
        """Return each level's features: a ramp for each bin, and a flag for a gap.

        A gap has the mean ramps of the rows whose `levels` these are.
        """
        bins = len(self.edges) - 1
        known = levels[levels <= bins]
        usual = (known[:, None] - np.arange(bins)).clip(0, 1).mean(axis=0)
        ramps = np.vstack([np.tri(bins + 1, bins, -1), usual])
        is_gap = np.arange(len(self)) == len(self.edges)
        return np.column_stack([ramps, is_gap]) if len(known) < len(levels) else ramps


@dataclass(frozen=True, eq=False)
class Categories:
    """A column of words. Its levels are its categories, and then any other value."""

    name: str
    words: list[str]

    def __len__(self) -> int:
        return len(self.words) + 1

    @lazy
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words)}

    def levels(self, cells: Array) -> Array:
        """Return each cell's level."""
        places, other = self._places, len(self.words)
        return np.array([places.get(word, other) for word in as_words(cells)], np.float64)

    def features(self, levels: Array) -> Array:
        """Return each level's features. Any other value is the mean of these `levels`."""
        shares = np.bincount(levels.astype(int), minlength=len(self))[:-1] / len(levels)
        return np.vstack([np.eye(len(self.words)), shares])


Encoding = Bins | Categories


def at_levels(table: Array, levels: Array) -> Array:
    """Return the lines of a table at some levels, interpolating between two."""
    lower = levels.astype(np.intp)
    below, above = table[lower], table.take(lower + 1, axis=0, mode="clip")
    return np.asarray(below + (levels - lower)[:, None].astype(table.dtype) * (above - below))


def bin_edges(numbers: Array, bins: int) -> Array:
    """Return up to `bins` + 1 rising edges, or fewer than two if the column hardly varies."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    # A value that most rows have, such as a zero, would otherwise take all the bins.
    ordered = np.repeat(
        values, counts.clip(max=max(2 * MIN_ROWS_BESIDE_EDGE, counts.sum() // bins))
    )
    if len(values) < 2:
        return values
    beside = max(MIN_ROWS_BESIDE_EDGE, len(ordered) // ROWS_A_ROW_BESIDE_EDGE)
    if len(ordered) <= 4 * beside:
        return np.unique(_roundest(values[:1], values[-1:]) + np.array([-1, 1]) * _step(values))
    if len(values) <= bins + 1 and counts.min() > beside:
        return values
    places = np.linspace(beside, len(ordered) - 1 - beside, bins + 1).round().astype(int)
    inner = ordered[1:-1]  # the two extremes do not count
    low, high = inner.take(places - beside, mode="clip"), inner.take(places + 1, mode="clip")
    return np.unique(_roundest(low, high))


def _step(values: Array) -> float:
    return float(2 ** np.ceil(np.log2(np.ptp(values))))


def _roundest(low: Array, high: Array) -> Array:
    step = 2 ** np.floor(np.log2(np.where(high > low, high - low, 1)))
    return np.where(high > low, np.round((low + high) / 2 / step) * step, low)
