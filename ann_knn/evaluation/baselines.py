"""What simpler models score on the same test rows."""

import warnings
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from ann_knn.data.table.cells import Cells, as_numbers
from ann_knn.data.table.encoding import Bins
from ann_knn.data.table.mapping import TableMap
from ann_knn.support import threads
from ann_knn.support.sparse import is_sparse
from ann_knn.support.types import Array

MAX_WORK, MAX_ROWS, MIN_ROWS = 10**9, 20_000, 500  # the work is rows times features times classes
STRENGTH_FEATURES = 25  # with more, the penalty grows in step, as suits embeddings and pixels
MAX_ITERATIONS, TOLERANCE = 100, 1e-3


def one_hot(table: TableMap, cells: Cells) -> Array:
    """Return a table as a linear model takes it: numbers as they are, and categories one-hot."""
    blocks = [
        as_numbers(cells[each.name], each.name)[:, None]
        if isinstance(each, Bins)
        else each.levels(cells[each.name])[:, None] == np.arange(len(each.words))
        for each in table.encodings
    ]
    return np.hstack(blocks, dtype=np.float64)


def training_sample(rows: int, features: int, classes: int, seed: int) -> Array:
    """Return the rows to fit on, which are all of them unless that would take long."""
    most = min(MAX_ROWS, max(MIN_ROWS, MAX_WORK // (features * classes)))
    return np.random.default_rng(seed).permutation(rows)[:most]


def accuracies(X: Any, codes: Array, X_test: Any, test_codes: Array) -> dict[str, float]:
    """Return those of the commonest class and of logistic regression."""
    majority = float((test_codes == np.bincount(codes).argmax()).mean())
    if codes.min() == codes.max():
        return {"majority": majority, "linear": majority}
    strength = 1 if is_sparse(X) else min(1, STRENGTH_FEATURES / X.shape[1])
    model = LogisticRegression(C=strength, max_iter=MAX_ITERATIONS, tol=TOLERANCE)
    linear = float((_predicted(model, X, codes, X_test) == test_codes).mean())
    return {"majority": majority, "linear": linear}


def errors(X: Any, targets: Array, X_test: Any, test_targets: Array) -> dict[str, float]:
    """Return the RMSE of the mean and of ridge regression."""
    linear = _predicted(Ridge(), X, targets, X_test).reshape(test_targets.shape)
    predictions = {"mean": targets.mean(axis=0), "linear": linear}
    return {
        n: float(np.sqrt(((each - test_targets) ** 2).mean())) for n, each in predictions.items()
    }


def _predicted(model: Any, X: Any, answers: Array, X_test: Any) -> Array:
    with warnings.catch_warnings(action="ignore"):  # of too few iterations, or of empty columns
        if is_sparse(X):
            scaler = MaxAbsScaler().fit(X.matrix)
            X, X_test = scaler.transform(X.matrix), scaler.transform(X_test.matrix)
        else:
            scaler = StandardScaler().fit(X)
            X, X_test = (np.nan_to_num(scaler.transform(each)).astype("f4") for each in (X, X_test))
        with threads.single_blas():
            return np.asarray(model.fit(X, answers).predict(X_test))
