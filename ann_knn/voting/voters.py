"""The labels of the rows that vote, and what follows from them."""

from dataclasses import dataclass, field, replace

import numpy as np

from ann_knn.data.labels import Labels
from ann_knn.data.vectors import VectorStore
from ann_knn.search.segments import Segments
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array
from ann_knn.voting.class_means import ClassMeans, Spread

MAX_RARE_ROWS, RARITY = 3, 4
NO_VOTERS = "This index has no rows to vote. Add some."


@dataclass(frozen=True, eq=False)
class WeightedLabels:
    """Each row's class and, if they differ, its weight with that of its class.

    `among` is a mask of the rows that vote, unless all do. Rows of weight zero never do.
    With `vectors`, a calibrated vote looks at those too. `indexed` is how many of them the kind
    holds, and `spreads` keeps what was measured of those from one snapshot to the next.
    """

    labels: Labels
    weights: Array | None = None
    among: Array | None = None
    vectors: VectorStore | None = None
    indexed: int | None = None
    spreads: list[Spread] = field(default_factory=list)

    def within(self, segments: Segments) -> "WeightedLabels":
        """Return the same voters, with the vectors of an index."""
        return replace(self, vectors=segments.vectors, indexed=segments.indexed_rows)

    @lazy
    def class_means(self) -> ClassMeans | None:
        """Those of the rows that vote, unless they are too few or too long."""
        assert self.vectors is not None
        classes, codes = self.labels
        indexed = len(codes) if self.indexed is None else self.indexed
        rows = self.vectors.full("fit probabilities")
        return ClassMeans.of(rows, self.mask, codes, len(classes), indexed, self.spreads)

    @lazy
    def class_sizes(self) -> Array:
        """How many rows of each class vote."""
        return np.bincount(self.labels.codes[self.mask], minlength=len(self.labels.classes))

    @lazy
    def class_weights(self) -> Array:
        """The mean weight of each class's rows."""
        if self.weights is None:
            return np.ones(len(self.class_sizes))
        codes, weights = self.labels.codes[self.mask], self.weights[self.mask]
        totals = np.bincount(codes, weights, len(self.class_sizes))
        return np.asarray(totals / np.maximum(self.class_sizes, 1))

    @lazy
    def outputs(self) -> list[Labels]:
        """Where a row has several labels, each output's classes and its code in each class."""
        return self.labels.outputs()

    def as_winners(self, codes: Array) -> Array:
        """Return what a vote's winners would be if it chose these classes."""
        if not self.labels.has_outputs:
            return codes
        return np.column_stack([output.codes[codes] for output in self.outputs])

    def decode(self, winners: Array) -> Array:
        """Return the labels that a vote's winners stand for."""
        if not self.labels.has_outputs:
            return np.asarray(self.labels.classes[winners])
        pairs = zip(self.outputs, winners.T, strict=True)
        return np.column_stack([output.classes[codes] for output, codes in pairs])

    @lazy
    def mask(self) -> Array:
        """A mask of the rows that vote."""
        mask = np.ones(len(self.labels.codes), bool) if self.among is None else self.among
        return mask if self.weights is None else mask & (self.weights > 0)

    @lazy
    def is_rare(self) -> Array:
        """A mask of the classes that have one row, or a few where most rows' classes have many."""
        sizes = self.class_sizes
        usual = sizes @ sizes / max(1, sizes.sum())
        return np.asarray((sizes == 1) | ((sizes <= MAX_RARE_ROWS) & (RARITY * sizes <= usual)))

    @lazy
    def unweighted(self) -> "WeightedLabels":
        """The same voters, with equal weights."""
        return self if self.weights is None else replace(self, weights=None, among=self.mask)


def are_same(winners: Array, others: Array) -> Array:
    """Mark the queries for which two votes chose the same, in every output."""
    return np.asarray((winners == others).reshape(len(winners), -1).all(axis=1))
