"""Splitting work on many rows into chunks of bounded memory."""

from collections.abc import Iterator

import numpy as np

from ann_knn.support.progress import steps
from ann_knn.support.types import Array

# Sizes of a chunk, in array cells of up to 8 bytes.
CACHE_CELLS = 2**16  # for several passes that should stay within a core's own cache
MEDIUM_CELLS = 2**19
LARGE_CELLS = 2**22  # for calls that gain from size, as matrix products and threads do
HELD_NEIGHBORS = 4_000_000  # at once, over all the queries of a calibration


def ceil_divide(count: int, divisor: int) -> int:
    """Divide and round up."""
    return (count + divisor - 1) // divisor


def round_up(count: int, multiple: int) -> int:
    """Return the first multiple that is at least `count`."""
    return ceil_divide(count, multiple) * multiple


def spaced(rows: int, most: int) -> slice:
    """Return a slice that takes at most `most` of the rows, evenly spaced."""
    return slice(None, None, max(1, ceil_divide(rows, most)))


def places_in_runs(values: Array) -> Array:
    """Return for each of some sorted values how many equal ones come before it."""
    return np.arange(len(values)) - np.searchsorted(values, values)


def chunks(rows: int, width: int, title: str = "", cells: int = MEDIUM_CELLS) -> Iterator[slice]:
    """Cover the rows with slices of equal size, each of about `cells` cells at most.

    With a `title`, several chunks show their progress.
    """
    count = max(1, min(rows, ceil_divide(rows * width, cells)))
    numbers = steps(range(count), title) if title and count > 1 else range(count)
    for number in numbers:
        yield slice(rows * number // count, rows * (number + 1) // count)
