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
        """Keep the queries that a mask marks."""
        entries = is_kept[self.queries]
        counts = self.counts[entries]
        return type(self)(
            queries=(np.cumsum(is_kept) - 1)[self.queries[entries]],
            codes=self.codes[entries],
            features=self.features[entries],
            ordered=self.ordered[is_kept],
            rows=self.rows[is_kept],
            starts=np.cumsum(counts) - counts,
            counts=counts,
        )

    def with_vectors(self, found: Neighbors, voters: WeightedLabels, queries: Queries) -> Self:
        """Add the local terms and those of the class means. A lone class has a share of 1."""
        terms = np.zeros((len(self.codes), 2 + class_means.TERMS))
        terms[:, 0] = 1
        is_mixed = self.ordered[:, 0] != self.ordered[:, -1]
        if is_mixed.any():
            some = self.of_queries(is_mixed)
            furthest = found.distances[is_mixed, -1]
            terms[is_mixed[self.queries]] = some._terms(furthest, voters, queries.of(is_mixed))
        return self._replace(features=np.hstack([self.features, terms]))

    def _terms(self, furthest: Array, voters: WeightedLabels, queries: Queries) -> Array:
        assert voters.vectors is not None
        vectors = voters.vectors.full("fit probabilities")
        local = local_terms(vectors, queries.values, self.rows, furthest, self.starts)
        means = np.zeros((len(self.codes), class_means.TERMS))
        if voters.class_means is not None:
            means = voters.class_means.terms(queries, self.queries, self.codes)
        # A class with no neighbour counts as the least of those that have one.
        terms = np.hstack([local[:, 1:], means])
        firsts = np.flatnonzero(self.starts % self.rows.shape[1] == 0)
        highest = np.maximum.reduceat(terms, firsts)
        floors = np.maximum(np.minimum.reduceat(terms, firsts), highest - MAX_TERM)
        return np.hstack([local[:, :1], np.maximum(terms - floors[self.queries], 0)])
