"""Telling categories from free text, and a table from the coordinates of embeddings."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

MIN_ROWS, ROWS_A_REQUIRED_ROW = 5, 20  # of a category; a tiny table asks for fewer
MAX_CATEGORIES = 256  # the commonest in a column; the others count as unseen
MIN_SHARE = 1 / 2  # of a column's values must be in categories
MIN_COORDINATES, MAX_TABLE_COLUMNS = 16, 100
SHARED_RANGE = 1 / 4  # of the range of all the values, which the median column spans


def categories_among(words: Sequence[str]) -> list[str]:
    """Return the values that recur, in order. There are none if most values do not."""
    counts = Counter(words)
    least = min(MIN_ROWS, max(2, len(words) // ROWS_A_REQUIRED_ROW))
    filled = len(words) - counts[""]
    recurring = sum(count for word, count in counts.items() if word and count >= least)
    if not recurring or recurring < MIN_SHARE * filled:
        return []
    return sorted(word for word, count in counts.most_common(MAX_CATEGORIES) if count >= least)


def are_coordinates(sample: Any) -> bool:
    """Say whether some rows of numbers are embeddings or images, and not a table.

    Their columns are many, and either share one range or lie around zero.
    """
    width = sample.shape[1]
    if width < MIN_COORDINATES or width > MAX_TABLE_COLUMNS:
        return bool(width > MAX_TABLE_COLUMNS)
    values = np.nan_to_num(np.asarray(sample, np.float64))
    if len(np.unique(values)) <= 2:  # flags
        return False
    is_centred = ((values.min(axis=0) < 0) & (values.max(axis=0) > 0)).all()
    return bool(is_centred or np.median(np.ptp(values, axis=0)) >= SHARED_RANGE * np.ptp(values))
