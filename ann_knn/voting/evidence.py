"""What a query's neighbours say of each class, as the features of a calibrated vote."""

from typing import NamedTuple, Self

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.support.types import Array
from ann_knn.voting import class_means
from ann_knn.voting.tally import sort_by_class
from ann_knn.voting.terms import Queries, local_terms
from ann_knn.voting.voters import WeightedLabels

NEAREST = 3
DISTANCE_TERMS = NEAREST + 2
MAX_TERM = 5


class Evidence(NamedTuple):
    """An entry for each class among each query's neighbours, ordered by query and then class.

    Attributes
    ----------
    features : ndarray of shape (n_entries, n_terms)
        They are all zero for a class that has no entry.
    ordered, rows : ndarray of shape (n_queries, k)
        The neighbours' classes in ascending order, and the neighbours in the same order.
    starts, counts : ndarray of shape (n_entries,)
        Where an entry's neighbours lie in those, once they are flattened.
    """

    queries: Array
    codes: Array
    features: Array
    ordered: Array
    rows: Array
    starts: Array
    counts: Array

    @classmethod
    def of(cls, found: Neighbors, row_codes: Array) -> Self:
        """Sum up neighbours that come nearest first."""
        order, ordered, is_first = sort_by_class(row_codes.take(found.rows))
        starts = np.flatnonzero(is_first)
        counts = np.diff(starts, append=ordered.size)
        queries = starts // ordered.shape[1]

        rows, distances = found.at_columns(order)
        furthest = found.distances[queries, -1]
        features = np.zeros((len(starts), DISTANCE_TERMS))
        for place in range(NEAREST):
            some = np.flatnonzero((counts > place) & (furthest > 0))
            features[some, place] = 1 - distances.ravel()[starts[some] + place] / furthest[some]
        features[:, NEAREST] = 1
        features[:, NEAREST + 1] = np.log(counts)
        return cls(queries, ordered.ravel()[starts], features, ordered, rows, starts, counts)

    def of_queries(self, is_kept: Array) -> Self:
        """Keep the classes and the features of the queries that a mask marks, for a fit."""
        entries = is_kept[self.queries]
        numbers = (np.cumsum(is_kept) - 1)[self.queries[entries]]
        return self._replace(
            queries=numbers, codes=self.codes[entries], features=self.features[entries]
        )

    def with_vectors(self, found: Neighbors, voters: WeightedLabels, queries: Queries) -> Self:
        """Add the local terms and those of the class means."""
        assert voters.vectors is not None
        vectors, furthest = voters.vectors.full("fit probabilities"), found.distances[:, -1]
        local = local_terms(vectors, queries.values, self.rows, furthest, self.starts)
        means = np.zeros((len(self.codes), class_means.TERMS))
        if voters.class_means is not None:
            means = voters.class_means.terms(queries, self.queries, self.codes)
        # A class with no neighbour counts as the least of those that have one.
        terms = np.hstack([local[:, 1:], means])
        firsts = np.flatnonzero(self.starts % self.rows.shape[1] == 0)
        terms -= np.minimum.reduceat(terms, firsts)[self.queries]
        terms -= (np.maximum.reduceat(terms, firsts) - MAX_TERM).clip(0)[self.queries]
        return self._replace(features=np.hstack([self.features, local[:, :1], terms.clip(0)]))
