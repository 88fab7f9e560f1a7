"""How unlike the stored rows a query is."""

import numpy as np

from ann_knn import checks
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.snapshot import Snapshot

NEIGHBOURS = 2  # one stray row should not make a query look familiar; more blur small classes
ORDINARY = 5000  # rows to calibrate on


def novelty(now: Snapshot, queries: Array) -> Array:
    """The mean distance to the nearest rows."""
    k = checks.neighbours(max(1, min(NEIGHBOURS, len(now) - 1)), len(now))
    return np.asarray(now.searcher.search(queries, k, now.effort(k)).distances.mean(axis=1))


def threshold(now: Snapshot, rate: float) -> float:
    """The novelty that this share of ordinary queries exceeds."""
    if checks.share(rate, "The rate", 0.05) == 1:
        raise InputError("The rate is 1, which turns every query away. Use less, such as 0.05.")
    if now.goal.queries is not None:
        scores = novelty(now, now.goal.queries)
    elif now.goal.compact or len(now) < 2:
        raise InputError(
            "This index has no rows to calibrate on. Build it with queries, or without compact."
        )
    else:
        rows, k = now.columns.live_rows(), min(NEIGHBOURS, len(now) - 1)
        rows = np.random.default_rng(now.goal.seed).choice(rows, min(len(rows), ORDINARY), False)
        scores = now.searcher.search_stored(rows, k, now.effort(k)).distances.mean(axis=1)
    return float(np.quantile(scores, 1 - rate, method="weibull"))
