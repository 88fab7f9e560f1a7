"""The mean of the neighbours' targets."""

from itertools import count, takewhile
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from ann_knn.config import (
    DEFAULT_RECALL,
    DEFAULT_TEMPERATURE,
    UNSAVED_FUNCTION,
    Regression,
    VoteOptions,
    Weights,
)
from ann_knn.errors import InputError
from ann_knn.estimators.base import NeighborsBase, RandomState
from ann_knn.support import validation
from ann_knn.support.types import Array, IdsLike, Json, VectorsLike

ONLY_TARGET = "y"


class KNNRegressor(RegressorMixin, NeighborsBase):  # type: ignore[misc]
    """A k-nearest-neighbour regressor, with one target or several. Its promise is `recall`.

    Parameters
    ----------
    n_neighbors : int, "sqrt" or "auto", default=5
        "auto" takes the k with the least squared error, and the best `weights` unless they are set.
    weights : {"uniform", "distance", "softmax"} or callable, default="uniform"
        What each neighbour counts for in the mean. A callable maps distances to weights.
    metric : str, default="minkowski"
        "euclidean", "cosine", "manhattan", "dot", or any name that scikit-learn accepts. "learned"
        is fitted to `y`, and takes a table as it comes: numbers in any units, categories and gaps.
        "auto" takes the most accurate of "cosine", "euclidean" and, for a table, "learned".
    temperature : float, default=0.07
        Softmax weights are exp(-distance / temperature).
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

    Attributes
    ----------
    index_ : Index
        The targets are its metadata: `y`, or `y0`, `y1` and so on.
    n_neighbors_, weights_
        Those of the mean.

    Examples
    --------
    >>> from ann_knn import KNNRegressor
    >>> KNNRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]]).tolist()
    [15.0]
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        metric: str = "minkowski",
        weights: Weights = "uniform",
        kind: str = "auto",
        random_state: RandomState = 0,
        *,
        recall: float = DEFAULT_RECALL,
        temperature: float = DEFAULT_TEMPERATURE,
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
        self.weights = weights
        self.kind = kind
        self.random_state = random_state
        self.recall = recall
        self.temperature = temperature
        self.standardize = standardize
        self.memory = memory
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @property
    def n_neighbors_(self) -> int:
        """The number that `n_neighbors` stands for."""
        chosen = self._chosen()
        return chosen.k if chosen else super().n_neighbors_

    @property
    def weights_(self) -> Weights:
        """The weights of the mean, which `n_neighbors="auto"` may have chosen."""
        chosen = self._chosen()
        return chosen.weights if chosen else self.weights

    def _chosen(self) -> Regression | None:
        return self._index().regression if self.n_neighbors == "auto" else None

    def fit(
        self,
        X: VectorsLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        queries: VectorsLike | None = None,
        *,
        ids: IdsLike | None = None,
    ) -> Self:
        """Index the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight, queries, ids
            As for `KNNClassifier.fit`.
        """
        rows, targets = self._validated(X, y, multi_output=True, y_numeric=True)
        self._weighting().check_for_averaging(self.metric)
        columns = _as_columns(targets)
        if columns.keys() & set(getattr(self, "feature_names_in_", ())):
            columns = {f"{name}_target": values for name, values in columns.items()}
        is_default = isinstance(self.weights, str) and self.weights == "uniform"
        self._build(
            rows,
            self.n_neighbors,
            metadata=columns,
            target=list(columns),
            vote=VoteOptions() if is_default else self._weighting(),
            sample_weight=sample_weight,
            queries=queries,
            ids=ids,
        )
        return self

    def partial_fit(
        self,
        X: VectorsLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        ids: IdsLike | None = None,
    ) -> Self:
        """Add rows."""
        if not hasattr(self, "index_"):
            return self.fit(X, y, sample_weight, ids=ids)
        rows, targets = self._validated(X, y, multi_output=True, y_numeric=True, reset=False)
        names, given = self._targets(), _as_columns(targets)
        if len(given) != len(names):
            raise InputError(f"y has shape {targets.shape}. Give as many targets as fit was given.")
        columns = dict(zip(names, given.values(), strict=True))
        with self._threads():
            self.index_.add(rows, ids, metadata=columns, sample_weight=sample_weight)
        return self

    def predict(self, X: VectorsLike | None) -> Array:
        """Return the neighbours' weighted mean, of shape (n_queries,) or (n_queries, n_targets).

        With None, every training row is a query and leaves itself out.
        """
        index = self._index()
        names = self._targets()
        with self._threads():
            queries = self._queries(X)
            if self._chosen():
                means = index.estimate(queries).reshape(-1, len(names))
            else:
                means = index.average(queries, names, self.n_neighbors_, self._weighting())
        return (
            means[:, 0] if len(names) == 1 and not names[0].startswith(_target_name(0)) else means
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _notes(self) -> Json:
        if callable(self.weights):
            raise InputError(UNSAVED_FUNCTION)
        notes = super()._notes()
        notes["params"] |= {"weights": self.weights, "temperature": float(self.temperature)}
        return notes

    def _restore(self, notes: Json) -> None:
        if not (notes or self.index_.regression):
            raise InputError("This file holds no regressor. Open it with Index.load.")
        if not notes:
            self.n_neighbors = "auto"
        super()._restore(notes)

    def _targets(self) -> list[str]:
        """The names of their columns, beside which the index may have been given others."""
        if regression := self._index().regression:
            return regression.columns
        columns = self._index().schema.metadata
        numbered = takewhile(lambda name: name in columns, map(_target_name, count()))
        return [ONLY_TARGET] if columns[0] == ONLY_TARGET else list(numbered)

    def _weighting(self) -> VoteOptions:
        return VoteOptions(self.weights, self.temperature)


def _as_columns(y: Array) -> dict[str, Array]:
    targets = validation.matrix(y.reshape(len(y), -1), "y").astype(np.float64)
    if y.ndim == 1:
        return {ONLY_TARGET: targets[:, 0]}
    return {_target_name(place): column for place, column in enumerate(targets.T)}


def _target_name(place: int) -> str:
    return f"y{place}"
