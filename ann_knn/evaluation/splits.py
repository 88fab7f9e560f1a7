"""Training and test rows."""

import numpy as np
from sklearn.model_selection import GroupShuffleSplit, train_test_split

from ann_knn.errors import InputError
from ann_knn.support import validation
from ann_knn.support.types import Array

TEST_SHARE = 0.2
MAX_TESTED = 20_000  # enough to measure with, and exact answers for more would take long


def split(
    rows: int, codes: Array | None, groups: Array | None, test_size: float | None, seed: int
) -> tuple[Array, Array]:
    """Whole groups, or else each class in proportion. The only row of a class stays in training."""
    size = min(TEST_SHARE, MAX_TESTED / rows) if test_size is None else test_size
    if validation.share(size, "The test size", example=TEST_SHARE) == 1:
        raise InputError(
            "The test size is 1, which leaves nothing to train on. Use less, such as 0.2."
        )
    tested = _rows(rows, codes, size, seed) if groups is None else _groups(groups, size, seed)
    kept = np.delete(np.arange(rows), tested)
    # Ties go to earlier rows, which would favour the first class of a file sorted by class.
    rng = np.random.default_rng(seed)
    return rng.permutation(kept), rng.permutation(tested)


def _rows(rows: int, codes: Array | None, size: float, seed: int) -> Array:
    codes = np.zeros(rows, np.uint8) if codes is None else codes
    shared = np.flatnonzero(np.bincount(codes)[codes] > 1)
    try:
        parts = train_test_split(
            shared, test_size=size, stratify=codes[shared], random_state=seed % 2**32
        )
    except ValueError:
        raise InputError(
            f"{rows} rows in {int(codes.max()) + 1} classes are too few to put every class on "
            "both sides of the split. Check the label column, or change the test size."
        ) from None
    return np.asarray(parts[1])


def _groups(groups: Array, size: float, seed: int) -> Array:
    try:
        splitter = GroupShuffleSplit(1, test_size=size, random_state=seed % 2**32)
        return np.asarray(next(splitter.split(groups, groups=groups))[1])
    except ValueError:
        raise InputError(
            f"{len(np.unique(groups))} groups are too few for this split. "
            "Check the group column, or change the test size."
        ) from None
