"""What `pruned` costs on noise, where its bounds have nothing to work with."""

from functools import partial

import numpy as np

from ann_knn import Index
from benchmarks.timing import race


def run():
    results = []
    for dimensions in (128, 512, 2048):
        rows = np.random.default_rng(0).standard_normal((22_000, dimensions), np.float32)
        X, Q = rows[2000:], rows[:2000]
        built = [Index.build(X, "euclidean", kind) for kind in ("flat", "pruned", "exact")]
        flat, pruned = race([partial(index.search, Q) for index in built[:2]])
        results.append({"dimensions": dimensions, "speed": flat / pruned, "exact": built[2].kind})
    return results
