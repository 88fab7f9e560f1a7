"""The labels of the rows that vote, and what follows from them."""

from dataclasses import dataclass

import numpy as np

from ann_knn.data.labels import Labels
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

NO_VOTERS = "This index has no rows to vote. Add some."


@dataclass(frozen=True, eq=False)
class WeightedLabels:
    """Each row's class and, if they differ, its weight with that of its class.

    `among` is a mask of the rows that vote, unless all do. Rows of weight zero never do.
    """

    labels: Labels
    weights: Array | None = None
    among: Array | None = None

    @lazy
    def class_sizes(self) -> Array:
        """How many rows of each class vote."""
        return np.bincount(self._of_voters(self.labels.codes), minlength=len(self.labels.classes))

    @lazy
    def class_weights(self) -> Array:
        """The mean weight of each class's rows."""
        if self.weights is None:
            return np.ones(len(self.class_sizes))
        codes, weights = self._of_voters(self.labels.codes), self._of_voters(self.weights)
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

    def _of_voters(self, values: Array) -> Array:
        mask = np.ones(len(values), bool) if self.among is None else self.among
        return np.asarray(values[mask if self.weights is None else mask & (self.weights > 0)])


def are_same(winners: Array, others: Array) -> Array:
    """Mark the queries for which two votes chose the same, in every output."""
    return np.asarray((winners == others).reshape(len(winners), -1).all(axis=1))
