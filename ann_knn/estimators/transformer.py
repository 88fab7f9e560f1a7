"""Rows to a sparse graph of their neighbours."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ann_knn.config import DEFAULT_RECALL, resolve_k
from ann_knn.errors import InputError
from ann_knn.estimators.base import GRAPH_MODES, NeighborsBase, RandomState
from ann_knn.support import validation
from ann_knn.support.types import IdsLike, Json, VectorsLike


class KNNTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):  # type: ignore[misc]
    """A graph for scikit-learn's estimators that take `metric="precomputed"`.

    Parameters
    ----------
    n_neighbors : int or "sqrt", default=5
        How many neighbours each row of the graph has.
    mode : {"distance", "connectivity"}, default="distance"
        As in `KNeighborsTransformer`, a distance graph has one neighbour more, since a training
        row is its own nearest.
    metric : str, default="minkowski"
        "euclidean", "cosine", "manhattan", "dot", or any name that scikit-learn accepts.
    kind : str, default="auto"
        The kind of index. "auto" approximates only where one job repays the calibration, and
        "exact" never does.
    random_state : int, RandomState or None, default=0
        The seed of every random choice.
    recall : float, default=0.99
        The share of the true neighbours that `kneighbors` must return.
    standardize : bool, default=False
        Scale each column to mean 0 and deviation 1.
    memory : int, str or None, default=None
        The most that the index keeps resident, such as "2GB".
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Any but "auto" asks for exact answers, by whichever search is the fastest.
    leaf_size : int, default=30
        It is accepted as in scikit-learn, and changes nothing.
    p : float, default=2
        The power of the "minkowski" metric: 1 is Manhattan distance and 2 is Euclidean.
    metric_params : dict or None, default=None
        The parameters of a metric of scikit-learn's.
    n_jobs : int or None, default=None
        The most threads to use. None and -1 mean all cores.

    Examples
    --------
    >>> from ann_knn import KNNTransformer
    >>> KNNTransformer(1).fit_transform([[0], [1], [3]]).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 2.0, 0.0]]
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        metric: str = "minkowski",
        mode: str = "distance",
        kind: str = "auto",
        random_state: RandomState = 0,
        *,
        recall: float = DEFAULT_RECALL,
        standardize: bool = False,
        memory: int | str | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric_params: Json | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.mode = mode
        self.kind = kind
        self.random_state = random_state
        self.recall = recall
        self.standardize = standardize
        self.memory = memory
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: VectorsLike, y: object = None, *, ids: IdsLike | None = None) -> Self:
        """Index the rows of `X`, of shape (n_samples, n_features). `y` is ignored."""
        return self._fit(X, ids=ids)

    def fit_transform(
        self, X: VectorsLike, y: object = None, *, ids: IdsLike | None = None
    ) -> csr_matrix:
        """Index the rows of `X`, and return their own graph, of shape (n_samples, n_samples)."""
        degree = self._fit(X, ids=ids, defer=True)._graph_degree(self.n_neighbors_)
        validation.neighbor_count(degree, self.n_samples_fit_)
        with self._threads():
            hits = self.index_.neighbor_graph(degree)
        starts = np.arange(0, hits.positions.size + 1, degree)
        return self._graph(hits.distances.ravel(), hits.positions.ravel(), starts, self.mode)

    def transform(self, X: VectorsLike) -> csr_matrix:
        """Return the graph from these rows to the training rows: (n_queries, n_samples_fit_)."""
        with self._threads():
            self._index().wait_for_maintenance()  # `fit_transform` leaves the index untrained
        return self.kneighbors_graph(X, self._graph_degree(self.n_neighbors_), self.mode)

    def _fit(self, X: VectorsLike, **options: Any) -> Self:
        rows = self._validated(X)
        self._build(rows, self._graph_degree(resolve_k(self.n_neighbors, rows.shape[0])), **options)
        return self

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _graph_degree(self, n_neighbors: int) -> int:
        if validation.choice(self.mode, "mode", GRAPH_MODES) == "connectivity":
            return n_neighbors
        if self.metric == "dot":
            raise InputError("Dot distances can be negative, as a graph's cannot. Use cosine.")
        return n_neighbors + 1
