"""The mean of the neighbours' targets."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from ann_knn import checks
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.estimators.base import Neighbours, weighted_rows
from ann_knn.goal import RECALL
from ann_knn.votes import TEMPERATURE, Vote, Weights, resolve_k


class KNNRegressor(RegressorMixin, Neighbours):  # type: ignore[misc]
    """A k-nearest-neighbour regressor, with one target or several. Its promise is `recall`.

    The parameters are those of `KNNClassifier`, but `n_neighbors` cannot be "auto".
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        metric: str = "euclidean",
        weights: Weights = "uniform",
        kind: str = "auto",
        random_state: Any = 0,
        *,
        recall: float = RECALL,
        temperature: float = TEMPERATURE,
        standardize: bool = False,
        memory: int | str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.kind = kind
        self.random_state = random_state
        self.recall = recall
        self.temperature = temperature
        self.standardize = standardize
        self.memory = memory

    def fit(self, X: Any, y: Any, sample_weight: Any = None, queries: Any = None) -> Self:
        """Index the rows. Their targets are the index's metadata, `y` or `y0`, `y1` and so on."""
        X, y = self._validated(X, y, multi_output=True, y_numeric=True)
        rows = len(weighted_rows(sample_weight, len(X)))
        k, targets = self._vote(resolve_k(self.n_neighbors, rows)).k, _named(y)
        self._build(
            X, k, self._seed(), queries=queries, metadata=targets, sample_weight=sample_weight
        )
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows."""
        if not hasattr(self, "index_"):
            return self.fit(X, y, sample_weight)
        X, y = self._validated(X, y, multi_output=True, y_numeric=True, reset=False)
        checks.choice(
            list(_named(y))[-1], "last target", list(self._snapshot().columns.metadata)[-1:]
        )
        self.index_.add(X, metadata=_named(y), sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        now = self._snapshot()
        found = self._search(now, X)
        targets = now.columns.metadata_of(found.rows)
        weights = self._vote(found.rows.shape[1]).weigh(found, now.columns.weights)
        means = [np.average(values.astype(float), 1, weights) for values in targets.values()]
        if np.isnan(means).any():
            raise InputError(
                "A neighbour was added to index_ with no target. Remove it, and use partial_fit."
            )
        return np.asarray(means[0]) if "y" in targets else np.column_stack(means)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _vote(self, k: int) -> Vote:
        return Vote.checked(self._metric(), k, self.weights, self.temperature)


def _named(y: Array) -> dict[str, Array]:
    targets = checks.matrix(y.reshape(len(y), -1), "y").astype(np.float64)
    return {"y": targets[:, 0]} if y.ndim == 1 else {f"y{at}": t for at, t in enumerate(targets.T)}
