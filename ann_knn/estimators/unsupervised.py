"""Neighbours by count or by distance, with no targets."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix

from ann_knn.config import DEFAULT_RECALL, DEFAULT_VOTERS
from ann_knn.errors import InputError
from ann_knn.estimators.base import GRAPH_MODES, NeighborsBase, RandomState
from ann_knn.support import validation
from ann_knn.support.types import Array, IdsLike, Json, VectorsLike


class NearestNeighbors(NeighborsBase):
    """Finds the nearest training rows, or all those within a radius.

    Parameters
    ----------
    n_neighbors : int or "sqrt", default=5
        How many neighbours `kneighbors` returns.
    radius : float, default=1.0
        The default of `radius_neighbors`, which is always exact.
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
    >>> from ann_knn import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=1, radius=2).fit([[0], [3], [9]])
    >>> search.kneighbors([[2]], return_distance=False).tolist()
    [[1]]
    >>> search.radius_neighbors([[2]], return_distance=False)[0].tolist()
    [0, 1]
    """

    def __init__(
        self,
        n_neighbors: int | str = DEFAULT_VOTERS,
        *,
        radius: float = 1.0,
        metric: str = "minkowski",
        kind: str = "auto",
        random_state: RandomState = 0,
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
        self.radius = radius
        self.metric = metric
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
        self._build(self._validated(X), self.n_neighbors or DEFAULT_VOTERS, ids=ids)
        return self

    def radius_neighbors(
        self,
        X: VectorsLike | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[Array, Array] | Array:
        """Find the training rows within a radius.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default the training rows, each leaving itself out.
        radius : float or array-like of shape (n_queries,), optional
        return_distance : bool
        sort_results : bool
            Give the nearest first. Otherwise they come in the order of the training rows.

        Returns
        -------
        distances : ndarray of shape (n_queries,)
            It holds an array for each query. Only if `return_distance`.
        positions : ndarray of shape (n_queries,)
            It holds an array for each query.
        """
        graph = self.radius_neighbors_graph(X, radius, "distance", sort_results)
        positions = _ragged(graph.indices.astype(np.intp), graph.indptr)
        return (_ragged(graph.data, graph.indptr), positions) if return_distance else positions

    def radius_neighbors_graph(
        self,
        X: VectorsLike | None = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> csr_matrix:
        """Return the same as a sparse matrix of shape (n_queries, n_samples_fit_).

        It holds ones, or with `mode="distance"`, distances.
        """
        validation.choice(mode, "mode", GRAPH_MODES)
        graph = self._graph(*self._within(X, self.radius if radius is None else radius), mode)
        return graph if sort_results else graph.sorted_indices()

    def _within(self, X: Any, radius: Any) -> tuple[Array, Array, Array]:
        """The distances and positions of all the queries in a row, and where each query's start."""
        index = self._index()
        largest = radius if np.ndim(radius) == 0 else np.max(validation.numbers(radius, "radius"))
        with self._threads():
            if X is None:
                found = index.search_radius_by_id(index.ids(), largest)
            else:
                found = index.search_radius(self._queries(X), largest)
        if np.ndim(radius) == 0:
            return found.distances, found.all.positions, found.offsets
        if np.shape(radius) != (len(found),):
            raise InputError(f"radius has shape {np.shape(radius)}. Give one for each query.")
        is_within = found.distances <= np.repeat(radius, np.diff(found.offsets))
        starts = np.append(0, np.cumsum(is_within))[found.offsets]
        return found.distances[is_within], found.all.positions[is_within], starts


def _ragged(values: Array, starts: Array) -> Array:
    return np.fromiter(np.split(values, starts[1:-1]), object, len(starts) - 1)
