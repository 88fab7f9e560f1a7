"""The weight of each neighbour in a vote."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ann_knn.config import (
    CALIBRATED,
    DEFAULT_AGREEMENT,
    DEFAULT_TEMPERATURE,
    ClassWeight,
    Regression,
    VoteOptions,
    Weights,
)
from ann_knn.data.columns import Columns
from ann_knn.data.neighbors import Neighbors
from ann_knn.errors import InputError
from ann_knn.support.types import Array
from ann_knn.voting.probabilities import ProbabilityModel, neighbors_for
from ann_knn.voting.tally import JointTally, SingleTally, Tally
from ann_knn.voting.terms import Queries
from ann_knn.voting.voters import WeightedLabels


@dataclass(frozen=True)
class Vote:
    """Checked `VoteOptions`, with the number of neighbours that vote.

    A calibrated vote can be counted once its `model` is fitted. A vote that the user spelled out
    takes the rows that a search returns, and any other `shuffles_ties` at the k-th distance.
    """

    k: int
    weights: Weights = "uniform"
    temperature: float = DEFAULT_TEMPERATURE
    agreement: float | None = DEFAULT_AGREEMENT
    class_weight: ClassWeight = None
    shuffles_ties: bool = False
    model: ProbabilityModel | None = field(default=None, compare=False)

    @classmethod
    def from_options(cls, options: VoteOptions, k: int, metric: str) -> Self:
        """Check a user's options."""
        options.check(metric)
        class_weight = options.class_weight
        if isinstance(class_weight, Mapping):
            class_weight = {np.asarray(c).item(): float(w) for c, w in class_weight.items()}
        return cls(
            k,
            weights="uniform" if options.weights is None else options.weights,
            temperature=float(options.temperature),
            agreement=None if options.agreement is None else float(options.agreement),
            class_weight=class_weight,
            shuffles_ties=options.shuffle_ties or options.weights == CALIBRATED,
        )

    @classmethod
    def of_regression(cls, regression: Regression) -> Self:
        """Return the vote that averages an index's targets."""
        return cls(regression.k, regression.weights, regression.temperature)

    def for_targets(self, columns: list[str]) -> Regression:
        """Return the regression that averages these columns by this vote."""
        return Regression(columns, self.k, self.weights, self.temperature)

    def to_options(self) -> VoteOptions:
        """Return the options that give this vote."""
        return VoteOptions(self.weights, self.temperature, self.agreement, self.class_weight)

    @property
    def needs_distances(self) -> bool:
        """Whether nearer neighbours count for more."""
        return self.weights != "uniform"

    @property
    def is_calibrated(self) -> bool:
        """Whether its shares are probabilities."""
        return self.weights == CALIBRATED

    def sized_for(self, rows: int) -> Self:
        """Return the vote with the neighbours that it needs among so many rows."""
        return replace(self, k=neighbors_for(rows, self.k)) if self.is_calibrated else self

    def weighted_labels(self, columns: Columns) -> WeightedLabels:
        """Combine the rows' own weights with those of their classes."""
        labels = columns.require_labels()
        if self.class_weight is None or not len(labels.classes):
            return WeightedLabels(labels, columns.weights, columns.live)
        labels.single("class_weight")
        if isinstance(self.class_weight, Mapping):
            classes = labels.classes.tolist()
            factors = np.array([self.class_weight.get(label, 1.0) for label in classes])
        else:
            codes = labels.codes[columns.weighted_rows()]
            factors = 1 / np.maximum(np.bincount(codes, minlength=len(labels.classes)), 1)
        weights = factors[labels.codes]
        if columns.weights is not None:
            weights *= columns.weights
        return WeightedLabels(labels, weights, columns.live)

    def tally(self, found: Neighbors, voters: WeightedLabels, queries: Queries) -> Any:
        """Count each query's vote by its first k neighbours, as a `Tally` or a `JointTally`."""
        found = found.first(self.k)
        if self.is_calibrated:
            assert self.model is not None
            return self.model.tally(found, voters, queries)
        weights = self._unequal_weights(found, voters)
        codes = voters.labels.codes.take(found.rows)
        if not voters.labels.has_outputs:
            return Tally.of(codes, weights, len(voters.labels.classes))
        return JointTally(
            [Tally.of(own.codes[codes], weights, len(own.classes)) for own in voters.outputs]
        )

    def tally_one(self, found: Neighbors, voters: WeightedLabels, query: Array) -> Any:
        """Do the same for one query, where rows have one label each."""
        if self.is_calibrated:
            return self.tally(found, voters, Queries(query.reshape(1, -1)))
        weights = self._unequal_weights(found, voters)
        codes = voters.labels.codes.take(found.rows[0, : self.k])
        return SingleTally(codes, None if weights is None else weights[0])

    def _unequal_weights(self, found: Neighbors, voters: WeightedLabels) -> Array | None:
        if not self.needs_distances and voters.weights is None:
            return None
        return self.neighbor_weights(found.first(self.k), voters.weights)

    def average(
        self, found: Neighbors, targets_at: Callable[[Array], Array], row_weights: Array | None
    ) -> Array:
        """Return the weighted mean of the first k neighbours' targets: (n_queries, n_targets)."""
        found = found.first(self.k)
        weights = self.neighbor_weights(found, row_weights)
        totals = np.einsum("qk,qkt->qt", weights, targets_at(found.rows))
        return np.asarray(totals / weights.sum(axis=1, keepdims=True))

    def neighbor_weights(self, found: Neighbors, row_weights: Array | None) -> Array:
        """Return each neighbour's weight, by its distance and its own weight."""
        weights = self._by_distance(found.distances)
        if row_weights is None:
            return weights
        weighted = weights * row_weights[found.rows]
        # Calibration searches all the rows, so it can meet neighbours that all weigh nothing.
        return np.where(weighted.any(axis=1, keepdims=True), weighted, weights)

    def _by_distance(self, distances: Array) -> Array:
        if callable(self.weights):
            return _checked_weights(self.weights(distances), distances.shape)
        ones = np.ones_like(distances)
        if self.weights == "uniform":
            return ones
        nearest = distances.min(axis=1, keepdims=True)
        if self.weights == "softmax":
            return np.asarray(np.exp((nearest - distances) / self.temperature))
        # Neighbours at distance zero take the whole vote.
        return np.asarray(np.divide(nearest, distances, out=ones, where=distances > 0))


def _checked_weights(returned: Any, shape: tuple[int, ...]) -> Array:
    weights = np.asarray(returned, np.float64)
    is_usable = weights.shape == shape and np.isfinite(weights).all()
    if not (is_usable and (weights >= 0).all() and weights.any(axis=1).all()):
        raise InputError(
            "The weights function must return an array shaped like its input, finite, "
            "not negative, and with some weight for every query. Change it so that it does."
        )
    return weights
