"""Cosine or Euclidean, when the user does not say."""

from typing import Any

import numpy as np

from ann_knn import checks
from ann_knn.columns import encode
from ann_knn.index import Index
from ann_knn.voting import Vote, Voter, resolve_k

ROWS, QUERIES = 10_000, 2_000


def choose_metric(X: Any, y: Any, k: int | str, seed: int, standardize: bool) -> str:
    """Cosine, unless leave-one-out votes on a sample show Euclidean to be clearly more accurate."""
    X = checks.matrix(X, "X")
    if y is None or len(X) < 3:
        return "cosine"
    codes = encode(y, len(X))[1]
    rows = np.random.default_rng(checks.whole(seed, "seed", least=0)).permutation(len(X))[:ROWS]
    # In a sample, fewer neighbours reach as far as k do in the whole.
    count = min(max(1, resolve_k(k, len(X)) * len(rows) // len(X)), len(rows) // 2, 200)
    queries = np.arange(min(len(rows), QUERIES))

    def correct(metric: str) -> checks.Array:
        index = Index.build(X[rows], metric, "flat", labels=codes[rows], standardize=standardize)
        voter = Voter.over(index, Vote(count))
        winners, _ = voter.outcomes(index.searcher.search_stored(queries, count, None))
        return np.asarray(winners == voter.codes[queries])

    cosine, euclidean = correct("cosine"), correct("euclidean")
    wins, losses = (euclidean & ~cosine).sum(), (cosine & ~euclidean).sum()
    # A sign test on the rows where they differ, at about two standard errors.
    return "euclidean" if wins - losses >= max(1, 2 * np.sqrt(wins + losses)) else "cosine"
