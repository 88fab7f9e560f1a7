"""Inputs that should cost no more than ordinary ones: equal rows, and many labels."""

from functools import partial

import numpy as np

from ann_knn import Index, evaluate
from benchmarks import datasets
from benchmarks.timing import race

ROWS = 40_000
EQUAL_SHARE = 0.3


def ratio(name, ordinary, awkward):
    usual, seconds = race([ordinary, awkward], rounds=2)
    return {"name": name, "seconds": seconds, "ratio": seconds / usual}


def run():
    rng, results = np.random.default_rng(0), []
    X = next(datasets.clustered(ROWS, ROWS))
    equal = rng.random((ROWS, 1)) < EQUAL_SHARE
    cases = {
        "30% of the rows are copies of one": np.where(equal, X[0], X),
        "30% of the rows are zero": np.where(equal, 0, X),
        "all the rows are equal": np.ones_like(X),
    }
    for name, rows in cases.items():
        for metric in ("cosine", "euclidean"):
            builds = (partial(Index.build, each, metric) for each in (X, rows))
            results.append(ratio(f"`build`, {metric}: {name}", *builds))
    few, many = (partial(evaluate, X, rng.integers(0, n, ROWS), kind="int8") for n in (10, 2000))
    results.append(ratio("`evaluate`: 2,000 labels in place of 10", few, many))
    print(results, flush=True)
    return results
