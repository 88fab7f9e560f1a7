"""Fitting calibrated probabilities to an index's own rows."""

from collections.abc import Callable

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.kinds.params import Params
from ann_knn.search.leave_one_out import search_stored
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Selection
from ann_knn.support.batching import HELD_NEIGHBORS
from ann_knn.support.progress import step
from ann_knn.support.types import Array
from ann_knn.voting.probabilities import SPARE_DEPTH, ProbabilityModel, twin_share, twins
from ann_knn.voting.terms import Queries
from ann_knn.voting.voters import WeightedLabels

SAMPLE = 10_000  # rows, which fix a coverage of 0.9 to within about 0.003
DEEPENING, DEEPEST = 8, 1000
ENOUGH_USABLE = 0.25  # of the rows must have k neighbours that are not their twins


def fit_probabilities(
    searcher: Searcher,
    among: Selection,
    voters: WeightedLabels,
    k: int,
    params: Callable[[int], Params],
    seed: int,
    unseen: Array | None,
) -> ProbabilityModel:
    """Fit to a sample of the selected rows. `params` gives those of a search for a depth.

    Under a learned metric, only the rows that it has not seen are like new queries.
    """
    metric = searcher.segments.vectors.metric
    pool = among.mask if unseen is None or not (among.mask & unseen).any() else among.mask & unseen
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(pool))[:SAMPLE]
    most, depth = len(among) - 1, SPARE_DEPTH * k
    found = Neighbors.empty(len(rows), 0)
    with step("Fitting probabilities"):
        while most >= k:
            depth = min(depth, most)
            rows = rows[: max(1, HELD_NEIGHBORS // depth)]
            found = search_stored(searcher, rows, depth, params(depth), among, shuffles_ties=True)
            others = np.count_nonzero(~twins(found.distances, twin_share(metric)), axis=1)
            if (
                np.mean(others >= k) >= ENOUGH_USABLE
                or depth == most
                or DEEPENING * depth > DEEPEST
            ):
                break
            depth *= DEEPENING
        queries = Queries.stored(searcher.segments.vectors, rows)
        return ProbabilityModel.fit(found, voters.labels.codes[rows], voters, k, metric, queries)
