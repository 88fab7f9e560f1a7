"""Rows to a sparse graph of their neighbours."""

from typing import Any, Self

from scipy.sparse import csr_matrix
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ann_knn import checks
from ann_knn.errors import InputError
from ann_knn.estimators.base import Neighbours
from ann_knn.goal import RECALL
from ann_knn.votes import resolve_k


class KNNTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Neighbours):  # type: ignore[misc]
    """A graph for scikit-learn's estimators that take `metric="precomputed"`.

    As in `KNeighborsTransformer`, `mode` is "distance" or "connectivity", and a distance graph
    has one neighbour more, since a training row is its own nearest. The other parameters are those
    of `KNNRegressor`.
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        metric: str = "euclidean",
        mode: str = "distance",
        kind: str = "auto",
        random_state: Any = 0,
        *,
        recall: float = RECALL,
        standardize: bool = False,
        memory: int | str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.mode = mode
        self.kind = kind
        self.random_state = random_state
        self.recall = recall
        self.standardize = standardize
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._validated(X)
        self._build(X, resolve_k(self.n_neighbors, len(X)) + self._spare(), self._seed())
        return self

    def transform(self, X: Any) -> csr_matrix:
        return self.kneighbors_graph(X, self.n_neighbors_ + self._spare(), self.mode)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _spare(self) -> int:
        distance = checks.choice(self.mode, "mode", ("distance", "connectivity")) == "distance"
        if distance and self.metric == "dot":
            raise InputError("Dot distances can be negative, as a graph's cannot. Use cosine.")
        return int(distance)
